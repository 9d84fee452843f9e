"""Reads a provider's response. Every transport hands a completion over in the shape of OpenAI's chat completion.

An error means one of three things: try again, stop the judge, or leave this row unlabelled. Only the last is stored,
so it is chosen only where the same request is certain to fail again.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from pipeline.calls.request import Fault, FaultKind, Reply, Token
from pipeline.core.labels import Reason
from pipeline.core.spelling import as_number
from pipeline.core.text import quoted

_ENDINGS = {
    **dict.fromkeys(["content_filter", "content_filtered", "refusal", "sensitive"], Reason.FILTERED),
    **dict.fromkeys(["safety", "recitation", "blocklist", "prohibited_content", "spii"], Reason.FILTERED),  # Gemini's
    **dict.fromkeys(
        ["length", "max_tokens", "model_length", "model_context_window_exceeded", "pause_turn", "repetition"],
        Reason.TRUNCATED,
    ),
}
# The server gave up for reasons of its own, so whatever text came is not the model's whole answer.
_ABORTED = ("error", "abort", "aborted", "insufficient_system_resource", "network_error", "malformed_response")
# litellm takes this block out of a reply, so it is taken out on every route.
_LEADING_THOUGHTS = re.compile(r"<(?:think|thinking|budget:thinking)>(.*?)</(?:think|thinking|budget:thinking)>", re.S)

MAX_RETRY_AFTER = 900
REDIRECTS = (301, 302, 303, 307, 308)

_FILTERED = re.compile(
    r"content.?(filter|policy|management|moderation)|ResponsibleAI|invalid_prompt|was flagged|usage polic"
    r"|data_inspection_failed|content exists risk|prohibited_content|flagged_input",
    re.I,
)
_TOO_LONG = re.compile(
    r"context.?(length|window|size)|prompt is too long|too many (input )?tokens|maximum model length"
    r"|input (is )?too long|string_above_max_length|request_too_large|input token count.{0,40}exceeds"
    r"|image (dimensions )?exceed",
    re.I,
)
# Older builds of llama-server send this as a 500. Its other 500, "Context size has been exceeded", only means that
# the requests of one moment did not fit together.
_TOO_LONG_FOR_LLAMA_SERVER = "exceeds the available context size"
_TAKES_NO_IMAGES = re.compile(
    r"image input is not supported|not support (image|vision|multi.?modal)(s| input| content|\W*$|[.,])"
    r"|not a multi.?modal|image_url is only supported|unknown variant .image_url|at most 0 image"
    r"|endpoints found that support image|required for image input|content must be a string",
    re.I | re.M,
)
_TEMPORARY = re.compile(r"unavailable|temporar|timed out|overloaded|try again later|content_filter_error", re.I)
_RATE_LIMIT = re.compile(r"rate.?limit|per.?minute", re.I)
_TOKENS_A_MINUTE = re.compile(r"tokens per min.{0,20}Limit:? (?P<limit>\d+), Requested:? ~?(?P<requested>\d+)", re.I)
_NO_CREDIT = re.compile(
    r"insufficient.(quota|credit|balance|funds)|credit balance|billing.(hard|not)|spend(ing)? limit"
    r"|api usage limits|per.?day|daily (\w+ )?(quota|limit)",
    re.I,
)
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+)s")  # Gemini's, in the body
_ECHOES = ("flagged_input", "input", "failed_generation")  # fields that repeat the graded text or the model's
_REMEDIES = {
    401: "The key was refused. Check the variable that holds it, or name another with `api_key_env`.",
    403: "This key may not use this model. Check the key's permissions and the model's name.",
    404: "The model or URL was not found. Check `model`, and that `api_base` is right (it often ends in /v1).",
    407: "The proxy refused its name or password. Check HTTPS_PROXY and HTTP_PROXY.",
}


def read_completion(body: Any, sent: str) -> Reply | Fault:
    """`sent` holds the settings of the request, which are stored beside the reply."""
    try:
        if body.get("error"):
            return read_error(200, json.dumps(body["error"]))
        return _reply(body, sent)
    except (LookupError, TypeError, AttributeError):
        return Fault(FaultKind.TRANSIENT, "The server answered without a completion. Check that `api_base` is right.")


def read_error(status: int, body: str, headers: Mapping[str, str] | None = None) -> Reply | Fault:
    """Classify an error by its status and its text: spent credit has come as 400, and a rate limit as 413."""
    fields = _fields(body)
    words = "\n".join(f"{name}: {value}" for name, value in fields)
    if status == 200:  # an error that came after the headers has its status in the body
        status = next((int(value) for name, value in fields if name == "code" and _is_error_status(value)), 200)
    sentence = next((value for name, value in fields if name in ("message", "error", "msg", "detail")), words)
    said = f"HTTP {status}: {quoted(sentence)}"
    wait = _retry_after(headers or {}, words)

    if status in REDIRECTS:
        target = _header(headers or {}, "location").partition("?")[0]
        message = f"The server redirects to {quoted(target)}, and no redirect is followed."
        return Fault(FaultKind.FATAL, f"{message} If you trust that address, put it in `api_base`. (HTTP {status})")
    if status == 402 or (status < 500 and _NO_CREDIT.search(words)) or (wait or 0) > MAX_RETRY_AFTER:
        return Fault(
            FaultKind.FATAL, f"The account's credit or quota is used up. Add credit, or wait for the reset. ({said})"
        )
    # OpenAI and Groq call it a rate limit, but no wait helps a request that is larger than the limit itself.
    if (tokens := _TOKENS_A_MINUTE.search(words)) and 0 < int(tokens["limit"]) < int(tokens["requested"]):
        return Reply(ending=Reason.TOO_LONG, is_over_rate_limit=True)
    if status == 429 or (status == 413 and _RATE_LIMIT.search(words)):
        message = f"The provider kept throttling the calls. Set `requests_per_minute`, or raise `retries`. ({said})"
        return Fault(FaultKind.THROTTLED, message, wait)
    if _TAKES_NO_IMAGES.search(words):
        return Fault(FaultKind.BLIND, f"The model takes no images. Set `vision: false`. ({said})")
    if ending := _permanent_failure(status, words):
        return Reply(ending=ending)
    if status in _REMEDIES or status == 405:
        return Fault(FaultKind.FATAL, f"{_REMEDIES.get(status, _REMEDIES[404])} ({said})")
    if 400 <= status < 500 and status not in (408, 409, 425, 499) and not _TEMPORARY.search(words):
        return Fault(FaultKind.REJECTED, f"The request was rejected. Check `model` and `params`. ({said})")
    advice = "Lower `concurrency`, or give the server more context" if _TOO_LONG.search(words) else "Try again later"
    return Fault(FaultKind.TRANSIENT, f"The provider kept failing. {advice}. ({said})", wait, status)


def ending_of(finish_reason: object, text: str) -> Reason | None:
    return _ENDINGS.get(_bare(finish_reason)) or (None if text.strip() else Reason.EMPTY)


def is_failure(finish_reason: object) -> bool:
    return _bare(finish_reason) in (*_ENDINGS, *_ABORTED)


def _bare(finish_reason: object) -> str:
    """Gemini's OpenAI-compatible API adds its own reason, as in "content_filter: PROHIBITED_CONTENT"."""
    return str(finish_reason).lower().partition(":")[0]


