"""The blocks that the `preface` of `pipeline.run` is made of."""

from pipeline.report.blocks import Answer, Block, Bullets, Card, Cell, Chart, Code, Heading, Paragraph, Plot, Table

__all__ = ["Answer", "Block", "Bullets", "Card", "Cell", "Chart", "Code", "Heading", "Paragraph", "Plot", "Table"]
