"""`run`: freeze the corpora, ask the judges, analyse their labels, and write the run directory."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pipeline.calls.store import open_store
from pipeline.errors import disk_errors
from pipeline.report.preface import PrefaceBlock, as_report_blocks
from pipeline.results import Claim, Results
from pipeline.rundir.manifest_file import write_manifest
from pipeline.rundir.staging import staged
from pipeline.steps.analysing import compute_results
from pipeline.steps.baseline import check_baseline_is_kept, earlier_baselines
from pipeline.steps.finished import Run
from pipeline.steps.inputs import prepare_inputs
from pipeline.steps.judging import CallOptions, judge_corpora
from pipeline.steps.project import Project
from pipeline.steps.reporting import save_report
from pipeline.steps.saving import config_as_used, copy_human_labels, describe_run, save_evidence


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
