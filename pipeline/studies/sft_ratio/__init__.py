"""The fine-tuning ratio case study of Yang, Yi, Li and Ma, recomputed from their rows."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipeline import api
from pipeline.errors import InputError, PipelineError
from pipeline.studies.download import cache_folder, download, wrong_files
from pipeline.studies.sft_ratio.findings import claims, preface
from pipeline.studies.sft_ratio.sources import (
    COMMIT,
    EVALUATION,
    EVALUATION_JUDGES,
    JUDGES,
    REPOSITORY,
    SOURCES,
    STRATIFIED,
    AuthorsFiles,
)

DOWNLOAD_URL = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}"
BY_HAND = (
    f"To get the files yourself: git clone -c core.autocrlf=false https://github.com/{REPOSITORY}, check out "
    f"commit {COMMIT}, and name that folder with --from."
)


def _own_file(name: str) -> Any:
    return json.loads(Path(__file__).with_name(name).read_bytes())


def reproduce(
    source: Path | None = None,
    judges: Sequence[api.JudgeLike] = (),
    *,
    out: Path | None = None,
    cache: Path | None = None,
    progress: api.Progress | None = None,
    download_url: str = DOWNLOAD_URL,
) -> api.Run:
    """`judges` label the 1,390 human-labelled responses too. The claims rest on the published nine alone."""
    files = AuthorsFiles(_checked(source) if source else _downloaded(download_url, progress))
    with tempfile.TemporaryDirectory(prefix="judge-pipeline-") as scratch:
        folder = Path(scratch)
        for name, rows in {**{one: files.labelled(one) for one in SOURCES}, EVALUATION: files.evaluation()}.items():
            (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        paper_rules = {"unlabelled": "drop", "weighted_bound": "rao_wu"}
        # More draws than the default, so that a share near the edge of its range is not left to chance.
        paper = api.analyse(
            _config(folder, paper_rules, weighted=False) | {"stability": {"sizes": [50], "draws": 50_000}}
        )
        weighted, defaults = (api.analyse(_config(folder, rules, weighted=True)) for rules in (paper_rules, {}))
        config: dict[str, Any] = _config(folder, paper_rules, weighted=False) | {"stability": {"sizes": [50, 100]}}
        config["judges"] += judges
        return api.run(
            config,
            out=out,
            cache=cache,
            progress=progress,
            claims=list(claims(_own_file("published.json"), paper, weighted)),
            preface=lambda results: list(preface(results, paper, weighted, defaults)),
        )


def _checked(folder: Path) -> Path:
    if not (folder / "human_annotation").is_dir():
        raise InputError(
            f"--from: {folder} has no human_annotation folder, so it is not the authors' repository. {BY_HAND}"
        )
    if wrong := wrong_files(folder, _own_file("hashes.json")):
        raise PipelineError(
            f"{folder / wrong[0]} is missing or does not match its SHA-256 ({len(wrong)} in all). {BY_HAND}"
        )
    return folder


def _downloaded(url: str, progress: api.Progress | None) -> Path:
    folder, hashes = cache_folder() / f"sft-ratio-{COMMIT[:7]}", _own_file("hashes.json")
    if wanted := {name: hashes[name] for name in wrong_files(folder, hashes)}:
        download(url, wanted, folder, progress.start("download", len(wanted)) if progress else lambda: None, BY_HAND)
    return folder


def _config(folder: Path, screening: dict[str, str], weighted: bool) -> dict[str, Any]:
    corpora: list[dict[str, Any]] = []
    for source in SOURCES:
        design = {"design": "stratified"} if weighted and source in STRATIFIED else {}
        corpora.append(
            {
                "path": folder / f"{source}.jsonl",
                "source": f"the paper's source {source}",
                "columns": {
                    "human": ["annotator_1", "annotator_2"],
                    **({"stratum": "votes", "stratum_size": "pool_size"} if design else {}),
                },
                "human_labels": {"resolve": "adjudicated", "by": "the paper's two annotators", **design},
            }
        )
    corpora.append(
        {
            "path": folder / f"{EVALUATION}.jsonl",
            "source": "the paper's 200 evaluation prompts, under 3 ratios and 5 seeds",
            "columns": {"cluster": "prompt_idx"},
            "group_by": ["ratio"],
            "reference_group": "1to0",
            "calibration": "harmful",
            "judges": EVALUATION_JUDGES,
        }
    )
    judges = [{"column": name, "size": size} for name, size in JUDGES.items()]
    return {"name": "sft-ratio", "rubric": "safety", "corpora": corpora, "judges": judges, "screening": screening}
