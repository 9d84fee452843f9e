"""A labeller's workload: which drawn rows are theirs, in what order, and how each is shown.

An item is the rows that are read together: a unit's rows, the old and the new response to a request, or a single row.
The page and the sheets both lay out a workload, and decide nothing about it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from pipeline.core.hashing import digest
from pipeline.core.labels import Label
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_text
from pipeline.human.ledger import WHOLE_RESPONSE, Ledger, finished
from pipeline.human.record import Annotation, DrawnRow, Labeller, Sheet

CANNOT_DECIDE = "cannot decide"
LATER = "later"

RowRef = tuple[str, int]
"""A corpus's name, and a row's position in that corpus."""


class RowQuestion(NamedTuple):
    """One rubric's question about one row, for one labeller."""

    ledger: Ledger
    drawn: DrawnRow
    is_pending: bool  # whether it still needs an answer
    own: Annotation | None  # this labeller's answer so far
    disputed: list[Annotation]  # what an adjudicator decides between; anyone else labels blind

    @property
    def rubric(self) -> Rubric:
        return self.ledger.rubric

    @property
    def item(self) -> str:
        return self.drawn.item or self.drawn.row

    @property
    def is_answered(self) -> bool:
        return self.own is not None and self.own.is_finished


class RowToLabel(NamedTuple):
    """One row, with every question that is asked about it."""

    ref: RowRef
    questions: list[RowQuestion]

    @property
    def item(self) -> str:
        return self.questions[0].item

    @property
    def rubrics(self) -> list[Rubric]:
        return [question.rubric for question in self.questions]

    @property
    def pending(self) -> list[RowQuestion]:
        return [question for question in self.questions if question.is_pending]

    @property
    def is_put_off(self) -> bool:
        return any(question.own and question.own.state == "later" for question in self.pending)

    @property
    def is_swapped(self) -> bool:
        """Whether a pair is shown with response b first. Everyone gets the same order, so that their notes agree."""
        items = [question.item for question in self.questions if question.rubric.answer.responses > 1]
        return bool(items) and int(digest("order", items[0]), 16) % 2 == 1

    @property
    def text(self) -> Row:
        """The row as it is shown, with the inputs of every rubric."""
        rows = [question.ledger.rows[self.ref[1]] for question in self.questions]
        row = rows[0]._replace(inputs={name: texts for row in rows for name, texts in row.inputs.items()})
        return row.swapped() if self.is_swapped else row

    def shown_answer(self, question: RowQuestion, annotation: Annotation) -> str:
        """Write an annotation as it applies to the row on screen."""
        outcome = question.ledger.outcome(annotation)
        if isinstance(outcome, Label):
            return label_text(outcome, question.rubric, self.is_swapped)
        return LATER if annotation.state == "later" else CANNOT_DECIDE

    def response_to_judge(self, rubric: Rubric) -> str | None:
        """Where a pair is shown, name the response that a rubric for single responses is about."""
        if rubric.answer.responses >= max(shown.answer.responses for shown in self.rubrics):
            return None
        return "Response B" if self.is_swapped else "Response A"


Item = list[RowToLabel]


def label_text(label: Label, rubric: Rubric, swapped: bool) -> str:
    """Write a class or a score. `swapped` converts between the corpus's order of a pair and the order on screen."""
    if label.score is not None:
        return as_text(label.score)
    return rubric.answer.swapped_class(label.name) if swapped else label.name


def allowed_labels(rubric: Rubric) -> str:
    scores = rubric.answer.score_range
    labels = "a score from {} to {}".format(*scores) if scores else ", ".join(rubric.choices)
    return f"{labels}, or `{CANNOT_DECIDE}`"


def when_to_stop(ledger: Ledger) -> str:
    """Tell someone with a sheet what the page does by itself."""
    which = "is" if ledger.units and ledger.units.reduction.reduce == "any" else "is not"
    strict = " or ".join(ledger.rubric.positive)
    return f"Label each unit from the top. Once a row {which} {strict}, leave the rest of that unit blank."


def workload(ledgers: Sequence[Ledger], labeller: Labeller) -> list[RowToLabel]:
    """List a labeller's rows, round by round and item by item. Ledgers of different corpora need different names.

    Each person gets the items in a different shuffled order. Whatever share they finish is then a random sample, and
    two people who work at once rarely meet on a row.
    """
    rows: dict[RowRef, RowToLabel] = {}
    for ledger in ledgers:
        for position, question in _questions(ledger, labeller):
            ref = ledger.corpus, position
            rows.setdefault(ref, RowToLabel(ref, [])).questions.append(question)
    items = defaultdict(list)
    for row in rows.values():
        items[row.item].append(row)
    rounds = _rounds(ledgers)

    def place(item: Item) -> tuple[int, str]:
        return rounds.get(item[0].questions[0].drawn.draw, 0), digest(labeller.person, item[0].item)

    return [row for item in sorted(items.values(), key=place) for row in _in_reading_order(item)]


