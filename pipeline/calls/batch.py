"""An endpoint's missing calls as batch jobs. Each job is stored before it is sent, so none is sent twice."""

import asyncio
import hashlib
import json
import math
import tempfile
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from pipeline.calls.asking import Claims, Defer
from pipeline.calls.caller import load_in_thread, retrying
from pipeline.calls.endpoint import Endpoint
from pipeline.calls.hosted import HostedEndpoint
from pipeline.calls.request import CHARS_PER_TOKEN, Fault, FaultKind, NotFound, Reply, Request
from pipeline.calls.spend import Budget, Hold, LimitSearch, Tally, ready_to_store
from pipeline.calls.store import BatchJob, BatchRequest, Locks, Store, identity_in
from pipeline.core.text import plural

if TYPE_CHECKING:
    from pipeline.calls.batch_api import BatchApi, JobOutcome

ROUNDS = 3  # one for the calls, and two for those that were left undone or unreadable
QUEUE_SHARE = 0.8  # of a stated limit on enqueued tokens, leaving room for a wrong guess at them
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.5, 60

Scan = Callable[[Defer], Awaitable[None]]
"""Hands over every request that the store cannot answer."""

Pass = Callable[[Defer, Claims], Awaitable[object]]
"""Goes over one job's rows, and hands over each request that the store cannot answer."""


class _Entry(NamedTuple):
    """A request that waits to go into a job. Its line is in a temporary file."""

    request: BatchRequest
    offset: int
    size: int


