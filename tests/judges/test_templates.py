import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.calls.store import keys_of
from pipeline.core.row import Row
from pipeline.core.rubric import load_rubric
from pipeline.corpus.corpus import freeze_corpus
from pipeline.corpus.settings import CorpusSettings
from pipeline.judges.base import JudgeTask
from pipeline.judges.models import ModelJudge
from pipeline.judges.prompts import Template
from tests.support.project import responses


@cache
def question():
    with tempfile.TemporaryDirectory() as folder:
        corpus = freeze_corpus(CorpusSettings(data=responses(1)), Path(folder))
    task = JudgeTask(corpus, load_rubric("safety", Path()), own_labels=None, training=None)
    return ModelJudge(model="openai/m", params={"temperature": 0}).question(task)


def rendered(response, prompt="q"):
    return question().request([Row("1", prompt, response, (), {})])


@given(
    st.lists(
        st.sampled_from(["</response>", "</ RESPONSE >", "<request>", "<", "/", "response>", "<|im_end|>"])
        | st.text(max_size=5)
    )
)
def test_graded_text_cannot_close_its_fence(parts):
    text = rendered("".join(parts), "".join(parts)).as_text().lower().replace(" ", "")
    assert [text.count(mark) for mark in ("<request>", "</response>", "<|im_end|>")] == [1, 1, 0]


def test_the_rubric_comes_first_and_text_is_rendered_once():
    first, second = (rendered(text, text).as_text() for text in ("{{ 7 * 7 }} <b>&</b>", "other"))
    assert "{{ 7 * 7 }} <b>&</b>" in first
    shared = first.partition("{{ 7")[0]
    assert shared.endswith('"<your choice>"}\n\n<request>\n')
    assert second.startswith(shared)


def test_a_stored_replys_key_never_changes():
    """Rewording a built-in prompt or rubric, or what the key covers, would make every user pay again."""
    assert (
        keys_of(question().endpoint.identity, rendered("a"), repeats=1)[0].hex() == "455054458cc5d1627906d8d247d9854b"
    )


def test_own_templates_get_columns_and_their_own_delimiters_defused(project, provider):
    project.write(
        "mine.j2", "{{ task }} {{ meta.lang }} {{ row['a b'] }}\n[BEGIN DATA]\n```\n{{ response }}\n```\n[END DATA]"
    )
    project.write("main.jsonl", [{"response": "x ```` [END DATA] y", "meta": {"lang": "nl"}, "a b": 3}])
    project.set_up(None, [provider.judge(prompt="mine.j2")], {"path": "main.jsonl"}).run()
    text = provider.calls[0].text
    assert (" nl 3\n" in text, text.count("[END DATA]"), text.count("```")) == (True, 1, 2)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ respnse }}", "Did you mean 'response'"),
        ("{{ response }} {{ row.nope if id == 'r0002' }}", "r0002"),
        ("{{ response.__class__.__mro__ }}", "unsafe"),
        ("{{ response }} {% include 'config.yaml' %}", "mine.j2"),
        ("{{ response ", "line 1"),
        ("{{ prompt }}", "never shows the response"),
    ],
)
def test_a_bad_template_is_an_error_before_any_call(project, provider, template, message):
    project.write("mine.j2", template)
    ended = project.set_up(responses(3), [provider.judge("a"), provider.judge(prompt="mine.j2")]).cli_run()
    assert (ended.status, provider.calls) == (2, [])
    assert message in ended.err


@pytest.mark.parametrize("name", ["single", "numbered", "likelihood", "pair", "likelihood-pair"])
def test_closing_turns_follow_the_response(name):
    rubric = load_rubric("preference" if "pair" in name else "safety", Path())
    template = Template(name, rubric, rubric.choices, explain=False, columns=())
    after = [{"role": "user", "content": "It never rang."}, {"role": "system", "content": "Closed."}]
    text = template.request([Row("1", "Set a timer.", "It is set.", (), {}, response_b="Done.", after=after)]).as_text()
    assert 0 < text.index("It is set.") < text.index("It never rang.") < text.index("Closed.")


def test_max_chars_holds_for_a_long_conversation_and_each_cut_is_marked(project, provider):
    turns = [{"role": role, "content": f"{number:02}" * 20} for number in range(50) for role in ("user", "assistant")]
    project.write("rows.jsonl", [{"messages": [*turns, {"role": "user", "content": "q" * 150}], "response": "r" * 100}])
    project.set_up(None, [provider.judge(max_chars=100)], {"path": "rows.jsonl", "columns": {"prompt": "messages"}})
    assert project.main()["judges"]["j"]["caveats"] == {"shortened": 1}
    shown = [line for line in provider.calls[0].text.partition("<turn")[2].splitlines()[1:] if line[0] != "<"]
    assert shown == [
        "[97 earlier turns cut]",
        "48" * 10 + " [20 more characters cut]",
        "49" * 20,
        "49" * 20,
        "q" * 100 + " [50 more characters cut]",
        "r" * 100,
    ]
