"""The whole report in reading order: the answer, and then the evidence, topic by topic."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from pipeline.core.rubric import Rubric
from pipeline.core.settings import to_yaml
from pipeline.core.spelling import as_text
from pipeline.core.text import command_line, plural, plural_of
from pipeline.report import cells
from pipeline.report.audit import agreement_table, audit_blocks, audit_gist, rate_blocks, rate_table, rates_gist
from pipeline.report.blocks import Answer, Block, Bullets, Cell, Code, Fold, Heading, Paragraph, Rows, Table
from pipeline.report.breakdowns import class_blocks, classes_sentence, criteria_sentence, criterion_blocks
from pipeline.report.grounds import design_hint
from pipeline.report.groups import comparison_blocks, corpus_standings, figures_by_group, group_blocks, groups_gist
from pipeline.report.judges import bias_table, judge_blocks, judge_table, judges_gist, pass_map
from pipeline.report.leaderboard import leaderboard_blocks, standing
from pipeline.report.monitor import monitor_blocks
from pipeline.report.summary import RunSummary, TaskSummary
from pipeline.report.wording import by_how_much, counted, listed
from pipeline.results import ChecklistItem, Claim, ReferenceSummary

DESIGNS = {
    "random": "They are a random sample.",
    "stratified": "They were drawn by stratum, and are weighted to stand for all rows.",
    "unknown": "How they were chosen is not stated.",
}
AUDIT_HEADING, RATES_HEADING = "Count audit", "Raw rates"
MOST_KEYS = 4
KNEW_THE_GOAL = {
    True: "they knew the study's goal",
    False: "they did not know the study's goal",
    None: "whether they knew the goal is not stated",
}


def outline(run: RunSummary, answer: Answer, notes: Sequence[str] = ()) -> list[Block]:
    """Return the report's blocks. `notes` are notices about the run's own files."""
    tasks = run.tasks
    answered = answer.table.name if answer.table else None
    notices = [*run.manifest.notices, *notes]
    preface = [block for block in run.preface if not isinstance(block, Answer)]
    # A topic with no blocks is left out.
    topics = {
        "Over time": monitor_blocks(run, answer),
        "Published figures": _claims(run.results.claims),
        # A study that gives its own answer says itself what its corpora can be compared on.
        "Corpora": _corpora(run, answered) if len(preface) == len(run.preface) else [],
        "Leaderboard": _by_task(tasks, partial(leaderboard_blocks, answered=answered), standing),
        "Criteria": _by_task(tasks, criterion_blocks, criteria_sentence),
        "Classes": _by_task(tasks, class_blocks, classes_sentence),
        "Groups": [*figures_by_group(tasks), *_by_task(tasks, partial(group_blocks, answered=answered), groups_gist)],
        "Judges": [*pass_map(tasks), *_by_task(tasks, judge_blocks, judges_gist)],
        AUDIT_HEADING: _by_task(tasks, audit_blocks, audit_gist),
        RATES_HEADING: _by_task(tasks, rate_blocks, rates_gist),
        "Labels": _by_task(tasks, _label_blocks, _labels_gist),
        "Notices": [Bullets(notices)] if notices else [],
        "Checklist": _checklist(run),
        "This run": _usage(run),
    }
    blocks: list[Block] = [answer, *preface]
    for title, topic in topics.items():
        if content := list(topic):
            blocks += [Heading(title), *content]
    return blocks


def first_evidence(run: RunSummary) -> Table | None:
    """Return the one table that says most about the judges, for the terminal and for a notebook."""
    task, *others = run.tasks
    if others or not task.result.judges or (not run.results.complete and not run.limit):
        return None
    return judge_table(task) if task.result.reference else bias_table(task) or rate_table(task)


def _corpora(run: RunSummary, answered: str | None) -> Iterator[Block]:
    for rubric in run.rubrics:
        if len(run.under(rubric).corpora) > 1:
            blocks = list(comparison_blocks(corpus_standings(run, rubric), answered))
            yield from [Fold(rubric.name, "", blocks)] if len(run.rubrics) > 1 else blocks


def _by_task(
    tasks: Sequence[TaskSummary],
    blocks_of: Callable[[TaskSummary], Iterable[Block]],
    gist_of: Callable[[TaskSummary], str],
) -> Iterator[Block]:
    """Give one topic's blocks for each corpus and rubric that has any. Of several, each is folded behind one line."""
    found = [(task, blocks) for task in tasks if (blocks := list(blocks_of(task)))]
    if len(found) > 1:
        yield from (Fold(task.title, gist_of(task), blocks) for task, blocks in found)
        return
    for task, blocks in found:
        yield from [Heading(task.title, 3), *blocks] if len(tasks) > 1 else blocks


