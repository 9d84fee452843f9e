"""The command line: arguments, printing and exit statuses. Each command imports what it needs when it runs."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from pipeline.cli import commands, label, tune  # noqa: F401
from pipeline.cli.app import app
from pipeline.core.text import printable
from pipeline.errors import PipelineError

__all__ = ["app", "main"]


class _PrintableStream:
    """Shows escape codes as text, whoever writes them: a log, a warning, a traceback or a function judge."""

    def __init__(self, stream: TextIO) -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a legacy console cannot show every name
        self.rich_proxied_file = stream  # rich looks for this name, and writes its colours there

    def write(self, text: str) -> int:
        self.rich_proxied_file.write(printable(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)


def _on_hangup(number: int, frame: object) -> None:
    """Wind down as for Ctrl-C, so that replies are stored and temporary files removed."""
    signal.signal(number, signal.SIG_IGN)  # the shell and the system each send one
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):  # printing to a terminal that is gone would fail
        os.dup2(nowhere, descriptor)
    raise KeyboardInterrupt


def main() -> None:
    sys.stdout, sys.stderr = _PrintableStream(sys.stdout), _PrintableStream(sys.stderr)
    gc.set_threshold(10_000)  # a run makes many small objects, and few cycles
    atexit.register(gc.freeze)  # which saves a last sweep of everything
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")  # looking for them reads every package's metadata
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup ignores it
        signal.signal(signal.SIGHUP, _on_hangup)
    try:
        app()
    except PipelineError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
