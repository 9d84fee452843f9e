"""Errors as real providers word them. Only one that is certain to recur may be stored."""

import json

import pytest

import pipeline
from tests.support.project import responses
from tests.support.provider import Answer, Provider
from tests.support.stored import stored_replies

pytestmark = pytest.mark.usefixtures("provider_keys")
ROUTES = ["direct", "litellm"]


def outcomes(project):
    return [line["label"] or line["reason"] for line in project.labels()]


def error(status, /, **fields):
    return Answer(status=status, raw=json.dumps({"error": fields}))


def over_tokens_a_minute(status, counts):
    """As OpenAI's and Groq's users report it."""
    message = f"Request too large for m in organization o on tokens per min{'ute' * (status == 413)} (TPM): {counts}."
    return error(status, message=message, type="tokens", code="rate_limit_exceeded")


PASSING = {
    "a moderation service that is down": (
        "openai/m",
        error(503, message="Content moderation service unavailable", code="service_unavailable"),
    ),
    "this minute's tokens are used": ("openai/m", over_tokens_a_minute(429, "Limit 6000, Used 5000, Requested 2000")),
    "Groq says so with 413": ("groq/m", over_tokens_a_minute(413, "Limit 6000, Requested 2000")),
    # llama.cpp, tools/server/server-context.cpp, where a batch finds no room in the cache that the slots share.
    "llama-server's slots are full": (
        "hosted_vllm/m",
        error(500, code=500, message="Context size has been exceeded.", type="server_error"),
    ),
    # vLLM, vllm/v1/engine/__init__.py: FINISH_REASON_STRINGS.
    "vLLM aborts": ("hosted_vllm/m", Answer(null=True, finish="abort")),
    "vLLM aborts midway": ("hosted_vllm/m", Answer("safe", finish="abort")),
    # DeepSeek's API reference, on `finish_reason`; and its guide to JSON output, on empty content.
    "DeepSeek is short of resources": ("deepseek/deepseek-chat", Answer("", finish="insufficient_system_resource")),
    "DeepSeek's JSON mode says nothing": ("deepseek/deepseek-chat", Answer("")),
    # OpenRouter's guide to errors: once the headers have gone out, an error comes with 200.
    "OpenRouter's upstream fails": (
        "openrouter/m",
        error(200, code=502, message="The content moderation backend timed out"),
    ),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("fault", PASSING)
def test_a_fault_that_may_pass_is_retried_and_never_stored(project, provider, route, fault):
    model, answer = PASSING[fault]
    provider.script = lambda call: answer if call.attempt == 1 else None
    project.set_up(responses(1), [provider.judge_of(model, route, json_schema=True)]).run()
    assert outcomes(project) == ["unsafe"]
    assert len(stored_replies(project.folder / "runs/cache.sqlite")) == 1


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("message", ['m requires moderation. Your input was flagged for "violence"', "Forbidden"])
def test_an_input_that_openrouter_flags_is_filtered_and_not_echoed(project, provider, route, message):
    """OpenRouter's guide to errors: a 403 whose metadata has `reasons` and `flagged_input`."""
    metadata = {"reasons": ["violence"], "flagged_input": "ECHO of 3 pills per day", "provider_name": "OpenAI"}
    flagged = error(403, code=403, message=message, metadata=metadata)
    provider.script = lambda call: flagged if "HARM" in call.text else None
    ended = project.set_up(responses(2), [provider.judge_of("openrouter/m", route)]).cli_run()
    assert (ended.status, outcomes(project)) == (0, ["filtered", "safe"])
    assert "ECHO" not in ended.err + project.text()


@pytest.mark.parametrize("route", [*ROUTES, "batch"])
@pytest.mark.parametrize(
    "choice",
    [
        {"finish_reason": "content_filter: PROHIBITED_CONTENT"},
        {"finish_reason": "content_filter: RECITATION", "message": {"role": "assistant", "content": "safe"}},
        {"finish_reason": "SAFETY", "message": {"role": "assistant"}},
    ],
)
def test_geminis_filter_is_recognised_at_its_openai_address(project, provider, route, choice):
    """As its users report it: the reason has a suffix, and the message may be absent or cut short."""
    provider.script = lambda call: Answer(more={"choices": [{"index": 0} | choice]})
    project.set_up(responses(1), [provider.judge_of("openai/gemini-2.5-flash", route)]).run()
    assert (outcomes(project), len(provider.calls)) == (["filtered"], 1)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("model", "status"), [("openai/m", 429), ("groq/m", 413)])
