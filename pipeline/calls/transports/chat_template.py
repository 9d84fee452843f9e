"""A model's chat template, rendered here for a server that would get it wrong."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from pipeline.calls.request import Fault, FaultKind
from pipeline.core.row import Turn
from pipeline.core.text import quoted

_SAMPLE = [Turn(role="user", content="A request."), Turn(role="assistant", content="A sample response.")]


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


# As Hugging Face's `apply_chat_template` sets it up, which is what templates are written for.
_ENVIRONMENT = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
)
_ENVIRONMENT.globals |= {
    "raise_exception": _raise_exception,
    "strftime_now": lambda form: datetime.now().strftime(form),
}


class ChatTemplate:
    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        try:
            self._template = _ENVIRONMENT.from_string(source, {"add_generation_prompt": True, **variables})
        except TemplateError as error:
            raise Fault(FaultKind.FATAL, f"The model's chat template cannot be read. Mend it. ({error})") from None
        # Some templates, such as that of Llama Guard 3 1B, show nothing of a content that is not in parts.
        self._takes_parts = False
        try:
            self._takes_parts = _SAMPLE[-1]["content"] not in self.render(_SAMPLE)
        except Fault:
            self._takes_parts = True

    def render(self, turns: Sequence[Turn]) -> str:
        messages: list[Mapping[str, Any]] = list(turns)
        if self._takes_parts:
            messages = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        try:
            return self._template.render(messages=messages)
        except Exception as error:  # a template can raise anything
            message = f"The model's chat template refuses the conversation. ({quoted(str(error))})"
            raise Fault(FaultKind.REJECTED, message) from None
