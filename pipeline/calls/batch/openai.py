"""OpenAI's batch API, which other providers copy."""

import json
import re
from typing import IO, Any

from pipeline.calls.batch.api import BatchApi, Ending
from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.faults import meaning
from pipeline.calls.request import Fault, Reply, Request
from pipeline.calls.store import BatchJob
from pipeline.calls.wire import Wire
from pipeline.core.text import quoted

_QUEUE_LIMIT = re.compile(r"Limit: (\d[\d,]*) enqueued tokens")


class OpenAIBatches(BatchApi):
    max_requests, max_bytes = 50_000, 200 * 10**6
    path, page_after = "/batches", "after"

    def __init__(self, endpoint: HostedEndpoint) -> None:
        headers = {"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
        super().__init__(endpoint, endpoint.base_url or "", headers)
        self._wire = Wire(endpoint)

    def entry(self, custom_id: str, request: Request) -> dict[str, Any]:
        return {
            "custom_id": custom_id,
            "method": "POST",
            "url": f"/v1/{self._wire.route}",
            "body": self._wire.body(request),
        }

    async def submit(self, job: BatchJob, entries: IO[bytes]) -> str:
        upload = await self.ask(
            "POST", "/files", data={"purpose": "batch"}, files={"file": (f"{job.token}.jsonl", entries)}
        )
        order = {
            "input_file_id": upload["id"],
            "endpoint": f"/v1/{self._wire.route}",
            "completion_window": "24h",
            "metadata": {"judge_pipeline": job.token},
        }
        return str((await self.ask("POST", self.path, json=order))["id"])

    def is_same(self, job: BatchJob, listed: Any) -> bool:
        return (listed.get("metadata") or {}).get("judge_pipeline") == job.token

    async def ending(self, provider_id: str) -> Ending | None:
        batch = await self.ask("GET", f"{self.path}/{provider_id}")
        if batch["status"] not in ("completed", "expired", "failed", "cancelled"):
            return None
        files = [batch[key] for key in ("output_file_id", "error_file_id") if batch.get(key)]
        errors = str(batch.get("errors") or "")
        limit = _QUEUE_LIMIT.search(errors)
        return Ending(
            [f"/files/{file}/content" for file in files],
            f"{batch['status']} {quoted(errors)}" if errors else batch["status"],
            queue_was_full="token_limit_exceeded" in errors,
            queue_tokens=int(limit[1].replace(",", "")) if limit else None,
        )

    def result(self, line: Any) -> Reply | Fault:
        response = line.get("response") or {}
        if response.get("status_code") == 200:
            return self._wire.reply(response["body"])
        return meaning(response.get("status_code", 500), json.dumps(line.get("error") or response.get("body")))
