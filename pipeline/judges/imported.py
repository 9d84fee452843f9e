"""The verdicts in another tool's log, as recorded judges."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.core.rubric import Rubric
from pipeline.core.text import quoted
from pipeline.corpus.corpus import Corpus
from pipeline.corpus.freezing import verdict_columns
from pipeline.corpus.importers import VERDICT_PREFIX
from pipeline.judges.base import Judge
from pipeline.judges.column import ColumnJudge

MAX_VALUES_LISTED = 5


class Imported(NamedTuple):
    judges: list[Judge]
    notices: list[str]


def imported_judges(corpus: Corpus, rubric: Rubric, declared: Sequence[Judge], only_rubric: bool) -> Imported:
    """Make a judge of each verdict column that none of the `declared` judges reads.

    A log does not say what its verdicts are about, so they are taken to answer `rubric` and no other.
    """
    rubrics = None if only_rubric else [rubric.name]
    taken = {corpus.header.find(column) for judge in declared for column in judge.label_columns(rubric.name)}
    judges: list[Judge] = []
    notices = []
    for column in verdict_columns(corpus.snapshot):
        if column in taken:
            continue
        name = column.removeprefix(VERDICT_PREFIX)
        values = set(corpus.cells(column)) - {""}
        whose = f"{corpus.imported_from}'s '{name}'"
        remedy = f"add the judge {{name: {name}, column: {column}, labels: {{VALUE: CLASS, ...}}}}"
        if values & {"pass", "fail"}:
            meanings = {"pass": rubric.good_class, "fail": rubric.bad_class}
            judges.append(
                ColumnJudge(
                    name=name, column=column, rubrics=rubrics, labels={**meanings}, classes=list(meanings.values())
                )
            )
            notices.append(
                f"{whose} is a judge here: pass is {rubric.good_class}, fail is {rubric.bad_class}. "
                f"If not so, {remedy}."
            )
        elif any(rubric.label(value) for value in values):
            judges.append(ColumnJudge(name=name, column=column, rubrics=rubrics))
        elif values:
            shown = quoted(", ".join(sorted(values)[:MAX_VALUES_LISTED]))
            notices.append(f"{whose} gives {shown}, which could mean anything. To audit it, {remedy}.")
    return Imported(judges, notices)
