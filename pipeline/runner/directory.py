"""A run directory: the names of its files, its manifest, and moving a finished run into it.

A run is built in a staging folder, and moved in once it is whole. The directory may hold an earlier run, and files of
the user's own. Only the files that the earlier run's manifest lists are ever replaced or removed, and human labels only
where they are a copy.
"""

import json
import platform
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from pipeline.core.hashing import file_hash, file_stem
from pipeline.core.manifest import RUN_FORMAT, Manifest
from pipeline.errors import InputError, PipelineError, disk_errors
from pipeline.human.record import FOLDER as HUMAN_LABELS
from pipeline.migrations.runs import upgraded_manifest, upgraded_results
from pipeline.results import RESULTS_FORMAT, Results
from pipeline.version import VERSION

MANIFEST = "manifest.json"
CONFIG = "config.yaml"
RUBRIC = "rubric.yaml"
RESULTS = "results.json"
LABELS = "labels.jsonl"
LABELS_TABLE = "labels.csv"
WORKBOOK = "labelled.xlsx"
REPORT_PAGE = "report.html"
REPORT_TEXT = "report.md"
SUMMARY = "summary.md"

BASELINE = "baseline-run"
CORPORA = "corpora"
PROMPTS = "prompts"
STAGING_FOLDER = ".unfinished"
LOCK_FILE = ".unfinished.lock"

FILES_OF_EVERY_RUN = (
    MANIFEST,
    CONFIG,
    RUBRIC,
    RESULTS,
    LABELS,
    LABELS_TABLE,
    WORKBOOK,
    REPORT_PAGE,
    REPORT_TEXT,
    SUMMARY,
)
LIBRARIES_LOADED_ON_DEMAND = ("litellm", "ray", "torch", "transformers")

# A program for a child process. The child's stdin ends when this process does, even if it is killed.
_REMOVE_WHEN_INPUT_ENDS = "import sys; sys.stdin.read(); import shutil; shutil.rmtree(sys.argv[1], ignore_errors=True)"


def new_directory(parent: Path, name: str) -> Path:
    """Make an empty directory that is named after the run and the time."""
    stem = f"{file_stem(name)}-{datetime.now():%Y%m%d-%H%M%S}"
    with disk_errors():
        parent.mkdir(parents=True, exist_ok=True)
        directory, number = parent / stem, 1
        while True:
            try:
                directory.mkdir()
                return directory
            except FileExistsError:
                number += 1
                directory = parent / f"{stem}-{number}"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder, for work that freezes a corpus but leaves no run directory.

    The folder holds users' rows, so a small second process removes it if this one is killed.
    """
    with disk_errors():
        folder = tempfile.mkdtemp(prefix="judge-pipeline-")
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _REMOVE_WHEN_INPUT_ENDS, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # or a signal to the whole job would end it too
        ) as remover:
            try:
                yield Path(folder)
            finally:
                shutil.rmtree(folder, ignore_errors=True)
                remover.kill()


def write_text(path: Path, text: str) -> None:
    """Write the same bytes on every system, so that hashes agree."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")


def write_export(path: Path, text: str) -> None:
    """Write a file that the user asked for by name, outside any run directory."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Name another file.") from None


def read_results_json(directory: Path) -> dict[str, Any]:
    try:
        results: dict[str, Any] = json.loads((directory / RESULTS).read_bytes())
        if results["format"] > RESULTS_FORMAT:
            raise InputError(f"{directory / RESULTS} was written by a newer judge-pipeline. Upgrade to use it.")
        return upgraded_results(results, directory)
    except (OSError, ValueError, LookupError, TypeError):
        raise PipelineError(f"{directory / RESULTS} is missing or damaged. Make the run again.") from None


def read_results(directory: Path) -> Results:
    try:
        return Results.model_validate(read_results_json(directory))
    except ValidationError:
        raise InputError(f"{directory / RESULTS} is damaged. Make the run again, or leave it out.") from None


# The manifest


def versions_in_use() -> dict[str, str]:
    import scipy

    versions = {
        "judge-pipeline": VERSION,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": scipy.__version__,
    }
    return versions | {name: metadata.version(name) for name in LIBRARIES_LOADED_ON_DEMAND if name in sys.modules}


def write_manifest(folder: Path, manifest: Manifest) -> Manifest:
    """Add the hash of every file in `folder` to the manifest, write it there, and return it."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    hashes = {path.relative_to(folder).as_posix(): file_hash(path) for path in files}
    whole = manifest.model_copy(update={"files": hashes})
    write_text(folder / MANIFEST, whole.model_dump_json(indent=1) + "\n")
    return whole


