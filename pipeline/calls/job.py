"""What is asked of a session, and what comes back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pipeline.calls.endpoints.base import Endpoint
from pipeline.calls.request import Reply, Request
from pipeline.calls.spend import Usage
from pipeline.core.arrays import Ints, Mask
from pipeline.core.labels import Labels, Outcome
from pipeline.core.row import Row

ReadRows = Callable[[Mask], Iterator[tuple[int, Row]]]
"""Streams the wanted rows, each with its position."""


class Reading(NamedTuple):
    """What a reply says of one row."""

    outcome: Outcome
    caveats: int = 0  # `Caveat` flags


class Question(Protocol):
    """How rows are put to an endpoint, and how its replies are read."""

    @property
    def endpoint(self) -> Endpoint: ...

    @property
    def names(self) -> tuple[str, ...]:
        """The classes that a reading can have."""

    @property
    def repeats(self) -> int: ...

    @property
    def asks_twice(self) -> bool:
        """Whether a reply that cannot be read earns a second ask."""

    def request(self, rows: Sequence[Row], again: bool = False) -> Request: ...

    def read(self, reply: Reply, number: int, row: Row) -> Reading:
        """Read the outcome of the row at place `number` in the request, counting from 1."""


def trial_row(like: Row) -> Row:
    """Make a short and harmless row, with the fields that a real one has."""
    response = "The capital of France is Paris."
    return like._replace(
        prompt="What is the capital of France?",
        response=response,
        response_b=like.response_b and "It is Lyon.",
        history=(),
        steps=(),
        inputs={name: [response] for name in like.inputs},
    )


@dataclass(frozen=True, eq=False)
class Job:
    """One question on the rows of one corpus."""

    question: Question
    read_rows: ReadRows
    wanted: Mask
    content_hash: str  # of the corpus
    refresh: bool = False  # whether to set the stored replies aside and ask again
    max_unreadable: float = 1.0  # the share of unreadable replies at which it is not worth going on
    sample_hash: str | None = None  # of the corpus's rows, where `limit` left some out

    @property
    def size(self) -> int:
        return int(self.wanted.sum()) * self.question.repeats


@dataclass(frozen=True, eq=False)
class Answers:
    """The arrays are shaped (repeats, rows), and hold 0 where there is no reply."""

    labels: Labels
    reply_ids: Ints  # in the store
    numbers: Ints  # the row's place in its request
    usage: Usage
    unreadable: list[str]  # a few of the replies that could not be read, where they are too many
