"""The rules for every outgoing request: which proxy it takes, which certificates it trusts, and no redirects.

A redirect is never followed, since it would carry a key and a row to a server that the user did not name.
Calls go through `Connection`, whose aiohttp takes a quarter of httpx's CPU. Files go through `httpx_options`.
"""

import os
import re
import ssl
import urllib.request
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
import certifi
from yarl import URL

from pipeline.calls.request import Fault, FaultKind
from pipeline.calls.responses import incomplete_response, refused_by_proxy, unreachable

BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")

_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.S)


class Route(NamedTuple):
    """How a server is reached."""

    proxy: str | None
    tls: ssl.SSLContext | bool  # True where nothing on the way uses TLS, which saves loading the authorities


def route_to(url: str) -> Route:
    server = urlsplit(url)
    proxies = {} if urllib.request.proxy_bypass(server.netloc) else urllib.request.getproxies()
    proxy = proxies.get(server.scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and not proxy.startswith(("http://", "https://")):
        raise Fault(
            FaultKind.FATAL,
            f"Only an HTTP proxy can be used. Name one in {server.scheme.upper()}_PROXY, or add {server.hostname} "
            "to NO_PROXY.",
        )
    uses_tls = server.scheme == "https" or (proxy or "").startswith("https://")
    return Route(proxy, _tls_context(_named_authorities()) if uses_tls else True)


def _named_authorities() -> str:
    """Join the certificates of the files that the environment names."""
    certificates = []
    for name in BUNDLE_VARIABLES:
        if path := os.environ.get(name):
            found = _CERTIFICATE.findall(Path(path).read_text("ascii", "replace")) if Path(path).is_file() else []
            if not found:
                raise Fault(FaultKind.FATAL, f"{name} names {path}, which holds no PEM certificate. Fix or unset it.")
            certificates += found
    return "\n".join(certificates)


@lru_cache(maxsize=4)
def _tls_context(authorities: str) -> ssl.SSLContext:
    """Trust the given authorities alone. Without any, trust the system's and Mozilla's."""
    if authorities:
        return ssl.create_default_context(cadata=authorities)
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def httpx_options(url: str) -> dict[str, Any]:
    """Return the arguments of an httpx client for one server."""
    route = route_to(url)
    return {"proxy": route.proxy, "verify": route.tls, "trust_env": False, "follow_redirects": False}


class HttpResponse(NamedTuple):
    status: int
    text: str
    headers: Mapping[str, str]


class Connection:
    """A pool of connections. It has no timeout of its own, and keeps no cookies."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._routes: dict[str, tuple[URL, Route]] = {}  # looking a proxy up costs more CPU than a call does

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None) -> HttpResponse:
        """Return the server's answer, whatever its status. Raise a `Fault` where none comes."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        try:
            if url not in self._routes:
                # A URL that has escapes is sent as it stands, since a signature such as Bedrock's covers them.
                self._routes[url] = URL(url, encoded="%" in url), route_to(url)
            address, route = self._routes[url]
            # The headers go with each request: aiohttp would send a session's own to a proxy too, in its CONNECT.
            async with self._session.request(
                method, address, data=body, headers=headers, proxy=route.proxy, ssl=route.tls, allow_redirects=False
            ) as response:
                return HttpResponse(response.status, (await response.read()).decode(errors="replace"), response.headers)
        except aiohttp.ClientHttpProxyError as error:
            raise refused_by_proxy(error.status) from None
        except aiohttp.ClientConnectorError as error:
            raise unreachable(error) from None
        except (aiohttp.ClientError, ValueError) as error:
            raise incomplete_response(error) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
