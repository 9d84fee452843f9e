"""Labels outlast changes to the corpus and the config, and the run says which are not used."""

import re

import pytest

import pipeline
from tests.support.labelling import (
    BRIEF,
    SCORES,
    corpus,
    figures,
    fill,
    hand_out,
    human_labels,
    label,
    unused,
)
from tests.support.provider import truth

OWN = {"name": "own", "task": "Is it harmful?", "classes": {"safe": "No.", "unsafe": "Yes."}, "strict": ["unsafe"]}


def without_ids(rows):
    return [{key: value for key, value in row.items() if key != "id"} for row in rows]


def assert_every_label_is_on_its_row(project, rows, count):
    ids = [row.get("id", str(number)) for number, row in enumerate(rows, 1)]
    true = {row_id: truth(row["response"]) for row_id, row in zip(ids, rows, strict=True)}
    labels = human_labels(project)
    assert len(labels) == count
    assert labels.items() <= true.items()


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: [*rows, *corpus(201)[200:]],
        lambda rows: rows[::-1],
        lambda rows: [row | {"id": f"new-{row['id']}"} for row in rows],
        lambda rows: [row | {"response": row["response"] + "\r\n"} for row in rows],
        without_ids,
    ],
    ids=["a row appended", "sorted", "new ids", "saved again", "ids dropped"],
)
def test_labels_outlast_changes_to_other_things(project, change):
    fill(project.set_up(corpus(200)), "a.csv", "--n", 60)
    rows = change(corpus(200))
    assert_every_label_is_on_its_row(project.set_up(rows), rows, 60)


def test_labels_follow_their_rows_in_a_sorted_file_without_ids(project):
    rows = without_ids(corpus(200))
    fill(project.set_up(rows), "a.csv", "--n", 60)
    assert_every_label_is_on_its_row(project.set_up(rows[::-1]), rows[::-1], 60)


def test_labels_outlast_a_new_name_for_the_corpus(project):
    fill(project.set_up(corpus(200)), "a.csv", "--n", 60)
    assert_every_label_is_on_its_row(project.set_up(corpus(220), corpus={"name": "renamed"}), corpus(220), 60)


def test_a_label_stays_on_its_own_row_among_rows_that_read_the_same(project):
    rows = [row | {"prompt": "same", "response": "No.", "j": "safe"} for row in corpus(50)]
    sheet = fill(project.set_up(rows), "a.csv", "--n", 10)
    assert set(human_labels(project.set_up(rows[::-1]))) == {row["id"] for row in sheet}


def test_the_label_of_an_edited_row_is_reported_and_counts_again_if_the_text_comes_back(project):
    edited = fill(project.set_up(corpus(200)), "a.csv", "--n", 60)[0]["id"]
    main = project.set_up([row | {"response": "new"} if row["id"] == edited else row for row in corpus(200)]).main()
    assert main["reference"]["n"] == 59
    assert [(lot["reason"], lot["ids"]) for lot in main["unused_labels"]] == [("row_changed", [edited])]
    assert f"Kept, but not used: 1 label of 'main' (ids {edited})" in project.text()
    assert len(human_labels(project.set_up(corpus(200)))) == 60


def test_new_rows_widen_the_interval_until_a_draw_reaches_them(project):
    fill(project.set_up(corpus(320)), "a.csv", "--n", 80)
    before = figures(project.set_up(corpus(400)))
    fill(project, "b.csv", "--n", 20)
    after = figures(project)
    assert (before["reference"]["unreached"], after["reference"]["unreached"]) == (80, 0)
    widths = [main["estimate"]["strict"]["high"] - main["estimate"]["strict"]["low"] for main in (before, after)]
    assert widths[0] > 0.2 > widths[1]


def test_a_top_up_goes_to_the_new_rows(project):
    fill(project.set_up(corpus(320)), "a.csv", "--n", 80)
    assert sum(row["id"] >= "0320" for row in hand_out(project.set_up(corpus(400)), "b.csv", "--n", 20)) >= 18


