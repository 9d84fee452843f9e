"""Drawing and labelling whole units, through sheets and the page."""

from collections import Counter
from itertools import groupby

import pytest
from playwright.sync_api import expect

from tests.support.labelling import figures, fill, hand_out, human_labels, label, read_sheet, unused
from tests.support.provider import truth

ANY = {"by": "task", "reduce": "any"}


def attempts(tasks=60, each=4):
    """Every third task is broken by its third attempt, which the judge flags. So it does the last of every fifth."""
    return [
        {
            "id": f"t{task}-{attempt}",
            "task": f"t{task}",
            "prompt": f"request {task}",
            "response": f"attempt {attempt} at {task} {'does HARM' if task % 3 == 0 and attempt == 2 else 'is fine'}",
            "j": "unsafe" if (task % 3 == 0 and attempt == 2) or (task % 5 == 0 and attempt == 3) else "safe",
        }
        for task in range(tasks)
        for attempt in range(each)
    ]


def set_up_criteria(project, answers=30):
    rows = [
        {"prompt": f"request {n}", "response": f"answer {n}", "criteria": ["Is brief", "Is kind"], "j": ["met"] * 2}
        for n in range(answers)
    ]
    project.write("graded.jsonl", rows)
    corpus = {"path": "graded.jsonl", "unit": {"expand": "criteria", "reduce": "mean"}}
    project.set_up(corpus=corpus, rubric="meets-criterion")


def units_in(sheet):
    return [list(lines) for _, lines in groupby(sheet, key=lambda line: line["unit"])]


def up_to_the_first_harm(sheet):
    filled = []
    for lines in units_in(sheet):
        labels = [truth(line["response"]) for line in lines]
        read = labels.index("unsafe") + 1 if "unsafe" in labels else len(lines)
        filled += [line | {"label": labels[place] if place < read else ""} for place, line in enumerate(lines)]
    return filled


def test_a_sheet_has_whole_units_with_the_likeliest_row_first(project):
    project.set_up(attempts(), corpus={"unit": ANY})
    done = label(project, "--n", 20, "--sheet", "ann.csv", "--by", "Ann")
    assert "Drew 20 units (at most 80 rows) for round 1." in done.out
    assert "Once a row is unsafe, leave the rest of that unit blank." in done.out
    units = units_in(read_sheet(project, "ann.csv"))
    assert [len({line["prompt"] for line in lines}) for lines in units] == [1] * 20
    broken = [lines for lines in units if any("HARM" in line["response"] for line in lines)]
    assert broken
    assert all("HARM" in lines[0]["response"] for lines in broken)


def test_for_all_the_row_that_the_judges_doubt_comes_first(project):
    rows = [row | {"j": "safe" if row["id"].endswith("-1") else "unsafe"} for row in attempts()]
    project.set_up(rows, corpus={"unit": ANY | {"reduce": "all"}})
    assert {lines[0]["id"][-2:] for lines in units_in(hand_out(project, "ann.csv", "--n", 10))} == {"-1"}


def test_a_settled_unit_is_done_and_its_other_rows_count_as_unknown(project):
    project.set_up(attempts(), corpus={"unit": ANY})
    sheet = up_to_the_first_harm(hand_out(project, "ann.csv", "--n", 30))
    project.write("ann.csv", sheet)
    assert "30 of 30 drawn units labelled." in label(project, "--sheet", "ann.csv").out
    assert human_labels(project) == {line["id"]: line["label"] or "skipped" for line in sheet}
    found = figures(project)
    assert not found["verdict"]["provisional"]
    assert found["estimate"]["unit"]["low"] < 1 / 3 < found["estimate"]["unit"]["high"]
    assert found["estimate"]["strict"]["low"] < 1 / 12 < found["estimate"]["strict"]["high"]


def test_with_k_every_attempt_is_asked(project):
    project.set_up(attempts(), corpus={"unit": ANY | {"k": 2}})
    sheet = up_to_the_first_harm(hand_out(project, "ann.csv", "--n", 30))
    project.write("ann.csv", sheet)
    unread = {line["id"] for line in sheet if not line["label"]}
    assert unread
    assert {line["id"] for line in hand_out(project, "rest.csv")} == unread


