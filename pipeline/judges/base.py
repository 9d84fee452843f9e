"""The interface of every kind of judge: a `Judge` takes a `JudgeTask` and returns a `Judgement`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, Field, PrivateAttr, field_validator, model_validator

from pipeline.calls.spend import Usage, add_cost
from pipeline.calls.store import Store
from pipeline.core.arrays import Mask
from pipeline.core.labels import Labels
from pipeline.core.manifest import JudgeDescription
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric, classes_under, spellings_under
from pipeline.core.settings import Origin, Settings, Spellings, Text, Texts
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError
from pipeline.judges.training import TrainingLabels

RESERVED_NAMES = ("human", "reference")


class Judge(Settings, ABC):
    """A judge's spec, whose fields are its keys in the config.

    A kind of judge extends `InstantJudge`, `AskedJudge` or `CompositeJudge`. The methods here are defaults.
    """

    KEY: ClassVar[str]  # the key whose presence makes a judge this kind
    is_asked: ClassVar[bool] = False  # whether its replies come from calls, and are stored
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
        """Name a judge that has no `name`. `value` is what the config gives for `KEY`."""
        return cls.KEY

    @abstractmethod
    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        """Describe the judge for the report. `sent` holds the settings that its calls were sent with, if any."""

    @property
    def folder(self) -> Path:
        """The folder of the file that defines this judge. A `.env` there may hold its API key."""
        return self._folder

    @property
    def members(self) -> list["str | Judge"]:
        """The judges that this one is made of: the names of other judges, or judges defined inline."""
        return []

    @property
    def inline_members(self) -> list["Judge"]:
        return [member for member in self.members if isinstance(member, Judge)]

    def and_inline_members(self) -> list["Judge"]:
        return [self, *(judge for member in self.inline_members for judge in member.and_inline_members())]

    # Preparing a run. The first three return a new spec.

    def freeze(self, folder: Path) -> Self:
        """Copy the judge's own files into the run's `folder`, and return a judge that reads the copies."""
        return self

    def pinned(self, offline: bool) -> Self:
        """Return this judge with the version of its model or its code fixed for the whole run."""
        return self

    def for_rubric(self, rubric: Rubric, others: Sequence[Rubric]) -> Self | None:
        """Return this judge with only the `labels` and `classes` of one rubric, or None if it does not answer it."""
        if self.rubrics is not None and rubric.name not in self.rubrics:
            return None
        classes = classes_under(self.classes or (), rubric, others) or None
        return self.model_copy(update={"labels": spellings_under(self.labels, rubric, others), "classes": classes})

    def label_columns(self, rubric_name: str) -> list[str]:
        """List the columns of a corpus that the judge reads labels from."""
        return []

    def is_listed_for(self, corpus: Corpus) -> bool:
        return corpus.settings.judges is None or self.name in corpus.settings.judges

    def can_label(self, corpus: Corpus, rubric: Rubric) -> bool:
        """Return whether the corpus has the columns that the judge needs."""
        return True

    def check_corpora(self, corpora: Sequence[Corpus], rubrics: Sequence[Rubric]) -> list[str]:
        """Raise an `InputError` if the judge can label none of these corpora. Return any notices."""
        return []

    def skip_reason(self, task: "JudgeTask") -> str | None:
        """Say why the judge cannot do this task yet, such as too few human labels. The run goes on without it."""
        return None

    def review(self, usage: Usage, store: Store) -> list[str]:
        """Return notices about all the replies that the judge has used in this run."""
        return []

    # What the judge has learned from human labels

    @property
    def is_fitted(self) -> bool:
        """Whether the judge is fitted to human labels, and so must be shown to do better than chance."""
        return False

    @property
    def can_be_tuned(self) -> bool:
        """Whether a person who has seen the tuning rows could have adjusted the judge to them."""
        return True

    def user_text(self, task: "JudgeTask") -> str:
        """Return the prompt, patterns or code that the user wrote. A labelled response may be pasted in there."""
        return ""

    def example_requests(self, task: "JudgeTask") -> list[int]:
        """List the request keys of the human-labelled rows that the judge is shown as examples."""
        return []

    def variants(self, task: "JudgeTask", examples: int) -> dict[str, dict[str, Any]]:
        """Return the changes to the judge's keys that `tune` should try, each under a suffix for its name."""
        return {}


class InstantJudge(Judge):
    """A judge that computes its labels at once, without a call."""

    @abstractmethod
    def label(self, task: "JudgeTask") -> "Judgement":
        """Give every row of the task's corpus a class of its rubric, or a `Reason`."""


