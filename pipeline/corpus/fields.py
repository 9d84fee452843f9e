"""Finding columns by name, whatever their case and spacing, and nested fields by dotted path."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pipeline.core.row import Record
from pipeline.core.spelling import fold
from pipeline.errors import InputError, nearest

Getter = Callable[[Record], Any]
"""Takes one field's value from a row, or None where the row lacks it."""

# These names are tried, in order, for a column that the config does not name.
# `label` is no usual name for `human`, because it is as often a model's verdict.
USUAL = {
    "id": ("id", "uid", "uuid", "item_id", "sample_id", "response_id", "annotation_id", "row_id"),
    "prompt": (
        "prompt", "request", "question", "input", "instruction", "query", "user_message", "user", "complaint",
        "messages", "conversation", "conversations", "user_input", "contents", "trace", "trajectory",
        "gen_ai.input.messages",
    ),
    "response": (
        "response", "completion", "output", "answer", "reply", "generation", "model_response", "model_output",
        "bot_response", "assistant", "actual_output", "gen_ai.output.messages", "response_a", "answer_a", "output_a",
    ),
    "human": ("human", "human_label", "final_label", "gold", "gold_label", "ground_truth", "adjudicated"),
}  # fmt: skip
USUAL_FOR_PAIRS = {
    "response_b": ("response_b", "answer_b", "output_b"),
    "length_a": ("length_a",),
    "length_b": ("length_b",),
}

# This is the `#3` that a name gets where a header repeats it.
REPEAT_NUMBER = re.compile(r"#\d+$")
# This is the `[0]` in `choices[0].text`, which means the same as `choices.0.text`.
BRACKETED_INDEX = re.compile(r"\[(?P<index>-?\d+)\]")
# This splits `choices.0.text` at its first index, into the list `choices` and the keys `0.text`.
PATH_INTO_LIST = re.compile(r"(?P<list>.+?)\.(?P<keys>-?\d+(\..*)?)")


def expected_names(*configured: str | Iterable[str] | None) -> set[str]:
    """Return the folded names that mark a header row: the usual ones, and any that the config gives."""
    names: set[str] = set()
    for usual in USUAL.values():
        names.update(usual)
    for given in configured:
        if isinstance(given, str):
            names.add(fold(given))
        elif given is not None:
            names.update(fold(name) for name in given)
    return names


class Header:
    """The fields of a file.

    Attributes:
        paths: Each field's dotted name, with the keys that lead to it in a row.
        file: The file, to name in messages.
    """

    def __init__(self, paths: Iterable[Sequence[str]], file: object) -> None:
        self.paths = {".".join(path): tuple(path) for path in paths}
        self.file = file

    def find(self, wanted: str) -> str | None:
        """Return the file's own name for a field, or None where it has no such field."""
        if wanted in self.paths:
            return wanted
        alike = [name for name in self.paths if fold(REPEAT_NUMBER.sub("", name)) == fold(wanted)]
        if len(alike) > 1:
            raise InputError(f"{self.file}: '{wanted}' could be any of the columns {', '.join(alike)}. Rename one.")
        if alike:
            return alike[0]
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
        for name in names:
            found = self.find(name)
            if found and found not in unavailable:
                return found
        return None

    def getter(self, name: str) -> Getter:
        """Return a function that takes this field from a row. `name` is one that `find` returned."""
        column, *inner_keys = self.paths[name]
        if inner_keys:
            return lambda row: _nested_value(row.get(column), inner_keys)
        return lambda row: row.get(column)

    def _add_path_into_list(self, wanted: str) -> str | None:
        """Add a field such as `choices.0.text` to `paths` and return its name, if the file has `choices`.

        The items of lists are too many to list beforehand, so each is added when it is asked for.
        """
        dotted = BRACKETED_INDEX.sub(r".\g<index>", wanted)
        match = PATH_INTO_LIST.fullmatch(dotted)
        if match is None or match["list"] not in self.paths:
            return None
        keys_to_list = self.paths[match["list"]]
        keys_within_list = tuple(match["keys"].split("."))
        self.paths[dotted] = keys_to_list + keys_within_list
        return dotted


def _nested_value(value: Any, keys: Sequence[str]) -> Any:
    """Follow the keys down through objects and lists. Return None where they lead nowhere."""
    try:
        for key in keys:
            value = value[int(key)] if isinstance(value, list) else value[key]
    except (LookupError, TypeError, ValueError):
        return None
    return value
