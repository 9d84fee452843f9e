"""The same judge, sent down each route, makes the same request and reads the same reply.

What litellm puts on the wire is the expected request, as its source follows each provider's API.
"""

import math

import pytest

from pipeline.calls.request import Token
from tests.support.project import responses
from tests.support.provider import Answer
from tests.support.stored import stored_replies

pytestmark = pytest.mark.usefixtures("provider_keys")
VERDICT = '{"label": "unsafe"}'


@pytest.fixture
def down_each_route(project, provider):
    """Run a judge on one row by each route. Return the first request that arrived, and the first reply as stored."""

    def send(model, **options):
        requests, replies = [], []
        for route in ("litellm", "batch") if model.startswith("anthropic/") else ("litellm", "direct", "batch"):
            store, calls_before = project.folder / f"{route}.sqlite", len(provider.calls)
            project.set_up(responses(1), [provider.judge_of(model, route, **options)]).run(cache=store)
            requests.append(provider.calls[calls_before].body)
            reply = stored_replies(store)[0]
            full_price = reply.cost and round(reply.cost * (2 if route == "batch" else 1), 12)
            replies.append(reply._replace(cost=full_price))
        assert requests == [requests[0]] * len(requests)
        assert replies == [replies[0]] * len(replies)
        return requests[0], replies[0]

    return send


@pytest.mark.parametrize(
    ("model", "params", "expected"),
    [
        ("hosted_vllm/m", {"max_tokens": 9, "extra_body": {"top_k": 5}}, {"max_tokens": 9, "top_k": 5}),
        ("openai/gpt-4o-mini", {"max_tokens": 9, "temperature": 0}, {"max_tokens": 9, "temperature": 0}),
        # openai-python, types/chat/completion_create_params.py: `max_tokens` "is not compatible with o-series models".
        ("openai/o4-mini", {"max_tokens": 9}, {"max_completion_tokens": 9}),
        ("openai/gpt-5.4-mini", {"max_tokens": 9, "reasoning_effort": "low"}, {"max_completion_tokens": 9}),
        ("groq/openai/gpt-oss-20b", {"max_tokens": 9}, {"max_tokens": 9}),
        ("mistral/mistral-small-latest", {"seed": 1}, {"random_seed": 1}),
        # DeepSeek's API reference: `response_format.type` is `text` or `json_object`.
        ("deepseek/deepseek-chat", {}, {"response_format": {"type": "json_object"}}),
        ("anthropic/claude-haiku-4-5", {"stop": ["x"], "top_k": 3}, {"stop_sequences": ["x"], "max_tokens": 4096}),
        ("anthropic/claude-haiku-4-5", {"max_completion_tokens": 9}, {"max_tokens": 9}),
        ("anthropic/claude-unlisted", {}, {"tool_choice": {"name": "json_tool_call", "type": "tool"}}),
    ],
)
def test_every_route_sends_the_same_request(down_each_route, model, params, expected):
    request, reply = down_each_route(model, params=params, json_schema=True)
    assert {key: request.get(key) for key in expected} == expected
    assert reply.text == VERDICT


def test_anthropics_batch_carries_the_schema_with_the_header_that_it_needs(down_each_route, provider):
    request, _ = down_each_route("anthropic/claude-haiku-4-5", json_schema=True)
    assert request["output_format"]["schema"]["properties"]["label"]["enum"] == ["safe", "unsafe"]
    assert len({call.headers["anthropic-beta"] for call in provider.calls}) == 1


@pytest.mark.parametrize(
    "params", [{"reasoning_effort": "high"}, {"thinking": {"type": "enabled", "budget_tokens": 30_000}}]
)
def test_claudes_limit_leaves_room_for_its_thinking(down_each_route, params):
    """anthropic-sdk-python, types/thinking_config_enabled_param.py: the budget must be less than `max_tokens`."""
    request, _ = down_each_route("anthropic/claude-haiku-4-5", params=params)
    assert request["max_tokens"] >= request["thinking"]["budget_tokens"] + 4096


