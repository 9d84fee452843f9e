"""When an alarm rings and clears: on a rate past its limit, and on judges who no longer err as they used to.

The evidence is the *wealth* won by betting against a claim, as `stats/betting.py` explains.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from pipeline.core.arrays import Floats, Mask
from pipeline.results import Alarm
from pipeline.stats.betting import Wealth, log_factors_over, log_factors_under
from pipeline.stats.means import Column, mean_of
from pipeline.stats.proportions import jeffreys

RECENT = 4  # periods

RINGS_AT = {"day": 2100, "week": 300, "month": 100}
"""The wealth at which an alarm rings. On average, a false alarm takes at least this many periods."""

PASSED, FLAGGED = 0, 1

DRIFT_WEALTH_FACTOR = 3  # drift takes more wealth, since several bets on it run at once
DRIFT_ALLOWED = 0.02  # how far a rate may lie outside its range, for the alarm still to clear
DRIFT_ALPHA = 0.2  # of the interval within which the judges' earlier errors are taken as known
SUSPICIOUS = 5.0  # the wealth from which periods are held back from the record of how the judges used to err
LEAST_INFORMEDNESS = 0.25  # it is a divisor, and poor judges must not blow a small change up
SHIFT_ALLOWED = (0.5, 1.0)  # half to all of the estimated shift in the log odds, which rests on few labels


class Claim(NamedTuple):
    """That the strict rate of some rows is in a range. An alarm rings where the labels disprove it."""

    column: Column
    low: float | None
    high: float | None

    def holds(self, rate: float) -> bool:
        return (self.low is None or rate >= self.low) and (self.high is None or rate <= self.high)


@dataclass
class Watch:
    """The evidence for one kind of alarm, and the alarms that it has rung."""

    kind: str
    rings_at: float
    wealth: dict[tuple[str, str], Wealth] = field(default_factory=dict)  # by the claim's name and the side
    standing: Alarm | None = None
    claims_since_alarm: list[Mapping[str, Claim]] = field(default_factory=list)  # of the latest periods only
    cleared: list[Alarm] = field(default_factory=list)

    @property
    def most_wealth(self) -> float:
        return max((wealth.mean for wealth in self.wealth.values()), default=0.0)

    def add(self, period: str, claims: Mapping[str, Claim]) -> None:
        """Bet against a period's claims, unless an alarm stands already."""
        if self.standing:
            self.claims_since_alarm = [*self.claims_since_alarm, claims][-RECENT:]
            return
        for name, (column, low, high) in claims.items():
            for side, limit, log_factors in (("over", high, log_factors_over), ("under", low, log_factors_under)):
                if limit is not None:
                    wealth = self.wealth.get((name, side), Wealth()).after(log_factors(column, limit))
                    self.wealth[name, side] = wealth
                    if wealth.mean >= self.rings_at:
                        self.standing = Alarm(kind=self.kind, period=period, side=side)

    def clear(self, period: str) -> None:
        if self.standing:
            self.cleared.append(self.standing.model_copy(update={"cleared": period}))
        self.wealth, self.standing, self.claims_since_alarm = {}, None, []


class Errors(NamedTuple):
    """How the judges erred in some periods. Each array has an entry for PASSED rows and one for FLAGGED ones."""

    rows: Floats  # as shares of a period, summed over the periods
    labels: Floats
    positives: Floats  # among those labels, as their weights have it

    @classmethod
    def of(cls, column: Column, flagged: Mask) -> "Errors":
        labelled = ~np.isnan(column.observed)
        verdicts = np.where(flagged, FLAGGED, PASSED)
        rows = np.bincount(verdicts, column.sizes, minlength=2) / column.sizes.sum()
        weights = (column.sizes * column.weights)[labelled]
        labels = np.bincount(verdicts[labelled], minlength=2).astype(float)
        weight_of_all = np.bincount(verdicts[labelled], weights, minlength=2)
        weight_of_positives = np.bincount(verdicts[labelled], weights * column.observed[labelled], minlength=2)
        return cls(rows, labels, positives=labels * weight_of_positives / np.where(labels > 0, weight_of_all, 1))


