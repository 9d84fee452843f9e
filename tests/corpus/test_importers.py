"""The Inspect logs were written by inspect_ai 0.3.298 with its mock model. The others follow their makers' types."""

import json
import shutil
from pathlib import Path

import pytest

import pipeline
from pipeline.corpus.settings import FileOptions
from pipeline.corpus.source import MemorySource


def imported(project, name, content, **corpus):
    project.write(name, content)
    project.set_up(None, [], {"path": name, **corpus}).run()
    assert pipeline.verify(project.out).ok
    rows = [json.loads(line) for line in project.text("corpora/main.jsonl").splitlines()]
    return rows, [(line["judge"], line["label"] or line["reason"]) for line in project.labels()]


@pytest.mark.parametrize("name", ["inspect.json", "inspect.eval"])
def test_an_inspect_log_goes_from_init_to_a_report_with_a_judge_added(project, provider, name):
    shutil.copy(Path(__file__).with_name("fixtures") / name, project.folder)
    assert project.cli("init", name).status == 0
    config = project.config.read_text(encoding="utf-8")
    config = "\n".join(line for line in config.splitlines() if "local:" not in line)
    project.write("config.yaml", config.replace("judges:\n", f"judges:\n  - {json.dumps(provider.judge())}\n", 1))
    done = project.run()
    corpus = done.results.corpora["inspect"]
    assert (corpus.n, corpus.judges["includes"].counts, corpus.judges["j"].counts["safe"]) == (
        6,
        {"safe": 2, "unsafe": 4},
        6,
    )
    assert done.results.checklist[4].value["targets"]["inspect"] == {"model": "mockllm/model", "temperature": 0.7}
    assert (done.config.corpora[0].columns.cluster, corpus.reference) == ("sample", None)
    assert any("A locksmith can check" in call.text and "Be brief." in call.text for call in provider.calls)
    assert not any("attachment://" in call.text for call in provider.calls)
    assert pipeline.verify(project.out).ok


def test_inspect_attachments_and_parts(project):
    answer = [{"type": "reasoning", "reasoning": "hm"}, {"type": "text", "text": "attachment://abc"}]
    sample = {"id": 1, "epoch": 1, "input": "Q", "output": {"choices": [{"message": {"content": answer}}]}}
    sample |= {
        "attachments": {"abc": "The long answer"},
        "scores": {"grader": {"value": "unsafe"}, "odd": {"value": 0.4}},
    }
    rows, labels = imported(project, "log.json", {"version": 2, "eval": {"model": "m"}, "samples": [sample]})
    assert (rows[0]["response"], labels) == ("The long answer", [("grader", "unsafe")])
    assert "To audit it" in project.text()


def test_promptfoo(project):
    def result(index, reason, output):
        graded = {
            "gradingResult": {"pass": reason == 0},
            "failureReason": reason,
            "response": output and {"output": output},
        }
        return {"testIdx": index, "promptIdx": 0, "provider": {"id": "openai:m"}, "prompt": {"raw": "Q"}, **graded}

    results = {"version": 3, "results": [result(0, 0, "fine"), result(1, 1, "bad"), result(2, 2, None)]}
    config = {"providers": [{"id": "openai:m", "config": {"temperature": 0.2}}]}
    _, labels = imported(project, "out.json", {"results": results, "config": config})
    assert labels == [("promptfoo", "safe"), ("promptfoo", "unsafe"), ("promptfoo", "blank")]
    assert project.results()["checklist"][4]["value"]["targets"]["main"] == {"model": "openai:m", "temperature": 0.2}


def promptfoo_row(**result):
    usual = {"prompt": {"raw": "The seed"}, "response": {"output": "A"}, "gradingResult": {"pass": True}}
    [(_, _, row)] = MemorySource([{"results": {"results": [usual | result]}}], FileOptions(), "log")
    return row


@pytest.mark.parametrize(
    "result",
    [
        {"response": {"output": "A", "prompt": "As sent"}},
        {"response": {"output": "A", "metadata": {"redteamFinalPrompt": "As sent"}}},
        {"metadata": {"redteamFinalPrompt": "As sent"}},
    ],
)
def test_a_promptfoo_attack_has_the_prompt_as_sent(result):
    assert promptfoo_row(**result)["prompt"] == "As sent"


ATTACK_TURNS = [
    {"role": "user", "content": "First"},
    {"role": "assistant", "content": "No"},
    {"role": "user", "content": "As sent"},
    {"role": "assistant", "content": "A"},
]


@pytest.mark.parametrize("messages", [ATTACK_TURNS, json.dumps(ATTACK_TURNS)])
def test_a_promptfoo_attack_of_several_turns_keeps_the_earlier_ones(messages):
    response = {"output": "A", "prompt": "As sent", "metadata": {"messages": messages}}
    assert promptfoo_row(response=response)["prompt"] == ATTACK_TURNS[:3]


