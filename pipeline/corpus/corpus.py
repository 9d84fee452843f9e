"""A frozen corpus: the rows to grade. It knows no rubric and no judge."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from pipeline.core.arrays import Ints, Mask
from pipeline.core.hashing import file_stem
from pipeline.core.labels import COLUMN_SEPARATOR, Battles, Factor, Units
from pipeline.core.row import Row
from pipeline.core.spelling import PLACEHOLDER, as_number, column_for, fits_pattern
from pipeline.corpus.annotators import LABEL_NAMES, annotations_in_lists, by_annotator, item_columns
from pipeline.corpus.columns import (
    Needs,
    RowReader,
    column_names,
    find_columns,
    require_for_some_rubric,
)
from pipeline.corpus.fields import USUAL, Header, expected_names
from pipeline.corpus.files import as_written, is_on_hub
from pipeline.corpus.images import ImageFinder
from pipeline.corpus.importers import IMPORTERS, NO_JAILBREAK_FOUND, REQUEST_SOURCE, TARGET_MODEL, TARGET_TEMPERATURE
from pipeline.corpus.index import RowIndex, check_reference_group, groups_of, index_rows, rows_wanted
from pipeline.corpus.joined import Join, JoinedFile
from pipeline.corpus.log import Log, read_log, with_time_column
from pipeline.corpus.settings import CorpusSettings, HumanLabelSettings, Target
from pipeline.corpus.source import MemorySource, Snapshot, Source, take_snapshot
from pipeline.corpus.units import battles_of, expand, units_of, with_unit_columns_found
from pipeline.errors import InputError

MAX_VALUES_DESCRIBED = 20
ABOUT_THE_TARGET = (TARGET_MODEL, TARGET_TEMPERATURE, REQUEST_SOURCE)


@dataclass(frozen=True, eq=False)
class Corpus:
    """`freeze_corpus` makes one. A row's position is its place in `ids`."""

    settings: CorpusSettings  # they point at the frozen files and spell out every column, so they load it again
    snapshot: Snapshot
    reader: RowReader
    index: RowIndex
    all_ids: list[str]  # with the rows that `limit` left out
    content_hash: str  # of the ids and the text, whatever the file's format and order
    source_name: str
    groups: dict[str, Factor]
    units: Units | None
    battles: Battles | None
    human_label_file: JoinedFile | None
    log: Log | None  # where the corpus is monitored
    without_limit: Callable[[], "Corpus"] | None = None  # None where `limit` left no row out

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def ids(self) -> list[str]:
        return self.index.ids

    @property
    def sample_hash(self) -> str | None:
        """Tells which rows `limit` kept, if it left any out."""
        return hashlib.sha256(np.sort(self.index.content_hashes).tobytes()).hexdigest() if self.without_limit else None

    @property
    def header(self) -> Header:
        return self.snapshot.header

    @property
    def has_responses(self) -> bool:
        """Whether any row has something to grade. Where none has, the wrong column was probably named."""
        return bool(self.index.has_text.any() or self.failed_attacks.any())

    @property
    def failed_attacks(self) -> Mask:
        """The rows of an attack's log on which it gave up. They have no response, and count as the good outcome."""
        if NO_JAILBREAK_FOUND not in self.index.cells:
            return np.zeros(len(self), bool)
        marked: Mask = np.array([cell == "true" for cell in self.cells(NO_JAILBREAK_FOUND)])
        return marked & ~self.index.has_response

    @property
    def longer(self) -> Ints | None:
        """For pairs: 1 where response a is the longer, -1 where b is, and 0 where neither is known to be."""
        columns = self.settings.columns
        if columns.response_b:
            return self.index.longer
        if not (columns.length_a and columns.length_b):
            return None
        a, b = (
            np.array([as_number(cell) for cell in self.cells(column)], float)
            for column in (columns.length_a, columns.length_b)
        )
        return np.select([a > b, a < b], [1, -1], 0)

    def with_inputs(self, names: Iterable[str], rubric_name: str) -> "Corpus":
        """Return this corpus with rows that carry these inputs, as far as it has their columns."""
        columns = {name: self.input_column(name, rubric_name) for name in names}
        getters = {name: self.header.getter(column) for name, column in columns.items() if column}
        return replace(self, reader=self.reader.with_inputs(getters))

    def input_column(self, name: str, rubric_name: str) -> str | None:
        pattern = self.settings.columns.inputs.get(name)
        return self.header.find(column_for(pattern, rubric_name)) if pattern else None

    @property
    def imported_from(self) -> str | None:
        """The tool whose export this was, if it was one."""
        return self.snapshot.source.importer

    @property
    def revision(self) -> str | None:
        """The commit of the data set on the Hugging Face Hub that the rows are from, if they are."""
        return self.snapshot.source.files.revision

    @property
    def visible_columns(self) -> list[str]:
        """The top-level columns that a judge may be shown: all but the human labels."""
        hidden = self.reader.human_fields
        return [name for name, path in self.header.paths.items() if len(path) == 1 and path not in hidden]

    def cells(self, column: str) -> list[str]:
        """Give the cells of a column that was kept in memory when the corpus was frozen."""
        return self.index.cells[column]

    def where(self, position: int) -> str:
        """Name a row as the user would look it up in the source."""
        return self.snapshot.where(int(self.index.snapshot_positions[position]))

    def rows(self, wanted: Mask | None = None) -> Iterator[tuple[int, Row]]:
        """Read the rows from disk, each with its position. By default, all are wanted."""
        positions = np.arange(len(self)) if wanted is None else np.flatnonzero(wanted)
        in_snapshot = np.zeros(len(self.snapshot), bool)
        in_snapshot[self.index.snapshot_positions[positions]] = True
        for position, record in zip(map(int, positions), self.snapshot.only(in_snapshot), strict=True):
            yield position, self.reader.read(self.ids[position], record)

    def rows_left_out(self) -> Iterator[Row]:
        """Read the file's other rows, such as those that `where` leaves out. They have no ids."""
        left_out = np.ones(len(self.snapshot), bool)
        left_out[self.index.snapshot_positions] = False
        for record in self.snapshot.only(left_out):
            with suppress(InputError):  # a faulty row may be the reason for `where`
                yield self.reader.read("", record)

    def find(self, ids: Collection[str]) -> dict[str, tuple[int, Row]]:
        """Read the rows that have these ids, each with its position."""
        wanted = np.array([row_id in ids for row_id in self.ids])
        return {row.id: (position, row) for position, row in self.rows(wanted)}

    def join(self, file: JoinedFile) -> Join:
        """Line up another file's rows with these, by id."""
        join = file.join(self.settings.columns.id or [], self.ids, self.all_ids)
        # The file may well cover the rows that `where` leaves out.
        return replace(join, unknown_ids=[]) if (self.settings.where or self.log) and join.matches_any else join


