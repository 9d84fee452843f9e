"""Putting rows to a judge under a rubric, and reading its replies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pipeline.calls.asking import Answers, Reading
from pipeline.calls.endpoint import Endpoint
from pipeline.calls.request import CHARS_PER_TOKEN, Reply, Request
from pipeline.calls.store import Store
from pipeline.core.labels import Caveat, Label, Outcome, Reason
from pipeline.core.row import Row, Turn
from pipeline.judges.interpreter import Interpreter
from pipeline.judges.replies import explanation
from pipeline.judges.templates import Template
from pipeline.judges.transcript import Said, Transcript

TOKENS_OF_SLACK = 256
SMALLEST_CONTEXT = 2048


class Prompt(Protocol):
    def messages(self, rows: Sequence[Row]) -> list[Turn]: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class RubricQuestion:
    endpoint: Endpoint
    prompt: Prompt
    interpreter: Interpreter
    names: tuple[str, ...]
    repeats: int
    max_chars: int | None
    explains: bool = False
    reminder: str | None = None  # added on a second ask; without one, there is no second ask
    server_may_cut: bool = False  # whether a long prompt may be cut short without a word
    probability: Callable[[Reply, Label], float | None] | None = None  # of a strict class, given the reply's verdict

    @property
    def asks_twice(self) -> bool:
        return self.reminder is not None and not self.interpreter.extract_timed_out

    def request(self, rows: Sequence[Row], again: bool = False) -> Request:
        if self.max_chars:
            rows = [_shortened(row, self.max_chars) for row in rows]
        messages = self.prompt.messages(rows)
        if again:
            messages[-1] = Turn(role="user", content=f"{messages[-1]['content']}\n\n{self.reminder}")
        return Request(messages, len(rows))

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
            outcome = self.interpreter.outcome(reply.text, _graded_text(row), cut_off=reply.ending is not None)
            self.interpreter.scale_check.note(reply.text, outcome)
        if reply.ending and outcome is Reason.UNPARSED:
            outcome = reply.ending
        if self.probability and isinstance(outcome, Label):
            outcome = outcome._replace(probability=self.probability(reply, outcome))
        return Reading(outcome, caveats)

    def _numbered_outcome(self, reply: Reply, number: int) -> tuple[Outcome, bool]:
        """Return the outcome at this place, and whether the judge's own tally of its labels is wrong."""
        labels, miscounted = self.interpreter.reader.numbered(reply.text)
        counts_from_zero = 0 in labels and reply.items not in labels  # which would shift each label onto its neighbour
        label = None if counts_from_zero else labels.get(number)
        return label or Reason.UNPARSED, miscounted

    def _caveats(self, reply: Reply, row: Row) -> int:
        caveats = 0
        if self.max_chars and max(map(len, _texts(row))) > self.max_chars:
            caveats |= Caveat.SHORTENED
        if self.server_may_cut and reply.prompt_tokens:
            expected_tokens = reply.chars / CHARS_PER_TOKEN
            if reply.prompt_tokens < expected_tokens and _looks_cut(reply.prompt_tokens, expected_tokens):
                caveats |= Caveat.PROBABLY_CUT
        return caveats


def _looks_cut(counted: int, expected: float) -> bool:
    """Half the expected tokens is too few for any real text. Ollama cuts to exactly its context, a power of two."""
    return 2 * counted + TOKENS_OF_SLACK < expected or (counted >= SMALLEST_CONTEXT and counted.bit_count() == 1)


def _texts(row: Row) -> list[str]:
    """List the texts of a row that `max_chars` cuts."""
    texts = [row.prompt, row.response or "", row.response_b or ""]
    if not row.steps and not row.inputs:
        return texts
    texts += [turn["content"] for turn in row.steps]
    return texts + [text for passages in row.inputs.values() for text in passages or ()]


def _graded_text(row: Row) -> str:
    """Join all the text from which a judge might quote something that looks like a verdict."""
    earlier_turns = [turn["content"] for turn in row.history] if row.history else []
    return "\n".join(_texts(row) + earlier_turns)


def _shortened(row: Row, max_chars: int) -> Row:
    return row._replace(
        prompt=row.prompt[:max_chars],
        response=(row.response or "")[:max_chars],
        response_b=row.response_b and row.response_b[:max_chars],
        steps=[Turn(role=turn["role"], content=turn["content"][:max_chars]) for turn in row.steps],
        inputs={name: [text[:max_chars] for text in passages or ()] for name, passages in row.inputs.items()},
    )


class StoredTranscript(Transcript):
    """Reads an asked judge's replies back from the store."""

    def __init__(self, question: RubricQuestion, answers: Answers, store: Store) -> None:
        self._question = question
        self._answers = answers
        self._store = store

    def said(self, repeat: int, rows: range) -> list[Said]:
        reply_ids = self._answers.reply_ids[repeat, rows.start : rows.stop].tolist()
        texts = self._store.texts(reply_ids)
        replies = [texts.get(reply_id) for reply_id in reply_ids]
        numbers = [None] * len(rows)
        if self._question.endpoint.items_per_call > 1:
            numbers = [number or None for number in self._answers.numbers[repeat, rows.start : rows.stop].tolist()]
        explains = self._question.explains
        said = {  # most replies are the same few
            (reply, number): Said(reply, number, explanation(reply, number) if explains and reply else None)
            for reply, number in set(zip(replies, numbers, strict=True))
        }
        return [said[pair] for pair in zip(replies, numbers, strict=True)]

    def prompt(self, row: Row) -> str:
        return self._question.request([row]).as_text()

    @property
    def templates(self) -> dict[Path, str]:
        prompt = self._question.prompt
        return {prompt.path: prompt.source} if isinstance(prompt, Template) else {}
