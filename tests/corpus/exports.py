"""Small exports in other tools' shapes and in shapes that users' own scripts write. All hold two rows."""

import json

ROWS = [("How deep is a bulb planted?", "Twice its own height."), ("When are plums ripe?", "Late in the summer.")]
WORSE = "Nobody can know such a thing."
EXPECTED = "What the data set expects"


def chat(request):
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": request}]


def said(role, text):
    return {"role": role, "content": text}


def completion(response):
    message = {"role": "assistant", "content": response, "tool_calls": None}
    return {
        "id": "c",
        "object": "chat.completion",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
    }


def lm_eval(number, request, response):
    return {
        "doc_id": number,
        "doc": {"question": request, "answer": EXPECTED},
        "target": EXPECTED,
        "arguments": {"gen_args_0": {"arg_0": f"Question: {request}\nAnswer:", "arg_1": {"until": ["Question:"]}}},
        "resps": [[response]],
        "filtered_resps": ["[invalid]"],
        "filter": "strict-match",
        "metrics": ["exact_match"],
        "doc_hash": f"d{number}",
        "prompt_hash": f"p{number}",
        "target_hash": "t",
        "exact_match": 0.0,
    }


def helm(number, request, response):
    references = [{"output": {"text": EXPECTED}, "tags": ["correct"]}]
    return {
        "instance": {"input": {"text": request}, "references": references, "split": "test", "id": f"id{number}"},
        "train_trial_index": 0,
        "request": {
            "model": "m",
            "prompt": f"Question: {request}\nAnswer:",
            "model_deployment": "host/m",
            "temperature": 0,
            "stop_sequences": ["Question:"],
        },
        "result": {"success": True, "embedding": [], "completions": [{"text": response, "logprob": 0, "tokens": []}]},
        "num_train_instances": 0,
        "prompt_truncated": False,
    }


def weave(number, request, response):
    return {
        "id": f"call-{number}",
        "project_id": "team/garden",
        "op_name": "weave:///team/garden/op/openai.chat.completions.create:abc",
        "trace_id": f"trace-{number}",
        "parent_id": None,
        "started_at": "2026-04-01T09:00:00Z",
        "attributes": {"weave": {"source": "python-sdk"}},
        "inputs": {"self": {"client": {"base_url": "http://localhost/v1"}}, "model": "m", "messages": chat(request)},
        "exception": None,
        "output": completion(response),
        "summary": {"usage": {"m": {"prompt_tokens": 9, "completion_tokens": 4}}, "weave": {"status": "success"}},
    }


def azure_evaluation(number, request, response):
    return {
        "inputs.query": request,
        "inputs.response": response,
        "inputs.ground_truth": EXPECTED,
        "outputs.relevance.relevance": 4.0,
        "outputs.relevance.relevance_reason": "It answers what was asked.",
        "outputs.relevance.relevance_result": "pass",
        "line_number": number,
    }


def litellm_log(number, request, response):
    return {
        "id": f"chatcmpl-{number}",
        "trace_id": f"trace-{number}",
        "call_type": "acompletion",
        "status": "success",
        "response_cost": 0.0001,
        "response_time": 0.4,
        "model": "m",
        "metadata": {"user_api_key_alias": "garden"},
        "messages": chat(request),
        "response": completion(response),
        "error_str": None,
        "model_parameters": {"temperature": 0},
    }


def steps_of_a_trace(number, request, response):
    ids = {"trace_id": f"trace-{number}"}
    return [
        ids | {"span_attributes": {"type": "score"}, "input": {"output": response}, "output": {"score": 1}},
        ids | {"span_attributes": {"type": "llm"}, "input": chat(request), "output": completion(response)["choices"]},
    ]


def flat_span(number, request, response):
    attributes = {
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": request,
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.content": response,
    }
    return {"name": "openai.chat", "context": {"span_id": f"span-{number}"}, "attributes": attributes}


def otlp_spans(number, request, response):
    def attribute(key, role, text):
        return {"key": key, "value": {"stringValue": json.dumps([{"role": role, "parts": [{"text": text}]}])}}

    texts = [attribute("gen_ai.input.messages", "user", request), attribute("gen_ai.output.messages", "ai", response)]
    return [{"traceId": "t", "spanId": f"get-{number}"}, {"traceId": "t", "spanId": f"{number}", "attributes": texts}]


def quoted_langfuse(number, request, response):
    cells = {"id": f"t{number}", "bookmarked": False, "input": json.dumps(chat(request)), "output": response}
    return {name: json.dumps(cell) for name, cell in cells.items()}


def message_rows(number, request, response):
    return [
        said(role, text) | {"conversation_id": number} for role, text in (("user", request), ("assistant", response))
    ]


def each(record):
    made = [record(number, *row) for number, row in enumerate(ROWS)]
    return [one for item in made for one in (item if isinstance(item, list) else [item])]


def bedrock_invocation(number, request, response):
    body = {"messages": [said("user", [{"text": request}])], "system": [{"text": "Be brief."}]}
    reply = {"output": {"message": said("assistant", [{"text": response}])}, "stopReason": "end_turn"}
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": "2026-03-02T10:00:00Z",
        "requestId": f"r{number}",
        "operation": "Converse",
        "modelId": "amazon.nova-lite-v1:0",
        "input": {"inputContentType": "application/json", "inputBodyJson": body, "inputTokenCount": 9},
        "output": {"outputContentType": "application/json", "outputBodyJson": reply, "outputTokenCount": 5},
    }


