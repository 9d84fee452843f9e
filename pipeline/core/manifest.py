"""The shape of `manifest.json`: all about a run that may differ when the same replies are analysed again."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

RUN_FORMAT = 2


class ColumnFacts(BaseModel):
    """What holds for all of a judge's labels on one corpus under one rubric."""

    can_give: tuple[str, ...]
    cost_per_row: float | None = None
    fitted: bool = False


class JudgeFacts(BaseModel):
    columns: dict[str, dict[str, ColumnFacts]] = {}  # by rubric and corpus
    sent: list[dict[str, Any]] = []  # the settings that went over the wire
    served: list[str] = []  # the models that the provider says answered
    calls: int = 0  # answered in this run
    prompt_tokens: int = 0
    reply_tokens: int = 0
    spent_usd: float | None = 0  # in this run; null where the price is unknown
    cost_usd: float | None = 0  # of all the replies in use, stored ones too
    problem: str | None = None  # why it stopped, or why its last call failed


class CorpusFacts(BaseModel):
    content_hash: str  # of the ids and the text, whatever the file's format and order
    source_file: str
    revision: str | None = None  # the commit of a data set on the Hugging Face Hub
    rubrics_seen: int | None = None  # by the store, on these human-labelled rows
    versions_tested: int | None = None  # of rubric and prompts that have met the test half, once `tune` has split it


class Manifest(BaseModel):
    format: int = RUN_FORMAT
    created: str
    seconds: float = 0
    versions: dict[str, str]
    config_folder: str
    store: str
    directory: str  # where the run was written
    corpora: dict[str, CorpusFacts]
    judges: dict[str, JudgeFacts]
    notices: list[str] = []
    files: dict[str, str] = {}  # SHA-256, by path in the run directory


NO_TEMPERATURE = "none"
TEMPERATURE_NOT_SENT = "not sent, so the provider's default"


@dataclass(frozen=True)
class JudgeDescription:
    model: str  # the model's name, or what the judge is in a few words
    size: str | None = None
    size_matters: bool = True  # whether the checklist asks for a size
    calls_per_item: int = 0
    items_per_call: int = 1
    temperature: object = NO_TEMPERATURE  # None where it is not known
    reply_token_limit: int | None = None
