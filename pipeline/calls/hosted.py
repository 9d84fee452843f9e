"""A model behind an HTTP API: a provider's, or a server of the user's own.

Keys, addresses and prices are found without importing litellm, which takes seconds.
"""

import difflib
import importlib.util
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.calls.endpoint import CHAT, COMPLETIONS, MODERATIONS, NO_SERVER, Endpoint, Price, reply_token_limit
from pipeline.calls.request import Fault, FaultKind, Reply, Request
from pipeline.core.hashing import digest
from pipeline.core.images import Image, split_at_images
from pipeline.core.labels import Reason
from pipeline.errors import InputError

_BEDROCK_API = re.compile("^(converse|invoke)/")

WITHOUT_AN_ADDRESS = ("hosted_vllm", "azure", "azure_ai", "databricks", "litellm_proxy", "lm_studio", "openai_like")
WITHOUT_LOGPROBS = ("anthropic", "bedrock")
# These refuse a schema, though litellm's table says that they take one. They can be told to answer in JSON.
WITHOUT_SCHEMAS = ("deepseek",)
# For these, litellm takes images out of a request without a word.
DROPPING_IMAGES = ("deepseek", "docker_model_runner", "heroku", "publicai", "sambanova")

BATCH_DISCOUNT = 0.5
TOP_LOGPROBS = 10
CLAUDE_REPLY_TOKENS = 4096
CLAUDE_CACHED_TOKENS = 512  # the fewest that any Claude caches
MINI_IMAGE_TOKENS = 48_200  # the most that gpt-4o-mini counts for an image
HIDDEN_PROMPT_TOKENS = 1024  # that a guard's chat template adds, or Anthropic for a schema
OLLAMA_PORT = ":11434"
OLLAMA_ADDRESS = f"http://localhost{OLLAMA_PORT}"

_API_PATH = re.compile(r"(/v1(/(chat/)?completions)?|/api/(chat|generate))?/?$")
_RATE = re.compile(
    r"(?P<what>input_cost_per_token|cache_creation_input_token_cost|output_cost_per_(reasoning_)?token)"
    r"(_above_(?P<thousands>\d+)k_tokens)?(_(?P<tier>[a-z]+))?"
)
_HOLDS_AN_ADDRESS = re.compile("(API_BASE|BASE_URL|OPENAI_ENDPOINT)$")


class Provider(NamedTuple):
    key_variables: tuple[str, ...]  # the first that is set holds the key
    base: str | None = None
    base_variables: tuple[str, ...] = ()
    needs_key: bool = True  # at its own address


PROVIDERS = {
    "openai": Provider(("OPENAI_API_KEY",), "https://api.openai.com/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE")),
    "anthropic": Provider(
        ("ANTHROPIC_API_KEY",), "https://api.anthropic.com", ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL")
    ),
    "hosted_vllm": Provider(("HOSTED_VLLM_API_KEY",), None, ("HOSTED_VLLM_API_BASE",)),
    "gemini": Provider(("GEMINI_API_KEY", "GOOGLE_API_KEY")),
    "mistral": Provider(("MISTRAL_API_KEY",)),
    "groq": Provider(("GROQ_API_KEY",)),
    "deepseek": Provider(("DEEPSEEK_API_KEY",)),
    "openrouter": Provider(("OPENROUTER_API_KEY",)),
    "azure": Provider(("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"), needs_key=False),  # litellm may sign in another way
    "ollama": Provider(("OLLAMA_API_KEY",), needs_key=False),
    "ollama_chat": Provider(("OLLAMA_API_KEY",), needs_key=False),
}
UNKNOWN_PROVIDER = Provider((), needs_key=False)  # litellm finds its key and its address


