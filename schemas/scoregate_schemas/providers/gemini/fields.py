"""Reads fields in each form that Gemini accepts: camelCase or snake_case, an object or a list."""

from functools import cache
from typing import Any

from pydantic.alias_generators import to_snake

from scoregate_schemas.codec import Body, filter_objects

_convert_to_snake_case = cache(to_snake)


def list_spellings(*keys: str) -> frozenset[str]:
    """Return `keys`, which are in camelCase, together with their snake_case forms."""
    return frozenset({*keys, *map(to_snake, keys)})


def get_field(fields: Any, key: str) -> Any:
    """Return the value of `key` in either spelling, or None if `fields` is not an object."""
    if not isinstance(fields, dict):
        return None
    value = fields.get(key)
    return fields.get(_convert_to_snake_case(key)) if value is None else value


def pop_field(fields: Body, key: str) -> Any:
    """Like `get_field`, but remove both spellings."""
    value = get_field(fields, key)
    fields.pop(key, None)
    fields.pop(_convert_to_snake_case(key), None)
    return value


def list_objects(value: Any) -> list[Body]:
    """Return the objects of a repeated field, which may be one object in place of a list."""
    return [value] if isinstance(value, dict) else filter_objects(value)


def list_parts(content: Any) -> list[Body]:
    """Return the parts of `content`. The SDK also takes a string as a content or as a part."""
    parts = content.get("parts") if isinstance(content, dict) else content
    return [
        part if isinstance(part, dict) else {"text": part}
        for part in (parts if isinstance(parts, list) else [parts])
        if isinstance(part, (dict, str))
    ]


def list_contents(request: Body) -> list[Body]:
    contents = request.get("contents")
    return [
        content if isinstance(content, dict) else {"parts": content}
        for content in (contents if isinstance(contents, list) else [contents])
        if isinstance(content, (dict, str))
    ]
