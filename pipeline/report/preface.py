"""The blocks that a program may put in a report's preface, and how those that no format lays out are shown."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pipeline.report.document import Block, Bullets, Card, Code, Fold, Heading
from pipeline.report.numbers import sentences


class Cards(NamedTuple):
    """Short questions with their answers, shown as a list."""

    cards: Sequence[Card]


class Example(NamedTuple):
    """One row to look at: each rater's label, and the text behind it."""

    id: str
    labels: Sequence[tuple[str, str, bool]]  # rater, label, whether to mark it
    texts: Sequence[tuple[str, str]]  # title, text


class Examples(NamedTuple):
    """Rows that are folded behind one title."""

    title: str
    examples: Sequence[Example]


PrefaceBlock = Block | Cards | Examples


def as_report_blocks(preface: Iterable[PrefaceBlock]) -> Iterator[Block]:
    for block in preface:
        if isinstance(block, Cards):
            yield Bullets([sentences(one.question, f"{one.answer}.", one.detail, one.note) for one in block.cards])
        elif isinstance(block, Examples):
            yield Fold(block.title, "", [part for example in block.examples for part in _example_blocks(example)])
        else:
            yield block


def _example_blocks(example: Example) -> Iterator[Block]:
    yield Heading(example.id, 3)
    yield Bullets([f"{rater}: {label}{' (!)' if is_marked else ''}" for rater, label, is_marked in example.labels])
    for title, text in example.texts:
        yield Heading(title, 4)
        yield Code(text)
