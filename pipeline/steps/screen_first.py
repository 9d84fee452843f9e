"""`screen_first`: every judge is asked about the human-labelled rows, and only the best about the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import decide, screen_all
from pipeline.analysis.settings import Rules
from pipeline.calls.session import Session
from pipeline.core.arrays import Mask
from pipeline.core.labels import Reason
from pipeline.corpus.corpus import Corpus
from pipeline.judges.base import Judgement
from pipeline.judges.scheduler import Assignment, JudgementKey, run_judges
from pipeline.steps.inputs import Inputs, labels_of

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
