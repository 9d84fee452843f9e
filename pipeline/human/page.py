"""The labelling page's server and request handlers. The page's own files are in `static/`.

Labelling is blind: the page gets no id, vote or stratum, and only an adjudicator gets other people's labels.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

from pipeline.core.images import MARK
from pipeline.core.rubric import Rubric
from pipeline.errors import InputError, PipelineError
from pipeline.human.layout import RowLayout, lay_out
from pipeline.human.ledger import Ledger
from pipeline.human.record import Annotation, Labeller, Question, State
from pipeline.human.workload import RowQuestion, RowRef, RowToLabel, count, items_of, label_text, workload
from pipeline.web.rows import sections_html, spell_out_invisible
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
    """Shows the drawn rows to whoever opens the page, and saves their annotations.

    `labeller` holds the command's options, and `assign_role` gives a person's role once their name is known.
    """

    def __init__(
        self, ledgers: Sequence[Ledger], labeller: Labeller, assign_role: Callable[[Labeller], Labeller]
    ) -> None:
        self._ledgers, self._labeller, self._assign_role = ledgers, labeller, assign_role
        self._record = ledgers[0].record
        # The page knows a row by a number that hides its corpus and its position there.
        keys = {(ledger.corpus, at): ledger.drawn[at].row for ledger in reversed(ledgers) for at in ledger.rows}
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
        rubrics = list({ledger.rubric.name: _describe(ledger.rubric) for ledger in self._ledgers}.values())
        return {"role": self._labeller.role, "by": expected.by, "knew_goal": expected.knew_goal, "rubrics": rubrics}

    def show_row(self, request: RowRequest) -> Json:
        self._has_begun = True
        labeller, rows = self._workload(request)
        if request.row is None:
            row = _next_pending(rows, self._find(rows, request.after))
        else:
            row = self._find(rows, request.row)
        return self._view(rows, row) | {"role": labeller.role}

    def own_rows(self, request: PageRequest) -> list[Json]:
        """List the rows that this person has answered or put off."""
        _, rows = self._workload(request)
        places = self._places(rows)
        return [
            self._summary(layout.row) | places[layout.row.ref] | {"excerpt": _excerpt(layout)}
            for item in items_of(rows)
            for layout in lay_out(item)
            if any(question.own for question in layout.row.questions)
        ]

    def submit(self, submission: LabelSubmission) -> Json:
        """Save an annotation. Return the updated row, with the person's earlier answers under `before`."""
        labeller, rows = self._workload(submission)
        row = self._find(rows, submission.row)
        if row is None:
            raise InputError("This row is no longer among yours. Reload the page.")
        self._record.add_annotations(_annotations(submission, row, labeller))
        self.labellers[labeller.person] = labeller
        rows = workload(self._ledgers, labeller)
        return self._view(rows, self._find(rows, submission.row)) | {"before": _own_answers(row)}

    def _workload(self, request: PageRequest) -> tuple[Labeller, list[RowToLabel]]:
        self._record.refresh()  # another command may have added labels
        stated = {"by": " ".join(request.by.split()), "knew_goal": request.knew_goal}
        labeller = self._assign_role(self._labeller.model_copy(update=stated))
        return labeller, workload(self._ledgers, labeller)

    def _find(self, rows: Sequence[RowToLabel], number: int | None) -> RowToLabel | None:
        return next((row for row in rows if self._numbers[row.ref] == number), None)

    def _places(self, rows: Sequence[RowToLabel]) -> dict[RowRef, Json]:
        """Number the rows for the labeller. Row 3.2 is the second row of the third unit."""
        places: dict[RowRef, Json] = {}
        items = items_of(rows)
        for unit, item in enumerate(items, 1):
            for in_unit, row in enumerate(item, 1):
                place = len(places) + 1
                number, title = str(place), f"Row {place} of {len(rows)}"
                if self._ledgers[0].units:
                    number, title = f"{unit}.{in_unit}", f"Unit {unit} of {len(items)}, row {in_unit} of {len(item)}"
                places[row.ref] = {"place": place, "number": number, "title": title}
        return places

    def _summary(self, row: RowToLabel) -> Json:
        own = [question.own for question in row.questions if question.own]
        note = max(own, key=lambda annotation: annotation.at).note if own else None
        return {"row": self._numbers[row.ref], "answers": _own_answers(row), "note": note or ""}

    def _view(self, rows: Sequence[RowToLabel], shown: RowToLabel | None) -> Json:
        progress = count(self._ledgers, rows)._asdict()
        if shown is None:
            return {"progress": progress, "shown": None}
        places, item = self._places(rows), [row for row in rows if row.item == shown.item]
        content = {
            "item": [
                self._summary(layout.row) | places[layout.row.ref] | _describe_layout(layout)
                for layout in lay_out(item)
            ],
            "questions": [_describe_question(shown, question) for question in shown.questions],
        }
        return {"progress": progress, "shown": self._summary(shown) | places[shown.ref] | content}


