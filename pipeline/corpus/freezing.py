"""From a corpus's settings to a `Corpus`: copy its rows, find its columns, and index it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from pipeline.core.hashing import file_stem
from pipeline.core.labels import COLUMN_SEPARATOR, Factor
from pipeline.core.spelling import PLACEHOLDER, as_number, column_for, fits_pattern
from pipeline.corpus.columns import USUAL, Header, expected_names
from pipeline.corpus.corpus import Corpus
from pipeline.corpus.importers import IMPORTERS, REQUEST_SOURCE, TARGET_MODEL, TARGET_TEMPERATURE, VERDICT_PREFIX
from pipeline.corpus.importers.fields import NO_JAILBREAK_FOUND
from pipeline.corpus.index import RowIndex, index_rows
from pipeline.corpus.joined import JoinedFile
from pipeline.corpus.layout import Needs, RowReader, column_names, find_columns, require_for_some_rubric
from pipeline.corpus.memory import MemorySource
from pipeline.corpus.selection import check_reference_group, groups_of, rows_wanted
from pipeline.corpus.settings import CorpusSettings, HumanLabelSettings, Target
from pipeline.corpus.snapshot import Snapshot, take_snapshot
from pipeline.corpus.source import Source

MAX_VALUES_DESCRIBED = 20
ABOUT_THE_TARGET = (TARGET_MODEL, TARGET_TEMPERATURE, REQUEST_SOURCE)


def snapshot_of(settings: CorpusSettings, path: Path, needs: Needs) -> Snapshot:
    if settings.path is None:
        return take_snapshot(MemorySource(settings.data, settings.name), path)
    named = [
        *column_names(settings.columns),
        *needs.label_columns,
        *settings.where,
        *chain(*settings.groupings.values()),
    ]
    for_each_rubric = [column_for(name, rubric) for name in named for rubric in needs.rubric_names]
    return take_snapshot(Source(settings.path, settings, expected_names(named, for_each_rubric)), path)


def freeze_corpus(
    given: CorpusSettings, folder: Path, needs: Needs | None = None, limit: int | None = None, seed: int = 0
) -> Corpus:
    """Copy a corpus into `folder` and check it. With `limit`, only that many random rows are kept."""
    needs, stem = needs or Needs(), file_stem(given.name)
    snapshot = snapshot_of(given, folder / f"{stem}.jsonl", needs)
    header = snapshot.header
    settings = _with_columns_found(given, snapshot, needs)
    hidden = _columns_of_human_labels(settings, header)
    groupings = _groupings(settings, header, needs)

    reader = RowReader(header, settings.columns, hidden)
    columns = settings.columns
    cluster = columns.cluster or _cluster_of_log(snapshot)
    kept = [*needs.label_columns, *verdict_columns(snapshot), *hidden, *ABOUT_THE_TARGET, NO_JAILBREAK_FOUND]
    kept += [column for grouping in groupings.values() for column in grouping.values()]
    kept += filter(None, [cluster, columns.stratum, columns.stratum_size, columns.length_a, columns.length_b])
    whole = index_rows(
        snapshot, columns, reader, rows_wanted(snapshot, settings.where), filter(None, map(header.find, kept))
    )
    # A log's samples are clusters only where it repeats them.
    if cluster and (columns.cluster or len(set(whole.cells[cluster])) < len(whole.ids)):
        whole = whole.clustered_by(cluster)
        settings = _with_columns(settings, cluster=cluster)
    index = whole.random_rows(limit, seed) if limit else whole

    human_label_file = None
    if given.human_labels.path:
        frozen_path = folder / f"{stem}.human.jsonl"
        names = [*(given.columns.human or ()), *(columns.id or ())]
        human_label_file = JoinedFile(given.human_labels.path, given.human_labels, names, frozen_path)
        settings = _with_human_label_file(settings, given.columns.human, human_label_file, needs.rubric_names)

    groups = _groups(groupings, index)
    check_reference_group(settings, groups)
    corpus = Corpus(
        settings=_with_target_described(settings, header, index).frozen_at(snapshot.path),
        snapshot=snapshot,
        reader=reader,
        index=index,
        all_ids=whole.ids,
        content_hash=hashlib.sha256(np.sort(whole.content_hashes).tobytes()).hexdigest(),
        source_name=given.path.name if given.path else "data from Python",
        groups=groups,
        human_label_file=human_label_file,
    )
    if len(index.ids) == len(whole.ids):
        return corpus
    return replace(corpus, without_limit=lambda: replace(corpus, index=whole, groups=_groups(groupings, whole)))


def _groups(groupings: dict[str, dict[str, str]], index: RowIndex) -> dict[str, Factor]:
    return {
        name: groups_of(name, {written: index.cells[column] for written, column in grouping.items()})
        for name, grouping in groupings.items()
    }


def verdict_columns(snapshot: Snapshot) -> list[str]:
    """List the columns that hold another tool's verdicts, where the corpus is that tool's log."""
    if snapshot.source.importer is None:
        return []
    return [column for column in snapshot.header.paths if column.startswith(VERDICT_PREFIX)]


def _cluster_of_log(snapshot: Snapshot) -> str | None:
    tool = snapshot.source.importer
    return IMPORTERS[tool].cluster if tool else None


def _with_columns(settings: CorpusSettings, **columns: object) -> CorpusSettings:
    return settings.model_copy(update={"columns": settings.columns.model_copy(update=columns)})


def _with_columns_found(given: CorpusSettings, snapshot: Snapshot, needs: Needs) -> CorpusSettings:
    if given.human_labels.path:
        given = _with_columns(given, human=None)  # those names are of the other file's columns
    else:
        _check_final_column(given.human_labels, snapshot.header, needs.rubric_names)
    columns = find_columns(snapshot, given.columns, needs)
    if given.human_labels.design == "stratified" and columns.stratum is None:
        columns = columns.model_copy(update={"stratum": snapshot.header.find("stratum")})
    return given.model_copy(update={"columns": columns, "data": None})


def _check_final_column(human_labels: HumanLabelSettings, header: Header, rubric_names: Sequence[str]) -> None:
    if human_labels.final_column:
        require_for_some_rubric(header, human_labels.final_column, rubric_names, "human_labels.resolve")


def _columns_of_human_labels(settings: CorpusSettings, header: Header) -> list[str]:
    """List the corpus's own columns that hold human labels, under this run's rubrics or any other."""
    names = list(settings.columns.human or ())
    if settings.human_labels.final_column and not settings.human_labels.path:
        names.append(settings.human_labels.final_column)
    exact = [header.require(name, "columns.human") for name in names if PLACEHOLDER not in name]
    patterns = [name for name in names if PLACEHOLDER in name]
    return [*exact, *(column for column in header.paths if any(fits_pattern(column, pattern) for pattern in patterns))]


def _groupings(settings: CorpusSettings, header: Header, needs: Needs) -> dict[str, dict[str, str]]:
    """For each way of grouping, map its columns from their names in the config to those in the file."""
    groupings = settings.groupings
    for names in needs.groupings:
        if all(map(header.find, names)):
            groupings[COLUMN_SEPARATOR.join(names)] = list(names)
    return {title: {name: header.require(name, "group_by") for name in names} for title, names in groupings.items()}


def _with_human_label_file(
    settings: CorpusSettings, names: list[str] | None, file: JoinedFile, rubric_names: Sequence[str]
) -> CorpusSettings:
    if not names:
        usual = file.header.usual([*USUAL["human"], "label", "class", "score"])
        names = [usual or (PLACEHOLDER if file.header.usual(rubric_names) else "label")]
    for name in names:
        require_for_some_rubric(file.header, name, rubric_names, "columns.human")
    _check_final_column(settings.human_labels, file.header, rubric_names)
    human_labels = settings.human_labels.frozen_at(file.snapshot.path)
    return _with_columns(settings, human=names).model_copy(update={"human_labels": human_labels})


def _with_target_described(settings: CorpusSettings, header: Header, index: RowIndex) -> CorpusSettings:
    """Where the config is silent, fill in the checklist from the columns that importers and `collect` write."""

    def said(name: str) -> str | None:
        column = header.find(name)
        values = set(index.cells[column]) - {""} if column else set()
        return ", ".join(sorted(values)[:MAX_VALUES_DESCRIBED]) or None

    temperature = settings.target.temperature
    if temperature is None and (text := said(TARGET_TEMPERATURE)):
        number = as_number(text)
        temperature = text if number is None else number
    target = Target(model=settings.target.model or said(TARGET_MODEL), temperature=temperature)
    return settings.model_copy(update={"source": settings.source or said(REQUEST_SOURCE), "target": target})
