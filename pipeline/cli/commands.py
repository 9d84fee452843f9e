"""The commands, other than `label` and `tune`. Each imports what it needs when it runs."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.app import (
    GATE_FAILED,
    UNFINISHED,
    AsJson,
    Cache,
    ConfigFile,
    JudgeModels,
    JudgesFile,
    Offline,
    Out,
    RunDir,
    command,
)
from pipeline.core.text import command_line, plural
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.api import JudgeLike, Run

MAX_LISTED = 20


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
    from pipeline.cli import terminal
    from pipeline.cli.terminal import Bars
    from pipeline.commands.run import dry_run as price_config
    from pipeline.commands.run import run as run_config

    if probe and (offline or not dry_run):
        raise InputError("--probe makes one call for each judge. Use it with --dry-run, and without --offline.")
    if dry_run:
        dry = price_config(config, cache=cache, limit=limit, refresh=refresh or (), retry=retry or (), probe=probe)
        terminal.show_dry_run(dry)
        raise typer.Exit(0 if all(one.ok for one in dry.probes) else UNFINISHED)
    with Bars(spend="on error") as bars:
        done = run_config(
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
    from pipeline.cli.terminal import Bars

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
    from pipeline.cli.terminal import Bars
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
    judges = [judge for task in done.summary.tasks for judge in task.result.judges.values()]
    return any("failed" in judge.unlabelled for judge in judges) or not (done.complete or done.config.limit)


def _exit(done: "Run", gate: bool = False) -> None:
    if _unfinished(done):
        raise typer.Exit(UNFINISHED)
    if gate and (done.results.gate is None or done.results.gate.blocks):
        raise typer.Exit(GATE_FAILED)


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
    records: Annotated[str | None, typer.Option(metavar="PATH", help="Where the rows are in nested data.")] = None,
) -> None:
    """Write a commented config for your own file."""
    from pipeline.cli.terminal import say
    from pipeline.commands.init import init as write_config
    from pipeline.core.settings import validate
    from pipeline.corpus.settings import CorpusSettings

    options = {"sheet": sheet, "encoding": encoding, "format": format, "records": records}
    corpus = validate(CorpusSettings, {"path": file, **options}, "init")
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
    from pipeline.cli.terminal import Bars, say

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


@command
def compare(run_a: Path, run_b: Path, as_json: AsJson = False) -> None:
    """Show what changed from RUN_A to RUN_B: settings, the estimate, and flipped rows."""
    from pipeline import api
    from pipeline.cli import terminal
    from pipeline.report.changes import comparison_blocks

    comparison = api.compare(run_a, run_b)
    if as_json:
        terminal.show_json(comparison)
    else:
        terminal.show(comparison_blocks(comparison))


@command
def history(
    run_dirs: Annotated[list[Path], typer.Argument(metavar="RUN_DIR...", help="Earlier runs, or a folder of them.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page with the charts.")] = Path("history.html"),
    as_json: AsJson = False,
) -> None:
    """Chart the headlines of earlier runs over time."""
    from pipeline import api
    from pipeline.cli import terminal
    from pipeline.report.changes import history_blocks

    if as_json:
        terminal.show_json(api.history(run_dirs))
        return
    terminal.show(history_blocks(api.history(run_dirs, out=out)))
    terminal.say(f"Charts: {out}")


@command
def verify(run_dir: RunDir) -> None:
    """Check a run's hashes, and recompute every figure from its directory alone."""
    from pipeline import api
    from pipeline.cli.terminal import say

    found = api.verify(run_dir)
    if found.problems:
        say(_listed("Not verified:", found.problems))
    if found.version_change:
        say(_listed("Figures moved with a version change:", found.version_change))
    if not found.ok:
        raise typer.Exit(UNFINISHED)
    ending = "." if found.version_change else ", and every figure recomputes."
    say(f"Verified: {plural(found.files, 'file')} match their hashes{ending}")


