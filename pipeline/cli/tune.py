"""`tune`, and what it prints."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.app import UNFINISHED, AsJson, Cache, ConfigFile, Offline, command
from pipeline.core.text import NOTHING, command_line, percent, plural

if TYPE_CHECKING:
    from pipeline.results import Tried, Tuning

JUDGES_IN_TABLE, JUDGES_WITH_ROWS = 12, 4
QUOTED_CHARS = 160


@command
def tune(
    config: ConfigFile,
    rubric: Annotated[str | None, typer.Option(metavar="NAME", help="The rubric, where there are several.")] = None,
    corpus: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the one with most labels.")] = None,
    examples: Annotated[int, typer.Option(metavar="N", min=0, max=100, help="Examples to try; 0 for none.")] = 8,
    show: Annotated[int, typer.Option(metavar="N", min=0, help="Wrong rows to show for each judge.")] = 2,
    judge: Annotated[str | None, typer.Option(metavar="NAME", help="Show every wrong row of this judge.")] = None,
    cache: Cache = None,
    offline: Offline = False,
    as_json: AsJson = False,
) -> None:
    """Find a better or a cheaper judge on half of the labelled rows, and show what each gets wrong."""
    from pipeline import api
    from pipeline.cli import terminal
    from pipeline.cli.terminal import Bars
    from pipeline.errors import InputError, nearest
    from pipeline.report.blocks import Table

    def say_all(lines: Iterator[str]) -> None:
        for line in lines:
            terminal.say(line)

    with Bars(spend="stderr" if as_json else "stdout") as bars:
        found = api.tune(
            config, rubric=rubric, corpus=corpus, examples=examples, cache=cache, offline=offline, progress=bars
        )
    by_name = {tried.name: tried for tried in found.judges}
    if as_json:
        print(json.dumps(found.model_dump(mode="json"), indent=1))
    elif judge is not None:
        if judge not in by_name:
            raise InputError(f"--judge: no judge is named '{judge}'. {nearest(judge, by_name)}")
        say_all(_wrong_rows(by_name[judge], len(by_name[judge].wrong), whole=True))
    else:
        terminal.say(_opening(found))
        header = ["Judge", "balanced accuracy", "recall", "specificity", "$ per 1,000", "since last tune"]
        terminal.show([Table("tuning", "", header, [_table_row(tried) for tried in found.judges[:JUDGES_IN_TABLE]])])
        own_judges = [tried for tried in found.judges if tried.config is None]
        for tried in own_judges[:JUDGES_WITH_ROWS] if show else ():
            say_all(_wrong_rows(tried, show, whole=False))
        say_all(_conclusion(found, config))
    if found.unfinished:
        raise typer.Exit(UNFINISHED)


def _opening(found: "Tuning") -> str:
    return (
        f"'{found.rubric}' on {plural(found.tuning_rows, 'tuning row')} of '{found.corpus}'. "
        f"The other {found.test_rows:,} labelled rows are kept as the test."
    )


def _table_row(tried: "Tried") -> list[str]:
    change = NOTHING
    if tried.change and (tried.change.now_right or tried.change.now_wrong):
        change = f"{len(tried.change.now_right)} fixed, {len(tried.change.now_wrong)} broken"
    elif tried.change:
        change = "same"
    shares = map(percent, (tried.balanced_accuracy, tried.recall, tried.specificity))
    return [
        tried.name,
        *shares,
        "unknown" if tried.cost_per_1000_rows is None else f"{tried.cost_per_1000_rows:.2f}",
        change,
    ]


def _wrong_rows(tried: "Tried", count: int, whole: bool) -> Iterator[str]:
    """Rows that the last change broke come first."""
    broken = set(tried.change.now_wrong if tried.change else ())
    shown = sorted(tried.wrong, key=lambda row: row.id not in broken)[:count]
    more = f" `--judge {tried.name}` shows all." if len(shown) < len(tried.wrong) else ""
    yield f"{tried.name} gets {plural(len(tried.wrong), 'row')} wrong.{more}"
    for row in shown:
        yield f"  {row.id}: is {row.human}, judged {row.label}" + (" (right last time)" if row.id in broken else "")
        reason = None if row.reason == row.label else row.reason
        for title, text in (("Request", row.request), ("Response", row.response), ("Judge", reason)):
            if text:
                yield f"    {title}: {text if whole else _shortened(text)}"
    yield ""


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= QUOTED_CHARS else line[: QUOTED_CHARS - 3] + "..."


def _conclusion(found: "Tuning", config: Path) -> Iterator[str]:
    for name, cause in found.unfinished.items():
        yield f"Judge '{name}' did not finish, and was left out. {cause}"
    yield from _proposal(f"Best of {found.tried:,} tried", found.best)
    if found.cheapest.name != found.best.name:
        yield from _proposal("Cheapest that is nearly as good", found.cheapest)
    yield "These figures flatter the winner, since it was picked by them. To test it on the other half:"
    yield f"  {command_line('run', config)}"


def _proposal(title: str, tried: "Tried") -> Iterator[str]:
    facts = [f"balanced accuracy {percent(tried.balanced_accuracy)}"]
    if tried.cost_per_1000_rows is not None:
        facts.append(f"${tried.cost_per_1000_rows:.2f} per 1,000 rows")
    facts += [f"{share:.0%} of the rows go to {name}" for name, share in tried.asks.items() if share < 1]
    yield f"{title}: {tried.name} ({', '.join(facts)})."
    if tried.config:
        in_place_of = f", in place of {' and '.join(tried.replaces)}" if tried.replaces else ""
        yield f"Add this under `judges:`{in_place_of}:"
        yield f"  - {tried.config}"
