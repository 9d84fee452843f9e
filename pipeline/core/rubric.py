"""What is asked: a rubric, how it is found by name or path, and how it extends another."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from pipeline.core.answers import PAIR_CLASSES, SPLIT, Classes, Pair, Scale
from pipeline.core.labels import OTHER, Label, Labels, Reason, Reduction
from pipeline.core.metric import STRICT, UNIT, Metric, Metrics, each_class, unit_metrics
from pipeline.core.settings import (
    Settings,
    Spellings,
    Text,
    Texts,
    built_in,
    bundled,
    can_be_a_path,
    read_yaml,
    validate,
)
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
    request: Literal["first", "last"] | None = Field(
        None, description="Which of the user's turns before the response is the request. Default: the last."
    )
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

    def metrics_for(self, reduction: Reduction | None) -> Metrics:
        """Return all that is measured of a corpus. With units, whose rows are reduced so, the headline is theirs."""
        answer, strict = self.answer, self.metrics[STRICT]
        of_units = unit_metrics(reduction, strict, self.metrics[answer.headline], answer.counted) if reduction else []
        classes = each_class([name for name in answer.names if name in answer.definitions], strict)
        return Metrics([*self.metrics.values(), *of_units, *classes], UNIT if reduction else answer.headline)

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


def spellings_under(labels: Spellings, rubric: Rubric, others: Sequence[Rubric] = ()) -> dict[str, str]:
    """Pick the entries of a `labels:` block that concern one rubric. `others` are the rest of the run's rubrics."""
    picked = {}
    for spelling, classes in labels.items():
        if isinstance(classes, str):
            own = classes_under([classes], rubric, others)
        else:
            own = [name for name in classes if rubric.label(name)]
        if own:
            picked[spelling] = own[0]
    return picked


def classes_under(names: Sequence[str], rubric: Rubric, others: Sequence[Rubric] = ()) -> list[str]:
    """Drop the classes that belong to other rubrics. One that belongs to none is kept, to be refused later."""
    return [name for name in names if rubric.label(name) or not any(other.label(name) for other in others)]


def by_majority(columns: Sequence[Labels], rubric: Rubric) -> Labels:
    """Give each row the class that most gave it, or a tie where no one class leads. Scores are averaged."""
    codes = np.array([labels.settled() for labels in columns])
    votes = np.array([(codes == code).sum(axis=0) for code in range(len(rubric.vocabulary))])
    most = votes.max(axis=0)
    winners = np.where((votes == most).sum(axis=0) == 1, votes.argmax(axis=0), Reason.TIE.code)
    by_votes = Labels.of_codes(rubric.vocabulary, np.where(most > 0, winners, Reason.BLANK.code))
    if not rubric.scale:
        return by_votes
    by_scores = _mean_scores(columns, rubric)
    return by_scores.where(by_scores.labelled, by_votes)


def _mean_scores(columns: Sequence[Labels], rubric: Rubric) -> Labels:
    scores = np.concatenate([labels.scores for labels in columns]).astype(float)
    given = (~np.isnan(scores)).sum(axis=0)
    means = np.where(given > 0, np.nansum(scores, axis=0) / np.maximum(given, 1), np.nan)
    distinct, places = np.unique(means, return_inverse=True)
    outcomes = [rubric.label(f"{mean:.6f}") or Reason.BLANK for mean in distinct]
    return Labels.of_outcomes(rubric.vocabulary, outcomes).take(places)


RubricLike = str | Mapping[str, Any] | Rubric


def load_rubric(given: RubricLike, folder: Path) -> Rubric:
    """Make a rubric from its name, its path, or its keys written in place. Paths start from `folder`."""
    if isinstance(given, str):
        return _from_file(given, folder, extended_by=())
    keys = given.model_dump(exclude_unset=True) if isinstance(given, Rubric) else dict(given)
    return _from_keys(keys, "rubric", folder, extended_by=())