def _json_handler(body: type[Body], respond: Callable[[Body], Any]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            return web.json_response(respond(body.model_validate_json(await request.read())))
        except ValidationError as error:
            return web.json_response({"problem": f"{error.errors()[0]['msg']}."}, status=400)
        except PipelineError as error:
            return web.json_response({"problem": str(error)}, status=409)

    return handle


def _next_pending(rows: Sequence[RowToLabel], just_left: RowToLabel | None) -> RowToLabel | None:
    """Choose the next row to show. Rows that were put off come last, and are offered once each, in order."""
    if new := [row for row in rows if row.pending and not row.is_put_off]:
        return new[0]
    start = rows.index(just_left) + 1 if just_left and just_left.is_put_off else 0
    return next((row for row in rows[start:] if row.pending), None)


def _annotations(submission: LabelSubmission, row: RowToLabel, labeller: Labeller) -> list[Annotation]:
    """Turn a submission into an annotation for each question that it applies to."""
    note = submission.note.strip() or None
    if submission.kind == "note":
        update = {"note": note, "sheet": None, "at": datetime.now(UTC)}
        return [question.own.model_copy(update=update) for question in row.questions if question.own]
    if submission.kind == "later":  # putting a row off never replaces a label
        questions = [question for question in row.pending if not question.is_answered]
    elif not (questions := [question for question in row.questions if question.rubric.name == submission.rubric]):
        raise InputError("That question is not asked of this row. Reload the page.")

    annotations = []
    for question in questions:
        rubric, own, who, label = question.rubric, question.own, labeller, None
        if own and (own.who.role == "label" or not question.is_pending):
            who = labeller.model_copy(update={"role": own.who.role})  # a correction keeps the original's role
        if submission.kind == "label":
            label = label_text(rubric.require(submission.label, "The label"), rubric, row.is_swapped)
        state: State = "labelled" if submission.kind == "label" else submission.kind
        annotations.append(
            Annotation(state=state, label=label, note=note, who=who, question=Question.of(rubric), on=question.drawn)
        )
    return annotations


def _own_answers(row: RowToLabel) -> dict[str, str]:
    return {one.rubric.name: row.shown_answer(one, one.own) for one in row.questions if one.own}


def _excerpt(layout: RowLayout) -> str:
    text = layout.own[-1].text if layout.part else layout.row.text.prompt or layout.row.text.response or ""
    return " ".join(MARK.sub("[image]", text).split())[:EXCERPT_CHARS]


def _describe_layout(layout: RowLayout) -> Json:
    images = layout.row.text.images
    return {
        "context": None if layout.repeats_context else sections_html(layout.context, images),
        "html": sections_html(layout.own, images),
        "part": layout.part and spell_out_invisible(layout.own[-1].text),
        "pending": bool(layout.row.pending),
    }


def _describe(rubric: Rubric) -> Json:
    return {
        "name": rubric.name,
        "task": rubric.task,
        "choices": list(rubric.choices.items()),
        "boundary": rubric.boundary,
        "scale": rubric.answer.score_range,
    }


def _describe_question(row: RowToLabel, question: RowQuestion) -> Json:
    return {
        "rubric": question.rubric.name,
        "pending": question.is_pending,
        "about": row.response_to_judge(question.rubric),
        "others": [
            {"by": other.who.by, "label": row.shown_answer(question, other), "note": other.note}
            for other in sorted(question.disputed, key=lambda other: other.who.person)
        ],
    }
