"""What more labels or rows would buy, and the one thing to do next."""

import bisect
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pipeline.analysis.estimate import first_draw_size
from pipeline.analysis.ratings import MAX_COMPARED_GROUPS, Ratings
from pipeline.analysis.screening import HANDFUL
from pipeline.analysis.settings import Screening
from pipeline.results import Advice, CorpusResult, Figure, LabelPlan, NextStep, Outlook, Screened, Verdict
from pipeline.stats.sample_sizes import margin_without_judges, positives_needed

POWER = 0.8
FIRST_ROUNDS = (100, 200, 400)
MORE_LABELS = (1, 3)  # times as many again as there are

LABELS_TO_COMPARE = 40
"""The labels for each group at which the benchmark measures comparisons."""


class SampleSize(NamedTuple):
    """The rows and the human labels behind a figure, and the method that joins them.

    Units are drawn whole, so for a figure of units, both numbers count units. So does all that is planned from them.
    """

    rows: int
    labels: int
    method: str

    @classmethod
    def of(cls, figure: Figure, rows: int) -> "SampleSize":
        return cls(figure.units or rows, figure.labelled_units or figure.labels, figure.method)


class SampleSizeNeeded(NamedTuple):
    """The labels and rows to add. Where both are above zero, both are needed."""

    labels: int = 0
    rows: int = 0


def needed_to_narrow(to_share: float, label_share: float, size: SampleSize) -> SampleSizeNeeded:
    """Return what it takes to narrow an interval to a share of its width.

    `label_share` is the part of the variance that more labels would remove. Only more rows remove the rest.
    """
    variance_to, row_share = max(to_share**2, 1e-12), 1 - label_share
    if variance_to >= 1:
        return SampleSizeNeeded()

    def more(have: int, times: float = 1 / variance_to) -> int:
        return math.ceil(have * (times - 1))

    if size.method in ("human", "reference"):
        return SampleSizeNeeded(labels=more(size.rows), rows=more(size.rows))
    if row_share < variance_to:
        # Labels alone can do it. Their part of the variance goes as 1 / labels - 1 / rows in the panel estimate,
        # and as 1 / labels in a judge's error rates.
        floor = 1 / size.rows if size.method == "panel" else 0
        kept = (variance_to - row_share) / label_share
        return SampleSizeNeeded(labels=math.ceil(1 / (floor + kept * (1 / size.labels - floor)) - size.labels))
    if size.method != "panel" and label_share < variance_to / 2:
        return SampleSizeNeeded(rows=more(size.rows, row_share / (variance_to - label_share)))
    return SampleSizeNeeded(labels=more(size.labels), rows=more(size.rows))


def needed_to_clear(gap: float, reach: float, label_share: float, size: SampleSize, alpha: float) -> SampleSizeNeeded:
    """Return what it takes for an interval that extends `reach` from its estimate to stay within `gap` of it."""
    # An interval that only just clears a limit would do so half the time, as new evidence moves the estimate.
    allowance = 1 + float(ndtri(POWER) / ndtri(1 - alpha / 2))
    return needed_to_narrow(gap / (reach * allowance), label_share, size)


def outlook(figure: Figure | None, rows: int, span: int = 1) -> list[Outlook]:
    """Return the margins, as shares of the scale, after twice and four times as many labels, if there are the rows."""
    if figure is None or figure.method != "panel" or figure.label_share == 0:
        return []
    rows, labels, _ = SampleSize.of(figure, rows)
    if labels >= rows:
        return []
    outlooks = []
    for more in sorted({min(times * labels, rows - labels) for times in MORE_LABELS}):
        label_variance_left = (1 / (labels + more) - 1 / rows) / (1 / labels - 1 / rows)
        variance_left = 1 - figure.label_share + figure.label_share * label_variance_left
        margin = figure.margin_of_unknown_rows + figure.margin_of_chance * math.sqrt(variance_left)
        outlooks.append(Outlook(more_labels=more, margin=margin / span))
    return outlooks


