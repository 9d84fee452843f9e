"""`screen`, `estimate` and `audit`, which take plain labels and counts, with no config."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.analysis.estimate import Panel, from_labels
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import decide, screen_all
from pipeline.analysis.settings import Audit, Rules, Screening
from pipeline.core.labels import HumanLabels, Label, Labels, LabelTable, Outcome, Reason
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_key, as_number, fold
from pipeline.errors import InputError
from pipeline.results import Figure, Screened, Verdict


class ScreenResult(NamedTuple):
    verdict: Verdict
    judges: dict[str, Screened]


def screen(ratings: Ratings, settings: Screening) -> ScreenResult:
    screenings = screen_all(ratings, Rules(settings, Audit()))
    return ScreenResult(decide(screenings, settings, costs={}), screenings)


def estimate(ratings: Ratings, confidence: float) -> Figure:
    if not 0.5 <= confidence < 1:
        raise InputError("Give the confidence as a share from 0.5 to below 1, such as 0.95.")
    means = Panel(ratings).means()
    figure = from_labels(ratings, means, 1 - confidence).strict if means else None
    if figure is None:
        labelled = int(ratings.has_human_label.sum())
        raise InputError(f"An estimate needs human labels on a random sample of rows, and there are {labelled}.")
    return figure


YES_OR_NO = Rubric(task="", classes={"negative": "", "positive": ""}, strict=["positive"])
TRUE, FALSE = "1", "0"

Column = Iterable[object]


def ratings_of(
    human: Column, judges: Mapping[str, Column], positive: object, negative: object, *, probabilities: bool = False
) -> Ratings:
    """Take the human-labelled rows for a random sample. `positive` and `negative` are each a value or several."""
    human, judges = _aligned(human, dict(judges.items()))
    truth = [_spelled(value) for value in human]
    votes = {str(name): [_spelled(value) for value in values] for name, values in judges.items()}
    for name, values in votes.items():
        if len(values) != len(truth):
            raise InputError(
                f"Judge '{name}' does not have one label for each of the {len(truth)} human ones. Use None for a gap."
            )
    positives = _spelled_set(positive)
    negatives = _negatives(positives, truth) if negative is None else _spelled_set(negative)
    columns = {}
    for name, values in votes.items():
        as_probabilities = _probabilities(name, values, positives | negatives) if probabilities else None
        columns[name] = as_probabilities or _labels(f"Judge '{name}' has", values, positives, negatives)
    table = LabelTable(
        ids=np.arange(len(truth)).astype(object),
        requests=np.arange(len(truth)),
        human_labels=HumanLabels(_labels("The human labels have", truth, positives, negatives), design="random"),
        judges=columns,
    )
    return Ratings(table, YES_OR_NO)


def _aligned(human: Any, judges: dict[str, Any]) -> tuple[Column, dict[str, Column]]:
    """Line pandas Series up by their index. The human one may cover only some of the rows."""
    series = {name: values for name, values in judges.items() if _is_series(values)}
    if not series:
        return human, judges
    index = next(iter(series.values())).index
    if _is_series(human):
        if len(human) == len(index):
            index = human.index
        human = _reindexed(human, index, "The human labels", may_have_gaps=True)
    aligned = {
        name: _reindexed(values, index, f"Judge '{name}'", may_have_gaps=False) for name, values in series.items()
    }
    return human, judges | aligned


def _is_series(values: object) -> bool:
    pandas = sys.modules.get("pandas")  # if it has not been imported, nothing is a Series
    return pandas is not None and isinstance(values, pandas.Series)


def _reindexed(series: Any, index: Any, whose: str, may_have_gaps: bool) -> Any:
    if series.index.equals(index):
        return series
    fits = series.index.is_unique and index.is_unique and series.index.isin(index).all()
    if not fits or (len(series) < len(index) and not may_have_gaps):
        raise InputError(
            f"{whose}: the Series has another index than the others. Give them the same index without repeats, or "
            "pass lists to match them by position."
        )
    return series.astype(object).reindex(index)


def _spelled(value: object) -> str:
    """Give a blank for None, NaN and pandas' NA. True and 1 are the same."""
    if type(value).__name__ == "NAType":
        return ""
    if isinstance(value, bool | np.bool_):
        return TRUE if value else FALSE
    return fold(as_key(value))


def _spelled_set(values: object) -> set[str]:
    return set(map(_spelled, values if isinstance(values, list | tuple | set | frozenset) else [values]))


def _negatives(positives: set[str], truth: Sequence[str]) -> set[str]:
    """Without word from the caller, a negative label is False, or any other class that people gave."""
    if positives == {TRUE}:
        return {FALSE}
    if positives == {FALSE}:
        return {TRUE}
    return set(truth) - positives


def _probabilities(judge: str, values: Sequence[str], classes: set[str]) -> Labels | None:
    """Read a judge's column as probabilities, or give None if it holds no fraction that is not a class."""
    numbers = {value: as_number(value) for value in set(values) - {""}}
    if all(number is None or number.is_integer() or value in classes for value, number in numbers.items()):
        return None
    outcomes: dict[str, Outcome] = {"": Reason.BLANK}
    for value, number in sorted(numbers.items()):
        if number is None or not 0 <= number <= 1:
            raise InputError(f"Judge '{judge}' gives probabilities, but '{value[:40]}' is no number from 0 to 1.")
        outcomes[value] = Label("positive" if number >= 0.5 else "negative", probability=number)
    return Labels.of_outcomes(YES_OR_NO.vocabulary, [outcomes[value] for value in values])


def _labels(whose: str, values: Sequence[str], positives: set[str], negatives: set[str]) -> Labels:
    codes = dict.fromkeys(negatives, 0) | dict.fromkeys(positives, 1) | {"": Reason.BLANK.code}
    for value in values:
        if value not in codes:
            number = as_number(value)
            if number is not None and not number.is_integer():
                raise InputError(f"{whose} {value}, which looks like a probability. Pass labels, such as `p >= 0.5`.")
            raise InputError(
                f"{whose} the label '{value[:40]}', which is neither positive nor negative. Name the classes with "
                "`positive=` and `negative=`, and use None for a row without a label."
            )
    return Labels.of_codes(YES_OR_NO.vocabulary, np.array([codes[value] for value in values]))
