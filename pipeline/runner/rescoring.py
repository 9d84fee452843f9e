"""A finished run as a project again, with other judges or rubrics."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipeline.core.manifest import Manifest
from pipeline.core.rubric import RubricLike
from pipeline.errors import InputError
from pipeline.judges.base import Judge
from pipeline.runner.directory import CORPORA, changed_files
from pipeline.runner.project import Project


def check_corpora_are_intact(source: Path, manifest: Manifest) -> None:
    hashes = {name: expected for name, expected in manifest.files.items() if name.startswith(f"{CORPORA}/")}
    if problems := changed_files(source, hashes):
        raise InputError(f"{source}: {problems[0]}. Restore it, or run the original config again.")


def check_store_exists(store: Path, manifest: Manifest) -> None:
    has_stored_replies = any(facts.calls or facts.sent for facts in manifest.judges.values())
    if has_stored_replies and not store.exists():
        raise InputError(
            f"The run's store {store} is gone, so its judges would be paid again. Say where it is, or name a new "
            "one, with --cache."
        )


def with_judges(project: Project, added: Sequence[Judge]) -> Project:
    """An added judge labels every corpus, and takes the place of any judge of its name."""
    judges = {judge.name: judge for judge in (*project.config.judges, *added)}
    added_names = [judge.name for judge in added]
    corpora = [
        corpus.model_copy(update={"judges": [*corpus.judges, *added_names]}) if corpus.judges else corpus
        for corpus in project.config.corpora
    ]
    return project.with_config(judges=list(judges.values()), corpora=corpora)


def _rubric_names(project: Project) -> list[str]:
    return [rubric.name for rubric in project.load_rubrics()]


def with_rubrics_replaced(project: Project, rubrics: list[RubricLike]) -> Project:
    """The gate's limits for a rubric go to the one that takes its place."""
    changed, gate = project.with_config(rubric=rubrics), project.config.gate
    if gate is None:
        return changed
    old, new = _rubric_names(project), _rubric_names(changed)
    gone, come = [name for name in old if name not in new], [name for name in new if name not in old]
    if not come or gate.rubrics.keys().isdisjoint(gone):
        return changed
    if len(gone) > 1 or len(come) > 1:
        raise InputError(
            f"--rubric: it is not clear which new rubric gets the gate's limits for {' or '.join(gone)}. Give each the "
            "`name:` of the one that it replaces."
        )
    limits = gate.rubrics | {come[0]: gate.rubrics[gone[0]]}
    return changed.with_config(gate=gate.model_copy(update={"rubrics": limits}))


def with_rubrics_added(project: Project, rubrics: list[RubricLike]) -> Project:
    """A column of recorded labels answers the run's own rubrics, and no added one."""
    own = _rubric_names(project)
    judges = [
        judge.model_copy(update={"rubrics": own}) if judge.rubrics is None and _reads_one_column(judge) else judge
        for judge in project.config.judges
    ]
    return project.with_config(rubric=[*project.config.rubric_entries, *rubrics], judges=judges)


def _reads_one_column(judge: Judge) -> bool:
    """Tell whether a judge reads the same recorded labels whatever the rubric."""
    return bool(judge.label_columns("one")) and judge.label_columns("one") == judge.label_columns("another")


def rubric_list(rubrics: Any, home: Path) -> list[RubricLike]:
    """Return the rubrics as a list. A path starts at the working directory, and a name may be of the project's own."""
    listed = []
    for rubric in rubrics if isinstance(rubrics, list | tuple) else filter(None, [rubrics]):
        if isinstance(rubric, str | os.PathLike):
            places = [Path(rubric).absolute(), home / "rubrics" / f"{rubric}.yaml"]
            rubric = str(next((place for place in places if place.is_file()), rubric))
        listed.append(rubric)
    return listed
