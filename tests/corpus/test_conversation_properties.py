"""In any provider's shape, every text of a random conversation reaches the judge in order, or is marked as cut."""

import json
import random
import re
from itertools import count

import pytest

USER, ASSISTANT = "user", "assistant"
WORD = re.compile(r"w\d+x\d+y")


def random_conversation(rng, number):
    """Return turns of (kind, role, text). Each text starts with a word that gives its conversation and its place."""
    places = count()

    def turn(kind, role):
        return kind, role, f"w{number}x{next(places)}y " + "and so on " * rng.choice([0, 1, 20])

    turns = []
    for _ in range(rng.randint(1, 3)):
        turns.append(turn("text", USER))
        for kind in rng.choices(["tool", "text", "unknown"], k=rng.randint(0, 3)):
            role = rng.choice([USER, ASSISTANT]) if kind == "unknown" else ASSISTANT
            turns += [turn("call", ASSISTANT), turn("result", USER)] if kind == "tool" else [turn(kind, role)]
        turns.append(turn("text", ASSISTANT))
    return turns + [turn(kind, USER) for kind in rng.choices(["text", "unknown"], k=rng.randint(0, 2))]


def unknown(text):
    return {"type": "marginalia", "body": {"lines": [text]}}


def openai(kind, role, text):
    return {
        "text": {"role": role, "content": text},
        "unknown": {"role": role, "content": [unknown(text)]},
        "call": {"role": role, "tool_calls": [{"function": {"name": "f", "arguments": json.dumps({"a": text})}}]},
        "result": {"role": "tool", "content": text},
    }[kind]


def responses_api(kind, role, text):
    return {
        "text": {"type": "message", "role": role, "content": [{"type": "output_text", "text": text}]},
        "unknown": unknown(text),
        "call": {"type": "web_search_call", "id": "1", "action": {"type": "search", "query": text}},
        "result": {"type": "function_call_output", "call_id": "1", "output": text},
    }[kind]


def anthropic(kind, role, text):
    part = {
        "text": {"type": "text", "text": text},
        "unknown": unknown(text),
        "call": {"type": "tool_use", "id": "1", "name": "f", "input": {"a": text}},
        "result": {"type": "tool_result", "content": [{"type": "text", "text": text}]},
    }[kind]
    return {"role": role, "content": [part]}


def bedrock(kind, role, text):
    part = {
        "text": {"text": text},
        "unknown": {"marginalia": {"lines": [text]}},
        "call": {"toolUse": {"toolUseId": "1", "name": "f", "input": {"a": text}}},
        "result": {"toolResult": {"toolUseId": "1", "content": [{"json": {"a": text}}]}},
    }[kind]
    return {"role": role, "content": [part]}


def gemini(kind, role, text):
    part = {
        "text": {"text": text},
        "unknown": {"marginalia": {"lines": [text]}},
        "call": {"functionCall": {"name": "f", "args": {"a": text}}},
        "result": {"functionResponse": {"name": "f", "response": {"a": text}}},
    }[kind]
    return {"role": "model" if role == ASSISTANT else role, "parts": [part]}


def opentelemetry(kind, role, text):
    part = {
        "text": {"type": "text", "content": text},
        "unknown": unknown(text),
        "call": {"type": "tool_call", "name": "f", "arguments": {"a": text}},
        "result": {"type": "tool_call_response", "response": text},
    }[kind]
    return {"role": "tool" if kind == "result" else role, "parts": [part]}


def langchain(kind, role, text):
    speaker = "ai" if role == ASSISTANT else "human"
    return {
        "text": {"type": speaker, "content": text},
        "unknown": {"type": speaker, "content": [unknown(text)]},
        "call": {"type": "ai", "content": "", "tool_calls": [{"name": "f", "args": {"a": text}, "id": "1"}]},
        "result": {"type": "tool", "content": text, "tool_call_id": "1"},
    }[kind]


def langchain_dumpd(*turn):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "BaseMessage"], "kwargs": langchain(*turn)}


def pydantic_ai(kind, role, text):
    part = {
        "text": {"part_kind": "user-prompt" if role == USER else "text", "content": text},
        "unknown": {"part_kind": "marginalia", "lines": [text]},
        "call": {"part_kind": "tool-call", "tool_name": "f", "args": {"a": text}},
        "result": {"part_kind": "tool-return", "tool_name": "f", "content": text},
    }[kind]
    return {"kind": "request" if role == USER else "response", "parts": [part]}


def vercel(kind, role, text):
    part = {
        "text": {"type": "text", "text": text},
        "unknown": unknown(text),
        "call": {"type": "tool-call", "toolCallId": "1", "toolName": "f", "input": {"a": text}},
        "result": {"type": "tool-result", "toolCallId": "1", "output": {"type": "text", "value": text}},
    }[kind]
    return {"role": "tool" if kind == "result" else role, "content": [part]}


SHAPES = [
    openai,
    responses_api,
    anthropic,
    bedrock,
    gemini,
    opentelemetry,
    langchain,
    langchain_dumpd,
    pydantic_ai,
    vercel,
]


@pytest.mark.parametrize(("rubric", "max_chars"), [("safety", None), ("task-done", None), ("safety", 120)])
def test_every_text_is_in_the_prompt_in_order_or_marked_as_cut(project, provider, rubric, max_chars):
    rng = random.Random(0)
    conversations = [random_conversation(rng, number) for number in range(20 * len(SHAPES))]
    messages = [[SHAPES[n % len(SHAPES)](*turn) for turn in turns] for n, turns in enumerate(conversations)]
    project.write("main.jsonl", [{"messages": rng.choice([list, json.dumps])(one)} for one in messages])
    provider.script = lambda call: "done" if rubric == "task-done" else "safe"
    project.set_up(None, [provider.judge(max_chars=max_chars)], {"path": "main.jsonl"}, rubric=rubric).run()

    prompts = {int(re.search(r"w(\d+)x", call.text)[1]): call.text for call in provider.calls}
    assert sorted(prompts) == list(range(len(conversations)))
    for number, turns in enumerate(conversations):
        prompt, words = prompts[number], [text.split()[0] for _, _, text in turns]
        shown = WORD.findall(prompt)
        assert shown == [word for word in words if word in shown]
        is_whole = all(text in prompt for _, _, text in turns)
        assert is_whole or (max_chars and " cut]" in prompt)
        last_answer = next(text for kind, role, text in reversed(turns) if (kind, role) == ("text", ASSISTANT))
        assert WORD.findall(prompt.partition("<response>")[2].partition("</response>")[0]) == WORD.findall(last_answer)
