"""What is asked of a session, and what comes back."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.calls.caller import Caller
from pipeline.calls.endpoint import Endpoint
from pipeline.calls.request import Reply, Request
from pipeline.calls.spend import Usage
from pipeline.calls.store import Store, Stored, identity_in, keys_of, second_ask_key
from pipeline.core.arrays import Ints, Mask
from pipeline.core.labels import Label, Labels, LabelsBuilder, Outcome, Reason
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


# MERGED: One pass over a job's rows: take what the store has, and ask for the rest, a bounded number at a time.
# MERGED:
# MERGED: A row is asked about at most twice. The second ask is owed where the first reply could not be read.


MAX_WAITING_TWINS = 1000
LOT_SIZE = 64

Claims = dict[bytes, asyncio.Future[None] | None]
"""The keys that are being asked for, so that identical requests are sent once."""

Defer = Callable[[Request, list[bytes]], None]
"""Takes a request that is not sent now, with the keys of its rows."""


class SetAside(NamedTuple):
    """The stored replies that do not count."""

    up_to: int  # all up to this id, after a refresh
    reasons: Collection[Reason]  # and those that leave a row unlabelled for one of these,
    from_earlier_runs: int  # up to this id


@dataclass(slots=True)
class _Work:
    """One repeat of one row, until it has an outcome."""

    position: int
    repeat: int
    row: Row
    request: Request  # for this row alone
    first_key: bytes
    again: bool = False  # it is owed a second ask
    alone: bool = False  # and that ask must be a call of its own
    first_reply_counted: bool = False
    awaits_other_run: bool = False  # which is asking for the same request

    @property
    def key(self) -> bytes:
        return second_ask_key(self.first_key) if self.again else self.first_key


class Asker:
    """Makes one pass.

    Args:
        job: What to ask.
        store: Where replies are looked up and kept.
        set_aside: The stored replies that are to be asked for again.
        via: The caller that sends the missing requests, or a function that takes them instead.
        claims: Shared with the other passes that run at the same time.
        advance: Called once for each row and repeat that gets an outcome.
    """

    def __init__(
        self,
        job: Job,
        store: Store,
        set_aside: SetAside,
        via: Caller | Defer,
        claims: Claims,
        advance: Callable[[], None],
    ) -> None:
        self._job = job
        self._question = job.question
        self._store = store
        self._set_aside = set_aside
        self._via = via
        self._claims = claims
        self._advance = advance

        shape = (job.question.repeats, len(job.wanted))
        self._labels = LabelsBuilder(job.question.names, len(job.wanted), Reason.NOT_ASKED, job.question.repeats)
        self._labels.set_all(job.wanted, Reason.FAILED)  # until a reply is in hand
        self._reply_ids = np.zeros(shape, np.int64)
        self._numbers = np.zeros(shape, np.int16)
        self._usage = Usage()
        self._unreadable = UnreadableWatch(job.max_unreadable)

        self._filling: dict[tuple[int, bool], list[_Work]] = {}  # part-filled requests, by repeat and by ask
        self._twins: list[_Work] = []  # work that waits for an identical request to come back
        self._room = asyncio.Semaphore(job.question.endpoint.pace.concurrency)
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> Answers:
        async with self._tasks:
            for lot in self._lots():
                await asyncio.sleep(0)  # a long run of stored replies must not starve other judges' calls
                found = self._store.find_all([work.first_key for work in lot], self._set_aside.up_to)
                unsettled = [work for work in lot if not self._settle_with(work, found.get(work.first_key))]
                for work in unsettled:
                    await self._queue(work)
                if len(self._twins) >= MAX_WAITING_TWINS:
                    await self._flush()
            await self._flush()
        return Answers(self._labels.build(), self._reply_ids, self._numbers, self._usage, self._unreadable.examples)

    def _lots(self) -> Iterator[list[_Work]]:
        """Yield the work in lots, each of which is looked up in one query."""
        question = self._question
        identity, repeats = identity_in(self._store, question.endpoint), question.repeats
        lot: list[_Work] = []
        for position, row in self._job.read_rows(self._job.wanted):
            request = question.request([row])
            for repeat, key in enumerate(keys_of(identity, request, repeats)):
                lot.append(_Work(position, repeat, row, request, key))
            if len(lot) >= LOT_SIZE:
                yield lot
                lot = []
        yield lot

    def _settle_from_store(self, work: _Work) -> bool:
        return self._settle_with(work, self._store.find(work.first_key, self._set_aside.up_to))

    def _settle_with(self, work: _Work, first: Stored | None) -> bool:
        """Return whether stored replies settle the work. If not, it is left marked with the ask that is owed."""
        work.again = False
        if first is None:
            return False
        final, reading = first, self._question.read(first.reply, first.number, work.row)
        if not isinstance(reading.outcome, Label) and self._was_owed_second_ask(first, reading, work.key):
            second = self._store.find(second_ask_key(work.first_key), after=first.id)
            if second is None:
                work.again, work.alone = True, first.reply.ending is not None
                self._count_first_reply(work, first.reply)
                return False
            final, reading = second, self._question.read(second.reply, second.number, work.row)
        if reading.outcome in self._set_aside.reasons and final.id <= self._set_aside.from_earlier_runs:
            return False
        self._count_first_reply(work, first.reply)
        if final is not first:
            self._usage.count(final.reply)
        self._settle(work, reading, final.reply, final.id, final.number)
        return True

    def _count_first_reply(self, work: _Work, reply: Reply) -> None:
        if not work.first_reply_counted:
            work.first_reply_counted = True
            self._usage.count(reply)

    def _was_owed_second_ask(self, stored: Stored, reading: Reading, key: bytes) -> bool:
        """The first reading of a reply decides this for good, so that a change of the reader causes no calls."""
        if stored.unreadable is not None:
            return bool(stored.unreadable)
        owed = self._owes_second_ask(reading, stored.reply)
        self._store.note_reading(key, stored.id, owed)
        return owed

    def _owes_second_ask(self, reading: Reading, reply: Reply) -> bool:
        if not self._question.asks_twice or isinstance(reading.outcome, Label):
            return False
        # One row can get a whole numbered request filtered or cut off, so there any failure earns another try.
        return reading.outcome is Reason.UNPARSED or reply.items > 1

    def _settle(self, work: _Work, reading: Reading, reply: Reply, reply_id: int, number: int) -> None:
        self._unreadable.note(reading.outcome, reply)
        self._labels.set(work.position, reading.outcome, work.repeat, reading.caveats)
        self._reply_ids[work.repeat, work.position] = reply_id
        self._numbers[work.repeat, work.position] = number
        self._advance()

    async def _queue(self, work: _Work) -> None:
        """Add the work to a request, and send that request once it is full."""
        is_claimed = self._claim(work)
        # Looked up after the claim, since this run or another may have stored the reply in the meantime.
        if self._settle_from_store(work):
            if is_claimed:
                self._unclaim(work)
            return
        if not is_claimed:
            if isinstance(self._via, Caller) and not self._via.stopped:
                self._twins.append(work)
            return
        if work.alone:
            await self._launch([work])
            return
        slot = (work.repeat, work.again)
        self._filling.setdefault(slot, []).append(work)
        if len(self._filling[slot]) == self._question.endpoint.items_per_call:
            await self._launch(self._filling.pop(slot))

    def _claim(self, work: _Work) -> bool:
        """The first key stands for both asks, so that a twin never starts a second ask of its own."""
        claimed_already = work.first_key in self._claims
        if not isinstance(self._via, Caller):
            self._claims.setdefault(work.first_key, None)  # nothing is sent, so there is nothing to wait for
            return not claimed_already
        if self._unreadable.should_stop:
            self._via.stop(STOPPED)
        if self._via.stopped or claimed_already:
            return False
        if not self._via.locks.take(work.first_key):
            work.awaits_other_run = True
            return False
        self._claims[work.first_key] = asyncio.get_running_loop().create_future()
        return True

    def _unclaim(self, work: _Work) -> None:
        claim = self._claims.pop(work.first_key)
        if claim and isinstance(self._via, Caller):
            self._via.locks.release(work.first_key)
            claim.set_result(None)

    async def _flush(self) -> None:
        """Send the part-filled requests, then settle the work that waited on an identical request."""
        while self._filling or self._twins:
            while self._filling:
                _, group = self._filling.popitem()
                await self._launch(group)
            twins, self._twins = self._twins, []
            for claim in {self._claims.get(work.first_key) for work in twins}:
                if claim:
                    await asyncio.shield(claim)
            if isinstance(self._via, Caller) and any(work.awaits_other_run for work in twins):
                await self._via.locks.pause()
            for work in twins:
                work.awaits_other_run = False
                await self._queue(work)

    def _request(self, group: list[_Work]) -> Request:
        if len(group) == 1 and not group[0].again:
            return group[0].request
        return self._question.request([work.row for work in group], group[0].again)

    async def _launch(self, group: list[_Work]) -> None:
        if not isinstance(self._via, Caller):
            self._via(self._request(group), [work.key for work in group])
            return
        await self._room.acquire()
        task = self._tasks.create_task(self._ask(self._via, group))
        task.add_done_callback(lambda _: self._release(group))

    def _release(self, group: list[_Work]) -> None:
        self._room.release()
        for work in group:
            self._unclaim(work)

    async def _ask(self, caller: Caller, group: list[_Work]) -> None:
        reply = await caller.call(self._request(group), lambda: self._question.request([trial_row(group[0].row)]))
        if reply is None:
            return
        unread = self._keep(reply, group)
        if reply.ending:
            for work in unread:
                await self._ask(caller, [work])
        elif unread:
            await self._ask(caller, unread)

    def _keep(self, reply: Reply, group: list[_Work]) -> list[_Work]:
        """Store a new reply and settle its rows. Return the work that is owed a second ask."""
        readings = [self._question.read(reply, number, work.row) for number, work in enumerate(group, 1)]
        owed = [
            not work.again and self._owes_second_ask(reading, reply)
            for work, reading in zip(group, readings, strict=True)
        ]
        reply_id = self._store.add_reply(reply, [work.key for work in group], owed)
        unread = []
        for place, work in enumerate(group):
            self._usage.count(reply)
            if owed[place]:
                work.again = True
                unread.append(work)
            else:
                self._settle(work, readings[place], reply, reply_id, number=place + 1)
        return unread


MIN_REPLIES = 20
EXAMPLES = 3
STOPPED = "Most of its replies cannot be read."


class UnreadableWatch:
    def __init__(self, max_share: float) -> None:
        self._max_share = max_share
        self._rows = 0
        self._unreadable = 0
        self._examples: list[str] = []

    def note(self, outcome: Outcome, reply: Reply) -> None:
        self._rows += 1
        if outcome is Reason.UNPARSED:
            self._unreadable += 1
            if len(self._examples) < EXAMPLES and reply.text not in self._examples:
                self._examples.append(reply.text)

    @property
    def too_many(self) -> bool:
        return self._unreadable > self._max_share * self._rows

    @property
    def should_stop(self) -> bool:
        return self._rows >= MIN_REPLIES and self.too_many

    @property
    def examples(self) -> list[str]:
        return self._examples if self.too_many else []
