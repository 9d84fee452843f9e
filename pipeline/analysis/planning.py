"""What more labels or rows would buy, and the one thing to do next."""

import bisect
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pipeline.analysis.estimate import SUGGESTED_LABELS
from pipeline.analysis.ratings import MAX_COMPARED_GROUPS, Ratings
from pipeline.analysis.screening import HANDFUL
from pipeline.analysis.settings import Screening
from pipeline.core.phrases import plural, points_apart
from pipeline.results import Advice, CorpusResult, Figure, LabelPlan, NextStep, Outlook, Screened, Verdict
from pipeline.stats.sample_sizes import margin_without_judges, positives_needed

MORE_LABELS = (1, 3)  # times as many again as there are


class SampleSize(NamedTuple):
    """The rows and the human labels behind a figure."""

    rows: int
    labels: int
    method: str

    @property
    def room(self) -> float:
        """The most labels that there can be. Those behind a correction need not be on the figure's rows."""
        return self.rows if self.method == "panel" else math.inf


class SampleSizeNeeded(NamedTuple):
    """What to add. Where both are above zero, both are needed."""

    labels: int
    rows: int


def outlook(figure: Figure | None, rows: int) -> list[Outlook]:
    """Return the margins after twice and four times as many labels, as far as the corpus has rows for them."""
    if figure is None or figure.method != "panel" or figure.label_share == 0:
        return []
    labels = figure.labels
    unknown, noise = margin_parts(figure)
    outlooks = []
    for more in sorted({min(times * labels, rows - labels) for times in MORE_LABELS}):
        label_variance_left = (1 / (labels + more) - 1 / rows) / (1 / labels - 1 / rows)
        variance_left = 1 - figure.label_share + figure.label_share * label_variance_left
        outlooks.append(Outlook(more_labels=more, margin=unknown + noise * math.sqrt(variance_left)))
    return outlooks


def margin_parts(figure: Figure) -> tuple[float, float]:
    """Split half the width of an interval into what is owed to unknown rows, and what to chance."""
    unknown = ((figure.at_most or 0) - (figure.at_least or 0)) / 2
    return unknown, (figure.high - figure.low) / 2 - unknown


def more_to_shrink(variance_to: float, label_share: float, stock: SampleSize) -> SampleSizeNeeded:
    """Return what it takes to bring a figure's variance down to this share of what it is."""
    if variance_to >= 1:
        return SampleSizeNeeded(labels=0, rows=0)
    row_share = 1 - label_share
    if stock.method in ("human", "reference"):
        rows = _more(stock.rows, 1 / variance_to)
        return SampleSizeNeeded(labels=rows, rows=rows)
    if row_share < variance_to:
        # Labels alone can do it. Their part of the variance goes as 1 / labels - 1 / room.
        kept = (variance_to - row_share) / label_share
        needed = 1 / (1 / stock.room + kept * (1 / stock.labels - 1 / stock.room))
        return SampleSizeNeeded(labels=math.ceil(needed - stock.labels), rows=0)
    if stock.method != "panel" and label_share < variance_to / 2:
        return SampleSizeNeeded(labels=0, rows=_more(stock.rows, row_share / (variance_to - label_share)))
    return SampleSizeNeeded(labels=_more(stock.labels, 1 / variance_to), rows=_more(stock.rows, 1 / variance_to))


def _more(have: int, times: float) -> int:
    return math.ceil(have * (times - 1))


FIRST_ROUNDS = (100, 200, 400)


