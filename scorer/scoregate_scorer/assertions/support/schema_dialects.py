"""Compiles JSON Schemas in the dialects that model providers accept."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from scoregate_schemas.codec import Body

if TYPE_CHECKING:
    from jsonschema_rs import Validator

# Any other keyword holds data, such as the value of `const`, which must not be rewritten.
_SCHEMA_KEYWORDS = frozenset(
    [
        "items",
        "prefixItems",
        "additionalItems",
        "unevaluatedItems",
        "contains",
        "additionalProperties",
        "unevaluatedProperties",
        "propertyNames",
        "allOf",
        "anyOf",
        "oneOf",
        "not",
        "if",
        "then",
        "else",
    ]
)
_SCHEMA_MAP_KEYWORDS = frozenset(
    ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"]
)
_NULL_REJECTING_KEYWORDS = ("type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf", "not")
_COUNT_KEYWORDS = frozenset(
    ["minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"]
)


def compile_schema(schema: Any) -> Validator:
    """Raise `ValueError` with a message that quotes the schema, if the schema is invalid."""
    import jsonschema_rs

    standard_schema = _convert_openapi_keywords(schema)

    def build_validator(factory: Callable[..., Validator]) -> Validator:
        return factory(standard_schema, validate_formats=True, retriever=_reject_reference)

    try:
        return build_validator(jsonschema_rs.validator_for)
    except ValueError, jsonschema_rs.ReferencingError:
        # Schemas for older drafts, with a list as `items`, seldom declare their `$schema`.
        for factory in (jsonschema_rs.Draft7Validator, jsonschema_rs.Draft4Validator):
            with suppress(ValueError, jsonschema_rs.ReferencingError):
                return build_validator(factory)
        raise


def _reject_reference(uri: str) -> Any:
    raise ValueError("a $ref may only point inside the schema")


def _convert_openapi_keywords(schema: Any) -> Any:
    """Rewrite OpenAPI's `nullable`, and Gemini's upper-case types and quoted counts."""
    if isinstance(schema, list):
        return list(map(_convert_openapi_keywords, schema))
    if not isinstance(schema, dict):
        return schema
    converted = {keyword: _convert_value(keyword, value) for keyword, value in schema.items()}
    return _allow_null(converted) if converted.get("nullable") is True else converted


def _convert_value(keyword: str, value: Any) -> Any:
    match value:
        case _ if keyword in _SCHEMA_KEYWORDS:
            return _convert_openapi_keywords(value)
        case dict() if keyword in _SCHEMA_MAP_KEYWORDS:
            return {name: _convert_openapi_keywords(schema) for name, schema in value.items()}
        case str() if keyword == "type":
            return value.lower()
        case list() if keyword == "type":
            return [_convert_value(keyword, name) for name in value]
        case str() if keyword in _COUNT_KEYWORDS and value.isdecimal():
            return int(value)
    return value


def _allow_null(schema: Body) -> Body:
    """The other keywords stay where they are, so that a `$ref` to one still resolves."""
    non_null = {key: schema.pop(key) for key in _NULL_REJECTING_KEYWORDS if key in schema}
    return schema | {"anyOf": [{"type": "null"}, non_null]}
