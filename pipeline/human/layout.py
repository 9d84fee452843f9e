"""How an item is laid out for a labeller: what its rows share comes once, above the part that is each row's own."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from pipeline.corpus.settings import CRITERION, SENTENCE
from pipeline.human.ledger import WHOLE_RESPONSE
from pipeline.human.workload import Item, RowToLabel, whole_response
from pipeline.web.rows import Section, sections

Blocks = dict[str, list[Section]]
"""A row's sections in the groups that are shared or not as a whole: each input, and the parts of `EXCHANGE`."""

EXCHANGE = ("request", "step", "response", SENTENCE)  # in their true order, which a layout keeps


class RowLayout(NamedTuple):
    row: RowToLabel
    context: list[Section]  # what the row has in common with its neighbours
    repeats_context: bool  # whether the row before has the same context
    own: list[Section]

    @property
    def part(self) -> str | None:
        """Where the row is a sentence or a criterion of the response in its context, which of the two."""
        if WHOLE_RESPONSE in self.row.text.inputs:
            return SENTENCE
        shares_response = any(section.kind == "response" for section in self.context)
        return CRITERION if shares_response and self.row.questions[0].ledger.units else None


def lay_out(item: Item) -> list[RowLayout]:
    """Split each row's sections into its context and its own. Its own are those that change most from row to row."""
    rows = [_blocks(row) for row in item]
    names = dict.fromkeys([*(name for blocks in rows for name in blocks if name not in EXCHANGE), *EXCHANGE])
    changes = {name: sum(row[name] != before[name] for before, row in pairwise(rows)) for name in names}
    for earlier, later in pairwise(EXCHANGE):
        changes[later] = max(changes[later], changes[earlier])
    own_names = {name for name in names if 2 * changes[name] > max(changes.values())}
    if item[0].questions[0].ledger.units:
        own_names |= {CRITERION, SENTENCE}

    layouts: list[RowLayout] = []
    for row, blocks in zip(item, rows, strict=True):
        is_own = {name for name in own_names if blocks[name]} or {SENTENCE if blocks[SENTENCE] else "response"}
        context = [section for name in names if name not in is_own for section in blocks[name]]
        own = [section for name in names if name in is_own for section in blocks[name]]
        layouts.append(RowLayout(row, context, bool(layouts) and context == layouts[-1].context, own))
    return layouts


def _blocks(row: RowToLabel) -> Blocks:
    text, blocks = row.text, defaultdict(list)
    for section in sections(text._replace(response=whole_response(text)), row.rubrics):
        if section.kind == "input":
            name = re.sub(r" \d+ of \d+$", "", section.title).lower()
            blocks[f"input {name}" if name in EXCHANGE else name].append(section)
        else:
            kind = "request" if section.kind == "history" else section.kind
            blocks[kind if kind in EXCHANGE else "response"].append(section)
    if WHOLE_RESPONSE in text.inputs and text.response is not None:
        blocks[SENTENCE].append(Section("input", SENTENCE.capitalize(), text.response))
    return blocks
