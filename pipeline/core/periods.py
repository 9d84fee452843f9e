"""The days, weeks or months of a monitored corpus, and the block of the config that asks for them."""

import re
from datetime import date, timedelta
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pipeline.core.arrays import Ints
from pipeline.core.labels import Factor
from pipeline.core.settings import Settings, Texts

EPOCH = date(1970, 1, 1)
PERIOD_NAMES = {"day": "2026-03-02", "week": "2026-W10", "month": "2026-03"}


class Monitor(Settings):
    every: Literal["day", "week", "month"] = Field("week", description="The period, in UTC. A week starts on Monday.")
    max_rate: float | None = Field(
        None, ge=0, le=1, description="An alarm rings once the strict rate is shown to be over this."
    )
    min_rate: float | None = Field(
        None, ge=0, le=1, description="An alarm rings once the strict rate is shown to be under this."
    )
    sample: int | None = Field(None, ge=10, description="Judge only this many random rows of each period.")
    cleared: Texts = Field([], description="Periods after which every alarm starts afresh, such as `2026-W10`.")
    day_first: bool | None = Field(None, description="Whether 03/04/2026 is in April, where the log does not show it.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min_rate is not None and self.max_rate is not None and self.min_rate >= self.max_rate:
            raise ValueError("`min_rate` must be below `max_rate`.")
        example = PERIOD_NAMES[self.every]
        for period in self.cleared:
            if not are_of_one_kind(period, example):
                raise ValueError(f"cleared: '{period}' is no {self.every}. Write it as the report does: {example}.")
        return self


def are_of_one_kind(period: str, other: str) -> bool:
    """Tell whether two names are both of days, of weeks or of months."""
    return re.sub("[0-9]", "0", period) == re.sub("[0-9]", "0", other)


def _period_starts(days: Ints, every: str) -> Ints:
    """Return the first day of the period that each day is in. Days count from 1 January 1970, a Thursday."""
    if every == "month":
        return days.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]").astype(int)
    return days - (days + 3) % 7 if every == "week" else days


def periods_of(days: Ints, every: str) -> Factor:
    """Return the period of each day. The values are every period from the first to the last.

    >>> periods_of(np.array([20819, 20836]), "week").values
    ('2026-W53', '2027-W01', '2027-W02', '2027-W03')
    """
    starts = np.unique(_period_starts(np.arange(days.min(), days.max() + 1), every))
    pattern = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}[every]
    names = tuple((EPOCH + timedelta(start)).strftime(pattern) for start in starts.tolist())
    return Factor(names, (np.searchsorted(starts, days, side="right") - 1).astype(np.int32))
