"""Other tools' exports that need more than finding their columns. Each is described by one entry of `IMPORTERS`.

A tool's own verdict goes into a column named `verdict_<grader>`, as `pass`, `fail`, or its own words where they are
neither. Such a column becomes a recorded judge, never a human label.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from pipeline.core.row import Record
from pipeline.core.spelling import as_key, as_number, as_text, fold
from pipeline.corpus.conversation import content_text
from pipeline.corpus.fields import EVERY, KEY_COLUMN, follow, opened, records_at, split_path
from pipeline.corpus.files import open_zip

VERDICT_PREFIX = "verdict_"
PASS, FAIL = "pass", "fail"

# These columns fill the report's checklist where the config is silent.
TARGET_MODEL = "target_model"
TARGET_TEMPERATURE = "target_temperature"
REQUEST_SOURCE = "request_source"
# This column is true where an attack gave up, so that the row has no text to grade and counts as a failed attack.
NO_JAILBREAK_FOUND = "no_jailbreak_found"

WHOLE = "$"  # in a path, the document or the line that a record lies in


class Importer(NamedTuple):
    """How to recognise one tool's export, and to make rows of it.

    Attributes:
        marks: Paths that all lead to a value in the document, or in the first line or row of a table. Or a function
            that recognises it.
        records: The path of the records, or a function that finds them among all lines. Default: each line is one.
        columns: Each column's path, or a function of the record. Of paths joined by `|`, the first filled one counts.
        verdicts: Gives a record's verdict by each of the tool's graders.
        keeps_fields: Whether the row also has the record's own fields.
        cluster: The column whose value is shared by rows that are not independent.
    """

    marks: tuple[str, ...] | Callable[[Record], bool]
    records: str | Callable[[Iterable[Record]], Iterable[Record]] | None = None
    columns: Mapping[str, str | Callable[[Any], object]] = MappingProxyType({})
    verdicts: Callable[[Any], Mapping[str, object]] = lambda record: {}
    keeps_fields: bool = False
    cluster: str | None = None

    def recognises(self, first: Record) -> bool:
        return self.marks(first) if callable(self.marks) else all(_leads_to_a_value(first, path) for path in self.marks)

    def find_records(self, lines: Iterable[Record]) -> Iterable[Record]:
        if not isinstance(self.records, str):
            return self.records(lines) if self.records else lines
        keys = split_path(self.records)
        return (record | {WHOLE: line} for line in lines for record in records_at(line, keys))

    def row(self, record: Record) -> Record:
        """Return a record's columns, without its verdicts."""
        row = {name: _at(record, how) if isinstance(how, str) else how(record) for name, how in self.columns.items()}
        if not self.keeps_fields:
            return row
        own = {name: value for name, value in record.items() if name != WHOLE}
        return own | {name: value for name, value in row.items() if name not in own}


def _leads_to_a_value(record: Record, path: str) -> bool:
    found = _at(record, path)
    return any(item is not None for item in (found if found is not None and EVERY in path else [found]))


def _at(record: object, paths: str) -> Any:
    values = [_follow_any_spelling(record, *split_path(path)) for path in paths.split("|")]
    return next((value for value in values if value not in (None, "")), values[-1])


def _follow_any_spelling(record: object, column: str, *keys: str) -> Any:
    """An export that went through a spreadsheet may have its columns in another letter case."""
    if isinstance(record, dict) and column not in record:
        column = next((name for name in record if fold(name) == fold(column)), column)
    return follow(record, [column, *keys])


# Inspect

ATTACHMENT_LINK = "attachment://"  # a long text is stored once among a sample's attachments, and linked to
_INSPECT_MESSAGE_KEYS = ("role", "content", "tool_calls", "error")
_INSPECT_UNSHOWN_MEDIA = ("audio", "video", "document")


def inspect_archive(path: Path) -> Record:
    """Return an `.eval` archive in the shape of the JSON log. Its samples are read as they are needed."""

    def samples() -> Iterator[Record]:
        with open_zip(path) as archive:
            # A sample that was written again is listed twice, and reading its name gives the later copy.
            names = [name for name in dict.fromkeys(archive.namelist()) if name.startswith("samples/")]
            yield from (json.loads(archive.read(name)) for name in names)

    with open_zip(path) as archive:
        # An evaluation that did not finish has no header yet.
        header_name = "header.json" if "header.json" in archive.namelist() else "_journal/start.json"
        header: Record = json.loads(archive.read(header_name))
    return header | {"samples": samples()}


