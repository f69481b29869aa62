"""What the caller received, when the gateway could not act on a decision."""

from typing import Literal

from pydantic import AwareDatetime, Field

from scoregate_schemas.codec import Record
from scoregate_schemas.decision import ReleasedChars


class Receipt(Record):
    """Written only when what the caller got differs from what the decision says."""

    schema_version: Literal[1] = 1
    event_id: str
    at: AwareDatetime
    delivered: Literal["answer", "nothing"]
    released_chars: ReleasedChars = None
    cause: str = Field(description="For example timeout or disconnect.")
