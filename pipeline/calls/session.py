"""A session answers jobs. `Session` uses the store alone, and `LiveSession` also makes the missing calls."""

import asyncio
import importlib.util
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

from pipeline.calls.asking import Answers, Asker, Claims, Defer, Job, Question, SetAside, trial_row
from pipeline.calls.batch import BatchQueue
from pipeline.calls.caller import Caller
from pipeline.calls.endpoint import CHAT, Endpoint
from pipeline.calls.hosted import HostedEndpoint
from pipeline.calls.request import Request
from pipeline.calls.spend import Budget, Tally, add_cost, unknown_price
from pipeline.calls.store import Locks, Store, identity_in, keys_of, note_server
from pipeline.calls.throttle import Throttle
from pipeline.calls.transports import Cluster, connect
from pipeline.core.arrays import Ints
from pipeline.core.hashing import digest
from pipeline.core.labels import Label, Reason
from pipeline.core.progress import Progress, RowCounter, SpendMeter
from pipeline.core.row import Row
from pipeline.errors import InputError, PipelineError, missing_extra
from pipeline.migrations.store import last_reply_to_wrong_guard_prompt

Result = TypeVar("Result")

GRACE_SECONDS = 15
INTERRUPTED = "You interrupted it."


@dataclass
class Quote:
    """What a judge's missing calls would take. Tokens are estimated from the length of the text."""

    judge: str
    items: int = 0
    calls: int = 0
    prompt_tokens: float = 0
    reply_tokens: float = 0
    usd: float | None = 0.0

    def add_call(self, endpoint: Endpoint, request: Request) -> None:
        prompt_tokens, reply_tokens = endpoint.expected_tokens(request)
        self.calls += 1
        self.prompt_tokens += prompt_tokens
        self.reply_tokens += reply_tokens
        self.usd = endpoint.price.of(self.prompt_tokens, self.reply_tokens) if endpoint.price else None


@dataclass(frozen=True)
class Probe:
    """The result of one small call, which shows whether a judge works before its rows are paid for."""

    judge: str
    problem: str | None = None  # why no reply came, with the remedy
    served: str | None = None  # the model that the provider says answered
    reply: str = ""
    label: str | None = None
    reason: str | None = None  # why the reply gave no label
    logprobs: bool = False  # whether log probabilities came with it
    seconds: float | None = None
    usd: float | None = None  # None where the price is unknown

    @property
    def ok(self) -> bool:
        return self.label is not None


class Session:
    """Takes stored replies, and adds each missing call to its judge's entry in `quotes`.

    A row that an earlier run left unlabelled for a reason in `retry` counts as missing.
    """

    def __init__(self, store: Store, retry: Collection[Reason] = ()) -> None:
        self.store = store
        self.retry = retry
        self.quotes: dict[str, Quote] = {}
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)  # by judge
        # Raised once all the jobs have ended. To raise one at once would drop other judges' paid calls.
        self.errors: list[PipelineError] = []
        self.served_models = ServedModels(store)
        self._claims: Claims = {}
        self._refreshes: dict[str, int] = {}  # by scope: the last reply that this run sets aside
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def check(self, endpoint: Endpoint) -> None:
        """Raise an `InputError` if this session would have to call the endpoint and could not."""

    def refuses_images(self, endpoint: Endpoint) -> bool:
        """Whether the endpoint has said that it takes no images, in this run or an earlier one."""
        subject = f"refuses images {identity_in(self.store, endpoint)}"
        if self.tallies[endpoint.judge].refuses_images:
            self.store.remember([subject], ["yes"])
        return bool(self.store.recall([subject]))

    def run(self, work: Sequence[Callable[[], Coroutine[Any, Any, Result]]]) -> list[Result]:
        """Run coroutines that call `ask`, side by side, and return their results in order."""
        return _run_on_own_loop(self._run_together(work))

    async def _run_together(self, work: Sequence[Callable[[], Coroutine[Any, Any, Result]]]) -> list[Result]:
        self._turns.clear()  # a lock belongs to the loop that it was used on
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(start()) for start in work]
        if self.errors:
            raise self.errors[0]
        return [task.result() for task in tasks]

    async def ask(self, job: Job) -> Answers:
        endpoint = job.question.endpoint
        quote = self.quotes.setdefault(endpoint.judge, Quote(endpoint.judge))
        quote.items += job.size
        # A judge's jobs take turns, which bounds the files that are open at once.
        async with self._turns[endpoint.judge]:
            return await self._pass_over(job, lambda request, keys: quote.add_call(endpoint, request), self._claims)

    async def _pass_over(
        self, job: Job, via: Caller | Defer, claims: Claims, advance: Callable[[], None] = lambda: None
    ) -> Answers:
        after = max(self._set_aside_up_to(job), self.store.set_aside_up_to(self._scope(job, whole=True)))
        after = max(after, await self._last_outdated_reply(job, may_ask_server=isinstance(via, Caller)))
        set_aside = SetAside(after, self.retry, self._newest_at_start)
        answers = await Asker(job, self.store, set_aside, via, claims, advance).run()
        self.served_models.note(job, answers)
        return answers

    async def _last_outdated_reply(self, job: Job, may_ask_server: bool) -> int:
        """Return the id up to which the job's stored replies are a replaced model's or answer another prompt, or 0."""
        question, endpoint = job.question, job.question.endpoint
        if not isinstance(endpoint, HostedEndpoint):
            return 0
        identity = identity_in(self.store, endpoint)
        last_replaced = self.store.set_aside_up_to(f"replaced {identity}")
        if not (endpoint.needs_exact_prompt and endpoint.server_root):
            return last_replaced

        async def ask_server() -> bool | None:
            from pipeline.calls.direct import chat_gives_exact_prompt  # here, as it imports aiohttp

            return await chat_gives_exact_prompt(endpoint)

        def keys() -> Iterator[bytes]:
            for _, row in job.read_rows(job.wanted):
                yield from keys_of(identity, question.request([row]), question.repeats)

        last_wrong = await last_reply_to_wrong_guard_prompt(
            self.store.database,
            identity,
            keys(),
            default_params=endpoint.default_params.keys() - endpoint.params.keys(),
            is_chat=endpoint.route == CHAT,
            chat_gives_exact_prompt=ask_server if may_ask_server else None,
        )
        return max(last_replaced, last_wrong)

    @cached_property
    def _newest_at_start(self) -> int:
        return self.store.newest_reply()

    def _set_aside_up_to(self, job: Job) -> int:
        """A refresh that was cut short is resumed, so that the same command does not pay for its rows again."""
        scope = self._scope(job)
        stored = self.store.set_aside_up_to(scope)
        if not job.refresh:
            return stored
        is_resumed = self.store.has_unfinished_refresh(scope)
        return self._refreshes.setdefault(scope, stored if is_resumed else self._newest_at_start)

    def _scope(self, job: Job, whole: bool = False) -> str:
        """Name the rows that a refresh sets aside: under `limit` only the sample, unless `whole`."""
        rows = job.content_hash if whole else job.sample_hash or job.content_hash
        return digest(rows, identity_in(self.store, job.question.endpoint))


