"""JSON requests to an endpoint's server, with its key."""

import json
from contextlib import suppress
from typing import Any

from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.faults import broken_off, meaning
from pipeline.calls.network import Answer, Connection
from pipeline.calls.request import reply_or_raise


class Http:
    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._headers = {"Content-Type": "application/json"} | (endpoint.params.get("extra_headers") or {})
        if endpoint.api_key:
            self._headers["Authorization"] = f"Bearer {endpoint.api_key}"
        self._connection = Connection()

    async def ask(self, url: str, body: dict[str, Any]) -> Any:
        """Return the answer's JSON, or the `Reply` that an error stands for."""
        answer = await self._send(url, body)
        if answer.status != 200:
            return reply_or_raise(meaning(*answer))
        try:
            return json.loads(answer.text)
        except ValueError as error:
            raise broken_off(error) from None

    async def look_up(self, url: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """Ask for something that the server may not have, in which case the result is empty."""
        answer = await self._send(url, body)
        if answer.status in (429, 503):  # llama-server answers 503 while it loads its model
            reply_or_raise(meaning(*answer))
        with suppress(ValueError, TypeError):
            if answer.status == 200:
                return dict(json.loads(answer.text))
        return {}

    async def _send(self, url: str, body: dict[str, Any] | None) -> Answer:
        if body is None:
            return await self._connection.send("GET", url, self._headers, None)
        return await self._connection.send("POST", url, self._headers, json.dumps(body).encode())

    async def close(self) -> None:
        await self._connection.close()
