"""A project: its config and rubrics, and where its API keys, its human labels and its store are."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from pipeline.core.manifest import Manifest
from pipeline.core.rubric import Rubric, load_rubric
from pipeline.core.settings import Origin, read_yaml, validate
from pipeline.core.spelling import fold
from pipeline.corpus.files import reading
from pipeline.errors import InputError, PipelineError, require_known
from pipeline.migrations.runs import upgraded_config, upgraded_rubric
from pipeline.runner.config import Config
from pipeline.runner.directory import CONFIG, read_manifest

RUNS = "runs"
STORE = "cache.sqlite"
LEVELS_SEARCHED = 3  # above a run directory, for a project that has moved

PathLike = str | os.PathLike[str]
ConfigLike = PathLike | Mapping[str, Any]


@dataclass(frozen=True)
class Project:
    config: Config
    folder: Path  # holds the config, whose paths start here
    home: Path  # holds `.env` and `runs/`; it is `folder` unless the config is a run directory's
    store: Path
    label_places: tuple[Path, ...]  # the folders whose `human-labels/` count, the preferred one first
    config_file: Path | None = None  # as the user typed it

    @property
    def is_frozen(self) -> bool:
        """Whether the config is a run directory's copy, which the user does not edit."""
        return self.folder != self.home

    def with_config(self, **changes: Any) -> "Project":
        return replace(self, config=self.config.model_copy(update=changes))

    def load_rubrics(self) -> list[Rubric]:
        rubrics = [
            load_rubric(upgraded_rubric(entry, self.folder), self.folder) for entry in self.config.rubric_entries
        ]
        names = [rubric.name for rubric in rubrics]
        for name, count in Counter(map(fold, names)).items():
            if count > 1:
                raise InputError(f"rubric: two rubrics are named '{name}'. Give each its own `name:`.")
        # After `rescore --rubric`, a frozen config still names the rubrics that were replaced.
        if not self.is_frozen:
            for where, name in self.config.rubric_mentions():
                require_known(name, names, "rubric", where)
        return rubrics

    def api_keys(self) -> AbstractContextManager["Keys"]:
        home = self.home
        if self.is_frozen and not (home / ".env").is_file():
            home = Path.cwd()  # the run directory may have come from another machine
        return keys_of_run(home, [judge.folder for judge in self.config.judges])


def open_project(given: ConfigLike, cache: PathLike | None = None, **overrides: Any) -> Project:
    """Read a config file, or take a mapping whose paths start at the working directory.

    An override that is not None takes the place of the config's key.
    """
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if isinstance(given, Mapping):
        folder, config_file = Path.cwd(), None
        config = validate(Config, {**given, **overrides}, "config", Origin(folder))
    elif _is_frozen_config(Path(given)):
        return _open_frozen_config(Path(given), cache, overrides)
    else:
        folder, config_file = Path(given).absolute().parent, Path(given)
        config = validate(Config, read_yaml(config_file) | overrides, config_file, Origin(folder))
    store = Path(cache).absolute() if cache else folder / RUNS / STORE
    return Project(config, folder, folder, store, (folder,), config_file)


def project_of_run(directory: Path, manifest: Manifest, **overrides: Any) -> Project:
    """Open the frozen config of a finished run, with the human labels that the run used."""
    normalised = Path(os.path.normpath(directory))
    home = _find_home(normalised, manifest)
    keys = upgraded_config(read_yaml(directory / CONFIG), manifest.format) | overrides
    keys["judges"] = _with_paths_moved(keys.get("judges"), Path(manifest.config_folder), home)
    config = validate(Config, keys, directory / CONFIG, Origin(directory, project=home))
    return Project(config, directory, home, _find_store(normalised, manifest, home), (directory,))


def _is_frozen_config(config_file: Path) -> bool:
    try:
        return config_file.name == CONFIG and CONFIG in read_manifest(config_file.parent).files
    except PipelineError:
        return False


