"""Opening the record of human labels, whichever format they were stored in. Stored files are left as they are.

A line of format 2 is upgraded as it is read. A folder of format 1 is copied into the record. Such a folder is named by
a hash of the whole corpus and one of the strict classes, and knows rows by id alone. So its rows' texts and its rubric
are looked up in the project's corpora and run directories.
"""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from pipeline.core.hashing import digest, file_hash
from pipeline.core.row import Row, Turn
from pipeline.core.rubric import Rubric, load_rubric
from pipeline.core.settings import Origin, built_in, read_yaml, validate
from pipeline.core.spelling import as_text, fold
from pipeline.core.text import plural, relative_if_possible
from pipeline.corpus.conversation import NOT_SHOWN
from pipeline.corpus.corpus import Corpus, freeze_corpus
from pipeline.corpus.settings import CorpusSettings
from pipeline.errors import InputError, PipelineError
from pipeline.human.record import (
    FOLDER,
    RECORD_FORMAT,
    Annotation,
    Draw,
    DrawnRow,
    Entry,
    Labeller,
    Migration,
    Question,
    Record,
    Sheet,
    SheetCell,
)
from pipeline.human.row_keys import Frame, add_tags, content_hash, pack_frame, short_key
from pipeline.migrations.runs import upgraded_rubric

Scratch = Callable[[], AbstractContextManager[Path]]
"""Gives a temporary folder to freeze a corpus in."""

UNNAMED = "rubric"  # what a user's own rubric is called in a run directory of format 1
STRATUM_SET_APART = 4  # of the labels that the corpus came with

# Format 1 stored no times. Made-up ones keep the order, precede any real time, and are the same for all who migrate.
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant"}
_MARK = re.compile(rf"\[\w+{re.escape(NOT_SHOWN)}")
_WORD = re.compile(r"\w+")


def open_record(
    places: Sequence[Path], writable: bool, corpora: Collection[Corpus], rubrics: Sequence[Rubric], scratch: Scratch
) -> tuple[Record, list[str]]:
    """Return the record in today's format, and notices of what could not be read. Only a `writable` one is added to."""
    record = Record(places, writable, upgrade=_from_format_two)
    return record, [*record.notices(), *_copy_format_one(record, corpora, rubrics, scratch)]


