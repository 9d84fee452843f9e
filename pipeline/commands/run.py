"""`run`, and the commands that are variations of it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pipeline.calls.session import Probe, Quote, Session
from pipeline.calls.store import open_store
from pipeline.core.manifest import Manifest
from pipeline.core.rubric import RubricLike
from pipeline.errors import InputError, disk_errors
from pipeline.judges.base import Judge
from pipeline.judges.scheduler import first_prompt, probe_each, run_judges
from pipeline.report.blocks import PrefaceBlock, as_report_blocks
from pipeline.results import Claim, Results
from pipeline.runner.analysing import compute_results
from pipeline.runner.baseline import check_baseline_is_kept, earlier_baselines
from pipeline.runner.config import Config
from pipeline.runner.directory import (
    CORPORA,
    changed_files,
    new_directory,
    read_manifest,
    scratch_folder,
    staged,
    write_manifest,
)
from pipeline.runner.finished import Run
from pipeline.runner.judging import CallOptions, assign, judge_corpora, keys_of_project, live_session
from pipeline.runner.outputs import config_as_used, copy_human_labels, describe_run, save_evidence, save_report
from pipeline.runner.project import Project, project_of_run
from pipeline.runner.tasks import prepare_inputs


class Study(NamedTuple):
    """What a published study adds to a run."""

    claims: Sequence[Claim] = ()
    preface: Callable[[Results], Sequence[PrefaceBlock]] | None = None


def run(project: Project, directory: Path, options: CallOptions, study: Study) -> Run:
    started = time.monotonic()
    check_baseline_is_kept(project, directory)
    with disk_errors(), staged(directory, project.home) as stage, open_store(project.store) as store:
        inputs = prepare_inputs(project, stage.folder)
        baselines = earlier_baselines(inputs, project.folder)
        copy_human_labels(inputs, stage)
        stage.check_nothing_is_overwritten()

        judged = judge_corpora(project, inputs, store, options)
        ratings = inputs.ratings(judged.labels)
        results = compute_results(inputs, ratings, judged.facts, baselines)

        finished = Run(
            results=results.model_copy(update={"claims": list(study.claims)}),
            config=config_as_used(inputs, judged, baselines),
            rubric=inputs.rubrics[0],
            further_rubrics=inputs.rubrics[1:],
            manifest=describe_run(project, directory, inputs, judged),
            directory=directory,
            config_file=project.config_file,
        )
        save_evidence(stage.folder, finished, inputs, judged, baselines)
        if study.preface:
            finished = replace(finished, preface=list(as_report_blocks(study.preface(finished.results))))
        save_report(stage.folder, finished, inputs, judged)
        timed = finished.manifest.model_copy(update={"seconds": round(time.monotonic() - started, 3)})
        return replace(finished, manifest=write_manifest(stage.folder, timed))


def analyse(project: Project, options: CallOptions) -> Results:
    with scratch_folder() as folder, open_store(project.store) as store:
        inputs = prepare_inputs(project, folder)
        baselines = earlier_baselines(inputs, project.folder)
        judged = judge_corpora(project, inputs, store, options)
    return compute_results(inputs, inputs.ratings(judged.labels), judged.facts, baselines)


@dataclass
class DryRun:
    prompt: str | None  # the first that a judge would get
    quotes: list[Quote]
    screen_first: bool  # if so, the quotes are the most that it could take
    notices: list[str]
    probes: list[Probe]
    calls: int = 0  # that the probes made
    spent_usd: float | None = 0.0


def dry_run(project: Project, options: CallOptions, probe: bool) -> DryRun:
    with (
        scratch_folder() as folder,
        open_store(project.store, may_write=False) as store,
        keys_of_project(project) as keys,
    ):
        inputs = prepare_inputs(project, folder, may_write=False)
        judges = [judge.pinned(offline=not probe) for judge in inputs.config.judges]
        assignments, notices = assign(inputs, judges, keys, store, options.refresh, is_dry_run=True)
        session = Session(store, options.retry)
        for judgement in run_judges(assignments, session).values():
            notices += judgement.notices
        live = live_session(inputs.config, store, options)
        probes = probe_each(assignments, live) if probe else []
        return DryRun(
            prompt=first_prompt(assignments),
            quotes=list(session.quotes.values()),
            screen_first=inputs.config.screen_first,
            notices=[*inputs.notices, *notices],
            probes=probes,
            calls=live.calls,
            spent_usd=live.spent,
        )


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
