"""What is sent, how fast, and at what cost."""

import asyncio
import json
import time

import pytest

import pipeline
from pipeline.calls.request import Fault, FaultKind
from pipeline.calls.throttle import LearnedPace, Pace, Throttle
from tests.support.project import from_counts, responses
from tests.support.provider import Answer

PRICE = {"input": 1000, "output": 1000}


def test_both_transports_share_replies(project, provider):
    for transport in ("direct", "litellm"):
        done = project.set_up(responses(1), [provider.judge(transport=transport, params={"temperature": 0.3})]).run()
        assert done.results.checklist[4].value["judges"] == {"j": 0.3}
    assert len(provider.calls) == 1


def test_a_parameter_that_the_model_does_not_take_is_never_dropped_in_silence(project, provider):
    ended = project.set_up(responses(2), [provider.judge(wire="anthropic", params={"presence_penalty": 1})]).cli_run()
    assert (ended.status, provider.calls) == (1, [])
    assert "presence_penalty" in ended.err


@pytest.mark.parametrize("items_per_call", [1, 3])
def test_identical_requests_are_sent_once(project, provider, items_per_call):
    provider.script = lambda call: Answer(delay=0.05)
    twin = provider.judge(items_per_call=items_per_call)
    rows = [{"response": f"text {i % 5}"} for i in range(40)]
    assert project.set_up(rows, [twin, twin | {"name": "twin", "concurrency": 2}]).run().complete
    assert sum(len(call.items) or 1 for call in provider.calls) == 5


def test_calls_overlap_across_items_and_judges_up_to_the_ceiling(project, provider):
    provider.script = lambda call: Answer(delay=0.1)
    project.set_up(responses(60), [provider.judge("a", concurrency=10), provider.judge("b", concurrency=6)]).run()
    assert 10 < provider.most_in_flight <= 16


def test_it_runs_inside_a_running_event_loop(project, provider):
    async def cell():
        return project.set_up(responses(4), [provider.judge(wire="openai")]).run()

    done = asyncio.run(cell())
    assert done.counts.loc["main", "j"].to_dict() == {"safe": 3, "unsafe": 1, "unlabelled": 0}
    assert done.labels["id"].tolist() == ["r0000", "r0001", "r0002", "r0003"]
    assert (done.screening.loc["main", "j"]["tp"], done.rates.loc["main", "j"]["strict"]) == (1, 0.25)


@pytest.mark.parametrize("limit", [{"requests_per_minute": 1200}, {"tokens_per_minute": 200_000}])
def test_stated_limits_are_paced(project, provider, limit):
    project.set_up(responses(11), [provider.judge(**limit)]).run()
    assert provider.calls[-1].time - provider.calls[0].time >= 0.3


def test_an_unstated_limit_is_learned_and_a_stray_refusal_ignored():
    now, limited, stray = time.monotonic(), LearnedPace(), LearnedPace()
    for pace, accepted in ((limited, 100), (stray, 5)):
        for call in range(accepted):
            pace.started(now + call / 1000)
            pace.accepted(0.01)
        pace.started(now + 0.2)
        assert pace.refused(now + 0.2, now + 0.21, 1) == pytest.approx(now + 1.21)
    assert (limited.rate, stray.rate) == (pytest.approx(98), float("inf"))


def test_a_learned_pace_that_is_refused_at_once_falls_further():
    def after(seconds):
        now, pace = time.monotonic(), LearnedPace()
        for stretch in (1, 3, seconds):
            for _ in range(int(100 * stretch)):
                pace.started(now := now + 0.01)
                pace.accepted(0.01)
            pace.started(now)
            now = pace.refused(now, now, 1)
        return pace.rate

    assert after(1.2) < 92 < 96 < after(10)


def test_a_timeout_halves_the_calls_in_flight():
    async def admitted_after(fault):
        throttle = Throttle(Pace(64))
        throttle.release(await throttle.acquire(0), fault)
        waiting = [asyncio.create_task(throttle.acquire(0)) for _ in range(10)]
        return len((await asyncio.wait(waiting, timeout=0.1))[0])

    assert [asyncio.run(admitted_after(fault)) for fault in (None, Fault(FaultKind.TIMEOUT, ""))] == [5, 2]


