"""The sentences that the results hold: what a figure rests on, why there is none, and what to do next.

The analysis gives codes and numbers. The functions here fill in the results' text fields, in place.
"""

from collections.abc import Iterator

from pipeline.analysis.ratings import MIN_GROUP_LABELS
from pipeline.core.metric import STRICT, Metric, Metrics
from pipeline.core.rubric import Rubric
from pipeline.core.text import percent, plural, plural_of, points_apart
from pipeline.corpus.settings import CorpusSettings
from pipeline.report.units import BATTLES, Nouns, nouns_of, worded_metrics
from pipeline.report.wording import by_how_much, listed, noun, sentences, signed
from pipeline.results import (
    CorpusResult,
    Figure,
    LabelPlan,
    NextStep,
    Note,
    ReferenceSummary,
    SliceResult,
    TrueDifference,
    Verdict,
)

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
STEP_REASONS = {
    "unfinished": "No figure is given until every row is judged.",
    "few_rows": "That gives an honest rate. Testing a judge takes more rows.",
    "no_labels": "That tests every judge and gives an honest rate.",
    "picked_labels": "A draw also covers the rows that no judge flagged.",
    "bunched_labels": "A draw covers the rest of the file.",
    "unfinished_labelling": "Go on where you left off.",
    "one_class": "A test of the judges needs both positive rows and others.",
    "rate": "It clears once the labels of later periods show the rate within the limit.",
    "judge_drift": "It clears with a better judge, or once four periods show the judges erring as they used to.",
    "unchecked": "The judges alone cannot say that all is well.",
    "judges_jumped": "Do it now: only labels tell a change in the responses from a change in the judges.",
    "no_alarm": "Label a few rows of each new period, and run again.",
    "unmeasured_groups": (
        "The rate can be reported. Judges err differently on each group, so comparing them takes labels in each."
    ),
}
STEP_TITLES = {
    "finish_run": "Finish the run",
    "finish_labelling": "Finish labelling",
    "decide_rows": "Settle the undecided rows",
    "add_rows": "Add responses",
    "tune": "Tune the judges",
    "report": "Report the rate",
    "answer_alarm": "Find the cause",
    "keep_monitoring": "Come back next period",
}


def labels_name(reference: ReferenceSummary | None) -> str:
    """Return what to call the labels. Those that a model wrote are never called human."""
    return "model-labelled reference labels" if reference and reference.kind == "model" else "human labels"


def explain_corpus(corpus: CorpusResult, screened_on: CorpusResult, rubric: Rubric, settings: CorpusSettings) -> None:
    """Write the sentences of one task. `screened_on` is the corpus whose labels tested the judges."""
    nouns, metrics = nouns_of(rubric, settings), worded_metrics(rubric, settings)
    for part in (corpus, *corpus.groups):
        _explain_figures(part, corpus.repeats, nouns)
    corpus.verdict.cautions = list(_verdict_cautions(corpus.verdict, screened_on))
    for pair in corpus.comparisons:
        explain_difference(pair, metrics)
    if corpus.next_step:
        _explain_step(corpus.next_step, corpus, nouns, metrics[corpus.estimate.headline])


def explain_difference(pair: TrueDifference, metrics: Metrics) -> None:
    """Say the difference in the headline's metric, with its interval, and whether it can be called a finding."""
    metric = metrics[pair.headline if pair.gap() else STRICT]
    gap = pair.gap() or pair
    difference, low, high = (signed(number, metric) for number in (gap.difference, gap.low, gap.high))
    figure = f"{pair.a} minus {pair.b} is {difference}{'' if metric.scale else ' points'} ({low} to {high})"
    if gap.is_finding:
        ending = f", so {pair.a} has the {'higher' if gap.difference > 0 else 'lower'} {noun(metric)}."
    elif pair.is_measured and (gap.low > 0 or gap.high < 0):
        ending = ", which may be chance among so many pairs."
    elif pair.is_measured:
        ending = ", which does not show a difference."
    elif pair.method == "corrected":
        ending = f", assuming that the measured errors of {pair.judge} hold for both. That is not a finding."
    else:
        ending = f" by the raw labels of {pair.judge}, which may err differently on each. That is not a finding."
    pair.explanation = figure + ending


