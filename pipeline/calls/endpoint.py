"""An endpoint is whatever answers requests: a hosted model, a local model or a function.

Providers, proxies and libraries all echo keys and passwords, so each endpoint's errors and replies are redacted.
"""

import base64
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from pydantic import Field

from pipeline.calls.request import CHARS_PER_TOKEN, Reply, Request
from pipeline.calls.throttle import Pace
from pipeline.core.hashing import digest
from pipeline.core.images import MARK
from pipeline.core.settings import Settings

CHAT, COMPLETIONS, MODERATIONS = "chat/completions", "completions", "moderations"
LABEL_TOKENS = 12
TURN_TOKENS = 16  # that a chat template puts around a turn
# An image's tokens depend on the model and on the image's size. The most is Qwen-VL's.
IMAGE_TOKENS, MOST_IMAGE_TOKENS = 1000, 16_400
NO_SERVER = "no server"

SHORTEST_KEY = 8
LONGEST_WORD = 15
IN_PLACE_OF_A_KEY = "[key]"

_HOLDS_A_SECRET = re.compile("(KEY|TOKEN|SECRET|PASSWORD)S?(?![A-Z])")
_LOOKS_LIKE_A_KEY = re.compile(r"\b(sk-|AIza|gsk_|hf_|Bearer )[\w*.-]{6,}")
_LOGIN_IN_A_URL = re.compile(r"(?<=://)[^\s/'\"]+(?=@)")
_LOGIN_IN_AN_ADDRESS = re.compile(r"(?:\w+://)?(?P<login>[^\s:/]*:(?P<password>\S+))@")


class Price(Settings):
    input: float = Field(ge=0, description="US dollars per million prompt tokens.")
    output: float = Field(ge=0, description="US dollars per million reply tokens.")

    def of(self, prompt_tokens: float, reply_tokens: float) -> float:
        return (prompt_tokens * self.input + reply_tokens * self.output) / 1e6


@dataclass(frozen=True, kw_only=True)
class Endpoint(ABC):
    """Plain data, so that it can be sent to a Ray worker. `transports.connect` opens it."""

    judge: str  # the name under which its calls are counted and reported
    params: dict[str, Any]
    # Sent where `params` do not say otherwise. They are not in the store's key, so a change causes no calls.
    default_params: dict[str, Any] = field(default_factory=dict)
    route: str = CHAT  # the path in OpenAI's API that takes this kind of request
    items_per_call: int = 1
    reply_tokens_per_item: int = LABEL_TOKENS
    pace: Pace
    retries: int
    timeout: float | None = None
    batch: bool = False
    stated_price: Price | None = None
    workers: int
    gpus: float
    api_key_env: str | None = None
    # The environment variables that it needs, which may hold keys.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    @abstractmethod
    def identity(self) -> str:
        """What makes two endpoints the same to the store. Build it with `_identity`."""

    @property
    def address_in_environment(self) -> str | None:
        """A hash of the server's address, or `NO_SERVER` if it has none. None where the config names the server."""
        return None

    def check(self, on_ray: bool) -> None:  # noqa: B027
        """Raise an `InputError` for what would stop every call, such as a missing key."""

    @property
    def takes_images(self) -> bool:
        """Whether requests may hold images. A model that is not known to refuse them is tried."""
        return False

    @property
    def pace_key(self) -> object:
        """Endpoints with the same key share one rate limit."""
        return self.judge

    @property
    def price(self) -> Price | None:
        """None means that the price is unknown, which is not the same as free."""
        return self.stated_price or Price(input=0, output=0)

    @property
    def token_limit(self) -> int | None:
        return reply_token_limit(self.params)

    def expected_tokens(self, request: Request) -> tuple[float, float]:
        """Guess the tokens of the prompt and of the reply. A reasoning model's hidden ones cannot be foreseen."""
        reply_tokens = request.items * self.reply_tokens_per_item
        prompt_tokens = request.chars / CHARS_PER_TOKEN + IMAGE_TOKENS * len(request.images)
        return prompt_tokens, min(reply_tokens, self.token_limit or reply_tokens)

    @cached_property
    def secrets(self) -> list[str]:
        """The keys and passwords that its replies and errors could echo."""
        return known_secrets(self.variables, self.api_key_env)

    # The bounds on one call, which a budget holds money for

    def most_prompt_tokens(self, request: Request) -> int:
        """No token is shorter than a byte, whatever the script and the tokenizer."""
        tokens = sum(len(turn["content"].encode(errors="replace")) + TURN_TOKENS for turn in request.messages)
        images = len(MARK.findall(request.as_text())) if request.images else 0  # one may be shown twice
        return tokens + images * self._most_image_tokens

    @property
    def _most_image_tokens(self) -> int:
        return MOST_IMAGE_TOKENS

    @property
    def sent_limit(self) -> int | None:
        """The limit on a reply's tokens that is sent where there is no budget."""
        return self.token_limit

    @property
    def most_reply_tokens(self) -> float:
        return self.sent_limit or math.inf

    @property
    def lowest_limit(self) -> int | None:
        """How far a budget may lower the limit on a reply's tokens. None where it may set no limit."""
        return None

    @property
    def replies_per_call(self) -> int:
        return 1

    def highest_price(self, prompt_tokens: int) -> Price | None:
        return self.price

    def redact(self, message: str) -> str:
        return redacted(message, self.secrets)

    def _identity(
        self,
        model: str,
        *,
        version: str | None = None,
        api_base: str | None = None,
        forced_schema: object = None,
        scored_choices: object = None,
    ) -> str:
        # A change to these parts or to their order would orphan every stored reply.
        return digest(
            model, version, api_base, self.route, self.params, self.items_per_call, forced_schema, scored_choices
        )


