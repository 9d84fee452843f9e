"""The commands that write a run directory."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.app import (
    GATE_FAILED,
    UNFINISHED,
    Cache,
    ConfigFile,
    JudgeModels,
    JudgesFile,
    Offline,
    Out,
    RunDir,
    command,
)
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.api import JudgeLike, Run


class Study(StrEnum):
    SFT_RATIO = "sft-ratio"


@command
def run(
    config: ConfigFile,
    out: Out = None,
    cache: Cache = None,
    offline: Offline = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show a prompt and the price; make no calls.")] = False,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Try it on N random rows a corpus.")] = None,
    gate: Annotated[bool, typer.Option("--gate", help="Exit 3 unless every check of the gate passes.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the gate's checks as JUnit XML.")] = None,
    refresh: Annotated[
        list[str] | None, typer.Option(metavar="CORPUS", help="Ask again, keeping the old replies.")
    ] = None,
    retry: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REASON", help="Ask again for filtered, too_long, empty, truncated or unparsed rows. Repeatable."
        ),
    ] = None,
    probe: Annotated[bool, typer.Option("--probe", help="With --dry-run: one small call for each judge.")] = False,
) -> None:
    """Judge the corpora, screen and audit the judges, and write a report."""
    from pipeline import api
    from pipeline.cli import terminal
    from pipeline.cli.bars import Bars

    if probe and (offline or not dry_run):
        raise InputError("--probe makes one call for each judge. Use it with --dry-run, and without --offline.")
    if dry_run:
        dry = api.dry_run(config, cache=cache, limit=limit, refresh=refresh or (), retry=retry or (), probe=probe)
        terminal.show_dry_run(dry)
        raise typer.Exit(0 if all(one.ok for one in dry.probes) else UNFINISHED)
    with Bars(spend="on error") as bars:
        done = api.run(
            config,
            out=out,
            cache=cache,
            offline=offline,
            limit=limit,
            gate=gate,
            junit=junit,
            refresh=refresh or (),
            retry=retry or (),
            progress=bars,
        )
    terminal.show_run(done)
    if refresh and _unfinished(done):
        terminal.say("To finish the refresh, run again without --refresh.")
    _exit(done, gate)


@command
def rescore(
    run_dir: RunDir,
    judge: JudgeModels = None,
    judges: JudgesFile = None,
    rubric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another rubric, by name or path. Repeatable.")
    ] = None,
    add_rubric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A rubric beside the run's own. Repeatable.")
    ] = None,
    out: Out = None,
    cache: Cache = None,
    offline: Offline = False,
) -> None:
    """Add judges or rubrics to an earlier run's frozen corpora, or try another rubric."""
    from pipeline import api
    from pipeline.cli import terminal
    from pipeline.cli.bars import Bars

    with Bars(spend="on error") as bars:
        done = api.rescore(
            run_dir,
            _added(judge, judges),
            rubric=rubric,
            add_rubric=add_rubric,
            out=out,
            cache=cache,
            offline=offline,
            progress=bars,
        )
    terminal.show_run(done)
    _exit(done)


@command
def reproduce(
    study: Study,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="A checkout of the authors' repository. Default: download."),
    ] = None,
    judge: JudgeModels = None,
    judges: JudgesFile = None,
    out: Out = None,
    cache: Cache = None,
) -> None:
    """Recompute a published study from its data, with your own judge beside the paper's."""
    from pipeline.cli import terminal
    from pipeline.cli.bars import Bars
    from pipeline.studies import sft_ratio

    with Bars(spend="on error") as bars:
        done = sft_ratio.reproduce(source, _added(judge, judges), out=out, cache=cache, progress=bars)
    terminal.show_run(done)
    if not all(claim.match for claim in done.results.claims):
        raise typer.Exit(UNFINISHED)
    _exit(done)


def _added(models: list[str] | None, file: Path | None) -> list["JudgeLike"]:
    from pipeline.api import load_judges

    return [*load_judges(file or []), *(models or [])]


def _unfinished(done: "Run") -> bool:
    """A `--limit` run is never complete, but it is finished once no call remains."""
    judges = (
        judge
        for summary in done.summaries
        for corpus in summary.results.corpora.values()
        for judge in corpus.judges.values()
    )
    return any("failed" in judge.unlabelled for judge in judges) or not (done.complete or done.config.limit)


def _exit(done: "Run", gate: bool = False) -> None:
    if _unfinished(done):
        raise typer.Exit(UNFINISHED)
    if gate and (done.results.gate is None or done.results.gate.blocks):
        raise typer.Exit(GATE_FAILED)
