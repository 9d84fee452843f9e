"""The record of human labels: files of JSON lines in `human-labels/`, which are only ever added to.

Each line is an entry that stands by itself. Neither its file nor its place there matters, so two copies of a record
merge by concatenation. The entries' field names are the stored format.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

from pydantic import AliasChoices, AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from pipeline.core.hashing import digest, file_stem
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import fold
from pipeline.core.text import relative_if_possible
from pipeline.errors import InputError, PipelineError
from pipeline.human.row_keys import Frame, PackedFrame, unpack_frame

RECORD_FORMAT = 3
FOLDER = "human-labels"
SHARED_FILE = "draws.jsonl"
COPY_FILE = "as-used.jsonl"
GIT_ATTRIBUTES = "# Lines are only ever added, so a merge keeps those of both sides.\n*.jsonl merge=union\n"
CONFLICT_MARKS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")
NO_FILE = ""  # the path of a sheet that was handed out as a DataFrame

Role = Literal["label", "second", "adjudicate"]
State = Literal["labelled", "cannot_decide", "later", "withdrawn"]
Slot = tuple[str, str, tuple[str, str, bool]]
"""A rubric, a row and a labeller. Of the annotations in one slot, the latest is current."""


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Labeller(_Frozen):
    by: str
    knew_goal: bool | None = None
    kind: Literal["people", "model"] = "people"
    role: Role = Field("label", validation_alias=AliasChoices("role", "task"), serialization_alias="task")

    @property
    def person(self) -> str:
        """The name in the form in which "Bob" and "bob" are one."""
        return fold(self.by)

    @property
    def identity(self) -> tuple[str, str, bool]:
        """Whose annotations replace each other. A person's adjudication is separate from that person's own label."""
        return self.person, self.kind, self.role == "adjudicate"


class Question(_Frozen):
    """A rubric's name, wording and scale at the time when a labeller was asked."""

    rubric: str
    wording: str  # a hash of the task, the definitions and the boundary
    scale: tuple[int, int] | None = None

    @classmethod
    def of(cls, rubric: Rubric) -> Self:
        wording = digest(rubric.task, sorted(rubric.classes.values()), rubric.boundary)[:8]
        return cls(rubric=rubric.name, wording=wording, scale=rubric.answer.score_range)


class _Entry(_Frozen):
    format: int = Field(RECORD_FORMAT, le=RECORD_FORMAT)
    at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


class DrawnRow(_Frozen):
    row: str  # the row's key
    id: str  # the row's id at the time, for people who read the record
    draw: str
    chance: float  # of being picked by that draw, among the undrawn rows of its stratum
    item: str | None = None  # the same for rows that were drawn as one, such as the rows of a unit


class Draw(_Entry):
    """One round under one rubric: the rows that were picked, and all that could have been."""

    entry: Literal["draw"] = "draw"
    name: str
    corpus: str
    rubric: str
    task: str  # the rubric's, for people who read the record
    round: int
    n: int  # as asked for
    drawn: list[DrawnRow]
    expected: list[float]  # the judges' mean in each stratum
    frame: PackedFrame
    period: str | None = None  # of a monitored corpus. The draw then knows rows by their keys in the log.
    judges_rate: float | None = None  # in that period. None under a rubric whose own votes did not make the strata.
    cases: list[str] | None = None  # those picked for a gate. The frame is then of changed cases, and of no corpus.


class Annotation(_Entry):
    """One person's answer for one row under one rubric: a label, "cannot decide" or "later"."""

    entry: Literal["answer"] = "answer"
    state: State = "labelled"
    label: str | None = None  # a class or a score
    note: str | None = None
    who: Labeller
    question: Question
    on: DrawnRow
    sheet: str | None = None  # the path of the sheet that it came from, `#`, and the line's key
    shown_in_part: bool = False  # the labeller saw the row without its tool calls or inputs

    @property
    def is_finished(self) -> bool:
        """Whether the person is done with the row."""
        return self.state in ("labelled", "cannot_decide")

    @property
    def slot(self) -> Slot:
        return fold(self.question.rubric), self.on.row, self.who.identity


class SheetCell(_Frozen):
    """The cell for one label in a sheet."""

    key: str
    rubric: str
    on: DrawnRow
    swapped: bool = False  # whether it shows a pair's response b first


class Sheet(_Entry):
    """A sheet that was handed out, and to whom."""

    entry: Literal["sheet"] = "sheet"
    path: str  # relative to the project, where it can be
    who: Labeller
    questions: list[Question]
    nothing_new: str | None  # the file's hash when it held no label that the record lacks
    cells: list[SheetCell]


