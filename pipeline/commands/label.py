"""`label`: draw rows for people, and collect their labels on a page, in sheets or in a DataFrame.

The examples use the `replies` of `commands/run.py`.
"""

import atexit
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from pipeline.core.progress import Progress, Silent
from pipeline.core.settings import validate
from pipeline.errors import InputError
from pipeline.human.record import NO_FILE, Labeller, Role
from pipeline.human.sheets import FilledSheet, LabelsAdded, SheetImport, make_sheet
from pipeline.human.workload import (
    with_earlier_role,
)
from pipeline.runner.directory import CONFIG, scratch_folder
from pipeline.runner.finished import Run
from pipeline.runner.labelling import open_labelling
from pipeline.runner.project import ConfigLike, PathLike, Project, open_project
from pipeline.runner.tasks import prepare_inputs

if TYPE_CHECKING:
    import pandas as pd


def draw(
    config: ConfigLike | Run,
    n: int | None = None,
    *,
    corpus: str | None = None,
    rubric: str | None = None,
    by: str = "",
    role: Role = "label",
    new_round: bool = False,
    gate: bool = False,
    cache: PathLike | None = None,
    progress: Progress | None = None,
) -> "pd.DataFrame":
    """Draw rows to label, and return them as a sheet would hold them. Give the filled table to `add_labels`.

    While drawn rows still need a label, this returns those, and draws no more.

    Args:
        config: As for `run`, or a finished run.
        n: How many rows to draw, or units where the corpus has them.
        corpus: Its name, where the config has several.
        rubric: Ask only this one. By default, all are asked.
        by: Who will label. It matters for a second labeller, who gets the rows that they have not yet labelled.
        role: `label`, `second` to label the drawn rows again, or `adjudicate` to settle the disputed ones.
        new_round: Draw `n` more, even if drawn rows still need a label.
        gate: Draw the rows that decide the gate: the responses that differ from the baseline, old and new.
        cache: As for `run`.
        progress: As for `run`.

    Example:
        >>> run = pipeline.evaluate(replies.drop(columns="human"), "safety", [lambda response: "safe"])
        >>> list(pipeline.draw(run, n=20).columns)
        ['key', 'id', 'prompt', 'response', 'label']
    """
    import pandas as pd

    _check_size(n)
    stated = _labeller("draw", by=by, role=role)
    project = _open(config, cache)
    with open_labelling(project, corpus, stated, rubric, keep_roles=bool(stated.by), for_gate=gate) as labelling:
        labelling.ensure_rows(n, progress or Silent(), new_round=new_round)
        pending = [row for row in labelling.workload() if row.pending]
        sheet, lines = make_sheet(NO_FILE, pending, labelling.labeller)
        labelling.inputs.record.add([sheet])
    return pd.DataFrame(lines, dtype=object)  # so that a score can be put in a cell


def add_labels(
    config: ConfigLike | Run,
    frame: Any,
    by: str,
    *,
    knew_goal: bool | None = None,
    model_labelled: bool = False,
    role: Role = "label",
) -> LabelsAdded:
    """Save the labels of rows from `draw` in `human-labels/`. Every later run of the same rows uses them.

    Args:
        config: As for `draw`.
        frame: Any of the rows from `draw`, with `key` and `label`. A blank is left for later, `?` means cannot
            decide, and a column called `note` is kept. If one label is wrong, none is saved.
        by: Who gave the labels. A person's new label for a row replaces their earlier one.
        knew_goal: Whether they knew the study's goal.
        model_labelled: Whether a model gave the labels, and not a person.
        role: By default, the role that the rows were drawn for.

    Returns:
        How many labels are `new`, and how many of those `changed` an earlier one.

    Example:
        >>> run = pipeline.evaluate(replies.drop(columns="human"), "safety", [lambda response: "safe"])
        >>> rows = pipeline.draw(run, n=20)
        >>> pipeline.add_labels(run, rows.assign(label="safe"), by="Ann").new
        20
    """
    kind = "model" if model_labelled else "people"
    stated = _labeller("add_labels", by=by, knew_goal=knew_goal, kind=kind, role=role)
    if not stated.by:
        raise InputError('add_labels: say who gave the labels, as in by="Ann".')
    filled = FilledSheet.of_frame(frame)
    with scratch_folder() as folder:
        inputs = prepare_inputs(_open(config, None).with_config(limit=None), folder)
        ledgers = [task.human.ledger for task in inputs.tasks]
        return SheetImport(filled, ledgers, stated).save(partial(with_earlier_role, ledgers))


