"""What the judges that are asked have in common: their replies come from calls, and are stored."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from pipeline.calls.asking import Job, ReadRows
from pipeline.calls.endpoint import Price
from pipeline.calls.session import Session
from pipeline.calls.spend import Usage
from pipeline.calls.store import Store
from pipeline.calls.throttle import Pace
from pipeline.core.labels import Labels, Reason
from pipeline.core.settings import beside_config, built_in
from pipeline.judges.base import Judgement, Task
from pipeline.judges.interpreter import Extract
from pipeline.judges.pairs import combined, swapped_back, swapped_rows
from pipeline.judges.params import Params
from pipeline.judges.question import RubricQuestion, StoredTranscript
from pipeline.judges.thresholds import Thresholded
from pipeline.judges.unreadable import unreadable_notice

_LOOKS_LIKE_A_KEY = re.compile(r"(?=[^_]*[a-z])[^_]{24}")  # a long run without underscores, not all in capitals
_SAMPLING_PARAMS = ("temperature", "max_tokens", "top_p", "seed")


class AskedJudge(Thresholded):
    """A kind that extends this says how to build its `question`."""

    is_asked = True

    prompt: str | None = Field(None, description="A template's name or path, or a guard format.")
    extract: Extract = None
    max_unreadable: float = Field(
        0.5, gt=0, le=1, description="It stops where a larger share of replies is unreadable."
    )
    params: Params = Field({}, description="Sent as given, such as `temperature`.")
    api_key_env: str | None = Field(None, description="The environment variable that holds the key.")
    repeats: int = Field(1, ge=1, le=99, description="Times each row is asked. The majority is its label.")
    max_chars: int | None = Field(
        None, ge=1, description="Cut each request, response, step and passage to this length."
    )
    concurrency: int = Field(64, ge=1, le=4096, description="The most calls in flight.")
    requests_per_minute: float | None = Field(None, gt=0, description="A request limit to pace to.")
    tokens_per_minute: float | None = Field(None, gt=0, description="A token limit to pace to.")
    retries: int = Field(8, ge=0, description="Further tries after a passing fault.")
    price: Price | None = Field(None, description="Default: litellm's price table, or free without a provider.")
    workers: int = Field(2, ge=1, description="With `engine: ray`: actors for this judge.")
    gpus: float = Field(0, ge=0, description="With `engine: ray`: GPUs for each actor.")

    @abstractmethod
    def question(self, task: Task) -> RubricQuestion: ...

    def check(self, task: Task) -> list[str]:
        """Raise an `InputError` for anything in the task that would fail, before any call. Return any notices."""
        self.question(task)
        return []

    async def ask(self, task: Task, session: Session) -> Judgement:
        if not task.rubric.pairwise:
            return await self._ask_about(task.corpus.rows, task, session)
        a_first, b_first = await asyncio.gather(
            self._ask_about(task.corpus.rows, task, session),
            self._ask_about(swapped_rows(task.corpus.rows), task, session),
        )
        return combined(a_first, replace(b_first, labels=swapped_back(b_first.labels)))

    async def _ask_about(self, read_rows: ReadRows, task: Task, session: Session) -> Judgement:
        question = self.question(task)
        job = Job(
            question,
            read_rows,
            task.asked_about,
            task.corpus.content_hash,
            task.refresh,
            self.max_unreadable,
            task.corpus.sample_hash,
        )
        answers = await session.ask(job)
        if (extract := question.interpreter.extract) and extract.too_slow:
            session.errors.append(extract.error(self.name))
        codes = np.where(task.wanted_rows & ~task.answered, Reason.NO_RESPONSE.code, answers.labels.codes)
        replied = int((answers.reply_ids > 0).any(axis=0).sum())
        cost = answers.usage.cost / replied if replied and answers.usage.cost is not None else None
        labels = replace(answers.labels, codes=codes, can_give=question.interpreter.can_give, cost_per_row=cost)
        notices = [unreadable_notice(self.name, task.rubric, answers.unreadable)] if answers.unreadable else []
        if mismatch := question.interpreter.scale_check.mismatch():
            labels = labels.where(labels.codes < 0, Labels.of_codes(labels.names, np.array([Reason.UNPARSED.code])))
            notices = [f"{mismatch} Until then its rows are unlabelled. Stored replies are read again at no cost."]
        return Judgement(labels, StoredTranscript(question, answers, session.store), answers.usage, notices)

    def review(self, usage: Usage, store: Store) -> list[str]:
        """Return notices about all the replies that it has used in this run."""
        return []

    def _endpoint_options(self) -> dict[str, Any]:
        """Give the arguments that every kind of `Endpoint` takes."""
        return {
            "judge": self.name,
            "pace": Pace(self.concurrency, self.requests_per_minute, self.tokens_per_minute),
            "retries": self.retries,
            "stated_price": self.price,
            "workers": self.workers,
            "gpus": self.gpus,
        }

    def _variables(self, environment: Mapping[str, str], *names: str) -> dict[str, str]:
        return {name: environment[name] for name in (*names, self.api_key_env) if name and name in environment}

    @model_validator(mode="before")
    @classmethod
    def _sampling_goes_under_params(cls, given: Any) -> Any:
        for key in _SAMPLING_PARAMS:
            if isinstance(given, dict) and key in given:
                raise ValueError(f"'{key}' is sent to the model, so it goes under `params: {{{key}: ...}}`.")
        return given

    @field_validator("api_key_env")
    @classmethod
    def _a_variable_and_not_a_key(cls, name: str) -> str:
        if not name.isidentifier() or _LOOKS_LIKE_A_KEY.search(name):
            raise ValueError("give the name of an environment variable, not the key itself.")
        return name

    @field_validator("prompt")
    @classmethod
    def _file_if_there(cls, name: str, info: ValidationInfo) -> str:
        """A name means a file beside the config, or one in a `prompts/` folder there, where either exists."""
        places = [name] if name in built_in("prompts") else [name, f"prompts/{name}.j2"]
        for place in places:
            path = beside_config(Path(place), info)
            if path.exists():
                return str(path)
        return name