@command
def view(
    run_dir: RunDir,
    show_text: Annotated[
        bool, typer.Option("--show-text", help="Even where the run has `include_text: false`.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
) -> None:
    """Search, filter and read every row of a run in a browser, with each judge's reply."""
    import time
    import webbrowser

    from pipeline.cli.terminal import say
    from pipeline.commands.view import view as serving

    say(f"Reading {run_dir} and indexing its text.")
    with suppress(KeyboardInterrupt), serving(run_dir, port, show_text) as url:
        say(f"Its rows are at {url}\nPress Ctrl-C when you are done.")
        if browser:
            webbrowser.open(url)
        while True:
            time.sleep(3600)  # Ctrl-C ends a sleep on every system, unlike a wait for a lock


def _listed(title: str, lines: list[str]) -> str:
    if len(lines) > MAX_LISTED:
        lines = [*lines[:MAX_LISTED], f"and {len(lines) - MAX_LISTED} more"]
    return "\n- ".join([title, *lines])


@command
def audit(
    counts: Annotated[Path, typer.Argument(help="A table with a row for each judge and a column for each class.")],
    min_share: Annotated[str, typer.Option(help="The share of rows that an accuser gives a class.")] = "0.10",
    max_ratio: Annotated[str, typer.Option(help="A count below this part of the accuser's is flagged.")] = "1/3",
    as_json: AsJson = False,
) -> None:
    """Apply the class-count rule to bare counts."""
    from pipeline import api
    from pipeline.cli import terminal
    from pipeline.corpus.counts import read_counts
    from pipeline.report.audit import bare_count_sentences

    table = read_counts(counts)
    result = api.audit(table, min_share=min_share, max_ratio=max_ratio)
    if as_json:
        terminal.show_json(result)
    else:
        terminal.say("\n".join(bare_count_sentences(result, table)))


@command
def plan(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[CONFIG | RUN_DIR]", help="Plan from what labels are worth on its corpora."),
    ] = None,
    recall: Annotated[float | None, typer.Option(help="The true recall of a judge that should pass.")] = None,
    margin: Annotated[float | None, typer.Option(help="The margin wanted on the rate; 0.05 is five points.")] = None,
    rate: Annotated[float | None, typer.Option(help="The share of rows that you expect to be positive.")] = None,
    floor: Annotated[float, typer.Option(help="The recall floor.")] = 0.5,
    confidence: Annotated[float, typer.Option(help="Of the two-sided interval.")] = 0.95,
    power: Annotated[float, typer.Option(help="The chance of a pass.")] = 0.8,
    round: Annotated[int, typer.Option(min=1, max=30, help="The round of labelling; each halves the error level.")] = 1,
) -> None:
    """Work out how many human labels a pass, or a margin on the rate, will take."""
    from pipeline import api
    from pipeline.cli.terminal import say

    if source is not None:
        if recall is not None or rate is not None:
            raise InputError("--recall and --rate plan without a corpus. Leave them out, or leave the path out.")
        for one in api.plan(source, margin=margin):
            say(f"{one.rubric}, on {one.corpus} ({plural(one.rows, 'row')}, {one.labels:,} labelled)", "bold")
            say(one.explanation)
        return
    if margin is not None:
        expected = 0.5 if rate is None else rate
        rows = api.plan_margin(margin, rate=expected, confidence=confidence)
        say(
            f"{rows:,} random labels give a rate near {expected:.0%} to within {100 * margin:g} points. "
            "Good judges make it fewer. After a first draw, give this command your config to see by how much."
        )
    recalls = [] if recall is None else [recall]
    if recall is None and margin is None:
        recalls = [floor + (1 - floor) * step for step in (0.2, 0.3, 0.4, 0.6, 0.8)]
    for true_recall in recalls:
        needed = api.plan_pass(
            true_recall, share=rate, power=power, round=round, recall_floor=floor, confidence=confidence
        )
        if needed.positives is None:
            say(f"A judge of recall {true_recall:g} is not clear of the floor of {floor:g}: more labels will not help.")
        else:
            among = f", or about {needed.rows:,} random rows" if needed.rows else ""
            say(
                f"A judge of recall {true_recall:g} passes a floor of {floor:g} with {power:.0%} power from "
                f"{needed.positives:,} labelled positives{among}."
            )