def plan_labels(name: str, ratings: Ratings, result: CorpusResult, margin: float | None, alpha: float) -> LabelPlan:
    """Return what more labels would buy, and where a margin is wanted, what it takes."""
    figure = result.estimate.strict
    # A draw would replace a corrected rate with the panel's, whose width is not known before there are labels.
    if figure is None or figure.method == "corrected":
        outlook, more = _from_first_labels(ratings, result, margin, alpha)
        sentences = ["What the judges add is known only after a draw, so these figures are for random labels alone."]
    else:
        outlook, more = result.outlook, _from_more_labels(figure, result.n, margin) if margin else None
        sentences = [f"Each label so far is worth {figure.label_worth:.1f} random ones."] if figure.label_worth else []

    now = (figure.high - figure.low) / 2 if figure else None
    if now is not None:
        sentences.insert(0, f"The interval now reaches {points_apart(now)} either way.")
    sentences += [f"{one.more_labels:,} more labels would give about {points_apart(one.margin)}." for one in outlook]
    if margin is not None:
        more = SampleSizeNeeded(labels=0, rows=0) if now is not None and now <= margin else more
        sentences.append(_what_it_takes(margin, more, figure))
    return LabelPlan(
        rubric=ratings.rubric.name,
        corpus=name,
        rows=result.n,
        labels=result.reference.n if result.reference else 0,
        margin=now,
        outlook=outlook,
        more_labels=more.labels if more else None,
        more_rows=more.rows if more else None,
        explanation=" ".join(sentences),
    )


def _from_more_labels(figure: Figure, rows: int, margin: float) -> SampleSizeNeeded | None:
    unknown, noise = margin_parts(figure)
    if margin <= unknown:
        return None
    variance_to = ((margin - unknown) / noise) ** 2
    return more_to_shrink(variance_to, figure.label_share, SampleSize(rows, figure.labels, figure.method))


def _from_first_labels(
    ratings: Ratings, result: CorpusResult, margin: float | None, alpha: float
) -> tuple[list[Outlook], SampleSizeNeeded | None]:
    figure = result.estimate.strict or result.unchecked
    # An interval is widest at one half, so the rate nearest to that promises the least.
    rate = float(np.clip(0.5, figure.low, figure.high)) if figure else 0.5

    def margin_after(labels: int) -> float:
        return margin_without_judges(labels, ratings.n, ratings.independent_requests, rate, alpha)

    rounds = sorted({min(labels, ratings.n) for labels in FIRST_ROUNDS})
    outlook = [Outlook(more_labels=labels, margin=margin_after(labels)) for labels in rounds]
    if margin is None:
        return outlook, None
    if margin_after(ratings.n) > margin:
        rows = round(ratings.n * (margin_after(ratings.n) / margin) ** 2)
        return outlook, SampleSizeNeeded(labels=rows, rows=max(rows - ratings.n, 1))
    labels = bisect.bisect_left(range(ratings.n), True, lo=1, key=lambda labels: margin_after(labels) <= margin)
    return outlook, SampleSizeNeeded(labels=labels, rows=0)


def _what_it_takes(margin: float, more: SampleSizeNeeded | None, figure: Figure | None) -> str:
    wanted = f"A margin of {points_apart(margin)}"
    if more is None:
        unknown_rows = plural(figure.unknown_rows if figure else 0, "row")
        return f"{wanted} is out of reach while the truth of {unknown_rows} is unknown. Label or settle those first."
    if more.rows:
        return (
            f"{wanted} takes more than labels on these rows: about {plural(more.rows, 'more row')}, on new requests, "
            f"and {plural(more.labels, 'more label')}."
        )
    return f"{wanted} takes about {plural(more.labels, 'more label')}." if more.labels else f"{wanted} is reached."


class _JudgePlan(NamedTuple):
    """The labelling after which one judge would probably pass."""

    judge: str
    more_rows: int
    positives: int | None


def advise(
    verdict: Verdict, screenings: Mapping[str, Screened], settings: Screening, next_alpha: float
) -> Advice | None:
    """Return what to do about a verdict that selects no judge, or None where there is nothing to settle.

    `next_alpha` is the error level at which the next round of labels will be tested.
    """
    if verdict.status not in ("low_confidence", "abort"):
        return None
    if any(screened.status == "incomplete" for screened in screenings.values()):
        return Advice(action="finish_run")
    # Judges differ in their number of positives where the rows that they skipped are dropped.
    best_measured = max(screenings.values(), key=_positives)
    if best_measured.balanced_accuracy is None:
        return Advice(action="label_both_classes")

    plan = _cheapest_plan(screenings, settings, next_alpha)
    if plan is not None:
        return Advice(action="label_more", judge=plan.judge, positives=plan.positives, more_rows=plan.more_rows)
    if best_measured.status == "underpowered":
        # So few positives condemn no judge yet.
        more_rows = _more_rows(best_measured, have=_positives(best_measured), needed=settings.min_positives)
        return Advice(action="label_more", positives=settings.min_positives, more_rows=more_rows)
    if verdict.few_positives:
        return Advice(action="label_more", positives=2 * _positives(best_measured), more_rows=_labelled(best_measured))
    return Advice(action="will_not_help")


