"""A user's Python function as an endpoint: loading it, calling it, and noticing that its code has changed."""

import asyncio
import hashlib
import importlib
import inspect
import json
import runpy
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

from pipeline.calls.dependencies import Dependencies, FileUse, named_files, normalised
from pipeline.calls.endpoint import Endpoint
from pipeline.calls.request import Fault, FaultKind, Reply, Request
from pipeline.calls.responses import ending_of
from pipeline.core.hashing import digest
from pipeline.core.spelling import as_text
from pipeline.core.text import quoted
from pipeline.errors import InputError

IN_MEMORY = "<in memory>"
WHOLE_ROW = "item"  # the parameter that gets all of a row's fields
IMAGES = "images"  # the parameter that gets the bytes of each image


@dataclass(frozen=True)
class UserFunction:
    """A function, by its place and name. One that has no place, such as a lambda, is held as it is."""

    place: str  # a .py file, a module, or IN_MEMORY
    name: str
    held: Callable[..., Any] | None = None
    project: Path = Path()  # the folder of its config

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "UserFunction":
        name = getattr(function, "__name__", type(function).__name__).strip("<>")
        module = getattr(function, "__module__", None) or ""
        at_top_level = isinstance(function, FunctionType) and getattr(sys.modules.get(module), name, None) is function
        if at_top_level and _source_lines(function):
            return cls(module, name)
        return cls(IN_MEMORY, name, function)

    def __str__(self) -> str:
        return f"{self.place}:{self.name}"

    def load(self) -> Callable[..., Any]:
        return self.loaded[0]

    def __getstate__(self) -> dict[str, Any]:
        """A Ray worker loads the function for itself."""
        return {name: value for name, value in vars(self).items() if name != "loaded"}

    @cached_property
    def loaded(self) -> tuple[Callable[..., Any], FileUse]:
        """The function, with the files that it has opened. A new `UserFunction` reloads it if they have changed."""
        if self.held is not None:
            return self.held, FileUse(self.folders)
        if self.place == IN_MEMORY:
            raise InputError(
                f"The function '{self.name}' existed only in the program that made this run. Pass it again as a "
                "judge of the same name, or put it in a .py file."
            )
        try:
            module = _load(self.place, self.folders)
        except Exception as error:  # the user's module can raise anything
            raise InputError(f"Cannot load {self.place} ({error!r}). Check the path and the code.") from None
        function: object = module.members.get(self.name)
        if not callable(function):
            raise InputError(f"{self.place} defines no function '{self.name}' at its top level.")
        return function, module.use

    @property
    def folders(self) -> tuple[Path, ...]:
        """Where its imports are looked for: beside its file, and then in its project."""
        beside = [Path(self.place).parent] if self.place.endswith(".py") else []
        return tuple(dict.fromkeys(normalised(folder) for folder in (*beside, self.project)))

    def dependencies(self, version: str, params: dict[str, Any]) -> Dependencies:
        function, use = self.loaded
        if self.place.endswith(".py"):
            own_file: Path | None = normalised(self.place)
        else:
            module_file = getattr(sys.modules.get(self.place), "__file__", None)
            own_file = normalised(module_file) if module_file and self.held is None else None
        named = named_files(function, self.name, params.values(), self.folders)
        return Dependencies(digest(self.name, version, params), own_file, named, use, own_file in use.read)

    def source(self) -> str:
        """Return the function's file, or its cell in a notebook, where that can be found."""
        return "".join(_source_lines(self.load()) or ())

    def version(self) -> str | None:
        """Hash the function's file, or its cell in a notebook. None means that a change could not be seen."""
        function = self.load()
        if self.held is not None:
            return _hash_of_object(function)
        if self.place.endswith(".py"):
            return digest(Path(self.place).read_bytes().replace(b"\r\n", b"\n"))
        lines = _source_lines(function)
        return digest(lines) if lines else _hash_of_object(function)


@dataclass(frozen=True, kw_only=True)
class FunctionEndpoint(Endpoint):
    function: UserFunction
    version: str  # a hash of its code, and the state of its files
    arguments: tuple[str, ...]  # the parameters that are filled from each row
    # Is told after each call, to store which files were opened. It has the store, so it stays behind on the driver.
    after_call: Callable[[], None] | None = field(default=None, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"after_call": None}

    @cached_property
    def identity(self) -> str:
        return self._identity(self.function.name, version=self.version)

    @property
    def takes_images(self) -> bool:
        return IMAGES in self.arguments


