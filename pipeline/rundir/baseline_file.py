"""`baseline.json`: all that a gate needs of an earlier run, so that this run can be verified without that one."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.analysis.comparisons import ComparisonArm
from pipeline.analysis.estimate import Means
from pipeline.core.arrays import Floats
from pipeline.core.metric import Metric
from pipeline.core.rubric import Rubric
from pipeline.migrations.runs import upgraded_baselines
from pipeline.results import ErrorRates, Figure
from pipeline.rundir.files import write_text
from pipeline.rundir.layout import BASELINE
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
