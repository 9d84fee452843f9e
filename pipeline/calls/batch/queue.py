"""Gathering the jobs that start together, so that all of an endpoint's corpora go out in the same batches."""

import asyncio
import hashlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pipeline.calls.asking import Claims, Defer
from pipeline.calls.budget import Budget
from pipeline.calls.endpoints.base import Endpoint
from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.keys import identity_in
from pipeline.calls.locks import Locks
from pipeline.calls.request import Request
from pipeline.calls.spend import Ledger
from pipeline.calls.store import BatchJob, Store

if TYPE_CHECKING:
    from pipeline.calls.batch.runner import BatchRunner

Pass = Callable[[Defer, Claims], Awaitable[object]]
"""Goes over one job's rows, and hands over each request that the store cannot answer."""


@dataclass
class _Group:
    endpoint: HostedEndpoint
    passes: list[Pass]
    task: asyncio.Task[None]


class BatchQueue:
    def __init__(self, store: Store, budget: Budget, locks: Locks, say: Callable[[str], None]) -> None:
        self._store = store
        self._budget = budget
        self._locks = locks
        self._say = say
        self._gathering: list[_Group] = []
        self._accounts: defaultdict[str, set[str]] = defaultdict(set)  # those in use, by identity
        self._collecting: dict[tuple[str, str], asyncio.Task[None]] = {}  # by identity and account
        self._claimed_jobs: set[str] = set()  # the tokens of those that this run has sent or taken over
        self._lock_users: Counter[str] = Counter()  # by identity
        self._taking_over: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by identity
        self._askers: dict[bytes, asyncio.Event] = {}  # by key: set once the group that asks for it is done
        self._tasks: list[asyncio.Task[None]] = []

    def expect(self, endpoint: Endpoint) -> None:
        """Note an endpoint, before `run` is called for any."""
        if isinstance(endpoint, HostedEndpoint):
            self._accounts[identity_in(self._store, endpoint)].add(endpoint.account)

    async def run(self, endpoint: Endpoint, ledger: Ledger, make_pass: Pass) -> None:
        """Collect the batch jobs that an earlier run left. For a batch endpoint, then ask for all that is missing."""
        if not isinstance(endpoint, HostedEndpoint) or ledger.stopped:
            return
        owner = (identity_in(self._store, endpoint), endpoint.account)
        if owner not in self._collecting:
            self._collecting[owner] = self._start(self._collect(endpoint, ledger))
        task = self._collecting[owner]
        if endpoint.batch:
            group = self._group_for(endpoint, ledger)
            group.passes.append(make_pass)
            task = group.task
        await _finished(task)

    def stop_waiting(self) -> None:
        """The jobs go on at the provider, and the next run collects them."""
        for task in self._tasks:
            task.cancel()

    def _claim_left_jobs(self, endpoint: HostedEndpoint) -> list[BatchJob]:
        """A job that another judge of this run sent with its own key is that judge's, as no other key can see it."""
        other_accounts = self._accounts[identity_in(self._store, endpoint)] - {endpoint.account}
        jobs = [
            job
            for job in self._store.open_jobs(identity_in(self._store, endpoint))
            if job.token not in self._claimed_jobs and self._store.account_of(job) not in other_accounts
        ]
        self._claimed_jobs.update(job.token for job in jobs)
        return jobs

    def _group_for(self, endpoint: HostedEndpoint, ledger: Ledger) -> _Group:
        for group in self._gathering:
            if group.endpoint == endpoint:
                return group
        passes: list[Pass] = []
        self._gathering.append(_Group(endpoint, passes, self._start(self._ask(endpoint, ledger, passes))))
        return self._gathering[-1]

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    @asynccontextmanager
    async def _taken_over(self, endpoint: HostedEndpoint, ledger: Ledger) -> AsyncIterator[None]:
        """Become the only run that handles this endpoint's batch jobs, and collect those that others have left."""
        identity = identity_in(self._store, endpoint)
        key = hashlib.sha256(f"batches {identity}".encode()).digest()
        while not self._lock_users[identity] and not self._locks.take(key):
            await self._locks.pause()
        self._lock_users[identity] += 1
        try:
            async with self._taking_over[identity]:
                if jobs := self._claim_left_jobs(endpoint):
                    await self._runner(endpoint, ledger).collect(jobs)
            yield
        finally:
            self._lock_users[identity] -= 1
            if not self._lock_users[identity]:
                self._locks.release(key)

    async def _collect(self, endpoint: HostedEndpoint, ledger: Ledger) -> None:
        if self._store.open_jobs(identity_in(self._store, endpoint)):
            async with self._taken_over(endpoint, ledger):
                pass

    async def _ask(self, endpoint: HostedEndpoint, ledger: Ledger, passes: list[Pass]) -> None:
        await _finished(self._collecting[identity_in(self._store, endpoint), endpoint.account])
        self._gathering = [group for group in self._gathering if group.passes is not passes]
        async with self._taken_over(endpoint, ledger):
            while other_askers := await self._ask_for_own_part(endpoint, ledger, passes):
                for done in other_askers:
                    await done.wait()

    async def _ask_for_own_part(
        self, endpoint: HostedEndpoint, ledger: Ledger, passes: list[Pass]
    ) -> set[asyncio.Event]:
        """Leave out the requests that other judges of this run are asking for, and return the events of their ends."""
        done = asyncio.Event()
        other_askers = set()

        async def scan(defer: Defer) -> None:
            def defer_own(request: Request, keys: list[bytes]) -> None:
                asker = self._askers.get(keys[0], done)
                if asker is done or asker.is_set():
                    self._askers[keys[0]] = done
                    defer(request, keys)
                else:
                    other_askers.add(asker)

            claims: Claims = {}
            for make_pass in passes:
                await make_pass(defer_own, claims)

        try:
            await self._runner(endpoint, ledger).ask(scan)
        finally:
            done.set()
        return other_askers

    def _runner(self, endpoint: HostedEndpoint, ledger: Ledger) -> "BatchRunner":
        from pipeline.calls.batch.runner import BatchRunner  # here, so that a run without batches skips httpx

        return BatchRunner(endpoint, self._store, ledger, self._budget, self._claimed_jobs.add, self._say)


async def _finished(task: asyncio.Task[None]) -> None:
    """Wait for a task, and raise its error. That it was cancelled is no error."""
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
