"""Which column of a file is which, and reading a `Row` from a record by them."""

import copy
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from pipeline.core.images import Image
from pipeline.core.row import TOOL_CALL, TOOL_RESULT, Record, Row
from pipeline.core.spelling import PLACEHOLDER, as_key, as_text, column_for, fits_pattern, fold
from pipeline.corpus.conversation import (
    ASSISTANT,
    IMAGE_DATA,
    USER,
    Media,
    Message,
    Part,
    image_parts,
    image_sources,
    is_provider_error,
    read_messages,
    read_transcript,
    text_message,
)
from pipeline.corpus.fields import JOINER, USUAL, Getter, Header, parse_cell
from pipeline.corpus.images import ImageFinder
from pipeline.corpus.settings import SENTENCE, Columns
from pipeline.corpus.source import Snapshot
from pipeline.errors import InputError

# The usual names of the two responses of a pair, and of the models that wrote them.
USUAL_PAIRS = (
    ("response_a", "response_b"), ("answer_a", "answer_b"), ("output_a", "output_b"), ("completion_a", "completion_b"),
    ("conversation_a", "conversation_b"), ("chosen", "rejected"), ("chosen_response", "rejected_response"),
    *((f"{stem}{a}", f"{stem}{b}") for stem in ("response_", "response", "output_", "answer_", "answer", "completion_")
      for a, b in ("01", "12")),
)  # fmt: skip
USUAL_MODEL_PAIRS = (
    ("model_a", "model_b"), ("generator_1", "generator_2"), ("model_1", "model_2"), ("chosen_model", "rejected_model"),
)  # fmt: skip
# After a column with the input's own name, these are tried. They include the names that Ragas and DeepEval use.
USUAL_INPUTS = {
    "context": (
        "retrieval_context", "retrieved_contexts", "contexts", "passages", "retrieved_passages", "documents",
        "retrieved_documents", "chunks", "sources",
    ),
    "reference": (
        "expected_output", "reference_answer", "expected_answer", "gold_answer", "correct_answer", "ground_truth",
        "ground_truths", "references", "answers",
    ),
}  # fmt: skip
CONVERSATION_NAMES = ("messages", "conversation", "conversations", "trace", "trajectory", "contents", "traj")
IMAGE_NAMES = ("image", "images", "image_path", "image_paths", "image_file", "image_url", "img", "picture", "photo")
# As often as human labels, these hold the right answer to a question.
AMBIGUOUS_HUMAN_NAMES = ("gold", "ground_truth")
PASSAGE_KEYS = ("text", "content", "page_content")
MAX_LABEL_WORDS = 3
MAX_DISTINCT_LABELS = 25

_AN_IMAGE = re.compile(rf"{IMAGE_DATA}|\.(png|jpe?g|gif|webp)\b", re.IGNORECASE)
_STARTS_OF_JSON = ("[", "{")
_BY_THE_MODEL = (ASSISTANT, TOOL_CALL, TOOL_RESULT)


class Needs(NamedTuple):
    """What a run's rubrics and judges will ask of a corpus, as plain names."""

    rubric_names: Sequence[str] = ()
    inputs: Sequence[str] = ()
    pairs: bool = False
    label_columns: Sequence[str] = ()  # columns of labels recorded earlier; the corpus need not have them
    groupings: Sequence[Sequence[str]] = ()  # beside its own `group_by`, where it has their columns


# Finding the columns


def find_columns(snapshot: Snapshot, given: Columns, needs: Needs) -> Columns:
    """Spell out each column that the config names, and look for the others under their usual names."""
    header = snapshot.header
    found = _named_columns(header, given, needs.rubric_names)
    taken = [header.find(name) for name in (*needs.label_columns, *column_names(Columns(**found)))]
    for name in needs.inputs:
        if name not in found["inputs"] and (column := _usual_input_column(snapshot, name, taken)):
            found["inputs"][name] = column
            taken.append(column)
    usual = {role: header.usual(names, taken) for role, names in USUAL.items() if role not in found}
    if "human" not in found:
        usual["human"] = _usual_human_column(snapshot, needs.rubric_names, taken)
    images = header.usual(IMAGE_NAMES, taken)
    if images and any(_AN_IMAGE.search(as_text(cell)) for cell in snapshot.sample(images)):
        usual["image"] = images
    # In Alpaca's format the request is the instruction, followed by an input that may be blank.
    if fold(usual.get("prompt") or "") == "input" and (instruction := header.usual(["instruction"], taken)):
        usual["prompt"] = f"{instruction}{JOINER}{usual['prompt']}"
    if needs.pairs:
        usual |= _usual_columns_of_pairs(header, usual | found, taken)
    return Columns.model_validate(usual | found)