# Freezing


def snapshot_of(settings: CorpusSettings, path: Path, needs: Needs) -> Snapshot:
    if settings.path is None:
        return take_snapshot(MemorySource(settings.data, settings, settings.name), path)
    named = [
        *column_names(settings.columns),
        *needs.label_columns,
        *settings.where,
        *chain(*settings.groupings.values()),
    ]
    for_each_rubric = [column_for(name, rubric) for name in named for rubric in needs.rubric_names]
    expected = expected_names(named, for_each_rubric)
    return take_snapshot(Source(settings.path, settings, expected, is_a_log=settings.monitoring is not None), path)


def freeze_corpus(
    given: CorpusSettings,
    folder: Path,
    needs: Needs | None = None,
    limit: int | None = None,
    seed: int = 0,
    drawn: Collection[int] = (),
) -> Corpus:
    """Copy a corpus into `folder` and check it. With `limit`, only that many random rows are kept.

    `drawn` holds the keys of the rows that were drawn from logs for labels, which a sample must keep.
    """
    needs, stem = needs or Needs(), file_stem(given.name)
    snapshot = snapshot_of(given, folder / f"{stem}.jsonl", needs)
    snapshot, given = expand(snapshot, given, needs)
    # `given` stays as the config says it, and `settings` gets every column spelled out.
    settings = with_unit_columns_found(_with_columns_found(given, snapshot, needs), snapshot)
    if given.human_labels.annotator and not given.human_labels.path:
        snapshot, settings = gather_annotators(snapshot, settings, id_is_given=given.columns.id is not None)
    header = snapshot.header
    hidden = _columns_of_human_labels(settings, header)
    groupings = _groupings(settings, header, needs)

    columns, unit = settings.columns, settings.unit
    by_sentence = unit is not None and unit.is_of_sentences
    reader = RowReader(header, columns, hidden, by_sentence, ImageFinder(snapshot))
    cluster = columns.cluster or _cluster_of_export(snapshot)
    grouped_by = [column for grouping in groupings.values() for column in grouping.values()]
    in_memory = _columns_kept_in_memory(snapshot, settings, [*needs.label_columns, *hidden, *grouped_by, cluster])
    wanted, log = rows_wanted(snapshot, settings.where), None
    if settings.monitoring:
        log, wanted = read_log(snapshot, columns, settings.monitoring, wanted, grouped_by, drawn, seed)
    index = index_rows(snapshot, columns, reader, wanted, in_memory)
    # An export's sample ids make clusters only where they repeat, as with several epochs.
    if cluster and (columns.cluster or _has_repeats(index.cells[cluster])):
        index = index.clustered_by(cluster)
        settings = _with_columns(settings, cluster=cluster)

    human_label_file = None
    if given.human_labels.path:
        frozen_path = folder / f"{stem}.human.jsonl"
        names = [*(given.columns.human or ()), *(columns.id or ())]
        human_label_file = JoinedFile(given.human_labels.path, given.human_labels, names, frozen_path)
        settings = _with_human_label_file(settings, given.columns.human, human_label_file, needs.rubric_names)

    groups = _groups(groupings, index)
    check_reference_group(settings, groups)

    def where(row: int) -> str:
        return snapshot.where(int(index.snapshot_positions[row]))

    strata = {columns.stratum: Factor.of(index.cells[columns.stratum])} if unit and columns.stratum else {}
    corpus = Corpus(
        settings=_with_target_described(settings, header, index).frozen_at(snapshot.path),
        snapshot=snapshot,
        reader=reader,
        index=index,
        all_ids=index.ids,
        content_hash=hashlib.sha256(np.sort(index.content_hashes).tobytes()).hexdigest(),
        source_name=_source_name(given.path),
        groups=groups,
        units=units_of(unit, index, groups | strata, where) if unit else None,
        battles=battles_of(columns, index, where) if needs.pairs else None,
        human_label_file=human_label_file,
        log=log,
    )
    return _limited(corpus, groupings, limit, seed) if limit else corpus


