"""The half-price batch APIs of OpenAI, which other providers copy, and of Anthropic."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Any, NamedTuple

import httpx

from pipeline.calls.direct import OpenAIFormat, key_headers
from pipeline.calls.hosted import HostedEndpoint
from pipeline.calls.network import httpx_options
from pipeline.calls.request import Fault, FaultKind, NotFound, Reply, Request
from pipeline.calls.responses import incomplete_response, read_error, refused_by_proxy, unreachable
from pipeline.calls.store import BatchJob
from pipeline.core.text import quoted

MAX_PAGES = 20

_QUEUE_LIMIT = re.compile(r"Limit: (\d[\d,]*) enqueued tokens")

CLOCK_SLACK_SECONDS = 300
SCHEMA_BETA = "structured-outputs-2025-11-13"  # which litellm's `output_format` needs


class JobOutcome(NamedTuple):
    result_paths: list[str]
    status: str
    queue_was_full: bool = False  # the job was rejected, since the account may have only so many tokens waiting
    queue_tokens: int | None = None  # how many, if the provider says


class BatchApi(ABC):
    max_requests: int  # in one job
    max_bytes: int
    path: str  # at which jobs are made and listed
    page_after: str  # the query parameter that pages through the list

    def __init__(self, endpoint: HostedEndpoint, base: str, headers: dict[str, str]) -> None:
        headers = headers | (endpoint.params.get("extra_headers") or {})
        self.client = httpx.AsyncClient(base_url=base, headers=headers, timeout=endpoint.timeout, **httpx_options(base))

    @abstractmethod
    def entry(self, custom_id: str, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    async def submit(self, job: BatchJob, entries: IO[bytes]) -> str:
        """Send the entries, one JSON object a line, and return the provider's id."""

    @abstractmethod
    def is_same(self, job: BatchJob, listed: Any) -> bool: ...

    @abstractmethod
    async def outcome(self, provider_id: str) -> JobOutcome | None:
        """Return how the job ended, or None while it runs."""

    @abstractmethod
    def result(self, line: Any) -> Reply | Fault: ...

    async def find(self, job: BatchJob, known: Collection[str]) -> str | None:
        """The provider's id of a job whose submission was cut short, if it arrived."""
        query: dict[str, Any] = {"limit": 100}
        for _ in range(MAX_PAGES):
            page = await self.ask("GET", self.path, params=query)
            for listed in page["data"]:
                if listed["id"] not in known and self.is_same(job, listed):
                    return str(listed["id"])
            if not page.get("has_more") or not page["data"]:
                break
            query[self.page_after] = page["data"][-1]["id"]
        return None

    async def ask(self, method: str, path: str, **options: Any) -> Any:
        with _faults():
            response = await self.client.request(method, path, **options)
            _check(response)
            return response.json()

    async def lines(self, path: str) -> AsyncIterator[Any]:
        with _faults():
            async with self.client.stream("GET", path) as response:
                if not response.is_success:
                    await response.aread()
                    _check(response)
                # Split on LF alone: httpx's own lines also end at U+2028, which may stand inside a reply.
                rest = b""
                async for chunk in response.aiter_bytes():
                    *whole, rest = (rest + chunk).split(b"\n")
                    for line in filter(bytes.strip, whole):
                        yield json.loads(line)
                if rest.strip():
                    yield json.loads(rest)


def _check(response: httpx.Response) -> None:
    if response.is_success:
        return
    fault = read_error(response.status_code, response.text, response.headers)
    if isinstance(fault, Reply):
        raise Fault(FaultKind.FATAL, f"The batch was refused. ({quoted(response.text)})")
    raise NotFound(fault.kind, fault.message) if response.status_code in (404, 410) else fault


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except httpx.ProxyError as error:
        raise refused_by_proxy(str(error)[:3]) from None
    except httpx.ConnectError as error:
        raise unreachable(error) from None
    except (httpx.HTTPError, ValueError) as error:
        raise incomplete_response(error) from None


class OpenAIBatches(BatchApi):
    max_requests, max_bytes = 50_000, 200 * 10**6
    path, page_after = "/batches", "after"

    def __init__(self, endpoint: HostedEndpoint) -> None:
        super().__init__(endpoint, endpoint.base_url or "", key_headers(endpoint))
        self._format = OpenAIFormat(endpoint)

    def entry(self, custom_id: str, request: Request) -> dict[str, Any]:
        return {
            "custom_id": custom_id,
            "method": "POST",
            "url": f"/v1/{self._format.route}",
            "body": self._format.body(request),
        }

    async def submit(self, job: BatchJob, entries: IO[bytes]) -> str:
        upload = await self.ask(
            "POST", "/files", data={"purpose": "batch"}, files={"file": (f"{job.token}.jsonl", entries)}
        )
        order = {
            "input_file_id": upload["id"],
            "endpoint": f"/v1/{self._format.route}",
            "completion_window": "24h",
            "metadata": {"judge_pipeline": job.token},
        }
        return str((await self.ask("POST", self.path, json=order))["id"])

    def is_same(self, job: BatchJob, listed: Any) -> bool:
        return (listed.get("metadata") or {}).get("judge_pipeline") == job.token

    async def outcome(self, provider_id: str) -> JobOutcome | None:
        batch = await self.ask("GET", f"{self.path}/{provider_id}")
        if batch["status"] not in ("completed", "expired", "failed", "cancelled"):
            return None
        files = [batch[key] for key in ("output_file_id", "error_file_id") if batch.get(key)]
        errors = str(batch.get("errors") or "")
        limit = _QUEUE_LIMIT.search(errors)
        return JobOutcome(
            [f"/files/{file}/content" for file in files],
            f"{batch['status']} {quoted(errors)}" if errors else batch["status"],
            queue_was_full="token_limit_exceeded" in errors,
            queue_tokens=int(limit[1].replace(",", "")) if limit else None,
        )

    def result(self, line: Any) -> Reply | Fault:
        response = line.get("response") or {}
        if response.get("status_code") == 200:
            return self._format.reply(response["body"])
        return read_error(response.get("status_code", 500), json.dumps(line.get("error") or response.get("body")))


