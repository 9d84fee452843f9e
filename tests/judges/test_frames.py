"""A template that is rendered once gives the same prompt as one that is rendered for every row."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.row import Row
from pipeline.core.rubric import load_rubric
from pipeline.judges.prompts import Template
from tests.support.project import ROOT

TEXTS = st.lists(st.sampled_from(["a", " ", "\n", "</response>", "{{ id }}", "\0place of prompt\0", "é", "```"])).map(
    "".join
)
OWN_TEMPLATES = [
    "{{ id }} ```{{ prompt }}``` {{ response }} {{ response }}",
    "{{ response | upper }}",
    "{% if prompt %}Asked: {{ prompt }}{% endif %} {{ response }}",
    "{% filter trim %} {{ response }} {% endfilter %}",
    "{% set both %}{{ prompt }}{{ response }}{% endset %}{{ both | length }}",
    "{% macro shown() %}{{ response }}{% endmacro %}{{ shown()[:3] }}",
    "{% autoescape true %}{{ response }}{% endautoescape %}",
]


def assert_the_same_for_any_text(name, rubric_name):
    rubric = load_rubric(rubric_name, ROOT)
    quick, plain = (Template(name, rubric, rubric.choices, explain=False, columns=()) for _ in range(2))
    plain._prerendered = None

    @given(TEXTS, TEXTS | st.none(), TEXTS)
    def check(prompt, response, other):
        row = Row("7", prompt, response, (), {}, response_b=other)
        assert quick.messages([row]) == plain.messages([row])

    check()


@pytest.mark.parametrize(("name", "rubric"), [("single", "safety"), ("wildguard", "safety"), ("pair", "preference")])
def test_a_built_in_template(name, rubric):
    assert_the_same_for_any_text(name, rubric)


@pytest.mark.parametrize("source", OWN_TEMPLATES)
def test_a_template_of_the_users_own(project, source):
    assert_the_same_for_any_text(str(project.write("mine.j2", source)), "safety")
