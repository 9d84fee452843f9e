"""Blocks as HTML: one offline page, and the answer alone for a notebook."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pipeline.core.text import NOTHING
from pipeline.report.cells import numeric_columns
from pipeline.report.charts import axis_of
from pipeline.report.document import Answer, Block, Heading, Table, tables_and_charts
from pipeline.report.formats.prose import CODE
from pipeline.report.rows.section import RowsSection
from pipeline.web.styles import stylesheet

HERE = Path(__file__).parent
FIRST_ROWS, FEW_MORE = 10, 6  # a table shows its first rows, unless only a few more would follow
SHADES = 5
# All the tables of a page hold about this many cells, at some hundred bytes each. Their files are always whole.
MOST_CELLS, FEWEST_ROWS = 25_000, 3


def html(title: str, subtitle: str, blocks: Sequence[Block], rows: RowsSection | None = None) -> str:
    style = stylesheet("theme.css") + (HERE / "page.css").read_text(encoding="utf-8")
    own_hash = f"'sha256-{base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()}'"
    policy = f"default-src 'none'; base-uri 'none'; form-action 'none'; style-src {own_hash}"
    if rows:
        policy += f" {rows.style_hash}; script-src {rows.script_hash}"
    contents = [
        (f"part-{at}", block.text) for at, block in enumerate(blocks) if isinstance(block, Heading) and block.level == 2
    ]
    return (
        _templates()
        .get_template("page.html.j2")
        .render(
            title=title,
            subtitle=subtitle,
            blocks=blocks,
            rows=rows,
            contents=[*contents, *([("rows", "Rows")] if rows else [])],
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
    most = max((len(table.rows) for table in tables), default=0)
    while most > FEWEST_ROWS and sum(min(most, len(table.rows)) * len(table.header) for table in tables) > MOST_CELLS:
        most = max(FEWEST_ROWS, most * 3 // 4)
    return most


def _prose(text: str) -> Markup:
    parts = CODE.split(text)  # every second part is a command
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


@cache
def _templates() -> Environment:
    """Every value is escaped."""
    environment = Environment(
        loader=FileSystemLoader(HERE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "prose": _prose,
        "numeric": numeric_columns,
        "axis": lambda table: axis_of(table, table.plot) if table.plot else None,
        "along": lambda value, axis: f"{100 * axis.at(value):.1f}%",
        "shade": lambda strength: round(SHADES * strength),
    }
    environment.globals |= {"FIRST_ROWS": FIRST_ROWS, "FEW_MORE": FEW_MORE, "NOTHING": NOTHING}
    return environment
