"""`verify`: check a run directory against its hashes, and recompute its figures from its labels."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.core.manifest import Manifest
from pipeline.errors import PipelineError
from pipeline.migrations.human_labels import format_one_hash, old_folders
from pipeline.runner.analysing import compute_results
from pipeline.runner.baseline import earlier_baselines
from pipeline.runner.directory import changed_files, read_manifest, read_results, scratch_folder, versions_in_use
from pipeline.runner.finished import Reopened, reopen_with_text

ABSENT = "(absent)"


class Change(NamedTuple):
    path: str  # the keys that lead to it, joined by dots
    was: Any
    now: Any


def differences(was: Any, now: Any, path: str = "") -> Iterator[Change]:
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        was, now = dict(enumerate(was)), dict(enumerate(now))
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            inner_path = f"{path}.{key}" if path else str(key)
            yield from differences(was.get(key, ABSENT), now.get(key, ABSENT), inner_path)
    elif was != now:
        yield Change(path, was, now)


COMPUTING_LIBRARIES = ("judge-pipeline", "numpy", "scipy")

# No change of method moves a plain count or a judge's raw rate, so a new version is no excuse for these.
_PLAIN_FIGURE = re.compile(r"\.judges\..+\.((counts|unlabelled)\..+|strict\.(rate|count|n))$")
# Nor for these, unless its human labels are from release 0.1.0, where whoever came first had the last word.
_AGAINST_PEOPLE = re.compile(r"\.judges\..+\.screening\.(tp|fn|fp|tn)$")


@dataclass
class Verification:
    files: int
    problems: list[str] = field(default_factory=list)
    version_change: list[str] = field(default_factory=list)  # the versions that differ, then the figures that moved

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(directory: Path) -> Verification:
    manifest = read_manifest(directory)
    problems = changed_files(directory, manifest.files)
    try:
        stored = read_results(directory)
        with scratch_folder() as folder:
            reopened = reopen_with_text(directory, folder)
            changed_corpora = _corpora_with_other_text(reopened)
        recomputed = _recompute(reopened, directory)
    except (PipelineError, LookupError, ValueError, TypeError, OSError) as error:
        return Verification(len(manifest.files), [*problems, f"the figures cannot be recomputed: {error}"])

    problems += [f"the text of corpus {name} has changed" for name in changed_corpora]

    # A study's claims rest on files outside the directory.
    changes = list(differences(stored | {"claims": []}, recomputed))
    upgrades = _upgrades(manifest)
    if not upgrades:
        return Verification(len(manifest.files), [*problems, *map(_describe, changes)])
    changes = [change for change in changes if change.was != ABSENT]  # a later version adds fields
    fixed = [_PLAIN_FIGURE] if old_folders(directory) else [_PLAIN_FIGURE, _AGAINST_PEOPLE]
    moved: list[str] = []
    for change in changes:
        is_fixed = any(pattern.search(change.path) for pattern in fixed)
        (problems if is_fixed else moved).append(_describe(change))
    return Verification(len(manifest.files), problems, [*upgrades, *moved] if moved else [])


def _corpora_with_other_text(reopened: Reopened) -> list[str]:
    """Release 0.1.0 read an agent's trace otherwise, and so gave the same file another hash."""
    recorded = {name: facts.content_hash for name, facts in reopened.manifest.corpora.items()}
    return [
        name
        for name, corpus in reopened.inputs.corpora.items()
        if recorded.get(name) != corpus.content_hash and recorded.get(name) != format_one_hash(corpus)
    ]


def _recompute(reopened: Reopened, directory: Path) -> Any:
    baselines = earlier_baselines(reopened.inputs, directory)
    results = compute_results(reopened.inputs, reopened.ratings, reopened.manifest.judges, baselines)
    return json.loads(results.to_json())


def _upgrades(manifest: Manifest) -> list[str]:
    now = versions_in_use()
    return [
        f"{name} was {manifest.versions.get(name)}, and is {now[name]}"
        for name in COMPUTING_LIBRARIES
        if manifest.versions.get(name) != now[name]
    ]


def _describe(change: Change) -> str:
    return f"{change.path} is {change.was!r:.80} in results.json, but recomputes to {change.now!r:.80}"
