"""Turning a row into the messages of a request."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from pipeline.core.row import Row, Turn
from pipeline.core.rubric import Rubric
from pipeline.core.settings import built_in, bundled, read_text
from pipeline.errors import InputError, nearest
from pipeline.judges.training import TAGS, Examples

_CHAT_TOKENS = r"<\|[\w-]+\|>|</?(?:start|end)_of_turn>|\[/?INST\]"
_JINJA_SYNTAX = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.S)
_CLOSING_TAG = re.compile(r"</([A-Za-z][\w:-]*)\s*>")
_MARKER = re.compile(
    r"""
      \[/?[A-Z][A-Za-z\ _-]{2,40}\]  # such as [BEGIN DATA]
    | ``` | "{3} | ~~~ | <<< | >>>
    | ^[-=\#*]{3,}.{0,40}$           # a ruled line, perhaps with a title
    """,
    re.M | re.VERBOSE,
)


class Fence:
    """Knows a chat model's control tokens, and the delimiters that one template uses."""

    def __init__(self, template_source: str = "", more_tags: Collection[str] = ()) -> None:
        """`more_tags` are those that the template makes up as it goes, such as the names of inputs."""
        literal = _JINJA_SYNTAX.sub("", template_source)
        markers = sorted(set(_MARKER.findall(literal)))
        self._first_characters = {"<", "[", *(marker[0] for marker in markers)}
        patterns = [_CHAT_TOKENS, *map(re.escape, markers)]
        if tags := sorted({*_CLOSING_TAG.findall(literal), *more_tags}):
            patterns.append(rf"<\s*/?\s*(?:{'|'.join(tags)})\b")
        self._delimiters = re.compile("|".join(patterns), re.I)

    def defuse(self, value: Any) -> Any:
        """Write each delimiter's first character as an HTML entity, which a model still reads but does not obey."""
        if isinstance(value, str):
            # Most texts have no character that starts a delimiter, and that is far quicker to see.
            for character in self._first_characters:
                if character in value:
                    return self._delimiters.sub(_with_entity, value)
            return value
        if isinstance(value, dict):
            return {key: self.defuse(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.defuse(inner) for inner in value]
        return "" if value is None else value


def _with_entity(delimiter: re.Match[str]) -> str:
    first = delimiter[0][0]
    entity = "&lt;" if first == "<" else f"&#{ord(first)};"
    # In a run such as ````, every mark is replaced, or what is left would close the fence all the same.
    return delimiter[0].replace(first, entity)


# These take rendered text and do something more with it.
_REWORKING = (
    nodes.FilterBlock,
    nodes.AssignBlock,
    nodes.Macro,
    nodes.CallBlock,
    nodes.Block,
    nodes.EvalContextModifier,
)
_PLACE = re.compile("\0place of (\\w+)\0")


def only_prints(tree: nodes.Template, names: Collection[str]) -> bool:
    """Whether each use of these variables is a bare `{{ name }}`, whose text goes straight into the result."""
    printed = {id(child) for output in tree.find_all(nodes.Output) for child in output.nodes}
    uses = [use for use in tree.find_all(nodes.Name) if use.name in names]
    is_recursive = any(loop.recursive for loop in tree.find_all(nodes.For))
    return all(id(use) in printed for use in uses) and not is_recursive and not any(tree.find_all(_REWORKING))


class Frame:
    """The fixed text around those places.

    >>> Frame(lambda texts: f"Grade <{texts['response']}>.", ["response"]).fill({"response": "Hello"}, str.upper)
    'Grade <HELLO>.'
    """

    def __init__(self, render: Callable[[dict[str, str]], str], names: Collection[str]) -> None:
        self._pieces = _PLACE.split(render({name: f"\0place of {name}\0" for name in names}))
        self._places = [(at, self._pieces[at]) for at in range(1, len(self._pieces), 2)]

    def fill(self, texts: Mapping[str, str | None], prepare: Callable[[str | None], str]) -> str:
        pieces = self._pieces.copy()
        for at, name in self._places:
            pieces[at] = prepare(texts[name])
        return "".join(pieces)


_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_TEXTS = ("id", "prompt", "response", "response_a", "response_b")
_PLAIN_ROW = Row("", "", "", history=(), record={})
_ROW_VARIABLES = {*_TEXTS, "history", "steps", "inputs", "row", "items"}
# A template of the user's own means the column, where the corpus has one of these names.
_YIELD_TO_COLUMNS = {"steps", "inputs", "response_a", "response_b"}


@lru_cache
def _compiled(source: str) -> tuple[CodeType, frozenset[str], bool]:
    """Return a template's code, its variables, and whether it only prints the row's texts.

    A run needs a template for each judge, rubric and corpus, and most have the same source.
    """
    tree = _ENVIRONMENT.parse(source)
    variables = frozenset(meta.find_undeclared_variables(tree))
    return _ENVIRONMENT.compile(tree), variables, only_prints(tree, _TEXTS)


class Template:
    """A prompt for one rubric and one corpus.

    Args:
        name: A built-in template's name, or a path.
        rubric: The rubric that it puts to the judge.
        choices: What the judge may answer, with definitions.
        explain: Whether to ask for a reason too.
        columns: The corpus's columns that it may show.
        examples: Human-labelled rows to show before the one that is to be judged.
    """

    def __init__(
        self,
        name: str,
        rubric: Rubric,
        choices: Mapping[str, str],
        explain: bool,
        columns: Collection[str],
        examples: Examples | None = None,
    ) -> None:
        self.built_in = name in built_in("prompts")
        self.path = bundled("prompts") / f"{name}.j2" if self.built_in else Path(name)
        self.source = read_text(self.path)
        try:
            code, variables, only_prints_texts = _compiled(self.source)
        except TemplateSyntaxError as error:
            raise InputError(f"{self.path}, line {error.lineno}: {error.message} Mend the template.") from None
        self._template = _ENVIRONMENT.template_class.from_code(_ENVIRONMENT, code, _ENVIRONMENT.make_globals(None))
        about = {"task": rubric.task, "classes": rubric.choices, "boundary": rubric.boundary or ""}
        whole_rubric = SimpleNamespace(**about, strict=rubric.strict, scale=rubric.scale)
        self._fixed = about | {"rubric": whole_rubric, "choices": choices, "explain": explain}
        self._fence = Fence(self.source, [*rubric.inputs, *TAGS] if examples else rubric.inputs)
        self.takes_examples = "examples" in variables
        if examples and not self.takes_examples:
            raise InputError(f"{self.path} has no place for the examples. Add {{{{ examples }}}} to it.")
        if examples or self.built_in or "examples" not in columns:
            self._fixed["examples"] = examples.as_text(self._fence.defuse) if examples else ""
        # Jinja would merge its layers of globals anew for every row.
        self._template.globals = {**self._template.globals, **self._fixed}
        self._inputs = rubric.inputs
        self._pairwise = rubric.pairwise
        self.shows_steps = self.built_in or bool(variables & {"steps", "items"})
        self.inputs_shown = [name for name in rubric.inputs if variables & {name, "inputs", "items"}]
        self.numbered = "items" in variables
        self._columns_used = variables - _ROW_VARIABLES - self._fixed.keys() - set(rubric.inputs)
        if not self.built_in and not rubric.pairwise:
            self._columns_used |= variables & _YIELD_TO_COLUMNS & set(columns)
        self._shows_record = not self.built_in and bool(self._columns_used or variables & {"row", "items"})
        self._blank_record = dict.fromkeys(columns, "")
        self._check(variables, columns)
        has_fixed_places = not (self.numbered or self._shows_record or rubric.inputs) and only_prints_texts
        self._frame = self._frame_of_plain_rows() if has_fixed_places else None

    def _frame_of_plain_rows(self) -> Frame | None:
        try:
            return Frame(
                lambda texts: self._template.render(self._variables(_PLAIN_ROW) | texts), self._texts(_PLAIN_ROW)
            )
        except Exception:  # it may work on the corpus's own rows, and if not, the error will name one
            return None

    def _check(self, variables: frozenset[str], columns: Collection[str]) -> None:
        if self._pairwise and not (variables & {"response", "response_a"} and "response_b" in variables):
            raise InputError(
                f"{self.path} does not show both responses of a pair. "
                "Use {{ response_a }} and {{ response_b }}, which change places for the second order."
            )
        if not (self._shows_record or variables & {"response", "response_a", "items"}):
            raise InputError(f"{self.path} never shows the response. Add {{{{ response }}}} to it.")
        undefined = sorted(self._columns_used.difference(columns))
        if undefined:
            known = [*self._fixed, *_ROW_VARIABLES, *columns]
            raise InputError(
                f"{self.path}: '{undefined[0]}' is undefined, or is a human label, which no judge may see. "
                + nearest(undefined[0], known)
            )

    def messages(self, rows: Sequence[Row]) -> list[Turn]:
        if self._frame and not rows[0].history and not rows[0].steps:
            return [{"role": "user", "content": self._frame.fill(self._texts(rows[0]), self._fence.defuse)}]
        shown = [self._variables(row) for row in rows]
        try:
            text = self._template.render({"items": shown} if self.numbered else shown[0])
        except Exception as error:  # a user's template can raise anything
            raise InputError(f"{self.path} fails on the row with id '{rows[0].id}': {error}. Mend it.") from None
        return [Turn(role="user", content=text)]

    def _texts(self, row: Row) -> dict[str, str | None]:
        texts = {"id": row.id, "prompt": row.prompt, "response": row.response}
        return texts | {"response_a": row.response, "response_b": row.response_b} if self._pairwise else texts

    def _variables(self, row: Row) -> dict[str, Any]:
        variables: dict[str, Any] = {
            **self._texts(row),
            "history": row.history,
            "steps": row.steps,
            "inputs": {name: row.inputs.get(name) or [] for name in self._inputs},
        }
        for name in self.inputs_shown:
            variables[name] = "\n\n".join(row.inputs.get(name) or ())
        if self._shows_record:
            record = self._blank_record | row.fields
            variables |= {name: record[name] for name in self._columns_used} | {"row": record}
        return {name: self._fence.defuse(value) for name, value in variables.items()}