def _cheapest_plan(screenings: Mapping[str, Screened], settings: Screening, alpha: float) -> _JudgePlan | None:
    """Return the plan that takes the fewest rows, with ties by name, or None if no judge is likely ever to pass."""
    plans = []
    for judge, screened in screenings.items():
        if not screened.informative:
            continue
        plan = _plan_for(judge, screened, settings, alpha)
        if plan is not None:
            plans.append(plan)
    return min(plans, key=lambda plan: (plan.more_rows, plan.judge), default=None)


def _plan_for(judge: str, screened: Screened, settings: Screening, alpha: float) -> _JudgePlan | None:
    """Return the labelling that one judge needs to pass, or None if no amount would do."""
    positives = _rows_to_pass(screened.recall, _positives(screened), settings.recall_floor, alpha)
    if positives is None:
        return None
    positives = max(positives, settings.min_positives)
    more_rows = _more_rows(screened, have=_positives(screened), needed=positives)

    if settings.specificity_floor:
        negatives = _rows_to_pass(screened.specificity, _negatives(screened), settings.specificity_floor, alpha)
        if negatives is None:
            return None
        more_rows = max(more_rows, _more_rows(screened, have=_negatives(screened), needed=negatives))

    if more_rows > 0:
        return _JudgePlan(judge, more_rows, positives)
    # The plain count would have passed, so weights or clusters hold the bound down: double the sample.
    return _JudgePlan(judge, more_rows=_labelled(screened), positives=None)


def _rows_to_pass(rate: float | None, n: int, floor: float, alpha: float) -> int | None:
    """Return how many rows of one class a judge needs in all, given its recall or specificity on `n` of them."""
    if rate is None:
        return None
    # A high rate is pulled towards one half, since 7 of 7 does not promise 100%.
    expected_rate = min(rate, (rate * n + 1) / (n + 2))
    return positives_needed(expected_rate, floor, alpha)


def _more_rows(screened: Screened, have: int, needed: int) -> int:
    """Return how many more rows take a class from `have` to `needed`, if it keeps its share of the labels."""
    return math.ceil((needed - have) * _labelled(screened) / have)


def _positives(screened: Screened) -> int:
    return screened.tp + screened.fn


def _negatives(screened: Screened) -> int:
    return screened.tn + screened.fp


def _labelled(screened: Screened) -> int:
    return _positives(screened) + _negatives(screened)


LABELS_TO_COMPARE = 40
"""The labels for each group at which the benchmark measures comparisons."""


def next_step(corpus: CorpusResult) -> NextStep:
    if corpus.estimate.withheld == "unfinished":
        return NextStep(
            action="finish_run", title="Finish the run", text="No figure is given until every row is judged."
        )
    step = _to_get_labels(corpus) or _to_settle_the_verdict(corpus.advice, corpus)
    if step is not None:
        no_judge_is_selected = corpus.advice is not None
        text = step.text
        if no_judge_is_selected and corpus.estimate.strict:
            text += " The rate itself holds without a selected judge."
        return step.model_copy(update={"text": text})
    return _to_cover_the_rows(corpus) or _to_compare_groups(corpus) or _report(corpus)


def _to_get_labels(corpus: CorpusResult) -> NextStep | None:
    if corpus.reference is None:
        if corpus.n < HANDFUL:
            return _label(corpus, corpus.n, "That gives an honest rate. Testing a judge takes more rows.")
        return _label(corpus, SUGGESTED_LABELS, "That tests every judge and gives an honest rate.")
    if corpus.estimate.withheld == "picked_labels":
        return _label(corpus, SUGGESTED_LABELS, "A draw also covers the rows that no judge flagged.")
    if corpus.estimate.withheld == "bunched_labels":
        return _label(corpus, SUGGESTED_LABELS, "A draw covers the rest of the file.")
    if corpus.verdict.provisional:
        return NextStep(action="finish_labelling", title="Finish labelling", text="Go on where you left off.")
    return None


