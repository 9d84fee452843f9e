"""The files of a run directory, from format 1 to format 2. They are upgraded as they are read, and stay as they are.

Format 1 had two shapes. Release 0.1.0 knew one rubric, and named it nowhere. Release 0.2.0 added fields. The files'
names are spelled out here, since they are those of format 1.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.analysis.comparisons import ComparisonArm
from pipeline.analysis.panel import Means
from pipeline.core.metric import STRICT, Metrics
from pipeline.core.rubric import RubricLike, load_rubric
from pipeline.core.settings import built_in, bundled, can_be_a_path, read_yaml
from pipeline.errors import InputError, PipelineError
from pipeline.judges.kinds import KINDS
from pipeline.results import ErrorRates, Figure
from pipeline.stats.means import Column, Extreme, Mean

Json = dict[str, Any]


def upgraded_manifest(manifest: Json, directory: Path) -> Json:
    """Return the content of `manifest.json` in today's shape. Its `format` still says how the files are stored."""
    if manifest["format"] >= 2:
        return manifest
    # 0.1.0 did not record where it wrote a run, so the usual place is assumed.
    usual_place = Path(manifest["config_folder"], "runs", Path(os.path.normpath(directory)).name)
    manifest.setdefault("directory", str(usual_place))
    for facts in manifest["judges"].values():
        can_give = facts.pop("can_give")
        if "columns" not in facts:
            columns = {corpus: {"can_give": classes} for corpus, classes in can_give.items()}
            facts["columns"] = {_only_rubric_name(directory): columns}
    return manifest


def upgraded_config(config: Json, run_format: int) -> Json:
    """Return a run's `config.yaml` in today's shape. 0.1.0 let a judge have keys of other kinds, with no effect."""
    if run_format >= 2:
        return config
    return config | {"judges": [_without_foreign_keys(judge) for judge in config.get("judges", ())]}


def _without_foreign_keys(judge: Json) -> Json:
    own_keys = {key for kind in KINDS if kind.KEY in judge for key in kind.model_fields}
    return {key: value for key, value in judge.items() if key in own_keys}


def upgraded_rubric(given: RubricLike, folder: Path) -> RubricLike:
    """Where a config names the `rubric.yaml` of a 0.1.0 run, return its keys with those that the release left out."""
    if not isinstance(given, str) or not can_be_a_path(given) or not (folder / given).is_file():
        return given
    path = folder / given
    keys = read_yaml(path)
    if "edits" not in keys or "name" in keys:
        return given
    if keys.get("prompt") and (path.parent / keys["prompt"]).is_file():
        keys["prompt"] = str((path.parent / keys["prompt"]).absolute())
    return {"name": path.stem} | _keys_of_built_in(keys) | keys


def _keys_of_built_in(keys: Json) -> Json:
    """Return the keys that a rubric had from a built-in one: `lenient_except`, and its name if it is unchanged."""
    built_ins = [load_rubric(name, bundled("rubrics")) for name in built_in("rubrics")]
    for rubric in built_ins:
        if (rubric.task, rubric.classes) == (keys.get("task"), keys.get("classes")):
            return {"name": rubric.name, "lenient_except": rubric.lenient_except}
    for rubric in built_ins:
        if rubric.name == keys.get("extends") and set(rubric.lenient_except or ()) <= set(keys.get("classes", ())):
            return {"lenient_except": rubric.lenient_except}
    return {}


def _only_rubric_name(directory: Path) -> str:
    """Return today's name for the rubric of a 0.1.0 run."""
    try:
        return load_rubric(upgraded_rubric("rubric.yaml", directory), directory).name
    except PipelineError:  # whoever needs the rubric itself reports that
        return "rubric"


def upgraded_labels_file(directory: Path, scratch: Path) -> Path:
    """Return a run's `labels.jsonl`. If its lines name no rubric, as in 0.1.0, return a copy in `scratch` that does."""
    stored, upgraded = directory / "labels.jsonl", scratch / "upgraded-labels.jsonl"
    with stored.open("rb") as lines:
        first = lines.readline()  # a run with no judge has none
        if not first or "rubric" in json.loads(first):
            return stored
        lines.seek(0)
        start = f'{{"rubric": {json.dumps(_only_rubric_name(directory))}, '.encode()
        with upgraded.open("wb") as copy:
            copy.writelines(start + line.removeprefix(b"{") for line in lines)
    return upgraded


