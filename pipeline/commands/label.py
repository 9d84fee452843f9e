"""`label`: draw rows for people, and hand them out as a page or a sheet."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.calls.store import open_store
from pipeline.core.labels import Reason
from pipeline.core.progress import Progress
from pipeline.core.row import Row
from pipeline.core.text import plural, relative_if_possible
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError, PipelineError, require_known
from pipeline.human.draw import draw_rows, has_new_rows
from pipeline.human.ledger import Ledger
from pipeline.human.page import LabellingSession
from pipeline.human.record import Labeller, Rewording
from pipeline.human.sheets import TakenIn, take_in, write_sheet
from pipeline.human.workload import Reading, split_workload, with_kept_part, workload
from pipeline.runner.directory import scratch_folder
from pipeline.runner.judging import CallOptions, NoJudgeReady, judge_tasks
from pipeline.runner.project import Project
from pipeline.runner.tasks import Inputs, Task, corpora_of, prepare_inputs, select_tasks


@dataclass
class CorpusLabelling:
    """One turn at labelling one corpus, under one or all of its rubrics."""

    project: Project
    inputs: Inputs
    tasks: list[Task]  # of one corpus
    ledgers: list[Ledger]
    stated: Labeller  # as the command's flags have it
    keep_parts: bool  # whether a second labeller or adjudicator stays one without saying so

    @property
    def corpus(self) -> str:
        return self.tasks[0].corpus.name

    @property
    def labeller(self) -> Labeller:
        return self.with_part(self.stated)

    def with_part(self, who: Labeller) -> Labeller:
        return with_kept_part(self.ledgers, who) if self.keep_parts else who

    def workload(self, who: Labeller | None = None) -> list[Reading]:
        return workload(self.ledgers, who or self.labeller)

    def ensure_rows(self, n: int | None, progress: Progress, *, new_round: bool = False, on_page: bool = False) -> str:
        """Go on with an unfinished round, or else draw `n` more rows. Return a sentence that says which.

        The page also opens with nothing to do, to look back. So the same command given twice draws no second round.
        """
        if new_round:
            if n is None or self.labeller.task != "label":
                raise InputError("--new-round needs --n, and goes with neither --second nor --adjudicate.")
            return self._draw(n, progress)
        readings = self.workload()
        if readings and self.labeller.task == "second" and not self.labeller.by:
            return f"{plural(len(readings), 'drawn row')} can be labelled a second time."
        if waiting := sum(reading.waits for reading in readings):
            return f"Going on with the rows that are already drawn: {waiting:,} to go."
        if on_page and readings and (n is None or self._would_repeat_the_last_round(n)):
            return "No drawn row waits, so the page lists your labels. To draw more rows, add --new-round and --n."
        if self.labeller.task == "adjudicate":
            raise InputError("No row is in dispute. Label with `--n` first, then `--second`, then `--adjudicate`.")
        if self.labeller.task == "second":
            raise InputError(
                "No drawn row waits for this labeller. Draw rows with `--n`, and name another with `--by`."
            )
        if n is None:
            raise InputError("No drawn row waits for a label. Say how many to draw, such as `--n 100`.")
        return self._draw(n, progress)

    def page_session(self) -> LabellingSession:
        return LabellingSession(self.ledgers, self._drawn_rows(), self.stated, self.keep_parts)

    def hand_out(self, sheets: Mapping[Path, Labeller]) -> dict[Path, int]:
        """Share the waiting rows among these people's sheets, and return how many each got. None is written empty."""
        record, rows, counts = self.inputs.record, self._drawn_rows(), {}
        shares = split_workload(self.ledgers, list(sheets.values()))
        for (path, who), share in zip(sheets.items(), shares, strict=True):
            if share:
                record.add([write_sheet(path, relative_if_possible(path, record.places[0]), share, rows, who)])
            counts[path] = len(share)
        return counts

    def take_in(self, path: Path) -> TakenIn:
        """A sheet is read under every rubric that it asks about, whichever this session is for."""
        ledgers = [task.human.ledger for task in self.inputs.tasks if task.corpus.name == self.corpus]
        return take_in(path, self.inputs.record, ledgers, self.stated, self.with_part)

    def keep_labels_of(self, wording: str) -> int:
        """Record that an earlier wording asked the same question as the present one. Return how many labels it has."""
        rubrics = {task.rubric.name for task in self.tasks}
        ledgers = [task.human.ledger for task in self.inputs.tasks if task.rubric.name in rubrics]
        ledgers = [ledger for ledger in ledgers if wording in ledger.under_other_wordings()]
        if not ledgers:
            raise InputError(
                f"--same-question: no unused label has the wording '{wording}'. Copy it from the run's notice."
            )
        labels = {
            answer for ledger in ledgers for answer in ledger.under_other_wordings()[wording] if answer.is_decided
        }
        self.inputs.record.add([Rewording(rubric=ledgers[0].rubric.name, wordings=(wording, ledgers[0].wording))])
        return len(labels)

    def _would_repeat_the_last_round(self, n: int) -> bool:
        """Tell whether the last round was of this size, and the corpus has gained no row since."""
        if self.labeller.task != "label":
            return True
        return all(ledger.draws and ledger.draws[-1].n == n and not has_new_rows(ledger) for ledger in self.ledgers)

    def _draw(self, n: int, progress: Progress) -> str:
        table = replace(self.tasks[0].table, human_labels=self.ledgers[0].in_columns)
        draws = draw_rows(self.ledgers, table, lambda: self._votes(progress), self.labeller, n, self.inputs.config.seed)
        self.inputs.record.add(draws)
        self.ledgers = [replace(ledger) for ledger in self.ledgers]  # a fresh one sees the new draw
        rows = {row.id for draw in draws for row in draw.drawn}
        return f"Drew {plural(len(rows), 'row')} for round {max(draw.round for draw in draws)}."

    def _votes(self, progress: Progress) -> Ratings:
        """The first rubric's votes sort the rows into strata for all of them."""
        task = self.tasks[0]
        # Judges that wait for these very labels have no votes yet, and the draw is then a plain random one.
        with suppress(NoJudgeReady), open_store(self.project.store) as store:
            judged = judge_tasks(self.project, self.inputs, store, CallOptions(progress=progress))
            task = {one.key: one for one in judged.tasks}[task.key]
        for judge, judgement in task.judgements.items():
            if judgement.labels.has(Reason.FAILED):
                raise PipelineError(
                    f"The draw needs every judge's votes, and '{judge}' did not finish. {judged.facts[judge].problem}"
                )
        table = replace(task.table, human_labels=self.ledgers[0].in_columns)
        return Ratings.of(table, task.rubric)

    def _drawn_rows(self) -> dict[int, Row]:
        """Read the drawn rows, each with the inputs of every rubric."""
        wanted = np.logical_or.reduce([ledger.is_drawn for ledger in self.ledgers])
        rows: dict[int, Row] = {}
        for task in self.tasks:
            for position, row in task.corpus.rows(wanted):
                rows[position] = row._replace(inputs={**row.inputs, **rows.get(position, row).inputs})
        return rows


