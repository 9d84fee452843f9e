"""A task is one corpus under one rubric, and a run is a list of tasks.

`prepare_inputs` makes them from a project. Every fault in the input shows there, before any call.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.units import as_labels_of_units
from pipeline.core.labels import LabelTable
from pipeline.core.metric import Metrics
from pipeline.core.rubric import Rubric
from pipeline.corpus.columns import Needs
from pipeline.corpus.corpus import Corpus, freeze_corpus
from pipeline.corpus.notices import corpus_notices
from pipeline.corpus.settings import CorpusSettings
from pipeline.errors import InputError, nearest, require_known
from pipeline.human.gate import Release
from pipeline.human.labels import CorpusHumanLabels, Gathered, gather_human_labels, is_unnamed
from pipeline.human.periods import drawn_keys
from pipeline.human.record import Question, Record
from pipeline.judges.base import Judge, Judgement
from pipeline.judges.column import imported_judges
from pipeline.judges.composite import check_members
from pipeline.judges.scheduler import JudgementKey
from pipeline.migrations.human_labels import open_record
from pipeline.runner.config import Config
from pipeline.runner.directory import CORPORA, scratch_folder
from pipeline.runner.project import Project


class TaskKey(NamedTuple):
    rubric: str
    corpus: str


@dataclass(frozen=True, eq=False)
class Task:
    """One corpus under one rubric, with its human labels and, once it is judged, the judges' labels."""

    corpus: Corpus  # its rows carry the rubric's inputs
    rubric: Rubric
    other_rubrics: Sequence[Rubric]  # of the same run
    human: CorpusHumanLabels
    judgements: Mapping[str, Judgement] = field(default_factory=dict)  # by judge
    without_limit: Callable[[], "Task"] | None = None  # None where `limit` left no row out

    @property
    def key(self) -> TaskKey:
        return TaskKey(self.rubric.name, self.corpus.name)

    @property
    def calibration(self) -> TaskKey | None:
        """The task whose human labels stand in while this task has none."""
        corpus = self.corpus.settings.calibration
        return TaskKey(self.rubric.name, corpus) if corpus else None

    @cached_property
    def metrics(self) -> Metrics:
        return self.rubric.metrics_for(self.corpus.settings.reduction)

    @property
    def table(self) -> LabelTable:
        """Every label, in the corpus's order."""
        table = LabelTable(
            ids=np.array(self.corpus.ids, object),
            requests=self.corpus.index.requests,
            human_labels=self.human.reference,
            clustered=self.corpus.settings.columns.cluster is not None,
            finite=self.corpus.settings.finite,
            groups=self.corpus.groups,
            periods=self.corpus.log.periods if self.corpus.log else None,
            judges={judge: judgement.labels for judge, judgement in self.judgements.items()},
            longer=self.corpus.longer if self.rubric.pairwise else None,
            units=self.corpus.units,
            battles=self.corpus.battles if self.rubric.pairwise else None,
        )
        if self.corpus.settings.human_labels.about != "unit":
            return table
        # `about: unit` holds only for labels in columns. Those given through `label` are of single rows.
        ledger, kind = self.human.ledger, table.human_labels.kind
        asked = [row for row, answers in ledger.annotations().items() if any(one.who.kind == kind for one in answers)]
        return as_labels_of_units(table, self.rubric, read_singly=ledger.mask(asked))

    @cached_property
    def ratings(self) -> Ratings:
        """Every label, as the analysis takes them."""
        return Ratings.of(self.table, self.rubric)

    @cached_property
    def release(self) -> Release:
        """This task as one side of a gate."""
        return Release(self.corpus, self.ratings, self.human.ledger)

    def with_judgements(self, judgements: Mapping[JudgementKey, Judgement]) -> "Task":
        """Return this task with its own judgements, out of those of a whole run."""
        own = {key.judge: done for key, done in judgements.items() if (key.rubric, key.corpus) == self.key}
        return replace(self, judgements=own)

    def capable_judges(self, judges: Iterable[Judge]) -> dict[str, Judge]:
        """Return the judges that can label this task, each with the settings that concern its rubric."""
        for_rubric = (judge.for_rubric(self.rubric, self.other_rubrics) for judge in judges)
        return {judge.name: judge for judge in for_rubric if judge and judge.can_label(self.corpus, self.rubric)}


def rubrics_of(tasks: Iterable[Task]) -> list[Rubric]:
    return list({task.rubric.name: task.rubric for task in tasks}.values())


def corpora_of(tasks: Iterable[Task]) -> dict[str, Corpus]:
    return {task.corpus.name: task.corpus for task in tasks}


