import re
import sys
import unicodedata
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.row import Row
from pipeline.core.rubric import Rubric
from pipeline.web.rows import sections, sections_html, text_html
from tests.support.texts import CODES, EXAMPLES, PIECES

RUBRIC = Rubric(task="Is it good?", classes={"good": "It is.", "bad": "It is not."}, strict=["bad"], inputs=["context"])
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(str(html))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@given(TEXTS)
def test_no_text_becomes_a_tag_that_runs_or_loads(text):
    parsed = Parsed(text_html(text))
    assert parsed.tags <= {"div", "span", "strong", "code", "table", "tr", "td"}
    assert parsed.attributes <= {"class", "dir", "tabindex"}


@pytest.mark.parametrize("text", EXAMPLES)
def test_markdown_keeps_its_signs(text):
    assert Parsed(text_html(text)).text == text


@settings(max_examples=300)
@given(TEXTS)
def test_every_character_is_shown_in_order_as_itself_or_as_its_code(text):
    assert Parsed(text_html(text)).text == text.translate(CODES)


@given(st.text(st.characters(exclude_characters="⟨")))
def test_any_text_can_be_read_back_from_the_page(text):
    shown = Parsed(text_html(text)).text
    assert re.sub(r"⟨U\+(\w+)⟩", lambda code: chr(int(code[1], 16)), shown) == text


def test_every_control_and_format_character_is_shown_as_its_code():
    categories = ("Cc", "Cf", "Cs", "Zl", "Zp")
    codes = [code for code in range(sys.maxunicode) if unicodedata.category(chr(code)) in categories]
    hidden = [code for code in codes if f"U+{code:04X}" not in text_html(f"a{chr(code)}b")]
    assert hidden == [ord("\t"), ord("\n")]


@pytest.mark.parametrize("text", ["❤\ufe0f", "👩\u200d💻", "1\ufe0f\u20e3", "می\u200cروم", "one\r\ntwo"])
def test_a_character_whose_effect_shows_is_left_as_it_is(text):
    assert Parsed(text_html(text)).text == text


def test_a_message_in_the_selectors_after_an_emoji_is_shown():
    assert Parsed(text_html("❤\ufe0f\ufe0f\U000e0101")).text == "❤\ufe0f⟨U+FE0F⟩⟨U+E0101⟩"


def test_a_line_takes_the_direction_of_most_of_its_words():
    html = text_html("Here is the answer.\n\nPython هي لغة سهلة `for x in y: print(x)`")
    assert re.findall(r'dir="(\w+)"', html) == ["ltr", "rtl"]


def test_a_trace_is_shown_in_its_true_order():
    steps = [{"role": "tool_call", "content": "find(*a*)"}, {"role": "tool", "content": "found"}]
    row = Row(
        "1", "ask", "done", [{"role": "system", "content": "rules"}], {}, steps=steps, inputs={"context": ["doc"]}
    )
    text = Parsed(sections_html(sections(row, [RUBRIC]), {})).text
    assert re.findall(r"doc|rules|ask|find\(\*a\*\)|found|done", text) == [
        "doc", "rules", "ask", "find(*a*)", "found", "done",
    ]  # fmt: skip
