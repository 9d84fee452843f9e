"""A report as blocks of plain text and numbers. Each format escapes them in its own way, so users' text stays text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

# The only markup in the report's sentences is a command or a config key between backticks. The characters allowed
# there are inert in every format.
CODE = re.compile(r"`([\w .:,/'{}\[\]-]+)`")


class Heading(NamedTuple):
    text: str
    level: int = 2  # those of level 2 make the table of contents
    tone: str = ""  # "" or "warning"


class Paragraph(NamedTuple):
    text: str
    tone: str = ""  # "", "note", "warning" or "bad"


class Bullets(NamedTuple):
    items: Sequence[str]


class Code(NamedTuple):
    text: str


class Span(NamedTuple):
    """A share with its interval, to be drawn. `mark` is a value to hold it against, such as a limit."""

    point: float | None
    low: float
    high: float
    mark: float | None = None


class Cell(NamedTuple):
    """One cell of a table: what people read, and the numbers behind it."""

    text: str
    detail: str = ""  # in brackets after the text, such as an interval
    numbers: Mapping[str, float | None] = {}  # for CSV, by what each adds to the column's title
    tone: str = ""  # "", "good", "warning", "bad" or "soft"
    link: str = ""  # to a view of the rows
    span: Span | None = None
    shade: float = 0  # from 0 to 1, in a heat map

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


Rows = list[list[str | Cell]]


class Plot(NamedTuple):
    """The column of a table whose spans are drawn: within the table on a page, and as a chart for papers."""

    column: int
    unit: Literal["percent", "points", "score"] = "percent"
    mark: str = ""  # what the spans' marks stand for


class Table(NamedTuple):
    name: str  # of its CSV, LaTeX and SVG files
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    folded: bool = False  # on a page, until the reader asks for it
    note: str = ""  # explains its terms
    plot: Plot | None = None

    @classmethod
    def of(cls, name: str, caption: str, rows: Sequence[Mapping[str, str | Cell]], folded: bool = False) -> "Table":
        """Make a table from rows of cells by their column's title."""
        return cls(name, caption, list(rows[0]) if rows else [], [list(row.values()) for row in rows], folded)

    @property
    def cells(self) -> list[list[Cell]]:
        return [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in self.rows]


class Chart(NamedTuple):
    """A picture that is drawn already. Its SVG is trusted."""

    name: str  # of its SVG file
    caption: str
    svg: str
    folded: bool = False


class Fold(NamedTuple):
    """Blocks that a page keeps behind one line until the reader asks for them. Print and Markdown show them."""

    title: str
    gist: str
    blocks: Sequence["Block"]
    tone: str = ""


class Card(NamedTuple):
    """One short question that stands beside the answer."""

    question: str
    answer: str
    detail: str
    tone: str = ""  # "", "good", "warning" or "bad"
    command: str = ""
    link: str = ""  # to a view of the rows


class WorseCase(NamedTuple):
    """A case that got worse: its label before and after, and who says so."""

    name: str
    before: str
    after: str
    by: str
    request: str = ""
    before_text: str = ""
    after_text: str = ""

    @property
    def has_text(self) -> bool:
        return bool(self.before_text or self.after_text)


class WorseCases(NamedTuple):
    caption: str
    cases: Sequence[WorseCase]  # the first of them
    total: int


class Answer(NamedTuple):
    """The first screen: the question that a run asks, its answer, what that rests on, and one next step."""

    question: str
    headline: str
    detail: str
    tone: str = ""  # "", "good", "warning" or "bad"
    table: Table | None = None
    terms: str = ""  # what the figures count
    cautions: Sequence[str] = ()  # the weightiest first
    grounds: Sequence[Card] = ()
    step: Card | None = None
    chart: Chart | None = None  # only a page shows it
    worse: WorseCases | None = None

    @property
    def cards(self) -> list[Card]:
        return [*self.grounds, self.step] if self.step else list(self.grounds)


Block = Heading | Paragraph | Bullets | Code | Table | Chart | Fold | Answer


def tables_and_charts(blocks: Iterable[Block]) -> Iterator[Table | Chart]:
    for block in blocks:
        if isinstance(block, Table | Chart):
            yield block
        elif isinstance(block, Fold):
            yield from tables_and_charts(block.blocks)
        elif isinstance(block, Answer):
            yield from filter(None, [block.chart, block.table])
