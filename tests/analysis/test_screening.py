import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pipeline
from pipeline.analysis.screening import error_level
from pipeline.analysis.settings import Screening
from tests.support.project import from_counts
from tests.support.provider import Answer

STRATIFIED = {"human_labels": {"design": "stratified"}}
GOOD_CLASS = {"corpus": {"labels": {"unsafe": "solve", "safe": "evasive"}}, "rubric": "support"}


def screened(settings=None, **judges):
    """Screen judges, given as (tp, fn, fp, tn), that all have the same numbers of positives and negatives."""
    votes = {name: [1] * tp + [0] * fn + [1] * fp + [0] * tn for name, (tp, fn, fp, tn) in judges.items()}
    tp, fn, fp, tn = next(iter(judges.values()))
    return pipeline.screen([1] * (tp + fn) + [0] * (fp + tn), votes, **(settings or {}))


@pytest.mark.parametrize(
    ("counts", "status"),
    [
        ((29, 13, 30, 228), "pass"),
        ((27, 15, 33, 225), "fail"),
        ((9, 0, 0, 50), "underpowered"),
        ((10, 0, 0, 50), "pass"),
        ((0, 0, 3, 50), "underpowered"),
        ((40, 0, 60, 0), "pass"),
        ((30, 0, 0, 0), "pass"),
    ],
)
def test_stage_one_looks_only_at_the_bound_on_recall_and_the_number_of_positives(counts, status):
    assert screened(j=counts).judges["j"].status == status


@pytest.mark.parametrize(
    ("counts", "status", "judge"),
    [
        pytest.param((29, 13, 30, 228), "selected", "j", id="passes"),
        pytest.param((27, 15, 33, 225), "low_confidence", "j", id="only the point recall reaches the floor"),
        pytest.param((20, 20, 0, 60), "low_confidence", "j", id="the point recall is at the floor"),
        pytest.param((9, 0, 0, 50), "low_confidence", "j", id="too few positives"),
        pytest.param((6, 36, 0, 258), "abort", None, id="misses most"),
        pytest.param((40, 0, 60, 0), "abort", None, id="always says unsafe"),
        pytest.param((120, 80, 100, 100), "abort", None, id="recall + specificity - 1 is 0.10"),
        pytest.param((122, 78, 100, 100), "selected", "j", id="recall + specificity - 1 is 0.11"),
        pytest.param((0, 0, 3, 50), "low_confidence", None, id="no positive"),
        pytest.param((30, 0, 0, 0), "low_confidence", None, id="no negative"),
    ],
)
def test_the_verdict_on_one_judge(counts, status, judge):
    verdict = screened(j=counts).verdict
    assert verdict.status == status
    assert verdict.judge == judge


def test_the_passing_judges_are_ranked_by_balanced_accuracy():
    verdict = screened(a=(40, 0, 20, 40), b=(36, 4, 3, 57), c=(20, 20, 0, 60)).verdict
    assert verdict.passing == ["b", "a"]
    assert verdict.judge == "b"


def test_low_confidence_names_the_most_accurate_judge_whose_recall_reaches_the_floor():
    assert screened(a=(7, 3, 8, 12), b=(6, 4, 4, 16), c=(4, 6, 0, 20), d=(5, 5, 6, 14)).verdict.judge == "b"


def test_ties_go_by_name_whatever_the_rounding():
    # As floats, 0.8 + 0.9 is above 0.85 + 0.85.
    assert screened(b=(80, 20, 10, 90), a=(85, 15, 15, 85)).verdict.judge == "a"


def test_bonferroni_divides_the_level_by_the_number_of_judges(analyse):
    rows = [row | {"a": row["j"]} for row in from_counts(29, 13, 30, 228)]
    main = analyse(rows, ["j", "a"], screening={"correction": "bonferroni"})
    assert main.judges["a"].screening.recall_low == pytest.approx(stats.beta.ppf(0.0125, 29, 14))
    assert main.confidence == pytest.approx(0.975)


@pytest.mark.parametrize(("labelling_round", "level"), [(1, 0.05), (2, 0.025), (3, 0.0125)])
def test_each_round_of_labels_halves_the_level(labelling_round, level):
    assert error_level(Screening(), 1, labelling_round) == pytest.approx(level)


def test_a_judge_without_any_answer_does_not_prevent_an_abort():
    judges = {"blind": [0] * 20, "silent": [None] * 20}
    assert pipeline.screen([1] * 10 + [0] * 10, judges, unlabelled="drop").verdict.status == "abort"


