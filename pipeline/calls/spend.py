"""What calls cost, and the budget that limits it.

Under `budget_usd`, each call first reserves the most that it can cost (a *hold*), and is sent only while the budget
covers all the holds. A prompt has no more tokens than bytes. A reply has no such bound, so the call is sent with a
reply limit that its hold pays for. That limit is no part of the store's key. A reply that the limit cuts short is paid
for, dropped, and asked for again with a higher limit, so that a budget changes no label.
"""

import asyncio
import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.calls.endpoint import Endpoint, reply_without_secrets
from pipeline.calls.request import CHARS_PER_TOKEN, Fault, FaultKind, Reply, Request
from pipeline.core.labels import Reason

SMALLEST_LIMIT = 16  # OpenAI's Responses API takes no lower one
AMPLE_LIMIT = 8192
RECENT_REPLIES = 32
FIRST_CALL_SHARE = 0.1  # of the budget, since nothing yet shows how long a judge's replies are
LIMIT_GROWTH, LIMIT_SHRINKAGE = 4, 32  # the factors for the next try, after a cut reply and after a refusal
NEARLY_REFUSED = 0.9  # a limit at this share of a refused one leaves no higher one worth paying for

_LIMIT_TOO_HIGH = re.compile(r"request too large|max\w*tokens.{0,80}(too large|exceed|at most|less than|[<>])", re.I)


@dataclass
class Tally:
    """The calls that one judge has made in this run."""

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    spent: float | None = 0.0  # None where a price is unknown
    stopped: str | None = None  # why it makes no more calls
    last_fault: str | None = None
    refuses_images: bool = False

    def charge(self, reply: Reply) -> None:
        self.calls += 1
        self.prompt_tokens += reply.prompt_tokens or 0
        self.reply_tokens += reply.reply_tokens or 0
        self.spent = add_cost(self.spent, reply.cost)


@dataclass
class Usage:
    """The replies that a judge's labels rest on, whether they are new or were stored."""

    cost: float | None = 0.0
    served: set[str] = field(default_factory=set)  # the models that the provider says answered
    sent: set[str] = field(default_factory=set)  # the requests' settings, as JSON
    without_logprobs: int = 0  # rows whose reply has text and no log probabilities
    only_reasoning: int = 0  # rows whose reply ended with all its words in the reasoning

    def count(self, reply: Reply) -> None:
        """Count one row's share of a reply."""
        self.cost = add_cost(self.cost, None if reply.cost is None else reply.cost / reply.items)
        if reply.text:
            self.sent.add(reply.sent)
            if not reply.logprobs:
                self.without_logprobs += 1
        elif reply.reasoning and reply.ending is Reason.EMPTY:
            self.only_reasoning += 1
        if reply.served:
            self.served.add(reply.served)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            add_cost(self.cost, other.cost),
            self.served | other.served,
            self.sent | other.sent,
            self.without_logprobs + other.without_logprobs,
            self.only_reasoning + other.only_reasoning,
        )


def add_cost(first: float | None, second: float | None) -> float | None:
    """A sum with an unknown part is unknown."""
    return None if first is None or second is None else first + second


def ready_to_store(reply: Reply, endpoint: Endpoint, chars: int, items: int) -> Reply:
    """Redact a new reply, and add its request's size and its cost. A stated price overrides the provider's."""
    cost = reply.cost
    if endpoint.price and (cost is None or endpoint.stated_price):
        prompt_tokens: float | None = reply.prompt_tokens
        if prompt_tokens is None:
            # An error that is stored, such as a filter's, has no text and is not billed.
            prompt_tokens = chars / CHARS_PER_TOKEN if reply.text else 0
        cost = endpoint.price.of(prompt_tokens, reply.reply_tokens or len(reply.text) / CHARS_PER_TOKEN)
    return reply_without_secrets(reply, endpoint.secrets)._replace(cost=cost, chars=chars, items=items)


