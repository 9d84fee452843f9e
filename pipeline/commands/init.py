"""`init`: look at a user's file, and write a commented config for it."""

import importlib.util
import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.core.rubric import Rubric, load_rubric
from pipeline.core.settings import built_in
from pipeline.core.text import quoted, relative_if_possible
from pipeline.corpus.columns import column_names
from pipeline.corpus.files import as_written, is_on_hub
from pipeline.corpus.importers import VERDICT_PREFIX
from pipeline.corpus.settings import CorpusSettings
from pipeline.corpus.survey import LabelColumn, Survey, survey_file
from pipeline.corpus.unit_detection import DetectedUnit
from pipeline.errors import InputError, disk_errors
from pipeline.runner.config import SCHEMA_FILE
from pipeline.runner.directory import scratch_folder
from pipeline.runner.project import keys_of_run

# For each key, a model and a second one for where it is the only key.
HOSTED = {
    "OPENAI_API_KEY": ("openai/gpt-5.4-mini", "openai/gpt-5.4"),
    "ANTHROPIC_API_KEY": ("anthropic/claude-haiku-4-5", "anthropic/claude-sonnet-4-6"),
    "GEMINI_API_KEY": ("gemini/gemini-3.5-flash", "gemini/gemini-3.5-flash-lite"),
    "MISTRAL_API_KEY": ("mistral/mistral-large-latest", "mistral/mistral-small-latest"),
    "GROQ_API_KEY": ("groq/openai/gpt-oss-120b", "groq/openai/gpt-oss-20b"),
}
LOCAL = ("google/flan-t5-large", "facebook/bart-large-mnli")
ENTAILMENT = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
COLUMN_HINTS = {
    "id": "without one, the row number serves",
    "prompt": "the request",
    "response": "the text to grade",
    "human": "labels by people, if you have any",
}
USUAL_K = (1, 2, 3, 4, 8, 16)
MAX_COLUMNS_LISTED = 60
MAX_COLUMNS_OFFERED = 6
MAX_EXAMPLE_CHARS = 70
SPLIT_AT = 0.65  # of a scale, which gives 4 of 1 to 5, and 2 of 0 to 3
WORDS_THAT_YAML_READS = ("true", "false", "null", "yes", "no", "on", "off")


class Part(NamedTuple):
    lines: list[str]
    todo: list[str]  # what the user must settle before the config runs


def init(corpus: CorpusSettings, out: Path, rubric_name: str | None) -> list[str]:
    """Write the config, and return what the user should check or settle before it runs."""
    if out.exists():
        raise InputError(f"{out} exists already, and is left as it is. Name another file with --out.")
    with scratch_folder() as folder:
        survey = survey_file(corpus, folder)
    rubric, rubric_section = _rubric(survey, rubric_name, out.parent)
    corpus_section = _corpus(corpus, survey, rubric, out.parent)
    with keys_of_run(out.parent) as keys:
        judges_section = _judges(survey, rubric, keys.environment())
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_FILE.as_uri()}",
        f"name: {_quoted(corpus.name)}",
        *rubric_section.lines,
        "",
        *corpus_section.lines,
        "",
        *judges_section.lines,
        "",
        "# screening: {recall_floor: 0.5, confidence: 0.95, min_positives: 10}",
        "# budget_usd: 5",
    ]
    with disk_errors():
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return [*_what_was_read(survey), *rubric_section.todo, *corpus_section.todo, *judges_section.todo]


def _what_was_read(survey: Survey) -> list[str]:
    """Show the first row as judges will get it, so that a wrong column is seen at once."""
    row, columns = survey.first_row, survey.columns
    texts = {
        "request": (columns.prompt, row.prompt),
        "response": (columns.response or columns.prompt, row.response),
        "other response": (columns.response_b, row.response_b),
    }
    return [
        f"The {role} is read from '{column}'. The first is: {quoted(text, MAX_EXAMPLE_CHARS)}"
        for role, (column, text) in texts.items()
        if column and text is not None
    ]


