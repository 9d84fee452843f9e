"""A regular expression that a user wrote, with a limit on its time, since one that backtracks can run for years."""

import time

import regex

from pipeline.errors import InputError

MAX_SECONDS = 2.0  # for one text
USUAL_SECONDS = 0.02  # slower searches use up the limit, so that a slow pattern cannot take it for every row
MIN_SECONDS = 0.2


class UserPattern:
    """After a search has run out of time, the pattern finds nothing, and `error` says why.

    A search does not raise, because the reply that is being read has been paid for and must first be stored.
    """

    def __init__(self, source: str, *, ignore_case: bool = False, multiline: bool = False) -> None:
        """Raise a `ValueError` with the reason if `source` is no regular expression."""
        flags = (regex.IGNORECASE if ignore_case else 0) | (regex.MULTILINE if multiline else 0)
        try:
            self._compiled = regex.compile(source, flags)
        except regex.error as error:
            raise ValueError(str(error)) from None
        self.groups = self._compiled.groups
        self.too_slow = False
        self._seconds_left = MAX_SECONDS

    def is_in(self, text: str) -> bool:
        return self._match(text, last=False) is not None

    def last_match(self, text: str) -> regex.Match[str] | None:
        return self._match(text, last=True)

    def _match(self, text: str, last: bool) -> regex.Match[str] | None:
        if self.too_slow:
            return None
        found, started = None, time.perf_counter()
        try:
            if last:
                *_, found = None, *self._compiled.finditer(text, concurrent=False, timeout=self._seconds_left)
            else:
                found = self._compiled.search(text, concurrent=False, timeout=self._seconds_left)
        except (TimeoutError, MemoryError):
            self.too_slow = True
        left = self._seconds_left + USUAL_SECONDS - (time.perf_counter() - started)
        self._seconds_left = min(MAX_SECONDS, max(MIN_SECONDS, left))
        return found

    def error(self, judge: str) -> InputError:
        return InputError(
            f"Judge '{judge}': the pattern '{self._compiled.pattern}' takes too long. Remove any repeat inside a "
            "repeat, as in (a+)+, and any .* at its start. Stored replies are kept, and read again at no cost."
        )
