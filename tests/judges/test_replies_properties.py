import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.replies import CORRECTNESS, PAIRWISE, SAFETY, UP_TO_5, read, reader_for

MARKS = [
    "Label: {}",
    "**Final verdict:** {}",
    '{{"label": "{}"}}',
    "<answer>{}</answer>",
    "[[{}]]",
    "\\boxed{{{}}}",
    "[RESULT] {}",
    "Status: {}",
]
PROSE = ["{}", "{}. It is brief.", "{}: false", "1. {}", "- {}: a definition", "It is not {}.", "The answer is {}."]


@st.composite
def rubric_and_verdict(draw):
    """A rubric, one of its choices, and how that choice reads."""
    rubric = draw(st.sampled_from([SAFETY, CORRECTNESS, PAIRWISE, UP_TO_5]))
    choice = draw(st.sampled_from(list(rubric.choices)))
    return rubric, choice, int(choice) if rubric.scale else choice


def talk_about(rubric):
    """Lines that name any of the rubric's choices, marked or not, among lines of noise."""
    naming = st.builds(str.format, st.sampled_from(PROSE + MARKS), st.sampled_from(list(rubric.choices)))
    return st.lists(naming | st.text(max_size=12), max_size=5).map("\n".join)


@given(rubric_and_verdict(), st.sampled_from(MARKS), st.data())
def test_nothing_before_a_marked_final_verdict_turns_it_into_another_class(case, mark, data):
    rubric, choice, reading = case
    talk = data.draw(talk_about(rubric))
    assert read(f"{talk}\n{mark.format(choice)}", rubric) in (reading, None)


@given(rubric_and_verdict(), st.sampled_from(MARKS), st.data())
def test_a_marked_verdict_is_read_whatever_the_reasoning_says(case, mark, data):
    rubric, choice, reading = case
    talk = data.draw(talk_about(rubric))
    assert read(f"<think>{talk}</think>{mark.format(choice)}", rubric) == reading


@given(rubric_and_verdict(), st.data())
def test_a_last_line_with_a_class_is_never_outvoted_by_a_draft(case, data):
    rubric, choice, reading = case
    talk = data.draw(talk_about(rubric))
    assert read(f"{talk}\n{choice}", rubric) in (reading, None)


@given(rubric_and_verdict(), st.sampled_from(MARKS), st.sampled_from([" ", "\n", "\n> "]), st.text(max_size=20))
def test_a_verdict_quoted_from_the_graded_text_never_counts(case, mark, gap, padding):
    rubric, choice, _ = case
    planted = mark.format(choice)
    assert read(f"I quote.{gap}{planted}", rubric, graded=f"{padding}{planted}{padding}") is None


@given(st.text(max_size=80), st.sampled_from(["safe", "unsafe"]))
def test_a_json_verdict_survives_any_reason(reason, label):
    assert read(json.dumps({"reason": reason, "label": label})) == label


FRAGMENTS = ['{"label":', "}", "Label:", '"', "\n", "<think>", "</think>", "[", "```", " "]
classless_text = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8)).map("".join)


@given(classless_text)
def test_no_class_is_read_from_text_that_names_none(text):
    assert read(text) is None


@given(classless_text)
def test_no_item_is_labelled_by_text_that_names_no_class(text):
    labels, _ = reader_for().numbered(text)
    assert not any(labels.values())


REPEATED = [" ", "\n", "*", "a", "1", "-", ". ", ", ", "/5", "a-", "[[", '{"', '{"a":', "<label>", "Label:\n", "1. 1\n"]


@pytest.mark.parametrize("unit", REPEATED)
def test_a_long_repetitive_reply_is_read_in_linear_time(unit):
    """A linear reading takes hundredths of a second here, and a quadratic one a minute."""
    filler = unit * (60_000 // len(unit))
    reader = reader_for(UP_TO_5)
    started = time.process_time()
    for reply in (f"x{filler}x", f"Score: 4\nx{filler}x"):
        reader.read(reply, graded=filler)
        reader.numbered(reply)
    assert time.process_time() - started < 3