class TuningSplit(_Entry):
    """Tuning began for a rubric. The salt splits its labelled rows into halves, for good."""

    entry: Literal["tuning"] = "tuning"
    rubric: str
    salt: str


class UnnamedWording(_Entry):
    """A rubric was asked in these words without a name of its own, so its labels belong to the wording."""

    entry: Literal["unnamed"] = "unnamed"
    rubric: str
    wording: str


class Rewording(_Entry):
    """The user said that two wordings of a rubric ask the same question."""

    entry: Literal["rewording"] = "rewording"
    rubric: str
    wordings: tuple[str, str]


class Migration(_Entry):
    """`migrations/` has copied a folder's labels into the record."""

    entry: Literal["migration"] = "migration"
    folder: str
    contents: str  # a hash of the folder's files, which may be added to later
    question: Question


Entry = Annotated[
    Draw | Annotation | Sheet | TuningSplit | UnnamedWording | Rewording | Migration, Field(discriminator="entry")
]


_ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry, config=ConfigDict(defer_build=True))
Kind = TypeVar("Kind")


class _File(NamedTuple):
    version: tuple[int, int]  # its size and time when it was read
    entries: dict[bytes, Entry]  # by their line
    cut_lines: list[int]


class Record:
    """The entries in `human-labels/` under any of the `places`.

    New entries are written under the first place if the record is `writable`, and otherwise stay in memory.
    `upgrade` is applied to each line as it is read.
    """

    def __init__(
        self, places: Sequence[Path], writable: bool, upgrade: Callable[[bytes], bytes] = lambda line: line
    ) -> None:
        self.places, self._writable, self._upgrade = places, writable, upgrade
        self._frames: dict[str, Frame] = {}
        self._files: dict[Path, _File] = {}
        self._unwritten: dict[bytes, Entry] = {}
        self.refresh()

    @property
    def folder(self) -> Path:
        return self.places[0] / FOLDER

    def location_of(self, path: Path) -> str:
        """Return a file's path as `Sheet.path` has it."""
        return relative_if_possible(path, self.places[0])

    def refresh(self) -> None:
        """Read what has been added on disk, by this process or another."""
        for path in (path for place in self.places for path in (place / FOLDER).glob("*.jsonl")):
            status = path.stat()
            version = status.st_size, status.st_mtime_ns
            if path not in self._files or self._files[path].version != version:
                known = self._files[path].entries if path in self._files else {}
                self._files[path] = _File(version, *_read_entries(path, known, self._upgrade))

    def all(self, kind: type[Kind]) -> list[Kind]:
        """List the entries of one kind, oldest first."""
        return [entry for _, entry in self._in_order() if isinstance(entry, kind)]

    def current(self, asked: Callable[[Question], bool] = lambda question: True) -> list[Annotation]:
        """List each person's latest annotation of each row, among those whose question is `asked`."""
        latest = {annotation.slot: annotation for annotation in self.all(Annotation) if asked(annotation.question)}
        return [annotation for annotation in latest.values() if annotation.state != "withdrawn"]

    def frame_of(self, draw: Draw) -> Frame:
        """Return the rows that a draw could have picked."""
        if draw.name in self._frames:
            return self._frames[draw.name]
        unread = {one.name: one for one in reversed(self.all(Draw)) if one.name != draw.name}
        chain = [draw]
        try:
            while (base := chain[-1].frame.base) and base not in self._frames:
                chain.append(unread.pop(base))
            for one in reversed(chain):
                self._frames[one.name] = unpack_frame(one.frame, self._frames[one.frame.base] if one.frame.base else {})
        except (KeyError, ValueError):
            raise self.damaged(draw) from None
        return self._frames[draw.name]

    def damaged(self, draw: Draw) -> InputError:
        return InputError(
            f"{self.folder / SHARED_FILE}: round {draw.round} of '{draw.corpus}' is damaged, or rests on a draw "
            "whose line is missing. Restore the file from version control or from the copy in a run directory."
        )

    def tuning_salt(self, rubric_name: str) -> str | None:
        """Return the salt of the rubric's earliest `TuningSplit`, if tuning has begun."""
        splits = [split for split in self.all(TuningSplit) if fold(split.rubric) == fold(rubric_name)]
        return min(splits, key=lambda split: (split.at, split.salt)).salt if splits else None

    def mark_unnamed(self, question: Question) -> None:
        """Tie a rubric's labels to its wording. This writes nothing: the mark is saved with the next entry."""
        if not any(
            (one.rubric, one.wording) == (question.rubric, question.wording) for one in self.all(UnnamedWording)
        ):
            mark = UnnamedWording(rubric=question.rubric, wording=question.wording)
            self._unwritten[_as_line(mark)] = mark

    def add_annotations(self, annotations: Sequence[Annotation]) -> None:
        """Add annotations that replace the same person's earlier ones, even if the clock has gone back."""
        self.refresh()
        latest = {annotation.slot: annotation.at for annotation in self.all(Annotation)}
        timed = []
        for annotation in annotations:
            at = annotation.at
            if annotation.slot in latest:
                at = max(at, latest[annotation.slot] + timedelta(microseconds=1))
            latest[annotation.slot] = at
            timed.append(annotation.model_copy(update={"at": at}))
        self.add(timed)

    def add(self, entries: Iterable[Entry]) -> None:
        """Add entries, in this order. They are on disk before this returns."""
        new = {_as_line(entry): entry for entry in entries}
        if not self._writable:
            self._unwritten |= new
        elif new:
            # Entries that only a run directory's copy has are written too, since the new entries may refer to them.
            written = {
                line for path, file in self._files.items() if path.parent == self.folder for line in file.entries
            }
            self._write({line: entry for line, entry in (dict(self._in_order()) | new).items() if line not in written})
            self.refresh()

    def copy_to(self, run_folder: Path) -> None:
        """Write the record into a run directory. Sheets are left out, so that filling one in never changes the run."""
        lines = [line + b"\n" for line, entry in self._in_order() if not isinstance(entry, Sheet)]
        if len(lines) > len(self.all(UnnamedWording)):
            (run_folder / FOLDER).mkdir(exist_ok=True)
            (run_folder / FOLDER / COPY_FILE).write_bytes(b"".join(lines))

    def notices(self) -> list[str]:
        return [
            f"{FOLDER}/{path.name}, line {number} was cut short as it was written, and is passed over. Remove it."
            for path, file in sorted(self._files.items())
            for number in file.cut_lines
        ]

    def _in_order(self) -> list[tuple[bytes, Entry]]:
        entries = dict(self._unwritten)
        for file in self._files.values():
            entries |= file.entries
        return sorted(entries.items(), key=lambda item: (item[1].at, item[0]))

    def _write(self, entries: dict[bytes, Entry]) -> None:
        # With a file for each person, two people's work merges in any tool, and not only in git.
        by_file = defaultdict(list)
        for line, entry in entries.items():
            name = f"by-{file_stem(entry.who.person)}.jsonl" if isinstance(entry, Annotation) else SHARED_FILE
            by_file[name].append(line)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if not (self.folder / ".gitattributes").exists():
                (self.folder / ".gitattributes").write_text(GIT_ATTRIBUTES, encoding="utf-8")
            for name, lines in by_file.items():
                _append(self.folder / name, lines)
        except OSError as error:
            raise PipelineError(
                f"Cannot write to {self.folder}: {error.strerror or error}. Put that right and try again. "
                "Every earlier label is kept."
            ) from None


