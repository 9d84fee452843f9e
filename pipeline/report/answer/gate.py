"""The answer of a run with a release gate: what failed and by how much, or what would decide it."""

from collections.abc import Sequence

from pipeline.analysis.gate import WORST_FIRST
from pipeline.analysis.gate_sentences import PLACES, REASONS
from pipeline.core.commands import command_line
from pipeline.core.phrases import percent, plural
from pipeline.report import cells
from pipeline.report.answer.grounds import grounds_of
from pipeline.report.answer.steps import WHAT_NEXT, own_step
from pipeline.report.document import Answer, Card, Cell, Plot, Span, Table
from pipeline.report.numbers import as_set, by_how_much, sentences
from pipeline.report.summary import Part
from pipeline.results import GateCheck, GateResult

TONES = {"pass": "good", "fail": "bad", "inconclusive": "warning"}
STATES = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive"}


def gate_answer(gate: GateResult, parts: Sequence[Part]) -> Answer:
    """`parts` are those that the gate tests, in a finished run."""
    by_place = {(part.run.rubric.name, part.name): part for part in parts}
    checks = [(check, by_place[check.rubric, check.corpus]) for check in gate.checks if check.rubric and check.corpus]
    # A limit says more than a verdict, so it comes first.
    checks.sort(key=lambda pair: (WORST_FIRST.index(pair[0].status), pair[0].name == "verdict"))
    deciding, part = checks[0]

    where = f" for {part.title}" if len(parts) > 1 and not gate.passed else ""
    return Answer(
        question=f"Release gate on {part.name}" if len({one.name for one in parts}) == 1 else "Release gate",
        headline=f"Gate {STATES[gate.status]}{where}: {_finding(deciding, part)}",
        detail=_consequence(gate),
        tone=TONES[gate.status],
        table=_table(checks, name_the_part=len(parts) > 1),
        terms=part.run.meaning if len({one.run.rubric.name for one in parts}) == 1 else "",
        grounds=grounds_of(parts),
        step=_step(deciding, part),
    )


def _finding(check: GateCheck, part: Part) -> str:
    if check.name == "verdict":
        if check.value == "provisional":
            return "the judges' test is not final"
        return "a judge has passed its test" if check.passed else "no judge has passed its test"
    if check.passed:
        return "every limit holds"
    if check.estimate is None:
        return f"nothing supports a {'change from the baseline' if check.name == 'worsening' else 'rate'} to test"

    limit = check.limit or 0
    if check.name == "worsening":
        allowed = f"the limit of {100 * limit:g} points"
        if check.status == "fail":
            return f"the rate is {by_how_much(check.estimate)} worse than the baseline, over {allowed}"
        return f"the change from the baseline may be on either side of {allowed}"
    if check.status == "inconclusive":
        return f"the rate may be on either side of the limit of {as_set(limit)}"
    what = "have no label" if check.name == "unlabelled" else part.run.are_strict
    excess = f"{by_how_much(check.estimate - limit)} {'over' if check.side == 'upper' else 'under'}"
    return f"{percent(check.estimate)} of the rows {what}, {excess} the limit of {as_set(limit)}"


def _consequence(gate: GateResult) -> str:
    if gate.status != "inconclusive":
        return ""
    return "That blocks the release, as a failure would." if gate.blocks else "The config lets such a release through."


def _table(checks: Sequence[tuple[GateCheck, Part]], name_the_part: bool) -> Table:
    rows = [
        [
            _name(check, part, name_the_part),
            Cell(STATES[check.status], tone=TONES[check.status]),
            _measured(check, part)._replace(tone=TONES[check.status]),
            _limit(check),
        ]
        for check, part in checks
    ]
    note = (
        f"Brackets and bars give the {checks[0][1].run.confidence} interval. A limit passes where all of the interval "
        "keeps to it, fails where none of it does, and is inconclusive otherwise."
    )
    has_limits = any(check.limit is not None for check, _ in checks)
    header = ["Check", "Result", "Measured", "Limit"]
    table = Table(
        "gate", "The gate's checks", header, rows, note=note if has_limits else "", plot=Plot(2, mark="the limit")
    )
    return cells.without_empty_columns(table)