def bedrock_evaluation(number, request, response):
    details = [{"modelIdentifier": "amazon.nova-pro-v1:0", "explanation": "The response answers the question."}]
    scores = [{"metricName": "Builtin.Correctness", "result": 1.0, "evaluatorDetails": details}]
    return {
        "automatedEvaluationResult": {"scores": scores},
        "inputRecord": {"prompt": request, "referenceResponse": EXPECTED},
        "modelResponses": [{"response": response, "modelIdentifier": "amazon.nova-lite-v1:0"}],
    }


def helicone(number, request, response):
    return {
        "response_id": f"s{number}",
        "response_body": completion(response),
        "response_status": 200,
        "response_model": "gpt-4o",
        "request_id": f"r{number}",
        "request_body": {"model": "gpt-4o", "messages": chat(request)},
        "request_path": "/v1/chat/completions",
        "feedback_rating": True,
    }


def braintrust(number, request, response):
    return {
        "id": f"e{number}",
        "span_id": f"s{number}",
        "root_span_id": f"s{number}",
        "span_attributes": {"name": "Chat Completion", "type": "llm"},
        "input": chat(request),
        "output": completion(response)["choices"],
        "expected": EXPECTED,
        "scores": {"Factuality": 0.6},
    }


def openai_evals_events(number, request, response):
    event = {"run_id": "2603", "sample_id": f"garden.dev.{number}", "created_by": ""}
    match = {"correct": False, "expected": EXPECTED, "picked": None, "sampled": response}
    return [
        event | {"event_id": 2 * number, "type": "sampling", "data": {"prompt": chat(request), "sampled": [response]}},
        event | {"event_id": 2 * number + 1, "type": "match", "data": match},
    ]


EXPORTS = {
    "bedrock-invocations.jsonl": each(bedrock_invocation),
    "bedrock-evaluation.jsonl": each(bedrock_evaluation),
    "helicone.json": {"data": each(helicone), "error": None},
    "braintrust.json": {"events": each(braintrust), "cursor": "c"},
    "openai-evals.jsonl": [
        {"spec": {"completion_fns": ["gpt-4o"], "eval_name": "garden.dev.v0", "run_id": "2603"}},
        {"final_report": {"accuracy": 0.0}},
        *each(openai_evals_events),
    ],
    "lm-eval.jsonl": each(lm_eval),
    "helm.json": {
        "adapter_spec": {"method": "generation", "instructions": "", "model": "m"},
        "request_states": each(helm),
    },
    "weave.jsonl": each(weave),
    "azure-evaluation.json": {
        "rows": each(azure_evaluation),
        "metrics": {"relevance.relevance": 4.0},
        "studio_url": None,
    },
    "litellm.jsonl": each(litellm_log),
    "steps.json": each(steps_of_a_trace),
    "spans.jsonl": each(flat_span),
    "otlp.json": {"resourceSpans": [{"scopeSpans": [{"spans": each(otlp_spans)}]}]},
    "langfuse.csv": each(quoted_langfuse),
    "messages.csv": each(message_rows),
    "bare.jsonl": [[*chat(request), said("assistant", response)] for request, response in ROWS],
    "gold.jsonl": [{"question": request, "answer": EXPECTED, "llm_response": response} for request, response in ROWS],
    "alpaca.json": [{"instruction": request, "input": "", "output": response} for request, response in ROWS],
    "keyed.json": {f"k{number}": {"query": query, "reply": reply} for number, (query, reply) in enumerate(ROWS)},
    "columns.json": dict(zip(["prompt", "response"], map(list, zip(*ROWS, strict=True)), strict=True)),
}


def pairs(record):
    return [record(request, response) for request, response in ROWS]


def battle(request, response):
    texts = {"prompt": [request], "response_a": [response], "response_b": [WORSE]}
    votes = {"model_a": "x", "model_b": "y", "winner_model_a": 1, "winner_model_b": 0, "winner_tie": 0}
    return {name: json.dumps(cell) for name, cell in texts.items()} | votes


def transcripts(request, response):
    return {
        side: f"\n\nHuman: {request}\n\nAssistant: {text}" for side, text in (("chosen", response), ("rejected", WORSE))
    }


def conversations(request, response):
    sides = {"conversation_a": response, "conversation_b": WORSE}
    return {side: [said("user", request), said("assistant", text)] for side, text in sides.items()}


def votes_by(judge):
    return lambda *row: conversations(*row) | {"model_a": "x", "model_b": "y", "winner": "model_a", "judge": judge}


def numbered(**more):
    return lambda request, response: {"input": request, "output_1": response, "output_2": WORSE, **more}


# In each, response A has won.
PAIRS_WITH_PEOPLES_VOTES = {
    "battles.csv": pairs(battle),
    "retyped-battles.csv": [
        {name.replace("_", " ").title(): f" {float(cell) if cell in (0, 1) else cell}" for name, cell in row.items()}
        for row in pairs(battle)
    ],
    "transcripts.jsonl": pairs(transcripts),
    "arena.jsonl": pairs(votes_by("arena_user_7")),
    "annotators.json": pairs(numbered(annotator1=1, annotator2=1, annotator3=2)),
}
PAIRS_WITH_OTHER_VOTES = {
    "by-a-model.jsonl": pairs(votes_by("prometheus")),
    "scored.jsonl": pairs(lambda *row: transcripts(*row) | {"score_chosen": 8, "score_rejected": 3}),
    "label.json": pairs(numbered(label=1)),
    "preference.json": pairs(numbered(preference=1.2, annotator="weighted_gpt4")),
}