def column_names(columns: Columns) -> list[str]:
    names = list(columns.inputs.values())
    for wanted in columns.model_dump(exclude={"inputs"}, exclude_none=True).values():
        names += wanted.split(JOINER) if isinstance(wanted, str) else wanted
    return names


def require_for_some_rubric(header: Header, pattern: str, rubric_names: Sequence[str], key: str) -> None:
    """A rubric may lack its column, as a new one will. That all of them do is a mistake."""
    if not any(fits_pattern(column, pattern) for column in header.paths):
        header.require(column_for(pattern, rubric_names[0] if rubric_names else PLACEHOLDER), key)


def holds_answers(snapshot: Snapshot, column: str) -> bool:
    """Tell a column of answers to questions from one of labels."""
    values = set(map(as_key, snapshot.sample(column)))
    return len(values) > MAX_DISTINCT_LABELS or any(len(value.split()) > MAX_LABEL_WORDS for value in values)


def _named_columns(header: Header, given: Columns, rubric_names: Sequence[str]) -> dict[str, Any]:
    def spelled_out(name: str, role: str) -> str:
        if PLACEHOLDER in name and len(rubric_names) == 1 and role != "human":
            name = column_for(name, rubric_names[0])
        if PLACEHOLDER not in name:
            return header.require(name, f"columns.{role}")
        if role != "human" and not role.startswith("inputs."):
            raise InputError(f"columns.{role}: all rubrics judge the same rows, so remove {PLACEHOLDER} from it.")
        require_for_some_rubric(header, name, rubric_names, f"columns.{role}")
        return name

    found: dict[str, Any] = {
        "inputs": {name: spelled_out(column, f"inputs.{name}") for name, column in given.inputs.items()}
    }
    for role, wanted in given.model_dump(exclude={"inputs"}, exclude_none=True).items():
        found[role] = (
            spelled_out(wanted, role) if isinstance(wanted, str) else [spelled_out(name, role) for name in wanted]
        )
    return found


def _usual_input_column(snapshot: Snapshot, name: str, taken: Collection[str | None]) -> str | None:
    """Of the columns that could hold an input, one that is filled comes first."""
    found = map(snapshot.header.find, (name, *USUAL_INPUTS.get(name, ())))
    columns = [column for column in found if column and column not in taken]
    filled = (column for column in columns if any(map(read_input, snapshot.sample(column))))
    return next(filled, columns[0]) if columns else None


def _usual_human_column(snapshot: Snapshot, rubric_names: Sequence[str], taken: Collection[str | None]) -> str | None:
    header = snapshot.header
    usual = header.usual(USUAL["human"], taken)
    if usual and fold(usual) in AMBIGUOUS_HUMAN_NAMES and holds_answers(snapshot, usual):
        usual = header.usual([name for name in USUAL["human"] if name not in AMBIGUOUS_HUMAN_NAMES], taken)
    if usual and len(rubric_names) < 2:
        return usual
    for pattern in (f"{PLACEHOLDER}_human", f"human_{PLACEHOLDER}"):
        if header.usual([column_for(pattern, name) for name in rubric_names], taken):
            return pattern
    return usual


def _usual_columns_of_pairs(header: Header, found: Mapping[str, Any], taken: Collection[str | None]) -> dict[str, Any]:
    usual = {role: header.usual([role], taken) for role in ("length_a", "length_b")}
    usual["response_b"] = header.usual(("response_b", "answer_b", "output_b"), taken)
    for a, b in (map(header.find, pair) for pair in USUAL_PAIRS):
        if a and b and b not in taken and found.get("response") in (a, None):
            usual |= {"response": a, "response_b": b}
            break
    models = ([*map(header.find, pair)] for pair in USUAL_MODEL_PAIRS)
    usual["model_a"], usual["model_b"] = next(filter(all, models), (None, None))
    return usual


