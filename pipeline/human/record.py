"""The record of human labels: files of JSON lines in `human-labels/`, which are only ever added to."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from pipeline.core.hashing import digest, file_stem
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import fold
from pipeline.errors import InputError, PipelineError
from pipeline.human.row_keys import Frame, PackedFrame, unpack_frame

RECORD_FORMAT = 3

Task = Literal["label", "second", "adjudicate"]
State = Literal["labelled", "cannot_decide", "later", "withdrawn"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Labeller(_Frozen):
    by: str
    knew_goal: bool | None = None
    kind: Literal["people", "model"] = "people"
    task: Task = "label"

    @property
    def person(self) -> str:
        """The name in the form in which "Bob" and "bob" are one."""
        return fold(self.by)


class Question(_Frozen):
    """A rubric as it was when it was put to someone."""

    rubric: str
    wording: str  # a hash of the task, the definitions and the boundary
    scale: tuple[int, int] | None = None

    @classmethod
    def of(cls, rubric: Rubric) -> Self:
        wording = digest(rubric.task, sorted(rubric.classes.values()), rubric.boundary)[:8]
        return cls(rubric=rubric.name, wording=wording, scale=rubric.scale)


class _Entry(_Frozen):
    format: int = Field(RECORD_FORMAT, le=RECORD_FORMAT)
    at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


class DrawnRow(_Frozen):
    row: str  # its key, as row_keys.py makes them
    id: str  # at the time, for people who read the record
    draw: str
    chance: float  # with which that draw picked it, among the rows of its stratum that were left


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


class Answer(_Entry):
    """What one person said of one row under one rubric. Their next answer on it takes its place."""

    entry: Literal["answer"] = "answer"
    state: State = "labelled"
    label: str | None = None  # a class or a score
    note: str | None = None
    who: Labeller
    question: Question
    on: DrawnRow
    sheet: str | None = None  # the file that it was read from, and its key there
    shown_in_part: bool = False  # the labeller saw the row without its tool calls or inputs

    @property
    def is_decided(self) -> bool:
        """Whether the person is done with the row."""
        return self.state in ("labelled", "cannot_decide")

    @property
    def slot(self) -> tuple[str, str, str, str, bool]:
        """Of the answers that share this, the latest stands."""
        who = self.who
        return fold(self.question.rubric), self.on.row, who.person, who.kind, who.task == "adjudicate"


class SheetCell(_Frozen):
    """The place for one label in a sheet."""

    key: str
    rubric: str
    on: DrawnRow
    swapped: bool = False  # whether it shows a pair's response b first


class Sheet(_Entry):
    """A file that was handed out, and to whom."""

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
    """A folder of format 1 was copied into the record."""

    entry: Literal["migration"] = "migration"
    folder: str
    contents: str  # a hash of its files, since a colleague's older release may add to them
    question: Question


Entry = Annotated[
    Draw | Answer | Sheet | TuningSplit | UnnamedWording | Rewording | Migration, Field(discriminator="entry")
]


# MERGED: The record of human labels: files of JSON lines in `human-labels/`, which are only ever added to.
# MERGED:
# MERGED: The record is the set of all their lines. Neither the file that a line is in nor its place there matters, so two copies
# MERGED: merge by being put together.


FOLDER = "human-labels"
SHARED_FILE = "draws.jsonl"
COPY_FILE = "as-used.jsonl"
GIT_ATTRIBUTES = "# Lines are only ever added, so a merge keeps those of both sides.\n*.jsonl merge=union\n"
CONFLICT_MARKS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")

_ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)
Kind = TypeVar("Kind")


class _File(NamedTuple):
    version: tuple[int, int]  # its size and time when it was read
    entries: dict[bytes, Entry]  # by their line
    cut_lines: list[int]


class Record:
    """The lines under any of the `places`. New ones go to the first or, unless it is `writable`, stay in memory.

    `upgrade` turns a line of an earlier format into one of today's as it is read. The files stay as they are.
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

    def refresh(self) -> None:
        """Take in what has been added on disk, by this process or another."""
        for path in (path for place in self.places for path in (place / FOLDER).glob("*.jsonl")):
            status = path.stat()
            version = status.st_size, status.st_mtime_ns
            if path not in self._files or self._files[path].version != version:
                known = self._files[path].entries if path in self._files else {}
                self._files[path] = _File(version, *_read(path, known, self._upgrade))

    def all(self, kind: type[Kind]) -> list[Kind]:
        """List the entries of one kind, oldest first."""
        return [entry for _, entry in self._in_order() if isinstance(entry, kind)]

    def standing(self, counts: Callable[[Question], bool] = lambda question: True) -> list[Answer]:
        """List each person's latest answer on each row, among the answers to questions that count."""
        latest = {answer.slot: answer for answer in self.all(Answer) if counts(answer.question)}
        return [answer for answer in latest.values() if answer.state != "withdrawn"]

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
            raise InputError(
                f"{self.folder / SHARED_FILE}: round {draw.round} of '{draw.corpus}' is damaged, or rests on a draw "
                "whose line is missing. Restore the file from version control or from the copy in a run directory."
            ) from None
        return self._frames[draw.name]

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

    def add_answers(self, answers: Sequence[Answer]) -> None:
        """Add answers that take the place of the same person's earlier ones, even if the clock has gone back."""
        self.refresh()
        latest = {answer.slot: answer.at for answer in self.all(Answer)}
        timed = []
        for answer in answers:
            at = answer.at
            if answer.slot in latest:
                at = max(at, latest[answer.slot] + timedelta(microseconds=1))
            latest[answer.slot] = at
            timed.append(answer.model_copy(update={"at": at}))
        self.add(timed)

    def add(self, entries: Iterable[Entry]) -> None:
        """Add entries, in this order. They are on disk before this returns."""
        new = {_as_line(entry): entry for entry in entries}
        if not self._writable:
            self._unwritten |= new
        elif new:
            # What only a run directory's copy has comes along, since the new entries may rest on it.
            at_home = {
                line for path, file in self._files.items() if path.parent == self.folder for line in file.entries
            }
            self._write({line: entry for line, entry in (dict(self._in_order()) | new).items() if line not in at_home})
            self.refresh()

    def copy_to(self, run_folder: Path) -> None:
        """Write the record into a run directory. The copy names no sheets, so nothing can add to it later."""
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
            name = f"by-{file_stem(entry.who.person)}.jsonl" if isinstance(entry, Answer) else SHARED_FILE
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
    return entry.model_dump_json().encode()


def _append(path: Path, lines: Sequence[bytes]) -> None:
    with path.open("a+b") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        after_a_cut_line = file.read(1) not in (b"", b"\n")
        file.write((b"\n" if after_a_cut_line else b"") + b"\n".join(lines) + b"\n")
        file.flush()
        os.fsync(file.fileno())


def _read(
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
