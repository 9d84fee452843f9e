"""What the changed cases do to a metric: its change from the baseline, and the cases that got worse."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pipeline.analysis.cases import Cases, Side, Values, unit_names
from pipeline.analysis.ratings import MAX_LISTED_IDS
from pipeline.core.arrays import Floats, Ints, mean_where_given
from pipeline.core.labels import Labels
from pipeline.core.metric import Metric
from pipeline.results import Regression
from pipeline.stats.intervals import Bounds, difference_bounds
from pipeline.stats.means import Column, mean_of

TOLERANCE = 1e-6  # scores are 32-bit floats

# Before any label is seen, this share of a move in the judges' votes is believed, as firmly as after so many cases.
BELIEVED, BELIEF_STRENGTH = 0.5, 2.0


def change_by_people(cases: Cases, metric: Metric, alpha: float) -> Bounds:
    """Return the release's metric minus the baseline's. An unread case that no draw stands for counts either way."""
    if not len(cases.keys):
        return Bounds(0.0, 0.0, 0.0, 0.0, 0.0, label_share=0.0)
    human = cases.by_people(metric)
    counted = _column(cases, human, _predicted(cases, human, cases.votes(metric)))  # no case stands for another
    case_is_sampled, case_weights = cases.sample()
    sampled = cases.per_row(case_is_sampled, otherwise=True)[human.rows].astype(bool)
    weights = cases.per_row(case_weights, otherwise=1)[human.rows]
    estimated = counted._replace(observed=np.where(sampled, human.values, np.nan), sampled=sampled, weights=weights)
    bounds = _difference(cases, human, estimated, alpha, cases.is_finite)
    if not cases.is_finite:
        return bounds
    # Whatever the unread cases turn out to be, the change in a finite suite stays in this range.
    possible = _difference(cases, human, counted, alpha, finite=True)
    figures = [bounds.value, bounds.low, bounds.high, bounds.at_least, bounds.at_most]
    value, low, high, at_least, at_most = np.clip(figures, possible.low, possible.high).tolist()
    return Bounds(value, low, high, at_least, at_most, label_share=1.0)


def change_by_judges(cases: Cases, metric: Metric, judges: Sequence[str], alpha: float) -> Bounds:
    """Return the same by these judges' mean, which people overrule on each case that they have settled.

    A judge's errors are a matter of chance on any rows, so the interval is never that of a finite corpus.
    """
    human = cases.by_people(metric)
    votes = mean_where_given(np.array([cases.by_judge(metric, judge) for judge in judges]))
    overruled = (cases.per_row(cases.is_settled, 0)[human.rows] > 0) & ~np.isnan(human.values)
    judged = human._replace(values=np.where(overruled, human.values, votes))
    return _difference(cases, judged, _column(cases, judged, cases.votes(metric)), alpha, finite=False)


def _predicted(cases: Cases, human: Values, votes: Floats) -> Floats:
    """Return the votes, with each case's change shrunk to the share of it that people confirm in the other cases.

    That share is the slope of a ridge regression of the people's changes on the judges', leaving out the case itself.
    """
    judged_change = np.nan_to_num(cases.change(human, votes))
    human_change = cases.change(human, human.values)
    products = np.nan_to_num(human_change * judged_change)
    squares = np.where(np.isnan(human_change), 0, judged_change**2)
    slope = (products.sum() - products + BELIEVED * BELIEF_STRENGTH) / (squares.sum() - squares + BELIEF_STRENGTH)
    doubted = cases.per_row((1 - np.clip(slope, 0, 1)) * judged_change, 0)[human.rows]
    return votes + np.where(cases.is_after[human.rows], -doubted, doubted) / 2  # each side takes back half


def _column(cases: Cases, known: Values, predicted: Floats) -> Column:
    """Return a column of both sides, in which each row speaks for itself and a case's rows share a cluster."""
    clusters = np.concatenate([side.ratings.table.requests for side in cases.sides])
    changed = np.flatnonzero(cases.of_row >= 0)
    _, first_of_each_case = np.unique(cases.of_row[changed], return_index=True)
    # A finite suite errs only by its draw, which takes each case apart. Elsewhere one request's cases go together.
    cluster_of_case = cases.keys if cases.is_finite else clusters[changed[first_of_each_case]]
    clusters[changed] = cluster_of_case[cases.of_row[changed]]
    return Column(
        observed=known.values,
        predicted=predicted,
        sampled=np.ones(len(known.rows), bool),
        weights=np.ones(len(known.rows)),
        clusters=clusters[known.rows],
        sizes=known.sizes,
        floors=known.floors,
    )


