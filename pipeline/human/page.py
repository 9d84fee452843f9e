"""Request handlers for the labelling page, whose own files are in `static/`.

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
from pipeline.human.record import Answer, Labeller, Question, State
from pipeline.human.workload import Ask, Reading, as_written, shown_answer, which_response, with_kept_part, workload
from pipeline.web.rows import row_html
from pipeline.web.server import PageServer

STATIC = Path(__file__).with_name("static")
EXCERPT_CHARS = 120


class PageRequest(BaseModel):
    """Every request names the person at the page."""

    by: str = Field(pattern=r"\S", max_length=200)
    knew_goal: bool | None = None


class RowRequest(PageRequest):
    row: int | None = None  # by default, the next that waits
    after: int | None = None  # the row that was just left


class LabelSubmission(PageRequest):
    row: int
    kind: Literal["label", "cannot_decide", "later", "note"]
    rubric: str | None = None  # by default, all that it can apply to
    label: str = ""
    note: str = Field("", max_length=5000)


Body = TypeVar("Body", bound=PageRequest)


class LabellingSession:
    """Serves drawn rows to whoever opens the page, and saves their labels.

    `rows` has each drawn row by its position in the corpus. The page knows rows by numbers that hide that position.
    `labeller` holds the command's flags. With `keep_parts`, a returning second labeller or adjudicator stays one.
    """

    def __init__(
        self, ledgers: Sequence[Ledger], rows: Mapping[int, Row], labeller: Labeller, keep_parts: bool
    ) -> None:
        self._ledgers, self._rows, self._labeller, self._keep_parts = ledgers, rows, labeller, keep_parts
        self._record = ledgers[0].record
        self._positions = sorted(rows, key=ledgers[0].keys.__getitem__)
        self._numbers = {position: number for number, position in enumerate(self._positions)}
        self._has_begun = False
        self.labellers: dict[str, Labeller] = {}  # those who have saved something

    def introduction(self) -> dict[str, Any]:
        """Describe the rubrics. The command's `--by` is offered only to the first person who opens the page."""
        expected = Labeller(by="") if self._has_begun else self._labeller
        return {
            "task": self._labeller.task,
            "by": expected.by,
            "knew_goal": expected.knew_goal,
            "rubrics": [_describe(ledger.rubric) for ledger in self._ledgers],
        }

    def show_row(self, request: RowRequest) -> dict[str, Any]:
        self._has_begun = True
        who = self._who(request)
        readings = workload(self._ledgers, who)
        shown = _next_waiting(readings, self._find(readings, request.after)) if request.row is None else None
        return self._view(readings, shown or self._find(readings, request.row)) | {"task": who.task}

    def own_rows(self, request: PageRequest) -> list[dict[str, Any]]:
        """List the rows that this person has answered or put off."""
        return [
            {
                "row": self._numbers[reading.position],
                "place": place,
                "excerpt": _excerpt(self._rows[reading.position]),
                "answers": _own_answers(reading),
                "note": _own_note(reading),
            }
            for place, reading in enumerate(workload(self._ledgers, self._who(request)), 1)
            if any(ask.own for ask in reading.asks)
        ]

    def submit(self, submission: LabelSubmission) -> dict[str, Any]:
        """Save an answer. Return its row as it now stands, with the person's earlier answers under `before`."""
        who = self._who(submission)
        before = self._find(workload(self._ledgers, who), submission.row)
        if before is None:
            raise InputError("This row is no longer among yours. Reload the page.")
        self._record.add_answers([_answer(submission, ask, before, who) for ask in _asks_reached(submission, before)])
        self.labellers[who.person] = who
        readings = workload(self._ledgers, who)
        return self._view(readings, self._find(readings, submission.row)) | {"before": _own_answers(before)}

    def _who(self, request: PageRequest) -> Labeller:
        self._record.refresh()  # another command may have added labels
        who = self._labeller.model_copy(update={"by": " ".join(request.by.split()), "knew_goal": request.knew_goal})
        return with_kept_part(self._ledgers, who) if self._keep_parts else who

    def _find(self, readings: Sequence[Reading], number: int | None) -> Reading | None:
        return next((reading for reading in readings if self._numbers[reading.position] == number), None)

    def _view(self, readings: Sequence[Reading], shown: Reading | None) -> dict[str, Any]:
        progress = {
            "total": len(readings),
            "done": sum(not reading.waits for reading in readings),
            "own": sum(not one.waits and any(ask.own and ask.own.is_decided for ask in one.asks) for one in readings),
            "later": sum(reading.is_put_off for reading in readings),
        }
        if shown is None:
            return {"progress": progress, "shown": None}
        row = self._rows[shown.position]
        rubrics = [ask.ledger.rubric for ask in shown.asks]
        is_pair = any(rubric.pairwise for rubric in rubrics)
        return {
            "progress": progress,
            "shown": {
                "row": self._numbers[shown.position],
                "place": [reading.position for reading in readings].index(shown.position) + 1,
                "html": row_html(row.swapped() if shown.is_swapped else row, rubrics),
                "answers": _own_answers(shown),
                "note": _own_note(shown),
                "asks": [
                    {
                        "rubric": ask.ledger.rubric.name,
                        "waits": ask.waits,
                        "about": which_response(shown) if is_pair and not ask.ledger.rubric.pairwise else None,
                        "others": [
                            {"by": other.who.by, "label": shown_answer(other, ask, shown), "note": other.note}
                            for other in sorted(ask.others, key=lambda other: other.who.person)
                        ],
                    }
                    for ask in shown.asks
                ],
            },
        }