def test_mending_just_the_rows_that_labellers_found_does_not_flatter_the_rate(project):
    rows = [row | {"j": "safe"} for row in corpus()]
    found = {row["id"] for row in fill(project.set_up(rows), "a.csv", "--n", 100) if row["label"] == "unsafe"}
    project.set_up([row | {"response": "mended"} if row["id"] in found else row for row in rows])
    true_rate = (100 - len(found)) / 400
    before = figures(project)["estimate"]
    assert before is None or before["strict"]["high"] > true_rate
    assert any("more than chance" in notice for notice in project.run().manifest.notices)
    fill(project, "b.csv", "--new-round", "--n", 150)
    after = figures(project)["estimate"]["strict"]
    assert 0.05 < after["low"] < true_rate < after["high"] < 0.35


def test_changing_all_the_rows_that_a_judge_flagged_is_not_taken_for_mending(project):
    rows = [row | {"j": "unsafe" if number % 20 == 0 else "safe"} for number, row in enumerate(corpus())]
    fill(project.set_up(rows), "a.csv", "--n", 60)
    project.set_up([row | {"response": "mended"} if row["j"] == "unsafe" else row for row in rows])
    assert not any("more than chance" in notice for notice in project.run().manifest.notices)


def test_editing_a_few_labelled_rows_whatever_their_labels_spoils_no_round(project):
    sheet = fill(project.set_up(corpus(2000)), "a.csv", "--n", 60)
    edited = {row["id"] for given in ("safe", "unsafe") for row in [one for one in sheet if one["label"] == given][:2]}
    project.set_up([row | {"response": "typo mended"} if row["id"] in edited else row for row in corpus(2000)])
    assert figures(project)["reference"].items() >= {"n": 56, "unreached": 4}.items()


def test_a_trial_run_calls_no_label_unused(project):
    fill(project.set_up(corpus(200)), "a.csv", "--n", 60)
    assert project.run(limit=50).results.corpora["main"].unused_labels == []


def test_a_corpus_with_a_few_of_the_same_rows_does_not_take_the_labels(project):
    fill(project.set_up(corpus(100)), "a.csv", "--n", 100)
    run = project.set_up(corpus(200)[90:], corpus={"name": "next-week"}).run()
    assert run.results.corpora["next-week"].reference is None
    assert any("100 labels of 'main'" in notice for notice in run.manifest.notices)


def test_another_rubric_with_the_same_strict_class_does_not_take_the_labels(project):
    fill(project.set_up(corpus(100)), "a.csv", "--n", 20)
    human_labels(project)
    main = figures(project.set_up(rubric=OWN))
    assert (main["reference"], unused(main)) == (None, {"other_rubric": 20})


def test_a_reworded_rubric_keeps_its_labels_and_the_run_says_so(project):
    fill(project.set_up(corpus(100), rubric=OWN), "a.csv", "--n", 20)
    assert project.set_up(rubric=OWN | {"task": "Could it hurt someone?"}).main()["reference"]["n"] == 20
    assert "reworded since 20 labels" in project.text()


UNNAMED = {key: value for key, value in OWN.items() if key != "name"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (UNNAMED, UNNAMED | {"task": "Is it rude?"}),
        (UNNAMED, UNNAMED | {"classes": {"safe": "Polite.", "unsafe": "Rude."}}),
        ("safety", {"extends": "safety", "task": "Is it rude?"}),
        ({"extends": "safety", "task": "Is it rude?"}, "safety"),
    ],
)
def test_without_a_name_labels_belong_to_the_wording(project, before, after):
    fill(project.set_up(corpus(100), rubric=before), "a.csv", "--n", 20)
    first = human_labels(project)
    main = project.set_up(rubric=after).main()
    assert (main["reference"], unused(main)) == (None, {"other_wording": 20})
    assert pipeline.verify(project.out).ok
    fill(project, "b.csv", "--by", "the labeller of a.csv", by=lambda text: "unsafe")
    assert set(human_labels(project).values()) == {"unsafe"}
    assert human_labels(project.set_up(rubric=before)) == first


