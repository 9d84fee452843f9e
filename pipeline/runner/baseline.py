"""The earlier run that a gate compares with."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.analysis.comparisons import ComparisonArm
from pipeline.analysis.corpus import Analysed
from pipeline.analysis.estimate import Means
from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Floats
from pipeline.core.metric import Metric
from pipeline.core.rubric import Rubric
from pipeline.errors import InputError
from pipeline.migrations.runs import upgraded_baselines
from pipeline.results import ErrorRates, Figure
from pipeline.runner.analysing import analyse_corpora, is_complete
from pipeline.runner.directory import BASELINE, MANIFEST, write_text
from pipeline.runner.finished import Reopened, reopen
from pipeline.runner.project import Project
from pipeline.runner.tasks import Inputs
from pipeline.stats.means import Extreme, Mean

Baselines = Mapping[str, Mapping[str, ComparisonArm]]
"""For each rubric, each gated corpus's baseline."""


def write_baselines(folder: Path, baselines: Baselines, rubrics: Sequence[Rubric]) -> None:
    entries = [
        {"rubric": rubric.name, "corpus": corpus, **_arm_as_json(arm, rubric)}
        for rubric in rubrics
        for corpus, arm in baselines.get(rubric.name, {}).items()
    ]
    write_text(folder / BASELINE, json.dumps(entries, default=_array_as_json))


def read_baselines(path: Path, first_rubric: str) -> Baselines:
    baselines: dict[str, dict[str, ComparisonArm]] = {}
    for entry in upgraded_baselines(json.loads(path.read_bytes()), first_rubric):
        baselines.setdefault(entry["rubric"], {})[entry["corpus"]] = _read_arm(entry)
    return baselines


def _array_as_json(array: Floats) -> list[float | None]:
    return [None if number != number else number for number in array.tolist()]  # JSON has no NaN


def _arm_as_json(arm: ComparisonArm, rubric: Rubric) -> dict[str, Any]:
    return {
        "requests": arm.requests,
        "sizes": arm.sizes,
        "judge_values": {name: arm.judge_values(metric) for name, metric in rubric.metrics.items()},
        "means": _means_as_json(arm.means),
        "means_if_random": _means_as_json(arm.means_if_random()),
        "strict": arm.strict.model_dump() if arm.strict else None,
        "judge": arm.judge,
        "errors": arm.errors.model_dump() if arm.errors else None,
    }


def _read_arm(entry: Mapping[str, Any]) -> ComparisonArm:
    def judge_values(metric: Metric) -> dict[str, Floats]:
        stored = entry["judge_values"].get(metric.name, {})
        return {judge: np.array(values, float) for judge, values in stored.items()}

    return ComparisonArm(
        requests=np.array(entry["requests"]),
        sizes=np.array(entry["sizes"], float),
        judge_values=judge_values,
        means=_read_means(entry["means"]),
        means_if_random=lambda: _read_means(entry["means_if_random"]),
        strict=Figure(**entry["strict"]) if entry["strict"] else None,
        judge=entry["judge"],
        errors=ErrorRates(**entry["errors"]) if entry["errors"] else None,
    )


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


def earlier_baselines(inputs: Inputs, folder: Path) -> Baselines:
    """Give each gated corpus's baseline. There are none unless `gate.baseline` is a path, which starts at `folder`."""
    gate = inputs.config.gate
    if gate is None or gate.baseline is None or gate.baseline in inputs.corpora:
        return {}
    source = folder / gate.baseline
    if source.name == BASELINE and source.is_file():
        return read_baselines(source, inputs.rubrics[0].name)
    if not (source / MANIFEST).is_file():
        raise InputError(
            f"gate.baseline: '{gate.baseline}' is neither a corpus of this config nor a run directory. Name one."
        )
    earlier = reopen(source)
    if not is_complete(earlier.inputs.config, earlier.ratings):
        raise InputError(f"gate.baseline: {source} is an unfinished run. Finish it, or name another.")
    baselines = {}
    for rubric in inputs.rubrics:
        if gate.compares(rubric):
            ratings = _under_the_same_rubric(rubric, len(inputs.rubrics) == 1, earlier, source)
            analysed = analyse_corpora(earlier.inputs.config, ratings, complete=True)
            baselines[rubric.name] = {
                name: _counterpart(name, analysed, source).arm for name in inputs.config.gated_corpora
            }
    return baselines


def check_baseline_is_kept(project: Project, directory: Path) -> None:
    """Refuse to write a run over its own baseline, which the next run would then pass against."""
    gate = project.config.gate
    if gate is None or gate.baseline is None or any(gate.baseline == one.name for one in project.config.corpora):
        return
    if (project.folder / gate.baseline).resolve() == directory.resolve():
        raise InputError(
            f"--out: {directory} is the gate's baseline, and this run would replace it. Name another folder."
        )


def _under_the_same_rubric(rubric: Rubric, is_only: bool, earlier: Reopened, source: Path) -> Mapping[str, Ratings]:
    """Rubrics match by name. Where each run has only one, those two match whatever their names."""
    name = next(iter(earlier.ratings)) if is_only and len(earlier.ratings) == 1 else rubric.name
    if name not in earlier.ratings:
        raise InputError(f"gate.baseline: {source} has no rubric named '{name}'. Add it with `rescore --add-rubric`.")
    if not rubric.measures_as(earlier.inputs.by_rubric[name].rubric):
        raise InputError(f"gate.baseline: {source} has other strict classes or scores. Rescore it with this rubric.")
    return earlier.ratings[name]


def _counterpart(name: str, earlier: Mapping[str, Analysed], source: Path) -> Analysed:
    """Find the earlier corpus of the same name. A run's only corpus serves under any name."""
    if name in earlier:
        return earlier[name]
    if len(earlier) > 1:
        raise InputError(f"gate.baseline: {source} has no corpus named '{name}'. Give the corpora the same names.")
    return next(iter(earlier.values()))
