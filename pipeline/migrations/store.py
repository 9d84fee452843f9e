"""The store's schema, as an ordered list of steps, and the rules for replies that an earlier release stored.

The rules cannot be steps. A key is a hash, so a stored reply's judge is known only once a run looks the key up.
This module works on the bare database and imports nothing from `calls`, which imports it.
"""

import json
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Iterator, Set
from itertools import islice
from pathlib import Path

from pipeline.errors import InputError

APPLICATION_ID = 0x4A504950
KEYS_IN_A_QUERY = 500
EXACT, INEXACT = "exact", "inexact"


def create_tables(database: sqlite3.Connection) -> None:
    database.execute("""
        CREATE TABLE replies (
            id INTEGER PRIMARY KEY, text TEXT NOT NULL, ending TEXT, served TEXT, sent TEXT NOT NULL,
            prompt_tokens INTEGER, reply_tokens INTEGER, cost REAL, chars INTEGER NOT NULL,
            items INTEGER NOT NULL, created REAL NOT NULL)""")
    database.execute("""
        CREATE TABLE answers (
            key BLOB NOT NULL, reply INTEGER NOT NULL, number INTEGER NOT NULL, unreadable INTEGER,
            PRIMARY KEY (key, reply)) WITHOUT ROWID""")
    database.execute("CREATE TABLE refreshes (scope TEXT PRIMARY KEY, after INTEGER NOT NULL)")
    database.execute(
        "CREATE TABLE sightings (subject TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (subject, value))"
    )
    database.execute("""
        CREATE TABLE jobs (
            token TEXT PRIMARY KEY, judge TEXT NOT NULL, provider_id TEXT, requests INTEGER NOT NULL,
            created REAL NOT NULL, closed INTEGER NOT NULL DEFAULT 0)""")
    database.execute("""
        CREATE TABLE job_requests (
            token TEXT NOT NULL, custom_id TEXT NOT NULL, keys BLOB NOT NULL, chars INTEGER NOT NULL,
            PRIMARY KEY (token, custom_id)) WITHOUT ROWID""")


def add_reasoning_and_logprobs(database: sqlite3.Connection) -> None:
    database.execute("ALTER TABLE replies ADD COLUMN reasoning TEXT")
    database.execute("ALTER TABLE replies ADD COLUMN logprobs BLOB")


# Add to the end and never edit: a store's `user_version` counts the steps that it has had.
STEPS = [create_tables, add_reasoning_and_logprobs]


def migrate(database: sqlite3.Connection, path: Path) -> None:
    """Apply the steps that the store lacks, in one transaction."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        (owner,) = database.execute("PRAGMA application_id").fetchone()
        (tables,) = database.execute("SELECT count(*) FROM sqlite_master").fetchone()
        if tables and owner != APPLICATION_ID:
            raise InputError(f"{path} is another program's database. Name another file with --cache.")
        if version > len(STEPS):
            raise InputError(f"{path} was written by a newer judge-pipeline. Upgrade to use it.")
        if version == len(STEPS):
            return
        for step in STEPS[version:]:
            step(database)
        database.execute(f"PRAGMA user_version = {len(STEPS)}")
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def owns_replies_without_address(address: str | None, servers_seen: list[str]) -> bool:
    """Whether the server at `address` uses the keys that hold no address.

    Format 1 left an address out of the key if it came from the environment. So that those replies are still found,
    the first server that a store sees for an endpoint keeps such keys. A run that names no server, as a rerun on
    another machine may, uses them too, unless the store has seen several servers.
    """
    return len(servers_seen) < 2 if address is None else servers_seen[:1] in ([], [address])


def function_files_were_edited(own_file: Path | None, other_files: Iterable[Path], last_reply: float) -> bool:
    """Whether a function's stored answers are stale, in a store that has no list of the function's files.

    The releases kept no such list, so the files' times decide. In a fresh checkout every time is new, including that
    of the function's `own_file`, and then the times show nothing.
    """

    def is_newer(path: Path) -> bool:
        return path.is_file() and path.stat().st_mtime > last_reply

    return own_file is not None and not is_newer(own_file) and any(map(is_newer, other_files))


async def last_reply_to_wrong_guard_prompt(
    database: sqlite3.Connection,
    identity: str,
    keys: Iterator[bytes],
    default_params: Set[str],
    is_chat: bool,
    chat_gives_exact_prompt: Callable[[], Awaitable[bool | None]] | None,
) -> int:
    """Return the id up to which a guard model's stored replies must not be used, or 0.

    Format 1 holds replies to a guard's conversation that was sent as a chat, whatever the server. On llama-server and
    Ollama that is not the prompt that the guard was trained on. Those requests had no default parameters.

    Args:
        database: The store.
        identity: The guard's endpoint.
        keys: Those of the rows that are asked about.
        default_params: The names of the parameters that the guard is sent by default today.
        is_chat: Whether the guard's request is a conversation, and not a finished prompt.
        chat_gives_exact_prompt: Asks the server. None where the run may make no request.
    """
    checked_since, chat_prompt = f"prompts checked since {identity}", f"prompt of a chat {identity}"
    if not _recall(database, checked_since):  # replies from now on are right, whatever parameters they show
        (newest,) = database.execute("SELECT coalesce(max(id), 0) FROM replies").fetchone()
        _remember(database, checked_since, str(newest))
    last_unchecked = int(_recall(database, checked_since)[0])
    known = _recall(database, chat_prompt)
    if not last_unchecked or known == [EXACT]:
        return 0

    suspects = (
        (reply_id, served or "")
        for reply_id, sent, served in _newest_replies(database, keys)
        if reply_id <= last_unchecked and default_params.isdisjoint(json.loads(sent))
    )
    last_id, served = max(suspects, default=(0, ""))
    if last_id and not known and chat_gives_exact_prompt and (is_exact := await chat_gives_exact_prompt()) is not None:
        known = [EXACT if is_exact else INEXACT]
        _remember(database, chat_prompt, known[0])
    # Unless it is given an alias, llama-server names a model by its file.
    is_inexact = INEXACT in known if known else is_chat and served.endswith(".gguf")
    return last_id if is_inexact else 0


def _newest_replies(database: sqlite3.Connection, keys: Iterator[bytes]) -> Iterator[tuple[int, str, str | None]]:
    """Yield the id, the settings sent and the model served of each key's newest reply."""
    while chunk := list(islice(keys, KEYS_IN_A_QUERY)):
        yield from database.execute(
            "SELECT max(reply), sent, served FROM answers JOIN replies ON id = reply"
            f" WHERE key IN ({','.join('?' * len(chunk))}) GROUP BY key",
            chunk,
        )


def _recall(database: sqlite3.Connection, subject: str) -> list[str]:
    query = "SELECT value FROM sightings WHERE subject = ? ORDER BY rowid"
    return [value for (value,) in database.execute(query, (subject,))]


def _remember(database: sqlite3.Connection, subject: str, value: str) -> None:
    database.execute("INSERT OR IGNORE INTO sightings VALUES (?, ?)", (subject, value))
