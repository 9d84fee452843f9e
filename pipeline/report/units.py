"""The words for a corpus's units and their rows: tasks and attempts, responses and criteria or sentences."""

import re
from dataclasses import replace
from typing import NamedTuple

from pipeline.core.metric import STRICT, Metric, Metrics
from pipeline.core.rubric import Rubric
from pipeline.core.text import plural_of
from pipeline.corpus.settings import CRITERION, EXPANDED_FROM, SENTENCE, CorpusSettings

_NOUN_IN_A_COLUMN = re.compile(r"(?P<noun>[a-z]{3,}(?:[ _][a-z]{3,})??)(?:[ _](?:id|idx|index|key|name|uuid))?")


class Nouns(NamedTuple):
    unit: str = "row"  # what the headline counts, and what people are asked to label
    row: str = "row"


BATTLES = Nouns("battle", "battle")


def nouns_of(rubric: Rubric, corpus: CorpusSettings) -> Nouns:
    """Name the units after their column, where its name is a word."""
    unit = corpus.unit
    if corpus.columns.model_a and corpus.columns.model_b and rubric.answer.responses == 2:
        return BATTLES
    if unit is None:
        return Nouns()
    own_columns = [column for column in unit.by or [EXPANDED_FROM] if column not in corpus.groupings]
    named = _NOUN_IN_A_COLUMN.fullmatch(own_columns[0].lower()) if len(own_columns) == 1 else None
    noun = named["noun"].replace("_", " ") if named else "unit"
    if own_columns == [EXPANDED_FROM]:
        noun = "response"
    if unit.is_of_sentences:
        return Nouns(noun, SENTENCE)
    if unit.expand or CRITERION in rubric.inputs:
        return Nouns(noun, CRITERION)
    return Nouns(noun, "attempt" if unit.k else "row")


def worded_metrics(rubric: Rubric, corpus: CorpusSettings) -> Metrics:
    """Return a task's metrics, with those of units in the corpus's own nouns."""
    metrics, nouns = rubric.metrics_for(corpus.reduction), nouns_of(rubric, corpus)
    is_weighted = bool(corpus.unit and corpus.unit.weight)
    worded = [_worded(metric, rubric, nouns, is_weighted) for metric in metrics.values()]
    return Metrics(worded, metrics.headline.name)


def _worded(metric: Metric, rubric: Rubric, nouns: Nouns, is_weighted: bool) -> Metric:
    units, rows, answer = plural_of(nouns.unit), plural_of(nouns.row), rubric.answer
    if metric.reduce is None:
        before, after = metric.phrase or ("", "")
        return replace(metric, phrase=metric.phrase and (before, after.replace("the rows", f"the {rows}", 1)))
    if metric.reduce == "mean":
        title, phrase = rubric.metrics[answer.headline].title, None
        if is_weighted and not metric.scale:
            title, phrase = "Share of the points", (f"the average {nouns.unit} gets ", " of its points")
        elif metric.values is rubric.metrics[STRICT].values:
            phrase = f"for the average {nouns.unit}, ", f" of the {rows} {answer.are_counted}"
        return replace(metric, title=f"{title} per {nouns.unit}", phrase=phrase)

    among = f"of {metric.k} {rows}" if metric.k else rows
    how_many = "one or more" if metric.reduce == "any" else "all"
    which = f"{metric.reduce} {nouns.row}" if metric.reduce == "any" and not metric.k else f"{metric.reduce} {among}"
    return replace(
        metric,
        title=f"Share of {units} with {which} {answer.counted}",
        phrase=("in ", f" of the {units}, {how_many} {among} {answer.are_counted}"),
    )


def short_title(metric: Metric) -> str:
    """Name a metric at the head of a column, beside the headline's."""
    if metric.k is None:
        return metric.title
    if metric.higher_is_better:
        return f"pass{'@' if metric.reduce == 'any' else '^'}{metric.k}"
    return f"{str(metric.reduce).capitalize()} of {metric.k}"
