"""The rows' text that a report quotes. The results hold no text, so it is read while the corpora are at hand."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pipeline.analysis.criteria import most_failed
from pipeline.core.row import Row
from pipeline.corpus.settings import CRITERION
from pipeline.report.cases import MOST_CASES
from pipeline.report.summary import CaseRows, Excerpts, FailingCriterion
from pipeline.results import Results
from pipeline.runner.analysing import Baseline, baseline_task, results_under
from pipeline.runner.config import Config
from pipeline.runner.tasks import Task, TaskKey


def excerpts_of(
    config: Config, tasks: Sequence[Task], baselines: Mapping[TaskKey, Baseline], results: Results
) -> Excerpts:
    include_text = config.report.include_text
    criteria: dict[tuple[str, str], list[FailingCriterion]] = {
        task.key: _failing_criteria(task, include_text) for task in tasks if results.complete
    }
    if not include_text:
        return Excerpts(criteria)
    worse = list(_worse_cases(config, tasks, baselines, results))
    return Excerpts(criteria, worse, dict(_rows_behind_alarms(tasks, results)))


def _worse_cases(
    config: Config, tasks: Sequence[Task], baselines: Mapping[TaskKey, Baseline], results: Results
) -> Iterator[CaseRows]:
    """Yield the rows of the gate's first regressions, which it lists task by task."""
    if config.gate is None or results.gate is None:
        return
    for task in tasks:
        own = [one for one in results.gate.regressions[:MOST_CASES] if (one.rubric, one.corpus) == task.key]
        if own and (baseline := baseline_task(task, tasks, config.gate, baselines)):
            before = baseline.corpus.find({one.baseline_id for one in own})
            after = task.corpus.find({one.id for one in own})
            yield from (CaseRows(before[one.baseline_id][1], after[one.id][1]) for one in own)


def _rows_behind_alarms(tasks: Sequence[Task], results: Results) -> Iterator[tuple[tuple[str, str], Row]]:
    for task in tasks:
        monitor = results_under(results, task.rubric.name).corpora[task.corpus.name].monitor
        if monitor and monitor.rows_behind:
            found = task.corpus.find({row.id for row in monitor.rows_behind})
            yield from (((task.corpus.name, row_id), row) for row_id, (_, row) in found.items())


def _failing_criteria(task: Task, include_text: bool) -> list[FailingCriterion]:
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
