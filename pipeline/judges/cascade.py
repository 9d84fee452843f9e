"""`cascade:` takes the word of cheap judges where they are sure and agree, and asks a dear one about the rest."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator

from pipeline.core.arrays import Mask
from pipeline.core.labels import Labels, Reason
from pipeline.core.manifest import JudgeDescription
from pipeline.core.settings import Settings
from pipeline.judges.base import Judge, Judgement, Task
from pipeline.judges.composite import CompositeJudge, Consult, Member, Members, made_of

UNSURE = (0.2, 0.8)


class Cascade(Settings):
    first: Members = Field(min_length=1, description="The members that are asked about every row.")
    then: Member = Field(description="The member that is asked where they differ, are unsure, or give no label.")
    unsure: tuple[float, float] = Field(UNSURE, description="A first member is unsure between these probabilities.")

    @field_validator("unsure")
    @classmethod
    def _a_range_of_probabilities(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if not 0 <= ends[0] <= ends[1] <= 1:
            raise ValueError("expected two probabilities, the lower first, such as [0.2, 0.8].")
        return ends


class CascadeJudge(CompositeJudge):
    KEY = "cascade"

    cascade: Cascade = Field(description="Cheap judges `first`, and `then` a dear one for the rows that they leave.")

    @classmethod
    def default_name(cls, value: Any) -> str:
        return "cascade"

    @property
    def members(self) -> list[str | Judge]:
        return [*self.cascade.first, self.cascade.then]

    def with_members(self, members: Sequence[str | Judge]) -> Self:
        *first, then = members
        return self.model_copy(update={"cascade": self.cascade.model_copy(update={"first": first, "then": then})})

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        *first, then = self.member_names
        return JudgeDescription(f"{' and '.join(first)}, then {then}", size_matters=False)

    async def combine(self, task: Task, consult: Consult) -> Judgement:
        every_row = np.ones(len(task.corpus), bool)
        parts = await asyncio.gather(*(consult(member, every_row) for member in self.cascade.first))
        first = [part.labels for part in parts]
        passed_on = rows_passed_on(first, self.cascade.unsure)
        # An outage of a cheap judge must not send every row to the dear one, so such rows wait for the next run.
        waiting = np.any([labels.settled() == Reason.FAILED.code for labels in first], axis=0)
        # A dry run has made no call yet, and counts the waiting rows so as to quote the most.
        then = await consult(self.cascade.then, passed_on if task.is_quote else passed_on & ~waiting)

        labels = cascaded(first, then.labels, passed_on)
        labels = replace(labels, codes=np.where(waiting, Reason.FAILED.code, labels.codes))
        judgement = made_of(labels, [*parts, then], task)
        quotes_the_most = task.is_quote and waiting.any() and then.in_place
        if not quotes_the_most:
            return judgement
        notice = (
            f"The quote for '{then.name}' is the most that it can be. It counts {waiting.sum():,} rows that the first "
            "judges have yet to answer, and it will be asked only about those that they leave."
        )
        return replace(judgement, notices=[*judgement.notices, notice])


def rows_passed_on(first: Sequence[Labels], unsure: tuple[float, float] = UNSURE) -> Mask:
    """Return the rows on which the first members differ, are unsure, or give no label."""
    codes = np.array([labels.settled() for labels in first])
    probabilities = np.array([labels.probability for labels in first], np.float32)
    low, high = np.array(unsure, np.float32)
    is_unsure = (low < probabilities) & (probabilities < high)  # false for NaN, where a member gives none
    doubted = (codes < 0) | (codes != codes[0]) | is_unsure
    return np.asarray(doubted.any(axis=0))


def cascaded(first: Sequence[Labels], then: Labels, passed_on: Mask) -> Labels:
    """Take the last member's label on the rows that were passed on, and the first members' on the rest."""
    codes = np.where(passed_on, then.settled(), first[0].settled())
    scores = np.where(passed_on, then.score, np.mean([labels.score for labels in first], axis=0))
    return replace(Labels.of_codes(then.names, codes), scores=np.array([scores], np.float32))
