"""The user's files that a function depends on, so that an edit to one of them gives fresh answers.

Files are found in two ways. `FileUse` watches what the function opens, which finds a file whatever its name.
`named_files` reads its code, which needs no call: that covers a function whose answers are all stored, one that runs
on Ray, and what a module read before the run began.
"""

import ast
import importlib.util
import inspect
import json
import os
import re
import sys
import sysconfig
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any

from pipeline.calls.store import Store
from pipeline.core.hashing import digest, file_hash
from pipeline.core.text import relative_if_possible
from pipeline.migrations.store import function_files_were_edited

_LIBRARIES = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1])
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_SYSTEM = re.compile(r"/(proc|sys|dev|etc|usr|run|var/run|private/etc|System)/|.*/(AppData|Library|Windows)/")
_PRIVATE_NAME = re.compile(r"\..*|__pycache__|tmp[a-z0-9_]{8}(\..*)?")  # the last is how `tempfile` names things
_NAMES_A_CREDENTIAL = re.compile("CREDENTIAL|KEY_?FILE|TOKEN_FILE|CERT|CA_BUNDLE")
_WRITING_MODE = re.compile(r"[wax][bt+]*")
_MAX_PATH_CHARS = 255
_FILE_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "os.remove", "os.system", "subprocess.Popen"}

FIRST_STATE = ""
OUTPUT = "output"  # in place of a hash: the function writes this file, as it does a log, so a change means nothing
MISSING = "missing"
MAX_TEXT_BYTES = 1_000_000
PROCESS = "<process>"  # in place of a file: the state holds for one process alone

_THIS_PROCESS, _PROCESS_STARTED = uuid.uuid4().hex, time.time()


class FileUse:
    """The files that a function has opened in this process. `folders` are those of its project."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = folders
        self.read: dict[Path, tuple[int, int] | None] = {}  # each with its time and size when it was first read
        self.written: set[Path] = set()
        self.events: list[tuple[Path, bool]] = []  # both, in order, each with whether it was written
        self.starts_programs = False  # whose files cannot be seen
        self._seen: set[tuple[Path, bool]] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        _install_hook()
        before = _watcher.set(self)
        try:
            yield
        finally:
            _watcher.reset(before)

    def note(self, name: object, writes: bool) -> None:
        if not isinstance(name, str | bytes | os.PathLike):  # a file descriptor
            return
        path = normalised(os.fsdecode(name))
        if (path, writes) in self._seen:
            return
        self._seen.add((path, writes))
        if path.suffix == ".pyc" and not writes:
            with suppress(ValueError):
                path = Path(importlib.util.source_from_cache(str(path)))
        if not is_users_own(path, self.folders) or path in self.folders:
            return
        if writes:
            self.written.add(path)
        else:
            self.read.setdefault(path, _time_and_size(path))
        self.events.append((path, writes))

    @property
    def is_outdated(self) -> bool:
        """Whether a file has changed since it was read, so that the function may hold an old copy in memory."""
        return any(_time_and_size(path) != then for path, then in self.read.copy().items() if path not in self.written)


class Dependencies:
    """The files of one function during one run.

    Files are found only as the function runs, which is too late for a key. So the store lists each *state* that the
    files have been in, with their hashes, and a key holds the name of the current state. The first state's is empty.

    Args:
        subject: Identifies the function, with its code and its parameters, in the store.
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
        read = {*self._named, *self._use.read} - self._use.written
        if matching:
            self.state = matching[-1]
        elif states or function_files_were_edited(self._own_file, read, store.time_of_newest_reply()):
            self.state = uuid.uuid4().hex
            self._remember([(name, content) for name, content in now.items() if name != PROCESS])
            if not self._can_reload and _changed_after(_PROCESS_STARTED, self._named - self._use.read.keys()):
                self._remember([(PROCESS, _THIS_PROCESS)])  # its answers may come from the old text, still in memory
        self._remember_contents(self._named)
        self.note_use()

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


def named_files(
    function: Callable[..., Any], name: str, params: Iterable[object], folders: Sequence[Path]
) -> set[Path]:
    """Find the modules that a function's file imports, and the files that its code or its `params` name."""
    code = _Code(folders)
    code.start_at(function, name)
    texts = code.texts | {str(value) for value in params if isinstance(value, str)}
    texts = {text for text in texts if 0 < len(text) <= _MAX_PATH_CHARS and text.isprintable()}
    bases = {Path.cwd(), *folders, *(module.parent for module in code.modules)}
    bases |= set(filter(os.path.isdir, (base / text for base in bases for text in texts)))
    paths = map(normalised, filter(os.path.isfile, (base / text for base in bases for text in texts)))
    return code.modules | {path for path in paths if is_users_own(path, folders)}


def normalised(path: str | Path) -> Path:
    """Make a path absolute without following links, since a link may be pointed at another file."""
    return Path(os.path.normpath(Path(path).absolute()))


def is_users_own(path: Path, folders: Sequence[Path]) -> bool:
    """Leave out libraries, system and temporary files, and keys and caches, which are hidden: `.env`, `~/.cache`."""
    if not _LIBRARY_FOLDERS.isdisjoint(path.parts) or any(path.is_relative_to(library) for library in _LIBRARIES):
        return False
    if any(_NAMES_A_CREDENTIAL.search(name) and Path(value).absolute() == path for name, value in os.environ.items()):
        return False
    inside = next((path.relative_to(folder) for folder in folders if path.is_relative_to(folder)), None)
    if inside is None and _SYSTEM.match(path.as_posix()):
        return False
    return not any(_PRIVATE_NAME.fullmatch(part) for part in (inside or path).parts)


