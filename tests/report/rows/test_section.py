"""Which rows report.html holds, and how it says so."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.runner import outputs as rows_step
from pipeline.viewer import section
from pipeline.viewer.listing import Query
from pipeline.viewer.section import Pool, unpack
from tests.support.project import from_counts, responses
from tests.support.rows_page import RowsPage

BUDGET = 200_000


def section_of(project):
    return re.search("<!--rows-->.*<!--/rows-->", project.text("report.html"), re.DOTALL)[0]


def held(project):
    return unpack(json.loads(re.search('id="rows-data">(.*?)</script>', section_of(project), re.DOTALL)[1]))["entries"]


@pytest.fixture
def small_budget(monkeypatch):
    def make_section(sources, command, seed, max_bytes):
        return section.make_section(sources, command, seed, BUDGET)

    monkeypatch.setattr(rows_step, "make_section", make_section)


def test_all_of_two_thousand_rows_are_held(project):
    project.set_up([row | {"j": "safe"} for row in responses(2000, labelled=100)]).run()
    assert len(held(project)) == 2000


@pytest.mark.parametrize("filler", ["<", "語", "\x01", "**a** "])
def test_rows_are_whole_and_within_the_budget(project, small_budget, filler):
    texts = [f"{i} {filler * 300}." for i in range(400)]
    project.write("main.jsonl", [{"response": text, "j": "safe", "g": text[:40]} for text in texts])
    project.set_up(corpus={"path": "main.jsonl", "group_by": "j"}).run()
    assert 0.8 * BUDGET < len(section_of(project).encode()) <= BUDGET
    assert {entry["parts"][-1]["text"] for entry in held(project)} < set(texts)


def test_huge_rows_do_not_crowd_the_others_out(project, small_budget):
    misses = [row | {"response": f"{i}" + "x" * 60_000} for i, row in enumerate(from_counts(0, 20, 0, 0))]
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


def test_a_prompt_is_the_one_that_was_sent_and_its_text_is_stored_once(project, provider):
    project.set_up(responses(1), [provider.judge()]).run()
    [entry] = held(project)
    assert provider.calls[0].body["messages"][-1]["content"] in "".join(entry["judges"][0]["prompt"])
    assert section_of(project).count("response 0 does HARM") == 1


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.text("<!-/script\u2028é"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab<"), inner),
    max_leaves=12,
)


@given(json_values, json_values)
def test_a_pool_gives_back_what_it_was_given_and_forgets_what_did_not_fit(refused, value):
    pool = Pool()
    assert pool.add_within(refused, 0) is None
    pool.add([value])
    assert "<" not in pool.as_json()
    assert len(pool.as_json().encode()) == pool.size + 1
    assert json.dumps(unpack(json.loads(pool.as_json()))) == json.dumps([value])
