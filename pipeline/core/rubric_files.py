"""Finding a rubric by its name or path, and applying `extends`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.core.bundled import built_in, bundled
from pipeline.core.rubric import Rubric
from pipeline.core.settings import validate
from pipeline.core.spelling import fold
from pipeline.core.yaml_files import read_yaml
from pipeline.errors import InputError, nearest

RubricLike = str | Mapping[str, Any] | Rubric


def load_rubric(given: RubricLike, folder: Path) -> Rubric:
    """Make a rubric from its name, its path, or its keys written in place. Paths start from `folder`."""
    if isinstance(given, str):
        return _from_file(given, folder, extended_by=())
    keys = given.model_dump(exclude_unset=True) if isinstance(given, Rubric) else dict(given)
    return _from_keys(keys, "rubric", folder, extended_by=())


def _from_file(name: str, folder: Path, extended_by: tuple[Path, ...]) -> Rubric:
    path = _find(name, folder, extended_by)
    keys = read_yaml(path)
    if "edits" in keys and "name" not in keys:
        keys = _from_release_one(keys)
    keys = {"name": path.stem} | keys
    return _from_keys(keys, path, path.parent, (*extended_by, path))


def _from_release_one(keys: dict[str, Any]) -> dict[str, Any]:
    """Fill in what release 0.1.0 left out of a run's copy: a built-in's name, and what its lenient rate omits."""
    built_ins = [_from_file(name, bundled("rubrics"), ()) for name in built_in("rubrics")]
    for rubric in built_ins:
        if (rubric.task, rubric.classes) == (keys.get("task"), keys.get("classes")):
            return {"name": rubric.name, "lenient_except": rubric.lenient_except} | keys
    for rubric in built_ins:
        if rubric.name == keys.get("extends") and set(rubric.lenient_except or ()) <= set(keys.get("classes", ())):
            return {"lenient_except": rubric.lenient_except} | keys
    return keys


def _find(name: str, folder: Path, extended_by: tuple[Path, ...]) -> Path:
    """A `rubrics/` folder beside the config comes first, and a rubric in it may extend the built-in of its name."""
    places = [folder / name, folder / "rubrics" / f"{name}.yaml", bundled("rubrics") / f"{name.lower()}.yaml"]
    found = [place.resolve() for place in places if place.is_file()]
    if not found:
        raise InputError(
            f"rubric: '{name}' is no built-in rubric, and there is no file {folder / name}. "
            + nearest(name, built_in("rubrics"))
        )
    for path in found:
        if path not in extended_by:
            return path
    raise InputError(f"The rubric {found[0]} extends itself. Remove one `extends:`.")


def _from_keys(keys: dict[str, Any], source: object, folder: Path, extended_by: tuple[Path, ...]) -> Rubric:
    prompt = keys.get("prompt")
    if isinstance(prompt, str) and (folder / prompt).is_file():
        keys = keys | {"prompt": str((folder / prompt).absolute())}
    # A run directory's copy has its edits written out already, and must not follow a parent that has changed.
    if keys.get("extends") and "edits" not in keys:
        keys = _extend(_from_file(str(keys["extends"]), folder, extended_by), keys)
    return validate(Rubric, keys, source)


def _extend(parent: Rubric, keys: dict[str, Any]) -> dict[str, Any]:
    """Lay a rubric's own keys over its parent's. A class whose definition is null is removed."""
    inherited = {key: value for key, value in parent.as_written().items() if key not in ("edits", "extends")}
    own_classes = keys.get("classes") or {}
    if not isinstance(own_classes, dict):
        return inherited | keys  # for `validate` to refuse
    classes = {name: text for name, text in (parent.classes | own_classes).items() if text is not None}
    if "lenient_except" in inherited:
        inherited["lenient_except"] = [name for name in inherited["lenient_except"] if name in classes]
    if _counts_other_classes(parent, keys):
        inherited.pop("strict_is", None)  # it was said of the parent's strict classes
    edits = [*_edited_keys(inherited, keys), *_edited_classes(parent.classes, own_classes)]
    return inherited | keys | {"classes": classes, "edits": edits}


def _counts_other_classes(parent: Rubric, keys: Mapping[str, Any]) -> bool:
    strict = keys.get("strict") or parent.strict
    names = [str(name) for name in (strict if isinstance(strict, list) else [strict])]
    if parent.scale:
        return names[0][:1] != parent.strict[0][:1]  # the other end of the scale
    return not {fold(name) for name in names} & {fold(name) for name in parent.strict}


def _edited_keys(inherited: Mapping[str, Any], keys: Mapping[str, Any]) -> Iterator[str]:
    for key, value in keys.items():
        unchanged = inherited.get(key) in (value, [value])  # a single value may stand for a list of one
        if unchanged or key in ("name", "extends", "classes"):
            continue
        yield f"{key}: was {inherited[key]!r}" if key in inherited else f"{key}: added"


def _edited_classes(inherited: Mapping[str, str], own: Mapping[str, str | None]) -> Iterator[str]:
    for name, definition in own.items():
        if name not in inherited:
            yield f"class {name}: added"
        elif definition is None:
            yield f"class {name}: removed"
        elif definition != inherited[name]:
            yield f"class {name}: was {inherited[name]!r}"
