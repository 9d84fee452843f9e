"""A web server for one person's browser. It listens on 127.0.0.1, and no other page can read from it or post to it."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.errors import InputError
from pipeline.web.rows import STATIC

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class PageServer:
    """Serves `routes` under a secret path, so a page must use relative addresses.

    The files in the folder `static` are under `static/`, and the shared stylesheets under `shared/`. The browser runs
    no script and applies no style that is written inline, unless a response has a policy of its own. Port 0 picks a
    free one.
    """

    def __init__(self, routes: Iterable[web.AbstractRouteDef], static: Path, port: int = 0) -> None:
        try:
            self._socket = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Leave out --port to get a free one."
            ) from None
        self._token = secrets.token_urlsafe(18)
        self.url = f"http://{LOOPBACK}:{self._socket.getsockname()[1]}/{self._token}/"
        pages = web.Application()
        pages.add_routes([*routes, web.static("/static", static), web.static("/shared", STATIC)])
        self._app = web.Application(middlewares=[self._admit])
        self._app.on_response_prepare.append(_add_headers)
        self._app.add_subapp(f"/{self._token}/", pages)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Serve from a thread of its own until the block ends. Handlers run one at a time, between their awaits."""
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        runner = web.AppRunner(self._app, access_log=None, shutdown_timeout=1)
        try:
            asyncio.run_coroutine_threadsafe(self._start(runner), loop).result()
            yield
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    async def _start(self, runner: web.AppRunner) -> None:
        await runner.setup()
        await web.SockSite(runner, self._socket).start()

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Another site's page shows in `Origin` or, where its name was made to point here, in `Host`."""
        host = request.headers.get("Host", "")
        origin = f"http://{host}"
        token = request.raw_path.removeprefix("/").partition("/")[0]
        # The port may be any, since a tunnel from another machine changes it.
        is_ours = host.partition(":")[0] in (LOOPBACK, "localhost") and request.headers.get("Origin", origin) == origin
        if not is_ours or not secrets.compare_digest(token.encode(errors="replace"), self._token.encode()):
            raise web.HTTPForbidden(text="Open the address that the command printed.")
        return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
