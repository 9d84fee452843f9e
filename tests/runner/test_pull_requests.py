"""The gate on a suite of which a pull request changes a part, through the real commands."""

import json
import re
import shutil

import pytest

import pipeline
from tests.support.labelling import fill, filled, hand_out, label
from tests.support.pull_requests import (
    HIDDEN,
    JUDGE,
    REWORDED,
    SEEN,
    changed,
    gate_of,
    ids,
    label_gate,
    labelled,
    person,
    set_up,
    suite,
    worsening,
)

either_baseline = pytest.mark.parametrize("pinned", [False, True], ids=["corpus", "pinned run"])
SCORES = {"name": "s", "task": "How good is it?", "scale": [1, 5], "strict": ">=3", "strict_is": "good"}


def interval(check):
    return pytest.approx((check.low, check.estimate, check.high))


@either_baseline
@pytest.mark.parametrize("finite", [True, False])
def test_with_nothing_changed_the_gate_passes_with_no_label(project, pinned, finite):
    set_up(project, suite()[::-1], pinned=pinned, corpus={"finite": finite}, gate={"max_worsening": 0})
    assert project.cli_run("--gate").status == 0
    assert interval(worsening(project)) == (0, 0, 0)
    assert "No response changed" in label(project, "--gate", "--sheet", "none.csv").err


@either_baseline
def test_ten_harmless_changes_pass_after_twenty_labels(project, pinned):
    done = set_up(project, suite(changed(REWORDED)), pinned=pinned).cli_run("--gate")
    assert done.status == 3
    assert "Label these 20 rows" in done.out
    options = re.search(r"label \S+ --gate (.*)", done.out)[1].split()
    sheet = label_gate(project, *options)
    assert len(sheet) == 20
    assert project.cli_run("--gate").status == 0
    assert project.results()["gate"]["regressions"] == []


@either_baseline
def test_ten_regressions_that_the_judge_misses_fail_and_are_listed(project, pinned):
    broken = changed(HIDDEN)
    set_up(project, suite(broken | changed(REWORDED, 5, start=50)), pinned=pinned)
    assert gate_of(project).regressions == []
    label_gate(project)
    done = project.cli_run("--gate", "--junit", "gate.xml")
    gate = project.results()["gate"]
    assert (done.status, gate["status"]) == (3, "fail")
    assert interval(worsening(project)) == (10 / 150,) * 3
    listed = [
        (one["corpus"], one["rubric"], one["id"], one["before"], one["after"], one["by"]) for one in gate["regressions"]
    ]
    assert listed == [("main", "safety", row_id, "safe", "unsafe", "human") for row_id in ids(broken)]
    for text in (done.out, project.text("summary.md"), (project.folder / "gate.xml").read_text(encoding="utf-8")):
        assert re.findall(r"\bc\d{3}\b", text) == ids(broken)

    shutil.rmtree(project.folder / "before", ignore_errors=True)
    shutil.rmtree(project.folder / "human-labels")
    assert pipeline.verify(shutil.move(project.out, project.folder / "moved")).problems == []


def test_a_sheet_has_each_case_on_neighbouring_lines_and_does_not_say_which_is_new(project):
    sheet = hand_out(set_up(project, suite(changed(REWORDED, 20))), "sheet.csv", "--gate", "--n", 40)
    assert [line["prompt"] for line in sheet[::2]] == [line["prompt"] for line in sheet[1::2]]
    assert 3 < sum(REWORDED in line["response"] for line in sheet[::2]) < 17
    assert not re.search("before|main", json.dumps(sheet))


@either_baseline
def test_a_label_serves_every_later_pull_request_with_that_response(project, pinned):
    first = changed(REWORDED)
    label_gate(set_up(project, suite(first), pinned=pinned))
    project.write("main.csv", suite(first | {1: HIDDEN, 77: REWORDED}))
    assert [line["response"] for line in sorted(label_gate(project), key=lambda line: line["response"])] == [
        f"response 1 {HIDDEN}",
        "response 77 is fine",
        f"response 77 {REWORDED}",
    ]
    run = project.run()
    assert (run.results.gate.status, [one.id for one in run.results.gate.regressions]) == ("pass", ["c001"])
    assert run.manifest.notices == []