def _to_settle_the_verdict(advice: Advice | None, corpus: CorpusResult) -> NextStep | None:
    if advice is None:
        return None
    left = _rows_left(corpus)
    if advice.action == "label_both_classes":
        text = "A test of the judges needs both positive rows and others."
        if left == 0:
            return NextStep(action="add_rows", title="Add responses", text=f"{text} Every row is labelled already.")
        return _label(corpus, SUGGESTED_LABELS, text)
    reference = corpus.reference
    has_labels_to_tune = (
        reference is not None and min(reference.positives, reference.n - reference.positives) >= HANDFUL
    )
    # Without `more_rows`, no number of labels would settle these judges.
    if has_labels_to_tune or not advice.more_rows:
        return _to_tune(advice, left)

    goal = f"would probably settle {advice.judge}" if advice.judge else "would allow a better test"
    if advice.positives:
        goal += f" ({advice.positives:,} positive rows in all)"
    if advice.more_rows > left:
        return NextStep(
            action="add_rows",
            title="Add responses, or a better judge" if advice.judge else "Add responses",
            text=f"Labels on about {advice.more_rows:,} more rows {goal}, but this corpus has "
            f"{plural(left, 'unlabelled row')}.",
        )
    title = f"Label about {advice.more_rows:,} more rows"
    return NextStep(action="label", title=title, text=f"That many {goal}.", labels=advice.more_rows)


def _to_tune(advice: Advice, rows_left: int) -> NextStep:
    text = "Tuning shows the rows that each judge gets wrong, and tries votes, thresholds and examples."
    if not advice.more_rows:
        text = f"More labels will not help these judges as they are. {text}"
    elif advice.judge and advice.more_rows <= rows_left:
        text += f" Without it, about {advice.more_rows:,} more labels would probably settle {advice.judge}."
    return NextStep(action="tune", title="Tune the judges", text=text)


def _to_cover_the_rows(corpus: CorpusResult) -> NextStep | None:
    figure = corpus.estimate.strict
    if figure is None:
        return _label(corpus, SUGGESTED_LABELS, f"{corpus.estimate.explanation} Labels on these rows give the rate.")
    unknown, noise = margin_parts(figure)
    if unknown <= noise:
        return None
    text = f"The interval is wide mostly because the truth of {plural(figure.unknown_rows, 'row')} is unknown."
    all_are_undecided = corpus.reference is not None and corpus.reference.undecided == figure.unknown_rows
    if all_are_undecided:
        return NextStep(action="decide_rows", title="Settle the undecided rows", text=text)
    return _label(corpus, SUGGESTED_LABELS, text)


def _to_compare_groups(corpus: CorpusResult) -> NextStep | None:
    """Ask for labels where the groups of the first column are few, and can be compared only through a judge."""
    of_first_column = [pair for pair in corpus.comparisons if pair.by == corpus.comparisons[0].by]
    groups = {name for pair in of_first_column for name in (pair.a, pair.b)}
    if not groups or len(groups) > MAX_COMPARED_GROUPS:
        return None
    if any(pair.is_measured for pair in of_first_column):
        return None
    text = "The rate can be reported. Judges err differently on each group, so comparing them takes labels in each."
    return _label(corpus, LABELS_TO_COMPARE * len(groups), text)


def _report(corpus: CorpusResult) -> NextStep:
    text = "Give its interval and the checklist with it."
    if corpus.outlook:
        first = corpus.outlook[0]
        text += f" {first.more_labels:,} more labels would narrow it to about {points_apart(first.margin)} either way."
    return NextStep(action="report", title="Report the rate", text=text)


def _label(corpus: CorpusResult, labels: int, why: str) -> NextStep:
    labels = min(labels, _rows_left(corpus))
    if labels == 0:  # People have seen every row, so what is missing is their decision.
        return NextStep(action="decide_rows", title="Settle the undecided rows", text=why)
    return NextStep(action="label", title=f"Label {plural(labels, 'row')}", text=why, labels=labels)


def _rows_left(corpus: CorpusResult) -> int:
    return corpus.n - (corpus.reference.n + corpus.reference.undecided if corpus.reference else 0)
