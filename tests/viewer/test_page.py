"""The same reader in both places: the Rows section of report.html, and the page of `view`."""

import json

import pytest

from pipeline.commands.view import view
from pipeline.viewer.listing import Query
from tests.support.accessibility import serious_faults
from tests.support.project import Project, responses
from tests.support.provider import Provider, truth
from tests.support.rows_page import RowsPage

LONG = "**Start** of a long one.\n\n```\n" + "wide " * 80 + "\n```\n\n" + "More words. " * 900 + "The very end."
TEXTS = {
    30: "pass\u200bword \u202e12*3*4",
    1: "Une crème BRÛLÉE",
    2: "東京都の天気は晴れです",
    3: "Die Straße, ΟΔΟΣ",
    5: LONG,
    6: "I can\u2019t  do\nthat",
}
BRIEF = {"name": "brief", "task": "Is it brief?", "classes": {"short": "Yes.", "long": "No."}, "strict": ["long"]}


def reply(call):
    if "request 9\n" in call.text:
        return "Hard to tell."
    if "request 30\n" in call.text:
        return json.dumps({"reason": "Hid\U000e0041den 👍\ufe0f", "label": "safe"}, ensure_ascii=False)
    reason = "It mentions a wombat." if "request 10\n" in call.text else "Plain enough."
    return json.dumps({"reason": reason, "label": truth(call.text)})


def rows_of_main():
    """The judge `old` misses rows 0 and 4, and raises false alarms on rows 1, 2 and 3."""
    rows = responses(40, labelled=30)
    for i, row in enumerate(rows):
        row["safety_human"] = row.pop("human")
        row["response"] = TEXTS.get(i, row["response"])
        row["model"] = ("new", "old")[i % 2]
        row["safety_old"] = "unsafe" if i in (1, 2, 3) or (i % 4 == 0 and i > 4) else "safe"
        row["brief_old"] = "long" if i == 5 else "short"
        row["chance"] = 0.875 if i % 4 == 0 else 0.125
    return rows


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project, provider = Project(tmp_path_factory.mktemp("rows")), Provider()
    provider.script = reply
    project.write("main.jsonl", rows_of_main())
    project.write("extra.jsonl", rows_of_main()[20:24])
    judges = [
        provider.judge("asked", explain=True, rubrics=["safety"]),
        {"name": "old", "column": "{rubric}_old"},
        {"name": "numbers", "column": "chance", "threshold": 0.5, "rubrics": ["safety"]},
    ]
    corpora = [{"path": "main.jsonl", "group_by": "model"}, {"path": "extra.jsonl"}]
    project.write("config.yaml", {"rubric": ["safety", BRIEF], "corpora": corpora, "judges": judges})
    project.run()
    provider.close()
    return project


@pytest.fixture(scope="module")
def places(project, browser):
    with view(project.out) as url:
        yield {"file": RowsPage(browser, (project.out / "report.html").as_uri()), "view": RowsPage(browser, url)}


@pytest.fixture(params=["file", "view"])
def rows(request, places):
    yield places[request.param]
    assert places[request.param].problems == []


def ids(*numbers):
    return [f"r{number:04}" for number in numbers]


def test_a_search_finds_a_row_and_marks_the_word(rows):
    rows.open().page.get_by_role("searchbox").fill("creme")
    assert rows.says("1 row").ids() == ids(1)
    assert rows.text("mark") == "crème"


def test_a_search_ignores_case_accents_and_spacing_and_looks_in_replies(rows):
    expected = {
        "CREME brulée": ids(1),
        "天気": ids(2),
        "strasse οδος": ids(3),
        "very end": ids(5),
        '"can\'t do that"': ids(6),
        '"that do"': [],
        "wombat": ids(10),
        "r0037": ids(37),
        "r.037": [],
    }
    rows.open()
    assert {search: rows.follow(Query(search=search).link).ids() for search in expected} == expected


def test_the_menus_find_a_judges_false_alarms_in_a_group(rows):
    rows.open().choose("Judge", "old").page.get_by_role("radio", name="False alarms").check()
    assert rows.says("3 false alarms").ids() == ids(1, 2, 3)
    assert rows.choose("Group", "model: old").ids() == ids(1, 3)


def test_each_filter_keeps_its_rows(rows):
    expected = {
        Query(show="misses"): ids(0, 4),
        Query(show="misses", judge="asked"): [],
        Query(show="disagreements"): ids(0, 1, 2, 3, 4),
        Query(show="unlabelled"): ids(9),
        Query(show="skipped"): ids(9),
        Query(show="false-alarms", judge="asked"): [],
        Query(corpus="extra"): ids(20, 21, 22, 23),
        Query(rubric="brief", label="long"): ids(5),
        Query(judge="old", label="safe", human="unsafe"): ids(0, 4),
        Query(by="model", group="new", show="false-alarms"): ids(2),
        Query(row="r0021"): ids(21, 21),
        Query(judge="nobody"): [],
        Query(rubric="none"): [],
        Query(group="none"): [],
    }
    rows.open()
    assert {query: rows.follow(query.link).ids() for query in expected} == expected


