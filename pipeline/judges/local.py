"""`local:` is a Hugging Face model that runs in this process. It scores the classes rather than write a reply."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationInfo, field_validator

from pipeline.calls.local import (
    ENTAILED,
    NOT_ENTAILED,
    Head,
    LocalEndpoint,
    ModelConfig,
    entailment_label,
    resolve_revision,
)
from pipeline.core.labels import Label, Outcome
from pipeline.core.rubric import Rubric
from pipeline.core.settings import Text, beside_config
from pipeline.errors import InputError
from pipeline.judges.asked import RubricQuestion
from pipeline.judges.base import JudgeTask
from pipeline.judges.guards import guard_for, guard_named
from pipeline.judges.interpreter import Interpreter, Likelihoods
from pipeline.judges.models import PromptedJudge
from pipeline.judges.prompts import EntailmentPrompt, Prompt


class LocalJudge(PromptedJudge):
    KEY = "local"

    local: str = Field(min_length=1, description="A Hugging Face model or folder, run in this process.")
    revision: Text | None = Field(None, description="The model's commit, tag or branch.")

    @field_validator("local")
    @classmethod
    def _folder_if_there(cls, name: str, info: ValidationInfo) -> str:
        folder = beside_config(Path(name), info)
        return str(folder) if folder.exists() else name

    @property
    def gives_numbers(self) -> bool:
        return not (self.extract or guard_named(self.prompt))

    @property
    def outputs_a_verdict(self) -> bool:
        return ModelConfig.read(self.local, self.revision).head is not Head.REGRESSION

    def pinned(self, offline: bool) -> Self:
        """The run's config keeps the revision, so that `rescore` finds the replies after the model has moved on."""
        try:
            revision = resolve_revision(self.local, self.revision, offline)
        except InputError as error:
            raise InputError(f"Judge '{self.name}': {error}") from None
        return self.model_copy(update={"revision": revision})

    def plain_endpoint(self, environment: Mapping[str, str]) -> LocalEndpoint:
        return LocalEndpoint(
            model=self.local,
            revision=self.revision,
            config=ModelConfig.read(self.local, self.revision),
            params=self.params,
            variables=self._variables(environment, "HF_TOKEN"),
            **self._endpoint_options(),
        )

    def check(self, task: JudgeTask) -> list[str]:
        notices = super().check(task)
        if self.wants_probabilities and not self.gives_numbers:
            notices.append(
                f"Judge '{self.name}' writes its reply rather than score the classes, so it has no probabilities."
            )
        return notices

    def question(self, task: JudgeTask) -> RubricQuestion:
        if guard := guard_for(self.prompt, self.local):
            return self._guard_question(guard, task)
        rubric = task.rubric
        endpoint = self.plain_endpoint(task.environment)
        config = endpoint.config
        interpreter = self._interpreter(rubric, config)
        choices = self._choices(interpreter)
        prompt: Prompt
        if self.prompt is None and rubric.inputs and config.is_classifier:
            prompt = EntailmentPrompt(rubric.inputs)
            endpoint = replace(endpoint, choices=self._entailment_classes(rubric), tests_entailment=True)
        else:
            prompt = self._template(self.prompt or self._default_template(rubric, config), task, choices)
            # With `extract`, the verdict is taken from a reply that the model writes.
            endpoint = replace(endpoint, choices=None if self.extract else choices)
        has_likelihoods = self.wants_probabilities and endpoint.choices and not _has_own_outputs(config)
        probability = Likelihoods(interpreter.words, rubric) if has_likelihoods else None
        return RubricQuestion(self, endpoint, prompt, interpreter, probability=probability)

    def _interpreter(self, rubric: Rubric, config: ModelConfig) -> Interpreter:
        if not config.is_classifier or entailment_label(config.labels) is not None:
            return Interpreter(self, rubric, extract=self.extract)
        if config.head is Head.SINGLE_LABEL:
            interpreter = Interpreter(self, rubric)
            classes = filter(None, map(interpreter.reader.word, config.labels))
            if len({label.name in rubric.positive for label in classes}) < 2:
                raise _unmapped_labels(self.name, rubric, config.labels, "both the strict class and another")
            return interpreter
        if config.head is Head.MULTI_LABEL:
            return MultiLabelInterpreter(self, rubric, config.labels)
        if len(config.labels) > 1:
            raise InputError(
                f"Judge '{self.name}': this regression model gives {len(config.labels)} scores for a row. "
                "Call it from a `function:` that returns one of them."
            )
        return Interpreter(self, rubric, gives_numbers=self.threshold is not None)

    def _default_template(self, rubric: Rubric, config: ModelConfig) -> str:
        if not config.is_classifier:
            return rubric.prompt or rubric.answer.likelihood_template
        if rubric.answer.responses > 1:
            raise InputError(f"Judge '{self.name}': a classifier cannot compare two responses. Use a language model.")
        return "premise"

    def _entailment_classes(self, rubric: Rubric) -> dict[str, str]:
        """A response that follows from its inputs gets the rubric's good class, and any other its bad one."""
        if rubric.answer.score_range or len(rubric.names) != 2:
            raise InputError(
                f"Judge '{self.name}': an entailment model says only whether the response follows from the inputs, so "
                f"it needs a rubric of two classes. Leave '{rubric.name}' out of its `rubrics:`."
            )
        return {rubric.good_class: ENTAILED, rubric.bad_class: NOT_ENTAILED}


