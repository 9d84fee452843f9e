"""Writing the files from which a run can be verified and made again."""

from datetime import UTC, datetime
from pathlib import Path

from pipeline.config import Config
from pipeline.core.manifest import CorpusFacts, Manifest
from pipeline.core.text import unquoted
from pipeline.rundir.baseline_file import Baselines, write_baselines
from pipeline.rundir.files import write_settings, write_text
from pipeline.rundir.label_files import JudgedColumn, write_labels
from pipeline.rundir.layout import BASELINE, CONFIG, RESULTS, RUBRIC
from pipeline.rundir.manifest_file import versions_in_use
from pipeline.rundir.staging import Stage
from pipeline.steps.finished import Run
from pipeline.steps.inputs import Inputs
from pipeline.steps.judging import Judged
from pipeline.steps.project import Project


def copy_human_labels(inputs: Inputs, stage: Stage) -> None:
    """Labels that are kept in the run's own directory need no copy, which would take their place."""
    places = [place.resolve() for place in inputs.record.places]
    if not (stage.destination.resolve() in places and stage.holds_original_labels()):
        inputs.record.copy_to(stage.folder)


def config_as_used(inputs: Inputs, judged: Judged, baselines: Baselines) -> Config:
    """Give the config that makes this run again from inside its directory."""
    config = inputs.config.model_copy(update={"judges": judged.judges})
    if config.gate and baselines:
        return config.model_copy(update={"gate": config.gate.model_copy(update={"baseline": BASELINE})})
    return config


def describe_run(project: Project, directory: Path, inputs: Inputs, judged: Judged) -> Manifest:
    """Every report takes its notices and errors from the manifest, so this is where quoted text is left out."""
    notices, judges = [*inputs.notices, *judged.notices], judged.facts
    if not inputs.config.report.include_text:
        notices = [unquoted(notice) for notice in notices]
        judges = {
            name: facts.model_copy(update={"problem": facts.problem and unquoted(facts.problem)})
            for name, facts in judges.items()
        }
    return Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions_in_use(),
        config_folder=str(project.home),
        store=str(project.store),
        directory=str(directory),
        corpora={
            name: CorpusFacts(
                content_hash=corpus.content_hash,
                source_file=corpus.source_name,
                rubrics_seen=judged.tries[name].rubrics,
                versions_tested=judged.tries[name].on_test_half,
            )
            for name, corpus in inputs.corpora.items()
        },
        judges=judges,
        notices=notices,
    )


def save_evidence(folder: Path, run: Run, inputs: Inputs, judged: Judged, baselines: Baselines) -> None:
    """Write the results, the labels, the settings and the baseline."""
    write_text(folder / RESULTS, run.results.to_json())
    columns = [
        JudgedColumn(place.rubric, place.corpus, inputs.corpora[place.corpus].ids, place.judge, judgement)
        for place, judgement in judged.judgements.items()
    ]
    write_labels(folder, columns, run.rubrics)
    if baselines:
        write_baselines(folder, baselines, run.rubrics)

    config = run.config.model_dump(exclude_defaults=True, exclude={"rubric"})
    # Screening and the audit are written in full, so that a later change of their defaults cannot alter this run.
    config |= run.config.model_dump(include={"screening", "audit"})
    templates = {path: source for column in columns for path, source in column.judgement.transcript.templates.items()}
    further = [rubric.as_written() for rubric in run.rubrics[1:]]
    settings = {CONFIG: {"rubric": [RUBRIC, *further] if further else RUBRIC} | config, RUBRIC: run.rubric.as_written()}
    write_settings(folder, settings, templates)
