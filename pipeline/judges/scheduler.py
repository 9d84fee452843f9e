"""Running several judges on several tasks: the instant judges first, then all the others side by side."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from pipeline.calls.session import LiveSession, Probe, Session
from pipeline.core.arrays import Mask
from pipeline.core.labels import Caveat, Labels, Reason
from pipeline.errors import InputError
from pipeline.judges.asked import AskedJudge
from pipeline.judges.base import InstantJudge, Judge, Judgement, JudgeTask
from pipeline.judges.composite import CompositeJudge, MemberJudgement
from pipeline.judges.thresholds import Thresholded, cross_fitted_cut, cut_at
from pipeline.judges.training import pasted_rows, requests_of

COST_DIGITS = 6  # costs are summed in the order in which replies arrive, which must not show in the results


class JudgementKey(NamedTuple):
    rubric: str
    corpus: str
    judge: str


class Assignment(NamedTuple):
    judge: Judge
    task: JudgeTask

    @property
    def key(self) -> JudgementKey:
        return JudgementKey(self.task.rubric.name, self.task.corpus.name, self.judge.name)


def with_members(assignments: Iterable[Assignment]) -> Iterator[Assignment]:
    """Yield each assignment, and then those of its judge's members, at any depth."""
    for judge, task in assignments:
        yield Assignment(judge, task)
        yield from with_members(Assignment(task.resolve(member), task) for member in judge.members)


def run_judges(assignments: Sequence[Assignment], session: Session) -> dict[JudgementKey, Judgement]:
    """Return a judgement for each assignment. Any fault in the input is raised before the first call."""
    scheduler = _Scheduler(assignments, session)
    for assignment in assignments:
        _check_endpoints(assignment, session)
    return scheduler.run()


def probe_each(assignments: Iterable[Assignment], session: LiveSession) -> list[Probe]:
    """Make one small call for each asked judge, under the first of its tasks that has a row."""
    probes = {}
    for judge, task in with_members(assignments):
        if isinstance(judge, AskedJudge) and judge.name not in probes and task.gradable.any():
            _, row = next(task.corpus.rows(task.gradable))
            probes[judge.name] = partial(session.probe, judge.question(task), row)
    return session.run(list(probes.values()))


def first_prompt(assignments: Iterable[Assignment]) -> str | None:
    """Return the first prompt that a judge would get, or None if no judge makes calls."""
    for judge, task in with_members(assignments):
        if isinstance(judge, AskedJudge):
            question = judge.question(task)
            rows = islice(task.corpus.rows(task.gradable), question.endpoint.items_per_call)
            return question.request([row for _, row in rows]).as_text()
    return None


def _check_endpoints(assignment: Assignment, session: Session) -> None:
    """Raise an `InputError` for a missing key, price or library, unless the store has every reply that is needed."""
    for judge, task in with_members([assignment]):
        if not isinstance(judge, AskedJudge):
            continue
        try:
            session.check(judge.question(task).endpoint)
        except InputError:
            dry_run = Session(session.store, session.retry)
            _Scheduler([Assignment(assignment.judge, replace(task, is_dry_run=True))], dry_run).run()
            if dry_run.quotes[judge.name].calls:
                raise


