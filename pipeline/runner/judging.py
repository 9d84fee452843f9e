"""Putting each task to its judges."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import decide, screen_all
from pipeline.analysis.settings import Rules
from pipeline.calls.session import LiveSession, Session
from pipeline.calls.spend import Usage, add_cost
from pipeline.calls.store import Store
from pipeline.core.arrays import Mask
from pipeline.core.labels import Reason
from pipeline.core.manifest import ColumnFacts, JudgeFacts
from pipeline.core.progress import Progress, Silent
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError, require_known
from pipeline.judges.base import Judge, Judgement, JudgeTask
from pipeline.judges.scheduler import Assignment, JudgementKey, review, run_judges
from pipeline.judges.training import TrainingLabels, tuning_half
from pipeline.runner.config import Config
from pipeline.runner.project import Keys, Project, keys_of_run
from pipeline.runner.tasks import Inputs, LabelsByCorpus, RubricInputs, labels_of
from pipeline.tuning.history import VersionCounts, count_versions


class AllStandAside(InputError):
    """No judge of a corpus can label it yet."""


class Assigned(NamedTuple):
    assignments: list[Assignment]
    notices: list[str]  # of the judges that stand aside


def assign(
    inputs: Inputs,
    judges: Sequence[Judge],
    keys: Keys,
    store: Store,
    refresh: Collection[str],
    is_dry_run: bool = False,
) -> Assigned:
    for name in refresh:
        require_known(name, inputs.corpora, "corpus", "--refresh")
    assignments, notices = [], []
    for own in inputs.by_rubric.values():
        training = {name: training_labels_of(own, name, store) for name in own.corpora}
        for name, corpus in own.corpora.items():
            task = JudgeTask(
                corpus,
                own.rubric,
                own_labels=training[name],
                training=training[corpus.settings.calibration or name],
                peers=own.able_to_label(corpus, judges),
                is_dry_run=is_dry_run,
                refresh=name in refresh,
                file_labels=own.human_labels[name].spellings,
            )
            assigned = assign_task(task, own, keys)
            assignments += assigned.assignments
            notices += assigned.notices
    return Assigned(assignments, notices)


def assign_task(task: JudgeTask, own: RubricInputs, keys: Keys) -> Assigned:
    assignments, notices = [], []
    under = f" under '{own.rubric.name}'" if own.others else ""
    for judge in task.peers.values():
        if not judge.is_listed_for(task.corpus):
            continue
        if reason := judge.skip_reason(task):
            notices.append(f"Judge '{judge.name}' stands aside{under}: {reason}")
        else:
            assignments.append(Assignment(judge, replace(task, environment=keys.environment(judge.folder))))
    if not assignments:
        raise AllStandAside(" ".join([*notices, f"Until then, corpus '{task.corpus.name}' has no judge."]))
    return Assigned(assignments, notices)


def training_labels_of(own: RubricInputs, corpus_name: str, store: Store) -> TrainingLabels:
    corpus, salt = own.corpora[corpus_name], own.human_labels[corpus_name].tuning_salt
    tuning = None if salt is None else tuning_half(corpus, salt)
    training = TrainingLabels(corpus, own.rubric, own.table(corpus_name, judges={}), store, tuning)
    if unlimited := own.without_limit:
        return replace(training, without_limit=lambda: training_labels_of(unlimited(), corpus_name, store))
    return training


Judgements = dict[JudgementKey, Judgement]


@dataclass(frozen=True)
class CallOptions:
    """How one run of a config makes its calls."""

    offline: bool = False
    refresh: Collection[str] = ()  # the corpora whose stored replies are set aside
    progress: Progress = field(default_factory=Silent)
    retry: Collection[Reason] = ()  # rows that are stored as unlabelled for one of these are asked about again


@dataclass(frozen=True)
class Judged:
    judges: list[Judge]  # with the versions that were used
    judgements: Judgements
    facts: dict[str, JudgeFacts]
    tries: dict[str, VersionCounts]  # by corpus
    notices: list[str]

    @property
    def labels(self) -> dict[str, LabelsByCorpus]:
        return labels_of(self.judgements)

    def of(self, rubric: str, corpus: str) -> dict[str, Judgement]:
        return {place.judge: done for place, done in self.judgements.items() if place[:2] == (rubric, corpus)}


def keys_of_project(project: Project) -> AbstractContextManager[Keys]:
    home = project.home
    if project.folder != home and not (home / ".env").is_file():
        home = Path.cwd()  # a run that is made again may have come from another machine
    return keys_of_run(home, [judge.folder for judge in project.config.judges])


def judge_corpora(project: Project, inputs: Inputs, store: Store, options: CallOptions) -> Judged:
    """The judgements read their replies from `store`, so it must stay open while they are in use."""
    for notice in inputs.notices:
        options.progress.say(notice)
    session = open_session(inputs.config, store, options)
    with keys_of_project(project) as keys:
        judges = [judge.pinned(options.offline) for judge in inputs.config.judges]
        assignments, notices = assign(inputs, judges, keys, store, options.refresh)
        ask_all = partial(screen_first, inputs) if inputs.config.screen_first else run_judges
        judgements = ask_all(assignments, session)
        if not options.offline and (replaced := session.served_models.set_replaced_aside()):
            options.progress.say(" ".join(replaced))
            judgements = ask_all(assignments, session)

    notices += [notice for judgement in judgements.values() for notice in judgement.notices]
    facts = {}
    for judge in judges:
        own = {place: judgement for place, judgement in judgements.items() if place.judge == judge.name}
        usage = sum((judgement.usage for judgement in own.values()), Usage())
        notices += review(judge, usage, store)
        facts[judge.name] = _facts(judge, own, inputs.rubrics[0].name, usage, session, options.offline)
    notices = list(dict.fromkeys(notices))
    for notice in notices:
        options.progress.say(notice)
    if not inputs.config.report.include_text:  # the report will not quote these errors
        for name, ledger in session.ledgers.items():
            if ledger.last_fault and not ledger.stopped:
                options.progress.say(f"Judge '{name}', on its last failed call: {ledger.last_fault}")

    tries = {}
    for name in inputs.corpora:
        own_assignments = [assignment for assignment in assignments if assignment.place.corpus == name]
        tries[name] = count_versions(own_assignments, store) if store.is_open else VersionCounts()
    return Judged(judges, judgements, facts, tries, notices)


def open_session(config: Config, store: Store, options: CallOptions) -> Session:
    if options.offline:
        return Session(store)
    return live_session(config, store, options)


def live_session(config: Config, store: Store, options: CallOptions) -> LiveSession:
    ray_address = (config.address or "local") if config.engine == "ray" else None
    return LiveSession(store, options.progress, config.budget_usd, ray_address, options.retry)


def why_unfinished(judge: Judge, session: Session, offline: bool) -> str | None:
    """Say why a judge, or one that is written into it, stopped, or why its last call failed."""
    asked = [each for each in judge.and_inline_members() if each.is_asked]
    if offline and asked:
        return "`--offline` makes no calls."
    ledgers = [session.ledgers[each.name] for each in asked]
    return next(filter(None, (ledger.stopped or ledger.last_fault for ledger in ledgers)), None)


def _facts(
    judge: Judge, judgements: Judgements, first_rubric: str, usage: Usage, session: Session, offline: bool
) -> JudgeFacts:
    columns: dict[str, dict[str, ColumnFacts]] = {}
    for place, judgement in judgements.items():
        labels = judgement.labels
        about = ColumnFacts(can_give=labels.can_give, cost_per_row=labels.cost_per_row, fitted=labels.fitted)
        columns.setdefault(place.rubric, {})[place.corpus] = about
    ledgers = [session.ledgers[each.name] for each in judge.and_inline_members()]
    return JudgeFacts(
        can_give={corpus: list(about.can_give) for corpus, about in columns.get(first_rubric, {}).items()},
        columns=columns,
        sent=[json.loads(settings) for settings in sorted(usage.sent)],
        served=sorted(usage.served),
        calls=sum(ledger.calls for ledger in ledgers),
        prompt_tokens=sum(ledger.prompt_tokens for ledger in ledgers),
        reply_tokens=sum(ledger.reply_tokens for ledger in ledgers),
        spent_usd=reduce(add_cost, (ledger.spent for ledger in ledgers)),
        cost_usd=usage.cost,
        problem=why_unfinished(judge, session, offline),
    )


FINALISTS = 2  # the passing judges that go on to label every row


def screen_first(inputs: Inputs, assignments: Sequence[Assignment], session: Session) -> dict[JudgementKey, Judgement]:
    screening = [
        Assignment(judge, replace(task, wanted=task.own_labels.labels.labelled)) for judge, task in assignments
    ]
    screened = run_judges(screening, session)
    ratings = inputs.ratings(labels_of(screened))
    rows_for = {
        (rubric, name): _rows_for_finalists(corpus, ratings[rubric], inputs.config.rules)
        for rubric in inputs.by_rubric
        for name, corpus in inputs.corpora.items()
    }
    rest = []
    for assignment in screening:
        judge, task = assignment
        rows = rows_for[task.rubric.name, task.corpus.name].get(judge.name)
        if rows is not None and screened[assignment.place].labels.has(Reason.NOT_ASKED):
            rest.append(Assignment(judge, replace(task, wanted=rows | task.wanted_rows)))
    return screened | run_judges(rest, session)


def _rows_for_finalists(corpus: Corpus, ratings: Mapping[str, Ratings], rules: Rules) -> dict[str, Mask]:
    """The best of the corpus go on to every row, and the best of each group to the rows of that group.

    Where no judge passes, all go on, since the audit then needs them all.
    """
    own_judges = list(ratings[corpus.name].judges)
    evidence = ratings[corpus.name]
    if corpus.settings.calibration and not evidence.has_human_label.any():
        evidence = ratings[corpus.settings.calibration]

    def passing(rows: Ratings) -> list[str]:
        screenings = {name: screened for name, screened in screen_all(rows, rules).items() if name in own_judges}
        return decide(screenings, rules.screening, rows.table.costs).passing

    wanted = {name: np.ones(len(corpus), bool) for name in passing(evidence)[:FINALISTS] or own_judges}
    for column, groups in corpus.groups.items():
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
