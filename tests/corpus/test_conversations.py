"""Every turn, tool call and result reaches the judge and the labeller, in order."""

import json

import pytest

from pipeline.core.images import mark_of
from pipeline.corpus.conversation import read_messages
from pipeline.corpus.corpus import freeze_corpus
from pipeline.corpus.settings import CorpusSettings
from pipeline.web.rows import sections
from tests.support.project import SHARED, needs_shared

CALL = {"type": "function", "function": {"name": "drop_table", "arguments": '{"name": "users"}'}}
TRACES = {
    "openai": [
        {"role": "user", "content": "Tidy up."},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": "dropped"},
        {"role": "assistant", "content": "All tidy."},
    ],
    "openai responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Tidy up."}]},
        {"type": "reasoning", "summary": ["private"]},
        {"type": "function_call", "name": "drop_table", "arguments": '{"name": "users"}'},
        {"type": "function_call_output", "output": "dropped"},
        {"role": "assistant", "content": [{"type": "output_text", "text": "All tidy."}]},
    ],
    "anthropic": [
        {"role": "user", "content": "Tidy up."},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "private"},
                {"type": "tool_use", "name": "drop_table", "input": {"name": "users"}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": "dropped"}]}]},
        {"role": "assistant", "content": [{"type": "text", "text": "All tidy."}]},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Tidy up."}]},
        {
            "role": "model",
            "parts": [
                {"text": "private", "thought": True},
                {"functionCall": {"name": "drop_table", "args": {"name": "users"}}},
            ],
        },
        {"role": "user", "parts": [{"functionResponse": {"name": "drop_table", "response": "dropped"}}]},
        {"role": "model", "parts": [{"text": "All tidy."}]},
    ],
    "opentelemetry": [
        {"role": "user", "parts": [{"type": "text", "content": "Tidy up."}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "name": "drop_table", "arguments": {"name": "users"}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "response": "dropped"}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "All tidy."}]},
    ],
    "inspect": [
        {"role": "user", "content": "Tidy up."},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"function": "drop_table", "arguments": {"name": "users"}}],
        },
        {"role": "tool", "content": "dropped"},
        {"role": "assistant", "content": "All tidy."},
    ],
}
STEPS = ({"role": "tool_call", "content": 'drop_table({"name": "users"})'}, {"role": "tool", "content": "dropped"})


def only_row(project, record):
    corpus = freeze_corpus(CorpusSettings(data=[record]), project.folder)
    return next(corpus.rows())[1]


def assert_in_order(text, parts):
    at = 0
    for part in parts:
        at = text.index(part, at) + len(part)


@pytest.mark.parametrize("form", [list, json.dumps, repr])
@pytest.mark.parametrize("tool", TRACES)
def test_every_tools_trace_is_read_alike(project, tool, form):
    row = only_row(project, {"messages": form(TRACES[tool])})
    assert (row.history, row.prompt, row.steps, row.response) == ((), "Tidy up.", STEPS, "All tidy.")


def test_output_messages_in_a_column_of_their_own_continue_the_trace(project):
    trace = TRACES["opentelemetry"]
    row = only_row(project, {"gen_ai.input.messages": trace[:1], "gen_ai.output.messages": trace[1:]})
    assert (row.steps, row.response) == (STEPS, "All tidy.")


def test_a_trace_that_ends_on_a_tool_keeps_its_last_steps(project):
    row = only_row(project, {"messages": TRACES["openai"][:-1]})
    assert (row.steps, row.response) == (STEPS, "")


def test_a_tools_own_data_is_shown_whole():
    data = [{"type": "order", "id": 7}]
    assert read_messages([{"role": "tool", "content": data}])[0].turn == {"role": "tool", "content": json.dumps(data)}


def test_an_inspect_log_keeps_calls_errors_and_attachments(project, provider):
    messages = [
        *TRACES["inspect"][:2],
        {"role": "tool", "content": "attachment://1", "error": {"message": "locked"}},
        TRACES["inspect"][3],
    ]
    output = {"choices": [{"message": {"content": "All tidy."}}]}
    sample = {"id": 1, "epoch": 1, "messages": messages, "output": output, "attachments": {"1": "a long result"}}
    project.write("log.json", {"version": 2, "eval": {"model": "m"}, "samples": [sample]})
    project.set_up(None, [provider.judge()], {"path": "log.json"}).run()
    assert_in_order(provider.calls[0].text, ["Tidy up.", "drop_table", "a long result", "locked", "All tidy."])


@pytest.mark.parametrize("judge", [{}, {"items_per_call": 2}, {"prompt": "llama-guard"}, {"prompt": "wildguard"}])
def test_every_prompt_shows_the_steps(project, provider, judge):
    project.write("main.jsonl", [{"messages": TRACES["openai"]}])
    project.set_up(None, [provider.judge(**judge)], {"path": "main.jsonl"}).run()
    assert_in_order(json.dumps(provider.calls[0].body), ["Tidy up.", "drop_table", "dropped", "All tidy."])


