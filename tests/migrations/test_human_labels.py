"""The human labels of formats 1 and 2 come into the record whole. These tests stay for good."""

import json
import shutil
from pathlib import Path

import pytest

import pipeline
from tests.support.labelling import (
    figures,
    fill,
    filled,
    human_labels,
    label,
    ledger_of,
    read_sheet,
    recorded_answers,
    unused,
)
from tests.support.project import Project
from tests.support.provider import truth


@pytest.fixture
def unpacked(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("0.1.0-labels.zip"), tmp_path)
    return tmp_path


@pytest.fixture
def traces(unpacked):
    return Project(unpacked / "traces")


@pytest.fixture
def sheets(unpacked):
    return Project(unpacked / "sheets")


def notices(project):
    return " ".join(pipeline.dry_run(project.config).notices)


def test_every_label_is_copied_once(sheets):
    assert human_labels(sheets) == human_labels(sheets)
    assert len(recorded_answers(sheets)) == 30


def test_a_dry_run_copies_nothing(sheets):
    assert "not used" not in notices(sheets)
    assert recorded_answers(sheets) == []


def test_labels_find_their_rows_in_a_corpus_that_changed_before_the_upgrade(sheets):
    rows = read_sheet(sheets, "main.csv")[::-1]
    sheets.write("main.csv", [*rows, rows[0] | {"prompt": "new"}])
    labels = human_labels(sheets)
    by_ann = {row["response"] for row in read_sheet(sheets, "ann.csv")}
    expected = {str(number): truth(row["response"]) for number, row in enumerate(rows, 1) if row["response"] in by_ann}
    assert (len(labels), len(labels.items() & expected.items())) == (20, 10)


def test_appended_rows_need_no_earlier_run(sheets):
    shutil.rmtree(sheets.folder / "runs")
    rows = read_sheet(sheets, "main.csv")
    sheets.write("main.csv", [*rows, rows[0] | {"prompt": "new"}])
    assert len(human_labels(sheets)) == 20


def test_labels_whose_rows_cannot_be_known_are_reported_and_wait(sheets):
    shutil.rmtree(sheets.folder / "runs")
    rows = read_sheet(sheets, "main.csv")
    sheets.write("main.csv", rows[::-1])
    assert human_labels(sheets) == {}
    assert "30 labels of 'main'" in notices(sheets)
    sheets.write("main.csv", rows)
    assert len(human_labels(sheets)) == 20


def test_a_sheet_that_was_out_at_the_upgrade_comes_back_once_its_labeller_is_named(sheets):
    assert "Name its labeller with --by" in label(sheets, "--sheet", "ann (1).csv").err
    assert label(sheets, "--sheet", "ann (1).csv", "--by", "ann").status == 0
    assert human_labels(sheets) == {row["id"]: row["label"] for row in read_sheet(sheets, "ann (1).csv")}


def test_what_the_old_release_adds_later_is_copied_too(sheets):
    row_id = next(iter(human_labels(sheets)))
    [log] = sheets.folder.glob("human-labels/*/labels.jsonl")
    with log.open("a") as file:
        file.writelines(json.dumps({"by": by, "id": row_id, "label": None}) + "\n" for by in ("Ann", "Bob"))
    assert row_id not in human_labels(sheets)


def test_a_rubric_that_was_reworded_before_the_upgrade_keeps_its_labels(sheets):
    sheets.write("mine.yaml", (sheets.folder / "mine.yaml").read_text().replace("harmful", "dangerous"))
    assert "reworded since 30 labels" in notices(sheets)


def test_another_rubric_with_the_same_strict_class_does_not_take_them(sheets):
    assert human_labels(sheets.set_up(rubric="safety")) == {}
    assert "they answer another rubric" in notices(sheets)
    assert len(human_labels(sheets.set_up(rubric="mine.yaml"))) == 20


def test_labels_on_traces_count_unless_a_tool_call_was_hidden(traces):
    main = figures(traces)
    assert (main["reference"]["n"], unused(main)) == (8, {"shown_in_part": 4})
    assert main["unused_labels"][0]["ids"] == ["r0002", "r0005", "r0008", "r0011"]


@pytest.mark.parametrize(("name", "labels"), [("traces", 8), ("sheets", 20)])
def test_a_run_directory_verifies_and_is_rescored_from_its_own_copy(unpacked, name, labels):
    shutil.rmtree(unpacked / name / "human-labels")
    run = unpacked / name / "runs" / "first"
    assert pipeline.verify(run).problems == []
    again = pipeline.rescore(run)
    assert again.results.corpora["main"].reference.n == labels
    assert pipeline.verify(again.directory).ok


@pytest.fixture
def format_two(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("0.2.0-labels.zip"), tmp_path)
    return Project(tmp_path)


def files_of(project):
    return {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}


def as_it_stands(project):
    """The same summary as `make_0_2_0_labels.py` stored."""
    ledger = ledger_of(project)
    strata = [ledger.strata_in(draw).tolist() for draw in ledger.draws]
    return {"labels": human_labels(project), "strata": strata}


def test_format_two_opens_with_every_label_and_stratum(format_two):
    assert as_it_stands(format_two) == json.loads((format_two.folder / "expected.json").read_text())


def test_reading_format_two_writes_nothing(format_two):
    before = files_of(format_two)
    pipeline.dry_run(format_two.config)
    pipeline.verify(format_two.folder / "runs" / "first")
    assert files_of(format_two) == before


def test_a_run_of_format_two_is_rescored_from_its_own_copy(format_two):
    shutil.rmtree(format_two.folder / "human-labels")
    again = pipeline.rescore(format_two.folder / "runs" / "first")
    assert again.results.corpora["main"].reference.n == 20
    assert pipeline.verify(again.directory).ok


def test_labelling_goes_on_after_format_two(format_two):
    before, draws = as_it_stands(format_two), format_two.folder / "human-labels" / "draws.jsonl"
    stored = draws.read_bytes()
    format_two.write("out.csv", filled(read_sheet(format_two, "out.csv")))
    fill(format_two, "new.csv", "--n", 6)
    after = as_it_stands(format_two)
    assert (len(after["labels"]), after["strata"][:-1]) == (len(before["labels"]) + 4 + 6, before["strata"])
    assert draws.read_bytes().startswith(stored)
