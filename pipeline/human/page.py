"""The labelling page's server and request handlers. The page's own files are in `static/`.

Labelling is blind: the page gets no id, vote or stratum, and only an adjudicator gets other people's labels.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

from pipeline.core.row import Row
from pipeline.core.rubric import Rubric
from pipeline.errors import InputError, PipelineError
from pipeline.human.ledger import Ledger
from pipeline.human.record import Annotation, Labeller, Question, State
from pipeline.human.workload import Item, ItemQuestion, RowRef, label_text, workload
from pipeline.web.rows import row_html
from pipeline.web.server import PageServer

STATIC = Path(__file__).with_name("static")
EXCERPT_CHARS = 120

Json = dict[str, Any]


class PageRequest(BaseModel):
    """Every request names the person at the page."""

    by: str = Field(pattern=r"\S", max_length=200)
    knew_goal: bool | None = None


class RowRequest(PageRequest):
    row: int | None = None  # by default, the next pending row
    after: int | None = None  # the row that the labeller has just left


class LabelSubmission(PageRequest):
    row: int
    kind: Literal["label", "cannot_decide", "later", "note"]
    rubric: str | None = None  # for a label or "cannot decide"
    label: str = ""
    note: str = Field("", max_length=5000)


Body = TypeVar("Body", bound=PageRequest)


class LabellingSession:
    """Shows the drawn `rows` to whoever opens the page, and saves their annotations.

    `labeller` holds the command's options, and `assign_role` gives a person's role once their name is known.
    """

    def __init__(
        self,
        ledgers: Sequence[Ledger],
        rows: Mapping[RowRef, Row],
        labeller: Labeller,
        assign_role: Callable[[Labeller], Labeller],
    ) -> None:
        self._ledgers, self._rows, self._labeller, self._assign_role = ledgers, rows, labeller, assign_role
        self._record = ledgers[0].record
        # The page knows a row by a number that hides its corpus and its position there.
        keys = {(ledger.corpus, at): row.row for ledger in reversed(ledgers) for at, row in ledger.drawn.items()}
        self._numbers = {ref: number for number, ref in enumerate(sorted(keys, key=keys.__getitem__))}
        self._has_begun = False
        self.labellers: dict[str, Labeller] = {}  # those who have saved something

    def server(self, port: int) -> PageServer:
        async def page(request: web.Request) -> web.FileResponse:
            return web.FileResponse(STATIC / "page.html")

        async def introduction(request: web.Request) -> web.Response:
            return web.json_response(self.introduction())

        routes = [
            web.get("/", page),
            web.get("/introduction", introduction),
            web.post("/row", _json_handler(RowRequest, self.show_row)),
            web.post("/own", _json_handler(PageRequest, self.own_rows)),
            web.post("/submit", _json_handler(LabelSubmission, self.submit)),
        ]
        return PageServer(routes, STATIC, port)

    def introduction(self) -> Json:
        """Describe the rubrics. The command's `--by` is offered only to the first person who opens the page."""
        expected = Labeller(by="") if self._has_begun else self._labeller
        rubrics = [_describe(ledger.rubric) for ledger in self._ledgers]
        return {"role": self._labeller.role, "by": expected.by, "knew_goal": expected.knew_goal, "rubrics": rubrics}

    def show_row(self, request: RowRequest) -> Json:
        self._has_begun = True
        labeller, items = self._workload(request)
        if request.row is None:
            item = _next_pending(items, self._find(items, request.after))
        else:
            item = self._find(items, request.row)
        return self._view(items, item) | {"role": labeller.role}

    def own_rows(self, request: PageRequest) -> list[Json]:
        """List the rows that this person has answered or put off."""
        _, items = self._workload(request)
        return [
            self._summary(item, place) | {"excerpt": _excerpt(self._rows[item.ref])}
            for place, item in enumerate(items, 1)
            if any(question.own for question in item.questions)
        ]

    def submit(self, submission: LabelSubmission) -> Json:
        """Save an annotation. Return the updated row, with the person's earlier answers under `before`."""
        labeller, items = self._workload(submission)
        item = self._find(items, submission.row)
        if item is None:
            raise InputError("This row is no longer among yours. Reload the page.")
        self._record.add_annotations(_annotations(submission, item, labeller))
        self.labellers[labeller.person] = labeller
        items = workload(self._ledgers, labeller)
        return self._view(items, self._find(items, submission.row)) | {"before": _own_answers(item)}

    def _workload(self, request: PageRequest) -> tuple[Labeller, list[Item]]:
        self._record.refresh()  # another command may have added labels
        stated = {"by": " ".join(request.by.split()), "knew_goal": request.knew_goal}
        labeller = self._assign_role(self._labeller.model_copy(update=stated))
        return labeller, workload(self._ledgers, labeller)

    def _find(self, items: Sequence[Item], number: int | None) -> Item | None:
        return next((item for item in items if self._numbers[item.ref] == number), None)

    def _summary(self, item: Item, place: int) -> Json:
        own = [question.own for question in item.questions if question.own]
        note = max(own, key=lambda annotation: annotation.at).note if own else None
        return {"row": self._numbers[item.ref], "place": place, "answers": _own_answers(item), "note": note or ""}

    def _view(self, items: Sequence[Item], shown: Item | None) -> Json:
        done = [item for item in items if not item.pending]
        progress = {
            "total": len(items),
            "done": len(done),
            "own": sum(any(question.is_answered for question in item.questions) for item in done),
            "later": sum(item.is_put_off for item in items),
        }
        if shown is None:
            return {"progress": progress, "shown": None}
        content = {
            "html": row_html(shown.shown_row(self._rows), shown.rubrics),
            "questions": [_describe_question(shown, question) for question in shown.questions],
        }
        return {"progress": progress, "shown": self._summary(shown, items.index(shown) + 1) | content}