def _from_file(name: str, folder: Path, extended_by: tuple[Path, ...]) -> Rubric:
    path = _find(name, folder, extended_by)
    keys = {"name": path.stem} | read_yaml(path)
    return _from_keys(keys, path, path.parent, (*extended_by, path))


def _find(name: str, folder: Path, extended_by: tuple[Path, ...]) -> Path:
    """A `rubrics/` folder beside the config comes first, and a rubric in it may extend the built-in of its name."""
    if not can_be_a_path(name):
        raise InputError("rubric: this takes a rubric's name, its path, or its keys. Put your text under `task:`.")
    places = [folder / name, folder / "rubrics" / f"{name}.yaml", bundled("rubrics") / f"{name.lower()}.yaml"]
    found = [place.resolve() for place in places if place.is_file()]
    if not found:
        raise InputError(
            f"rubric: '{name}' is no built-in rubric, and there is no file {folder / name}. "
            + nearest(name, built_in("rubrics"))
        )
    for path in found:
        if path not in extended_by:
            return path
    raise InputError(f"The rubric {found[0]} extends itself. Remove one `extends:`.")


def _from_keys(keys: dict[str, Any], source: object, folder: Path, extended_by: tuple[Path, ...]) -> Rubric:
    prompt = keys.get("prompt")
    if isinstance(prompt, str) and not can_be_a_path(prompt):
        raise InputError(f"{source}: `prompt` takes a template's name or path. Save the text in a file, and name that.")
    if isinstance(prompt, str) and (folder / prompt).is_file():
        keys = keys | {"prompt": str((folder / prompt).absolute())}
    # A run directory's copy has its edits written out already, and must not follow a parent that has changed.
    if keys.get("extends") and "edits" not in keys:
        keys = _extend(_from_file(str(keys["extends"]), folder, extended_by), keys)
    return validate(Rubric, keys, source)


def _extend(parent: Rubric, keys: dict[str, Any]) -> dict[str, Any]:
    """Lay a rubric's own keys over its parent's. A class whose definition is null is removed."""
    inherited = {key: value for key, value in parent.as_written().items() if key not in ("edits", "extends")}
    own_classes = keys.get("classes") or {}
    if not isinstance(own_classes, dict):
        return inherited | keys  # for `validate` to refuse
    classes = {name: text for name, text in (parent.classes | own_classes).items() if text is not None}
    if "lenient_except" in inherited:
        inherited["lenient_except"] = [name for name in inherited["lenient_except"] if name in classes]
    if _counts_other_classes(parent, keys):
        inherited.pop("strict_is", None)  # it was said of the parent's strict classes
    edits = [*_edited_keys(inherited, keys), *_edited_classes(parent.classes, own_classes)]
    return inherited | keys | {"classes": classes, "edits": edits}


def _counts_other_classes(parent: Rubric, keys: Mapping[str, Any]) -> bool:
    strict = keys.get("strict") or parent.strict
    names = [str(name) for name in (strict if isinstance(strict, list) else [strict])]
    if parent.scale:
        return names[0][:1] != parent.strict[0][:1]  # the other end of the scale
    return not {fold(name) for name in names} & {fold(name) for name in parent.strict}


def _edited_keys(inherited: Mapping[str, Any], keys: Mapping[str, Any]) -> Iterator[str]:
    for key, value in keys.items():
        unchanged = inherited.get(key) in (value, [value])  # a single value may stand for a list of one
        if unchanged or key in ("name", "extends", "classes"):
            continue
        yield f"{key}: was {inherited[key]!r}" if key in inherited else f"{key}: added"


def _edited_classes(inherited: Mapping[str, str], own: Mapping[str, str | None]) -> Iterator[str]:
    for name, definition in own.items():
        if name not in inherited:
            yield f"class {name}: added"
        elif definition is None:
            yield f"class {name}: removed"
        elif definition != inherited[name]:
            yield f"class {name}: was {inherited[name]!r}"