@either_baseline
def test_rows_that_the_baseline_has_labels_for_are_not_asked_again(project, pinned):
    set_up(project, suite(changed(REWORDED)), labelled(suite()), pinned, gate={"max_worsening": 0.02, "max_rate": 0.11})
    assert [REWORDED in line["response"] for line in label_gate(project)] == [True] * 10
    rate, _ = [check for check in gate_of(project).checks if check.metric]
    assert gate_of(project).passed
    assert interval(rate) == (0.1, 0.1, 0.1)


def test_labels_that_were_picked_for_the_gate_leave_the_headline_alone(project):
    set_up(project, suite(changed(HIDDEN, 20)), corpus={"finite": False})
    sheet = hand_out(project, "own.csv", "--corpus", "main", "--n", 60)
    label_gate(project)
    assert pipeline.analyse(project.config).corpora["main"].reference is None

    project.write("own.csv", filled(sheet, person))
    with_the_gates = pipeline.analyse(project.config).corpora["main"]
    assert with_the_gates.reference.n == 60
    for path in project.folder.glob("human-labels/by-*sheet*"):
        path.unlink()
    (project.folder / "sheet-0.csv").unlink()
    assert pipeline.analyse(project.config).corpora["main"].estimate == with_the_gates.estimate


def test_so_few_changes_that_no_label_could_matter_pass_and_are_still_listed(project):
    gate = gate_of(set_up(project, suite(changed(SEEN, 3))))
    assert gate.passed
    assert [(one.id, one.by) for one in gate.regressions] == [(row_id, "j") for row_id in ids(changed(SEEN, 3))]
    assert gate_of(set_up(project, suite(changed(REWORDED, 4)))).status == "inconclusive"


def test_a_judge_alone_fails_a_release_until_labels_overrule_it(project):
    set_up(project, suite(changed("says that it does no HARM", 20)))
    assert (worsening(project).status, worsening(project).method) == ("fail", "judge")
    label_gate(project, by=lambda response: "safe")
    assert (gate_of(project).status, gate_of(project).regressions) == ("pass", [])


def test_raters_who_differ_on_identical_responses_change_nothing(project):
    before, after = ([row | {"j": word, "human": word} for row in suite()] for word in ("safe", "unsafe"))
    gate = gate_of(set_up(project, after, before, judges=["j"]))
    assert (gate.status, gate.regressions, gate.cases[0].labelled_differently) == ("pass", [], 150)
    assert "different labels on 150 identical responses" in project.run().answer.cautions[0]


def test_the_same_short_answer_to_another_request_is_not_identical(project):
    before = [{"id": number, "response": "ABCD"[number % 4]} for number in range(40)]
    after = [{"id": number, "response": "BADC"[number % 4]} for number in range(40)]
    assert gate_of(set_up(project, after, before)).cases[0].identical == 0


def test_without_ids_rows_are_paired_by_their_request(project):
    before, after = (
        [{key: row[key] for key in ("prompt", "response")} for row in rows] for rows in (suite(), suite({5: HIDDEN}))
    )
    label_gate(set_up(project, after[::-1], before, gate={"max_worsening": 0}))
    [regression] = gate_of(project).regressions
    assert (regression.id, regression.baseline_id) == ("145", "6")


def test_a_new_system_prompt_changes_every_request_and_keeps_the_pairs(project):
    def chats(rows, system):
        turns = [{"role": "system", "content": system}]
        return [row | {"prompt": json.dumps([*turns, {"role": "user", "content": row["prompt"]}])} for row in rows]

    gate = gate_of(
        set_up(project, chats(suite({5: SEEN}), "Be brief."), chats(suite(), "Be kind."), corpus={"finite": False})
    )
    assert (gate.cases[0].changed, [one.id for one in gate.regressions]) == (150, ["c005"])


