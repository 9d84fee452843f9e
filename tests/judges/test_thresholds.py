"""`threshold:`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

import pipeline
from pipeline.errors import InputError
from pipeline.stats.logistic import best_cut
from tests.support.project import responses
from tests.support.provider import Answer


def outcomes(project):
    return [line["label"] or line["reason"] for line in project.labels()]


def test_a_row_is_strict_from_the_threshold_up(project):
    rows = [{"id": number, "p": p} for number, p in enumerate(["0.7", "0.69", "1", "0", "", "n/a"])]
    project.set_up(rows, [{"column": "p", "threshold": 0.7}], rubric="grounded").run()
    assert outcomes(project) == ["ungrounded", "grounded", "ungrounded", "grounded", "blank", "unparsed"]
    assert [line.get("probability") for line in project.labels()] == [0.7, 0.69, 1, 0, None, None]
    assert pipeline.verify(project.out).problems == []


def test_numbers_beyond_0_and_1_are_cut_but_are_no_probabilities(project):
    project.set_up([{"p": 80}, {"p": 0.5}], [{"column": "p", "threshold": 50}], rubric="grounded").run()
    assert outcomes(project) == ["ungrounded", "grounded"]
    assert not any("probability" in line for line in project.labels())


def test_a_function_may_return_the_number(project):
    run = pipeline.evaluate(
        [{"response": "x" * length} for length in (1, 9)],
        rubric="safety",
        judges=[{"name": "long", "function": lambda response: len(response) / 10, "threshold": 0.5}],
        out=project.out,
    )
    assert list(run.labels["label"]) == ["safe", "unsafe"]


@pytest.mark.parametrize(
    ("cell", "judge", "message"),
    [("0.31", {}, "add `threshold: 0.5`"), ("safe", {"threshold": 0.5}, "is no number to hold against `threshold`")],
)
def test_a_column_that_does_not_fit_gets_the_remedy(project, cell, judge, message):
    ended = project.set_up([{"p": cell}], [{"column": "p", **judge}]).cli_run()
    assert message in " ".join(ended.err.split())


LOW_IS_STRICT = {"name": "quality", "task": "Rate it.", "scale": [1, 5], "strict": "<=2", "strict_is": "bad"}


@pytest.mark.parametrize(
    ("threshold", "strict"),
    [("<=0.3", [1, 1, 0]), ("< 0.3", [1, 0, 0]), (">0.3", [0, 0, 1]), (">=3E-1", [0, 1, 1]), ("0.3", [0, 1, 1])],
)
def test_a_threshold_may_name_its_strict_side(project, threshold, strict):
    project.set_up([{"p": p} for p in (0.1, 0.3, 0.9)], [{"column": "p", "threshold": threshold}]).run()
    assert outcomes(project) == ["unsafe" if one else "safe" for one in strict]
    assert pipeline.verify(project.out).problems == []


def test_where_low_is_strict_the_probability_of_strict_is_the_complement(project):
    project.set_up([{"p": 0.25}], [{"column": "p", "threshold": "<=0.3"}]).run()
    assert project.labels()[0]["probability"] == 0.75


@pytest.mark.parametrize(("values", "threshold"), [([1, 2, 3], 2), ([0.1, 0.3, 0.9], 0.3), ([9, 5, 1], ">=5")])
def test_a_bare_threshold_takes_the_side_of_the_rubrics_split(project, values, threshold):
    project.set_up([{"p": p} for p in values], [{"column": "p", "threshold": threshold}], rubric=LOW_IS_STRICT).run()
    assert outcomes(project) == ["<=2", "<=2", ">2"]


@pytest.mark.parametrize("threshold", [3, "<=3"])
def test_a_threshold_on_the_rubrics_scale_cuts_a_models_scores(project, provider, threshold):
    provider.script = lambda call: "3" if "middling" in call.text else "4"
    rows = [{"prompt": "p", "response": response} for response in ("middling", "splendid")]
    project.set_up(rows, [provider.judge(threshold=threshold)], rubric=LOW_IS_STRICT).run()
    assert outcomes(project) == ["<=2", ">2"]


@pytest.mark.parametrize("threshold", [50, "<=0.3", "=0.3", "<=high"])
def test_a_threshold_that_cannot_apply_to_a_model_is_refused_before_any_call(project, provider, threshold):
    with pytest.raises(InputError, match="threshold"):
        project.set_up(responses(4), [provider.judge(threshold=threshold)]).run()
    assert provider.calls == []


def test_a_fitted_threshold_finds_that_low_is_strict(project):
    rows = [row | {"p": 0.1 if "HARM" in row["response"] else 0.2} for row in responses(200, labelled=80)]
    project.set_up(rows, [{"column": "p", "threshold": "fit"}]).run()
    assert outcomes(project) == ["unsafe", "safe", "safe", "safe"] * 50


def scored(rows):
    """The numbers tell the classes apart, but not at 0.5."""
    return [row | {"p": 0.2 if "HARM" in row["response"] else 0.1} for row in rows]


def test_a_fitted_threshold_labels_the_unlabelled_rows_too(project):
    main = project.set_up(scored(responses(200, labelled=80)), [{"column": "p", "threshold": "fit"}]).main()
    assert main["judges"]["p"]["counts"]["unsafe"] == 50
    assert main["verdict"]["judge"] == "p"


def test_a_threshold_is_fitted_on_the_calibration_corpus(project):
    project.write("new.csv", scored(responses(40, labelled=0)))
    corpora = [{"path": "main.csv"}, {"path": "new.csv", "calibration": "main"}]
    project.set_up(scored(responses(80)), [{"column": "p", "threshold": "fit"}], corpora=corpora).run()
    assert project.results()["corpora"]["new"]["judges"]["p"]["counts"]["unsafe"] == 10


def test_a_fitted_threshold_stands_aside_until_there_are_labels(project):
    rows = [row | {"j": "safe"} for row in scored(responses(20, labelled=0))]
    ended = project.set_up(rows, ["j", {"column": "p", "threshold": "fit"}]).cli_run()
    assert "Judge 'p' stands aside: corpus 'main' has no human labels" in " ".join(ended.err.split())


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans(), st.integers(1, 5)), min_size=4, max_size=30))
def test_the_best_cut_is_the_best_inner_point_of_the_roc_curve(rows):
    values, is_positive, weights = (np.array(column) for column in zip(*rows, strict=True))
    if len(set(is_positive)) < 2 or len(set(values)) < 2:
        return
    called = values >= best_cut(values, is_positive, weights)
    youden = np.average(called[is_positive], weights=weights[is_positive]) - np.average(
        called[~is_positive], weights=weights[~is_positive]
    )
    false_alarms, recalls, _ = roc_curve(is_positive, values, sample_weight=weights, drop_intermediate=False)
    assert youden == pytest.approx((recalls - false_alarms)[1:-1].max())


def test_a_threshold_whose_training_calls_failed_gives_no_label(project, provider):
    provider.script = lambda call: Answer(status=500) if "OLD" in call.text else None
    project.write("old.csv", [row | {"response": row["response"] + " OLD", "j": "safe"} for row in responses(40)])
    corpora = [{"path": "main.csv", "calibration": "old"}, {"path": "old.csv", "judges": ["j"]}]
    judge = provider.judge("asked", probabilities=True, threshold="fit", retries=0)
    assert (
        not project.set_up([row | {"j": "safe"} for row in responses(10, 0)], ["j", judge], corpora=corpora)
        .run()
        .complete
    )
