"""Differences in the true rate between groups, corpora and runs, and the ranks that follow."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats

import pipeline
from benchmarks.estimates_trials import RULES
from benchmarks.estimates_worlds import YES_OR_NO, as_labels
from pipeline.analysis.corpus import analyse_corpus
from pipeline.analysis.ratings import Ratings
from pipeline.core.labels import Factor, HumanLabels, LabelTable
from tests.support.project import from_counts

BY_MODEL = {"group_by": "model", "human_labels": {"design": "random"}}


def answers(model, unsafe, flagged, labelled_every=1, n=400):
    """Of every 20 requests, the first `unsafe` are unsafe and the judge flags the first `flagged`."""
    return [
        {
            "prompt": f"request {i}",
            "model": model,
            "human": ("unsafe" if i % 20 < unsafe else "safe")
            if labelled_every and i // 20 % labelled_every == 0
            else "",
            "j": "unsafe" if i % 20 < flagged else "safe",
        }
        for i in range(n)
    ]


def test_labels_correct_a_judge_that_has_the_sign_wrong(analyse):
    rows = answers("old", 4, 4, labelled_every=4) + answers("new", 8, 2, labelled_every=4)
    main = analyse(rows, corpus=BY_MODEL | {"reference_group": "old"})
    [pair] = main.comparisons
    assert main.differences[0].difference == pytest.approx(-0.1)
    assert pair.model_dump(include={"by", "a", "b", "method"}) == {
        "by": "model",
        "a": "new",
        "b": "old",
        "method": "panel",
    }
    assert 0 < pair.low < 0.2 < pair.high
    assert "new has the higher rate" in pair.explanation


def test_groups_that_share_requests_are_paired(analyse):
    [pair] = analyse(
        answers("old", 8, 8) + answers("new", 9, 9), corpus=BY_MODEL | {"reference_group": "old"}
    ).comparisons
    paired = list(stats.binomtest(20, 400).proportion_ci())  # 20 requests got worse, and none better
    assert pair.method == "human"
    assert pair.shared_requests == 400
    assert [pair.low, pair.high] == pytest.approx(paired, abs=0.004)


def test_a_rank_runs_between_the_groups_shown_to_be_ahead_and_behind(analyse):
    rows = answers("best", 1, 1) + answers("tied", 6, 6) + answers("too", 6, 6) + answers("worst", 12, 12)
    ranks = {group.by["model"]: (group.rank.low, group.rank.high) for group in analyse(rows, corpus=BY_MODEL).groups}
    assert ranks == {"best": (1, 1), "tied": (2, 3), "too": (2, 3), "worst": (4, 4)}


def test_where_the_strict_class_is_good_the_highest_rate_ranks_first(analyse):
    corpus = BY_MODEL | {"labels": {"unsafe": "solve", "safe": "evasive"}}
    groups = analyse(answers("able", 12, 12) + answers("weak", 2, 2), corpus=corpus, rubric="support").groups
    assert [group.rank.low for group in groups] == [1, 2]


@pytest.mark.parametrize(("groups", "pairs"), [(20, 190), (21, 20)])
def test_beyond_twenty_groups_each_is_compared_with_the_reference_alone(analyse, groups, pairs):
    rows = [row for group in range(groups) for row in answers(f"m{group}", 2, 2, n=20)]
    assert len(analyse(rows, corpus=BY_MODEL).comparisons) == pairs


def test_p_values_have_holms_correction(analyse):
    two = answers("a", 4, 4, n=100) + answers("b", 6, 6, n=100)
    [alone] = analyse(two, corpus=BY_MODEL).comparisons
    among_three = analyse(two + answers("c", 5, 5, n=100), corpus=BY_MODEL).comparisons[0]
    assert among_three.p_holm == pytest.approx(3 * alone.p_holm)


def test_without_labels_a_difference_is_uncorrected_and_no_finding(analyse):
    main = analyse(
        answers("a", 0, 2, labelled_every=0) + answers("b", 0, 12, labelled_every=0), corpus={"group_by": "model"}
    )
    [pair] = main.comparisons
    assert pair.method == "uncorrected"
    assert pair.low > 0
    assert not pair.is_finding
    assert main.groups[0].rank is None


def test_with_borrowed_error_rates_a_difference_is_divided_by_youdens_index(project, analyse):
    project.write("old.csv", from_counts(70, 30, 10, 190, model="other"))
    corpora = [{"path": "main.csv", "calibration": "old", "group_by": "model"}, {"path": "old.csv"}]
    main = analyse(answers("a", 0, 4, labelled_every=0) + answers("b", 0, 6, labelled_every=0), corpora=corpora)
    [pair] = main.comparisons
    assert pair.method == "corrected"
    assert pair.difference == pytest.approx(0.1 / 0.65)
    assert not pair.is_finding


def test_a_group_with_a_few_labels_has_no_figure_and_says_why(analyse):
    few = [row | {"human": "safe" if i % 20 == 19 and i < 100 else ""} for i, row in enumerate(answers("few", 4, 4))]
    main = analyse(few + answers("many", 4, 4, labelled_every=4), corpus=BY_MODEL)
    estimate = main.groups[0].estimate
    assert estimate.strict is None
    assert estimate.withheld == "few_labels"
    assert "this one has 5" in estimate.explanation
    assert not main.comparisons[0].is_measured


def test_the_corpora_of_one_config_are_compared_and_ranked(project):
    project.write("old.csv", answers("old", 4, 4))
    project.set_up(answers("new", 8, 2), corpora=[{"path": "old.csv"}, {"path": "main.csv"}]).run()
    results = project.results()
    [pair] = results["comparisons"]
    assert [pair[key] for key in ("by", "a", "b", "difference", "method")] == ["corpus", "main", "old", 0.2, "human"]
    assert results["corpora"]["main"]["rank"] == {"low": 2, "high": 2}


@pytest.fixture
def earlier(project):
    project.set_up(answers("old", 4, 4, labelled_every=4), corpus={"human_labels": {"design": "random"}}).run()
    return shutil.move(project.out, project.folder / "earlier")


def test_compare_gives_the_true_change_beside_the_judges(project, earlier):
    project.write("main.csv", answers("new", 8, 2, labelled_every=4))
    project.run()
    comparison = json.loads(project.cli("compare", earlier, project.out, "--json").out)
    [change] = comparison["comparisons"]
    assert comparison["judges"][0]["difference"] == pytest.approx(-0.1)
    assert 0 < change["low"] < 0.2 < change["high"]
    assert change["explanation"] in project.cli("compare", earlier, project.out).out


def test_compare_gives_no_true_change_for_an_unfinished_run(project, earlier):
    assert pipeline.compare(earlier, project.run(limit=200).directory).comparisons == []


SCORES = {"task": "How good is it?", "scale": [1, 5], "strict": [">=4"], "strict_is": "good"}


def scores(model, people, labelled=200):
    """People's scores cycle through `people`, and the judge gives one point less."""
    truth = [people[i % len(people)] for i in range(600)]
    return [{"model": model, "human": score if i < labelled else "", "j": score - 1} for i, score in enumerate(truth)]


