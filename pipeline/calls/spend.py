"""What each judge has spent."""

from dataclasses import dataclass, field

from pipeline.calls.endpoints.base import Endpoint
from pipeline.calls.request import CHARS_PER_TOKEN, Reply
from pipeline.calls.secrets import reply_without_secrets
from pipeline.core.labels import Reason


@dataclass
class Ledger:
    """The calls that one judge has made in this run."""

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    spent: float | None = 0.0  # None where a price is unknown
    stopped: str | None = None  # why it makes no more calls
    last_fault: str | None = None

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