@contextmanager
def open_labelling(
    project: Project,
    corpus_name: str | None,
    labeller: Labeller,
    rubric_name: str | None = None,
    sheet: Path | None = None,
    keep_parts: bool = True,
) -> Iterator[CorpusLabelling]:
    # Labels are drawn from the whole corpus, whatever a trial run would be limited to.
    project = project.with_config(limit=None)
    with scratch_folder() as folder:
        inputs = prepare_inputs(project, folder, named_sheet=sheet)
        tasks = select_tasks(inputs.tasks, rubric=rubric_name)
        tasks = select_tasks(tasks, corpus=_choose_corpus(corpora_of(tasks), corpus_name))
        yield CorpusLabelling(project, inputs, tasks, [task.human.ledger for task in tasks], labeller, keep_parts)


def _choose_corpus(corpora: Mapping[str, Corpus], name: str | None) -> str:
    if name is None:
        with_own_labels = [corpus.name for corpus in corpora.values() if not corpus.settings.calibration]
        if len(with_own_labels) > 1:
            raise InputError(f"Say which corpus to label with --corpus. Choose from: {', '.join(with_own_labels)}.")
        name = with_own_labels[0]
    require_known(name, corpora, "corpus", "--corpus")
    if not corpora[name].has_responses:
        raise InputError(f"Corpus '{name}' has no responses to show. Name their column with `columns.response`.")
    return name
