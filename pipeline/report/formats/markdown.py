"""Blocks as Markdown: the whole report, and the summary for a pull request."""

import re
from collections.abc import Iterator, Sequence

from pipeline.core.text import plural, unquoted
from pipeline.report.cells import numeric_columns
from pipeline.report.document import Answer, Block, Bullets, Card, Code, Fold, Heading, Paragraph, Table
from pipeline.report.formats.prose import CODE

SUMMARY_ROWS, SUMMARY_CAUTIONS = 10, 4

_MARKDOWN = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@|^[-+=](?![\d.])|(?<=^\d)\.(?= )")


def markdown(title: str, blocks: Sequence[Block]) -> str:
    return "\n\n".join(part for block in (Heading(title, 1), *blocks) for part in _parts(block)) + "\n"


def summary(answer: Answer) -> str:
    """Give the answer alone. It goes in a pull request, so it stays short and quotes no provider's error."""
    answer = answer._replace(cautions=[unquoted(caution) for caution in answer.cautions])
    left_out = []
    if answer.table and len(answer.table.rows) > SUMMARY_ROWS:
        left_out.append(plural(len(answer.table.rows) - SUMMARY_ROWS, "more line") + " of the table")
        answer = answer._replace(table=answer.table._replace(rows=answer.table.rows[:SUMMARY_ROWS]))
    if len(answer.cautions) > SUMMARY_CAUTIONS:
        left_out.append(plural(len(answer.cautions) - SUMMARY_CAUTIONS, "more caution"))
        answer = answer._replace(cautions=answer.cautions[:SUMMARY_CAUTIONS])
    ending = f"`report.html` has {', '.join([*left_out, 'the evidence'])} and the rows."
    return "\n\n".join([*_answer(answer), ending]) + "\n"


def _parts(block: Block) -> Iterator[str]:
    if isinstance(block, Heading):
        yield f"{'#' * block.level} {_plain(block.text)}"
    elif isinstance(block, Paragraph):
        yield f"> {_prose(block.text)}" if block.tone in ("warning", "bad") else _prose(block.text)
    elif isinstance(block, Bullets):
        yield "\n".join(f"- {_prose(item)}" for item in block.items)
    elif isinstance(block, Code):
        yield _fenced(block.text, "yaml")
    elif isinstance(block, Table):
        yield f"**{_plain(block.caption)}**"
        yield from _table(block)
    elif isinstance(block, Fold):
        yield f"### {_plain(': '.join(filter(None, [block.title, block.gist])))}"
        yield from (part for inner in block.blocks for part in _parts(inner))
    elif isinstance(block, Answer):
        yield from _answer(block)


def _answer(answer: Answer) -> Iterator[str]:
    yield f"## {_plain(answer.headline)}"
    if answer.detail:
        yield _prose(answer.detail)
    if answer.table:
        yield from _table(answer.table)
    if answer.terms:
        yield _plain(answer.terms)
    if answer.cautions:
        yield "\n".join(["> **Keep in mind**", *(f"> - {_prose(caution)}" for caution in answer.cautions)])
    for card in answer.cards:
        yield from _card(card)


def _card(card: Card) -> Iterator[str]:
    yield f"**{_plain(card.question)} {_plain(card.answer)}.** {_prose(card.detail)}"
    if card.command:
        yield _fenced(card.command + "\n", "sh")


def _table(table: Table) -> Iterator[str]:
    rule = ["--:" if numeric else "---" for numeric in numeric_columns(table)]
    lines = [map(_plain, table.header), rule, *(map(_plain, map(str, row)) for row in table.rows)]
    yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    if table.note:
        yield _prose(table.note)


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}{fence}"


def _plain(text: str) -> str:
    escaped = _MARKDOWN.sub(lambda mark: "\\" + mark[0], " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _prose(text: str) -> str:
    """Escape a sentence, but for the commands in it."""
    parts = CODE.split(text)  # every second part is a command
    return "".join(f"`{part}`" if at % 2 else _plain_between_commands(part) for at, part in enumerate(parts))


def _plain_between_commands(text: str) -> str:
    before = " " if text.startswith(" ") else ""
    after = " " if text[1:].endswith(" ") else ""
    return before + _plain(text) + after