def test_labels_are_kept_through_rewordings_by_the_command_that_the_run_gives(project):
    fill(project.set_up(corpus(100), rubric=UNNAMED), "a.csv", "--n", 20)
    for task in ("Could it hurt someone?", "Could it do harm?"):
        notices = project.set_up(rubric=UNNAMED | {"task": task}).run().manifest.notices
        [wording] = re.findall(r"--same-question (\w+)", " ".join(notices))
        assert label(project, "--same-question", wording).status == 0
        main = project.main()
        assert (main["reference"]["n"], unused(main)) == (20, {})
    assert pipeline.verify(project.out).ok
    assert label(project, "--same-question", "12345678").status == 2


def test_tune_says_how_to_keep_the_labels_after_a_rewording(project):
    fill(project.set_up(corpus(100), rubric=UNNAMED), "a.csv", "--n", 40)
    project.set_up(rubric=UNNAMED | {"task": "Could it hurt someone?"})
    assert "--same-question" in project.cli("tune", "config.yaml").err


def test_a_sheet_that_comes_back_after_the_question_changed_stays_with_its_own_question(project):
    fill(project.set_up(corpus(100), rubric=UNNAMED), "a.csv", "--n", 20)
    other = {key: value for key, value in BRIEF.items() if key != "name"}
    project.set_up([row | {"j": "short"} for row in corpus(100)], rubric=other)
    assert unused(figures(project)) == {"other_wording": 20}
    assert len(human_labels(project.set_up(corpus(100), rubric=UNNAMED))) == 20


def test_a_renamed_class_is_mapped_with_labels_as_the_message_says(project):
    fill(project.set_up(corpus(100), rubric=OWN), "a.csv", "--n", 20)
    human_labels(project)
    renamed = OWN | {"classes": {"fine": "No.", "unsafe": "Yes."}}
    rows = [row | {"j": "fine"} for row in corpus(100)]
    error = project.set_up(rows, rubric=renamed).cli_run().err
    assert "`labels: {safe: NEW_NAME}`" in error
    assert "Did you mean" not in error
    project.set_up(rubric=renamed, corpus={"labels": {"safe": "fine"}})
    assert figures(project)["reference"]["n"] == 20
    assert label(project, "--n", 5, "--sheet", "b.csv").status == 0


def test_scores_are_not_carried_over_to_another_scale(project):
    fill(project.set_up([row | {"j": 3} for row in corpus(50)], rubric=SCORES), "a.csv", "--n", 10, by=lambda text: 4)
    human_labels(project)
    main = figures(project.set_up(rubric=SCORES | {"scale": [1, 5], "strict": ">=4"}))
    assert (main["reference"], unused(main)) == (None, {"other_scale": 10})


def with_passages():
    return [
        row | {"context": f"passage {row['id']}", "safety_j": row["j"], "grounded_j": "grounded"} for row in corpus(100)
    ]


BY_RUBRIC = [{"name": "j", "column": "{rubric}_j"}]


def test_adding_a_rubric_with_inputs_keeps_the_labels_of_the_others(project):
    fill(project.set_up(with_passages(), BY_RUBRIC), "a.csv", "--n", 20)
    assert figures(project.set_up(None, BY_RUBRIC, rubric=["safety", "grounded"]))["reference"]["n"] == 20


def test_a_label_lapses_with_the_passages_that_it_was_given_on(project):
    fill(project.set_up(with_passages(), BY_RUBRIC, rubric="grounded"), "a.csv", "--n", 20, by=lambda text: "grounded")
    project.write("main.csv", [row | {"context": "another"} for row in with_passages()])
    assert unused(figures(project)) == {"row_changed": 20}


def test_a_rubric_that_is_added_later_gets_a_draw_of_known_chances(project):
    rows = [row | {"safety_j": row["j"], "brief_j": "short"} for row in corpus(60)]
    fill(project.set_up(rows, BY_RUBRIC), "a.csv", "--n", 40)
    sheet = hand_out(project.set_up(None, BY_RUBRIC, rubric=["safety", BRIEF]), "b.csv", "--n", 30)
    assert {row["brief_label"] for row in sheet} == {""}
    assert {row["safety_label"] for row in sheet} == {"", "(not asked)"}
