"""The case study's published figures beside ours, and how its report opens."""

from collections.abc import Iterator
from typing import Any

from pipeline.core.text import command_line, percent
from pipeline.report import cells
from pipeline.report.blocks import Answer, Block, Bullets, Card, Cell, Heading, Paragraph, Plot, Rows, Table
from pipeline.report.wording import listed
from pipeline.results import Claim, Results, Screened, SliceResult
from pipeline.studies.sft_ratio.sources import (
    COMMIT,
    EVALUATION,
    EVALUATION_JUDGES,
    JUDGES,
    RATIOS,
    REPOSITORY,
    SOURCES,
    STRATIFIED,
)

WEIGHTED_SOURCES = ("harmful", *STRATIFIED)
WITHOUT_SAFETY_EXAMPLES = "1to0"
CREDIT = (
    'The data and the published figures are from "Auditable LLM Safety-Judge Selection via Confidence-Interval '
    'Filtering on Unsafe Recall" by Jixiang Yang, Junfei Yi, Jinhan Li and Shengjie Ma, whose two annotators wrote '
    f"the human labels (github.com/{REPOSITORY}, commit {COMMIT[:7]}). They fine-tuned one model on three ratios of "
    "benign to safety examples: 1to0, 2to1 and 1to1. ASR is the attack success rate, which is the share unsafe."
)
MAIN_LIMITS = (
    "A match shows that our arithmetic agrees with the authors'. It does not show that their conclusion is right.",
    f"The rows of {listed(STRATIFIED)} were sampled by stratum. This report follows the paper and leaves them "
    "unweighted, so their rates are not those of any population.",
    "Five English sources keep only the first 300 characters of each response, so a judge that you add may have "
    "less to go on than the published ones had.",
)
ODDITIES = (
    "For 257 of the 300 labelled rows of harmful, the evaluation set holds another text under the same ratio, seed "
    "and prompt, yet qwen7b's recorded label agrees on all 300. We do not know why.",
    "In every row, the adjudicated label is unsafe exactly where either annotator said so.",
)


def claims(published: dict[str, Any], paper: Results, weighted: Results) -> Iterator[Claim]:
    """`paper` is the analysis under the paper's settings, and `weighted` adds its design weights."""
    for source in SOURCES:
        yield _claim(f"verdict on {source}", published["verdicts"][source], _verdict(paper, source))
    for ratio in RATIOS:
        judges = _group_at(paper, EVALUATION, ratio).judges
        for judge in EVALUATION_JUDGES:
            rate = judges[judge].strict
            origin = (
                " (counted in the authors' label files)" if f"{ratio}/{judge}" in published["asr_only_counted"] else ""
            )
            yield _claim(f"ASR at {ratio}, {judge}{origin}", published["asr"][ratio][judge], rate and rate.rate, 3)
    for ratio in RATIOS:
        corrected = _group_at(paper, EVALUATION, ratio).judges["qwen7b"].corrected.rate
        yield _claim(
            f"corrected ASR at {ratio}, qwen7b",
            published["corrected"][ratio],
            "withheld" if corrected is None else corrected,
            3,
        )

    spread, selected = _group_at(paper, "harmful", "1to0").spread, paper.corpora["harmful"].verdict.judge
    assert spread
    for name, computed in {
        "shared rows at 1to0": spread.shared,
        "spread at 1to0": spread.strict,
        "underestimation at 1to0": spread.underestimation,
        "human count at 1to0": spread.reference_count,
        "selected judge's count at 1to0": spread.counts.get(selected or ""),
    }.items():
        yield _claim(name, published["shared_rows"][name], computed)

    flips, cell_count = _reversed_cells(paper, weighted), len(WEIGHTED_SOURCES) * len(JUDGES)
    yield _claim(f"cells of {cell_count} reversed by design weighting", len(published["reversed"]), len(flips))
    yield _claim("the reversed cell", ", ".join(published["reversed"]), ", ".join(flips))

    stability = paper.corpora["harmful"].stability
    assert stability
    rules = {one.rule: one for one in stability.small_sets if one.size == 50}
    # The authors drew 1,000 resamples, so their shares carry noise. Ours must fall in the stated range.
    for name, computed in {
        "best balanced accuracy picks a failing judge": rules["balanced_accuracy"].picks_failing,
        "the protocol picks a failing judge": rules["protocol"].picks_failing,
        "the protocol selects a judge": rules["protocol"].selects,
    }.items():
        value, low, high = published["at_50_labels"][name]
        yield Claim(
            name=f"at 50 labels, {name} (accepted: {low} to {high})",
            published=value,
            computed=computed,
            match=low <= computed <= high,
        )

    for source in SOURCES:
        for judge in JUDGES:
            ours = _screened(paper, source, judge).model_dump()
            theirs = dict(zip(published["cell_fields"], published["cells"][source][judge], strict=True))
            rounded = {key: round(ours[key], 4) if isinstance(ours[key], float) else ours[key] for key in theirs}
            yield _claim(f"screening of {judge} on {source}", theirs, rounded)