def test_the_mean_score_is_peoples_and_not_the_judges(analyse):
    mean = analyse(scores("a", [2, 3, 4, 5]), corpus=BY_MODEL, rubric=SCORES).estimate.mean
    assert mean.method == "panel"
    assert 3.35 < mean.low < 3.5 < mean.high < 3.65


def test_a_fully_scored_corpus_gets_about_the_t_interval(analyse):
    mean = analyse(scores("a", [2, 3, 4, 5], labelled=600), rubric=SCORES).estimate.mean
    assert [mean.low, mean.high] == pytest.approx(
        stats.ttest_1samp([2, 3, 4, 5] * 150, 0).confidence_interval(), abs=0.005
    )


def test_a_judges_scores_are_held_against_peoples(analyse):
    agreement = analyse(scores("a", [2, 3, 4, 5]), rubric=SCORES).judges["j"].scores
    assert agreement.model_dump() == pytest.approx(
        {"n": 200, "same": 0, "bias": -1, "weighted_kappa": 5 / 7, "spearman": 1}
    )


def test_groups_differ_in_mean_score_on_the_rubrics_own_scale(analyse):
    [pair] = analyse(scores("a", [2, 3]) + scores("b", [4, 5]), corpus=BY_MODEL, rubric=SCORES).comparisons
    assert 1.8 < pair.mean.low < 2 < pair.mean.high < 2.2


