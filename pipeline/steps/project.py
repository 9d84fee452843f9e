"""Opening a project: its config, and the places of its keys, its human labels and its store."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.config import Config, JudgesFile
from pipeline.core.manifest import Manifest
from pipeline.core.settings import Origin, read_yaml, validate
from pipeline.errors import PipelineError
from pipeline.judges.base import Judge
from pipeline.rundir.layout import CONFIG
from pipeline.rundir.manifest_file import read_manifest
from pipeline.rundir.origin import RUNS, STORE, find_origin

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