def unreachable(error: object) -> Fault:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        message = f"The server's certificate is not trusted. Name its authority's file in SSL_CERT_FILE. ({error})"
        return Fault(FaultKind.FATAL, message)
    message = f"The server cannot be reached. Check `api_base`, and that the server is running. ({error})"
    return Fault(FaultKind.UNREACHABLE, message)


def refused_by_proxy(status: object) -> Fault:
    """The client's own error is not quoted, since it holds the proxy's address with its password."""
    remedy = "Check HTTPS_PROXY, with its password, and NO_PROXY."
    return Fault(FaultKind.UNREACHABLE, f"The proxy did not let the request through (HTTP {status}). {remedy}")


def incomplete_response(error: Exception) -> Fault:
    said = f"{type(error).__name__}: {quoted(str(error))}"  # the error's repr would hold the request's headers
    return Fault(FaultKind.TRANSIENT, f"The server's responses kept breaking off. Try again later. ({said})")


def _reply(body: Any, sent: str) -> Reply | Fault:
    choice, usage = body["choices"][0], body.get("usage") or {}
    finish_reason = _bare(choice.get("finish_reason"))
    if finish_reason in _ABORTED:
        return Fault(
            FaultKind.TRANSIENT, f"The server kept breaking its answers off. Try again later. ({finish_reason})"
        )
    message = choice.get("message")
    if message is None:  # a plain completion, or a choice that a filter has emptied
        message = {"content": choice.get("text") if finish_reason in _ENDINGS else choice["text"]}
    text, reasoning = _text_and_reasoning(message)
    ending = ending_of(finish_reason, text)
    if message.get("refusal") and not text:
        # The model declined. Its words are kept, and no verdict is looked for in them.
        text, ending = str(message["refusal"]), Reason.FILTERED if ending is Reason.FILTERED else Reason.UNPARSED
    return Reply(
        text=text,
        ending=ending,
        served=str(body["model"]) if body.get("model") else None,
        sent=sent,
        prompt_tokens=_count(usage.get("prompt_tokens")),
        reply_tokens=_reply_tokens(usage),
        reasoning=reasoning or None,
        logprobs=_tokens(choice.get("logprobs")),
    )


