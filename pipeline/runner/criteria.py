"""The criteria that fail most in a task, with their text. The results hold no text, so only the report has them."""

import numpy as np

from pipeline.analysis.criteria import most_failed
from pipeline.core.row import Row
from pipeline.corpus.settings import CRITERION
from pipeline.report.summary import FailingCriterion
from pipeline.runner.tasks import Task


def failing_criteria(task: Task, include_text: bool) -> list[FailingCriterion]:
    corpus, ratings = task.corpus, task.ratings
    if CRITERION not in task.rubric.inputs or not corpus.input_column(CRITERION, task.rubric.name):
        return []
    # Hashes, since a million criteria that all differ would not fit in memory.
    hashes = np.fromiter((hash(_criterion(row)) for _, row in corpus.rows()), np.int64, len(corpus))
    worst = most_failed(ratings, hashes[ratings.positions])
    ids = [ratings.table.ids[counts.row] for counts in worst]
    texts = {row_id: _criterion(row) for row_id, (_, row) in corpus.find(set(ids)).items()} if include_text else {}
    return [FailingCriterion(row_id, texts.get(row_id), counts) for row_id, counts in zip(ids, worst, strict=True)]


def _criterion(row: Row) -> str:
    return " ".join(row.inputs.get(CRITERION) or ())
