"""Straight to an OpenAI-compatible server."""

from urllib.parse import urlsplit

from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.request import Reply, Request, reply_or_raise
from pipeline.calls.transports.http import Http
from pipeline.calls.wire import Wire


class DirectTransport:
    def __init__(self, endpoint: HostedEndpoint) -> None:
        base = urlsplit(endpoint.base_url or "")
        route = f"/{endpoint.route}"
        self._url = base._replace(path=base.path.removesuffix(route) + route).geturl()
        self._wire = Wire(endpoint)
        self._http = Http(endpoint)

    async def send(self, request: Request) -> Reply:
        answer = await self._http.ask(self._url, self._wire.body(request))
        return answer if isinstance(answer, Reply) else reply_or_raise(self._wire.reply(answer))

    async def close(self) -> None:
        await self._http.close()
