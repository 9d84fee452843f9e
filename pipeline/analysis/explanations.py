"""What a figure rests on, why there is none, and what its reader must know, each as a sentence."""

from collections.abc import Iterator

from pipeline.analysis.ratings import MIN_GROUP_LABELS
from pipeline.core.phrases import percent, plural, points
from pipeline.results import Estimate, Figure, Note, ReferenceSummary, SliceResult, TrueDifference, Verdict

WITHHELD = {
    "unfinished": "The run is unfinished, and the rows that it has so far may not be like the rest.",
    "no_labels": "None of these rows has been checked, so the judges' errors on them are unknown.",
    "borrowed": "None of these rows has been checked, and a judge errs differently on each model's answers.",
    "few_labels": "Too few of these rows have been checked for a figure.",
    "picked_labels": (
        "The checked rows were picked by a judge's labels, and too few of the other rows were checked to tell what "
        "the judges miss."
    ),
    "bunched_labels": (
        "The checked rows sit together in the file, or leave a group out, so they may not be like the rest. If the "
        "file's order is random, `human_labels: {design: random}` holds and gives the rate."
    ),
    "no_judge": "No judge has passed on these rows, and the checked ones are not known to be a random sample.",
    "not_screened": "The judge has not passed on these rows.",
    "uninformative": "The judge does little better than a guess.",
    "out_of_range": "The judge's measured errors do not fit these rows: they would give a rate outside 0 to 100%.",
    "no_separate_rows": "Every row has been checked, so there is nothing to correct.",
    "no_rate": "The judge was not asked about every row, or labelled none.",
}


def labels_name(reference: ReferenceSummary | None) -> str:
    """Return what to call the labels. Those that a model wrote are never called human."""
    return "model-labelled reference labels" if reference and reference.kind == "model" else "human labels"


def explained_estimate(part: SliceResult, requests: int, repeats: str | None) -> Estimate:
    """Return a slice's estimate with its explanation and its cautions. Its rows answer so many `requests`."""
    estimate, figure = part.estimate, part.estimate.strict
    if figure is None:
        explanation = WITHHELD[str(estimate.withheld)]
        if estimate.withheld == "few_labels" and part.by and part.reference:
            explanation += f" A group needs {MIN_GROUP_LABELS}, and this one has {part.reference.n}."
        return estimate.model_copy(update={"explanation": explanation})
    cautions = [*_rows_of_unknown_truth(figure, part), *_assumptions(part)]
    if repeats == "independent":
        text = (
            "Rows that repeat a request are taken as independent, as in traffic. If they are samples of one prompt, "
            "name its column under `columns.cluster`."
        )
        cautions.append(Note(code="independent_repeats", text=text))
    return estimate.model_copy(update={"explanation": _basis(figure, part, requests), "cautions": cautions})


def explained_verdict(part: SliceResult, screened_on: SliceResult) -> Verdict:
    """Return a corpus's verdict with its cautions. `screened_on` is the corpus itself, or its calibration."""
    return part.verdict.model_copy(update={"cautions": list(_verdict_cautions(part.verdict, screened_on))})


def difference_sentences(pair: TrueDifference) -> str:
    """Return a difference with its interval, and whether it can be called a finding."""
    figure = f"{pair.a} minus {pair.b} is {points(pair.difference)} points ({points(pair.low)} to {points(pair.high)})"
    if pair.is_finding:
        return f"{figure}, so {pair.a} has the {'higher' if pair.difference > 0 else 'lower'} rate."
    if pair.is_measured and (pair.low > 0 or pair.high < 0):
        return f"{figure}, which may be chance among so many pairs."
    if pair.is_measured:
        return f"{figure}, which does not show a difference."
    if pair.method == "corrected":
        return f"{figure}, assuming that the measured errors of {pair.judge} hold for both. That is not a finding."
    return f"{figure} by the raw labels of {pair.judge}, which may err differently on each. That is not a finding."


def _basis(figure: Figure, part: SliceResult, requests: int) -> str:
    labels = labels_name(part.reference)
    if figure.method == "panel":
        worth = figure.worth or 0
        is_held_down_by_clusters = worth < figure.labels and requests < part.n
        why = f", since the rows cover only {requests:,} requests" if is_held_down_by_clusters else ""
        return (
            f"From {figure.labels:,} {labels} and the judges' votes on all {part.n:,} rows. That is as precise as "
            f"about {worth:,.0f} random labels alone{why}."
        )
    rows = f"{figure.rows:,} of {part.n:,} rows" if figure.unknown_rows else f"all {part.n:,} rows"
    if figure.judge is None:
        return f"From {labels} on {rows}."
    raw = part.judges[figure.judge].strict
    return (
        f"From {figure.judge} on {rows} (raw: {percent(raw.rate if raw else 0)}), corrected for the errors that it "
        f"made on {figure.labels:,} checked rows."
    )


def _rows_of_unknown_truth(figure: Figure, part: SliceResult) -> Iterator[Note]:
    if not figure.unknown_rows:
        return
    if figure.judge:
        yield Note(
            code="unlabelled_rows",
            text=f"{figure.judge} left {plural(figure.unknown_rows, 'row')} unlabelled. Filters block the worst "
            f"rows, so the rate of all rows may be anything from {percent(figure.at_least or 0)} to "
            f"{percent(figure.at_most or 0)} before chance is allowed for.",
        )
        return
    undecided = part.reference.undecided if part.reference else 0
    if undecided:
        text = f"The labellers left {plural(undecided, 'row')} undecided, which the interval counts either way."
        yield Note(code="undecided_rows", text=text)
    if unreached := figure.unknown_rows - undecided:
        text = f"No checked row stands for {plural(unreached, 'row')}, which the interval counts either way."
        yield Note(code="unreached_rows", text=text)


def _assumptions(part: SliceResult) -> Iterator[Note]:
    if part.reference and part.reference.reweighted:
        yield Note(
            code="reweighted",
            text=f"The checked rows differ from the rest in the labels of {' and '.join(part.reference.picked_by)}, "
            "so they are weighted by those. This assumes that nothing else decided which rows were checked.",
        )


def _verdict_cautions(verdict: Verdict, screened_on: SliceResult) -> Iterator[Note]:
    reference = screened_on.reference
    if reference and reference.picked_by and not reference.reweighted:
        yield Note(
            code="picked_labels",
            text=f"The checked rows were picked by the labels of {' and '.join(reference.picked_by)}, which flatters "
            "recall. The verdict is provisional until a random sample is checked.",
        )
    elif verdict.provisional:
        yield Note(code="provisional", text="It is provisional, as some labels are still missing.")
    if verdict.few_positives and reference:
        text = f"This rests on only {plural(reference.positives, 'positive row')}, and more labels could reverse it."
        yield Note(code="few_positives", text=text)
    if verdict.survives_bonferroni is False:
        yield Note(
            code="several_tried",
            text=f"{verdict.tried} judges were tried, and with Bonferroni's correction for that {verdict.judge} "
            "would not pass.",
        )
    for overcall in screened_on.audit.overcalls:
        if overcall.judge == verdict.judge:
            yield Note(
                code="overcalls",
                text=f"{overcall.judge} says “{overcall.class_}” too often, and is wrong on "
                f"{percent(overcall.false_share)} of those rows.",
            )
