"""Chat messages in any provider's shape, divided into the history, the request, the steps and the response."""

import ast
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pipeline.core.row import TOOL_CALL, TOOL_RESULT, Turn
from pipeline.core.spelling import as_text

# MERGED: Chat messages, as OpenAI, Anthropic, Gemini, OpenTelemetry and Inspect write them, turned into plain turns.
# MERGED:
# MERGED: Nothing is dropped in silence but a model's reasoning. A part that is no text leaves a mark in its place.


NOT_SHOWN = " not shown]"

_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
    "bot": "assistant",
    "ai": "assistant",
    "function": TOOL_RESULT,
}
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call", "function_call")
_RESULT_ENDINGS = ("tool_result", "tool_call_response", "function_call_output")
_GEMINI_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")


def as_turns(cell: object) -> list[Turn] | None:
    """Return the turns in a cell, or None where it is no conversation. A CSV cell holds them as text."""
    if isinstance(cell, str) and cell.startswith("[") and ('"role"' in cell or "'role'" in cell):
        cell = parse_list(cell)
    if not isinstance(cell, list) or not all(map(_is_message, cell)):
        return None
    if not any("role" in message or "from" in message for message in cell):
        return None
    return [turn for message in cell for turn in _turns_of(message)] or None


def parse_list(text: str) -> list[Any] | None:
    """Read a list that was written into a cell as JSON, or in Python's way, as pandas does."""
    for parse in (json.loads, ast.literal_eval):
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            value = parse(text)
            return value if isinstance(value, list) else None
    return None


def content_text(content: Any) -> str | None:
    """Return the text of a message's content: a string, one part or several. Null content gives None."""
    if content is None:
        return None
    return "\n".join(turn["content"] for turn in _turns_of_parts("", content) if turn["content"])


def _is_message(item: object) -> bool:
    """OpenAI's Responses API puts calls, results and reasoning among the messages, without a role."""
    return isinstance(item, dict) and not item.keys().isdisjoint(("role", "from", "type"))


