"""The base of every block of settings, and checking a block with errors that a user can act on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from pipeline.core.spelling import as_text
from pipeline.errors import InputError, nearest

MAX_PROBLEMS_SHOWN = 5
PLAIN_MESSAGES = {
    "missing": "this key is required. Add it.",
    "model_type": "expected a block of `key: value` lines.",
    "list_type": "expected a list. Start each entry with '- '.",
}

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Origin:
    """Where settings were written. Validators get this as their context."""

    folder: Path = Path()  # relative paths start here
    written_by_a_run: bool = False
    project: Path | None = None  # for a run's copy of a config, the folder of the original


def origin_of(info: ValidationInfo) -> Origin:
    return info.context if isinstance(info.context, Origin) else Origin()


def beside_config(path: Path, info: ValidationInfo) -> Path:
    """Make a path absolute. A config that was written on Windows may use backslashes."""
    portable = Path(str(path).replace("\\", "/"))
    return (origin_of(info).folder / portable.expanduser()).absolute()


def _number_as_text(value: object) -> object:
    return as_text(value) if isinstance(value, int | float) else value


def as_list(value: object) -> object:
    """Let a single value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, BeforeValidator(_number_as_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Spellings = dict[Text, Text | list[Text]]
"""A `labels:` block: each spelling with its class, or with a class for each of several rubrics."""
File = Annotated[Path, AfterValidator(beside_config)]


class Settings(BaseModel):
    """A block of a user's YAML file. An unknown key is an error that offers the nearest one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {nearest(str(key), cls.model_fields)}")
        # A key whose lines are all commented out reads as null, and means the default.
        return {key: value for key, value in given.items() if value is not None}


def validate(model: type[Model], given: object, source: object, origin: Origin | None = None) -> Model:
    """Check `given`, and name `source` in any error. Values are never echoed, since one may be an API key."""
    try:
        return model.model_validate(given, context=origin)
    except ValidationError as error:
        problems = [_describe(problem) for problem in error.errors()[:MAX_PROBLEMS_SHOWN]]
        raise InputError(f"{source}: " + "\n  ".join(problems)) from None


def _describe(problem: Mapping[str, Any]) -> str:
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
    message = PLAIN_MESSAGES.get(problem["type"], str(problem["msg"]).removeprefix("Value error, "))
    return f"{place}: {message}" if place else message
