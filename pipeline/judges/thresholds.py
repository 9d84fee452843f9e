"""`threshold:` turns a judge's number or probability into a class, at a stated cut or at one fitted to human labels."""

import re
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from pipeline.core.arrays import Floats, Mask
from pipeline.core.labels import Labels
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_number, as_text
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError
from pipeline.judges.base import Judge, JudgeTask
from pipeline.judges.training import FOLDS, TrainingLabels, folds_of
from pipeline.stats.logistic import best_cut

FIT = "fit"

_SIGN_AND_NUMBER = re.compile(r"\s*([<>]=?|)\s*(.*?)\s*", re.DOTALL)


class Cut(NamedTuple):
    """Where the strict side begins. A fitted cut has a value and a side for each row."""

    value: float | Floats
    low_is_strict: bool | Mask = False
    includes_value: bool = True
    on_scores: bool = False  # whether it applies to scores on the rubric's scale, rather than to `probabilities`

    def is_strict(self, numbers: Floats) -> Mask:
        # The numbers are 32-bit, in which 0.7 is a little less than it is in 64.
        value = np.asarray(self.value, np.float32)
        beyond = np.where(self.low_is_strict, numbers < value, numbers > value)
        return beyond | (numbers == value) if self.includes_value else beyond


class Thresholded(Judge):
    """The keys of the kinds of judge that can give a number for each row."""

    threshold: float | str | None = Field(
        None,
        description='Where the strict side begins, such as `0.5` or `"<=0.3"`. `fit` takes it from the human labels.',
    )
    scale: tuple[float, float] | None = Field(
        None,
        description="Its lowest and highest score, to map onto the rubric's. For pairs, the lowest is a win for A.",
    )

    @field_validator("threshold")
    @classmethod
    def _number_or_fit(cls, threshold: float | str) -> float | str:
        if threshold != FIT:
            _sign_and_number(threshold)
        return threshold

    @model_validator(mode="after")
    def _usable_scale(self) -> Self:
        if self.scale and self.scale[0] >= self.scale[1]:
            raise ValueError("scale: give the lowest score and then the highest, as in `[0, 1]`.")
        if self.scale and self.threshold is not None:
            raise ValueError("`scale` maps scores onto the rubric's, and `threshold` cuts them. Remove one of the two.")
        return self

    @property
    def gives_numbers(self) -> bool:
        """Whether the judge's stored outputs hold a number, so that any threshold applies without another call."""
        return self.threshold is not None

    @property
    def outputs_a_verdict(self) -> bool:
        """Whether the judge answers with a class or a score even under a threshold, as a language model does."""
        return False

    @property
    def is_fitted(self) -> bool:
        return self.threshold is not None

    def variants(self, task: JudgeTask, examples: int) -> dict[str, dict[str, Any]]:
        worth_trying = self.gives_numbers and self.threshold != FIT and not (task.compares_responses or self.scale)
        return {"fitted": {"threshold": FIT}} if worth_trying else {}

    def skip_reason(self, task: JudgeTask) -> str | None:
        if self.threshold is not None and task.compares_responses:
            raise InputError(f"Judge '{self.name}': a threshold cannot pick one of a pair. List its `rubrics:`.")
        self.stated_cut(task.rubric)  # so that a threshold that cannot apply is refused before any call
        return task.training.too_few() if self.threshold == FIT else None

    def stated_cut(self, rubric: Rubric) -> Cut | None:
        """Return the cut that `threshold` states, or None if there is no threshold or it is to be fitted."""
        if self.threshold is None or self.threshold == FIT:
            return None
        sign, value = _sign_and_number(self.threshold)
        sign_of_rubric, scale = rubric.answer.strict_sign, rubric.answer.score_range
        if not self.outputs_a_verdict:
            return _cut(sign or sign_of_rubric, value)
        is_low = sign.startswith("<")
        if scale and scale[0] <= value <= scale[1] and (is_low or not 0 < value < 1):
            return _cut(sign or sign_of_rubric, value)._replace(on_scores=True)
        if is_low or not 0 <= value <= 1:
            or_a_score = f", or a score from {scale[0]} to {scale[1]}" if scale else ""
            raise InputError(
                f"Judge '{self.name}': `threshold: {as_text(self.threshold)}` cannot apply to a model under "
                f"'{rubric.name}'. Give the least probability of the strict classes, such as 0.5{or_a_score}."
            )
        return _cut(sign or ">=", value)


def _sign_and_number(threshold: float | str) -> tuple[str, float]:
    """Split "<=0.3" into its parts. The sign is empty for a number alone."""
    if not isinstance(threshold, str):
        return "", threshold
    match = _SIGN_AND_NUMBER.fullmatch(threshold)
    if match is None or (number := as_number(match[2])) is None:
        raise ValueError('expected a number, a sign and a number such as "<=0.3", or `fit`.')
    return match[1], number


def _cut(sign: str, value: float) -> Cut:
    return Cut(value, low_is_strict=sign.startswith("<"), includes_value=sign.endswith("="))


def cut_at(labels: Labels, cut: Cut, rubric: Rubric) -> Labels:
    """Relabel each row that has a number by its side of the cut."""
    numbers = labels.scores if cut.on_scores else labels.probabilities
    is_strict = cut.is_strict(numbers)
    was_strict = np.isin(labels.codes, [labels.names.index(name) for name in rubric.positive])
    moved = ~np.isnan(numbers) & (is_strict != was_strict)
    new_codes = np.where(is_strict, labels.names.index(rubric.positive[0]), labels.names.index(rubric.negative))
    return replace(
        labels,
        can_give=tuple(name for name in labels.names if name in (*labels.can_give, rubric.negative)),
        codes=np.where(moved, new_codes, labels.codes).astype(labels.codes.dtype),
        scores=np.where(moved, np.float32(np.nan), labels.scores),
        probabilities=labels.probabilities if cut.on_scores else _probabilities_of_strict(numbers, cut),
    )


def _probabilities_of_strict(numbers: Floats, cut: Cut) -> Floats:
    """Numbers serve as probabilities only if they all lie between 0 and 1."""
    if ((numbers < 0) | (numbers > 1)).any():
        return np.full_like(numbers, np.nan)
    return np.where(cut.low_is_strict, 1 - numbers, numbers)


def cross_fitted_cut(on_training: Labels, training: TrainingLabels, corpus: Corpus) -> Cut:
    """Give each row of `corpus` the cut that fits the other folds best. `on_training` labels the training corpus."""
    numbers = on_training.probability
    usable = training.rows & ~np.isnan(numbers)
    labelled_folds = folds_of(training.corpus)
    cuts = []
    for fold in range(FOLDS):
        rows = usable & (labelled_folds != fold)
        cuts.append(_fitted_cut(numbers[rows], training.is_strict[rows], training.weights[rows]))
    folds = folds_of(corpus)
    return Cut(np.array([cut.value for cut in cuts])[folds], np.array([cut.low_is_strict for cut in cuts])[folds])


def _fitted_cut(numbers: Floats, is_strict: Mask, weights: Floats) -> Cut:
    """Find the cut with the highest balanced accuracy. Where both sides do as well, high is strict."""
    high = Cut(best_cut(numbers, is_strict, weights))
    if is_strict.all() or not is_strict.any():
        return high
    low = Cut(best_cut(numbers, ~is_strict, weights), low_is_strict=True)

    def balanced_accuracy(cut: Cut) -> float:
        is_right = cut.is_strict(numbers) == is_strict
        return float(np.mean([np.average(is_right[side], weights=weights[side]) for side in (is_strict, ~is_strict)]))

    return max(high, low, key=balanced_accuracy)
