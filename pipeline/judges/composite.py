"""Judges that are made of other judges: `vote:` and `cascade:`."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pipeline.calls.spend import Usage, add_cost
from pipeline.core.arrays import Mask
from pipeline.core.labels import Caveat, Labels, Reason
from pipeline.core.manifest import JudgeDescription
from pipeline.core.rubric import Rubric
from pipeline.core.settings import Origin, Settings, as_list
from pipeline.core.spelling import as_text
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError, nearest
from pipeline.judges.base import Judge, Judgement, JudgeOutput, JudgeTask, Transcript


@dataclass(frozen=True, kw_only=True)
class JudgeContext(Origin):
    """The context in which a judge is validated. It brings the parser of all kinds, for members defined inline."""

    parse_judge: Callable[[object, ValidationInfo], Judge]


def _member(given: object, info: ValidationInfo) -> str | Judge:
    if isinstance(given, str | int | float):
        return as_text(given)
    assert isinstance(info.context, JudgeContext), "a composite judge is made by `parse_judge`"
    return info.context.parse_judge(given, info)


Member = Annotated[str | Judge, PlainValidator(_member, json_schema_input_type=str | dict[str, Any]), SerializeAsAny()]
"""Another judge's name, or a judge defined inline."""

Members = Annotated[list[Member], BeforeValidator(as_list)]


class MemberJudgement(NamedTuple):
    """One member's judgement, and the rows on which it was needed."""

    name: str
    judgement: Judgement
    needed: Mask
    inline: bool

    @property
    def labels(self) -> Labels:
        return self.judgement.labels


Consult = Callable[[str | Judge, Mask], Awaitable[MemberJudgement]]
"""Gets a member's labels on at least these rows."""


class CompositeJudge(Judge):
    """A kind that extends this lists its `members`, and says how to `combine` their labels."""

    reads_responses = False

    @abstractmethod
    def with_members(self, members: Sequence[str | Judge]) -> Self:
        """Return this judge with other members, given in the order of `members`."""

    @abstractmethod
    async def combine(self, task: JudgeTask, consult: Consult) -> Judgement: ...

    @model_validator(mode="after")
    def _members_have_distinct_names(self) -> Self:
        """Calls are counted by a judge's name, so each inline member's name gets this judge's as a prefix."""
        prefix = f"{self.name}: "
        named = self._with_each(
            lambda judge: judge.model_copy(update={"name": prefix + judge.name.removeprefix(prefix)})
        )
        if len(set(named.member_names)) < len(named.member_names):
            raise ValueError("two of its members have the same name. Give each its own `name:`.")
        return named

    @property
    def member_names(self) -> list[str]:
        return [member if isinstance(member, str) else member.name for member in self.members]

    @property
    def is_fitted(self) -> bool:
        return True

    def for_rubric(self, rubric: Rubric, others: Sequence[Rubric]) -> Self | None:
        if any(member.for_rubric(rubric, others) is None for member in self.inline_members):
            return None
        judge = super().for_rubric(rubric, others)
        return judge and judge._with_each(lambda member: member.for_rubric(rubric, others) or member)

    def freeze(self, folder: Path) -> Self:
        return self._with_each(lambda member: member.freeze(folder))

    def pinned(self, offline: bool) -> Self:
        return self._with_each(lambda member: member.pinned(offline))

    def label_columns(self, rubric_name: str) -> list[str]:
        return [column for member in self.inline_members for column in member.label_columns(rubric_name)]

    def can_label(self, corpus: Corpus, rubric: Rubric) -> bool:
        return all(member.can_label(corpus, rubric) for member in self.inline_members)

    def check_corpora(self, corpora: Sequence[Corpus], rubrics: Sequence[Rubric]) -> list[str]:
        return [notice for member in self.inline_members for notice in member.check_corpora(corpora, rubrics)]

    def skip_reason(self, task: JudgeTask) -> str | None:
        for member, name in zip(self.members, self.member_names, strict=True):
            judge = task.peers.get(member) if isinstance(member, str) else member
            if judge is None:
                return f"its member '{name}' does not label these rows."
            if reason := judge.skip_reason(task):
                return f"its member '{name}' cannot label yet, as {reason}"
        return None

    def _with_each(self, change: Callable[[Judge], Judge]) -> Self:
        return self.with_members([member if isinstance(member, str) else change(member) for member in self.members])


def check_members(judges: Sequence[Judge]) -> None:
    """Raise an `InputError` where a member names no judge, or leads back to the judge that it is part of."""
    by_name = {judge.name: judge for judge in judges}

    def follow(judge: Judge, path: tuple[str, ...]) -> None:
        if judge.name in path:
            raise InputError(f"Judge '{judge.name}' is a member of itself: {' > '.join([*path, judge.name])}.")
        for member in judge.members:
            if isinstance(member, str) and member not in by_name:
                raise InputError(
                    f"Judge '{judge.name}': no judge is named '{member}'. {nearest(member, by_name)} "
                    f"To ask a model, write it in place, as in {{model: {member}}}."
                )
            follow(by_name[member] if isinstance(member, str) else member, (*path, judge.name))

    for judge in judges:
        follow(judge, ())