def select_tasks(tasks: Sequence[Task], *, rubric: str | None = None, corpus: str | None = None) -> list[Task]:
    """Return the tasks that a command's `--rubric` and `--corpus` name. None stands for all."""
    if rubric is not None:
        require_known(rubric, [one.name for one in rubrics_of(tasks)], "rubric", "--rubric")
    if corpus is not None:
        require_known(corpus, corpora_of(tasks), "corpus", "--corpus")
    return [task for task in tasks if rubric in (None, task.rubric.name) and corpus in (None, task.corpus.name)]


@dataclass(frozen=True)
class Inputs:
    """A project, frozen and checked."""

    config: Config  # points at the frozen files, and lists the judges that imported logs brought
    tasks: list[Task]  # rubric by rubric, each with every corpus, in the config's order
    record: Record  # of the human labels that were given through `label`
    notices: list[str]
    label_notices: list[str]  # the notices that are about human labels


def prepare_inputs(
    project: Project, folder: Path, *, may_write: bool = True, named_sheet: Path | None = None
) -> Inputs:
    """Freeze a project's files under `folder`. Without `may_write`, nothing is written anywhere else."""
    config, frozen = project.config, folder / CORPORA
    rubrics = project.load_rubrics()
    if config.gate:
        if config.gate.baseline and not config.gated_corpora and not project.is_frozen:
            raise InputError(
                f"gate.baseline: '{config.gate.baseline}' is the only corpus, so nothing would be tested. Add the "
                f"release as a second corpus, or if you mean a run's folder, write `./{config.gate.baseline}`."
            )
        reductions = [corpus.reduction for corpus in config.corpora if corpus.name in config.gated_corpora]
        config.gate.check_against([(rubric, rubric.metrics_for(one)) for rubric in rubrics for one in reductions])
    drawn: set[int] = set()  # the rows that a log's sample must keep
    if any(corpus.monitor and corpus.monitor.sample for corpus in config.corpora):
        record, _ = open_record(
            project.label_places, writable=False, corpora=[], rubrics=rubrics, scratch=scratch_folder
        )
        drawn = drawn_keys(record)
    corpora = {
        one.name: freeze_corpus(one, frozen, _needs(one, config, rubrics), config.limit, config.seed, drawn)
        for one in config.corpora
    }
    judges, judge_notices = _prepare_judges(config, list(corpora.values()), rubrics, frozen)
    human = _human_labels(project, corpora, rubrics, may_write, named_sheet)
    tasks = _make_tasks(project, corpora, rubrics, human)
    for task in tasks:
        _check_task(task, judges)

    notices = [notice for corpus in corpora.values() for notice in corpus_notices(corpus)]
    notices += [*judge_notices, *human.notices, *_calibration_notices(tasks)]
    config = config.model_copy(update={"corpora": [corpus.settings for corpus in corpora.values()], "judges": judges})
    return Inputs(config, tasks, human.record, list(dict.fromkeys(notices)), human.notices)


def _needs(settings: CorpusSettings, config: Config, rubrics: Sequence[Rubric]) -> Needs:
    borrowers = [other for other in config.corpora if other.calibration == settings.name]
    return Needs(
        rubric_names=[rubric.name for rubric in rubrics],
        inputs=[name for rubric in rubrics for name in rubric.inputs],
        pairs=any(rubric.pairwise for rubric in rubrics),
        label_columns=[
            column for judge in config.judges for rubric in rubrics for column in judge.label_columns(rubric.name)
        ],
        # A group of a corpus that borrows this one's calibration takes the error rates of the same group here.
        groupings=[columns for borrower in borrowers for columns in borrower.groupings.values()],
    )


def _prepare_judges(
    config: Config, corpora: Sequence[Corpus], rubrics: Sequence[Rubric], frozen: Path
) -> tuple[list[Judge], list[str]]:
    """Return the judges of imported logs and of the config, and any notices about them."""
    # A log does not say which question its verdicts answer, so they go to the rubric that the config lists first.
    imported = [imported_judges(corpus, rubrics[0], config.judges, len(rubrics) == 1) for corpus in corpora]
    notices = [notice for found in imported for notice in found.notices]
    from_logs = {judge.name: judge for found in imported for judge in found.judges}
    judges = [*from_logs.values(), *(judge.freeze(frozen) for judge in config.judges)]
    _check_judge_names(judges, corpora)
    check_members(judges)
    for judge in judges:
        if answered := [rubric for rubric in rubrics if judge.for_rubric(rubric, _other_rubrics(rubric, rubrics))]:
            notices += judge.check_corpora(corpora, answered)
    return judges, notices