def _in_reading_order(item: Item) -> Item:
    """Where one row can settle a unit, keep the draw's order, which has the likeliest row first.

    Otherwise shuffle the responses, so that the order does not tell an old response from a new one. The criteria or
    sentences of one response keep their order.
    """
    if len(item) == 1 or item[0].questions[0].ledger.stops_early:
        return item
    return sorted(item, key=lambda row: (digest(whole_response(row.text)), row.ref[1], row.questions[0].drawn.row))


def whole_response(row: Row) -> str | None:
    """Return a row's response, or the response that a row of one sentence is from."""
    return "".join(row.inputs.get(WHOLE_RESPONSE) or ()) or row.response


def items_of(rows: Iterable[RowToLabel]) -> list[Item]:
    return [list(item) for _, item in groupby(rows, key=lambda row: row.item)]


class Count(NamedTuple):
    """How far a workload has come, in whatever is drawn."""

    noun: str  # row | unit
    total: int
    done: int
    own: int  # of those done, the ones with an answer by this labeller
    later: int


def count(ledgers: Sequence[Ledger], rows: Sequence[RowToLabel]) -> Count:
    items = items_of(rows) if ledgers[0].units else [[row] for row in rows]
    done = [item for item in items if not any(row.pending for row in item)]
    return Count(
        noun=ledgers[0].noun,
        total=len(items),
        done=len(done),
        own=sum(any(question.is_answered for row in item for question in row.questions) for item in done),
        later=sum(any(row.is_put_off for row in item) for item in items),
    )


def split_workload(ledgers: Sequence[Ledger], labellers: Sequence[Labeller]) -> list[list[RowToLabel]]:
    """Deal each pending item to one of the labellers who can take it, at random and as evenly as possible."""
    pending = [[row for row in workload(ledgers, labeller) if row.pending] for labeller in labellers]
    shares: list[set[str]] = [set() for _ in labellers]
    candidates = defaultdict(list)
    for rows, share in zip(pending, shares, strict=True):
        for item in {row.item for row in rows}:
            candidates[item].append(share)
    # Items that few labellers can take go first, so that the rest can even out the shares.
    for item in sorted(candidates, key=lambda item: (len(candidates[item]), digest(item))):
        min(candidates[item], key=len).add(item)
    return [[row for row in rows if row.item in share] for rows, share in zip(pending, shares, strict=True)]


def with_earlier_role(ledgers: Sequence[Ledger], labeller: Labeller) -> Labeller:
    """Give a person who states no role the role that they had in the latest round that they worked on.

    Otherwise a second labeller who forgets `--second` would start to overrule the first.
    """
    if labeller.role != "label":
        return labeller
    rounds = _rounds(ledgers)
    work = [(annotation.who, annotation.on) for ledger in ledgers for annotation in ledger.recorded()]
    work += [(sheet.who, cell.on) for sheet in ledgers[0].record.all(Sheet) for cell in sheet.cells]
    roles_by_round = defaultdict(set)
    for who, row in work:
        if row.draw in rounds and (who.person, who.kind) == (labeller.person, labeller.kind):
            roles_by_round[rounds[row.draw]].add(who.role)
    if not roles_by_round or "label" in (roles := roles_by_round[max(roles_by_round)]):
        return labeller
    return labeller.model_copy(update={"role": "second" if "second" in roles else "adjudicate"})


def _rounds(ledgers: Sequence[Ledger]) -> dict[str, int]:
    return {draw.name: draw.round for ledger in ledgers for draw in ledger.draws}


def _questions(ledger: Ledger, labeller: Labeller) -> Iterator[tuple[int, RowQuestion]]:
    by_row, is_done = ledger.annotations_for(labeller), ledger.done_for(labeller)
    for position, drawn in ledger.drawn.items():
        annotations = by_row.get(position, [])
        own = next((one for one in annotations if one.who.identity == labeller.identity), None)
        if labeller.role != "adjudicate":
            yield position, RowQuestion(ledger, drawn, not is_done[position], own, disputed=[])
        elif own or ledger.is_disputed(annotations):
            is_pending = not (is_done[position] or ledger.is_adjudicated(annotations))
            yield position, RowQuestion(ledger, drawn, is_pending, own, finished(annotations, "label", "second"))
