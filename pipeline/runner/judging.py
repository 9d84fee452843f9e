"""Putting each task to its judges."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from pipeline.analysis.corpus import screened_ratings
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import decide, screen_all
from pipeline.analysis.settings import Rules
from pipeline.analysis.units import with_skipped_rows
from pipeline.calls.session import LiveSession, Session
from pipeline.calls.spend import Usage, add_cost
from pipeline.calls.store import Store
from pipeline.core.arrays import Mask
from pipeline.core.labels import Reason
from pipeline.core.manifest import ColumnFacts, JudgeFacts
from pipeline.core.progress import Progress, Silent
from pipeline.errors import InputError, require_known
from pipeline.judges.base import Judge, Judgement, JudgeTask
from pipeline.judges.scheduler import Assignment, JudgementKey, run_judges
from pipeline.judges.training import TrainingLabels, tuning_half
from pipeline.runner.config import Config
from pipeline.runner.project import Keys, Project
from pipeline.runner.tasks import Inputs, Task, TaskKey, corpora_of
from pipeline.tuning.history import VersionCounts, count_versions

FINALISTS = 2  # under `screen_first`, how many passing judges go on to label every row

Judgements = dict[JudgementKey, Judgement]


class NoJudgeReady(InputError):
    """Every judge of a task is skipped, as when they all need human labels to learn from."""


@dataclass(frozen=True)
class CallOptions:
    """How one run of a config makes its calls."""

    offline: bool = False
    refresh: Collection[str] = ()  # the corpora to ask about again
    progress: Progress = field(default_factory=Silent)
    retry: Collection[Reason] = ()  # ask again about the rows whose stored reply gave one of these instead of a label


@dataclass(frozen=True)
class Judged:
    """A run whose tasks have their judgements."""

    config: Config  # its judges are pinned to the versions that were used
    tasks: list[Task]
    facts: dict[str, JudgeFacts]  # by judge
    versions: dict[str, VersionCounts]  # by corpus
    notices: list[str]  # about the inputs and about the judging


def judge_tasks(project: Project, inputs: Inputs, store: Store, options: CallOptions) -> Judged:
    """Have every task labelled. The judgements read replies from `store`, so keep it open while they are in use."""
    config, say = inputs.config, options.progress.say
    for notice in inputs.notices:
        say(notice)
    session = open_session(config, store, options)
    with project.api_keys() as keys:
        judges = [judge.pinned(options.offline) for judge in config.judges]
        assignments, notices = assign_tasks(inputs.tasks, judges, keys, store, options.refresh)
        ask_all = partial(_screen_first, inputs) if config.screen_first else run_judges
        judgements = ask_all(assignments, session)
        if not options.offline and (replaced := session.served_models.set_replaced_aside()):
            say(" ".join(replaced))
            judgements = ask_all(assignments, session)

    notices += [notice for judgement in judgements.values() for notice in judgement.notices]
    facts = {}
    for judge in judges:
        own = {key: judgement for key, judgement in judgements.items() if key.judge == judge.name}
        usage = sum((judgement.usage for judgement in own.values()), Usage())
        notices += judge.review(usage, store)
        facts[judge.name] = _facts(judge, own, usage, session, options.offline)
    notices = list(dict.fromkeys(notices))
    for notice in notices:
        say(notice)
    if not config.report.include_text:  # the report will not quote these errors
        for name, tally in session.tallies.items():
            if tally.last_fault and not tally.stopped:
                say(f"Judge '{name}', on its last failed call: {tally.last_fault}")

    versions = {}
    for corpus in config.corpora:
        on_corpus = [assignment for assignment in assignments if assignment.task.corpus.name == corpus.name]
        versions[corpus.name] = count_versions(on_corpus, store) if store.is_open else VersionCounts()
    return Judged(
        config=config.model_copy(update={"judges": judges}),
        tasks=[task.with_judgements(judgements) for task in inputs.tasks],
        facts=facts,
        versions=versions,
        notices=[*inputs.notices, *notices],
    )


def open_session(config: Config, store: Store, options: CallOptions) -> Session:
    return Session(store) if options.offline else live_session(config, store, options)


def live_session(config: Config, store: Store, options: CallOptions) -> LiveSession:
    ray_address = (config.address or "local") if config.engine == "ray" else None
    return LiveSession(store, options.progress, config.budget_usd, ray_address, options.retry)


def why_unfinished(judge: Judge, session: Session, offline: bool) -> str | None:
    """Return why a judge or one of its inline members stopped, or why its last call failed."""
    asked = [each for each in judge.and_inline_members() if each.is_asked]
    if offline and asked:
        return "`--offline` makes no calls."
    tallies = [session.tallies[each.name] for each in asked]
    return next(filter(None, (tally.stopped or tally.last_fault for tally in tallies)), None)


def _facts(judge: Judge, judgements: Judgements, usage: Usage, session: Session, offline: bool) -> JudgeFacts:
    columns: dict[str, dict[str, ColumnFacts]] = {}
    for key, judgement in judgements.items():
        labels = judgement.labels
        about = ColumnFacts(can_give=labels.can_give, cost_per_row=labels.cost_per_row, fitted=labels.fitted)
        columns.setdefault(key.rubric, {})[key.corpus] = about
    tallies = [session.tallies[each.name] for each in judge.and_inline_members()]
    return JudgeFacts(
        columns=columns,
        sent=[json.loads(settings) for settings in sorted(usage.sent)],
        served=sorted(usage.served),
        calls=sum(tally.calls for tally in tallies),
        prompt_tokens=sum(tally.prompt_tokens for tally in tallies),
        reply_tokens=sum(tally.reply_tokens for tally in tallies),
        spent_usd=reduce(add_cost, (tally.spent for tally in tallies)),
        cost_usd=usage.cost,
        problem=why_unfinished(judge, session, offline),
    )


# Assigning judges to tasks


class Assigned(NamedTuple):
    assignments: list[Assignment]
    notices: list[str]  # about the judges that are skipped


def assign_tasks(
    tasks: Sequence[Task],
    judges: Sequence[Judge],
    keys: Keys,
    store: Store,
    refresh: Collection[str],
    is_dry_run: bool = False,
) -> Assigned:
    for name in refresh:
        require_known(name, corpora_of(tasks), "corpus", "--refresh")
    training = {task.key: training_labels_of(task, store) for task in tasks}
    assignments, notices = [], []
    for task in tasks:
        judge_task = JudgeTask(
            task.corpus,
            task.rubric,
            own_labels=training[task.key],
            training=training[task.calibration or task.key],
            peers=task.capable_judges(judges),
            is_dry_run=is_dry_run,
            refresh=task.corpus.name in refresh,
            file_labels=task.human.spellings,
        )
        assigned = assign_task(task, judge_task, keys)
        assignments += assigned.assignments
        notices += assigned.notices
    return Assigned(assignments, notices)


def assign_task(task: Task, judge_task: JudgeTask, keys: Keys) -> Assigned:
    """Pair each judge that is ready with `judge_task`, which is the judges' view of `task`."""
    assignments, notices = [], []
    under = f" under '{task.rubric.name}'" if task.other_rubrics else ""
    for judge in judge_task.peers.values():
        if not judge.is_listed_for(task.corpus):
            continue
        if reason := judge.skip_reason(judge_task):
            notices.append(f"Judge '{judge.name}' stands aside{under}: {reason}")
        else:
            assignments.append(Assignment(judge, replace(judge_task, environment=keys.environment(judge.folder))))
    if notices and not assignments:
        raise NoJudgeReady(" ".join([*notices, f"Until then, corpus '{task.corpus.name}' has no judge."]))
    return Assigned(assignments, notices)


