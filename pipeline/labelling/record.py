"""The record of human labels: files of JSON lines in `human-labels/`, which are only ever added to.

The record is the set of all their lines. Neither the file that a line is in nor its place there matters, so two copies
merge by being put together.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from pipeline.core.hashing import file_stem
from pipeline.core.spelling import fold
from pipeline.errors import InputError, PipelineError
from pipeline.labelling.entries import Answer, Draw, Entry, Question, Sheet, TuningSplit, UnnamedWording
from pipeline.labelling.frames import Frame, unpack_frame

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
