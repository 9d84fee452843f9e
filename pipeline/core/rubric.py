"""What is asked: the task, its classes, and which of them the headline rate counts."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from pipeline.core.answers import PAIR_CLASSES, SPLIT, Classes, Pair, Scale
from pipeline.core.labels import OTHER, Label
from pipeline.core.metric import Metric
from pipeline.core.settings import Settings, Text, Texts
from pipeline.core.spelling import fold
from pipeline.errors import InputError, nearest

MAX_SCALE_STEPS = 100
# A template gets each input under its own name, beside these.
RESERVED_INPUTS = (
    "id", "prompt", "response", "response_a", "response_b", "history", "steps", "row", "item", "items", "inputs",
    "task", "classes", "boundary", "rubric", "choices", "explain",
)  # fmt: skip


class Rubric(Settings):
    """One question, with the classes that answer it.

    A config takes a rubric as the name of a built-in one, a path, a mapping with these keys, or this object.

    >>> brief = Rubric(task="Is the answer brief?", classes={"short": "It is.", "long": "It is not."}, strict=["long"])
    >>> brief.label("Long.").name
    'long'
    """

    name: Text = Field("rubric", description="Default: the built-in's name, or the file's without its ending.")
    task: Text = Field(description="What the judge is to decide.")
    classes: dict[Text, Text] = Field({}, description="Class to definition, in order. With `scale`: anchors.")
    strict: Texts = Field(min_length=1, description='The classes that the rate counts, or a split: `">=4"`.')
    boundary: Text | None = Field(None, description="How to tell neighbouring classes apart.")
    lenient: Texts | None = Field(None, description="The classes of a second, wider rate.")
    lenient_except: Texts | None = Field(None, description="Or the classes that this wider rate leaves out.")
    strict_is: Literal["bad", "good"] | None = Field(
        None, description="Whether a high strict rate is bad or good. Ranks and `max_worsening` need it."
    )
    scale: tuple[int, int] | None = Field(None, description="Lowest and highest score of a score rubric.")
    inputs: Texts = Field([], description="What a judge needs beside the conversation, such as `context`.")
    pairwise: bool = Field(False, description="Whether it compares two responses. Its classes are then a, b and tie.")
    prompt: str | None = Field(None, description="The template for judges that name none.")
    extends: str | None = Field(None, description="A rubric to start from. Its classes are added to.")
    edits: list[str] = Field([], description="Changes against the extended rubric. Filled in for you.")

    @field_validator("strict", "lenient", "lenient_except")
    @classmethod
    def _spelled_as_the_classes(cls, names: list[str], info: ValidationInfo) -> list[str]:
        spellings = {fold(name): name for name in info.data.get("classes", {})}
        return [spellings.get(fold(name), name) for name in names]

    @field_validator("inputs")
    @classmethod
    def _usable_in_a_template(cls, names: list[str]) -> list[str]:
        for name in names:
            if not name.isidentifier() or name in RESERVED_INPUTS:
                raise ValueError(f"'{name}' cannot name an input. Use one word of your own, such as `context`.")
        return names

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_a_pair(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("pairwise") is not True:
            return given
        if "classes" in given:  # a rubric's own definitions may ask which response is worse
            return {"strict": ["a"]} | given
        classes = {"a": "Response A is better.", "b": "Response B is better.", "tie": "Neither is better."}
        return {"classes": classes, "strict": ["a"], "strict_is": "good"} | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.pairwise and (self.scale or set(self.classes) != set(PAIR_CLASSES) or self.strict != ["a"]):
            raise ValueError("a pairwise rubric has the classes a, b and tie, `strict: [a]`, and no scale.")
        if self.scale:
            self._check_scale(*self.scale)
        else:
            self._check_classes()
        return self

    def _check_scale(self, low: int, high: int) -> None:
        if len(self.strict) != 1 or not SPLIT.fullmatch(self.strict[0]) or not 0 < high - low <= MAX_SCALE_STEPS:
            raise ValueError('a score rubric needs `scale: [1, 5]` and a split such as `strict: ">=4"`.')
        if len(set(self.names)) == 1:
            raise ValueError(f"strict: {self.strict[0]} does not split the scale {low} to {high}.")

    def _check_classes(self) -> None:
        distinct = {fold(name) for name in self.classes}
        if len(self.classes) < 2 or len(distinct) < len(self.classes):
            raise ValueError("classes: give two or more, each as `name: definition`, with distinct names.")
        if OTHER in distinct:
            raise ValueError("classes: the name 'other' is reserved. Call that class something else.")
        for key, chosen in self.model_dump(include={"strict", "lenient", "lenient_except"}).items():
            for name in chosen or ():
                if name not in self.classes:
                    raise ValueError(f"{key}: '{name}' is not a class. {nearest(name, self.classes)}")
        if set(self.strict) == set(self.classes):
            raise ValueError("strict: leave at least one class out, or every rate is 100%.")

    @cached_property
    def answer(self) -> Classes:
        """The kind of answer that the rubric asks for."""
        is_good = None if self.strict_is is None else self.strict_is == "good"
        if self.scale:
            return Scale.of(*self.scale, self.strict[0], self.classes, is_good)
        kind = Pair if self.pairwise else Classes
        lenient = self.lenient
        if lenient is None:
            lenient = [name for name in self.classes if name not in self.lenient_except] if self.lenient_except else []
        return kind(self.classes, tuple(self.strict), is_good, tuple(lenient))

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.answer.metrics

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The classes that are counted. A score rubric has the two sides of its split."""
        return self.answer.names

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """Every class that a label can have, in the order of their codes."""
        return (*self.names, OTHER)

    @property
    def positive(self) -> tuple[str, ...]:
        """The strict classes."""
        return self.answer.strict

    @cached_property
    def negative(self) -> str:
        """The class for a yes-or-no rater's "no"."""
        rest = [name for name in self.names if name not in self.positive]
        return rest[0] if len(rest) == 1 else OTHER

    @property
    def counts_high_scores(self) -> bool:
        """Whether it has a scale, and the rate counts the top of it."""
        return self.scale is not None and self.names[-1] in self.positive

    @property
    def screens_both_sides(self) -> bool:
        """Whether a judge must also be shown to get the other rows right.

        Where the strict class is the good outcome, it is false positives that flatter the rate.
        """
        return self.strict_is == "good" or self.pairwise

    def require_direction(self, needed_by: str) -> None:
        """Refuse to go on where the rubric does not say which way is better. A guess could invert a decision."""
        if self.strict_is is None:
            raise InputError(
                f"{needed_by} needs to know which way is better under the rubric '{self.name}'. If a high share "
                f"{self.answer.counted} is what you want, add `strict_is: good` to it, or else `strict_is: bad`."
            )

    @property
    def bad_class(self) -> str:
        """The class for another tool's or a model's "fail"."""
        self.require_direction("Reading a pass or a fail as a class")
        return self.positive[0] if self.strict_is == "bad" else self.negative

    @property
    def good_class(self) -> str:
        """The class for another tool's or a model's "pass"."""
        return self.negative if self.bad_class in self.positive else self.positive[0]

    @property
    def lenient_names(self) -> tuple[str, ...]:
        """The classes that the lenient rate counts. There may be none."""
        return self.answer.lenient

    @property
    def choices(self) -> dict[str, str]:
        """What a judge or a person picks from, with definitions."""
        return self.answer.definitions

    @cached_property
    def definition(self) -> str:
        """What the strict rate counts, to print beside it."""
        if self.scale:
            return f"A score {self.positive[0]} on a scale of {self.scale[0]} to {self.scale[1]}."
        return " ".join(self.classes[name] for name in self.strict)

    def measures_as(self, other: "Rubric") -> bool:
        """Whether the two rubrics' figures can be compared."""
        return (set(self.positive), self.scale) == (set(other.positive), other.scale)

    def as_written(self) -> dict[str, Any]:
        """Give its keys, without those that say nothing."""
        keys = self.model_dump(exclude_none=True, mode="json")
        return {key: value for key, value in keys.items() if value or key not in ("inputs", "pairwise")}

    def label(self, text: str, spellings: Mapping[str, str] | None = None) -> Label | None:
        """Find the class that `text` spells, if any. `spellings` comes from the method of that name."""
        key = fold(text)
        return self.answer.label(spellings.get(key, key) if spellings else key)

    def require(self, name: str, where: str) -> Label:
        """Find the class that `name` spells, or raise an error that starts with `where`."""
        found = self.label(name)
        if found is None:
            raise InputError(f"{where}: '{name}' is not a class of the rubric. {nearest(name, self.choices)}")
        return found

    def spellings(self, labels: Mapping[str, str], where: str) -> dict[str, str]:
        """Check a config's `labels:` block, and put it in the form in which spellings are compared."""
        for name in labels.values():
            self.require(name, where)
        return {fold(spelling): fold(name) for spelling, name in labels.items()}