def _text_and_reasoning(message: Any) -> tuple[str, str]:
    content = message.get("content") or ""
    reasoning = str(message.get("reasoning_content") or message.get("reasoning") or "")
    if isinstance(content, list):
        reasoning += "".join(_joined(part.get("thinking")) for part in content)
        content = _joined([part for part in content if part.get("type", "text") == "text"])
    if not content and message.get("tool_calls"):
        # A model that takes no schema is made to give its verdict as the arguments of a tool.
        content = message["tool_calls"][0]["function"]["arguments"]
    text = str(content)
    if thoughts := _LEADING_THOUGHTS.match(text):
        return text[thoughts.end() :], reasoning + thoughts[1]
    return text, reasoning


def _joined(parts: Any) -> str:
    if isinstance(parts, list):
        return "".join(part.get("text") or "" for part in parts)
    return str(parts or "")


def _count(tokens: object) -> int | None:
    return tokens if isinstance(tokens, int) and tokens > 0 else None


def _reply_tokens(usage: Any) -> int | None:
    """Some providers, such as xAI and Gemini, count reasoning in the total alone. It is billed as the reply is."""
    prompt, reply, total = (_count(usage.get(f"{part}_tokens")) or 0 for part in ("prompt", "completion", "total"))
    return _count(max(reply, total - prompt if prompt else 0))


def _tokens(logprobs: Any) -> tuple[Token, ...]:
    """Read log probabilities in either of OpenAI's two shapes. Any other shape gives none, and the reply is kept."""
    if not logprobs:
        return ()
    try:
        if logprobs.get("content"):
            listed = [
                (
                    entry["token"],
                    entry["logprob"],
                    [(one["token"], one["logprob"]) for one in entry.get("top_logprobs") or ()],
                )
                for entry in logprobs["content"]
            ]
        else:
            alternatives = [list((top or {}).items()) for top in logprobs["top_logprobs"]]
            listed = list(zip(logprobs["tokens"], logprobs["token_logprobs"], alternatives, strict=True))
        return tuple(Token.of(*entry) for entry in listed)
    except (LookupError, TypeError, ValueError, AttributeError):
        return ()


def _permanent_failure(status: int, words: str) -> Reason | None:
    if _TOO_LONG_FOR_LLAMA_SERVER in words:
        return Reason.TOO_LONG
    if status not in (200, 400, 403, 413, 422, 451) or _TEMPORARY.search(words):
        return None
    if _FILTERED.search(words):
        return Reason.FILTERED
    return Reason.TOO_LONG if status == 413 or _TOO_LONG.search(words) else None


def _is_error_status(value: str) -> bool:
    return bool(re.fullmatch(r"[45]\d\d", value))


def _fields(body: str) -> list[tuple[str, str]]:
    """List an error's values with their names. An echo of the request is left out: it must not be read or shown."""

    def walk(name: str, value: object) -> Iterator[tuple[str, str]]:
        if name in _ECHOES:
            yield name, ""
        elif isinstance(value, dict):
            for inner_name, inner in value.items():
                yield from walk(inner_name, inner)
        elif isinstance(value, list):
            for inner in value:
                yield from walk(name, inner)
        elif value is not None:
            yield name, str(value)

    try:
        return list(walk("error", json.loads(body)))
    except (ValueError, RecursionError):
        return [("error", body)]


def _header(headers: Mapping[str, str], wanted: str) -> str:
    return next((value for name, value in headers.items() if name.lower() == wanted), "").strip()


def _retry_after(headers: Mapping[str, str], words: str = "") -> float | None:
    value = _header(headers, "retry-after")
    if not value and (delay := _RETRY_DELAY.search(words)):
        value = delay[1]
    seconds = as_number(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time() if seconds is None else seconds)
    except ValueError:
        return None
