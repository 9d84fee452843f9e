"""Blocks as HTML and as Markdown: the whole report, and the answer alone for a notebook or a pull request.

A format lays the blocks out and escapes them, and decides nothing.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pipeline.core.text import NOTHING, plural, unquoted
from pipeline.report.blocks import (
    CODE,
    Answer,
    Block,
    Bullets,
    Card,
    Code,
    Fold,
    Heading,
    Paragraph,
    Table,
    WorseCases,
    tables_and_charts,
)
from pipeline.report.cases import EXCERPT_CHARS, MOST_CASES, as_lines, excerpts, others
from pipeline.report.cells import numeric_columns
from pipeline.report.charts import axis_of
from pipeline.viewer.section import RowsSection
from pipeline.web.rows import policy_hash, stylesheet

TEMPLATES = Path(__file__).with_name("templates")
FIRST_ROWS, FEW_MORE = 10, 6  # a table shows its first rows, unless only a few more would follow
SHADES = 5
# All the tables of a page hold about this many cells, at some hundred bytes each. Their files are always whole.
MOST_CELLS, MOST_ROWS, FEWEST_ROWS = 25_000, 1000, 3
SUMMARY_ROWS, SUMMARY_CAUTIONS = 10, 4

_MARKDOWN = re.compile(
    r"""
      [\\`*\[\]|~$#]                # marks wherever they stand
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore, unless it is inside a word
    | :(?=//) | (?<=www)\. | @      # what GitHub turns into a link or a mention
    | ^[-+=](?![\d.])               # a bullet or an underline, but not a number's sign
    """,
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def html(title: str, subtitle: str, blocks: Sequence[Block], rows: RowsSection | None = None) -> str:
    style = stylesheet("theme.css") + (TEMPLATES / "page.css").read_text(encoding="utf-8")
    policy = f"default-src 'none'; base-uri 'none'; form-action 'none'; style-src {policy_hash(style)}"
    if rows:
        policy += f" {rows.style_hash}; script-src {rows.script_hash}; img-src data:"
    contents = [
        (f"part-{at}", block.text) for at, block in enumerate(blocks) if isinstance(block, Heading) and block.level == 2
    ]
    if rows:
        contents.append(("rows", "Rows"))
    return (
        _templates()
        .get_template("page.html.j2")
        .render(
            title=title,
            subtitle=subtitle,
            blocks=blocks,
            rows=rows,
            contents=contents,
            most_rows=_most_rows([block for block in tables_and_charts(blocks) if isinstance(block, Table)]),
            style=Markup(style),
            policy=policy,
        )
    )


def notebook_html(answer: Answer, tables: Sequence[Table], report: Path) -> str:
    """Give plain HTML, which takes the notebook's own style."""
    return _templates().get_template("notebook.html.j2").render(answer=answer, tables=tables, report=report)


def _most_rows(tables: Sequence[Table]) -> int:
    """Find how many rows of each table the page has room for."""
    most = min(max((len(table.rows) for table in tables), default=0), MOST_ROWS)
    while most > FEWEST_ROWS and sum(min(most, len(table.rows)) * len(table.header) for table in tables) > MOST_CELLS:
        most = max(FEWEST_ROWS, most * 3 // 4)
    return most


def _html_prose(text: str) -> Markup:
    parts = CODE.split(text)  # every second part is a command
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


@cache
def _templates() -> Environment:
    """Every value is escaped."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "prose": _html_prose,
        "as_lines": as_lines,
        "others": others,
        "numeric": numeric_columns,
        "axis": lambda table: axis_of(table, table.plot) if table.plot else None,
        "along": lambda value, axis: f"{100 * axis.at(value):.1f}%",
        "shade": lambda strength: round(SHADES * strength),
    }
    environment.globals |= {"FIRST_ROWS": FIRST_ROWS, "FEW_MORE": FEW_MORE, "NOTHING": NOTHING}
    return environment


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
    return "\n\n".join([*_answer(answer, SUMMARY_ROWS), ending]) + "\n"


def _parts(block: Block) -> Iterator[str]:
    if isinstance(block, Heading):
        yield f"{'#' * block.level} {_plain(block.text)}"
    elif isinstance(block, Paragraph):
        yield f"> {_markdown_prose(block.text)}" if block.tone in ("warning", "bad") else _markdown_prose(block.text)
    elif isinstance(block, Bullets):
        yield "\n".join(f"- {_markdown_prose(item)}" for item in block.items)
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


def _answer(answer: Answer, most_cases: int = MOST_CASES) -> Iterator[str]:
    yield f"## {_plain(answer.headline)}"
    if answer.detail:
        yield _markdown_prose(answer.detail)
    if answer.worse:
        yield from _worse(answer.worse, most_cases)
    if answer.table:
        yield from _table(answer.table)
    if answer.terms:
        yield _plain(answer.terms)
    if answer.cautions:
        yield "\n".join(["> **Keep in mind**", *(f"> - {_markdown_prose(caution)}" for caution in answer.cautions)])
    for card in answer.cards:
        yield from _card(card)


def _worse(worse: WorseCases, shown: int) -> Iterator[str]:
    yield f"**{_plain(worse.caption)}**"
    rows = []
    for case in worse.cases[:shown]:
        request, before, after = excerpts(case, EXCERPT_CHARS)
        labelled = [
            f"{label}: {text}" if text else label for label, text in ((case.before, before), (case.after, after))
        ]
        rows.append([f"{case.name}: {request}" if request else case.name, *labelled, case.by])
    yield from _table(Table("", "", ["Case", "Before", "After", "By"], rows, note=others(worse, shown)))


def _card(card: Card) -> Iterator[str]:
    yield f"**{_plain(card.question)} {_plain(card.answer)}.** {_markdown_prose(card.detail)}"
    if card.command:
        yield _fenced(card.command + "\n", "sh")


def _table(table: Table) -> Iterator[str]:
    rule = ["--:" if numeric else "---" for numeric in numeric_columns(table)]
    lines = [map(_plain, table.header), rule, *(map(_plain, map(str, row)) for row in table.rows)]
    yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    if table.note:
        yield _markdown_prose(table.note)


def _fenced(text: str, language: str) -> str:
    most_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, most_backticks + 1)
    return f"{fence}{language}\n{text}{fence}"


def _plain(text: str) -> str:
    escaped = _MARKDOWN.sub(lambda mark: "\\" + mark[0], " ".join(text.split()))
    escaped = _LIST_NUMBER.sub(r"\1\\\2", escaped)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown_prose(text: str) -> str:
    """Escape a sentence, but for the commands in it."""
    parts = CODE.split(text)  # every second part is a command
    return "".join(f"`{part}`" if at % 2 else _plain_between_commands(part) for at, part in enumerate(parts))


def _plain_between_commands(text: str) -> str:
    """Keep the spaces at its ends, which part it from the commands."""
    if text == " ":
        return text
    before = " " if text.startswith(" ") else ""
    after = " " if text.endswith(" ") else ""
    return before + _plain(text) + after