def _name(check: GateCheck, part: Part, name_the_part: bool) -> Cell:
    names = {
        "verdict": "A trusted judge",
        "rate": part.run.share_title,
        "raw_rate": "The judge's raw rate",
        "unlabelled": "Rows without a label",
        "worsening": "Worsening, in points",
    }
    return Cell(names[check.name], part.title if name_the_part else "")


def _measured(check: GateCheck, part: Part) -> Cell:
    if check.name == "verdict":
        return cells.trusted_judge(part.result.verdict)
    if check.estimate is None:
        return Cell("no figure")
    if check.low is None or check.high is None:
        return cells.share(check.estimate)._replace(
            span=Span(check.estimate, check.estimate, check.estimate, check.limit)
        )
    figure = part.result.estimate.strict
    is_only_a_range = figure is not None and cells.is_only_a_range(figure)
    if check.name != "worsening":
        return cells.interval(None if is_only_a_range else check.estimate, check.low, check.high, check.limit)
    cell = cells.difference(check.estimate, check.low, check.high, part.run.rubric.metrics["strict"], check.limit or 0)
    if is_only_a_range:
        return Cell(
            cell.detail, numbers={**cell.numbers, "": None}, span=Span(None, check.low, check.high, check.limit)
        )
    return cell


def _limit(check: GateCheck) -> Cell:
    if check.limit is None:
        return cells.EMPTY
    amount = f"+{100 * check.limit:g}" if check.name == "worsening" else as_set(check.limit)
    return Cell(f"{'at least' if check.side == 'lower' else 'at most'} {amount}", numbers={"": check.limit})


def _step(check: GateCheck, part: Part) -> Card:
    if check.passed:
        return Card(WHAT_NEXT, "Release", "Keep this run, as the baseline of the next.")
    if check.name == "verdict":
        return own_step(part)
    if check.status == "inconclusive":
        return _to_decide(check, part)

    judge = part.result.verdict.judge if part.result.verdict.status == "selected" else None
    if check.name == "unlabelled":
        detail = "The rows without a label may be the worst. Read why they have none, and put that right."
        link = part.link(judge, "unlabelled")
    else:
        too_many = _class_in_excess(check, part)
        detail = f"To find the cause, read the rows that {judge or 'the judges'} marked {too_many}."
        link = part.link(judge, label=too_many)
    return Card(WHAT_NEXT, "Hold the release", detail, command=command_line("view", part.run.directory), link=link)


def _class_in_excess(check: GateCheck, part: Part) -> str:
    rubric = part.run.rubric
    if check.name == "worsening":
        return rubric.bad_class
    return rubric.positive[0] if check.side == "upper" else rubric.negative


def _to_decide(check: GateCheck, part: Part) -> Card:
    why = REASONS.get(check.reason or "")
    if check.reason == "unknown_rows" and not check.more_labels:
        return own_step(part)
    if not check.more_labels and not check.more_rows:
        return Card(WHAT_NEXT, "Decide by hand", why or "")

    place = PLACES[check.more_in or "corpus"]
    promise = (
        "If the estimate holds, that would probably decide it." if check.reason == "too_wide" else "Then run again."
    )
    if check.more_rows:
        sides = PLACES["both"] if check.name == "worsening" else ""
        labels = f"Add about {plural(check.more_labels, 'label')}{place} too." if check.more_labels else ""
        if check.more_labels == check.more_rows and place == sides:
            labels = "Label them all."
        return Card(WHAT_NEXT, f"Add about {plural(check.more_rows, 'row')}{sides}", sentences(why, labels, promise))

    baseline = part.run.gate.baseline if part.run.gate else None
    where = {"calibration": part.calibration, "baseline": part.beside(baseline)}.get(check.more_in or "", part)
    # A baseline that is an earlier run has a config of its own, which this run does not know.
    is_elsewhere = check.more_in == "baseline" and where.name != baseline
    command = "" if is_elsewhere else where.command("label", "--n", check.more_labels)
    title = f"Label about {plural(check.more_labels or 0, 'more row')}{place}"
    return Card(WHAT_NEXT, title, sentences(why, promise), command=command)