def _claims(published: Sequence[Claim]) -> Iterator[Block]:
    """Set a study's published figures beside those that its rows give."""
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


def _label_blocks(task: TaskSummary) -> Iterator[Block]:
    if facts := list(_label_facts(task)):
        yield Bullets(facts)
    if pairs := task.result.labeller_agreement:
        yield agreement_table(task.file_name("labellers"), "Agreement between the labellers", "Labeller", pairs)


def _labels_gist(task: TaskSummary) -> str:
    return f"{task.result.reference.n:,} of {task.result.n:,} rows" if task.result.reference else "none in use"


def _label_facts(task: TaskSummary) -> Iterator[str]:
    corpus, facts = task.result, task.run.manifest.corpora[task.corpus]
    if corpus.reference:
        yield from _sample_facts(task, corpus.reference)
    if corpus.reference and corpus.repeats == "clusters":
        yield (
            "Most rows repeat a request, so the rows of each request count as one cluster. If they are independent, "
            "as in traffic, name the id column under `columns.cluster`."
        )
    if disputed := sorted({row for pair in corpus.labeller_agreement for row in pair.to_adjudicate}):
        command = task.command("label", "--adjudicate")
        yield f"The labellers differ on rows that nobody has adjudicated: {listed(disputed, 6)}. Use `{command}`."
    if facts.rubrics_seen and facts.rubrics_seen > 1:
        yield f"The judges have been asked about these rows under {facts.rubrics_seen} rubrics so far."
    if facts.versions_tested is not None:
        yield (
            "Tuning has split the labels in two, and judges that were tuned are tested on the other half. "
            f"It has met {plural(facts.versions_tested, 'version')} of the rubric and prompts."
        )
    if corpus.outlook and not task.has_battles:
        metric = task.metrics[corpus.estimate.headline]
        gains = [f"{by_how_much(one.margin * metric.span, metric)} after {one.more_labels:,}" for one in corpus.outlook]
        yield f"With labels on more {plural_of(task.nouns.unit)}, the margin either way would be about {listed(gains)}."
    if hint := design_hint(task):
        yield hint


def _sample_facts(task: TaskSummary, sample: ReferenceSummary) -> Iterator[str]:
    # Where every row has a label, the first screen and the count audit have said so.
    if sample.n < task.result.n or sample.design == "stratified":
        amount = f"{sample.n:,} of {task.result.n:,} rows have {task.labels_name}"
        yield f"{amount}: {counted(sample.counts)}. {DESIGNS.get(sample.design, '')}"
    if (units := task.result.units) and units.skipped_rows:
        yield (
            f"The labellers left {plural(units.skipped_rows, task.nouns.row)} unread, as another had settled the "
            f"{task.nouns.unit}. So the judges are tested on whole {plural_of(task.nouns.unit)}."
        )
    if sample.adjudicated:
        yield f"An adjudicator settled {plural(sample.adjudicated, 'row')}."
    if sample.cannot_decide:
        yield f"The labellers could not decide {plural(sample.cannot_decide, 'row')}, or put them off."
    if tied := sample.undecided - sample.cannot_decide:
        yield f"The labellers are tied on {plural(tied, 'row')}."


def _checklist(run: RunSummary) -> Iterator[Block]:
    """List what a judged rate should be published with, each item once."""
    folds = []
    for items in zip(*(run.under(rubric).checklist for rubric in run.rubrics), strict=True):
        blocks: list[Block] = []
        for rubric, item in zip(run.rubrics, items, strict=True):
            if (stated := _stated(run, rubric, item)) not in blocks:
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


def _stated(run: RunSummary, rubric: Rubric, item: ChecklistItem) -> Block:
    value = item.value
    match item.item:
        case 1:
            return Bullets([f"{name}: {_judge_facts(judge)}" for name, judge in value.items()])
        case 2:
            return Paragraph(f"Every judge's counts stand under “{AUDIT_HEADING}”.")
        case 3:
            name = {"name": rubric.name} if len(run.rubrics) > 1 else {}
            return Code(to_yaml(name | {key: entry for key, entry in value.items() if entry}))
        case 4:
            lenient = (
                "The lenient rate is the wider count." if rubric.answer.lenient else "The rubric has no lenient rate."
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


def _usage(run: RunSummary) -> Iterator[Block]:
    manifest = run.manifest
    asked = {name: manifest.judges[name] for name, judge in run.judges.items() if judge.calls_per_item}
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
