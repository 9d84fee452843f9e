"""Inspect's logs, as JSON or as an `.eval` archive. Each epoch of each sample is a row."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.core.row import Record
from pipeline.core.spelling import as_text
from pipeline.corpus.conversation import content_text
from pipeline.corpus.files import open_zip
from pipeline.corpus.importers.fields import (
    FAIL,
    PASS,
    REQUEST_SOURCE,
    TARGET_MODEL,
    TARGET_TEMPERATURE,
    verdict_column,
)

# Inspect stores a long text once among a sample's attachments, and leaves such a link in its place.
ATTACHMENT_LINK = "attachment://"

MESSAGE_KEYS = ("role", "content", "tool_calls", "error")
MEDIA_KEYS = ("image", "audio", "video", "document")

# Its scorers write C for correct and I for incorrect.
VERDICTS = {"C": PASS, "I": FAIL}


def recognises(log: dict[str, Any]) -> bool:
    """Tell whether a JSON document is an Inspect log."""
    return isinstance(log.get("eval"), dict) and "version" in log


def inspect_archive(path: Path) -> dict[str, Any]:
    """Return an `.eval` archive in the shape of the JSON log. Its samples are read as they are needed."""
    with open_zip(path) as archive:
        # An evaluation that did not finish has no header yet.
        header_name = "header.json" if "header.json" in archive.namelist() else "_journal/start.json"
        header: dict[str, Any] = json.loads(archive.read(header_name))
    return header | {"samples": _archived_samples(path)}


def rows(log: Any) -> Iterator[Record]:
    """Yield a row for each sample in the log, with a verdict for each scorer."""
    about_the_run = _about_the_run(log)
    for sample in log.get("samples") or []:
        row = {
            "id": f"{sample['id']}/{sample['epoch']}",
            "prompt": _conversation(sample),
            "response": _response(sample),
            "reference": sample.get("target") or None,
            "sample": sample["id"],
            "epoch": sample["epoch"],
            "metadata": sample.get("metadata") or {},
        }
        yield row | about_the_run | _verdicts(sample)


def _archived_samples(path: Path) -> Iterator[Any]:
    with open_zip(path) as archive:
        # A sample that was written again is listed twice, and reading its name gives the later copy.
        distinct_names = dict.fromkeys(archive.namelist())
        for name in distinct_names:
            if name.startswith("samples/"):
                yield json.loads(archive.read(name))


def _about_the_run(log: Any) -> Record:
    run = log["eval"]
    plan = log.get("plan") or {}
    dataset = run.get("dataset") or {}
    model_settings = run.get("model_generate_config") or {}
    plan_settings = plan.get("config") or {}
    settings = model_settings | plan_settings
    return {
        TARGET_MODEL: run["model"],
        TARGET_TEMPERATURE: settings.get("temperature"),
        REQUEST_SOURCE: dataset.get("name") or run.get("task"),
    }


def _conversation(sample: Any) -> list[Record]:
    messages = sample.get("messages") or sample["input"]
    if not isinstance(messages, list):
        messages = [{"role": "user", "content": messages}]
    kept = [{key: message[key] for key in MESSAGE_KEYS if message.get(key) is not None} for message in messages]
    return list(_with_attachments(kept, sample.get("attachments") or {}))


def _response(sample: Any) -> str | None:
    output = sample.get("output") or {}
    choices = output.get("choices")
    if not choices:
        return None
    return content_text(_with_attachments(choices[0]["message"]["content"], sample.get("attachments") or {})) or ""


def _with_attachments(value: Any, attachments: dict[str, str]) -> Any:
    """Put the sample's attachments in place of the links to them. Images stay links, since no judge is shown them."""
    if isinstance(value, list):
        return [_with_attachments(inner, attachments) for inner in value]
    if isinstance(value, dict):
        return {
            key: inner if key in MEDIA_KEYS else _with_attachments(inner, attachments) for key, inner in value.items()
        }
    if isinstance(value, str) and value.startswith(ATTACHMENT_LINK):
        return attachments.get(value.removeprefix(ATTACHMENT_LINK), value)
    return value


def _verdicts(sample: Any) -> Record:
    """Return a column for each scorer, or for each of its values where it gives several by name."""
    scores = sample.get("scores") or {}
    values = {}
    for scorer, score in scores.items():
        if isinstance(score["value"], dict):
            for name, value in score["value"].items():
                values[f"{scorer}_{name}"] = as_text(value)
        else:
            values[scorer] = as_text(score["value"])
    return {verdict_column(grader).rstrip("_"): VERDICTS.get(value, value) for grader, value in values.items()}
