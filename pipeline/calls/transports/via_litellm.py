"""Any provider, through litellm. This module is imported only when a call is due.

litellm writes the request and reads the answer, but does not send: it builds HTTP clients of its own for each provider,
which follow redirects with the key. No setting reaches them all, so during our calls they hand their requests to us.
"""

import asyncio
import importlib
import importlib.util
import json
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pipeline.calls.completion import broke_off, read_completion
from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.faults import meaning
from pipeline.calls.litellm_facts import cost_of, litellm, translated
from pipeline.calls.network import Answer, Connection
from pipeline.calls.request import Fault, Reply, Request, reply_or_raise
from pipeline.calls.wire import as_recorded, flattened

TIMEOUT_SLACK_SECONDS = 5  # so that the caller's own timeout comes first

_HTTP_LIBRARIES = ("httpx", "httpx2")  # litellm's, and that of OpenAI's SDK
_ABOUT_THE_BYTES = ("accept-encoding", "content-encoding", "content-length", "transfer-encoding")  # aiohttp's business


@dataclass
class _Call:
    """One call to litellm, and what the server last did during it."""

    connection: Connection
    is_over: bool = False  # a task that litellm started meanwhile, such as a logger, may still be running
    outcome: Answer | Fault | None = None


_current_call: ContextVar[_Call | None] = ContextVar("current_call", default=None)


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
    return {name: value for name, value in headers.items() if name.lower() not in _ABOUT_THE_BYTES and value.isascii()}


for _library in filter(importlib.util.find_spec, _HTTP_LIBRARIES):
    _intercept(importlib.import_module(_library))


class LitellmTransport:
    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._endpoint = endpoint
        self._sent = as_recorded(flattened(translated(endpoint.model, endpoint.api_base, endpoint.call_params)))
        key = endpoint.api_key
        if key is None and endpoint.own_base and endpoint.key_variable:
            key = "none"  # a server of the user's own may need no key, but the client insists on one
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
        messages = [dict(turn) for turn in request.messages]
        arguments = self._arguments
        if request.reply_limit:
            arguments = arguments | {self._endpoint.limit_parameter: request.reply_limit}
        call = _Call(self._connection)
        before = _current_call.set(call)
        try:
            async with asyncio.timeout(self._timeout):  # on a Ray worker, nothing else ends a call that hangs
                response = await litellm.acompletion(messages=messages, timeout=self._timeout, **arguments)
        except Exception as error:  # litellm's errors share no base class
            return reply_or_raise(self._meaning(error, call.outcome))
        finally:
            call.is_over = True
            _current_call.reset(before)
        return reply_or_raise(self._read(response))

    def _meaning(self, error: Exception, outcome: Answer | Fault | None) -> Reply | Fault:
        """litellm renumbers statuses and rewords errors, so what the server did comes before what litellm says."""
        if isinstance(outcome, Fault):
            return outcome
        if outcome and outcome.status != 200:
            return meaning(*outcome)
        if outcome and (salvaged := self._salvaged(outcome)):
            return salvaged
        status = getattr(error, "status_code", 500)
        if status == 422:  # litellm's status for an answer that came with 200 and that it could not read
            status = 200
        text = f"{getattr(error, 'code', None) or ''} {str(error).partition('Traceback')[0]}"
        return meaning(status, text, outcome.headers if outcome else None)

    def _salvaged(self, answered: Answer) -> Reply | Fault | None:
        """Read a completion that litellm could not, such as one whose content is in parts. It has been paid for."""
        try:
            body = json.loads(answered.text)
            if not body["choices"]:
                return None
        except (LookupError, TypeError, ValueError):
            return None
        answer = self._endpoint.vetted(read_completion(body, self._sent))
        if isinstance(answer, Fault):
            return answer
        return answer._replace(cost=cost_of(self._endpoint.model, answer, body.get("usage") or {}))

    def _read(self, response: Any) -> Reply | Fault:
        body = _as_body(response)
        answer = self._endpoint.vetted(read_completion(body, self._sent))
        if isinstance(answer, Fault):
            return answer
        cost = response._hidden_params.get("response_cost") or None
        if cost and answer.reply_tokens and answer.reply_tokens != body["usage"]["completion_tokens"]:
            cost = cost_of(self._endpoint.model, answer, response.usage.model_dump())
        return answer._replace(cost=cost)

    async def close(self) -> None:
        await self._connection.close()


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
        "finish_reason": native if broke_off(native) else choice.finish_reason,  # litellm calls these "stop"
        "logprobs": logprobs.model_dump() if hasattr(logprobs, "model_dump") else logprobs,
    }