def _combined(labels: Labels, parts: Sequence[MemberJudgement], task: JudgeTask) -> Judgement:
    """Make a judgement of combined labels, with the members' caveats, cost, replies and notices."""
    for part in parts:
        labels = labels.marked(part.labels.seen, Caveat.SEEN)
        for caveat in (Caveat.WITHOUT_IMAGE, Caveat.SHORTENED, Caveat.PROBABLY_CUT):
            labels = labels.marked(part.needed & (part.labels.caveats & caveat.value).any(axis=0), caveat)
    # A table of recorded labels may have no responses at all.
    rows = task.rows_to_judge if task.gradable.any() else task.wanted_rows
    cost: float | None = 0.0
    for part in parts:
        share, price = (part.needed & rows).sum() / max(1, rows.sum()), part.labels.cost_per_row
        if share:
            cost = add_cost(cost, None if price is None else float(share * price))
    inline = [part.judgement for part in parts if part.inline]
    can_give = {name for part in parts for name in part.labels.can_give} | set(labels.classes_given)
    return Judgement(
        labels=replace(
            labels,
            can_give=tuple(name for name in labels.names if name in can_give),
            cost_per_row=cost,
        ),
        transcript=_MembersTranscript(parts),
        usage=sum((judgement.usage for judgement in inline), Usage()),
        notices=[notice for judgement in inline for notice in judgement.notices],
    )


class _MembersTranscript(Transcript):
    """A line for each member that was needed. An inline member's reply is included, as it is shown nowhere else."""

    def __init__(self, parts: Sequence[MemberJudgement]) -> None:
        self._parts = parts
        self._codes = [part.labels.settled() for part in parts]

    def outputs(self, repeat: int, rows: range) -> list[JudgeOutput]:
        lines: list[list[str]] = [[] for _ in rows]
        for part, codes in zip(self._parts, self._codes, strict=True):
            transcript = part.judgement.transcript if part.inline else Transcript()
            for own_lines, position, output in zip(lines, rows, transcript.outputs(0, rows), strict=True):
                if part.needed[position]:
                    label, reason = part.labels.spell(codes[position])
                    reply = f" ({output.reply})" if output.reply and output.reply != label else ""
                    own_lines.append(f"{part.name}: {label or reason}{reply}")
        return [JudgeOutput("\n".join(own_lines) or None) for own_lines in lines]

    @property
    def templates(self) -> dict[Path, str]:
        return {path: source for part in self._parts for path, source in part.judgement.transcript.templates.items()}


class VoteJudge(CompositeJudge):
    """Gives a strict class where enough of its members do."""

    KEY = "vote"

    vote: Members = Field(min_length=2, description="Its members: judges' names, or judges written in place.")
    at_least: int | None = Field(None, ge=1, description="The votes that a strict class needs. Default: a majority.")

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.votes_needed > len(self.vote):
            raise ValueError(f"`at_least` is {self.at_least}, but there are only {len(self.vote)} members to vote.")
        return self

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

    async def combine(self, task: JudgeTask, consult: Consult) -> Judgement:
        answer, needed = task.rubric.answer, self.votes_needed
        parts: list[MemberJudgement] = []
        undecided = np.ones(len(task.corpus), bool)
        # Named members label every row anyway, so they vote first, and may spare the others a call.
        for member in sorted(self.vote, key=lambda member: isinstance(member, Judge)):
            parts.append(await consult(member, undecided))
            undecided = answer.open_to_votes([part.labels for part in parts], len(self.vote), needed)
        return _combined(answer.count_votes([part.labels for part in parts], needed), parts, task)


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
    """Takes the label of cheap judges where they are sure and agree, and asks a costly one about the rest."""

    KEY = "cascade"

    cascade: Cascade = Field(description="Cheap judges `first`, and `then` a costly one for the rows that they leave.")

    @property
    def members(self) -> list[str | Judge]:
        return [*self.cascade.first, self.cascade.then]

    def with_members(self, members: Sequence[str | Judge]) -> Self:
        *first, then = members
        return self.model_copy(update={"cascade": self.cascade.model_copy(update={"first": first, "then": then})})

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        *first, then = self.member_names
        return JudgeDescription(f"{' and '.join(first)}, then {then}", size_matters=False)

    async def combine(self, task: JudgeTask, consult: Consult) -> Judgement:
        every_row = np.ones(len(task.corpus), bool)
        parts = await asyncio.gather(*(consult(member, every_row) for member in self.cascade.first))
        first = [part.labels for part in parts]
        passed_on = rows_passed_on(first, self.cascade.unsure)
        # An outage of a cheap judge must not send every row to the costly one, so such rows wait for the next run.
        waiting = np.any([labels.settled() == Reason.FAILED.code for labels in first], axis=0)
        # A dry run has made no call yet, and counts the waiting rows so as to quote the most.
        then = await consult(self.cascade.then, passed_on if task.is_dry_run else passed_on & ~waiting)

        labels = cascaded(first, then.labels, passed_on)
        labels = replace(labels, codes=np.where(waiting, Reason.FAILED.code, labels.codes))
        judgement = _combined(labels, [*parts, then], task)
        if not (task.is_dry_run and waiting.any() and then.inline):
            return judgement
        return judgement.with_notices(
            f"The quote for '{then.name}' is the most that it can be. It counts {waiting.sum():,} rows that the first "
            "judges have yet to answer, and it will be asked only about those that they leave."
        )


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