class LiveSession(Session):
    """Makes the missing calls: each judge's jobs in turn, and all judges at the same time.

    `ray_address` is "local" for a Ray cluster of its own, and None for no Ray.
    """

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
        self._reset()

    def _reset(self) -> None:
        """Drop the state that belongs to one event loop."""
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
                results = await self._run_together(work)
                for scope, judges in self._refreshing.items():
                    self.store.note_refresh(scope, any(self.tallies[judge].stopped for judge in judges))
                return results
            finally:
                await asyncio.gather(*(caller.close() for caller in self._callers.values()), return_exceptions=True)

        self._reset()
        try:
            with closing(self._locks), self._cluster or nullcontext():
                return _run_on_own_loop(run_and_close(), self._stop_gracefully)
        finally:
            if isinstance(self._progress, SpendMeter):
                self._progress.note_spend(self.calls, self.spent)

    @property
    def calls(self) -> int:
        return sum(tally.calls for tally in self.tallies.values())

    @property
    def spent(self) -> float | None:
        """None where a judge's price is unknown."""
        amounts: list[float | None] = [0.0, *(tally.spent for tally in self.tallies.values())]
        return reduce(add_cost, amounts)

    async def ask(self, job: Job) -> Answers:
        endpoint = job.question.endpoint
        tally = self.tallies[endpoint.judge]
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
        await asyncio.sleep(0)  # so that all jobs that start together are registered before any makes a call

        await self._batches.run(endpoint, tally, partial(self._pass_over, job))
        async with self._turns[endpoint.judge]:
            counter.show()
            if endpoint.batch:
                answers = await self._pass_over(job, lambda request, keys: None, {}, counter.advance)
            else:
                answers = await self._pass_over(job, await self._caller(endpoint), self._claims, counter.advance)

        if tally.calls:
            self.store.remember([self._worked(endpoint)], ["yes"])
        if tally.stopped not in (None, INTERRUPTED) and endpoint.judge not in self._reported_stops:
            self._reported_stops.add(endpoint.judge)
            self._progress.say(f"Judge '{endpoint.judge}' stopped. {tally.stopped}")
        return answers

    async def probe(self, question: Question, like: Row) -> Probe:
        """Ask about a made-up row with the fields of `like`: one call, not batched, not retried and not stored."""
        endpoint = replace(question.endpoint, batch=False, retries=0)
        try:
            self.check(endpoint)
        except InputError as error:
            return Probe(endpoint.judge, problem=str(error))
        self._throttles.setdefault(endpoint.pace_key, Throttle(endpoint.pace))
        caller, tally, row = await self._caller(endpoint), self.tallies[endpoint.judge], trial_row(like)
        await caller.get_ready()
        started = time.monotonic()
        reply = await caller.call(question.request([row]))
        seconds = time.monotonic() - started
        if reply is None:
            return Probe(endpoint.judge, problem=tally.stopped or tally.last_fault)
        outcome = question.read(reply, 1, row).outcome
        return Probe(
            endpoint.judge,
            served=reply.served,
            reply=reply.text,
            label=outcome.name if isinstance(outcome, Label) else None,
            reason=None if isinstance(outcome, Label) else outcome.value,
            logprobs=bool(reply.logprobs),
            seconds=seconds,
            usd=reply.cost,
        )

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
            connect=partial(self._cluster.connect if self._cluster else connect, endpoint),
            tally=self.tallies[endpoint.judge],
            budget=self._budget,
            throttle=self._throttles[endpoint.pace_key],
            locks=self._locks,
            has_worked=bool(self.store.recall([self._worked(endpoint)])),
        )
        return self._callers[endpoint.judge]

    def _stop_gracefully(self) -> None:
        self._progress.say("Stopping once the calls in flight are stored. Ctrl-C again drops them.")
        for tally in self.tallies.values():
            tally.stopped = tally.stopped or INTERRUPTED
        self._batches.stop_waiting()
        for caller in self._callers.values():
            caller.stop(INTERRUPTED)
            asyncio.get_running_loop().call_later(GRACE_SECONDS, caller.drop_calls)


