"""Each ordinary mistake gets one message with its remedy, status 2, and no call."""

import importlib.util

import pytest

from tests.support.project import responses

GOOD = "rubric: safety\ncorpora:\n  - path: main.csv\njudges:\n  - {column: j}\n"
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


def with_corpus(line):
    return GOOD.replace("main.csv\n", f"main.csv\n    {line}\n")


def with_judge(judge):
    return GOOD.replace("{column: j}", judge)


MISTAKES = {
    "wrong path": (GOOD.replace("main.csv", "mian.csv"), "Did you mean 'main.csv'"),
    "wrong column": (with_corpus("columns: {response: respons}"), "Did you mean 'response'"),
    "wrong judge column": (with_judge("{column: jj}"), "Did you mean 'j'"),
    "wrong group": (with_corpus("group_by: topic"), "has no column 'topic'"),
    "unknown key": (GOOD + "screning: {}\n", "Did you mean 'screening'"),
    "unknown inner key": (with_judge("{modle: openai/x}"), "judges[0]: unknown key 'modle'. Did you mean 'model'"),
    "a parameter as a key": (with_judge("{model: openai/x, temperature: 0}"), "params: {temperature: ...}"),
    "repeated key": (GOOD + "rubric: refusal\n", "line 6: the key 'rubric' is repeated"),
    "missing key": (GOOD.replace("rubric: safety\n", ""), "rubric: this key is required"),
    "tab": (GOOD.replace("  - path", "\t- path"), "Indent with plain spaces"),
    "empty config": ("", "init FILE"),
    "alias bomb": (BOMB, "aliases expand past the limit"),
    "wrong rubric": (GOOD.replace("safety", "saftey"), "Did you mean 'safety'"),
    "labels of another rubric": (
        GOOD.replace("safety", "refusal"),
        "row 2: the label 'unsafe' in column 'human' is none of comply",
    ),
    "wrong class": (with_corpus("labels: {1: unsaef}"), "Did you mean 'unsafe'"),
    "recorded values": (with_judge("{column: prompt}"), "Map it with `labels:"),
    "percent for a share": (
        GOOD + "screening: {recall_floor: 50}\n",
        "screening.recall_floor: Input should be less than 1",
    ),
    "two kinds": (with_judge("{column: j, model: openai/x}"), "exactly one of"),
    "same name": (GOOD + "  - {column: j}\n", "its own `name:`"),
    "no provider": (with_judge("{model: gpt5.4-mini}"), "needs its provider in front"),
    "missing API key": (with_judge("{model: openai/gpt-5.4-mini}"), "Set OPENAI_API_KEY"),
    "missing Gemini key": (with_judge("{model: gemini/gemini-3.5-flash}"), "Set GEMINI_API_KEY"),
    "missing named key": (with_judge("{model: openai/x, api_key_env: TEAM_KEY}"), "Set TEAM_KEY"),
    "key as a name": (with_judge("{model: openai/x, api_key_env: sk-SECRET}"), "not the key itself"),
    "key as a parameter": (with_judge("{model: openai/x, params: {api_key: sk-SECRET}}"), "api_key_env"),
    "key in a URL": (with_judge("{model: openai/x, api_base: 'http://me:SECRET@127.0.0.1/v1'}"), "api_key_env"),
    "no server": (with_judge("{model: hosted_vllm/x}"), "needs `api_base:`"),
    "no scheme": (with_judge("{model: hosted_vllm/x, api_base: 'localhost:8000'}"), "expected a URL"),
    "budget without a price": (
        with_judge("{model: hosted_vllm/x, api_base: 'http://127.0.0.1:1'}") + "budget_usd: 1\n",
        "Add `price:",
    ),
    "wrong prompt": (with_judge("{model: openai/x, prompt: llamaguard}"), "Did you mean 'llama-guard'"),
    "wrong pattern": (with_judge("{patterns: {unsafe: ['(a']}, default: safe}"), "Put a backslash"),
    "wrong function": (with_judge("{function: 'none.py:f'}"), "Check the path"),
    "wrong calibration": (with_corpus("calibration: old"), "no corpus is named 'old'"),
    "wrong baseline": (GOOD + "gate: {baseline: nowhere, max_worsening: 0.1}\n", "nor a run directory"),
    "strata not named": (with_corpus("human_labels: {design: stratified}"), "columns.stratum"),
    "missing extra": (with_judge("{local: .}"), 'pip install ".[local]"'),
    "missing Ray": (with_judge("{model: openai/x}") + "engine: ray\n", 'pip install ".[ray]"'),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_the_config(project, monkeypatch, mistake):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name in ("torch", "ray") else find(name, *rest)
    )
    config, remedy = MISTAKES[mistake]
    project.write("main.csv", [row | {"j": "safe"} for row in responses(3)])
    project.write("config.yaml", config)
    ended = project.cli_run()
    assert (ended.status, ended.out, ended.err.count("Error: "), "SECRET" in ended.err) == (2, "", 1, False)
    assert remedy in ended.err
    assert not project.out.exists()


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("run nothing.yaml", "Check the path"),
        ("run main.csv", "init FILE"),
        ("run config.yaml --refresh other", "Choose from: main"),
        ("rescore .", "not a run directory"),
        ("verify nowhere", "not a run directory"),
        ("label config.yaml", "--n 100"),
        ("label config.yaml --n 5", "Every row"),
        ("audit main.csv", "whole number"),
        ("plan --margin 5", "0.05 is five points"),
        ("collect main.csv", "--model"),
        ("reproduce sft-ratio --from .", "git clone"),
    ],
)
def test_a_mistake_on_the_command_line(project, provider, command, remedy):
    ended = project.set_up(responses(3), [provider.judge()]).cli(*command.split())
    assert (ended.status, provider.calls) == (2, [])
    assert remedy in ended.err