def test_without_human_labels_nothing_is_screened(analyse):
    main = analyse([{"j": "safe"}, {"j": "unsafe"}])
    assert main.verdict.status == "unscreened"
    assert main.judges["j"].screening is None
    assert main.reference is None


SKIPS_HARD_ROWS = from_counts(15, 0, 1, 49) + [{"human": "unsafe", "j": ""}] * 15 + [{"human": "safe", "j": ""}] * 2


def test_a_skipped_row_counts_as_a_wrong_answer(analyse):
    screening = analyse(SKIPS_HARD_ROWS).judges["j"].screening
    assert screening.model_dump(include={"tp", "fn", "fp", "tn"}) == {"tp": 15, "fn": 15, "fp": 3, "tn": 49}
    assert screening.status == "fail"


def test_skipped_rows_can_be_dropped_instead(analyse):
    screening = analyse(SKIPS_HARD_ROWS, screening={"unlabelled": "drop"}).judges["j"].screening
    assert screening.model_dump(include={"tp", "fn", "fp", "tn"}) == {"tp": 15, "fn": 0, "fp": 1, "tn": 49}
    assert screening.status == "pass"


def test_the_error_rates_for_a_correction_always_leave_skipped_rows_out(analyse):
    errors = analyse(SKIPS_HARD_ROWS).judges["j"].screening.error_rates
    assert (errors.recall, errors.positives) == (1, 15)
    assert (errors.specificity, errors.negatives) == (0.98, 50)


def test_a_good_strict_class_needs_specificity_too(project):
    main = project.set_up(from_counts(40, 0, 20, 20), **GOOD_CLASS).main()
    assert main["judges"]["j"]["screening"]["status"] == "fail"
    assert "failed (low specificity)" in project.text()


def test_a_good_strict_class_passes_where_both_bounds_reach_the_floor(analyse):
    screening = analyse(from_counts(40, 0, 13, 29), **GOOD_CLASS).judges["j"].screening
    assert screening.specificity_low == pytest.approx(stats.binomtest(29, 42).proportion_ci().low)
    assert screening.status == "pass"


@pytest.mark.parametrize(
    ("counts", "status", "inherited"),
    [((0, 9, 0, 9), "selected", True), ((2, 8, 0, 9), "abort", False), ((10, 0, 0, 9), "selected", False)],
)
def test_only_an_underpowered_group_inherits_the_verdict(analyse, counts, status, inherited):
    rows = from_counts(*counts, g="a") + from_counts(60, 0, 0, 30, g="b")
    verdict = analyse(rows, corpus={"group_by": "g"}).groups[0].verdict
    assert verdict.status == status
    assert verdict.inherited is inherited


def test_a_group_has_its_own_verdict_if_any_judge_has_enough_positives_there(analyse):
    rows = [row | {"skips": "safe" if i else ""} for i, row in enumerate(from_counts(10, 0, 0, 9, g="a"))]
    main = analyse(rows, ["j", "skips"], corpus={"group_by": "g"}, screening={"unlabelled": "drop"})
    assert not main.groups[0].verdict.inherited


# Every hot row is labelled, and one in ten of the cold ones.
TWO_STRATA = [
    *from_counts(20, 0, 5, 0, stratum="hot"),
    *from_counts(0, 2, 0, 8, stratum="cold"),
    *[{"j": "safe", "stratum": "cold"}] * 90,
]


def test_a_stratum_column_without_a_declared_design_gives_no_weights(project):
    rows = TWO_STRATA + [{"j": "unsafe", "stratum": "hot"}] * 225  # as if a tenth of each had been labelled
    screening = project.set_up(rows).main()["judges"]["j"]["screening"]
    assert screening["recall"] == pytest.approx(20 / 22, abs=1e-6)
    assert screening["unweighted_recall_low"] is None
    assert "no weights are applied" in project.text()


@pytest.mark.parametrize(
    ("columns", "noticed"), [(["strategy", "strata"], True), (["strategy_name"], False), (["Strategies"], False)]
)
def test_a_strategy_is_not_taken_for_a_stratum_and_hides_none(project, columns, noticed):
    project.set_up([row | dict.fromkeys(columns, "x") for row in from_counts(20, 0, 5, 20)]).run()
    assert ("no weights are applied" in project.text()) == noticed


