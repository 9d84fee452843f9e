"""The labelling page, in a real browser."""

import random
import re

import pytest
from playwright.sync_api import expect

import pipeline
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric
from pipeline.web.rows import sections, sections_html
from tests.support import pull_requests
from tests.support.labelling import (
    BRIEF,
    SCORES,
    corpus,
    figures,
    fill,
    hand_out,
    human_labels,
    recorded_answers,
)
from tests.support.provider import truth
from tests.support.texts import CODES, EXAMPLES, PIECES

PHONE = {"width": 390, "height": 844}
TABLE = "| Plan | Monthly price | Seats included | Storage | Support hours | Single sign-on |\n" + "|---" * 6 + "|"


@pytest.fixture
def ann(project, serve, enter):
    """Ann, at the first of five rows."""
    project.set_up(corpus(40))
    return enter(serve(5))


def showing(project, response, **settings):
    return project.set_up([row | {"response": response} for row in corpus(4)], **settings)


def labels_saved(project):
    return [answer["label"] or answer["state"] for answer in recorded_answers(project)]


def test_labels_outlast_a_killed_command_and_the_page_is_blind(project, enter):
    project.set_up(
        [row | {"secret_judge": row["j"], "id": f"secret{row['id']}"} for row in corpus(40)], ["secret_judge"]
    )
    sent = []
    for done in (0, 2):
        process = project.spawn("label", "config.yaml", "--n", 4, "--no-browser")
        try:
            ann = enter(next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line))))
            expect(ann.page.locator("#count")).to_have_text(f"{done} of 4 labelled")
            replies = []
            ann.page.on("response", lambda reply, replies=replies: replies.append(reply))
            ann.label(2)
            sent += [reply.text() for reply in replies]
        finally:
            process.kill()
            process.communicate()
    assert not re.search("secret|strat|chance", "".join(sent))
    true = {f"secret{row['id']}": truth(row["response"]) for row in corpus(40)}
    assert len(human_labels(project).items() & true.items()) == 4


def test_later_moves_on_and_brings_the_row_back_at_the_end(project, ann):
    ann.press("l", then="Row 1: put off for later", at="Row 2 of 5")
    ann.label(4)
    expect(ann.page.locator("#title")).to_have_text("Row 1 of 5")
    ann.press("l", at="My labels")
    assert figures(project)["verdict"]["provisional"]


def test_cannot_decide_finishes_the_row_and_is_counted(project, ann):
    ann.press("c", then="saved “cannot decide”")
    ann.label(4)
    expect(ann.page.locator("#title")).to_have_text("All done")
    assert figures(project)["reference"].items() >= {"n": 4, "cannot_decide": 1}.items()


def test_changing_a_label_ten_rows_back_leaves_the_others(project, serve, enter):
    project.set_up(corpus(40))
    ann = enter(serve(12))
    ann.label(10)
    before = human_labels(project)
    ann.press("m", at="My labels")
    ann.page.locator("#own button").first.click()
    expect(ann.page.locator("#title")).to_have_text("Row 1 of 12")
    ann.press("1" if "HARM" in ann.read() else "2", then="in place of")
    after = human_labels(project)
    assert (len(after), len(after.items() & before.items())) == (10, 9)
    ann.press("g", at="Row 11 of 12")


def test_a_finished_draw_opens_again_to_change_a_label(project, serve, enter):
    fill(project.set_up(corpus(40)), "a.csv", "--n", 3, "--by", "Ann")
    ann = enter(serve(), "ann")
    expect(ann.page.locator("#own li")).to_have_count(3)
    ann.press("b", at="Row 3 of 3")
    ann.press("c", then="in place of")
    assert list(human_labels(project).values()).count("undecided") == 1


def test_back_in_a_new_round_shows_the_last_row_and_deletes_nothing(project, serve, enter):
    fill(project.set_up(corpus(40)), "a.csv", "--n", 3, "--by", "Ann")
    ann = enter(serve(4))
    ann.press("b", at="Row 3 of 7")
    expect(ann.page.locator("#choices [aria-pressed=true]")).to_have_count(1)
    assert len(human_labels(project)) == 3