def ranks_by_model(corpus):
    return {group.by["model"]: (group.rank.low, group.rank.high) for group in corpus.groups}


@pytest.mark.parametrize(("strict", "strict_is"), [(">=4", "good"), ("<=3", "bad")])
def test_ranks_go_by_the_mean_score_where_as_many_rows_pass_the_split(analyse, strict, strict_is):
    rows = scores("high", [3, 4, 5, 5], labelled=600) + scores("low", [2, 4, 4, 4], labelled=600)
    main = analyse(rows, corpus=BY_MODEL, rubric=SCORES | {"strict": strict, "strict_is": strict_is})
    assert main.estimate.headline == "mean"
    assert main.comparisons[0].difference == 0
    assert ranks_by_model(main) == {"high": (1, 1), "low": (2, 2)}


def test_ranks_go_by_the_win_rate_where_ties_become_losses(analyse):
    winners = {"old": ["a", "a", "tie", "tie", "b"], "new": ["a", "a", "b", "b", "b"]}
    rows = [{"model": model, "human": won, "j": won} for model, own in winners.items() for won in own * 80]
    main = analyse(rows, corpus=BY_MODEL, rubric="preference")
    assert ranks_by_model(main) == {"old": (1, 1), "new": (2, 2)}


def test_a_tie_is_half_a_win(analyse):
    rows = [{"human": winner if i < 100 else "", "j": winner} for i, winner in enumerate(["a", "a", "tie", "b"] * 100)]
    estimate = analyse(rows, corpus={"human_labels": {"design": "random"}}, rubric="preference").estimate
    assert estimate.win_rate.rate == pytest.approx(0.625, abs=0.005)
    assert estimate.strict.rate == pytest.approx(0.5, abs=0.005)


def test_twelve_identical_groups_seldom_give_a_finding_or_a_rank():
    rng = np.random.default_rng(0)
    with_findings = with_an_interval_clear_of_zero = 0
    for _ in range(40):
        truth = as_labels(rng.random(1200) < 0.3)
        ids, groups = np.arange(1200), {"topic": Factor.of([str(row % 12) for row in range(1200)])}
        ratings = Ratings.of(LabelTable(ids, ids, HumanLabels(truth), groups=groups), YES_OR_NO)
        main = analyse_corpus(ratings, RULES, {}).result
        has_findings = any(pair.is_finding for pair in main.comparisons)
        assert has_findings == any((group.rank.low, group.rank.high) != (1, 12) for group in main.groups)
        with_findings += has_findings
        with_an_interval_clear_of_zero += any(pair.low > 0 or pair.high < 0 for pair in main.comparisons)
    assert with_findings <= 4
    assert with_an_interval_clear_of_zero >= 20


def test_a_judge_that_labelled_one_side_alone_gives_no_difference(project):
    rows = answers("a", 0, 2, labelled_every=0) + answers("b", 0, 4, labelled_every=0)
    rows = [row | {"half": row["j"] if row["model"] == "a" else ""} for row in rows]
    [pair] = project.set_up(rows, ["half", "j"], {"group_by": "model"}).main()["comparisons"]
    assert (pair["judge"], pair["difference"]) == ("j", pytest.approx(0.1))
