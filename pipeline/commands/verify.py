"""`verify`: check a run directory against its hashes, and recompute its figures from its labels."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.core.manifest import Manifest
from pipeline.errors import PipelineError
from pipeline.migrations.human_labels import labels_need_migrating
from pipeline.runner.analysing import compute_results
from pipeline.runner.baseline import open_baselines
from pipeline.runner.directory import (
    changed_files,
    read_manifest,
    read_results_json,
    scratch_folder,
    versions_in_use,
)
from pipeline.runner.finished import StoredRun, read_run_with_text
from pipeline.runner.project import PathLike
from pipeline.runner.tasks import corpora_of
from pipeline.version import VERSION

COMPUTING_LIBRARIES = ("judge-pipeline", "numpy", "scipy")
ABSENT = "(absent)"

# No change of method moves these figures, so another version of a library is no excuse for a difference in them.
_RAW_FIGURE = re.compile(r"\.judges\..+\.((counts|unlabelled)\..+|strict\.(rate|count|n))$")
_CONFUSION_COUNT = re.compile(r"\.judges\..+\.screening\.(tp|fn|fp|tn)$")


@dataclass
class Verification:
    files: int
    problems: list[str] = field(default_factory=list)
    version_change: list[str] = field(default_factory=list)  # the versions that differ, then the figures that moved

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(run_dir: PathLike) -> Verification:
    """Check a run's hashes and recompute every figure, from its directory alone.

    Args:
        run_dir: The run's directory.

    Returns:
        `ok`, the `problems` that were found, and in `version_change` the figures that a newer version computes
        differently.

    Example:
        >>> pipeline.verify(pipeline.run("config.yaml").directory).ok
        True
    """
    directory = Path(run_dir).absolute()
    manifest = read_manifest(directory)
    problems = changed_files(directory, manifest.files)
    try:
        stored = read_results_json(directory)
        with scratch_folder() as scratch:
            run = read_run_with_text(directory, scratch)
            changed_corpora = _changed_corpora(run)
            with open_baselines(run.config, run.tasks, directory) as baselines:
                recomputed = json.loads(compute_results(run.config, run.tasks, manifest.judges, baselines).to_json())
    except (PipelineError, LookupError, ValueError, TypeError, OSError) as error:
        return Verification(len(manifest.files), [*problems, f"the figures cannot be recomputed: {error}"])
    problems += [f"the text of corpus {name} has changed" for name in changed_corpora]

    # A study's claims rest on files outside the directory.
    changes = list(differences(stored | {"claims": []}, recomputed))
    versions = _changed_versions(manifest)
    if not versions:
        return Verification(len(manifest.files), [*problems, *map(_describe, changes)])
    changes = [change for change in changes if change.was != ABSENT]  # another version may add fields
    must_agree = [_RAW_FIGURE] if labels_need_migrating(directory) else [_RAW_FIGURE, _CONFUSION_COUNT]
    moved: list[str] = []
    for change in changes:
        is_a_problem = any(pattern.search(change.path) for pattern in must_agree)
        (problems if is_a_problem else moved).append(_describe(change))
    return Verification(len(manifest.files), problems, [*versions, *moved] if moved else [])


def _changed_corpora(run: StoredRun) -> list[str]:
    if run.manifest.versions.get("judge-pipeline") != VERSION:
        return []  # another version may read other text from the same frozen file, whose own hash has been checked
    corpora = corpora_of(run.tasks)
    return [name for name in corpora if run.manifest.corpora[name].content_hash != corpora[name].content_hash]


def _changed_versions(manifest: Manifest) -> list[str]:
    now = versions_in_use()
    return [
        f"{name} was {manifest.versions.get(name)}, and is {now[name]}"
        for name in COMPUTING_LIBRARIES
        if manifest.versions.get(name) != now[name]
    ]


class Change(NamedTuple):
    path: str  # the keys that lead to it, joined by dots
    was: Any
    now: Any


def differences(was: Any, now: Any, path: str = "") -> Iterator[Change]:
    """Yield each place where two JSON values differ."""
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        was, now = dict(enumerate(was)), dict(enumerate(now))
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            inner_path = f"{path}.{key}" if path else str(key)
            yield from differences(was.get(key, ABSENT), now.get(key, ABSENT), inner_path)
    elif was != now:
        yield Change(path, was, now)


def _describe(change: Change) -> str:
    return f"{change.path} is {change.was!r:.80} in results.json, but recomputes to {change.now!r:.80}"