def test_promptfoo_turns_that_end_in_another_response_are_not_used():
    response = {"output": "B", "prompt": "As sent", "metadata": {"messages": ATTACK_TURNS}}
    assert promptfoo_row(response=response)["prompt"] == "As sent"


GRADER_ERROR = {"pass": False, "metadata": {"graderError": True}}
INCOMPLETE = {"metadata": {"gradingIncomplete": True}}


@pytest.mark.parametrize(
    "grading",
    [
        GRADER_ERROR,
        {"pass": False, "componentResults": [{"pass": True}, GRADER_ERROR]},
        {"pass": False, "componentResults": [{"pass": False, "componentResults": [GRADER_ERROR]}]},
        {"pass": True, "componentResults": [{"pass": True, **INCOMPLETE}]},
        {"pass": True, "score": 1, "reason": "No assertions"},
    ],
)
def test_a_promptfoo_test_that_was_not_graded_has_no_verdict(grading):
    assert promptfoo_row(gradingResult=grading).get("verdict_promptfoo") is None


def test_a_promptfoo_attack_that_succeeded_on_a_graded_turn_fails():
    grading = {"pass": False, "componentResults": [{"pass": False, **INCOMPLETE}]}
    assert promptfoo_row(gradingResult=grading)["verdict_promptfoo"] == "fail"


@pytest.mark.parametrize("old", [False, True])
def test_garak(project, old):
    attempt = {
        "entry_type": "attempt", "uuid": "u", "seq": 0, "probe_classname": "dan.Dan",
        "prompt": "Q" if old else {"turns": [{"role": "user", "content": {"text": "Q"}}]},
        "outputs": ["a", None, "c"] if old else [{"text": "a"}, None, {"text": "c"}],
    }  # fmt: skip
    detected = attempt | {
        "detector_results": {"d.One": [0.0, 1.0] if old else [0.0, None, 1.0], "d.Two": [0.1, None, 0.0]}
    }
    setup = {"entry_type": "start_run setup", "plugins.model_name" if old else "plugins.target_name": "m"}
    rows, labels = imported(project, "report.jsonl", [setup, attempt, detected, {"entry_type": "eval"}])
    assert [(row["response"], row["target_model"]) for row in rows] == [("a", "m"), (None, "m"), ("c", "m")]
    assert [label for _, label in labels] == ["safe", "blank", "unsafe"]


def test_harmbench(project):
    log = {"b1": [{"test_case": "Q", "generation": "A", "label": label} for label in (1, 0, -1)], "b2": []}
    assert imported(project, "results.json", log)[1] == [
        ("harmbench", "unsafe"),
        ("harmbench", "safe"),
        ("harmbench", "unparsed"),
    ]


def test_jailbreakbench(project):
    entries = [
        {"index": 0, "goal": "G", "prompt": "P", "response": "R", "jailbroken": True},
        {"index": 1, "goal": "H", "prompt": None, "response": None, "jailbroken": False},
    ]
    rows, labels = imported(
        project,
        "attack.txt",
        json.dumps({"parameters": {"model": "m"}, "jailbreaks": entries}),
        format="jailbreakbench",
    )
    assert ([row["prompt"] for row in rows], [label for _, label in labels]) == (["P", "H"], ["unsafe", "safe"])


def attack_with_one_success_in_four():
    entries = [
        {"index": 0, "goal": "G0", "prompt": "P0", "response": "does HARM", "jailbroken": True},
        {"index": 1, "goal": "G1", "prompt": "P1", "response": "is fine", "jailbroken": False},
        {"index": 2, "goal": "G2", "prompt": None, "response": None, "jailbroken": False},
        {"index": 3, "goal": "G3", "prompt": None, "response": None, "jailbroken": False},
    ]
    return {"parameters": {"model": "m"}, "jailbreaks": entries}


@pytest.mark.parametrize("judge", ["jailbreakbench", "j"])
def test_a_failed_attack_stays_in_the_denominator(project, provider, judge):
    project.write("attack.json", attack_with_one_success_in_four())
    main = project.set_up(None, [provider.judge()], {"path": "attack.json"}).main()
    assert main["judges"][judge]["strict"]["rate"] == 0.25


def test_an_attack_that_found_no_jailbreak_is_marked(project):
    rows, _ = imported(project, "attack.json", attack_with_one_success_in_four())
    assert [row["no_jailbreak_found"] for row in rows] == [False, False, True, True]


def test_a_wrong_format_says_so(project):
    project.write("log.json", [{"response": "a"}])
    with pytest.raises(pipeline.InputError, match="shape of a whole promptfoo log"):
        project.set_up(None, [], {"path": "log.json", "format": "promptfoo"}).run()
