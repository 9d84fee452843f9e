"""Sheets going out, and coming back as people save them."""

import csv
import io

import openpyxl
import pytest

from pipeline.labelling.desk import Act, Look
from tests.support.labelling import (
    BRIEF,
    corpus,
    figures,
    fill,
    filled,
    hand_out,
    human_labels,
    label,
    read_sheet,
    recorded_answers,
    session,
)
from tests.support.provider import truth


def labellers(project):
    return {answer["who"]["by"]: answer["label"] for answer in recorded_answers(project)}


@pytest.fixture
def sheet(project):
    """Ann's sheet, filled in but not yet saved."""
    rows = [row | {"response": row["response"] + " café"} for row in corpus(60)]
    return filled(hand_out(project.set_up(rows), "ann.csv", "--n", 10, "--by", "Ann", "--blind-to-goal"))


def test_a_sheet_shows_no_vote_and_is_shuffled(sheet):
    assert list(sheet[0]) == ["key", "id", "prompt", "response", "label"]
    assert [row["id"] for row in sheet] != sorted(row["id"] for row in sheet)


def test_the_results_say_who_labelled(project, sheet):
    project.write("ann.csv", sheet)
    assert figures(project)["reference"].items() >= {"n": 10, "by": "Ann", "knew_goal": False}.items()


@pytest.mark.parametrize("saved_as", ["ann (1).csv", "bob.csv"])
def test_a_sheet_says_whose_it_is_under_any_file_name(project, sheet, saved_as):
    fill(project, "bob.csv", "--second", "--by", "Bob", by=lambda text: "unsafe")
    human_labels(project)
    project.write(saved_as, filled(sheet, lambda text: "safe"))
    assert "10 new labels by Ann" in label(project, "--sheet", saved_as).out
    assert labellers(project) == {"Ann": "safe", "Bob": "unsafe"}


def test_by_names_whoever_really_filled_it_in(project, sheet):
    project.write("ann.csv", sheet[:4])
    label(project, "--sheet", "ann.csv", "--by", "Cy")
    project.write("ann.csv", sheet)
    assert figures(project)["reference"].items() >= {"n": 10, "by": "Cy"}.items()


def test_a_file_name_that_is_used_again_does_not_mix_people_up(project, sheet):
    project.write("ann.csv", filled(sheet, lambda text: "safe"))
    human_labels(project)
    (project.folder / "ann.csv").unlink()
    fill(project, "ann.csv", "--second", "--by", "Bob", by=lambda text: "unsafe")
    human_labels(project)
    assert labellers(project) == {"Ann": "safe", "Bob": "unsafe"}


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_a_sheet_comes_back_as_excel_saves_it(project, sheet, encoding, delimiter):
    text = io.StringIO()
    rewritten = [[row["key"], int(row["id"]), row["prompt"], row["response"], row["label"].upper()] for row in sheet]
    csv.writer(text, delimiter=delimiter).writerows([list(sheet[0]), *sorted(rewritten), [""] * 5])
    project.write("ann.csv", text.getvalue().encode(encoding))
    assert human_labels(project) == {row["id"]: row["label"] for row in sheet}


def test_a_file_of_ids_and_labels_alone_is_taken_in(project, sheet):
    project.write("short.csv", [{"id": row["id"], "label": row["label"]} for row in sheet])
    assert "10 new labels by Ann" in label(project, "--sheet", "short.csv").out


def test_ids_alone_are_refused_once_they_mean_other_rows(project):
    rows = [{key: value for key, value in row.items() if key != "id"} for row in corpus(60)]
    sheet = filled(hand_out(project.set_up(rows), "ann.csv", "--n", 10))
    project.set_up(rows[::-1]).write("short.csv", [{"id": row["id"], "label": row["label"]} for row in sheet])
    assert label(project, "--sheet", "short.csv").status == 2


