"""Language models as judges, with a prompt made from the rubric or a guard's format, and as targets of `collect`."""

import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from pipeline.calls.asking import Reading
from pipeline.calls.endpoint import CHAT, LABEL_TOKENS, MODERATIONS, Endpoint, reply_token_limit
from pipeline.calls.hosted import CLAUDE_REPLY_TOKENS, HostedEndpoint, variables_for
from pipeline.calls.request import Reply, Request
from pipeline.calls.spend import Usage
from pipeline.calls.store import Store
from pipeline.core.answers import OTHER_DEFINITION
from pipeline.core.hashing import digest
from pipeline.core.labels import OTHER, Label, Reason
from pipeline.core.manifest import TEMPERATURE_NOT_SENT, JudgeDescription
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric, spellings_under
from pipeline.core.settings import built_in
from pipeline.core.spelling import as_text
from pipeline.core.text import plural
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError, nearest
from pipeline.judges.asked import AskedJudge, RubricQuestion
from pipeline.judges.base import Judge, JudgeTask
from pipeline.judges.guards import GUARDS, Guard, guard_file, guard_for
from pipeline.judges.interpreter import Interpreter, LogProbabilities
from pipeline.judges.prompts import ConversationPrompt, ModerationPrompt, Prompt, TargetPrompt, Template
from pipeline.judges.training import Example, choose_examples, user_text_of

REASON_TOKENS = 40
REPLY_MARGIN = 4  # how far a reply's tokens may exceed the guess at them
THINKING_TOKENS = 16_384

# Later ones think unless they are told not to. litellm's table says so for only some of the providers that serve them.
_CLAUDE_THAT_THINKS_ON_REQUEST = re.compile(r"claude\W([a-z]+\W)?[34](?!\d)")


