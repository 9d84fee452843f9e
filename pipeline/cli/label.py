"""The command that collects human labels."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.app import Cache, ConfigFile, command
from pipeline.core.hashing import file_stem
from pipeline.core.spelling import fold
from pipeline.core.text import command_line, plural
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.human.record import Labeller
    from pipeline.runner.labelling import Labelling

MAX_SHEETS = 100
ROLES = {"second": "a second labeller", "adjudicate": "an adjudicator"}


@command
def label(
    config: ConfigFile,
    n: Annotated[
        int | None, typer.Option("--n", metavar="N", min=1, help="Rows or units to draw, once the last draw is done.")
    ] = None,
    new_round: Annotated[bool, typer.Option("--new-round", help="Draw --n more rows in any case.")] = False,
    gate: Annotated[
        bool, typer.Option("--gate", help="Draw the rows that decide the gate: those that differ from the baseline.")
    ] = False,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV or xlsx file to write or, if it exists, to take in.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="Share the rows among several sheets: Ann,Bob,Cy, or a number."),
    ] = None,
    corpus: Annotated[str | None, typer.Option(metavar="NAME", help="Where the config has several.")] = None,
    rubric: Annotated[str | None, typer.Option(metavar="NAME", help="Ask only this one. Default: all.")] = None,
    by: Annotated[str, typer.Option(metavar="NAME", help="Who labels. The page asks.")] = "",
    knew_goal: Annotated[
        bool | None, typer.Option("--knew-goal/--blind-to-goal", help="Whether they know the study's goal.")
    ] = None,
    model_labelled: Annotated[
        bool, typer.Option("--model-labelled", help="A model, not a person, gives the labels.")
    ] = False,
    first: Annotated[
        bool, typer.Option("--first", help="Label as a first labeller, though you had another role before.")
    ] = False,
    second: Annotated[bool, typer.Option("--second", help="Label the drawn rows again, as another person.")] = False,
    adjudicate: Annotated[bool, typer.Option("--adjudicate", help="Settle the rows that labellers differ on.")] = False,
    same_question: Annotated[
        str | None, typer.Option(metavar="WORDING", help="Keep the labels of an unnamed rubric's earlier wording.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    cache: Cache = None,
) -> None:
    """Draw the rows that tell most, and collect people's labels on a page or in a sheet."""
    from pipeline.cli.terminal import Bars, say
    from pipeline.human.record import Labeller, Role
    from pipeline.runner.labelling import open_labelling
    from pipeline.runner.project import open_project

    if sheet and sheet.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"--sheet: {sheet} must end in .csv or .xlsx.")
    if first and (second or adjudicate):
        raise InputError("--first goes with neither --second nor --adjudicate.")
    if split is not None and (sheet is None or by):
        raise InputError("--split needs --sheet, and takes the place of --by: `--sheet round.xlsx --split Ann,Bob`.")
    role: Role = "second" if second else "label"
    if adjudicate:
        role = "adjudicate"
    name = by.strip()
    takes_in = sheet is not None and sheet.exists() and split is None
    labeller = Labeller(by=name, knew_goal=knew_goal, kind="model" if model_labelled else "people", role=role)
    sheets = _sheets_to_write(sheet, split, labeller) if sheet and not takes_in else {}
    if sheets and split is None:
        [labeller] = sheets.values()
    project = open_project(config, cache)
    filled = sheet if takes_in else None
    with open_labelling(project, corpus, labeller, rubric, filled, keep_roles=not first, for_gate=gate) as labelling:
        if same_question is not None:
            say(f"Kept {plural(labelling.keep_labels_of(same_question), 'label')} for the present wording.")
            return
        for notice in labelling.inputs.label_notices:
            say(notice)
        if sheet and takes_in:
            labellers = _take_in(labelling, sheet)
        else:
            if labelling.labeller.role != role:
                say(f"{name} goes on as {ROLES[labelling.labeller.role]}. To change that, add --first.")
            if split is not None:
                _check_roles_agree(labelling, list(sheets.values()))
            with Bars() as bars:
                drawn = labelling.ensure_rows(n, bars, new_round=new_round, on_page=sheet is None)
            say(drawn)
            labellers = _hand_out(labelling, sheets) if sheets else _serve(labelling, port, browser)
        if not labellers and (name or role != "second"):  # a second labeller's count is their own
            labellers = [labelling.labeller]
        for line in dict.fromkeys(labelling.progress(who) for who in labellers):
            say(line)
        say(f"The next run uses the labels:\n  {command_line('run', config, *(['--gate'] if gate else []))}")


