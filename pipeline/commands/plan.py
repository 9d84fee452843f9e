"""`plan`: how many human labels a pass, or a margin on the rate, will take."""

import math
from pathlib import Path
from typing import NamedTuple

from pipeline.analysis.planning import plan_labels
from pipeline.analysis.settings import Screening
from pipeline.calls.store import open_store
from pipeline.errors import InputError
from pipeline.report.explanations import explain_plan
from pipeline.results import LabelPlan
from pipeline.runner.analysing import analyse_corpora, is_complete
from pipeline.runner.directory import scratch_folder
from pipeline.runner.finished import reopen
from pipeline.runner.judging import CallOptions, judge_corpora
from pipeline.runner.project import Project
from pipeline.runner.tasks import Inputs, RatingsByRubric, prepare_inputs
from pipeline.stats.sample_sizes import labels_for_margin, positives_needed

SMALLEST_MARGIN = 0.0001


class PassPlan(NamedTuple):
    positives: int | None  # None where no number of labels would do
    rows: int | None  # random rows that hold as many positives, where their share was given


def plan_pass(recall: float, share: float | None, power: float, settings: Screening, alpha: float) -> PassPlan:
    if not (0 <= recall <= 1 and 0 < power < 1 and (share is None or 0 < share <= 1)):
        raise InputError("Give the recall, the power and the rate as shares between 0 and 1, such as 0.8.")
    needed = positives_needed(recall, settings.recall_floor, alpha, power)
    if needed is None:
        return PassPlan(None, None)
    positives = max(needed, settings.min_positives)
    return PassPlan(positives, math.ceil(positives / share) if share else None)


def plan_margin(margin: float, rate: float, confidence: float) -> int:
    if not (SMALLEST_MARGIN <= margin < 0.5 and 0 <= rate <= 1 and 0 < confidence < 1):
        raise InputError("Give the margin and the rate as shares: 0.05 is five points.")
    return labels_for_margin(margin, rate, 1 - confidence)


def plan_run(directory: Path, margin: float | None) -> list[LabelPlan]:
    reopened = reopen(directory)
    return _plans(reopened.inputs, reopened.ratings, margin)


def plan_project(project: Project, margin: float | None) -> list[LabelPlan]:
    """Use the replies that are stored and the human labels as they are now."""
    with scratch_folder() as folder, open_store(project.store, may_write=False) as store:
        inputs = prepare_inputs(project, folder, may_write=False)
        judged = judge_corpora(project, inputs, store, CallOptions(offline=True))
    return _plans(inputs, inputs.ratings(judged.labels), margin)


def _plans(inputs: Inputs, ratings: RatingsByRubric, margin: float | None) -> list[LabelPlan]:
    if margin is not None and not SMALLEST_MARGIN <= margin < 0.5:
        raise InputError("Give the margin as a share: 0.05 is five points.")
    config = inputs.config
    if not is_complete(config, ratings):
        raise InputError("A plan needs every judge's labels on every row. Finish the run first, without --limit.")
    plans = [
        plan_labels(name, by_corpus[name], analysed.result, margin, config.rules.alpha)
        for by_corpus in ratings.values()
        for name, analysed in analyse_corpora(config, by_corpus, complete=True).items()
    ]
    for plan in plans:
        explain_plan(plan)
    return plans
