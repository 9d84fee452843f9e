"""`rescore`: run an earlier run's frozen corpora again, with more judges or other rubrics."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.config import Config
from pipeline.core.manifest import Manifest
from pipeline.core.rubric import RubricLike
from pipeline.errors import InputError
from pipeline.judges.base import Judge
from pipeline.rundir.layout import CORPORA
from pipeline.rundir.manifest_file import changed_files, read_manifest
from pipeline.rundir.staging import new_directory
from pipeline.steps.finished import Run
from pipeline.steps.judging import CallOptions
from pipeline.steps.project import project_of_run
from pipeline.workflows.run import Study, run


def rescore(
    source: Path,
    added: Sequence[Judge],
    rubrics: Sequence[RubricLike],
    added_rubrics: Sequence[RubricLike],
    out: Path | None,
    cache: Path | None,
    options: CallOptions,
) -> Run:
    manifest = read_manifest(source)
    _check_corpora_are_intact(source, manifest)
    project = project_of_run(source, manifest)
    config = _with_judges(project.config, added)
    config = config.model_copy(update={"rubric": [*(rubrics or config.rubric_entries), *added_rubrics]})
    if cache is None:
        _check_store_is_there(project.store, manifest)
    project = replace(project, config=config, store=cache or project.store)
    return run(project, out or new_directory(source.parent, project.config.name), options, Study())


def _check_corpora_are_intact(source: Path, manifest: Manifest) -> None:
    hashes = {name: expected for name, expected in manifest.files.items() if name.startswith(f"{CORPORA}/")}
    if problems := changed_files(source, hashes):
        raise InputError(f"{source}: {problems[0]}. Restore it, or run the original config again.")


def _check_store_is_there(store: Path, manifest: Manifest) -> None:
    has_stored_replies = any(facts.calls or facts.sent for facts in manifest.judges.values())
    if has_stored_replies and not store.exists():
        raise InputError(
            f"The run's store {store} is gone, so its judges would be paid again. Say where it is, or name a new "
            "one, with --cache."
        )


def _with_judges(config: Config, added: Sequence[Judge]) -> Config:
    """An added judge labels every corpus, and takes the place of any judge of its name."""
    judges = {judge.name: judge for judge in (*config.judges, *added)}
    added_names = [judge.name for judge in added]
    corpora = [
        corpus.model_copy(update={"judges": [*corpus.judges, *added_names]}) if corpus.judges else corpus
        for corpus in config.corpora
    ]
    return config.model_copy(update={"judges": list(judges.values()), "corpora": corpora})