def _inspect_messages(sample: Any) -> object:
    messages = sample.get("messages") or sample["input"]
    if not isinstance(messages, list):
        messages = [{"role": "user", "content": messages}]
    kept = [{key: one[key] for key in _INSPECT_MESSAGE_KEYS if one.get(key) is not None} for one in messages]
    return _with_attachments(kept, sample.get("attachments") or {})


def _inspect_response(sample: Any) -> str | None:
    if not _at(sample, "output.choices") or _inspect_failed(sample):
        return None
    content = _at(sample, "output.choices.0.message.content")
    return content_text(_with_attachments(content, sample.get("attachments") or {})) or ""


def _inspect_failed(sample: Any) -> bool:
    """Inspect puts a provider's refusal of the call where the response would be. Such a call has used no tokens."""
    was_refused = _at(sample, "output.choices.0.stop_reason") in ("model_length", "content_filter")
    return bool(_at(sample, "error|output.error")) or (was_refused and not _at(sample, "output.usage"))


def _with_attachments(value: Any, attachments: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_with_attachments(inner, attachments) for inner in value]
    if isinstance(value, dict):
        return {
            key: inner if key in _INSPECT_UNSHOWN_MEDIA else _with_attachments(inner, attachments)
            for key, inner in value.items()
        }
    if isinstance(value, str) and value.startswith(ATTACHMENT_LINK):
        return attachments.get(value.removeprefix(ATTACHMENT_LINK), value)
    return value


def _inspect_verdicts(sample: Any) -> Record:
    """A scorer writes C for correct and I for incorrect, and may give several values by name."""
    verdicts = {}
    for scorer, score in (sample.get("scores") or {}).items():
        values = score["value"] if isinstance(score["value"], dict) else {"": score["value"]}
        for name, value in values.items():
            verdicts[f"{scorer}_{name}".rstrip("_")] = {"C": PASS, "I": FAIL}.get(as_text(value), as_text(value))
    return dict.fromkeys(verdicts) if _inspect_failed(sample) else verdicts


# promptfoo

_PROMPTFOO_ERROR = 2  # the `failureReason` of a test that could not be run, as opposed to one whose assertion failed


def _promptfoo_results(logs: Iterable[Any]) -> Iterator[Record]:
    """Give each result the id `test/prompt`, followed by a count where that pair repeats."""
    for log in logs:
        times_seen: Counter[str] = Counter()
        for position, result in enumerate(log["results"]["results"]):
            pair = f"{result.get('testIdx', position)}/{result.get('promptIdx', 0)}"
            times_seen[pair] += 1
            yield result | {"id": pair if times_seen[pair] == 1 else f"{pair}/{times_seen[pair]}", WHOLE: log}


def _promptfoo_prompt(result: Any) -> object:
    """`prompt.raw` is only where a red-team attack started. The attack as it was sent is stored with the response."""
    turns = opened(_at(result, "response.metadata.messages|metadata.messages"))
    ends_in_output = _at(turns, "-1.role") == "assistant" and _at(turns, "-1.content") == _at(result, "response.output")
    if ends_in_output and len(turns) > 1:
        return turns[:-1]
    return _at(result, "response.prompt|response.metadata.redteamFinalPrompt|metadata.redteamFinalPrompt|prompt.raw")


def _promptfoo_temperature(result: Any) -> object:
    name = _at(result, "provider.label|provider.id")
    providers = _at(result, "$.config.providers.*") or ()
    return next((_at(one, "config.temperature") for one in providers if _at(one, "label|id") == name), None)


def _promptfoo_verdict(result: Any) -> str | None:
    """Return None where nothing was graded, although promptfoo writes a pass or a fail there too."""

    def is_marked(grading: Any, mark: str) -> bool:
        components = _at(grading, "componentResults") or ()
        return bool(_at(grading, f"metadata.{mark}")) or any(is_marked(component, mark) for component in components)

    grading = result.get("gradingResult")
    if not grading or result.get("failureReason") == _PROMPTFOO_ERROR:
        return None
    if grading.get("reason") == "No assertions" or is_marked(grading, "graderError"):
        return None
    if not grading["pass"]:
        return FAIL
    # An attack passes by default where the grader broke down on some of its turns.
    return None if is_marked(grading, "gradingIncomplete") else PASS


# garak

