"""`label`: draw rows for people, and collect their labels on a page, in sheets or in a DataFrame.

The examples use the `replies` of `commands/run.py`.
"""

import atexit
import webbrowser
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.analysis.ratings import Ratings
from pipeline.calls.store import open_store
from pipeline.core.labels import LabelTable, Reason
from pipeline.core.progress import Progress, Silent
from pipeline.core.settings import validate
from pipeline.core.text import plural
from pipeline.errors import InputError, PipelineError
from pipeline.human.draw import draw_rows, has_new_rows
from pipeline.human.ledger import finished
from pipeline.human.page import LabellingSession
from pipeline.human.periods import LogLedger, draw_periods, last_period_is_due
from pipeline.human.record import NO_FILE, Labeller, Rewording, Role
from pipeline.human.sheets import FilledSheet, LabelsAdded, SheetImport, make_sheet, write_sheet
from pipeline.human.workload import (
    RowToLabel,
    allowed_labels,
    count,
    items_of,
    split_workload,
    when_to_stop,
    with_earlier_role,
    workload,
)
from pipeline.runner.directory import CONFIG, scratch_folder
from pipeline.runner.finished import Run, read_run
from pipeline.runner.judging import CallOptions, NoJudgeReady, judge_tasks
from pipeline.runner.project import ConfigLike, PathLike, Project, open_project
from pipeline.runner.tasks import Inputs, Task, prepare_inputs, select_tasks

if TYPE_CHECKING:
    import pandas as pd


class Labelling:
    """One labeller's work on one corpus, under one or all of its rubrics.

    `stated` is the labeller as the options describe them. With `keep_roles`, a returning second labeller or
    adjudicator keeps that role without stating it.
    """

    def __init__(self, project: Project, inputs: Inputs, tasks: list[Task], stated: Labeller, keep_roles: bool) -> None:
        self.project, self.inputs, self.tasks = project, inputs, tasks
        self.ledgers = [task.human.ledger for task in tasks]
        self._stated, self._keep_roles = stated, keep_roles

    @property
    def labeller(self) -> Labeller:
        return self.assign_role(self._stated)

    def assign_role(self, labeller: Labeller) -> Labeller:
        return with_earlier_role(self.ledgers, labeller) if self._keep_roles else labeller

    def workload(self, labeller: Labeller | None = None) -> list[RowToLabel]:
        return workload(self.ledgers, labeller or self.labeller)

    def amount(self, rows: Sequence[RowToLabel]) -> str:
        """Write how much work some rows are, as "40 rows" or "8 units (40 rows)"."""
        ledger, in_rows = self.ledgers[0], plural(len(rows), "row")
        if not ledger.units:
            return in_rows
        return f"{plural(len(items_of(rows)), 'unit')} ({'at most ' if ledger.stops_early else ''}{in_rows})"

    def ensure_rows(self, n: int | None, progress: Progress, *, new_round: bool = False, on_page: bool = False) -> str:
        """Go on with an unfinished round, or else draw `n` more rows. Return a sentence that says which.

        The page also opens on a finished round, so that the same command given twice draws no second round.
        """
        role = self.labeller.role
        if n and role == "label" and self._logs and last_period_is_due(self._logs):
            return self.draw(n, progress)  # rows that are left from an earlier period do not hold up a new one
        if new_round:
            if n is None or role != "label":
                raise InputError("--new-round needs --n, and goes with neither --second nor --adjudicate.")
            return self.draw(n, progress)
        rows = self.workload()
        if rows and role == "second" and not self.labeller.by:
            return f"{self.amount(rows)} can be labelled a second time."
        if pending := [row for row in rows if row.pending]:
            return f"Going on with what is already drawn: {self.amount(pending)} to go."
        if on_page and rows and (n is None or role != "label" or self._repeats_the_last_round(n)):
            return "No drawn row waits, so the page lists your labels. To draw more rows, add --new-round and --n."
        if role == "adjudicate":
            raise InputError("No row is in dispute. Label with `--n` first, then `--second`, then `--adjudicate`.")
        if role == "second":
            raise InputError(
                "No drawn row waits for this labeller. Draw rows with `--n`, and name another with `--by`."
            )
        if n is None:
            raise InputError("No drawn row waits for a label. Say how many to draw, such as `--n 100`.")
        return self.draw(n, progress)

    def progress(self, labeller: Labeller) -> str:
        counted = count(self.ledgers, self.workload(labeller))
        if labeller.role == "adjudicate":
            return f"{counted.done:,} of {plural(counted.total, f'disputed {counted.noun}')} settled."
        whose = f" by {labeller.by}" if labeller.role == "second" else ""
        return f"{counted.done:,} of {plural(counted.total, f'drawn {counted.noun}')} labelled{whose}."

    def instructions(self) -> list[str]:
        """Say how to fill in a sheet, for each rubric."""
        lines = []
        for name, ledger in {ledger.rubric.name: ledger for ledger in self.ledgers}.items():
            lines.append(f"Labels under '{name}': {allowed_labels(ledger.rubric)}.")
            lines += [when_to_stop(ledger)] if ledger.stops_early else []
        return lines

    def page_session(self) -> LabellingSession:
        return LabellingSession(self.ledgers, self._stated, self.assign_role)

    def write_sheets(self, sheets: Mapping[Path, Labeller]) -> dict[Path, str | None]:
        """Share the pending rows among these sheets, and return the `amount` of each that got any."""
        shares = dict(zip(sheets, split_workload(self.ledgers, list(sheets.values())), strict=True))
        for path, rows in shares.items():
            if rows:
                write_sheet(path, self.inputs.record, rows, sheets[path])
        return {path: self.amount(rows) if rows else None for path, rows in shares.items()}

    def import_sheet(self, sheet: Path) -> LabelsAdded:
        """Import a sheet under every rubric that it asks about, even if this command names only one."""
        ledgers = [task.human.ledger for task in select_tasks(self.inputs.tasks, corpus=self.tasks[0].corpus.name)]
        return SheetImport(FilledSheet.read(sheet, self.inputs.record), ledgers, self._stated).save(self.assign_role)

    def keep_labels_of(self, wording: str) -> int:
        """Record that an earlier wording asked the same question as the present one. Return how many labels it has."""
        rubrics = {task.rubric.name for task in self.tasks}
        ledgers = [task.human.ledger for task in self.inputs.tasks if task.rubric.name in rubrics]
        ledgers = [ledger for ledger in ledgers if wording in ledger.under_other_wordings()]
        if not ledgers:
            raise InputError(
                f"--same-question: no unused label has the wording '{wording}'. Copy it from the run's notice."
            )
        labels = {annotation for ledger in ledgers for annotation in finished(ledger.under_other_wordings()[wording])}
        question = ledgers[0].question
        self.inputs.record.add([Rewording(rubric=question.rubric, wordings=(wording, question.wording))])
        return len(labels)

    @property
    def _logs(self) -> list[LogLedger]:
        return [ledger for ledger in self.ledgers if isinstance(ledger, LogLedger)]

    def _repeats_the_last_round(self, n: int) -> bool:
        """Tell whether the last round was of this size, and the corpus has gained no row since."""
        is_same_size = all(ledger.draws and ledger.draws[-1].n == n for ledger in self.ledgers)
        return is_same_size and (bool(self._logs) or not any(map(has_new_rows, self.ledgers)))

    def draw(self, n: int, progress: Progress) -> str:
        """One draw serves every rubric. The votes under the rubric that is listed first stratify it."""
        task = self.tasks[0]

        @cache
        def votes() -> Ratings:
            return Ratings.of(_before_any_draw(self._judged(task, progress)), task.rubric)

        seed = self.inputs.config.seed
        if self._logs:
            draws = draw_periods(self._logs, _before_any_draw(self._judged(task, progress)), self.labeller, n, seed)
        else:
            draws = draw_rows(self.ledgers, _before_any_draw(task), votes, self.labeller, n, seed)
        self.inputs.record.add(draws)
        self.ledgers = [replace(ledger) for ledger in self.ledgers]  # a copy sees the new draw
        names = {draw.name for draw in draws}
        rows = [row for row in self.workload() if any(question.drawn.draw in names for question in row.questions)]
        periods = ", ".join(dict.fromkeys(draw.period for draw in draws if draw.period))
        return f"Drew {self.amount(rows)} for {periods or f'round {max(draw.round for draw in draws)}'}."

    def _judged(self, task: Task, progress: Progress) -> Task:
        if self.project.is_frozen:  # a run has its votes, so no judge need be loaded or paid
            [stored] = [one for one in read_run(self.project.folder).tasks if one.key == task.key]
            has_failed = any(judgement.labels.has(Reason.FAILED) for judgement in stored.judgements.values())
            if stored.corpus.ids == task.corpus.ids and not has_failed:
                return replace(task, judgements=stored.judgements)
        try:
            with open_store(self.project.store) as store:
                judged = judge_tasks(self.project, self.inputs, store, CallOptions(progress=progress))
        except NoJudgeReady:  # every judge waits for these very labels, so the draw is a plain random one
            return task
        [task] = [one for one in judged.tasks if one.key == task.key]
        for judge, judgement in task.judgements.items():
            if judgement.labels.has(Reason.FAILED):
                raise PipelineError(
                    f"The draw needs every judge's votes, and '{judge}' did not finish. {judged.facts[judge].problem}"
                )
        return task


