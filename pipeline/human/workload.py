"""A labeller's workload: which drawn rows are theirs, in what order, and how each is shown.

The page and the sheets both lay out a list of `Item`s, and decide nothing about it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pipeline.core.hashing import digest
from pipeline.core.labels import Label
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_text
from pipeline.human.ledger import Ledger, finished
from pipeline.human.record import Annotation, DrawnRow, Labeller, Sheet

CANNOT_DECIDE = "cannot decide"
LATER = "later"

RowRef = tuple[str, int]
"""A corpus's name, and a row's position in that corpus."""


class ItemQuestion(NamedTuple):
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
    def is_answered(self) -> bool:
        return self.own is not None and self.own.is_finished


class Item(NamedTuple):
    """One row to read, with every question that is asked about it."""

    ref: RowRef
    questions: list[ItemQuestion]

    @property
    def batch(self) -> str:
        """Items of the same batch follow each other, and go to the same labeller. Each row is a batch of its own."""
        return self.questions[0].drawn.row

    @property
    def rubrics(self) -> list[Rubric]:
        return [question.rubric for question in self.questions]

    @property
    def pending(self) -> list[ItemQuestion]:
        return [question for question in self.questions if question.is_pending]

    @property
    def is_put_off(self) -> bool:
        return any(question.own and question.own.state == "later" for question in self.pending)

    @property
    def is_swapped(self) -> bool:
        """Whether a pair is shown with response b first. Everyone gets the same order, so that their notes agree."""
        keys = [question.drawn.row for question in self.questions if question.rubric.answer.responses > 1]
        return bool(keys) and int(digest("order", keys[0]), 16) % 2 == 1

    def shown_row(self, rows: Mapping[RowRef, Row]) -> Row:
        return rows[self.ref].swapped() if self.is_swapped else rows[self.ref]

    def shown_answer(self, question: ItemQuestion, annotation: Annotation) -> str:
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


def label_text(label: Label, rubric: Rubric, swapped: bool) -> str:
    """Write a class or a score. `swapped` converts between the corpus's order of a pair and the order on screen."""
    if label.score is not None:
        return as_text(label.score)
    return rubric.answer.swapped_class(label.name) if swapped else label.name


def allowed_labels(rubric: Rubric) -> str:
    scores = rubric.answer.score_range
    labels = "a score from {} to {}".format(*scores) if scores else ", ".join(rubric.choices)
    return f"{labels}, or `{CANNOT_DECIDE}`"


def workload(ledgers: Sequence[Ledger], labeller: Labeller) -> list[Item]:
    """List a labeller's items, round by round.

    Each person gets a different shuffled order. Whatever share they finish is then a random sample, and two people
    who work at once rarely meet on a row.
    """
    items: dict[RowRef, Item] = {}
    for ledger in ledgers:
        for position, question in _questions(ledger, labeller):
            ref = ledger.corpus, position
            items.setdefault(ref, Item(ref, [])).questions.append(question)
    rounds = _rounds(ledgers)
    return sorted(
        items.values(), key=lambda item: (rounds[item.questions[0].drawn.draw], digest(labeller.person, item.batch))
    )


def split_workload(ledgers: Sequence[Ledger], labellers: Sequence[Labeller]) -> list[list[Item]]:
    """Deal each pending batch to one of the labellers who can take it, at random and as evenly as possible."""
    pending = [[item for item in workload(ledgers, labeller) if item.pending] for labeller in labellers]
    shares: list[set[str]] = [set() for _ in labellers]
    candidates = defaultdict(list)
    for items, share in zip(pending, shares, strict=True):
        for batch in {item.batch for item in items}:
            candidates[batch].append(share)
    # Batches that few labellers can take go first, so that the rest can even out the shares.
    for batch in sorted(candidates, key=lambda batch: (len(candidates[batch]), digest(batch))):
        min(candidates[batch], key=len).add(batch)
    return [[item for item in items if item.batch in share] for items, share in zip(pending, shares, strict=True)]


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


def _questions(ledger: Ledger, labeller: Labeller) -> Iterator[tuple[int, ItemQuestion]]:
    by_row, came_labelled = ledger.annotations(), ledger.came_labelled_for(labeller)
    for position, drawn in ledger.drawn.items():
        annotations = [one for one in by_row.get(position, ()) if one.who.kind in ("people", labeller.kind)]
        own = next((one for one in annotations if one.who.identity == labeller.identity), None)
        is_unanswered, disputed = own is None or not own.is_finished, []
        if labeller.role == "label":
            is_pending = not (finished(annotations, "label", "adjudicate") or came_labelled[position])
        elif labeller.role == "second":
            is_pending = is_unanswered
        elif own or ledger.is_disputed(annotations):
            is_pending = is_unanswered and not ledger.is_adjudicated(annotations)
            disputed = finished(annotations, "label", "second")
        else:
            continue
        yield position, ItemQuestion(ledger, drawn, is_pending, own, disputed)
