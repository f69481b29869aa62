"""Converts Gemini's `Schema`, a subset of OpenAPI with upper-case types, to JSON Schema."""

from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.gemini.fields import get_field

_MAX_DEPTH = 64
_JSON_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COPIED_KEYS = ("required", "minimum", "maximum", "pattern")
# These are 64-bit integers, which Protocol Buffers write as strings.
_COUNT_KEYS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_MAX_COUNT_DIGITS = 19


def convert_to_json_schema(schema: Any, remaining_depth: int = _MAX_DEPTH) -> Any:
    """A value that is not an object, or is nested past `_MAX_DEPTH`, is returned unchanged."""
    if not isinstance(schema, dict) or not remaining_depth:
        return schema
    converted = _convert_constraints(schema) | _convert_subschemas(schema, remaining_depth - 1)
    if isinstance(reference := schema.get("ref") or schema.get("$ref"), str):
        converted["$ref"] = reference.replace("#/defs/", "#/$defs/", 1)
    if schema.get("nullable") is True and remaining_depth < _MAX_DEPTH:
        return {"anyOf": [converted, {"type": "null"}]}
    return converted


def _convert_constraints(schema: Body) -> Body:
    converted = {key: schema[key] for key in _COPIED_KEYS if schema.get(key) is not None}
    if (type_name := str(schema.get("type")).lower()) in _JSON_TYPES:
        converted["type"] = type_name
    for key in _COUNT_KEYS:
        digits = str(get_field(schema, key))
        if digits.isdecimal() and len(digits) <= _MAX_COUNT_DIGITS:
            converted[key] = int(digits)
    if isinstance(values := schema.get("enum"), list) and values:
        if type_name in ("integer", "number"):  # the values of an enum are strings for every type
            values = list(map(_parse_number, values))
        converted["enum"] = values
    return converted


def _convert_subschemas(schema: Body, remaining_depth: int) -> Body:
    converted: Body = {}
    for key in ("items", "additionalProperties"):
        if (subschema := get_field(schema, key)) is not None:
            converted[key] = convert_to_json_schema(subschema, remaining_depth)
    for key in ("properties", "$defs"):
        if isinstance(subschemas := schema.get(key) or schema.get(key.lstrip("$")), dict):
            converted[key] = {
                name: convert_to_json_schema(subschema, remaining_depth)
                for name, subschema in subschemas.items()
            }
    if isinstance(options := get_field(schema, "anyOf"), list) and options:
        converted["anyOf"] = [convert_to_json_schema(item, remaining_depth) for item in options]
    return converted


def _parse_number(value: Any) -> Any:
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return value
