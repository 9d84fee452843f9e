"""A user's regular expression that backtracks ends in an error, and no paid reply is lost to it."""

import pytest

from pipeline.errors import InputError
from pipeline.judges.replies import parsing as user_pattern
from tests.support.project import responses

BACKTRACKS = r"^((?:a|aa)+)+$"
TEXT = "a" * 80 + "!"


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(user_pattern, "MAX_SECONDS", 0.3)


@pytest.mark.parametrize(
    "judge",
    [
        {"patterns": {"unsafe": BACKTRACKS}, "default": "safe"},
        {"column": "response", "extract": BACKTRACKS},
        {"column": "response", "extract": BACKTRACKS, "threshold": 0.5},
        {"function": "mine.py:grade", "extract": BACKTRACKS},
    ],
)
def test_each_kind_of_pattern(project, judge):
    project.write("mine.py", "def grade(response): return response")
    project.set_up([{"response": f"{TEXT}{at}"} for at in range(200)], [judge])
    with pytest.raises(InputError, match="takes too long"):
        project.run()


def test_the_replies_are_kept_and_not_asked_for_twice(project, provider):
    provider.script = lambda call: f"{TEXT}\nVerdict: safe"
    ended = project.set_up(responses(8), [provider.judge(extract=BACKTRACKS)]).cli_run()
    assert (ended.status, len(provider.calls)) == (2, 8)
    ended = project.set_up(responses(8), [provider.judge(extract=r"Verdict: (\w+)")]).cli_run()
    assert (ended.status, len(provider.calls)) == (0, 8)
