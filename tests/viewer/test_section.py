"""Which rows report.html holds, and how it says so."""

import random
import re
import string

import pytest

from pipeline.runner import outputs
from pipeline.viewer import section
from pipeline.viewer.listing import Query
from pipeline.viewer.section import unpack
from tests.support.project import from_counts, responses
from tests.support.rows_page import RowsPage

BUDGET = 200_000


def section_of(project):
    return re.search("<!--rows-->.*<!--/rows-->", project.text("report.html"), re.DOTALL)[0]


def held(project):
    return unpack(re.search('id="rows-data">(.*?)</script>', section_of(project))[1])["entries"]


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(outputs, "ROWS_BYTES", BUDGET)


def test_all_of_two_thousand_rows_are_held(project):
    project.set_up([row | {"j": "safe"} for row in responses(2000, labelled=100)]).run()
    assert len(held(project)) == 2000


def noise(seed, letters, length):
    """Text that hardly compresses."""
    return "".join(random.Random(seed).choices(letters, k=length))


@pytest.mark.parametrize("letters", [string.ascii_letters + "<*\x01", list(map(chr, range(0x4E00, 0x5E00)))])
def test_rows_are_whole_and_within_the_budget(project, small_budget, letters):
    texts = [noise(seed, letters, 600) for seed in range(400)]
    project.write("main.jsonl", [{"response": text, "j": "safe"} for text in texts])
    project.set_up(corpus={"path": "main.jsonl", "group_by": "j"}).run()
    assert 0.8 * BUDGET < len(section_of(project).encode()) <= BUDGET
    assert {entry["parts"][-1]["text"] for entry in held(project)} < set(texts)


def test_huge_rows_do_not_crowd_the_others_out(project, small_budget):
    misses = [from_counts(0, 1, 0, 0, response=noise(seed, string.ascii_letters, 60_000))[0] for seed in range(20)]
    project.set_up(misses + from_counts(0, 0, 0, 100, response="Short.")).run()
    kinds = [entry["human"]["label"] for entry in held(project)]
    assert kinds.count("safe") == 100
    assert 0 < kinds.count("unsafe") < 20
    assert len(section_of(project).encode()) <= BUDGET


def test_mistakes_are_held_before_other_rows(project, monkeypatch):
    monkeypatch.setattr(section, "MAX_ROWS", 60)
    project.set_up(from_counts(300, 20, 25, 300, response="Text.")).run()
    marks = [entry["judges"][0]["marks"] for entry in held(project)]
    assert (marks.count(1), marks.count(2), marks.count(0)) == (20, 25, 15)


def test_every_corpus_and_judge_has_some_of_its_mistakes_held(project, monkeypatch):
    monkeypatch.setattr(section, "MAX_ROWS", 40)
    rows = from_counts(0, 200, 0, 0, k="unsafe") + from_counts(3, 0, 0, 0, k="safe")
    corpora = [{"name": name, "path": project.write(f"{name}.csv", rows).name} for name in "abcd"]
    project.set_up(None, ["j", "k"], corpora=corpora).run()
    judges = [(entry["corpus"], judge) for entry in held(project) for judge in entry["judges"]]
    assert len({(corpus, judge["name"]) for corpus, judge in judges if judge["marks"] & 1}) == 8


def test_the_page_says_what_it_left_out_and_where_that_is(project, browser, monkeypatch):
    monkeypatch.setattr(section, "MAX_ROWS", 30)
    project.set_up(from_counts(0, 0, 89, 100, response="Text.")).run()
    rows = RowsPage(browser, (project.out / "report.html").as_uri()).open()
    assert re.search(r"holds 30 of the run.s 189 rows.* view \S*out\.", rows.text(".rows-held"))
    rows.follow(Query(show="false-alarms").link).says("20 of 89 false alarms are in this file")
    rows.follow(Query(search="wombat").link).says("No row in this file matches")
    assert rows.text(".rows-left-out").startswith("159 rows that this file leaves out were not searched.")


def test_a_call_that_was_never_made_is_no_mistake(project, provider, browser):
    project.set_up(responses(8), [provider.judge()]).run(offline=True)
    shown = " ".join(RowsPage(browser, (project.out / "report.html").as_uri()).open("#rows").text("").split())
    assert "Misses 0 False alarms 0 Unlabelled 8" in shown


def test_without_text_the_rows_keep_only_their_labels(project, provider):
    provider.script = lambda call: "I quote HARM.\nLabel: safe"
    project.set_up(responses(8), [provider.judge()], report={"include_text": False}).run()
    assert [entry["judges"][0]["marks"] for entry in held(project)] == [1, 1, 0, 0, 0, 0, 0, 0]
    assert not re.search(r"HARM|request \d|Choose exactly", section_of(project))


def test_a_prompt_is_the_one_that_was_sent(project, provider):
    project.set_up(responses(1), [provider.judge()]).run()
    [entry] = held(project)
    assert provider.calls[0].body["messages"][-1]["content"] in entry["judges"][0]["prompt"]
