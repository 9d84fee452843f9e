"""The user's own Python function. Its answers are stored like any reply."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pipeline.calls.endpoints.base import Endpoint
from pipeline.calls.functions import UserFunction
from pipeline.calls.request import Transport
from pipeline.calls.transports.function import FunctionTransport


@dataclass(frozen=True, kw_only=True)
class FunctionEndpoint(Endpoint):
    function: UserFunction
    version: str  # a hash of its code, and the state of its files
    arguments: tuple[str, ...]  # the parameters that are filled from each row
    # Is told after each call, to store which files were opened. It has the store, so it stays behind on the driver.
    after_call: Callable[[], None] | None = field(default=None, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"after_call": None}

    @cached_property
    def identity(self) -> str:
        return self._identity(self.function.name, version=self.version)

    def connect(self) -> Transport:
        return FunctionTransport(self.function, self.arguments, self.params, self.after_call)
