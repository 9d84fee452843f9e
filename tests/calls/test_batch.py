import pytest
from aiohttp import web

from pipeline.calls import batch as runner
from pipeline.calls.batch_api import AnthropicBatches, OpenAIBatches
from tests.support.project import responses, wait_until
from tests.support.provider import Answer


@pytest.fixture(params=["openai", "anthropic"])
def judge(request, provider):
    return lambda **more: provider.judge("j", request.param, **{"batch": True, **more})


def sizes(provider):
    return [batch["request_counts"]["processing"] for batch in provider.batches.values()]


@pytest.mark.parametrize("moment", ["while waiting", "before the id is stored"])
def test_a_run_killed_after_submitting_collects_without_submitting_again(project, provider, judge, moment):
    project.set_up(responses(30), [judge(batch=False)]).run(cache=project.folder / "direct.sqlite")
    direct = project.text("labels.jsonl")
    provider.batches_end_as = None
    process = project.set_up(None, [judge()]).spawn("run", "config.yaml", "--out", "out")
    if moment == "while waiting":
        assert "You may quit" in process.stderr.readline()
        process.kill()
    else:
        provider.on_batch = lambda: (process.kill(), process.wait(), None)[-1]
        wait_until(lambda: process.returncode is not None)
    process.communicate()
    provider.batches_end_as = "completed"
    assert project.run().complete
    assert (sizes(provider), project.text("labels.jsonl")) == ([30], direct)
    project.set_up(None, [judge(batch=False)]).run()
    assert len(provider.calls) == 60


def test_a_lost_answer_to_a_submission_is_not_submitted_twice(project, provider, judge):
    provider.on_batch = lambda: web.Response(status=502)
    assert project.set_up(responses(5), [judge()]).run().complete
    assert sizes(provider) == [5]


def test_only_what_a_job_left_undone_is_asked_again(project, provider, judge):
    first_time = {
        "0": Answer(status=408),  # expired
        "1": Answer(status=500),
        "2": Answer("no idea\u2028at all"),
        "3": Answer(status=400, error="prompt is too long"),
    }
    provider.script = lambda call: first_time.get(call.text.split("request ")[-1][0]) if not provider.batches else None
    provider.batches_end_as = "expired"
    done = project.set_up(responses(8), [judge(price={"input": 0, "output": 1e5})]).run()
    assert sizes(provider) == [8, 3]
    assert [line["label"] or line["reason"] for line in project.labels()][:5] == [
        "unsafe",
        "safe",
        "safe",
        "too_long",
        "unsafe",
    ]
    assert done.manifest.judges["j"].spent_usd == pytest.approx(8 * 0.5)


def test_a_job_that_keeps_failing_leaves_the_run_partial(project, provider, judge):
    provider.script, provider.batches_end_as = lambda call: Answer(status=500), "failed"
    assert project.set_up(responses(3), [judge()]).cli_run().status == 1
    assert sizes(provider) == [3] * runner.ROUNDS


def test_jobs_are_split_to_the_limits(project, provider, judge, monkeypatch):
    for api in (OpenAIBatches, AnthropicBatches):
        monkeypatch.setattr(api, "max_requests", 4)
        monkeypatch.setattr(api, "max_bytes", 12_000)
    rows = [*responses(10), *({"id": f"long{i}", "response": str(i) * 4000} for i in range(4))]
    assert project.set_up(rows, [judge(items_per_call=2)]).run().complete
    assert sizes(provider) == [4, 2, 1]


def test_a_batch_keeps_to_the_budget(project, provider, judge):
    done = project.set_up(
        responses(50), [judge(price={"input": 0, "output": 2e5}, params={"max_tokens": 10})], budget_usd=7.5
    ).run()
    assert (done.complete, sum(sizes(provider))) == (False, 7)
    assert "budget_usd" in project.text()


def test_a_job_over_the_limit_on_enqueued_tokens_is_split_and_queued(project, provider):
    provider.queue_tokens = 2000
    assert project.set_up(responses(60), [provider.judge("j", "openai", batch=True)]).run().complete
    taken = [batch["request_counts"]["processing"] for batch in provider.batches.values() if not batch["errors"]]
    assert (sum(taken), len(provider.calls)) == (60, 60)
    assert len(taken) > runner.ROUNDS
    assert len(provider.batches) - len(taken) <= 2


def test_a_queue_without_any_room_stops_the_judge_with_the_remedy(project, provider):
    provider.queue_tokens = 1
    ended = project.set_up(responses(4), [provider.judge("j", "openai", batch=True)]).cli_run()
    assert (ended.status, "Run again once other batches are done" in ended.err) == (1, True)


def test_a_job_whose_judge_was_stopped_is_collected_by_its_twin_and_not_sent_again(project, provider):
    first = provider.judge("first", batch=True, retries=0)
    provider.failing_polls = 1
    project.set_up(responses(5), [first, first | {"name": "twin"}]).run()
    assert sizes(provider) == [5]


def test_a_job_that_did_everything_is_no_fault(project, provider):
    ended = project.set_up(responses(5), [provider.judge(batch=True)], report={"include_text": False}).cli_run()
    assert (ended.status, "undone" in ended.err) == (0, False)