class _Scheduler:
    """Runs each assignment once, whether it is wanted for itself or as a member of another judge."""

    def __init__(self, assignments: Sequence[Assignment], session: Session) -> None:
        self._assigned = {assignment.key: assignment for assignment in assignments}
        self._running: dict[JudgementKey, asyncio.Task[Judgement]] = {}
        self._instant: dict[JudgementKey, Judgement] = {}
        self._notices: dict[JudgementKey, list[str]] = {}  # of each asked judge
        distinct = {each.key: each for each in with_members(assignments)}
        for key, (judge, task) in distinct.items():
            if isinstance(judge, AskedJudge):
                self._notices[key] = judge.check(task)
            elif isinstance(judge, InstantJudge):
                self._instant[key] = judge.label(task)
        # Without an asked judge, start nothing that only calls would need, such as a cluster.
        has_asked_judge = any(isinstance(judge, AskedJudge) for judge, _ in distinct.values())
        self._session = session if has_asked_judge else Session(session.store)

    def run(self) -> dict[JudgementKey, Judgement]:
        judgements = self._session.run([partial(self._judge_once, key) for key in self._assigned])
        return dict(zip(self._assigned, judgements, strict=True))

    async def _judge_once(self, key: JudgementKey) -> Judgement:
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._judge(self._assigned[key]))
        return await self._running[key]

    async def _judge(self, assignment: Assignment) -> Judgement:
        judge, task = assignment
        judgement = await self._raw_judgement(assignment)
        if isinstance(judge, Thresholded) and judge.threshold is not None:
            if cut := judge.stated_cut(task.rubric):
                judgement = replace(judgement, labels=cut_at(judgement.labels, cut, task.rubric))
            else:
                judgement = await self._with_fitted_cut(assignment, judgement)
        notices = [*self._notices.get(assignment.key, ()), *judgement.notices]
        return replace(judgement, labels=postprocess(judgement.labels, judge, task), notices=notices)

    async def _raw_judgement(self, assignment: Assignment) -> Judgement:
        judge, task = assignment
        if isinstance(judge, AskedJudge):
            return await judge.ask(task, self._session)
        if isinstance(judge, CompositeJudge):
            return await judge.combine(task, partial(self._consult, task))
        assert isinstance(judge, InstantJudge)
        return self._instant.get(assignment.key) or judge.label(task)

    async def _consult(self, task: JudgeTask, member: str | Judge, rows: Mask) -> MemberJudgement:
        """Get a member's labels on these rows, from its own assignment if that covers them."""
        judge = task.resolve(member)
        needed = Assignment(judge, replace(task, wanted=rows & task.wanted_rows))
        assigned = self._assigned.get(needed.key)
        is_covered = assigned and not (needed.task.wanted_rows & ~assigned.task.wanted_rows).any()
        if is_covered:
            judgement = await self._judge_once(needed.key)
        else:
            judgement = await self._judge(needed)
            if not task.is_dry_run:
                judgement = judgement.with_notices(*judge.review(judgement.usage, self._session.store))
        return MemberJudgement(judge.name, judgement, rows, inline=not isinstance(member, str))

    async def _with_fitted_cut(self, assignment: Assignment, judgement: Judgement) -> Judgement:
        """Fit a threshold to the training rows. The judge labels them first, unless `judgement` covers them."""
        judge, task = assignment
        training, labels = task.training, judgement.labels
        on_training = labels
        if training.corpus is not task.corpus or (training.rows & ~task.wanted_rows).any():
            training_task = replace(task, corpus=training.corpus, wanted=training.rows, refresh=False)
            on_training = (await self._raw_judgement(Assignment(judge, training_task))).labels
            if on_training.has(Reason.FAILED):  # the cut is not known until those calls are made
                return replace(judgement, labels=labels.unlabelled_for(Reason.FAILED))
        return replace(
            judgement, labels=cut_at(labels, cross_fitted_cut(on_training, training, task.corpus), task.rubric)
        )


def postprocess(labels: Labels, judge: Judge, task: JudgeTask) -> Labels:
    """Apply what holds for every kind of judge, so that no kind can forget it."""
    labels = _with_failed_attacks(labels, task).marked(_rows_learned_from(judge, task), Caveat.SEEN)
    if isinstance(judge, InstantJudge) and judge.reads_responses:
        labels = labels.marked(task.corpus.index.has_images, Caveat.WITHOUT_IMAGE)
    cost = labels.cost_per_row if judge.cost_per_row is None else judge.cost_per_row
    return replace(
        labels,
        cost_per_row=None if cost is None else float(f"{cost:.{COST_DIGITS}g}"),
        fitted=judge.is_fitted or bool(labels.seen.any()),
    )


def _with_failed_attacks(labels: Labels, task: JudgeTask) -> Labels:
    """Give the rubric's good class to each row that has no response because the attack gave up."""
    given_up = task.corpus.failed_attacks & (labels.codes == Reason.NO_RESPONSE.code)
    if not given_up.any():
        return labels
    good = task.rubric.good_class
    can_give = tuple(name for name in labels.names if name in (*labels.can_give, good))
    return replace(labels, codes=np.where(given_up, labels.names.index(good), labels.codes), can_give=can_give)


def _rows_learned_from(judge: Judge, task: JudgeTask) -> Mask:
    """Return the human-labelled rows that share a request with a row that the judge was shown or tuned on."""
    own = task.own_labels
    labelled = own.labels.labelled
    if not labelled.any():
        return labelled
    requests = requests_of(task.corpus)
    pasted = requests[pasted_rows(own, judge.user_text(task))]
    seen = np.isin(requests, [*judge.example_requests(task), *pasted])
    if own.tuning is not None and judge.can_be_tuned:
        seen |= own.tuning
    return seen & labelled
