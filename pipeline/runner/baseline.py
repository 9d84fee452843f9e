"""The earlier run that a gate compares with.

A gated run keeps all that it needs of that run in `baseline.json`, so that it can be verified on its own.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.analysis.comparisons import ComparisonArm
from pipeline.analysis.panel import Means
from pipeline.core.arrays import Floats
from pipeline.core.metric import Metric, Metrics
from pipeline.errors import InputError
from pipeline.migrations.runs import upgraded_baselines
from pipeline.results import ErrorRates, Figure
from pipeline.runner.analysing import analyse_tasks
from pipeline.runner.config import Config
from pipeline.runner.directory import BASELINE, MANIFEST, write_text
from pipeline.runner.finished import read_run
from pipeline.runner.project import Project
from pipeline.runner.tasks import Task, TaskKey
from pipeline.stats.means import Column, Extreme, Mean

Baselines = Mapping[TaskKey, ComparisonArm]
"""For each gated task, its counterpart in the earlier run."""


def load_baselines(config: Config, tasks: Sequence[Task], folder: Path) -> Baselines:
    """Return the gated tasks' baselines. There are none unless `gate.baseline` is a path, which starts at `folder`."""
    gate, source = config.gate, _baseline_path(config, folder)
    if gate is None or source is None:
        return {}
    if source.name == BASELINE and source.is_file():
        return _read_baselines(source, tasks)
    if not (source / MANIFEST).is_file():
        raise InputError(
            f"gate.baseline: '{gate.baseline}' is neither a corpus of this config nor a run directory. Name one."
        )
    earlier = read_run(source)
    if not earlier.complete:
        raise InputError(f"gate.baseline: {source} is an unfinished run. Finish it, or name another.")
    gated = [task for task in tasks if task.corpus.name in config.gated_corpora and gate.compares(task.rubric)]
    counterparts = {task.key: _counterpart(task, earlier.tasks, source) for task in gated}
    rubrics = {key.rubric for key in counterparts.values()}
    analysed = analyse_tasks(earlier.config, [task for task in earlier.tasks if task.rubric.name in rubrics])
    return {key: analysed[counterpart].arm for key, counterpart in counterparts.items()}


def check_baseline_is_kept(project: Project, directory: Path) -> None:
    """Refuse to write a run over its own baseline, which the next run would then pass against."""
    source = _baseline_path(project.config, project.folder)
    if source and source.resolve() == directory.resolve():
        raise InputError(
            f"--out: {directory} is the gate's baseline, and this run would replace it. Name another folder."
        )


def _baseline_path(config: Config, folder: Path) -> Path | None:
    baseline = config.gate.baseline if config.gate else None
    if baseline is None or any(corpus.name == baseline for corpus in config.corpora):
        return None
    return folder / baseline


def _counterpart(task: Task, earlier: Sequence[Task], source: Path) -> TaskKey:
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
    if len(earlier) > 1:
        earlier = [other for other in earlier if other.corpus.name == corpus]
    if not earlier:
        raise InputError(f"gate.baseline: {source} has no corpus named '{corpus}'. Give the corpora the same names.")
    if earlier[0].corpus.settings.reduction != task.corpus.settings.reduction:
        raise InputError(f"gate.baseline: {source} has another `unit:` than '{corpus}'. Run it again with the same.")
    return earlier[0].key


# baseline.json


def write_baselines(folder: Path, baselines: Baselines) -> None:
    entries = [key._asdict() | _arm_as_json(arm) for key, arm in baselines.items()]
    write_text(folder / BASELINE, json.dumps(entries, default=_array_as_json))


def _read_baselines(path: Path, tasks: Sequence[Task]) -> Baselines:
    entries = upgraded_baselines(json.loads(path.read_bytes()), path.parent)
    stored = {TaskKey(entry["rubric"], entry["corpus"]): entry for entry in entries}
    return {task.key: _read_arm(stored[task.key], task.metrics) for task in tasks if task.key in stored}


def _array_as_json(array: Floats) -> list[float | None]:
    return [None if number != number else number for number in array.tolist()]  # JSON has no NaN


def _arm_as_json(arm: ComparisonArm) -> dict[str, Any]:
    return {
        "requests": arm.requests,
        "judge_columns": {name: _columns_as_json(arm.judge_columns(metric)) for name, metric in arm.metrics.items()},
        "means": _means_as_json(arm.means),
        "means_if_random": _means_as_json(arm.means_if_random()),
        "strict": arm.strict.model_dump() if arm.strict else None,
        "judge": arm.judge,
        "errors": arm.errors.model_dump() if arm.errors else None,
    }


def _read_arm(entry: Mapping[str, Any], metrics: Metrics) -> ComparisonArm:
    def judge_columns(metric: Metric) -> dict[str, Column]:
        return _read_columns(entry["judge_columns"].get(metric.name))

    return ComparisonArm(
        requests=np.array(entry["requests"]),
        metrics=metrics,
        judge_columns=judge_columns,
        means=_read_means(entry["means"]),
        means_if_random=lambda: _read_means(entry["means_if_random"]),
        strict=Figure(**entry["strict"]) if entry["strict"] else None,
        judge=entry["judge"],
        errors=ErrorRates(**entry["errors"]) if entry["errors"] else None,
    )


def _columns_as_json(columns: Mapping[str, Column]) -> dict[str, Any] | None:
    """The judges' columns of one metric differ only in their values."""
    if not columns:
        return None
    first = next(iter(columns.values()))
    values = {judge: column.observed for judge, column in columns.items()}
    return {"clusters": first.clusters, "sizes": first.sizes, "floors": first.floors, "values": values}


def _read_columns(stored: Mapping[str, Any] | None) -> dict[str, Column]:
    if stored is None:
        return {}
    clusters, sizes = np.array(stored["clusters"], np.int64), np.array(stored["sizes"], float)
    floors = None if stored["floors"] is None else np.array(stored["floors"])
    return {
        judge: Column.known(np.array(values, float), clusters, sizes)._replace(floors=floors)
        for judge, values in stored["values"].items()
    }


def _means_as_json(means: Means | None) -> dict[str, Any] | None:
    if means is None:
        return None
    by_metric = {
        name: mean._asdict() | {"lowest": mean.lowest._asdict(), "highest": mean.highest._asdict()}
        for name, mean in means.by_metric.items()
    }
    return {"method": means.method, "by_metric": by_metric}


def _read_means(stored: Mapping[str, Any] | None) -> Means | None:
    if stored is None:
        return None
    return Means(stored["method"], {name: _read_mean(mean) for name, mean in stored["by_metric"].items()})


def _read_mean(stored: Mapping[str, Any]) -> Mean:
    lowest, highest = (
        Extreme(**stored[end])._replace(deviations=np.array(stored[end]["deviations"])) for end in ("lowest", "highest")
    )
    return Mean(**stored)._replace(lowest=lowest, highest=highest, clusters=np.array(stored["clusters"], np.int64))