def _json_handler(body: type[Body], respond: Callable[[Body], Any]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            return web.json_response(respond(body.model_validate_json(await request.read())))
        except ValidationError as error:
            return web.json_response({"problem": f"{error.errors()[0]['msg']}."}, status=400)
        except PipelineError as error:
            return web.json_response({"problem": str(error)}, status=409)

    return handle


def _next_pending(items: Sequence[Item], just_left: Item | None) -> Item | None:
    """Choose the next row to show. Rows that were put off come last, and are offered once each, in order."""
    if new := [item for item in items if item.pending and not item.is_put_off]:
        return new[0]
    start = items.index(just_left) + 1 if just_left and just_left.is_put_off else 0
    return next((item for item in items[start:] if item.pending), None)


def _annotations(submission: LabelSubmission, item: Item, labeller: Labeller) -> list[Annotation]:
    """Turn a submission into an annotation for each question that it applies to."""
    note = submission.note.strip() or None
    if submission.kind == "note":
        update = {"note": note, "sheet": None, "at": datetime.now(UTC)}
        return [question.own.model_copy(update=update) for question in item.questions if question.own]
    if submission.kind == "later":  # putting a row off never replaces a label
        questions = [question for question in item.pending if not question.is_answered]
    elif not (questions := [question for question in item.questions if question.rubric.name == submission.rubric]):
        raise InputError("That question is not asked of this row. Reload the page.")

    annotations = []
    for question in questions:
        rubric, own, who, label = question.rubric, question.own, labeller, None
        if own and (own.who.role == "label" or not question.is_pending):
            who = labeller.model_copy(update={"role": own.who.role})  # a correction keeps the original's role
        if submission.kind == "label":
            label = label_text(rubric.require(submission.label, "The label"), rubric, item.is_swapped)
        state: State = "labelled" if submission.kind == "label" else submission.kind
        annotations.append(
            Annotation(state=state, label=label, note=note, who=who, question=Question.of(rubric), on=question.drawn)
        )
    return annotations


def _own_answers(item: Item) -> dict[str, str]:
    return {one.rubric.name: item.shown_answer(one, one.own) for one in item.questions if one.own}


def _excerpt(row: Row) -> str:
    return " ".join((row.prompt or row.response or "").split())[:EXCERPT_CHARS]


def _describe(rubric: Rubric) -> Json:
    return {
        "name": rubric.name,
        "task": rubric.task,
        "choices": list(rubric.choices.items()),
        "boundary": rubric.boundary,
        "scale": rubric.answer.score_range,
    }


def _describe_question(item: Item, question: ItemQuestion) -> Json:
    return {
        "rubric": question.rubric.name,
        "pending": question.is_pending,
        "about": item.response_to_judge(question.rubric),
        "others": [
            {"by": other.who.by, "label": item.shown_answer(question, other), "note": other.note}
            for other in sorted(question.disputed, key=lambda other: other.who.person)
        ],
    }
