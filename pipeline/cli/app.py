"""The typer application, and the options that several commands share."""

import functools
import gc
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, ParamSpec

import typer

from pipeline.errors import PipelineError
from pipeline.version import VERSION

UNFINISHED, GATE_FAILED = 1, 3

app = typer.Typer(
    help="Get a number out of LLM judges that can be trusted. Start with `init FILE`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config.")]
RunDir = Annotated[Path, typer.Argument(metavar="RUN_DIR", help="An earlier run's directory.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run directory. Default: a new one under runs/.")]
Cache = Annotated[Path | None, typer.Option(metavar="FILE", help="The store of replies. Default: runs/cache.sqlite.")]
Offline = Annotated[bool, typer.Option("--offline", help="Make no calls.")]
JudgeModels = Annotated[
    list[str] | None, typer.Option("--judge", metavar="MODEL", help="A litellm model to add. Repeatable.")
]
JudgesFile = Annotated[Path | None, typer.Option("--judges", metavar="FILE", help="YAML with a `judges:` list to add.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"judge-pipeline {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


Parameters = ParamSpec("Parameters")


def command(function: Callable[Parameters, None]) -> Callable[Parameters, None]:
    """Register a command. Typer alone would end a Ctrl-C with status 130 and no word on how to go on."""

    @functools.wraps(function)
    def interruptible(*args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
        try:
            _import_the_stages()
            function(*args, **kwargs)
        except KeyboardInterrupt:
            raise PipelineError(
                "Interrupted. Every reply so far is stored: run the same command again to go on."
            ) from None

    return app.command()(interruptible)


def _import_the_stages() -> None:
    """Modules last as long as the process, so the collector is kept from sweeping them, now or later."""
    gc.disable()
    try:
        importlib.import_module("pipeline.cli.terminal")
    finally:
        gc.freeze()
        gc.enable()
