"""The lines of the record of human labels. Each stands by itself, so that their order in a file means nothing."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from pipeline.core.hashing import digest
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import fold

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


class PackedFrame(_Frozen):
    """The rows that a draw could have picked, as frames.py packs them."""

    base: str | None  # the draw from whose frame this one differs by `added` and `removed`
    added: str
    removed: str
    strata: str | None  # each row's; None where the frame is the same as its base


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