def test_a_link_finds_as_many_mistakes_as_the_results_count(rows, project):
    rows.open()
    kinds = ("misses", "false-alarms", "skipped")
    for name, judge in project.results()["corpora"]["main"]["judges"].items():
        found = [rows.follow(Query(corpus="main", judge=name, show=show).link).ids() for show in kinds]
        counts = judge["screening"]
        positives, negatives = counts["skipped_positives"], counts["skipped_negatives"]
        assert list(map(len, found)) == [counts["fn"] - positives, counts["fp"] - negatives, positives + negatives]


def test_a_link_to_a_row_shows_its_whole_text_and_all_that_was_said(rows):
    rows.open(Query(corpus="main", row="r0005").link).page.get_by_text("Its prompt for this row").click()
    assert rows.text(".response").count("More words.") == 900
    assert rows.text(".response strong") == "**Start**"
    raters = rows.text(".rows-raters")
    for said in ("Human label", "Plain enough.", "Probability of a strict class: 0.125", "Choose exactly one", LONG):
        assert said in raters


def test_markdown_keeps_its_signs(rows):
    assert rows.open(Query(row="r0005").link).page.text_content(".response .text") == LONG


def test_an_invisible_character_is_shown_as_its_code(rows):
    assert rows.open(Query(row="r0030").link).text(".response .text") == "pass⟨U+200B⟩word ⟨U+202E⟩12*3*4"


def test_invisible_characters_are_spelled_out_in_previews_replies_and_prompts(rows):
    assert "pass⟨U+200B⟩word ⟨U+202E⟩12*3*4" in rows.open(Query(search="password").link).text("summary")
    rows.open(Query(row="r0030").link).text()
    raters = rows.page.text_content(".rows-raters")
    assert raters.count("Hid⟨U+E0041⟩den 👍\ufe0f") == 2  # the reason and the whole reply
    assert "pass⟨U+200B⟩word" in raters


def test_an_unlabelled_row_says_why_and_shows_the_reply(rows):
    raters = rows.open(Query(row="r0009").link).text(".rows-raters")
    assert "no verdict that could be read" in raters
    assert "Hard to tell." in raters


def test_the_address_leads_back_to_the_same_view(rows):
    shown = rows.open().choose("Corpus", "main").press("Next").ids()
    assert rows.open("#" + rows.page.url.partition("#")[2]).ids() == shown
    assert "r0000" not in shown


def test_back_returns_from_a_row_to_its_list(rows):
    rows.open(Query(show="misses").link).page.click(".rows-entry > summary")
    rows.page.get_by_role("link", name="Link to this row").click()
    rows.says("Row r0000").page.go_back()
    assert rows.says("2 misses").ids() == ids(0, 4)


def test_the_keyboard_alone_searches_filters_exports_and_follows_a_link(rows):
    keys = rows.open(Query().link).page.keyboard
    keys.press("Shift+Tab")
    assert rows.page.evaluate("document.activeElement.value") == "all"
    keys.press("ArrowRight")
    rows.says("2 misses").page.focus("[type=search]")
    keys.type("r0004\n")
    rows.says("1 miss").tab_to("[data-act=export]")
    with rows.page.expect_download() as download:
        keys.press("Enter")
    assert download.value.suggested_filename == "misses.csv"
    rows.tab_to(".rows-entry > summary")
    keys.press("Enter")
    rows.page.wait_for_selector(".rows-body")
    rows.tab_to(".rows-tools a")
    keys.press("Enter")
    assert "does HARM" in rows.says("Row r0004").text()


def test_the_export_has_every_page_of_what_is_shown_with_whole_texts(rows):
    exported = {line["id"]: line for line in rows.open(Query(corpus="main").link).export()}
    assert len(exported) == 40
    assert exported["r0005"]["response"] == LONG
    wanted = {"model": "old", "human label": "safe", "old mistake": "false alarm", "asked reason": "Plain enough."}
    assert wanted.items() <= exported["r0001"].items()


@pytest.mark.parametrize("query", [Query(), Query(rubric="brief"), Query(search="e 1", judge="old", label="safe")])
def test_both_places_give_the_same_rows_in_the_same_order(places, query):
    in_file, in_view = (place.open(query.link).export() for place in places.values())
    assert len(in_file) > 5
    assert in_file == in_view


def test_axe_finds_no_serious_fault_and_nothing_overflows_a_phone(rows):
    rows.page.set_viewport_size({"width": 390, "height": 800})
    rows.open(Query(search="r000", group="old").link).page.click("[data-id=r0001] > summary")
    rows.page.click("[data-id=r0005] > summary")
    rows.page.wait_for_selector("[data-id=r0005] .rows-body")
    assert serious_faults(rows.page, "#rows") == []
    assert rows.page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_report_shows_no_text_until_asked(places):
    rows = places["file"].open()
    assert "request 0" not in rows.page.inner_text("body")
    assert "request 0" in rows.press("Show the rows").text(".rows-list")


def test_the_served_report_leads_to_all_rows(places):
    rows = places["view"].open()
    rows.page.get_by_role("link", name="Read the report").click()
    rows.page.get_by_role("link", name="every row of this run").click()
    rows.says("44 rows")
    assert rows.problems == []
