"""The kinds of judge, and telling from its keys which one a config means."""

import operator
from collections.abc import Collection, Mapping
from functools import reduce
from typing import Annotated, Any, cast

from pydantic import PlainValidator, SerializeAsAny, ValidationInfo

from pipeline.core.settings import origin_of
from pipeline.errors import nearest
from pipeline.judges.base import Judge
from pipeline.judges.classifiers import LearnedJudge, PatternsJudge
from pipeline.judges.column import ColumnJudge
from pipeline.judges.composite import CascadeJudge, JudgeContext, VoteJudge
from pipeline.judges.function import FunctionJudge
from pipeline.judges.local import LocalJudge
from pipeline.judges.models import ModelJudge

KINDS: list[type[Judge]] = [
    ModelJudge,
    LocalJudge,
    ColumnJudge,
    PatternsJudge,
    FunctionJudge,
    VoteJudge,
    CascadeJudge,
    LearnedJudge,
]


def parse_judge(given: object, info: ValidationInfo) -> Judge:
    """Make a judge from its block of the config. A model's name or a callable may stand alone."""
    if isinstance(given, Judge):
        return given
    if isinstance(given, str):
        given = {"model": given}
    elif callable(given):
        given = {"function": given}
    if not isinstance(given, Mapping):
        raise ValueError("expected a model's name, or a block of `key: value` lines.")
    keys = {key: value for key, value in given.items() if value is not None}
    kind = _kind_of(keys)
    for key in keys:
        if key not in kind.model_fields and (owners := _kinds_with(key)):
            selectors = " or ".join(f"`{owner.KEY}:`" for owner in owners)
            raise ValueError(f"`{key}` applies only to a judge with {selectors}. Remove it.")
    context: dict[str, Any] = vars(origin_of(info)) | {"parse_judge": parse_judge}
    return kind.model_validate(keys, context=JudgeContext(**context))


def _kind_of(keys: Collection[str]) -> type[Judge]:
    kinds = [kind for kind in KINDS if kind.KEY in keys]
    if len(kinds) == 1:
        return kinds[0]
    for key in keys:
        if not _kinds_with(key):
            known = dict.fromkeys(name for kind in KINDS for name in kind.model_fields)
            raise ValueError(f"unknown key '{key}'. {nearest(str(key), known)}")
    raise ValueError(f"a judge needs exactly one of: {', '.join(kind.KEY for kind in KINDS)}.")


def _kinds_with(key: str) -> list[type[Judge]]:
    return [kind for kind in KINDS if key in kind.model_fields]


_AS_WRITTEN = reduce(operator.or_, KINDS, cast(Any, str))

AnyJudge = Annotated[Judge, PlainValidator(parse_judge, json_schema_input_type=_AS_WRITTEN), SerializeAsAny()]
"""The type of a config field that holds a judge of any kind."""
