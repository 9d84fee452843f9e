"""The message of a run. `answer_of` decides it once, and every format shows what it gives."""

from collections.abc import Sequence

from pipeline.core.text import plural
from pipeline.report import standings
from pipeline.report.answer.cautions import cautions_of, unmatched_claims
from pipeline.report.answer.gate import gate_answer
from pipeline.report.answer.ranking import ranking_answer
from pipeline.report.answer.rates import rate_answer, rates_answer
from pipeline.report.answer.unfinished import missing_calls, unfinished_answer
from pipeline.report.document import Answer, Block
from pipeline.report.summary import Part, RunSummary


def answer_of(runs: Sequence[RunSummary], preface: Sequence[Block] = ()) -> Answer:
    """Answer the question that a run asks.

    `runs` has the run under each of its rubrics. A study asks its own question, and gives the answer in its preface.
    """
    given = next((block for block in preface if isinstance(block, Answer)), None)
    mismatch = unmatched_claims(runs[0].results.claims)
    if given is not None:
        given = given._replace(cautions=[*missing_calls(runs), *given.cautions])
        return given._replace(headline=mismatch, detail="", tone="bad", table=None) if mismatch else given
    answer, parts = _own_answer(runs)
    cautions = [*([f"{mismatch}."] if mismatch else []), *answer.cautions, *cautions_of(parts)]
    if (notices := runs[0].manifest.notices) and not any(part.result.unused_labels for part in parts):
        cautions.append(f"The report has {plural(len(notices), 'notice')} about this run's inputs.")
    return answer._replace(cautions=cautions)


def _own_answer(runs: Sequence[RunSummary]) -> tuple[Answer, list[Part]]:
    """Give the first answer that applies, with the parts that it is about."""
    results = runs[0].results
    parts = [part for run in runs for part in run.parts]
    if not results.complete:
        return unfinished_answer(runs), []
    if results.gate is not None:
        gated = [part for part in parts if any(check.corpus == part.name for check in results.gate.checks)]
        return gate_answer(results.gate, gated), gated

    # A corpus that only lends its labels to another is evidence, and not what the run asks about.
    lenders = {part.result.verdict.borrowed_from for part in parts}
    parts = [part for part in parts if part.name not in lenders]
    if len(parts) == 1:
        ranking = next((one for one in standings.of_groups(parts[0])[:1] if one.ranked), None)
        return ranking_answer(ranking, parts) if ranking else rate_answer(parts[0]), parts
    if len(runs) == 1 and not any(lenders) and (corpora := standings.of_corpora(runs[0])).ranked:
        return ranking_answer(corpora, parts), parts
    return rates_answer(parts), parts