def plan_labels(name: str, ratings: Ratings, result: CorpusResult, margin: float | None, alpha: float) -> LabelPlan:
    """Return what more labels would buy, and where a margin is wanted, what it takes."""
    figure = result.estimate.figure()
    span = ratings.metrics[result.estimate.headline].span
    # A draw would replace a corrected rate with the panel's, whose width is not known before there are labels.
    is_before_a_draw = figure is None or figure.method == "corrected"
    if figure is None or is_before_a_draw:
        outlooks, needed = _with_random_labels(ratings, result, margin, alpha)
    else:
        outlooks, needed = result.outlook, _needed_for_margin(figure, result.n, margin * span) if margin else None
    now = (figure.high - figure.low) / 2 / span if figure else None
    if margin is not None and now is not None and now <= margin:
        needed = SampleSizeNeeded()
    labelled_rows = result.reference.n if result.reference else 0
    return LabelPlan(
        rubric=ratings.rubric.name,
        corpus=name,
        counts_units=result.units is not None,
        rows=result.units.n if result.units else result.n,
        labels=result.units.labelled if result.units else labelled_rows,
        margin=now,
        wanted_margin=margin,
        is_before_a_draw=is_before_a_draw,
        label_worth=figure.label_worth if figure else None,
        unknown_rows=figure.unknown_rows if figure else 0,
        outlook=outlooks,
        more_labels=needed.labels if needed is not None else None,
        more_rows=needed.rows if needed is not None else None,
    )


def _needed_for_margin(figure: Figure, rows: int, margin: float) -> SampleSizeNeeded | None:
    if margin <= figure.margin_of_unknown_rows:
        return None
    to_share = (margin - figure.margin_of_unknown_rows) / figure.margin_of_chance
    return needed_to_narrow(to_share, figure.label_share, SampleSize.of(figure, rows))


def _with_random_labels(
    ratings: Ratings, result: CorpusResult, margin: float | None, alpha: float
) -> tuple[list[Outlook], SampleSizeNeeded | None]:
    size = result.units.n if result.units else result.n
    figure = result.unchecked or result.estimate.strict
    # An interval is widest at one half, so the rate nearest to that promises the least.
    rate = float(np.clip(0.5, figure.low, figure.high)) if figure else 0.5

    def margin_after(labels: int) -> float:
        return margin_without_judges(labels, size, min(ratings.independent_requests, size), rate, alpha)

    rounds = sorted({min(labels, size) for labels in FIRST_ROUNDS})
    outlooks = [Outlook(more_labels=labels, margin=margin_after(labels)) for labels in rounds]
    if margin is None:
        return outlooks, None
    if margin_after(size) > margin:
        rows = round(size * (margin_after(size) / margin) ** 2)
        return outlooks, SampleSizeNeeded(labels=rows, rows=max(rows - size, 1))
    labels = bisect.bisect_left(range(size), True, lo=1, key=lambda labels: margin_after(labels) <= margin)
    return outlooks, SampleSizeNeeded(labels=labels)


def advise(
    verdict: Verdict, screenings: Mapping[str, Screened], settings: Screening, next_alpha: float
) -> Advice | None:
    """Return whether more labels would settle a verdict that selects no judge, or None for any other verdict.

    `next_alpha` is the error level at which the next round of labels will be tested.
    """
    if verdict.status not in ("low_confidence", "abort"):
        return None
    if any(screened.status == "incomplete" for screened in screenings.values()):
        return Advice(action="finish_run")
    # Judges differ in their number of positives where the rows that they skipped are dropped.
    best_measured = max(screenings.values(), key=lambda screened: screened.positives)
    if best_measured.balanced_accuracy is None:
        return Advice(action="label_both_classes")

    plans = [_to_pass(judge, one, settings, next_alpha) for judge, one in screenings.items() if one.informative]
    if any(plans):
        return min(filter(None, plans), key=lambda advice: (advice.more_rows, advice.judge))
    if best_measured.status == "underpowered":  # so few positives condemn no judge yet
        more_rows = _more_rows(best_measured, have=best_measured.positives, needed=settings.min_positives)
        return Advice(action="label_more", positives=settings.min_positives, more_rows=more_rows)
    if verdict.few_positives:
        return Advice(action="label_more", positives=2 * best_measured.positives, more_rows=best_measured.labelled)
    return Advice(action="will_not_help")


def _to_pass(judge: str, screened: Screened, settings: Screening, alpha: float) -> Advice | None:
    """Return the labels after which one judge would probably pass, or None if no number would do."""
    positives = _rows_to_pass(screened.recall, screened.positives, settings.recall_floor, alpha)
    if positives is None:
        return None
    positives = max(positives, settings.min_positives)
    more_rows = _more_rows(screened, have=screened.positives, needed=positives)

    if settings.specificity_floor:
        negatives = _rows_to_pass(screened.specificity, screened.negatives, settings.specificity_floor, alpha)
        if negatives is None:
            return None
        more_rows = max(more_rows, _more_rows(screened, have=screened.negatives, needed=negatives))

    if more_rows > 0:
        return Advice(action="label_more", judge=judge, positives=positives, more_rows=more_rows)
    # The plain count would have passed, so weights or clusters hold the bound down: double the sample.
    return Advice(action="label_more", judge=judge, more_rows=screened.labelled)


