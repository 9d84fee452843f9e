"""Progress on stderr, and what the calls have cost."""

import sys
from collections.abc import Callable
from typing import Any, Literal

from rich.console import Console
from rich.text import Text

from pipeline.core.text import plural, printable
from pipeline.report.numbers import usd

MAX_REDRAWS = 500
MIN_ROWS_BETWEEN_LINES = 1000


def spend_line(calls: int, spent: float | None) -> str:
    return f"{plural(calls, 'new call')}. Spent: {usd(spent)}."


class Bars:
    """A progress bar for each judge. Where stderr is no terminal, a line for each tenth of a long job.

    It ends with the spend, on the stream that `spend` names. "on error" is for a command whose result has that line.
    """

    def __init__(self, spend: Literal["stdout", "stderr", "on error"] = "stdout") -> None:
        self._spend = spend
        self._spend_line: str | None = None
        self._live: Any = None
        self._tasks: dict[str, Any] = {}

    def __enter__(self) -> "Bars":
        if sys.stderr.isatty():
            from rich import progress

            name = progress.TextColumn("{task.description}", markup=False)
            columns = (name, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
            # Redirected output would pass through rich, which obeys the escape codes in it.
            self._live = progress.Progress(
                *columns,
                console=Console(stderr=True),
                refresh_per_second=4,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._live:
            self._live.stop()
        if self._spend_line and (error_type or self._spend != "on error"):
            print(self._spend_line, file=sys.stderr if self._spend == "stderr" else sys.stdout, flush=True)

    def note_spend(self, calls: int, usd: float | None) -> None:
        self._spend_line = spend_line(calls, usd)

    def start(self, name: str, total: int) -> Callable[[], None]:
        if self._live:
            if name in self._tasks:
                self._live.remove_task(self._tasks[name])
            self._tasks[name] = self._live.add_task(printable(name), total=total)
        step = max(1, total // MAX_REDRAWS) if self._live else max(MIN_ROWS_BETWEEN_LINES, total // 10)
        done = 0

        def advance() -> None:
            nonlocal done
            done += 1
            if done % step and done < total:
                return
            if self._live:
                self._live.update(self._tasks[name], completed=done)
            else:
                self.say(f"{name}: {done:,}/{total:,}")

        return advance

    def say(self, message: str) -> None:
        if self._live:
            self._live.console.print(Text(printable(message), "yellow"))
        else:
            print(printable(message), file=sys.stderr, flush=True)
