"""What the reader of each log format returns or raises."""

from enum import StrEnum
from typing import Any, NamedTuple

from scoregate_schemas.codec import Body


class LogEntry(NamedTuple):
    """One logged call, whose bodies and timestamp are not yet parsed or validated."""

    request: Any
    response: Any
    metadata: Body
    timestamp: Any = None
    event_id: str | None = None  # replaces the response's id
    api: str | None = None  # the request's API, if it may differ from the response's
    policy: str | None = None


class NoAnswerCause(StrEnum):
    FAILED_CALL = "the call failed"
    OTHER_ENDPOINT = "not a chat call"
    PENDING_RESPONSE = "the response was still pending"


class NoAnswerError(Exception):
    """The line is a valid record of a call that has no answer to score."""

    def __init__(self, cause: NoAnswerCause) -> None:
        super().__init__(cause)
        self.cause = cause