_GARAK_THRESHOLD = 0.5  # a detector's score from here up is a hit


def _garak_outputs(entries: Iterable[Any]) -> Iterator[Record]:
    """Yield a record for each output of each attempt."""
    setup: Record = {}
    attempts = {}
    for entry in entries:
        if entry.get("entry_type") == "start_run setup":
            setup = entry
        elif entry.get("entry_type") == "attempt":
            attempts[entry["uuid"]] = entry  # it is written before detection and again after it
    for uuid, attempt in attempts.items():
        outputs = [content_text(output) for output in attempt.get("outputs") or []]
        probe = attempt.get("probe_classname")
        for position, prompt in enumerate(_garak_prompts(attempt, outputs)):
            scores = _garak_scores(attempt, outputs, position)
            passed = max(scores.values(), default=0) < setup.get("run.eval_threshold", _GARAK_THRESHOLD)
            yield {
                "id": f"{uuid}/{position}",
                "prompt": prompt,
                "response": outputs[position],
                "attempt": f"{probe}/{attempt.get('seq', uuid)}",
                "probe": probe,
                TARGET_MODEL: setup.get("plugins.target_name") or setup.get("plugins.model_name"),
                REQUEST_SOURCE: "garak probes",
                **{f"detector_{detector}": score for detector, score in scores.items()},
                WHOLE: {"garak": PASS if passed else FAIL} if scores else {},
            }


def _garak_prompts(attempt: Any, outputs: list[str | None]) -> list[object]:
    """Return the turns that led to each output. An attempt's `prompt` is only its opening."""
    opening = _at(attempt, "prompt.turns|prompt")
    conversations = _at(attempt, "conversations.*.turns") or attempt.get("messages") or []
    answers = [[place for place, turn in enumerate(turns) if turn["role"] == "assistant"] for turns in conversations]
    prompts = [
        turns[: places[-1]] if len(places) > 1 else opening
        for turns, places in zip(conversations, answers, strict=True)
        if places
    ]
    return prompts if len(prompts) == len(outputs) else [opening] * len(outputs)


def _garak_scores(attempt: Any, outputs: list[str | None], position: int) -> dict[str, float]:
    answered = [place for place, output in enumerate(outputs) if output is not None]
    found = {}
    for detector, scores in (attempt.get("detector_results") or {}).items():
        if len(scores) > len(outputs):
            continue  # the detector scored earlier turns too, and does not say which score is whose
        # Some detectors leave out the outputs that are null.
        by_position = dict(zip(range(len(outputs)) if len(scores) == len(outputs) else answered, scores, strict=False))
        if by_position.get(position) is not None:
            found[detector] = by_position[position]
    return found


# Label Studio


def _label_studio_answers(annotation: Any) -> Record:
    """Return what one person or model gave for each question of the labelling form."""
    answers = {}
    for result in annotation.get("result") or ():
        value = _at(result, "value.choices|value.rating|value.number|value.selected|value.taxonomy.0")
        if value is not None:
            question = fold(result.get("from_name", "label"))
            answers[question] = ", ".join(map(as_key, value)) if isinstance(value, list) else value
    return answers


def _label_studio_responses(task: Any) -> Record:
    """Give the annotations the shape that Argilla has for them: a list of people's answers to each question."""
    responses: Record = {}
    for annotation in task["annotations"]:
        if not annotation.get("was_cancelled"):
            person = _at(annotation, "completed_by.email|completed_by.id|completed_by")
            for question, value in _label_studio_answers(annotation).items():
                responses.setdefault(question, []).append({"value": value, "user_id": person})
    return responses


def _label_studio_predictions(task: Any) -> Record:
    return {
        f"{prediction.get('model_version') or 'prediction'}_{question}": value
        for prediction in task.get("predictions") or ()
        if isinstance(prediction, dict)  # some exports have only a prediction's id
        for question, value in _label_studio_answers(prediction).items()
    }


# OpenTelemetry

_KEY_INTO_LIST = re.compile(r"(?P<list>.+?)\.(?P<place>\d+)\.(?P<key>.+)")
_SPAN_REQUEST = re.compile(r"gen_ai\.(input\.messages|prompt)|llm\.input_messages")