class ServedModels:
    """Notices that a provider has put another model behind a name, so that a judge's labels would mix the two."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._endpoints: dict[str, HostedEndpoint] = {}  # by identity, as are the next two
        self._names: defaultdict[str, set[str]] = defaultdict(set)
        self._reply_ids: defaultdict[str, list[Ints]] = defaultdict(list)

    def note(self, job: Job, answers: Answers) -> None:
        if isinstance(endpoint := job.question.endpoint, HostedEndpoint):
            identity = identity_in(self._store, endpoint)
            self._endpoints[identity] = endpoint
            self._names[identity] |= answers.usage.served
            self._reply_ids[identity].append(answers.reply_ids)

    def set_replaced_aside(self) -> list[str]:
        """Set aside the replies of each model that another has followed, and return a message on each judge."""
        messages = []
        for identity, endpoint in self._endpoints.items():
            if len(self._names[identity]) < 2:
                continue
            ids = [reply_id for array in self._reply_ids[identity] for reply_id in array.ravel().tolist()]
            spans = self._store.served_spans(ids)
            newest = max(spans, key=lambda span: span.last_id, default=None)
            if newest is None or newest.name in self._store.recall([f"replacements {identity}"]):
                continue
            older = [span for span in spans if _bare_model_name(span.name) != _bare_model_name(newest.name)]
            last_old_id = max((span.last_id for span in older), default=0)
            if 0 < last_old_id < newest.first_id:  # the replies of a router, which takes turns, are interleaved
                self._store.set_aside(f"replaced {identity}", last_old_id)
                self._store.remember([f"replacements {identity}"], [newest.name])
                messages.append(
                    f"Judge '{endpoint.judge}' is now answered by {newest.name}, so the rows that "
                    f"{', '.join(span.name for span in older)} answered are asked again."
                )
        return messages


def _bare_model_name(model: str) -> str:
    """Routes differ in whether they put a provider or a folder before a model's name, or Ollama's tag after it."""
    return model.rpartition("/")[2].casefold().removesuffix(":latest")


def _run_on_own_loop(main: Coroutine[Any, Any, Result], stop_gracefully: Callable[[], None] | None = None) -> Result:
    """Run `main` on a thread of its own, which works inside a notebook's loop and leaves Ctrl-C to this thread.

    The first Ctrl-C calls `stop_gracefully` on the loop, if given. Any other cancels `main`.
    """
    started: Future[asyncio.Task[Result]] = Future()
    finished: Future[Result] = Future()

    async def start() -> Result:
        task = asyncio.create_task(main)
        started.set_result(task)
        return await task

    def work() -> None:
        try:
            finished.set_result(asyncio.run(start()))
        except BaseException as error:
            finished.set_exception(_first_cause(error))

    threading.Thread(target=work, daemon=True).start()
    while not finished.done():
        try:
            wait([finished], timeout=0.2)  # Windows delivers Ctrl-C only between waits
        except KeyboardInterrupt:
            task = started.result()
            with suppress(RuntimeError):  # the loop has just ended
                task.get_loop().call_soon_threadsafe(stop_gracefully or task.cancel)
            stop_gracefully = None
    return finished.result()


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return KeyboardInterrupt() if isinstance(error, asyncio.CancelledError) else error