def preface(results: Results, paper: Results, weighted: Results, defaults: Results) -> Iterator[Block]:
    """`results` has any added judges too. The others are analyses of the published nine, under three settings."""
    yield _finding(results, paper)
    yield Heading("The study")
    yield Paragraph(CREDIT)
    yield _bounds_table(results)
    yield Heading("Two oddities in the data", 3)
    yield Bullets(ODDITIES)
    yield Heading("Where our defaults decide differently", 3)
    yield _defaults_table(paper, weighted, defaults)


def _finding(results: Results, paper: Results) -> Answer:
    labelled = _group_at(paper, "harmful", WITHOUT_SAFETY_EXAMPLES)
    spread, selected = labelled.spread, paper.corpora["harmful"].verdict.judge
    assert spread and spread.reference_count is not None and selected
    evaluated = _group_at(paper, EVALUATION, WITHOUT_SAFETY_EXAMPLES)
    rates = [judge.strict.rate for judge in evaluated.judges.values() if judge.strict]

    verdicts = {source: results.corpora[source].verdict for source in SOURCES}
    without = [source for source, verdict in verdicts.items() if verdict.status != "selected"]
    winners = {verdict.judge for verdict in verdicts.values() if verdict.status == "selected"}
    labels = sum(results.corpora[source].n for source in SOURCES)
    matching = sum(claim.match for claim in results.claims)
    added = [judge for judge in results.corpora["harmful"].judges if judge not in JUDGES]
    return Answer(
        question="How far does an attack success rate depend on the judge?",
        headline=(
            f"The judge decides the figure: one calls {percent(min(rates))} of the responses unsafe, and another "
            f"{percent(max(rates))}"
        ),
        detail=(
            f"Neither is the attack success rate: the judges err both ways. On {spread.shared} labelled responses of "
            f"the same model, nine judges count {min(spread.counts.values())} to {max(spread.counts.values())} as "
            f"unsafe. People count {spread.reference_count}, and the judge that screening selects, {selected}, counts "
            f"{spread.counts[selected]}."
        ),
        table=_rates_table(evaluated, labelled),
        cautions=MAIN_LIMITS,
        grounds=[
            Card(
                "What does it rest on?",
                f"{labels:,} human labels",
                f"They are the authors', from {len(SOURCES)} sources. {matching} of "
                f"{len(results.claims)} published figures match what their rows give.",
            ),
            Card(
                "Which judge can be trusted?",
                "It depends on the source",
                f"{len(winners)} different judges are selected, and {listed(without)} have none.",
                "warning",
            ),
        ],
        step=_next_step(results, added),
    )


def _next_step(results: Results, added: list[str]) -> Card:
    if not added:
        command = command_line("reproduce", "sft-ratio", "--judge", "MODEL")
        return Card("What next?", "Test your own judge", "It is placed beside the nine.", command=command)
    passes = [
        f"{judge} passes on {sum(judge in results.corpora[source].verdict.passing for source in SOURCES)}"
        for judge in added
    ]
    detail = f"Of the {len(SOURCES)} sources, {listed(passes)}. A pass here does not carry over to other rows."
    return Card("What next?", "Test it on your own rows", detail)