def training_labels_of(task: Task, store: Store) -> TrainingLabels:
    salt = task.human.tuning_salt
    tuning = None if salt is None else tuning_half(task.corpus, salt)
    training = TrainingLabels(task.corpus, task.rubric, task.table, store, tuning)
    if without_limit := task.without_limit:
        return replace(training, without_limit=lambda: training_labels_of(without_limit(), store))
    return training


# `screen_first`


def _screen_first(inputs: Inputs, assignments: Sequence[Assignment], session: Session) -> Judgements:
    """Ask every judge about the human-labelled rows, and only the best judges about the other rows."""
    screening = [Assignment(judge, replace(task, wanted=_rows_to_screen_on(task))) for judge, task in assignments]
    screened = run_judges(screening, session)
    tasks = {task.key: task.with_judgements(screened) for task in inputs.tasks}
    finalists = {key: _finalists(task, tasks, inputs.config.rules) for key, task in tasks.items()}
    rest = []
    for assignment in screening:
        judge, judge_task = assignment
        rows = finalists[TaskKey(judge_task.rubric.name, judge_task.corpus.name)].get(judge.name)
        if rows is not None and screened[assignment.key].labels.has(Reason.NOT_ASKED):
            rest.append(Assignment(judge, replace(judge_task, wanted=rows | judge_task.wanted_rows)))
    return screened | run_judges(rest, session)


def _rows_to_screen_on(task: JudgeTask) -> Mask:
    """Judges may be tested on units, of which people read only a part."""
    labels, units = task.own_labels.labels, task.corpus.units
    if units is None or units.reduction.reduce == "mean":
        return labels.labelled
    return units.any_in_unit(labels.settled() != Reason.BLANK.code)


def _finalists(task: Task, tasks: Mapping[TaskKey, Task], rules: Rules) -> dict[str, Mask]:
    """Return the judges that go on, each with its rows: the corpus's best get every row, and a group's best its own.

    Where no judge passes, every judge goes on, since the audit then needs them all.
    """
    evidence = task.ratings
    if task.calibration and not evidence.has_human_label.any():
        evidence = tasks[task.calibration].ratings
    evidence = screened_ratings(with_skipped_rows(evidence))

    def passing(rows: Ratings) -> list[str]:
        screenings = {name: screened for name, screened in screen_all(rows, rules).items() if name in task.judgements}
        return decide(screenings, rules.screening, rows.table.costs).passing

    wanted = {name: np.ones(len(task.corpus), bool) for name in passing(evidence)[:FINALISTS] or task.judgements}
    for column, groups in task.corpus.groups.items():
        for value, group in _labelled_groups(evidence, column).items():
            if value in groups.values and (best := passing(group)):
                in_group = groups.codes == groups.values.index(value)
                wanted[best[0]] = in_group | wanted.get(best[0], False)
    return wanted


def _labelled_groups(ratings: Ratings, column: str) -> dict[str, Ratings]:
    groups = ratings.table.groups.get(column)
    if groups is None:
        return {}
    codes = np.unique(groups.codes[ratings.has_human_label])
    return {groups.values[code]: ratings.take(np.flatnonzero(groups.codes == code)) for code in codes}