class DriftWatch:
    """Holds each period's errors against those of the periods in which the judges had not drifted."""

    def __init__(self, every: str) -> None:
        self.watch = Watch("judge_drift", DRIFT_WEALTH_FACTOR * RINGS_AT[every])
        self._trusted: list[Errors] = []
        self._suspect: list[Errors] = []  # of the periods since the last trusted one

    def add(self, period: str, column: Column, flagged: Mask) -> None:
        """The alarm clears once four periods after it show the judges erring as they used to."""
        watch, errors = self.watch, Errors.of(column, flagged)
        if self._trusted:
            earlier = Errors(*np.sum(self._trusted, axis=0))
            watch.add(period, _claims_of_no_drift(earlier, errors, column, flagged))
        self._suspect.append(errors)
        if len(watch.claims_since_alarm) == RECENT and _hold_together(watch.claims_since_alarm):
            watch.clear(period)
            self._suspect = []
        elif watch.most_wealth < SUSPICIOUS:  # no sign of drift is left, so the periods held back were sound
            self._trusted, self._suspect = self._trusted + self._suspect, []

    def accept(self, period: str) -> None:
        """Start afresh. Where an alarm stands, the user has accepted how the judges now err."""
        if self.watch.standing:
            self._trusted, self._suspect = self._suspect[-RECENT:], []
        self.watch.clear(period)


def _claims_of_no_drift(earlier: Errors, now: Errors, column: Column, flagged: Mask) -> dict[str, Claim]:
    """Return the rates to expect among the passed rows and the flagged ones, if the judges err as they did earlier.

    Judges who flag more rows with the same recall and specificity have not drifted. The rate has then risen, and that
    multiplies the odds in both alike.
    """
    down, up = sorted(_shift_in_log_odds(earlier, now) * share for share in SHIFT_ALLOWED)
    claims = {}
    for name, verdict, rows in (("passed", PASSED, ~flagged), ("flagged", FLAGGED, flagged)):
        if earlier.labels[verdict] and now.labels[verdict]:
            low, high = logit(jeffreys(earlier.positives[verdict], earlier.labels[verdict], DRIFT_ALPHA))
            claims[name] = Claim(column.take(np.flatnonzero(rows)), expit(low + down), expit(high + up))
    return claims


def _shift_in_log_odds(earlier: Errors, now: Errors) -> float:
    """Return how far the true rate has moved, going by the share of rows that the judges flag.

    That share changes by the change in the rate times their informedness, which is recall + specificity - 1.
    """
    shares = earlier.rows / earlier.rows.sum()
    rates = (earlier.positives + 0.5) / (earlier.labels + 1)  # with Jeffreys's prior
    rate = shares @ rates
    recall = shares[FLAGGED] * rates[FLAGGED] / rate
    false_alarm_rate = shares[FLAGGED] * (1 - rates[FLAGGED]) / (1 - rate)
    change = (now.rows[FLAGGED] - shares[FLAGGED]) / max(recall - false_alarm_rate, LEAST_INFORMEDNESS)
    return float(logit(np.clip(rate + change, 0.001, 0.999)) - logit(rate))


def _hold_together(periods: Sequence[Mapping[str, Claim]]) -> bool:
    """Tell whether each claim's estimates are in its ranges, on average over these periods."""
    for name in {name for claims in periods for name in claims}:
        own = [claims[name] for claims in periods if name in claims]
        ends_and_rates = np.array([(claim.low, mean_of(claim.column).value, claim.high) for claim in own])
        low, rate, high = ends_and_rates.mean(axis=0)
        if not low - DRIFT_ALLOWED <= rate <= high + DRIFT_ALLOWED:
            return False
    return True
