"""From the ratings of every corpus to the results of the run."""

from collections.abc import Mapping

from pipeline.analysis.comparisons import ComparisonArm, compare_arms, ranks
from pipeline.analysis.corpus import Analysed, analyse_corpus
from pipeline.analysis.gate import WORST_FIRST, GatedCorpus, check_gate
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import Calibration
from pipeline.analysis.settings import Gate
from pipeline.config import Config
from pipeline.core.labels import Reason
from pipeline.core.manifest import JudgeDescription, JudgeFacts
from pipeline.core.rubric import Rubric
from pipeline.report.answer.gate import explained_gate
from pipeline.report.explanations import explain_corpora, explain_difference
from pipeline.results import CorpusResult, GateResult, Results, RubricResults, TrueDifference
from pipeline.rundir.baseline_file import Baselines
from pipeline.steps.checklist import checklist
from pipeline.steps.inputs import Inputs, RatingsByRubric


def compute_results(
    inputs: Inputs, ratings: RatingsByRubric, facts: Mapping[str, JudgeFacts], earlier: Baselines
) -> Results:
    """`earlier` holds the gate's baselines, where it compares with an earlier run."""
    config = inputs.config
    complete = is_complete(config, ratings)
    by_rubric = {}
    gated = []
    for name, own in inputs.by_rubric.items():
        analysed = analyse_corpora(config, ratings[name], complete)
        comparisons = _compare_corpora(config, analysed, own.rubric) if complete else []
        places = ranks(analysed, comparisons, own.rubric)
        corpora = {key: one.result.model_copy(update={"rank": places.get(key)}) for key, one in analysed.items()}
        explain_corpora(corpora, own.rubric)
        for pair in comparisons:
            explain_difference(pair, own.rubric)
        items = checklist(describe_judges(config, facts, corpora), config.corpora, own.rubric, corpora)
        by_rubric[name] = RubricResults(corpora=corpora, checklist=items, comparisons=comparisons)
        gated += _gated_corpora(config, own.rubric, analysed, earlier.get(name, {}))

    gate = None
    if config.gate:
        gate = check_gate(config.gate, gated, complete, config.rules.alpha)
        gate = explained_gate(gate, {rubric.name: rubric for rubric in inputs.rubrics})
        for name, own_results in by_rubric.items():
            own_results.comparisons = [_as_gated(pair, name, config.gate, gate) for pair in own_results.comparisons]
    first = by_rubric[inputs.rubrics[0].name]
    return Results(complete=complete, **dict(first), rubrics=by_rubric if len(by_rubric) > 1 else {}, gate=gate)


def _as_gated(pair: TrueDifference, rubric: str, settings: Gate, gate: GateResult) -> TrueDifference:
    """Let the gate speak for a pair of corpora that it has tested, so that there is one message about them."""
    tested = [
        check for check in gate.checks if (check.name, check.rubric, check.corpus) == ("worsening", rubric, pair.a)
    ]
    if pair.b != settings.baseline or not tested:
        return pair
    worst = min(tested, key=lambda check: WORST_FIRST.index(check.status))
    return pair.model_copy(update={"gate": worst.status, "explanation": worst.explanation})


def is_complete(config: Config, ratings: RatingsByRubric) -> bool:
    """Whether every call of the run was made, and on every row."""
    all_labels = (
        labels
        for by_corpus in ratings.values()
        for corpus in by_corpus.values()
        for labels in corpus.table.judges.values()
    )
    return not config.limit and not any(labels.has(Reason.FAILED) for labels in all_labels)


def analyse_corpora(config: Config, ratings: Mapping[str, Ratings], complete: bool) -> dict[str, Analysed]:
    """Analyse each corpus under one rubric."""
    analysed: dict[str, Analysed] = {}
    # A corpus that borrows its calibration comes after the one that it borrows from.
    for corpus in sorted(config.corpora, key=lambda corpus: corpus.calibration is not None):
        lender = corpus.calibration
        calibration = Calibration(lender, analysed[lender].result) if lender else None
        reference_groups = corpus.reference_groups(ratings[corpus.name].table.groups)
        analysed[corpus.name] = analyse_corpus(
            ratings[corpus.name], config.rules, reference_groups, calibration, complete=complete
        )
    return {corpus.name: analysed[corpus.name] for corpus in config.corpora}


def describe_judges(
    config: Config, facts: Mapping[str, JudgeFacts], corpora: Mapping[str, CorpusResult]
) -> dict[str, JudgeDescription]:
    """Describe the judges that labelled any of these corpora."""
    took_part = {name for corpus in corpora.values() for name in corpus.judges}
    return {judge.name: judge.describe(facts[judge.name].sent) for judge in config.judges if judge.name in took_part}


def _compare_corpora(config: Config, analysed: Mapping[str, Analysed], rubric: Rubric) -> list[TrueDifference]:
    """Compare the corpora with each other. The gate's baseline is the reference, or else the first."""
    arms = {name: corpus.arm for name, corpus in analysed.items()}
    return compare_arms("corpus", arms, config.gate.baseline if config.gate else None, rubric, config.rules.alpha)


def _gated_corpora(
    config: Config, rubric: Rubric, analysed: Mapping[str, Analysed], earlier: Mapping[str, ComparisonArm]
) -> list[GatedCorpus]:
    if config.gate is None:
        return []
    in_this_run = analysed.get(config.gate.baseline or "")
    return [
        GatedCorpus(name, rubric, *analysed[name], in_this_run.arm if in_this_run else earlier.get(name))
        for name in config.gated_corpora
    ]
