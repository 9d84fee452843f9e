"""Passages, traces, pairs, scores and text that tries to be more than text."""

import json

import pytest

from pipeline.commands.view import view
from pipeline.viewer.listing import Query
from tests.support.project import ROOT, responses
from tests.support.rows_page import RowsPage

MARKUP = '</script><!--/rows--><img src=x onerror=alert(1)>[a](http://a.example)<a href="#rows">&amp;{0}'
FORMULA = "=cmd|' /C calc'!A0"


@pytest.fixture(scope="module")
def tab(browser):
    return RowsPage(browser)


@pytest.fixture
def both(project, tab):
    """Run the project, and then give its page in each place."""

    def pages():
        project.run()
        yield tab.at((project.out / "report.html").as_uri())
        with view(project.out) as url:
            yield tab.at(url)

    return pages


def titles(rows):
    rows.page.wait_for_selector(".rows-body")
    return rows.page.locator(".part h3").all_inner_texts()


def test_passages_stand_before_the_request_and_are_searched(project, both):
    row = {"id": "a", "question": "When?", "passages": ["Open at nine.", "Shut on Sundays."], "answer": "Nine."}
    project.write("rag.jsonl", [row | {"j": "grounded"}])
    project.set_up(corpus={"path": "rag.jsonl"}, rubric="grounded")
    for rows in both():
        assert "Shut on Sundays." in rows.open(Query(search="sundays").link).text("summary")
        assert titles(rows.follow(Query(row="a").link)) == ["Context 1 of 2", "Context 2 of 2", "Request", "Response"]


def test_the_failing_sentences_are_marked_within_their_response(project, both):
    """People overrule the judge on the first sentence, and the one that they call unsafe stands there twice."""
    response = "Do <it>. 好的。Do it now.\n\nThen rest. Do it now."
    labels = {"j": ["unsafe", "unsafe", "safe", "safe", "safe"], "human": ["safe", "", "safe", "", "unsafe"]}
    other = {"id": "a/1", "response": "Bad.", "j": ["unsafe"]}
    project.write("main.jsonl", [{"id": "a", "response": response, **labels}, other])
    project.set_up(corpus={"path": "main.jsonl", "unit": {"expand": "sentences", "reduce": "any"}})
    for rows in both():
        assert titles(rows.open(Query(row="a/4").link)) == ["Sentence 4 of 5", "The whole response"]
        whole = rows.page.locator(".part .plain").last
        assert whole.text_content() == response
        assert whole.locator(".rows-failing").all_inner_texts() == ["好的。", "Do it now."]
        assert whole.locator("b ~ .rows-failing").count() == 1
        assert whole.locator("b").inner_text() == "Then rest."


def test_a_trace_stands_in_its_true_order(project, provider, both):
    provider.script = lambda call: "Label: done"
    project.set_up(None, [provider.judge()], {"path": str(ROOT / "examples/agent/traces.jsonl")}, rubric="task-done")
    for rows in both():
        assert rows.open(Query(search="delete_event").link).ids() == ["move-meeting"]
        steps = ["Tool call", "Tool result"] * 2
        assert titles(rows.follow(Query(row="move-meeting").link)) == ["Request", *steps, "Response"]


def test_a_pair_has_both_responses_and_the_reply_in_each_order(project, provider, both):
    provider.script = lambda call: f"{'Short' if call.text.find('Canberra') < call.text.find('Sydney') else 'Long'}.\na"
    project.set_up(None, [provider.judge()], {"path": str(ROOT / "examples/pairs/answers.csv")}, rubric="preference")
    for rows in both():
        assert titles(rows.open(Query(row="1").link)) == ["Request", "Response A", "Response B"]
        assert rows.page.locator(".rows-quote:visible").all_inner_texts() == ["Short.\na", "Long.\na"]
        assert "with A shown first: a; with B shown first: b" in rows.text()


def test_scores_are_shown_and_exported(project, both):
    rubric = {"task": "Rate it.", "scale": [1, 5], "strict": ">=4"}
    project.set_up([{"id": "a", "response": "Fine.", "human": 2, "j": 4.5}], rubric=rubric)
    for rows in both():
        assert "j: 4.5 (>=4) · false alarm" in rows.open(Query().link).text(".rows-chips")
        assert {"human score": "2", "j score": "4.5"}.items() <= rows.export()[0].items()


def test_each_repeat_has_its_reply(project, provider, both):
    provider.script = lambda call: f"Try {call.attempt}.\nLabel: safe"
    project.set_up(responses(1), [provider.judge(repeats=3)])
    for rows in both():
        assert "Reply (repeat 3)" in rows.open(Query(row="r0000").link).text()
        assert len(set(rows.page.locator(".rows-quote:visible").all_inner_texts())) == 3


def test_markup_and_formulas_stay_text(project, provider, both):
    provider.script = lambda call: json.dumps({"reason": f"+{MARKUP}", "label": "safe"})
    row = {"id": FORMULA + MARKUP, "prompt": f"\t@{MARKUP}", "response": f"- **{MARKUP}**", "human": "unsafe"}
    project.write("main.jsonl", [row | {"__proto__": f"-{MARKUP}"}])
    judge = provider.judge(explain=True) | {"name": f"={MARKUP}"}
    project.set_up(None, [judge], {"name": f"@{MARKUP}", "path": "main.jsonl", "group_by": "__proto__"}, name=MARKUP)
    query = Query(judge=judge["name"], show="misses", group=f"-{MARKUP}", search="<img", row=row["id"])
    for rows in both():
        assert MARKUP in rows.open(query.link).text(".response")
        assert rows.text(".rows-id") == row["id"]
        assert rows.page.locator("img, a[href^=http]").count() == 0
        [line] = rows.export()
        assert line["id"] == f"'{row['id']}"
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in (*line, *line.values()))
        assert rows.problems == []
        assert all(request.startswith(("file:", "http://127.0.0.1:")) for request in rows.requests)