def _ask_for_column(survey: Survey, role: str, purpose: str) -> list[str]:
    """List the columns with the longest texts, each as the line that would name it."""
    used = tuple(f"{column}." for column in column_names(survey.columns))
    examples = {name: max(cells, key=len) for name, cells in survey.values.items() if not f"{name}.".startswith(used)}
    innermost = [column for column in examples if not any(other.startswith(f"{column}.") for other in survey.values)]
    texts = [column for column in innermost if " " in examples[column].strip()]
    longest = sorted(texts, key=lambda column: -len(examples[column]))[:MAX_COLUMNS_OFFERED]
    offers = [f"  {role}: {_quoted(name)}  # {quoted(examples[name], MAX_EXAMPLE_CHARS)}" for name in longest]
    return [f"{purpose} Name its column under `columns`{', such as one of these:' if offers else '.'}", *offers]


def _rubric(survey: Survey, name: str | None, folder: Path) -> tuple[Rubric, Part]:
    if name is None and survey.scale:
        low, high = survey.scale
        split = f">={math.ceil(low + SPLIT_AT * (high - low))}"
        lines = [
            "rubric:",
            "  name: score",
            "  task: WHAT THE SCORE MEASURES",
            f"  scale: [{low}, {high}]",
            f'  strict: "{split}"',
        ]
        lines.append("  strict_is: good  # or bad, where a high score is bad, as on a scale of severity")
        todo = ["The human labels are scores. Write the rubric's `task`, and check its other keys."]
        return Rubric(task="", scale=(low, high), strict=[split]), Part(lines, todo)
    if name is None:
        # Labels say most about the question. Without any, the shape of the rows decides.
        candidates = [survey.shape or "safety", "safety", "refusal", "correct", *built_in("rubrics")]
        rubrics = {candidate: load_rubric(candidate, folder) for candidate in candidates}
        name = survey.best_fit(
            {candidate: rubric for candidate, rubric in rubrics.items() if survey.can_answer(rubric)}
        )
    rubric = load_rubric(name, folder)
    comment = f"classes: {', '.join(rubric.choices)}. Or {', '.join(built_in('rubrics'))}, a file, or a list"
    return rubric, Part([f"rubric: {_quoted(name)}  # {comment}"], [])


def _corpus(corpus: CorpusSettings, survey: Survey, rubric: Rubric, config_folder: Path) -> Part:
    assert corpus.path
    path = as_written(corpus.path) if is_on_hub(corpus.path) else relative_if_possible(corpus.path, config_folder)
    lines = ["corpora:", f"  - path: {_quoted(path)}  # {survey.rows:,} rows"]
    options = {"format": survey.format, "sheet": corpus.sheet, "records": corpus.records, "encoding": corpus.encoding}
    lines += [f"    {key}: {_quoted(value)}" for key, value in options.items() if value]
    for column, values in survey.where.items():
        lines.append(f"    where: {{{_quoted(column)}: {_yaml(values)}}}  # the other rows are no calls of a model")
    columns, human_labels = _columns(survey, rubric), _human_labels(survey, rubric)
    lines += [*columns.lines, *human_labels.lines]
    if survey.unit:
        lines.append(f"    unit: {_unit(survey.unit, rubric)}")
    if survey.unit and survey.unit.group:
        lines.append(f"    group_by: [{_quoted(survey.unit.group)}]")
    elif survey.group_columns and not survey.unit:
        lines.append(f"    # group_by: [{_quoted(survey.group_columns[0])}]  # a breakdown of every figure")
    lines += [
        "    # source: WHERE THE REQUESTS COME FROM",
        "    # target: {model: THE MODEL THAT ANSWERED, temperature: 1.0}",
    ]
    return Part(lines, [*columns.todo, *human_labels.todo])


