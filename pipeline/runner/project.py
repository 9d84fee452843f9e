"""A project: its config and rubrics, and where its API keys, human labels and store are."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from dotenv import dotenv_values

from pipeline.core.manifest import Manifest
from pipeline.core.rubric import Rubric, load_rubric
from pipeline.core.settings import Origin, read_yaml, validate
from pipeline.core.spelling import fold
from pipeline.corpus.files import reading
from pipeline.errors import InputError, PipelineError, require_known
from pipeline.judges.base import Judge
from pipeline.runner.config import Config, JudgesFile
from pipeline.runner.directory import CONFIG, read_manifest

RUNS = "runs"
STORE = "cache.sqlite"
LEVELS_SEARCHED = 3


class RunOrigin(NamedTuple):
    home: Path  # the project's folder, with its .env file and its human labels
    store: Path  # it may not exist


def find_origin(directory: Path, manifest: Manifest) -> RunOrigin:
    directory = Path(os.path.normpath(directory))
    old_home, old_store = Path(manifest.config_folder), Path(manifest.store)
    home = _home(directory, manifest)
    stores = [old_store]
    if old_store.is_relative_to(old_home):
        stores.append(home / old_store.relative_to(old_home))
    stores.append(directory.parent / old_store.name)
    return RunOrigin(home, next((store for store in stores if store.is_file()), old_store))


def _home(directory: Path, manifest: Manifest) -> Path:
    """A project that has moved took its runs along, so its folder is where it was relative to them."""
    old_home = Path(manifest.config_folder)
    # Release 0.1.0 did not record a run's place, so the usual one is assumed.
    old_directory = Path(manifest.directory) if manifest.directory else old_home / RUNS / directory.name
    if old_directory.is_relative_to(old_home):
        inside = old_directory.relative_to(old_home).parts
        outside = len(directory.parts) - len(inside)
        if directory.parts[outside:] == inside:
            return Path(*directory.parts[:outside])
    if old_home.is_dir():
        return old_home
    homes_with_a_store = (folder for folder in directory.parents[:LEVELS_SEARCHED] if (folder / RUNS / STORE).is_file())
    return next(homes_with_a_store, directory)


PathLike = str | os.PathLike[str]
ConfigLike = PathLike | Mapping[str, Any]
JudgeLike = str | Mapping[str, Any] | Callable[..., Any] | Judge
JudgesLike = PathLike | Sequence[JudgeLike]


@dataclass(frozen=True)
class Project:
    config: Config
    folder: Path  # the config's own; its paths start here
    home: Path  # has `.env` and `runs/`; it differs from `folder` where the config is a run directory's
    store: Path
    label_places: tuple[Path, ...]  # the folders whose `human-labels/` count, the preferred one first
    config_file: Path | None = None  # as the user typed it


def open_project(given: ConfigLike, cache: PathLike | None = None, **overrides: Any) -> Project:
    """Read a config file, or take a mapping whose paths start at the working directory.

    An override that is not None takes the place of the config's key.
    """
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if isinstance(given, Mapping):
        folder, config_file = Path.cwd(), None
        config = validate(Config, {**given, **overrides}, "config", Origin(folder))
    elif _belongs_to_a_run(Path(given)):
        return _project_of_config_in_run(Path(given), cache, overrides)
    else:
        folder, config_file = Path(given).absolute().parent, Path(given)
        config = validate(Config, read_yaml(config_file) | overrides, config_file, Origin(folder))
    store = Path(cache).absolute() if cache else folder / RUNS / STORE
    return Project(config, folder, folder, store, (folder,), config_file)


def project_of_run(directory: Path, manifest: Manifest, **overrides: Any) -> Project:
    """Open the frozen config of a finished run, with the human labels that it was made with."""
    origin = find_origin(directory, manifest)
    keys = read_yaml(directory / CONFIG) | overrides
    keys["judges"] = _moved(keys.get("judges"), Path(manifest.config_folder), origin.home)
    config = validate(Config, keys, directory / CONFIG, Origin(directory, written_by_a_run=True, project=origin.home))
    return Project(config, directory, origin.home, origin.store, (directory,))


def _belongs_to_a_run(config_file: Path) -> bool:
    try:
        return config_file.name == CONFIG and CONFIG in read_manifest(config_file.parent).files
    except PipelineError:
        return False


def _project_of_config_in_run(config_file: Path, cache: PathLike | None, overrides: Mapping[str, Any]) -> Project:
    directory = config_file.absolute().parent
    project = project_of_run(directory, read_manifest(directory), **overrides)
    store = project.store if project.store.exists() else project.home / RUNS / STORE
    return replace(
        project,
        store=Path(cache).absolute() if cache else store,
        label_places=(project.home, directory),
        config_file=config_file,
    )


def _moved(value: Any, old_home: Path, new_home: Path) -> Any:
    """Point the paths that a run did not copy, such as a function's file, at the project's new place."""
    if isinstance(value, list):
        return [_moved(inner, old_home, new_home) for inner in value]
    if isinstance(value, dict):
        return {key: inner if key == "params" else _moved(inner, old_home, new_home) for key, inner in value.items()}
    if isinstance(value, str) and old_home != new_home and Path(value).is_relative_to(old_home):
        return str(new_home / Path(value).relative_to(old_home))
    return value


def load_judges(judges: JudgesLike) -> list[Judge]:
    """Read a YAML file with a `judges:` list, or take model names, mappings and callables."""
    if isinstance(judges, str | os.PathLike):
        return validate(JudgesFile, read_yaml(Path(judges)), judges, Origin(Path(judges).absolute().parent)).judges
    if not judges:
        return []
    return validate(JudgesFile, {"judges": list(judges)}, "judges", Origin(Path.cwd())).judges


def load_rubrics(project: Project) -> list[Rubric]:
    rubrics = [load_rubric(entry, project.folder) for entry in project.config.rubric_entries]
    names = [rubric.name for rubric in rubrics]
    for name, count in Counter(map(fold, names)).items():
        if count > 1:
            raise InputError(f"rubric: two rubrics are named '{name}'. Give each its own `name:`.")
    # A run that is rescored under other rubrics still names its old ones, which is no mistake of the user's.
    if project.folder == project.home:
        for where, name in _references(project.config):
            require_known(name, names, "rubric", where)
    return rubrics


def _references(config: Config) -> Iterator[tuple[str, str]]:
    for judge in config.judges:
        for name in judge.rubrics or ():
            yield f"rubrics of judge '{judge.name}'", name
    for corpus in config.corpora:
        for name in corpus.human_labels.rubrics or ():
            yield f"human_labels.rubrics of corpus '{corpus.name}'", name
    for name in config.gate.rubrics if config.gate else ():
        yield "gate.rubrics", name


def others_than(rubric: Rubric, rubrics: Sequence[Rubric]) -> list[Rubric]:
    return [other for other in rubrics if other is not rubric]


_LOCK = threading.Lock()
_borrowers: Counter[str] = Counter()  # for each variable that was put into `os.environ`, the runs that need it


@dataclass(frozen=True, repr=False)
class Keys:
    process: Mapping[str, str]  # the process's own variables, which come before any file's
    files: Mapping[Path, Mapping[str, str]]  # by folder
    home: Path

    def environment(self, folder: Path | None = None) -> dict[str, str]:
        """Give the environment of something that was written in `folder`. Its `.env` comes before the project's."""
        return {**self.files[self.home], **self.files.get(folder or self.home, {}), **self.process}


@contextmanager
def keys_of_run(home: Path, other_folders: Iterable[Path] = ()) -> Iterator[Keys]:
    """Read the `.env` files of a project and of any other folders that its judges were written in.

    Libraries such as litellm read `os.environ` themselves, so the files' variables are put there for the duration.
    """
    files = {folder: _read_dotenv(folder / ".env") for folder in (*other_folders, home)}
    from_files = {name: value for variables in files.values() for name, value in variables.items()}
    with _LOCK:
        process = {name: value for name, value in os.environ.items() if not _borrowers[name]}
        lent = [name for name in from_files if name not in process]
        for name in lent:
            os.environ.setdefault(name, from_files[name])
            _borrowers[name] += 1
    try:
        yield Keys(process, files, home)
    finally:
        with _LOCK:
            for name in lent:
                _borrowers[name] -= 1
                if not _borrowers[name]:
                    os.environ.pop(name, None)


def _read_dotenv(path: Path) -> dict[str, str]:
    with reading(path, None):
        return {name: value for name, value in dotenv_values(path, encoding="utf-8-sig").items() if value}
