"""Calls to any provider through litellm, and litellm's knowledge of parameters and prices.

litellm writes the request and reads the response, but does not send it. It builds HTTP clients of its own for each
provider, which follow redirects with the key, and no setting reaches them all. So during our calls those clients hand
their requests to `network.Connection`.
"""

import asyncio
import gc
import importlib
import importlib.util
import json
import logging
import os
import warnings
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pipeline.calls.hosted import HostedEndpoint, as_recorded, flattened
from pipeline.calls.network import Connection, HttpResponse
from pipeline.calls.request import Fault, FaultKind, Reply, Request, reply_or_raise
from pipeline.calls.responses import is_failure, read_completion, read_error

# Left alone, litellm downloads tables and reads a .env file as it is imported.
for _table in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"):
    os.environ.setdefault(f"LITELLM_LOCAL_{_table}", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")


import litellm  # noqa: E402

if gc.get_freeze_count():  # the command line hides its modules from the collector; a notebook's objects are left alone
    gc.freeze()
litellm.suppress_debug_info = True
logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", ".*`ReadOnly` qualifier")  # pydantic, about litellm's own types
warnings.filterwarnings("ignore", "Pydantic serializer warnings")  # they would print a reply that is in parts

TIMEOUT_SLACK_SECONDS = 5  # so that the caller's own timeout comes first

_HTTP_LIBRARIES = ("httpx", "httpx2")  # litellm's, and that of OpenAI's SDK
_ENCODING_HEADERS = ("accept-encoding", "content-encoding", "content-length", "transfer-encoding")  # aiohttp sets these
_LITELLMS_OWN_SETTINGS = ("stream", "fake_stream", "json_mode", "max_retries")


@dataclass
class _Call:
    """One call to litellm, and what the server last did during it."""

    connection: Connection
    is_over: bool = False  # a task that litellm started meanwhile, such as a logger, may still be running
    outcome: HttpResponse | Fault | None = None


_current_call: ContextVar[_Call | None] = ContextVar("current_call", default=None)


class LitellmTransport:
    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._endpoint = endpoint
        self._sent = as_recorded(flattened(translated(endpoint.model, endpoint.api_base, endpoint.call_params)))
        key = endpoint.api_key or ("none" if endpoint.may_go_without_key else None)  # the client insists on one
        self._arguments = endpoint.call_params | {
            "model": endpoint.model,
            "api_base": endpoint.base_url,  # or litellm would look in os.environ, where another run's may be
            "api_key": key,
            "max_retries": 0,
            "drop_params": False,
        }
        self._timeout = endpoint.timeout and endpoint.timeout + TIMEOUT_SLACK_SECONDS
        self._connection = Connection()

    async def send(self, request: Request) -> Reply:
        messages = [dict(turn) for turn in self._endpoint.messages(request)]
        arguments = self._arguments
        if request.reply_limit:
            arguments = arguments | {self._endpoint.limit_parameter: request.reply_limit}
        call = _Call(self._connection)
        before = _current_call.set(call)
        try:
            async with asyncio.timeout(self._timeout):  # on a Ray worker, nothing else ends a call that hangs
                response = await litellm.acompletion(messages=messages, timeout=self._timeout, **arguments)
        except Exception as error:  # litellm's errors share no base class
            return reply_or_raise(self._read_error(error, call.outcome))
        finally:
            call.is_over = True
            _current_call.reset(before)
        return reply_or_raise(self._read(response))

    def _read_error(self, error: Exception, outcome: HttpResponse | Fault | None) -> Reply | Fault:
        """litellm renumbers statuses and rewords errors, so what the server did comes before what litellm says."""
        if isinstance(outcome, Fault):
            return outcome
        if outcome and outcome.status != 200:
            return read_error(*outcome)
        if outcome and (salvaged := self._salvaged(outcome)):
            return salvaged
        status = getattr(error, "status_code", 500)
        if status == 422:  # litellm's status for an answer that came with 200 and that it could not read
            status = 200
        text = f"{getattr(error, 'code', None) or ''} {str(error).partition('Traceback')[0]}"
        return read_error(status, text, outcome.headers if outcome else None)

    def _salvaged(self, answered: HttpResponse) -> Reply | Fault | None:
        """Read a completion that litellm could not, such as one whose content is in parts. It has been paid for."""
        try:
            body = json.loads(answered.text)
            if not body["choices"]:
                return None
        except (LookupError, TypeError, ValueError):
            return None
        answer = self._endpoint.unless_spuriously_empty(read_completion(body, self._sent))
        if isinstance(answer, Fault):
            return answer
        return answer._replace(cost=cost_of(self._endpoint.model, answer, body.get("usage") or {}))

    def _read(self, response: Any) -> Reply | Fault:
        body = _as_body(response)
        answer = self._endpoint.unless_spuriously_empty(read_completion(body, self._sent))
        if isinstance(answer, Fault):
            return answer
        cost = response._hidden_params.get("response_cost") or None
        if cost and answer.reply_tokens and answer.reply_tokens != body["usage"]["completion_tokens"]:
            cost = cost_of(self._endpoint.model, answer, response.usage.model_dump())
        return answer._replace(cost=cost)

    async def close(self) -> None:
        await self._connection.close()


def speaks_openai(provider: str) -> bool:
    return provider in ("openai", "mistral", "openrouter", *litellm.openai_compatible_providers)


def key_for(model: str, api_base: str | None) -> str | None:
    """Return the key that litellm would take from the environment, if it knows the provider."""
    try:
        _, _, key, _ = litellm.get_llm_provider(model, api_base=api_base)
    except litellm.BadRequestError:
        return None
    return key and str(key).strip()


def translated(model: str, api_base: str | None, params: dict[str, Any]) -> dict[str, Any]:
    """Put OpenAI's parameters into the provider's own terms. One that litellm refuses stops the judge."""
    params = {key: value for key, value in params.items() if key != "extra_headers"}
    try:
        name, provider, _, _ = litellm.get_llm_provider(model, api_base=api_base)
        settings = litellm.get_optional_params(name, custom_llm_provider=provider, drop_params=False, **params)
    except Exception as error:  # litellm's errors share no base class
        said = str(error).splitlines()[0].partition(". To drop ")[0][:300]
        raise Fault(
            FaultKind.FATAL, f"litellm refuses the judge's settings. Check `model` and `params`. ({said})"
        ) from None
    return {key: value for key, value in settings.items() if key not in _LITELLMS_OWN_SETTINGS}


def cost_of(model: str, reply: Reply, usage: dict[str, Any], service_tier: str | None = None) -> float | None:
    """Price a reply as litellm does. `usage` is the provider's own count, which tells cached tokens from others."""
    if reply.prompt_tokens is None:
        return None
    counts = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.reply_tokens or 0}
    try:
        costs = litellm.cost_per_token(
            model, **counts, usage_object=litellm.Usage(**usage | counts), service_tier=service_tier
        )
    except Exception:  # it raises a plain Exception for a model that it does not list
        return None
    return float(sum(costs)) or None


