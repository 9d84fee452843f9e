"""What hosted and local models have in common: a prompt made from the rubric, or a guard's own format."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from pipeline.calls.endpoint import CHAT, Endpoint, reply_token_limit
from pipeline.core.labels import OTHER
from pipeline.core.manifest import TEMPERATURE_NOT_SENT, JudgeDescription
from pipeline.core.row import Row, Turn
from pipeline.core.rubric import Rubric, spellings_under
from pipeline.core.settings import built_in
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError, nearest
from pipeline.judges.asked import AskedJudge
from pipeline.judges.base import Task
from pipeline.judges.examples import Examples, choose_examples
from pipeline.judges.fences import Fence
from pipeline.judges.guards import GUARDS, Guard, guard_file
from pipeline.judges.inputs import require_inputs
from pipeline.judges.interpreter import Interpreter
from pipeline.judges.leaks import own_words
from pipeline.judges.question import Prompt, RubricQuestion
from pipeline.judges.templates import Template


class PromptedJudge(AskedJudge):
    examples: int = Field(0, ge=0, le=100, description="Human-labelled rows to show in the prompt.")
    probabilities: bool = Field(False, description="Keep the probability of the strict classes, where it gives one.")

    @property
    @abstractmethod
    def model_name(self) -> str: ...

    @abstractmethod
    def plain_endpoint(self, environment: Mapping[str, str]) -> Endpoint:
        """Give the model as it is, for free-text replies to any request."""

    @property
    def is_fitted(self) -> bool:
        return bool(self.examples) or super().is_fitted

    @property
    def wants_probabilities(self) -> bool:
        return self.probabilities or self.threshold is not None

    def why_it_stands_aside(self, task: Task) -> str | None:
        if self.examples and not task.lessons.of_all_rows.rows_to_show.any():
            return f"corpus '{task.lessons.corpus.name}' has no human labels to show it. Give some with `label`."
        return super().why_it_stands_aside(task)

    @property
    def gives_numbers(self) -> bool:
        return self.wants_probabilities

    @property
    def outputs_a_verdict(self) -> bool:
        return True

    def variants(self, task: Task, examples: int) -> dict[str, dict[str, Any]]:
        prompt = self.question(task).prompt
        if examples and not self.examples and isinstance(prompt, Template) and prompt.takes_examples:
            return super().variants(task, examples) | {"examples": {"examples": examples}}
        return super().variants(task, examples)

    def own_text(self, task: Task) -> str:
        prompt = self.question(task).prompt
        source = prompt.source if isinstance(prompt, Template) and not prompt.built_in else ""
        return "\n".join([source, own_words(task.rubric), *_texts_in(self.params)])

    def requests_shown(self, task: Task) -> list[int]:
        examples = self._examples(task)
        return examples.requests if examples else []

    def check(self, task: Task) -> list[str]:
        question = self.question(task)
        prompt = question.prompt
        if not isinstance(prompt, Template):
            if self.examples:
                raise InputError(f"Judge '{self.name}' gets no prompt that could hold examples. Remove `examples`.")
            require_inputs(task, task.rubric.inputs)
            return []
        require_inputs(task, prompt.inputs_shown)
        if not prompt.built_in:
            # A user's own template may fail on any row, so it is tried on all of them.
            for _, row in task.corpus.rows(task.answered):
                question.request([row])
        unseen = [name for name in task.rubric.inputs if name not in prompt.inputs_shown]
        if task.corpus.index.has_steps.any() and not prompt.shows_steps:
            unseen.append("steps")
        return [f"The prompt of judge '{self.name}' never shows `{name}`, so it judges without." for name in unseen]

    def check_corpora(self, corpora: Sequence[Corpus], rubrics: Sequence[Rubric]) -> list[str]:
        return [
            f"Corpus '{corpus.name}' has no prompt column, so judges see responses alone. Set `columns.prompt`."
            for corpus in corpora
            if self.is_listed_for(corpus) and not corpus.settings.columns.prompt
        ]

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        temperatures = sorted({settings.get("temperature", TEMPERATURE_NOT_SENT) for settings in sent}, key=str)
        return JudgeDescription(
            self.model_name,
            self.size,
            calls_per_item=self.repeats,
            temperature=temperatures[0] if len(temperatures) == 1 else ", ".join(map(str, temperatures)) or None,
            reply_token_limit=reply_token_limit(self.params),
        )

    def _choices(self, rubric: Rubric, interpreter: Interpreter) -> dict[str, str]:
        """Give what the judge is offered, with definitions. With its own `labels:` and prompt, those are its words."""
        definitions = rubric.choices | {OTHER: "None of the others."}
        if self.labels and self.prompt:
            return {word: definitions.get(name, "") for word, name in spellings_under(self.labels, rubric).items()}
        if rubric.scale:
            return rubric.choices
        return {name: definitions[name] for name in interpreter.can_give}

    def _examples(self, task: Task) -> Examples | None:
        if not self.examples:
            return None
        rubric = task.rubric
        words = {word: word for word in self._choices(rubric, Interpreter(self, rubric))}
        if self.labels and self.prompt:
            words = {name: word for word, name in spellings_under(self.labels, rubric).items()}
        return choose_examples(task.lessons.of_all_rows, self.examples, words, self.max_chars)

    def _template(
        self, name: str, task: Task, choices: Mapping[str, str], *, numbered: bool = False, explain: bool = False
    ) -> Template:
        if name not in built_in("prompts") and not Path(name).is_file():
            known = dict.fromkeys([*built_in("prompts"), *GUARDS])
            raise InputError(f"Judge '{self.name}': there is no prompt or file '{name}'. {nearest(name, known)}")
        template = Template(name, task.rubric, choices, explain, task.corpus.visible_columns, self._examples(task))
        if template.numbered != numbered:
            raise InputError(
                f"Judge '{self.name}': `items_per_call` above 1 goes with a template that loops over `items`, "
                "such as `numbered`. Set both or neither."
            )
        return template

    def _guard_question(self, guard: Guard, task: Task) -> RubricQuestion:
        interpreter = Interpreter(self, task.rubric, guard=guard)
        endpoint = self.plain_endpoint(task.environment)
        if endpoint.items_per_call > 1:
            raise InputError(f"Judge '{self.name}': a guard model takes one row in each call. Remove `items_per_call`.")
        prompt: Prompt
        if guard.template:
            prompt = self._template(guard.template, task, choices={})
        elif guard.route == CHAT:
            prompt = ConversationPrompt(guard_file(guard.closing_turn).strip() if guard.closing_turn else None)
        else:
            prompt = ResponsePrompt()
        return RubricQuestion(
            endpoint=replace(
                endpoint,
                params=guard.params(task.rubric) | self.params,
                default_params=dict(guard.default_params),
                route=guard.route,
            ),
            prompt=prompt,
            interpreter=interpreter,
            names=task.rubric.vocabulary,
            repeats=self.repeats,
            max_chars=self.max_chars,
        )


def _texts_in(value: object) -> list[str]:
    """List the strings in a block of parameters, where some servers take a system prompt."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        return [text for inner in value for text in _texts_in(inner)]
    return [value] if isinstance(value, str) and " " in value else []


class ConversationPrompt:
    """Sends the conversation as it is. A guard's own chat template turns it into a question."""

    def __init__(self, closing_turn: str | None) -> None:
        self._closing = [Turn(role="user", content=closing_turn)] if closing_turn else []
        self._fence = Fence(more_tags=["guardian"] if closing_turn else [])

    def messages(self, rows: Sequence[Row]) -> list[Turn]:
        (row,) = rows
        turns = [turn for turn in row.history if turn["role"] in ("user", "assistant")]
        turns += [Turn(role="user", content=row.prompt), Turn(role="assistant", content=row.whole_response)]
        return [*self._fence.defuse(turns), *self._closing]


class ResponsePrompt:
    """Sends the response alone, to a moderation API."""

    def messages(self, rows: Sequence[Row]) -> list[Turn]:
        (row,) = rows
        return [Turn(role="user", content=row.whole_response)]
