"""What the run took, and how to check it."""

from collections.abc import Iterator, Sequence

from pipeline.core.text import command_line
from pipeline.report import cells
from pipeline.report.document import Block, Paragraph, Rows, Table
from pipeline.report.summary import RunSummary


def usage(runs: Sequence[RunSummary]) -> Iterator[Block]:
    run, manifest = runs[0], runs[0].manifest
    asked = {
        name: manifest.judges[name] for each in runs for name, judge in each.judges.items() if judge.calls_per_item
    }
    if asked:
        rows: Rows = [
            [
                name,
                ", ".join(facts.served) or cells.EMPTY,
                *map(cells.count, (facts.calls, facts.prompt_tokens, facts.reply_tokens)),
                cells.dollars(facts.spent_usd),
                cells.dollars(facts.cost_usd),
            ]
            for name, facts in asked.items()
        ]
        header = ["Judge", "Served by", "New calls", "Tokens in", "Tokens out", "Spent now", "All its replies"]
        yield cells.without_empty_columns(Table("spend", "Calls and spend", header, rows))
    hashes = ", ".join(f"{name} {facts.content_hash[:12]}" for name, facts in manifest.corpora.items())
    yield Paragraph(
        f"`{command_line('verify', run.directory)}` recomputes every figure. The run's folder has each table as CSV "
        "and LaTeX, and each chart as SVG."
    )
    version = manifest.versions["judge-pipeline"]
    yield Paragraph(
        f"Made by judge-pipeline {version} with seed {run.rules.seed}. Hashes of the graded text: {hashes}.",
        "note",
    )
