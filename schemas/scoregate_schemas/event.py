"""A finished exchange with a model, which a worker is to decide."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import batched, islice
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field, ValidationError

from scoregate_schemas.codec import Body, Record, decode_json, decode_python_json, encode_body
from scoregate_schemas.decision import MAX_ID_CHARS, ReleasedChars, RetryNumber, RetryOf
from scoregate_schemas.errors import InputError
from scoregate_schemas.exchange import Exchange
from scoregate_schemas.metadata import (
    build_effective_metadata,
    has_rounded_integer,
    has_rounded_metadata,
    validate_metadata,
)
from scoregate_schemas.providers.redaction import redact_fields
from scoregate_schemas.providers.registry import (
    ADAPTERS,
    read_exchange,
    redact_request,
    redact_response,
)

MAX_EVENT_BYTES = 8 * 2**20
_MAX_TRUNCATED_ENTRY_COUNT = 256
_REDACTION_BATCH_EVENTS = 32
_API_NAMES = " or ".join(f"`{adapter.name}`" for adapter in ADAPTERS)

# Confluent Schema Registry's serializers write a zero byte and a four-byte schema id first.
_SCHEMA_REGISTRY_MAGIC = b"\0"
_SCHEMA_REGISTRY_HEADER_BYTES = 5
# PostgreSQL writes `12:00:00+00`, BigQuery `12:00:00 UTC`, and Snowflake `12:00:00 Z`.
_DATABASE_TIME = re.compile(r"(.{10}[T ][\d:.]{5,18}) ?(?:UTC|Z|([+-]\d\d)(?::?(\d\d))?)")

# Go and Java write an empty map, or an unset flag, as null.
OptionalBody = Annotated[
    Body,
    BeforeValidator(lambda body: {} if body is None else body, json_schema_input_type=Body | None),
]
OptionalFlag = Annotated[
    bool,
    BeforeValidator(
        lambda flag: False if flag is None else flag, json_schema_input_type=bool | None
    ),
]
Metadata = Annotated[OptionalBody, AfterValidator(validate_metadata)]


class Event(Record):
    """A provider's request and response bodies, with what Scoregate needs to route the decision."""

    schema_version: Literal[1] = 1
    event_id: str = Field(min_length=1, max_length=MAX_ID_CHARS)
    created_at: AwareDatetime | None = None
    decide_by: AwareDatetime | None = Field(None, description="When the caller stops waiting.")
    observed: OptionalFlag = Field(False, description="The caller got the answer without waiting.")
    unfinished: OptionalFlag = Field(
        False, description="The stream had not ended, so no check for a cut-off applies."
    )
    released_chars: ReleasedChars = None
    retry_number: RetryNumber = None
    retry_of: RetryOf = None
    policy: str | None = Field(
        None, max_length=MAX_ID_CHARS, description="The `pack.name` to score the event under."
    )
    metadata: Metadata = Field(default_factory=dict, description="Copied to the decision.")
    api: str | None = Field(
        None, description=f"{_API_NAMES}. Without it, the shape of the bodies decides."
    )
    request: OptionalBody = Field(default_factory=dict)
    response: Body

    @cached_property
    def exchange(self) -> Exchange:
        exchange = read_exchange(self.request, self.response, self.api)
        exchange.is_unfinished = self.unfinished
        exchange.retry_number = self.retry_number or 0
        return exchange

    @property
    def effective_metadata(self) -> Body:
        """The decision's metadata: `metadata`, and the request's own user ids and tags."""
        return build_effective_metadata(self.metadata, self.exchange)


class InvalidEventError(InputError):
    """The message names the cause without quoting the record.

    `partial_event` has the record's valid fields. It is None if `event_id` is not among them.
    """

    def __init__(self, cause: str, partial_event: Event | None = None) -> None:
        super().__init__(cause)
        self.partial_event = partial_event

    @property
    def event_id(self) -> str | None:
        return self.partial_event.event_id if self.partial_event else None


InvalidEvent = InvalidEventError  # the name that the package exports


def read_event(data: bytes) -> Event:
    """Parse a record's value or a line of a file. Raise `InvalidEventError`."""
    return validate_event_fields(_decode_fields(data))


def read_events(values: Iterable[bytes]) -> list[Event | InvalidEventError]:
    """Like `read_event` for each value, but an error is returned instead of raised."""
    events: list[Event | InvalidEventError] = []
    for value in values:
        try:
            events.append(read_event(value))
        except InvalidEventError as error:
            events.append(error)
    return events


