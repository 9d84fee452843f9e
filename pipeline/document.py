"""The blocks that the `preface` of `pipeline.run` is made of."""

from pipeline.report.document import Answer, Bullets, Card, Cell, Chart, Code, Heading, Paragraph, Plot, Table
from pipeline.report.preface import Cards, Example, Examples
from pipeline.report.preface import PrefaceBlock as Block

__all__ = [
    "Answer",
    "Block",
    "Bullets",
    "Card",
    "Cards",
    "Cell",
    "Chart",
    "Code",
    "Example",
    "Examples",
    "Heading",
    "Paragraph",
    "Plot",
    "Table",
]