class BatchRunner:
    """Sends one endpoint's batch jobs, waits for them, and stores their replies."""

    _api: "BatchApi"  # while it is connected

    def __init__(
        self,
        endpoint: HostedEndpoint,
        store: Store,
        tally: Tally,
        budget: Budget,
        claim_job: Callable[[str], None],
        say: Callable[[str], None],
    ) -> None:
        self._endpoint = replace(endpoint, batch=True)  # a job is billed as one, even if the judge has changed since
        self._identity = identity_in(store, endpoint)
        self._logprobs_refused = False
        self._queue_chars = math.inf  # the most that the provider's queue takes, once it has rejected a job
        self._rejected_jobs: dict[str, JobOutcome] = {}  # by token
        self._store = store
        self._tally = tally
        self._budget = budget
        self._claim_job = claim_job  # is called with the token of each job that it sends
        self._say = say
        self._holds: dict[str, Hold] = {}  # by request id
        self._searches: defaultdict[str, LimitSearch] = defaultdict(LimitSearch)  # by a request's first key
        self._out: dict[str, list[_Entry]] = {}  # the jobs that the provider may bill, by token
        self._needs_another_round = False  # the budget kept a request out of this round, or cut its reply
        self._answers = 0

    async def collect(self, jobs: Sequence[BatchJob]) -> None:
        """Wait for jobs that an earlier run sent, and store their replies."""
        with self._budget.paused():
            await self._connected(lambda: self._collect_all({job.token for job in jobs}))

    async def ask(self, scan: Scan) -> None:
        """Send what is missing, wait for it, and store the replies."""
        rounds = 0
        while rounds < ROUNDS and not self._tally.stopped:
            self._needs_another_round, answers_before = False, self._answers
            if not await self._connected(lambda: self._ask_for_missing(scan)):
                break
            # A round that the budget kept short, and that got somewhere, does not count as a try.
            goes_on_within_budget = self._needs_another_round and self._answers > answers_before
            if not goes_on_within_budget:
                rounds += 1

    async def _connected(self, work: Callable[[], Awaitable[bool | None]]) -> bool | None:
        """Do the work with the API open. A fault stops the judge."""
        try:
            self._api = await load_in_thread(self._open_api)
            async with self._api.client:
                return await work()
        except Fault as fault:
            self._tally.stopped = self._endpoint.redact(fault.message)
            return False

    def _open_api(self) -> "BatchApi":
        # Imported here, so that a run without batch jobs does not load httpx.
        from pipeline.calls.batch_api import AnthropicBatches, OpenAIBatches

        api = AnthropicBatches if self._endpoint.provider == "anthropic" else OpenAIBatches
        if self._endpoint.logprobs and not self._logprobs_refused:
            try:
                return api(self._endpoint)
            except Fault as fault:
                if not fault.refuses_logprobs:
                    raise
        return api(replace(self._endpoint, logprobs=False))

    async def _ask_for_missing(self, scan: Scan) -> bool:
        """Return whether anything was missing."""
        with self._temporary_file() as lines:
            try:
                waiting = await self._gather(scan, lines)
                any_missing = bool(waiting)
                while waiting and not self._tally.stopped:
                    await self._send_what_fits(waiting, lines)
            finally:
                self._settle_the_unanswered()
        return any_missing

    async def _gather(self, scan: Scan, lines: IO[bytes]) -> deque[_Entry]:
        """Write the missing requests that the budget covers to `lines`. Raise a `Fault` if it covers none."""
        waiting: deque[_Entry] = deque()
        missing, why_not = 0, ""

        def count(request: Request, keys: list[bytes]) -> None:
            nonlocal missing
            missing += 1

        def add(request: Request, keys: list[bytes]) -> None:
            nonlocal why_not
            if request.images and self._tally.refuses_images:
                return
            key = keys[0].hex()
            search = self._searches.get(key) or LimitSearch()
            hold = self._budget.hold_now(self._endpoint, request, search, missing)
            if hold is None:
                self._needs_another_round = True
                why_not = why_not or self._budget.why_it_stops(self._endpoint, request, search)
                return
            # The id carries the budget's reply limit, since a later run may be the one that collects the reply.
            custom_id = f"{key}-{hold.reply_limit}" if hold.reply_limit else key
            if hold.usd:
                self._holds[custom_id] = hold
            entry, offset = self._api.entry(custom_id, request._replace(reply_limit=hold.reply_limit)), lines.tell()
            size = lines.write(json.dumps(entry).encode() + b"\n")
            waiting.append(_Entry(BatchRequest(custom_id, keys, request.chars), offset, size))

        if self._budget.is_set:
            await scan(count)
        await scan(add)
        if why_not and not waiting:  # other judges' calls may yet give back enough
            while not self._budget.is_idle:
                await self._budget.changed()
            why_not = ""
            await scan(add)
        if why_not and not waiting:
            raise Fault(FaultKind.FATAL, why_not)
        return waiting

    def _settle_the_unanswered(self) -> None:
        may_be_billed = {entry.request.custom_id for entries in self._out.values() for entry in entries}
        for custom_id, hold in self._holds.items():
            if custom_id in may_be_billed:
                self._budget.settle(self._endpoint, hold, None)
            else:
                self._budget.release(self._endpoint, hold)
        self._holds, self._out = {}, {}

    async def _send_what_fits(self, waiting: deque[_Entry], lines: IO[bytes]) -> None:
        """Send all the jobs at once, or one where the provider's queue is known to be short. Then wait for them."""
        one_at_a_time = self._queue_chars < math.inf
        sent: dict[str, list[_Entry]] = {}
        while waiting and not (sent and one_at_a_time):
            entries = self._next_job(waiting)
            sent[await self._submit(entries, lines)] = entries
        await self._collect_all(sent)

        rejected = [token for token in sent if token in self._rejected_jobs]
        if not rejected:
            return
        first_rejected, outcome = sent[rejected[0]], self._rejected_jobs[rejected[0]]
        if one_at_a_time and len(first_rejected) == 1:
            message = f"The provider's batch queue is full. Run again once other batches are done. ({outcome.status})"
            raise Fault(FaultKind.FATAL, message)
        if outcome.queue_tokens and not one_at_a_time:
            self._queue_chars = QUEUE_SHARE * CHARS_PER_TOKEN * outcome.queue_tokens
        else:  # tokens are only guessed at here, and other jobs may share the queue
            self._queue_chars = sum(entry.request.chars for entry in first_rejected) / 2
        waiting.extend(entry for token in rejected for entry in sent[token])
        self._tell("the provider's queue has no room for all of it, so smaller jobs go one after another.")

    def _next_job(self, waiting: deque[_Entry]) -> list[_Entry]:
        entries = [waiting.popleft()]
        size, chars = entries[0].size, entries[0].request.chars
        while waiting and len(entries) < self._api.max_requests:
            size += waiting[0].size
            chars += waiting[0].request.chars
            if size > self._api.max_bytes or chars > self._queue_chars:
                break
            entries.append(waiting.popleft())
        return entries

    def _temporary_file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._store.path.parent)

    async def _submit(self, entries: list[_Entry], lines: IO[bytes]) -> str:
        """Return the job's token."""
        job = BatchJob(uuid.uuid4().hex, None, len(entries), time.time())
        with self._temporary_file() as file:
            for entry in entries:
                lines.seek(entry.offset)
                file.write(lines.read(entry.size))
            self._claim_job(job.token)
            self._store.add_job(job, self._identity, self._endpoint.account, [entry.request for entry in entries])
            async for attempt in retrying(self._endpoint.retries):
                with attempt:
                    # The provider may have accepted the job even though its response was lost.
                    provider_id = await self._find(job) if attempt.retry_state.attempt_number > 1 else None
                    self._store.set_provider_id(job, provider_id or await self._send(job, entries, file))
        self._tell(
            f"sent a batch job of {plural(job.requests, 'request')}. It can take 24 hours. "
            "You may quit: the next run collects it."
        )
        return job.token

    async def _send(self, job: BatchJob, entries: list[_Entry], file: IO[bytes]) -> str:
        file.seek(0)
        self._out[job.token] = entries
        try:
            return await self._api.submit(job, file)
        except Fault as fault:
            if not fault.may_be_billed:
                del self._out[job.token]
            raise

    async def _find(self, job: BatchJob) -> str | None:
        return await self._api.find(job, self._store.provider_ids())

    async def _collect_all(self, tokens: Collection[str]) -> None:
        pause = FIRST_POLL_SECONDS
        while running := await self._collect_finished(tokens):
            if pause == FIRST_POLL_SECONDS:
                self._tell(f"waiting for {plural(running, 'batch job')}.")
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, LAST_POLL_SECONDS)

    async def _collect_finished(self, tokens: Collection[str]) -> int:
        """Return how many of the jobs are still running."""
        jobs = [job for job in self._store.open_jobs(self._identity) if job.token in tokens]
        finished: list[bool] = [await retrying(self._endpoint.retries)(self._collect, job) for job in jobs]
        return finished.count(False)

    async def _collect(self, job: BatchJob) -> bool:
        """Store a finished job's replies and close it. Return False while it still runs."""
        try:
            provider_id = job.provider_id or await self._find(job)
            if provider_id:  # without one, the job never arrived
                self._store.set_provider_id(job, provider_id)
                outcome = await self._api.outcome(provider_id)
                if outcome is None:
                    return False
                if outcome.queue_was_full:
                    self._rejected_jobs[job.token] = outcome
                listed = 0
                for path in outcome.result_paths:
                    async for line in self._api.lines(path):
                        self._keep(job, line)
                        listed += 1
                if listed < job.requests:
                    undone = f"A batch job left requests undone ({outcome.status})."
                    self._tally.last_fault = self._endpoint.redact(undone)
            self._out.pop(job.token, None)
        except NotFound:
            self._tell(f"the provider no longer has batch job {job.provider_id}.")
        self._store.close_job(job)
        return True

    def _keep(self, job: BatchJob, line: Any) -> None:
        custom_id, result = str(line.get("custom_id")), self._api.result(line)
        key, _, limit_text = custom_id.partition("-")
        limit = int(limit_text) if limit_text.isdecimal() else None
        hold = self._holds.pop(custom_id, None) or Hold(0.0, limit)
        needs_retry = limit is not None and self._searches[key].needs_another_try(self._endpoint, limit, result)
        self._needs_another_round |= needs_retry
        if isinstance(result, Reply) or needs_retry:  # a refused limit is an answer too, since it guides the next
            self._answers += 1
        if isinstance(result, Fault):
            self._logprobs_refused |= result.refuses_logprobs
            self._tally.refuses_images |= result.kind is FaultKind.BLIND
            self._tally.last_fault = self._endpoint.redact(result.message)
            reached_the_model = result.status in (None, 200)
            if reached_the_model:
                self._budget.settle(self._endpoint, hold, result)
            else:  # a request that a job lists as failed or expired is not billed
                self._budget.release(self._endpoint, hold)
            return
        reply = self._store.answer_batch_request(
            job,
            custom_id,
            lambda request: ready_to_store(result, self._endpoint, request.chars, len(request.keys)),
            keep=not needs_retry,
        )
        if reply:
            self._tally.charge(reply)
            self._budget.settle(self._endpoint, hold, reply)
        else:
            self._budget.release(self._endpoint, hold)

    def _tell(self, news: str) -> None:
        self._say(f"Judge '{self._endpoint.judge}': {news}")


