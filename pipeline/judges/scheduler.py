"""Running several judges on several tasks."""

import asyncio
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from pipeline.calls.session import LiveSession, Probe, Session
from pipeline.calls.spend import Usage
from pipeline.calls.store import Store
from pipeline.core.arrays import Mask
from pipeline.core.labels import Caveat, Labels, Reason
from pipeline.core.row import Row
from pipeline.errors import InputError
from pipeline.judges.asked import AskedJudge
from pipeline.judges.base import InstantJudge, Judge, Judgement, JudgeTask
from pipeline.judges.composite import CompositeJudge, Part
from pipeline.judges.thresholds import Cut, Thresholded, cross_fitted_cut, cut_at
from pipeline.judges.training import requests_of


class JudgementKey(NamedTuple):
    """What a judgement is of, and by whom."""

    rubric: str
    corpus: str
    judge: str


class Assignment(NamedTuple):
    judge: Judge
    task: JudgeTask

    @property
    def place(self) -> JudgementKey:
        return JudgementKey(self.task.rubric.name, self.task.corpus.name, self.judge.name)

    def and_members(self) -> Iterator["Assignment"]:
        yield self
        for member in self.judge.members if isinstance(self.judge, CompositeJudge) else ():
            judge = self.task.peers[member] if isinstance(member, str) else member
            yield from Assignment(judge, self.task).and_members()


def run_judges(assignments: Sequence[Assignment], session: Session) -> dict[JudgementKey, Judgement]:
    """Return a judgement for each assignment. Every fault of the input shows before the first call."""
    panel = _Scheduler(assignments, session)
    for assignment in assignments:
        _check_it_can_be_called(assignment, session)
    return panel.run()


class _Scheduler:
    """Works each assignment out once, whether it is wanted for itself or as a member of another judge."""

    def __init__(self, assignments: Sequence[Assignment], session: Session) -> None:
        self._assigned = {assignment.place: assignment for assignment in assignments}
        self._started: dict[JudgementKey, asyncio.Task[Judgement]] = {}
        self._instant: dict[JudgementKey, Judgement] = {}
        self._notices: dict[JudgementKey, list[str]] = {}
        everyone = {each.place: each for assignment in assignments for each in assignment.and_members()}
        for place, (judge, task) in everyone.items():
            if isinstance(judge, AskedJudge):
                self._notices[place] = judge.check(task)
            elif isinstance(judge, InstantJudge):
                self._instant[place] = judge.label(task)
        # Where nobody is asked, nothing is started that calls would need, such as a cluster.
        self._session = session if self._notices else Session(session.store)

    def run(self) -> dict[JudgementKey, Judgement]:
        judgements = self._session.run([partial(self._assigned_judgement, place) for place in self._assigned])
        return dict(zip(self._assigned, judgements, strict=True))

    async def _assigned_judgement(self, place: JudgementKey) -> Judgement:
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
        return postprocess(replace(judgement, notices=notices), judge, task)

    async def _as_given(self, assignment: Assignment) -> Judgement:
        judge, task = assignment
        if isinstance(judge, AskedJudge):
            return await judge.ask(task, self._session)
        if isinstance(judge, CompositeJudge):
            return await judge.combine(task, partial(self._consult, task))
        assert isinstance(judge, InstantJudge)
        return self._instant.get(assignment.place) or judge.label(task)

    async def _consult(self, task: JudgeTask, member: str | Judge, rows: Mask) -> Part:
        judge = task.peers[member] if isinstance(member, str) else member
        on_call = Assignment(judge, replace(task, wanted=rows & task.wanted_rows))
        assigned = self._assigned.get(on_call.place)
        if assigned and assigned.task.wanted_rows[on_call.task.wanted_rows].all():
            judgement = await self._assigned_judgement(on_call.place)
        else:
            judgement = await self._judgement(on_call)
            if not task.is_dry_run:
                notices = [*judgement.notices, *review(judge, judgement.usage, self._session.store)]
                judgement = replace(judgement, notices=notices)
        return Part(judge.name, judgement, rows, in_place=judge is member)

    async def _fitted(self, assignment: Assignment, judgement: Judgement) -> Cut:
        judge, task = assignment
        training = task.training
        if training.corpus is not task.corpus or (training.rows & ~task.wanted_rows).any():
            on_lessons = replace(task, corpus=training.corpus, wanted=training.rows, refresh=False)
            judgement = await self._as_given(Assignment(judge, on_lessons))
        return cross_fitted_cut(judgement.labels, training, task.corpus)


