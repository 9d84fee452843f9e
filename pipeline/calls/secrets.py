"""Keeping keys and passwords out of error messages and replies. Providers, proxies and libraries all echo them."""

import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import unquote

from pipeline.calls.request import Reply

SHORTEST_KEY = 8
LONGEST_WORD = 15
IN_PLACE_OF_A_KEY = "[key]"

_HOLDS_A_SECRET = re.compile("(KEY|TOKEN|SECRET|PASSWORD)S?(?![A-Z])")
_LOOKS_LIKE_A_KEY = re.compile(r"\b(sk-|AIza|gsk_|hf_|Bearer )[\w*.-]{6,}")
_LOGIN_IN_A_URL = re.compile(r"(?<=://)[^\s/'\"]+(?=@)")
_LOGIN_IN_AN_ADDRESS = re.compile(r"(?:\w+://)?(?P<login>[^\s:/]*:(?P<password>\S+))@")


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