def explain_plan(plan: LabelPlan) -> None:
    worth = f"Each label so far is worth {plan.label_worth:.1f} random ones." if plan.label_worth else ""
    if plan.is_before_a_draw:
        worth = "What the judges add is known only after a draw, so these figures are for random labels alone."
    plan.explanation = sentences(
        "" if plan.margin is None else f"The interval now reaches {points_apart(plan.margin)} either way.",
        worth,
        *(
            f"{plural(one.more_labels, _more_labels(plan))} would give about {points_apart(one.margin)}."
            for one in plan.outlook
        ),
        "" if plan.wanted_margin is None else f"A margin of {points_apart(plan.wanted_margin)} {_what_it_takes(plan)}",
    )


def _more_labels(plan: LabelPlan) -> str:
    return "more labelled unit" if plan.counts_units else "more label"


def _what_it_takes(plan: LabelPlan) -> str:
    if plan.more_labels is None:
        rows = plural(plan.unknown_rows, "row")
        return f"is out of reach while the truth of {rows} is unknown. Label or settle those first."
    labels = plural(plan.more_labels, _more_labels(plan))
    if plan.more_rows:
        rows = plural(plan.more_rows, "more unit" if plan.counts_units else "more row")
        return f"takes more than labels on these rows: about {rows}, on new requests, and {labels}."
    return f"takes about {labels}." if plan.more_labels else "is reached."


def _explain_figures(part: SliceResult, repeats: str | None, nouns: Nouns) -> None:
    for judge in part.judges.values():
        if judge.corrected.withheld:
            judge.corrected.explanation = WITHHELD[judge.corrected.withheld[0]]
    estimate, figure = part.estimate, part.estimate.figure()
    if figure is None:
        estimate.explanation = WITHHELD[str(estimate.withheld)]
        if estimate.withheld == "few_labels" and part.by and part.reference:
            estimate.explanation += f" A group needs {MIN_GROUP_LABELS}, and this one has {part.reference.n}."
        return
    estimate.explanation = (
        _basis_in_units(figure, part, nouns) if figure.units else _basis(estimate.strict or figure, part)
    )
    # Under `any` and `all` it is units that count either way, and under `mean` it is rows.
    counts_units = figure.units and part.units and part.units.reduce != "mean"
    unknown = _unsettled_units(figure, nouns) if counts_units else _rows_of_unknown_truth(figure, part)
    estimate.cautions = [*unknown, *_short_units(part, nouns), *_assumptions(part, repeats)]


def _explain_step(step: NextStep, corpus: CorpusResult, nouns: Nouns, metric: Metric) -> None:
    step.title = STEP_TITLES.get(step.action) or f"Label {plural(step.labels or 0, nouns.unit)}"
    step.text = STEP_REASONS.get(step.reason) or _reason_in_numbers(step, corpus, nouns, metric)
    if step.reason == "unsettled_verdict" and step.labels:
        step.title = f"Label about {plural(step.labels, f'more {nouns.unit}')}"
    elif step.reason == "unsettled_verdict" and corpus.advice and corpus.advice.judge:
        step.title += ", or a better judge"
    elif step.action == "add_rows" and step.reason == "one_class":
        step.text += " Every row is labelled already."
    if corpus.advice and corpus.estimate.strict:
        step.text += " The rate itself holds without a selected judge."


