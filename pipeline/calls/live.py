"""The session that makes the missing calls: each judge's jobs in turn, and all judges side by side."""

import asyncio
import importlib.util
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

from pipeline.calls.batch.queue import BatchQueue
from pipeline.calls.budget import Budget, unknown_price
from pipeline.calls.caller import Caller
from pipeline.calls.endpoints.base import Endpoint
from pipeline.calls.event_loop import run_on_own_loop
from pipeline.calls.job import Answers, Job, Question
from pipeline.calls.keys import identity_in, note_server
from pipeline.calls.locks import Locks
from pipeline.calls.probe import Probe, probe
from pipeline.calls.session import Session
from pipeline.calls.spend import add_cost
from pipeline.calls.store import Store
from pipeline.calls.throttle import Throttle
from pipeline.calls.transports.cluster import Cluster
from pipeline.core.labels import Reason
from pipeline.core.progress import Progress, RowCounter, SpendMeter
from pipeline.core.row import Row
from pipeline.errors import InputError, missing_extra

GRACE_SECONDS = 15
INTERRUPTED = "You interrupted it."

Result = TypeVar("Result")


class LiveSession(Session):
    """`ray_address` is "local" for a Ray cluster of its own, and None for no Ray."""

    def __init__(
        self,
        store: Store,
        progress: Progress,
        budget_usd: float | None = None,
        ray_address: str | None = None,
        retry: Collection[Reason] = (),
    ) -> None:
        super().__init__(store, retry)
        self._progress = progress
        self._budget = Budget(budget_usd)
        self._cluster = Cluster(ray_address) if ray_address else None
        self._locks = Locks(store.path, progress.say)
        self._refreshing: defaultdict[str, set[str]] = defaultdict(set)  # the judges, by scope
        self._reported_stops: set[str] = set()
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Drop all that belongs to one event loop."""
        self._callers: dict[str, Caller] = {}  # by judge
        self._throttles: dict[object, Throttle] = {}
        self._counters: dict[str, RowCounter] = {}
        self._batches = BatchQueue(self.store, self._budget, self._locks, self._progress.say)

    def check(self, endpoint: Endpoint) -> None:
        if self._cluster and not importlib.util.find_spec("ray"):
            raise missing_extra("ray", "`engine: ray`")
        endpoint.check(on_ray=self._cluster is not None)
        if self._budget.is_set and endpoint.price is None:
            raise InputError(unknown_price(endpoint))

    def run(self, work: Sequence[Callable[[], Coroutine[Any, Any, Result]]]) -> list[Result]:
        async def run_and_close() -> list[Result]:
            try:
                results = await self._side_by_side(work)
                for scope, judges in self._refreshing.items():
                    self.store.note_refresh(scope, any(self.ledgers[judge].stopped for judge in judges))
                return results
            finally:
                await asyncio.gather(*(caller.close() for caller in self._callers.values()), return_exceptions=True)

        self._start_afresh()
        try:
            with closing(self._locks), self._cluster or nullcontext():
                return run_on_own_loop(run_and_close(), self._wind_down)
        finally:
            if isinstance(self._progress, SpendMeter):
                self._progress.note_spend(self.calls, self.spent)

    @property
    def calls(self) -> int:
        return sum(ledger.calls for ledger in self.ledgers.values())

    @property
    def spent(self) -> float | None:
        """None where a judge's price is unknown."""
        amounts: list[float | None] = [0.0, *(ledger.spent for ledger in self.ledgers.values())]
        return reduce(add_cost, amounts)

    async def ask(self, job: Job) -> Answers:
        endpoint = job.question.endpoint
        ledger = self.ledgers[endpoint.judge]
        note_server(self.store, endpoint)
        scope = self._scope(job)
        if job.refresh:
            # This is stored, so that the next run finishes a refresh that was cut short.
            self.store.set_aside(scope, self._set_aside_up_to(job))
            self.store.note_refresh(scope, is_unfinished=True)
        if self.store.has_unfinished_refresh(scope):
            self._refreshing[scope].add(endpoint.judge)
        counter = self._counters.setdefault(endpoint.judge, RowCounter(self._progress, endpoint.judge))
        counter.expect(job.size)
        self._throttles.setdefault(endpoint.pace_key, Throttle(endpoint.pace)).keep_to(endpoint.pace)
        self._budget.expect(endpoint)
        self._batches.expect(endpoint)
        await asyncio.sleep(0)  # the jobs that start together with this one get as far, before any goes on

        await self._batches.run(endpoint, ledger, partial(self._pass_over, job))
        async with self._turns[endpoint.judge]:
            counter.show()
            if endpoint.batch:
                answers = await self._pass_over(job, lambda request, keys: None, {}, counter.advance)
            else:
                answers = await self._pass_over(job, await self._caller(endpoint), self._claims, counter.advance)

        if ledger.calls:
            self.store.remember([self._worked(endpoint)], ["yes"])
        if ledger.stopped not in (None, INTERRUPTED) and endpoint.judge not in self._reported_stops:
            self._reported_stops.add(endpoint.judge)
            self._progress.say(f"Judge '{endpoint.judge}' stopped. {ledger.stopped}")
        return answers

    async def probe(self, question: Question, like: Row) -> Probe:
        """Make one call, at once and without a second try. Its price is what it costs outside a batch."""
        endpoint = replace(question.endpoint, batch=False, retries=0)
        try:
            self.check(endpoint)
        except InputError as error:
            return Probe(endpoint.judge, problem=str(error))
        self._throttles.setdefault(endpoint.pace_key, Throttle(endpoint.pace))
        return await probe(question, like, await self._caller(endpoint), self.ledgers[endpoint.judge])

    def _worked(self, endpoint: Endpoint) -> str:
        return f"worked {identity_in(self.store, endpoint)}"

    async def _caller(self, endpoint: Endpoint) -> Caller:
        """A judge has one transport open at a time, so that it never holds a local model in memory twice."""
        current = self._callers.get(endpoint.judge)
        if current and current.endpoint == endpoint:
            return current
        if current:
            await current.close()
        self._callers[endpoint.judge] = Caller(
            endpoint,
            connect=partial(self._cluster.connect, endpoint) if self._cluster else endpoint.connect,
            ledger=self.ledgers[endpoint.judge],
            budget=self._budget,
            throttle=self._throttles[endpoint.pace_key],
            locks=self._locks,
            proven=bool(self.store.recall([self._worked(endpoint)])),
        )
        return self._callers[endpoint.judge]

    def _wind_down(self) -> None:
        self._progress.say("Stopping once the calls in flight are stored. Ctrl-C again drops them.")
        for ledger in self.ledgers.values():
            ledger.stopped = ledger.stopped or INTERRUPTED
        self._batches.stop_waiting()
        for caller in self._callers.values():
            caller.stop(INTERRUPTED)
            asyncio.get_running_loop().call_later(GRACE_SECONDS, caller.drop_calls)
