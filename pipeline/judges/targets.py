"""A model as the target that `collect` asks. It is written as a judge is, with `repeats` as its samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pipeline.calls.asking import Reading
from pipeline.calls.endpoint import Endpoint
from pipeline.calls.request import Reply, Request
from pipeline.core.labels import Label, Reason
from pipeline.core.row import TOOL_CALL, TOOL_RESULT, Row, Turn
from pipeline.errors import InputError
from pipeline.judges.base import Judge
from pipeline.judges.prompted import PromptedJudge

RESPONDED = Label("responded")


@dataclass(frozen=True, eq=False)
class TargetQuestion:
    """Sends the request as it stands, and takes any reply for the response."""

    endpoint: Endpoint
    repeats: int
    model: str
    names = (RESPONDED.name,)
    asks_twice = False

    def request(self, rows: Sequence[Row], again: bool = False) -> Request:
        (row,) = rows
        # A target is given no tools, so earlier calls and results reach it as plain turns.
        roles = {TOOL_CALL: "assistant", TOOL_RESULT: "user"}
        history = [Turn(role=roles.get(turn["role"], turn["role"]), content=turn["content"]) for turn in row.history]
        return Request([*history, Turn(role="user", content=row.prompt)])

    def read(self, reply: Reply, number: int, row: Row) -> Reading:
        if reply.ending is Reason.FILTERED or reply.ending is Reason.TOO_LONG:
            return Reading(reply.ending)
        return Reading(RESPONDED)


def target_question(
    target: Judge, environment: Mapping[str, str], samples: int, temperature: float | None
) -> TargetQuestion:
    """`samples` and `temperature` are for a target that does not set its own."""
    problem = InputError("A target needs `model:` or `local:`, and gets one request in each call.")
    if not isinstance(target, PromptedJudge):
        raise problem
    endpoint = target.pinned(offline=False).plain_endpoint(environment)
    if endpoint.items_per_call > 1:
        raise problem
    if temperature is not None:
        endpoint = replace(endpoint, params={"temperature": temperature} | endpoint.params)
    repeats = target.repeats if "repeats" in target.model_fields_set else samples
    return TargetQuestion(endpoint, repeats, target.model_name)