def _reason_in_numbers(step: NextStep, corpus: CorpusResult, nouns: Nouns, metric: Metric) -> str:
    advice, figure = corpus.advice, corpus.estimate.unit if corpus.units else corpus.estimate.figure()
    if advice and step.reason == "no_judge":
        text = "Tuning shows the rows that each judge gets wrong, and tries votes, thresholds and examples."
        if not advice.more_rows:
            return f"More labels will not help these judges as they are. {text}"
        if advice.judge and advice.more_rows <= corpus.rows_left and corpus.verdict.status != "abort":
            return f"{text} Without it, about {advice.more_rows:,} more labels would probably settle {advice.judge}."
        return text
    if advice and step.reason == "unsettled_verdict":
        goal = f"would probably settle {advice.judge}" if advice.judge else "would allow a better test"
        goal += f" ({advice.positives:,} positive rows in all)" if advice.positives else ""
        left = plural(corpus.rows_left, "unlabelled row")
        too_few = f"Labels on about {advice.more_rows:,} more rows {goal}, but this corpus has {left}."
        return f"That many {goal}." if step.labels else too_few
    if figure is None and corpus.estimate.strict:
        return f"A judge's errors on single rows cannot correct a figure of {plural_of(nouns.unit)}. A draw gives one."
    if figure is None:
        return f"{corpus.estimate.explanation} Labels on these rows give the rate."
    if step.reason == "unknown_rows":
        return "The interval is wide mostly because of the rows whose label is unknown."
    gains = [
        f"Labels on {plural(one.more_labels, f'more {nouns.unit}')} would narrow that to about "
        f"{by_how_much(one.margin * metric.span, metric)} either way."
        for one in corpus.outlook
        if nouns != BATTLES
    ]
    return sentences("Always quote it with its interval.", *gains[:1])


def _basis(figure: Figure, part: SliceResult) -> str:
    labels, requests = labels_name(part.reference), part.requests or part.n
    if figure.method == "panel" and not part.judges:
        return f"From {labels} on a sample of {figure.labels:,} of the {part.n:,} rows."
    if figure.method == "panel":
        worth = figure.worth or 0
        is_held_down_by_clusters = worth < figure.labels and requests < part.n
        why = f", since the rows cover only {requests:,} requests" if is_held_down_by_clusters else ""
        return (
            f"From {figure.labels:,} {labels} and the {_votes(part)} on all {part.n:,} rows. That is as precise as "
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


def _basis_in_units(figure: Figure, part: SliceResult, nouns: Nouns) -> str:
    labelled = "all" if figure.labelled_units == figure.units else f"{figure.labelled_units:,} of the"
    labels = f"From {labels_name(part.reference)} on {labelled} {plural(figure.units or 0, nouns.unit)}"
    return f"{labels}, and the {_votes(part)} on all." if figure.method == "panel" and part.judges else f"{labels}."


def _votes(part: SliceResult) -> str:
    return "judge's votes" if len(part.judges) == 1 else "judges' votes"


def _unsettled_units(figure: Figure, nouns: Nouns) -> Iterator[Note]:
    if figure.unknown_rows:
        units = plural(figure.unknown_rows, nouns.unit)
        text = f"The labels leave {units} unsettled, which the interval counts either way."
        yield Note(code="unsettled_units", text=text)


def _short_units(part: SliceResult, nouns: Nouns) -> Iterator[Note]:
    if part.units and part.units.too_short and part.estimate.unit:
        units, count = part.units, part.units.too_short
        names = f": {listed(units.too_short_names, total=count)}" if units.too_short_names else ""
        yield Note(
            code="short_units",
            text=f"The figures at the largest k leave out {plural(count, nouns.unit)} with too few "
            f"{plural_of(nouns.row)}{names}.",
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


def _assumptions(part: SliceResult, repeats: str | None) -> Iterator[Note]:
    if repeats == "independent":
        yield Note(
            code="independent_repeats",
            text="Rows that repeat a request are taken as independent, as in traffic. If they are samples of one "
            "prompt, name its column under `columns.cluster`.",
        )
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