class FunctionTransport:
    """A request holds the row as JSON. Each of the function's parameters gets the field or column of its name."""

    def __init__(self, endpoint: FunctionEndpoint) -> None:
        self._endpoint = endpoint
        self._function, self._use = endpoint.function.loaded
        self._sent = json.dumps(endpoint.params, sort_keys=True)

    async def send(self, request: Request) -> Reply:
        fields = json.loads(request.messages[0]["content"])
        item = fields["row"] | fields
        offered = {WHOLE_ROW: item} | item
        if request.images or IMAGES not in item:  # a column of that name may hold something else
            offered[IMAGES] = [image.read() for image in request.images.values()]
        arguments = {name: offered.get(name) for name in self._endpoint.arguments}
        try:
            with self._use.watching():
                result = await asyncio.to_thread(self._function, **(arguments | self._endpoint.params))
                if inspect.isawaitable(result):
                    result = await result
        except Exception as error:
            message = f"The function raised {type(error).__name__}: {quoted(str(error))}. Fix it."
            raise Fault(FaultKind.REJECTED, message) from None
        finally:
            if self._endpoint.after_call:
                self._endpoint.after_call()
        text = as_text(result)
        return Reply(text, ending_of(None, text), sent=self._sent)

    async def close(self) -> None:
        pass


class _Module(NamedTuple):
    members: dict[str, Any]
    use: FileUse


_modules: dict[tuple[str, tuple[Path, ...]], _Module] = {}
_import_path: list[str] = []  # the entries of `sys.path` that were added here, the latest first
_loading = threading.RLock()


def _load(place: str, folders: tuple[Path, ...]) -> _Module:
    with _loading:
        if any(module.use.is_outdated for module in _modules.values()) or _is_another_project(folders):
            _forget_modules()
        module = _modules.get((place, folders))
        imported = getattr(sys.modules.get(place), "__dict__", None)
        if module is None or (not place.endswith(".py") and module.members is not imported):
            use = FileUse(folders)
            with _imports_from(folders), use.watching():
                try:
                    members = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
                except Exception:
                    _modules[place, folders] = _Module({}, use)
                    _forget_modules()  # so that a module which is then fixed is read again
                    raise
            _modules[place, folders] = _Module(members, use)
        return _modules[place, folders]


def _is_another_project(folders: tuple[Path, ...]) -> bool:
    """Two projects in one process may each have a `helpers.py`, and Python keeps one module of a name."""
    return any(folders[-1] != loaded[-1] for _, loaded in _modules)


def _forget_modules() -> None:
    """Drop the modules that users' functions have imported. Those that the program itself imported stay."""
    files = {str(path) for module in _modules.values() for path in module.use.read.copy()}
    for name, module in sys.modules.copy().items():
        namespace = getattr(module, "__dict__", {})
        is_bare_folder = namespace.get("__file__") is None and "__path__" in namespace
        if name != "__main__" and (
            namespace.get("__file__") in files
            or (is_bare_folder and any(str(Path(file).parent) in namespace["__path__"] for file in files))
        ):
            del sys.modules[name]
            # Python would take the bytecode for current after an edit of the same size within the same second.
            with suppress(OSError, KeyError, TypeError):
                Path(namespace["__cached__"]).unlink()
    _modules.clear()


@contextmanager
def _imports_from(folders: Sequence[Path]) -> Iterator[None]:
    """Put the folders first on the import path, as for a script. Afterwards they go last, to hide no library."""
    entries = [str(folder) for folder in folders]
    programs_own = [entry for entry in sys.path if entry not in _import_path]
    _import_path[:] = [entry for entry in dict.fromkeys([*entries, *_import_path]) if entry not in programs_own]
    sys.path[:] = [*entries, *programs_own, *_import_path]
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for entry in entries:
            sys.path.remove(entry)


def _source_lines(function: Callable[..., Any]) -> list[str] | None:
    try:
        lines, _ = inspect.findsource(inspect.unwrap(function))
    except (OSError, TypeError):
        return None
    return lines


def _hash_of_object(function: Callable[..., Any]) -> str | None:
    """A pickle holds the values that a closure or an object carries, but only the name of code that can be imported."""
    import cloudpickle

    try:
        pickled = cloudpickle.dumps(function)
    except Exception:  # an object can refuse to be pickled with any error
        return None
    code = function.func if isinstance(function, partial) else function
    source = _source_lines(code) or _source_lines(type(code))
    return digest(hashlib.sha256(pickled).hexdigest(), source)