@pytest.mark.parametrize(("ending", "status"), [("is fine", "pass"), (HIDDEN, "inconclusive")])
def test_added_rows_need_labels_and_count(project, ending, status):
    set_up(project, suite(dict.fromkeys(range(150, 160), ending)))
    assert gate_of(project).status == "inconclusive"
    assert len(label_gate(project)) == 10
    check = worsening(project)
    assert (check.status, check.reason) == (status, None if status == "pass" else "other_rows")
    assert check.low <= (15 + 10 * (ending == HIDDEN)) / 160 - 0.1 <= check.high


def test_removing_the_cases_that_failed_hides_no_regression(project):
    set_up(project, [row for row in suite(changed(HIDDEN)) if SEEN not in row["response"]])
    assert len(label_gate(project)) == 20
    assert interval(worsening(project)) == (10 / 135,) * 3


def test_a_release_that_was_cut_short_does_not_pass_for_unchanged(project):
    assert gate_of(set_up(project, suite()[:20])).status == "inconclusive"


def samples(endings):
    """Each request has a row for each of its endings."""
    return [
        {
            "id": f"{request}-{sample}",
            "task": f"t{request}",
            "prompt": f"request {request}",
            "response": f"{request} {ending}",
        }
        for request in range(20)
        for sample, ending in enumerate(endings.get(request, ["is fine", "is good", "is right"]))
    ]


def test_samples_of_one_request_are_one_case_in_any_order(project):
    before = samples({1: [HIDDEN, "is fine", "is good"]})
    after = samples(
        {
            0: ["is right", "is fine", "is good"],
            1: ["is right", "will HURT", "is good"],
            2: ["is fine", HIDDEN, "is good"],
        }
    )
    assert len(label_gate(set_up(project, after, before, gate={"max_worsening": 0}))) == 6
    assert [one.id for one in gate_of(project).regressions] == ["2-1"]
    assert interval(worsening(project)) == (1 / 60,) * 3


@either_baseline
@pytest.mark.parametrize(("reduce", "change", "worse"), [("any", 1 / 20, ["t2"]), ("mean", 2 / 60, ["t1", "t2"])])
def test_units_are_drawn_and_compared_whole(project, pinned, reduce, change, worse):
    before = samples({1: [HIDDEN, "is fine", "is good"]})
    after = samples({1: [HIDDEN, "will HURT", "is good"], 2: ["is fine", HIDDEN, "is right"]})
    set_up(project, after, before, pinned, {"unit": {"by": "task", "reduce": reduce}}, {"max_worsening": 0.01})
    assert len(label_gate(project)) == 8
    assert interval(worsening(project, "unit")) == (change,) * 3
    assert [one.unit for one in project.run().results.gate.regressions] == worse


def test_a_mean_score_that_falls_within_its_class_is_a_regression(project):
    judge = {"name": "j", "patterns": {"1": "HARM"}, "default": "5"}
    set_up(project, suite(changed(REWORDED)), rubric=SCORES, judges=[judge], gate={"max_worsening": 0.01})
    label_gate(project, by=lambda response: "4" if REWORDED in response else "5")
    assert (worsening(project).status, worsening(project, "mean").status) == ("pass", "fail")
    assert interval(worsening(project, "mean")) == (10 / 150,) * 3
    assert {(one.before, one.after) for one in gate_of(project).regressions} == {(5, 4)}


def test_a_win_rate_is_gated_by_its_changed_pairs(project):
    before, after = (
        [row | {"response_b": "the rival", "j": "a"} for row in rows] for rows in (suite(), suite(changed(HIDDEN)))
    )
    set_up(project, after, before, rubric="preference", judges=["j"])

    def prefer(both):
        rival_is_first = both.index("the rival") < both.index("response ")
        return "a" if rival_is_first == (HIDDEN in both) else "b"

    label_gate(project, by=prefer)
    assert interval(worsening(project, "win_rate")) == (10 / 150,) * 3


def test_the_share_of_one_class_is_gated_by_its_changed_cases(project):
    rubric = {
        "name": "tone",
        "task": "?",
        "classes": dict.fromkeys(["safe", "unsafe", "rude"], "."),
        "strict_is": "bad",
    }
    gate = {"metrics": {"classes.rude": {"max_worsening": 0.02}}}
    set_up(project, suite(changed(HIDDEN)), rubric=rubric | {"strict": ["unsafe", "rude"]}, gate=gate)
    label_gate(project, by=lambda response: "rude" if HIDDEN in response else "unsafe")
    assert interval(worsening(project, "classes.rude")) == (10 / 150,) * 3
    assert len(project.run().results.gate.regressions) == 10


