"""Units above the row: attempts at one task, criteria of one response, sentences of one answer.

A judge's errors compound over a unit's rows, and `any` and `all` are not linear. So rows are reduced first, for people
and for each judge, and the estimate is then made on units. A `mean` is linear, so it is a weighted mean of rows.
"""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from pipeline.analysis.ratings import Ratings, UnitIndex
from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.labels import Caveat, Labels, LabelTable, Reason
from pipeline.core.metric import STRICT, UNIT, Metric
from pipeline.core.rubric import Rubric
from pipeline.results import UnitSummary
from pipeline.stats.means import Column

MAX_UNSETTLED_SHARE = 0.1
"""People who stop at the row that settles a unit leave hardly any partly read unit unsettled: at most this share."""

MAX_LISTED_UNITS = 20


def rater_column(ratings: Ratings, metric: Metric, labels: Labels) -> Column:
    """Return one rater's value of a metric on each row or unit that the metric is a mean of."""
    if metric.reduce in ("any", "all"):
        rows = first_rows(ratings, metric)
        reduced = _reduced(labels, ratings.units, metric)[ratings.units.of_row[rows]]
        return Column.known(reduced, ratings.table.requests[rows], ratings.row_sizes[rows])
    column = Column.known(metric.values(labels), ratings.table.requests, ratings.row_sizes)
    return weighted_by_unit(column, ratings) if metric.reduce else column


def first_rows(ratings: Ratings, metric: Metric) -> Ints:
    """Return the first row of each unit that has enough rows for this metric."""
    return ratings.units.first_rows[ratings.units.sizes >= (metric.k or 1)]


def weighted_by_unit(column: Column, ratings: Ratings) -> Column:
    """Turn a column of rows into one whose mean is that of the units' scores.

    A unit's score is its rows' values times their points, over its positive points.
    """
    assert ratings.table.units is not None
    units, points = ratings.units, ratings.table.units.points
    if points is None:
        return column._replace(sizes=column.sizes / units.sizes[units.of_row])
    all_points = units.total(np.abs(points))[units.of_row]
    sizes = column.sizes * np.abs(points) / all_points
    if (points >= 0).all():
        return column._replace(sizes=sizes)

    # A row with negative points is at its best where it is not met. Every row of its unit then runs from the unit's
    # worst score up to 1, so that their weighted mean is the unit's score.
    floors = 1 - all_points / units.total(np.maximum(points, 0))[units.of_row]
    observed, predicted = (
        floors + (1 - floors) * np.where(points < 0, 1 - values, values)
        for values in (column.observed, column.predicted)
    )
    return column._replace(observed=observed, predicted=predicted, sizes=sizes, floors=floors)


def unit_ratings(ratings: Ratings, metric: Metric) -> Ratings:
    """Return ratings with a row for each unit, in which every rater's labels are reduced by `any` or `all`.

    A unit's score is the metric's value. Its probability says how far the rater's rows lean to the strict classes.
    """
    rows = first_rows(ratings, metric)
    kept = ratings.units.of_row[rows]
    firsts = ratings.take(rows)
    human_labels = replace(
        firsts.table.human_labels, labels=_unit_labels(ratings, metric, ratings.table.human_labels.labels).take(kept)
    )
    judges = {name: _unit_labels(ratings, metric, labels).take(kept) for name, labels in ratings.table.judges.items()}
    reduced = replace(firsts, table=replace(firsts.table, human_labels=human_labels, judges=judges, units=None))

    strata = human_labels.strata
    if strata is None:
        return reduced
    rows_in_stratum = np.bincount(_strata_codes(ratings), minlength=len(strata.sizes))
    units_in_stratum = np.bincount(strata.codes, minlength=len(strata.sizes))
    # A stratum that is here in full is now counted in units. A size that the user declared stays.
    sizes = np.where(strata.sizes == rows_in_stratum, units_in_stratum, strata.sizes)
    return reduced.weighted(replace(strata, sizes=sizes.astype(float)))


def on_units(metric: Metric) -> Metric:
    """Return the metric as it is read from `unit_ratings`."""
    return replace(
        metric, values=lambda labels: labels.score, predictor=lambda labels: labels.probability, reduce=None, k=None
    )


def as_labels_of_units(table: LabelTable, rubric: Rubric, read_singly: Mask) -> LabelTable:
    """Read each human label as one of its row's whole unit, but for the units with a row that was `read_singly`.

    Under `any`, a label that is not strict is true of every row. A strict one is true of some, and of no known one.
    Under `all` it is the other way round.
    """
    assert table.units is not None
    units, labels = UnitIndex.of(table.units.of_row.codes), table.human_labels.labels
    is_strict = labels.among(rubric.positive)
    settles = labels.labelled & (is_strict if table.units.reduction.reduce == "any" else ~is_strict)
    # The row that speaks for a unit is one that settles it, or else a labelled one, or else its first.
    speaking_row = units.first_rows.copy()
    for preferred in (labels.labelled, settles):
        speaking_row[units.of_row[preferred]] = np.flatnonzero(preferred)
    rows = speaking_row[units.of_row]
    is_true_of_the_row = ~settles[rows] | (units.sizes[units.of_row] == 1)
    of_the_unit_only = Labels.of_codes(labels.names, np.full(len(rows), Reason.UNIT_LABELLED.code))
    as_of_units = labels.take(rows).where(is_true_of_the_row, of_the_unit_only)
    labels = labels.where(table.units.any_in_unit(read_singly), as_of_units)
    return replace(table, human_labels=replace(table.human_labels, labels=labels))