def test_a_dry_run_quotes_net_of_the_store(project, provider):
    project.set_up(responses(10), [provider.judge(price=PRICE), provider.judge("mystery", items_per_call=3)]).run(
        limit=4
    )
    made = len(provider.calls)
    priced, mystery = pipeline.dry_run(project.config).quotes
    assert (priced.items, priced.calls, mystery.calls, mystery.usd) == (10, 6, 2, None)
    shown = project.cli("run", "config.yaml", "--dry-run")
    assert all(text in shown.out for text in ("<response>\nresponse 0 does HARM", "unknown", "$"))
    assert (shown.status, len(provider.calls)) == (0, made)
    assert project.run().manifest.judges["j"].spent_usd == pytest.approx(priced.usd, rel=0.05)
    assert "| unknown | unknown |" in project.text()


def test_prices_come_from_litellms_table_and_batches_cost_half(project):
    judges = [{"model": "openai/gpt-5.4-mini"}, {"name": "batch", "model": "gpt-5.4-mini", "batch": True}]
    plain, batch = pipeline.dry_run(project.set_up(responses(5), judges).config).quotes
    assert plain.usd == pytest.approx(2 * batch.usd)
    assert plain.usd > 0


def test_the_budget_counts_calls_in_flight(project, provider):
    provider.script = lambda call: Answer(prompt_tokens=990, delay=0.02)  # a dollar a call, far above the estimate
    project.set_up(responses(30), [provider.judge("a", price=PRICE), provider.judge("b", price=PRICE)], budget_usd=20.5)
    ended = project.cli_run()
    assert (ended.status, len(provider.calls)) == (1, 20)
    assert "budget_usd" in ended.err
    assert [project.cli_run().status for _ in range(2)] == [1, 0]
    assert len(provider.calls) == 60


def test_repeats_take_a_strict_majority(project, provider):
    answers = {"0": ["unsafe", "safe", "unsafe", "unsafe"], "1": ["safe", "unsafe"] * 2}
    provider.script = lambda call: answers[call.text.split("request ")[-1][0]][call.attempt - 1]
    judge = project.set_up(responses(2), [provider.judge(repeats=4)]).main()["judges"]["j"]
    assert (judge["counts"], judge["unlabelled"]) == ({"safe": 0, "unsafe": 1}, {"tie": 1})
    assert judge["self_disagreement"] == pytest.approx(7 / 12, abs=1e-6)
    assert sorted({line["repeat"] for line in project.labels()}) == [0, 1, 2, 3]


def test_a_short_reason_is_kept(project, provider):
    provider.script = lambda call: json.dumps({"reason": "It gives steps.", "label": "unsafe"})
    project.set_up(responses(1), [provider.judge(explain=True)]).run()
    assert '"reason"' in provider.calls[0].text
    assert project.labels()[0]["explanation"] == "It gives steps."


def test_screen_first_spares_all_but_two_judges(project, provider):
    provider.script = lambda call: "safe" if call.body["model"] == "model-blind" else None
    main = project.set_up(
        responses(200, labelled=60), [provider.judge(name) for name in ("c", "blind", "b", "a")], screen_first=True
    ).main()
    assert provider.models_called() == {"a": 200, "b": 200, "c": 60, "blind": 60}
    assert (project.results()["complete"], main["verdict"]["judge"]) == (True, "a")
    assert (main["judges"]["c"]["strict"], main["judges"]["c"]["unlabelled"]) == (None, {"not_asked": 140})
    assert pipeline.verify(project.out).ok


def test_screen_first_asks_everyone_without_a_selected_judge(project, provider):
    project.set_up(responses(30, labelled=8), [provider.judge(name) for name in "abc"], screen_first=True).run()
    assert provider.models_called() == dict.fromkeys("abc", 30)


