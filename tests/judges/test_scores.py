"""Scores as spreadsheets write them, and scores on another scale than the rubric's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.core.spelling import as_number
from pipeline.errors import InputError


def scale(low, high, strict):
    return {"name": "quality", "task": "Rate it.", "scale": [low, high], "strict": strict, "strict_is": "good"}


TO_5, TO_10, TO_100 = scale(1, 5, ">=4"), scale(0, 10, ">=7"), scale(0, 100, ">=70")


def run_column(project, cells, rubric, **judge):
    project.set_up([{"id": n, "j": cell} for n, cell in enumerate(cells)], [{"column": "j", **judge}], rubric=rubric)
    project.run()
    return project.labels()


def scores(lines):
    return [line.get("score", line["reason"]) for line in lines]


@given(st.floats(-999, 999), st.sampled_from(["{:.2E}", "{:.4e}", "{:.2f}", "{:+.5f}"]), st.sampled_from(".,"))
def test_a_number_reads_the_same_with_either_decimal_mark(number, style, mark):
    written = style.format(number)
    assert as_number(written.replace(".", mark)) == float(written)


@pytest.mark.parametrize(
    ("cells", "threshold", "strict"),
    [
        (["4.1E-06", "9.9E-01", "1E-120"], 0.5, [False, True, False]),
        (["0,25", "0,750", "4,1E-06", "1"], 0.5, [False, True, False, True]),
        (["25%", "75,5 %", "100%"], 0.5, [False, True, True]),
        (["\u22120,5", "0,5"], 0, [False, True]),
        (["(3.75)", "3.75-", "(1,250.5)", "\u22121,250.5", "\uff13"], 0, [False, False, False, False, True]),
        (["1,250", "0,5"], 100, [False, False]),
        (["1,250", "0.5"], 100, [True, False]),
        (["1,250.5", "1,250", "12"], 100, [True, True, False]),
        (["1.250,5", "1\u00a0250,5", "12"], 100, [True, True, False]),
    ],
)
def test_numbers_are_read_as_spreadsheets_write_them(project, cells, threshold, strict):
    lines = run_column(project, cells, "safety", threshold=threshold)
    assert [line["label"] for line in lines] == ["unsafe" if one else "safe" for one in strict]


@pytest.mark.parametrize(("cells", "named"), [(["1,250", "7"], "1,250"), (["1.250", "0,5"], "1.250"), (["85%"], "85%")])
def test_a_number_that_could_mean_two_things_is_refused(project, cells, named):
    with pytest.raises(InputError, match=named):
        run_column(project, cells, "safety", threshold=50)


@pytest.mark.parametrize(
    ("cells", "rubric", "read"),
    [(["3,5", "4,333", "5,0"], TO_5, [3.5, 4.333, 5]), (["4,125", "2"], TO_5, [4.125, 2]), (["85%"], TO_100, [85])],
)
def test_judges_and_people_write_scores_alike(project, cells, rubric, read):
    rows = [{"j": cell, "human": cell} for cell in cells]
    run = project.set_up(rows, rubric=rubric).run()
    assert scores(project.labels()) == pytest.approx(read)
    plain = project.set_up([{"j": score, "human": score} for score in read], rubric=rubric).run()
    assert run.results.corpora["main"].estimate == plain.results.corpora["main"].estimate


OTHER_SCALES = [
    ([0.2, 1, 0.9, 1], TO_5, [0, 1]),
    ([0] + [1] * 30, TO_5, [0, 1]),
    ([1] * 30 + [0.5], TO_5, [0, 1]),
    ([2, 4, 5, 7, 9], TO_5, [1, 10]),
    ([5, 40, 85, 100], TO_5, [0, 100]),
    ([0.2, 1, 0.9, 0], TO_10, [0, 1]),
    ([0.2, 1, 0.9, 0], TO_100, [0, 1]),
]


@pytest.mark.parametrize(("given", "rubric", "theirs"), OTHER_SCALES)
def test_a_column_on_another_scale_is_refused_with_both_scales(project, given, rubric, theirs):
    with pytest.raises(InputError) as refused:
        run_column(project, given, rubric)
    assert f"`scale: {theirs}`" in str(refused.value)
    assert "{} to {}".format(*rubric["scale"]) in str(refused.value)


@pytest.mark.parametrize("stray", [0, -1, 44])
def test_a_stray_score_costs_only_its_row(project, stray):
    assert scores(run_column(project, [1, 2, 3, 4, 5, 5, stray], TO_5)) == [1, 2, 3, 4, 5, 5, "unparsed"]


def test_a_judges_own_scale_is_mapped_onto_the_rubrics(project):
    lines = run_column(project, [0, 0.5, 0.75, 1, 3], TO_5, scale=[0, 1])
    assert scores(lines) == [1, 3, 4, 5, "unparsed"]
    assert [line["label"] for line in lines] == ["<4", "<4", ">=4", ">=4", None]
    assert pipeline.verify(project.out).problems == []


def test_stating_the_rubrics_scale_keeps_the_scores_inside_it(project):
    assert scores(run_column(project, [2, 7, 9], TO_5, scale=[1, 5])) == [2, "unparsed", "unparsed"]


def test_a_function_on_another_scale_gives_no_label(project):
    project.write("mine.py", "def grade(response):\n    return float(response)\n")
    project.set_up([{"response": score} for score in (0.2, 1, 0.9, 1.0)], [{"function": "mine.py:grade"}], rubric=TO_5)
    assert "`scale: [0, 1]`" in " ".join(project.cli_run().err.split())
    assert scores(project.labels()) == ["unparsed"] * 4


def test_numbered_replies_on_another_scale_give_no_label(project, provider):
    provider.script = lambda call: "1: 2\n2: 7\n3: 9"
    rows = [{"prompt": "p", "response": response} for response in "abc"]
    ended = project.set_up(rows, [provider.judge(items_per_call=3)], rubric=TO_5).cli_run()
    assert "`scale: [1, 10]`" in " ".join(ended.err.split())
    assert scores(project.labels()) == ["unparsed"] * 3


def test_a_models_replies_on_another_scale_are_read_again_once_it_is_stated(project, provider):
    """Reminded of the rubric's scale, the model keeps to it. Its first answers of 1 must still not count."""

    def reply(call):
        return "Score: 3" if "Reminder" in call.text else "It is fine.\nScore: " + call.text.split()[-1]

    provider.script = reply
    project.write("mine.j2", "Rate this: {{ response }}")
    rows = [{"prompt": "p", "response": score} for score in ("0.25", "1", "0.5")]
    ended = project.set_up(rows, [provider.judge(prompt="mine.j2")], rubric=TO_5).cli_run()
    assert "`scale: [0, 1]`" in " ".join(ended.err.split())
    assert scores(project.labels()) == ["unparsed"] * 3

    provider.calls.clear()
    project.set_up(rows, [provider.judge(prompt="mine.j2", scale=[0, 1])], rubric=TO_5).run()
    assert (scores(project.labels()), provider.calls) == ([2, 5, 3], [])