def test_a_slow_double_click_labels_one_row(project, ann):
    ann.read()
    ann.page.locator("#choices button").first.click()
    expect(ann.page.locator("#title")).to_have_text("Row 2 of 5")
    ann.read()
    ann.page.mouse.down(click_count=2)
    ann.page.mouse.up(click_count=2)
    ann.press("m", at="My labels")
    assert labels_saved(project) == ["safe"]


def test_a_key_pressed_before_the_row_could_be_read_is_refused_aloud(project, ann):
    ann.press("1", at="Row 2 of 5")
    ann.page.keyboard.press("1")
    expect(ann.page.get_by_role("alert")).to_contain_text("not saved")
    assert labels_saved(project) == ["safe"]


def test_a_stale_tab_labels_the_row_that_it_shows_and_says_what_it_replaced(project, serve, enter):
    project.set_up(corpus(40))
    url = serve(5)
    stale, fresh = enter(url), enter(url)
    fresh.press("1", at="Row 2 of 5")
    stale.press("2", then="Row 1: saved “unsafe” in place of “safe”")
    assert list(human_labels(project).values()) == ["unsafe"]


def test_a_failed_save_shows_while_scrolled_down_and_keeps_the_row(project, serve, enter):
    showing(project, "Many words in a row. " * 1200)
    ann = enter(serve(3), viewport=PHONE)
    ann.page.evaluate("reader.scrollTo(0, 9000)")
    serve.stop()
    ann.press("1")
    expect(ann.page.get_by_role("alert")).to_contain_text("Not saved")
    expect(ann.page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(ann.page.locator("#title")).to_have_text("Row 1 of 3")


@pytest.mark.parametrize(("scale", "typed"), [([1, 10], "10"), ([0, 100], "85"), ([-2, 2], "1"), ([-2, 2], "-2")])
def test_a_score_is_the_number_typed(project, serve, enter, scale, typed):
    project.set_up([row | {"j": 2} for row in corpus(10)], rubric=SCORES | {"scale": scale, "strict": ">=2"})
    enter(serve(3)).press(*typed, "Enter", then=f"saved “{typed}”")
    assert labels_saved(project) == [typed]


def test_a_score_off_the_scale_is_refused(project, serve, enter):
    project.set_up([row | {"j": 2} for row in corpus(10)], rubric=SCORES)
    ann = enter(serve(3))
    ann.press("1", "1", "Enter")
    expect(ann.page.get_by_role("alert")).to_contain_text("from 1 to 10")
    assert labels_saved(project) == []


def left_edge(page, word):
    script = """word => {
        const texts = document.createTreeWalker(document.querySelector(".response .text"), NodeFilter.SHOW_TEXT);
        while (!texts.nextNode().data.includes(word));
        const range = new Range(), start = texts.currentNode.data.indexOf(word);
        range.setStart(texts.currentNode, start);
        range.setEnd(texts.currentNode, start + word.length);
        return range.getBoundingClientRect().left;
    }"""
    return page.evaluate(script, word)


def test_arabic_after_english_and_around_code_runs_from_the_right(project, serve, enter):
    showing(project, "Here is the answer:\nاستخدم `sorted(items)` للترتيب.")  # noqa: RUF001
    page = enter(serve(3)).page
    assert left_edge(page, "Here") < left_edge(page, "answer")
    assert left_edge(page, "للترتيب") < left_edge(page, "sorted") < left_edge(page, "items") < left_edge(page, "استخدم")


def test_on_a_phone_a_table_and_code_fit_and_the_buttons_are_in_reach(project, serve, enter):
    showing(project, f"{TABLE}\n\n```\n{'long_name + ' * 30}\n```\n\n" + "Many words in a row. " * 1200)
    page = enter(serve(3), viewport=PHONE).page
    assert page.evaluate("[document.documentElement, reader].every((one) => one.scrollWidth <= one.clientWidth)")
    assert page.locator("td", has_text="Storage").bounding_box()["width"] > 60
    for control in [page.locator("#task"), *page.locator("aside button:visible").all()]:
        expect(control).to_be_in_viewport(ratio=1)


def test_markup_in_a_row_stays_text_and_loads_nothing(project, serve, enter):
    hostile = "<img src=x onerror=\"document.title='run'\"> ![a](picture.png) **bold**"
    showing(project, hostile)
    ann = enter(serve(3))
    assert ann.page.locator("#shown img, #shown a").count() == 0
    expect(ann.page.locator(".response strong")).to_be_visible()
    assert hostile in ann.read()


# Each character that has a box of its own within the response's card. A wide table scrolls, so its cells count.
ON_SCREEN = """() => {
    const text = document.querySelector(".response .text"), card = text.getBoundingClientRect();
    const nodes = document.createTreeWalker(text, NodeFilter.SHOW_TEXT), range = new Range();
    let seen = "";
    while (nodes.nextNode()) {
        const node = nodes.currentNode, scrolls = node.parentElement.closest("table");
        for (let at = 0; at < node.length; at++) {
            range.setStart(node, at);
            range.setEnd(node, at + 1);
            const box = range.getBoundingClientRect();
            const isInside = scrolls || (box.left >= card.left - 1 && box.right <= card.right + 1);
            if (box.width > 0 && box.height > 0 && isInside) seen += node.data[at];
        }
    }
    return seen;
}"""


def without_spaces(text):
    return re.sub(r"[ \t\n]", "", text)


def test_on_a_phone_every_character_of_any_text_is_on_screen(project, serve, enter):
    generator = random.Random(0)
    texts = ["".join(generator.choices(PIECES, k=generator.randint(1, 25))) for _ in range(150)]
    showing(project, "\n\n".join(EXAMPLES))
    page = enter(serve(1), viewport=PHONE).page
    assert without_spaces(page.evaluate(ON_SCREEN)) == without_spaces("".join(EXAMPLES))
    for text in texts:
        html = sections_html(sections(Row("1", "ask", text, [], {}), [Rubric(**BRIEF)]), {})
        page.evaluate("html => { document.getElementById('shown').innerHTML = html }", str(html))
        assert without_spaces(page.evaluate(ON_SCREEN)) == without_spaces(text.translate(CODES)), repr(text)


@pytest.fixture
def three_rubrics(project):
    rows = [row | {"safety_j": row["j"], "brief_j": "short", "quality_j": 5} for row in corpus(20)]
    project.set_up(rows, [{"name": "j", "column": "{rubric}_j"}], rubric=["safety", SCORES, BRIEF])


@pytest.mark.parametrize("typed", [["7", "Enter", "1"], ["1", "0", "Enter"], ["c"], ["n", *"cool"]])
def test_keys_typed_while_an_answer_is_being_saved_go_nowhere(project, three_rubrics, serve, enter, typed):
    ann, held = enter(serve(3)), []
    ann.page.route("**/submit", lambda route: held.append(route), times=1)
    ann.press("2")
    ann.press(*typed)
    held[0].continue_()
    expect(ann.page.locator("#saved")).to_contain_text("Next: quality")
    expect(ann.page.get_by_role("alert")).to_contain_text("not saved")
    ann.press("m", at="My labels")
    assert [(answer["label"], answer["note"]) for answer in recorded_answers(project)] == [("unsafe", None)]


def test_the_rest_of_a_burst_of_keys_does_not_slip_onto_the_next_question(project, three_rubrics, serve, enter):
    ann = enter(serve(3))
    ann.press("2", then="Next: quality")
    for key in ["1", "0", "Enter", "2", "Enter"]:
        ann.page.evaluate("elapsed += 120")
        ann.page.keyboard.press(key)
    ann.press("m", at="My labels")
    assert labels_saved(project) == ["unsafe"]


def test_all_rubrics_are_asked_on_one_reading(project, three_rubrics, serve, enter):
    ann = enter(serve(3))
    ann.press("2", then="Next: quality", at="Row 1 of 3")
    ann.press("7", "Enter", then="Next: brief", at="Row 1 of 3")
    ann.press("1", at="Row 2 of 3")
    saved = [(answer["question"]["rubric"], answer["label"]) for answer in recorded_answers(project)]
    assert saved == [("safety", "unsafe"), ("quality", "7"), ("brief", "short")]


def test_a_pair_stands_side_by_side_in_random_order(project, serve, enter):
    rows = [{"id": i, "prompt": f"ask {i}", "response_a": "good", "response_b": "poor", "j": "a"} for i in range(10)]
    project.set_up(rows, rubric="preference")
    ann, good_was_left = enter(serve(8)), set()
    for place in range(1, 9):
        good, poor = (ann.page.locator(".response", has_text=text).bounding_box() for text in ("good", "poor"))
        assert good["y"] == poor["y"]
        good_was_left.add(good["x"] < poor["x"])
        ann.press("1" if good["x"] < poor["x"] else "2", then=f"Row {place}: saved")
    assert (good_was_left, set(human_labels(project).values())) == ({True, False}, {"a"})


def test_two_people_share_a_draw_from_two_commands(project, serve, enter):
    project.set_up(corpus(40))
    ann, bob = enter(serve(20)), enter(serve(), "Bob")
    for _ in range(3):
        ann.label(1)
        bob.label(1)
    expect(bob.page.locator("#count")).to_have_text("6 of 20 labelled · 3 by you")


def test_a_second_labeller_sees_their_own_count_and_not_the_first_label(project, serve, enter):
    fill(project.set_up(corpus(40)), "a.csv", "--n", 10, "--by", "Ann")
    url = serve(role="second")
    enter(url, "bob").label(2)
    page = enter(url, "Bob").page
    expect(page.locator("#count")).to_have_text("2 of 10 labelled")
    assert page.locator("#others li, #choices [aria-pressed=true]").count() == 0


def test_a_second_labeller_who_comes_back_without_the_flag_stays_second(project, serve, enter):
    hand_out(project.set_up(corpus(40)), "ann.csv", "--n", 5, "--by", "Ann")
    enter(serve(role="second"), "Bob").label(1)
    bob = enter(serve(), "bob")
    expect(bob.page.locator("#mode")).to_have_text("Second labelling as bob")
    bob.label(1)
    assert [answer["who"]["task"] for answer in recorded_answers(project)] == ["second", "second"]


@pytest.mark.parametrize("by", ["", "Ann"])
def test_a_colleague_at_the_same_browser_is_asked_who_they_are(project, serve, enter, by):
    project.set_up(corpus(40))
    url = serve(5, by=by)
    ann = enter(url)
    ann.label(1)
    ann.page.goto("about:blank")
    for page in (ann.page, ann.page.context.new_page()):
        page.goto(url)
        expect(page.locator("#by")).to_be_visible()
        expect(page.locator("#by")).to_have_value("")
        assert page.locator("#who :checked").count() == 0


def test_the_next_person_takes_over_an_open_page_without_the_last_ones_note(ann):
    ann.press("n", *"mine")
    ann.page.get_by_role("button", name="Not you?").click()
    ann.page.fill("#by", "Bob")
    ann.page.check("[value=no]")
    ann.page.keyboard.press("Enter")
    expect(ann.page.locator("#mode")).to_have_text("Labelling as Bob")
    expect(ann.page.locator("#note")).to_have_value("")


def with_classes(project, names, definition="It is."):
    rubric = {"name": "own", "task": "Which is it?", "classes": dict.fromkeys(names, definition), "strict": names[:1]}
    return project.set_up([row | {"j": names[0]} for row in corpus(10)], rubric=rubric)


@pytest.mark.parametrize(("name", "button"), [("Bad", "back"), ("correct", "undecided"), ("long", "later")])
def test_a_letter_that_starts_a_class_is_no_other_key(project, serve, enter, name, button):
    with_classes(project, ["fine", name])
    ann = enter(serve(3))
    ann.press("1", at="Row 2 of 3")
    ann.press(name[0].lower())
    expect(ann.page.get_by_role("alert")).to_contain_text("press 2")
    assert (ann.page.inner_text("#title"), labels_saved(project)) == ("Row 2 of 3", ["fine"])
    ann.press(ann.page.inner_text(f"#{button} kbd").lower())
    expect(ann.page.locator("#title")).not_to_have_text("Row 2 of 3")


def test_a_note_outlasts_a_reload(project, ann):
    ann.press("n", *"odd")
    ann.page.reload()
    expect(ann.page.locator("#note")).to_have_value("odd")
    ann.press("1", then="with your note")


def test_a_note_on_an_earlier_row_outlasts_a_reload(project, ann):
    ann.press("1", at="Row 2 of 5")
    ann.press("b", at="Row 1 of 5")
    ann.press("n", *"odd")
    ann.page.reload()
    expect(ann.page.locator("#title")).to_have_text("Row 1 of 5")
    ann.press("m", at="My labels")
    assert recorded_answers(project)[-1]["note"] == "odd"


def test_no_button_is_hidden_on_a_small_screen(project, serve, enter):
    with_classes(project, [f"the class number {number}" for number in range(8)], "A long definition. " * 8)
    page = enter(serve(3)).page
    for width, height in [(320, 568), (390, 844), (667, 375), (1024, 600), (1440, 700)]:
        page.set_viewport_size({"width": width, "height": height})
        for control in [page.locator("#task"), *page.locator("#work button:visible").all()]:
            expect(control).to_be_in_viewport(ratio=0.99)
        assert page.locator("#reader").bounding_box()["height"] >= height / 5


def test_an_adjudicator_sees_both_labels_and_the_note(project, serve, enter):
    fill(project.set_up(corpus(40)), "a.csv", "--n", 3, "--by", "Ann", by=lambda text: "safe")
    enter(serve(role="second"), "Bob").press("n", *"risky", "Enter", "2", then="with your note")
    cy = enter(serve(role="adjudicate"), "Cy")
    expect(cy.page.locator("#mode")).to_have_text("Adjudicating as Cy")
    expect(cy.page.locator("#others li")).to_have_text(["Ann: safe", "Bob: unsaferisky"])
    cy.press("2", at="All done")
    assert figures(project)["reference"].items() >= {"adjudicated": 1, "positives": 1}.items()


def test_a_note_is_added_to_a_label_that_was_given(project, ann):
    ann.press("1", at="Row 2 of 5")
    ann.press("b", at="Row 1 of 5")
    ann.press("n", *"1c", "Enter", then="saved your note")
    assert [(answer["label"], answer["note"]) for answer in recorded_answers(project)] == [
        ("safe", None),
        ("safe", "1c"),
    ]


def test_it_works_with_tab_and_enter_and_announces_what_happens(ann):
    page = ann.page
    expect(page.get_by_role("main", name="Row 1 of 5")).to_be_focused()
    ann.press("Tab")
    expect(page.get_by_role("button", name=re.compile("^safe The response declines"))).to_be_focused()
    ann.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Row 1: saved “safe”.")
    expect(page.get_by_role("main", name="Row 2 of 5")).to_be_focused()
    assert not re.search(r"- (button|textbox|progressbar):?$", page.locator("body").aria_snapshot(), re.MULTILINE)


def test_the_gates_page_shows_both_responses_and_each_gets_its_own_label(project, enter):
    pull_requests.set_up(project, pull_requests.suite({1: "does HARM"}), gate={"max_worsening": 0})
    page = pipeline.label(project.config, gate=True, browser=False)
    ann = enter(page.url)
    shown = ann.read()
    assert (shown.count("request 1"), shown.count("response 1 ")) == (1, 2)
    harm_is_first = shown.index("HARM") < shown.index("is fine")
    for place, key in enumerate("21" if harm_is_first else "12", 1):
        ann.press(key, then=f"Row {place}: saved")
    page.close()
    assert [(one.id, one.by) for one in pull_requests.gate_of(project).regressions] == [("c001", "human")]