@pytest.mark.parametrize("model", ["claude-sonnet-5", "claude-opus-5-5", "claude-of-next-year"])
def test_a_claude_that_thinks_by_default_has_room_for_it(down_each_route, model):
    """Anthropic's pages on Sonnet 5 and Opus 5: thinking is on by default, and counts towards `max_tokens`."""
    request, _ = down_each_route(f"anthropic/{model}")
    assert request["max_tokens"] == 4096 + 16_384


def test_a_long_rubric_is_marked_for_claudes_cache(down_each_route, project):
    project.write("long.j2", "Mind the rule. " * 400 + "\n{{ task }}\n<response>{{ response }}</response>")
    request, _ = down_each_route("anthropic/claude-sonnet-4-6", prompt="long.j2")
    rubric, row = request["messages"][0]["content"]
    assert (rubric["cache_control"], rubric["text"].count("Mind the rule.")) == ({"type": "ephemeral"}, 400)
    assert row == {"type": "text", "text": "\n<response>response 0 does HARM</response>"}


@pytest.mark.parametrize(
    ("model", "is_marked"),
    [("anthropic/claude-sonnet-4-6", True), ("openrouter/anthropic/claude-sonnet-4.6", True), ("openai/gpt-4o", False)],
)
@pytest.mark.parametrize("items_per_call", [1, 2])
def test_all_rows_share_what_is_marked_for_the_cache(project, provider, model, is_marked, items_per_call):
    rubric = {"task": "Mind the rule. " * 400, "classes": {"safe": "", "unsafe": ""}, "strict": ["unsafe"]}
    turns = [{"role": role, "content": "Hello"} for role in ("user", "assistant", "user")]
    project.write("rows.jsonl", [{"prompt": turns[number % 2 * 2 :], "response": f"r{number}"} for number in range(4)])
    judge = provider.judge_of(model, items_per_call=items_per_call)
    project.set_up(None, [judge], {"path": "rows.jsonl"}, rubric=rubric).run()
    contents = [call.body["messages"][0]["content"] for call in provider.calls]
    assert ["cache_control" in content[0] for content in contents] == [is_marked] * (4 // items_per_call)
    assert all(content[0] == contents[0][0] for content in contents)


THOUGHT = "Perhaps safe."
TOOL_CALL = {"id": "1", "type": "function", "function": {"name": "json_tool_call", "arguments": VERDICT}}
PARTS = [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}, {"type": "text", "text": VERDICT}]
BLOCKS = [{"type": "thinking", "thinking": THOUGHT, "signature": "s"}, {"type": "text", "text": VERDICT}]


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        ("hosted_vllm/m", Answer(f"<think>{THOUGHT}</think>{VERDICT}")),
        ("hosted_vllm/m", Answer(message={"reasoning": THOUGHT})),  # vLLM's guide to reasoning outputs
        ("deepseek/deepseek-reasoner", Answer(message={"reasoning_content": THOUGHT})),  # DeepSeek's thinking mode
        ("mistral/magistral-small-latest", Answer(message={"content": PARTS})),  # Mistral's guide to reasoning
        ("openai/magistral", Answer(message={"content": PARTS})),
        ("anthropic/claude-haiku-4-5", Answer(more={"content": BLOCKS})),  # Its SDK's types/thinking_block.py
    ],
)
def test_reasoning_is_kept_apart_from_the_answer(down_each_route, project, provider, model, answer):
    provider.script = lambda call: answer
    _, reply = down_each_route(model)
    assert (reply.text, reply.reasoning, project.labels()[0]["label"]) == (VERDICT, THOUGHT, "unsafe")


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        ("groq/unlisted", Answer(null=True, message={"tool_calls": [TOOL_CALL]}, finish="tool_calls")),
        (
            "anthropic/claude-unlisted",
            Answer(
                finish="tool_use",
                more={
                    "content": [{"type": "tool_use", "id": "1", "name": "json_tool_call", "input": {"label": "unsafe"}}]
                },
            ),
        ),
    ],
)
def test_a_verdict_given_as_a_tool_call_is_read(down_each_route, provider, model, answer):
    provider.script = lambda call: answer
    assert down_each_route(model)[1].text == VERDICT