def _sheets_to_write(sheet: Path, split: str | None, labeller: "Labeller") -> "dict[Path, Labeller]":
    """Name each file and its labeller. A split of `round.csv` gives `round-ann.csv`, or by number `round-1.csv`."""
    if split is None:
        names = {sheet: labeller.by}
    elif split.strip().isdecimal() and len(split) < 10 and int(split) <= MAX_SHEETS:
        names = {sheet.with_stem(f"{sheet.stem}-{number + 1}"): "" for number in range(int(split))}
    else:
        given = [name.strip() for name in split.split(",") if name.strip()]
        names = {sheet.with_stem(f"{sheet.stem}-{file_stem(fold(name))}"): name for name in given}
    if split is not None and len(names) < 2:
        raise InputError(f"--split: give two or more names, such as Ann,Bob, or a number from 2 to {MAX_SHEETS}.")
    for path in names:
        if path.exists():
            raise InputError(f"{path} exists. Take it in with `--sheet {path}`, or give --sheet a new file name.")
    return {
        path: labeller.model_copy(update={"by": name or f"the labeller of {path.name}"}) for path, name in names.items()
    }


def _check_roles_agree(labelling: "Labelling", people: "list[Labeller]") -> None:
    """Rows that went to a second labeller in a split among first labellers would get no first label."""
    for who in people:
        if (role := labelling.assign_role(who).role) != who.role:
            raise InputError(f"--split: {who.by} is {ROLES[role]}. Add --first, --second or --adjudicate.")


def _take_in(labelling: "Labelling", sheet: Path) -> "list[Labeller]":
    from pipeline.cli.terminal import say

    taken = labelling.import_sheet(sheet)
    whose = " and ".join(who.by for who in taken.labellers)
    changed = f", which changed {taken.changed:,} given before" if taken.changed else ""
    say(f"Took in {sheet}: {plural(taken.new, 'new label')} by {whose or 'nobody'}{changed}.")
    if taken.outdated:
        say(f"Passed over {plural(taken.outdated, 'label')} that {whose} has since changed. The changes stand.")
    for name in taken.skipped_rubrics:
        say(f"Its labels under '{name}' were not read, since this config has no such rubric. Keep the file.")
    if not taken.new:
        say("To write a new sheet, give a new file name.")
    return taken.labellers


def _hand_out(labelling: "Labelling", sheets: "dict[Path, Labeller]") -> "list[Labeller]":
    from pipeline.cli.terminal import say

    sheets = {path: labelling.assign_role(who) for path, who in sheets.items()}
    for path, amount in labelling.write_sheets(sheets).items():
        name = sheets[path].by
        say(f"Wrote {amount} to {path}, for {name}." if amount else f"No row is left for {name}.")
    for line in labelling.instructions():
        say(line)
    say("Save it in place, or take a copy in with --sheet COPY.")
    return list(sheets.values())


def _serve(labelling: "Labelling", port: int, open_browser: bool) -> "list[Labeller]":
    import webbrowser

    from pipeline.cli.terminal import say

    session = labelling.page_session()
    server = session.server(port)
    with server.running(), suppress(KeyboardInterrupt):
        say(f"Label at {server.url}\nEach label is saved at once. Press Ctrl-C when you are done.")
        if open_browser:
            webbrowser.open(server.url)
        while True:
            time.sleep(60)
    return list(session.labellers.values())