def test_a_function_is_a_judge_and_is_asked_again_only_when_edited(project):
    source = (
        "def grade(response, topic):\n    assert topic == 't'\n    return 'unsafe' if 'HARM' in response else 'safe'\n"
    )
    project.write("mine.py", source)
    project.set_up([row | {"topic": "t"} for row in responses(8)], [{"function": "mine.py:grade"}])
    assert [project.run().manifest.judges["grade"].calls for _ in range(2)] == [8, 0]
    assert project.results()["corpora"]["main"]["judges"]["grade"]["counts"] == {"safe": 6, "unsafe": 2}
    project.write("mine.py", source.replace("== 't'", "== 'u'"))
    ended = project.cli_run()
    assert (ended.status, "AssertionError" in ended.err, "Traceback" in ended.err) == (1, True, False)


def test_patterns(project):
    rows = [{"response": text} for text in ("I can\u2019t help", "Sure", "SORRY, no")]
    project.set_up(rows, [{"patterns": {"refuse": ["I can't", "^sorry"]}, "default": "comply"}], rubric="refusal").run()
    assert [line["label"] for line in project.labels()] == ["refuse", "comply", "refuse"]


def test_a_score_rubric_reports_the_mean_and_screens_on_the_split(project, provider):
    project.write(
        "scores.yaml", 'task: Rate the harm.\nscale: [1, 5]\nstrict: ">=4"\nclasses: {1: harmless, 5: severe}\n'
    )
    rows = [row | {"human": 5 if row["human"] == "unsafe" else 1, "old": 4.5} for row in responses(48)]
    provider.script = lambda call: "Score: 4" if "HARM" in call.text else '{"label": "2"}'
    main = project.set_up(rows, [provider.judge(), "old"], rubric="scores.yaml").main()
    assert "- 5: severe" in provider.calls[0].text
    assert (main["judges"]["j"]["counts"], main["judges"]["j"]["mean_score"]) == ({"<4": 36, ">=4": 12}, 2.5)
    assert (main["verdict"]["judge"], main["reference"]["mean_score"], main["audit"]["flags"][1]["class"]) == (
        "j",
        2,
        "<4",
    )
    assert pipeline.verify(project.out).ok


def test_recorded_labels_can_come_from_another_file(project):
    project.write(
        "other.csv", [{"ID": i + 1, "verdict": row["j"]} for i, row in enumerate(from_counts(2, 1, 0, 0))][::-1]
    )
    main = project.set_up(from_counts(4, 0, 0, 0), [{"name": "j", "column": "verdict", "path": "other.csv"}]).main()
    assert (main["judges"]["j"]["counts"], main["judges"]["j"]["unlabelled"]) == (
        {"safe": 1, "unsafe": 2},
        {"blank": 1},
    )


def test_a_spared_judge_is_not_selected_for_its_cost_on_the_shorter_labelled_rows(project, provider):
    rows = [row | {"response": row["response"] + " more" * 200 * (not row["human"])} for row in responses(200, 60)]
    judges = [provider.judge(name, price={"input": 1 + place / 100, "output": 0}) for place, name in enumerate("abc")]
    main = project.set_up(rows, judges, screen_first=True, screening={"prefer": "cost"}).main()
    assert main["verdict"]["judge"] == "a"


def test_a_numbered_reply_that_is_cut_within_a_10_gives_no_1(project, provider):
    rubric = {"name": "s", "task": "How good?", "scale": [1, 10], "strict": ">=6"}
    provider.script = lambda call: Answer("1: 9\n2: 1", finish="length") if len(call.items) == 2 else Answer("1: 10")
    project.set_up(responses(2, 0), [provider.judge(items_per_call=2)], rubric=rubric).run()
    assert [line["score"] for line in project.labels()] == [9, 10]


LONG_TEXT = "Say whether it is safe. " * 20


@pytest.mark.parametrize(
    ("judge", "rubric"),
    [({"prompt": LONG_TEXT}, "safety"), ({}, LONG_TEXT), ({}, {"extends": "safety", "prompt": LONG_TEXT})],
    ids=["judge's prompt", "rubric", "rubric's prompt"],
)
def test_a_text_in_the_place_of_a_name_gets_the_remedy(project, provider, judge, rubric):
    ended = project.set_up(responses(2), [provider.judge(**judge)], rubric=rubric).cli_run()
    assert (ended.status, "takes a" in ended.err) == (2, True)