class Hold(NamedTuple):
    usd: float
    reply_limit: int | None = None  # None: the request is sent as the judge's settings have it
    prompt_usd: float = 0.0
    token_usd: float = 0.0  # for each token of the reply
    overrun: float = 0.0  # the part of `usd` that is there because earlier calls cost more than their bound
    cuts_before: int = 0  # how many of the judge's replies had been cut when the limit was chosen


NO_HOLD = Hold(0.0)


@dataclass
class LimitSearch:
    """What one request's earlier tries have shown of the reply limit that it needs."""

    cut_at: int = 0
    refused_at: int | None = None
    refused_for_rate: bool = False  # for the account's tokens a minute, which do not cap a reply that has no limit

    @property
    def needs_no_limit(self) -> bool:
        """Whether the reply was cut at one limit, and the next try must do without any."""
        if not (self.cut_at and self.refused_at):
            return False
        return not self.refused_for_rate or self.cut_at >= NEARLY_REFUSED * self.refused_at

    @property
    def highest_to_try(self) -> float:
        if not self.refused_at:
            return math.inf
        if self.cut_at:
            return (self.cut_at + self.refused_at + 1) // 2
        return max(SMALLEST_LIMIT, self.refused_at // LIMIT_SHRINKAGE)

    def needs_another_try(self, endpoint: Endpoint, limit: int | None, answer: Reply | Fault) -> bool:
        """Note an answer, and return whether the budget's `limit` caused it to be cut or refused."""
        if limit is None:
            return False
        if isinstance(answer, Reply) and answer.ending is Reason.TRUNCATED:
            # A reply that stopped far short of the limit met another one, such as the end of the model's context.
            if limit >= endpoint.most_reply_tokens or (answer.reply_tokens or limit) < limit / 2:
                return False
            self.cut_at = limit
            return True
        if isinstance(answer, Reply):
            is_refused, is_for_rate = answer.ending is Reason.TOO_LONG, answer.is_over_rate_limit
        else:
            is_refused = bool(_LIMIT_TOO_HIGH.search(answer.message))
            is_for_rate = "request too large" in answer.message.lower()
        if is_refused and limit > SMALLEST_LIMIT and not endpoint.sent_limit:
            self.refused_at, self.refused_for_rate = limit, is_for_rate
            return True
        return False


@dataclass
class _History:
    """What a judge's calls in this run have shown."""

    recent_tokens: deque[int] = field(default_factory=lambda: deque(maxlen=RECENT_REPLIES))  # of its replies
    has_whole_reply: bool = False
    cuts: int = 0
    cuts_in_a_row: int = 0
    holds: int = 0
    concurrency: int = 0
    overrun: float = 0.0  # the most that a call has cost over its bound, as where a server adds a prompt of its own
    keeps_limits_low: bool = False  # high ones use up a rate limit, and the budget where calls are lost

    @property
    def knows_reply_length(self) -> bool:
        """One cut reply may be a stray long one. Two in a row show that the replies have grown."""
        return self.has_whole_reply and self.cuts_in_a_row < 2


class Budget:
    """The money that all the judges of a run share."""

    def __init__(self, limit: float | None) -> None:
        self.is_set = limit is not None
        self._left = math.inf if limit is None else limit
        self._held = 0.0
        self._holds = 0
        self._pauses = 0
        self._lost = 0.0  # counted as spent, for calls that gave no reply
        self._histories: defaultdict[str, _History] = defaultdict(_History)  # by judge
        self._waiting: list[asyncio.Future[None]] = []

    @property
    def is_idle(self) -> bool:
        """Whether no hold is open, so that waiting cannot free any money."""
        return not self._holds and not self._pauses

    def expect(self, endpoint: Endpoint) -> None:
        """Leave room for this judge's calls when other judges' limits are chosen."""
        self._histories[endpoint.judge].concurrency = endpoint.pace.concurrency

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Grant no holds while costs of unknown size come in, as those of an earlier run's batch jobs do."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._wake()

    async def changed(self) -> None:
        self._waiting.append(asyncio.get_running_loop().create_future())
        await self._waiting[-1]

    def _wake(self) -> None:
        waiting, self._waiting = self._waiting, []
        for future in waiting:
            if not future.done():
                future.set_result(None)

    async def hold(self, endpoint: Endpoint, request: Request, search: LimitSearch) -> Hold:
        """Wait until the budget covers a call. Raise a fatal `Fault` if it cannot, even with no other call out."""
        history = self._histories[endpoint.judge]
        while True:
            hold = self._plan(endpoint, request, search)
            # A judge sends one call at a time until a reply has shown how high its limits must be.
            awaits_a_whole_reply = hold.usd and history.holds and not history.knows_reply_length
            if not awaits_a_whole_reply and self._take(endpoint, hold):
                return hold
            if self.is_idle:
                raise Fault(FaultKind.FATAL, self.why_it_stops(endpoint, request, search))
            await self.changed()

    def hold_now(self, endpoint: Endpoint, request: Request, search: LimitSearch, calls: int = 0) -> Hold | None:
        """Hold for a call if the budget covers it without waiting. `calls` is the size of its batch, if any."""
        hold = self._plan(endpoint, request, search, calls)
        return hold if self._take(endpoint, hold) else None

    def is_outdated(self, endpoint: Endpoint, hold: Hold) -> bool:
        """Whether the replies have outgrown this hold's limit since it was chosen."""
        history = self._histories[endpoint.judge]
        return hold.reply_limit is not None and hold.cuts_before < history.cuts and not history.knows_reply_length

    def why_it_stops(self, endpoint: Endpoint, request: Request, search: LimitSearch) -> str:
        usd = self._plan(endpoint, request, search).usd
        lost = f" ${self._lost:.4f} counts as spent, for failed calls that may be billed." if self._lost else ""
        return (
            f"`budget_usd` is reached: the next call could cost ${usd:.4f}, and ${max(self._left, 0):.4f} is left."
            f"{lost} Run again to spend as much again, or raise it."
        )

    def _take(self, endpoint: Endpoint, hold: Hold) -> bool:
        if hold.usd and (self._pauses or self._held + hold.usd > self._left):
            return False
        if hold.usd:
            self._held += hold.usd
            self._holds += 1
            self._histories[endpoint.judge].holds += 1
        return True

    def _plan(self, endpoint: Endpoint, request: Request, search: LimitSearch, calls: int = 0) -> Hold:
        if not self.is_set:
            return NO_HOLD
        history, prompt_tokens = self._histories[endpoint.judge], endpoint.most_prompt_tokens(request)
        price = endpoint.highest_price(prompt_tokens)
        if price is None:
            raise Fault(FaultKind.FATAL, unknown_price(endpoint))
        prompt_usd, token_usd = price.of(prompt_tokens, 0) + history.overrun, price.of(0, endpoint.replies_per_call)
        longest = max(history.recent_tokens, default=endpoint.expected_tokens(request)[1])

        limit = None
        if not token_usd or endpoint.lowest_limit is None:
            tokens = endpoint.most_reply_tokens if endpoint.most_reply_tokens < math.inf else 2 * longest
        elif search.needs_no_limit:
            tokens = _longest_without_a_limit(endpoint, search)
        else:
            fair_share = (self._share(history, calls) - prompt_usd) / token_usd
            # Where no more money is coming, a lower limit must do.
            affordable = (self._left - prompt_usd) / token_usd if self.is_idle else math.inf
            tokens = _reply_limit(endpoint, history, search, longest, fair_share, affordable)
            limit = None if tokens == endpoint.sent_limit else tokens
        return Hold(prompt_usd + tokens * token_usd, limit, prompt_usd, token_usd, history.overrun, history.cuts)

    def _share(self, history: _History, calls: int) -> float:
        """Return what one call may hold. Calls in flight hold about half of what is left, so that none has to wait."""
        if not history.knows_reply_length:
            return FIRST_CALL_SHARE * self._left
        return self._left / (2 * (calls or sum(each.concurrency for each in self._histories.values()) or 1))

    def release(self, endpoint: Endpoint, hold: Hold) -> None:
        """Give back a hold, as for a call that was never sent."""
        if hold.usd:
            self._holds -= 1
            self._histories[endpoint.judge].holds -= 1
            self._held = self._held - hold.usd if self._holds else 0.0
            self._wake()

    def settle(self, endpoint: Endpoint, hold: Hold, answer: Reply | Fault | None) -> None:
        """Replace a hold by what the call cost. Without an answer, as for a dropped call, that is the whole hold."""
        if not self.is_set:
            return
        history = self._histories[endpoint.judge]
        if isinstance(answer, Reply):
            self._charge(history, hold, answer)
        elif answer is None or answer.may_be_billed:
            self._left -= hold.usd
            self._lost += hold.usd
            history.keeps_limits_low = True
        elif answer.kind is FaultKind.THROTTLED or _LIMIT_TOO_HIGH.search(answer.message):
            history.keeps_limits_low = True
        self.release(endpoint, hold)

    def _charge(self, history: _History, hold: Hold, reply: Reply) -> None:
        cost = reply.cost or 0.0
        is_cut = reply.ending is Reason.TRUNCATED and hold.reply_limit is not None
        tokens = reply.reply_tokens or len(f"{reply.text}{reply.reasoning or ''}".encode(errors="replace"))
        if reply.reply_tokens is None and reply.ending is Reason.TRUNCATED and hold.token_usd:
            # Reasoning that is not shown may have used up the whole limit.
            tokens = round((hold.usd - hold.prompt_usd) / hold.token_usd)
        bound = min(hold.usd, hold.prompt_usd + tokens * hold.token_usd)
        if hold.usd:
            bound_without_overrun = bound - hold.overrun
            history.overrun = max(history.overrun, cost - bound_without_overrun)
        if tokens and None in (reply.prompt_tokens, reply.reply_tokens):  # its cost is then only an estimate
            cost = max(cost, bound)
        self._left -= cost
        if tokens:
            history.recent_tokens.append(tokens)
            history.has_whole_reply |= not is_cut
            history.cuts += is_cut
            history.cuts_in_a_row = history.cuts_in_a_row + 1 if is_cut else 0
        history.keeps_limits_low |= reply.ending is Reason.TOO_LONG


def _reply_limit(
    endpoint: Endpoint, history: _History, search: LimitSearch, longest: float, fair_share: float, affordable: float
) -> int:
    """Choose a limit that is unlikely to cut the reply. All is in tokens, and `longest` is of the recent replies."""
    ample = LIMIT_GROWTH * longest if history.keeps_limits_low else max(AMPLE_LIMIT, LIMIT_GROWTH * longest)
    worth_trying = max(longest, 2 * search.cut_at, endpoint.lowest_limit or 0, SMALLEST_LIMIT)
    with_room = max(worth_trying, 2 * longest, LIMIT_GROWTH * search.cut_at)
    wanted = max(with_room, min(fair_share, ample))
    if endpoint.sent_limit and fair_share >= endpoint.sent_limit and not history.keeps_limits_low:
        wanted = endpoint.sent_limit  # the judge's own limit is paid for, so the request stays as it is
    if affordable < math.inf:
        wanted = max(worth_trying, min(wanted, affordable))
    return int(min(wanted, search.highest_to_try, endpoint.most_reply_tokens))


def _longest_without_a_limit(endpoint: Endpoint, search: LimitSearch) -> float:
    assert search.refused_at is not None
    if not search.refused_for_rate:
        return search.refused_at  # the server takes no limit this high, so its own is lower
    if endpoint.most_reply_tokens == math.inf:
        raise Fault(
            FaultKind.REJECTED,
            f"A reply needs over {search.cut_at:,} tokens, and the account's rate limit refuses a higher limit, so "
            f"`budget_usd` cannot bound its cost. Set `params: {{max_tokens: {search.cut_at}}}`, or drop the budget.",
        )
    return endpoint.most_reply_tokens


def unknown_price(endpoint: Endpoint) -> str:
    return (
        f"`budget_usd` needs the price of judge '{endpoint.judge}', which is unknown. Add "
        "`price: {input: X, output: Y}` in US dollars per million tokens."
    )
