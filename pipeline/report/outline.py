"""The whole report in reading order: the answer, and then the evidence, topic by topic."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from pipeline.report import standings
from pipeline.report.document import Answer, Block, Bullets, Fold, Heading, Table
from pipeline.report.evidence import audit, groups, habits, judges, labels, rates
from pipeline.report.evidence.checklist import AUDIT_HEADING, RATES_HEADING, checklist
from pipeline.report.evidence.claims import claims
from pipeline.report.evidence.leaderboard import leaderboards
from pipeline.report.evidence.usage import usage
from pipeline.report.summary import Part, RunSummary


def outline(runs: Sequence[RunSummary], answer: Answer, preface: Sequence[Block], notes: Sequence[str]) -> list[Block]:
    """`runs` has the run under each of its rubrics, and `notes` are notices about the run's own files."""
    parts = [part for run in runs for part in run.parts]
    answered = answer.table.name if answer.table else None
    notices = [*runs[0].manifest.notices, *notes]
    topics = {
        "Published figures": claims(runs[0].results.claims),
        # A study says itself what its corpora can be compared on.
        "Corpora": [] if any(isinstance(block, Answer) for block in preface) else _corpora(runs, answered),
        "Groups": [
            *leaderboards(parts),
            *_by_part(parts, partial(groups.groups, answered=answered), groups.gist),
        ],
        "Judges": [*judges.pass_map(parts), *_by_part(parts, judges.judges, judges.gist)],
        AUDIT_HEADING: _by_part(parts, audit.audit, audit.gist),
        RATES_HEADING: _by_part(parts, rates.rates, rates.gist),
        "Labels": _by_part(parts, labels.labels, labels.gist),
        "Notices": [Bullets(notices)] if notices else [],
        "Checklist": checklist(runs),
        "This run": usage(runs),
    }
    blocks: list[Block] = [answer, *(block for block in preface if not isinstance(block, Answer))]
    for title, topic in topics.items():
        if own := list(topic):
            blocks += [Heading(title), *own]
    return blocks


def first_evidence(runs: Sequence[RunSummary]) -> Table | None:
    """Give the one table that says most of the judges, where a short form has room for it."""
    parts = [part for run in runs for part in run.parts]
    if len(parts) > 1 or (not runs[0].results.complete and not runs[0].limit):
        return None
    if parts[0].result.reference:
        return judges.judge_table(parts[0])
    return habits.bias_table(parts[0]) or rates.rate_table(parts[0])


def _corpora(runs: Sequence[RunSummary], answered: str | None) -> Iterator[Block]:
    for run in runs:
        if len(run.results.corpora) > 1:
            blocks = list(groups.compared(standings.of_corpora(run), answered))
            yield from [Fold(run.rubric.name, "", blocks)] if len(runs) > 1 else blocks


def _by_part(
    parts: Sequence[Part], blocks_of: Callable[[Part], Iterable[Block]], gist_of: Callable[[Part], str]
) -> Iterator[Block]:
    """Give one topic's blocks for each corpus and rubric that has any. Of several, each is folded behind one line."""
    found = [(part, blocks) for part in parts if (blocks := list(blocks_of(part)))]
    if len(found) > 1:
        yield from (Fold(part.title, gist_of(part), blocks) for part, blocks in found)
        return
    for part, blocks in found:
        yield from [Heading(part.title, 3), *blocks] if len(parts) > 1 else blocks