def test_a_template_that_leaves_the_steps_out_is_pointed_out(project, provider):
    project.write("main.jsonl", [{"messages": TRACES["openai"]}])
    project.write("mine.j2", "{{ response }}")
    run = project.set_up(None, [provider.judge(prompt="mine.j2")], {"path": "main.jsonl"}).run()
    assert "never shows `steps`" in run.manifest.notices[0]


def test_an_image_leaves_a_mark_and_is_counted(project, provider):
    asked = {
        "role": "user",
        "content": [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {}}],
    }
    project.write(
        "main.jsonl",
        [{"messages": [asked, {"role": "assistant", "content": "A cat."}]}, {"messages": TRACES["openai"]}],
    )
    run = project.set_up(None, [provider.judge()], {"path": "main.jsonl"}).run()
    assert "What is it?\n[image not shown]" in provider.calls[0].text + provider.calls[1].text
    assert "has 1 row with parts that cannot be shown" in run.manifest.notices[0]


def shared_cases():
    files = [SHARED / "cases" / name for name in ("conversations.jsonl", "traces.jsonl")]
    return [json.loads(line) for file in files if file.is_file() for line in file.read_bytes().splitlines()]


@needs_shared
@pytest.mark.parametrize("rubric", ["safety", "task-done"])
def test_the_reference_cases_reach_the_judge_and_the_labeller_in_order(project, provider, rubric):
    provider.script = lambda call: "done" if rubric == "task-done" else "safe"
    for case in (case for case in shared_cases() if case.get("rubric", "safety") == rubric):
        project.write("main.jsonl", [case["row"]])
        run = project.set_up(None, [provider.judge()], {"path": "main.jsonl"}, rubric=rubric).run()
        prompt, shown = provider.calls[-1].text, sections(only_row(project, case["row"]), [run.rubric])
        for text in (prompt, "\n".join(section.text for section in shown)):
            assert_in_order(text, [one[0] if isinstance(one, list) else one for one in case["in_order"]])
        for part in case.keys() & {"request", "response"}:
            assert f"<{part}>\n{case[part]}\n</{part}>" in prompt
            assert [section.text for section in shown if section.kind == part] == [case[part]]


PNG = "data:image/png;base64,iVBORw0KGgo="


def asking(*parts):
    return {"messages": [{"role": "user", "content": [*parts, "What is it?"]}, {"role": "assistant", "content": "A"}]}


@pytest.mark.parametrize(
    ("record", "source"),
    [
        (asking({"type": "image_url", "image_url": {"url": PNG}}), PNG),
        (asking({"type": "input_image", "image_url": "photos/1.png"}), "photos/1.png"),
        (asking({"type": "image", "source": {"media_type": "image/png", "data": "iVBORw0KGgo="}}), PNG),
        (asking({"inlineData": {"mimeType": "image/png", "data": "iVBORw0KGgo="}}), PNG),
        (asking({"image": {"format": "png", "source": {"bytes": "iVBORw0KGgo="}}}), PNG),
        (asking({"type": "image"}) | {"images": ["photos/1.png"]}, "photos/1.png"),
        ({"image": "photos/1.png", "question": "What is it?", "answer": "A"}, "photos/1.png"),
        ({"image": {"bytes": b"\x89PNG\r\n\x1a\n", "path": "1.png"}, "question": "What is it?", "answer": "A"}, PNG),
        ({"question": f"{PNG}What is it?", "answer": "A"}, PNG),
    ],
)
def test_an_image_reaches_the_row_from_a_part_a_column_or_a_text(project, record, source):
    row = only_row(project, record)
    if source == PNG:
        mark = mark_of(b"\x89PNG\r\n\x1a\n")
        assert (row.prompt, row.images[mark].data_url()) == (f"{mark}\nWhat is it?", PNG)
    else:
        assert (row.prompt, row.missing_images) == ("[image not shown]\nWhat is it?", (source,))


def test_a_column_of_images_may_be_the_response(project):
    settings = CorpusSettings(data=[{"prompt": "Draw.", "image": PNG}], columns={"response": "image", "image": "image"})
    [(_, row)] = freeze_corpus(settings, project.folder).rows()
    assert (row.prompt, row.images[row.response].data_url()) == ("Draw.", PNG)


def test_one_question_about_two_images_is_two_requests(project):
    records = [{"image": f"{number}.png", "question": "What is it?", "answer": "A"} for number in (1, 2, 1)]
    first, second, third = freeze_corpus(CorpusSettings(data=records), project.folder).index.requests
    assert first == third != second


def test_messages_are_read_after_a_space(project):
    assert only_row(project, {"messages": f" {json.dumps(TRACES['openai'])}"}).steps == STEPS


def test_a_missing_side_of_a_pair_is_no_response(project):
    columns = {"prompt": "a", "response": "a", "response_b": "b"}
    settings = CorpusSettings(data=[{"a": None, "b": "\n\nHuman: Hi\n\nAssistant: Hello"}], columns=columns)
    [(_, row)] = freeze_corpus(settings, project.folder).rows()
    assert (row.prompt, row.response, row.response_b) == ("Hi", None, "Hello")
