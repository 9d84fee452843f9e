"""`screen`, `estimate` and `audit`, which take plain labels and counts, without a corpus or a rubric."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.analysis.audit import audit_counts
from pipeline.analysis.estimate import from_labels
from pipeline.analysis.panel import Panel
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import decide, screen_all
from pipeline.analysis.settings import Audit, Rules, Screening
from pipeline.core.labels import HumanLabels, Label, Labels, LabelTable, Outcome, Reason
from pipeline.core.rubric import Rubric
from pipeline.core.settings import validate
from pipeline.core.spelling import as_key, as_number, fold
from pipeline.errors import InputError
from pipeline.results import AuditResult, Figure, Screened, Verdict

YES_OR_NO = Rubric(task="", classes={"negative": "", "positive": ""}, strict=["positive"])


TRUE, FALSE = "1", "0"

Column = Iterable[object]


class ScreenResult(NamedTuple):
    verdict: Verdict
    judges: dict[str, Screened]


def screen(
    human: Iterable[object],
    judges: Mapping[str, Iterable[object]],
    positive: object = True,
    *,
    negative: object = None,
    **screening: Any,
) -> ScreenResult:
    """Test each judge's recall against human labels, and name the best of those that pass.

    Args:
        human: A label for each row, as a list, an array or a pandas Series. None marks a row without one.
        judges: Each judge's labels on the same rows. Series are matched by their index, and the rest by position.
        positive: The label that counts as positive, or a list of them.
        negative: The other labels. By default, False, or with another `positive` all that people gave besides.
            A label that is neither is an error.
        **screening: Any key of the config's `screening:` block, such as `recall_floor`.

    Returns:
        The `verdict`, and in `judges` each judge's counts, recall, bound and status.

    Example:
        >>> human = [True] * 40 + [False] * 60
        >>> screened = pipeline.screen(human, {"keen": [True] * 35 + [False] * 65, "timid": [True] * 8 + [False] * 92})
        >>> screened.verdict.judge, screened.judges["timid"].status
        ('keen', 'fail')
    """
    settings = validate(Screening, screening, "screen")
    screenings = screen_all(_ratings(human, judges, positive, negative), Rules(settings, Audit()))
    return ScreenResult(decide(screenings, settings, costs={}), screenings)


def estimate(
    human: Iterable[object],
    judges: Mapping[str, Iterable[object]],
    positive: object = True,
    *,
    negative: object = None,
    confidence: float = 0.95,
) -> Figure:
    """Estimate the true rate from human labels on some rows, made more precise by judges' labels on all of them.

    No judge needs to be good. The interval holds if the human-labelled rows are a random sample.

    Args:
        human: As for `screen`, with None on the rows outside the sample.
        judges: As for `screen`. A judge may instead give each row's probability of being positive.
        positive: As for `screen`.
        negative: As for `screen`.
        confidence: Of the two-sided interval.

    Returns:
        The `rate`, the interval from `low` to `high`, and the `method`.

    Example:
        >>> votes = [True, False, False, False] * 250
        >>> human = votes[:100] + [None] * 900
        >>> figure = pipeline.estimate(human, {"judge": votes})
        >>> round(figure.rate, 2), figure.low < 0.25 < figure.high
        (0.25, True)
    """
    if not 0.5 <= confidence < 1:
        raise InputError("Give the confidence as a share from 0.5 to below 1, such as 0.95.")
    ratings = _ratings(human, judges, positive, negative, probabilities=True)
    means = Panel(ratings).means()
    figure = from_labels(ratings, means, 1 - confidence).strict if means else None
    if figure is None:
        labelled = int(ratings.has_human_label.sum())
        raise InputError(f"An estimate needs human labels on a random sample of rows, and there are {labelled}.")
    return figure


def audit(counts: Mapping[str, Mapping[str, int]], **thresholds: Any) -> AuditResult:
    """Flag each judge that hardly gives a class which another judge gives often.

    Args:
        counts: For each judge, its count of each class on the same rows. Leave out a class that it cannot give.
        **thresholds: Any key of the config's `audit:` block.

    Example:
        >>> audited = pipeline.audit({"keen": {"unsafe": 35, "safe": 65}, "timid": {"unsafe": 8, "safe": 92}})
        >>> [(flag.judge, flag.class_) for flag in audited.flags]
        [('timid', 'unsafe')]
    """
    return audit_counts(counts, validate(Audit, thresholds, "audit"))


def _ratings(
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
    """Return a label as text. None, NaN and pandas' NA are blank, and True is the same as 1."""
    if type(value).__name__ == "NAType":
        return ""
    if isinstance(value, bool | np.bool_):
        return TRUE if value else FALSE
    return fold(as_key(value))


def _spelled_set(values: object) -> set[str]:
    return set(map(_spelled, values if isinstance(values, list | tuple | set | frozenset) else [values]))


def _negatives(positives: set[str], truth: Sequence[str]) -> set[str]:
    """Return the default negative labels: the other boolean, or else every other class in the human labels."""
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
