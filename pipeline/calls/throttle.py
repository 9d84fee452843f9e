"""One model's rate limit: how many calls may be in flight, and how soon the next may start."""

import asyncio
import math
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from pipeline.calls.request import Fault, FaultKind

FIRST_CALLS = 4  # a wrong key or parameter shows after these few
STATED_SHARE = 0.985  # of a stated limit, leaving room for jitter
OVERSLEEP_SECONDS = 0.01

LEARNED_SHARE = 0.98  # of the inferred limit
STILL_TOO_FAST = 0.92  # the further cut where a learned pace is refused at once
# A learned pace creeps up to find the limit again: fast at first, as the first figure may be only a burst's size,
# and slowest where each refusal costs a pause.
FIRST_DOUBLING_SECONDS, DOUBLING_SECONDS, DOUBLING_SECONDS_WITH_PAUSES = 1.25, 30.0, 240.0
# A refusal shows a limit if it ends a long run of accepted calls, or is one of many. A stray refusal does not.
CLEAN_RUN = 30
MANY_REFUSALS, RECENT_CALLS = 8, 16
LONG_PAUSE_SECONDS = 2  # a longer pause shows that the provider counts calls over a long window, such as a minute
MOST_STARTS_KEPT = 50_000
LATENCY_WEIGHT = 1 / 8  # of the newest call in the running mean
FLOOR_SHARE, FLOOR_DECAY = 0.5, 0.95  # of the rate at a limit, and what each stray refusal leaves of that floor
SAME_COUNT = 0.1  # two windows' counts that differ by no more than this share confirm each other
DEEPEST_BLIND_CUT = 0.8  # the least share of the pace that is kept where a count cannot be trusted


class Pace(NamedTuple):
    """The limits that the user stated."""

    concurrency: int
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None


class Throttle:
    """Allows few calls in flight at first, one more with each reply, and half as many after a timeout."""

    def __init__(self, pace: Pace) -> None:
        self._ceiling = math.inf
        self._allowed_in_flight = float(FIRST_CALLS)
        self._grows_slowly_above = math.inf
        self._requests_a_second = math.inf
        self._tokens_a_second = math.inf
        self._learned = LearnedPace()
        self._in_flight = 0
        self._next_start = 0.0
        self._paused_until = 0.0
        self._halved_at = 0.0
        self._waiting: deque[tuple[asyncio.Future[float], float]] = deque()  # each turn, with its tokens
        self._timer: asyncio.TimerHandle | None = None
        self.keep_to(pace)

    def keep_to(self, pace: Pace) -> None:
        """Take on another judge's limits for the same model. The strictest of each holds."""
        self._ceiling = min(self._ceiling, pace.concurrency)
        self._allowed_in_flight = min(self._allowed_in_flight, self._ceiling)
        if pace.requests_per_minute:
            self._requests_a_second = min(self._requests_a_second, pace.requests_per_minute / 60 * STATED_SHARE)
        if pace.tokens_per_minute:
            self._tokens_a_second = min(self._tokens_a_second, pace.tokens_per_minute / 60 * STATED_SHARE)

    @property
    def counts_tokens(self) -> bool:
        return self._tokens_a_second < math.inf

    async def acquire(self, tokens: float) -> float:
        """Wait for a turn. The start time that comes back goes to `release`."""
        turn: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        self._waiting.append((turn, tokens))
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # its turn had just come
                self.pass_on()
            raise

    def pass_on(self) -> None:
        """Give up a turn that was not used."""
        self._in_flight -= 1
        self._admit()

    def _admit(self) -> None:
        """Start as many waiting calls as the limits allow."""
        while self._waiting and self._in_flight < int(self._allowed_in_flight):
            now = monotonic()
            wait = max(self._next_start, self._paused_until) - now
            if wait > 0:
                self._timer = self._timer or asyncio.get_running_loop().call_later(wait, self._wake)
                return
            turn, tokens = self._waiting.popleft()
            if not turn.cancelled():
                self._start(now, tokens)
                turn.set_result(now)

    def _wake(self) -> None:
        self._timer = None
        self._admit()

    def _start(self, now: float, tokens: float) -> None:
        rate = min(self._requests_a_second, self._learned.current(now))
        gap = max(1 / rate, tokens / self._tokens_a_second)
        # Sleeps overshoot, so count from when this call was due, unless that is long past.
        self._next_start = max(self._next_start, now - OVERSLEEP_SECONDS) + gap
        self._in_flight += 1
        self._learned.started(now)

    def release(self, started: float, fault: Fault | None) -> None:
        now = monotonic()
        self._in_flight -= 1
        if fault is None:
            self._learned.accepted(now - started)
            step = 1 if self._allowed_in_flight < self._grows_slowly_above else 1 / self._allowed_in_flight
            self._allowed_in_flight = min(self._ceiling, self._allowed_in_flight + step)
        elif fault.kind is FaultKind.THROTTLED:
            self._paused_until = max(self._paused_until, self._learned.refused(started, now, fault.retry_after))
        elif fault.retry_after:
            self._paused_until = max(self._paused_until, now + fault.retry_after)
        elif fault.kind is FaultKind.TIMEOUT and started > self._halved_at:
            self._allowed_in_flight = max(1.0, self._allowed_in_flight / 2)
            self._grows_slowly_above = self._allowed_in_flight
            self._halved_at = now
        self._admit()


