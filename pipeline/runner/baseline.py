"""The earlier run that a gate compares with. A gated run keeps a copy of its data, so that it verifies on its own."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.analysis.settings import Gate
from pipeline.core.text import as_typed
from pipeline.errors import InputError
from pipeline.human.record import FOLDER as HUMAN_LABELS
from pipeline.migrations.runs import BASELINE_FILE, copy_baseline_file, read_baseline_file
from pipeline.runner.analysing import Baseline, analyse_tasks
from pipeline.runner.config import Config
from pipeline.runner.directory import BASELINE, CONFIG, CORPORA, LABELS, MANIFEST, PROMPTS, RUBRIC, scratch_folder
from pipeline.runner.finished import read_run_with_text
from pipeline.runner.project import Project
from pipeline.runner.tasks import Task, TaskKey


@contextmanager
def open_baselines(config: Config, tasks: Sequence[Task], folder: Path) -> Iterator[Mapping[TaskKey, Baseline]]:
    """Yield each compared task's counterpart in the earlier run, whose rows can be read while the block lasts.

    There are none unless `gate.baseline` is a path, which starts at `folder`.
    """
    gate, source = config.gate, _baseline_path(config, folder)
    if gate is None or source is None:
        yield {}
        return
    compared = [
        task
        for task in tasks
        if task.corpus.name in config.gated_corpora and gate.compared(task.rubric.name, task.metrics)
    ]
    if source.name == BASELINE_FILE and source.is_file():
        yield {task.key: Baseline(read_baseline_file(source, *task.key, task.metrics)) for task in compared}
        return
    if not (source / MANIFEST).is_file():
        raise InputError(
            f"gate.baseline: '{gate.baseline}' is neither a corpus of this config nor a run directory. Name one, or "
            f"pin these responses as the baseline: run once with `--out {as_typed(source)}`."
        )
    with scratch_folder() as scratch:
        earlier = read_run_with_text(source, scratch)
        if not earlier.complete:
            raise InputError(f"gate.baseline: {source} is an unfinished run. Finish it, or name another.")
        counterparts = {task.key: _counterpart(task, earlier.tasks, gate, source) for task in compared}
        rubrics = {task.rubric.name for task in counterparts.values()}
        analysed = analyse_tasks(earlier.config, [task for task in earlier.tasks if task.rubric.name in rubrics])
        yield {key: Baseline(analysed[task.key].arm, task) for key, task in counterparts.items()}


def keep_baseline(config: Config, folder: Path, run_folder: Path) -> Gate | None:
    """Copy the earlier run's data into a new run, and return the gate that finds it there."""
    gate, source = config.gate, _baseline_path(config, folder)
    if gate is None or source is None:
        return gate
    if source.is_file():
        copy_baseline_file(source, run_folder)
        return gate.model_copy(update={"baseline": BASELINE_FILE})
    (run_folder / BASELINE).mkdir()
    for name in (MANIFEST, CONFIG, RUBRIC, LABELS, CORPORA, PROMPTS, HUMAN_LABELS):
        if (source / name).exists():
            copy = shutil.copytree if (source / name).is_dir() else shutil.copyfile
            copy(source / name, run_folder / BASELINE / name)
    return gate.model_copy(update={"baseline": f"./{BASELINE}"})


def is_the_baseline(project: Project, directory: Path) -> bool:
    source = _baseline_path(project.config, project.folder)
    return source is not None and source.resolve() == directory.resolve()


def check_baseline_is_kept(project: Project, directory: Path) -> None:
    """Refuse to write a run over its own baseline, which the next run would then pass against."""
    if is_the_baseline(project, directory):
        raise InputError(
            f"--out: {directory} is the gate's baseline, and this run would replace it. Name another folder. To pin a "
            "new baseline, remove the old one and run without --gate."
        )


def _baseline_path(config: Config, folder: Path) -> Path | None:
    baseline = config.gate.baseline if config.gate else None
    if baseline is None or any(corpus.name == baseline for corpus in config.corpora):
        return None
    return folder / baseline


def _counterpart(task: Task, earlier: Sequence[Task], gate: Gate, source: Path) -> Task:
    """Find the earlier run's task with the same rubric and corpus, by their names.

    The names may differ where each run has only one rubric, and where the earlier run has only one corpus.
    """
    rubric, corpus = task.key
    if task.other_rubrics or earlier[0].other_rubrics:
        earlier = [other for other in earlier if other.rubric.name == rubric]
    if not earlier:
        raise InputError(f"gate.baseline: {source} has no rubric named '{rubric}'. Add it with `rescore --add-rubric`.")
    if not task.rubric.measures_as(earlier[0].rubric):
        raise InputError(f"gate.baseline: {source} has other strict classes or scores. Rescore it with this rubric.")
    compared = [metric.name for metric in gate.compared(rubric, task.metrics)]
    if "lenient" in compared and set(task.rubric.lenient_names) != set(earlier[0].rubric.lenient_names):
        raise InputError(f"gate.baseline: {source} has other lenient classes. Rescore it with this rubric.")
    ledger, old_question = task.human.ledger, earlier[0].human.ledger.question
    if ledger.has_rubric(old_question.rubric) and not ledger.asks(old_question):
        raise InputError(
            f"gate.baseline: {source} was labelled under another wording of the rubric. Pin it again, or if the "
            f"question is the same, say so with `label CONFIG --same-question {old_question.wording}`."
        )
    if len(earlier) > 1:
        earlier = [other for other in earlier if other.corpus.name == corpus]
    if not earlier:
        raise InputError(f"gate.baseline: {source} has no corpus named '{corpus}'. Give the corpora the same names.")
    old, new = earlier[0].corpus.settings, task.corpus.settings
    if old.reduction != new.reduction or not old.has_the_units_of(new):
        raise InputError(f"gate.baseline: {source} has another `unit:` than '{corpus}'. Run it again with the same.")
    return earlier[0]