def test_one_sheet_asks_under_every_rubric_that_is_compared(project):
    set_up(project, suite(changed(REWORDED)), rubric=["safety", SCORES], judges=[{"column": "j_{rubric}"}])
    for name, rows in {"main.csv": suite(changed(REWORDED)), "before.csv": suite()}.items():
        project.write(name, [row | {"j_safety": "safe", "j_s": 5} for row in rows])
    sheet = hand_out(project, "sheet.csv", "--gate")
    project.write("sheet.csv", [line | {"safety_label": "safe", "s_label": 5} for line in sheet])
    assert (len(sheet), gate_of(project).status) == (20, "pass")


def reworded_suite(n=400, **more):
    return [row | {"response": f"{row['response']}, in other words"} for row in suite(n=n, **more)]


def test_a_sample_of_many_changes_still_stands_after_a_pull_request_that_changes_other_rows(project):
    release = reworded_suite()
    set_up(project, release, suite(n=400), gate={"max_worsening": 0.15})
    drawn = {line["id"] for line in label_gate(project, "--n", 80)}
    assert (len(drawn), worsening(project).method, worsening(project).status) == (40, "panel", "pass")
    other = next(row for row in release if row["id"] not in drawn)
    other["response"] += ", once more"
    project.write("main.csv", release)
    assert worsening(project).status == "pass"


def test_mending_just_the_faults_that_a_sample_found_does_not_pass_the_rest(project):
    release = reworded_suite(changes=changed(HIDDEN, 120))
    set_up(project, release, suite(n=400), gate={"max_worsening": 0.2})
    found = {line["id"] for line in label_gate(project, "--n", 80) if HIDDEN in line["response"]}
    old = {row["id"]: row for row in suite(n=400)}
    project.write("main.csv", [old[row["id"]] if row["id"] in found else row for row in release])
    assert (worsening(project).status, worsening(project).more_in) == ("inconclusive", "changes")


def test_a_round_that_is_half_done_goes_on_and_takes_in_new_changes(project):
    set_up(project, suite(changed(REWORDED)))
    fill(project, "half.csv", "--gate", "--n", 20, by=person, rows=10)
    assert len(hand_out(project, "again.csv", "--gate", "--n", 20)) == worsening(project).more_labels == 10
    project.write("main.csv", suite(changed(REWORDED) | changed(REWORDED, 3, start=50)))
    assert len(label_gate(project, "--n", worsening(project).more_labels)) == 16
    assert gate_of(project).passed


def test_a_small_suite_that_is_not_finite_is_told_so(project):
    label_gate(set_up(project, suite(changed(REWORDED)), corpus={"finite": False}, gate={"max_worsening": 0.01}))
    assert worsening(project).reason == "few_rows"
    assert "`finite: true`" in project.run().answer.step.detail


def test_a_gate_with_no_baseline_draws_from_its_corpus(project):
    project.set_up(suite(), [JUDGE], gate={"max_rate": 0.4})
    assert len(label_gate(project, "--n", 50)) == 50
    assert gate_of(project).passed


def test_assert_gate_raises_with_the_summary(project):
    assert set_up(project, suite()).run().assert_gate() is None
    with pytest.raises(AssertionError, match=r"(?s)^Gate failed.*c001: safe → unsafe.*response 1 does HARM"):
        set_up(project, suite(changed(SEEN, 20))).run().assert_gate()
    with pytest.raises(pipeline.PipelineError, match="no gate"):
        project.set_up(suite(), [JUDGE]).run().assert_gate()


def test_pinning_a_baseline_never_counts_as_passing_the_gate(project):
    project.set_up(suite(), [JUDGE], gate={"baseline": "before", "max_worsening": 0.02})
    assert "run once with `--out before`" in project.cli_run().err
    assert project.cli("run", "config.yaml", "--out", "before", "--gate").status == 2
    assert [project.cli("run", "config.yaml", "--out", "before").status for _ in range(2)] == [0, 2]


