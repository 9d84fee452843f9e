"""What each judge has spent, and the budget that all of them share."""

import asyncio
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.calls.endpoints.base import Endpoint
from pipeline.calls.request import CHARS_PER_TOKEN, Reply, Request
from pipeline.calls.secrets import reply_without_secrets
from pipeline.core.labels import Reason

BUDGET_REACHED = "`budget_usd` is reached. Run again to spend as much again, or raise it."
# How far the tokens of a call may exceed the guess at them.
PROMPT_MARGIN, REPLY_MARGIN = 1.5, 4
FIRST_CALL_SHARE = 0.1  # of the budget, held for a judge's first call


@dataclass
class Ledger:
    """The calls that one judge has made in this run."""

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    spent: float | None = 0.0  # None where a price is unknown
    dearest: float = 0.0  # the cost of its dearest call
    stopped: str | None = None  # why it makes no more calls
    last_fault: str | None = None

    def most_it_may_cost(self, endpoint: Endpoint, request: Request) -> float:
        if endpoint.price is None:
            return self.dearest
        prompt_tokens, reply_tokens = endpoint.expected_tokens(request)
        guess = endpoint.price.of(PROMPT_MARGIN * prompt_tokens, endpoint.token_limit or REPLY_MARGIN * reply_tokens)
        return max(self.dearest, guess)

    def charge(self, reply: Reply) -> None:
        self.calls += 1
        self.prompt_tokens += reply.prompt_tokens or 0
        self.reply_tokens += reply.reply_tokens or 0
        self.spent = add_cost(self.spent, reply.cost)
        self.dearest = max(self.dearest, reply.cost or 0)


@dataclass
class Usage:
    """The replies that a judge's labels rest on, whether they are new or were stored."""

    cost: float | None = 0.0
    served: set[str] = field(default_factory=set)  # the models that the provider says answered
    sent: set[str] = field(default_factory=set)  # the settings that went over the wire, as JSON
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


def completed(reply: Reply, endpoint: Endpoint, chars: int, items: int) -> Reply:
    """Give a new reply the size of its request, and its cost. A stated price comes before the provider's."""
    cost = reply.cost
    if endpoint.price and (cost is None or endpoint.stated_price):
        prompt_tokens: float | None = reply.prompt_tokens
        if prompt_tokens is None:
            # An error that is stored, such as a filter's, has no text and is not billed.
            prompt_tokens = chars / CHARS_PER_TOKEN if reply.text else 0
        cost = endpoint.price.of(prompt_tokens, reply.reply_tokens or len(reply.text) / CHARS_PER_TOKEN)
    return reply_without_secrets(reply, endpoint.secrets)._replace(cost=cost, chars=chars, items=items)


class Hold(NamedTuple):
    judge: str
    amount: float


class Budget:
    """A call holds its likely cost while in flight, so that the calls together cannot overshoot."""

    def __init__(self, limit: float | None) -> None:
        self.left = math.inf if limit is None else limit
        self.is_set = limit is not None
        self._holds: list[Hold] = []
        self._settled: asyncio.Event | None = None

    async def hold(self, endpoint: Endpoint, ledger: Ledger, request: Request) -> Hold | None:
        """Wait until the budget covers this call. None means that it cannot, even once all others have come back."""
        while True:
            amount = ledger.most_it_may_cost(endpoint, request)
            # Until one reply has shown what a judge's calls really cost, it sends one at a time, with room to spare.
            is_first = amount > 0 and ledger.calls == 0
            awaits_first = is_first and any(hold.judge == endpoint.judge for hold in self._holds)
            fits = amount == 0 or amount + sum(hold.amount for hold in self._holds) <= self.left
            if fits and not awaits_first:
                hold = Hold(endpoint.judge, max(amount, FIRST_CALL_SHARE * self.left) if is_first else amount)
                self._holds.append(hold)
                return hold
            if not self._holds:
                return None
            self._settled = self._settled or asyncio.Event()
            await self._settled.wait()

    def settle(self, hold: Hold, cost: float) -> None:
        self.left -= cost
        self._holds.remove(hold)
        if self._settled:
            self._settled.set()
            self._settled = None
