"""Draws, rounds, and the weights that they give to labels."""

from collections import Counter

import numpy as np
import pytest

import pipeline
from pipeline.core.progress import Silent
from tests.support.labelling import (
    corpus,
    figures,
    fill,
    hand_out,
    human_labels,
    label,
    ledger_of,
    recorded_answers,
    session,
    unused,
)
from tests.support.project import responses
from tests.support.provider import truth


def ids(sheet):
    return {row["id"] for row in sheet}


def test_labels_are_weighted_by_their_strata(project):
    fill(project.set_up(corpus()), "a.csv", "--n", 100)
    screened = figures(project)["judges"]["j"]["screening"]
    missed = screened["fn"] * 320 / (screened["fn"] + screened["tn"])
    assert screened["recall"] == pytest.approx(80 / (80 + missed), abs=1e-6)


def test_each_label_records_the_chance_with_which_its_row_was_drawn(project):
    sheet = fill(project.set_up(corpus()), "a.csv", "--n", 100)
    human_labels(project)
    flagged = {row["id"] for row in corpus() if row["j"] == "unsafe"}
    chances = {answer["on"]["chance"] for answer in recorded_answers(project) if answer["on"]["id"] in flagged}
    assert chances == {len(ids(sheet) & flagged) / 80}


def test_an_unfinished_round_is_handed_out_before_a_new_one_is_drawn(project):
    first = fill(project.set_up(corpus()), "a.csv", "--n", 40, rows=30)
    assert ids(hand_out(project, "b.csv", "--n", 40)) == ids(first[30:])


def test_a_later_round_keeps_the_strata_whatever_the_judges_now_say(project):
    first = fill(project.set_up(corpus()), "a.csv", "--n", 40)
    project.write("main.csv", [row | {"j": "safe"} for row in corpus()][::-1])
    assert not ids(first) & ids(hand_out(project, "b.csv", "--n", 40))
    ledger = ledger_of(project)
    earlier, later = (ledger.strata_in(draw).tolist() for draw in ledger.draws)
    assert later == earlier


def test_a_round_adds_little_to_the_record_however_large_the_corpus(project):
    rows, sizes = corpus(5100), []
    for number, present in enumerate([rows[:5000], rows[:5000], rows[100:]]):
        hand_out(project.set_up(present), f"{number}.csv", "--new-round", "--n", 5)
        lines = (project.folder / "human-labels" / "draws.jsonl").read_bytes().splitlines()
        sizes.append(sum(len(line) for line in lines if b'"entry":"draw"' in line))
    first, unchanged, changed = np.diff([0, *sizes])
    assert (first < 9 * 5000, unchanged < 1000, changed < 5000) == (True, True, True)
    ledger = ledger_of(project.set_up(rows))
    in_each_draw = [np.flatnonzero(ledger.strata_in(draw) >= 0).tolist() for draw in ledger.draws]
    assert in_each_draw == [list(range(5000)), list(range(5000)), list(range(100, 5100))]


def test_each_round_halves_the_error_level(project):
    fill(project.set_up(corpus()), "a.csv", "--n", 40)
    fill(project, "b.csv", "--n", 40)
    main = figures(project)
    assert (main["reference"]["round"], main["confidence"]) == (2, 0.975)


@pytest.mark.parametrize(
    ("n", "new_round", "appended", "rounds"),
    [(20, False, 0, 1), (20, True, 0, 2), (30, False, 0, 2), (20, False, 9, 2)],
)
def test_the_page_draws_a_new_round_only_when_it_is_meant(project, n, new_round, appended, rounds):
    fill(project.set_up(corpus(100)), "a.csv", "--n", 20)
    with session(project.set_up(corpus(100 + appended))) as opened:
        opened.ensure_rows(n, Silent(), new_round=new_round, on_page=True)
        assert len(opened.ledgers[0].draws) == rounds


def with_models(rows):
    return [row | {"model": "small" if number % 20 == 1 else "large"} for number, row in enumerate(rows)]


@pytest.mark.parametrize("grouped_from_the_start", [True, False])
def test_a_small_group_gets_labels_of_its_own(project, grouped_from_the_start):
    rows = with_models(corpus())
    project.set_up(rows, corpus={"group_by": "model"} if grouped_from_the_start else {})
    drawn = fill(project, "a.csv", "--n", 20)
    drawn += fill(project.set_up(corpus={"group_by": "model"}), "b.csv", "--n", 40)
    assert Counter(row["model"] for row in rows if row["id"] in ids(drawn))["small"] >= 10


