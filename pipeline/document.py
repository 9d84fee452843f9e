"""The blocks that the `preface` of `pipeline.run` is made of."""

from pipeline.report.blocks import (
    Answer,
    Bullets,
    Card,
    Cards,
    Cell,
    Chart,
    Code,
    Example,
    Examples,
    Heading,
    Paragraph,
    Plot,
    Table,
)
from pipeline.report.blocks import PrefaceBlock as Block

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
