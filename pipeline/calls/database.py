"""The store's SQLite file: its schema, its migrations, and its errors in words."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pipeline.errors import InputError, PipelineError

APPLICATION_ID = 0x4A504950
BUSY_SECONDS = 60
WAL_TRIES = 100

# Add to the end and never edit: a store's `user_version` counts the migrations that it has had.
MIGRATIONS = {
    "replies, batch jobs and history": """
        CREATE TABLE replies (
            id INTEGER PRIMARY KEY, text TEXT NOT NULL, ending TEXT, served TEXT, sent TEXT NOT NULL,
            prompt_tokens INTEGER, reply_tokens INTEGER, cost REAL, chars INTEGER NOT NULL,
            items INTEGER NOT NULL, created REAL NOT NULL);
        CREATE TABLE answers (
            key BLOB NOT NULL, reply INTEGER NOT NULL, number INTEGER NOT NULL, unreadable INTEGER,
            PRIMARY KEY (key, reply)) WITHOUT ROWID;
        CREATE TABLE refreshes (scope TEXT PRIMARY KEY, after INTEGER NOT NULL);
        CREATE TABLE sightings (subject TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (subject, value));
        CREATE TABLE jobs (
            token TEXT PRIMARY KEY, judge TEXT NOT NULL, provider_id TEXT, requests INTEGER NOT NULL,
            created REAL NOT NULL, closed INTEGER NOT NULL DEFAULT 0);
        CREATE TABLE job_requests (
            token TEXT NOT NULL, custom_id TEXT NOT NULL, keys BLOB NOT NULL, chars INTEGER NOT NULL,
            PRIMARY KEY (token, custom_id)) WITHOUT ROWID
    """,
    "reasoning and log probabilities": """
        ALTER TABLE replies ADD COLUMN reasoning TEXT;
        ALTER TABLE replies ADD COLUMN logprobs BLOB
    """,
}


def open_database(path: Path) -> sqlite3.Connection:
    with explained_errors(path, damage=InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _migrate(database, path)
            _use_write_ahead_log(database)
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("PRAGMA cache_size = -16384")  # 16 MB
        except BaseException:
            database.close()
            raise
    return database


def open_copy(path: Path) -> sqlite3.Connection:
    """Open a private copy of the store, which SQLite removes as it is closed. The store's own folder is only read."""
    with explained_errors(path, damage=InputError, verb="read"):
        copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        try:
            if path.exists():
                with _open_untouched(path) as original:
                    original.backup(copy)
            _migrate(copy, path)
        except BaseException:
            copy.close()
            raise
    return copy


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


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    database.execute("BEGIN IMMEDIATE")
    with database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        (owner,) = database.execute("PRAGMA application_id").fetchone()
        (tables,) = database.execute("SELECT count(*) FROM sqlite_master").fetchone()
        if tables and owner != APPLICATION_ID:
            raise InputError(f"{path} is another program's database. Name another file with --cache.")
        if version > len(MIGRATIONS):
            raise InputError(f"{path} was written by a newer judge-pipeline. Upgrade to use it.")
        if version == len(MIGRATIONS):
            return
        for script in list(MIGRATIONS.values())[version:]:
            for statement in script.split(";"):
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")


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
def explained_errors(path: Path, damage: type[PipelineError] = PipelineError, verb: str = "write to") -> Iterator[None]:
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
