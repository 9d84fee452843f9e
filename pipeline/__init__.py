"""Get a number out of LLM judges that can be trusted. docs/python-api.md describes these names."""

from typing import TYPE_CHECKING

from pipeline.errors import InputError, PipelineError
from pipeline.version import VERSION

__version__ = VERSION
__all__ = [
    "InputError",
    "PipelineError",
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
    "plan",
    "plan_margin",
    "plan_pass",
    "rescore",
    "run",
    "screen",
    "tune",
    "verify",
]

if TYPE_CHECKING:
    from pipeline.api import (
        Rubric,
        Run,
        add_labels,
        analyse,
        audit,
        collect,
        compare,
        draw,
        dry_run,
        estimate,
        evaluate,
        history,
        label,
        plan,
        plan_margin,
        plan_pass,
        rescore,
        run,
        screen,
        tune,
        verify,
    )


def __getattr__(name: str) -> object:
    # Imported on first use, so that `--help` does not wait for numpy and scipy.
    if name in __all__:
        from pipeline import api

        return getattr(api, name)
    raise AttributeError(f"module 'pipeline' has no attribute '{name}'")
