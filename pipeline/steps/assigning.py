"""Giving each judge its tasks, with the human labels that it may learn from."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.calls.store import Store
from pipeline.errors import InputError, require_known
from pipeline.judges.base import Judge, Task
from pipeline.judges.lessons import Lessons, tuning_half
from pipeline.judges.panel import Assignment
from pipeline.steps.inputs import Inputs, RubricInputs
from pipeline.steps.keys import Keys


class AllStandAside(InputError):
    """No judge of a corpus can label it yet."""


class Assigned(NamedTuple):
    assignments: list[Assignment]
    notices: list[str]  # of the judges that stand aside


def assign(
    inputs: Inputs, judges: Sequence[Judge], keys: Keys, store: Store, refresh: Collection[str], is_quote: bool = False
) -> Assigned:
    for name in refresh:
        require_known(name, inputs.corpora, "corpus", "--refresh")
    assignments, notices = [], []
    for own in inputs.by_rubric.values():
        lessons = {name: lessons_of(own, name, store) for name in own.corpora}
        for name, corpus in own.corpora.items():
            task = Task(
                corpus,
                own.rubric,
                own_labels=lessons[name],
                lessons=lessons[corpus.settings.calibration or name],
                peers=own.able_to_label(corpus, judges),
                is_quote=is_quote,
                refresh=name in refresh,
                file_labels=own.human_labels[name].spellings,
            )
            assigned = assign_task(task, own, keys)
            assignments += assigned.assignments
            notices += assigned.notices
    return Assigned(assignments, notices)


def assign_task(task: Task, own: RubricInputs, keys: Keys) -> Assigned:
    assignments, notices = [], []
    under = f" under '{own.rubric.name}'" if own.others else ""
    for judge in task.peers.values():
        if not judge.is_listed_for(task.corpus):
            continue
        if reason := judge.why_it_stands_aside(task):
            notices.append(f"Judge '{judge.name}' stands aside{under}: {reason}")
        else:
            assignments.append(Assignment(judge, replace(task, environment=keys.environment(judge.folder))))
    if not assignments:
        raise AllStandAside(" ".join([*notices, f"Until then, corpus '{task.corpus.name}' has no judge."]))
    return Assigned(assignments, notices)


def lessons_of(own: RubricInputs, corpus_name: str, store: Store) -> Lessons:
    corpus, salt = own.corpora[corpus_name], own.human_labels[corpus_name].tuning_salt
    tuning = None if salt is None else tuning_half(corpus, salt)
    lessons = Lessons(corpus, own.rubric, own.table(corpus_name, judges={}), store, tuning)
    if unlimited := own.without_limit:
        return replace(lessons, without_limit=lambda: lessons_of(unlimited(), corpus_name, store))
    return lessons
