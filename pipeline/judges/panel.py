"""Running several judges on several tasks: the instant ones first, then all the others side by side."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from pipeline.calls.session import LiveSession, Probe, Session
from pipeline.calls.spend import Usage
from pipeline.calls.store import Store
from pipeline.core.arrays import Mask
from pipeline.errors import InputError
from pipeline.judges.asked import AskedJudge
from pipeline.judges.base import InstantJudge, Judge, Judgement, Task
from pipeline.judges.composite import CompositeJudge, Part
from pipeline.judges.finishing import finished
from pipeline.judges.thresholds import Cut, Thresholded, cross_fitted_cut, cut_at


class Place(NamedTuple):
    """What a judgement is of, and by whom."""

    rubric: str
    corpus: str
    judge: str


class Assignment(NamedTuple):
    judge: Judge
    task: Task

    @property
    def place(self) -> Place:
        return Place(self.task.rubric.name, self.task.corpus.name, self.judge.name)

    def with_its_members(self) -> Iterator["Assignment"]:
        yield self
        for member in self.judge.members if isinstance(self.judge, CompositeJudge) else ():
            judge = self.task.peers[member] if isinstance(member, str) else member
            yield from Assignment(judge, self.task).with_its_members()


def carry_out(assignments: Sequence[Assignment], session: Session) -> dict[Place, Judgement]:
    """Return a judgement for each assignment. Every fault of the input shows before the first call."""
    panel = _Panel(assignments, session)
    for assignment in assignments:
        _check_it_can_be_called(assignment, session)
    return panel.run()


class _Panel:
    """Works each assignment out once, whether it is wanted for itself or as a member of another judge."""

    def __init__(self, assignments: Sequence[Assignment], session: Session) -> None:
        self._assigned = {assignment.place: assignment for assignment in assignments}
        self._started: dict[Place, asyncio.Task[Judgement]] = {}
        self._instant: dict[Place, Judgement] = {}
        self._notices: dict[Place, list[str]] = {}
        everyone = {each.place: each for assignment in assignments for each in assignment.with_its_members()}
        for place, (judge, task) in everyone.items():
            if isinstance(judge, AskedJudge):
                self._notices[place] = judge.check(task)
            elif isinstance(judge, InstantJudge):
                self._instant[place] = judge.label(task)
        # Where nobody is asked, nothing is started that calls would need, such as a cluster.
        self._session = session if self._notices else Session(session.store)

    def run(self) -> dict[Place, Judgement]:
        judgements = self._session.run([partial(self._assigned_judgement, place) for place in self._assigned])
        return dict(zip(self._assigned, judgements, strict=True))

    async def _assigned_judgement(self, place: Place) -> Judgement:
        if place not in self._started:
            self._started[place] = asyncio.create_task(self._judgement(self._assigned[place]))
        return await self._started[place]

    async def _judgement(self, assignment: Assignment) -> Judgement:
        judge, task = assignment
        judgement = await self._as_given(assignment)
        if isinstance(judge, Thresholded) and judge.threshold is not None:
            cut = judge.stated_cut(task.rubric) or await self._fitted(assignment, judgement)
            judgement = replace(judgement, labels=cut_at(judgement.labels, cut, task.rubric))
        notices = [*self._notices.get(assignment.place, ()), *judgement.notices]
        return finished(replace(judgement, notices=notices), judge, task)

    async def _as_given(self, assignment: Assignment) -> Judgement:
        judge, task = assignment
        if isinstance(judge, AskedJudge):
            return await judge.ask(task, self._session)
        if isinstance(judge, CompositeJudge):
            return await judge.combine(task, partial(self._consult, task))
        assert isinstance(judge, InstantJudge)
        return self._instant.get(assignment.place) or judge.label(task)

    async def _consult(self, task: Task, member: str | Judge, rows: Mask) -> Part:
        judge = task.peers[member] if isinstance(member, str) else member
        on_call = Assignment(judge, replace(task, wanted=rows & task.wanted_rows))
        assigned = self._assigned.get(on_call.place)
        if assigned and assigned.task.wanted_rows[on_call.task.wanted_rows].all():
            judgement = await self._assigned_judgement(on_call.place)
        else:
            judgement = await self._judgement(on_call)
            if not task.is_quote:
                notices = [*judgement.notices, *review(judge, judgement.usage, self._session.store)]
                judgement = replace(judgement, notices=notices)
        return Part(judge.name, judgement, rows, in_place=judge is member)

    async def _fitted(self, assignment: Assignment, judgement: Judgement) -> Cut:
        judge, task = assignment
        lessons = task.lessons
        if lessons.corpus is not task.corpus or (lessons.rows & ~task.wanted_rows).any():
            on_lessons = replace(task, corpus=lessons.corpus, wanted=lessons.rows, refresh=False)
            judgement = await self._as_given(Assignment(judge, on_lessons))
        return cross_fitted_cut(judgement.labels, lessons, task.corpus)


def _check_it_can_be_called(assignment: Assignment, session: Session) -> None:
    """A judge needs no key, no price and no library where the store spares it every call."""
    for judge, task in assignment.with_its_members():
        if not isinstance(judge, AskedJudge):
            continue
        try:
            session.check(judge.question(task).endpoint)
        except InputError:
            rehearsal = Session(session.store, session.retry)
            _Panel([Assignment(assignment.judge, replace(task, is_quote=True))], rehearsal).run()
            if rehearsal.quotes[judge.name].calls:
                raise


def review(judge: Judge, usage: Usage, store: Store) -> list[str]:
    """Return notices about all the replies that a judge has used in this run."""
    return judge.review(usage, store) if isinstance(judge, AskedJudge) else []


def probe_each(assignments: Iterable[Assignment], session: LiveSession) -> list[Probe]:
    """Make one small call for each judge that is asked, under the first of its tasks that has a row."""
    probes = {}
    for judge, task in (each for assignment in assignments for each in assignment.with_its_members()):
        if isinstance(judge, AskedJudge) and judge.name not in probes and task.answered.any():
            _, row = next(task.corpus.rows(task.answered))
            probes[judge.name] = partial(session.probe, judge.question(task), row)
    return session.run(list(probes.values()))


def first_prompt(assignments: Iterable[Assignment]) -> str | None:
    """Give the first prompt that any judge would get, if one is asked at all."""
    for judge, task in (each for assignment in assignments for each in assignment.with_its_members()):
        if isinstance(judge, AskedJudge):
            question = judge.question(task)
            rows = task.corpus.rows(task.answered)
            return question.request([row for _, row in islice(rows, question.endpoint.items_per_call)]).as_text()
    return None
