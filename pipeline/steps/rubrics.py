"""Loading a config's rubrics, and checking the names by which the rest of it refers to them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pipeline.config import Config
from pipeline.core.rubric import Rubric, load_rubric
from pipeline.core.spelling import fold
from pipeline.errors import InputError, require_known
from pipeline.steps.project import Project


def load_rubrics(project: Project) -> list[Rubric]:
    rubrics = [load_rubric(entry, project.folder) for entry in project.config.rubric_entries]
    names = [rubric.name for rubric in rubrics]
    for name, count in Counter(map(fold, names)).items():
        if count > 1:
            raise InputError(f"rubric: two rubrics are named '{name}'. Give each its own `name:`.")
    # A run that is rescored under other rubrics still names its old ones, which is no mistake of the user's.
    if project.folder == project.home:
        for where, name in _references(project.config):
            require_known(name, names, "rubric", where)
    return rubrics


def _references(config: Config) -> Iterator[tuple[str, str]]:
    for judge in config.judges:
        for name in judge.rubrics or ():
            yield f"rubrics of judge '{judge.name}'", name
    for corpus in config.corpora:
        for name in corpus.human_labels.rubrics or ():
            yield f"human_labels.rubrics of corpus '{corpus.name}'", name
    for name in config.gate.rubrics if config.gate else ():
        yield "gate.rubrics", name


def others_than(rubric: Rubric, rubrics: Sequence[Rubric]) -> list[Rubric]:
    return [other for other in rubrics if other is not rubric]
