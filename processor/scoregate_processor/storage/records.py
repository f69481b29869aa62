"""Parses published records, and encodes their times and ids. No I/O."""

from datetime import UTC, datetime, timedelta
from hashlib import blake2b

from pydantic import ValidationError

from scoregate_schemas import Decision
from scoregate_schemas.codec import Record, decode_json, decode_python_json
from scoregate_schemas.errors import InputError
from scoregate_schemas.metadata import has_rounded_integer

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MAX_TIME = datetime(9999, 1, 1, tzinfo=UTC)  # a year below the overflow of `datetime`
_MICROSECOND = timedelta(microseconds=1)
_ID_HASHER = blake2b(digest_size=8)  # copying it is faster than creating one


def parse_record[RecordType: Record](model: type[RecordType], raw: bytes) -> RecordType:
    """Raise `InputError` for an invalid record, without quoting it."""
    try:
        # `model_validate` only wraps this call, and the sink makes it for every row.
        record: RecordType = model.__pydantic_validator__.validate_python(decode_json(raw))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "the record"
        raise InputError(
            f"not a valid {model.__name__}: {location}: {first_error['msg']}"
        ) from None
    return record


def parse_stored_decision(body: str) -> Decision:
    return parse_decision(body.encode())


def parse_decision(raw: bytes) -> Decision:
    """Like `parse_record`, but large integers in the metadata stay exact."""
    decision = parse_record(Decision, raw)
    if has_rounded_integer(decision.metadata):
        decision.metadata = decode_python_json(raw)["metadata"]
    return decision


def hash_id(identifier: str) -> int:
    """An index of these hashes has a third of the size of an index of ids, and is faster."""
    hasher = _ID_HASHER.copy()
    hasher.update(identifier.encode())
    return int.from_bytes(hasher.digest(), signed=True)


def convert_to_microseconds(time: datetime) -> int:
    return (time - EPOCH) // _MICROSECOND


def convert_from_microseconds(time_us: int) -> datetime:
    return EPOCH + time_us * _MICROSECOND