class LearnedPace:
    """Infers a rate limit that the provider did not state, from the calls that it accepted before it refused one."""

    def __init__(self) -> None:
        self.rate = math.inf  # calls a second
        self._starts: deque[float] = deque(maxlen=MOST_STARTS_KEPT)  # of the calls that were not refused
        self._recent_refusals: deque[bool] = deque(maxlen=RECENT_CALLS)
        self._clean_run = 0
        self._latency = 0.0  # a running mean
        self._floor = 0.0  # stray refusals cannot push the rate below this
        self._cuts = 0
        self._cut_at = -math.inf
        self._count_at_cut = 0  # the calls accepted in the window before the last cut
        self._resumed_at = monotonic()
        self._doubling_seconds = FIRST_DOUBLING_SECONDS

    def current(self, now: float) -> float:
        """Return the pace. It grows with the cube of time, as in TCP's CUBIC, so it stays near the limit for long."""
        elapsed = max(0.0, now - self._resumed_at)
        return self.rate * (1 + (elapsed / self._doubling_seconds) ** 3)

    def started(self, now: float) -> None:
        self._starts.append(now)

    def accepted(self, latency: float) -> None:
        self._recent_refusals.append(False)
        self._clean_run += 1
        self._latency += LATENCY_WEIGHT * (latency - self._latency)

    def refused(self, started: float, now: float, retry_after: float | None) -> float:
        """Slow down if this looks like a limit, and return the time at which calls may go on."""
        with suppress(ValueError):
            self._starts.remove(started)
        self._recent_refusals.append(True)
        looks_like_a_limit = self._clean_run >= CLEAN_RUN or sum(self._recent_refusals) >= MANY_REFUSALS
        self._clean_run = 0
        pause = retry_after or 0.0
        window = max(1.0, self._latency)
        counted_from = now - window
        if pause > LONG_PAUSE_SECONDS:  # the provider's window may reach back to the last pause
            counted_from = min(counted_from, self._resumed_at)
        self._forget_starts_before(counted_from)
        if self._cuts == 1 and started <= self._cut_at:
            # This call was in flight at the first cut, and was counted as accepted.
            self._count_at_cut -= 1
            self.rate = max(self.rate * self._count_at_cut / (self._count_at_cut + 1), 1 / window)
        just_cut = now - self._cut_at < window
        is_stray = not looks_like_a_limit and not self._cuts  # once a limit is known, every refusal counts
        if just_cut or is_stray or not self._starts:
            return now + pause
        self._cut(now, pause, window, looks_like_a_limit)
        if retry_after is None:  # wait until the oldest call has left the window
            self._resumed_at = max(now, self._starts[0] + window)
        else:
            self._resumed_at = now + pause
        return self._resumed_at

    def _forget_starts_before(self, moment: float) -> None:
        while self._starts and self._starts[0] < moment:
            self._starts.popleft()

    def _cut(self, now: float, pause: float, window: float, looks_like_a_limit: bool) -> None:
        pace = self.current(now)
        rate = self._accepted_rate(now, pause, window)
        if self._cuts > 1 and now - self._resumed_at < 2 * window:
            rate *= STILL_TOO_FAST  # a count that spans two of the provider's windows overstates its limit
        elif self._cuts:
            is_past_first_guess = self._doubling_seconds != FIRST_DOUBLING_SECONDS
            self._doubling_seconds = DOUBLING_SECONDS_WITH_PAUSES if pause and is_past_first_guess else DOUBLING_SECONDS
        self._floor = FLOOR_SHARE * rate if looks_like_a_limit else FLOOR_DECAY * self._floor
        self.rate = LEARNED_SHARE * max(min(rate, pace), self._floor)
        self._cuts += 1
        self._cut_at = now
        self._count_at_cut = len(self._starts)

    def _accepted_rate(self, now: float, pause: float, window: float) -> float:
        count = len(self._starts)
        if pause > LONG_PAUSE_SECONDS:
            return count / (now - self._starts[0] + pause)
        resumed_recently = self._cuts and now - self._resumed_at < window
        if resumed_recently and abs(count - self._count_at_cut) > SAME_COUNT * count:
            return max(count / window, DEEPEST_BLIND_CUT * self.current(now))
        return count / window
