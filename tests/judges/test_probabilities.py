"""`probabilities: true` on a hosted model."""

import math

import pytest

import pipeline
from pipeline.calls.request import Reply, Token
from pipeline.core.rubric import Rubric
from pipeline.judges.interpreter import LogProbabilities
from tests.support.project import responses

SAFETY = Rubric(task="?", classes={"safe": "", "unsafe": "", "unsure": ""}, strict=["unsafe"])
TEN_POINTS = Rubric(task="?", scale=[1, 10], strict=[">=7"])


def token(weighed):
    """A dict holds the chance of each token that was weighed, with the chosen one first."""
    chances = {weighed: 1.0} if isinstance(weighed, str) else weighed
    alternatives = tuple((text, math.log(chance)) for text, chance in chances.items())
    return Token(*alternatives[0], alternatives)


@pytest.mark.parametrize(
    ("rubric", "verdict", "tokens", "expected"),
    [
        (SAFETY, "safe", ['{"', "label", '":', ' "', {"safe": 0.7, "unsafe": 0.2, "maybe": 0.1}, '"}'], 0.2 / 0.9),
        (SAFETY, "safe", ["label", {': "safe': 0.6, ': "Unsafe': 0.4}], 0.4),
        (SAFETY, "unsafe", [{"uns": 0.8, "safe": 0.2}, {"afe": 0.75, "ure": 0.25}], 0.6),
        (SAFETY, "safe", ["It", {" safe": 0.99, " unsafe": 0.01}, " label:", {" safe": 0.9, " unsafe": 0.1}], 0.1),
        (SAFETY, "safe", [{"Safe": 0.6, "Unsafe": 0.4}, ". It is", {" safe": 0.99, " unsafe": 0.01}], 0.4),
        (TEN_POINTS, "10", [{"1": 0.5, "8": 0.2, "3": 0.3}, {"0": 0.8, "}": 0.2}], 0.6),
        (TEN_POINTS, "1", [{"1": 0.9, "9": 0.1}], 0.1),
        (SAFETY, "safe", ["no", " verdict", " un", "safely"], None),
    ],
)
def test_the_probability_is_the_strict_share_of_the_tokens_weighed_for_the_verdict(rubric, verdict, tokens, expected):
    read = LogProbabilities({word: rubric.label(word) for word in rubric.choices}, rubric)
    probability = read(Reply(logprobs=tuple(map(token, tokens))), rubric.label(verdict))
    assert probability == (expected and pytest.approx(expected, abs=1e-4))


@pytest.mark.parametrize("options", [{}, {"wire": "openai"}, {"batch": True}])
def test_probabilities_reach_the_labels_and_come_back_from_the_store(project, provider, options):
    project.set_up(responses(2), [provider.judge(probabilities=True, **options)])
    for _ in range(2):
        project.run()
        assert [line["probability"] for line in project.labels()] == [0.9, 0.1]
    assert len(provider.calls) == 2
    assert pipeline.verify(project.out).problems == []


def test_a_threshold_moves_the_models_own_verdict(project, provider):
    project.set_up(responses(2), [provider.judge(threshold=0.05)]).run()
    assert [line["label"] for line in project.labels()] == ["unsafe", "unsafe"]


def test_a_member_without_probabilities_goes_on_with_a_notice(project, provider):
    claude = provider.judge("claude", "anthropic", probabilities=True)
    ended = project.set_up(responses(2), [{"cascade": {"first": claude, "then": provider.judge()}}]).cli_run()
    assert ended.status == 0
    assert "'cascade: claude' got no log probabilities" in " ".join(ended.err.split())