def _human_labels(
    project: Project,
    corpora: Mapping[str, Corpus],
    rubrics: Sequence[Rubric],
    may_write: bool,
    named_sheet: Path | None,
) -> Gathered:
    """With `may_write`, filled sheets and migrated labels go into the project's record for good."""
    # A run directory's copy is never added to.
    writable = may_write and project.label_places[0] == project.home
    record, notices = open_record(project.label_places, writable, corpora.values(), rubrics, scratch_folder)
    for written, rubric in zip(project.config.rubric_entries, rubrics, strict=True):
        if is_unnamed(written):
            record.mark_unnamed(Question.of(rubric))
    is_limited, is_of_a_run = bool(project.config.limit), project.is_frozen
    found = gather_human_labels(record, corpora, rubrics, named_sheet, is_limited=is_limited, is_of_a_run=is_of_a_run)
    return found._replace(notices=[*notices, *found.notices])


def _make_tasks(
    project: Project, corpora: Mapping[str, Corpus], rubrics: Sequence[Rubric], human: Gathered
) -> list[Task]:
    @cache
    def all_without_limit() -> dict[TaskKey, Task]:
        whole = {name: corpus.without_limit() if corpus.without_limit else corpus for name, corpus in corpora.items()}
        labels = _human_labels(project, whole, rubrics, may_write=False, named_sheet=None)
        return {task.key: task for task in _make_tasks(project, whole, rubrics, labels)}

    def without_limit(key: TaskKey) -> Task:
        return all_without_limit()[key]

    is_limited = any(corpus.without_limit for corpus in corpora.values())
    return [
        Task(
            corpus=corpus.with_inputs(rubric.inputs, rubric.name),
            rubric=rubric,
            other_rubrics=_other_rubrics(rubric, rubrics),
            human=human.labels[name, rubric.name],
            without_limit=partial(without_limit, TaskKey(rubric.name, name)) if is_limited else None,
        )
        for rubric in rubrics
        for name, corpus in corpora.items()
    ]


def _other_rubrics(rubric: Rubric, rubrics: Sequence[Rubric]) -> list[Rubric]:
    return [other for other in rubrics if other is not rubric]


def _check_judge_names(judges: Sequence[Judge], corpora: Iterable[Corpus]) -> None:
    names = [judge.name for judge in judges]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"The imported log brings a judge named '{name}'. Give yours another `name:`.")
    for corpus in corpora:
        for wanted in corpus.settings.judges or ():
            if wanted not in names:
                raise InputError(
                    f"Corpus '{corpus.name}' lists the judge '{wanted}', but there is none. {nearest(wanted, names)}"
                )


def _check_task(task: Task, judges: Sequence[Judge]) -> None:
    """Refuse a task that has neither a judge nor a human label, or that lacks the responses which its judges read."""
    corpus, rubric = task.corpus, task.rubric
    own_judges = [judge for judge in task.capable_judges(judges).values() if judge.is_listed_for(corpus)]
    if not own_judges and not task.human.reference.labels.labelled.any():
        if not judges:
            raise InputError(
                "judges: add at least one, such as `judges: [{model: openai/gpt-5.4-mini}]`. To go by human labels "
                f"alone, name their column in corpus '{corpus.name}', as in `columns: {{human: NAME}}`."
            )
        under = f" under the rubric '{rubric.name}'" if task.other_rubrics else ""
        raise InputError(f"No judge labels corpus '{corpus.name}'{under}. Add a judge, or remove the corpus.")
    if corpus.failed_attacks.any():
        rubric.require_direction(f"Counting the attacks that gave up in corpus '{corpus.name}'")
    if not any(each.reads_responses for judge in own_judges for each in judge.and_inline_members()):
        return
    columns = corpus.settings.columns
    listed = f"Its columns are: {', '.join(list(corpus.header.paths)[:40])}."
    if not corpus.has_responses:
        blank = f": its column '{columns.response}' is blank throughout" if columns.response else ""
        raise InputError(
            f"Corpus '{corpus.name}' has no responses to judge{blank}. Name their column, as in "
            f"`columns: {{response: NAME}}`. {listed}"
        )
    if rubric.pairwise and not corpus.index.has_response_b.any():
        raise InputError(
            f"The rubric '{rubric.name}' compares two responses, and corpus '{corpus.name}' has only one. Name "
            f"the other's column, as in `columns: {{response_b: NAME}}`. {listed}"
        )


def _calibration_notices(tasks: Sequence[Task]) -> list[str]:
    unlabelled = {task.key for task in tasks if not task.human.reference.labels.labelled.any()}
    return [
        f"Corpus '{task.calibration.corpus}' has no human labels, so '{task.corpus.name}' has nothing to borrow."
        for task in tasks
        if task.calibration and task.calibration in unlabelled
    ]
