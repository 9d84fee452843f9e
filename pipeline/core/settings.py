"""Settings as users write them: YAML files, and blocks that are checked with errors that name the remedy."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import yaml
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


MAX_YAML_BYTES = 5_000_000
MAX_YAML_VALUES = 200_000
MAX_YAML_DEPTH = 100

TAG_PREFIX = "tag:yaml.org,2002:"

# These are the only unquoted values that are not text. YAML's own rules would also convert `no`, `007`, `1:0`
# and dates, which users write as class names and ids.
PATTERN_BY_TYPE = {
    "null": re.compile(r"(~|null|Null|NULL|)$"),
    "bool": re.compile(r"(true|True|TRUE|false|False|FALSE)$"),
    "int": re.compile(r"-?(0|[1-9][0-9]*)$"),
    "float": re.compile(
        r"""
        -? ([0-9]+\.[0-9]* | \.[0-9]+) ([eE][-+]?[0-9]+)? $  # with a point: 1.5, .5 or 1.5e3
        | -? [0-9]+ [eE][-+]?[0-9]+ $                        # with an exponent alone: 1e3
        """,
        re.VERBOSE,
    ),
    "merge": re.compile(r"<<$"),
}

# PyYAML takes `1e3` for text and would write it bare, but this module and other readers take it for a number.
NUMBER_WITH_EXPONENT = re.compile(r"-?[0-9.]+[eE][-+]?[0-9]+$")


class _Loader(yaml.CSafeLoader):
    """Reads YAML as users mean it: every key is text, and no key may be repeated."""

    # Starting empty drops YAML's own rules, in favour of PATTERN_BY_TYPE.
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _check_keys(node)
        self.flatten_mapping(node)  # This takes in the keys that `<<` merges, which may be overridden.
        return {key.value: self.construct_object(value, deep=True) for key, value in node.value}


class _Dumper(yaml.SafeDumper):
    """Writes YAML with quotes around any text that a reader could take for a number."""


for _type, _pattern in PATTERN_BY_TYPE.items():
    _Loader.add_implicit_resolver(TAG_PREFIX + _type, _pattern, first=None)
_Dumper.add_implicit_resolver(TAG_PREFIX + "float", NUMBER_WITH_EXPONENT, first=None)


def read_text(path: Path) -> str:
    """Return the text of a config, a rubric or a template."""
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise InputError(f"{path} is over the limit of 5 MB for settings. Is it the corpus? Try `init`.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the UTF-8 encoding.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the keys and values of a YAML file, or raise an error that says how to mend it."""
    text = read_text(path)
    try:
        return _parse(path, text)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1}" if mark else "an unknown line"
        raise InputError(
            f"{path} is not valid YAML at {where}: {error.problem}. Indent with plain spaces, leave out code "
            "fences, and put single quotes around values that hold a backslash, a colon or a '>'."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {error}.") from None
    except RecursionError:
        raise _too_deep(path) from None  # Aliases can nest values deeper than they are written.


def to_yaml(value: object) -> str:
    """Write a value as YAML, with its keys in their own order and no line folded."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def to_yaml_line(value: object) -> str:
    """Write a value as one line of YAML.

    >>> to_yaml_line({"vote": ["a", "b, c"], "at_least": 1})
    "{vote: [a, 'b, c'], at_least: 1}"
    """
    text = yaml.dump(
        value, Dumper=_Dumper, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return text.strip()


def _parse(path: Path, text: str) -> dict[str, Any]:
    _check_written_size(path, text)
    loader = _Loader(text)
    root = loader.get_single_node()
    if not isinstance(root, yaml.MappingNode):
        raise InputError(
            f"{path} is empty or is not YAML with `key: value` lines. "
            "To write a config for a data file, use `init FILE`."
        )
    _check_expanded_size(path, root)
    return loader.construct_mapping(root)


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise yaml.YAMLError(f"line {line}: a key must be plain text. Quote a value that starts with {{")
        if key.value in seen:
            raise yaml.YAMLError(f"line {line}: the key '{key.value}' is repeated. Keep one of them")
        seen.add(key.value)


@dataclass
class _OpenCollection:
    """A list or a mapping whose end the parser has not reached yet."""

    is_mapping: bool
    items: int = 0


def _check_written_size(path: Path, text: str) -> None:
    """Stop at the first value past a limit, before time and memory go into building the values."""
    open_collections: list[_OpenCollection] = []
    values = 0
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.NodeEvent) and open_collections:
            parent = open_collections[-1]
            parent.items += 1
            is_key = parent.is_mapping and parent.items % 2 == 1  # Keys and values take turns.
            if not is_key:
                values += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append(_OpenCollection(is_mapping=isinstance(event, yaml.MappingStartEvent)))
        elif isinstance(event, yaml.CollectionEndEvent):
            open_collections.pop()

        if len(open_collections) > MAX_YAML_DEPTH:
            raise _too_deep(path)
        if values > MAX_YAML_VALUES:
            raise InputError(
                f"{path} has more than the limit of {MAX_YAML_VALUES:,} values for settings. "
                "Keep data in a file of its own, and name that file under `corpora`."
            )


def _too_deep(path: Path) -> InputError:
    return InputError(f"{path} is nested past the limit of {MAX_YAML_DEPTH} levels. Flatten it.")


def _check_expanded_size(path: Path, root: yaml.Node) -> None:
    """Count a value each time that an alias repeats it, since a few lines of aliases can stand for billions."""
    count = 0
    waiting = [root]
    while waiting:
        values = _values_in(waiting.pop())
        count += len(values)
        if count > MAX_YAML_VALUES:
            raise InputError(f"{path}: its aliases expand past the limit of {MAX_YAML_VALUES:,} values.")
        waiting.extend(values)


def _values_in(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [value for _, value in node.value]
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    return []


def bundled(folder: str) -> Path:
    """Find `rubrics/` or `prompts/`. They are inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    if (package / "bundled").is_dir():
        return package / "bundled" / folder
    return package.parent / folder


def can_be_a_path(text: str) -> bool:
    """File systems take names of up to 255 bytes, and asking about a longer one is an error. Some go to an ending."""
    return all(len(part.encode(errors="replace")) <= 250 for part in Path(text).parts)


def built_in(folder: str) -> list[str]:
    """List the names of the built-in rubrics or prompts."""
    return sorted(path.stem for path in bundled(folder).iterdir() if path.is_file())