def _time_and_size(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


_watcher: ContextVar[FileUse | None] = ContextVar("watcher", default=None)


@cache
def _install_hook() -> None:
    """An audit hook cannot be removed, so there is one, which is idle outside `FileUse.watching`."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _FILE_EVENTS or (use := _watcher.get()) is None:
            return
        if event == "open":
            use.note(arguments[0], writes=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event in ("os.listdir", "os.scandir"):
            if "importlib" not in sys._getframe(1).f_code.co_filename:  # an import lists every folder on the path
                use.note(arguments[0], writes=False)
        elif event in ("os.system", "subprocess.Popen"):
            use.starts_programs = True
        elif arguments[-1] == -1:  # or else the name is relative to an open folder, which is not known here
            for name in arguments[:2]:
                use.note(name, writes=True)

    sys.addaudithook(hook)


class _Code:
    """The part of the user's code that a function can reach, found by following imports and names."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.modules: set[Path] = set()
        self.texts: set[str] = set()  # the strings in that part, some of which name files
        self._folders = folders
        self._import_path = [*folders, *(Path(entry).absolute() for entry in sys.path)]
        self._names: set[str] = set()
        self._unreached: list[tuple[set[str], ast.stmt]] = []  # top-level statements, with the names that they bind

    def start_at(self, function: Callable[..., Any], name: str) -> None:
        inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
        plain = inner if inspect.isroutine(inner) else type(inner).__call__
        self._names |= {name, getattr(inner, "__name__", type(inner).__name__)}
        if code := getattr(plain, "__code__", None):
            with suppress(OSError, TypeError, SyntaxError):
                tree = ast.parse("".join(inspect.findsource(plain)[0]))
                self._add_module(tree, Path(code.co_filename).absolute().parent)
                for node in ast.walk(tree):
                    if isinstance(node, ast.Lambda | ast.FunctionDef) and node.lineno == code.co_firstlineno:
                        self._reach(node)
            self._follow_names()
            # A closure's values, and those from another cell of a notebook, are in no statement of its own source.
            values = [value for key, value in plain.__globals__.items() if key in self._names]
            with suppress(ValueError):  # a variable of the closure is not yet set
                values += [cell.cell_contents for cell in plain.__closure__ or ()]
            for value in values:
                self._add_value(value, code.co_filename)
        self._follow_names()

    def _add_value(self, value: object, own_file: str) -> None:
        if isinstance(value, str | Path):
            self.texts.add(str(value))
        elif (file := getattr(inspect.getmodule(value), "__file__", None)) and file != own_file:
            self._names.add(getattr(value, "__name__", type(value).__name__))
            self._add_file(Path(file).absolute())

    def _add_file(self, path: Path) -> None:
        if path not in self.modules and path.is_file() and is_users_own(path, self._folders):
            self.modules.add(path)
            with suppress(SyntaxError, ValueError):
                self._add_module(ast.parse(path.read_bytes()), path.parent)

    def _add_module(self, tree: ast.Module, folder: Path) -> None:
        for statement in tree.body:
            if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
                continue
            self._unreached.append((_names_bound_by(statement), statement))
            for node in ast.walk(statement):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    self._add_import(node, folder)

    def _add_import(self, node: ast.Import | ast.ImportFrom, folder: Path) -> None:
        package, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
        roots = [folder, *folder.parents][level - 1 : level] if level else self._import_path
        for alias in node.names:
            parts = f"{package}.{alias.name}".strip(".").split(".")
            root = next((root for root in roots if any(map(os.path.exists, _forms(root / parts[0])))), None)
            if root is None:
                continue
            for length in range(1, len(parts) + 1):
                for path in _forms(root.joinpath(*parts[:length])):
                    self._add_file(path / "__init__.py" if path.is_dir() else path)

    def _follow_names(self) -> None:
        while reached := [entry for entry in self._unreached if entry[0] & self._names]:
            self._unreached = [entry for entry in self._unreached if not entry[0] & self._names]
            for _, statement in reached:
                self._reach(statement)

    def _reach(self, node: ast.AST) -> None:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            self.texts.add(node.value)
        elif isinstance(node, ast.Name):
            self._names.add(node.id)
        elif isinstance(node, ast.Attribute):
            self._names.add(node.attr)
        elif isinstance(node, ast.alias) and node.asname in self._names:
            self._names.add(node.name)
        if not _opens_for_writing(node):
            for child in ast.iter_child_nodes(node):
                self._reach(child)


def _forms(stem: Path) -> tuple[Path, Path]:
    return stem, stem.with_name(f"{stem.name}.py")


def _names_bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return assigned | {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname}


def _opens_for_writing(node: ast.AST) -> bool:
    """Recognise `open(log, "a")`, `log.open("a")` and `log.write_text`, whose files are outputs."""
    if isinstance(node, ast.Attribute):
        return node.attr in ("write_text", "write_bytes", "touch")
    if not isinstance(node, ast.Call) or not ast.unparse(node.func).endswith("open"):
        return False
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    return any(isinstance(one, ast.Constant) and _WRITING_MODE.fullmatch(str(one.value)) for one in arguments)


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
