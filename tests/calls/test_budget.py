"""A run never spends more than `budget_usd`, by the server's own bill, and a budget that suffices changes nothing."""

import random
import re

import pytest

import pipeline
from pipeline.calls import batch as runner
from tests.support.project import responses, wait_until
from tests.support.provider import Answer, honest

PRICE = {"input": 2, "output": 10}


class Till:
    """Scripts the provider to obey reply limits, and keeps its bill.

    `length` gives the tokens of a whole reply from the number of the call's first row. A character outside ASCII takes
    a token for each of its bytes, which is the worst that a tokenizer does.
    """

    def __init__(self, provider, length, trouble=lambda call: None, delay=0.0):
        self.usd, self.cut = 0.0, 0
        self._length, self._trouble, self._delay = length, trouble, delay
        provider.script = self

    def __call__(self, call):
        trouble = self._trouble(call)
        if trouble and trouble.status in (400, 429, 503):
            return trouble
        wanted = self._length(int((re.findall(r"request (\d+)", call.text) or [0])[0]))
        tokens = min(wanted, limit_of(call) or wanted)
        self.cut += (is_cut := tokens < wanted)
        tokens *= call.body.get("n", 1)
        prompt_tokens = int(sum(0.25 if letter.isascii() else len(letter.encode()) for letter in call.text))
        is_batch = not call.path.startswith("/v1/") or "batch" in call.body["model"]
        if not (trouble and is_batch and trouble.status != 200):
            self.usd += (prompt_tokens * PRICE["input"] + tokens * PRICE["output"]) / 1e6 / (1 + is_batch)
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": tokens, "total_tokens": prompt_tokens + tokens}
        if call.path.endswith("/messages"):
            usage = {"input_tokens": prompt_tokens, "output_tokens": tokens}
        answer = trouble or Answer(honest(call), delay=self._delay)
        if is_cut:
            answer.content, answer.finish = "Let me think", "length"
        answer.more = {"usage": usage}
        return answer


def limit_of(call):
    return call.body.get("max_tokens") or call.body.get("max_completion_tokens")


def is_all_right(project):
    rows = {row["id"]: row["human"] for row in responses(1000)}
    return all(line["label"] == rows[line["id"]] for line in project.labels())


@pytest.mark.parametrize("how", [{}, {"wire": "openai"}, {"wire": "anthropic"}, {"name": "batch", "batch": True}])
def test_longer_replies_later_do_not_overspend_and_later_runs_finish(project, provider, how):
    till = Till(provider, lambda row: 10 if row < 20 else 3000, delay=0.01)
    project.set_up(responses(60), [provider.judge(price=PRICE, **how)], budget_usd=0.25)
    for _ in range(20):
        till.usd = 0
        done = project.run()
        assert till.usd <= 0.25
        assert sum(facts.spent_usd for facts in done.manifest.judges.values()) == pytest.approx(till.usd)
        if done.complete:
            break
        assert "budget_usd" in project.text()
    assert till.cut and is_all_right(project)