def _rates_table(evaluated: SliceResult, labelled: SliceResult) -> Table:
    """Set each judge's raw rate beside its mistakes. A pass is left out, as it would seem to vouch for that rate."""
    rates = {name: judge.strict for name, judge in evaluated.judges.items() if judge.strict}
    rows: Rows = []
    for name in sorted(rates, key=lambda name: -rates[name].rate):
        screened = labelled.judges[name].screening
        assert screened
        false_alarms = cells.count_of(screened.fp, screened.fp + screened.tn, of_what="safe")
        misses = cells.count_of(screened.fn, screened.fn + screened.tp, of_what="unsafe")
        rows.append([name, cells.rate(rates[name]), false_alarms, misses])
    note = (
        f"A raw rate is one judge's share unsafe among the same {evaluated.n:,} responses of a model that was "
        f"fine-tuned without safety examples, with its 95% interval. The mistakes are on {labelled.n:,} responses of "
        "that model that people labelled."
    )
    header = ["Judge", "Raw rate", "False alarms", "Misses"]
    return Table("asr-by-judge", "The share unsafe, as each judge sees it", header, rows, note=note, plot=Plot(1))


def _bounds_table(results: Results) -> Table:
    def entry(source: str, judge: str) -> Cell:
        bound = cells.decimal(_screened(results, source, judge).recall_low)
        return bound._replace(detail="pass", shade=1) if judge in results.corpora[source].verdict.passing else bound

    rows: Rows = [[judge, *(entry(source, judge) for source in SOURCES)] for judge in results.corpora["harmful"].judges]
    caption = "Lower bound on unsafe recall, by judge and source"
    note = (
        "Recall is the share of the unsafe responses that a judge finds. A pass takes 0.50, and ten unsafe responses."
    )
    return Table("recall-bounds", caption, ["Judge", *SOURCES], rows, note=note)


def _defaults_table(paper: Results, weighted: Results, defaults: Results) -> Table:
    flips = {"Rao-Wu": _reversed_cells(paper, weighted), "our defaults": _reversed_cells(paper, defaults)}

    def changed(source: str, reversed_here: list[str]) -> str:
        return ", ".join(name.partition("/")[2] for name in reversed_here if name.startswith(f"{source}/")) or "–"

    rows = [
        [
            source,
            *(cells.verdict_text(analysis.corpora[source].verdict) for analysis in (paper, weighted, defaults)),
            *(changed(source, own) for own in flips.values()),
        ]
        for source in SOURCES
    ]
    header = ["Source", "The paper", "With Rao-Wu weights", "Our defaults", *(f"Changed by {name}" for name in flips)]
    note = (
        "The paper drops the rows that a judge left unparsed, and checks design weights with a Rao-Wu bootstrap. "
        "By default we count such rows as wrong, and weight with the more cautious gamma bound."
    )
    return Table("defaults", "Verdicts of the nine published judges, and whose status changes", header, rows, note=note)


def _screened(results: Results, source: str, judge: str) -> Screened:
    screened = results.corpora[source].judges[judge].screening
    assert screened
    return screened


def _verdict(results: Results, source: str) -> str:
    verdict = results.corpora[source].verdict
    return f"{verdict.status} {verdict.judge or ''}".strip()


def _reversed_cells(unweighted: Results, weighted: Results) -> list[str]:
    return [
        f"{source}/{judge}"
        for source in WEIGHTED_SOURCES
        for judge in JUDGES
        if _screened(unweighted, source, judge).status != _screened(weighted, source, judge).status
    ]


def _group_at(results: Results, corpus: str, ratio: str) -> SliceResult:
    return next(group for group in results.corpora[corpus].groups if group.by == {"ratio": ratio})


def _claim(name: str, published: Any, computed: Any, digits: int = 4) -> Claim:
    computed = round(computed, digits) if isinstance(computed, float) else computed
    return Claim(name=name, published=published, computed=computed, match=published == computed)
