"""Tying a function's stored answers to the contents of the files that it uses.

Those files show themselves only as the function runs, too late for a key. So the store lists the *states* that they
have been in, each with the hashes that were seen, and a key holds the name of the state that the files are in now.
The first state has no name, so that answers which were stored without any list are found too.
"""

import json
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.calls.file_use import FileUse
from pipeline.calls.store import Store
from pipeline.core.hashing import digest, file_hash
from pipeline.core.text import relative_if_possible

FIRST_STATE = ""
OUTPUT = "output"  # in place of a hash: the function writes this file, as it does a log, so a change means nothing
MISSING = "missing"
MAX_TEXT_BYTES = 1_000_000
PROCESS = "<process>"  # in place of a file: the state holds for one process alone

_THIS_PROCESS, _PROCESS_STARTED = uuid.uuid4().hex, time.time()


class Dependencies:
    """The files of one function during one run.

    Args:
        subject: Tells this function, with its code and its parameters, from others in the store.
        own_file: The function's file, where it has one. Its text is in the key already.
        named: The files that its code names.
        use: The files that it is seen to open. The store has their paths from the first of its folders.
        can_reload: Whether the function is loaded again when a file changes.
    """

    def __init__(self, subject: str, own_file: Path | None, named: set[Path], use: FileUse, can_reload: bool) -> None:
        self._subject = f"files {subject}"
        self._own_file = own_file
        self._named = named - {own_file}
        self._use = use
        self._can_reload = can_reload
        self._store: Store | None = None
        self._events_noted = 0
        self.state = FIRST_STATE

    def look_up(self, store: Store) -> None:
        """Find the state that the files are in, or start a new one. It then holds for the whole run."""
        if self._store:
            return
        self._store = store
        states: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for state, name, content in map(json.loads, store.recall_in_order(self._subject)):
            states[state][name].add(content)
        outputs = {name for files in states.values() for name, contents in files.items() if OUTPUT in contents}
        inputs = {name for files in states.values() for name in files} - outputs
        now = {name: _THIS_PROCESS if name == PROCESS else _content(self._use.folders[0] / name) for name in inputs}
        matching = [
            state for state, files in states.items() if all(now[name] in files[name] for name in inputs & files.keys())
        ]
        if matching:
            self.state = matching[-1]
        elif states or self._edited_since(store.time_of_newest_reply()):
            self.state = uuid.uuid4().hex
            self._remember([(name, content) for name, content in now.items() if name != PROCESS])
            if not self._can_reload and _changed_after(_PROCESS_STARTED, self._named - self._use.read.keys()):
                self._remember([(PROCESS, _THIS_PROCESS)])  # its answers may come from the old text, still in memory
        self._remember_contents(self._named)
        self.note_use()

    def _edited_since(self, last_reply: float) -> bool:
        """Tell by the files' times, where the store has no list. A fresh checkout shows by its new `own_file`."""
        times_are_kept = self._own_file is not None and not _changed_after(last_reply, [self._own_file])
        return times_are_kept and _changed_after(last_reply, {*self._named, *self._use.read} - self._use.written)

    def note_use(self) -> None:
        """Store what the function has opened. This comes before its answer is stored."""
        events = self._use.events[self._events_noted :]
        self._events_noted += len(events)
        self._remember_contents(path for path, writes in events if not writes and path != self._own_file)
        self._remember([(self._name(path), OUTPUT) for path, writes in events if writes])

    def note_end_of_calls(self) -> None:
        """Accept changes that the calls may have made out of sight: in another program, a C library or on Ray."""
        read = set(self._use.read.copy())
        maybe_outputs = self._named | read if self._use.starts_programs else self._named - read
        self._remember_contents(path for path in maybe_outputs if path.suffix != ".py")

    def _remember_contents(self, paths: Iterable[Path]) -> None:
        self._remember([(self._name(path), _content(path)) for path in paths])

    def _remember(self, files: list[tuple[str, str]]) -> None:
        if self._store and files:
            self._store.remember([self._subject], [json.dumps([self.state, *file]) for file in files])

    def _name(self, path: Path) -> str:
        return relative_if_possible(path, self._use.folders[0])


def _changed_after(moment: float, paths: Iterable[Path]) -> bool:
    return any(path.is_file() and path.stat().st_mtime > moment for path in paths)


def _content(path: Path) -> str:
    """Hash a file, whatever its line ends, or the names in a folder."""
    with suppress(OSError, ValueError):
        if path.is_dir():
            return digest(sorted(one.name for one in path.iterdir() if not one.name.startswith((".", "__pycache__"))))
        if path.is_file():
            is_large = path.stat().st_size > MAX_TEXT_BYTES
            return file_hash(path) if is_large else digest(path.read_bytes().replace(b"\r\n", b"\n"))
    return MISSING
