"""One row of a corpus, as judges and labellers are shown it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypedDict

from pipeline.core.images import NO_IMAGES, Images

Record = dict[str, Any]
"""A row as it stands in the user's file: a value for each column."""

FieldPath = tuple[str, ...]
"""The keys that lead to a field of a record, from the outermost in."""


TOOL_CALL, TOOL_RESULT = "tool_call", "tool"


class Turn(TypedDict):
    role: str  # user, assistant, system, TOOL_CALL, TOOL_RESULT, or another that the user's file has
    content: str


class Row(NamedTuple):
    """One response to grade, with the conversation that led to it."""

    id: str
    prompt: str
    response: str | None  # None where the target gave no response
    history: Sequence[Turn]  # the turns before the request
    record: Record
    human_fields: Sequence[FieldPath] = ()  # where the record holds human labels
    steps: Sequence[Turn] = ()  # what an agent did between the request and its response
    inputs: Mapping[str, Sequence[str] | None] = MappingProxyType({})  # such as passages; None for a blank cell
    response_b: str | None = None  # the other response of a pair
    after: Sequence[Turn] = ()  # the turns after the response, such as a user's complaint
    images: Images = NO_IMAGES  # by their marks in the texts
    missing_images: Sequence[str | None] = ()  # the address or path of each one in a request that cannot be shown

    @property
    def whole_response(self) -> str:
        """The steps and the response as one text, for a judge that takes no turns."""
        steps = [f"[{turn['role']}] {turn['content']}" for turn in self.steps]
        return "\n".join([*steps, self.response or ""])

    def from_first_request(self) -> "Row":
        """Return this row with the user's first turn as the request, and the later turns among the steps."""
        first = next((place for place, turn in enumerate(self.history) if turn["role"] == "user"), None)
        if first is None:
            return self
        steps = (*self.history[first + 1 :], Turn(role="user", content=self.prompt), *self.steps)
        return self._replace(history=self.history[:first], prompt=self.history[first]["content"], steps=steps)

    def swapped(self) -> "Row":
        """Return this pair with its responses in the other order."""
        return self._replace(response=self.response_b, response_b=self.response)

    @property
    def fields(self) -> Record:
        """The record without its human labels, which no judge may see."""
        visible = self.record
        for path in self.human_fields:
            visible = without_field(visible, path)
        return visible


def without_field(record: Record, path: FieldPath) -> Record:
    """Copy a record without the field at this path. A list or a text on the way there is left out whole."""
    key, deeper = path[0], path[1:]
    if deeper and isinstance(record.get(key), dict):
        return record | {key: without_field(record[key], deeper)}
    return {name: value for name, value in record.items() if name != key}
