"""The public names. The command line is one of their callers.

Bad input raises `pipeline.InputError`. That and every other expected failure is a `pipeline.PipelineError`, whose
message gives the remedy.
"""

from pipeline.commands.collect import collect
from pipeline.commands.compare import compare, history
from pipeline.commands.label import add_labels, draw, label
from pipeline.commands.plain_labels import audit, estimate, screen
from pipeline.commands.plan import plan, plan_margin, plan_pass
from pipeline.commands.run import analyse, dry_run, evaluate, rescore, run
from pipeline.commands.tune import tune
from pipeline.commands.verify import verify
from pipeline.core.progress import Progress
from pipeline.core.rubric import Rubric
from pipeline.runner.config import JudgeLike, load_judges
from pipeline.runner.finished import Run

__all__ = [
    "JudgeLike",
    "Progress",
    "Rubric",
    "Run",
    "add_labels",
    "analyse",
    "audit",
    "collect",
    "compare",
    "draw",
    "dry_run",
    "estimate",
    "evaluate",
    "history",
    "label",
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
