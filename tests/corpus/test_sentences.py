# ruff: noqa: RUF001
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.corpus.sentences import sentences


@pytest.mark.parametrize(
    "expected",
    [
        ["It opened in 1889.", "It is 330.5 m tall!", "Is it iron?"],
        ["Dr. J. K. Rowe, e.g. Jo, lives in the U.S. Virgin Islands.", "See Fig. 2 for more."],
        ['She said "Go."', "He went (at last.)", "**Done.**", "Next."],
        ["It rains a lot. [1][2]", "It snows [3].", "It clears."],
        ["Open example.com/a.html or call f(x).y and wait... then stop."],
        ["Это дом.", "Он старый."],
        ["هل هذا صحيح؟", "نعم."],
        ["यह घर है।", "यह पुराना है।"],
        ["집이 큽니다.", "오래되었습니다."],
        ["วันนี้อากาศดีมาก", "เราจะไปทะเลกัน"],
        [""],
    ],
)
def test_sentences_that_spaces_part(expected):
    assert sentences(" ".join(expected)) == expected


@pytest.mark.parametrize(
    "expected",
    [
        ["塔高330.5米。", "是铁做的吗？！", "他说：“是的。”", "“好。”"],
        ["彼は「行く。」と言った。", "私は残った。"],
    ],
)
def test_sentences_that_nothing_parts(expected):
    assert sentences("".join(expected)) == expected


def test_each_item_of_a_list_is_a_sentence_and_code_stays_whole():
    text = "Steps\n---\n1. Boil it\n2. Cool it\n\n```\nx = 1. Y\nz = 2\n```\nDone."
    assert sentences(text) == ["Steps\n---", "1. Boil it", "2. Cool it", "```\nx = 1. Y\nz = 2\n```", "Done."]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*".!?。」”\n []1aB字", "```", "Dr", "…"])).map("".join))
def test_only_white_space_is_dropped(text):
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())
