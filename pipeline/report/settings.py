"""The block of the config that says what the report holds."""

from pydantic import Field

from pipeline.core.settings import Settings


class Report(Settings):
    include_text: bool = Field(
        True, description="`false` keeps the text of rows, replies and providers' errors out of every report."
    )
