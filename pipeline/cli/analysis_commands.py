"""The commands that only compute: on finished runs, on bare counts, and on plans."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.app import UNFINISHED, AsJson, RunDir, command
from pipeline.core.text import plural
from pipeline.errors import InputError

MAX_LISTED = 20


@command
def compare(run_a: Path, run_b: Path, as_json: AsJson = False) -> None:
    """Show what changed from RUN_A to RUN_B: settings, the true rate, and flipped rows."""
    from pipeline import api
    from pipeline.cli import terminal

    comparison = api.compare(run_a, run_b)
    if as_json:
        print(json.dumps(comparison.model_dump(mode="json"), indent=1))
    else:
        terminal.show_comparison(comparison)


@command
def history(
    run_dirs: Annotated[list[Path], typer.Argument(metavar="RUN_DIR...", help="Earlier runs, or a folder of them.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page with the charts.")] = Path("history.html"),
    as_json: AsJson = False,
) -> None:
    """Chart the headlines of earlier runs over time."""
    from pipeline import api
    from pipeline.cli import terminal
    from pipeline.report.history import history_blocks

    if as_json:
        print(json.dumps(api.history(run_dirs).model_dump(mode="json"), indent=1))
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
    from pipeline.cli.terminal import say
    from pipeline.corpus.counts import read_counts
    from pipeline.report.evidence.audit import AUDIT_CAVEAT, flag_sentence, not_applicable

    table = read_counts(counts)
    result = api.audit(table, min_share=min_share, max_ratio=max_ratio)
    if as_json:
        print(json.dumps(result.model_dump(mode="json"), indent=1))
        return
    for flag in result.flags:
        say(f"Flagged: {flag_sentence(flag)}")
    say("\n".join([*not_applicable(result, len({name for own in table.values() for name in own})), AUDIT_CAVEAT]))
    if len({sum(own.values()) for own in table.values()}) > 1:
        say("The judges' totals differ. The rule holds only for counts of the same rows.")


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
