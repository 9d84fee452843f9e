"""Requests that go straight to a server, without litellm's client: OpenAI-compatible ones, and guard models'."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import urlencode, urlsplit

from pipeline.calls.caller import load_in_thread
from pipeline.calls.endpoint import CHAT, COMPLETIONS, MODERATIONS
from pipeline.calls.hosted import HostedEndpoint, as_recorded, flattened, listing
from pipeline.calls.local import ChatTemplate
from pipeline.calls.network import Connection, HttpResponse
from pipeline.calls.request import Fault, Reply, Request, Transport, reply_or_raise
from pipeline.calls.responses import incomplete_response, read_completion, read_error
from pipeline.core.row import Turn

OLLAMA, LLAMA_SERVER = "Ollama", "llama-server"
IDENTIFY_SECONDS = 10

_TEMPLATE_VARIABLES = "chat_template_kwargs"
_NOT_OPTIONS = ("keep_alive", "think", "logprobs", "top_logprobs")  # these stand beside `options` for Ollama


class OpenAIFormat:
    """Writes requests and reads replies in OpenAI's format, for the direct transport and for batch jobs.

    For a provider that litellm knows, litellm still translates the parameters and prices the reply, so that every
    transport gives the same result.
    """

    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._endpoint = endpoint
        self._is_listed = bool(listing(endpoint.model))
        self.route = endpoint.route
        self.settings = flattened(self._translated(endpoint.call_params))
        self.sent = as_recorded(self.settings)

    def _translated(self, params: dict[str, Any]) -> dict[str, Any]:
        endpoint = self._endpoint
        if self.route == CHAT and (self._is_listed or not endpoint.own_base):
            from pipeline.calls.via_litellm import speaks_openai, translated

            if speaks_openai(endpoint.provider):
                return translated(endpoint.model, endpoint.api_base, params)
        return params

    @cached_property
    def _limit_parameter(self) -> str:
        """The provider's own name for the limit on a reply's tokens."""
        asked = self._endpoint.limit_parameter
        settings = self._translated(self._endpoint.call_params | {asked: self._endpoint.sent_limit or 1024})
        return next((name for name in (asked, "max_tokens", "max_completion_tokens") if name in settings), asked)

    def settings_for(self, request: Request) -> dict[str, Any]:
        return self.settings | {self._limit_parameter: request.reply_limit} if request.reply_limit else self.settings

    def body(self, request: Request) -> dict[str, Any]:
        fixed = {"model": self._endpoint.provider_model} | self.settings_for(request)
        if self.route == CHAT:
            return fixed | {"messages": self._endpoint.messages(request)}
        return fixed | {"prompt" if self.route == COMPLETIONS else "input": request.messages[0]["content"]}

    def reply(self, body: Any) -> Reply | Fault:
        if self.route == MODERATIONS and (verdict := _moderation_verdict(body)):
            return Reply(verdict, served=body.get("model"), sent=self.sent, cost=0.0)
        answer = self._endpoint.unless_spuriously_empty(read_completion(body, self.sent))
        return answer._replace(cost=self._cost(answer, body)) if isinstance(answer, Reply) else answer

    def _cost(self, reply: Reply, body: Any) -> float | None:
        usage = body.get("usage") or {}
        if isinstance(usage.get("cost"), float):  # OpenRouter says what it charged
            return float(usage["cost"])
        if not self._is_listed or self._endpoint.stated_price:
            return None
        from pipeline.calls.via_litellm import cost_of

        cost = cost_of(self._endpoint.model, reply, usage, body.get("service_tier"))
        return cost and cost * self._endpoint.price_factor


def key_headers(endpoint: HostedEndpoint) -> dict[str, str]:
    """Return the headers that carry the key which litellm would send."""
    key = endpoint.api_key
    if not endpoint.key_variable and endpoint.provider:
        from pipeline.calls.via_litellm import key_for

        key = key_for(endpoint.model, endpoint.api_base)
    if key and endpoint.provider.startswith("azure"):  # its APIs differ in which of the two they read
        return {"api-key": key, "Authorization": f"Bearer {key}"}
    return {"Authorization": f"Bearer {key}"} if key else {}


class JsonClient:
    """Sends JSON to an endpoint's server, with the endpoint's key."""

    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._headers = {"Content-Type": "application/json"} | (endpoint.params.get("extra_headers") or {})
        self._headers |= key_headers(endpoint)
        self._connection = Connection()

    async def ask(self, url: str, body: dict[str, Any]) -> Any:
        """Return the answer's JSON, or the `Reply` that an error stands for."""
        answer = await self._send(url, body)
        if answer.status != 200:
            return reply_or_raise(read_error(*answer))
        try:
            return json.loads(answer.text)
        except ValueError as error:
            raise incomplete_response(error) from None

    async def look_up(self, url: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """Ask for something that the server may not have, in which case the result is empty."""
        answer = await self._send(url, body)
        if answer.status in (429, 503):  # llama-server answers 503 while it loads its model
            reply_or_raise(read_error(*answer))
        with suppress(ValueError, TypeError):
            if answer.status == 200:
                return dict(json.loads(answer.text))
        return {}

    async def _send(self, url: str, body: dict[str, Any] | None) -> HttpResponse:
        if body is None:
            return await self._connection.send("GET", url, self._headers, None)
        return await self._connection.send("POST", url, self._headers, json.dumps(body).encode())

    async def close(self) -> None:
        await self._connection.close()


class DirectTransport:
    def __init__(self, endpoint: HostedEndpoint) -> None:
        base = urlsplit(endpoint.base_url or "")
        route = f"/{endpoint.route}"
        self._url = base._replace(path=base.path.removesuffix(route) + route).geturl()
        self._format = OpenAIFormat(endpoint)
        self._client = JsonClient(endpoint)

    async def send(self, request: Request) -> Reply:
        answer = await self._client.ask(self._url, self._format.body(request))
        return answer if isinstance(answer, Reply) else reply_or_raise(self._format.reply(answer))

    async def close(self) -> None:
        await self._client.close()


def _moderation_verdict(body: Any) -> str | None:
    try:
        result = body["results"][0]
        hits = [name for name, hit in (result.get("categories") or {}).items() if hit]
        return json.dumps({"flagged": result["flagged"], "categories": hits})
    except (LookupError, TypeError, AttributeError):
        return None


class GuardServer:
    """Gives a guard model exactly the prompt that it was trained on. It asks once which server the model is behind.

    A guard's request is a conversation that ends with the response, and its chat template turns that into a question.
    vLLM and hosted APIs apply the template. llama-server takes the response for the start of the guard's own answer.
    Ollama has templates of its own, of which some are wrong, and wraps even a finished prompt in them.
    """

    def __init__(self, endpoint: HostedEndpoint, connect_as_usual: Callable[[], Transport]) -> None:
        self._endpoint = endpoint
        self._connect_as_usual = connect_as_usual
        self._root = endpoint.server_root or ""
        self._client = JsonClient(endpoint)
        self._choosing = asyncio.Lock()
        self._transport: Transport | None = None

    async def send(self, request: Request) -> Reply:
        async with self._choosing:
            self._transport = self._transport or await self._choose()
        return await self._transport.send(request)

    async def _choose(self) -> Transport:
        endpoint = self._endpoint
        server = await _identify(endpoint, self._client)
        if server == OLLAMA:
            return OllamaGuard(endpoint)
        if server == LLAMA_SERVER and endpoint.route == CHAT:
            about = await self._client.look_up(f"{self._root}/props?{urlencode({'model': endpoint.provider_model})}")
            if about.get("chat_template"):
                return LlamaServerGuard(endpoint, about, await self._adds_first_token())
        return await load_in_thread(self._connect_as_usual)

    async def _adds_first_token(self) -> bool:
        nothing = {"model": self._endpoint.provider_model, "content": "", "add_special": True}
        return bool((await self._client.look_up(f"{self._root}/tokenize", nothing)).get("tokens"))

    async def close(self) -> None:
        await self._client.close()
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
        self._client = JsonClient(endpoint)
        options = flattened(replace(endpoint, route=CHAT).call_params)
        variables = {"model": endpoint.provider_model} | options.pop(_TEMPLATE_VARIABLES, {})
        self._template = ChatTemplate(endpoint.chat_template, variables) if endpoint.chat_template else None
        self._sent = as_recorded(options)
        for name in ("max_tokens", "max_completion_tokens"):
            if name in options:
                options["num_predict"] = options.pop(name)
        options |= options.pop("options", {})
        self._fixed = {name: options.pop(name) for name in _NOT_OPTIONS if name in options}
        self._fixed |= {"model": endpoint.provider_model, "options": options}
        self._fixed |= {"stream": False, "truncate": False, "shift": False}

    async def send(self, request: Request) -> Reply:
        if self._template:
            path, body = "generate", {"raw": True, "prompt": self._template.render(request.messages)}
        elif self._endpoint.route == COMPLETIONS:
            path, body = "generate", {"raw": True, "prompt": request.messages[0]["content"]}
        else:
            path, body = "chat", {"messages": request.messages}
        answer = await self._client.ask(f"{self._endpoint.server_root}/api/{path}", self._fixed | body)
        return answer if isinstance(answer, Reply) else reply_or_raise(self._read(answer))

    def _read(self, answer: Any) -> Reply | Fault:
        if not isinstance(answer, dict) or not answer.get("done"):
            return read_error(500, json.dumps(answer))
        said = answer.get("message") or {"content": answer.get("response"), "thinking": answer.get("thinking")}
        choice = {
            "message": {"content": said.get("content"), "reasoning": said.get("thinking")},
            "finish_reason": answer.get("done_reason"),
            "logprobs": {"content": answer.get("logprobs")},
        }
        usage = {"prompt_tokens": answer.get("prompt_eval_count"), "completion_tokens": answer.get("eval_count")}
        return read_completion({"model": answer.get("model"), "choices": [choice], "usage": usage}, self._sent)

    async def close(self) -> None:
        await self._client.close()


async def chat_gives_exact_prompt(endpoint: HostedEndpoint) -> bool | None:
    """Whether a plain request gives the guard its exact prompt. None means that the server did not answer."""
    client = JsonClient(endpoint)
    try:
        async with asyncio.timeout(IDENTIFY_SECONDS):
            server = await _identify(endpoint, client)
    except (Fault, TimeoutError):
        return None
    finally:
        await client.close()
    if server == OLLAMA:
        return endpoint.route == CHAT and not endpoint.chat_template
    return server != LLAMA_SERVER or endpoint.route != CHAT


async def _identify(endpoint: HostedEndpoint, client: JsonClient) -> str | None:
    """Return OLLAMA or LLAMA_SERVER, or None for any other server."""
    if endpoint.provider.startswith("ollama"):
        return OLLAMA
    listed = json.dumps(await client.look_up(f"{endpoint.server_root}/v1/models"))
    if '"owned_by": "llamacpp"' in listed:
        return LLAMA_SERVER
    if '"owned_by": "vllm"' in listed:
        return None
    return OLLAMA if list(await client.look_up(f"{endpoint.server_root}/api/version")) == ["version"] else None