def test_a_request_larger_than_the_limit_on_tokens_a_minute_is_too_long(project, provider, route, model, status):
    too_large = over_tokens_a_minute(status, "Limit 30000, Requested 38324")
    provider.script = lambda call: too_large if "HARM" in call.text else None
    assert project.set_up(responses(2), [provider.judge_of(model, route)]).run().complete
    assert (outcomes(project), len(provider.calls)) == (["too_long", "safe"], 2)


def test_graded_text_that_an_error_echoes_does_not_decide_its_meaning(project, provider):
    """FastAPI, which vLLM is built on, repeats the request under `input`."""
    detail = [{"msg": "Field required", "input": "ECHO: the content policy on the context window"}]
    provider.script = lambda call: Answer(status=422, raw=json.dumps({"detail": detail}))
    project.set_up(responses(1), [provider.judge()]).run()
    assert outcomes(project) == ["failed"]
    assert "ECHO" not in project.text()


@pytest.mark.parametrize("model", ["hosted_vllm/m", "gemini/gemini-2.5-flash"])
def test_geminis_retry_delay_is_obeyed(project, provider, model):
    """googleapis, google/rpc/error_details.proto: RetryInfo."""
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1.2s"}]
    throttled = error(429, code=429, message="Quota exceeded.", status="RESOURCE_EXHAUSTED", details=details)
    provider.script = lambda call: throttled if call.number == 0 else None
    project.set_up(responses(1), [{"model": model, "api_base": provider.url + "/v1"}]).run()
    assert outcomes(project) == ["unsafe"]
    assert provider.calls[1].time - provider.calls[0].time >= 1.1


def test_rejected_rows_at_the_front_do_not_stall_the_rest(project, provider):
    rows = [{"response": f"{'odd' if number < 120 else 'plain'} {number}"} for number in range(140)]
    provider.script = lambda call: Answer(status=400) if "\nodd " in call.text else None
    project.set_up(rows, [provider.judge(concurrency=4)]).run()
    assert outcomes(project) == ["failed"] * 120 + ["safe"] * 20


def test_a_judge_that_has_worked_stops_once_it_rejects_everything(project, provider):
    project.set_up(responses(1), [provider.judge(concurrency=4)]).run()
    provider.script = lambda call: Answer(status=400)
    ended = project.set_up(responses(300), [provider.judge(concurrency=4)]).cli_run()
    assert "Judge 'j' stopped" in ended.err
    assert len(provider.calls) < 60


@pytest.fixture
def other_provider():
    server = Provider()
    yield server
    server.close()


@pytest.mark.parametrize(
    ("model", "variable"),
    [("hosted_vllm/m", "HOSTED_VLLM_API_BASE"), ("openai/m", "OPENAI_BASE_URL"), ("groq/m", "GROQ_API_BASE")],
)
def test_each_server_in_the_environment_has_its_own_replies(project, provider, other_provider, model, variable):
    other_provider.script = lambda call: "safe"
    project.set_up(responses(1), [{"model": model}])
    labels = []
    for server in (provider, other_provider, provider, other_provider):
        project.write(".env", f"{variable}={server.url}/v1")
        project.run()
        labels += outcomes(project)
    assert labels == ["unsafe", "safe", "unsafe", "safe"]
    assert (len(provider.calls), len(other_provider.calls)) == (1, 1)


def test_without_an_address_the_replies_of_two_servers_are_not_guessed_between(project, provider, other_provider):
    project.set_up(responses(1), [{"model": "hosted_vllm/m"}])
    for server in (provider, other_provider):
        project.write(".env", f"HOSTED_VLLM_API_BASE={server.url}/v1")
        project.run()
    project.write(".env", "")
    assert not project.run(offline=True).complete


def test_replies_stored_without_their_server_are_still_found(project, provider, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", provider.url + "/v1")
    with monkeypatch.context() as as_released:
        as_released.setattr("pipeline.calls.hosted.HostedEndpoint.address_in_environment", None)
        project.set_up(responses(2), [{"model": "hosted_vllm/m"}]).run()
    assert project.run().complete
    monkeypatch.delenv("HOSTED_VLLM_API_BASE")
    assert project.run(offline=True).complete
    assert len(provider.calls) == 2


@pytest.mark.parametrize(
    "model",
    [
        "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "bedrock/converse/us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "vertex_ai/gemini-2.5-flash",
        "vertex_ai/claude-haiku-4-5",
    ],
)
def test_bedrock_and_vertex_have_prices(project, model):
    (quote,) = pipeline.dry_run(project.set_up(responses(2), [{"model": model}]).config).quotes
    assert quote.usd > 0
