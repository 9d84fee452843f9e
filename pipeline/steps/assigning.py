"""Giving each judge its tasks, with the human labels that it may learn from."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.calls.store import Store
from pipeline.errors import InputError, require_known
from pipeline.judges.base import Judge, JudgeTask
from pipeline.judges.scheduler import Assignment
from pipeline.judges.training import TrainingLabels, tuning_half
from pipeline.steps.inputs import Inputs, RubricInputs
from pipeline.steps.keys import Keys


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
