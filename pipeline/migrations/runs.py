"""The files of a run directory, from format 1 to format 2. They are upgraded in memory, and stay as they are on disk.

Format 1 had two shapes: that of release 0.1.0, and a wider one in release 0.2.0.
"""

from typing import Any

Json = dict[str, Any]


def upgraded_results(results: Json) -> Json:
    """Return the content of `results.json` in today's shape, with every figure as its run gave it."""
    if results["format"] >= 2:
        return results
    for of_rubric in (results, *results.get("rubrics", {}).values()):
        for corpus in of_rubric["corpora"].values():
            for part in (corpus, *corpus["groups"]):
                _upgrade_estimate(part["estimate"])
            _upgrade_comparisons(corpus)
        _upgrade_comparisons(of_rubric)
    if results["gate"]:
        _upgrade_gate(results["gate"])
    return results | {"format": 2}


def _upgrade_estimate(estimate: Json) -> None:
    for metric in ("strict", "lenient", "win_rate"):
        if figure := estimate.get(metric):
            figure["value"] = figure["rate"]


def _upgrade_comparisons(holder: Json) -> None:
    for pair in holder.get("comparisons", ()):
        for gap in filter(None, (pair["mean"], pair["win_rate"])):
            gap["p_holm"] = 1.0  # only the strict rate was tested


def _upgrade_gate(gate: Json) -> None:
    """The gate of release 0.1.0 had two answers."""
    for answer in (gate, *gate["checks"]):
        answer.setdefault("status", "pass" if answer["passed"] else "fail")
    gate.setdefault("blocks", not gate["passed"])


def upgraded_baselines(stored: Json | list[Json], first_rubric: str) -> list[Json]:
    """Return the entries of `baseline.json` in today's shape."""
    if isinstance(stored, dict):  # release 0.1.0 had one rubric, and wrote an object by corpus
        stored = [{"rubric": first_rubric, "corpus": corpus, **entry} for corpus, entry in stored.items()]
    return [entry if "judge_values" in entry else _upgraded_baseline(entry) for entry in stored]


def _upgraded_baseline(entry: Json) -> Json:
    """Format 1 kept the strict rate alone, with -1 for a row that a judge left unlabelled."""
    votes = {judge: [None if vote < 0 else vote for vote in own] for judge, own in entry["votes"].items()}
    truth, headline = entry.get("truth"), entry.get("headline")
    return {
        "rubric": entry["rubric"],
        "corpus": entry["corpus"],
        "requests": entry["requests"],
        "sizes": entry["weights"] or [1] * len(entry["requests"]),
        "judge_values": {"strict": votes},
        "means": truth and {"method": truth["method"], "by_metric": {"strict": truth["strict"]}},
        "means_if_random": None,
        "strict": headline | {"value": headline["rate"]} if headline and not headline["borrowed"] else None,
        "judge": entry.get("judge"),
        "errors": entry.get("errors"),
    }