def _before_any_draw(task: Task) -> LabelTable:
    """Return a task's labels without those in the record, which must not influence a draw's strata."""
    return replace(task.table, human_labels=task.human.ledger.in_columns)


@contextmanager
def open_labelling(
    project: Project,
    corpus: str | None,
    labeller: Labeller,
    rubric: str | None = None,
    sheet: Path | None = None,
    keep_roles: bool = True,
) -> Iterator[Labelling]:
    """Freeze the project for as long as the block lasts. `sheet` is a filled sheet that the caller will import."""
    project = project.with_config(limit=None)  # rows are drawn from the whole corpus, whatever a trial run judges
    with scratch_folder() as folder:
        inputs = prepare_inputs(project, folder, named_sheet=sheet)
        if corpus is None:
            names = [settings.name for settings in project.config.corpora if not settings.calibration]
            if len(names) > 1:
                raise InputError(f"Say which corpus to label with --corpus. Choose from: {', '.join(names)}.")
            [corpus] = names
        tasks = select_tasks(inputs.tasks, rubric=rubric, corpus=corpus)
        if not tasks[0].corpus.has_responses:
            raise InputError(f"Corpus '{corpus}' has no responses to show. Name their column with `columns.response`.")
        yield Labelling(project, inputs, tasks, labeller, keep_roles)


# From Python


def draw(
    config: ConfigLike | Run,
    n: int | None = None,
    *,
    corpus: str | None = None,
    rubric: str | None = None,
    by: str = "",
    role: Role = "label",
    new_round: bool = False,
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
    with open_labelling(_open(config, cache), corpus, stated, rubric, keep_roles=bool(stated.by)) as labelling:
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
        labelling = stack.enter_context(open_labelling(_open(config, cache), corpus, stated, rubric))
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
