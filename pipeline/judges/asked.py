"""Judges whose replies come from calls, and are stored.

An `AskedJudge` is a spec. For each task it builds a `RubricQuestion`, which makes the requests and reads the replies.
"""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from pipeline.calls.asking import Answers, Job, Reading, ReadRows
from pipeline.calls.endpoint import Endpoint, Price
from pipeline.calls.request import CHARS_PER_TOKEN, Reply, Request
from pipeline.calls.session import Session
from pipeline.calls.store import Store
from pipeline.calls.throttle import Pace
from pipeline.core.arrays import Mask
from pipeline.core.labels import Caveat, Label, Outcome, Reason
from pipeline.core.row import Row
from pipeline.core.settings import beside_config, built_in, can_be_a_path
from pipeline.judges.base import Judgement, JudgeOutput, JudgeTask, Params, Transcript
from pipeline.judges.interpreter import Extract, Interpreter
from pipeline.judges.prompts import Prompt, Template, texts_of
from pipeline.judges.replies import explanation
from pipeline.judges.thresholds import Thresholded

TOKENS_OF_SLACK = 256  # the guess at a short prompt's tokens is too rough to go by
SMALLEST_CONTEXT = 2048  # Ollama's lowest default

_LOOKS_LIKE_A_KEY = re.compile(r"(?=[^_]*[a-z])[^_]{24}")  # a long run without underscores, not all in capitals
_SAMPLING_PARAMS = ("temperature", "max_tokens", "top_p", "seed")


class AskedJudge(Thresholded):
    """The keys of every judge that makes calls. Each kind says how to build its `question`."""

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
        None, ge=1, description="Cut each request, response, step and passage, and the history, to this length."
    )
    concurrency: int = Field(64, ge=1, le=4096, description="The most calls in flight.")
    requests_per_minute: float | None = Field(None, gt=0, description="A request limit to pace to.")
    tokens_per_minute: float | None = Field(None, gt=0, description="A token limit to pace to.")
    retries: int = Field(8, ge=0, description="Further tries after a passing fault.")
    price: Price | None = Field(None, description="Default: litellm's price table, or free without a provider.")
    workers: int = Field(2, ge=1, description="With `engine: ray`: actors for this judge.")
    gpus: float = Field(0, ge=0, description="With `engine: ray`: GPUs for each actor.")

    @abstractmethod
    def question(self, task: JudgeTask) -> "RubricQuestion": ...

    def check(self, task: JudgeTask) -> list[str]:
        """Raise an `InputError` for anything in the task that would fail, before any call. Return any notices."""
        self.question(task)
        return []

    async def ask(self, task: JudgeTask, session: Session) -> Judgement:
        """A model that turns out to take no images is asked again without them."""
        question, has_images = self.question(task), task.corpus.index.has_images
        if not has_images.any():
            return await question.ask(task, session)
        endpoint = question.endpoint

        def can_see() -> bool:
            return endpoint.takes_images and (self.is_said_to_see or not session.refuses_images(endpoint))

        if can_see():
            judgement = await question.ask(task, session)
            if can_see():  # unless those calls showed that it cannot
                return judgement
        judgement = await replace(question, with_images=False).ask(task, session)
        return replace(judgement, labels=judgement.labels.marked(has_images & task.rows_to_judge, Caveat.WITHOUT_IMAGE))

    @property
    def is_said_to_see(self) -> bool:
        return False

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
        if "\n" in name or "{{" in name or not can_be_a_path(name):
            raise ValueError("this takes a template's name or path. Save the text in a file, and name that.")
        places = [name] if name in built_in("prompts") else [name, f"prompts/{name}.j2"]
        for place in places:
            path = beside_config(Path(place), info)
            if path.exists():
                return str(path)
        return name