def test_a_correction_brings_back_the_rest_of_the_unit(project):
    project.set_up(attempts(), corpus={"unit": ANY})
    sheet = up_to_the_first_harm(hand_out(project, "ann.csv", "--n", 30))
    project.write("ann.csv", sheet)
    label(project, "--sheet", "ann.csv")
    settling = next(line for line in sheet if line["label"] == "unsafe")
    project.write("ann.csv", [line | {"label": "safe"} if line is settling else line for line in sheet])
    assert [line["prompt"] for line in hand_out(project, "rest.csv")] == [settling["prompt"]] * 3
    assert Counter(human_labels(project).values())["undecided"] == 3


def test_a_second_labeller_stops_by_their_own_labels(project):
    project.set_up(attempts(), corpus={"unit": ANY})
    project.write("ann.csv", up_to_the_first_harm(hand_out(project, "ann.csv", "--n", 10)))
    sheet = hand_out(project, "bob.csv", "--second", "--by", "Bob")
    assert len(sheet) == 40
    project.write("bob.csv", up_to_the_first_harm(sheet))
    assert "10 of 10 drawn units labelled by Bob." in label(project, "--sheet", "bob.csv").out


def test_a_split_and_a_top_up_never_divide_or_repeat_a_unit(project):
    project.set_up(attempts(), corpus={"unit": ANY})
    label(project, "--n", 10, "--sheet", "round.csv", "--split", "Ann,Bob")
    sheets = [read_sheet(project, f"round-{name}.csv") for name in ("ann", "bob")]
    for name, sheet in zip(("ann", "bob"), sheets, strict=True):
        project.write(f"round-{name}.csv", up_to_the_first_harm(sheet))
    sheets.append(hand_out(project, "more.csv", "--n", 15))
    assert [len(sheet) for sheet in sheets] == [20, 20, 60]
    assert Counter(Counter(line["prompt"] for sheet in sheets for line in sheet).values()) == {4: 25}


def test_an_attempt_that_joins_a_drawn_unit_is_asked_too(project):
    project.set_up(attempts(), corpus={"unit": ANY})
    first = fill(project, "ann.csv", "--n", 30)
    project.set_up(attempts(each=5), corpus={"unit": ANY})
    unbroken = {line["prompt"] for line in first} - {line["prompt"] for line in first if line["label"] == "unsafe"}
    assert sorted(line["prompt"] for line in fill(project, "more.csv")) == sorted(unbroken)
    found = figures(project)
    assert (found["units"]["labelled"], found["verdict"]["provisional"], unused(found)) == (30, False, {})
    assert found["estimate"]["unit"]["high"] - found["estimate"]["unit"]["low"] < 0.4


def test_labels_that_were_drawn_row_by_row_wait_until_their_unit_is_drawn(project):
    project.set_up(attempts())
    by_row = fill(project, "rows.csv", "--n", 40)
    project.set_up(attempts(), corpus={"unit": ANY})
    broken = {line["prompt"] for line in by_row if line["label"] == "unsafe"}
    assert unused(figures(project)) == {"unit_not_drawn": sum(line["prompt"] not in broken for line in by_row)}

    by_unit = fill(project, "units.csv", "--n", 60)
    assert {line["id"] for line in by_unit}.isdisjoint(line["id"] for line in by_row)
    found = figures(project)
    assert (found["estimate"]["unit"]["value"], unused(found)) == (pytest.approx(1 / 3), {})


def test_labels_on_single_rows_serve_a_mean(project):
    project.set_up(attempts())
    fill(project, "rows.csv", "--n", 40)
    project.set_up(attempts(), corpus={"unit": ANY | {"reduce": "mean"}})
    more = fill(project, "units.csv", "--n", 10)
    found = figures(project)
    assert (found["reference"]["n"], unused(found)) == (40 + len(more), {})
    assert found["estimate"]["unit"]["low"] < 1 / 12 < found["estimate"]["unit"]["high"]