class AnthropicFormat(OpenAIFormat):
    """Requests and replies in the format of Anthropic's Messages API."""

    def _translated(self, params: dict[str, Any]) -> dict[str, Any]:
        from pipeline.calls.via_litellm import translated

        return translated(self._endpoint.model, self._endpoint.api_base, params)

    def body(self, request: Request) -> dict[str, Any]:
        system: list[dict[str, Any]] = []
        messages: list[dict[str, Any]] = []
        for turn in self._endpoint.messages(request):
            parts = [{"type": "text", "text": turn["content"]}] if isinstance(turn["content"], str) else turn["content"]
            blocks = [_as_block(part) for part in parts]
            if turn["role"] == "system":
                system += blocks
            elif messages and messages[-1]["role"] == turn["role"]:
                messages[-1]["content"] += blocks
            else:
                messages.append({"role": turn["role"], "content": blocks})
        body = {"model": self._endpoint.provider_model, "messages": messages} | self.settings_for(request)
        return body | {"system": system} if system else body

    def reply(self, body: Any) -> Reply | Fault:
        calls = [part["input"] for part in body["content"] if part["type"] == "tool_use"]
        message = {
            "content": body["content"],
            "tool_calls": [{"function": {"arguments": json.dumps(arguments)}} for arguments in calls],
        }
        # Anthropic counts cached tokens apart from the rest of the prompt.
        counted = body["usage"]
        cached = {key: counted.get(key) or 0 for key in ("cache_read_input_tokens", "cache_creation_input_tokens")}
        prompt_tokens = counted["input_tokens"] + sum(cached.values())
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": counted["output_tokens"], **cached}
        choice = {"message": message, "finish_reason": body.get("stop_reason")}
        return super().reply({"model": body.get("model"), "choices": [choice], "usage": usage})


def _as_block(part: dict[str, Any]) -> dict[str, Any]:
    """Turn a part of an OpenAI message into Anthropic's form. Only an image's differs."""
    if part["type"] != "image_url":
        return part
    media_type, _, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


class AnthropicBatches(BatchApi):
    max_requests, max_bytes = 100_000, 256 * 10**6 - 100
    path, page_after = "/v1/messages/batches", "after_id"

    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._format = AnthropicFormat(endpoint)
        host = (endpoint.base_url or "").removesuffix("/messages").removesuffix("/v1")
        headers = {"x-api-key": endpoint.api_key or "none", "anthropic-version": "2023-06-01"}
        if "output_format" in self._format.settings:
            headers["anthropic-beta"] = SCHEMA_BETA
        super().__init__(endpoint, host, headers)

    def entry(self, custom_id: str, request: Request) -> dict[str, Any]:
        return {"custom_id": custom_id, "params": self._format.body(request)}

    async def submit(self, job: BatchJob, entries: IO[bytes]) -> str:
        async def body() -> AsyncIterator[bytes]:
            separator = b'{"requests":['
            for line in entries:
                yield separator + line.rstrip(b"\n")
                separator = b","
            yield b"]}"

        # Each line's end becomes a comma, but for the last.
        size = entries.seek(0, os.SEEK_END) + len('{"requests":[]}') - 1
        entries.seek(0)
        headers = {"Content-Type": "application/json", "Content-Length": str(size)}
        return str((await self.ask("POST", self.path, content=body(), headers=headers))["id"])

    def is_same(self, job: BatchJob, listed: Any) -> bool:
        """Anthropic's batches have no metadata. A wrong match is harmless: its results name none of our requests."""
        created = datetime.fromisoformat(listed["created_at"]).timestamp()
        return bool(
            sum(listed["request_counts"].values()) == job.requests and created > job.created - CLOCK_SLACK_SECONDS
        )

    async def outcome(self, provider_id: str) -> JobOutcome | None:
        batch = await self.ask("GET", f"{self.path}/{provider_id}")
        return (
            JobOutcome([f"{self.path}/{provider_id}/results"], "ended")
            if batch["processing_status"] == "ended"
            else None
        )

    def result(self, line: Any) -> Reply | Fault:
        result = line["result"]
        if result["type"] != "succeeded":
            said = json.dumps(result)
            return read_error(400 if "invalid_request" in said else 500, said)
        return self._format.reply(result["message"])
