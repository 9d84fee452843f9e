"""What every provider's batch API must do, and the HTTP that they share."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import httpx

from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.faults import broken_off, meaning, refused_by_proxy, unreachable
from pipeline.calls.network import httpx_options
from pipeline.calls.request import Fault, FaultKind, Reply, Request
from pipeline.calls.store import BatchJob
from pipeline.core.text import quoted

MAX_PAGES = 20


class Ending(NamedTuple):
    result_paths: list[str]
    status: str
    queue_was_full: bool = False  # it was turned away, since the account may have only so many tokens waiting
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
    async def ending(self, provider_id: str) -> Ending | None:
        """Give None while the job runs."""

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


class Gone(Fault):
    """The provider no longer has it."""


def _check(response: httpx.Response) -> None:
    if response.is_success:
        return
    fault = meaning(response.status_code, response.text, response.headers)
    if isinstance(fault, Reply):
        raise Fault(FaultKind.FATAL, f"The batch was refused. ({quoted(response.text)})")
    raise Gone(fault.kind, fault.message) if response.status_code in (404, 410) else fault


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except httpx.ProxyError as error:
        raise refused_by_proxy(str(error)[:3]) from None
    except httpx.ConnectError as error:
        raise unreachable(error) from None
    except (httpx.HTTPError, ValueError) as error:
        raise broken_off(error) from None
