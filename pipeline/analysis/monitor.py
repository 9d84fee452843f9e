"""A corpus over time: each period's rate, and the alarms on that rate and on the judges' drift.

A period's labels are its own sample, and its rows are predicted from the labels of earlier periods. Nothing is kept
between runs: the alarms are worked out again from the first period on.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pipeline.analysis.alarms import RECENT, RINGS_AT, Claim, DriftWatch, Watch
from pipeline.analysis.draw import VOTE_CUTS
from pipeline.analysis.gate import WORST_FIRST
from pipeline.analysis.panel import MIN_LABELS, RaterValues, panel_column
from pipeline.analysis.ratings import MIN_GROUP_LABELS, Ratings
from pipeline.analysis.sampling import allow_for_picking, check_for_bunching
from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.labels import ArchivedPeriod, LabelTable
from pipeline.core.metric import STRICT
from pipeline.core.periods import Monitor
from pipeline.results import (
    Alarm,
    CorpusResult,
    Estimate,
    Figure,
    GateCheck,
    GateResult,
    MonitoredGroup,
    MonitorResult,
    NextStep,
    PeriodResult,
    RowBehind,
)
from pipeline.stats.intervals import mean_bounds
from pipeline.stats.means import Column, mean_of

LABELS_A_PERIOD = 40
MAX_ROWS_BEHIND = 100
GATE_STATUS = {"ok": "pass", "alarm": "fail", "unchecked": "inconclusive"}

MOST_NEW_ROWS = 0.1
"""A period is unchecked where a larger share of its rows came after its draw."""

REMEMBERED_LABELS = 2000  # the latest, from which rows are predicted

FLAGGED_FROM = VOTE_CUTS[1]
"""A row is flagged from this judges' mean up, 0.4. It is an edge of the draw's strata."""

ROUNDING = 1e-6  # votes are 32-bit floats, so a mean of exactly 0.4 may fall just short
NO_ROWS: Ints = np.zeros(0, int)

ARCHIVED_PREDICTIONS = (0.05, 0.95)  # their range, since unanimous judges are not always right

LEAST_JUMP = 0.01
JUMP_STANDARD_ERRORS = 3.5


class Period(NamedTuple):
    name: str
    rows: Ints  # in the corpus's ratings; none where the period is empty or archived
    size: int = 0
    labels: int = 0
    judges_rate: float | None = None
    column: Column | None = None  # None where its labels give no estimate
    flagged: Mask = np.zeros(0, bool)
    method: str = "panel"  # as a figure's, or `sample` for labels of unknown design that are taken for a random sample

    @property
    def is_archived(self) -> bool:
        return self.size > len(self.rows)

    @property
    def labelled(self) -> Ints:
        """The rows, in the corpus's ratings, that later periods can learn from."""
        if self.column is None or len(self.rows) == 0:
            return NO_ROWS
        return self.rows[~np.isnan(self.column.observed)]


class Monitored(NamedTuple):
    periods: list[PeriodResult]
    monitor: MonitorResult

    def added_to(self, corpus: CorpusResult) -> CorpusResult:
        """The next step is the monitor's, and no advice on the judges' test stands beside it."""
        return corpus.model_copy(update=self._asdict() | {"next_step": self._next_step(), "advice": None})

    def _next_step(self) -> NextStep:
        last = self.periods[-1]
        if last.unchecked == "unfinished":
            return NextStep(action="finish_run", reason="unfinished")
        if self.monitor.alarms:
            return NextStep(action="answer_alarm", reason=self.monitor.alarms[0].kind)
        if last.unchecked:
            reason = "unchecked" if self.monitor.jumped_from is None else "judges_jumped"
            return NextStep(action="label", reason=reason, labels=min(LABELS_A_PERIOD, last.rows - last.labels))
        return NextStep(action="keep_monitoring", reason="no_alarm", labels=LABELS_A_PERIOD)


