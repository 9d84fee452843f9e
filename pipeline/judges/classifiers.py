"""Judges that classify a response by its words, without a call."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from pipeline.core.arrays import Floats, Mask
from pipeline.core.labels import Labels, LabelsBuilder, Reason
from pipeline.core.manifest import JudgeDescription
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric, classes_under
from pipeline.core.settings import Text, Texts
from pipeline.errors import InputError
from pipeline.judges.base import InstantJudge, Judgement, JudgeTask
from pipeline.judges.interpreter import Interpreter
from pipeline.judges.replies.parsing import UserPattern
from pipeline.judges.thresholds import Cut, cut_at
from pipeline.judges.training import FOLDS, TrainingLabels, folds_of


class PatternsJudge(InstantJudge):
    """`patterns:` gives each response the class of the first regular expression that it matches."""

    KEY = "patterns"

    patterns: dict[Text, Texts] = Field(min_length=1, description="Class to regular expressions; first wins.")
    default: Text = Field(description="The class where none matches.")

    def for_rubric(self, rubric: Rubric, others: Sequence[Rubric]) -> Self | None:
        """Without `rubrics`, skip a rubric if one of the patterns' classes belongs to another rubric instead."""
        outputs = [output for output in (*self.patterns, self.default) if output not in self.labels]
        if self.rubrics is None and classes_under(outputs, rubric, others) != outputs:
            return None
        return super().for_rubric(rubric, others)

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        return JudgeDescription("patterns", self.size, size_matters=False)

    def user_text(self, task: JudgeTask) -> str:
        return "\n".join(pattern for patterns in self.patterns.values() for pattern in patterns)

    def label(self, task: JudgeTask) -> Judgement:
        corpus = task.corpus
        if task.compares_responses:
            raise InputError(f"Judge '{self.name}': patterns cannot compare two responses. List its `rubrics:`.")
        interpreter = Interpreter(self, task.rubric, outputs=[*self.patterns, self.default])
        rules = [
            (self._compile(pattern), interpreter.outcome(name))
            for name, patterns in self.patterns.items()
            for pattern in patterns
        ]
        default = interpreter.outcome(self.default)
        labels = LabelsBuilder(task.rubric.vocabulary, len(corpus), Reason.NO_RESPONSE)
        for position, row in corpus.rows(corpus.index.has_response):
            response = _plain(row.response or "")
            matches = (outcome for pattern, outcome in rules if pattern.is_in(response))
            labels.set(position, next(matches, default))
        for pattern, _ in rules:
            if pattern.too_slow:
                raise pattern.error(self.name)
        return Judgement(replace(labels.build(interpreter.can_give), cost_per_row=0.0))

    def _compile(self, pattern: str) -> UserPattern:
        try:
            return UserPattern(_plain(pattern), ignore_case=True)
        except ValueError as error:
            raise InputError(
                f"Judge '{self.name}': {pattern!r} is no regular expression ({error}). "
                "Put a backslash before a literal ( [ + * or ?."
            ) from None


def _plain(text: str) -> str:
    """Make accents and apostrophes match however they were typed."""
    return unicodedata.normalize("NFC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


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
    """`learned:` is trained on the human labels. No row is judged by a model that saw its request."""

    KEY = "learned"

    learned: Literal["words"] = Field(
        description="A classifier trained on the human labels, from the response's words."
    )

    @property
    def is_fitted(self) -> bool:
        return True

    @property
    def can_be_tuned(self) -> bool:
        return False

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        return JudgeDescription("a logistic regression on words, cross-fitted", size_matters=False)

    def skip_reason(self, task: JudgeTask) -> str | None:
        if task.compares_responses:
            return "it reads one response, and cannot compare two."
        return task.training.too_few()

    def label(self, task: JudgeTask) -> Judgement:
        task.require_inputs(task.rubric.inputs)
        models = _fit_each_fold(task.training)
        folds = folds_of(task.corpus)
        probabilities = np.full(len(task.corpus), np.nan, np.float32)
        rows = task.corpus.rows(task.rows_to_judge)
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
    """A response's first words tell most about its class, so they count most, and in pairs too.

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


def _fit_each_fold(training: TrainingLabels) -> list[Any]:
    """Give each fold a model trained on the other folds, or None if their labels are all strict or all not."""
    by_position = {position: features(row) for position, row in training.corpus.rows(_training_rows(training))}
    # The order of a file's rows must not reach the solver.
    positions = np.array(sorted(by_position, key=training.corpus.index.content_hashes.__getitem__), int)
    folds = folds_of(training.corpus)[positions]
    models = []
    for fold in range(FOLDS):
        train = positions[folds != fold]
        rows, is_strict = [by_position[position] for position in train], training.is_strict[train]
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


def _training_rows(training: TrainingLabels) -> Mask:
    index = training.corpus.index
    chosen = np.zeros(len(training.corpus), bool)
    for side in (training.is_strict, ~training.is_strict):
        positions = np.flatnonzero(training.rows & index.has_response & side)
        chosen[positions[np.argsort(index.content_hashes[positions])[:MAX_TRAINING_ROWS]]] = True
    return chosen


def _predict(model: Any, rows: Iterable[Features]) -> Floats | float:
    if model is None:
        return np.nan
    # Rounded, so that another machine's last digits do not show in the run's files.
    return np.asarray(model.predict_proba(list(rows))[:, 1].round(4))


def _as_labels(probabilities: Floats, task: JudgeTask) -> Labels:
    rubric = task.rubric
    reasons = np.select(
        [~task.wanted_rows, ~task.gradable], [Reason.NOT_ASKED.code, Reason.NO_RESPONSE.code], Reason.BLANK.code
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
