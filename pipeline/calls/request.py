"""What is sent to a model and what comes back, on any transport."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from pipeline.core.images import NO_IMAGES, Images
from pipeline.core.labels import Reason
from pipeline.core.row import Turn

CHARS_PER_TOKEN = 4
LOWEST_LOGPROB, LOGPROB_DIGITS = -9999.0, 6
UNBILLED_STATUSES = (400, 409, 413, 425, 503, 529)  # statuses of requests that no model has seen

STORED_REASONS = (Reason.FILTERED, Reason.TOO_LONG, Reason.EMPTY, Reason.TRUNCATED, Reason.UNPARSED)
"""Why a stored reply may leave its row unlabelled."""


class Request(NamedTuple):
    messages: Sequence[Turn]
    items: int = 1  # how many rows it asks about
    reply_limit: int | None = None  # the most tokens that the budget allows its reply, in place of the judge's own
    prefix: str = ""  # how the first message starts whatever the row, which a provider can cache
    images: Images = NO_IMAGES  # those whose marks are in the messages

    def as_text(self) -> str:
        if len(self.messages) == 1:
            return self.messages[0]["content"]
        return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in self.messages)

    @property
    def chars(self) -> int:
        return sum(len(message["content"]) for message in self.messages)


class Token(NamedTuple):
    """One token of a reply, with its natural log probability."""

    text: str
    logprob: float
    alternatives: tuple[tuple[str, float], ...]  # the likeliest tokens at its place, usually with itself among them

    @classmethod
    def of(cls, text: str, logprob: float | None, alternatives: Iterable[Sequence[Any]]) -> "Token":
        return cls(
            text, _finite(logprob), tuple((other, _finite(other_logprob)) for other, other_logprob in alternatives)
        )


def _finite(logprob: float | None) -> float:
    """JSON has no minus infinity, so servers write null or a huge number for it."""
    return LOWEST_LOGPROB if logprob is None else round(max(float(logprob), LOWEST_LOGPROB), LOGPROB_DIGITS)


class Reply(NamedTuple):
    """A model's answer, or a failure that would recur. Both are stored. `ending` says why it may hold no verdict."""

    text: str = ""
    ending: Reason | None = None
    served: str | None = None  # the model that the provider says answered
    sent: str = "{}"  # the request's settings, as JSON
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    cost: float | None = None
    chars: int = 0  # of the prompt
    items: int = 1
    reasoning: str | None = None  # what the model thought before its text, where the provider shows it
    # Empty unless the provider gave them. They may cover more than the text, such as reasoning or a code fence.
    logprobs: tuple[Token, ...] = ()
    is_over_rate_limit: bool = False  # too long for the account's tokens a minute, not for the model; never stored

    @property
    def ended_early(self) -> bool:
        """Whether it was filtered, cut off or empty, or the prompt was too long."""
        return self.ending is not None


class FaultKind(StrEnum):
    TRANSIENT = "transient"  # such as a server error; a later try may succeed
    THROTTLED = "throttled"
    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"
    REJECTED = "rejected"  # this request is refused, and others may be too
    BLIND = "blind"  # the model takes no images
    FATAL = "fatal"  # no request of this judge can succeed


class Fault(Exception):
    """A call that gave no reply. It is never stored."""

    def __init__(
        self, kind: FaultKind, message: str, retry_after: float | None = None, status: int | None = None
    ) -> None:
        super().__init__(kind, message, retry_after, status)
        self.kind, self.message, self.retry_after = kind, message, retry_after
        self.status = status  # of the HTTP response that reported a transient fault

    @property
    def may_be_billed(self) -> bool:
        """Whether the model may have processed the request, so that the provider may charge for it."""
        return self.kind in (FaultKind.TRANSIENT, FaultKind.TIMEOUT) and self.status not in UNBILLED_STATUSES

    @property
    def is_retryable(self) -> bool:
        return self.kind not in (FaultKind.REJECTED, FaultKind.BLIND, FaultKind.FATAL)

    @property
    def refuses_logprobs(self) -> bool:
        return not self.is_retryable and bool(re.search("log.?prob", self.message, re.I))


class NotFound(Fault):
    """The provider no longer has a batch job, or its file."""


def reply_or_raise(answer: Reply | Fault) -> Reply:
    if isinstance(answer, Fault):
        raise answer
    return answer


class Transport(Protocol):
    """Carries requests to one endpoint. `send` raises a `Fault` where no reply comes."""

    async def send(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...
