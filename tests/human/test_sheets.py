"""Sheets going out, and coming back as people save them."""

import csv
import io

import openpyxl
import pytest

from pipeline.human.page import LabelSubmission, RowRequest
from tests.support.labelling import (
    BRIEF,
    corpus,
    figures,
    fill,
    filled,
    hand_out,
    human_labels,
    label,
    ledger_of,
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
        opened.page_session().submit(LabelSubmission(by="Ann", row=0, kind="cannot_decide", rubric="safety"))
        assert opened.page_session().show_row(RowRequest(by="Ann", row=0))["shown"]["answers"] == {
            "safety": "cannot decide"
        }
    project.write("ann.csv", sheet[::-1])
    assert list(human_labels(project).values()).count("undecided") == 1


def correct_on_the_page(project, by="Ann"):
    with session(project) as opened:
        opened.page_session().submit(LabelSubmission(by=by, row=0, kind="cannot_decide", rubric="safety"))
    return human_labels(project)


@pytest.mark.parametrize(
    "copy",
    [
        lambda sheet: sheet,
        lambda sheet: [row | {"note": "checked"} for row in sheet],
        lambda sheet: [{"id": row["id"], "label": row["label"].upper()} for row in sheet],
    ],
    ids=["the same", "with notes", "ids alone"],
)
def test_another_copy_of_an_old_sheet_does_not_undo_a_correction(project, sheet, copy):
    project.write("ann.csv", sheet)
    corrected = correct_on_the_page(project)
    project.write("ann (1).csv", copy(sheet))
    assert label(project, "--sheet", "ann (1).csv").status == 0
    assert human_labels(project) == corrected


def test_a_copy_of_a_sheet_that_someone_else_filled_in_must_say_whose_it_is(project, sheet):
    project.write("back.csv", sheet)
    label(project, "--sheet", "back.csv", "--by", "Cy")
    corrected = correct_on_the_page(project, "Cy")
    project.write("copy.csv", sheet)
    assert label(project, "--sheet", "copy.csv").status == 2
    assert label(project, "--sheet", "copy.csv", "--by", "Cy").status == 0
    assert human_labels(project) == corrected


def test_a_newer_copy_corrects_a_sheet_and_an_older_one_does_not_undo_that(project, sheet):
    for name, given in [("v1.csv", "safe"), ("v2.csv", "unsafe"), ("v1 again.csv", "safe")]:
        project.write(name, filled(sheet, lambda text, given=given: given))
        said = label(project, "--sheet", name).out
    assert set(human_labels(project).values()) == {"unsafe"}
    assert "10 labels" in said


def test_a_label_can_be_changed_back_in_the_file_that_gave_it(project, sheet):
    for given in ("safe", "unsafe", "safe"):
        project.write("ann.csv", filled(sheet, lambda text, given=given: given))
        assert set(human_labels(project).values()) == {given}


@pytest.mark.parametrize(("split", "names"), [("ann, bob,cy", ["ann", "bob", "cy"]), ("3", ["1", "2", "3"])])
def test_a_draw_is_split_among_people(project, split, names):
    assert label(project.set_up(corpus(60)), "--n", 20, "--sheet", "round.csv", "--split", split).status == 0
    sheets = {name: read_sheet(project, f"round-{name}.csv") for name in names}
    assert sorted(map(len, sheets.values())) == [6, 7, 7]
    for name, sheet in sheets.items():
        project.write(f"round-{name}.csv", filled(sheet))
    assert len(human_labels(project)) == len(recorded_answers(project)) == 20
    assert len(labellers(project)) == 3


def test_a_split_overwrites_no_sheet_and_then_draws_nothing(project):
    command = ["--n", 6, "--sheet", "round.csv", "--split", "ann,bob"]
    label(project.set_up(corpus(60)), *command)
    for name in ("round-ann.csv", "round-bob.csv"):
        project.write(name, filled(read_sheet(project, name)))
    assert label(project, *command).status == 2
    assert (len(human_labels(project)), len(ledger_of(project).draws)) == (6, 1)


def test_a_split_for_second_labels_gives_nobody_their_own_rows(project):
    label(project.set_up(corpus(60)), "--n", 10, "--sheet", "first.csv", "--split", "ann,bob")
    first = {name: filled(read_sheet(project, f"first-{name}.csv")) for name in ("ann", "bob")}
    for name, sheet in first.items():
        project.write(f"first-{name}.csv", sheet)
    label(project, "--second", "--sheet", "second.csv", "--split", "ann,bob")
    assert {row["id"] for row in read_sheet(project, "second-bob.csv")} == {row["id"] for row in first["ann"]}


@pytest.mark.parametrize("split", ["ann", "1", "0", "ann,Ann", ",", "9999999999"])
def test_a_split_needs_several_people(project, split):
    refused = label(project.set_up(corpus(60)), "--n", 6, "--sheet", "round.csv", "--split", split)
    assert (refused.status, "--split:" in refused.err) == (2, True)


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


def test_a_sheet_that_comes_back_as_a_models_is_a_models_even_without_a_name(project):
    fill(project.set_up(corpus()), "a.csv", "--n", 20)
    assert label(project, "--sheet", "a.csv", "--model-labelled").status == 0
    assert project.main()["reference"]["kind"] == "model"
