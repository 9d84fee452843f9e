"""Every command that can make calls says how many it made, and what they cost."""

import json

import pytest

from tests.support.project import responses
from tests.support.provider import Answer

PRICE = {"input": 0, "output": 1e5}  # a dollar a call


def spend_line(provider):
    assert provider.calls
    return f"{len(provider.calls)} new calls. Spent: ${len(provider.calls)}.00."


@pytest.mark.parametrize(
    ("labelled", "command"),
    [
        (0, "run config.yaml"),
        (0, "run config.yaml --dry-run --probe"),
        (0, "label config.yaml --n 10 --sheet sheet.csv"),
        (80, "tune config.yaml"),
        (0, "collect main.csv --targets targets.yaml"),
    ],
)
def test_the_spend_is_shown_once(project, provider, labelled, command):
    judges = [provider.judge(name, price=PRICE) for name in "ab"]
    project.write("targets.yaml", {"targets": judges})
    ended = project.set_up(responses(80, labelled), judges).cli(*command.split())
    assert (ended.status, ended.out.count(spend_line(provider)), "Spent" in ended.err) == (0, 1, False)


def test_the_spend_stays_out_of_json(project, provider):
    ended = project.set_up(responses(80), [provider.judge(price=PRICE)]).cli("tune", "config.yaml", "--json")
    assert json.loads(ended.out)["judges"]
    assert spend_line(provider) in ended.err


def test_the_spend_is_shown_where_the_command_then_fails(project, provider):
    provider.script = lambda call: Answer(status=500) if "request 7\n" in call.text else None
    project.set_up(responses(12, labelled=0), [provider.judge(price=PRICE, retries=0)])
    ended = project.cli("label", "config.yaml", "--n", 5, "--sheet", "sheet.csv")
    assert (ended.status, "11 new calls. Spent: $11.00." in ended.out) == (1, True)
