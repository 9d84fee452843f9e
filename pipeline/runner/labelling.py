"""A labeller's work on a project: drawing rows from a corpus or for its gate, and handing them out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from pipeline.analysis.estimate import SUGGESTED_LABELS
from pipeline.analysis.ratings import Ratings
from pipeline.calls.store import open_store
from pipeline.core.labels import LabelTable, Reason
from pipeline.core.progress import Progress
from pipeline.core.text import plural
from pipeline.errors import InputError, PipelineError
from pipeline.human.draw import draw_rows, has_new_rows
from pipeline.human.gate import Release, cases_of, draw_cases, gate_ledgers
from pipeline.human.ledger import finished
from pipeline.human.page import LabellingSession
from pipeline.human.periods import LogLedger, draw_periods, last_period_is_due
from pipeline.human.record import Labeller, Rewording
from pipeline.human.sheets import FilledSheet, LabelsAdded, SheetImport, write_sheet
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
from pipeline.runner.analysing import baseline_task
from pipeline.runner.baseline import open_baselines
from pipeline.runner.config import Config
from pipeline.runner.directory import scratch_folder
from pipeline.runner.finished import read_run
from pipeline.runner.judging import CallOptions, NoJudgeReady, judge_tasks
from pipeline.runner.project import Project
from pipeline.runner.tasks import Inputs, Task, TaskKey, prepare_inputs, select_tasks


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
        def judged() -> LabelTable:
            return _before_any_draw(*self._judged([task], progress))

        seed = self.inputs.config.seed
        if self._logs:
            draws = draw_periods(self._logs, judged(), self.labeller, n, seed)
        else:
            votes = cache(lambda: Ratings.of(judged(), task.rubric))
            draws = draw_rows(self.ledgers, _before_any_draw(task), votes, self.labeller, n, seed)
        self.inputs.record.add(draws)
        self.ledgers = [replace(ledger) for ledger in self.ledgers]  # a copy sees the new draw
        names = {draw.name for draw in draws}
        rows = [row for row in self.workload() if any(question.drawn.draw in names for question in row.questions)]
        periods = ", ".join(dict.fromkeys(draw.period for draw in draws if draw.period))
        return f"Drew {self.amount(rows)} for {periods or f'round {max(draw.round for draw in draws)}'}."

    def _judged(self, tasks: Sequence[Task], progress: Progress) -> list[Task]:
        """Return these tasks with the judges' votes."""
        if self.project.is_frozen:  # a run has its votes, so no judge need be loaded or paid
            stored = {one.key: one for one in read_run(self.project.folder).tasks}
            if all(stored[one.key].corpus.ids == one.corpus.ids and not _unfinished(stored[one.key]) for one in tasks):
                return [replace(task, judgements=stored[task.key].judgements) for task in tasks]
        try:
            with open_store(self.project.store) as store:
                judged = judge_tasks(self.project, self.inputs, store, CallOptions(progress=progress))
        except NoJudgeReady:  # every judge waits for these very labels, so the draw is a plain random one
            return list(tasks)
        by_key = {one.key: one for one in judged.tasks}
        for task in tasks:
            if judge := _unfinished(by_key[task.key]):
                raise PipelineError(
                    f"The draw needs every judge's votes, and '{judge}' did not finish. {judged.facts[judge].problem}"
                )
        return [by_key[task.key] for task in tasks]