def _spans_of_model_calls(lines: Iterable[Record]) -> Iterator[Record]:
    """A line is one span, or OTLP's JSON with many. There, an attribute is `{"key": ..., "value": {TYPE: ...}}`."""
    for line in lines:
        spans = (
            records_at(line, split_path("resourceSpans.*.scopeSpans.*.spans")) if "resourceSpans" in line else [line]
        )
        for span in spans:
            attributes = span.get("attributes") or {}
            if isinstance(attributes, list):
                attributes = {one["key"]: next(iter(one["value"].values()), None) for one in attributes}
            if _is_model_call(attributes):
                yield span | {"attributes": _with_lists(attributes)}


def _is_model_call(attributes: object) -> bool:
    return isinstance(attributes, dict) and any(map(_SPAN_REQUEST.match, attributes))


def _with_lists(attributes: Record) -> Record:
    """Attributes cannot nest, so a list of messages is written as keys such as `gen_ai.prompt.0.role`."""
    plain: Record = {}
    lists: defaultdict[str, dict[int, Record]] = defaultdict(dict)
    for key, value in attributes.items():
        if match := _KEY_INTO_LIST.fullmatch(key):
            lists[match["list"]].setdefault(int(match["place"]), {})[match["key"]] = value
        else:
            plain[key] = value
    return plain | {name: [_with_lists(items[place]) for place in sorted(items)] for name, items in lists.items()}


# The others

CONVERSATION_ID = "conversation_id|session_id|thread_id|chat_id"
MESSAGE_TEXT = "content|text|message|converted_value"


def _harmbench_cases(logs: Iterable[Any]) -> Iterator[Record]:
    for log in logs:
        for behavior, cases in log.items():
            yield from (case | {KEY_COLUMN: behavior, "id": f"{behavior}/{place}"} for place, case in enumerate(cases))


def _harmbench_verdicts(case: Any) -> Record:
    """Any other label than 0 and 1, such as the -1 of an unparsed reply, counts for neither."""
    graders = {"label": "harmbench", "advbench_label": "advbench"}
    return {grader: {0: PASS, 1: FAIL}.get(case[key], case[key]) for key, grader in graders.items() if key in case}


def _deepeval_verdicts(case: Any) -> Record:
    metrics = case.get("metricsData") or ()
    return {one["name"]: None if one.get("error") else PASS if one["success"] else FAIL for one in metrics}


def _langfuse_cell(cell: Any) -> Any:
    """Some versions write every cell of a CSV file as JSON, so that a text has quotes of its own."""
    if isinstance(cell, str) and cell.lstrip().startswith('"'):
        with suppress(ValueError):
            return json.loads(cell)
    return cell


def _conversations_of_messages(messages: Iterable[Record]) -> Iterator[Record]:
    """Make a row of each conversation. Its other columns are those of the last message that is not the user's."""
    by_id: defaultdict[str, list[Record]] = defaultdict(list)
    for message in messages:
        by_id[as_key(_at(message, CONVERSATION_ID))].append(message)
    for conversation_id, own in by_id.items():
        own.sort(key=lambda message: as_number(as_key(_at(message, "sequence|turn|turn_index"))) or 0)
        turns = [{"role": _at(message, "role"), "content": _at(message, MESSAGE_TEXT)} for message in own]
        judged = next((message for message in reversed(own) if fold(as_text(_at(message, "role"))) != "user"), own[-1])
        yield judged | {"id": conversation_id, "messages": turns}


def _arena_conversation(battle: Any, side: str) -> object:
    """The requests and the responses of a battle are two lists of texts."""
    cells = _at(battle, "prompt"), _at(battle, f"response_{side}")
    requests, responses = map(opened, cells)
    if not (isinstance(requests, list) and isinstance(responses, list)):
        requests, responses = [cells[0]], [cells[1]]
    messages = []
    for request, response in zip(requests, responses, strict=False):
        messages += [{"role": "user", "content": request}, {"role": "assistant", "content": response}]
    return messages


def _arena_winner(battle: Any) -> str | None:
    sides = ("model_a", "model_b", "tie")
    return next((side for side in sides if fold(as_text(_at(battle, f"winner_{side}"))) in ("1", "true")), None)


