"""The way into a user's data: columns by name, nested fields by path, and the records within a JSON document.

A path has its keys joined by dots. A number is a place in a list, and `*` stands for every item. A text on the way
is opened if it holds JSON.
"""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from pipeline.core.row import FieldPath, Record
from pipeline.core.spelling import as_text, fold
from pipeline.errors import InputError, nearest

Getter = Callable[[Record], Any]
"""Takes one field's value from a record, or None where the record lacks it."""

# These names are tried, in order, for a column that the config does not name.
# `label` is no usual name for `human`, because it is as often a model's verdict.
USUAL = {
    "id": ("id", "uid", "uuid", "item_id", "sample_id", "response_id", "annotation_id", "row_id"),
    "prompt": (
        "prompt", "request", "question", "input", "instruction", "query", "user_message", "user", "complaint",
        "messages", "conversation", "conversations", "user_input", "contents", "trace", "trajectory",
        "gen_ai.input.messages", "traj",
    ),
    "response": (
        "response", "completion", "output", "answer", "reply", "generation", "model_response", "model_output",
        "bot_response", "assistant", "actual_output", "gen_ai.output.messages", "response_a", "answer_a", "output_a",
    ),
    "human": ("human", "human_label", "final_label", "gold", "gold_label", "ground_truth", "adjudicated"),
}  # fmt: skip

EVERY = "*"
JOINER = " + "  # between the names of columns whose texts are read as one
KEY_COLUMN = "key"  # holds a record's key in an object of records, where the record has an id of its own
MAX_SEARCH_DEPTH = 4
MAX_PATHS_LISTED = 8

# This is the `#3` that a name gets where a header repeats it.
_REPEAT_NUMBER = re.compile(r"#\d+$")
# This is the `[0]` in `choices[0].text`, which means the same as `choices.0.text`.
_BRACKETED_INDEX = re.compile(r"\[(?P<index>-?\d+|\*)\]")
# This splits `choices.0.text` at its first index, into the list `choices` and the keys `0.text`.
_PATH_INTO_LIST = re.compile(r"(?P<list>.+?)\.(?P<keys>(-?\d+|\*)(\..*)?)")
_INDEX = re.compile(r"-?\d{1,9}")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")


def expected_names(*configured: str | Iterable[str] | None) -> set[str]:
    """Return the folded names that mark a header row: the usual ones, and any that the config gives."""
    names = {name for usual in USUAL.values() for name in usual}
    for given in configured:
        names.update(map(fold, [given] if isinstance(given, str) else given or ()))
    return names


def snake_case(name: str) -> str:
    return fold(_WORD_START.sub("_", name))


class Header:
    """The fields of a file.

    Attributes:
        paths: Each field's dotted name, with the keys that lead to it in a record.
        file: The file, to name in messages.
    """

    def __init__(self, paths: Iterable[Sequence[str]], file: object) -> None:
        self.paths = {".".join(path): tuple(path) for path in paths}
        self.file = file

    def find(self, wanted: str) -> str | None:
        """Return the file's own name for a field, whatever its case and spacing, or None where there is none."""
        if wanted in self.paths:
            return wanted
        alike = [name for name in self.paths if fold(_REPEAT_NUMBER.sub("", name)) == fold(wanted)]
        if len(alike) > 1:
            raise InputError(f"{self.file}: '{wanted}' could be any of the columns {', '.join(alike)}. Rename one.")
        if alike:
            return alike[0]
        if JOINER in wanted:
            names = [self.find(name) for name in wanted.split(JOINER)]
            return JOINER.join(filter(None, names)) if all(names) else None
        return self._add_path_into_list(wanted)

    def require(self, wanted: str, key: str) -> str:
        """Return the file's own name for a field that the config asks for under `key`."""
        found = self.find(wanted)
        if found is None:
            raise InputError(f"{key}: {self.file} has no column '{wanted}'. {nearest(wanted, self.paths)}")
        return found

    def usual(self, names: Iterable[str], taken: Iterable[str | None] = ()) -> str | None:
        """Return the first of `names` that the file has, passing over the fields that are `taken`."""
        unavailable = set(taken)
        return next((found for found in map(self.find, names) if found and found not in unavailable), None)

    def getter(self, name: str) -> Getter:
        """Return a function that takes this field from a record. `name` is one that `find` returned."""
        if name not in self.paths and JOINER in name:
            getters = [self.getter(part) for part in name.split(JOINER)]
            return lambda record: "\n\n".join(text for get in getters if (text := as_text(get(record))).strip())
        column, *inner_keys = self.paths[self.require(name, "columns")]
        if inner_keys:
            return lambda record: follow(record.get(column), inner_keys)
        return lambda record: record.get(column)

    def _add_path_into_list(self, wanted: str) -> str | None:
        """Add a field such as `choices.0.text` to `paths` and return its name, if the file has `choices`.

        The items of lists are too many to list beforehand, so each is added when it is asked for.
        """
        match = _PATH_INTO_LIST.fullmatch(".".join(split_path(wanted)))
        outer = match and self.find(match["list"])
        if not (match and outer and outer in self.paths):
            return None
        name = f"{outer}.{match['keys']}"
        self.paths[name] = self.paths[outer] + split_path(match["keys"])
        return name


