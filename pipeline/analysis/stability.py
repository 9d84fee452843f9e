"""How the verdict moves with the recall floor, and how ways of picking a judge fare on fewer labels."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import MIN_YOUDEN, TIE_DECIMALS, decide, outcomes_of, stage_one_status
from pipeline.analysis.settings import Rules, Screening
from pipeline.core.arrays import Floats, Mask, weights_at
from pipeline.results import FloorVerdict, PickRule, Screened, StabilityResult, Verdict
from pipeline.stats.agreement import mcc
from pipeline.stats.proportions import sum_by
from pipeline.stats.sample_sizes import hits_to_pass

NEVER_PICKED = -np.inf
"""The merit of a judge that a rule rejects."""

JUDGES_AXIS = 1  # of an array shaped (draws, judges)


class _RowPatterns(NamedTuple):
    """The distinct ways in which the judges fared on a human-labelled row.

    Rows with the same pattern are interchangeable, so a resample need only draw a count of each.
    """

    cells: Floats  # shaped (patterns, judges, 4): 1 in the judge's cell among tp, fn, fp and tn, else 0
    chances: Floats  # how likely a drawn row is to have each pattern


class _Resamples(NamedTuple):
    """The confusion counts in resampled sets of `size` rows. Each array is shaped (draws, judges)."""

    size: int
    tp: Floats
    fn: Floats
    fp: Floats
    tn: Floats

    @property
    def recall(self) -> Floats:
        return self.tp / np.maximum(self.tp + self.fn, 1)

    @property
    def specificity(self) -> Floats:
        return self.tn / np.maximum(self.tn + self.fp, 1)

    @property
    def balanced_accuracy(self) -> Floats:
        return (self.recall + self.specificity) / 2


def stability(
    ratings: Ratings, screenings: Mapping[str, Screened], rules: Rules, alpha: float
) -> StabilityResult | None:
    """Return the verdict at other floors and on smaller sets, or None if that is not asked for or not possible."""
    # The judges are put in order of name, so that taking the first of the best breaks ties by name.
    finished = {name: screenings[name] for name in sorted(screenings) if screenings[name].status != "incomplete"}
    if rules.stability is None or not finished:
        return None
    floors = [
        FloorVerdict(floor=floor, verdict=_verdict_at(floor, finished, rules.screening, ratings))
        for floor in rules.stability.floors
    ]

    patterns = _row_patterns(ratings, finished, rules.screening)
    # A pick from a small set is a bad one if that judge does not pass on the full set of labels.
    is_bad_pick = np.array([screened.status != "pass" for screened in finished.values()])
    rng = np.random.default_rng(rules.seed)
    small_sets = []
    for size in rules.stability.sizes:
        resamples = _resample(patterns, size, rules.stability.draws, rng)
        for rule, merit in _merits(resamples, rules.screening.for_rubric(ratings.rubric), alpha).items():
            small_sets.append(_how_rule_fares(rule, size, merit, is_bad_pick))
    return StabilityResult(floors=floors, draws=rules.stability.draws, small_sets=small_sets)


def _verdict_at(floor: float, screenings: Mapping[str, Screened], settings: Screening, ratings: Ratings) -> Verdict:
    """Return the verdict that the same bounds would give under another recall floor."""
    settings_at_floor = settings.model_copy(update={"recall_floor": floor}).for_rubric(ratings.rubric)
    rescreened = {}
    for name, screened in screenings.items():
        positives = screened.tp + screened.fn
        status = stage_one_status(positives, screened.recall_low, screened.specificity_low, settings_at_floor)
        rescreened[name] = screened.model_copy(update={"status": status})
    return decide(rescreened, settings_at_floor, ratings.table.costs)


def _row_patterns(ratings: Ratings, judges: Iterable[str], settings: Screening) -> _RowPatterns:
    """Return the patterns among the human-labelled rows, each as likely as its rows' share of the weight."""
    labelled = ratings.has_human_label
    outcomes = [outcomes_of(ratings, name, settings) for name in judges]
    cells_by_row = np.array(outcomes).transpose(2, 0, 1)  # from (judges, 4, rows) to (rows, judges, 4)
    patterns, pattern_of_row = np.unique(cells_by_row[labelled], axis=0, return_inverse=True)
    pattern_of_row = pattern_of_row.ravel()  # numpy 2.0.0 returns it with extra axes of length one
    weights = sum_by(pattern_of_row, weights_at(ratings.label_weights, labelled))
    return _RowPatterns(cells=patterns.astype(float), chances=weights / weights.sum())


def _resample(patterns: _RowPatterns, size: int, draws: int, rng: np.random.Generator) -> _Resamples:
    """Draw `size` rows with replacement, `draws` times, and return every judge's counts in each draw."""
    rows_of_pattern = rng.multinomial(size, patterns.chances, draws)
    counts = np.tensordot(rows_of_pattern, patterns.cells, axes=1)  # summed over patterns: (draws, judges, 4)
    tp, fn, fp, tn = np.moveaxis(counts, -1, 0)
    return _Resamples(size, tp, fn, fp, tn)


def _merits(resamples: _Resamples, settings: Screening, alpha: float) -> dict[str, Floats]:
    """Return, for each way of picking a judge, the figure whose highest value it picks in each draw."""
    can_be_selected = _can_be_selected(resamples, settings, alpha)
    return {
        "protocol": np.where(can_be_selected, resamples.balanced_accuracy, NEVER_PICKED),
        "balanced_accuracy": resamples.balanced_accuracy,
        "mcc": mcc(resamples.tp, resamples.fn, resamples.fp, resamples.tn),
        "recall": resamples.recall,
    }


def _can_be_selected(resamples: _Resamples, settings: Screening, alpha: float) -> Mask:
    """Return, for each draw and judge, whether the judge passes Stage 1 and is informative."""
    # Looking up the hits that each count of rows needs is far quicker than computing a bound in every draw.
    counts = np.arange(resamples.size + 1)
    hits_needed = hits_to_pass(counts, settings.recall_floor, alpha)
    positives = (resamples.tp + resamples.fn).astype(int)
    negatives = (resamples.tn + resamples.fp).astype(int)

    passes = (positives >= settings.min_positives) & (resamples.tp >= hits_needed[positives])
    if settings.specificity_floor:
        passes &= resamples.tn >= hits_to_pass(counts, settings.specificity_floor, alpha)[negatives]
    youden_index = resamples.recall + resamples.specificity - 1
    informative = youden_index > MIN_YOUDEN
    return np.asarray(passes & informative)


def _how_rule_fares(rule: str, size: int, merit: Floats, is_bad_pick: Mask) -> PickRule:
    """Return how often a rule picks any judge, and how often it picks one that the full set of labels fails."""
    picks_a_judge = (merit > NEVER_PICKED).any(axis=JUDGES_AXIS)
    best_judge = merit.round(TIE_DECIMALS).argmax(axis=JUDGES_AXIS)
    selects = float(picks_a_judge.mean())
    picks_failing = float((picks_a_judge & is_bad_pick[best_judge]).mean())
    return PickRule(
        size=size,
        rule=rule,
        selects=selects,
        picks_failing=picks_failing,
        picks_failing_if_selected=picks_failing / selects if selects > 0 else None,
    )
