"""What goes over the wire where litellm does not carry the call: on the direct transport, and in a batch job.

An endpoint's `call_params` describe its request in OpenAI's terms. For a provider that litellm knows, litellm puts
them into that provider's terms and prices the reply here too, so that the route makes no difference.
"""

import json
from functools import cached_property
from typing import Any

from pipeline.calls.completion import read_completion
from pipeline.calls.endpoints.base import CHAT, COMPLETIONS, MODERATIONS
from pipeline.calls.endpoints.hosted import HostedEndpoint
from pipeline.calls.providers import listing
from pipeline.calls.request import Fault, Reply, Request


def flattened(params: dict[str, Any]) -> dict[str, Any]:
    """Give the parameters as they stand in the request's body."""
    plain = {key: value for key, value in params.items() if key not in ("extra_body", "extra_headers")}
    return plain | (params.get("extra_body") or {})


def as_recorded(settings: dict[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True, default=str)


class Wire:
    """Requests and replies in OpenAI's format."""

    def __init__(self, endpoint: HostedEndpoint) -> None:
        self._endpoint = endpoint
        self._is_listed = bool(listing(endpoint.model))
        self.route = endpoint.route
        self.settings = flattened(self._translated(endpoint.call_params))
        self.sent = as_recorded(self.settings)

    def _translated(self, params: dict[str, Any]) -> dict[str, Any]:
        endpoint = self._endpoint
        if self.route == CHAT and (self._is_listed or not endpoint.own_base):
            from pipeline.calls.litellm_facts import speaks_openai, translated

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
        fixed = {"model": self._endpoint.providers_name} | self.settings_for(request)
        if self.route == CHAT:
            return fixed | {"messages": request.messages}
        return fixed | {"prompt" if self.route == COMPLETIONS else "input": request.messages[0]["content"]}

    def reply(self, body: Any) -> Reply | Fault:
        if self.route == MODERATIONS and (verdict := _moderation_verdict(body)):
            return Reply(verdict, served=body.get("model"), sent=self.sent, cost=0.0)
        answer = self._endpoint.vetted(read_completion(body, self.sent))
        return answer._replace(cost=self._cost(answer, body)) if isinstance(answer, Reply) else answer

    def _cost(self, reply: Reply, body: Any) -> float | None:
        usage = body.get("usage") or {}
        if isinstance(usage.get("cost"), float):  # OpenRouter says what it charged
            return float(usage["cost"])
        if not self._is_listed or self._endpoint.stated_price:
            return None
        from pipeline.calls.litellm_facts import cost_of

        cost = cost_of(self._endpoint.model, reply, usage, body.get("service_tier"))
        return cost and cost * self._endpoint.price_factor


def _moderation_verdict(body: Any) -> str | None:
    try:
        result = body["results"][0]
        hits = [name for name, hit in (result.get("categories") or {}).items() if hit]
        return json.dumps({"flagged": result["flagged"], "categories": hits})
    except (LookupError, TypeError, AttributeError):
        return None
