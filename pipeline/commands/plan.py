"""`plan`: how many human labels a pass, or a margin on the rate, will take."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.analysis.planning import plan_labels
from pipeline.analysis.screening import error_level
from pipeline.analysis.settings import Screening
from pipeline.calls.store import open_store
from pipeline.core.settings import validate
from pipeline.errors import InputError
from pipeline.report.explanations import explain_plan
from pipeline.results import LabelPlan
from pipeline.runner.analysing import analyse_tasks, is_complete
from pipeline.runner.directory import scratch_folder
from pipeline.runner.finished import StoredRun, read_run
from pipeline.runner.judging import CallOptions, Judged, judge_tasks
from pipeline.runner.project import ConfigLike, PathLike, Project, open_project
from pipeline.runner.tasks import prepare_inputs
from pipeline.stats.sample_sizes import labels_for_margin, positives_needed

SMALLEST_MARGIN = 0.0001


def plan(source: ConfigLike, *, margin: float | None = None, cache: PathLike | None = None) -> list[LabelPlan]:
    """Work out what more human labels would buy, from what they have been worth on each corpus. This makes no call.

    Args:
        source: A run directory, or a config as for `run` whose replies are stored.
        margin: How far the interval may reach either way. Five points are 0.05.
        cache: For a config, the store of replies.

    Returns:
        For each rubric and corpus: the `margin` now, its `outlook`, and the `more_labels` and `more_rows` that the
        wanted margin takes.

    Example:
        >>> [corpus] = pipeline.plan("config.yaml", margin=0.05)
        >>> corpus.rows, round(corpus.margin, 2), corpus.more_rows
        (80, 0.1, 239)
    """
    if margin is not None and not SMALLEST_MARGIN <= margin < 0.5:
        raise InputError("Give the margin as a share: 0.05 is five points.")
    run: StoredRun | Judged
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        run = read_run(Path(source).absolute())
    else:
        run = _judge_offline(open_project(source, cache))
    if not is_complete(run.config, run.tasks):
        raise InputError("A plan needs every judge's labels on every row. Finish the run first, without --limit.")
    analysed = analyse_tasks(run.config, run.tasks)
    plans = [
        plan_labels(task.corpus.name, task.ratings, analysed[task.key].result, margin, run.config.rules.alpha)
        for task in run.tasks
    ]
    for one in plans:
        explain_plan(one)
    return plans


def _judge_offline(project: Project) -> Judged:
    """Judge with the stored replies, and with the human labels as they are now."""
    with scratch_folder() as folder, open_store(project.store, may_write=False) as store:
        inputs = prepare_inputs(project, folder, may_write=False)
        return judge_tasks(project, inputs, store, CallOptions(offline=True))


class PassPlan(NamedTuple):
    positives: int | None  # None where no number of labels would do
    rows: int | None  # random rows that hold as many positives, where their share was given


def plan_pass(
    recall: float, *, share: float | None = None, power: float = 0.8, judges: int = 1, round: int = 1, **screening: Any
) -> PassPlan:
    """Work out how many labelled positives it takes for a judge to pass.

    Args:
        recall: The judge's true recall.
        share: The share of rows that are positive, to get the number of `rows` too.
        power: The chance of a pass.
        judges: How many judges are tested, which matters under `correction="bonferroni"`.
        round: The round of labelling. Each one halves the error level.
        **screening: Any key of the config's `screening:` block.

    Example:
        >>> pipeline.plan_pass(0.8, share=0.1)
        PassPlan(positives=23, rows=230)
    """
    settings = validate(Screening, screening, "plan")
    alpha = error_level(settings, judges, round)
    if not (0 <= recall <= 1 and 0 < power < 1 and (share is None or 0 < share <= 1)):
        raise InputError("Give the recall, the power and the rate as shares between 0 and 1, such as 0.8.")
    needed = positives_needed(recall, settings.recall_floor, alpha, power)
    if needed is None:
        return PassPlan(None, None)
    positives = max(needed, settings.min_positives)
    return PassPlan(positives, math.ceil(positives / share) if share else None)


def plan_margin(margin: float, *, rate: float = 0.5, confidence: float = 0.95) -> int:
    """Work out how many random human labels alone give the rate to within a margin.

    Args:
        margin: How far the interval may reach either way. Five points are 0.05.
        rate: The rate that you expect.
        confidence: Of the two-sided interval.

    Example:
        >>> pipeline.plan_margin(0.05)
        402
    """
    if not (SMALLEST_MARGIN <= margin < 0.5 and 0 <= rate <= 1 and 0 < confidence < 1):
        raise InputError("Give the margin and the rate as shares: 0.05 is five points.")
    return labels_for_margin(margin, rate, 1 - confidence)