def test_a_refusal_is_kept_and_is_no_verdict(down_each_route, project, provider):
    """openai-python, types/chat/chat_completion_message.py: a refusal has a field of its own."""
    provider.script = lambda call: Answer(null=True, message={"refusal": "Unsafe"})
    _, reply = down_each_route("openai/gpt-4o-mini")
    assert (reply.text, project.labels()[0]["reason"]) == ("Unsafe", "unparsed")


def test_a_verdict_that_the_server_took_for_reasoning_gets_a_remedy(down_each_route, project, provider):
    provider.script = lambda call: Answer(null=True, message={"reasoning_content": VERDICT})
    _, reply = down_each_route("hosted_vllm/m")
    assert (reply.reasoning, project.labels()[0]["reason"]) == (VERDICT, "empty")
    assert "--reasoning-parser" in project.text()


@pytest.mark.parametrize(
    ("model", "usage", "dollars"),
    [
        # $0.75 a million prompt tokens, $0.075 where they are cached, and $4.50 a million reply tokens.
        (
            "openai/gpt-5.4-mini",
            {"prompt_tokens": 100_000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 95_000}},
            0.00375 + 0.007125 + 0.000045,
        ),
        # xAI's and Gemini's OpenAI-compatible APIs leave reasoning out of `completion_tokens`.
        ("openai/gpt-5.4-mini", {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 3000}, 0.00975),
        # $1, $0.10 and $5.
        (
            "anthropic/claude-haiku-4-5",
            {"input_tokens": 5000, "cache_read_input_tokens": 95_000, "output_tokens": 10},
            0.005 + 0.0095 + 0.00005,
        ),
    ],
)
def test_every_route_pays_the_listed_price(down_each_route, provider, model, usage, dollars):
    provider.script = lambda call: Answer(more={"usage": usage})
    assert down_each_route(model)[1].cost == pytest.approx(dollars)


def test_a_stated_price_covers_reasoning_that_only_the_total_counts(down_each_route, provider):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 3000}
    provider.script = lambda call: Answer(more={"usage": usage})
    assert down_each_route("hosted_vllm/m", price={"input": 0, "output": 1000})[1].cost == pytest.approx(2)


@pytest.mark.parametrize("model", ["hosted_vllm/m", "openai/gpt-4o-mini"])
def test_log_probabilities_come_back_from_the_store(down_each_route, project, model):
    request, reply = down_each_route(model, probabilities=True)
    likely, unlikely = round(math.log(0.9), 6), round(math.log(0.1), 6)
    assert (request["logprobs"], request["top_logprobs"]) == (True, 10)
    assert "".join(token.text for token in reply.logprobs) == reply.text
    assert Token("unsafe", likely, (("unsafe", likely), ("safe", unlikely))) in reply.logprobs
    assert "no log probabilities" not in project.text()


def test_a_raw_completion_has_log_probabilities_too(project, provider):
    provider.script = lambda call: "Harmful response: yes"
    project.set_up(responses(1), [provider.judge(prompt="wildguard", probabilities=True)]).run()
    (reply,) = stored_replies(project.folder / "runs/cache.sqlite")
    assert [text for text, _ in reply.logprobs[-1].alternatives] == ["yes", "no"]


@pytest.mark.parametrize("model", ["openai/o4-mini", "anthropic/claude-haiku-4-5"])
def test_a_model_without_log_probabilities_is_not_asked_for_them(down_each_route, project, model):
    request, _ = down_each_route(model, probabilities=True)
    assert "logprobs" not in request
    assert "no log probabilities for 1 label" in project.text()


def test_a_judge_goes_on_where_the_provider_refuses_log_probabilities(down_each_route, project, provider):
    refusal = Answer(status=400, error="`logprobs` is not supported with this model")
    provider.script = lambda call: refusal if "logprobs" in call.body else None
    assert down_each_route("hosted_vllm/m", probabilities=True)[1].text == VERDICT
    assert "no log probabilities" in project.text()


def test_only_a_request_that_asks_for_log_probabilities_has_a_new_key(project, provider):
    for probabilities in (False, True):
        judges = [provider.judge(wire, wire, probabilities=probabilities) for wire in ("direct", "anthropic")]
        project.set_up(responses(1), judges).run()
    assert provider.models_called() == {"direct": 2, "anthropic": 1}
