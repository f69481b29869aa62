"""JSON encoding and decoding, and the base class of the Kafka records."""

import json
import re
from datetime import UTC, datetime
from functools import cache
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict

from scoregate_schemas.errors import InputError

Body = dict[str, Any]

# Group 1 is the text up to the next lone surrogate, and group 2 is that surrogate.
_SURROGATE_ESCAPES = re.compile(
    rb"((?:[^\\]++|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\(?!ud[89a-f][0-9a-f]{2}).?)*+)"
    rb"(\\ud[89a-f][0-9a-f]{2})?",
    re.IGNORECASE | re.DOTALL,
)
_ORJSON_INTEGERS = range(-(2**63), 2**64)
_MAX_INTEGER_CHARS = 20
# A parsed object or array takes up to 250 bytes, however short its text is.
MAX_CONTAINER_COUNT = 500_000
_NON_STRUCTURAL_BYTES = bytes(range(256)).translate(None, b'"[{')


class Record(BaseModel):
    """Readers ignore unknown fields, so that a later release can add fields."""

    model_config = ConfigDict(defer_build=True)

    def encode(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def build_fields(cls, **values: Any) -> Body:
        """Return the record as a dict for `encode_json`, with defaults for the omitted fields.

        It checks the field names but not the values, which makes it ten times as fast as the model.
        """
        defaults = _get_defaults(cls)
        fields = defaults | values
        if len(fields) > len(defaults):
            raise TypeError(f"{cls.__name__} has no fields {sorted(values.keys() - defaults)}")
        return fields


@cache
def _get_defaults(model: type[Record]) -> Body:
    """A required field's default is `PydanticUndefined`, which `encode_json` rejects."""
    fields = model.model_fields
    return {name: field.get_default(call_default_factory=True) for name, field in fields.items()}


def decode_json(data: bytes) -> Any:
    """Parse JSON. A lone surrogate, such as half of a truncated emoji, becomes U+FFFD."""
    if len(data) > MAX_CONTAINER_COUNT:
        _validate_container_count(data)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        repaired = _replace_surrogate_escapes(data)
    try:
        return orjson.loads(repaired)
    except orjson.JSONDecodeError as error:
        raise InputError(f"not JSON: {error.msg} at character {error.pos + 1}") from None


def decode_python_json(data: bytes) -> Any:
    """Parse JSON as Python's `json` module writes it. This is slower than `decode_json`.

    `NaN` and `Infinity` become null. An integer over 64 bits, which `decode_json` rounds to a
    float, becomes a string of its digits.
    """
    _validate_container_count(data)
    try:
        text = _replace_surrogate_escapes(data).decode()
        return json.loads(text, parse_constant=lambda _: None, parse_int=_parse_integer)
    except UnicodeDecodeError as error:
        raise InputError(f"not UTF-8 at byte {error.start + 1}; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON: {error.msg} at character {error.pos + 1}") from None
    except RecursionError:
        raise InputError("not JSON: it nests too deeply") from None


def encode_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z)


def encode_body(body: Body) -> bytes:
    """Encode a body from any parser, with the conversions of `decode_python_json`."""
    try:
        return encode_json(body)
    except orjson.JSONEncodeError:
        pass
    try:
        return encode_json(decode_python_json(json.dumps(body, default=_format_time).encode()))
    except TypeError, ValueError, RecursionError:
        raise InputError("the body nests too deeply, or has a value that is not JSON") from None


def replace_lone_surrogates(text: str) -> str:
    """Make the replacement of `decode_json` in text that another parser decoded."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def format_json_text(value: Any) -> str:
    """Return a string unchanged, None as an empty string, and any other value as JSON."""
    if value is None or isinstance(value, str):
        return replace_lone_surrogates(value or "")
    return replace_lone_surrogates(json.dumps(value, ensure_ascii=False))


def filter_objects(items: Any) -> list[Body]:
    """Return the JSON objects in `items`, or no objects if `items` is not a list."""
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def _validate_container_count(data: bytes) -> None:
    """Raise `InputError` if parsing would create too many objects and arrays."""
    if data.count(b"[") + data.count(b"{") <= MAX_CONTAINER_COUNT:
        return
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(None, _NON_STRUCTURAL_BYTES).replace(b'""', b"")
    # Each remaining string has a bracket after it, so `maxsplit` cannot change the result.
    parts = structure.split(b'"', 2 * MAX_CONTAINER_COUNT + 4)
    if sum(map(len, parts[::2])) > MAX_CONTAINER_COUNT:
        raise InputError(f"the JSON has more than {MAX_CONTAINER_COUNT:,} objects and arrays")


def _replace_surrogate_escapes(data: bytes) -> bytes:
    return _SURROGATE_ESCAPES.sub(lambda match: match[1] + rb"\ufffd" * bool(match[2]), data)


def _parse_integer(digits: str) -> int | str:
    if len(digits) <= _MAX_INTEGER_CHARS and (value := int(digits)) in _ORJSON_INTEGERS:
        return value
    return digits


def _format_time(value: Any) -> str:
    """Raise `TypeError` for any type but `datetime`, as `json.dumps` expects of `default`."""
    return datetime.isoformat(value)