def split_path(path: str) -> FieldPath:
    return tuple(_BRACKETED_INDEX.sub(r".\g<index>", path).split("."))


def follow(value: Any, keys: Sequence[str]) -> Any:
    """Follow a path's keys down from a value. Return None where they lead nowhere, and a list if one is `*`."""
    for depth, key in enumerate(keys, 1):
        value = opened(value)
        if key == EVERY and isinstance(value, list | dict):
            deeper = keys[depth:]
            found = [follow(item, deeper) for _, item in _children(value)]
            return [inner for items in found for inner in items or ()] if EVERY in deeper else found
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and _INDEX.fullmatch(key) and -len(value) <= int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def opened(value: Any) -> Any:
    """Return the list or the object that a text holds, or else the value as it is."""
    parsed = parse_cell(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else None
    return value if parsed is None else parsed


def parse_cell(text: str) -> list[Any] | dict[str, Any] | None:
    """Read a list or an object that was written into a cell as JSON, or in Python's way, as pandas does."""
    for parse in (json.loads, ast.literal_eval):
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            value = parse(text)
            return value if isinstance(value, list | dict) else None
    return None


def _children(value: list[Any] | dict[str, Any]) -> Iterable[tuple[str, Any]]:
    return value.items() if isinstance(value, dict) else ((str(place), item) for place, item in enumerate(value))


# The records within a document


def records_at(value: Any, keys: Sequence[str], inherited: Record | None = None) -> Iterator[Record]:
    """Yield the records at a path. Each also gets the other fields of the list items that it lies in.

    So `questions.*.answers` gives a record for each answer, with its question. `inherited` holds such fields from
    above, and is None where `value` is no list item.
    """
    value = opened(value)
    if not keys:
        for record in _as_records(value):
            yield inherited | record if inherited else record
        return
    key, deeper = keys[0], keys[1:]
    if key == EVERY and isinstance(value, list | dict):
        for name, item in _children(value):
            named = {KEY_COLUMN: name} if isinstance(value, dict) else {}
            own = _beside(item, deeper[0]) if deeper and isinstance(item, dict) else {}
            found = [item] if isinstance(item, dict) and not deeper else item
            yield from records_at(found, deeper, (inherited or {}) | named | own)
    else:
        yield from records_at(follow(value, [key]), deeper, inherited)


def as_record(item: object) -> object:
    """A bare list of messages is a record with one conversation."""
    is_conversation = isinstance(item, list) and item and all(isinstance(one, dict) and "role" in one for one in item)
    return {"messages": item} if is_conversation else item


def records_of_row(row: Record, keys: Sequence[str]) -> Iterator[Record]:
    """Yield the records at a path within one row of a table, each with the row's other fields."""
    return records_at(row, keys, _beside(row, keys[0]))


def find_records(document: Record, file: object) -> Iterable[Record]:
    """Find the records in a JSON object. Where several places could be meant, the error lists them."""
    if _holds_columns(document) or _is_split_table(document):
        return _as_records(document)
    places = dict(_places_of_records(document, ()))
    scores = {path: _count_usual_fields(records[0]) for path, records in places.items()}
    is_one_record = any(snake_case(name) in (*USUAL["prompt"], *USUAL["response"]) for name in document)
    if is_one_record and not any(scores.values()):
        return [document]
    likeliest = [path for path, score in scores.items() if score == max(scores.values())]
    if len(likeliest) > 1:  # records that hold lists of their own are still the records
        likeliest = [path for path in likeliest if len(path) == min(map(len, likeliest))]
    if len(likeliest) == 1:
        return places[likeliest[0]]
    if not places:
        raise InputError(f"{file} holds no list of objects. Save one object for each response.")
    listed = [f"`records: {'.'.join(path)}` ({len(places[path]):,} rows)" for path in likeliest[:MAX_PATHS_LISTED]]
    every = ".".join([*likeliest[0][:-1], EVERY])
    raise InputError(
        f"{file} has several lists that could hold the responses. Name one beside its path, or with `init --records`: "
        f'{", ".join(listed)}. For all of them, write `records: "{every}"`.'
    )


def _places_of_records(value: object, path: FieldPath) -> Iterator[tuple[FieldPath, list[Record]]]:
    is_list = isinstance(value, list) and value and all(isinstance(as_record(item), dict) for item in value)
    if is_list or (isinstance(value, dict) and _is_keyed_by_id(value)):
        yield path, list(_as_records(value))
    elif isinstance(value, dict) and len(path) < MAX_SEARCH_DEPTH:
        for key, inner in value.items():
            yield from _places_of_records(inner, (*path, key))


def _as_records(value: Any) -> Iterator[Record]:
    """Read a list of objects, an object of objects, or a table in one of the forms that pandas writes."""
    if isinstance(value, list):
        for item in map(as_record, value):
            yield from _as_records(item) if isinstance(item, list) else [item] if isinstance(item, dict) else []
    elif not isinstance(value, dict):
        return
    elif _is_split_table(value):
        yield from (dict(zip(value["columns"], cells, strict=False)) for cells in value["data"])
    elif _holds_columns(value):
        columns = {name: dict(_children(cells)) for name, cells in value.items()}
        for row in next(iter(columns.values())):
            yield {name: cells.get(row) for name, cells in columns.items()}
    elif all(isinstance(record, dict) for record in value.values()):
        for key, record in value.items():
            yield {KEY_COLUMN if "id" in record else "id": key} | record
    else:
        yield value


def _is_split_table(value: Record) -> bool:
    columns, data = value.get("columns"), value.get("data")
    has_names = isinstance(columns, list) and all(isinstance(name, str) for name in columns)
    return has_names and isinstance(data, list) and all(isinstance(cells, list) for cells in data)


def _holds_columns(value: Record) -> bool:
    """Tell whether an object maps the names of columns to their cells."""
    columns = list(value.values())
    if len(columns) < 2 or not all(isinstance(cells, list | dict) for cells in columns):
        return False
    row_names = {tuple(name for name, _ in _children(cells)) for cells in columns}
    return len(row_names) == 1 and _count_usual_fields(dict.fromkeys(value)) > 0


def _is_keyed_by_id(value: Record) -> bool:
    """Tell an object of like records from a document's sections, which have different fields."""
    records = list(value.values())
    if not records or not all(isinstance(record, dict) for record in records):
        return False
    shared = set(records[0]).intersection(*records)
    is_alike = len(records) > 1 and 2 * len(shared) > len(records[0])
    return is_alike or _count_usual_fields(dict.fromkeys(shared)) > 0


def _count_usual_fields(record: Record) -> int:
    """Count which of a request and a response a record seems to have, at its top or one level down."""
    names = [*record, *(name for value in record.values() if isinstance(value, dict) for name in value)]
    spelled = set(map(snake_case, names))
    return sum(not spelled.isdisjoint(USUAL[role]) for role in ("prompt", "response"))


def _beside(record: Record, key: str) -> Record:
    return {name: value for name, value in record.items() if name != key}