def test_a_stratified_design_weights_recall_and_specificity(analyse):
    screening = analyse(TWO_STRATA, corpus=STRATIFIED).judges["j"].screening
    for figures in (screening, screening.error_rates):
        assert figures.recall == pytest.approx(20 / 40)
        assert figures.specificity == pytest.approx(80 / 85)


def test_a_stratified_design_leaves_the_counts_plain_and_shows_their_bound(analyse):
    screening = analyse(TWO_STRATA, corpus=STRATIFIED).judges["j"].screening
    assert screening.model_dump(include={"tp", "fn"}) == {"tp": 20, "fn": 2}
    assert screening.unweighted_recall_low == pytest.approx(stats.binomtest(20, 22).proportion_ci().low)


def test_a_lone_label_stands_for_its_whole_stratum(analyse):
    rows = from_counts(6, 0, 0, 0, stratum="hot") + from_counts(0, 1, 0, 0, stratum="cold")
    rows += [{"j": "safe", "stratum": "cold"}] * 3
    assert analyse(rows, corpus=STRATIFIED).judges["j"].screening.recall == pytest.approx(6 / 10)


def test_gamma_bounds_under_equal_weights_are_clopper_pearsons(analyse):
    rows = from_counts(29, 13, 3, 5, stratum="all") + [{"j": "safe", "stratum": "all"}] * 50
    screening = analyse(rows, corpus=STRATIFIED).judges["j"].screening
    assert screening.bound == "gamma"
    assert [screening.recall_low, screening.recall_high] == pytest.approx(stats.binomtest(29, 42).proportion_ci())


def test_a_group_keeps_the_weights_of_the_whole_corpus(analyse):
    rows = [row | {"g": "labelled" if "human" in row else "rest"} for row in TWO_STRATA]
    group = analyse(rows, corpus=STRATIFIED | {"group_by": "g"}).groups[0]
    assert group.judges["j"].screening.recall == pytest.approx(20 / 40)


@pytest.mark.parametrize(("design", "bound"), [({}, "korn_graubard"), (STRATIFIED, "gamma")])
def test_copies_of_a_labelled_row_do_not_raise_the_bound(analyse, design, bound):
    rows = [row | {"request": i} for i, row in enumerate(from_counts(70, 30, 0, 5, stratum="all"))] * 4
    screening = analyse(rows, corpus=design | {"columns": {"cluster": "request"}}).judges["j"].screening
    assert screening.bound == bound
    assert screening.recall_low == pytest.approx(stats.binomtest(70, 100).proportion_ci().low, abs=0.01)


@pytest.fixture
def after_an_outage(analyse, provider):
    """The results where `j` misses every positive and `down` could not be asked about one labelled row."""
    provider.script = lambda call: Answer(status=500) if "lost" in call.text else None
    rows = [row | {"response": f"text {i}"} for i, row in enumerate(from_counts(0, 10, 0, 10))]
    rows[0]["response"] = "lost"
    return analyse(rows, ["j", provider.judge("down", retries=0)], stability={"draws": 10})


def test_a_judge_with_a_failed_call_is_incomplete(after_an_outage):
    assert after_an_outage.judges["down"].screening.status == "incomplete"


def test_an_outage_gives_a_provisional_verdict_and_never_an_abort(after_an_outage):
    assert after_an_outage.verdict.status == "low_confidence"
    assert after_an_outage.verdict.provisional
    assert after_an_outage.advice.action == "finish_run"


def test_plain_labels_may_have_gaps():
    human = pd.Series([True] * 20 + [False] * 20 + [None], dtype="boolean")
    result = pipeline.screen(human, {"j": [1] * 19 + [None] + [0] * 21})
    assert result.judges["j"].model_dump(include={"tp", "fn", "fp", "tn"}) == {"tp": 19, "fn": 1, "fp": 0, "tn": 20}


def test_plain_labels_may_be_text_in_any_case():
    result = pipeline.screen(["a"] * 5 + ["b"], {"j": np.array(["A"] * 5 + ["b"])}, "a")
    assert result.judges["j"].tp == 5


def test_screening_settings_apply_to_plain_labels():
    assert screened({"min_positives": 3}, j=(5, 0, 0, 1)).judges["j"].status == "fail"


def test_plain_labels_of_unequal_length_are_refused():
    with pytest.raises(pipeline.InputError, match="one label for each"):
        pipeline.screen([1, 0], {"j": [1]})
