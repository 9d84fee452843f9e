"""What the reader must know before quoting an answer."""

from collections.abc import Iterator, Sequence

from pipeline.core.text import plural
from pipeline.report.evidence.unlabelled import doubts
from pipeline.report.numbers import listed
from pipeline.report.summary import Part
from pipeline.results import Claim

# A setting can put these right, so they are told on the first screen once they touch this share of the rows.
CURABLE = ("truncated", "empty", "too_long", "unmapped", "probably_cut", "unparsed")
NOTICEABLE_SHARE = 0.02


def cautions_of(parts: Sequence[Part]) -> list[str]:
    """Give each caution once. One that holds for only some of the parts names them."""
    found: dict[str, list[str]] = {}
    for of_one_kind in (_on_the_rubric, _on_the_figure, _on_the_labels, _on_the_verdict, _on_the_replies):
        for part in parts:
            for text in of_one_kind(part):
                found.setdefault(text, []).append(part.title)
    return [text if len(titles) == len(parts) else f"{listed(titles, 3)}: {text}" for text, titles in found.items()]


def unmatched_claims(claims: Sequence[Claim]) -> str:
    missed = sum(not claim.match for claim in claims)
    return f"The rows fail to give {plural(missed, 'published figure')}, of {len(claims)}" if missed else ""


def _on_the_rubric(part: Part) -> Iterator[str]:
    is_compared = part.result.comparisons or part.run.results.comparisons
    if is_compared and part.run.rubric.strict_is is None:
        yield "Nothing is ranked, as the rubric does not say which way is better. Set `strict_is: good` or `bad`."


def _on_the_figure(part: Part) -> Iterator[str]:
    yield from (note.text for note in part.result.estimate.cautions)


def _on_the_labels(part: Part) -> Iterator[str]:
    tested = part.calibration
    if tested.result.reference and tested.result.reference.kind == "model":
        yield "A model wrote the reference labels, and no person has checked them."
    if unused := sum(lot.count for lot in part.result.unused_labels):
        yield f"The figures leave out {plural(unused, 'label')}. The report's notices say which, and why."
    facts = part.run.manifest.corpora[tested.name]
    # Once `tune` has split the labels, only what meets the test half can flatter a judge.
    if facts.versions_tested is None and (facts.rubrics_seen or 0) > 1:
        yield (
            f"{facts.rubrics_seen} rubrics have been tried on the labelled rows of {tested.name}. Rewording until a "
            "judge passes overstates it, so confirm on new labels."
        )
    elif (facts.versions_tested or 0) > 1:
        yield (
            f"{facts.versions_tested} versions of the rubric and prompts have met the test half of {tested.name}. "
            "The best of many tries looks better than it is, so confirm on new labels."
        )


def _on_the_verdict(part: Part) -> Iterator[str]:
    yield from (note.text for note in part.result.verdict.cautions)


def _on_the_replies(part: Part) -> Iterator[str]:
    for doubt in doubts(part):
        if doubt.code in CURABLE and doubt.rows >= NOTICEABLE_SHARE * part.result.n:
            yield f"{doubt.judge}, on {plural(doubt.rows, 'row')}: {doubt.remedy}."
