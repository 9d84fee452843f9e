"""The store of raw replies: an SQLite file, the keys into it, and the locks that let several runs share it.

The store only grows. The newest reply under a key is the one that counts.
"""

import asyncio
import errno
import hashlib
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pipeline.calls.endpoint import NO_SERVER, Endpoint
from pipeline.calls.request import Reply, Request, Token
from pipeline.core.hashing import digest
from pipeline.core.labels import Reason
from pipeline.errors import InputError, PipelineError
from pipeline.migrations.store import migrate, owns_replies_without_address

KEY_BYTES = 16

BUSY_SECONDS = 60
WAL_TRIES = 100

POLL_SECONDS = 0.1
OFFSET_BYTES = 5  # two keys on the same byte only wait for each other

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset)


_GUARD = threading.Lock()


class Stored(NamedTuple):
    id: int
    number: int  # the row's place in a numbered reply
    unreadable: int | None  # whether it was unreadable when first read, which decides on a second ask
    reply: Reply


class ServedSpan(NamedTuple):
    """A model that a provider says answered, with its first and its last reply."""

    name: str
    first_id: int
    last_id: int


class BatchJob(NamedTuple):
    token: str  # our own id, stored before the job is sent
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
    with closing(Store(path, may_write)) as store, _explained_errors(path):
        yield store


