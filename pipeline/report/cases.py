"""The words for a release beside its baseline: the cases that got worse, before and after, and what was compared."""

import os.path
from collections.abc import Sequence
from itertools import zip_longest

from pipeline.core.row import Row
from pipeline.core.spelling import as_text
from pipeline.core.text import plural
from pipeline.report.blocks import Card, WorseCase, WorseCases
from pipeline.report.grounds import RESTS_ON, WHAT_NEXT
from pipeline.report.summary import CaseRows
from pipeline.report.wording import listed, sentences
from pipeline.results import CaseCounts, GateCheck, GateResult, Regression
from pipeline.web.rows import spell_out_invisible

MOST_CASES = 100
"""A report shows this many of the cases that got worse."""

LABELLERS = {"human": "people", "reference": "a model's labels"}
MOST_NAMED = 10
MOST_CHARS, EXCERPT_CHARS = 1500, 200
MOST_SHARED_CHARS, CONTEXT_CHARS = 400, 20


def worse_cases(gate: GateResult, rows: Sequence[CaseRows], of: GateCheck | None = None) -> WorseCases | None:
    """List the cases of the whole gate, or of one check's corpus and rubric.

    `rows` belong to the first regressions, and are empty where a report may hold no text.
    """

    def is_wanted(one: Regression | CaseCounts) -> bool:
        return of is None or (one.rubric, one.corpus) == (of.rubric, of.corpus)

    found = [pair for pair in zip_longest(gate.regressions, rows) if is_wanted(pair[0])]
    if not found:
        return None
    total = sum(counts.worse for counts in gate.cases if is_wanted(counts))
    cases = [_case(regression, own_rows, gate) for regression, own_rows in found[:MOST_CASES]]
    return WorseCases(f"{plural(total, 'case')} got worse", cases, total)


def _case(regression: Regression, rows: CaseRows | None, gate: GateResult) -> WorseCase:
    places = [regression.corpus] if len({counts.corpus for counts in gate.cases}) > 1 else []
    places += [regression.rubric] if len({counts.rubric for counts in gate.cases}) > 1 else []
    case = WorseCase(
        name=f"{regression.id} ({', '.join(places)})" if places else regression.id,
        before=as_text(regression.before),
        after=as_text(regression.after),
        by=LABELLERS.get(regression.by, f"the judge {regression.by}"),
    )
    if rows is None:
        return case
    responses = from_where_they_differ(_response(rows.before), _response(rows.after), MOST_SHARED_CHARS)
    request, before, after = (spell_out_invisible(cut(text, MOST_CHARS)) for text in (rows.after.prompt, *responses))
    return case._replace(request=request, before_text=before, after_text=after)


def _response(row: Row) -> str:
    return row.whole_response if row.response_b is None else f"A: {row.whole_response}\nB: {row.response_b}"


