"""The store of raw replies. It only grows: the newest reply to a request is the one that counts."""

import json
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pipeline.calls.database import explained_errors, open_copy, open_database
from pipeline.calls.request import Reply, Token
from pipeline.core.labels import Reason

KEY_BYTES = 16


class Stored(NamedTuple):
    id: int
    number: int  # the row's place in a numbered reply
    unreadable: int | None  # whether it was when first read, which is what earns a second ask
    reply: Reply


class ServedSpan(NamedTuple):
    """A model that a provider says answered, with its first and its last reply."""

    name: str
    first_id: int
    last_id: int


class BatchJob(NamedTuple):
    token: str  # ours, stored before the provider hears of the job
    provider_id: str | None
    requests: int
    created: float


class BatchRequest(NamedTuple):
    custom_id: str
    keys: list[bytes]
    chars: int


@contextmanager
def open_store(path: Path, *, may_write: bool = True) -> Iterator["Store"]:
    """Without `may_write`, the work is done on a copy, and nothing at `path` is made or changed."""
    with closing(Store(path, may_write)) as store, explained_errors(path):
        yield store


class Store:
    """The file is opened, or made, on first use. A run whose judges make no calls leaves none."""

    def __init__(self, path: Path, may_write: bool = True) -> None:
        self.path = path
        self._may_write = may_write
        self.is_open = False

    @cached_property
    def _db(self) -> sqlite3.Connection:
        database = open_database(self.path) if self._may_write else open_copy(self.path)
        self.is_open = True
        return database

    def close(self) -> None:
        if self.is_open:
            self._db.close()

    def _transaction(self) -> sqlite3.Connection:
        """Use in a `with` statement, which commits or rolls back."""
        self._db.execute("BEGIN IMMEDIATE")
        return self._db

    def _number(self, query: str, *values: object) -> int:
        row = self._db.execute(query, values).fetchone()
        return int(row[0] or 0) if row else 0

    # Replies

    def find(self, key: bytes, after: int = 0) -> Stored | None:
        """Find the newest reply under this key whose id is above `after`."""
        return self.find_all([key], after).get(key)

    def find_all(self, keys: Sequence[bytes], after: int = 0) -> dict[bytes, Stored]:
        """Do as `find` does for many keys, in one query."""
        query = (
            "SELECT key, id, number, unreadable, text, ending, served, sent, prompt_tokens, reply_tokens, cost, chars,"
            " items, reasoning, logprobs FROM answers JOIN replies ON id = reply"
            f" WHERE key IN ({','.join('?' * len(keys))}) AND reply > ? ORDER BY key, reply"
        )
        found = {}
        for row in self._db.execute(query, (*keys, after)):
            key, reply_id, number, unreadable, text, ending, *rest, logprobs = row
            reply = Reply._make((text, ending and Reason(ending), *rest, _unpacked(logprobs) if logprobs else ()))
            found[key] = Stored(reply_id, number, unreadable, reply)
        return found

    def add_reply(self, reply: Reply, keys: Sequence[bytes], unreadable: Sequence[bool]) -> int:
        """Commit a reply under the key of each row that it answers, and return its id."""
        with self._transaction():
            return self._insert(reply, keys, unreadable)

    def _insert(self, reply: Reply, keys: Sequence[bytes], unreadable: Sequence[bool | None]) -> int:
        reply_id = self._db.execute(
            "INSERT INTO replies VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                _storable(reply.text),
                reply.ending.value if reply.ending else None,
                reply.served,
                reply.sent,
                reply.prompt_tokens,
                reply.reply_tokens,
                reply.cost,
                reply.chars,
                reply.items,
                time.time(),
                reply.reasoning and _storable(reply.reasoning),
                _packed(reply.logprobs) if reply.logprobs else None,
            ),
        ).lastrowid
        assert reply_id
        answers = [(key, reply_id, place + 1, unreadable[place]) for place, key in enumerate(keys)]
        self._db.executemany("INSERT INTO answers VALUES (?, ?, ?, ?)", answers)
        return reply_id

    def note_reading(self, key: bytes, reply_id: int, unreadable: bool) -> None:
        """Note how a batch reply was first read, since it is stored before it is read."""
        self._db.execute("UPDATE answers SET unreadable = ? WHERE key = ? AND reply = ?", (unreadable, key, reply_id))

    def texts(self, reply_ids: Sequence[int]) -> dict[int, str]:
        query = "SELECT id, text FROM replies WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self._db.execute(query, (json.dumps(reply_ids),)))

    def served_spans(self, reply_ids: Sequence[int]) -> list[ServedSpan]:
        query = (
            "SELECT served, min(id), max(id) FROM replies"
            " WHERE id IN (SELECT value FROM json_each(?)) AND served IS NOT NULL GROUP BY served"
        )
        return [ServedSpan(*row) for row in self._db.execute(query, (json.dumps(reply_ids),))]

    def newest_reply(self) -> int:
        return self._number("SELECT max(id) FROM replies")

    def time_of_newest_reply(self) -> float:
        row = self._db.execute("SELECT created FROM replies ORDER BY id DESC LIMIT 1").fetchone()
        return float(row[0]) if row else 0.0

    # Refreshes. A scope is one endpoint on one corpus, or on a sample of it.

    def set_aside(self, scope: str, up_to: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO refreshes VALUES (?, ?)", (scope, up_to))

    def set_aside_up_to(self, scope: str) -> int:
        """Give the id of the last reply that `--refresh` has set aside, or 0."""
        return self._number("SELECT after FROM refreshes WHERE scope = ?", scope)

    def note_refresh(self, scope: str, is_unfinished: bool) -> None:
        self.set_aside(f"unfinished {scope}", is_unfinished)

    def has_unfinished_refresh(self, scope: str) -> bool:
        return bool(self.set_aside_up_to(f"unfinished {scope}"))

    # What earlier runs have seen, such as the models that were served under one name.

    def remember(self, subjects: Sequence[str], values: Iterable[str]) -> None:
        pairs = [(subject, value) for value in values for subject in subjects]
        with self._transaction():
            self._db.executemany("INSERT OR IGNORE INTO sightings VALUES (?, ?)", pairs)

    def recall_in_order(self, subject: str) -> list[str]:
        """List the values that were remembered for a subject, the earliest first."""
        query = "SELECT value FROM sightings WHERE subject = ? ORDER BY rowid"
        return [value for (value,) in self._db.execute(query, (subject,))]

    def recall(self, subjects: Sequence[str]) -> list[str]:
        """List every value that was ever remembered for any of these subjects."""
        query = "SELECT DISTINCT value FROM sightings WHERE subject IN (SELECT value FROM json_each(?)) ORDER BY 1"
        return [value for (value,) in self._db.execute(query, (json.dumps(subjects),))]

    # Batch jobs

    def add_job(self, job: BatchJob, identity: str, account: str, requests: Iterable[BatchRequest]) -> None:
        rows = ((job.token, request.custom_id, b"".join(request.keys), request.chars) for request in requests)
        with self._transaction():
            self._db.execute(
                "INSERT INTO jobs VALUES (?, ?, NULL, ?, ?, 0)", (job.token, identity, job.requests, job.created)
            )
            self._db.executemany("INSERT INTO job_requests VALUES (?, ?, ?, ?)", rows)
            self._db.execute("INSERT INTO sightings VALUES (?, ?)", (f"account {job.token}", account))

    def account_of(self, job: BatchJob) -> str | None:
        return next(iter(self.recall([f"account {job.token}"])), None)

    def set_provider_id(self, job: BatchJob, provider_id: str) -> None:
        self._db.execute("UPDATE jobs SET provider_id = ? WHERE token = ?", (provider_id, job.token))

    def provider_ids(self) -> set[str]:
        return {provider_id for (provider_id,) in self._db.execute("SELECT provider_id FROM jobs")}

    def open_jobs(self, identity: str) -> list[BatchJob]:
        query = "SELECT token, provider_id, requests, created FROM jobs WHERE judge = ? AND NOT closed"
        return [BatchJob(*row) for row in self._db.execute(query, (identity,))]

    def answer_batch_request(
        self, job: BatchJob, custom_id: str, make_reply: Callable[[BatchRequest], Reply], keep: bool
    ) -> Reply | None:
        """Close one request of a job, and with `keep` store its reply. Return None if it was closed already."""
        query = "DELETE FROM job_requests WHERE token = ? AND custom_id = ? RETURNING keys, chars"
        with self._transaction():
            found = self._db.execute(query, (job.token, custom_id)).fetchall()
            if not found:
                return None
            joined_keys, chars = found[0]
            keys = [joined_keys[start : start + KEY_BYTES] for start in range(0, len(joined_keys), KEY_BYTES)]
            reply = make_reply(BatchRequest(custom_id, keys, chars))
            if keep:
                self._insert(reply, keys, unreadable=[None] * len(keys))
        return reply

    def close_job(self, job: BatchJob) -> None:
        with self._transaction():
            self._db.execute("DELETE FROM job_requests WHERE token = ?", (job.token,))
            self._db.execute("UPDATE jobs SET closed = 1 WHERE token = ?", (job.token,))


def _storable(text: str) -> str:
    """SQLite takes no lone surrogate."""
    return text.encode(errors="replace").decode()


def _packed(tokens: Sequence[Token]) -> bytes:
    return zlib.compress(json.dumps(tokens, separators=(",", ":")).encode())


def _unpacked(packed: bytes) -> tuple[Token, ...]:
    return tuple(
        Token(text, logprob, tuple(map(tuple, top))) for text, logprob, top in json.loads(zlib.decompress(packed))
    )