def read_manifest(directory: Path) -> Manifest:
    try:
        stored = json.loads((directory / MANIFEST).read_bytes())
        manifest = Manifest.model_validate(upgraded_manifest(stored, directory))
    except OSError:
        raise InputError(
            f"{directory} is not a run directory: it has no {MANIFEST}. Name a folder that `run` wrote."
        ) from None
    except (ValueError, LookupError, TypeError):
        raise PipelineError(
            f"{directory / MANIFEST} is damaged, or is from a newer judge-pipeline. Run again, or upgrade."
        ) from None
    if manifest.format > RUN_FORMAT:
        raise InputError(f"{directory} was written by a newer judge-pipeline. Upgrade to use it.")
    return manifest


def changed_files(directory: Path, hashes: Mapping[str, str]) -> list[str]:
    """Describe each of these files that is missing or does not have its hash."""
    problems = []
    for name, expected in hashes.items():
        if not (directory / name).is_file():
            problems.append(f"{name} is missing")
        elif file_hash(directory / name) != expected:
            problems.append(f"{name} has changed")
    return problems


# Staging


@dataclass(frozen=True)
class Stage:
    """A run that is being built."""

    folder: Path  # where it is built
    destination: Path  # the run directory
    project_folder: Path

    def holds_original_labels(self) -> bool:
        """Return whether the destination holds human labels that are not merely an earlier run's copy."""
        present = _files_under(self.destination, HUMAN_LABELS)
        if not present:
            return False
        earlier = _earlier_run(self.destination)
        project_folders = [folder.resolve() for folder in (self.project_folder, earlier.project_folder) if folder]
        is_a_project_folder = self.destination.resolve() in project_folders
        records = [name for name in present if name.endswith(".jsonl") or name in earlier.hashes]  # no .DS_Store
        differs_from_the_copy = any(earlier.hashes.get(name) != file_hash(self.destination / name) for name in records)
        return is_a_project_folder or differs_from_the_copy

    def check_nothing_is_overwritten(self) -> None:
        """Refuse to go on if a file of this run would take the place of one of the user's."""
        replaceable = self._replaceable_files()
        for name in (*FILES_OF_EVERY_RUN, *_files_under(self.folder)):
            if (self.destination / name).exists() and name not in replaceable:
                raise InputError(
                    f"{self.destination / name} was not written by an earlier run, and this run would overwrite it. "
                    "Name another folder with --out."
                )

    def publish(self) -> None:
        """Move the finished run into its directory."""
        self.check_nothing_is_overwritten()
        new_files = _files_under(self.folder)
        self._remove(self._replaceable_files().difference(new_files))
        # The manifest goes first, so that after a crash it still lists every file that the next run may replace.
        other_files = [name for name in new_files if name != MANIFEST]
        for name in (MANIFEST, *other_files):
            (self.destination / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).replace(self.destination / name)

    def _replaceable_files(self) -> set[str]:
        listed = set(_earlier_run(self.destination).hashes)
        if not listed:
            return set()
        if self.holds_original_labels():
            listed -= set(_files_under(self.destination, HUMAN_LABELS))
        # A manifest that was edited, or a link, could lead out of the directory.
        root = self.destination.resolve()
        return {name for name in (MANIFEST, *listed) if (root / name).resolve().is_relative_to(root)}

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self.destination / name).unlink(missing_ok=True)
            for folder in Path(name).parents[:-1]:  # the last parent is the directory itself
                _remove_if_empty(self.destination / folder)


@contextmanager
def staged(destination: Path, project_folder: Path) -> Iterator[Stage]:
    """Yield a folder to build a run in. An earlier run in `destination` stays whole until the new run is complete."""
    if destination.is_file():
        raise InputError(f"{destination} is a file, and a run needs a folder. Name one with --out.")
    stage = Stage(destination / STAGING_FOLDER, destination, project_folder)
    destination.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(destination):
            try:
                shutil.rmtree(stage.folder, ignore_errors=True)  # left by a run that was killed
                stage.folder.mkdir()
                stage.check_nothing_is_overwritten()
                yield stage
                stage.publish()
            finally:
                shutil.rmtree(stage.folder, ignore_errors=True)
    finally:
        _remove_if_empty(destination)


@contextmanager
def _locked(destination: Path) -> Iterator[None]:
    """SQLite's lock holds between threads and between processes, on every system, and ends with its process."""
    path = destination / LOCK_FILE
    path.touch()  # so that a folder that cannot be written is reported as that
    with closing(sqlite3.connect(path, timeout=0)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise InputError(
                f"Another run is writing to {destination}. Wait for it to end, or name another folder with --out."
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file
                path.unlink()


@dataclass(frozen=True)
class _EarlierRun:
    hashes: dict[str, str]
    project_folder: Path | None


def _earlier_run(directory: Path) -> _EarlierRun:
    """Read what a directory's manifest lists. A missing file, or one that no run wrote, lists nothing."""
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
        return _EarlierRun(dict(manifest["files"]), Path(manifest["config_folder"]))
    except (OSError, ValueError, LookupError, TypeError):
        return _EarlierRun({}, None)


def _files_under(directory: Path, folder: str = "") -> list[str]:
    paths = (directory / folder).rglob("*")
    return [path.relative_to(directory).as_posix() for path in paths if path.is_file()]


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
