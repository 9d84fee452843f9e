"""Putting each rubric to its judges on every corpus."""

import json
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path

from pipeline.calls.session import LiveSession, Session
from pipeline.calls.spend import Usage, add_cost
from pipeline.calls.store import Store
from pipeline.config import Config
from pipeline.core.labels import Reason
from pipeline.core.manifest import ColumnFacts, JudgeFacts
from pipeline.core.progress import Progress, Silent
from pipeline.judges.base import Judge, Judgement
from pipeline.judges.scheduler import JudgementKey, review, run_judges
from pipeline.steps.assigning import assign
from pipeline.steps.inputs import Inputs, LabelsByCorpus, labels_of
from pipeline.steps.keys import Keys, keys_of_run
from pipeline.steps.project import Project
from pipeline.steps.screen_first import screen_first
from pipeline.tuning.history import VersionCounts, count_versions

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