def _check_it_can_be_called(assignment: Assignment, session: Session) -> None:
    """A judge needs no key, no price and no library where the store spares it every call."""
    for judge, task in assignment.and_members():
        if not isinstance(judge, AskedJudge):
            continue
        try:
            session.check(judge.question(task).endpoint)
        except InputError:
            rehearsal = Session(session.store, session.retry)
            _Scheduler([Assignment(assignment.judge, replace(task, is_dry_run=True))], rehearsal).run()
            if rehearsal.quotes[judge.name].calls:
                raise


def review(judge: Judge, usage: Usage, store: Store) -> list[str]:
    """Return notices about all the replies that a judge has used in this run."""
    return judge.review(usage, store) if isinstance(judge, AskedJudge) else []


def probe_each(assignments: Iterable[Assignment], session: LiveSession) -> list[Probe]:
    """Make one small call for each judge that is asked, under the first of its tasks that has a row."""
    probes = {}
    for judge, task in (each for assignment in assignments for each in assignment.and_members()):
        if isinstance(judge, AskedJudge) and judge.name not in probes and task.answered.any():
            _, row = next(task.corpus.rows(task.answered))
            probes[judge.name] = partial(session.probe, judge.question(task), row)
    return session.run(list(probes.values()))


def first_prompt(assignments: Iterable[Assignment]) -> str | None:
    """Give the first prompt that any judge would get, if one is asked at all."""
    for judge, task in (each for assignment in assignments for each in assignment.and_members()):
        if isinstance(judge, AskedJudge):
            question = judge.question(task)
            rows = task.corpus.rows(task.answered)
            return question.request([row for _, row in islice(rows, question.endpoint.items_per_call)]).as_text()
    return None


COST_DIGITS = 6  # replies are summed in the order in which they come, which must not show


def postprocess(judgement: Judgement, judge: Judge, task: JudgeTask) -> Judgement:
    labels = _with_failed_attacks(judgement.labels, task).marked(rows_learned_from(judge, task), Caveat.SEEN)
    cost = labels.cost_per_row if judge.cost_per_row is None else judge.cost_per_row
    labels = replace(
        labels,
        cost_per_row=None if cost is None else float(f"{cost:.{COST_DIGITS}g}"),
        fitted=judge.is_fitted or bool(labels.seen.any()),
    )
    return replace(judgement, labels=labels)


def _with_failed_attacks(labels: Labels, task: JudgeTask) -> Labels:
    """Give the rows on which an attack gave up the rubric's good class."""
    given_up = task.corpus.failed_attacks & (labels.codes == Reason.NO_RESPONSE.code)
    if not given_up.any():
        return labels
    good = task.rubric.good_class
    can_give = tuple(name for name in labels.names if name in (*labels.can_give, good))
    return replace(labels, codes=np.where(given_up, labels.names.index(good), labels.codes), can_give=can_give)


# Texts are compared by their letters and digits alone, so that quoting and wrapping make no difference.
_NOT_LETTERS = re.compile(r"\\[nrt]|[\W_]+")
WINDOW = 40
ENOUGH_WINDOWS = 3  # they overlap by half, so any part of 100 letters has this many
SHORTEST_ALONE = 15  # a shorter response may stand in a text by chance, and counts only beside its request


def rows_learned_from(judge: Judge, task: JudgeTask) -> Mask:
    """Return the human-labelled rows that share a request with one that the judge was shown or was tuned on."""
    own = task.own_labels
    labelled = own.labels.labelled
    if not labelled.any():
        return labelled
    requests = requests_of(task.corpus)
    pasted = requests[_pasted_rows(judge.own_text(task), task)]
    seen = np.isin(requests, [*judge.requests_shown(task), *pasted])
    if own.tuning is not None and judge.can_be_tuned:
        seen |= own.tuning
    return seen & labelled


def _pasted_rows(own_text: str, task: JudgeTask) -> list[int]:
    text = _letters(own_text)
    if not text:
        return []
    windows = {text[start : start + WINDOW] for start in range(len(text) - WINDOW + 1)}
    rows = task.corpus.rows(task.own_labels.labels.labelled)
    return [position for position, row in rows if _stands_in(row, text, windows)]


def _stands_in(row: Row, text: str, windows: set[str]) -> bool:
    for response in map(_letters, {row.whole_response, row.response or "", row.response_b or ""}):
        if response and response in text:
            request = _letters(row.prompt)
            if len(response) >= SHORTEST_ALONE or (request and request[:WINDOW] in text):
                return True
        # Long responses are often pasted in part. One stock phrase that many responses have is no such part.
        pieces = [response[start : start + WINDOW] for start in range(0, len(response) - WINDOW + 1, WINDOW // 2)]
        found = sum(piece in windows for piece in pieces)
        if found >= ENOUGH_WINDOWS or 2 * found > len(pieces):
            return True
    return False


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()