@pytest.mark.parametrize("seed", range(30))
def test_no_mix_of_lengths_retries_concurrency_and_batches_overspends(project, provider, monkeypatch, seed):
    monkeypatch.setattr("pipeline.calls.caller.wait_random_exponential", lambda *_: lambda state: 0)
    monkeypatch.setattr(runner, "LAST_POLL_SECONDS", 0.01)
    rng = random.Random(seed)
    turn, longest = rng.randrange(40), rng.choice([30, 500, 20_000])
    lengths = [rng.randint(5, 20) if row < turn else int(longest ** rng.uniform(0.5, 1)) for row in range(40)]
    troubles = [{"status": 500}, {"status": 429}, {"status": 503}, {"wire": "reset"}, {"delay": 5}, {"content": "hm"}]
    share = rng.choice([0, 0.1, 0.3])
    till = Till(
        provider, lengths.__getitem__, lambda _: Answer(**rng.choice(troubles)) if rng.random() < share else None
    )
    judges = [
        provider.judge(
            f"{rng.choice(['live', 'live', 'batch'])}{number}",
            price=PRICE,
            concurrency=rng.choice([1, 8, 64]),
            retries=rng.choice([0, 3]),
            repeats=rng.choice([1, 1, 2]),
            items_per_call=rng.choice([1, 1, 4]),
            params=rng.choice([{}, {}, {"max_tokens": 200}, {"max_completion_tokens": 30_000}]),
        )
        for number in range(rng.randint(1, 3))
    ]
    judges = [judge | ({"batch": True} if "batch" in judge["name"] else {"timeout": 0.2}) for judge in judges]
    filler = rng.choice(["", "漢字" * 400, "🙂" * 500])
    rows = [row | {"response": row["response"] + filler * rng.randint(0, 2)} for row in responses(40)]
    budget = rng.choice([0.003, 0.02, 0.1, 0.5])
    done = project.set_up(rows, judges, budget_usd=budget).run()
    assert till.usd <= budget
    assert sum(facts.spent_usd for facts in done.manifest.judges.values()) <= budget
    without_own_limit = {judge["name"] for judge in judges if "max_tokens" not in judge["params"]}
    assert not [
        line for line in project.labels() if line["judge"] in without_own_limit and line["reason"] == "truncated"
    ]


@pytest.mark.parametrize("params", [{}, {"max_tokens": 4096}])
@pytest.mark.parametrize("lengths", [(8, 14), (100, 400)])
def test_twice_the_real_cost_finishes_at_full_concurrency(project, provider, lengths, params):
    def length(row):
        return random.Random(row).randint(*lengths)

    judge = provider.judge(price=PRICE, concurrency=32, params=params)
    unlimited = Till(provider, length)
    project.set_up(responses(160), [judge]).run(cache=project.folder / "other.sqlite")
    till, provider.most_in_flight = Till(provider, length, delay=0.15), 0
    assert project.set_up(None, [judge], budget_usd=2 * unlimited.usd).run().complete
    assert (provider.most_in_flight, is_all_right(project)) == (32, True)
    assert till.usd <= 1.05 * unlimited.usd


def test_twice_the_real_cost_finishes_in_batches(project, provider):
    judge = provider.judge("batch", price=PRICE, batch=True)
    unlimited = Till(provider, lambda row: 100 + row)
    project.set_up(responses(200), [judge]).run(cache=project.folder / "other.sqlite")
    till = Till(provider, lambda row: 100 + row)
    assert project.set_up(None, [judge], budget_usd=2 * unlimited.usd).run().complete
    assert is_all_right(project) and till.usd <= 2 * unlimited.usd


def test_a_budget_changes_no_key_and_no_recorded_setting(project, provider):
    judge = provider.judge(price=PRICE)
    with_budget = project.set_up(responses(5), [judge], budget_usd=1).run()
    assert all(map(limit_of, provider.calls))
    without = project.set_up(None, [judge]).run()
    assert (len(provider.calls), with_budget.manifest.judges["j"].sent) == (5, without.manifest.judges["j"].sent)


def test_a_reply_cut_by_the_judges_own_limit_is_final(project, provider):
    Till(provider, lambda row: 500)
    project.set_up(responses(3), [provider.judge(price=PRICE, params={"max_tokens": 100})], budget_usd=1)
    assert (project.main()["judges"]["j"]["unlabelled"], len(provider.calls)) == ({"truncated": 3}, 3)


@pytest.mark.parametrize("how", [{}, {"name": "batch", "batch": True}])
@pytest.mark.parametrize("error", ["This model's maximum context length is 4096 tokens.", "max_tokens is too large"])
def test_a_limit_that_the_server_refuses_costs_no_row_its_label(project, provider, how, error):
    def refusal(call):
        if "request 2" in call.text:
            return Answer(status=400, error="prompt is too long")
        return Answer(status=400, error=error) if (limit_of(call) or 0) > 1000 else None

    Till(provider, lambda row: 900 if row == 1 else 10, refusal)
    project.set_up(responses(4), [provider.judge(price=PRICE, **how)], budget_usd=5).run()
    assert [line["label"] or line["reason"] for line in project.labels()] == ["unsafe", "safe", "too_long", "safe"]