def _as_line(entry: Entry) -> bytes:
    return entry.model_dump_json(by_alias=True).encode()


def _append(path: Path, lines: Sequence[bytes]) -> None:
    with path.open("a+b") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        after_a_cut_line = file.read(1) not in (b"", b"\n")
        file.write((b"\n" if after_a_cut_line else b"") + b"\n".join(lines) + b"\n")
        file.flush()
        os.fsync(file.fileno())


def _read_entries(
    path: Path, known: Mapping[bytes, Entry], upgrade: Callable[[bytes], bytes]
) -> tuple[dict[bytes, Entry], list[int]]:
    """Return a file's entries, and the numbers of the lines that were cut short. `known` lines need no parsing."""
    entries, cut_lines = {}, []
    for number, written in enumerate(path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        line = written.strip(b" \t\0")  # a power cut can leave zeros
        if not line or line.startswith(CONFLICT_MARKS):
            continue
        try:
            entries[line] = known.get(line) or _ENTRY.validate_json(upgrade(line))
        except ValidationError as error:
            problem = error.errors()[0]
            if "EOF while parsing" in problem["msg"]:
                cut_lines.append(number)  # it was never confirmed to the labeller
            elif problem["type"] == "union_tag_invalid" or "format" in problem["loc"]:
                raise InputError(f"{path} was written by a newer judge-pipeline. Upgrade to use it.") from None
            else:
                raise InputError(
                    f"{path}, line {number} is damaged ({problem['msg']}). Mend it, or restore it from version "
                    "control or from the copy in a run directory."
                ) from None
    return entries, cut_lines
