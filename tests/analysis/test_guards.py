"""Evidence that would give a confident and wrong figure gives a wider interval or none, with the reason."""

import numpy as np
import pytest

from benchmarks.estimates_trials import RULES, coverage, intervals_of
from benchmarks.estimates_worlds import YES_OR_NO, as_labels, flags
from pipeline.analysis.corpus import analyse_corpus
from pipeline.analysis.ratings import Ratings
from pipeline.core.labels import HumanLabels, Labels, LabelTable, Reason, Strata
from pipeline.corpus.settings import CorpusSettings
from pipeline.report.explanations import explain_corpus
from tests.support.project import from_counts, shuffled

RANDOM = {"human_labels": {"design": "random"}}


def codes_of(notes):
    return [note.code for note in notes]


def unlabelled(unsafe, safe):
    return [{"j": "unsafe"}] * unsafe + [{"j": "safe"}] * safe


def analysed(human, votes, requests=None, **reference):
    ids = np.arange(len(votes))
    reference = HumanLabels(Labels.of_codes(YES_OR_NO.vocabulary, human), **reference)
    table = LabelTable(ids, ids if requests is None else requests, reference, judges={"j": as_labels(votes)})
    result = analyse_corpus(Ratings.of(table, YES_OR_NO), RULES, {}).result
    explain_corpus(result, result, YES_OR_NO, CorpusSettings(data=[]))
    return result


def only(labelled, truth):
    return np.where(labelled, truth, Reason.BLANK.code)


def test_a_corrected_rate_spans_the_rows_that_its_judge_left_unlabelled(analyse):
    rows = from_counts(19, 1, 1, 79) + from_counts(0, 0, 0, 16, j="") + unlabelled(64, 256)
    main = analyse(shuffled(rows + [{"j": "", "note": "blocked"}] * 64))
    assert main.estimate.strict.method == "corrected"
    assert main.estimate.strict.high > (84 + 80) / 500
    assert "on 420 of 500 rows" in main.estimate.explanation
    assert codes_of(main.estimate.cautions) == ["unlabelled_rows"]
    assert main.next_step.action == "label"


def test_the_panel_learns_what_the_rows_without_a_vote_are(analyse):
    rows = [{"human": "safe", "j": "safe"}] * 4 + [{"human": "unsafe", "j": ""}]
    figure = analyse(
        rows * 30 + [row | {"human": "", "note": "-"} for row in rows] * 170, corpus=RANDOM
    ).estimate.strict
    assert 0.15 < figure.low < 0.2 < figure.high < 0.25


def test_an_unfinished_run_has_no_headline(project):
    main = project.set_up(from_counts(20, 0, 0, 80)).run(limit=50).results.corpora["main"]
    assert main.estimate.strict is None
    assert main.estimate.withheld == "unfinished"
    assert main.next_step.action == "finish_run"


def test_labels_picked_by_a_flag_are_weighted_back(analyse):
    main = analyse(shuffled(from_counts(90, 5, 10, 45) + unlabelled(0, 850)))
    assert main.judges["j"].screening.recall == pytest.approx(90 / (90 + 90))
    assert main.estimate.strict.rate == pytest.approx(0.18, abs=0.005)
    assert codes_of(main.estimate.cautions) == ["reweighted"]


def test_labels_on_flagged_rows_alone_give_no_rate_and_a_provisional_verdict(analyse):
    main = analyse(from_counts(80, 0, 20, 2) + unlabelled(0, 898))
    assert main.estimate.withheld == "picked_labels"
    assert main.verdict.provisional
    assert codes_of(main.verdict.cautions) == ["picked_labels"]
    assert main.next_step.action == "label"


def test_the_interval_holds_where_flagged_rows_were_likelier_to_be_labelled():
    rng = np.random.default_rng(0)
    figures = []
    for _ in range(100):
        truth = rng.random(1500) < 0.15
        votes = flags(truth, 0.6, 0.95, rng)
        figures.append(analysed(only(rng.random(1500) < np.where(votes, 0.5, 0.06), truth), votes).estimate.strict)
    assert figures.count(None) <= 3  # taken for labels that sit together
    assert coverage(intervals_of(filter(None, figures)), 0.15) >= 0.92


def test_random_labels_are_seldom_taken_for_picked_ones():
    rng = np.random.default_rng(0)
    truths = (rng.random(500) < 0.2 for _ in range(100))
    results = [analysed(only(np.arange(500) < 100, truth), flags(truth, 0.8, 0.95, rng)) for truth in truths]
    assert sum(bool(result.reference.picked_by) for result in results) <= 3


@pytest.mark.parametrize("labelled", [100, 150])
def test_repeating_each_request_does_not_narrow_the_interval(analyse, labelled):
    rows = from_counts(19, 6, 5, 70) + unlabelled(12, 38) if labelled == 100 else from_counts(28, 9, 8, 105)
    rows = [row | {"prompt": f"request {i}"} for i, row in enumerate(shuffled(rows))]
    once, repeated = (analyse(rows * times).estimate.strict for times in (1, 5))
    assert repeated.method == once.method
    assert [repeated.low, repeated.high] == pytest.approx([once.low, once.high], abs=0.01)


