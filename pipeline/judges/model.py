"""`model:` is a language model behind an API, asked through litellm or directly."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from pipeline.calls.endpoint import LABEL_TOKENS, MODERATIONS
from pipeline.calls.hosted import CLAUDE_REPLY_TOKENS, HostedEndpoint, variables_for
from pipeline.calls.spend import Usage
from pipeline.calls.store import Store
from pipeline.core.hashing import digest
from pipeline.core.manifest import JudgeDescription
from pipeline.core.text import plural
from pipeline.errors import InputError
from pipeline.judges.base import Task
from pipeline.judges.guards import Guard, guard_file, guard_for
from pipeline.judges.interpreter import Interpreter
from pipeline.judges.probabilities import LogProbabilities
from pipeline.judges.prompted import PromptedJudge
from pipeline.judges.question import RubricQuestion

REASON_TOKENS = 40
REPLY_MARGIN = 4  # how far a reply's tokens may exceed the guess at them
THINKING_TOKENS = 16_384


class ModelJudge(PromptedJudge):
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

    @property
    def model_name(self) -> str:
        return self.model

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        return replace(super().describe(sent), items_per_call=self.items_per_call)

    def plain_endpoint(self, environment: Mapping[str, str]) -> HostedEndpoint:
        return HostedEndpoint(
            model=self.model,
            params=self.params,
            api_base=self.api_base,
            api_key_env=self.api_key_env,
            variables=variables_for(self.model, self.api_key_env, environment),
            transport=self.transport,
            json_schema=self.json_schema,
            logprobs=self.wants_probabilities,
            items_per_call=self.items_per_call,
            reply_tokens_per_item=self._reply_tokens_per_item,
            timeout=self.timeout,
            batch=self.batch,
            **self._endpoint_options(),
        )

    def question(self, task: Task) -> RubricQuestion:
        guard = guard_for(self.prompt, self.model)
        question = self._guard_question(guard, task) if guard else self._rubric_question(task)
        probability = LogProbabilities(question.interpreter.words, task.rubric) if self.wants_probabilities else None
        return replace(question, server_may_cut=True, probability=probability)

    def _guard_question(self, guard: Guard, task: Task) -> RubricQuestion:
        question = super()._guard_question(guard, task)
        assert isinstance(question.endpoint, HostedEndpoint)
        endpoint = replace(
            question.endpoint,
            needs_exact_prompt=guard.route != MODERATIONS,
            chat_template=guard.chat_template and guard_file(guard.chat_template),
        )
        return replace(question, endpoint=endpoint)

    def _rubric_question(self, task: Task) -> RubricQuestion:
        interpreter = Interpreter(self, task.rubric, extract=self.extract)
        choices = self._choices(task.rubric, interpreter)
        numbered = self.items_per_call > 1
        if numbered and (task.rubric.pairwise or self.extract or self.wants_probabilities):
            raise InputError(
                f"Judge '{self.name}': pairs, `extract` and probabilities take one row in each call. "
                "Remove `items_per_call`."
            )
        default = "numbered" if numbered else task.rubric.prompt or ("pair" if task.rubric.pairwise else "single")
        template = self._template(self.prompt or default, task, choices, numbered=numbered, explain=self.explain)
        # A user's own template may ask for another format than our schema's.
        schema = self._reply_schema(choices) if template.built_in or self.json_schema else None
        return RubricQuestion(
            endpoint=replace(self.plain_endpoint(task.environment), schema=schema, default_params=self._token_limit()),
            prompt=template,
            interpreter=interpreter,
            names=task.rubric.vocabulary,
            repeats=self.repeats,
            max_chars=self.max_chars,
            explains=self.explain,
            reminder=f"Reminder: answer in the format asked for, with exactly one of: {', '.join(choices)}.",
        )

    @property
    def _reply_tokens_per_item(self) -> int:
        return LABEL_TOKENS + REASON_TOKENS if self.explain else LABEL_TOKENS

    def _token_limit(self) -> dict[str, int]:
        """Claude must be given a limit. litellm's would be the model's longest reply, which some quotas reserve."""
        if not re.search("^anthropic/|claude", self.model):
            return {}
        limit = max(CLAUDE_REPLY_TOKENS, REPLY_MARGIN * self.items_per_call * self._reply_tokens_per_item)
        thinking = self.params.get("thinking")
        if thinking or "reasoning_effort" in self.params:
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