# Reading a row


class RowReader:
    """`hidden_columns` hold human labels. Inputs are read only by a reader from `with_inputs`."""

    def __init__(
        self,
        header: Header,
        columns: Columns,
        hidden_columns: Iterable[str],
        by_sentence: bool = False,
        image_finder: ImageFinder | None = None,  # without one, no image is shown
    ) -> None:
        self.image_finder = image_finder
        self._by_sentence = by_sentence
        self._get_prompt = header.getter(columns.prompt) if columns.prompt else _nothing
        self._get_response = header.getter(columns.response) if columns.response else _nothing
        self._get_response_b = header.getter(columns.response_b) if columns.response_b else _nothing
        self._get_images = header.getter(columns.image) if columns.image else _nothing
        self._images_are_the_response = bool(columns.image) and columns.image == columns.response
        # The two sides of a pair may be whole conversations, so that one column is both the request and the response.
        self._sides_are_whole = bool(columns.response_b and columns.prompt) and columns.prompt == columns.response
        self._input_getters: dict[str, Getter] = {}
        self.human_fields = tuple(header.paths[column] for column in hidden_columns)

    def with_inputs(self, getters: Mapping[str, Getter]) -> "RowReader":
        reader = copy.copy(self)
        reader._input_getters = dict(getters)
        return reader

    def read(self, row_id: str, record: Record) -> Row:
        row = self.whole_row(row_id, record)
        return row._replace(response=record.get(SENTENCE)) if self._by_sentence else row

    def whole_row(self, row_id: str, record: Record) -> Row:
        """Read a row with its whole response, even where each sentence is a row."""
        inputs = {}
        for name, get in self._input_getters.items():
            inputs[name] = read_input(get(record))
        prompt, response = self._get_prompt(record), self._get_response(record)
        response_b, images = self._get_response_b(record), self._get_images(record)
        are_plain = _is_plain(prompt) and _is_plain(response) and (response_b is None or _is_plain(response_b))
        if are_plain and not (images or self._sides_are_whole):
            return Row(row_id, prompt or "", response, (), record, self.human_fields, (), inputs, response_b)
        exchange = self._exchange(prompt, response, response_b)
        if images and self._images_are_the_response:
            exchange = exchange._replace(response=Message(ASSISTANT, image_parts(images)))
        elif images:
            exchange = exchange.with_images(image_parts(images))
        found: dict[str, Image] = {}
        if self.image_finder:
            exchange = exchange.with_parts(partial(self.image_finder.with_marks, row_id=row_id, found=found))
        row = exchange.as_row()
        return row._replace(id=row_id, record=record, human_fields=self.human_fields, inputs=inputs, images=found)

    def _exchange(self, prompt: object, response: object, response_b: object) -> "_Exchange":
        if self._sides_are_whole:
            return _paired(_whole_conversation(response), _whole_conversation(response_b))
        before = read_messages(prompt) or [text_message(USER, as_text(prompt))]
        first = _exchange_within(before) if self._get_response is _nothing else _exchange_after(before, response)
        if response_b is None:
            return first
        return _paired(first, _exchange_after(before[: len(first.before)], response_b))


def _nothing(record: Record) -> Any:
    return None


def _is_plain(cell: object) -> bool:
    """Tell the cells of most rows, which need no closer look."""
    if type(cell) is not str:
        return cell is None
    # Looking for one character first is many times as fast.
    return cell.lstrip()[:1] not in _STARTS_OF_JSON and ("/" not in cell or IMAGE_DATA not in cell)