class Store:
    """The file is opened, or made, on first use. A run whose judges make no calls leaves none."""

    def __init__(self, path: Path, may_write: bool = True) -> None:
        self.path = path
        self._may_write = may_write
        self.is_open = False

    @cached_property
    def database(self) -> sqlite3.Connection:
        database = _open_database(self.path) if self._may_write else _open_copy(self.path)
        self.is_open = True
        return database

    def close(self) -> None:
        if self.is_open:
            self.database.close()

    def _transaction(self) -> sqlite3.Connection:
        """Use in a `with` statement, which commits or rolls back."""
        self.database.execute("BEGIN IMMEDIATE")
        return self.database

    def _number(self, query: str, *values: object) -> int:
        row = self.database.execute(query, values).fetchone()
        return int(row[0] or 0) if row else 0

    # Replies

    def find(self, key: bytes, after: int = 0) -> Stored | None:
        """Find the newest reply under this key whose id is above `after`."""
        return self.find_all([key], after).get(key)

    def find_all(self, keys: Sequence[bytes], after: int = 0) -> dict[bytes, Stored]:
        """Find the newest reply under each key, in one query."""
        query = (
            "SELECT key, id, number, unreadable, text, ending, served, sent, prompt_tokens, reply_tokens, cost, chars,"
            " items, reasoning, logprobs FROM answers JOIN replies ON id = reply"
            f" WHERE key IN ({','.join('?' * len(keys))}) AND reply > ? ORDER BY key, reply"
        )
        found = {}
        for row in self.database.execute(query, (*keys, after)):
            key, reply_id, number, unreadable, text, ending, *rest, logprobs = row
            reply = Reply._make(
                (text, ending and Reason(ending), *rest, _unpacked(logprobs) if logprobs else (), False)
            )
            found[key] = Stored(reply_id, number, unreadable, reply)
        return found

    def add_reply(self, reply: Reply, keys: Sequence[bytes], unreadable: Sequence[bool | None]) -> int:
        """Commit a reply under the key of each row that it answers, and return its id. None stands for unread."""
        with self._transaction():
            return self._insert(reply, keys, unreadable)

    def _insert(self, reply: Reply, keys: Sequence[bytes], unreadable: Sequence[bool | None]) -> int:
        reply_id = self.database.execute(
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
        self.database.executemany("INSERT INTO answers VALUES (?, ?, ?, ?)", answers)
        return reply_id

    def note_reading(self, key: bytes, reply_id: int, unreadable: bool) -> None:
        """Note how a reply that was stored unread, as a batch's is, was first read."""
        self.database.execute(
            "UPDATE answers SET unreadable = ? WHERE key = ? AND reply = ?", (unreadable, key, reply_id)
        )

    def texts(self, reply_ids: Sequence[int]) -> dict[int, str]:
        query = "SELECT id, text FROM replies WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self.database.execute(query, (json.dumps(reply_ids),)))

    def served_spans(self, reply_ids: Sequence[int]) -> list[ServedSpan]:
        query = (
            "SELECT served, min(id), max(id) FROM replies"
            " WHERE id IN (SELECT value FROM json_each(?)) AND served IS NOT NULL GROUP BY served"
        )
        return [ServedSpan(*row) for row in self.database.execute(query, (json.dumps(reply_ids),))]

    def newest_reply(self) -> int:
        return self._number("SELECT max(id) FROM replies")

    def time_of_newest_reply(self) -> float:
        row = self.database.execute("SELECT created FROM replies ORDER BY id DESC LIMIT 1").fetchone()
        return float(row[0]) if row else 0.0

    # Refreshes. A scope is one endpoint on one corpus, or on a sample of it.

    def set_aside(self, scope: str, up_to: int) -> None:
        self.database.execute("INSERT OR REPLACE INTO refreshes VALUES (?, ?)", (scope, up_to))

    def set_aside_up_to(self, scope: str) -> int:
        """Return the id of the last reply that `--refresh` has set aside, or 0."""
        return self._number("SELECT after FROM refreshes WHERE scope = ?", scope)

    def note_refresh(self, scope: str, is_unfinished: bool) -> None:
        self.set_aside(f"unfinished {scope}", is_unfinished)

    def has_unfinished_refresh(self, scope: str) -> bool:
        return bool(self.set_aside_up_to(f"unfinished {scope}"))

    # What earlier runs have seen, such as the models that were served under one name.

    def remember(self, subjects: Sequence[str], values: Iterable[str]) -> None:
        pairs = [(subject, value) for value in values for subject in subjects]
        with self._transaction():
            self.database.executemany("INSERT OR IGNORE INTO sightings VALUES (?, ?)", pairs)

    def recall_in_order(self, subject: str) -> list[str]:
        """List the values that were remembered for a subject, the earliest first."""
        query = "SELECT value FROM sightings WHERE subject = ? ORDER BY rowid"
        return [value for (value,) in self.database.execute(query, (subject,))]

    def recall(self, subjects: Sequence[str]) -> list[str]:
        """List every value that was ever remembered for any of these subjects."""
        query = "SELECT DISTINCT value FROM sightings WHERE subject IN (SELECT value FROM json_each(?)) ORDER BY 1"
        return [value for (value,) in self.database.execute(query, (json.dumps(subjects),))]

    # Batch jobs

    def add_job(self, job: BatchJob, identity: str, account: str, requests: Iterable[BatchRequest]) -> None:
        rows = ((job.token, request.custom_id, b"".join(request.keys), request.chars) for request in requests)
        with self._transaction():
            self.database.execute(
                "INSERT INTO jobs VALUES (?, ?, NULL, ?, ?, 0)", (job.token, identity, job.requests, job.created)
            )
            self.database.executemany("INSERT INTO job_requests VALUES (?, ?, ?, ?)", rows)
            self.database.execute("INSERT INTO sightings VALUES (?, ?)", (f"account {job.token}", account))

    def account_of(self, job: BatchJob) -> str | None:
        return next(iter(self.recall([f"account {job.token}"])), None)

    def set_provider_id(self, job: BatchJob, provider_id: str) -> None:
        self.database.execute("UPDATE jobs SET provider_id = ? WHERE token = ?", (provider_id, job.token))

    def provider_ids(self) -> set[str]:
        return {provider_id for (provider_id,) in self.database.execute("SELECT provider_id FROM jobs")}

    def open_jobs(self, identity: str) -> list[BatchJob]:
        query = "SELECT token, provider_id, requests, created FROM jobs WHERE judge = ? AND NOT closed"
        return [BatchJob(*row) for row in self.database.execute(query, (identity,))]

    def answer_batch_request(
        self, job: BatchJob, custom_id: str, make_reply: Callable[[BatchRequest], Reply], keep: bool
    ) -> Reply | None:
        """Close one request of a job, and with `keep` store its reply. Return None if it was closed already."""
        query = "DELETE FROM job_requests WHERE token = ? AND custom_id = ? RETURNING keys, chars"
        with self._transaction():
            found = self.database.execute(query, (job.token, custom_id)).fetchall()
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
            self.database.execute("DELETE FROM job_requests WHERE token = ?", (job.token,))
            self.database.execute("UPDATE jobs SET closed = 1 WHERE token = ?", (job.token,))


def keys_of(identity: str, request: Request, repeats: int) -> list[bytes]:
    """Return a row's key for each repeat, from the endpoint's identity and the request that holds that row alone.

    A change here would orphan every stored reply.
    """
    text = ""
    for turn in request.messages:
        text += f"{turn['role']} {len(turn['content'])} {turn['content']}"
    return [
        hashlib.sha256(f"{repeat} {identity} {text}".encode(errors="replace")).digest()[:KEY_BYTES]
        for repeat in range(repeats)
    ]


def second_ask_key(first_key: bytes) -> bytes:
    return hashlib.sha256(b"again" + first_key).digest()[:KEY_BYTES]


def identity_in(store: Store, endpoint: Endpoint) -> str:
    """Return the endpoint's identity, with its server's address where that comes from the environment."""
    address = endpoint.address_in_environment
    if address is None:
        return endpoint.identity
    servers = store.recall_in_order(_servers_of(endpoint))
    if owns_replies_without_address(None if address == NO_SERVER else address, servers):
        return endpoint.identity
    return digest(endpoint.identity, address)


def note_server(store: Store, endpoint: Endpoint) -> None:
    if endpoint.address_in_environment not in (None, NO_SERVER):
        store.remember([_servers_of(endpoint)], [str(endpoint.address_in_environment)])


def _servers_of(endpoint: Endpoint) -> str:
    return f"servers {endpoint.identity}"


@dataclass
class _SharedFile:
    """POSIX locks belong to the whole process, and end as any of its descriptors closes. So threads share this one."""

    descriptor: int
    users: int = 0
    locked: set[int] = field(default_factory=set)


_FILES: dict[Path, _SharedFile] = {}


class Locks:
    """One run's locks, which keep runs that share a store from paying for the same request at once.

    A key maps to one byte of an empty file beside the store, and a run locks that byte during the call. The system
    frees the locks of a process that dies, so nothing needs cleaning up. The file is made when a lock is first taken.
    """

    def __init__(self, store: Path, say: Callable[[str], None]) -> None:
        self._path = Path(f"{store.resolve()}-locks")
        self._say = say
        self._has_waited = False
        self._file: _SharedFile | None = None
        self._own: set[int] = set()

    def take(self, key: bytes) -> bool:
        """Return False if another run has the key."""
        offset = int.from_bytes(key[:OFFSET_BYTES])
        with _GUARD:
            file = self._file = self._file or self._open()
            if offset in file.locked:
                return False
            try:
                _set_lock(file.descriptor, offset, locked=True)
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    return False
                raise
            file.locked.add(offset)
        self._own.add(offset)
        return True

    def release(self, key: bytes) -> None:
        self._unlock(int.from_bytes(key[:OFFSET_BYTES]))

    async def pause(self) -> None:
        """Wait a moment for another run, before its keys are tried again."""
        if not self._has_waited:
            self._has_waited = True
            self._say("Another run on this store is making some of the same calls. Waiting for its replies.")
        await asyncio.sleep(POLL_SECONDS)

    def close(self) -> None:
        for offset in list(self._own):
            self._unlock(offset)
        with _GUARD:
            if self._file:
                self._file.users -= 1
                if not self._file.users:
                    os.close(_FILES.pop(self._path).descriptor)
            self._file = None

    def _open(self) -> _SharedFile:
        if self._path not in _FILES:
            _FILES[self._path] = _SharedFile(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666))
        _FILES[self._path].users += 1
        return _FILES[self._path]

    def _unlock(self, offset: int) -> None:
        assert self._file
        self._own.remove(offset)
        with _GUARD:
            _set_lock(self._file.descriptor, offset, locked=False)
            self._file.locked.remove(offset)


