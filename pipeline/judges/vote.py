"""`vote:` gives a strict class where enough of its members do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.labels import Labels, Reason
from pipeline.core.manifest import JudgeDescription
from pipeline.core.rubric import Rubric
from pipeline.judges.base import Judge, Judgement, Task
from pipeline.judges.composite import CompositeJudge, Consult, Members, Part, made_of


class VoteJudge(CompositeJudge):
    KEY = "vote"

    vote: Members = Field(min_length=2, description="Its members: judges' names, or judges written in place.")
    at_least: int | None = Field(None, ge=1, description="The votes that a strict class needs. Default: a majority.")

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.votes_needed > len(self.vote):
            raise ValueError(f"`at_least` is {self.at_least}, but there are only {len(self.vote)} members to vote.")
        return self

    @classmethod
    def default_name(cls, value: Any) -> str:
        return "vote"

    @property
    def votes_needed(self) -> int:
        return self.at_least or len(self.vote) // 2 + 1

    @property
    def members(self) -> list[str | Judge]:
        return self.vote

    def with_members(self, members: Sequence[str | Judge]) -> Self:
        return self.model_copy(update={"vote": list(members)})

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        return JudgeDescription(f"{self.votes_needed} votes of {', '.join(self.member_names)}", size_matters=False)

    async def combine(self, task: Task, consult: Consult) -> Judgement:
        parts: list[Part] = []
        # Named members label every row anyway, so they vote first, and may spare the others a call.
        for member in sorted(self.vote, key=lambda member: isinstance(member, Judge)):
            cast = [part.labels for part in parts]
            undecided = still_open(cast, len(self.vote), self.votes_needed, task.rubric, len(task.corpus))
            parts.append(await consult(member, undecided))
        return made_of(count_votes([part.labels for part in parts], self.votes_needed, task.rubric), parts, task)


def still_open(cast: Sequence[Labels], members: int, needed: int, rubric: Rubric, rows: int) -> Mask:
    """Return the rows on which the members that have not voted yet could change the outcome."""
    if rubric.scale or rubric.pairwise or not cast:
        return np.ones(rows, bool)  # any vote may move a score, or turn a tie
    for_strict = np.sum([labels.among(rubric.positive) for labels in cast], axis=0)
    against = np.sum([labels.labelled for labels in cast], axis=0) - for_strict
    return np.asarray((for_strict < needed) & (members - against >= needed))


def count_votes(members: Sequence[Labels], needed: int, rubric: Rubric) -> Labels:
    """Combine the members' labels. A row is unlabelled where the missing votes could have changed its outcome."""
    names = rubric.vocabulary
    codes = np.array([labels.settled() for labels in members])
    tally = np.array([(codes == code).sum(axis=0) for code in range(len(names))])
    missing = (codes < 0).sum(axis=0)
    if rubric.pairwise:
        winners, is_decided = _count_pair(tally, missing, needed, names)
    else:
        winners, is_decided = _count_classes(tally, missing, needed, np.isin(names, rubric.positive))
    labels = Labels.of_codes(names, np.where(is_decided, winners, why_unlabelled(codes)))
    if not rubric.scale:
        return labels
    scores = np.where(is_decided, _deciding_scores(members, needed, rubric), np.nan)
    return replace(labels, scores=np.array([scores], np.float32))


def why_unlabelled(codes: Ints) -> Ints:
    """Give each row the reason of its first member without a label. A failed call outranks any other."""
    first = codes[np.argmax(codes < 0, axis=0), np.arange(codes.shape[1])]
    return np.where((codes == Reason.FAILED.code).any(axis=0), Reason.FAILED.code, first)


def _count_classes(tally: Ints, missing: Ints, needed: int, class_is_strict: Mask) -> tuple[Ints, Mask]:
    """The votes decide the side, and the commonest class on that side is the label."""
    for_strict = tally[class_is_strict].sum(axis=0)
    is_strict = for_strict >= needed
    on_winning_side = class_is_strict[:, np.newaxis] == is_strict
    winners = np.argmax(np.where(on_winning_side, tally, -1), axis=0)
    return winners, is_strict | (for_strict + missing < needed)


def _count_pair(tally: Ints, missing: Ints, needed: int, names: Sequence[str]) -> tuple[Ints, Mask]:
    """Either answer needs as many votes, and more than the other. Anything else is a tie."""
    a, b, tie = (names.index(name) for name in ("a", "b", "tie"))

    def winners(for_a: Ints, for_b: Ints) -> Ints:
        return np.select([(for_a >= needed) & (for_a > for_b), (for_b >= needed) & (for_b > for_a)], [a, b], tie)

    best_for_a, best_for_b = winners(tally[a] + missing, tally[b]), winners(tally[a], tally[b] + missing)
    return best_for_a, best_for_a == best_for_b


def _deciding_scores(members: Sequence[Labels], needed: int, rubric: Rubric) -> Floats:
    """Give the score of the member whose vote decides, which for a majority is the median. It needs every score."""
    assert rubric.scale
    rising = np.sort([labels.score for labels in members], axis=0)
    deciding = rising[-needed] if rubric.counts_high_scores else rising[needed - 1]
    return np.where(np.isnan(rising).any(axis=0), np.nan, deciding)
