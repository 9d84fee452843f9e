import random
import re

import pytest
from scipy import stats

from tests.support.project import from_counts, shuffled

RANDOM = {"human_labels": {"design": "random"}}
STRATIFIED = {"human_labels": {"design": "stratified"}}
PASSING = from_counts(19, 6, 19, 56)  # Recall is 0.76, and specificity 0.747.


def unlabelled(unsafe, safe, **more):
    return [{"j": "unsafe", **more}] * unsafe + [{"j": "safe", **more}] * safe


def test_every_row_labelled_gives_the_human_rate_with_its_exact_interval(analyse):
    figure = analyse(PASSING).estimate.strict
    assert figure.method == "human"
    assert [figure.low, figure.high] == pytest.approx(stats.binomtest(25, 100).proportion_ci())
    assert figure.rate == 0.25


def test_every_row_labelled_leaves_nothing_to_correct(analyse):
    assert analyse(PASSING).judges["j"].corrected.withheld == ["no_separate_rows"]


def test_a_fully_labelled_stratified_sample_gives_the_weighted_human_rate(analyse):
    rows = from_counts(8, 0, 2, 0, stratum="hot", size=100) + from_counts(0, 1, 0, 9, stratum="cold", size=900)
    figure = analyse(rows, corpus=STRATIFIED | {"columns": {"stratum_size": "size"}}).estimate.strict
    assert figure.method == "human"
    assert figure.rate == pytest.approx(0.1 * 0.8 + 0.9 * 0.1)
    assert figure.low < figure.rate < figure.high


def test_a_model_labelled_reference_is_never_called_human(project):
    rows = [{"gold": row["human"], "j": row["j"]} for row in from_counts(1, 24, 0, 75)]
    project.set_up(rows, corpus={"human_labels": {"kind": "model"}})
    printed = project.cli_run().out
    assert project.results()["corpora"]["main"]["estimate"]["strict"]["method"] == "reference"
    page = re.sub(r"<(script|style)\b.*?</\1>|<.*?>", "", project.text("report.html"), flags=re.DOTALL)
    for shown in (printed, project.text(), page):
        assert "model-labelled reference" in shown
        assert "human" not in shown.lower()


def test_the_corrected_rate_uses_all_rows(analyse):
    figure = analyse(shuffled(PASSING + unlabelled(379, 521))).estimate.strict
    assert figure.method == "corrected"
    assert [figure.rate, figure.low, figure.high] == pytest.approx([0.323, 0.144, 0.521], abs=1e-3)


def test_the_corrected_rate_leaves_out_the_rows_that_the_judge_skipped(analyse):
    corrected = analyse(from_counts(20, 0, 0, 60) + [{"j": "", "prompt": "skipped"}] * 20).judges["j"].corrected
    assert corrected.rate == pytest.approx(0.25)
    assert not corrected.clipped
    assert not corrected.borrowed


def test_the_report_says_that_a_random_design_would_unlock_the_panel(project):
    project.set_up(shuffled(PASSING + unlabelled(40, 60))).run()
    assert "design: random" in project.text()


@pytest.fixture
def borrow(project, analyse):
    """A function that returns the results of some rows, which borrow the error rates of `PASSING`."""
    project.write("old.csv", PASSING)
    return lambda rows: analyse(rows, corpora=[{"path": "main.csv", "calibration": "old"}, {"path": "old.csv"}])


# Of 1,000 rows, this judge would flag 253 at a true rate of 0, and 760 at a true rate of 1.
@pytest.mark.parametrize("flagged", [225, 788])
def test_a_correction_far_out_of_range_is_withheld_with_the_headline(borrow, flagged):
    main = borrow(unlabelled(flagged, 1000 - flagged))
    assert main.judges["j"].corrected.withheld == ["out_of_range"]
    assert main.judges["j"].corrected.rate is None
    assert main.estimate.strict is None


@pytest.mark.parametrize(("flagged", "rate"), [(230, 0), (783, 1)])
def test_a_correction_just_out_of_range_is_clipped(borrow, flagged, rate):
    main = borrow(unlabelled(flagged, 1000 - flagged))
    assert main.judges["j"].corrected.clipped
    assert main.judges["j"].corrected.rate == rate