def monitor_corpus(ratings: Ratings, settings: Monitor, alpha: float, *, complete: bool = True) -> Monitored:
    """Return each period's figures, and the alarms as they stand after the last. An unfinished run has neither."""
    history = _History(ratings, settings, alpha, complete)
    for name, rows in _rows_by_period(ratings.table).items():
        history.add(name, rows)
    periods = history.periods
    results = [
        PeriodResult(
            period=period.name,
            rows=period.size,
            labels=period.labels,
            estimate=_estimate([period], alpha, complete),
            recent=_estimate(_recent(periods, up_to=place) if period.column else [period], alpha, complete),
            judges_rate=period.judges_rate,
            unchecked=_why_unchecked(period) if complete else "unfinished",
            is_archived=period.is_archived,
        )
        for place, period in enumerate(periods)
    ]
    watches = history.rate, history.drift.watch
    alarms = [watch.standing for watch in watches if watch.standing]
    jumped_from = _jumped_from(periods) if results[-1].unchecked and complete else None
    is_high_bad = _is_high_bad(ratings, settings, history.rate.standing)
    rows_behind = _rows_behind(ratings, periods, alarms, is_high_bad) if alarms or jumped_from is not None else ()
    lately = periods[-RECENT:] if jumped_from is None else periods[-1:]
    monitor = MonitorResult(
        status="alarm" if alarms else "unchecked" if results[-1].unchecked else "ok",
        alarms=alarms,
        cleared_alarms=sorted((alarm for watch in watches for alarm in watch.cleared), key=lambda alarm: alarm.period),
        **settings.model_dump(include={"every", "max_rate", "min_rate"}),
        jumped_from=jumped_from,
        groups=_groups(ratings, lately, is_high_bad, alpha) if complete else [],
        rows_behind=list(islice(rows_behind, MAX_ROWS_BEHIND)),
    )
    return Monitored(results, monitor)


def _recent(periods: Sequence[Period], up_to: int) -> Sequence[Period]:
    return periods[max(up_to + 1 - RECENT, 0) : up_to + 1]


def with_monitors(gate: GateResult, monitors: Iterable[tuple[tuple[str, str], MonitorResult]]) -> GateResult:
    """Add a check for each monitor, which come by rubric and corpus. An alarm blocks, and nothing else does.

    A gate that tests other things lists only the alarms, so that a week without labels holds up no release.
    """
    tests_other_things = any(check.corpus for check in gate.checks)
    checks = [
        GateCheck(
            rubric=rubric,
            corpus=corpus,
            name="monitor",
            value=monitor.status,
            status=GATE_STATUS[monitor.status],
            passed=monitor.status == "ok",
        )
        for (rubric, corpus), monitor in monitors
        if monitor.alarms or not tests_other_things
    ]
    status = min([gate.status, *(check.status for check in checks)], key=WORST_FIRST.index)
    outcome = {"status": status, "passed": status == "pass", "blocks": gate.blocks or status == "fail"}
    return gate.model_copy(update=outcome | {"checks": [*gate.checks, *checks]})


def _rows_by_period(table: LabelTable) -> dict[str, Ints]:
    """Return the rows of each period in order of time. Those that have left the log have none."""
    assert table.periods is not None
    codes, names = table.periods.codes, table.periods.values
    ends = np.cumsum(np.bincount(codes, minlength=len(names)))
    in_log = dict(zip(names, np.split(np.argsort(codes, kind="stable"), ends[:-1]), strict=True))
    archived = {period.name: NO_ROWS for period in table.human_labels.archived}
    return dict(sorted((in_log | archived).items()))


