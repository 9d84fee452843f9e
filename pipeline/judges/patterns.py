"""`patterns:` gives each response the class of the first regular expression that it matches."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import Field

from pipeline.core.labels import LabelsBuilder, Reason
from pipeline.core.manifest import JudgeDescription
from pipeline.core.rubric import Rubric, classes_under
from pipeline.core.settings import Text, Texts
from pipeline.core.user_pattern import UserPattern
from pipeline.errors import InputError
from pipeline.judges.base import InstantJudge, Judgement, Task
from pipeline.judges.interpreter import Interpreter


class PatternsJudge(InstantJudge):
    KEY = "patterns"

    patterns: dict[Text, Texts] = Field(min_length=1, description="Class to regular expressions; first wins.")
    default: Text = Field(description="The class where none matches.")

    @classmethod
    def default_name(cls, value: Any) -> str:
        return "patterns"

    def under(self, rubric: Rubric, others: Sequence[Rubric]) -> Self | None:
        """Unless it lists its rubrics, it sits out those that its patterns are not about."""
        outputs = [output for output in (*self.patterns, self.default) if output not in self.labels]
        if self.rubrics is None and classes_under(outputs, rubric, others) != outputs:
            return None
        return super().under(rubric, others)

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        return JudgeDescription("patterns", self.size, size_matters=False)

    def own_text(self, task: Task) -> str:
        return "\n".join(pattern for patterns in self.patterns.values() for pattern in patterns)

    def label(self, task: Task) -> Judgement:
        corpus = task.corpus
        if task.rubric.pairwise:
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
