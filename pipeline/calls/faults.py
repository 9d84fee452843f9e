"""What a provider's error means: try again, stop the judge, or leave this one item unlabelled.

Only the last of those is stored, so it is chosen only where the same request is certain to meet it again.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime

from pipeline.calls.request import Fault, FaultKind, Reply
from pipeline.core.labels import Reason
from pipeline.core.spelling import as_number
from pipeline.core.text import quoted

MAX_RETRY_AFTER = 900
REDIRECTS = (301, 302, 303, 307, 308)

_FILTERED = re.compile(
    r"content.?(filter|policy|management|moderation)|ResponsibleAI|invalid_prompt|was flagged|usage polic"
    r"|data_inspection_failed|content exists risk|prohibited_content|flagged_input",
    re.I,
)
_TOO_LONG = re.compile(
    r"context.?(length|window|size)|prompt is too long|too many (input )?tokens|maximum model length"
    r"|input (is )?too long|string_above_max_length|request_too_large|input token count.{0,40}exceeds",
    re.I,
)
# Older builds of llama-server send this as a 500. Its other 500, "Context size has been exceeded", only means that
# the requests of one moment did not fit together.
_TOO_LONG_FOR_LLAMA_SERVER = "exceeds the available context size"
_FOR_NOW = re.compile(r"unavailable|temporar|timed out|overloaded|try again later|content_filter_error", re.I)
_RATE_LIMIT = re.compile(r"rate.?limit|per.?minute", re.I)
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


def meaning(status: int, body: str, headers: Mapping[str, str] | None = None) -> Reply | Fault:
    """Providers disagree on statuses (spent credit has come as 400, a rate limit as 413), so their words count too."""
    fields = _fields(body)
    words = "\n".join(f"{name}: {value}" for name, value in fields)
    if status == 200:  # an error that came after the headers has its status in the body
        status = next((int(value) for name, value in fields if name == "code" and _is_error_status(value)), 200)
    sentence = next((value for name, value in fields if name in ("message", "error", "msg", "detail")), words)
    said = f"HTTP {status}: {quoted(sentence)}"
    wait = retry_after(headers or {}, words)

    if status in REDIRECTS:
        target = _header(headers or {}, "location").partition("?")[0]
        message = f"Its server redirects to {quoted(target)}, and no redirect is followed."
        return Fault(FaultKind.FATAL, f"{message} If you trust that address, put it in `api_base`. (HTTP {status})")
    if status == 402 or (status < 500 and _NO_CREDIT.search(words)) or (wait or 0) > MAX_RETRY_AFTER:
        return Fault(FaultKind.FATAL, f"Its credit or quota is used up. Add credit, or wait for the reset. ({said})")
    if status == 429:
        message = f"The provider kept throttling it. Set `requests_per_minute`, or raise `retries`. ({said})"
        return Fault(FaultKind.THROTTLED, message, wait)
    if status == 413 and _RATE_LIMIT.search(words):
        message = f"A request is over its limit on tokens a minute. Raise that limit, or set `max_chars`. ({said})"
        return Fault(FaultKind.PASSING, message, wait, status)
    if ending := _lasting_ending(status, words):
        return Reply(ending=ending)
    if status in _REMEDIES or status == 405:
        return Fault(FaultKind.FATAL, f"{_REMEDIES.get(status, _REMEDIES[404])} ({said})")
    if 400 <= status < 500 and status not in (408, 409, 425, 499) and not _FOR_NOW.search(words):
        return Fault(FaultKind.REJECTED, f"The request was rejected. Check `model` and `params`. ({said})")
    advice = "Lower `concurrency`, or give the server more context" if _TOO_LONG.search(words) else "Try again later"
    return Fault(FaultKind.PASSING, f"The provider kept failing. {advice}. ({said})", wait, status)


def _lasting_ending(status: int, words: str) -> Reason | None:
    if _TOO_LONG_FOR_LLAMA_SERVER in words:
        return Reason.TOO_LONG
    if status not in (200, 400, 403, 413, 422, 451) or _FOR_NOW.search(words):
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


def unreachable(error: object) -> Fault:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        message = f"Its server's certificate is not trusted. Name its authority's file in SSL_CERT_FILE. ({error})"
        return Fault(FaultKind.FATAL, message)
    message = f"Its server cannot be reached. Check `api_base`, and that the server is running. ({error})"
    return Fault(FaultKind.UNREACHABLE, message)


def refused_by_proxy(status: object) -> Fault:
    """The client's own error is not quoted, since it holds the proxy's address with its password."""
    message = f"The proxy did not let it through (HTTP {status}). Check HTTPS_PROXY, with its password, and NO_PROXY."
    return Fault(FaultKind.UNREACHABLE, message)


def broken_off(error: Exception) -> Fault:
    said = f"{type(error).__name__}: {quoted(str(error))}"  # the error's repr would hold the request's headers
    return Fault(FaultKind.PASSING, f"Its answers kept breaking off. Try again later. ({said})")


def _header(headers: Mapping[str, str], wanted: str) -> str:
    return next((value for name, value in headers.items() if name.lower() == wanted), "").strip()


def retry_after(headers: Mapping[str, str], words: str = "") -> float | None:
    value = _header(headers, "retry-after")
    if not value and (delay := _RETRY_DELAY.search(words)):
        value = delay[1]
    seconds = as_number(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time() if seconds is None else seconds)
    except ValueError:
        return None