def _open_frozen_config(config_file: Path, cache: PathLike | None, overrides: Mapping[str, Any]) -> Project:
    """Open a run's `config.yaml` to run it again. Human labels that the project has gained since then count too."""
    directory = config_file.absolute().parent
    project = project_of_run(directory, read_manifest(directory), **overrides)
    store = project.store if project.store.exists() else project.home / RUNS / STORE
    return replace(
        project,
        store=Path(cache).absolute() if cache else store,
        label_places=(project.home, directory),
        config_file=config_file,
    )


def _find_home(directory: Path, manifest: Manifest) -> Path:
    """Find the project that a run came from. If both have moved, they keep their places relative to each other."""
    old_home, old_directory = Path(manifest.config_folder), Path(manifest.directory)
    if old_directory.is_relative_to(old_home):
        inside = old_directory.relative_to(old_home).parts
        outside = len(directory.parts) - len(inside)
        if directory.parts[outside:] == inside:
            return Path(*directory.parts[:outside])
    if old_home.is_dir():
        return old_home
    homes_with_a_store = (folder for folder in directory.parents[:LEVELS_SEARCHED] if (folder / RUNS / STORE).is_file())
    return next(homes_with_a_store, directory)


def _find_store(directory: Path, manifest: Manifest, home: Path) -> Path:
    """Find the store that a run used. If it is gone, return the path that it had."""
    old_home, old_store = Path(manifest.config_folder), Path(manifest.store)
    stores = [old_store]
    if old_store.is_relative_to(old_home):
        stores.append(home / old_store.relative_to(old_home))
    stores.append(directory.parent / old_store.name)
    return next((store for store in stores if store.is_file()), old_store)


def _with_paths_moved(value: Any, old_home: Path, new_home: Path) -> Any:
    """Point the paths that a run did not copy, such as a function's file, at the project's new place."""
    if isinstance(value, list):
        return [_with_paths_moved(inner, old_home, new_home) for inner in value]
    if isinstance(value, dict):
        return {
            key: inner if key == "params" else _with_paths_moved(inner, old_home, new_home)
            for key, inner in value.items()
        }
    if isinstance(value, str) and old_home != new_home and Path(value).is_relative_to(old_home):
        return str(new_home / Path(value).relative_to(old_home))
    return value


# API keys from `.env` files. They belong to one run, and are gone from the process when it ends.

_LOCK = threading.Lock()
_runs_using: Counter[str] = Counter()  # for each variable that was put into `os.environ`, how many runs need it


@dataclass(frozen=True, repr=False)
class Keys:
    process: Mapping[str, str]  # the process's own variables, which come before any file's
    files: Mapping[Path, Mapping[str, str]]  # by folder
    home: Path

    def environment(self, folder: Path | None = None) -> dict[str, str]:
        """Return the variables for a judge that was defined in `folder`, whose `.env` comes before the project's."""
        return {**self.files[self.home], **self.files.get(folder or self.home, {}), **self.process}


@contextmanager
def keys_of_run(home: Path, other_folders: Iterable[Path] = ()) -> Iterator[Keys]:
    """Read the `.env` files of a project and of any other folders that its judges were defined in.

    Libraries such as litellm read `os.environ` themselves, so the files' variables are put there for the duration.
    """
    files = {folder: _read_dotenv(folder / ".env") for folder in (*other_folders, home)}
    from_files = {name: value for variables in files.values() for name, value in variables.items()}
    with _LOCK:
        process = {name: value for name, value in os.environ.items() if not _runs_using[name]}
        added = [name for name in from_files if name not in process]
        for name in added:
            os.environ.setdefault(name, from_files[name])
            _runs_using[name] += 1
    try:
        yield Keys(process, files, home)
    finally:
        with _LOCK:
            for name in added:
                _runs_using[name] -= 1
                if not _runs_using[name]:
                    os.environ.pop(name, None)


def _read_dotenv(path: Path) -> dict[str, str]:
    with reading(path, None):
        return {name: value for name, value in dotenv_values(path, encoding="utf-8-sig").items() if value}