def labelling_server(session: LabellingSession, port: int) -> PageServer:
    async def page(request: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "page.html")

    async def introduction(request: web.Request) -> web.Response:
        return web.json_response(session.introduction())

    routes = [
        web.get("/", page),
        web.get("/introduction", introduction),
        web.post("/look", _json_handler(RowRequest, session.show_row)),
        web.post("/own", _json_handler(PageRequest, session.own_rows)),
        web.post("/act", _json_handler(LabelSubmission, session.submit)),
    ]
    return PageServer(routes, STATIC, port)


def _json_handler(body: type[Body], respond: Callable[[Body], Any]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            return web.json_response(respond(body.model_validate_json(await request.read())))
        except ValidationError as error:
            return web.json_response({"problem": f"{error.errors()[0]['msg']}."}, status=400)
        except PipelineError as error:
            return web.json_response({"problem": str(error)}, status=409)

    return handle


def _next_waiting(readings: Sequence[Reading], left: Reading | None) -> Reading | None:
    """Rows that were put off come last. Once only they remain, they come round in turn, and then the page rests."""
    waiting = [reading for reading in readings if reading.waits]
    if fresh := [reading for reading in waiting if not reading.is_put_off]:
        return fresh[0]
    order = [reading.position for reading in readings]
    if left and left.is_put_off:
        waiting = [reading for reading in waiting if order.index(reading.position) > order.index(left.position)]
    return waiting[0] if waiting else None


def _asks_reached(submission: LabelSubmission, reading: Reading) -> list[Ask]:
    if submission.kind == "later":  # it never takes the place of a label
        return [ask for ask in reading.asks if ask.waits and not (ask.own and ask.own.is_decided)]
    if submission.kind == "note":
        return [ask for ask in reading.asks if ask.own]
    asks = [ask for ask in reading.asks if ask.ledger.rubric.name == submission.rubric]
    if not asks:
        raise InputError("That question is not asked of this row. Reload the page.")
    return asks


def _answer(submission: LabelSubmission, ask: Ask, reading: Reading, who: Labeller) -> Answer:
    note, rubric = submission.note.strip() or None, ask.ledger.rubric
    if submission.kind == "note":
        assert ask.own
        return ask.own.model_copy(update={"note": note, "sheet": None, "at": datetime.now(UTC)})
    if ask.own and (ask.own.who.task == "label" or not ask.waits):
        who = who.model_copy(update={"task": ask.own.who.task})  # a correction keeps the part of the label it corrects
    state: State = "labelled" if submission.kind == "label" else submission.kind
    label = None
    if state == "labelled":
        label = as_written(rubric.require(submission.label, "The label"), reading.is_swapped and rubric.pairwise)
    on = ask.ledger.drawn[reading.position]
    return Answer(state=state, label=label, note=note, who=who, question=Question.of(rubric), on=on)


def _own_answers(reading: Reading) -> dict[str, str]:
    return {ask.ledger.rubric.name: shown_answer(ask.own, ask, reading) for ask in reading.asks if ask.own}


def _own_note(reading: Reading) -> str:
    own = [ask.own for ask in reading.asks if ask.own]
    return (max(own, key=lambda answer: answer.at).note or "") if own else ""


def _excerpt(row: Row) -> str:
    return " ".join((row.prompt or row.response or "").split())[:EXCERPT_CHARS]


def _describe(rubric: Rubric) -> dict[str, Any]:
    return {
        "name": rubric.name,
        "task": rubric.task,
        "choices": list(rubric.choices.items()),
        "boundary": rubric.boundary,
        "scale": rubric.scale,
    }