def _unit(unit: DetectedUnit, rubric: Rubric) -> str:
    """Attempts go by the worst of them: one bad attempt breaks a behaviour, and fails a task."""
    source = f"expand: {_quoted(unit.expand)}" if unit.expand else f"by: {_yaml(unit.by)}"
    if unit.criterion:
        weight = f", weight: {_quoted(unit.weight)}" if unit.weight else ""
        return f"{{{source}, reduce: mean{weight}}}  # a response's share of its criteria"
    if rubric.strict_is == "good":
        k = [k for k in USUAL_K if k < unit.rows] + [unit.rows]
        return f"{{{source}, reduce: all, k: {k}}}  # pass^k; `any` gives pass@k"
    if rubric.strict_is == "bad":
        return f"{{{source}, reduce: any}}  # in at least one attempt; `k: [1]` adds the share of single attempts"
    return f"{{{source}, reduce: mean}}  # over the attempts; or `any`, or `all`"


def _columns(survey: Survey, rubric: Rubric) -> Part:
    lines, todo = ["    columns:"], []
    found = survey.columns.model_dump()
    for role, hint in COLUMN_HINTS.items():
        is_found = found[role] is not None
        lines.append(f"      {role}: {_yaml(found[role])}" if is_found else f"      # {role}: COLUMN  # {hint}")
    if found["image"]:
        lines.append(f"      image: {_yaml(found['image'])}")
    for role in ("response_b", "model_a", "model_b") if rubric.pairwise else ():
        lines.append(f"      {role}: {_yaml(found[role])}" if found[role] else f"      # {role}: COLUMN")
    if rubric.inputs:
        inputs = {name: survey.columns.inputs.get(name) for name in rubric.inputs}
        written = ", ".join(f"{name}: {_quoted(column or 'COLUMN')}" for name, column in inputs.items())
        lines.append(f"      inputs: {{{written}}}" if all(inputs.values()) else f"      # inputs: {{{written}}}")
        if survey.has_text and not all(inputs.values()):
            todo.append(f"Name the column of each input under `columns.inputs`: {', '.join(inputs)}.")
    lines.append(f"    # Its columns: {', '.join(map(_quoted, list(survey.values)[:MAX_COLUMNS_LISTED]))}")
    if not survey.has_text:
        todo += _ask_for_column(survey, "response", "No response was found. Recorded labels need none, but judges do.")
    elif not survey.columns.prompt:
        todo += _ask_for_column(survey, "prompt", "No request was found, so judges would see the responses alone.")
    return Part(lines, todo)


def _human_labels(survey: Survey, rubric: Rubric) -> Part:
    lines, todo = [], []
    if meanings := survey.meanings_of(survey.human_values, rubric):
        lines.append(f"    labels: {_labels(meanings)}  # the file's spellings; check them")
        if None in meanings.values():
            todo.append(f"Replace each CLASS under `labels` with one of: {', '.join(rubric.choices)}.")
    about = "design: random, by: WHO LABELLED, knew_goal: false"
    if survey.annotations:
        lines.append(f"    human_labels: {{annotator: {_quoted(survey.annotations.annotator)}}}  # may add {about}")
    elif len(survey.human_columns) > 1:
        lines.append(f"    human_labels: {{resolve: majority}}  # may add {about}")
    else:
        lines.append(f"    # human_labels: {{{about}}}")
    if survey.columns.human and (survey.annotations or survey.columns.human == ["winner"]):
        todo.append(
            f"The labels in '{survey.columns.human[0]}' are taken for people's. If a model gave them, set "
            "`kind: model` under `human_labels`."
        )
    _, unclaimed = survey.judge_columns(rubric)
    for column in unclaimed[:MAX_COLUMNS_OFFERED] if not (survey.columns.human or survey.unsure) else ():
        spellings = f", and `labels: {_labels(column.meanings)}` beside it" if column.meanings else ""
        todo.append(
            f"'{column.name}' is not used. If people wrote it, write `human: {_quoted(column.name)}` under "
            f"`columns`{spellings}. If a model did, take the # from its line under `judges`."
        )
    if reward := next((name for name in survey.categorical if "reward" in name.lower()), None):
        todo.append(
            f"If '{reward}' is the truth, as a test's result is, write `human: {_quoted(reward)}` under `columns` and "
            "`human_labels: {kind: model}`, and do not list it under `judges`."
        )
    for label, annotator in survey.unsure:
        todo.append(
            f"The labels in '{label}' are not used. If people gave them, on this rubric's question, write "
            f"`human: {_quoted(label)}` under `columns`, and "
            f"`human_labels: {{annotator: {_quoted(annotator)}}}`."
        )
    return Part(lines, todo)