@dataclass(frozen=True, kw_only=True)
class HostedEndpoint(Endpoint):
    model: str  # as litellm names it
    api_base: str | None
    transport: str | None
    schema: dict[str, Any] | None = None  # of the reply
    json_schema: bool | None = None  # whether to send the schema; None sends it where it is known to be taken
    logprobs: bool = False  # whether to ask for log probabilities, where they are given
    vision: bool | None = None  # whether it takes images, where the user has said so
    needs_exact_prompt: bool = False  # as a guard model does; see `GuardServer`
    chat_template: str | None = None  # the model's official template, for a server that lacks it

    @cached_property
    def identity(self) -> str:
        forced_schema = self.schema if self.json_schema else None
        version = "with logprobs" if self.logprob_params else None
        if self.needs_exact_prompt and self._looks_like_ollama:
            version = f"exact prompt, {version}"  # Ollama's own template would make another prompt
        return self._identity(self.model, version=version, api_base=self.api_base, forced_schema=forced_schema)

    @cached_property
    def address_in_environment(self) -> str | None:
        if self.api_base:
            return None
        # For most providers it is litellm that reads the variable.
        named = {value.rstrip("/") for name, value in self.variables.items() if _HOLDS_AN_ADDRESS.search(name)}
        if not named and self.provider in WITHOUT_AN_ADDRESS:
            return NO_SERVER
        return digest([self.own_base] if self.own_base else sorted(named))

    @cached_property
    def takes_images(self) -> bool:
        would_be_dropped = self.provider in DROPPING_IMAGES and not (self.is_direct or self.batch)
        if self.route != CHAT or self.needs_exact_prompt or would_be_dropped:
            return False
        # litellm's table leaves `supports_vision` out for many a model that can see.
        return bool(listing(self.model).get("supports_vision", True)) if self.vision is None else self.vision

    @property
    def _most_image_tokens(self) -> int:
        return MINI_IMAGE_TOKENS if "gpt-4o-mini" in self.model else super()._most_image_tokens

    @property
    def pace_key(self) -> object:
        return self.model, self.account

    @property
    def account(self) -> str:
        """A hash that identifies the account, from the address and the name of the key's variable."""
        return digest(self.base_url, self.key_variable)

    @property
    def provider(self) -> str:
        return split_model(self.model)[0]

    @property
    def provider_model(self) -> str:
        """The provider's own name for the model."""
        return split_model(self.model)[1]

    @property
    def own_base(self) -> str | None:
        """The address that the user named, in the config or in the environment."""
        named = (self.variables.get(name, "").rstrip("/") for name in self._known.base_variables)
        return self.api_base or next(filter(None, named), None)

    @property
    def base_url(self) -> str | None:
        return self.own_base or self._known.base

    @property
    def _known(self) -> Provider:
        return PROVIDERS.get(self.provider, UNKNOWN_PROVIDER)

    @property
    def server_root(self) -> str | None:
        """The address of the user's own server, without the path of any API."""
        address = self.own_base
        if self.provider.startswith("ollama"):
            address = address or self.variables.get("OLLAMA_API_BASE") or OLLAMA_ADDRESS
        return _API_PATH.sub("", address) if address and "?" not in address else None

    @property
    def _looks_like_ollama(self) -> bool:
        return self.provider.startswith("ollama") or (self.api_base or "").removesuffix("/v1").endswith(OLLAMA_PORT)

    @property
    def key_variable(self) -> str | None:
        names = (self.api_key_env,) if self.api_key_env else self._known.key_variables
        return next(filter(self.variables.get, names), names[0]) if names else None

    @property
    def api_key(self) -> str | None:
        return self.variables.get(self.key_variable or "", "").strip() or None

    @property
    def may_go_without_key(self) -> bool:
        """Whether the provider needs a key, but a server of the user's own stands in for the provider."""
        return self._known.needs_key and bool(self.own_base)

    @property
    def is_direct(self) -> bool:
        """Whether calls skip litellm."""
        if self.route != CHAT:
            return True
        return self.transport == "direct" if self.transport else self.provider == "hosted_vllm"

    @cached_property
    def call_params(self) -> dict[str, Any]:
        """The parameters of every request, in OpenAI's terms. Each transport starts from these."""
        params = self.default_params | self._format_params | self.logprob_params | self.params
        if "max_completion_tokens" in self.params and "max_tokens" not in self.params:
            params.pop("max_tokens", None)
        if self.provider == "anthropic" and not reply_token_limit(params):  # its API demands one
            params["max_tokens"] = listing(self.model).get("max_output_tokens", CLAUDE_REPLY_TOKENS)
        return params

    @property
    def _format_params(self) -> dict[str, Any]:
        takes_schema = self.json_schema
        if takes_schema is None and self.schema:
            takes_schema = not self.own_base and listing(self.model).get("supports_response_schema")
        if not (takes_schema and self.schema):
            return {}
        if self.provider in WITHOUT_SCHEMAS:
            return {"response_format": {"type": "json_object"}}
        schema = {"name": "verdict", "strict": True, "schema": self.schema}
        return {"response_format": {"type": "json_schema", "json_schema": schema}}

    @property
    def logprob_params(self) -> dict[str, Any]:
        if not self.logprobs or self.provider in WITHOUT_LOGPROBS or self.route == MODERATIONS:
            return {}
        if self.route == COMPLETIONS:
            return {"logprobs": TOP_LOGPROBS}
        return {"logprobs": True, "top_logprobs": TOP_LOGPROBS}

    def messages(self, request: Request) -> Sequence[Mapping[str, Any]]:
        """Return the request's messages in OpenAI's format, from which every transport starts."""
        is_cached = self._marks_for_cache(request)
        if not (is_cached or request.images):
            return request.messages
        messages: list[Mapping[str, Any]] = []
        for turn in request.messages:
            text, parts = turn["content"], []
            if is_cached and not messages:
                parts.append(_part(request.prefix) | {"cache_control": {"type": "ephemeral"}})
                text = text.removeprefix(request.prefix)
            parts += map(_part, split_at_images(text, request.images))
            is_plain = all(part.keys() == {"type", "text"} for part in parts)
            messages.append(turn if is_plain else {"role": turn["role"], "content": parts})
        return messages

    def _marks_for_cache(self, request: Request) -> bool:
        """Claude caches only what is marked. A mark on too short a prefix costs nothing, so the guess is generous."""
        if self._fewest_cached_tokens is None or len(request.prefix.encode()) < 2 * self._fewest_cached_tokens:
            return False
        before, _, rest = request.messages[0]["content"].partition(request.prefix)
        return not before and bool(rest.strip())  # a blank part would be refused

    @cached_property
    def _fewest_cached_tokens(self) -> float | None:
        """None for a model that takes no `cache_control`."""
        if "claude" not in self.model:
            return None
        listed = listing(self.model)
        takes_marks = self.provider in ("anthropic", "openrouter") or listed.get("supports_prompt_caching")
        return listed.get("prompt_cache_min_tokens", CLAUDE_CACHED_TOKENS) if takes_marks else None

    def unless_spuriously_empty(self, answer: Reply | Fault) -> Reply | Fault:
        """DeepSeek's manual says that its JSON mode gives an empty reply now and then, so that one is not stored."""
        is_empty = isinstance(answer, Reply) and answer.ending is Reason.EMPTY
        if is_empty and self.provider in WITHOUT_SCHEMAS and self._format_params:
            return Fault(FaultKind.TRANSIENT, "The replies kept coming back empty. Set `json_schema: false`.")
        return answer

    @property
    def price_factor(self) -> float:
        return BATCH_DISCOUNT if self.batch else 1.0

    @cached_property
    def price(self) -> Price | None:
        price = self.stated_price or self._listed_price()
        return price and Price(input=price.input * self.price_factor, output=price.output * self.price_factor)

    def _listed_price(self) -> Price | None:
        listed = listing(self.model)
        if not listed.get("input_cost_per_token"):
            return None
        return Price(input=listed["input_cost_per_token"] * 1e6, output=listed.get("output_cost_per_token", 0) * 1e6)

    def most_prompt_tokens(self, request: Request) -> int:
        return super().most_prompt_tokens(request) + self._added_prompt_tokens

    @cached_property
    def _added_prompt_tokens(self) -> int:
        """Settings such as a schema or tools may be put into the prompt."""
        nested = [value for value in self.call_params.values() if isinstance(value, dict | list | str)]
        is_wrapped = self.needs_exact_prompt or ("claude" in self.model and "response_format" in self.call_params)
        return len(json.dumps(nested, default=str)) + HIDDEN_PROMPT_TOKENS * is_wrapped

    @cached_property
    def sent_limit(self) -> int | None:
        return self._limit_in_extra_body or reply_token_limit(self.call_params)

    @property
    def _limit_in_extra_body(self) -> int | None:
        return reply_token_limit(self.call_params.get("extra_body") or {})

    @property
    def _reasons_past_any_limit(self) -> bool:
        """xAI's limit covers the visible reply alone."""
        return self.provider == "xai" and bool(listing(self.model).get("supports_reasoning"))

    @cached_property
    def most_reply_tokens(self) -> float:
        longest: float = listing(self.model).get("max_output_tokens") or math.inf
        return longest if self._reasons_past_any_limit else self.sent_limit or longest

    @cached_property
    def lowest_limit(self) -> int | None:
        has_own_protocol = self.route == MODERATIONS or self.is_guard_on_own_server
        if has_own_protocol or self._limit_in_extra_body or self._reasons_past_any_limit:
            return None
        # Claude refuses a limit that is not above its allowance for thinking, which litellm may derive from the effort.
        thinking = self.call_params.get("thinking")
        if isinstance(thinking, dict) and "budget_tokens" in thinking:
            return int(thinking["budget_tokens"]) + 1
        return self.sent_limit if "claude" in self.model and "reasoning_effort" in self.call_params else 1

    @cached_property
    def limit_parameter(self) -> str:
        """The parameter that carries a budget's limit. OpenAI's reasoning models refuse `max_tokens`."""
        is_openai_itself = self.provider == "openai" and self.route == CHAT and not self.own_base
        if "max_completion_tokens" in self.call_params or (is_openai_itself and "max_tokens" not in self.call_params):
            return "max_completion_tokens"
        return "max_tokens"

    @cached_property
    def replies_per_call(self) -> int:
        params = self.call_params | (self.call_params.get("extra_body") or {})
        return max(count for count in (1, params.get("n"), params.get("best_of")) if isinstance(count, int))

    def highest_price(self, prompt_tokens: int) -> Price | None:
        """A provider may charge more for a long prompt, for writing to its cache, and for a faster tier."""
        if self.stated_price or self.price is None:
            return self.price
        rates = [(is_output, usd) for is_output, above, usd in self._listed_rates if prompt_tokens > above]
        return Price(
            input=max(self.price.input, *(usd for is_output, usd in rates if not is_output), 0),
            output=max(self.price.output, *(usd for is_output, usd in rates if is_output), 0),
        )

    @cached_property
    def _listed_rates(self) -> list[tuple[bool, int, float]]:
        """List each rate as: whether it is for output, the prompt size above which it holds, and its price."""
        return [
            (rate["what"].startswith("output"), 1000 * int(rate["thousands"] or 0), usd * 1e6 * self.price_factor)
            for name, usd in listing(self.model).items()
            if usd and (rate := _RATE.fullmatch(name)) and rate["tier"] in (None, self.params.get("service_tier"))
        ]

    def check(self, on_ray: bool) -> None:
        if not self.provider and not self.is_direct:
            close = difflib.get_close_matches(self.model, catalogue(), n=1)
            suggestion = f" Did you mean '{close[0]}'?" if close else ""
            raise InputError(
                f"Judge '{self.judge}': the model '{self.model}' needs its provider in front, as in "
                f"openai/{self.model} or hosted_vllm/{self.model}.{suggestion}"
            )
        if (self.is_direct or self.batch) and not self.base_url and not self.is_guard_on_own_server:
            raise InputError(
                f"Judge '{self.judge}' needs `api_base:`, its server's URL, such as http://localhost:8000/v1."
            )
        if not self.api_key and (self.api_key_env or (self._known.needs_key and not self.own_base)):
            raise InputError(
                f"Judge '{self.judge}' needs an API key. Set {self.key_variable} in the environment, or in a .env "
                "file beside the config."
            )

    @property
    def is_guard_on_own_server(self) -> bool:
        return self.needs_exact_prompt and not self.batch and self.server_root is not None