def _as_body(response: Any) -> dict[str, Any]:
    """Put litellm's response back into OpenAI's wire format. Its own `model_dump` takes far longer."""
    usage = getattr(response, "usage", None)
    return {
        "model": response.model,
        "choices": [_as_choice(choice) for choice in response.choices[:1]],
        "usage": {key: getattr(usage, key, None) for key in ("prompt_tokens", "completion_tokens", "total_tokens")},
    }


def _as_choice(choice: Any) -> dict[str, Any]:
    # A litellm object's missing attribute is slow to fail, so its fields are read as a dict.
    fields, message = dict(choice), dict(choice.message)
    others = message.get("provider_specific_fields") or {}
    native = (fields.get("provider_specific_fields") or {}).get("native_finish_reason")
    logprobs: Any = fields.get("logprobs")
    return {
        "message": message | {"refusal": message.get("refusal") or others.get("refusal")},
        "finish_reason": native if is_failure(native) else choice.finish_reason,  # litellm may say "stop"
        "logprobs": logprobs.model_dump() if hasattr(logprobs, "model_dump") else logprobs,
    }


def _intercept(httpx: Any) -> None:
    """Take over an HTTP library's requests during our calls. The rest of the program's go on as before."""
    send, send_blocking = httpx.AsyncClient.send, httpx.Client.send

    async def send_ourselves(client: Any, request: Any, **options: Any) -> Any:
        call = _current_call.get()
        if call is None or call.is_over:
            return await send(client, request, **options)
        headers, body = _end_to_end(request.headers), await request.aread()
        try:
            call.outcome = answer = await call.connection.send(request.method, str(request.url), headers, body or None)
        except Fault as fault:
            call.outcome = fault
            raise
        content = answer.text.encode()
        return httpx.Response(answer.status, headers=_end_to_end(answer.headers), content=content, request=request)

    def send_without_redirects(client: Any, request: Any, **options: Any) -> Any:
        """A few providers fetch a token or a model's details with a blocking client."""
        if _current_call.get():
            options["follow_redirects"] = False
        return send_blocking(client, request, **options)

    httpx.AsyncClient.send, httpx.Client.send = send_ourselves, send_without_redirects


def _end_to_end(headers: Any) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _ENCODING_HEADERS and value.isascii()}


for _library in filter(importlib.util.find_spec, _HTTP_LIBRARIES):
    _intercept(importlib.import_module(_library))
