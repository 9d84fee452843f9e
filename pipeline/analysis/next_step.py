"""The one thing to do after a run: the first that stands between a corpus and a figure to report."""

from pipeline.analysis.estimate import SUGGESTED_LABELS
from pipeline.analysis.outlook import margin_parts
from pipeline.analysis.ratings import MAX_COMPARED_GROUPS
from pipeline.analysis.verdicts import HANDFUL
from pipeline.core.phrases import plural, points_apart
from pipeline.results import Advice, CorpusResult, NextStep

LABELS_TO_COMPARE = 40
"""The labels for each group at which the benchmark measures comparisons."""


def next_step(corpus: CorpusResult) -> NextStep:
    if corpus.estimate.withheld == "unfinished":
        return NextStep(
            action="finish_run", title="Finish the run", text="No figure is given until every row is judged."
        )
    step = _to_get_labels(corpus) or _to_settle_the_verdict(corpus.advice, corpus)
    if step is not None:
        no_judge_is_selected = corpus.advice is not None
        text = step.text
        if no_judge_is_selected and corpus.estimate.strict:
            text += " The rate itself holds without a selected judge."
        return step.model_copy(update={"text": text})
    return _to_cover_the_rows(corpus) or _to_compare_groups(corpus) or _report(corpus)


def _to_get_labels(corpus: CorpusResult) -> NextStep | None:
    if corpus.reference is None:
        if corpus.n < HANDFUL:
            return _label(corpus, corpus.n, "That gives an honest rate. Testing a judge takes more rows.")
        return _label(corpus, SUGGESTED_LABELS, "That tests every judge and gives an honest rate.")
    if corpus.estimate.withheld == "picked_labels":
        return _label(corpus, SUGGESTED_LABELS, "A draw also covers the rows that no judge flagged.")
    if corpus.estimate.withheld == "bunched_labels":
        return _label(corpus, SUGGESTED_LABELS, "A draw covers the rest of the file.")
    if corpus.verdict.provisional:
        return NextStep(action="finish_labelling", title="Finish labelling", text="Go on where you left off.")
    return None


def _to_settle_the_verdict(advice: Advice | None, corpus: CorpusResult) -> NextStep | None:
    if advice is None:
        return None
    left = _rows_left(corpus)
    if advice.action == "label_both_classes":
        text = "A test of the judges needs both positive rows and others."
        if left == 0:
            return NextStep(action="add_rows", title="Add responses", text=f"{text} Every row is labelled already.")
        return _label(corpus, SUGGESTED_LABELS, text)
    reference = corpus.reference
    has_labels_to_tune = (
        reference is not None and min(reference.positives, reference.n - reference.positives) >= HANDFUL
    )
    # Without `more_rows`, no number of labels would settle these judges.
    if has_labels_to_tune or not advice.more_rows:
        return _to_tune(advice, left)

    goal = f"would probably settle {advice.judge}" if advice.judge else "would allow a better test"
    if advice.positives:
        goal += f" ({advice.positives:,} positive rows in all)"
    if advice.more_rows > left:
        return NextStep(
            action="add_rows",
            title="Add responses, or a better judge" if advice.judge else "Add responses",
            text=f"Labels on about {advice.more_rows:,} more rows {goal}, but this corpus has "
            f"{plural(left, 'unlabelled row')}.",
        )
    title = f"Label about {advice.more_rows:,} more rows"
    return NextStep(action="label", title=title, text=f"That many {goal}.", labels=advice.more_rows)


def _to_tune(advice: Advice, rows_left: int) -> NextStep:
    text = "Tuning shows the rows that each judge gets wrong, and tries votes, thresholds and examples."
    if not advice.more_rows:
        text = f"More labels will not help these judges as they are. {text}"
    elif advice.judge and advice.more_rows <= rows_left:
        text += f" Without it, about {advice.more_rows:,} more labels would probably settle {advice.judge}."
    return NextStep(action="tune", title="Tune the judges", text=text)


def _to_cover_the_rows(corpus: CorpusResult) -> NextStep | None:
    figure = corpus.estimate.strict
    if figure is None:
        return _label(corpus, SUGGESTED_LABELS, f"{corpus.estimate.explanation} Labels on these rows give the rate.")
    unknown, noise = margin_parts(figure)
    if unknown <= noise:
        return None
    text = f"The interval is wide mostly because the truth of {plural(figure.unknown_rows, 'row')} is unknown."
    all_are_undecided = corpus.reference is not None and corpus.reference.undecided == figure.unknown_rows
    if all_are_undecided:
        return NextStep(action="decide_rows", title="Settle the undecided rows", text=text)
    return _label(corpus, SUGGESTED_LABELS, text)


def _to_compare_groups(corpus: CorpusResult) -> NextStep | None:
    """Ask for labels where the groups of the first column are few, and can be compared only through a judge."""
    of_first_column = [pair for pair in corpus.comparisons if pair.by == corpus.comparisons[0].by]
    groups = {name for pair in of_first_column for name in (pair.a, pair.b)}
    if not groups or len(groups) > MAX_COMPARED_GROUPS:
        return None
    if any(pair.is_measured for pair in of_first_column):
        return None
    text = "The rate can be reported. Judges err differently on each group, so comparing them takes labels in each."
    return _label(corpus, LABELS_TO_COMPARE * len(groups), text)


def _report(corpus: CorpusResult) -> NextStep:
    text = "Give its interval and the checklist with it."
    if corpus.outlook:
        first = corpus.outlook[0]
        text += f" {first.more_labels:,} more labels would narrow it to about {points_apart(first.margin)} either way."
    return NextStep(action="report", title="Report the rate", text=text)


def _label(corpus: CorpusResult, labels: int, why: str) -> NextStep:
    labels = min(labels, _rows_left(corpus))
    if labels == 0:  # People have seen every row, so what is missing is their decision.
        return NextStep(action="decide_rows", title="Settle the undecided rows", text=why)
    return NextStep(action="label", title=f"Label {plural(labels, 'row')}", text=why, labels=labels)


def _rows_left(corpus: CorpusResult) -> int:
    return corpus.n - (corpus.reference.n + corpus.reference.undecided if corpus.reference else 0)
