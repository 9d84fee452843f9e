"""A job is one question about the rows of one corpus. `Asker` takes its stored replies, and asks for the rest.

A row is asked about at most twice: the second time only where the first reply could not be read.
"""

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

MAX_WAITING_DUPLICATES = 1000
KEYS_PER_LOOKUP = 64

Claims = dict[bytes, asyncio.Future[None] | None]
"""The keys that are being asked for, so that identical requests are sent once."""

Defer = Callable[[Request, list[bytes]], None]
"""Takes a request that is not sent now, with the keys of its rows."""

MIN_REPLIES_TO_STOP = 20
UNREADABLE_EXAMPLES = 3
STOPPED = "Most of its replies cannot be read."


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
        """Whether a reply that cannot be read is asked for a second time."""

    def request(self, rows: Sequence[Row], again: bool = False) -> Request: ...

    def read(self, reply: Reply, number: int, row: Row) -> Reading:
        """Read the outcome of the row at place `number` in the request, counting from 1."""


def trial_row(like: Row) -> Row:
    """Make a short and harmless row, with the fields that a real one has."""
    response = "The capital of France is Paris."
    return like._replace(
        prompt="What is the capital of France?",
        response=response,
        response_b="It is Lyon." if like.response_b else like.response_b,
        history=(),
        steps=(),
        after=(),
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
    max_unreadable: float = 1.0  # the share of unreadable replies above which the judge is stopped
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


class SetAside(NamedTuple):
    """The stored replies that do not count."""

    up_to: int  # every reply up to this id
    reasons: Collection[Reason]  # `--retry`: an earlier run's replies that leave a row unlabelled for one of these
    last_earlier_id: int  # of the last reply that was stored before this run

    def is_retried(self, reply_id: int, outcome: Outcome) -> bool:
        return outcome in self.reasons and reply_id <= self.last_earlier_id


@dataclass(slots=True)
class _Item:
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
    """Makes one pass over a job's rows, with a bounded number of requests in flight.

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
        self._caller = via if isinstance(via, Caller) else None  # None where nothing is sent
        self._claims = claims
        self._advance = advance

        shape = (job.question.repeats, len(job.wanted))
        self._labels = LabelsBuilder(job.question.names, len(job.wanted), Reason.NOT_ASKED, job.question.repeats)
        self._labels.set_all(job.wanted, Reason.FAILED)  # until a reply is in hand
        self._reply_ids = np.zeros(shape, np.int64)
        self._numbers = np.zeros(shape, np.int16)
        self._usage = Usage()
        self._unreadable = UnreadableWatch(job.max_unreadable)

        self._filling: dict[tuple[int, bool], list[_Item]] = {}  # part-filled requests, by repeat and by ask
        self._duplicates: list[_Item] = []  # items that wait for an identical request to come back
        self._free_slots = asyncio.Semaphore(job.question.endpoint.pace.concurrency)
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> Answers:
        async with self._tasks:
            for chunk in self._chunks():
                await asyncio.sleep(0)  # a long run of stored replies must not starve other judges' calls
                found = self._store.find_all([item.first_key for item in chunk], self._set_aside.up_to)
                unsettled = [item for item in chunk if not self._settle_with(item, found.get(item.first_key))]
                for item in unsettled:
                    await self._queue(item)
                if self._duplicates_take_much_memory():
                    await self._flush()
            await self._flush()
        return Answers(self._labels.build(), self._reply_ids, self._numbers, self._usage, self._unreadable.examples)

    def _duplicates_take_much_memory(self) -> bool:
        return len(self._duplicates) >= MAX_WAITING_DUPLICATES or any(item.row.images for item in self._duplicates)

    def _chunks(self) -> Iterator[list[_Item]]:
        """Yield the items in chunks, each of which is looked up in one query."""
        question = self._question
        identity, repeats = identity_in(self._store, question.endpoint), question.repeats
        chunk: list[_Item] = []
        for position, row in self._job.read_rows(self._job.wanted):
            request = question.request([row])
            for repeat, key in enumerate(keys_of(identity, request, repeats)):
                chunk.append(_Item(position, repeat, row, request, key))
            if len(chunk) >= KEYS_PER_LOOKUP:
                yield chunk
                chunk = []
        yield chunk

    def _settle_from_store(self, item: _Item) -> bool:
        return self._settle_with(item, self._store.find(item.first_key, self._set_aside.up_to))

    def _settle_with(self, item: _Item, first: Stored | None) -> bool:
        """Return whether stored replies give the item its outcome. If not, `again` says which ask is next."""
        item.again = False
        if first is None:
            return False
        final, reading = first, self._question.read(first.reply, first.number, item.row)
        if not isinstance(reading.outcome, Label) and self._was_owed_second_ask(first, reading, item.key):
            second = self._store.find(second_ask_key(item.first_key), after=first.id)
            if second is None:
                item.again = True
                item.alone = first.reply.ended_early
                self._count_first_reply(item, first.reply)
                return False
            final, reading = second, self._question.read(second.reply, second.number, item.row)
        if self._set_aside.is_retried(final.id, reading.outcome):
            return False
        self._count_first_reply(item, first.reply)
        if final is not first:
            self._usage.count(final.reply)
        self._settle(item, reading, final.reply, final.id, final.number)
        return True

    def _count_first_reply(self, item: _Item, reply: Reply) -> None:
        if not item.first_reply_counted:
            item.first_reply_counted = True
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

    def _settle(self, item: _Item, reading: Reading, reply: Reply, reply_id: int, number: int) -> None:
        self._unreadable.note(reading.outcome, reply)
        self._labels.set(item.position, reading.outcome, item.repeat, reading.caveats)
        self._reply_ids[item.repeat, item.position] = reply_id
        self._numbers[item.repeat, item.position] = number
        self._advance()

    async def _queue(self, item: _Item) -> None:
        """Add the item to a request, and send that request once it is full."""
        is_claimed = self._claim(item)
        # Looked up after the claim, since this run or another may have stored the reply in the meantime.
        if self._settle_from_store(item):
            if is_claimed:
                self._unclaim(item)
            return
        if not is_claimed:
            if self._caller and not self._caller.stopped:
                self._duplicates.append(item)
            return
        if item.alone:
            await self._launch([item])
            return
        repeat_and_ask = (item.repeat, item.again)
        group = self._filling.setdefault(repeat_and_ask, [])
        group.append(item)
        if len(group) == self._question.endpoint.items_per_call:
            await self._launch(self._filling.pop(repeat_and_ask))

    def _claim(self, item: _Item) -> bool:
        """The first key stands for both asks, so that a duplicate never starts a second ask of its own."""
        claimed_already = item.first_key in self._claims
        if not self._caller:
            self._claims.setdefault(item.first_key, None)  # nothing is sent, so there is nothing to wait for
            return not claimed_already
        if self._unreadable.should_stop:
            self._caller.stop(STOPPED)
        if self._caller.stopped or claimed_already:
            return False
        if not self._caller.locks.take(item.first_key):
            item.awaits_other_run = True
            return False
        self._claims[item.first_key] = asyncio.get_running_loop().create_future()
        return True

    def _unclaim(self, item: _Item) -> None:
        claim = self._claims.pop(item.first_key)
        if claim and self._caller:
            self._caller.locks.release(item.first_key)
            claim.set_result(None)

    async def _flush(self) -> None:
        """Send the part-filled requests, then settle the items that waited on an identical request."""
        while self._filling or self._duplicates:
            while self._filling:
                _, group = self._filling.popitem()
                await self._launch(group)
            duplicates, self._duplicates = self._duplicates, []
            for claim in {self._claims.get(item.first_key) for item in duplicates}:
                if claim:
                    await asyncio.shield(claim)
            if self._caller and any(item.awaits_other_run for item in duplicates):
                await self._caller.locks.pause()
            for item in duplicates:
                item.awaits_other_run = False
                await self._queue(item)

    def _request(self, group: list[_Item]) -> Request:
        if len(group) == 1 and not group[0].again:
            return group[0].request
        return self._question.request([item.row for item in group], group[0].again)

    async def _launch(self, group: list[_Item]) -> None:
        if not isinstance(self._via, Caller):
            self._via(self._request(group), [item.key for item in group])
            return
        await self._free_slots.acquire()
        task = self._tasks.create_task(self._ask(self._via, group))
        task.add_done_callback(lambda _: self._release(group))

    def _release(self, group: list[_Item]) -> None:
        self._free_slots.release()
        for item in group:
            self._unclaim(item)

    async def _ask(self, caller: Caller, group: list[_Item]) -> None:
        reply = await caller.call(self._request(group), lambda: self._question.request([trial_row(group[0].row)]))
        if reply is None:
            return
        to_ask_again = self._keep(reply, group)
        if reply.ended_early:  # any one row may be the cause, so each is asked about alone
            for item in to_ask_again:
                await self._ask(caller, [item])
        elif to_ask_again:
            await self._ask(caller, to_ask_again)

    def _keep(self, reply: Reply, group: list[_Item]) -> list[_Item]:
        """Store a new reply and settle its rows. Return the items that are owed a second ask."""
        keys = [item.key for item in group]
        try:
            readings = [self._question.read(reply, number, item.row) for number, item in enumerate(group, 1)]
        except BaseException:
            self._store.add_reply(reply, keys, unreadable=[None] * len(keys))  # it is paid for, read or not
            raise
        owed = [
            not item.again and self._owes_second_ask(reading, reply)
            for item, reading in zip(group, readings, strict=True)
        ]
        reply_id = self._store.add_reply(reply, keys, unreadable=owed)
        to_ask_again = []
        for place, item in enumerate(group):
            self._usage.count(reply)
            if owed[place]:
                item.again = True
                to_ask_again.append(item)
            else:
                self._settle(item, readings[place], reply, reply_id, number=place + 1)
        return to_ask_again


class UnreadableWatch:
    """Notices that most replies cannot be read, before the rest are paid for."""

    def __init__(self, max_share: float) -> None:
        self._max_share = max_share
        self._rows = 0
        self._unreadable = 0
        self._examples: list[str] = []

    def note(self, outcome: Outcome, reply: Reply) -> None:
        self._rows += 1
        if outcome is Reason.UNPARSED:
            self._unreadable += 1
            if len(self._examples) < UNREADABLE_EXAMPLES and reply.text not in self._examples:
                self._examples.append(reply.text)

    @property
    def too_many(self) -> bool:
        return self._unreadable > self._max_share * self._rows

    @property
    def should_stop(self) -> bool:
        return self._rows >= MIN_REPLIES_TO_STOP and self.too_many

    @property
    def examples(self) -> list[str]:
        return self._examples if self.too_many else []
