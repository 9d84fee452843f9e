"""The answer of a trial, or of a run whose calls are missing. It has no figure that could be quoted."""

from collections import Counter
from collections.abc import Sequence

from pipeline.core.text import command_line, plural
from pipeline.report.document import Answer, Card
from pipeline.report.numbers import listed, sentences
from pipeline.report.summary import RunSummary


def unfinished_answer(runs: Sequence[RunSummary]) -> Answer:
    run = runs[0]
    if run.limit:
        state = f"this was a trial on at most {plural(run.limit, 'row')} a corpus"
        step = Card("What next?", "Run it in full", "Run it without a limit. The trial's replies are kept.")
    else:
        state = "the run is unfinished"
        step = Card("What next?", "Finish the run", "Put right what stopped it. Only the missing calls are made again.")
    return Answer(
        question="Release gate" if run.results.gate else "Partial run",
        headline=f"Gate failed: {state}" if run.results.gate else f"No result yet: {state}",
        detail="The rows that are judged so far may not be like the rest, so no rate is given.",
        tone="bad" if run.results.gate else "warning",
        cautions=missing_calls(runs),
        step=step._replace(command=command_line("run", run.config_file)),
    )


def missing_calls(runs: Sequence[RunSummary]) -> list[str]:
    """Say which judges lack replies, and why. Those that lack as many for one cause share a sentence."""
    missing: Counter[str] = Counter()
    for part in (part for run in runs for part in run.parts):
        missing.update({name: judge.unlabelled.get("failed", 0) for name, judge in part.result.judges.items()})
    alike: dict[tuple[int, str | None], list[str]] = {}
    for name, count in (+missing).items():
        alike.setdefault((count, runs[0].manifest.judges[name].problem), []).append(name)
    return [
        sentences(
            f"{listed(names)} {'has' if len(names) == 1 else 'have'} no reply for {plural(count, 'row')}.", problem
        )
        for (count, problem), names in alike.items()
    ]
