"""Giving a guard model exactly the prompt that it was trained on, whichever server it is behind.

A guard's request is a conversation that ends with the response, and its chat template turns that into a question.
vLLM and hosted APIs do so. llama-server takes the response for the start of the guard's own answer. Ollama has
templates of its own, of which some are wrong, and wraps even a finished prompt in them.
"""

import asyncio
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from pipeline.calls.caller import load_in_turn
from pipeline.calls.completion import read_completion
from pipeline.calls.endpoints.base import CHAT, COMPLETIONS
from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.faults import meaning
from pipeline.calls.request import Fault, Reply, Request, Transport, reply_or_raise
from pipeline.calls.transports.chat_template import ChatTemplate
from pipeline.calls.transports.direct import DirectTransport
from pipeline.calls.transports.http import Http
from pipeline.calls.wire import as_recorded, flattened
from pipeline.core.row import Turn

OLLAMA, LLAMA_SERVER = "Ollama", "llama-server"
IDENTIFY_SECONDS = 10

_TEMPLATE_VARIABLES = "chat_template_kwargs"
_NOT_OPTIONS = ("keep_alive", "think", "logprobs", "top_logprobs")  # these stand beside `options` for Ollama


async def _identify(endpoint: HostedEndpoint, http: Http) -> str | None:
    """Name the server, if it is one that must be asked in its own way."""
    if endpoint.provider.startswith("ollama"):
        return OLLAMA
    listed = json.dumps(await http.look_up(f"{endpoint.server_root}/v1/models"))
    if '"owned_by": "llamacpp"' in listed:
        return LLAMA_SERVER
    if '"owned_by": "vllm"' in listed:
        return None
    return OLLAMA if list(await http.look_up(f"{endpoint.server_root}/api/version")) == ["version"] else None


async def chat_gives_exact_prompt(endpoint: HostedEndpoint) -> bool | None:
    """Say whether a plain request to this server gives the guard its prompt. None means that it did not answer."""
    http = Http(endpoint)
    try:
        async with asyncio.timeout(IDENTIFY_SECONDS):
            server = await _identify(endpoint, http)
    except (Fault, TimeoutError):
        return None
    finally:
        await http.close()
    if server == OLLAMA:
        return endpoint.route == CHAT and not endpoint.chat_template
    return server != LLAMA_SERVER or endpoint.route != CHAT


class GuardServer:
    """Asks the user's server what it is, once, and then sends as that server needs."""

    def __init__(self, endpoint: HostedEndpoint, connect_as_usual: Callable[[], Transport]) -> None:
        self._endpoint = endpoint
        self._connect_as_usual = connect_as_usual
        self._root = endpoint.server_root or ""
        self._http = Http(endpoint)
        self._choosing = asyncio.Lock()
        self._transport: Transport | None = None

    async def send(self, request: Request) -> Reply:
        async with self._choosing:
            self._transport = self._transport or await self._choose()
        return await self._transport.send(request)

    async def _choose(self) -> Transport:
        endpoint = self._endpoint
        server = await _identify(endpoint, self._http)
        if server == OLLAMA:
            return OllamaGuard(endpoint)
        if server == LLAMA_SERVER and endpoint.route == CHAT:
            about = await self._http.look_up(f"{self._root}/props?{urlencode({'model': endpoint.providers_name})}")
            if about.get("chat_template"):
                return LlamaServerGuard(endpoint, about, await self._adds_first_token())
        return await load_in_turn(self._connect_as_usual)

    async def _adds_first_token(self) -> bool:
        nothing = {"model": self._endpoint.providers_name, "content": "", "add_special": True}
        return bool((await self._http.look_up(f"{self._root}/tokenize", nothing)).get("tokens"))

    async def close(self) -> None:
        await self._http.close()
        if self._transport:
            await self._transport.close()


class LlamaServerGuard:
    """Renders the chat template that came with the model, and sends the result as a plain completion."""

    def __init__(self, endpoint: HostedEndpoint, about: dict[str, Any], adds_first_token: bool) -> None:
        params = flattened(endpoint.default_params | endpoint.params)
        tokens = {name: about.get(name, "") for name in ("bos_token", "eos_token")}
        self._template = ChatTemplate(about["chat_template"], tokens | params.pop(_TEMPLATE_VARIABLES, {}))
        self._first_token = tokens["bos_token"] if adds_first_token else ""
        params["extra_headers"] = endpoint.params.get("extra_headers")
        self._completions = DirectTransport(
            replace(
                endpoint, api_base=f"{endpoint.server_root}/v1", route=COMPLETIONS, params=params, default_params={}
            )
        )

    async def send(self, request: Request) -> Reply:
        prompt = self._template.render(request.messages).removeprefix(self._first_token)
        return await self._completions.send(Request([Turn(role="user", content=prompt)]))

    async def close(self) -> None:
        await self._completions.close()


class OllamaGuard:
    """Uses Ollama's own API, which alone takes a prompt as it stands, and can be told not to cut a long one."""

    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._endpoint = endpoint
        self._http = Http(endpoint)
        options = flattened(replace(endpoint, route=CHAT).call_params)
        variables = {"model": endpoint.providers_name} | options.pop(_TEMPLATE_VARIABLES, {})
        self._template = ChatTemplate(endpoint.chat_template, variables) if endpoint.chat_template else None
        self._sent = as_recorded(options)
        for name in ("max_tokens", "max_completion_tokens"):
            if name in options:
                options["num_predict"] = options.pop(name)
        options |= options.pop("options", {})
        self._fixed = {name: options.pop(name) for name in _NOT_OPTIONS if name in options}
        self._fixed |= {"model": endpoint.providers_name, "options": options}
        self._fixed |= {"stream": False, "truncate": False, "shift": False}

    async def send(self, request: Request) -> Reply:
        if self._template:
            path, body = "generate", {"raw": True, "prompt": self._template.render(request.messages)}
        elif self._endpoint.route == COMPLETIONS:
            path, body = "generate", {"raw": True, "prompt": request.messages[0]["content"]}
        else:
            path, body = "chat", {"messages": request.messages}
        answer = await self._http.ask(f"{self._endpoint.server_root}/api/{path}", self._fixed | body)
        return answer if isinstance(answer, Reply) else reply_or_raise(self._read(answer))

    def _read(self, answer: Any) -> Reply | Fault:
        if not isinstance(answer, dict) or not answer.get("done"):
            return meaning(500, json.dumps(answer))
        said = answer.get("message") or {"content": answer.get("response"), "thinking": answer.get("thinking")}
        choice = {
            "message": {"content": said.get("content"), "reasoning": said.get("thinking")},
            "finish_reason": answer.get("done_reason"),
            "logprobs": {"content": answer.get("logprobs")},
        }
        usage = {"prompt_tokens": answer.get("prompt_eval_count"), "completion_tokens": answer.get("eval_count")}
        return read_completion({"model": answer.get("model"), "choices": [choice], "usage": usage}, self._sent)

    async def close(self) -> None:
        await self._http.close()