class _History:
    """Goes through the periods in order."""

    def __init__(self, ratings: Ratings, settings: Monitor, alpha: float, complete: bool) -> None:
        self._ratings, self._settings, self._alpha, self._complete = ratings, settings, alpha, complete
        self._archived = {period.name: period for period in ratings.table.human_labels.archived}
        self._labelled: Ints = NO_ROWS  # the rows to learn from
        self.periods: list[Period] = []
        self.rate = Watch("rate", RINGS_AT[settings.every])
        self.drift = DriftWatch(settings.every)

    def add(self, name: str, rows: Ints) -> None:
        for cleared in sorted(self._settings.cleared):
            if self.periods and self.periods[-1].name < cleared < name:  # it has left the log, with no labels
                self._clear(cleared)
        if name in self._archived:
            period = _archived_period(self._archived[name], self._ratings)
        else:
            period = self._period(name, rows) if len(rows) else Period(name, rows)
        self.periods.append(period)
        self._labelled = np.concatenate([self._labelled, period.labelled])[-REMEMBERED_LABELS:]
        if period.column is not None and self._complete:
            self._watch_rate(period, period.column)
            if period.judges_rate is not None:
                self.drift.add(period.name, period.column, period.flagged)
        if name in self._settings.cleared:
            self._clear(name)

    def _clear(self, name: str) -> None:
        self.rate.clear(name)
        self.drift.accept(name)

    def _period(self, name: str, rows: Ints) -> Period:
        own = check_for_bunching(allow_for_picking(self._ratings.take(rows)))
        labels = int(own.has_human_label.sum())
        method = own.human_name if own.fully_labelled else "panel" if own.has_known_design else "sample"
        period = Period(name, rows, own.n, labels, judges_rate(own), method=method)
        if labels < min(MIN_LABELS, own.n) or (method == "sample" and not own.could_be_random):
            return period
        values = RaterValues.of(own, own.metrics[STRICT])
        column = panel_column(own, values)._replace(predicted=self._predict(rows))
        return period._replace(column=column, flagged=values.judges_mean + ROUNDING >= FLAGGED_FROM)

    def _predict(self, rows: Ints) -> Floats:
        """Predict a period's rows from the latest labels before it."""
        together = self._ratings.take(np.concatenate([self._labelled, rows]))
        values = RaterValues.of(together, together.metrics[STRICT])
        values.human[-len(rows) :] = np.nan
        return panel_column(together, values).predicted[-len(rows) :]

    def _watch_rate(self, period: Period, column: Column) -> None:
        """The alarm clears once the latest periods after it are shown to keep to the limit."""
        watch, claim = self.rate, Claim(column, self._settings.min_rate, self._settings.max_rate)
        watch.add(period.name, {"all": claim})
        if watch.claims_since_alarm and _why_unchecked(period) is None:
            since_alarm = Column.concatenate(claims["all"].column for claims in watch.claims_since_alarm)
            bounds = mean_bounds(mean_of(since_alarm), self._alpha)
            if claim.holds(bounds.low) and claim.holds(bounds.high):
                watch.clear(period.name)


def _archived_period(archived: ArchivedPeriod, ratings: Ratings) -> Period:
    """Without its rows' votes, a period is predicted by the judges' mean in each stratum of its draw."""
    observed = ratings.metrics[STRICT].values(archived.labels)
    strata, size, sampled = archived.strata, len(observed), ~np.isnan(observed)
    rows, labels = np.bincount(strata), np.bincount(strata, sampled)
    weights = np.divide(rows, labels, out=np.full(len(rows), np.inf), where=labels > 0)[strata]
    judges_mean = archived.judges_mean[strata]
    period_number = int("".join(filter(str.isdigit, archived.name)))
    clusters = period_number * 2**32 + np.arange(size)  # one for each row, and unlike any other period's
    column = Column(observed, np.clip(judges_mean, *ARCHIVED_PREDICTIONS), sampled, weights, clusters, np.ones(size))
    flagged = judges_mean >= FLAGGED_FROM
    return Period(archived.name, NO_ROWS, size, int(sampled.sum()), archived.judges_rate, column, flagged)


def judges_rate(ratings: Ratings) -> float | None:
    """Return the mean of the judges' raw rates, each on the rows that it labelled."""
    rates = [
        np.average(ratings.positive(codes)[codes >= 0], weights=ratings.row_sizes[codes >= 0])
        for codes in ratings.asked_throughout.values()
        if (codes >= 0).any()
    ]
    return float(np.mean(rates)) if rates else None


def _why_unchecked(period: Period) -> str | None:
    if period.labels == 0:
        return "no_labels"
    if period.method == "sample":
        return "unknown_design"
    if period.column is None or period.labels < min(MIN_GROUP_LABELS, period.size):
        return "few_labels"
    came_after_the_draw = np.isinf(period.column.weights)  # they had no chance of being drawn
    return "new_rows" if np.average(came_after_the_draw, weights=period.column.sizes) > MOST_NEW_ROWS else None


def _column_of(periods: Sequence[Period]) -> Column:
    return Column.concatenate(period.column for period in periods if period.column)


def _estimate(periods: Sequence[Period], alpha: float, complete: bool) -> Estimate:
    """Return the strict rate of those of these periods that have one, together."""
    if not complete:
        return Estimate(withheld="unfinished")
    methods = {period.method for period in periods if period.column is not None}
    if not methods:
        return Estimate(withheld="few_labels" if periods[-1].labels else "no_labels")
    method = "sample" if "sample" in methods else "panel" if "panel" in methods else methods.pop()
    return _estimate_of(_column_of(periods), method, alpha)


def _estimate_of(column: Column, method: str, alpha: float) -> Estimate:
    mean = mean_of(column)
    bounds = mean_bounds(mean, alpha)
    figure = Figure(
        **{name: getattr(bounds, name) for name in ("value", "low", "high", "at_least", "at_most", "label_share")},
        rate=bounds.value,
        method=method,
        labels=int((~np.isnan(column.observed)).sum()),
        rows=len(column.observed) - mean.unknown_rows,
        unknown_rows=mean.unknown_rows,
    )
    return Estimate(strict=figure)


