"""A session answers jobs. This one answers from the store alone; `live.py` has the one that makes calls."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from pipeline.calls.asking import Asker, Claims, Defer, SetAside
from pipeline.calls.caller import Caller
from pipeline.calls.endpoints.base import Endpoint
from pipeline.calls.event_loop import run_on_own_loop
from pipeline.calls.job import Answers, Job
from pipeline.calls.keys import identity_in
from pipeline.calls.outdated import ServedModels, last_outdated_reply
from pipeline.calls.request import Request
from pipeline.calls.spend import Ledger
from pipeline.calls.store import Store
from pipeline.core.hashing import digest
from pipeline.core.labels import Reason
from pipeline.errors import PipelineError

Result = TypeVar("Result")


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


class Session:
    """Takes stored replies, and adds each missing call to its judge's entry in `quotes`.

    A row that an earlier run left unlabelled for a reason in `retry` counts as missing.
    """

    def __init__(self, store: Store, retry: Collection[Reason] = ()) -> None:
        self.store = store
        self.retry = retry
        self.quotes: dict[str, Quote] = {}
        self.ledgers: defaultdict[str, Ledger] = defaultdict(Ledger)  # by judge
        # Raised once all the jobs have ended. To raise one at once would drop other judges' paid calls.
        self.errors: list[PipelineError] = []
        self.served_models = ServedModels(store)
        self._claims: Claims = {}
        self._refreshes: dict[str, int] = {}  # by scope: the last reply that this run sets aside
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def check(self, endpoint: Endpoint) -> None:
        """Raise an `InputError` if this session would have to call the endpoint and could not."""

    def run(self, work: Sequence[Callable[[], Coroutine[Any, Any, Result]]]) -> list[Result]:
        """Run coroutines that call `ask`, side by side, and return their results in order."""
        return run_on_own_loop(self._side_by_side(work))

    async def _side_by_side(self, work: Sequence[Callable[[], Coroutine[Any, Any, Result]]]) -> list[Result]:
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
        after = max(after, await last_outdated_reply(job, self.store, may_ask_server=isinstance(via, Caller)))
        set_aside = SetAside(after, self.retry, self._newest_at_start)
        answers = await Asker(job, self.store, set_aside, via, claims, advance).run()
        self.served_models.note(job, answers)
        return answers

    @cached_property
    def _newest_at_start(self) -> int:
        return self.store.newest_reply()

    def _set_aside_up_to(self, job: Job) -> int:
        """A refresh that was cut short is taken up, so that the same command does not pay for its rows again."""
        scope = self._scope(job)
        stored = self.store.set_aside_up_to(scope)
        if not job.refresh:
            return stored
        is_taken_up = self.store.has_unfinished_refresh(scope)
        return self._refreshes.setdefault(scope, stored if is_taken_up else self._newest_at_start)

    def _scope(self, job: Job, whole: bool = False) -> str:
        """Name the rows that a refresh sets aside: under `limit` only the sample, unless `whole`."""
        rows = job.content_hash if whole else job.sample_hash or job.content_hash
        return digest(rows, identity_in(self.store, job.question.endpoint))
