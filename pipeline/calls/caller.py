"""Calls to one endpoint: rate limited, kept within the budget, retried, and stopped when none can succeed."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from pipeline.calls.endpoint import Endpoint
from pipeline.calls.request import Fault, FaultKind, Reply, Request, Transport, reply_or_raise
from pipeline.calls.spend import NO_HOLD, Budget, Hold, LimitSearch, Tally, ready_to_store
from pipeline.calls.store import Locks
from pipeline.calls.throttle import Throttle

# After this many failures in a row, a trial request shows whether the judge or only those rows are to blame.
REJECTIONS, REJECTIONS_IF_IT_HAS_WORKED = 3, 50
REQUESTS_GIVEN_UP = 100
REFUSED_CONNECTIONS = 12  # this many in a row stop a judge that has had no reply in this run

Loaded = TypeVar("Loaded")

_IMPORTING = threading.Lock()  # two threads that import large packages at once can see half-made modules


async def load_in_thread(load: Callable[[], Loaded]) -> Loaded:
    """Call a function that may import a large package, without holding up the other judges' calls."""

    def locked() -> Loaded:
        with _IMPORTING:
            return load()

    return await asyncio.to_thread(locked)


def retrying(retries: int) -> AsyncRetrying:
    return AsyncRetrying(
        retry=retry_if_exception(lambda error: isinstance(error, Fault) and error.is_retryable),
        stop=stop_after_attempt(retries + 1),
        wait=wait_random_exponential(0.25, 20),
        reraise=True,
    )