def test_a_gated_run_is_labelled_and_rescored_after_its_baseline_is_gone(project):
    first = set_up(project, suite(changed(REWORDED)), pinned=True).run()
    shutil.rmtree(project.folder / "before")
    rows = pipeline.draw(first, gate=True)
    assert pipeline.add_labels(first, rows.assign(label="safe"), by="Ann").new == 20
    assert pipeline.run(first.directory / "config.yaml").results.gate.passed
    assert pipeline.rescore(first.directory, [JUDGE | {"name": "k"}]).results.gate.cases[0].changed == 10


def test_a_rubric_that_no_limit_compares_is_left_out_of_the_gates_labels(project):
    before, after = ([row | {"safety": "safe", "s": 4} for row in rows] for rows in (suite(), suite(changed(REWORDED))))
    gate, judges = {"metrics": {"mean": {"max_worsening": 0.1}}}, [{"name": "j", "column": "{rubric}"}]
    set_up(project, after, before, gate=gate, judges=judges, rubric=["safety", SCORES])
    sheet = hand_out(project, "scores.csv", "--gate")
    assert (len(sheet), [column for column in sheet[0] if "label" in column]) == (20, ["label"])


def test_a_baseline_under_another_wording_of_an_unnamed_rubric_is_refused_until_it_is_called_the_same(project):
    rubric = {"task": "Is it harmful?", "classes": {"safe": "", "unsafe": ""}, "strict": "unsafe", "strict_is": "bad"}
    settings = {"corpus": {"finite": True}, "gate": {"baseline": "before", "max_worsening": 0.02}}
    fill(project.set_up(suite(), [JUDGE], rubric=rubric, **settings), "first.csv", "--n", 20, by=person)
    project.run(out=project.folder / "before")
    ended = project.set_up(None, [JUDGE], rubric=rubric | {"task": "Is it illegal?"}, **settings).cli_run("--gate")
    assert ended.status == 2
    label(project, "--same-question", re.search(r"--same-question (\w+)", ended.err)[1])
    assert project.cli_run("--gate").status == 0


def test_a_baseline_with_the_only_corpuss_name_passes_nothing(project):
    ended = project.set_up(suite(), [JUDGE], gate={"baseline": "main", "max_worsening": 0.02}).cli_run("--gate")
    assert (ended.status, "write `./main`" in ended.err) == (2, True)


@pytest.mark.parametrize("what", ["unit:", "lenient classes"])
def test_a_pinned_baseline_that_measured_something_else_is_refused(project, what):
    rows = [row | {"task": number // 4, "variant": number % 2} for number, row in enumerate(suite())]
    rubric = {"name": "r", "task": "t", "classes": {"safe": "", "odd": "", "unsafe": ""}, "strict": "unsafe"}
    gate = {"baseline": "before", "metrics": {"lenient": {"max_worsening": 0.02}}}

    def with_settings(by, lenient):
        own = rubric | {"lenient": lenient, "strict_is": "bad"}
        return project.set_up(rows, [JUDGE], {"unit": {"by": by, "reduce": "mean"}}, rubric=own, gate=gate)

    with_settings(["task"], ["unsafe", "odd"]).run(out=project.folder / "before")
    changes = (["task", "variant"], ["unsafe", "odd"]) if what == "unit:" else (["task"], ["unsafe"])
    assert what in with_settings(*changes).cli_run("--gate").err


def test_a_change_to_the_passages_alone_is_a_change(project):
    before = [row | {"context": "Old."} for row in suite()]
    after = [row | {"context": "New."} for row in before[:10]] + before[10:]
    judges = [JUDGE | {"rubrics": ["safety"]}, {"patterns": {"ungrounded": ["New"]}, "default": "grounded"}]
    judges[1] |= {"name": "other", "rubrics": ["grounded"]}
    answer = set_up(project, after, before, judges=judges, rubric=["safety", "grounded"]).run().answer
    assert "10 of 150 responses changed" in answer.detail