def _rows_to_pass(rate: float | None, n: int, floor: float, alpha: float) -> int | None:
    """Return how many rows of one class a judge needs in all, given its recall or specificity on `n` of them."""
    if rate is None:
        return None
    # A high rate is pulled towards one half, since 7 of 7 does not promise 100%.
    return positives_needed(min(rate, (rate * n + 1) / (n + 2)), floor, alpha, POWER)


def _more_rows(screened: Screened, have: int, needed: int) -> int:
    """Return how many more rows take a class from `have` to `needed`, if it keeps its share of the labels."""
    return math.ceil((needed - have) * screened.labelled / have)


def next_step(corpus: CorpusResult) -> NextStep:
    """Return the first thing that stands between a corpus and a figure to report."""
    if corpus.estimate.withheld == "unfinished":
        return NextStep(action="finish_run", reason="unfinished")
    step = _to_get_labels(corpus) or _to_settle_the_verdict(corpus) or _to_cover_the_rows(corpus)
    return step or _to_compare_groups(corpus) or NextStep(action="report", reason="done")


def _to_get_labels(corpus: CorpusResult) -> NextStep | None:
    if corpus.reference is None:
        return _label(corpus, "few_rows" if corpus.n < HANDFUL else "no_labels")
    if corpus.estimate.withheld in ("picked_labels", "bunched_labels"):
        return _label(corpus, corpus.estimate.withheld)
    if corpus.verdict.provisional:
        return NextStep(action="finish_labelling", reason="unfinished_labelling")
    return None


def _to_settle_the_verdict(corpus: CorpusResult) -> NextStep | None:
    advice, labels = corpus.advice, corpus.reference
    if advice is None or labels is None:
        return None
    if advice.action == "label_both_classes":
        return _label(corpus, "one_class") if corpus.rows_left else NextStep(action="add_rows", reason="one_class")
    # Without `more_rows`, no number of labels would settle these judges.
    if min(labels.positives, labels.n - labels.positives) >= HANDFUL or not advice.more_rows:
        return NextStep(action="tune", reason="no_judge")
    if advice.more_rows > corpus.rows_left:
        return NextStep(action="add_rows", reason="unsettled_verdict")
    # Where people skipped rows, the judges were screened on units, and the advice counts units already.
    rows_per_draw = corpus.n / corpus.units.n if corpus.units and not corpus.units.skipped_rows else 1
    return _label(corpus, "unsettled_verdict", math.ceil(advice.more_rows / rows_per_draw))


def _to_cover_the_rows(corpus: CorpusResult) -> NextStep | None:
    figure = corpus.estimate.unit if corpus.units else corpus.estimate.strict
    if figure is None:
        return _label(corpus, "no_figure")
    if not figure.is_only_a_range:
        return None
    if corpus.reference is not None and corpus.reference.undecided == figure.unknown_rows:
        return NextStep(action="decide_rows", reason="unknown_rows")
    return _label(corpus, "unknown_rows")


def _to_compare_groups(corpus: CorpusResult) -> NextStep | None:
    """Ask for labels where the groups of the first column are few, and can be compared only through a judge."""
    of_first_column = [pair for pair in corpus.comparisons if pair.by == corpus.comparisons[0].by]
    groups = {name for pair in of_first_column for name in (pair.a, pair.b)}
    if not groups or len(groups) > MAX_COMPARED_GROUPS or any(pair.is_measured for pair in of_first_column):
        return None
    return _label(corpus, "unmeasured_groups", LABELS_TO_COMPARE * len(groups))


def _label(corpus: CorpusResult, reason: str, labels: int | None = None) -> NextStep:
    left = corpus.units.n - corpus.units.labelled if corpus.units else corpus.rows_left
    if left == 0:  # people have seen every row, so what is missing is their decision
        return NextStep(action="decide_rows", reason=reason)
    return NextStep(action="label", reason=reason, labels=min(labels or first_draw_size(corpus), left))
