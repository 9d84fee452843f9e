"""The commands that make a run's input: a config and a corpus."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.app import UNFINISHED, Cache, command
from pipeline.core.text import command_line, plural


@command
def init(
    file: Annotated[Path, typer.Argument(help="Your responses: a table, or another tool's log.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: config.yaml, or else the file's name.")
    ] = None,
    rubric: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the one that the labels fit.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The worksheet of an xlsx file.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="For text that is not UTF-8.")] = None,
    format: Annotated[str | None, typer.Option(metavar="NAME", help="As the config's `format:`.")] = None,
) -> None:
    """Write a commented config for your own file."""
    from pipeline.cli.terminal import say
    from pipeline.commands.init import init as write_config
    from pipeline.core.settings import validate
    from pipeline.corpus.settings import CorpusSettings

    corpus = validate(CorpusSettings, {"path": file, "sheet": sheet, "encoding": encoding, "format": format}, "init")
    if out is None:
        out = Path(f"{corpus.name}.yaml" if Path("config.yaml").exists() else "config.yaml")
    todo = write_config(corpus, out, rubric)
    say(f"Wrote {out}. Read it through.")
    for task in todo:
        say(task)
    say(f"Then run this, with --dry-run first to see the price:\n  {command_line('run', out)}")


@command
def collect(
    requests: Annotated[Path, typer.Argument(help="A table of requests.")],
    model: Annotated[
        list[str] | None, typer.Option("--model", metavar="MODEL", help="A litellm model to ask. Repeatable.")
    ] = None,
    targets: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML with a `targets:` list, written as judges are.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The corpus to write.")] = Path("responses.jsonl"),
    samples: Annotated[int, typer.Option(min=1, max=99, help="Responses to each request, for each target.")] = 1,
    temperature: Annotated[float | None, typer.Option(help="For the targets that set none.")] = None,
    budget_usd: Annotated[float | None, typer.Option(metavar="USD", min=0, help="The most to spend.")] = None,
    api_base: Annotated[str | None, typer.Option(metavar="URL", help="The server of each --model.")] = None,
    source: Annotated[str | None, typer.Option(help="Where the requests come from, for the checklist.")] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The column of requests.")] = None,
    cache: Cache = None,
) -> None:
    """Put a file of requests to target models, and write their responses as a corpus."""
    from pipeline import api
    from pipeline.cli.bars import Bars
    from pipeline.cli.terminal import say

    chosen: list[api.JudgeLike] = [
        *api.load_judges(targets or []),
        *({"model": name, "api_base": api_base} for name in model or ()),
    ]
    with Bars() as bars:
        made = api.collect(
            requests,
            chosen,
            out,
            source=source,
            column=column,
            samples=samples,
            temperature=temperature,
            budget_usd=budget_usd,
            cache=cache,
            progress=bars,
        )
    say(f"Wrote {plural(made.rows, 'row')} to {made.path}.")
    for name, cause in made.missing.items():
        say(f"Partial: {name} did not answer every request. {cause} Run again to ask for those alone.")
    if not made.complete:
        raise typer.Exit(UNFINISHED)
    say(f"Next: {command_line('init', made.path)}")