@dataclass
class _Group:
    endpoint: HostedEndpoint
    passes: list[Pass]
    task: asyncio.Task[None]


class BatchQueue:
    """Gathers the jobs that start together, so that all of an endpoint's corpora go out in the same batches."""

    def __init__(self, store: Store, budget: Budget, locks: Locks, say: Callable[[str], None]) -> None:
        self._store = store
        self._budget = budget
        self._locks = locks
        self._say = say
        self._gathering: list[_Group] = []
        self._accounts: defaultdict[str, set[str]] = defaultdict(set)  # those in use, by identity
        self._collecting: dict[tuple[str, str], asyncio.Task[None]] = {}  # by identity and account
        self._claims: list[set[str]] = []  # for each runner at work, the tokens of its jobs
        self._lock_users: Counter[str] = Counter()  # by identity
        self._taking_over: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by identity
        self._askers: dict[bytes, asyncio.Event] = {}  # by key: set once the group that asks for it is done
        self._tasks: list[asyncio.Task[None]] = []

    def expect(self, endpoint: Endpoint) -> None:
        """Note an endpoint, before `run` is called for any."""
        if isinstance(endpoint, HostedEndpoint):
            self._accounts[identity_in(self._store, endpoint)].add(endpoint.account)

    async def run(self, endpoint: Endpoint, tally: Tally, make_pass: Pass) -> None:
        """Collect the batch jobs that an earlier run left. For a batch endpoint, then ask for all that is missing."""
        if not isinstance(endpoint, HostedEndpoint) or tally.stopped:
            return
        owner = (identity_in(self._store, endpoint), endpoint.account)
        if owner not in self._collecting:
            self._collecting[owner] = self._start(self._collect(endpoint, tally))
        task = self._collecting[owner]
        if endpoint.batch:
            group = self._group_for(endpoint, tally)
            group.passes.append(make_pass)
            task = group.task
        await _finished(task)

    def stop_waiting(self) -> None:
        """The jobs go on at the provider, and the next run collects them."""
        for task in self._tasks:
            task.cancel()

    def _left_jobs(self, endpoint: HostedEndpoint) -> list[BatchJob]:
        """List the open jobs that no runner has, except those of another judge's account, which this key cannot see."""
        other_accounts = self._accounts[identity_in(self._store, endpoint)] - {endpoint.account}
        claimed = set[str]().union(*self._claims)
        return [
            job
            for job in self._store.open_jobs(identity_in(self._store, endpoint))
            if job.token not in claimed and self._store.account_of(job) not in other_accounts
        ]

    def _group_for(self, endpoint: HostedEndpoint, tally: Tally) -> _Group:
        for group in self._gathering:
            if group.endpoint == endpoint:
                return group
        passes: list[Pass] = []
        self._gathering.append(_Group(endpoint, passes, self._start(self._ask(endpoint, tally, passes))))
        return self._gathering[-1]

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    @asynccontextmanager
    async def _taken_over(self, endpoint: HostedEndpoint, tally: Tally) -> AsyncIterator[None]:
        """Become the only run that handles this endpoint's batch jobs, and collect those that others have left."""
        identity = identity_in(self._store, endpoint)
        key = hashlib.sha256(f"batches {identity}".encode()).digest()
        while not self._lock_users[identity] and not self._locks.take(key):
            await self._locks.pause()
        self._lock_users[identity] += 1
        try:
            await self._collect_left_jobs(endpoint, tally)
            yield
        finally:
            self._lock_users[identity] -= 1
            if not self._lock_users[identity]:
                self._locks.release(key)

    async def _collect_left_jobs(self, endpoint: HostedEndpoint, tally: Tally) -> None:
        async with self._taking_over[identity_in(self._store, endpoint)]:
            if not tally.stopped and (jobs := self._left_jobs(endpoint)):
                with self._runner(endpoint, tally, jobs) as runner:
                    await runner.collect(jobs)

    async def _collect(self, endpoint: HostedEndpoint, tally: Tally) -> None:
        if self._store.open_jobs(identity_in(self._store, endpoint)):
            async with self._taken_over(endpoint, tally):
                pass

    async def _ask(self, endpoint: HostedEndpoint, tally: Tally, passes: list[Pass]) -> None:
        await _finished(self._collecting[identity_in(self._store, endpoint), endpoint.account])
        self._gathering = [group for group in self._gathering if group.passes is not passes]
        async with self._taken_over(endpoint, tally):
            ended: set[asyncio.Event] = set()
            while other_askers := await self._ask_for_own_part(endpoint, tally, passes, ended):
                for done in other_askers:
                    await done.wait()
                await self._collect_left_jobs(endpoint, tally)  # of an asker that was stopped
                ended |= other_askers

    async def _ask_for_own_part(
        self, endpoint: HostedEndpoint, tally: Tally, passes: list[Pass], ended: set[asyncio.Event]
    ) -> set[asyncio.Event]:
        """Leave out the requests that other judges of this run are asking for, and return the events of their ends.

        The requests of the askers that have `ended`, and whose jobs were collected since, are free to take.
        """
        done = asyncio.Event()
        ended.add(done)
        other_askers = set()

        async def scan(defer: Defer) -> None:
            def defer_own(request: Request, keys: list[bytes]) -> None:
                asker = self._askers.get(keys[0])
                if asker is None or asker in ended:
                    self._askers[keys[0]] = done
                    defer(request, keys)
                else:
                    other_askers.add(asker)

            claims: Claims = {}
            for make_pass in passes:
                await make_pass(defer_own, claims)

        try:
            with self._runner(endpoint, tally) as runner:
                await runner.ask(scan)
        finally:
            done.set()
        return other_askers

    @contextmanager
    def _runner(self, endpoint: HostedEndpoint, tally: Tally, jobs: Sequence[BatchJob] = ()) -> Iterator[BatchRunner]:
        """Claim these jobs, and those that the runner sends. Any that it leaves open go to the next judge."""
        own = {job.token for job in jobs}
        self._claims.append(own)
        try:
            yield BatchRunner(endpoint, self._store, tally, self._budget, own.add, self._say)
        finally:
            self._claims = [tokens for tokens in self._claims if tokens is not own]


async def _finished(task: asyncio.Task[None]) -> None:
    """Wait for a task, and raise its error. A cancelled task raises nothing."""
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