def redact_events(values: Iterable[bytes]) -> Iterator[tuple[str, bytes] | InputError]:
    """Yield each event's id and its bytes without credentials and media, or its error.

    An event with nothing to remove keeps its bytes, and therefore its `decision_id`.
    """
    # Each stage runs for a whole batch before the next, which keeps it in the CPU's caches.
    for batch in batched(values, _REDACTION_BATCH_EVENTS, strict=False):
        events: list[tuple[str, Body] | InputError] = []
        for value in batch:
            try:
                fields = _decode_fields(value)
                events.append((validate_event_fields(fields).event_id, fields))
            except InputError as error:
                events.append(error)
        for value, event in zip(batch, events, strict=True):
            try:
                yield (
                    event
                    if isinstance(event, InputError)
                    else (event[0], _redact_event(value, event[1]))
                )
            except InputError as error:
                yield error


def remove_schema_registry_header(data: bytes) -> bytes:
    return data[_SCHEMA_REGISTRY_HEADER_BYTES:] if data.startswith(_SCHEMA_REGISTRY_MAGIC) else data


def _redact_event(data: bytes, fields: Body) -> bytes:
    """`fields` is the valid event that `data` encodes."""
    api, other_fields, bodies = fields.get("api"), fields.copy(), {}
    if fields.get("request") is not None:
        bodies["request"] = redact_request(other_fields.pop("request"), api)
    bodies["response"] = redact_response(other_fields.pop("response"), api)
    redacted = redact_fields(other_fields) | bodies
    return data if redacted == fields else encode_body(redacted)


def _decode_fields(data: bytes) -> Body:
    if len(data) > MAX_EVENT_BYTES:
        raise InvalidEventError(f"larger than the limit of {MAX_EVENT_BYTES // 2**20} MiB")
    return decode_event_fields(remove_schema_registry_header(data))


def decode_event_fields(data: bytes) -> Body:
    """Parse an event of any size, without validating it. Raise `InvalidEventError`."""
    try:
        fields = decode_json(data)
    except InputError:
        fields = None
    if not isinstance(fields, dict) or _has_rounded_id(fields):
        try:
            fields = decode_python_json(data)
            encode_body(fields)  # rejects the nesting that `decode_json` rejects
        except InputError as error:
            raise InvalidEventError(str(error)) from None
    if not isinstance(fields, dict):
        raise InvalidEventError("an event must be a JSON object")
    return fields


def validate_event_fields(fields: Body) -> Event:
    try:  # `model_validate` would add a fifth to the cost
        event: Event = Event.__pydantic_validator__.validate_python(fields)
        return event
    except ValidationError:
        fields = _convert_database_values(fields)
    try:
        return Event.model_validate(fields)
    except ValidationError as error:
        causes = {str(detail["loc"][0]): detail["msg"] for detail in error.errors()}
    cause = "; ".join(f"{name}: {message}" for name, message in causes.items())
    raise InvalidEventError(cause, _build_partial_event(fields, causes))


def _has_rounded_id(fields: Body) -> bool:
    if isinstance(fields.get("event_id"), float):
        return True
    if (metadata := fields.get("metadata")) and has_rounded_integer(metadata):
        return True
    return isinstance(request := fields.get("request"), dict) and has_rounded_metadata(request)


def _convert_database_values(fields: Body) -> Body:
    """Convert an integer `event_id`, and times in the formats that SQL databases export."""
    converted = dict(fields)
    if type(fields.get("event_id")) is int:
        converted["event_id"] = str(fields["event_id"])
    for name in ("created_at", "decide_by"):
        if isinstance(time := fields.get(name), str) and (match := _DATABASE_TIME.fullmatch(time)):
            converted[name] = f"{match[1]}{match[2] or '+00'}:{match[3] or '00'}"
    return converted


def _build_partial_event(fields: Body, causes: dict[str, str]) -> Event | None:
    if "event_id" in causes:
        return None
    valid_fields: Body = {name: value for name, value in fields.items() if name not in causes}
    if "metadata" in causes and isinstance(fields["metadata"], dict):
        valid_fields["metadata"] = _truncate_metadata(fields["metadata"])
    return Event.model_validate({"response": {}} | valid_fields)


def _truncate_metadata(metadata: Body) -> Body:
    """Keep the entries that fit the limits, so that an erasure still finds the decision."""
    kept: dict[str, Any] = {}
    for key, value in islice(metadata.items(), _MAX_TRUNCATED_ENTRY_COUNT):
        with suppress(ValueError):
            kept = validate_metadata(kept | {key: value})
    return kept