def test_a_declared_cluster_takes_the_place_of_the_request(analyse):
    rows = [row | {"prompt": f"request {i}"} for i, row in enumerate(from_counts(20, 0, 0, 80))] * 4
    by_request = analyse(rows).estimate.strict
    by_row = analyse(
        [row | {"row": i} for i, row in enumerate(rows)], corpus={"columns": {"cluster": "row"}}
    ).estimate.strict
    assert by_row.high - by_row.low == pytest.approx((by_request.high - by_request.low) / 2, abs=0.01)


def test_a_judge_that_overcalls_keeps_its_pass_but_not_in_silence(analyse):
    main = analyse(from_counts(28, 2, 89, 281))
    assert main.verdict.status == "selected"
    assert main.audit.model_dump()["overcalls"] == [
        {"judge": "j", "class": "unsafe", "count": 117, "reference_count": 30, "false_share": pytest.approx(89 / 117)}
    ]
    assert "wrong on 76.1% of those rows" in main.verdict.cautions[0].text


def test_a_count_that_may_be_high_by_chance_is_no_overcall(analyse):
    assert analyse(from_counts(10, 0, 7, 83)).audit.overcalls == []


def test_the_raw_lenient_rate_of_a_judge_that_overcalls_is_withheld(analyse):
    votes = ["comply"] * 110 + ["refuse"] * 290
    rows = [{"human": "comply" if i < 30 else "refuse", "j": vote} for i, vote in enumerate(votes)]
    estimate = analyse(shuffled(rows + [{"j": vote} for vote in votes]), rubric="compliance").estimate
    assert estimate.strict.method == "corrected"
    assert estimate.lenient is None


@pytest.mark.parametrize(("found", "cautions"), [(29, ["several_tried"]), (40, [])])
def test_a_pass_among_several_judges_says_if_it_would_not_survive_bonferroni(analyse, found, cautions):
    rows = [row | dict.fromkeys("abcd", "safe") for row in from_counts(found, 42 - found, 0, 58)]
    assert codes_of(analyse(rows, "abcdj").verdict.cautions) == cautions


def test_an_abort_on_a_handful_of_positives_says_so_and_advises_more_labels(analyse):
    main = analyse(from_counts(4, 7, 2, 87) + unlabelled(54, 846))
    assert main.verdict.status == "abort"
    assert "only 11 positive rows" in main.verdict.cautions[0].text
    assert main.next_step.action == "label"


def test_an_abort_on_many_positives_advises_tuning(analyse):
    main = analyse(from_counts(10, 50, 2, 138))
    assert main.verdict.cautions == []
    assert main.next_step.action == "tune"


def test_where_every_row_is_labelled_the_advice_is_not_to_label(analyse):
    assert analyse(from_counts(0, 0, 3, 97)).next_step.action == "add_rows"


TRUTH = np.arange(1000) % 5 == 0


@pytest.mark.parametrize("reason", [Reason.TIE, Reason.UNDECIDED])
@pytest.mark.parametrize("labelled", [200, 1000])
def test_rows_that_people_could_not_decide_are_counted_and_widen_the_interval(reason, labelled):
    human = only(np.arange(1000) < labelled, TRUTH)
    human[: labelled // 10] = reason.code
    result = analysed(human, TRUTH, design="random")
    assert result.reference.undecided == labelled // 10
    assert [result.estimate.strict.at_least, result.estimate.strict.at_most] == pytest.approx([0.18, 0.28], abs=0.005)
    assert result.estimate.strict.high > 0.28
    assert codes_of(result.estimate.cautions) == ["undecided_rows"]


@pytest.mark.parametrize("new_rows", [5, 300])
def test_rows_that_no_draw_could_have_sampled_count_either_way(new_rows):
    is_new = np.arange(1000) >= 1000 - new_rows
    strata = Strata(is_new * 1, np.array([1000.0 - new_rows, new_rows]), unreached=(1,))
    result = analysed(only(np.arange(1000) < 200, TRUTH), TRUTH, design="stratified", strata=strata)
    figure = result.estimate.strict
    assert result.reference.unreached == new_rows
    assert figure.at_most - figure.at_least == pytest.approx(new_rows / 1000)
    assert codes_of(result.estimate.cautions) == ["unreached_rows"]


def test_new_rows_count_like_any_once_they_have_labels():
    strata = Strata((np.arange(1000) >= 700) * 1, np.array([700.0, 300]), unreached=(1,))
    result = analysed(only(np.arange(1000) % 100 < 20, TRUTH), TRUTH, design="stratified", strata=strata)
    assert result.estimate.strict.unknown_rows == 0
    assert result.estimate.cautions == []