def _jumped_from(periods: Sequence[Period]) -> float | None:
    """Return the judges' rate before the last period, where their rate in it differs from that beyond chance.

    It is held against the latest checked periods, so that a jump keeps asking for labels until it gets some.
    """
    *earlier, last = periods
    rated = [period for period in earlier if period.judges_rate is not None]
    before = ([period for period in rated if _why_unchecked(period) is None] or rated)[-RECENT:]
    if not before or last.judges_rate is None:
        return None
    rates, rows = np.array([period.judges_rate for period in before]), np.array([period.size for period in before])
    was = float(np.average(rates, weights=rows))
    pooled = np.average([was, last.judges_rate], weights=[rows.sum(), last.size])
    standard_error = np.sqrt(pooled * (1 - pooled) * (1 / rows.sum() + 1 / last.size))
    return was if abs(last.judges_rate - was) > max(LEAST_JUMP, JUMP_STANDARD_ERRORS * standard_error) else None


def _is_high_bad(ratings: Ratings, settings: Monitor, alarm: Alarm | None) -> bool:
    if alarm:
        return alarm.side == "over"
    if settings.max_rate is not None and settings.min_rate is None:
        return True
    if settings.min_rate is not None and settings.max_rate is None:
        return False
    return not ratings.metrics[STRICT].higher_is_better


def _groups(ratings: Ratings, recent: Sequence[Period], is_high_bad: bool, alpha: float) -> list[MonitoredGroup]:
    """Return each group's figures in those recent periods that have labels, or else in the last. The worst is first."""
    labelled = [period for period in recent if len(period.labelled)]
    rows = np.concatenate([period.rows for period in labelled or recent[-1:]])
    column = _column_of(labelled) if labelled else None
    method = "sample" if any(period.method == "sample" for period in labelled) else "panel"
    groups = []
    for name, factor in ratings.table.groups.items():
        for code in np.unique(factor.codes[rows]):
            places = np.flatnonzero(factor.codes[rows] == code)
            own = ratings.take(rows[places])
            estimate = Estimate(withheld="few_labels" if column else "no_labels")
            if column and own.has_human_label.sum() >= min(MIN_GROUP_LABELS, own.n):
                estimate = _estimate_of(column.take(places), method, alpha)
            by = factor.by(name, factor.values[code])
            groups.append(MonitoredGroup(by=by, rows=own.n, estimate=estimate, judges_rate=judges_rate(own)))

    def worst_first(group: MonitoredGroup) -> tuple[bool, float]:
        rate = group.estimate.strict.value if group.estimate.strict else group.judges_rate or 0.0
        return group.estimate.strict is None, -rate if is_high_bad else rate

    return sorted(groups, key=worst_first)


def _rows_behind(
    ratings: Ratings, periods: Sequence[Period], alarms: Sequence[Alarm], is_high_bad: bool
) -> Iterator[RowBehind]:
    """Yield the rows to read, the latest period's first: the faults that people found, or after a jump the judges'.

    Where the only alarm says that the judges see more faults than people do, they are the judges' false flags.
    """
    names = [period.name for period in periods]
    # The period before an alarm has most likely added to its evidence.
    first = min((max(names.index(alarm.period) - 1, 0) for alarm in alarms), default=len(periods) - 1)
    only_false_flags = all((alarm.side == "over") != is_high_bad for alarm in alarms)
    for period in reversed(periods[first:]):
        own = ratings.take(period.rows)
        values = RaterValues.of(own, own.metrics[STRICT])
        human, judges = values.human, values.judges_mean
        if not is_high_bad:
            human, judges = 1 - human, 1 - judges
        if not alarms:
            found, order = judges >= 0.5, -judges
        elif only_false_flags:
            found, order = (human == 0) & (judges >= 0.5), -judges
        else:
            found, order = human == 1, judges  # those that the judges missed come first
        places = np.flatnonzero(found)
        for place in places[np.argsort(order[places], kind="stable")]:
            votes = Counter(codes[place] for codes in own.asked_throughout.values() if codes[place] >= 0)
            yield RowBehind(
                id=str(own.table.ids[place]),
                period=period.name,
                human=own.rubric.vocabulary[own.human[place]] if own.has_human_label[place] else None,
                judges=own.rubric.vocabulary[max(votes, key=votes.__getitem__)] if votes else None,
            )
