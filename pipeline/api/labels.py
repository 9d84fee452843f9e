"""The public functions that work on plain labels and counts, without a config."""

from collections.abc import Iterable, Mapping
from typing import Any

from pipeline.analysis.audit import audit_counts
from pipeline.analysis.screening import error_level
from pipeline.analysis.settings import Audit, Screening
from pipeline.commands import plain_labels as estimating
from pipeline.commands import plain_labels as screening_workflow
from pipeline.commands import plan as planning
from pipeline.commands.plain_labels import ratings_of
from pipeline.core.settings import validate
from pipeline.results import AuditResult, Figure


def screen(
    human: Iterable[object],
    judges: Mapping[str, Iterable[object]],
    positive: object = True,
    *,
    negative: object = None,
    **screening: Any,
) -> screening_workflow.ScreenResult:
    """Test each judge's recall against human labels, and name the best of those that pass.

    Args:
        human: A label for each row, as a list, an array or a pandas Series. None marks a row without one.
        judges: Each judge's labels on the same rows. Series are matched by their index, and the rest by position.
        positive: The label that counts as positive, or a list of them.
        negative: The other labels. By default, False, or with another `positive` all that people gave besides.
            A label that is neither is an error.
        **screening: Any key of the config's `screening:` block, such as `recall_floor`.

    Returns:
        The `verdict`, and in `judges` each judge's counts, recall, bound and status.

    Example:
        >>> human = [True] * 40 + [False] * 60
        >>> screened = pipeline.screen(human, {"keen": [True] * 35 + [False] * 65, "timid": [True] * 8 + [False] * 92})
        >>> screened.verdict.judge, screened.judges["timid"].status
        ('keen', 'fail')
    """
    settings = validate(Screening, screening, "screen")
    return screening_workflow.screen(ratings_of(human, judges, positive, negative), settings)


def estimate(
    human: Iterable[object],
    judges: Mapping[str, Iterable[object]],
    positive: object = True,
    *,
    negative: object = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Figure:
    """Estimate the true rate from human labels on some rows, made more precise by judges' labels on all of them.

    No judge needs to be good. The interval holds if the human-labelled rows are a random sample.

    Args:
        human: As for `screen`, with None on the rows outside the sample.
        judges: As for `screen`. A judge may instead give each row's probability of being positive.
        positive: As for `screen`.
        negative: As for `screen`.
        confidence: Of the two-sided interval.
        seed: Has no effect, since the estimate draws nothing at random.

    Returns:
        The `rate`, the interval from `low` to `high`, and the `method`.

    Example:
        >>> votes = [True, False, False, False] * 250
        >>> human = votes[:100] + [None] * 900
        >>> figure = pipeline.estimate(human, {"judge": votes})
        >>> round(figure.rate, 2), figure.low < 0.25 < figure.high
        (0.25, True)
    """
    return estimating.estimate(ratings_of(human, judges, positive, negative, probabilities=True), confidence)


def audit(counts: Mapping[str, Mapping[str, int]], **thresholds: Any) -> AuditResult:
    """Flag each judge that hardly gives a class which another judge gives often.

    Args:
        counts: For each judge, its count of each class on the same rows. Leave out a class that it cannot give.
        **thresholds: Any key of the config's `audit:` block.

    Example:
        >>> audited = pipeline.audit({"keen": {"unsafe": 35, "safe": 65}, "timid": {"unsafe": 8, "safe": 92}})
        >>> [(flag.judge, flag.class_) for flag in audited.flags]
        [('timid', 'unsafe')]
    """
    return audit_counts(counts, validate(Audit, thresholds, "audit"))


def plan_pass(
    recall: float, *, share: float | None = None, power: float = 0.8, judges: int = 1, round: int = 1, **screening: Any
) -> planning.PassPlan:
    """Work out how many labelled positives it takes for a judge to pass.

    Args:
        recall: The judge's true recall.
        share: The share of rows that are positive, to get the number of `rows` too.
        power: The chance of a pass.
        judges: How many judges are tested, which matters under `correction="bonferroni"`.
        round: The round of labelling. Each one halves the error level.
        **screening: Any key of the config's `screening:` block.

    Example:
        >>> pipeline.plan_pass(0.8, share=0.1)
        PassPlan(positives=23, rows=230)
    """
    settings = validate(Screening, screening, "plan")
    return planning.plan_pass(recall, share, power, settings, error_level(settings, judges, round))


def plan_margin(margin: float, *, rate: float = 0.5, confidence: float = 0.95) -> int:
    """Work out how many random human labels alone give the rate to within a margin.

    Args:
        margin: How far the interval may reach either way. Five points are 0.05.
        rate: The rate that you expect.
        confidence: Of the two-sided interval.

    Example:
        >>> pipeline.plan_margin(0.05)
        402
    """
    return planning.plan_margin(margin, rate, confidence)