@dataclass(frozen=True, eq=False)
class RubricQuestion:
    """One judge at work on one task: where its requests go, how they are written, and how its replies are read."""

    judge: AskedJudge
    endpoint: Endpoint
    prompt: Prompt
    interpreter: Interpreter
    explains: bool = False  # whether replies give a reason with the label
    reminder: str | None = None  # added when an unreadable reply is asked for again; with None, it is not
    with_images: bool = True
    server_may_cut: bool = False  # whether the server may silently truncate a long prompt
    probability: Callable[[Reply, Label], float | None] | None = None  # of a strict class, given the reply's verdict

    @property
    def names(self) -> tuple[str, ...]:
        return self.interpreter.rubric.vocabulary

    @property
    def repeats(self) -> int:
        return self.judge.repeats

    @property
    def asks_twice(self) -> bool:
        return self.reminder is not None and not self.interpreter.extract_error()

    async def ask(self, task: JudgeTask, session: Session) -> Judgement:
        """Judge a task's rows. A pair is judged in both orders, since many judges favour the first response."""
        if not task.compares_responses:
            return await self._ask_about(task.corpus.rows, task, session)

        def swapped_rows(wanted: Mask) -> Iterator[tuple[int, Row]]:
            return ((position, row.swapped()) for position, row in task.corpus.rows(wanted))

        a_first, b_first = await asyncio.gather(
            self._ask_about(task.corpus.rows, task, session), self._ask_about(swapped_rows, task, session)
        )
        return Judgement.of_both_orders(a_first, replace(b_first, labels=task.rubric.answer.swapped(b_first.labels)))

    async def _ask_about(self, read_rows: ReadRows, task: JudgeTask, session: Session) -> Judgement:
        corpus, interpreter, limit = task.corpus, self.interpreter, self.judge.max_unreadable
        job = Job(self, read_rows, task.rows_to_judge, corpus.content_hash, task.refresh, limit, corpus.sample_hash)
        answers = await session.ask(job)
        if error := interpreter.extract_error():
            session.errors.append(error)
        codes = np.where(task.wanted_rows & ~task.gradable, Reason.NO_RESPONSE.code, answers.labels.codes)
        replied = int((answers.reply_ids > 0).any(axis=0).sum())
        cost = answers.usage.cost / replied if replied and answers.usage.cost is not None else None
        labels = replace(answers.labels, codes=codes, can_give=interpreter.can_give, cost_per_row=cost)
        notices = [interpreter.unreadable_notice(answers.unreadable)] if answers.unreadable else []
        if mismatch := interpreter.scale_check.mismatch():
            labels = labels.unlabelled_for(Reason.UNPARSED)
            notices = [f"{mismatch} Until then its rows are unlabelled. Stored replies are read again at no cost."]
        return Judgement(labels, _StoredTranscript(self, answers, session.store), answers.usage, notices)

    def request(self, rows: Sequence[Row], again: bool = False) -> Request:
        if self.interpreter.rubric.request == "first":
            rows = [row.from_first_request() for row in rows]
        return self.prompt.request(rows, self.judge.max_chars, self.reminder if again else None, self.with_images)

    def read(self, reply: Reply, number: int, row: Row) -> Reading:
        caveats = self._caveats(reply, row)
        if reply.ending and reply.ending is not Reason.TRUNCATED:
            return Reading(reply.ending, caveats)
        if self.endpoint.items_per_call > 1:
            outcome, miscounted = self._numbered_outcome(reply, number)
            self.interpreter.scale_check.note(reply.text, outcome, item=number)
            if miscounted:
                caveats |= Caveat.TALLY_MISMATCH
        else:
            outcome = self.interpreter.outcome(reply.text, "\n".join(texts_of(row)), cut_off=reply.ended_early)
            self.interpreter.scale_check.note(reply.text, outcome)
        if reply.ending and outcome is Reason.UNPARSED:
            outcome = reply.ending
        if self.probability and isinstance(outcome, Label):
            outcome = outcome._replace(probability=self.probability(reply, outcome))
        return Reading(outcome, caveats)

    def _numbered_outcome(self, reply: Reply, number: int) -> tuple[Outcome, bool]:
        """Return the outcome of item `number`, and whether the judge's own tally of its labels is wrong."""
        labels, miscounted = self.interpreter.reader.numbered(reply.text)
        counts_from_zero = 0 in labels and reply.items not in labels  # which would shift each label onto its neighbour
        label = None if counts_from_zero else labels.get(number)
        was_cut_in = reply.ended_early and number == max(labels, default=0)
        if label and was_cut_in and self.interpreter.reader.may_have_lost_a_digit(label, reply.text):
            label = None
        return label or Reason.UNPARSED, miscounted

    def _caveats(self, reply: Reply, row: Row) -> int:
        caveats = 0
        if max_chars := self.judge.max_chars:
            shown = row.from_first_request() if self.interpreter.rubric.request == "first" else row
            if max(map(len, texts_of(shown))) > max_chars:
                caveats |= Caveat.SHORTENED
        if self.server_may_cut and reply.prompt_tokens:
            expected_tokens = reply.chars / CHARS_PER_TOKEN
            if reply.prompt_tokens < expected_tokens and _looks_cut(reply.prompt_tokens, expected_tokens):
                caveats |= Caveat.PROBABLY_CUT
        return caveats


def _looks_cut(counted: int, expected: float) -> bool:
    """Whether a server counted so few prompt tokens that it must have truncated the prompt.

    Half the expected tokens is too few for any real text. Ollama cuts to exactly its context, a power of two.
    """
    is_under_half = 2 * counted + TOKENS_OF_SLACK < expected
    is_a_power_of_two = counted.bit_count() == 1
    return is_under_half or (is_a_power_of_two and counted >= SMALLEST_CONTEXT)


@dataclass(frozen=True)
class _StoredTranscript(Transcript):
    """Reads a judge's replies back from the store."""

    question: RubricQuestion
    answers: Answers
    store: Store

    def outputs(self, repeat: int, rows: range) -> list[JudgeOutput]:
        reply_ids = self.answers.reply_ids[repeat, rows.start : rows.stop].tolist()
        texts = self.store.texts(reply_ids)
        replies = [texts.get(reply_id) for reply_id in reply_ids]
        numbers = [None] * len(rows)
        if self.question.endpoint.items_per_call > 1:
            numbers = [number or None for number in self.answers.numbers[repeat, rows.start : rows.stop].tolist()]
        explains = self.question.explains
        outputs = {  # most replies are the same few
            (reply, number): JudgeOutput(reply, number, explanation(reply, number) if explains and reply else None)
            for reply, number in set(zip(replies, numbers, strict=True))
        }
        return [outputs[pair] for pair in zip(replies, numbers, strict=True)]

    def prompt(self, row: Row) -> str:
        return self.question.request([row]).as_text()

    @property
    def templates(self) -> dict[Path, str]:
        prompt = self.question.prompt
        return {prompt.path: prompt.source} if isinstance(prompt, Template) else {}
