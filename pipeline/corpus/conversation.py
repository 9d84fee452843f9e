"""Conversations as providers and tracing tools write them, read as messages of typed parts.

Only a model's hidden reasoning is left out. A part of unknown type is shown as JSON, and media leave a mark.
Stored replies and human labels are found by the text of these messages, so the text of a known part must not change.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pipeline.core.row import TOOL_CALL, TOOL_RESULT, Turn
from pipeline.core.spelling import as_text, fold
from pipeline.corpus.fields import opened, parse_cell

USER, ASSISTANT, SYSTEM = "user", "assistant", "system"
OTHER = "other"  # the role of an item of unknown type that stands among the messages
NOT_SHOWN = " not shown]"
IMAGE_DATA = "data:image/"  # how the data URL of an image starts

_ROLES = {
    **dict.fromkeys(("user", "human"), USER),
    **dict.fromkeys(("assistant", "gpt", "model", "bot", "ai", "chatbot"), ASSISTANT),
    **dict.fromkeys(("tool", "function"), TOOL_RESULT),
    "system": SYSTEM,
}
_ROLE_KEYS = ("role", "from", "speaker")
_CONTENT_KEYS = ("content", "parts", "value", "refusal", "contents", "text", "message", "blocks", "prompt")
_TYPE_KEYS = ("type", "part_kind", "block_type")

_TEXT_TYPES = ("text", "input_text", "output_text", "refusal", "user_prompt", "system_prompt")
_UNSHOWN_TYPES = ("thinking", "redacted_thinking", "reasoning", "step_start")
_CALL_ENDINGS = ("tool_use", "_call")
_RESULT_ENDINGS = ("tool_result", "tool_call_response", "_call_output", "tool_return")
_MEDIA = ("image", "audio", "video", "document", "file", "blob", "uri")
# Gemini and Bedrock give a part no `type`: its one key says what it is.
_TYPE_BY_KEY = {
    **dict.fromkeys(("functionCall", "function_call", "toolUse", "tool_call"), "tool_call"),
    **dict.fromkeys(("executableCode", "executable_code"), "tool_call"),
    **dict.fromkeys(("functionResponse", "function_response", "toolResult"), "tool_result"),
    **dict.fromkeys(("codeExecutionResult", "code_execution_result"), "tool_result"),
    **dict.fromkeys(("inlineData", "inline_data", "fileData", "file_data"), "file"),
    **{kind: kind for kind in ("image", "video", "document")},
    "reasoningContent": "reasoning",
}
_ARGUMENT_KEYS = ("arguments", "input", "args")
_RESULT_KEYS = ("content", "response", "result", "output")
_BOOKKEEPING = (
    "type", "id", "index", "name", "function", "status", "call_id", "tool_call_id", "tool_use_id", "toolUseId",
    "is_error", "cache_control", *_ROLE_KEYS,
)  # fmt: skip

# A request or a reply, as an API takes or gives it, holds its messages under one of these keys.
_WRAPPERS = {
    USER: ("messages", "contents", "input", "prompt", "turns", "body", "request", "kwargs"),
    ASSISTANT: ("choices", "candidates", "generations", "output", "messages", "message", "body", "response", "result"),
}
_ALTERNATIVES = ("choices", "candidates", "generations")  # of which the first is the response
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
# An object with text under one of these keys is more than a wrapper, and opening it would lose that text.
_OWN_TEXT_KEYS = ("question", "query", "input", "prompt", "answer", "output")
_MAX_WRAPPERS = 6

_MAY_HOLD_MESSAGES = re.compile(r"""["'](role|from|speaker|type|parts|messages?|choices|generations)["'.]""")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{1000,}={0,2}")
_IMAGE_IN_TEXT = re.compile(r"(data:image/[\w.+*-]+;base64,[A-Za-z0-9+/]+={0,2})")
_TRANSCRIPT_ROLE = re.compile(r"\n\n(Human|Assistant): ?")


class Text(NamedTuple):
    text: str


class Media(NamedTuple):
    """An image, a sound or a file."""

    kind: str
    source: str | None  # a data URL, a path or an address

    @property
    def text(self) -> str:
        return f"[{self.kind}{NOT_SHOWN}"


class ToolCall(NamedTuple):
    text: str


class ToolResult(NamedTuple):
    parts: Sequence["Part"]
    is_error: bool = False

    @property
    def text(self) -> str:
        return ("Error: " if self.is_error else "") + _text_of(self.parts)


class Unknown(NamedTuple):
    data: object

    @property
    def text(self) -> str:
        return _as_json(self.data)


Part = Text | Media | ToolCall | ToolResult | Unknown


class Message(NamedTuple):
    """One turn. Each call of a tool, and each result, is a message of its own."""

    role: str
    parts: Sequence[Part]

    @property
    def turn(self) -> Turn:
        return Turn(role=self.role, content=_text_of(self.parts))


def text_message(role: str, text: str) -> Message:
    return Message(role, _text_parts(text))


def image_parts(cell: object) -> list[Part]:
    """Read a cell of paths or data URLs. The `datasets` library stores an image as its `bytes` or its `path`."""
    images = [
        _first_given(one, "bytes", "path", "url") if isinstance(one, dict) else one for one in _listed(opened(cell))
    ]
    return [Media("image", source) for image in images if (source := as_text(image).strip())]


def image_sources(messages: Sequence[Message]) -> list[str | None]:
    """List the source of each image in the user's turns."""
    parts = [part for message in messages if message.role == USER for part in message.parts]
    return [part.source for part in parts if isinstance(part, Media) and part.kind == "image"]


def content_text(content: object) -> str | None:
    """Return the text of a message's content: a string, one part or several. Null content gives None."""
    return None if content is None else _text_of(_parts(content))


def _text_of(parts: Sequence[Part]) -> str:
    return "\n".join(text for part in parts if (text := part.text))


# Finding the messages in a cell


def read_messages(cell: object, role: str = USER) -> list[Message] | None:
    """Return the messages in a cell, or None where it holds no conversation.

    `role` is the user's for a column of requests, and the assistant's for a column of responses.
    """
    if isinstance(cell, str):
        cell = opened(cell) if _MAY_HOLD_MESSAGES.search(cell) else None
    messages = _messages_within(cell, role, _MAX_WRAPPERS)
    # A response in which the model never speaks is data that only looks like messages.
    if role == ASSISTANT and not any(message.role in (ASSISTANT, TOOL_CALL) for message in messages):
        return None
    return messages or None


def read_transcript(cell: object) -> list[Message] | None:
    """Read a text in which each turn starts with "Human:" or "Assistant:"."""
    if not isinstance(cell, str) or not _TRANSCRIPT_ROLE.match(cell):
        return None
    _, *pieces = _TRANSCRIPT_ROLE.split(cell)
    return [text_message(_ROLES[role.lower()], text) for role, text in zip(pieces[::2], pieces[1::2], strict=True)]


def is_provider_error(cell: object, wrappers_left: int = _MAX_WRAPPERS) -> bool:
    """Tell whether a cell holds an API's report of a failed call, in place of a response."""
    if isinstance(cell, str) and cell.startswith("{") and '"error"' in cell:
        cell = parse_cell(cell)
    if not isinstance(cell, dict) or not wrappers_left:
        return False
    error = cell.get("error")
    if isinstance(error, dict) and "message" in error and not error.keys().isdisjoint(("type", "code", "status")):
        return True
    if cell.get("type") in ("errored", "expired", "canceled") and cell.keys() <= {"type", "error"}:
        return True  # a line of Anthropic's batch results
    return any(is_provider_error(cell.get(key), wrappers_left - 1) for key in ("body", "response", "result"))


def _messages_within(value: object, role: str, wrappers_left: int) -> list[Message]:
    if isinstance(value, list):
        is_batch_of_one = len(value) == 1 and isinstance(value[0], list) and _as_item(value[0]) is None
        return _messages_of_items(value[0] if is_batch_of_one else value, role)
    if not isinstance(value, dict) or not wrappers_left:
        return []
    item = _as_item(value) or {}
    if _role_of(item) in _ROLES and not item.keys().isdisjoint((*_CONTENT_KEYS, "tool_calls")):
        return _messages_of_items([item], role)
    if any(isinstance(value.get(key), str) and value[key] for key in _OWN_TEXT_KEYS):
        return []
    for key in _WRAPPERS[role]:
        inner = _first_alternative(value.get(key)) if key in _ALTERNATIVES else value.get(key)
        if messages := _messages_within(inner, role, wrappers_left - 1):
            return [*_system_messages(value), *messages] if role == USER else messages
    return []


def _first_alternative(alternatives: Any) -> object:
    while isinstance(alternatives, list) and alternatives:
        alternatives = alternatives[0]
    if not isinstance(alternatives, dict):
        return None
    is_completion = "text" in alternatives and not alternatives.keys().isdisjoint(("finish_reason", "generation_info"))
    if is_completion and not alternatives.get("message"):
        return {"role": ASSISTANT, "content": alternatives["text"]}
    return alternatives


def _system_messages(request: dict[str, Any]) -> list[Message]:
    system = _first_given(request, *_SYSTEM_KEYS)
    if isinstance(system, dict):
        system = system.get("parts", system)
    return [Message(SYSTEM, _parts(system))] if system else []


def _messages_of_items(values: list[Any], role: str) -> list[Message]:
    """Read a list of messages, among which OpenAI's Responses API puts calls and results that have no role."""
    items = [item for value in values if (item := _as_item(value)) is not None]
    if len(items) < len(values):
        return []
    if any(map(_is_message, items)):
        return [message for item in items for message in _messages_of_item(item)]
    if items and all("parts" in item for item in items):
        return [message for item in items for message in _messages_of_item(item | {"role": role})]
    are_parts = all("type" in item and not isinstance(_part(item), Unknown) for item in items)
    return _split(role, _parts(items)) if are_parts else []


def _as_item(value: object) -> dict[str, Any] | None:
    """Take off what LangChain, OpenInference and an API's list of choices put around a message."""
    if isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
        return {"role": value[0], "content": value[1]}
    if not isinstance(value, dict):
        return None
    item = _without_prefix(value, "message")
    if _role_of(item) is None and isinstance(item.get("content"), dict) and "parts" in item["content"]:
        return dict(item["content"])
    if "lc" in item and isinstance(item.get("kwargs"), dict) and isinstance(item.get("id"), list) and item["id"]:
        return {"type": as_text(item["id"][-1]), **item["kwargs"]}
    if _role_of(item) and isinstance(item.get("data"), dict) and item.keys() == {"type", "data"}:
        return {"type": item["type"], **item["data"]}
    return item


def _without_prefix(fields: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Open `{"message": {"role": ...}}`, and OpenInference's `{"message.role": ...}`."""
    if isinstance(fields.get(prefix), dict) and fields.keys().isdisjoint(_ROLE_KEYS):
        inner: dict[str, Any] = fields[prefix]
        is_whole = len(fields) == 1 or "lc" in inner or _role_of(inner)
        return (_as_item(inner) or inner) if is_whole else fields
    return {str(key).removeprefix(f"{prefix}."): value for key, value in fields.items()}


def _role_of(item: dict[str, Any]) -> str | None:
    """Return the role as the item spells it. LangChain has it as the `type`, or in the name of a class."""
    if (role := _first_given(item, *_ROLE_KEYS)) is not None:
        spelled = as_text(role)
        return fold(spelled) if fold(spelled) in _ROLES else spelled.lower()
    if item.get("kind") in ("request", "response") and "parts" in item:  # Pydantic AI
        return USER if item["kind"] == "request" else ASSISTANT
    kind = as_text(item.get("type")).lower()
    if isinstance(item.get("source"), str) and kind.endswith(("message", "event")):  # AutoGen names the agent
        return USER if item["source"] == USER else ASSISTANT
    kind = kind.removesuffix("chunk").removesuffix("message")
    return kind if kind in _ROLES and ("content" in item or "data" in item) else None


def _is_message(item: dict[str, Any]) -> bool:
    role = _role_of(item)
    return role is not None and (role in _ROLES or not item.keys().isdisjoint(_CONTENT_KEYS))


# Reading one message


def _messages_of_item(item: dict[str, Any]) -> list[Message]:
    spelled = _role_of(item)
    if spelled is None:
        parts = _parts(item)
        return _split(OTHER if parts and isinstance(parts[0], Unknown) else ASSISTANT, parts)
    role = _ROLES.get(spelled, spelled)
    content = _first_given(item, *_CONTENT_KEYS)
    parts = _result_parts(content) if role == TOOL_RESULT and "content" in item else _parts(content)
    messages = _split(role, parts) + [Message(TOOL_CALL, [_tool_call(call)]) for call in _calls_beside(item, content)]
    if item.get("error"):
        messages.append(text_message(role, f"Error: {as_text(item['error'])}"))
    if item.get("audio"):
        messages.append(Message(role, [Media("audio", None)]))
    if not messages and item.keys().isdisjoint(_CONTENT_KEYS):
        return [Message(role, _parts(_remainder(item)))]
    return messages or [Message(role, [])]


def _calls_beside(message: dict[str, Any], content: object) -> list[Any]:
    """List a message's calls, but for those that LangChain repeats from its content."""
    extra = message.get("additional_kwargs")
    holders = [message, extra] if isinstance(extra, dict) else [message]
    given = (holder.get(key) for holder in holders for key in ("tool_calls", "function_call"))
    calls = [*_listed(next(filter(None, given), [])), *_listed(message.get("invalid_tool_calls") or [])]
    in_content = [part["id"] for part in _listed(content) if isinstance(part, dict) and part.get("id")]
    return [call for call in calls if not (isinstance(call, dict) and call.get("id") in in_content)]


def _split(role: str, parts: Sequence[Part]) -> list[Message]:
    """Make one message of each run of ordinary parts, and one of each call and result."""
    messages: list[Message] = []
    for part in parts:
        own_role = TOOL_CALL if isinstance(part, ToolCall) else TOOL_RESULT if isinstance(part, ToolResult) else role
        if own_role == role and not part.text:
            continue
        if messages and messages[-1].role == own_role and not isinstance(part, ToolCall | ToolResult):
            messages[-1] = Message(role, [*messages[-1].parts, part])
        else:
            messages.append(Message(own_role, [part]))
    return messages


# Reading one part


def _parts(content: object) -> list[Part]:
    parts: list[Part | None] = []
    for given in _listed(content):
        parts += [_part(given)] if isinstance(given, dict) else _text_parts(as_text(given))
    return [part for part in parts if part is not None]


def _text_parts(text: str) -> list[Part]:
    """Take out the images that a text holds as data URLs."""
    pieces = _IMAGE_IN_TEXT.split(text)
    return [Media("image", piece) if place % 2 else Text(piece) for place, piece in enumerate(pieces)]


def _part(given: dict[str, Any]) -> Part | None:
    """Return None for a model's reasoning, and for a part that is empty."""
    # Parquet gives every part every key.
    part = {key: value for key, value in _without_prefix(given, "message_content").items() if value is not None}
    if part.keys().isdisjoint(_TYPE_KEYS):
        key = next((key for key in _TYPE_BY_KEY if isinstance(part.get(key), dict)), None)
        part = part[key] | {"type": _TYPE_BY_KEY[key]} if key and "text" not in part else part
    kind = as_text(_first_given(part, *_TYPE_KEYS)).replace("-", "_")
    if kind in _UNSHOWN_TYPES or part.get("thought") is True or not part:
        return None
    if kind.endswith(_CALL_ENDINGS):
        return _tool_call(part)
    if kind.endswith(_RESULT_ENDINGS):
        result = _first_given(part, *_RESULT_KEYS) if part.keys() & _RESULT_KEYS else _remainder(part) or None
        return ToolResult(_result_parts(result), bool(part.get("is_error")) or part.get("status") == "error")
    if kind.startswith("tool_") and "toolCallId" in part:  # Vercel's SDK has the tool's name in the type
        return _tool_call({"name": kind.removeprefix("tool_")} | part)
    if "text" in part or kind in _TEXT_TYPES:
        text = _first_given(part, "text", "content", "refusal")
        if isinstance(text, dict):  # a few APIs wrap the text once more
            text = _first_given(text, "value", "text") if text.keys() & {"value", "text"} else text
        return Text(as_text(text))
    plain_kind = kind.removeprefix("input_").removeprefix("output_").removesuffix("_url")
    return _media(part, plain_kind) if plain_kind in _MEDIA else Unknown(part)


def _tool_call(call: object) -> ToolCall:
    if not isinstance(call, dict):
        return ToolCall(as_text(call))
    call = _without_prefix(call, "tool_call")
    function = call["function"] if isinstance(call.get("function"), dict) else _without_prefix(call, "function")
    name = _first_given(function, "name", "function", "toolName", "tool_name")
    if name is None:
        return ToolCall(_as_json(call))
    has_arguments = not function.keys().isdisjoint(_ARGUMENT_KEYS)
    arguments = _first_given(function, *_ARGUMENT_KEYS) if has_arguments else _remainder(function) or None
    text = f"{as_text(name)}({as_text(arguments)})"
    # The call of a tool that the provider runs holds its own outcome.
    if has_arguments and (result := call.get("result") or call.get("output")):
        text += f"\nIt returned: {as_text(result)}"
    if has_arguments and call.get("error"):
        text += f"\nError: {as_text(call['error'])}"
    return ToolCall(text)


def _result_parts(result: object) -> list[Part]:
    """A tool's own data may have a `type` too, and must be shown whole."""
    kinds = ("text", "input_text", "output_text", "image", "image_url", "input_image", "document", "input_file")
    if isinstance(result, list) and all(isinstance(part, dict) and part.get("type") in kinds for part in result):
        return _parts(result)
    return [Text(as_text(result))]


def _media(part: dict[str, Any], kind: str) -> Part:
    fields = dict(_leaves(part))
    if isinstance(part.get("source"), dict) and part["source"].get("type") == "text":
        return Text(as_text(fields.get("data")))  # a document given as plain text
    described = _first_given(part, "modality", "mimeType", "mime_type")
    kind = as_text(described).partition("/")[0] or kind
    address = _first_given(fields, "url", "image_url", "image", "uri", "fileUri", "file_uri", "path")
    encoded = _first_given(fields, "data", "bytes", "base64", "content")
    if address is None and encoded is not None:
        media_type = _first_given(fields, "media_type", "mimeType", "mime_type")
        address = f"data:{media_type or kind + '/' + fields.get('format', '*')};base64,{encoded}"
    return Media(kind, address)


def _leaves(fields: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _leaves(value)
        elif isinstance(value, str):
            yield key, value


def _as_json(data: object) -> str:
    return _BASE64.sub(f"[data{NOT_SHOWN}", as_text(data))


def _remainder(fields: dict[str, Any]) -> dict[str, Any]:
    """Return what an object says beside its ids and its type."""
    return {key: value for key, value in fields.items() if key not in _BOOKKEEPING and value not in (None, "", [], {})}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _first_given(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)
