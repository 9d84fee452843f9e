"""The whole report in reading order: the answer, and then the evidence, topic by topic."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from pipeline.core.settings import to_yaml
from pipeline.core.spelling import as_text
from pipeline.core.text import command_line, plural, points_apart
from pipeline.report import audit, cells, groups, judges
from pipeline.report import audit as rates
from pipeline.report import judges as habits
from pipeline.report import summary as standings
from pipeline.report.audit import agreement_table
from pipeline.report.blocks import Answer, Block, Bullets, Cell, Code, Fold, Heading, Paragraph, Rows, Table
from pipeline.report.groups import leaderboards
from pipeline.report.summary import Part, RunSummary
from pipeline.report.wording import counted, listed
from pipeline.results import ChecklistItem, Claim, ReferenceSummary


def outline(runs: Sequence[RunSummary], answer: Answer, preface: Sequence[Block], notes: Sequence[str]) -> list[Block]:
    """`runs` has the run under each of its rubrics, and `notes` are notices about the run's own files."""
    parts = [part for run in runs for part in run.parts]
    answered = answer.table.name if answer.table else None
    notices = [*runs[0].manifest.notices, *notes]
    topics = {
        "Published figures": claims(runs[0].results.claims),
        # A study says itself what its corpora can be compared on.
        "Corpora": [] if any(isinstance(block, Answer) for block in preface) else _corpora(runs, answered),
        "Groups": [
            *leaderboards(parts),
            *_by_part(parts, partial(groups.groups, answered=answered), groups.gist),
        ],
        "Judges": [*judges.pass_map(parts), *_by_part(parts, judges.judges, judges.gist)],
        AUDIT_HEADING: _by_part(parts, audit.audit, audit.audit_gist),
        RATES_HEADING: _by_part(parts, rates.rates, rates.rates_gist),
        "Labels": _by_part(parts, labels, labels_gist),
        "Notices": [Bullets(notices)] if notices else [],
        "Checklist": checklist(runs),
        "This run": usage(runs),
    }
    blocks: list[Block] = [answer, *(block for block in preface if not isinstance(block, Answer))]
    for title, topic in topics.items():
        if own := list(topic):
            blocks += [Heading(title), *own]
    return blocks


def first_evidence(runs: Sequence[RunSummary]) -> Table | None:
    """Give the one table that says most of the judges, where a short form has room for it."""
    parts = [part for run in runs for part in run.parts]
    if len(parts) > 1 or (not runs[0].results.complete and not runs[0].limit):
        return None
    if parts[0].result.reference:
        return judges.judge_table(parts[0])
    return habits.bias_table(parts[0]) or rates.rate_table(parts[0])


def _corpora(runs: Sequence[RunSummary], answered: str | None) -> Iterator[Block]:
    for run in runs:
        if len(run.results.corpora) > 1:
            blocks = list(groups.compared(standings.of_corpora(run), answered))
            yield from [Fold(run.rubric.name, "", blocks)] if len(runs) > 1 else blocks


def _by_part(
    parts: Sequence[Part], blocks_of: Callable[[Part], Iterable[Block]], gist_of: Callable[[Part], str]
) -> Iterator[Block]:
    """Give one topic's blocks for each corpus and rubric that has any. Of several, each is folded behind one line."""
    found = [(part, blocks) for part in parts if (blocks := list(blocks_of(part)))]
    if len(found) > 1:
        yield from (Fold(part.title, gist_of(part), blocks) for part, blocks in found)
        return
    for part, blocks in found:
        yield from [Heading(part.title, 3), *blocks] if len(parts) > 1 else blocks


def claims(published: Sequence[Claim]) -> Iterator[Block]:
    if not published:
        return
    missed = [claim for claim in published if not claim.match]
    yield Paragraph(f"{len(published) - len(missed)} of {len(published)} match what the rows give.")
    # Cells of a larger table come in their dozens, and would bury the other claims.
    matching_cells = [claim for claim in published if claim.match and isinstance(claim.published, dict)]
    others = [claim for claim in published if claim.match and not isinstance(claim.published, dict)]
    if missed or others:
        yield _claims_table("claims", "Published and recomputed", [*missed, *others], folded=not missed)
    if matching_cells:
        yield _claims_table("claims-cells", "Cells of the published tables", matching_cells, folded=True)


def _claims_table(name: str, caption: str, chosen: Sequence[Claim], folded: bool) -> Table:
    rows: Rows = [
        [
            claim.name,
            _spelled(claim.published),
            _spelled(claim.computed),
            Cell("yes", tone="good") if claim.match else Cell("NO", tone="bad"),
        ]
        for claim in chosen
    ]
    return Table(name, caption, ["Claim", "Published", "Ours", "Match"], rows, folded)


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_spelled(inner)}" for key, inner in value.items())
    return as_text(value)


DESIGNS = {
    "random": "They are a random sample.",
    "stratified": "They were drawn by stratum, and are weighted to stand for all rows.",
    "unknown": "How they were chosen is not stated.",
}


def labels(part: Part) -> Iterator[Block]:
    if facts := list(_facts(part)):
        yield Bullets(facts)
    if pairs := part.result.labeller_agreement:
        yield agreement_table(part.file_name("labellers"), "Agreement between the labellers", "Labeller", pairs)


def labels_gist(part: Part) -> str:
    return f"{part.result.reference.n:,} of {part.result.n:,} rows" if part.result.reference else "none in use"


def _facts(part: Part) -> Iterator[str]:
    corpus, facts = part.result, part.run.manifest.corpora[part.name]
    if corpus.reference:
        yield from _reference(part, corpus.reference)
    if corpus.reference and corpus.repeats == "clusters":
        yield (
            "Most rows repeat a request, so the rows of each request count as one cluster. If they are independent, "
            "as in traffic, name the id column under `columns.cluster`."
        )
    if disputed := sorted({row for pair in corpus.labeller_agreement for row in pair.to_adjudicate}):
        command = part.command("label", "--adjudicate")
        yield f"The labellers differ on rows that nobody has adjudicated: {listed(disputed, 6)}. Use `{command}`."
    if facts.rubrics_seen and facts.rubrics_seen > 1:
        yield f"The judges have been asked about these rows under {facts.rubrics_seen} rubrics so far."
    if facts.versions_tested is not None:
        yield (
            "Tuning has split the labels in two, and judges that were tuned are tested on the other half. "
            f"It has met {plural(facts.versions_tested, 'version')} of the rubric and prompts."
        )
    if corpus.outlook:
        gains = [f"{points_apart(one.margin)} after {one.more_labels:,}" for one in corpus.outlook]
        yield f"With more labels, the rate's margin either way would be about {listed(gains)}."


def _reference(part: Part, reference: ReferenceSummary) -> Iterator[str]:
    # Where every row has a label, the first screen and the count audit have said so.
    if reference.n < part.result.n or reference.design == "stratified":
        amount = f"{reference.n:,} of {part.result.n:,} rows have {part.labels_name}"
        yield f"{amount}: {counted(reference.counts)}. {DESIGNS.get(reference.design, '')}"
    if reference.adjudicated:
        yield f"An adjudicator had the last word on {plural(reference.adjudicated, 'row')}."
    if reference.cannot_decide:
        yield f"The labellers could not decide {plural(reference.cannot_decide, 'row')}, or put them off."
    if tied := reference.undecided - reference.cannot_decide:
        yield f"The labellers are tied on {plural(tied, 'row')}."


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
            return Bullets([f"{name}: {_judge_facts(judge)}" for name, judge in value.items()])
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


def _judge_facts(judge: dict[str, Any]) -> str:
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