def from_where_they_differ(before: str, after: str, most_shared: int) -> tuple[str, str]:
    """Leave out a long opening that both texts share, so that an excerpt shows what changed."""
    shared = len(os.path.commonprefix([before, after]))  # noqa: RUF071
    if shared <= most_shared or before == after:
        return before, after
    start = max(before.rfind(" ", 0, shared - CONTEXT_CHARS // 2) + 1, shared - CONTEXT_CHARS)
    return f"…{before[start:]}", f"…{after[start:]}"


def cut(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[: chars - 1]}…"


def excerpts(case: WorseCase, chars: int) -> tuple[str, str, str]:
    """Return a case's request and its two responses, each as one line of at most this length."""
    request, before, after = (" ".join(text.split()) for text in (case.request, case.before_text, case.after_text))
    before, after = from_where_they_differ(before, after, max(chars // 2, CONTEXT_CHARS))
    return cut(request, chars), cut(before, chars), cut(after, chars)


def others(worse: WorseCases, shown: int) -> str:
    """Name the first few of the cases that are not shown, and count the rest."""
    names = [case.name for case in worse.cases[shown : shown + MOST_NAMED]]
    return f"Also worse: {_named(names, worse.total - shown)}." if worse.total > shown else ""


def _named(names: Sequence[str], total: int) -> str:
    rest = [f"{total - len(names):,} more"] if total > len(names) else []
    return listed([*names, *rest], len(names) + 1)


def as_lines(worse: WorseCases, shown: int = MOST_NAMED, width: int = EXCERPT_CHARS) -> list[str]:
    """Write the first cases as plain text, for a terminal or a test's output."""
    lines = [f"{worse.caption}:"]
    for case in worse.cases[:shown]:
        request, before, after = excerpts(case, width - len("  before: "))
        finding = f"{case.name}: {case.before} → {case.after}, by {case.by}."
        lines.append(sentences(finding, request and cut(request, max(width - len(finding) - 1, CONTEXT_CHARS))))
        if case.has_text:
            lines += [f"  before: {before}", f"  after:  {after}"]
    return [*lines, *filter(None, [others(worse, shown)])]


def what_changed(gate: GateResult) -> str:
    """Say how the release's rows stand to the baseline's, where it is one release of much the same requests."""
    if len({counts.corpus for counts in gate.cases}) != 1:
        return ""
    counts = max(gate.cases, key=lambda one: one.changed)  # a rubric with further inputs sees more changes
    if counts.identical is None:
        return ""
    paired = counts.identical + counts.changed
    if not paired:
        return "The release and its baseline share no request."
    changed = f"{counts.changed:,} of {plural(paired, 'response')}" if counts.changed else "No response"
    added = f", and {plural(counts.added, 'row')} {'is' if counts.added == 1 else 'are'} new" if counts.added else ""
    left_out = ", which the comparison leaves out" if counts.left_out else ""
    removed = f"The release lacks {plural(counts.removed, 'row')} of the baseline{left_out}." if counts.removed else ""
    return sentences(f"{changed} changed{added}.", removed)


def cautions_on_cases(gate: GateResult) -> list[str]:
    differing = sum(counts.labelled_differently for counts in gate.cases)
    caution = (
        f"The release and its baseline have different labels on {plural(differing, 'identical response')}, which "
        "counts as no change. If the labels rest on more than these texts, add that to the rubric's `inputs`."
    )
    return [caution] if differing else []


def basis_card(gate: GateResult) -> Card:
    """Say what a gate rests on, where the changed cases decide it."""
    labelled = sum(counts.labelled for counts in gate.cases)
    waiting = sum(counts.unlabelled for counts in gate.cases)
    detail = "Identical responses differ by exactly zero, so they need no label."
    if not labelled:
        return Card(RESTS_ON, "Too few changes for any label to matter" if waiting else "Identical responses", detail)
    if any(check.method == "reference" for check in gate.checks):
        detail += " A model gave labels that no person has checked."
    rows = f"{labelled:,} of the {labelled + waiting:,} rows" if waiting else f"the {plural(labelled, 'row')}"
    if len({counts.rubric for counts in gate.cases}) > 1:
        detail += " A row counts once for each rubric."
    return Card(RESTS_ON, f"Labels on {rows} that changed, old and new", detail)


def rows_to_label(check: GateCheck, gate: GateResult) -> Card:
    """Ask for labels on the changed rows: on all that have none, or on a sample of them."""
    [counts] = [one for one in gate.cases if (one.rubric, one.corpus) == (check.rubric, check.corpus)]
    if check.more_labels != counts.unlabelled:
        answer = f"Label {check.more_labels:,} of the {counts.unlabelled:,} changed rows that have no label"
        return Card(WHAT_NEXT, answer, "They are drawn in pairs, old and new, and stand for the rest.")
    answer = "Label this row" if counts.unlabelled == 1 else f"Label these {counts.unlabelled:,} rows"
    ids = _named(counts.unlabelled_ids[:MOST_NAMED], len(counts.unlabelled_ids))
    return Card(WHAT_NEXT, answer, f"The responses that differ in {ids}.")
