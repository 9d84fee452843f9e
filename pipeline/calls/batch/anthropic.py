"""Anthropic's batch API."""

import json
import os
from collections.abc import AsyncIterator
from datetime import datetime
from typing import IO, Any

from pipeline.calls.batch.api import BatchApi, Ending
from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.faults import meaning
from pipeline.calls.request import Fault, Reply, Request
from pipeline.calls.store import BatchJob
from pipeline.calls.wire import Wire

CLOCK_SLACK_SECONDS = 300
SCHEMA_BETA = "structured-outputs-2025-11-13"  # which litellm's `output_format` needs


class AnthropicWire(Wire):
    """Requests and replies in the format of Anthropic's Messages API."""

    def _translated(self, params: dict[str, Any]) -> dict[str, Any]:
        from pipeline.calls.litellm_facts import translated

        return translated(self._endpoint.model, self._endpoint.api_base, params)

    def body(self, request: Request) -> dict[str, Any]:
        system: list[dict[str, str]] = []
        messages: list[dict[str, Any]] = []
        for turn in request.messages:
            block = {"type": "text", "text": turn["content"]}
            if turn["role"] == "system":
                system.append(block)
            elif messages and messages[-1]["role"] == turn["role"]:
                messages[-1]["content"].append(block)
            else:
                messages.append({"role": turn["role"], "content": [block]})
        body = {"model": self._endpoint.providers_name, "messages": messages} | self.settings_for(request)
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


class AnthropicBatches(BatchApi):
    max_requests, max_bytes = 100_000, 256 * 10**6 - 100
    path, page_after = "/v1/messages/batches", "after_id"

    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._wire = AnthropicWire(endpoint)
        host = (endpoint.base_url or "").removesuffix("/messages").removesuffix("/v1")
        headers = {"x-api-key": endpoint.api_key or "none", "anthropic-version": "2023-06-01"}
        if "output_format" in self._wire.settings:
            headers["anthropic-beta"] = SCHEMA_BETA
        super().__init__(endpoint, host, headers)

    def entry(self, custom_id: str, request: Request) -> dict[str, Any]:
        return {"custom_id": custom_id, "params": self._wire.body(request)}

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
        """A batch takes no tag here. A wrong match does no harm, as its results would name no request of ours."""
        created = datetime.fromisoformat(listed["created_at"]).timestamp()
        return bool(
            sum(listed["request_counts"].values()) == job.requests and created > job.created - CLOCK_SLACK_SECONDS
        )

    async def ending(self, provider_id: str) -> Ending | None:
        batch = await self.ask("GET", f"{self.path}/{provider_id}")
        return (
            Ending([f"{self.path}/{provider_id}/results"], "ended") if batch["processing_status"] == "ended" else None
        )

    def result(self, line: Any) -> Reply | Fault:
        result = line["result"]
        if result["type"] != "succeeded":
            said = json.dumps(result)
            return meaning(400 if "invalid_request" in said else 500, said)
        return self._wire.reply(result["message"])
