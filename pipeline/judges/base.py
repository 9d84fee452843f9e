"""What every kind of judge has: a name, a description of itself, and a way to label a corpus under a rubric."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator, model_validator

from pipeline.calls.spend import Usage
from pipeline.core.arrays import Mask
from pipeline.core.labels import Labels
from pipeline.core.manifest import JudgeDescription
from pipeline.core.rubric import Rubric, classes_under, spellings_under
from pipeline.core.settings import Origin, Settings, Spellings, Text, Texts
from pipeline.core.spelling import as_text
from pipeline.corpus.corpus import Corpus
from pipeline.judges.lessons import Lessons
from pipeline.judges.transcript import Transcript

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
class Task:
    """One corpus under one rubric."""

    corpus: Corpus
    rubric: Rubric
    own_labels: Lessons  # of this corpus
    lessons: Lessons  # the same, or those of the corpus that calibrates it
    peers: Mapping[str, "Judge"] = field(default_factory=dict)  # the judges that can label it, by name
    is_quote: bool = False  # whether calls are only being counted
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

    def under(self, rubric: Rubric, others: Sequence[Rubric]) -> Self | None:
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

    def why_it_stands_aside(self, task: Task) -> str | None:
        """Give the reason why it cannot do this task yet, if there is one. The run goes on without it."""
        return None

    @property
    def written_in_place(self) -> list["Judge"]:
        """The judges that it is made of and that have no other part in the run."""
        return []

    def and_those_in_place(self) -> list["Judge"]:
        return [self, *(judge for member in self.written_in_place for judge in member.and_those_in_place())]

    @property
    def is_fitted(self) -> bool:
        """Whether it is made to fit human labels. Such a judge must be shown to do better than chance."""
        return False

    @property
    def can_be_tuned(self) -> bool:
        """Whether a person who has seen the tuning rows could have changed it for that."""
        return True

    def variants(self, task: Task, examples: int) -> dict[str, dict[str, Any]]:
        """Name the changes to its keys that `tune` should try."""
        return {}

    def own_text(self, task: Task) -> str:
        """Give all that a user wrote for it to judge by, where a labelled response may have been pasted."""
        return ""

    def requests_shown(self, task: Task) -> list[int]:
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
    def label(self, task: Task) -> Judgement:
        """Give every row of the task's corpus a class of its rubric, or a `Reason`."""
