"""The judges that `tune` asks: a config's own, their variants, and a learned one. And their lines for a config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.core.text import relative_if_possible
from pipeline.judges.base import Judge, Task
from pipeline.judges.composite import CompositeJudge
from pipeline.judges.learned import LearnedJudge
from pipeline.judges.panel import Assignment
from pipeline.judges.search import Candidate


@dataclass(frozen=True)
class Entrant:
    assignment: Assignment
    origin: str  # the name of the judge that it is a variant of, or its own
    changes: dict[str, Any] = field(default_factory=dict)  # to that judge's keys; empty for one of the config

    @property
    def may_be_a_member(self) -> bool:
        return not isinstance(self.assignment.judge, CompositeJudge)


def entrants(assignments: Sequence[Assignment], examples: int) -> dict[str, Entrant]:
    found = {assignment.judge.name: Entrant(assignment, assignment.judge.name) for assignment in assignments}
    for judge, task in assignments:
        for word, changes in judge.variants(task, examples).items():
            keys = {"name": f"{judge.name}-{word}", **changes}
            found.setdefault(keys["name"], Entrant(Assignment(judge.model_copy(update=keys), task), judge.name, keys))
    task = assignments[0].task
    if _can_learn(task) and not any(isinstance(judge, LearnedJudge) for judge, _ in assignments):
        learned = LearnedJudge(learned="words")
        found.setdefault(learned.name, Entrant(Assignment(learned, task), learned.name, {"learned": learned.learned}))
    return {name: one for name, one in found.items() if not one.assignment.judge.why_it_stands_aside(task)}


def _can_learn(task: Task) -> bool:
    has_inputs = all(task.corpus.input_column(name, task.rubric.name) for name in task.rubric.inputs)
    return task.corpus.has_responses and has_inputs


@dataclass(frozen=True)
class ConfigLines:
    """Writes a candidate as an entry of the `judges:` list."""

    entrants: Mapping[str, Entrant]
    as_written: Mapping[str, Judge]  # the config's judges, before their files were frozen
    folder: Path

    def entry(self, candidate: Candidate) -> dict[str, Any] | None:
        """None means that the config has this judge already."""
        if "vote" in candidate.keys:
            return {"name": "tuned", **candidate.keys, "vote": [self._member(name) for name in candidate.keys["vote"]]}
        if cascade := candidate.keys.get("cascade"):
            then = cascade["then"]
            # Only a member that is written in place is spared the rows that do not need it.
            members = {"first": [self._member(name) for name in cascade["first"]], "then": self._member(then, True)}
            return {"name": "tuned", "cascade": members}
        return self._in_place(candidate.name) if self.entrants[candidate.name].changes else None

    def replaced_by(self, candidate: Candidate) -> list[str]:
        """List the config's judges that would go on being asked about every row, though the entry has no need of it."""
        then = candidate.keys.get("cascade", {}).get("then")
        in_place = [self.entrants[name] for name in candidate.asks if name == then or self.entrants[name].changes]
        return [one.origin for one in in_place if one.assignment.judge.is_asked]

    def _member(self, name: str, on_call: bool = False) -> str | dict[str, Any]:
        entrant = self.entrants[name]
        return self._in_place(name) if entrant.changes or (on_call and entrant.assignment.judge.is_asked) else name

    def _in_place(self, name: str) -> dict[str, Any]:
        entrant = self.entrants[name]
        origin = self.as_written.get(entrant.origin)
        keys = origin.model_dump(mode="json", exclude_defaults=True) if origin else {}
        return {key: self._portable(value) for key, value in (keys | entrant.changes).items()}

    def _portable(self, value: Any) -> Any:
        is_own_file = isinstance(value, str) and Path(value).is_relative_to(self.folder)
        return relative_if_possible(Path(value), self.folder) if is_own_file else value