def reply_token_limit(params: Mapping[str, Any]) -> int | None:
    limit = params.get("max_tokens") or params.get("max_completion_tokens")
    return limit if isinstance(limit, int) else None


def known_secrets(variables: Mapping[str, str], key_variable: str | None = None) -> list[str]:
    """List the secrets that these variables or the process's own hold, the longest first."""
    found = {secret for secret in (*_secrets_in(os.environ), *_secrets_in(variables)) if len(secret) >= SHORTEST_KEY}
    found.add(variables.get(key_variable or "", "").strip())
    return sorted(found - {""}, key=len, reverse=True)


def _secrets_in(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        if _HOLDS_A_SECRET.search(name):
            yield value.strip()
        if address := _LOGIN_IN_AN_ADDRESS.match(value):  # such as a proxy's
            as_a_header = base64.b64encode(unquote(address["login"]).encode(errors="replace")).decode()
            yield from (address["password"], unquote(address["password"]), as_a_header)


def redacted(message: str, secrets: Iterable[str]) -> str:
    """Take the secrets out of an error message, and anything else that has the shape of a key."""
    message = _LOGIN_IN_A_URL.sub(IN_PLACE_OF_A_KEY, _without(message, secrets))
    return _LOOKS_LIKE_A_KEY.sub(IN_PLACE_OF_A_KEY, message)


def reply_without_secrets(reply: Reply, secrets: Sequence[str]) -> Reply:
    """A reply is data, so only the secrets themselves are taken out, and never an ordinary word or number.

    A server that needs no key is often given a word such as "anything".
    """
    tokens = "".join([token.text for token in reply.logprobs])
    whole = f"{reply.text} {reply.reasoning} {reply.served} {tokens}"
    echoed = [secret for secret in secrets if secret in whole and not _is_ordinary(secret)]
    if not echoed:
        return reply
    return reply._replace(
        text=_without(reply.text, echoed),
        reasoning=reply.reasoning and _without(reply.reasoning, echoed),
        served=reply.served and _without(reply.served, echoed),
        logprobs=() if any(secret in tokens for secret in echoed) else reply.logprobs,
    )


def _is_ordinary(secret: str) -> bool:
    is_a_word = len(secret) <= LONGEST_WORD and (secret.isalpha() or secret.isdigit())
    return is_a_word or len(secret) < SHORTEST_KEY


def _without(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, IN_PLACE_OF_A_KEY)
    return text