def test_a_later_run_drops_the_cut_replies_of_a_batch_and_counts_its_cost_first(project, provider):
    till, provider.batches_end_as = Till(provider, lambda row: 1000), None
    batch = provider.judge("batch", price=PRICE, batch=True)
    process = project.set_up(responses(8), [batch], budget_usd=0.02).spawn("run", "config.yaml")
    wait_until(lambda: provider.batches)
    process.kill()
    process.communicate()
    assert till.cut
    provider.batches_end_as = "completed"
    project.set_up(None, [provider.judge(price=PRICE), batch], budget_usd=0.02).run()
    assert till.usd <= 0.02
    project.set_up(None, [batch]).run()
    assert is_all_right(project)


@pytest.mark.parametrize("route", ["litellm", "direct", "batch"])
def test_a_reasoning_model_gets_its_limit_by_the_name_that_it_takes(project, provider, provider_keys, route):
    project.set_up(responses(2), [provider.judge_of("openai/gpt-5.4-mini", route)], budget_usd=1).run()
    assert [("max_completion_tokens" in call.body, "max_tokens" in call.body) for call in provider.calls] == [
        (True, False)
    ] * 2


def test_several_choices_in_one_call_are_all_held_for(project, provider):
    till = Till(provider, lambda row: 10**6)
    project.set_up(responses(5), [provider.judge(price=PRICE, params={"n": 5, "max_tokens": 1000})], budget_usd=0.04)
    project.run()
    assert till.usd <= 0.04


def test_a_probe_keeps_to_the_budget(project, provider):
    till = Till(provider, lambda row: 50_000)
    project.set_up(responses(3), [provider.judge(name, price=PRICE) for name in "ab"], budget_usd=0.05)
    probes = pipeline.dry_run(project.config, probe=True).probes
    assert till.usd <= 0.05
    assert all("budget_usd" in probe.problem for probe in probes)


@pytest.mark.parametrize("command", ["run config.yaml", "tune config.yaml", "label config.yaml --n 5 --sheet s.csv"])
def test_every_stage_of_a_command_shares_one_budget(project, provider, command):
    till = Till(provider, lambda row: 10 if row < 70 else 4000)
    judges = [provider.judge(name, price=PRICE) for name in "abc"] + [
        {"name": "both", "cascade": {"first": ["a", "b"], "then": "c"}}
    ]
    project.set_up(responses(160, labelled=100), judges, budget_usd=0.4, screen_first=True)
    ended = project.cli(*command.split())
    assert (ended.status, "budget_usd" in ended.err) == (1, True)
    assert 0.2 < till.usd <= 0.4


def test_a_budget_that_falls_short_is_not_all_spent_on_cut_replies(project, provider):
    till = Till(provider, lambda row: 10 if row < 20 else 3000, delay=0.05)  # a long reply costs 3 cents
    project.set_up(responses(200), [provider.judge(price=PRICE)], budget_usd=0.5).run()
    assert till.usd <= 0.5
    assert sum(line["label"] is not None for line in project.labels()) >= 20 + 6


@pytest.mark.parametrize(("tokens", "complete"), [(3000, True), (200_000, False)])
def test_a_limit_over_the_accounts_tokens_a_minute_is_not_taken_for_the_servers_own(
    project, provider, tokens, complete
):
    def refusal(call):
        error = f"Request too large on tokens per min (TPM): Limit 6000, Requested {limit_of(call)}."
        return Answer(status=429, error=error) if (limit_of(call) or 0) > 6000 else None

    till = Till(provider, lambda row: tokens, refusal)
    judge = provider.judge(price=PRICE, concurrency=1)
    assert project.set_up(responses(3), [judge], budget_usd=1).run().complete == complete
    assert till.usd <= 1


def test_a_cut_reply_that_shows_neither_text_nor_usage_is_charged_its_whole_limit(project, provider):
    till = Till(provider, lambda row: 10**6)
    provider.script = lambda call: till(call) and Answer("", finish="length", more={"usage": None})
    project.set_up(responses(5), [provider.judge(price=PRICE)], budget_usd=0.1).run()
    assert 0 < till.usd <= 0.1