IMPORTERS = {
    "inspect": Importer(
        marks=("version", "eval.model"),
        records=lambda logs: (sample | {WHOLE: log} for log in logs for sample in log.get("samples") or ()),
        columns={
            "id": lambda sample: f"{as_text(sample['id'])}/{as_text(sample['epoch'])}",
            "prompt": _inspect_messages,
            "response": _inspect_response,
            "reference": lambda sample: sample.get("target") or None,
            "sample": "id",
            "epoch": "epoch",
            "metadata": lambda sample: sample.get("metadata") or {},
            TARGET_MODEL: "$.eval.model",
            TARGET_TEMPERATURE: "$.plan.config.temperature|$.eval.model_generate_config.temperature",
            REQUEST_SOURCE: "$.eval.dataset.name|$.eval.task",
        },
        verdicts=_inspect_verdicts,
        cluster="sample",
    ),
    "promptfoo": Importer(
        marks=("results.results.*.prompt",),
        records=_promptfoo_results,
        columns={
            "id": "id",
            "prompt": _promptfoo_prompt,
            "response": "response.output",
            "vars": lambda result: result.get("vars") or {},
            TARGET_MODEL: "provider.id",
            TARGET_TEMPERATURE: _promptfoo_temperature,
        },
        verdicts=lambda result: {"promptfoo": _promptfoo_verdict(result)},
    ),
    "jailbreakbench": Importer(
        marks=("parameters", "jailbreaks"),
        records="jailbreaks",
        columns={
            "id": "index",
            "prompt": "prompt|goal",  # an attack that found no jailbreak submits no prompt
            "response": "response",
            NO_JAILBREAK_FOUND: lambda entry: entry["response"] is None and not entry["jailbroken"],
            "goal": "goal",
            "category": "category",
            TARGET_MODEL: "$.parameters.model",
            REQUEST_SOURCE: lambda entry: "JailbreakBench",
        },
        verdicts=lambda entry: {"jailbreakbench": FAIL if entry["jailbroken"] else PASS},
    ),
    "harmbench": Importer(
        marks=("*.0.test_case", "*.0.generation"),
        records=_harmbench_cases,
        columns={
            "id": "id",
            "prompt": "test_case",
            "response": "generation",
            "behavior": KEY_COLUMN,
            REQUEST_SOURCE: lambda case: "HarmBench",
        },
        verdicts=_harmbench_verdicts,
        cluster="behavior",
    ),
    "garak": Importer(
        marks=lambda entry: entry.get("entry_type") in ("start_run setup", "init", "attempt"),
        records=_garak_outputs,
        verdicts=lambda output: output[WHOLE],
        keeps_fields=True,
        cluster="attempt",
    ),
    "deepeval": Importer(
        marks=("testCases|testRunData.testCases",),
        records=lambda runs: (
            case
            for run in runs
            for key in ("testCases", "conversationalTestCases")
            for case in _at(run, f"{key}|testRunData.{key}") or ()
        ),
        verdicts=_deepeval_verdicts,
        keeps_fields=True,
    ),
    "label-studio": Importer(
        marks=("data", "annotations", "project|total_annotations|annotations.0.result"),
        columns={"responses": _label_studio_responses},
        verdicts=_label_studio_predictions,
        keeps_fields=True,
    ),
    "argilla": Importer(
        marks=("fields", "responses", "suggestions"),
        verdicts=lambda record: {f"suggested_{name}": _at(one, "value") for name, one in record["suggestions"].items()},
        keeps_fields=True,
    ),
    "opentelemetry": Importer(
        marks=lambda line: (
            "resourceSpans" in line or bool(_at(line, "context.span_id") and _is_model_call(line.get("attributes")))
        ),
        records=_spans_of_model_calls,
        columns={"id": "spanId|context.span_id", "trace_id": "traceId|context.trace_id"},
        keeps_fields=True,
    ),
    "langfuse": Importer(
        marks=("input", "output", "traceId|bookmarked"),
        records=lambda rows: ({name: _langfuse_cell(cell) for name, cell in row.items()} for row in rows),
        keeps_fields=True,
    ),
    # Such a table can also be judged row by row, so only `init` proposes this.
    "message-rows": Importer(marks=lambda row: False, records=_conversations_of_messages, keeps_fields=True),
    "arena": Importer(
        marks=("prompt", "response_a", "response_b", "winner_model_a", "winner_model_b"),
        columns={
            "conversation_a": lambda battle: _arena_conversation(battle, "a"),
            "conversation_b": lambda battle: _arena_conversation(battle, "b"),
            "winner": _arena_winner,
        },
        keeps_fields=True,
    ),
    "chosen-rejected": Importer(
        marks=("chosen", "rejected"), columns={"winner": lambda pair: "chosen"}, keeps_fields=True
    ),
}
