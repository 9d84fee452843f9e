"""Calling the user's function on a row."""

import asyncio
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

from pipeline.calls.completion import ending_of
from pipeline.calls.functions import UserFunction
from pipeline.calls.request import Fault, FaultKind, Reply, Request
from pipeline.core.spelling import as_text
from pipeline.core.text import quoted

WHOLE_ROW = "item"


class FunctionTransport:
    """A request holds the row as JSON. Each of `arguments` gets the field or the column of its name."""

    def __init__(
        self,
        function: UserFunction,
        arguments: Sequence[str],
        params: dict[str, Any],
        after_call: Callable[[], None] | None,
    ) -> None:
        self._function, self._use = function.loaded
        self._after_call = after_call
        self._arguments = arguments
        self._params = params
        self._sent = json.dumps(params, sort_keys=True)

    async def send(self, request: Request) -> Reply:
        fields = json.loads(request.messages[0]["content"])
        item = fields["row"] | fields
        offered = {WHOLE_ROW: item} | item
        arguments = {name: offered.get(name) for name in self._arguments}
        try:
            with self._use.watching():
                result = await asyncio.to_thread(self._function, **(arguments | self._params))
                if inspect.isawaitable(result):
                    result = await result
        except Exception as error:
            message = f"Its function raised {type(error).__name__}: {quoted(str(error))}. Mend it."
            raise Fault(FaultKind.REJECTED, message) from None
        finally:
            if self._after_call:
                self._after_call()
        text = as_text(result)
        return Reply(text, ending_of(None, text), sent=self._sent)

    async def close(self) -> None:
        pass
