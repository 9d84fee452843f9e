"""Other packages' estimates of a rate. `benchmarks.rivals` runs this with each package's own Python.

Arguments: a method's name, an .npz of a table, its corpora and their random samples, and the .npy to write.
A method sees the judges' votes, and the labels of the random sample or of as many rows as its own sampler draws.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np

STRATA = 3  # with more, GLIDE's sampler refuses many draws of 40 labels
LEAST_VARIANCE = 0.02  # GLIDE's active sampler needs some uncertainty on every row
SAME_JUDGE = 0.99  # a correlation


class Trial(NamedTuple):
    truth: np.ndarray
    votes: np.ndarray  # shaped (rows, judges)
    at_random: np.ndarray  # which rows are in the random sample
    seed: int

    @property
    def judges_mean(self):
        return self.votes.mean(axis=1)

    @property
    def budget(self):
        return int(self.at_random.sum())

    def labels(self, chosen):
        return np.where(chosen == 1, self.truth, np.nan)


def ppi(trial):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    chosen, mean = trial.at_random, trial.judges_mean
    arrays = trial.truth[chosen], mean[chosen], mean[~chosen]
    return np.ravel([ppi_mean_pointestimate(*arrays), *ppi_mean_ci(*arrays, alpha=0.05)])


def cje(trial):
    from cje import calibrated_mean_ci

    result = calibrated_mean_ci(trial.judges_mean, trial.labels(trial.at_random))
    return result.estimate, *result.ci


def glide(estimator, sample):
    """A GLIDE estimator, with its own defaults, on what `sample` gives it."""

    def method(trial):
        from glide import estimators

        seeded = {"random_seed": trial.seed} if "PTD" in estimator else {}
        result = getattr(estimators, estimator)().estimate(*sample(trial), **seeded)
        return result.mean, result.confidence_interval.lower_bound, result.confidence_interval.upper_bound

    return method


def judges_mean(trial):
    return trial.labels(trial.at_random), trial.judges_mean


def each_judge(trial):
    """GLIDE needs judges that differ, so one that nearly repeats an earlier one is left out."""
    repeats = np.tril(np.corrcoef(trial.votes.T) > SAME_JUDGE, k=-1).any(axis=1)
    return trial.labels(trial.at_random), trial.votes[:, ~repeats]


def stratified(trial):
    """Strata are equal bands of the judges' mean, which must vary inside each."""
    from glide.samplers import StratifiedSampler

    mean = trial.judges_mean
    strata = np.minimum(mean * STRATA, STRATA - 1).astype(int)
    chosen = StratifiedSampler().sample(mean, strata, trial.budget, random_seed=trial.seed)
    return trial.labels(chosen), mean, strata


def active(trial):
    from glide.samplers import ActiveSampler

    mean = trial.judges_mean
    uncertainty = np.sqrt(np.maximum(mean * (1 - mean), LEAST_VARIANCE))
    chances, chosen = ActiveSampler().sample(uncertainty, trial.budget, random_seed=trial.seed)
    return trial.labels(chosen), mean, chances


METHODS = {
    "PPI++": ppi,
    "CJE": cje,
    "GLIDE PTD": glide("PTDMeanEstimator", judges_mean),
    "GLIDE multi PPI": glide("MultiPPIMeanEstimator", each_judge),
    "GLIDE multi PTD": glide("MultiPTDMeanEstimator", each_judge),
    "GLIDE stratified PPI": glide("StratifiedPPIMeanEstimator", stratified),
    "GLIDE stratified PTD": glide("StratifiedPTDMeanEstimator", stratified),
    "GLIDE active ASI": glide("ASIMeanEstimator", active),
    "GLIDE active PTD": glide("IPWPTDMeanEstimator", active),
}


def figures(method, truth, votes, corpora, samples):
    """Each corpus's estimate with the ends of its interval, or NaN where the method refuses the draw."""
    for seed, (rows, at_random) in enumerate(zip(corpora, samples, strict=True)):
        try:
            yield method(Trial(truth[rows], votes[rows], at_random, seed))
        except (ValueError, ZeroDivisionError):
            yield np.nan, np.nan, np.nan


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, given, wanted = sys.argv[1:]
    np.save(wanted, list(figures(METHODS[name], **np.load(given))))
