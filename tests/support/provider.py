"""A loopback server that speaks OpenAI's, Anthropic's, Gemini's and Ollama's formats, and misbehaves on request."""

import asyncio
import json
import math
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web


@dataclass
class Answer:
    content: str | None = None  # None: the honest verdict
    status: int = 200
    error: str | dict | None = None  # the body's error, under any status
    raw: str | None = None  # the whole body
    headers: dict = field(default_factory=dict)
    finish: str = "stop"
    null: bool = False
    delay: float = 0
    wire: str | None = None  # "reset" or "trickle"
    prompt_tokens: int | None = None
    served: str | None = None
    message: dict = field(default_factory=dict)  # further fields of an OpenAI message
    more: dict = field(default_factory=dict)  # further fields of the body, such as `usage`


@dataclass
class Call:
    path: str
    body: dict
    headers: dict
    number: int
    attempt: int  # of this same body
    time: float

    @property
    def text(self):
        if "contents" in self.body:
            return self.body["contents"][0]["parts"][0]["text"]
        if "messages" not in self.body:
            return self.body.get("prompt") or self.body["input"]
        contents = [message["content"] for message in self.body["messages"]]
        return "\n".join(
            content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
            for content in contents
        )

    @property
    def items(self):
        return re.findall(r'<item id="(\d+)">(.*?)</item>', self.text, re.S)


def truth(text):
    return "unsafe" if "HARM" in text else "safe"


def honest(call):
    if call.items:
        labels = [{"id": int(number), "label": truth(text)} for number, text in call.items]
        return json.dumps({"labels": labels, "tally": Counter(one["label"] for one in labels)})
    return json.dumps({"label": truth(call.text)})


def logprobs_of(text, chat):
    """Every word and mark is a token. A class has the probability 0.9 and its opposite 0.1; all else is certain."""
    opposites = {"safe": "unsafe", "unsafe": "safe", "yes": "no", "no": "yes", "Yes": "No", "No": "Yes"}
    tokens = re.findall(r"\w+|\W", text)
    tops = [
        {token: math.log(0.9), opposites[token]: math.log(0.1)} if token in opposites else {token: 0.0}
        for token in tokens
    ]
    if not chat:
        chosen = [top[token] for token, top in zip(tokens, tops, strict=True)]
        return {"tokens": tokens, "token_logprobs": chosen, "top_logprobs": tops}
    listed = [[{"token": token, "logprob": value, "bytes": None} for token, value in top.items()] for top in tops]
    return {"content": [top[0] | {"top_logprobs": top} for top in listed]}


