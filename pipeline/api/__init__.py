"""The public functions. The command line is one of their callers.

Bad input raises `pipeline.InputError`. That and every other expected failure is a `pipeline.PipelineError`, whose
message gives the remedy.
"""

from pipeline.api.figures import history, plan
from pipeline.api.labels import audit, estimate, plan_margin, plan_pass, screen
from pipeline.api.runs import analyse, collect, compare, dry_run, evaluate, rescore, run, verify
from pipeline.commands.tune import tune
from pipeline.core.progress import Progress
from pipeline.core.rubric import Rubric
from pipeline.runner.finished import Run
from pipeline.runner.project import JudgeLike, load_judges

__all__ = [
    "JudgeLike",
    "Progress",
    "Rubric",
    "Run",
    "analyse",
    "audit",
    "collect",
    "compare",
    "dry_run",
    "estimate",
    "evaluate",
    "history",
    "load_judges",
    "plan",
    "plan_margin",
    "plan_pass",
    "rescore",
    "run",
    "screen",
    "tune",
    "verify",
]