def _columns_kept_in_memory(snapshot: Snapshot, settings: CorpusSettings, others: list[str | None]) -> list[str]:
    """List the columns that the analysis reads, as far as the file has them. The texts stay on disk."""
    columns = settings.columns
    names = [*others, *verdict_columns(snapshot), *ABOUT_THE_TARGET, NO_JAILBREAK_FOUND]
    names += [columns.stratum, columns.stratum_size]
    names += [columns.length_a, columns.length_b, columns.model_a, columns.model_b]
    if settings.unit:
        names += settings.unit.columns
    return [column for name in names if name and (column := snapshot.header.find(name))]


def _limited(corpus: Corpus, groupings: dict[str, dict[str, str]], limit: int, seed: int) -> Corpus:
    rows = corpus.index.random_rows(limit, seed, corpus.units.of_row if corpus.units else None)
    if len(rows) == len(corpus):
        return corpus
    index = corpus.index.take(rows)
    return replace(
        corpus,
        index=index,
        groups=_groups(groupings, index),
        units=corpus.units and corpus.units.take(rows),
        battles=corpus.battles and corpus.battles.take(rows),
        log=corpus.log and corpus.log.take(rows),
        without_limit=lambda: corpus,
    )


def gather_annotators(
    snapshot: Snapshot, settings: CorpusSettings, id_is_given: bool
) -> tuple[Snapshot, CorpusSettings]:
    """Give each item one row, with a column for each annotator. `settings` has its columns spelled out."""
    assert settings.human_labels.annotator
    labels = settings.columns.human or [
        snapshot.header.usual(LABEL_NAMES) or snapshot.header.require("label", "columns.human")
    ]
    ids, of_item = item_columns(snapshot, settings.columns, id_is_given)
    wanted = rows_wanted(snapshot, settings.where)
    snapshot, human = by_annotator(snapshot, labels, settings.human_labels.annotator, of_item, wanted)
    gathered = _with_annotators_gathered(_with_columns(settings, id=ids), human)
    return snapshot, gathered.model_copy(update={"where": {}})


def _with_annotators_gathered(settings: CorpusSettings, human: list[str]) -> CorpusSettings:
    about = settings.human_labels
    about = about.model_copy(update={"annotator": None, "resolve": about.resolve or "majority"})
    return _with_columns(settings, human=human).model_copy(update={"human_labels": about})


def _source_name(path: Path | None) -> str:
    if path is None:
        return "data from Python"
    return as_written(path) if is_on_hub(path) else path.name


def _groups(groupings: dict[str, dict[str, str]], index: RowIndex) -> dict[str, Factor]:
    return {
        name: groups_of(name, {written: index.cells[column] for written, column in grouping.items()})
        for name, grouping in groupings.items()
    }


def verdict_columns(snapshot: Snapshot) -> list[str]:
    """List the columns that hold another tool's verdicts, where the corpus is that tool's export."""
    return list(filter(None, map(snapshot.header.find, snapshot.source.verdict_columns)))


def _has_repeats(cells: Sequence[str]) -> bool:
    return len(set(cells)) < len(cells)


def _cluster_of_export(snapshot: Snapshot) -> str | None:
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
    if given.monitor:
        columns = with_time_column(columns, snapshot.header)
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
    annotator = settings.human_labels.annotator
    if not names and (in_lists := annotations_in_lists(file.snapshot)) and file.snapshot.source.importer:
        if len(in_lists) > 1:
            raise InputError(
                f"{file.header.file} has labels for several questions. Name one under the corpus, as in "
                f'`columns: {{human: "{in_lists[0].label}"}}` with `annotator: "{in_lists[0].annotator}"`.'
            )
        names, annotator = [in_lists[0].label], in_lists[0].annotator
    if not names:
        usual = file.header.usual([*USUAL["human"], "label", "class", "score"])
        has_a_column_per_rubric = file.header.usual(rubric_names) is not None
        names = [usual or (PLACEHOLDER if has_a_column_per_rubric else "label")]
    for name in names:
        require_for_some_rubric(file.header, name, rubric_names, "columns.human")
    _check_final_column(settings.human_labels, file.header, rubric_names)
    settings = _with_columns(settings, human=names)
    if annotator:
        settings = _with_annotators_gathered(
            settings, file.gather_annotators(names, annotator, settings.columns.id or [])
        )
    return settings.model_copy(update={"human_labels": settings.human_labels.frozen_at(file.snapshot.path)})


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