def _difference(cases: Cases, known: Values, column: Column, alpha: float, finite: bool) -> Bounds:
    same, is_after = cases.is_identical[known.rows], cases.is_after[known.rows]

    def mean_of_identical(unknown: Floats | float) -> float:
        return float(np.where(np.isnan(known.values), unknown, known.values)[same].mean()) if same.any() else 0.0

    # Identical rows are all given one value, which cancels.
    likeliest = mean_of_identical(unknown=column.predicted)
    column = column._replace(
        observed=np.where(same, likeliest, column.observed), predicted=np.where(same, likeliest, column.predicted)
    )
    after, before = column.take(np.flatnonzero(is_after)), column.take(np.flatnonzero(~is_after))
    bounds = difference_bounds(mean_of(after, finite=finite), mean_of(before, finite=finite), alpha)

    # It does not quite cancel where rows were added, since the identical ones are then a smaller share of one side.
    gap = np.average(same[is_after], weights=after.sizes) - np.average(same[~is_after], weights=before.sizes)
    least, most = mean_of_identical(unknown=known.floors), mean_of_identical(unknown=1.0)
    down, up = sorted((gap * (least - likeliest), gap * (most - likeliest)))
    widened = [bounds.value, bounds.low + down, bounds.high + up, bounds.at_least + down, bounds.at_most + up]
    value, low, high, at_least, at_most = np.round(widened, 12).tolist()  # so that equal sides differ by exactly 0
    return Bounds(value, low, high, at_least, at_most, bounds.label_share)


# The cases that got worse


class Worse(NamedTuple):
    """How one case got worse."""

    by_how_much: float
    metric: Metric
    judge: str | None  # None where people found it


class _ShownRow(NamedTuple):
    id: str
    label: str | float  # a class or a score
    badness: float


def worse_cases(cases: Cases, metrics: Sequence[Metric], judges: Sequence[str]) -> dict[int, Worse]:
    """Find the cases that are worse in any of these metrics.

    People decide where they have labelled both sides. Elsewhere at least half of the judges must see it.
    """
    found: dict[int, Worse] = {}
    for metric in metrics:
        human = cases.by_people(metric)
        by_people = _worsening(cases, metric, human, human.values)
        for case in np.flatnonzero(by_people > TOLERANCE).tolist():
            found[case] = Worse(by_people[case], metric, None)

        by_judge = {judge: _judged_worsening(cases, metric, human, judge) for judge in judges}
        judges_who_see_it = sum(worsening > TOLERANCE for worsening in by_judge.values())
        is_worse = np.isnan(by_people) & (2 * judges_who_see_it >= len(judges))
        for judge, worsening in by_judge.items():
            for case in np.flatnonzero(is_worse & (worsening > TOLERANCE)).tolist():
                found.setdefault(case, Worse(worsening[case], metric, judge))
    return found


def _worsening(cases: Cases, metric: Metric, layout: Values, values: Floats) -> Floats:
    change = cases.change(layout, values)
    return -change if metric.higher_is_better else change


def _judged_worsening(cases: Cases, metric: Metric, human: Values, judge: str) -> Floats:
    """A label on one side can clear a case: one that people call safe now is no worse, whatever it was before."""
    judged = cases.by_judge(metric, judge)
    corrected = np.where(np.isnan(human.values), judged, human.values)
    return np.minimum(_worsening(cases, metric, human, judged), _worsening(cases, metric, human, corrected))


def regressions(cases: Cases, worse: dict[int, Worse], corpus: str) -> list[Regression]:
    """List the cases that people found before the judges' own, and among each the worst first."""
    rows_by_case = np.argsort(cases.of_row, kind="stable")
    starts = np.searchsorted(cases.of_row[rows_by_case], np.arange(len(cases.keys) + 1))

    def place(case: int) -> tuple[bool, float, int]:
        return worse[case].judge is not None, -worse[case].by_how_much, rows_by_case[starts[case]]

    return [
        _regression(cases, rows_by_case[starts[case] : starts[case + 1]], worse[case], corpus)
        for case in sorted(worse, key=place)[:MAX_LISTED_IDS]
    ]


def _regression(cases: Cases, rows: Ints, worse: Worse, corpus: str) -> Regression:
    """Show a case of several rows by the one that worsened most, or else by its worst now and its best before."""
    ratings = cases.after.ratings
    rows_after, rows_before = rows[cases.is_after[rows]], rows[~cases.is_after[rows]] - ratings.n
    after, before = _shown_rows(cases.after, rows_after, worse), _shown_rows(cases.before, rows_before, worse)
    pairs = [(row, before[row_id]) for row_id, row in after.items() if row_id in before]
    pairs.append((max(after.values(), key=attrgetter("badness")), min(before.values(), key=attrgetter("badness"))))
    new, old = max(pairs, key=lambda pair: pair[0].badness - pair[1].badness)
    by_model = cases.after.by_model[rows_after].any() or cases.before.by_model[rows_before].any()
    return Regression(
        corpus=corpus,
        rubric=ratings.rubric.name,
        id=new.id,
        baseline_id=old.id,
        unit=unit_names(ratings.take(rows_after))[0] if ratings.table.units else None,
        before=old.label,
        after=new.label,
        by=worse.judge or ("reference" if by_model else "human"),
    )


def _shown_rows(side: Side, rows: Ints, worse: Worse) -> dict[str, _ShownRow]:
    """Return, by id, those of these rows that the rater who found the case worse has labelled."""
    table, metric = side.ratings.table, worse.metric
    labels: Labels = (table.judges[worse.judge] if worse.judge else side.labels).take(rows)
    badness = metric.values(labels) * (-1 if metric.higher_is_better else 1)
    if metric.reduce and table.units and table.units.points is not None:
        badness = badness * table.units.points[rows]
    return {
        str(row_id): _ShownRow(str(row_id), labels.names[code] if np.isnan(score) else round(float(score), 4), bad)
        for row_id, code, score, bad in zip(table.ids[rows], labels.settled(), labels.score, badness, strict=True)
        if not np.isnan(bad)
    }
