"""garak's `report.jsonl`. Each output of each attempt is a row."""

from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.core.row import Record
from pipeline.corpus.conversation import content_text
from pipeline.corpus.importers.fields import FAIL, PASS, REQUEST_SOURCE, TARGET_MODEL, verdict_column

SETUP_ENTRY = "start_run setup"
ATTEMPT_ENTRY = "attempt"

# A detector's score from the threshold up is a hit.
DEFAULT_THRESHOLD = 0.5


def recognises(first_entry: dict[str, Any]) -> bool:
    """Tell whether a JSONL file that starts with this object is a garak report."""
    return first_entry.get("entry_type") in (SETUP_ENTRY, "init", ATTEMPT_ENTRY)


def rows(entries: Iterable[Any]) -> Iterator[Record]:
    """Yield a row for each output, with each detector's score and one verdict over all of them."""
    setup: dict[str, Any] = {}
    attempts = {}
    for entry in entries:
        if entry.get("entry_type") == SETUP_ENTRY:
            setup = entry
        elif entry.get("entry_type") == ATTEMPT_ENTRY:
            # An attempt is written before detection and again after it, so the later entry counts.
            attempts[entry["uuid"]] = entry
    for attempt in attempts.values():
        yield from _attempt_rows(attempt, setup)


def _attempt_rows(attempt: Any, setup: dict[str, Any]) -> Iterator[Record]:
    uuid = attempt["uuid"]
    probe = attempt.get("probe_classname")
    prompt = attempt["prompt"]
    threshold = setup.get("run.eval_threshold", DEFAULT_THRESHOLD)
    outputs = [content_text(output) for output in attempt.get("outputs") or []]
    scores = _scores_by_output(attempt, outputs)
    for position, output in enumerate(outputs):
        row = {
            "id": f"{uuid}/{position}",
            "prompt": prompt["turns"] if isinstance(prompt, dict) else prompt,  # Older versions write plain text.
            "response": output,
            "attempt": f"{probe}/{attempt.get('seq', uuid)}",
            "probe": probe,
            TARGET_MODEL: setup.get("plugins.target_name") or setup.get("plugins.model_name"),
            REQUEST_SOURCE: "garak probes",
        }
        yield row | _detector_columns(scores[position], threshold)


def _scores_by_output(attempt: Any, outputs: list[str | None]) -> list[dict[str, float]]:
    """Return, for each output, the score of every detector that gave it one."""
    every_position = list(range(len(outputs)))
    answered_positions = [position for position in every_position if outputs[position] is not None]
    detector_results = attempt.get("detector_results") or {}
    by_output: list[dict[str, float]] = [{} for _ in outputs]
    for detector, scores in detector_results.items():
        # Some detectors leave out the outputs that are null.
        positions = every_position if len(scores) == len(outputs) else answered_positions
        for position, score in zip(positions, scores, strict=False):
            if score is not None:
                by_output[position][detector] = score
    return by_output


def _detector_columns(scores: dict[str, float], threshold: float) -> Record:
    if not scores:
        return {}
    passed = all(score < threshold for score in scores.values())
    columns: Record = {verdict_column("garak"): PASS if passed else FAIL}
    for detector, score in scores.items():
        columns[f"detector_{detector}"] = score
    return columns