def _turns_of(message: dict[str, Any]) -> list[Turn]:
    if "role" not in message and "from" not in message:
        return list(_turns_of_parts("assistant", [message]))
    role = as_text(message.get("role", message.get("from"))).lower()
    role = _ROLES.get(role, role)
    content = _first_given(message, "content", "parts", "value", "refusal")
    if role == TOOL_RESULT and "content" in message:
        content = _tool_result(content, is_error=False)["content"]
    turns = _joined(_turns_of_parts(role, content))
    calls = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
    turns += [_tool_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    if message.get("error"):
        turns.append(Turn(role=role, content=f"Error: {as_text(message['error'])}"))
    if message.get("audio"):
        turns.append(Turn(role=role, content=_mark("audio")))
    return turns or [Turn(role=role, content="")]


def _turns_of_parts(role: str, content: Any) -> Iterator[Turn]:
    for part in content if isinstance(content, list) else [content]:
        turn = _turn_of_part(role, part) if isinstance(part, dict) else Turn(role=role, content=as_text(part))
        if turn and (turn["content"] or turn["role"] != role):
            yield turn


def _turn_of_part(role: str, part: dict[str, Any]) -> Turn | None:
    part = {key: value for key, value in part.items() if value is not None}  # Parquet gives every part every key
    kind = as_text(part.get("type"))
    if kind in _REASONING_TYPES or part.get("thought") is True:
        return None
    if kind in _CALL_TYPES:
        return _tool_call(part)
    if call := _first_given(part, "functionCall", "function_call"):
        return _tool_call(call)
    if kind.endswith(_RESULT_ENDINGS):
        return _tool_result(_first_given(part, "content", "response", "result", "output"), part.get("is_error"))
    if result := _first_given(part, "functionResponse", "function_response"):
        return _tool_result(result.get("response") if isinstance(result, dict) else result, is_error=False)
    if "text" in part or kind in ("text", "refusal"):
        return Turn(role=role, content=_plain_text(_first_given(part, "text", "content", "refusal")))
    if media := _first_given(part, *_GEMINI_MEDIA):
        return Turn(role=role, content=_mark(_media_kind(media) or "file"))
    if kind:
        return Turn(role=role, content=_mark(_media_kind(part) or kind))
    return Turn(role=role, content=as_text(part) if part else "")  # data of the user's own, such as a tool's output


def _plain_text(text: Any) -> str:
    """A few APIs wrap the text once more."""
    return as_text(_first_given(text, "value", "text") if isinstance(text, dict) else text)


def _tool_call(call: Any) -> Turn:
    if not isinstance(call, dict):
        return Turn(role=TOOL_CALL, content=as_text(call))
    function = call["function"] if isinstance(call.get("function"), dict) else call
    name = _first_given(function, "name", "function")
    if name is None:
        return Turn(role=TOOL_CALL, content=as_text(call))
    arguments = _first_given(function, "arguments", "input", "args")
    shown = f"{as_text(name)}({as_text(arguments)})"
    if call.get("result"):  # Inspect keeps the result of a provider's own tool inside the call
        shown += f"\nIt returned: {as_text(call['result'])}"
    return Turn(role=TOOL_CALL, content=shown)


def _tool_result(result: Any, is_error: object) -> Turn:
    is_parts = isinstance(result, list) and all(map(_is_text_or_media, result))
    text = content_text(result) if is_parts else as_text(result)
    return Turn(role=TOOL_RESULT, content=f"Error: {text}" if is_error else text or "")


def _is_text_or_media(part: object) -> bool:
    """A tool's own data may have a `type` too, and must be shown whole."""
    kinds = ("text", "input_text", "output_text", "image", "input_image", "document", "input_file")
    return isinstance(part, dict) and part.get("type") in kinds


def _media_kind(part: Any) -> str:
    described = _first_given(part, "modality", "mimeType", "mime_type") if isinstance(part, dict) else None
    return as_text(described).partition("/")[0]


def _mark(kind: str) -> str:
    plain = kind.removeprefix("input_").removeprefix("output_").removesuffix("_url")
    return f"[{plain}{NOT_SHOWN}"


def _joined(turns: Iterable[Turn]) -> list[Turn]:
    """Make one turn of each run of text parts. Calls and results stay apart."""
    joined: list[Turn] = []
    for turn in turns:
        if joined and joined[-1]["role"] == turn["role"] and turn["role"] not in (TOOL_CALL, TOOL_RESULT):
            joined[-1] = Turn(role=turn["role"], content=f"{joined[-1]['content']}\n{turn['content']}")
        else:
            joined.append(turn)
    return joined


def _first_given(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)


_BY_THE_MODEL = ("assistant", TOOL_CALL, TOOL_RESULT)


class Exchange(NamedTuple):
    history: tuple[Turn, ...]
    request: str
    steps: tuple[Turn, ...]
    response: str | None


def exchange_within(turns: Sequence[Turn]) -> Exchange:
    """Divide a conversation that holds its own response. What the user said after that is left out."""
    answers = [place for place, turn in enumerate(turns) if turn["role"] in _BY_THE_MODEL]
    if not answers:
        return exchange_before(turns, None)
    last = answers[-1]
    if turns[last]["role"] == "assistant":
        return _divided(turns[:last], turns[last]["content"])
    return _divided(turns[: last + 1], "")  # the agent stopped without a closing word


def exchange_before(turns: Sequence[Turn], response: str | None) -> Exchange:
    """Divide the conversation that led to a response. It may repeat that response as its last turn."""
    if turns[-1] == Turn(role="assistant", content=response or ""):
        turns = turns[:-1]
    return _divided(turns, response)


def _divided(turns: Sequence[Turn], response: str | None) -> Exchange:
    requests = [place for place, turn in enumerate(turns) if turn["role"] == "user"]
    if not requests:
        return Exchange(tuple(turns), "", (), response)
    last = requests[-1]
    return Exchange(tuple(turns[:last]), turns[last]["content"], tuple(turns[last + 1 :]), response)
