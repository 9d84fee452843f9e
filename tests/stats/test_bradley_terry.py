import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from pipeline.stats.bradley_terry import connected_sets, covariance, fit_strengths, leverages


@pytest.fixture
def battles():
    rng = np.random.default_rng(0)
    a = rng.integers(4, size=6000)
    b = (a + rng.integers(1, 4, size=6000)) % 4
    return a, b, 1.0 * (rng.random(6000) < expit(0.4 * (a - b)))


def design_matrix(a, b):
    return (np.eye(4)[a] - np.eye(4)[b])[:, 1:]  # the first model's strength is fixed at zero


def test_the_strengths_are_those_of_a_logistic_regression(battles):
    a, b, wins = battles
    expected = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-10).fit(design_matrix(a, b), wins).coef_[0]
    strengths = fit_strengths(a, b, wins, np.ones(len(a)), 4)
    assert strengths[1:] - strengths[0] == pytest.approx(expected, abs=1e-4)
    assert strengths.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("copies", [1, 3])
def test_the_covariance_is_the_inverse_information_and_copies_in_a_cluster_add_nothing(battles, copies):
    a, b, wins = battles
    strengths = fit_strengths(a, b, wins, np.ones(len(a)), 4)
    features, chances = design_matrix(a, b), expit(strengths[a] - strengths[b])
    expected = np.linalg.inv(features.T * (chances * (1 - chances)) @ features)

    a, b, wins, clusters = (np.tile(array, copies) for array in (a, b, wins, np.arange(len(a))))
    spread = covariance(a, b, wins, np.ones(len(a)), clusters, np.ones(len(a)), strengths)
    assert spread[1, 1] + spread[0, 0] - 2 * spread[0, 1] == pytest.approx(expected[0, 0], rel=0.05)


def test_a_model_that_never_lost_has_a_finite_strength():
    strengths = fit_strengths(np.zeros(20, int), np.ones(20, int), np.ones(20), np.ones(20), 2)
    assert 2 < strengths[0] < 10


def test_models_are_connected_through_others():
    assert connected_sets(np.array([0, 1, 3]), np.array([1, 2, 4]), 5).tolist() == [0, 0, 0, 1, 1]


def test_the_battles_of_a_seldom_seen_model_have_the_most_leverage():
    a, b = np.array([0] * 100 + [0] * 5), np.array([1] * 100 + [2] * 5)
    leverage = leverages(a, b, 3)
    assert leverage[-1] > 10 * leverage[0]