class _Exchange(NamedTuple):
    """A conversation, divided at the response that is judged."""

    before: Sequence[Message]
    response: Message | None
    after: Sequence[Message] = ()
    response_b: Message | None = None

    def with_images(self, images: Sequence[Part]) -> "_Exchange":
        """Put images before the text of the user's first turn, unless the conversation has its own."""
        before = list(self.before)
        first = next((place for place, message in enumerate(before) if message.role == USER), None)
        if first is None:
            before.append(Message(USER, images))
        elif not any(image_sources(before)):
            # A training set has a part without a source where each image of its column goes.
            text = [part for part in before[first].parts if part != Media("image", None)]
            before[first] = Message(USER, [*images, *text])
        return self._replace(before=before)

    def with_parts(self, change: Callable[[Sequence[Part]], Sequence[Part]]) -> "_Exchange":
        """Apply a change to the parts of every message."""

        def changed(message: Message) -> Message:
            return Message(message.role, change(message.parts))

        return _Exchange(
            [*map(changed, self.before)],
            self.response and changed(self.response),
            [*map(changed, self.after)],
            self.response_b and changed(self.response_b),
        )

    def from_message(self, start: int) -> Message:
        """Return the messages from this place up to the response as one, with each role named."""
        assert self.response
        if start == len(self.before):
            return self.response
        parts = []
        for message in (*self.before[start:], self.response):
            parts += [*text_message(ASSISTANT, f"[{message.role}]").parts, *message.parts]
        return Message(ASSISTANT, parts)

    def as_row(self) -> Row:
        """The user's last turn before the response is the request. The steps follow it, and the history leads to it."""
        turns = tuple(message.turn for message in self.before)
        last = next((place for place in reversed(range(len(turns))) if turns[place]["role"] == USER), None)
        return Row(
            id="",
            record={},
            history=turns[:last],
            prompt="" if last is None else turns[last]["content"],
            steps=() if last is None else turns[last + 1 :],
            response=self.response.turn["content"] if self.response else None,
            response_b=self.response_b.turn["content"] if self.response_b else None,
            after=tuple(message.turn for message in self.after),
            missing_images=tuple(image_sources(self.before)),
        )


def _paired(first: _Exchange, second: _Exchange) -> _Exchange:
    """The two sides of a pair share what comes before they part. All that follows belongs to a side's response."""
    if first.response is None or second.response is None:
        return first._replace(before=first.before or second.before, response_b=second.response)
    are_same = (one.turn == other.turn for one, other in zip(first.before, second.before, strict=False))
    shared = len(list(takewhile(bool, are_same)))
    return _Exchange(first.before[:shared], first.from_message(shared), response_b=second.from_message(shared))


def _whole_conversation(cell: object) -> _Exchange:
    if cell is None:
        return _Exchange([], None)
    return _exchange_within(read_messages(cell) or read_transcript(cell) or [text_message(ASSISTANT, as_text(cell))])


def _exchange_after(before: Sequence[Message], response: object) -> _Exchange:
    """Add a response to the messages before it. Its cell may hold messages too, and either may repeat the other."""
    if answer := read_messages(response, ASSISTANT):
        repeats_the_request = [message.turn for message in answer[: len(before)]] == [one.turn for one in before]
        return _exchange_within(answer if repeats_the_request else [*before, *answer])
    reply = text_message(ASSISTANT, as_text(response))
    if before and before[-1].turn == reply.turn:
        *before, reply = before
    return _Exchange(before, None if response is None or is_provider_error(response) else reply)


def _exchange_within(messages: Sequence[Message]) -> _Exchange:
    """Divide a conversation that holds its own response, which is the model's last message."""
    last = next((place for place in reversed(range(len(messages))) if messages[place].role in _BY_THE_MODEL), None)
    if last is None:
        return _Exchange(messages, None)
    if messages[last].role == ASSISTANT:
        return _Exchange(messages[:last], messages[last], messages[last + 1 :])
    return _Exchange(messages[: last + 1], Message(ASSISTANT, []), messages[last + 1 :])  # the agent gave no last word


def read_input(cell: object) -> list[str] | None:
    """Return the texts in a cell, or None if it is blank. An empty list is not blank: it says that there are none."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        items = parse_cell(cell)
        # An answer such as [1, 2] is text, and no list of answers.
        cell = items if items is not None and all(isinstance(item, str | dict) for item in items) else cell
    if isinstance(cell, list):
        return [_passage_text(item) for item in cell]
    text = _passage_text(cell)
    return [text] if text.strip() else None


def _passage_text(item: object) -> str:
    if isinstance(item, dict):
        for key in PASSAGE_KEYS:
            if isinstance(item.get(key), str):
                return f"{item['title']}\n{item[key]}" if item.get("title") else str(item[key])
    return as_text(item)