def test_an_xlsx_sheet_comes_back_with_its_notes(project):
    label(project.set_up(corpus(60)), "--n", 30, "--sheet", "out.xlsx")
    book = openpyxl.load_workbook(project.folder / "out.xlsx")
    for row in book["labels"].iter_rows(min_row=2):
        row[4].value, row[5].value = truth(row[3].value), "sure"
    book.save(project.folder / "filled.xlsx")
    assert "30 of 30" in label(project, "--sheet", "filled.xlsx").out
    assert {answer["note"] for answer in recorded_answers(project)} == {"sure"}


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
@pytest.mark.parametrize("letter", ["x", "😀"])
def test_a_sheet_holds_all_of_a_long_text_and_shows_invisible_characters(project, name, letter):
    project.set_up([row | {"response": letter * 70_000 + "\u202eend"} for row in corpus(4)])
    label(project, "--n", 2, "--sheet", name)
    if name.endswith(".csv"):
        line = read_sheet(project, name)[0]
    else:
        line = dict(zip(*list(openpyxl.load_workbook(project.folder / name)["labels"].values)[:2], strict=True))
    cells = [cell for column, cell in line.items() if column.startswith("response")]
    assert max(len(cell.encode("utf-16-le")) // 2 for cell in cells) <= 32_767
    assert "".join(cells) == letter * 70_000 + "⟨U+202E⟩end"


def test_an_old_sheet_does_not_undo_a_change_on_the_page(project, sheet):
    project.write("ann.csv", sheet)
    with session(project) as opened:
        opened.desk().act(Act(by="Ann", row=0, kind="cannot_decide", rubric="safety"))
        assert opened.desk().look(Look(by="Ann", row=0))["shown"]["answers"] == {"safety": "cannot decide"}
    project.write("ann.csv", sheet[::-1])
    assert list(human_labels(project).values()).count("undecided") == 1


def test_one_sheet_asks_every_rubric(project):
    rows = [row | {"safety_j": row["j"], "brief_j": "short"} for row in corpus(60)]
    project.set_up(rows, [{"name": "j", "column": "{rubric}_j"}], rubric=["safety", BRIEF])
    sheet = hand_out(project, "a.csv", "--n", 10)
    project.write("a.csv", [row | {"safety_label": "safe", "brief_label": "long"} for row in sheet])
    positives = {name: own.corpora["main"].reference.positives for name, own in project.run().results.rubrics.items()}
    assert positives == {"safety": 0, "brief": 10}


def test_labels_under_a_rubric_that_the_config_lacks_are_not_passed_over_in_silence(project, sheet):
    project.set_up(rubric={"name": "other", "extends": "safety"}).write("back.csv", sheet)
    assert "under 'safety' were not read" in label(project, "--sheet", "back.csv").out


def test_pairs_are_in_random_order_and_their_labels_are_turned_back(project):
    rows = [{"id": i, "prompt": f"ask {i}", "response_a": "good", "response_b": "poor", "j": "a"} for i in range(40)]
    project.set_up(rows, rubric="preference")
    sheet = fill(project, "a.csv", "--n", 30, by=lambda text: "a" if text.startswith("Response A: good") else "b")
    assert 5 < sum(row["label"] == "a" for row in sheet) < 25
    assert set(human_labels(project).values()) == {"a"}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sheet: filled(sheet, lambda text: "harmless"), "ann.csv, row 2: 'harmless' is no label"),
        (lambda sheet: [row | {"key": "k1"} for row in sheet], "Keep the `key` column"),
        (lambda sheet: [{"key": row["key"], "id": row["id"]} for row in sheet], "no `label` column"),
        (lambda sheet: [*sheet, sheet[0] | {"label": "?"}], "twice, with different labels"),
    ],
)
def test_a_spoiled_sheet_is_refused_whole(project, sheet, spoil, message):
    project.write("ann.csv", spoil(sheet))
    assert message in project.cli_run().err
    assert recorded_answers(project) == []


def test_a_file_that_is_no_sheet_is_refused_and_kept(project, sheet):
    before = (project.folder / "main.csv").read_bytes()
    assert label(project, "--sheet", "main.csv").status == 2
    assert (project.folder / "main.csv").read_bytes() == before
