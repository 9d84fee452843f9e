"""What every kind of judge has: a name, a description of itself, and a way to label a corpus under a rubric."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, Field, PrivateAttr, field_validator, model_validator

from pipeline.calls.spend import Usage
from pipeline.core.arrays import Mask
from pipeline.core.labels import Labels
from pipeline.core.manifest import JudgeDescription
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric, classes_under, spellings_under
from pipeline.core.settings import Origin, Settings, Spellings, Text, Texts
from pipeline.core.spelling import as_text
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError
from pipeline.judges.training import TrainingLabels


class JudgeOutput(NamedTuple):
    """What a judge said of one row."""

    reply: str | None = None
    number: int | None = None  # the row's place in a numbered reply
    explanation: str | None = None
    reply_b_first: str | None = None  # for a pair, whose `reply` is the one with response a shown first


class Transcript:
    """This one is empty, as befits a judge that gives labels and nothing more."""

    def outputs(self, repeat: int, rows: range) -> list[JudgeOutput]:
        return [JudgeOutput()] * len(rows)

    def prompt(self, row: Row) -> str | None:
        return None

    @property
    def templates(self) -> dict[Path, str]:
        """The source of each template that its prompts came from."""
        return {}


class BothOrders(Transcript):
    """What a judge of pairs said with response a shown first, and with b shown first."""

    def __init__(self, a_first: Transcript, b_first: Transcript) -> None:
        self._a_first = a_first
        self._b_first = b_first

    def outputs(self, repeat: int, rows: range) -> list[JudgeOutput]:
        both = zip(self._a_first.outputs(repeat, rows), self._b_first.outputs(repeat, rows), strict=True)
        return [first._replace(reply_b_first=second.reply) for first, second in both]

    def prompt(self, row: Row) -> str | None:
        return self._a_first.prompt(row)

    @property
    def templates(self) -> dict[Path, str]:
        return self._a_first.templates


_LOOKS_LIKE_A_SECRET = re.compile(r"api.?key|authorization|secret|password|credential|(^|[_-])(token|key)$", re.I)
_PARAMS_THAT_WE_SET = (
    "model", "messages", "stream", "drop_params", "num_retries", "max_retries", "fallbacks", "api_base", "base_url",
    "timeout",
)  # fmt: skip


def _plain_params(params: dict[str, Any]) -> dict[str, Any]:
    for key in _nested_keys(params):
        if _LOOKS_LIKE_A_SECRET.search(key) and key != "prompt_cache_key":
            raise ValueError(f"'{key}' would put a secret in a file. Use `api_key_env: VARIABLE`.")
    for key in params:
        if key in _PARAMS_THAT_WE_SET:
            raise ValueError(f"remove '{key}': the judge's own keys decide how a call is made.")
    return params


def _nested_keys(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield str(key)
            yield from _nested_keys(inner)


Params = Annotated[dict[str, Any], AfterValidator(_plain_params)]


RESERVED_NAMES = ("human", "reference")

# Release 0.1.0 had one class for all kinds. Programs written against it read these from any judge of `run.config`.
_DEFAULTS_OF_OTHER_KINDS = {
    **dict.fromkeys(["model", "local", "column", "patterns", "function", "path", "format", "sheet", "encoding"]),
    **dict.fromkeys(["default", "prompt", "api_base", "api_key_env", "transport", "json_schema", "max_chars"]),
    **dict.fromkeys(["requests_per_minute", "tokens_per_minute", "price", "revision"]),
    **{"params": {}, "repeats": 1, "items_per_call": 1, "explain": False, "concurrency": 64, "timeout": 120},
    **{"retries": 8, "batch": False, "workers": 2, "gpus": 0},
}


@dataclass(frozen=True, eq=False)
class JudgeTask:
    """One corpus under one rubric."""

    corpus: Corpus
    rubric: Rubric
    own_labels: TrainingLabels  # of this corpus
    training: TrainingLabels  # the same, or those of the corpus that calibrates it
    peers: Mapping[str, "Judge"] = field(default_factory=dict)  # the judges that can label it, by name
    is_dry_run: bool = False  # whether calls are only being counted
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # with the run's API keys
    wanted: Mask | None = None  # the rows that are worth a call; by default, all
    refresh: bool = False  # whether to set stored replies aside
    file_labels: Mapping[str, str] = field(default_factory=dict)  # the corpus's spellings of this rubric's classes

    @property
    def wanted_rows(self) -> Mask:
        return np.ones(len(self.corpus), bool) if self.wanted is None else self.wanted

    @property
    def asked_about(self) -> Mask:
        return self.wanted_rows & self.answered

    @property
    def answered(self) -> Mask:
        """The rows that have something to grade: a response, or both of a pair."""
        index = self.corpus.index
        return index.has_response & index.has_response_b if self.rubric.pairwise else index.has_response


@dataclass(frozen=True, eq=False)
class Judgement:
    """What a judge returns for a task."""

    labels: Labels
    transcript: Transcript = field(default_factory=Transcript)
    usage: Usage = field(default_factory=Usage)
    notices: Sequence[str] = ()


class Judge(Settings, ABC):
    """A judge's fields are its keys in the config. A kind extends `InstantJudge`, `AskedJudge` or `CompositeJudge`."""

    KEY: ClassVar[str]  # the key whose presence makes a judge this kind
    is_asked: ClassVar[bool] = False  # whether its replies are asked for and stored
    reads_responses: ClassVar[bool] = True

    name: Text = Field("", description="Default: its model, column or function.")
    size: Text | None = Field(None, description="Its size, or `undisclosed`, for the checklist.")
    rubrics: Texts | None = Field(None, description="The rubrics that it answers. Default: all.")
    labels: Spellings = Field({}, description="Its outputs, each with its class.")
    classes: Texts | None = Field(None, description="The classes that it can give. Default: all.")
    cost_per_row: float | None = Field(None, ge=0, description="In US dollars, where its price cannot be known.")

    _folder: Path = PrivateAttr(Path())

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("name") in (None, "") and cls.KEY in given:
            return given | {"name": cls.default_name(given[cls.KEY])}
        return given

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name.lower() in RESERVED_NAMES:
            raise ValueError(f"the name '{name}' is reserved. Give this judge another `name:`.")
        return name

    def model_post_init(self, context: Any) -> None:
        if isinstance(context, Origin):
            self._folder = context.folder

    @classmethod
    def default_name(cls, value: Any) -> str:
        """Name a judge after the value of its `KEY`."""
        return as_text(value)

    @abstractmethod
    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        """Say what this judge is. `sent` holds the settings that went over the wire, if it made calls."""

    @property
    def folder(self) -> Path:
        """The folder of the file that it was written in, where its API key may be too."""
        return self._folder

    def for_rubric(self, rubric: Rubric, others: Sequence[Rubric]) -> Self | None:
        """Return this judge as it is for one of a run's rubrics, or None if it does not answer that one."""
        if self.rubrics is not None and rubric.name not in self.rubrics:
            return None
        classes = classes_under(self.classes or (), rubric, others) or None
        return self.model_copy(update={"labels": spellings_under(self.labels, rubric, others), "classes": classes})

    def label_columns(self, rubric_name: str) -> list[str]:
        """List the columns of a corpus that it reads labels from."""
        return []

    def freeze(self, folder: Path) -> Self:
        """Copy any file of its own into the run's `folder`, and return the judge that reads the copy."""
        return self

    def pinned(self, offline: bool) -> Self:
        """Return this judge with the version of its model or its code settled for the whole run."""
        return self

    def is_listed_for(self, corpus: Corpus) -> bool:
        return corpus.settings.judges is None or self.name in corpus.settings.judges

    def can_label(self, corpus: Corpus, rubric: Rubric) -> bool:
        """Return whether the corpus has what it needs."""
        return True

    def skip_reason(self, task: JudgeTask) -> str | None:
        """Give the reason why it cannot do this task yet, if there is one. The run goes on without it."""
        return None

    @property
    def inline_members(self) -> list["Judge"]:
        """The judges that it is made of and that have no other part in the run."""
        return []

    def and_inline_members(self) -> list["Judge"]:
        return [self, *(judge for member in self.inline_members for judge in member.and_inline_members())]

    @property
    def is_fitted(self) -> bool:
        """Whether it is made to fit human labels. Such a judge must be shown to do better than chance."""
        return False

    @property
    def can_be_tuned(self) -> bool:
        """Whether a person who has seen the tuning rows could have changed it for that."""
        return True

    def variants(self, task: JudgeTask, examples: int) -> dict[str, dict[str, Any]]:
        """Name the changes to its keys that `tune` should try."""
        return {}

    def own_text(self, task: JudgeTask) -> str:
        """Give all that a user wrote for it to judge by, where a labelled response may have been pasted."""
        return ""

    def requests_shown(self, task: JudgeTask) -> list[int]:
        """List the requests of the human-labelled rows that it is given as examples."""
        return []

    def check_corpora(self, corpora: Sequence[Corpus], rubrics: Sequence[Rubric]) -> list[str]:
        """Raise an `InputError` if it cannot label these corpora under its rubrics. Return any notices."""
        return []

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _DEFAULTS_OF_OTHER_KINDS:
                return copy.copy(_DEFAULTS_OF_OTHER_KINDS[name])
            return super().__getattr__(name)


class InstantJudge(Judge):
    """A judge that works its labels out at once, without a call."""

    @abstractmethod
    def label(self, task: JudgeTask) -> Judgement:
        """Give every row of the task's corpus a class of its rubric, or a `Reason`."""


def require_inputs(task: JudgeTask, names: Sequence[str]) -> None:
    corpus, rubric = task.corpus, task.rubric
    for name in names:
        if corpus.input_column(name, rubric.name) is None:
            raise InputError(
                f"The rubric '{rubric.name}' needs `{name}`, and corpus '{corpus.name}' has no such column. "
                f"Name it, as in `columns: {{inputs: {{{name}: COLUMN}}}}`. "
                f"Its columns are: {', '.join(list(corpus.header.paths)[:40])}."
            )
    if not names:
        return
    for position, row in corpus.rows(task.answered):
        for name in names:
            if row.inputs[name] is None:
                raise InputError(
                    f"{corpus.where(position)} has no `{name}` in column '{corpus.input_column(name, rubric.name)}'. "
                    "Fill it in, write [] where there was none, or leave such rows out with `where`."
                )