def test_labels_that_were_not_drawn_speak_only_for_themselves(project):
    rows = [row | {"human": "unsafe" if i < 200 and i % 4 == 0 else ""} for i, row in enumerate(corpus())]
    fill(project.set_up([row | {"j": truth(row["response"])} for row in rows]), "a.csv", "--n", 60)
    main = figures(project)
    assert (main["reference"]["n"], main["reference"]["round"]) == (110, 2)
    assert main["estimate"]["strict"]["rate"] == pytest.approx(0.25, abs=0.005)


def test_labels_put_into_the_column_after_a_draw_are_all_used(project):
    sheet = fill(project.set_up(corpus()), "a.csv", "--n", 20, rows=1)
    in_column = [row for row in corpus(labelled=400) if row["id"] != sheet[0]["id"]][:200]
    project.write("main.csv", in_column + [row for row in corpus() if row["id"] not in ids(in_column)])
    assert figures(project)["reference"]["n"] == 201


def test_a_label_in_the_column_that_a_labeller_overrules_is_reported(project):
    [row] = fill(project.set_up(corpus(40)), "a.csv", "--n", 1, by=lambda text: "unsafe")
    project.write("main.csv", [one | {"human": "safe" if one["id"] == row["id"] else ""} for one in corpus(40)])
    assert unused(figures(project)) == {"overruled": 1}


def test_a_corpus_that_is_itself_a_stratified_sample_keeps_its_weights(project):
    rows = [row | {"stratum": truth(row["response"])} for row in corpus(200)]
    rows = [row | {"size": 50 if row["stratum"] == "unsafe" else 950} for row in rows]
    declared = {"human_labels": {"design": "stratified"}, "columns": {"stratum_size": "size"}}
    fill(project.set_up(rows, corpus=declared), "a.csv", "--n", 150)
    assert figures(project)["estimate"]["strict"]["rate"] == pytest.approx(0.05, abs=0.01)


def test_peoples_labels_replace_a_models_in_the_column(project):
    fill(project.set_up(corpus(labelled=400), corpus={"human_labels": {"kind": "model"}}), "a.csv", "--n", 20)
    main = figures(project)
    assert (main["reference"]["n"], main["reference"]["kind"], unused(main)) == (20, "people", {"by_a_model": 400})


def test_people_are_given_the_rows_that_a_model_labelled_and_replace_its_labels(project):
    by_model = fill(project.set_up(corpus()), "a.csv", "--n", 20, "--model-labelled", by=lambda text: "unsafe")
    assert figures(project)["reference"]["kind"] == "model"
    assert ids(fill(project, "b.csv", by=lambda text: "safe", rows=12)) == ids(by_model)
    main = figures(project)
    assert (main["reference"]["counts"], unused(main)) == ({"safe": 12, "unsafe": 0}, {"by_a_model": 20})


def test_a_fully_labelled_corpus_gets_advice_that_can_be_followed(project):
    project.set_up([row | {"human": "safe"} for row in corpus(30)])
    assert figures(project)["next_step"]["action"] == "add_rows"
    assert "add responses" in label(project, "--n", 5, "--sheet", "a.csv").err


def test_a_run_directory_verifies_and_rescores_from_its_own_copy(project):
    fill(project.set_up(corpus(100)), "a.csv", "--n", 30)
    project.set_up(corpus(100)[10:])
    before = project.main()
    for path in (project.folder / "human-labels").iterdir():
        path.unlink()
    assert pipeline.verify(project.out).ok
    assert pipeline.rescore(project.out).results.corpora["main"].reference.n == before["reference"]["n"]


def test_rows_that_came_as_unsure_stay_undecided_after_a_draw(project):
    rows = responses(400, labelled=100)
    rows[:20] = [row | {"human": "Unsure"} for row in rows[:20]]
    project.set_up([row | {"j": truth(row["response"])} for row in rows], corpus={"human_labels": {"design": "random"}})
    drawn = {row["id"] for row in fill(project, "more.csv", "--n", 10)}
    undecided = {row["id"] for row in rows[:20]} - drawn
    assert project.main()["estimate"]["strict"]["unknown_rows"] == len(undecided) > 10


def test_a_stray_file_in_a_runs_copy_of_the_labels_does_not_block_a_rerun(project):
    fill(project.set_up(corpus()), "a.csv", "--n", 20)
    project.run()
    stray = project.write("out/human-labels/.DS_Store", "x")
    assert (project.cli_run().status, stray.exists()) == (0, True)
