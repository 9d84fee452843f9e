"""The small files of a run directory: its results, its settings and its prompts."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.core.hashing import digest
from pipeline.core.settings import to_yaml
from pipeline.errors import InputError, PipelineError
from pipeline.migrations.runs import upgraded_results
from pipeline.results import RESULTS_FORMAT
from pipeline.rundir.layout import PROMPTS, RESULTS


def write_text(path: Path, text: str) -> None:
    """Write the same bytes on every system, so that hashes agree."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")


def write_export(path: Path, text: str) -> None:
    """Write a file that the user asked for by name, outside any run directory."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Name another file.") from None


def read_results(directory: Path) -> dict[str, Any]:
    """Read `results.json` as plain JSON."""
    try:
        results: dict[str, Any] = json.loads((directory / RESULTS).read_bytes())
        if results["format"] > RESULTS_FORMAT:
            raise InputError(f"{directory / RESULTS} was written by a newer judge-pipeline. Upgrade to use it.")
        return upgraded_results(results)
    except (OSError, ValueError, LookupError, TypeError):
        raise PipelineError(f"{directory / RESULTS} is missing or damaged. Make the run again.") from None


def write_settings(folder: Path, settings: Mapping[str, Any], templates: Mapping[Path, str]) -> None:
    """Write each of `settings` as the YAML file of that name, with its paths pointing inside the directory.

    `templates` holds the source of each prompt in use. They are copied, and the settings name the copies.
    """
    copies = {}
    for path, source in templates.items():
        stem = path.stem.rsplit(".", 1)[0]  # without the hash, where this is a copy from an earlier run
        copies[str(path)] = f"{PROMPTS}/{stem}.{digest(source)[:6]}.j2"
        write_text(folder / copies[str(path)], source)

    def portable(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: inner if key == "params" else portable(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [portable(inner) for inner in value]
        if isinstance(value, Path):
            return value.relative_to(folder).as_posix()
        return copies.get(value, value) if isinstance(value, str) else value

    for name, content in settings.items():
        write_text(folder / name, to_yaml(portable(content)))