def _open_database(path: Path) -> sqlite3.Connection:
    with _explained_errors(path, damage=InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            migrate(database, path)
            _use_write_ahead_log(database)
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("PRAGMA cache_size = -16384")  # 16 MB
        except BaseException:
            database.close()
            raise
    return database


def _open_copy(path: Path) -> sqlite3.Connection:
    """Open a private copy of the store, which SQLite removes as it is closed. The store's own folder is only read."""
    with _explained_errors(path, damage=InputError, verb="read"):
        copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        try:
            if path.exists():
                with _open_untouched(path) as original:
                    original.backup(copy)
            migrate(copy, path)
        except BaseException:
            copy.close()
            raise
    return copy


def _storable(text: str) -> str:
    """SQLite takes no lone surrogate."""
    return text.encode(errors="replace").decode()


def _packed(tokens: Sequence[Token]) -> bytes:
    return zlib.compress(json.dumps(tokens, separators=(",", ":")).encode())


def _unpacked(packed: bytes) -> tuple[Token, ...]:
    return tuple(
        Token(text, logprob, tuple(map(tuple, top))) for text, logprob, top in json.loads(zlib.decompress(packed))
    )


@contextmanager
def _open_untouched(path: Path) -> Iterator[sqlite3.Connection]:
    """Even a read-only connection makes the log (-wal) and its index (-shm), unless it is told what is there."""
    path = path.resolve()
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    with tempfile.TemporaryDirectory(prefix="judge-pipeline-") as folder:
        if not log.exists():
            uri = f"{path.as_uri()}?immutable=1"
        elif index.exists():
            uri = f"{path.as_uri()}?mode=ro&readonly_shm=1"
        else:  # no run has it open, and the log can be read only where an index may be made
            shutil.copyfile(log, Path(folder, log.name))
            uri = shutil.copyfile(path, Path(folder, path.name)).as_uri()
        with closing(sqlite3.connect(uri, BUSY_SECONDS, uri=True)) as database:
            yield database


def _use_write_ahead_log(database: sqlite3.Connection) -> None:
    """Changing the journal ignores the busy timeout, and another run may be opening the store too."""
    for attempt in range(1, WAL_TRIES + 1):
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if attempt == WAL_TRIES or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.05)


@contextmanager
def _explained_errors(
    path: Path, damage: type[PipelineError] = PipelineError, verb: str = "write to"
) -> Iterator[None]:
    """Turn SQLite's errors into a message with the remedy. `damage` is the error to raise for a damaged file."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise PipelineError(
            f"Cannot {verb} the store {path}: {error}. Free some disk space, or check that you may {verb} the "
            "file and that it is not locked, then run again. Every reply stored so far is kept."
        ) from None
    except sqlite3.DatabaseError as error:
        raise damage(
            f"The store {path} is damaged ({error}), and was left as it is. Restore a copy, salvage it "
            "with the sqlite3 shell's .recover command, or start another with --cache FILE."
        ) from None
