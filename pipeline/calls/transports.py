"""Opens the transport that carries an endpoint's requests, in this process or on Ray.

aiohttp, litellm, torch and Ray are slow to import, so each is imported only when a call needs it.
"""

import asyncio
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Any

from pipeline.calls.endpoint import Endpoint
from pipeline.calls.functions import FunctionEndpoint, FunctionTransport
from pipeline.calls.hosted import HostedEndpoint
from pipeline.calls.local import LocalEndpoint
from pipeline.calls.request import Fault, FaultKind, Reply, Request, Transport, reply_or_raise

PLACEMENT_SECONDS = 600


def connect(endpoint: Endpoint) -> Transport:
    """Open the endpoint's transport. This blocks while libraries load, so call it in a thread."""
    if isinstance(endpoint, FunctionEndpoint):
        return FunctionTransport(endpoint)
    if isinstance(endpoint, LocalEndpoint):
        from pipeline.calls.local_model import LocalTransport

        return LocalTransport(endpoint)
    assert isinstance(endpoint, HostedEndpoint)
    return LogprobsIfGiven(endpoint) if endpoint.logprob_params else _connect_hosted(endpoint)


def _connect_hosted(endpoint: HostedEndpoint) -> Transport:
    if endpoint.is_guard_on_own_server:
        from pipeline.calls.direct import GuardServer

        return GuardServer(endpoint, partial(_connect_plain, endpoint))
    return _connect_plain(endpoint)


def _connect_plain(endpoint: HostedEndpoint) -> Transport:
    if endpoint.is_direct:
        from pipeline.calls.direct import DirectTransport

        return DirectTransport(endpoint)
    from pipeline.calls.via_litellm import LitellmTransport

    return LitellmTransport(endpoint)


class LogprobsIfGiven:
    """Asks for log probabilities until litellm or the provider refuses them, and then goes on without."""

    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._plain = _connect_hosted(replace(endpoint, logprobs=False))
        self._asking: Transport | None = None
        self._refused = False
        try:
            self._asking = _connect_hosted(endpoint)
        except Fault as fault:
            if not fault.refuses_logprobs:
                raise

    async def send(self, request: Request) -> Reply:
        if self._asking and not self._refused:
            try:
                return await self._asking.send(request)
            except Fault as fault:
                if not fault.refuses_logprobs:
                    raise
                self._refused = True
        return await self._plain.send(request)

    async def close(self) -> None:
        await self._plain.close()
        if self._asking:
            await self._asking.close()


class Cluster:
    """Runs transports on Ray actors, while the driver keeps the store, the rate limit and the budget.

    It joins the cluster at the first call, so that a run from stored replies needs none.
    """

    def __init__(self, address: str) -> None:
        self._address, self._connected_here = address, False

    def __enter__(self) -> "Cluster":
        # Linux kills the processes that Ray starts when the thread that started them ends, so this one outlives them.
        self._thread = ThreadPoolExecutor(1)
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        with self._thread:
            if self._connected_here:
                import ray

                ray.shutdown()
                self._connected_here = False

    def connect(self, endpoint: Endpoint) -> Transport:
        return RayTransport(self._thread.submit(self._join).result(), endpoint)

    def _join(self) -> Any:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        import ray

        if not ray.is_initialized():
            own = {"include_dashboard": False} if self._address == "local" else {}
            try:
                ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False, **own)
            except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                message = f"Cannot join a Ray cluster at {self._address}. Check `address` and Ray's token. ({error})"
                raise Fault(FaultKind.FATAL, message[:600]) from None
            self._connected_here = True
        return ray


class RayTransport:
    def __init__(self, ray: Any, endpoint: Endpoint) -> None:
        self._ray = ray
        wanted, available = endpoint.gpus * endpoint.workers, ray.cluster_resources().get("GPU", 0)
        if wanted > available:
            message = f"It needs {wanted:g} GPUs and the cluster has {available:g}. Lower `gpus` or `workers`."
            raise Fault(FaultKind.FATAL, message)
        actors = [self._start_actor(endpoint, number) for number in range(endpoint.workers)]
        self._load = dict.fromkeys(actors, 0)  # the calls in flight on each
        try:
            ray.get([actor.send.remote(None) for actor in actors], timeout=PLACEMENT_SECONDS)
        except ray.exceptions.RayError as error:
            message = (
                f"The Ray workers did not start. Install judge-pipeline on every node, and free its GPUs. ({error})"
            )
            raise Fault(FaultKind.FATAL, message[:600]) from None

    def _start_actor(self, endpoint: Endpoint, number: int) -> Any:
        nodes = [node["NodeID"] for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        placement = "SPREAD"
        if nodes and not endpoint.gpus:  # SPREAD takes turns over all judges, and may give one judge one node
            node = nodes[number % len(nodes)]
            placement = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=True)
        worker = self._ray.remote(_Worker).options(
            num_cpus=0.01,  # an actor that asks for no resource at all is placed at random, whatever the strategy
            num_gpus=endpoint.gpus,
            scheduling_strategy=placement,
            max_restarts=-1,
            max_concurrency=endpoint.pace.concurrency + 1,
        )
        return worker.remote(endpoint)

    async def send(self, request: Request) -> Reply:
        # Another node may not have the images' files.
        images = {mark: image._replace(content=image.read()) for mark, image in request.images.items()}
        request = request._replace(images=images)
        actor = min(self._load, key=self._load.__getitem__)
        self._load[actor] += 1
        try:
            answer = await actor.send.remote(request)
        except self._ray.exceptions.RayError as error:
            # A dead worker fails at once, and would otherwise look the least busy until it is back.
            self._load[actor] += 1
            asyncio.get_running_loop().call_later(2, self._unload, actor)
            raise Fault(
                FaultKind.TRANSIENT, f"The Ray workers kept dying. See Ray's logs. ({type(error).__name__})"
            ) from None
        finally:
            self._unload(actor)
        return reply_or_raise(answer)

    def _unload(self, actor: Any) -> None:
        self._load[actor] -= 1

    async def close(self) -> None:
        for actor in self._load:
            self._ray.kill(actor)


class _Worker:
    def __init__(self, endpoint: Endpoint) -> None:
        # Keys travel inside the endpoint, because Ray writes a runtime environment to its logs.
        os.environ.update(endpoint.variables)
        self._endpoint = endpoint
        self._opening: asyncio.Task[Transport] | None = None

    async def send(self, request: Request | None) -> Reply | Fault | None:
        """Without a request, only get ready. A fault is returned, since Ray would wrap a raised one."""
        self._opening = self._opening or asyncio.create_task(asyncio.to_thread(connect, self._endpoint))
        try:
            transport = await self._opening
            return await transport.send(request) if request else None
        except Fault as fault:
            return fault
