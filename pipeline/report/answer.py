"""The first screen of a run. `answer_of` decides it once, and every format shows what it gives."""

from collections import Counter
from collections.abc import Sequence

from pipeline.core.text import command_line, plural
from pipeline.report.blocks import Answer, Card
from pipeline.report.gate import gate_answer
from pipeline.report.grounds import WHAT_NEXT
from pipeline.report.headlines import ranking_answer, rate_answer, rates_answer
from pipeline.report.leaderboard import leaderboard_answer
from pipeline.report.monitor import monitor_answer
from pipeline.report.summary import RunSummary
from pipeline.report.wording import listed, sentences
from pipeline.results import Claim


def answer_of(run: RunSummary) -> Answer:
    """Answer the question that a run asks. A study asks its own question, and gives the answer in its preface."""
    mismatch = _unmatched_claims(run.results.claims)
    if given := next((block for block in run.preface if isinstance(block, Answer)), None):
        given = given._replace(cautions=[*_missing_calls(run), *given.cautions])
        return given._replace(headline=mismatch, detail="", tone="bad", table=None) if mismatch else given

    # Each kind of run has a function, which returns None for a run of another kind. The first answer stands.
    kinds = [
        _unfinished_answer,
        monitor_answer,
        gate_answer,
        leaderboard_answer,
        ranking_answer,
        rate_answer,
        rates_answer,
    ]
    answer = next(filter(None, (kind(run) for kind in kinds)))
    cautions = [f"{mismatch}.", *answer.cautions] if mismatch else list(answer.cautions)
    if (notices := run.manifest.notices) and not any(task.result.unused_labels for task in run.tasks):
        cautions.append(f"The report has {plural(len(notices), 'notice')} about this run's inputs.")
    return answer._replace(cautions=cautions)


def _unfinished_answer(run: RunSummary) -> Answer | None:
    """Answer for a trial, or for a run whose calls are missing. It has no figure that could be quoted."""
    if run.results.complete:
        return None
    if run.limit:
        state = f"this was a trial on at most {plural(run.limit, 'row')} a corpus"
        step = Card(WHAT_NEXT, "Run it in full", "Run it without a limit. The trial's replies are kept.")
    else:
        state = "the run is unfinished"
        step = Card(
            WHAT_NEXT, "Finish the run", "Remove the cause above, if any. Only the missing calls are made again."
        )
    return Answer(
        question="Release gate" if run.results.gate else "Partial run",
        headline=f"Gate failed: {state}" if run.results.gate else f"No result yet: {state}",
        detail="The rows that are judged so far may not be like the rest, so no rate is given.",
        tone="bad" if run.results.gate else "warning",
        cautions=_missing_calls(run),
        step=step._replace(command=command_line("run", run.config_file)),
    )


def _missing_calls(run: RunSummary) -> list[str]:
    """Say which judges lack replies, and why. Judges that lack as many for one cause share a sentence."""
    missing: Counter[str] = Counter()
    for task in run.tasks:
        missing.update({name: judge.unlabelled.get("failed", 0) for name, judge in task.result.judges.items()})
    alike: dict[tuple[int, str | None], list[str]] = {}
    for name, count in (+missing).items():
        alike.setdefault((count, run.manifest.judges[name].problem), []).append(name)
    return [
        sentences(f"{listed(names)} {'has' if len(names) == 1 else 'have'} no reply for {plural(count, 'row')}.", why)
        for (count, why), names in alike.items()
    ]


def _unmatched_claims(claims: Sequence[Claim]) -> str:
    missed = sum(not claim.match for claim in claims)
    return f"The rows fail to give {plural(missed, 'published figure')}, of {len(claims)}" if missed else ""
