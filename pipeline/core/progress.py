"""How long work tells its caller how far it has come."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable


class Progress(Protocol):
    def start(self, name: str, total: int) -> Callable[[], None]:
        """Begin a count of this judge's rows. The function that comes back is called once for each."""

    def say(self, message: str) -> None: ...


@runtime_checkable
class SpendMeter(Protocol):
    """A `Progress` that is also told what the calls have cost."""

    def note_spend(self, calls: int, usd: float | None) -> None:
        """Take the totals so far. `usd` is None where a price is unknown."""


class Silent:
    def start(self, name: str, total: int) -> Callable[[], None]:
        return lambda: None

    def say(self, message: str) -> None:
        pass


class RowCounter:
    """One judge's count of rows, to which several jobs add."""

    def __init__(self, progress: Progress, name: str) -> None:
        self._progress = progress
        self._name = name
        self._left = 0
        self._report: Callable[[], None] | None = None

    def expect(self, rows: int) -> None:
        self._left += rows
        self._report = None  # the count that is shown is out of date

    def show(self) -> Callable[[], None]:
        if self._report is None:
            self._report = self._progress.start(self._name, self._left)
        return self._report

    def advance(self) -> None:
        report = self._report or self.show()
        self._left -= 1
        report()