class Caller:
    """`has_worked` says whether the store shows that this endpoint has worked before."""

    def __init__(
        self,
        endpoint: Endpoint,
        connect: Callable[[], Transport],
        tally: Tally,
        budget: Budget,
        throttle: Throttle,
        locks: Locks,
        has_worked: bool,
    ) -> None:
        self.endpoint = endpoint
        self.locks = locks  # on the requests that this run is asking for
        self._connect = connect
        self._tally = tally
        self._budget = budget
        self._throttle = throttle
        self._has_worked = has_worked
        self._opening: asyncio.Task[Transport] | None = None
        self._calling: set[asyncio.Task[Any]] = set()
        self._in_flight: set[asyncio.Task[Any]] = set()
        self._trial: asyncio.Task[None] | None = None
        self._reset_failure_counts()

    def _reset_failure_counts(self) -> None:
        self._given_up = self._rejections = self._refused_connections = 0  # each since the last reply

    @property
    def stopped(self) -> bool:
        return self._tally.stopped is not None

    def stop(self, why: str) -> None:
        """Start nothing more. Calls in flight are paid for, so they may finish."""
        self._tally.stopped = self._tally.stopped or self.endpoint.redact(why)
        for task in self._calling - self._in_flight - {asyncio.current_task()}:
            task.cancel()

    def drop_calls(self) -> None:
        for task in self._calling:
            task.cancel()

    async def get_ready(self) -> None:
        """Open the transport. If that fails, the first call reports it."""
        with suppress(Fault):
            await self._transport()

    async def close(self) -> None:
        if self._trial:
            self._trial.cancel()
        opening = self._opening
        if opening and opening.done() and not opening.cancelled() and not opening.exception():
            await opening.result().close()

    async def call(self, request: Request, make_trial: Callable[[], Request] | None = None) -> Reply | None:
        """Return None where no reply could be had. A reply must be stored before the next `await`.

        `make_trial` gives a harmless request, which is sent after many have failed in a row.
        """
        task = asyncio.current_task()
        if self.stopped or task is None or (request.images and self._tally.refuses_images):
            return None
        self._calling.add(task)
        try:
            return await self._call_with_retries(request, task)
        except Fault as fault:
            self._tally.last_fault = self.endpoint.redact(fault.message)
            if fault.kind is FaultKind.BLIND and request.images:
                self._tally.refuses_images = True
                return None
            self._given_up += 1
            self._rejections += fault.kind in (FaultKind.REJECTED, FaultKind.BLIND)
            if fault.kind is FaultKind.FATAL:
                self.stop(fault.message)
            elif self._needs_trial and make_trial:
                self._trial = self._trial or asyncio.create_task(self._go_on_or_stop(make_trial(), fault))
                await asyncio.shield(self._trial)
            return None
        finally:
            self._calling.remove(task)

    @property
    def _needs_trial(self) -> bool:
        most_rejections = REJECTIONS_IF_IT_HAS_WORKED if self._has_worked else REJECTIONS
        return self._rejections >= most_rejections or self._given_up >= REQUESTS_GIVEN_UP

    async def _go_on_or_stop(self, trial: Request, last_fault: Fault) -> None:
        """Stop the judge only if a harmless request fails too. Otherwise a few bad rows would stop every run."""
        try:
            transport = await self._transport()
            # It cannot wait for money, since the calls that hold the rest are waiting for it.
            if hold := self._budget.hold_now(self.endpoint, trial, LimitSearch()):
                await self._send_and_pay(transport, trial, hold)
        except Fault:
            if self._needs_trial:  # unless another call has had a reply meanwhile
                self.stop(last_fault.message)
        finally:
            self._trial = None

    async def _call_with_retries(self, request: Request, task: asyncio.Task[Any]) -> Reply:
        search = LimitSearch()
        # The first try is made without tenacity, which costs as much CPU as a direct call does.
        try:
            return await self._try_for_whole_reply(request, search, task)
        except Fault as first_fault:
            async for attempt in retrying(self.endpoint.retries):
                with attempt:
                    if attempt.retry_state.attempt_number == 1:
                        raise first_fault
                    return await self._try_for_whole_reply(request, search, task)
            raise

    async def _try_for_whole_reply(self, request: Request, search: LimitSearch, task: asyncio.Task[Any]) -> Reply:
        """Send the request, and again with another limit if the budget's reply limit cut it or was refused."""
        transport = await self._transport()
        while True:
            hold, started = await self._wait_for_money_and_turn(request, search)
            answer = await self._try_once(transport, request, hold, started, task)
            if not search.needs_another_try(self.endpoint, hold.reply_limit, answer):
                return reply_or_raise(answer)
            if self._tally.stopped:
                raise Fault(FaultKind.FATAL, self._tally.stopped)

    async def _wait_for_money_and_turn(self, request: Request, search: LimitSearch) -> tuple[Hold, float]:
        while True:
            hold = await self._budget.hold(self.endpoint, request, search) if self._budget.is_set else NO_HOLD
            try:
                started = await self._wait_for_turn(request)
            except asyncio.CancelledError:
                self._budget.release(self.endpoint, hold)
                raise
            if not self._budget.is_outdated(self.endpoint, hold):
                return hold, started
            self._throttle.pass_on()
            self._budget.release(self.endpoint, hold)

    async def _try_once(
        self, transport: Transport, request: Request, hold: Hold, started: float, task: asyncio.Task[Any]
    ) -> Reply | Fault:
        self._in_flight.add(task)
        try:
            reply = await self._send_and_pay(transport, request, hold)
        except Fault as fault:
            self._throttle.release(started, fault)
            return self._fatal_if_never_reached(fault)
        finally:
            self._in_flight.remove(task)
        self._throttle.release(started, None)
        return reply

    async def _wait_for_turn(self, request: Request) -> float:
        started = await self._throttle.acquire(self._tokens_to_reserve(request))
        try:
            if self._trial:
                await asyncio.shield(self._trial)
        except asyncio.CancelledError:
            self._throttle.pass_on()
            raise
        return started

    async def _send_and_pay(self, transport: Transport, request: Request, hold: Hold) -> Reply:
        try:
            reply = await self._send(transport, request._replace(reply_limit=hold.reply_limit))
        except BaseException as error:
            self._budget.settle(self.endpoint, hold, error if isinstance(error, Fault) else None)
            raise
        self._has_worked = True
        self._reset_failure_counts()
        reply = ready_to_store(reply, self.endpoint, request.chars, request.items)
        self._tally.charge(reply)
        self._budget.settle(self.endpoint, hold, reply)
        return reply

    async def _transport(self) -> Transport:
        if self._opening is None:
            self._opening = asyncio.create_task(load_in_thread(self._connect))
        if self._opening.done():
            return self._opening.result()
        return await asyncio.shield(self._opening)

    async def _send(self, transport: Transport, request: Request) -> Reply:
        try:
            async with asyncio.timeout(self.endpoint.timeout):
                return await transport.send(request)
        except TimeoutError:
            message = (
                f"No whole answer came within {self.endpoint.timeout:g} s. Raise `timeout`, or lower `concurrency`."
            )
            raise Fault(FaultKind.TIMEOUT, message) from None

    def _tokens_to_reserve(self, request: Request) -> float:
        if not self._throttle.counts_tokens:
            return 0.0
        prompt_tokens, reply_tokens = self.endpoint.expected_tokens(request)
        mean_so_far = (self._tally.prompt_tokens + self._tally.reply_tokens) / max(self._tally.calls, 1)
        return max(mean_so_far, prompt_tokens + (self.endpoint.token_limit or reply_tokens))

    def _fatal_if_never_reached(self, fault: Fault) -> Fault:
        """Give up early on a server that has never answered. One that has answered may be restarting."""
        self._refused_connections += fault.kind is FaultKind.UNREACHABLE
        never_there = self._refused_connections >= REFUSED_CONNECTIONS and not self._tally.calls
        return Fault(FaultKind.FATAL, fault.message) if self.stopped or never_there else fault