def with_skipped_rows(ratings: Ratings) -> Ratings:
    """Mark the rows that people left unread because another row had settled their unit.

    The rows that they did read are then no fair sample of rows, so the skipped ones count as sampled and unknown.
    """
    metric = ratings.metrics.get(UNIT)
    if metric is None or metric.reduce == "mean":
        return ratings
    units, human_labels = ratings.units, ratings.table.human_labels
    read = units.total(ratings.sampled)
    is_partly_read = (read > 0) & (read < units.sizes)
    unsettled = np.isnan(_reduced(human_labels.labels, units, metric))[is_partly_read].sum()
    partly_read = is_partly_read.sum()
    stopped_once_settled = unsettled < partly_read and unsettled <= max(1, MAX_UNSETTLED_SHARE * partly_read)
    if not stopped_once_settled:
        return ratings
    skipped = Labels.of_codes(ratings.rubric.vocabulary, np.full(ratings.n, Reason.SKIPPED.code))
    labels = human_labels.labels.where(ratings.sampled | ~is_partly_read[units.of_row], skipped)
    return replace(ratings, table=replace(ratings.table, human_labels=replace(human_labels, labels=labels)))


def unit_summary(ratings: Ratings) -> UnitSummary | None:
    """Return how many units there are, how many people have read, and which are too short for some k."""
    if ratings.table.units is None:
        return None
    units, reduction, of_row = ratings.units, ratings.table.units.reduction, ratings.table.units.of_row
    too_short = units.first_rows[units.sizes < max(reduction.k, default=1)]
    return UnitSummary(
        reduce=reduction.reduce,
        n=len(units.sizes),
        labelled=ratings.labelled_units,
        skipped_rows=int(ratings.skipped.sum()),
        too_short=len(too_short),
        too_short_names=[of_row.values[code] for code in of_row.codes[too_short[:MAX_LISTED_UNITS]]],
    )


def _strata_codes(ratings: Ratings) -> Ints:
    assert ratings.table.human_labels.strata is not None
    return ratings.table.human_labels.strata.codes


def _unit_labels(ratings: Ratings, metric: Metric, labels: Labels) -> Labels:
    units, rubric, codes = ratings.units, ratings.rubric, labels.settled()
    values = _reduced(labels, units, metric)
    strict, other = (rubric.vocabulary.index(name) for name in (rubric.positive[0], rubric.negative))
    unit_codes = np.where(values >= 0.5, strict, other)

    # An unsettled unit takes a reason from its rows. Each step overrules those before it.
    reasons = np.full(len(values), Reason.BLANK.code)
    reasons[units.total(codes >= 0) > 0] = Reason.UNDECIDED.code
    has_a_reason, failed = (codes < 0) & (codes != Reason.BLANK.code), codes == Reason.FAILED.code
    for rows in (has_a_reason, failed):
        reasons[units.of_row[rows]] = codes[rows]
    unit_codes = np.where(np.isnan(values), reasons, unit_codes)
    unit_codes[units.total(codes == Reason.NOT_ASKED.code) > 0] = Reason.NOT_ASKED.code

    reduced = Labels.of_codes(rubric.vocabulary, unit_codes).marked(units.total(labels.seen) > 0, Caveat.SEEN)
    votes_of = ratings.metrics[STRICT].predictor or metric.values
    probabilities = _unit_probabilities(votes_of(labels), units, metric)
    can_give = tuple(name for name in rubric.vocabulary if name in (rubric.positive[0], rubric.negative))
    return replace(
        reduced,
        can_give=can_give,
        scores=values[np.newaxis],
        probabilities=probabilities[np.newaxis],
        fitted=labels.fitted,
        cost_per_row=labels.cost_per_row,
    )


def _unit_probabilities(votes: Floats, units: UnitIndex, metric: Metric) -> Floats:
    """Return a judge's reduced vote averaged with its mean vote, since one flag in ten says less than five do."""
    given = ~np.isnan(votes)
    with np.errstate(invalid="ignore"):
        mean = units.total(np.where(given, votes, 0)) / units.total(given)
    flags = units.total(np.where(given, votes, mean[units.of_row]) >= 0.5)
    return (_chance(flags, units.sizes, metric) + mean) / 2


def _reduced(labels: Labels, units: UnitIndex, metric: Metric) -> Floats:
    """Return each unit's value, or NaN where its rows without a label could change that."""
    values = metric.values(labels)
    if metric.k is None:  # a label on a whole unit settles it, but does not say how many rows are hits, as k needs
        values[labels.settled() == Reason.UNIT_LABELLED.code] = 1.0 if metric.reduce == "any" else 0.0
    hits = units.total(values == 1)
    least, most = (_chance(count, units.sizes, metric) for count in (hits, hits + units.total(np.isnan(values))))
    return np.where(least == most, least, np.nan)


def _chance(hits: Floats, rows: Ints, metric: Metric) -> Floats:
    """Return the chance that any, or all, of k rows drawn without replacement are hits: pass@k, or pass^k."""
    k = np.minimum(metric.k or rows, rows)
    wanted = hits if metric.reduce == "all" else rows - hits
    # The logarithm of C(wanted, k) / C(rows, k).
    log_chance = (
        gammaln(wanted + 1) - gammaln(np.maximum(wanted - k, 0) + 1) - gammaln(rows + 1) + gammaln(rows - k + 1)
    )
    all_are_wanted = np.where(wanted >= k, np.exp(log_chance).round(12), 0.0)  # so that a certainty is exactly 1
    return all_are_wanted if metric.reduce == "all" else 1 - all_are_wanted
