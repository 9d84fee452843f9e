"""The count audit: whether every judge uses every class."""

from collections.abc import Iterator, Mapping

from pipeline.core.text import plural
from pipeline.report import cells
from pipeline.report.document import Block, Cell, Paragraph, Rows, Table
from pipeline.report.evidence.unlabelled import unlabelled
from pipeline.report.numbers import as_set, counted, listed, sentences
from pipeline.report.summary import Part
from pipeline.results import AuditResult, Flag

AUDIT_CAVEAT = (
    "A flag shows disagreement, not who is right, and no flag does not mean correct. "
    "Both thresholds are provisional and were tested on one task."
)
LABELS_AS_A_RATER = {"human": "the human labels", "reference": "the model-labelled reference"}


def audit(part: Part) -> Iterator[Block]:
    result = part.result.audit
    flagged = list(dict.fromkeys(flag.judge for flag in result.flags))
    finding = ""
    if flagged:
        finding = f"{listed(flagged)} {'is' if len(flagged) == 1 else 'are'} flagged, for hardly using a class."
    yield Paragraph(sentences(finding, *not_applicable(result, len(part.run.rubric.names))))
    yield count_table(part)
    if result.flags:
        yield _flag_table(part)
    if result.overcalls:
        yield _overcall_table(part)
    yield from unlabelled(part)


def gist(part: Part) -> str:
    result = part.result.audit
    if result.flags:
        return f"{plural(len({flag.judge for flag in result.flags}), 'judge')} flagged"
    return "no flags" if len(result.not_applicable) < len(part.run.rubric.names) else "not applicable"


def count_table(part: Part) -> Table:
    """Give judge by class, with the flagged judges first. A dash is a class that the judge cannot give."""
    corpus, rule = part.result, part.run.rules.audit
    flagged = {(flag.judge, flag.class_) for flag in corpus.audit.flags}
    given = {name for judge in corpus.judges.values() for name in judge.counts}
    whole_reference = corpus.reference if corpus.reference and corpus.reference.n == corpus.n else None
    classes = [
        name
        for name in part.run.rubric.vocabulary
        if name in given or (whole_reference and name in whole_reference.counts)
    ]

    def cell(judge: str | None, counts: Mapping[str, int], name: str) -> Cell:
        if name not in counts:
            return cells.EMPTY
        plain = cells.count(counts[name], part.link(judge, label=name) if judge else "")
        shaded = plain._replace(shade=counts[name] / corpus.n)
        return shaded._replace(detail="flag", tone="bad") if (judge, name) in flagged else shaded

    rows: Rows = []
    if whole_reference:
        rows.append([part.labels_name, *(cell(None, whole_reference.counts, name) for name in classes), cells.EMPTY])
    accused = {judge for judge, _ in flagged}
    for judge in sorted(corpus.judges, key=lambda judge: judge not in accused):
        own = corpus.judges[judge]
        left_out = cells.count(sum(own.unlabelled.values()), part.link(judge, "unlabelled"))
        rows.append([judge, *(cell(judge, own.counts, name) for name in classes), left_out])
    note = (
        f"A judge is flagged where another gives a class to at least {as_set(float(rule.min_share))} of their shared "
        f"rows and it gives under {rule.max_ratio} as many. {AUDIT_CAVEAT}"
    )
    return Table(part.file_name("counts"), "Rows by judge and class", ["Judge", *classes, "No label"], rows, note=note)


def _flag_table(part: Part) -> Table:
    def support(flag: Flag) -> Cell:
        sides = flag.reference_support
        if not sides or flag.against in LABELS_AS_A_RATER:
            return cells.EMPTY
        return cells.count_of(sides["judge"], sum(sides.values()))

    rows: Rows = [
        [
            flag.judge,
            flag.class_,
            cells.count_of(flag.count, flag.shared),
            LABELS_AS_A_RATER.get(flag.against, flag.against),
            cells.count(flag.against_count),
            counted(flag.moved_to),
            support(flag),
        ]
        for flag in part.result.audit.flags
    ]
    header = [
        "Judge",
        "Class",
        "Gives it to",
        "Against",
        "Which gives it to",
        "Where the judge put those",
        "Labels side with the judge",
    ]
    return cells.without_empty_columns(
        Table(part.file_name("flags"), "Each flag, and who is right", header, rows, folded=True)
    )


def _overcall_table(part: Part) -> Table:
    rows: Rows = [
        [one.judge, one.class_, cells.count(one.count), cells.count(one.reference_count), cells.share(one.false_share)]
        for one in part.result.audit.overcalls
    ]
    header = ["Judge", "Class", "Its count", "Count in the labels", "Its calls that are wrong"]
    note = "These are counts of the labelled rows, weighted by how those were drawn."
    return Table(
        part.file_name("overcalls"), "Judges that give a class too often", header, rows, folded=True, note=note
    )


def flag_sentence(flag: Flag) -> str:
    """Say a flag that was raised on bare counts."""
    return (
        f"{flag.judge} gives {flag.class_} to {flag.count:,} of {flag.shared:,} rows, where {flag.against} gives it to "
        f"{flag.against_count:,}."
    )


def not_applicable(result: AuditResult, classes: int) -> Iterator[str]:
    reasons = {"one_judge": "fewer than two judges can give it", "rare_class": "too rare for every judge"}
    if not result.flags and len(result.not_applicable) < classes:
        yield "No judge is flagged."
    by_reason: dict[str, list[str]] = {}
    for one in result.not_applicable:
        by_reason.setdefault(reasons[one.reason], []).append(one.class_)
    if unchecked := [f"{', '.join(names)} ({reason})" for reason, names in by_reason.items()]:
        yield f"Not checked between the judges: {'; '.join(unchecked)}. That is not a pass."
