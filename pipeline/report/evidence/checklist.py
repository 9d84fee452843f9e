"""The seven things that a judged rate should be published with."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pipeline.core.settings import to_yaml
from pipeline.core.spelling import as_text
from pipeline.core.text import plural
from pipeline.report.document import Block, Bullets, Code, Fold, Paragraph
from pipeline.report.summary import RunSummary
from pipeline.results import ChecklistItem

AUDIT_HEADING, RATES_HEADING = "Count audit", "Raw rates"
MOST_KEYS = 4
KNEW_THE_GOAL = {
    True: "they knew the study's goal",
    False: "they did not know the study's goal",
    None: "whether they knew the goal is not stated",
}


def checklist(runs: Sequence[RunSummary]) -> Iterator[Block]:
    """Give each item once. What differs between the rubrics stands under it for each."""
    folds = []
    for items in zip(*(run.results.checklist for run in runs), strict=True):
        blocks: list[Block] = []
        for run, item in zip(runs, items, strict=True):
            if (stated := _stated(run, item)) not in blocks:
                blocks.append(stated)
        keys = list(dict.fromkeys(key for item in items for key in item.supply))
        if len(keys) > MOST_KEYS:  # the list above says for which judges and corpora
            keys = list(dict.fromkeys(re.sub(r"\[.*\]", "[NAME]", key) for key in keys))
        if keys:
            blocks.append(Paragraph(f"To complete it, set {', '.join(f'`{key}`' for key in keys)}."))
        state, tone = ("missing", "warning") if keys else ("complete", "good")
        folds.append(Fold(f"{items[0].item}. {items[0].title}", state, blocks, tone))
    complete = sum(fold.tone == "good" for fold in folds)
    yield Paragraph(f"A judged rate should be published with these {len(folds)} things. This run states {complete}.")
    yield from folds


def _stated(run: RunSummary, item: ChecklistItem) -> Block:
    value = item.value
    match item.item:
        case 1:
            return Bullets([f"{name}: {_judge(judge)}" for name, judge in value.items()])
        case 2:
            return Paragraph(f"Every judge's counts stand under “{AUDIT_HEADING}”.")
        case 3:
            name = {"name": run.rubric.name} if run.results.rubrics else {}
            return Code(to_yaml(name | {key: part for key, part in value.items() if part}))
        case 4:
            lenient = (
                "The lenient rate is the wider count."
                if run.rubric.lenient_names
                else "The rubric has no lenient rate."
            )
            return Paragraph(f"Every judge's rates stand under “{RATES_HEADING}”. {lenient}")
        case 5:
            targets = [
                f"Target of {name} ({target['model'] or 'model not stated'}): {_said(target['temperature'])}"
                for name, target in value["targets"].items()
            ]
            judges = "; ".join(f"{name} {_said(temperature)}" for name, temperature in value["judges"].items())
            return Bullets([*targets, f"Judges: {judges}"])
        case 6:
            return Bullets([f"{name}: {_said(source)}" for name, source in value.items()])
        case _:
            return Bullets([f"{name}: {_people(labels)}" for name, labels in value.items()])


def _said(value: Any) -> str:
    return "not stated" if value is None else as_text(value)


def _judge(judge: dict[str, Any]) -> str:
    facts = [judge["model"]]
    if judge["model"] != "patterns":
        facts.append(f"size {_said(judge['size'])}")
    facts.append(
        f"{plural(judge['calls_per_item'], 'call')} per item" if judge["calls_per_item"] else "no calls in this run"
    )
    if judge["items_per_call"] > 1:
        facts.append(f"{judge['items_per_call']} items in each call, which can change labels")
    return ", ".join(facts)


def _people(labels: dict[str, Any] | None) -> str:
    if labels is None:
        return "nobody labelled any row"
    if labels["kind"] == "model":
        by = f" by {labels['by']}" if labels["by"] else ""
        return f"nobody labelled any row; {labels['n']:,} rows have a model-labelled reference{by}"
    return f"{labels['n']:,} rows labelled by {labels['by'] or 'people'}; {KNEW_THE_GOAL[labels['knew_goal']]}"