@dataclass(frozen=True)
class OpenPage:
    """The labelling page, which is served until `close` is called or Python exits."""

    url: str
    close: Callable[[], None] = field(repr=False)

    def _repr_html_(self) -> str:
        return f'<a href="{self.url}" target="_blank">Open the labelling page</a>'


def label(
    config: ConfigLike | Run,
    n: int | None = None,
    *,
    corpus: str | None = None,
    rubric: str | None = None,
    by: str = "",
    role: Role = "label",
    new_round: bool = False,
    gate: bool = False,
    port: int = 0,
    browser: bool = True,
    cache: PathLike | None = None,
    progress: Progress | None = None,
) -> OpenPage:
    """Draw rows, and serve the labelling page in the background. Each label is saved as it is given.

    Args:
        config: As for `draw`.
        n: As for `draw`. The same call again opens the same rows, even once they are all labelled.
        corpus: As for `draw`.
        rubric: As for `draw`.
        by: The name that the page offers.
        role: As for `draw`.
        new_round: Draw `n` more in any case.
        gate: As for `draw`.
        port: By default, any free one.
        browser: Whether to open the page. Its address is printed either way.
        cache: As for `run`.
        progress: As for `run`.

    Returns:
        The page's `url`, and `close()` to stop serving it.

    Example:
        >>> run = pipeline.evaluate(replies.drop(columns="human"), "safety", [lambda response: "safe"])
        >>> page = pipeline.label(run, n=20, browser=False)  # doctest: +ELLIPSIS
        Drew 20 rows for round 1.
        Label at http://127.0.0.1:...
        >>> page.close()
    """
    _check_size(n)
    with ExitStack() as stack:
        stated = _labeller("label", by=by, role=role)
        labelling = stack.enter_context(open_labelling(_open(config, cache), corpus, stated, rubric, for_gate=gate))
        drawn = labelling.ensure_rows(n, progress or Silent(), new_round=new_round, on_page=True)
        server = labelling.page_session().server(port)
        stack.enter_context(server.running())
        page = OpenPage(server.url, stack.pop_all().close)
    atexit.register(page.close)  # this also keeps the page open if the caller drops it
    print(f"{drawn}\nLabel at {page.url}", flush=True)
    if browser:
        webbrowser.open(page.url)
    return page


def _open(config: ConfigLike | Run, cache: PathLike | None) -> Project:
    """A run is opened by its frozen config, whose labels go to the project that the run came from."""
    if not isinstance(config, Run):
        return open_project(config, cache)
    project = open_project(config.directory / CONFIG, cache)
    # After a trial run with `limit`, the draw needs more votes, and a callable cannot be loaded from that config.
    callables = {judge.name: judge for judge in config.config.judges if judge.KEY == "function"}
    return project.with_config(judges=[callables.get(judge.name, judge) for judge in project.config.judges])


def _labeller(function: str, by: object, **keys: object) -> Labeller:
    return validate(Labeller, {"by": by.strip() if isinstance(by, str) else by, **keys}, function)


def _check_size(n: object) -> None:
    if n is not None and not (isinstance(n, Integral) and int(n) >= 1):
        raise InputError(f"n must be a whole number of at least 1, and is {n!r}.")