@dataclass(frozen=True, eq=False)
class JudgeTask:
    """A corpus and a rubric, with all else that a judge may need to label the rows."""

    corpus: Corpus
    rubric: Rubric
    own_labels: TrainingLabels  # the human labels of this corpus
    training: TrainingLabels  # the same, or those of its `calibration` corpus
    peers: Mapping[str, Judge] = field(default_factory=dict)  # the judges that can label this corpus, by name
    is_dry_run: bool = False  # whether calls are only being counted
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # with the run's API keys
    wanted: Mask | None = None  # the rows that are worth a call; by default, all
    refresh: bool = False  # whether to ask again for stored replies
    file_labels: Mapping[str, str] = field(default_factory=dict)  # the corpus's spellings of this rubric's classes

    @property
    def wanted_rows(self) -> Mask:
        return np.ones(len(self.corpus), bool) if self.wanted is None else self.wanted

    @property
    def gradable(self) -> Mask:
        """The rows that have a response, or both responses of a pair."""
        index = self.corpus.index
        return index.has_response & index.has_response_b if self.compares_responses else index.has_response

    @property
    def rows_to_judge(self) -> Mask:
        return self.wanted_rows & self.gradable

    @property
    def compares_responses(self) -> bool:
        return self.rubric.answer.responses > 1

    def resolve(self, member: str | Judge) -> Judge:
        return self.peers[member] if isinstance(member, str) else member

    def require_inputs(self, names: Sequence[str]) -> None:
        """Raise an `InputError` unless every gradable row has these inputs of the rubric."""
        corpus, rubric = self.corpus, self.rubric
        columns = {name: corpus.input_column(name, rubric.name) for name in names}
        for name, column in columns.items():
            if column is None:
                raise InputError(
                    f"The rubric '{rubric.name}' needs `{name}`, and corpus '{corpus.name}' has no such column. "
                    f"Name it, as in `columns: {{inputs: {{{name}: COLUMN}}}}`. "
                    f"Its columns are: {', '.join(list(corpus.header.paths)[:40])}."
                )
        for position, row in corpus.rows(self.gradable) if names else ():
            for name, column in columns.items():
                if row.inputs[name] is None:
                    raise InputError(
                        f"{corpus.where(position)} has no `{name}` in column '{column}'. "
                        "Fill it in, write [] where there was none, or leave such rows out with `where`."
                    )


class JudgeOutput(NamedTuple):
    """What a judge wrote about one row."""

    reply: str | None = None
    number: int | None = None  # the row's place in a numbered reply
    explanation: str | None = None
    reply_b_first: str | None = None  # for a pair, whose `reply` is the one with response a shown first


class Transcript:
    """A judge's prompts and replies, for the run's files and the report. This base class has none."""

    def outputs(self, repeat: int, rows: range) -> list[JudgeOutput]:
        return [JudgeOutput()] * len(rows)

    def prompt(self, row: Row) -> str | None:
        return None

    @property
    def templates(self) -> dict[Path, str]:
        """The source of each template that the prompts came from."""
        return {}


@dataclass(frozen=True, eq=False)
class Judgement:
    """What a judge returns for a task."""

    labels: Labels
    transcript: Transcript = field(default_factory=Transcript)
    usage: Usage = field(default_factory=Usage)
    notices: Sequence[str] = ()

    @classmethod
    def of_both_orders(cls, a_first: Self, b_first: Self) -> Self:
        """Join the judgements of a pair in its two orders. Both must name the responses as the corpus does."""
        cost = add_cost(a_first.labels.cost_per_row, b_first.labels.cost_per_row)
        return cls(
            labels=replace(Labels.of_both_orders(a_first.labels, b_first.labels), cost_per_row=cost),
            transcript=_BothOrders(a_first.transcript, b_first.transcript),
            usage=a_first.usage + b_first.usage,
            notices=list(dict.fromkeys([*a_first.notices, *b_first.notices])),
        )

    def with_notices(self, *notices: str) -> Self:
        return replace(self, notices=[*self.notices, *notices])


@dataclass(frozen=True)
class _BothOrders(Transcript):
    a_first: Transcript
    b_first: Transcript

    def outputs(self, repeat: int, rows: range) -> list[JudgeOutput]:
        both = zip(self.a_first.outputs(repeat, rows), self.b_first.outputs(repeat, rows), strict=True)
        return [first._replace(reply_b_first=second.reply) for first, second in both]

    def prompt(self, row: Row) -> str | None:
        return self.a_first.prompt(row)

    @property
    def templates(self) -> dict[Path, str]:
        return self.a_first.templates


_SECRET_PARAM = re.compile(r"api.?key|authorization|secret|password|credential|(^|[_-])(token|key)$", re.I)
_RESERVED_PARAMS = (
    "model", "messages", "stream", "drop_params", "num_retries", "max_retries", "fallbacks", "api_base", "base_url",
    "timeout",
)  # fmt: skip


def _check_params(params: dict[str, Any]) -> dict[str, Any]:
    for key in _nested_keys(params):
        if _SECRET_PARAM.search(key) and key != "prompt_cache_key":
            raise ValueError(f"'{key}' would put a secret in a file. Use `api_key_env: VARIABLE`.")
    for key in params:
        if key in _RESERVED_PARAMS:
            raise ValueError(f"remove '{key}': the judge's own keys decide how a call is made.")
    return params


def _nested_keys(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield str(key)
            yield from _nested_keys(inner)


Params = Annotated[dict[str, Any], AfterValidator(_check_params)]
"""A judge's `params:`. They are written to the run directory, so they must hold no secret."""
