"""`function:` is the user's own Python code. Each parameter gets the row's field or column of the same name."""

import inspect
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from pipeline.calls.dependencies import Dependencies
from pipeline.calls.endpoint import CHAT
from pipeline.calls.functions import IMAGES, WHOLE_ROW, FunctionEndpoint, UserFunction
from pipeline.calls.session import Session
from pipeline.calls.spend import Usage
from pipeline.calls.store import Store
from pipeline.core.manifest import JudgeDescription
from pipeline.core.settings import beside_config, origin_of
from pipeline.errors import InputError, nearest
from pipeline.judges.asked import AskedJudge, RubricQuestion
from pipeline.judges.base import Judgement, JudgeTask
from pipeline.judges.guards import guard_named
from pipeline.judges.interpreter import Interpreter
from pipeline.judges.prompts import FunctionPrompt

ROW_FIELDS = ("id", "prompt", "response", "history", "row")
ON_REQUEST = ("steps", "after", "rubric")  # fields that only a parameter of that name gets
UNTRACKED = "untracked-"


class _Code(NamedTuple):
    """The function that a spec names. `pinned` loads it, and finds its version and what it depends on."""

    function: UserFunction
    version: str = ""
    dependencies: Dependencies | None = None


class FunctionJudge(AskedJudge):
    KEY = "function"

    function: str = Field(description="Your own Python function, as `file.py:name`. From Python, any callable.")

    _code: _Code = PrivateAttr()

    @field_validator("function", mode="before")
    @classmethod
    def _place_and_name(cls, given: object, info: ValidationInfo) -> str:
        if callable(given):
            return str(UserFunction.of(given))
        place, _, name = str(given).rpartition(":")
        if not place or not name.isidentifier():
            raise ValueError("expected `file.py:name` or `package.module:name`.")
        if place.endswith(".py"):
            place = str(beside_config(Path(place), info))
        return f"{place}:{name}"

    @model_validator(mode="wrap")
    @classmethod
    def _hold_the_function(cls, given: Any, check: Callable[[Any], Self], info: ValidationInfo) -> Self:
        judge = check(given)
        if isinstance(given, dict):
            place, _, name = judge.function.rpartition(":")
            written = given["function"]
            function = UserFunction.of(written) if callable(written) else UserFunction(place, name)
            origin = origin_of(info)
            judge._code = _Code(replace(function, project=(origin.project or origin.folder).absolute()))
        return judge

    @classmethod
    def default_name(cls, value: Any) -> str:
        return UserFunction.of(value).name if callable(value) else str(value).rpartition(":")[2]

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        return JudgeDescription("a Python function", self.size, calls_per_item=self.repeats)

    def pinned(self, offline: bool) -> Self:
        pinned = self.model_copy()
        function = replace(self._code.function)  # a copy, which is loaded now and kept for the whole run
        try:
            # Where a change to the code could not be seen, no stored answer may be trusted.
            version = function.version() or UNTRACKED + uuid.uuid4().hex
            pinned._code = _Code(function, version, function.dependencies(version, self.params))
        except InputError as error:
            raise InputError(f"Judge '{self.name}': {error}") from None
        return pinned

    async def ask(self, task: JudgeTask, session: Session) -> Judgement:
        dependencies = self._code.dependencies
        assert dependencies, "a judge is pinned before it is asked"
        dependencies.look_up(session.store)
        judgement = await super().ask(task, session)
        if session.tallies[self.name].calls:
            dependencies.note_end_of_calls()
        return judgement

    def user_text(self, task: JudgeTask) -> str:
        return f"{self._code.function.source()}\n{self.params or ''}"

    def review(self, usage: Usage, store: Store) -> list[str]:
        if not self._code.version.startswith(UNTRACKED):
            return []
        return [
            f"Judge '{self.name}' is asked afresh in every run, since a change to it could not be seen. To reuse its "
            "answers, call it from a function at the top level of a file or a notebook."
        ]

    def question(self, task: JudgeTask) -> RubricQuestion:
        guard = guard_named(self.prompt)
        if self.prompt and not guard:
            raise InputError(
                f"Judge '{self.name}': a function gets no prompt. Remove `prompt`, or name a guard format."
            )
        arguments = self._arguments(task)
        function, version, dependencies = self._code
        endpoint = FunctionEndpoint(
            function=function,
            version=version + (dependencies.state if dependencies else ""),
            after_call=dependencies.note_use if dependencies else None,
            arguments=arguments,
            params=self.params,
            route=guard.route if guard else CHAT,
            api_key_env=self.api_key_env,
            variables=self._variables(task.environment),
            **self._endpoint_options(),
        )
        with_human_labels = {"row", WHOLE_ROW, *(path[0] for path in task.corpus.reader.human_fields)}
        could_see_labels = not with_human_labels.isdisjoint(arguments)
        prompt = FunctionPrompt(could_see_labels, self._extras(task, arguments), task.rubric.name)
        gives_numbers = self.gives_numbers
        interpreter = Interpreter(self, task.rubric, guard=guard, extract=self.extract, gives_numbers=gives_numbers)
        return RubricQuestion(self, endpoint, prompt, interpreter)

    def check(self, task: JudgeTask) -> list[str]:
        arguments = self._arguments(task)
        task.require_inputs([name for name in task.rubric.inputs if name in arguments])
        if task.compares_responses and not {"response_b", WHOLE_ROW} & set(arguments):
            raise InputError(
                f"Judge '{self.name}': to judge pairs, its function must take `response_a` and `response_b`."
            )
        return super().check(task)

    def _extras(self, task: JudgeTask, arguments: Collection[str]) -> list[str]:
        """List the optional fields that the function takes. Sending others would change its stored answers' keys."""
        return [
            name
            for name in _optional_fields(task)
            if name in arguments or (WHOLE_ROW in arguments and name not in ON_REQUEST)
        ]

    def _arguments(self, task: JudgeTask) -> tuple[str, ...]:
        """List the function's parameters that a row fills. It is an error if a required one is left."""
        corpus = task.corpus
        offered = [*ROW_FIELDS, WHOLE_ROW, IMAGES, *_optional_fields(task), *corpus.visible_columns]
        arguments = []
        for parameter in inspect.signature(self._code.function.load()).parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) or parameter.name in self.params:
                continue
            if parameter.name in offered:
                arguments.append(parameter.name)
            elif parameter.default is parameter.empty:
                raise InputError(
                    f"Judge '{self.name}': its function takes '{parameter.name}', which is neither a field of a row "
                    f"nor a column that a judge may see in corpus '{corpus.name}'. {nearest(parameter.name, offered)}"
                )
        return tuple(arguments)


def _optional_fields(task: JudgeTask) -> list[str]:
    """List the fields offered beside `ROW_FIELDS`. A column takes the place of a field of its name."""
    fields = [name for name in ON_REQUEST if name not in task.corpus.visible_columns]
    fields += task.rubric.inputs
    return [*fields, "response_a", "response_b"] if task.compares_responses else fields
