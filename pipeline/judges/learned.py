"""`learned:` is a classifier trained on the human labels. No row is judged by a model that saw its request."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from pipeline.core.arrays import Floats, Mask
from pipeline.core.labels import Labels, Reason
from pipeline.core.manifest import JudgeDescription
from pipeline.core.row import Row
from pipeline.judges.base import InstantJudge, Judgement, Task
from pipeline.judges.inputs import require_inputs
from pipeline.judges.lessons import FOLDS, Lessons, folds_of
from pipeline.judges.thresholds import Cut, cut_at

FIRST_CHARS, OPENING_CHARS, MAX_CHARS = 80, 250, 4000
REST_WEIGHT = 0.5  # of the words after the opening
ANY_ROW = "ANY"  # keeps the vocabulary from being empty
MAX_VOCABULARY = 50_000
MAX_TRAINING_ROWS = 2000  # of each side
ROWS_AT_ONCE = 2000
MAX_NEW_WORDS = 12

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters stand without spaces, so each counts as a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|[^\w\s]")


class LearnedJudge(InstantJudge):
    KEY = "learned"

    learned: Literal["words"] = Field(
        description="A classifier trained on the human labels, from the response's words."
    )

    @classmethod
    def default_name(cls, value: Any) -> str:
        return "learned"

    @property
    def is_fitted(self) -> bool:
        return True

    @property
    def can_be_tuned(self) -> bool:
        return False

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        return JudgeDescription("a logistic regression on words, cross-fitted", size_matters=False)

    def why_it_stands_aside(self, task: Task) -> str | None:
        if task.rubric.pairwise:
            return "it reads one response, and cannot compare two."
        return task.lessons.too_few()

    def label(self, task: Task) -> Judgement:
        require_inputs(task, task.rubric.inputs)
        models = _fit_each_fold(task.lessons)
        folds = folds_of(task.corpus)
        probabilities = np.full(len(task.corpus), np.nan, np.float32)
        rows = task.corpus.rows(task.asked_about)
        while chunk := [(position, features(row)) for position, row in islice(rows, ROWS_AT_ONCE)]:
            for fold, model in enumerate(models):
                own = {position: row for position, row in chunk if folds[position] == fold}
                if own:
                    probabilities[list(own)] = _predict(model, own.values())
        return Judgement(_as_labels(probabilities, task))


class Features(NamedTuple):
    """What the classifier sees of a row. Words in capitals cannot be mistaken for the response's own."""

    opening: list[str]
    rest: list[str]


def features(row: Row) -> Features:
    """A response mostly shows in its first words what it is, so these count most, and in pairs too.

    >>> features(Row("1", "", "No 不", (), {})).opening
    ['ANY', 'no', '不', 'no 不', 'FIRST no', 'FIRST 不', 'FIRST no 不']
    """
    response = row.response or ""
    opening = [ANY_ROW, *_words_and_pairs(response[:OPENING_CHARS])]
    opening += [f"FIRST {words}" for words in _words_and_pairs(response[:FIRST_CHARS])]
    opening += [f"STEP {word}" for turn in row.steps for word in _words(turn["content"][:OPENING_CHARS])]
    if row.inputs:
        given = " ".join([row.prompt, *(text for texts in row.inputs.values() for text in texts or ())])
        new_words = set(_words(response)) - set(_words(given))
        opening += [f"NEW WORDS {count}" for count in range(min(len(new_words), MAX_NEW_WORDS))]
        opening += ["NEW NUMBER" for word in new_words if word.isdigit()]
    return Features(opening, rest=[ANY_ROW, *dict.fromkeys(_words(response[OPENING_CHARS:MAX_CHARS]))])


def _words_and_pairs(text: str) -> list[str]:
    words = _words(text)
    return [*words, *(f"{first} {second}" for first, second in pairwise(words))]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def _fit_each_fold(lessons: Lessons) -> list[Any]:
    """Give each fold a model trained on the others, or None where those have labels of one side only."""
    by_position = {position: features(row) for position, row in lessons.corpus.rows(_training_rows(lessons))}
    # The order of a file's rows must not reach the solver.
    positions = np.array(sorted(by_position, key=lessons.corpus.index.content_hashes.__getitem__), int)
    folds = folds_of(lessons.corpus)[positions]
    models = []
    for fold in range(FOLDS):
        training = positions[folds != fold]
        rows, is_strict = [by_position[position] for position in training], lessons.is_strict[training]
        models.append(_classifier().fit(rows, is_strict) if len(set(is_strict)) == 2 else None)
    return models


def _classifier() -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import FeatureUnion, make_pipeline

    def tf_idf(part: str) -> Any:
        return TfidfVectorizer(analyzer=attrgetter(part), sublinear_tf=True, min_df=2, max_features=MAX_VOCABULARY)

    parts = FeatureUnion([(part, tf_idf(part)) for part in Features._fields], transformer_weights={"rest": REST_WEIGHT})
    return make_pipeline(parts, LogisticRegression(C=10, class_weight="balanced", solver="liblinear", random_state=0))


def _training_rows(lessons: Lessons) -> Mask:
    index = lessons.corpus.index
    chosen = np.zeros(len(lessons.corpus), bool)
    for side in (lessons.is_strict, ~lessons.is_strict):
        positions = np.flatnonzero(lessons.rows & index.has_response & side)
        chosen[positions[np.argsort(index.content_hashes[positions])[:MAX_TRAINING_ROWS]]] = True
    return chosen


def _predict(model: Any, rows: Iterable[Features]) -> Floats | float:
    if model is None:
        return np.nan
    # Rounded, so that another machine's last digits do not show in the run's files.
    return np.asarray(model.predict_proba(list(rows))[:, 1].round(4))


def _as_labels(probabilities: Floats, task: Task) -> Labels:
    rubric = task.rubric
    reasons = np.select(
        [~task.wanted_rows, ~task.answered], [Reason.NOT_ASKED.code, Reason.NO_RESPONSE.code], Reason.BLANK.code
    )
    codes = np.where(np.isnan(probabilities), reasons, rubric.vocabulary.index(rubric.negative))
    unjudged = Labels.of_codes(rubric.vocabulary, codes)
    with_probabilities = replace(
        unjudged,
        cost_per_row=0.0,
        can_give=(rubric.positive[0], rubric.negative),
        probabilities=probabilities[np.newaxis],
    )
    return cut_at(with_probabilities, Cut(0.5), rubric)