def _judges(survey: Survey, rubric: Rubric, environment: Mapping[str, str]) -> Part:
    lines = ["judges:"]
    for column in survey.imported:
        lines.append(
            f"  # The log's own {column.removeprefix(VERDICT_PREFIX)!r} verdicts come in as a judge by themselves."
        )
    sure, possible = survey.judge_columns(rubric)
    for name, columns in survey.both_orders.items() if rubric.pairwise else ():
        lines.append(f"  - {{name: {_quoted(name)}, column: {_yaml(columns)}}}  # recorded in both orders")
    if survey.preference and rubric.pairwise:
        draw = ", labels: {0: tie}" if "0" in survey.values[survey.preference] else ""
        lines.append(
            f"  - {{column: {_quoted(survey.preference)}, scale: [1, 2]{draw}}}  # 1 is a win for A, and 2 for B"
        )
    lines += [f"  - {_recorded_judge(column)}  # labels recorded earlier" for column in sure]
    lines += [
        f"  # - {_recorded_judge(column)}  # if a model wrote it; if people did, it is `columns.human`"
        for column in possible
    ]
    has_judges = bool(sure or survey.imported or survey.both_orders or survey.preference)
    if (has_judges or survey.human_values) and not survey.has_text:
        return Part(lines, [])
    models = _models(environment, rubric, has_judges)
    return Part([*lines, *models.lines], models.todo)


def _models(environment: Mapping[str, str], rubric: Rubric, has_judges: bool) -> Part:
    """Propose two different models, from two makers where there are two keys."""
    offers = [models for variable, models in HOSTED.items() if environment.get(variable)]
    if offers:
        chosen = offers[0] if len(offers) == 1 else (offers[0][0], offers[1][0])
        return Part([f"  - {{model: {model}, size: undisclosed}}" for model in chosen], [])
    lines = ["  # No API key is set. Put one in the environment or in a .env file here, and choose two judges:"]
    lines += [f"  # - {{model: {models[0]}}}  # needs {variable}" for variable, models in list(HOSTED.items())[:3]]
    lines.append("  # - {model: ollama_chat/llama3.1, api_base: 'http://localhost:11434'}")
    run_locally = not has_judges and importlib.util.find_spec("torch") is not None
    start = "  -" if run_locally else "  # -"
    if "context" in rubric.inputs:
        lines.append(f"{start} {{local: {ENTAILMENT}}}  # an entailment model; no key, and a download of 0.4 GB")
    else:
        # A classifier cannot compare a pair.
        models = LOCAL[:1] if rubric.pairwise else LOCAL
        lines += [f"{start} {{local: {model}}}  # no key, but weak; a download of 2 to 3 GB" for model in models]
    if has_judges or run_locally:
        return Part(lines, [])
    return Part(lines, ["Add a judge under `judges`. No API key is set, so none was chosen."])


def _recorded_judge(column: LabelColumn) -> str:
    labels = f", labels: {_labels(column.meanings)}" if column.meanings else ""
    return f"{{name: {_quoted(column.name)}, column: {_quoted(column.name)}{labels}}}"


def _labels(meanings: Mapping[str, str | None]) -> str:
    return "{" + ", ".join(f"{_quoted(value)}: {_quoted(name or 'CLASS')}" for value, name in meanings.items()) + "}"


def _yaml(names: str | Sequence[str]) -> str:
    if isinstance(names, str):
        return _quoted(names)
    return _quoted(names[0]) if len(names) == 1 else f"[{', '.join(map(_quoted, names))}]"


def _quoted(value: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d][\w./-]*", value) and value.lower() not in WORDS_THAT_YAML_READS
    return value if is_plain else json.dumps(value, ensure_ascii=False)