def _part(piece: str | Image) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    return {"type": "image_url", "image_url": {"url": piece.data_url()}}


@cache
def catalogue() -> dict[str, Any]:
    """Read litellm's own table of models from its package."""
    package = importlib.util.find_spec("litellm")
    if package is None or package.origin is None:
        return {}
    table = Path(package.origin).with_name("model_prices_and_context_window_backup.json")
    return dict(json.loads(table.read_bytes())) if table.is_file() else {}


def split_model(model: str) -> tuple[str, str]:
    """Split a litellm model into its provider and the provider's own name for it. The provider may be blank."""
    if "/" in model:
        provider, name = model.split("/", 1)
        return provider, name
    return catalogue().get(model, {}).get("litellm_provider", ""), model


def listing(model: str) -> dict[str, Any]:
    """Look a model up in litellm's table, which lists some with their provider in front and some without."""
    provider, name = split_model(model)
    if provider == "hosted_vllm":
        return {}
    if model in catalogue():
        return dict(catalogue()[model])
    entry = catalogue().get(_BEDROCK_API.sub("", name), {})
    # Bedrock's and Vertex's models are listed under such providers as bedrock_converse and vertex_ai-language-models.
    is_its_own = re.fullmatch(rf"{re.escape(provider)}(_converse|-.*)?", entry.get("litellm_provider", ""))
    return dict(entry) if entry and is_its_own else {}


def variables_for(model: str, api_key_env: str | None, environment: Mapping[str, str]) -> dict[str, str]:
    """Pick out the environment variables that a call to this model may need."""
    provider, _ = split_model(model)
    wanted = {api_key_env, *PROVIDERS.get(provider, UNKNOWN_PROVIDER).key_variables}
    prefix = provider.split("_")[0].upper()  # ollama_chat reads OLLAMA_API_BASE
    return {
        name: value for name, value in environment.items() if name in wanted or (prefix and name.startswith(prefix))
    }


def flattened(params: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters as they stand in a request's body."""
    plain = {key: value for key, value in params.items() if key not in ("extra_body", "extra_headers")}
    return plain | (params.get("extra_body") or {})


def as_recorded(settings: dict[str, Any]) -> str:
    """Return a request's settings as `Reply.sent` holds them."""
    return json.dumps(settings, sort_keys=True, default=str)