class GateLabelling(Labelling):
    """The work that decides a gate: the responses that differ between a corpus and its baseline, old and new together.

    `baselines` has the counterpart of each task.
    """

    def __init__(self, labelling: Labelling, baselines: Mapping[TaskKey, Task]) -> None:
        tasks = [task for task in labelling.tasks if task.key in baselines]
        super().__init__(labelling.project, labelling.inputs, tasks, labelling._stated, labelling._keep_roles)
        self._baselines = [baselines[task.key] for task in tasks]
        self._read_ledgers()

    def ensure_rows(self, n: int | None, progress: Progress, *, new_round: bool = False, on_page: bool = False) -> str:
        """Draw the changed rows that no draw has had, and with `n` more of the others once the drawn ones are done."""
        if self.labeller.role != "label":
            return super().ensure_rows(n, progress, new_round=new_round, on_page=on_page)
        all_cases = [cases_of(*pair) for pair in self._pairs]
        if not any(len(cases.keys) for cases in all_cases):
            raise InputError("No response changed from the baseline, so the gate needs no label.")
        rows = self.workload()
        has_unlabelled_cases = not all(cases.is_settled.all() for cases in all_cases)
        has_pending_rows = any(row.pending for row in rows)
        wants_more = n and has_unlabelled_cases and (new_round or not has_pending_rows)
        if wants_more or any(cases.undrawn.any() for cases in all_cases):
            return self.draw(n or SUGGESTED_LABELS, progress)
        can_be_reviewed = rows and on_page
        if not (has_unlabelled_cases or has_pending_rows or can_be_reviewed):
            raise InputError("Every response that changed has a label. Run the gate again.")
        return super().ensure_rows(None, progress, on_page=on_page)

    def draw(self, n: int, progress: Progress) -> str:
        config, in_this_run = self.inputs.config, [task for task in self._baselines if task in self.inputs.tasks]
        assert config.gate
        unjudged = [*self.tasks, *in_this_run]
        judged = dict(zip(unjudged, self._judged(unjudged, progress), strict=True))
        for task, baseline in zip(self.tasks, self._baselines, strict=True):
            metric = config.gate.compared(task.rubric.name, task.metrics)[0]
            draw = draw_cases(judged[task].release, judged.get(baseline, baseline).release, metric, n, config.seed)
            self.inputs.record.add([draw] if draw else [])
        self._read_ledgers()
        return f"Drew {self.amount([row for row in self.workload() if row.pending])} whose responses changed."

    @property
    def _pairs(self) -> list[tuple[Release, Release]]:
        return [(task.release, baseline.release) for task, baseline in zip(self.tasks, self._baselines, strict=True)]

    def _read_ledgers(self) -> None:
        self.ledgers = [ledger for pair in self._pairs for ledger in gate_ledgers(*pair)]


def _unfinished(task: Task) -> str | None:
    """Name a judge that lacks replies."""
    return next((judge for judge, done in task.judgements.items() if done.labels.has(Reason.FAILED)), None)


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
    for_gate: bool = False,
) -> Iterator[Labelling]:
    """Freeze the project for as long as the block lasts. `sheet` is a filled sheet that the caller will import."""
    project = project.with_config(limit=None)  # rows are drawn from the whole corpus, whatever a trial run judges
    gate = project.config.gate
    if for_gate and gate is None:
        raise InputError("--gate: the config has no `gate:`. Add one, or leave the option out.")
    with scratch_folder() as folder:
        inputs = prepare_inputs(project, folder, named_sheet=sheet)
        tasks = select_tasks(inputs.tasks, rubric=rubric, corpus=corpus or _only_corpus(project.config, for_gate))
        if not tasks[0].corpus.has_responses:
            raise InputError(
                f"Corpus '{tasks[0].corpus.name}' has no responses to show. Name their column with `columns.response`."
            )
        labelling = Labelling(project, inputs, tasks, labeller, keep_roles)
        if not (for_gate and gate):
            yield labelling
            return
        with open_baselines(inputs.config, inputs.tasks, project.folder) as earlier:
            baselines = {
                task.key: baseline
                for task in tasks
                if (baseline := baseline_task(task, inputs.tasks, gate, earlier))
                and (task.release.has_texts and baseline.release.has_texts)
            }
            # Without rows to compare with, it is the corpus's own labels that decide the gate.
            yield GateLabelling(labelling, baselines) if baselines else labelling


def _only_corpus(config: Config, for_gate: bool) -> str:
    names = [settings.name for settings in config.corpora if not settings.calibration]
    if for_gate and config.gated_corpora:
        names = config.gated_corpora
    if len(names) > 1:
        raise InputError(f"Say which corpus to label with --corpus. Choose from: {', '.join(names)}.")
    return names[0]