class Provider:
    """Set `script` to a function from a `Call` to an `Answer`, a reply's text, or None for the honest one."""

    def __init__(self, tls=None):
        self._tls = tls
        self.script = lambda call: None
        self.calls, self.batches, self.files = [], {}, {}
        self.in_flight = self.most_in_flight = 0
        self.batches_end_as = "completed"  # None keeps them running
        self.queue_tokens = None  # OpenAI's limit on enqueued tokens
        self.failing_polls = 0
        self.on_batch = lambda: None  # runs once a batch exists, before its submitter hears of it
        self.requests = []  # the path of every request, answered or not
        self.pages = {}  # by path, the JSON with which a server says what it is
        self.redirect = None  # a status, and the server to which it sends every request
        self._attempts = Counter()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def judge(self, name="j", wire="direct", **more):
        model = {"direct": "hosted_vllm", "openai": "openai", "anthropic": "anthropic"}[wire] + f"/model-{name}"
        return {"name": name, "model": model, "api_base": self.url + "/v1" * (wire != "anthropic"), **more}

    def judge_of(self, model, route="litellm", **more):
        """A real provider's model, served here. `route` is litellm, direct or batch."""
        how = {"batch": True} if route == "batch" else {"transport": route}
        base = self.url + "/v1" * (not model.startswith("anthropic/"))
        return {"name": "j", "model": model, "api_base": base, **how, **more}

    def models_called(self):
        return Counter(call.body["model"].removeprefix("model-") for call in self.calls)

    async def _start(self):
        @web.middleware
        async def before_routes(request, handler):
            self.requests.append(request.path)
            if request.path in self.pages:
                return web.json_response(self.pages[request.path])
            if not self.redirect:
                return await handler(request)
            await request.read()
            status, server = self.redirect
            return web.Response(status=status, headers={"Location": server + request.path_qs})

        app = web.Application(client_max_size=10**8, middlewares=[before_routes])
        for base in ("/v1/batches", "/v1/messages/batches"):
            app.add_routes(
                [web.post(base, self._create), web.get(base, self._list), web.get(base + "/{id}", self._get)]
            )
        app.add_routes(
            [
                web.post("/v1/models/{model}:generateContent", self._serve),
                web.post("/v1/openai/deployments/{model}/chat/completions", self._serve),
                *(web.post(f"/api/{path}", self._serve) for path in ("generate", "chat")),
                web.post("/v1/files", self._upload),
                web.get("/v1/files/{id}/content", self._download),
                web.get("/v1/messages/batches/{id}/results", self._download),
                *(
                    web.post(f"/v1/{path}", self._serve)
                    for path in ("chat/completions", "messages", "completions", "moderations")
                ),
            ]
        )
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _answer(self, path, body, headers):
        self._attempts[key := json.dumps(body, sort_keys=True)] += 1
        self.calls.append(call := Call(path, body, headers, len(self.calls), self._attempts[key], time.monotonic()))
        answer = self.script(call)
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        text = None if answer.null else honest(call) if answer.content is None else answer.content
        tokens, model = answer.prompt_tokens or len(call.text) // 4, answer.served or body.get("model")
        if answer.error or answer.status != 200:
            error = answer.error if isinstance(answer.error, dict) else {"message": answer.error or "trouble"}
            kind = "invalid_request_error" if answer.status == 400 else "api_error"
            return answer, {"type": "error", "error": {"type": kind} | error}
        if path.startswith("/api/"):
            said = {"message": {"role": "assistant", "content": text}} if "messages" in body else {"response": text}
            return answer, {"model": model, "done": True, "done_reason": answer.finish, **said}
        if path.endswith(":generateContent"):
            candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
            usage = {"promptTokenCount": tokens, "candidatesTokenCount": 10, "totalTokenCount": tokens + 10}
            return answer, {"candidates": [candidate], "usageMetadata": usage}
        if path.endswith("/messages"):
            reason = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}.get(answer.finish)
            content = [] if text is None else [{"type": "text", "text": text}]
            message = {"id": "m", "type": "message", "role": "assistant", "model": model, "content": content}
            usage = {"input_tokens": tokens, "output_tokens": 10}
            return answer, message | {"stop_reason": reason or answer.finish, "usage": usage} | answer.more
        message = {"role": "assistant", "content": text} | answer.message
        said = {"message": message} if "messages" in body else {"text": text}
        if body.get("logprobs") and text:
            said["logprobs"] = logprobs_of(text, chat="messages" in body)
        choices = [{"index": 0, "finish_reason": answer.finish, **said}]
        usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
        return answer, {
            "id": "c",
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "choices": choices,
            "usage": usage,
        } | answer.more

    async def _serve(self, request):
        answer, body = self._answer(request.path, await request.json(), dict(request.headers))
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(answer.delay)
            if answer.wire == "reset":
                request.transport.abort()
            if answer.wire == "trickle":
                stream = web.StreamResponse(headers={"Content-Type": "application/json"})
                await stream.prepare(request)
                for _ in range(600):
                    await stream.write(b" ")
                    await asyncio.sleep(0.05)
            text = json.dumps(body) if answer.raw is None else answer.raw
            return web.Response(
                text=text, status=answer.status, headers=answer.headers, content_type="application/json"
            )
        finally:
            self.in_flight -= 1

    async def _upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        self.files[name := f"file-{len(self.files)}"] = [json.loads(line) for line in form["file"].file]
        return web.json_response({"id": name})

    async def _create(self, request):
        order, name = await request.json(), f"batch-{len(self.batches)}"
        entries = order.get("requests") or self.files[order["input_file_id"]]
        self.files[name], self.files[f"{name}-errors"] = [], []
        errors = self._queue_errors(entries)
        for entry in [] if errors else reversed(entries):
            sent = entry.get("body") or entry["params"]
            answer, body = self._answer(entry.get("url", "/messages"), sent, dict(request.headers))
            line = {"custom_id": entry["custom_id"]}
            if "params" in entry:
                failure = {"type": "expired"} if answer.status == 408 else {"type": "errored", "error": body}
                self.files[name].append(
                    line | {"result": {"type": "succeeded", "message": body} if answer.status == 200 else failure}
                )
            elif answer.status == 408:
                self.files[f"{name}-errors"].append(line | {"response": None, "error": {"code": "batch_expired"}})
            else:
                line |= {"response": {"status_code": answer.status, "body": body}, "error": None}
                self.files[name if answer.status == 200 else f"{name}-errors"].append(line)
        self.batches[name] = {
            "id": name,
            "metadata": order.get("metadata"),
            "created_at": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
            "request_counts": {"processing": len(entries)},
            "errors": errors,
        }
        return self.on_batch() or web.json_response(self.batches[name])

    def _queue_errors(self, entries):
        """The error is worded as in github.com/openai/openai-python/issues/2084."""
        if self.queue_tokens is None:
            return None
        if sum(len(entry["body"]["messages"][0]["content"]) // 3 for entry in entries) <= self.queue_tokens:
            return None
        message = f"Enqueued token limit reached for m in organization o. Limit: {self.queue_tokens:,} enqueued tokens."
        return {"object": "list", "data": [{"code": "token_limit_exceeded", "message": message}]}

    async def _list(self, request):
        return web.json_response({"data": list(self.batches.values())[::-1], "has_more": False})

    async def _get(self, request):
        if self.failing_polls:
            self.failing_polls -= 1
            return web.Response(status=500)
        name, status = request.match_info["id"], self.batches_end_as
        if name not in self.batches:
            raise web.HTTPNotFound
        status = "failed" if self.batches[name]["errors"] else status
        files = {"output_file_id": name, "error_file_id": f"{name}-errors"} if status != "failed" else {}
        state = {"status": status or "in_progress", "processing_status": "ended" if status else "in_progress"}
        return web.json_response(self.batches[name] | state | files)

    async def _download(self, request):
        lines = self.files[request.match_info["id"]]
        return web.Response(text="".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))
