"""Validates JSON against a schema in bounded time, with results that never quote the value."""

from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property, lru_cache
from math import inf
from typing import TYPE_CHECKING, Any

import orjson
from pydantic import Field, field_validator

from scoregate_schemas.codec import Body
from scoregate_scorer.assertions.base import AssertionSettings, Check
from scoregate_scorer.assertions.support.delegation import delegate_call
from scoregate_scorer.assertions.support.json_parsing import parse_json
from scoregate_scorer.assertions.support.schema_cost import estimate_schema_cost
from scoregate_scorer.assertions.support.schema_dialects import compile_schema
from scoregate_scorer.config_model import Json
from scoregate_scorer.errors import CheckError

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_COMMON_KEYWORDS = ("type", "required", "properties", "additionalProperties", "items", "enum")
_MAX_INLINE_SCHEMA_BYTES = 32_000
_MAX_INLINE_SCHEMA_COST = 5000
_MAX_INLINE_WORK = 10_000_000  # the schema's cost times the length of the value's text
_MAX_CPU_SECONDS = 0.8
_MAX_EXPLAINED_DEPTH = 8
_MAX_EXPLAINED_ITEMS = 10_000


class SchemaValidator:
    """Validates in this process if the work is known to be small, and in a child otherwise."""

    def __init__(self, schema_json: bytes) -> None:
        self._schema_json = schema_json
        self._cost = inf
        if len(schema_json) <= _MAX_INLINE_SCHEMA_BYTES:
            with suppress(RecursionError):  # a long chain of references
                self._cost = estimate_schema_cost(orjson.loads(schema_json))

    def find_violation(self, value: Any, value_json: str, *, explain: bool) -> Body | None:
        """Return None if `value` is valid. With `explain`, name the rule that it violates."""
        cost = self._cost
        if cost <= _MAX_INLINE_SCHEMA_COST and cost * len(value_json) <= _MAX_INLINE_WORK:
            return self.validate_inline(value, explain)
        arguments = self._schema_json, value_json, explain
        return delegate_call("schema validation", _MAX_CPU_SECONDS, _validate_in_child, *arguments)

    def validate_inline(self, value: Any, explain: bool) -> Body | None:
        if self._validator.is_valid(value):
            return None
        from jsonschema_rs import ValidationError

        try:
            if explain and _is_small_value(value):
                self._validator.validate(value)
        except ValidationError as error:  # a path into the value would quote the answer
            return {"problem": "schema", "schema_path": "/" + "/".join(map(str, error.schema_path))}
        return {"problem": "schema"}

    @cached_property
    def _validator(self) -> Validator:
        try:
            return compile_schema(orjson.loads(self._schema_json))
        except Exception:  # the schemas of a policy were compiled when it was loaded
            raise CheckError("the request's tool schema is not a valid JSON Schema") from None


_get_cached_validator = lru_cache(maxsize=256)(SchemaValidator)


def get_validator(schema_json: bytes) -> SchemaValidator:
    """Requests offer the same tools repeatedly, so the validators of small schemas are cached."""
    if len(schema_json) > _MAX_INLINE_SCHEMA_BYTES:
        return SchemaValidator(schema_json)
    return _get_cached_validator(schema_json)


def _validate_in_child(schema_json: bytes, value_json: str, explain: bool) -> Body | None:
    """The validator is not cached, because its size has no bound."""
    return SchemaValidator(schema_json).validate_inline(parse_json(value_json), explain)


def _is_small_value(value: Any) -> bool:
    """Under a recursive `anyOf`, explaining a failure takes time exponential in the depth."""
    level = [value]
    for _ in range(_MAX_EXPLAINED_DEPTH):
        containers = [
            node.values() if isinstance(node, dict) else node
            for node in level
            if isinstance(node, dict | list)
        ]
        if sum(map(len, containers)) > _MAX_EXPLAINED_ITEMS:
            return False
        level = [item for container in containers for item in container]
    return not level


class SchemaCheck(Check):
    """The base of checks that have a `schema` option."""

    reads_json = True

    # pydantic models have an attribute called `schema`.
    json_schema: Json = Field(None, alias="schema", description="A JSON Schema, written inline.")

    @field_validator("json_schema")
    @classmethod
    def _validate_schema(cls, schema: Any) -> Any:
        if isinstance(schema, str) and schema.lstrip().startswith("{"):
            schema = orjson.loads(schema)
        if schema is None:
            return None
        if not isinstance(schema, dict | bool):
            raise ValueError("must be a JSON Schema, written inline as a mapping")
        try:
            compile_schema(schema)
        except Exception as error:  # the library's errors share no base class
            raise ValueError(f"is not a valid JSON Schema: {str(error).splitlines()[0]}") from None
        return schema

    @cached_property
    def validator(self) -> SchemaValidator | None:
        return None if self.json_schema is None else get_validator(orjson.dumps(self.json_schema))

    def list_warnings(self, settings: AssertionSettings) -> list[str]:
        """JSON Schema silently ignores an unknown keyword."""
        keys = list(self.json_schema) if isinstance(self.json_schema, dict) else []
        if "schema" in keys or "parameters" in keys:
            return ["schema wraps the real schema, so it checks nothing: give the inner one"]
        return [
            f"schema has {key!r}, which checks nothing: write {keyword!r}"
            for key in keys
            for keyword in get_close_matches(key, _COMMON_KEYWORDS, 1, 0.88)
            if keyword != key
        ]