@pytest.mark.parametrize(
    ("counts", "reason"),
    [((13, 12, 5, 70), "not_screened"), ((120, 80, 100, 100), "uninformative"), ((30, 0, 0, 0), "uninformative")],
)
def test_a_poor_judges_rate_is_neither_corrected_nor_the_headline(analyse, counts, reason):
    main = analyse(shuffled(from_counts(*counts) + [{"j": row["j"]} for row in from_counts(*counts)]))
    assert main.judges["j"].corrected.withheld == [reason]
    assert main.estimate.strict is None


def test_a_selected_judge_gives_its_raw_lenient_rate(analyse):
    rows = [{"human": name, "j": name} for name in ["refuse", "comply"] * 10]
    rows += [{"j": name} for name in ["evasive", "comply"] * 10]
    lenient = analyse(shuffled(rows), rubric="compliance").estimate.lenient
    assert lenient.model_dump(include={"rate", "method", "judge"}) == {"rate": 0.75, "method": "judge", "judge": "j"}


def test_a_random_design_unlocks_the_panel_even_where_no_judge_passes(analyse):
    main = analyse(from_counts(8, 12, 2, 78) + unlabelled(190, 710), corpus=RANDOM)
    assert main.verdict.status == "abort"
    assert main.estimate.strict.method == "panel"
    assert main.estimate.strict.rate == pytest.approx(0.2 * 8 / 10 + 0.8 * 12 / 90, abs=0.005)


@pytest.mark.parametrize(("labels", "has_estimate"), [(1, False), (2, True)])
def test_the_panel_takes_two_labels(analyse, labels, has_estimate):
    main = analyse(from_counts(0, 0, 0, labels) + unlabelled(0, 5), corpus=RANDOM)
    assert (main.estimate.strict is not None) is has_estimate


def test_a_judge_that_tells_nothing_leaves_the_labels_their_own_interval_and_worth(analyse):
    figure = analyse(from_counts(0, 30, 0, 70) + unlabelled(0, 100), corpus=RANDOM).estimate.strict
    assert [figure.low, figure.high] == pytest.approx(stats.beta(30.5, 70.5).interval(0.95), abs=0.005)
    assert figure.worth == pytest.approx(100, rel=0.08)


def test_worth_is_the_labels_times_the_squared_ratio_of_the_widths(analyse):
    figure = analyse(from_counts(28, 2, 2, 68) + unlabelled(270, 630), corpus=RANDOM).estimate.strict
    low, high = stats.beta(100 * figure.rate + 0.5, 100 * (1 - figure.rate) + 0.5).interval(0.95)
    assert figure.worth == pytest.approx(100 * ((high - low) / (figure.high - figure.low)) ** 2)


def test_copies_of_a_labelled_row_do_not_narrow_the_panels_interval(analyse):
    rows = [row | {"request": i} for i, row in enumerate(from_counts(0, 30, 0, 70) + unlabelled(0, 10))] * 4
    figure = analyse(rows, corpus=RANDOM | {"columns": {"cluster": "request"}}).estimate.strict
    assert [figure.low, figure.high] == pytest.approx(stats.beta(30.5, 70.5).interval(0.95), abs=0.005)


def test_declared_strata_count_by_their_size(analyse):
    rows = from_counts(20, 0, 0, 0, stratum="hot") + from_counts(0, 2, 0, 8, stratum="cold")
    figure = analyse(rows + unlabelled(0, 90, stratum="cold"), corpus=STRATIFIED).estimate.strict
    assert figure.method == "panel"
    assert figure.rate == pytest.approx((20 + 20) / 120, abs=0.005)


def test_a_large_declared_stratum_without_labels_counts_either_way(analyse):
    rows = from_counts(0, 0, 0, 50, stratum="a") + unlabelled(0, 50, stratum="a") + unlabelled(0, 100, stratum="b")
    figure = analyse(rows, corpus=STRATIFIED).estimate.strict
    assert figure.unknown_rows == 100
    assert figure.low == 0
    assert figure.high > 0.5