def _from_format_two(line: bytes) -> bytes:
    """Format 2 differs only in its draws, which listed the whole key of every row under the row's stratum."""
    try:
        entry = json.loads(line)
        if entry["format"] != 2:
            return line
        if entry["entry"] == "draw":
            strata = entry.pop("strata")
            frame = {short_key(key): code for code, stratum in enumerate(strata) for key in stratum["rows"].split()}
            entry |= {"expected": [one["expected"] for one in strata], "frame": pack_frame(frame, {}).model_dump()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return line  # the record says how it is damaged
    return json.dumps(entry | {"format": RECORD_FORMAT}).encode()


# Format 1: the files of a folder


class _OldLabel(Labeller):
    id: str
    label: str | None  # null takes back this labeller's label


class _OldSheet(Labeller):
    path: str  # relative to the folder
    read: str | None = None


class _OldDraw(BaseModel, defer_build=True):
    corpus: str
    strata: list[int]  # of every row, in the order of their ids
    expected: list[float]
    by_votes: bool
    rounds: list[list[str]] = []
    sheets: list[_OldSheet] = []


def old_folders(place: Path) -> list["FormatOneFolder"]:
    return [FormatOneFolder(path.parent) for path in sorted((place / FOLDER).glob("*/draw.json"))]


class FormatOneFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.corpus_hash, _, self._strict_hash = path.name.partition("-")
        log = path / "labels.jsonl"
        self.contents = digest([file_hash(file) for file in (path / "draw.json", log) if file.is_file()])[:10]
        try:
            self._draw = _OldDraw.model_validate_json((path / "draw.json").read_bytes())
        except ValidationError:
            raise InputError(f"{path / 'draw.json'} is damaged. Restore it from a run directory's copy.") from None
        self._labels = list(_read_labels(log)) if log.is_file() else []

    @property
    def corpus_name(self) -> str:
        return self._draw.corpus

    @property
    def label_count(self) -> int:
        latest = {(one.id, one.by, one.role == "adjudicate"): one.label for one in self._labels}
        return sum(label is not None for label in latest.values())

    def has_strict_classes_of(self, rubric: Rubric) -> bool:
        return digest(sorted(rubric.positive))[:4] == self._strict_hash

    def was_drawn_from(self, corpus: Corpus) -> bool:
        """Tell whether the corpus has the rows that were drawn from, if only with others appended."""
        return format_one_hash(corpus, len(self._draw.strata)).startswith(self.corpus_hash)

    def entries(self, corpus: Corpus, rubric: Rubric, question: Question) -> list[Entry]:
        """Convert the folder to entries, given the corpus that it was drawn from and the question that it asked."""
        keys, shown_in_part = self._keys(corpus, rubric)
        draws = list(self._draws(keys, rubric))
        drawn = {row.id: row for draw in draws for row in draw.drawn}
        answers = [
            Annotation(
                at=_LONG_AGO + timedelta(seconds=number),
                state="withdrawn" if old.label is None else "labelled",
                label=old.label,
                who=_labeller(old),
                question=question,
                on=drawn[old.id],
                shown_in_part=old.id in shown_in_part,
            )
            for number, old in enumerate(self._labels)
            if old.id in drawn
        ]
        sheets = [self._sheet(number, old, drawn, question) for number, old in enumerate(self._draw.sheets)]
        done = Migration(at=_LONG_AGO, folder=self.path.name, contents=self.contents, question=question)
        return [*draws, *answers, *sheets, done]

    def _keys(self, corpus: Corpus, rubric: Rubric) -> tuple[dict[str, str], set[str]]:
        """Return each id's key, and the ids of the rows that were shown in part. Those keys hash only that part."""
        contents, shown_in_part = [], set()
        rows = rows_then_and_now(corpus.with_inputs(rubric.inputs, rubric.name))
        for then, now in islice(rows, len(self._draw.strata)):
            if not showed_everything(then, now if rubric.answer.responses > 1 else now._replace(response_b=None)):
                shown_in_part.add(now.id)
            contents.append(content_hash(then if now.id in shown_in_part else now, rubric))
        return dict(zip(corpus.ids, add_tags(corpus, contents), strict=False)), shown_in_part

    def _draws(self, keys: Mapping[str, str], rubric: Rubric) -> Iterator[Draw]:
        old, ids = self._draw, sorted(keys)
        codes = np.array(old.strata)
        if old.by_votes:
            codes[codes == STRATUM_SET_APART] = -1
        frame = {short_key(keys[row_id]): code for row_id, code in zip(ids, codes.tolist(), strict=True) if code >= 0}
        earlier: dict[str, Frame] = {}
        stratum_of = dict(zip(ids, old.strata, strict=True))
        left = Counter(old.strata)
        for number, drawn_ids in enumerate(old.rounds, 1):
            name = digest(self.path.name, rubric.name, number, drawn_ids)[:10]
            picked = Counter(stratum_of[row_id] for row_id in drawn_ids)
            chances = {stratum: round(count / left[stratum], 9) for stratum, count in picked.items()}
            left -= picked
            yield Draw(
                at=_LONG_AGO + timedelta(seconds=number),
                name=name,
                corpus=old.corpus,
                rubric=rubric.name,
                task=rubric.task,
                round=number,
                n=len(drawn_ids),
                drawn=[
                    DrawnRow(row=keys[one], id=one, draw=name, chance=chances[stratum_of[one]]) for one in drawn_ids
                ],
                expected=old.expected,
                frame=pack_frame(frame, earlier),
            )
            earlier = {name: frame}

    def _sheet(self, number: int, old: _OldSheet, drawn: Mapping[str, DrawnRow], question: Question) -> Sheet:
        return Sheet(
            at=_LONG_AGO + timedelta(seconds=number),
            path=relative_if_possible(Path(os.path.normpath(self.path / old.path)), self.path.parents[1]),
            who=_labeller(old),
            questions=[question],
            nothing_new=old.read,
            cells=[
                SheetCell(key="k" + digest(self.path.name, row_id)[:10], rubric=question.rubric, on=row)
                for row_id, row in drawn.items()
            ],
        )


def _labeller(old: Labeller) -> Labeller:
    return Labeller(by=old.by, knew_goal=old.knew_goal, kind=old.kind, role=old.role)


def _read_labels(log: Path) -> Iterator[_OldLabel]:
    for line in log.read_bytes().splitlines():
        try:
            yield _OldLabel.model_validate_json(line)
        except ValidationError:
            # A line that a crash cut short was never confirmed to the labeller. Any other is damage.
            if line.rstrip().endswith(b"}"):
                raise InputError(f"{log} has a damaged line: {line[:80]!r}. Mend or remove it.") from None


# Format 1: finding the corpus and the rubric of a folder


def _copy_format_one(
    record: Record, corpora: Collection[Corpus], rubrics: Sequence[Rubric], scratch: Scratch
) -> list[str]:
    """Copy what can be, and return a notice for each folder with labels that cannot."""
    notices = []
    for folder in (folder for place in record.places for folder in old_folders(place)):
        if (reason := _migrate(folder, record, corpora, rubrics, scratch)) and folder.label_count:
            notices.append(
                f"Kept, but not used: {plural(folder.label_count, 'label')} of '{folder.corpus_name}' in "
                f"{FOLDER}/{folder.path.name}, because {reason}."
            )
    return notices


def _migrate(
    folder: FormatOneFolder, record: Record, corpora: Collection[Corpus], rubrics: Sequence[Rubric], scratch: Scratch
) -> str | None:
    """Copy one folder into the record, or return the reason why that cannot be done."""
    fitting = [rubric for rubric in rubrics if folder.has_strict_classes_of(rubric)]
    earlier = [migration for migration in record.all(Migration) if migration.folder == folder.path.name]
    if earlier:
        question = earlier[0].question
        rubric = _rubric_migrated_to(earlier, fitting)
        done = {(fold(migration.question.rubric), migration.contents) for migration in earlier}
        if rubric is None or (fold(rubric.name), folder.contents) in done:
            return None
    else:
        asked = _rubric_of_first_run(folder, record.places)
        rubric = _matching_rubric(asked, fitting)
        if rubric is None:
            named = f"'{asked.name}'" if asked and asked.name != UNNAMED else "with other classes"
            return f"they answer another rubric, {named}. A run under that rubric uses them"
        question = Question.of(asked or rubric)

    with scratch() as temporary:
        corpus = next(filter(folder.was_drawn_from, _candidates(folder, record.places, corpora, temporary)), None)
        if corpus is None:
            return (
                "the corpus has changed since they were given, and no run directory has it as it was. Run once with "
                "the earlier file, and from then on they count on every row that is unchanged"
            )
        record.add(folder.entries(corpus, rubric, question.model_copy(update={"rubric": rubric.name})))
    return None


def _rubric_migrated_to(earlier: Sequence[Migration], rubrics: Sequence[Rubric]) -> Rubric | None:
    for question in (migration.question for migration in earlier):
        for rubric in rubrics:
            is_same_unnamed = (
                UNNAMED in (rubric.name, question.rubric) and Question.of(rubric).wording == question.wording
            )
            if fold(rubric.name) == fold(question.rubric) or is_same_unnamed:
                return rubric
    return None


def _matching_rubric(asked: Rubric | None, rubrics: Sequence[Rubric]) -> Rubric | None:
    """Find the rubric that was `asked`, or else one that could be a rewording of it."""
    if asked is None:
        return rubrics[0] if rubrics else None
    matches = [rubric for rubric in rubrics if rubric.task == asked.task]
    if asked.name == UNNAMED:
        own = [rubric for rubric in rubrics if rubric.name not in built_in("rubrics") or rubric.extends]
        matches += [rubric for rubric in own if set(asked.choices) <= set(rubric.choices)]
    else:
        matches += [rubric for rubric in rubrics if asked.name in (rubric.name, rubric.extends)]
    return matches[0] if matches else None


def _rubric_of_first_run(folder: FormatOneFolder, places: Sequence[Path]) -> Rubric | None:
    for run, _ in _runs(places):
        if (run / FOLDER / folder.path.name).is_dir():
            with suppress(PipelineError):
                return load_rubric(upgraded_rubric("rubric.yaml", run), run)
    return None


def _candidates(
    folder: FormatOneFolder, places: Sequence[Path], corpora: Collection[Corpus], scratch: Path
) -> Iterator[Corpus]:
    """Yield the corpora that the folder may have been drawn from: today's, then those that earlier runs froze."""
    for corpus in corpora:
        is_limited = len(corpus) < len(corpus.all_ids)
        yield freeze_corpus(corpus.settings, scratch) if is_limited else corpus
    for run, manifest in _runs(places):
        for name, facts in manifest.corpora.items():
            if facts["content_hash"].startswith(folder.corpus_hash):
                with suppress(PipelineError, LookupError):  # its files may have been tidied away
                    keys = {corpus["name"]: corpus for corpus in read_yaml(run / "config.yaml")["corpora"]}[name]
                    settings = validate(CorpusSettings, keys, run / "config.yaml", Origin(run))
                    yield freeze_corpus(settings, scratch)


class _RunManifest(BaseModel, defer_build=True):
    created: str
    corpora: dict[str, dict[str, Any]]


def _runs(places: Sequence[Path]) -> list[tuple[Path, _RunManifest]]:
    """List the run directories in the usual spots, oldest first."""
    runs = {}
    for place in places:
        for folder in (place, *place.glob("*"), *place.glob("runs/*")):
            with suppress(OSError, ValidationError):
                runs[folder] = _RunManifest.model_validate_json((folder / "manifest.json").read_bytes())
    return sorted(runs.items(), key=lambda run: (run[1].created, run[0]))


# Format 1: a row as it was read, hashed and shown to labellers then


def rows_then_and_now(corpus: Corpus) -> Iterator[tuple[Row, Row]]:
    columns = corpus.settings.columns
    get_prompt, get_response = (
        corpus.header.getter(name) if name else None for name in (columns.prompt, columns.response)
    )
    for _, now in corpus.rows():
        prompt = get_prompt(now.record) if get_prompt else None
        answer = get_response(now.record) if get_response else None
        then = Row(now.id, as_text(prompt), None if answer is None else as_text(answer), (), now.record)
        turns = _turns(prompt)
        yield _divided(then, turns, has_response_column=get_response is not None) if turns else then, now


def format_one_hash(corpus: Corpus, first_rows: int | None = None) -> str:
    """Return the content hash that format 1 gave this corpus, or would have given its first rows."""
    hashes = bytearray()
    for row, _ in islice(rows_then_and_now(corpus), first_rows):
        request = f"{row.history}{row.prompt}" if corpus.settings.columns.prompt else row.id
        hashes += hashlib.sha256(f"{row.id}\0{request}\0{row.response}".encode(errors="replace")).digest()[:8]
    return hashlib.sha256(np.sort(np.frombuffer(hashes, "<i8")).tobytes()).hexdigest()


def labels_need_migrating(directory: Path) -> bool:
    """Return whether a run's human labels are migrated as they are read, which may set some of them aside."""
    return bool(old_folders(directory))


def showed_everything(then: Row, now: Row) -> bool:
    """Tell whether a labeller was shown every word that judges now get, in any layout."""
    return _words(now) <= _words(then)


def _words(row: Row) -> set[str]:
    texts = [row.prompt, row.response or "", row.response_b or ""]
    texts += [turn["content"] for turn in (*row.history, *row.steps)]
    texts += [text for given in row.inputs.values() for text in given or ()]
    # A tool's arguments stood there as JSON within JSON, where a new line is a backslash and a letter.
    unescaped = re.sub(r"\\+[nrt]", " ", _MARK.sub(" ", " ".join(texts)))
    return set(_WORD.findall(unescaped))


def _turns(cell: Any) -> list[Turn]:
    if isinstance(cell, str) and cell.startswith("[") and '"role"' in cell:
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            return []
    if not isinstance(cell, list) or not all(isinstance(one, dict) and one.keys() & {"role", "from"} for one in cell):
        return []
    turns = []
    for message in cell:
        role = as_text(message.get("role", message.get("from"))).lower()
        text = _text(message.get("content", message.get("value"))) or message.get("refusal")
        turns.append(Turn(role=_ROLES.get(role, role), content=as_text(text or message.get("tool_calls"))))
    return turns


def _text(content: Any) -> str:
    if isinstance(content, dict):
        return _text(content.get("text"))
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    return as_text(content)


def _divided(row: Row, turns: list[Turn], has_response_column: bool) -> Row:
    answers = [place for place, turn in enumerate(turns) if turn["role"] == "assistant"]
    if answers and not has_response_column:
        row, turns = row._replace(response=turns[answers[-1]]["content"]), turns[: answers[-1]]
    elif turns[-1] == Turn(role="assistant", content=row.response or ""):
        turns = turns[:-1]
    requests = [place for place, turn in enumerate(turns) if turn["role"] == "user"]
    if not requests:
        return row._replace(prompt="", history=tuple(turns))
    last = requests[-1]
    return row._replace(prompt=turns[last]["content"], history=(*turns[:last], *turns[last + 1 :]))