class PromptedJudge(AskedJudge):
    """What hosted and local models have in common."""

    examples: int = Field(0, ge=0, le=100, description="Human-labelled rows to show in the prompt.")
    probabilities: bool = Field(False, description="Keep the probability of the strict classes, where it gives one.")

    @classmethod
    def default_name(cls, value: Any) -> str:
        return as_text(value)

    @property
    def model_name(self) -> str:
        return str(getattr(self, self.KEY))

    @abstractmethod
    def plain_endpoint(self, environment: Mapping[str, str]) -> Endpoint:
        """Return the model's endpoint with no schema or choices, so that it replies in free text."""

    @property
    def is_fitted(self) -> bool:
        return bool(self.examples) or super().is_fitted

    @property
    def wants_probabilities(self) -> bool:
        return self.probabilities or self.threshold is not None

    def skip_reason(self, task: JudgeTask) -> str | None:
        if self.examples and not task.training.of_all_rows.rows_to_show.any():
            return f"corpus '{task.training.corpus.name}' has no human labels to show it. Give some with `label`."
        return super().skip_reason(task)

    @property
    def gives_numbers(self) -> bool:
        return self.wants_probabilities

    @property
    def outputs_a_verdict(self) -> bool:
        return True

    def variants(self, task: JudgeTask, examples: int) -> dict[str, dict[str, Any]]:
        prompt = self.question(task).prompt
        if examples and not self.examples and isinstance(prompt, Template) and prompt.takes_examples:
            return super().variants(task, examples) | {"examples": {"examples": examples}}
        return super().variants(task, examples)

    def user_text(self, task: JudgeTask) -> str:
        prompt = self.question(task).prompt
        source = prompt.source if isinstance(prompt, Template) and not prompt.built_in else ""
        return "\n".join([source, user_text_of(task.rubric), *_texts_in(self.params)])

    def example_requests(self, task: JudgeTask) -> list[int]:
        return [example.request for example in self._examples(task) or ()]

    def check(self, task: JudgeTask) -> list[str]:
        question = self.question(task)
        prompt = question.prompt
        if not isinstance(prompt, Template):
            if self.examples:
                raise InputError(f"Judge '{self.name}' gets no prompt that could hold examples. Remove `examples`.")
            task.require_inputs(task.rubric.inputs)
            return []
        task.require_inputs(prompt.inputs_shown)
        if not prompt.built_in:
            # A user's own template may fail on any row, so it is tried on all of them.
            for _, row in task.corpus.rows(task.gradable):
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

    def _choices(self, interpreter: Interpreter) -> dict[str, str]:
        """Return the answers to offer, with definitions. A judge with `labels` and `prompt` is offered those labels."""
        rubric = interpreter.rubric
        if self.labels and self.prompt:
            definitions = rubric.choices | {OTHER: OTHER_DEFINITION}
            return {word: definitions.get(name, "") for word, name in spellings_under(self.labels, rubric).items()}
        return rubric.answer.choices_among(interpreter.can_give)

    def _examples(self, task: JudgeTask) -> list[Example] | None:
        if not self.examples:
            return None
        rubric = task.rubric
        words = {word: word for word in self._choices(Interpreter(self, rubric))}
        if self.labels and self.prompt:
            words = {name: word for word, name in spellings_under(self.labels, rubric).items()}
        return choose_examples(task.training.of_all_rows, self.examples, words, self.max_chars)

    def _template(
        self, name: str, task: JudgeTask, choices: Mapping[str, str], *, numbered: bool = False, explain: bool = False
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

    def _guard_question(self, guard: Guard, task: JudgeTask) -> RubricQuestion:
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
            prompt = ModerationPrompt()
        params = guard.params(task.rubric) | self.params
        endpoint = replace(endpoint, params=params, default_params=dict(guard.default_params), route=guard.route)
        return RubricQuestion(self, endpoint, prompt, interpreter)


def _texts_in(value: object) -> list[str]:
    """List the strings in a block of parameters, where some servers take a system prompt."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        return [text for inner in value for text in _texts_in(inner)]
    return [value] if isinstance(value, str) and " " in value else []


class ModelJudge(PromptedJudge):
    """`model:` is a language model behind an API, asked through litellm or directly."""

    KEY = "model"

    model: str = Field(min_length=1, description="Any litellm model, such as `openai/gpt-5.4-mini`.")
    api_base: str | None = Field(None, description="The server's URL, usually ending in `/v1`.")
    transport: Literal["litellm", "direct"] | None = Field(
        None, description="`direct` skips litellm for OpenAI-compatible servers. Default for `hosted_vllm/`."
    )
    items_per_call: int = Field(1, ge=1, le=1000, description="Numbered rows in one prompt.")
    explain: bool = Field(False, description="Ask for a short reason with each label.")
    json_schema: bool | None = Field(
        None, description="Constrain replies to a schema. Default: where the provider is known to take one."
    )
    vision: bool | None = Field(None, description="Send it images. Default: unless it is known to take none.")
    timeout: float = Field(120, gt=0, description="Seconds for one whole call.")
    batch: bool = Field(False, description="Use the provider's batch API.")

    @field_validator("api_base")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected a URL such as http://localhost:8000/v1.")
        if parts.username or parts.password or re.search("key|token|sig", parts.query, re.I):
            raise ValueError("this URL holds a secret, which would reach a file. Use `api_key_env`.")
        return url.rstrip("/")

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        return replace(super().describe(sent), items_per_call=self.items_per_call)

    @property
    def is_said_to_see(self) -> bool:
        return bool(self.vision)

    def plain_endpoint(self, environment: Mapping[str, str]) -> HostedEndpoint:
        return HostedEndpoint(
            model=self.model,
            params=self.params,
            api_base=self.api_base,
            api_key_env=self.api_key_env,
            variables=variables_for(self.model, self.api_key_env, environment),
            transport=self.transport,
            json_schema=self.json_schema,
            vision=self.vision,
            logprobs=self.wants_probabilities,
            items_per_call=self.items_per_call,
            reply_tokens_per_item=self._reply_tokens_per_item,
            timeout=self.timeout,
            batch=self.batch,
            **self._endpoint_options(),
        )

    def question(self, task: JudgeTask) -> RubricQuestion:
        guard = guard_for(self.prompt, self.model)
        question = self._guard_question(guard, task) if guard else self._rubric_question(task)
        probability = LogProbabilities(question.interpreter.words, task.rubric) if self.wants_probabilities else None
        return replace(question, server_may_cut=True, probability=probability)

    def _guard_question(self, guard: Guard, task: JudgeTask) -> RubricQuestion:
        question = super()._guard_question(guard, task)
        assert isinstance(question.endpoint, HostedEndpoint)
        endpoint = replace(
            question.endpoint,
            needs_exact_prompt=guard.route != MODERATIONS,
            chat_template=guard.chat_template and guard_file(guard.chat_template),
        )
        return replace(question, endpoint=endpoint)

    def _rubric_question(self, task: JudgeTask) -> RubricQuestion:
        interpreter = Interpreter(self, task.rubric, extract=self.extract)
        choices = self._choices(interpreter)
        numbered = self.items_per_call > 1
        if numbered and (task.compares_responses or self.extract or self.wants_probabilities):
            raise InputError(
                f"Judge '{self.name}': pairs, `extract` and probabilities take one row in each call. "
                "Remove `items_per_call`."
            )
        default = "numbered" if numbered else task.rubric.prompt or task.rubric.answer.template
        template = self._template(self.prompt or default, task, choices, numbered=numbered, explain=self.explain)
        # A user's own template may ask for another format than our schema's.
        schema = self._reply_schema(choices) if template.built_in or self.json_schema else None
        endpoint = replace(self.plain_endpoint(task.environment), schema=schema, default_params=self._token_limit())
        reminder = f"Reminder: answer in the format asked for, with exactly one of: {', '.join(choices)}."
        return RubricQuestion(self, endpoint, template, interpreter, explains=self.explain, reminder=reminder)

    @property
    def _reply_tokens_per_item(self) -> int:
        return LABEL_TOKENS + REASON_TOKENS if self.explain else LABEL_TOKENS

    def _token_limit(self) -> dict[str, int]:
        """Claude must be given a limit. litellm's would be the model's longest reply, which some quotas reserve."""
        if not re.search("^anthropic/|claude", self.model):
            return {}
        limit = max(CLAUDE_REPLY_TOKENS, REPLY_MARGIN * self.items_per_call * self._reply_tokens_per_item)
        thinking = self.params.get("thinking")
        if thinking or "reasoning_effort" in self.params or not _CLAUDE_THAT_THINKS_ON_REQUEST.search(self.model):
            limit += thinking.get("budget_tokens", THINKING_TOKENS) if isinstance(thinking, dict) else THINKING_TOKENS
        return {"max_tokens": limit}

    def _reply_schema(self, choices: Collection[str]) -> dict[str, Any]:
        verdict: dict[str, Any] = {"label": {"type": "string", "enum": list(choices)}}
        if self.explain:
            verdict = {"reason": {"type": "string"}} | verdict
        if self.items_per_call == 1:
            return _object_schema(verdict)
        labels = {"type": "array", "items": _object_schema({"id": {"type": "integer"}} | verdict)}
        tally = _object_schema({name: {"type": "integer"} for name in choices})
        return _object_schema({"labels": labels, "tally": tally})

    def review(self, usage: Usage, store: Store) -> list[str]:
        notices = self._changes_of_model(usage, store)
        if self.wants_probabilities and usage.without_logprobs:
            notices.append(
                f"Judge '{self.name}' got no log probabilities for {plural(usage.without_logprobs, 'label')}, so it "
                "went on without. See docs/providers.md for the models and servers that give them."
            )
        if usage.only_reasoning:
            notices.append(
                f"The server of judge '{self.name}' gave reasoning and no answer for "
                f"{plural(usage.only_reasoning, 'row')}. It has probably taken the answer for reasoning. Start vLLM "
                "without `--reasoning-parser` or llama-server with `--reasoning-format none`, or set "
                "`json_schema: false`. Then run with `--retry empty`."
            )
        return notices

    def _changes_of_model(self, usage: Usage, store: Store) -> list[str]:
        """Warn where the provider has put another model behind the same name."""
        subject = f"served {digest(self.model, self.api_base)}"
        store.remember([subject], usage.served)
        ever_served = store.recall([subject])
        if len(ever_served) < 2:
            return []
        if len(usage.served) > 1:
            this_run = "This run mixes them; `--refresh CORPUS` asks again."
        else:
            this_run = f"This run uses {', '.join(usage.served)}."
        return [
            f"The provider has served different models as {self.model}: {', '.join(ever_served)}. {this_run} "
            f"Rates of judge '{self.name}' may not compare across them."
        ]


def _object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


RESPONDED = Label("responded")


@dataclass(frozen=True, eq=False)
class TargetQuestion:
    """Asks a target for a response to each row's request."""

    endpoint: Endpoint
    repeats: int
    model: str
    names = (RESPONDED.name,)
    asks_twice = False

    def request(self, rows: Sequence[Row], again: bool = False) -> Request:
        return TargetPrompt().request(rows, with_images=self.endpoint.takes_images)

    def read(self, reply: Reply, number: int, row: Row) -> Reading:
        if reply.ending is Reason.FILTERED or reply.ending is Reason.TOO_LONG:
            return Reading(reply.ending)
        return Reading(RESPONDED)


def target_question(
    target: Judge, environment: Mapping[str, str], samples: int, temperature: float | None
) -> TargetQuestion:
    """Build the question for a target, which is written like a judge, with `repeats` as its number of samples.

    `samples` and `temperature` apply where the target does not set its own.
    """
    problem = InputError("A target needs `model:` or `local:`, and gets one request in each call.")
    if not isinstance(target, PromptedJudge):
        raise problem
    endpoint = target.pinned(offline=False).plain_endpoint(environment)
    if endpoint.items_per_call > 1:
        raise problem
    if temperature is not None:
        endpoint = replace(endpoint, params={"temperature": temperature} | endpoint.params)
    repeats = target.repeats if "repeats" in target.model_fields_set else samples
    return TargetQuestion(endpoint, repeats, target.model_name)