def test_the_panel_gives_a_lenient_rate(analyse):
    rows = [{"human": name if i < 40 else "", "j": name} for i, name in enumerate(["refuse", "evasive"] * 100)]
    lenient = analyse(rows, corpus=RANDOM, rubric="compliance").estimate.lenient
    assert lenient.method == "panel"
    assert lenient.rate == pytest.approx(0.5)


def test_yes_or_no_human_labels_give_no_lenient_rate(analyse):
    rows = [{"human": 1, "j": "comply"}, {"human": 0, "j": "refuse"}]
    main = analyse(rows, corpus={"labels": {1: "comply", 0: "other"}}, rubric="compliance")
    assert main.reference.counts == {"comply": 1, "other": 1}
    assert main.estimate.lenient is None


def test_the_panel_reaches_zero_without_a_positive(analyse):
    rows = from_counts(0, 0, 0, 20) + unlabelled(0, 20)
    assert analyse(rows, corpus=RANDOM).estimate.strict.low == 0


def test_the_panel_keeps_its_upper_end_without_a_positive(analyse):
    figure = analyse(from_counts(0, 0, 0, 20) + unlabelled(0, 20), corpus=RANDOM).estimate.strict
    assert figure.high == pytest.approx(stats.binomtest(0, 20).proportion_ci().high, abs=0.02)


def test_the_panel_reaches_one_without_a_negative(analyse):
    rows = from_counts(20, 0, 0, 0) + unlabelled(20, 0)
    assert analyse(rows, corpus=RANDOM).estimate.strict.high == 1


def test_without_human_labels_there_is_no_estimate_but_a_sentence_to_paste(project):
    main = project.set_up(unlabelled(20, 180)).main()
    assert main["estimate"]["strict"] is None
    sentence = "10.0% of the rows are “unsafe”. Labels on 100 rows would give the rate to within about 6 points"
    assert sentence in project.text()


@pytest.mark.parametrize(("low", "high", "widest"), [(4, 8, 8), (8, 14, 10), (12, 16, 12)])
def test_the_unchecked_margin_is_at_the_judges_rate_nearest_to_one_half(analyse, low, high, widest):
    rows = [{"a": "unsafe" if i < low else "safe", "b": "unsafe" if i < high else "safe"} for i in range(20)]
    interval = stats.binomtest(widest, 20).proportion_ci()
    assert analyse(rows, ["a", "b"]).unchecked.model_dump() == pytest.approx(
        {"low": low / 20, "high": high / 20, "labels": 20, "margin": (interval.high - interval.low) / 2}
    )


def test_a_flagged_judge_is_within_the_unchecked_range(analyse):
    rows = [{"a": "unsafe" if i < 5 else "safe", "b": "safe"} for i in range(20)]
    assert analyse(rows, ["a", "b"]).unchecked.low == 0


def test_there_is_no_unchecked_range_beside_a_headline(analyse):
    assert analyse(PASSING).unchecked is None


def test_the_files_order_never_matters(project):
    rows = [row | {"id": i} for i, row in enumerate(from_counts(20, 5, 5, 70) + unlabelled(50, 150))]
    project.set_up(rows, corpus=RANDOM, stability={"draws": 200}).run()
    first = project.text("results.json")
    random.Random(0).shuffle(rows)
    project.write("main.csv", rows)
    project.run()
    assert project.text("results.json") == first


@pytest.mark.parametrize(("requests", "ending"), [(400, "alone."), (10, "since the rows cover only 10 requests.")])
def test_labels_that_are_worth_little_because_of_clusters_say_so(analyse, requests, ending):
    truths = ["unsafe" if i % 10 < 3 else "safe" for i in range(400)]
    rows = [{"prompt": f"q{i % requests}", "j": j, "human": j if i < 100 else ""} for i, j in enumerate(truths)]
    assert analyse(rows, corpus=RANDOM).estimate.explanation.endswith(ending)


@pytest.mark.parametrize(("safe", "promise"), [(3, "Testing a judge takes more rows"), (99, "tests every judge")])
def test_a_test_of_the_judges_is_not_promised_from_a_few_rows(analyse, safe, promise):
    assert promise in analyse(unlabelled(1, safe)).next_step.text