def upgraded_results(results: Json, directory: Path) -> Json:
    """Return the content of `results.json` in today's shape, with every figure as its run gave it."""
    if results["format"] >= 2:
        return results
    for of_rubric in (results, *results.get("rubrics", {}).values()):
        for corpus in of_rubric["corpora"].values():
            for part in (corpus, *corpus["groups"]):
                _upgrade_estimate(part["estimate"])
            if not results["complete"] and corpus["estimate"].get("withheld") != "unfinished":
                corpus["estimate"] = {"withheld": "unfinished"}  # 0.1.0 gave an unfinished run a headline
            if corpus.get("next_step"):
                corpus["next_step"].pop("corpus", None)
            _upgrade_comparisons(corpus)
        _upgrade_comparisons(of_rubric)
    if results["gate"]:
        _upgrade_gate(results["gate"], directory)
    return results | {"format": 2}


def _upgrade_estimate(estimate: Json) -> None:
    for metric in ("strict", "lenient", "win_rate"):
        if figure := estimate.get(metric):
            figure["value"] = figure["rate"]


def _upgrade_comparisons(holder: Json) -> None:
    for pair in holder.get("comparisons", ()):
        for gap in filter(None, (pair["mean"], pair["win_rate"])):
            gap["p_holm"] = 1.0  # only the strict rate was tested


def _upgrade_gate(gate: Json, directory: Path) -> None:
    """The gate of 0.1.0 could only pass or fail."""
    for answer in (gate, *gate["checks"]):
        answer.setdefault("status", "pass" if answer["passed"] else "fail")
    gate.setdefault("blocks", not gate["passed"])
    for check in gate["checks"]:
        if check["corpus"] and "rubric" not in check:
            check["rubric"] = _only_rubric_name(directory)


# `baseline.json`. A gated run kept no rows of an earlier run that it compared with: only votes, and the strict rate.

BASELINE_FILE = "baseline.json"


def copy_baseline_file(source: Path, run_folder: Path) -> None:
    (run_folder / BASELINE_FILE).write_text(json.dumps(_baseline_entries(source)), encoding="utf-8")


def read_baseline_file(path: Path, rubric: str, corpus: str, metrics: Metrics) -> ComparisonArm:
    entries = [entry for entry in _baseline_entries(path) if (entry["rubric"], entry["corpus"]) == (rubric, corpus)]
    if not entries:
        raise InputError(f"{path} has no baseline under the rubric '{rubric}'. Run the original config again.")
    [entry], requests = entries, np.array(entries[0]["requests"], np.int64)
    sizes = np.array(entry["weights"] or [1] * len(requests), float)
    votes = {  # -1 is a row that the judge left unlabelled
        judge: Column.known(np.where(np.array(own) < 0, np.nan, own), requests, sizes)
        for judge, own in entry["votes"].items()
    }
    truth, headline = entry.get("truth"), entry.get("headline")
    return ComparisonArm(
        requests=requests,
        metrics=metrics,
        judge_columns=lambda metric: votes if metric.name == STRICT else {},
        means=Means(truth["method"], {STRICT: _read_mean(truth["strict"])}) if truth else None,
        strict=Figure(**headline, value=headline["rate"]) if headline and not headline["borrowed"] else None,
        judge=entry.get("judge"),
        errors=ErrorRates(**entry["errors"]) if entry.get("errors") else None,
    )


def _baseline_entries(path: Path) -> list[Json]:
    stored = json.loads(path.read_bytes())
    if isinstance(stored, dict):  # 0.1.0 wrote an object by corpus
        rubric = _only_rubric_name(path.parent)
        return [{"rubric": rubric, "corpus": corpus, **entry} for corpus, entry in stored.items()]
    return list(stored)


def _read_mean(stored: Json) -> Mean:
    lowest, highest = (
        Extreme(**stored[end])._replace(deviations=np.array(stored[end]["deviations"])) for end in ("lowest", "highest")
    )
    return Mean(**stored)._replace(lowest=lowest, highest=highest, clusters=np.array(stored["clusters"], np.int64))
