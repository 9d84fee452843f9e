"""The labels that the judges are tested against: how many, from whom, how they were chosen, and how far they agree."""

from collections.abc import Iterator

from pipeline.core.text import plural, points_apart
from pipeline.report.document import Block, Bullets
from pipeline.report.evidence.agreement import agreement_table
from pipeline.report.numbers import counted, listed
from pipeline.report.summary import Part
from pipeline.results import ReferenceSummary

DESIGNS = {
    "random": "They are a random sample.",
    "stratified": "They were drawn by stratum, and are weighted to stand for all rows.",
    "unknown": "How they were chosen is not stated.",
}


def labels(part: Part) -> Iterator[Block]:
    if facts := list(_facts(part)):
        yield Bullets(facts)
    if pairs := part.result.labeller_agreement:
        yield agreement_table(part.file_name("labellers"), "Agreement between the labellers", "Labeller", pairs)


def gist(part: Part) -> str:
    return f"{part.result.reference.n:,} of {part.result.n:,} rows" if part.result.reference else "none in use"


def _facts(part: Part) -> Iterator[str]:
    corpus, facts = part.result, part.run.manifest.corpora[part.name]
    if corpus.reference:
        yield from _reference(part, corpus.reference)
    if corpus.reference and corpus.repeats == "clusters":
        yield (
            "Most rows repeat a request, so the rows of each request count as one cluster. If they are independent, "
            "as in traffic, name the id column under `columns.cluster`."
        )
    if disputed := sorted({row for pair in corpus.labeller_agreement for row in pair.to_adjudicate}):
        command = part.command("label", "--adjudicate")
        yield f"The labellers differ on rows that nobody has adjudicated: {listed(disputed, 6)}. Use `{command}`."
    if facts.rubrics_seen and facts.rubrics_seen > 1:
        yield f"The judges have been asked about these rows under {facts.rubrics_seen} rubrics so far."
    if facts.versions_tested is not None:
        yield (
            "Tuning has split the labels in two, and judges that were tuned are tested on the other half. "
            f"It has met {plural(facts.versions_tested, 'version')} of the rubric and prompts."
        )
    if corpus.outlook:
        gains = [f"{points_apart(one.margin)} after {one.more_labels:,}" for one in corpus.outlook]
        yield f"With more labels, the rate's margin either way would be about {listed(gains)}."


def _reference(part: Part, reference: ReferenceSummary) -> Iterator[str]:
    # Where every row has a label, the first screen and the count audit have said so.
    if reference.n < part.result.n or reference.design == "stratified":
        amount = f"{reference.n:,} of {part.result.n:,} rows have {part.labels_name}"
        yield f"{amount}: {counted(reference.counts)}. {DESIGNS.get(reference.design, '')}"
    if reference.adjudicated:
        yield f"An adjudicator had the last word on {plural(reference.adjudicated, 'row')}."
    if reference.cannot_decide:
        yield f"The labellers could not decide {plural(reference.cannot_decide, 'row')}, or put them off."
    if tied := reference.undecided - reference.cannot_decide:
        yield f"The labellers are tied on {plural(tied, 'row')}."
