"""Which column of a file is which, and reading a `Row` from a record by them."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from pipeline.core.row import Record, Row, Turn
from pipeline.core.spelling import PLACEHOLDER, as_key, as_text, column_for, fits_pattern, fold
from pipeline.corpus.conversation import as_turns, exchange_before, exchange_within, parse_list
from pipeline.corpus.fields import USUAL, Getter, Header
from pipeline.corpus.settings import Columns
from pipeline.corpus.source import Snapshot
from pipeline.errors import InputError

USUAL_FOR_PAIRS = {
    "response_b": ("response_b", "answer_b", "output_b"),
    "length_a": ("length_a",),
    "length_b": ("length_b",),
}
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
TEXT_KEYS = ("text", "content", "page_content")
SAMPLE_ROWS = 200


def input_candidates(snapshot: Snapshot, name: str, taken: Collection[str | None]) -> list[str]:
    """List the columns that could hold an input, the likeliest first. One that is blank throughout cannot."""
    found = dict.fromkeys(snapshot.header.find(wanted) for wanted in (name, *USUAL_INPUTS.get(name, ())))
    columns = [column for column in found if column and column not in taken]
    records = list(islice(snapshot, SAMPLE_ROWS)) if len(columns) > 1 else []
    filled = [column for column in columns if any(map(read_input, map(snapshot.header.getter(column), records)))]
    return filled or columns


def read_input(cell: object) -> list[str] | None:
    """Return the texts in a cell, or None if it is blank. An empty list is not blank: it says that there are none."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        cell = _as_list(cell)
    if isinstance(cell, list):
        return [_text_of(item) for item in cell]
    text = _text_of(cell)
    return [text] if text.strip() else None


def _as_list(cell: str) -> object:
    """An answer such as [1, 2] is text, and no list of answers."""
    items = parse_list(cell)
    is_list_of_texts = items is not None and all(isinstance(item, str | dict) for item in items)
    return items if is_list_of_texts else cell


def _text_of(item: object) -> str:
    if isinstance(item, dict):
        for key in TEXT_KEYS:
            if isinstance(item.get(key), str):
                return f"{item['title']}\n{item[key]}" if item.get("title") else str(item[key])
    return as_text(item)


# As often as human labels, these hold the right answer to a question.
AMBIGUOUS_HUMAN_NAMES = ("gold", "ground_truth")
LABEL_SAMPLE_ROWS = 200
MAX_LABEL_WORDS = 3
MAX_DISTINCT_LABELS = 25


class Needs(NamedTuple):
    """What a run's rubrics and judges will ask of a corpus, as plain names."""

    rubric_names: Sequence[str] = ()
    inputs: Sequence[str] = ()
    pairs: bool = False
    label_columns: Sequence[str] = ()  # columns of labels recorded earlier; the corpus need not have them
    groupings: Sequence[Sequence[str]] = ()  # beside its own `group_by`, where it has their columns


def find_columns(snapshot: Snapshot, given: Columns, needs: Needs) -> Columns:
    """Spell out each column that the config names, and look for the others under their usual names."""
    header = snapshot.header
    found = _named_columns(header, given, needs.rubric_names)
    taken = [header.find(name) for name in (*needs.label_columns, *column_names(Columns(**found)))]
    for name in needs.inputs:
        if name not in found["inputs"] and (candidates := input_candidates(snapshot, name, taken)):
            found["inputs"][name] = candidates[0]
            taken.append(candidates[0])
    if "human" not in found:
        found["human"] = _usual_human_column(snapshot, needs.rubric_names, taken)
    usual_roles = (USUAL_FOR_PAIRS if needs.pairs else {}) | USUAL
    for role, usual_names in usual_roles.items():
        if role not in found:
            found[role] = header.usual(usual_names, taken)
    return Columns.model_validate(found)


def column_names(columns: Columns) -> list[str]:
    names = list(columns.inputs.values())
    for wanted in columns.model_dump(exclude={"inputs"}, exclude_none=True).values():
        names += [wanted] if isinstance(wanted, str) else wanted
    return names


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


def require_for_some_rubric(header: Header, pattern: str, rubric_names: Sequence[str], key: str) -> None:
    """A rubric may lack its column, as a new one will. That all of them do is a mistake."""
    if not any(fits_pattern(column, pattern) for column in header.paths):
        header.require(column_for(pattern, rubric_names[0] if rubric_names else PLACEHOLDER), key)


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


def holds_answers(snapshot: Snapshot, column: str) -> bool:
    """Tell a column of answers to questions from one of labels."""
    values = set(map(as_key, map(snapshot.header.getter(column), islice(snapshot, LABEL_SAMPLE_ROWS))))
    return len(values) > MAX_DISTINCT_LABELS or any(len(value.split()) > MAX_LABEL_WORDS for value in values)


class RowReader:
    """`hidden_columns` hold human labels. Inputs are read only by a reader from `with_inputs`."""

    def __init__(self, header: Header, columns: Columns, hidden_columns: Iterable[str]) -> None:
        self._get_prompt = header.getter(columns.prompt) if columns.prompt else _nothing
        self._get_response = header.getter(columns.response) if columns.response else None
        self._get_response_b = header.getter(columns.response_b) if columns.response_b else _nothing
        self._input_getters: dict[str, Getter] = {}
        self.human_fields = tuple(header.paths[column] for column in hidden_columns)

    def with_inputs(self, getters: Mapping[str, Getter]) -> "RowReader":
        reader = copy.copy(self)
        reader._input_getters = dict(getters)
        return reader

    def read(self, row_id: str, record: Record) -> Row:
        history, request, steps, response = self._exchange(record)
        inputs = {}
        for name, get in self._input_getters.items():
            inputs[name] = read_input(get(record))
        other = self._get_response_b(record)
        response_b = None if other is None else _response_text(other)
        return Row(row_id, request, response, history, record, self.human_fields, steps, inputs, response_b)

    def _exchange(self, record: Record) -> tuple[Sequence[Turn], str, Sequence[Turn], str | None]:
        """Give the fields of an `Exchange`."""
        prompt = self._get_prompt(record)
        if self._get_response is None:
            turns = as_turns(prompt)
            return exchange_within(turns) if turns else ((), as_text(prompt), (), None)
        response = self._get_response(record)
        if type(prompt) is type(response) is str and prompt[:1] != "[" and response[:1] != "[":
            return (), prompt, (), response  # most rows are two plain texts
        turns = as_turns(prompt)
        if answer_turns := as_turns(response):  # as in OpenTelemetry, whose output is messages too
            before = turns or [Turn(role="user", content=as_text(prompt))]
            repeats_the_request = answer_turns[: len(before)] == before
            return exchange_within(answer_turns if repeats_the_request else [*before, *answer_turns])
        text = None if response is None else as_text(response)
        return exchange_before(turns, text) if turns else ((), as_text(prompt), (), text)


def _response_text(cell: object) -> str | None:
    turns = as_turns(cell)
    return exchange_within(turns).response if turns else as_text(cell)


def _nothing(record: Record) -> None:
    return None