def _has_own_outputs(config: ModelConfig) -> bool:
    """Whether the model replies with a score or with a probability for each label, rather than with one choice."""
    return config.head in (Head.MULTI_LABEL, Head.REGRESSION) and entailment_label(config.labels) is None


def _unmapped_labels(judge: str, rubric: Rubric, outputs: Sequence[str], wanted: str) -> InputError:
    return InputError(
        f"Judge '{judge}': the classifier's labels ({', '.join(outputs)}) do not reach {wanted} of '{rubric.name}' "
        f"({', '.join(rubric.choices)}). Map them with `labels: {{LABEL: CLASS}}`, or list the judge's `rubrics:`."
    )


class MultiLabelInterpreter(Interpreter):
    """Reads a classifier that says yes or no to each of its labels. A label that maps to no class is ignored."""

    def __init__(self, judge: LocalJudge, rubric: Rubric, outputs: Sequence[str]) -> None:
        super().__init__(judge, rubric)
        self._keeps_probability = judge.wants_probabilities
        classes = {output: label for output in outputs if (label := self.reader.word(output))}
        if not classes:
            raise _unmapped_labels(judge.name, rubric, outputs, "any class")
        self._strict = {output: label for output, label in classes.items() if label.name in rubric.positive}
        self._not_strict = {output: label for output, label in classes.items() if output not in self._strict}
        # A model that has labels for one side only gives the other side by saying no to them all.
        self._default = Label(rubric.negative if self._strict else rubric.positive[0])
        given = {label.name for label in (*classes.values(), self._default)}
        self.can_give = tuple(name for name in rubric.vocabulary if name in given)

    def outcome(self, text: str, graded: str = "", cut_off: bool = False) -> Outcome:
        likelihood: dict[str, float] = json.loads(text)["likelihood"]
        strict, strict_probability = _likeliest(self._strict, likelihood)
        other, other_probability = _likeliest(self._not_strict, likelihood)
        label = strict or other or self._default
        probability = strict_probability if self._strict else 1 - other_probability
        return label._replace(probability=probability) if self._keeps_probability else label


def _likeliest(classes: Mapping[str, Label], likelihood: Mapping[str, float]) -> tuple[Label | None, float]:
    """Return the class of the likeliest of these outputs, or None if it is under 0.5, and its probability."""
    if not classes:
        return None, 0.0
    output = max(classes, key=likelihood.__getitem__)
    return classes[output] if likelihood[output] >= 0.5 else None, likelihood[output]
