"""Keeping runs that share a store from asking for the same thing at once.

A key is one byte of an empty file beside the store, and a run locks that byte while it asks. The system frees the locks
of a process that dies, so no run waits for a dead one, and nothing needs cleaning up.
"""

import asyncio
import errno
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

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


@dataclass
class _SharedFile:
    """POSIX locks belong to the whole process, and end as any of its descriptors closes. So threads share this one."""

    descriptor: int
    users: int = 0
    locked: set[int] = field(default_factory=set)


_FILES: dict[Path, _SharedFile] = {}
_GUARD = threading.Lock()


class Locks:
    """One run's locks. The file is opened at the first, so a run that asks nothing makes none."""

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