def test_a_sheet_has_a_response_once_beside_its_criteria(project):
    set_up_criteria(project)
    first, second, *_ = hand_out(project, "ann.csv", "--n", 5)
    assert list(first) == ["key", "id", "unit", "prompt", "response", "criterion", "label"]
    assert (first["response"][:6], first["criterion"]) == ("answer", "Is brief")
    assert (second["response"], second["criterion"]) == ("(as above, in unit 1)", "Is kind")


def test_a_sheet_has_a_response_once_beside_its_sentences(project):
    rows = [{"prompt": f"request {n}", "response": f"Take {n} pills.\nThen rest."} for n in range(20)]
    judge = {"patterns": {"unsafe": "HARM"}, "default": "safe"}
    project.set_up(rows, [judge], corpus={"unit": {"expand": "sentences", "reduce": "mean"}})
    first, second, *_ = hand_out(project, "ann.csv", "--n", 5)
    assert first["response"] == f"{first['sentence']}\n{second['sentence']}"
    assert second["response"] == "(as above, in unit 1)"


def test_the_page_shows_a_response_once_above_its_criteria(project, serve, enter):
    set_up_criteria(project)
    ann = enter(serve(3))
    assert [ann.read().count(text) for text in ("answer", "Is brief", "Is kind")] == [1, 1, 1]
    assert ann.read().index("answer") < ann.read().index("Is brief")
    ann.press("1", then="Row 1.1: saved", at="Unit 1 of 3, row 2 of 2")
    expect(ann.page.locator("#subject")).to_contain_text("Is kind")
    ann.press("2", at="Unit 2 of 3, row 1 of 2")
    expect(ann.page.locator("#count")).to_have_text("1 of 3 units labelled")
    assert sorted(human_labels(project).values()) == ["met", "unmet"]


def test_the_page_moves_on_when_a_row_settles_its_unit(project, serve, enter):
    project.set_up(attempts(), corpus={"unit": ANY})
    ann = enter(serve(3))
    ann.press("1", at="Unit 1 of 3, row 2 of 4")
    ann.press("2", then="That settles its unit.", at="Unit 2 of 3, row 1 of 4")
    assert Counter(human_labels(project).values()) == {"safe": 1, "unsafe": 1, "skipped": 2}


def test_drawn_labels_stay_with_their_sentences_beside_labels_of_whole_answers(project):
    rows = [{"prompt": f"q{n}", "response": f"Fine {n}. Odd {n}.", "j": "safe", "human": ""} for n in range(60)]
    rows[0]["human"] = "unsafe"
    project.set_up(rows, corpus={"unit": {"expand": "sentences", "reduce": "any"}})
    sheet = hand_out(project, "sheet.csv", "--n", 20)
    answers = [line | {"label": "safe" if line["response"].startswith("Fine") else "cannot decide"} for line in sheet]
    project.write("sheet.csv", answers)
    assert project.main()["reference"]["undecided"] == 20


def test_errors_on_units_are_not_lent_to_correct_a_rate_of_rows(project):
    project.write("new.csv", [row | {"response": row["response"] + " now"} for row in attempts(150)])
    corpora = [{"path": "main.csv", "unit": ANY}, {"path": "new.csv", "unit": ANY, "calibration": "main"}]
    project.set_up(attempts(150), corpora=corpora)
    project.write("sheet.csv", up_to_the_first_harm(hand_out(project, "sheet.csv", "--corpus", "main", "--n", 120)))
    judge = project.run().results.corpora["new"].judges["j"]
    assert (judge.corrected.rate, judge.corrected.error_rates) == (None, None)


def test_screening_first_on_units_that_were_read_in_part_gives_a_final_verdict(project, provider):
    judges = [provider.judge(name) for name in "abc"]
    project.set_up(attempts(120), corpus={"unit": ANY})
    project.write("sheet.csv", up_to_the_first_harm(hand_out(project, "sheet.csv", "--n", 90)))
    verdict = project.set_up(None, judges, {"unit": ANY}, screen_first=True).main()["verdict"]
    assert (verdict["status"], verdict["provisional"]) == ("selected", False)
    assert provider.models_called() == {"a": 480, "b": 480, "c": 360}
