"""The policy file's JSON Schema, for editors. Lint is stricter, and accepts more shorthands."""

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import CoreSchema, core_schema

from scoregate_schemas.codec import Body
from scoregate_scorer.assertions.base import BaseCheck
from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.assertions.types.tools import ExpectedToolCall
from scoregate_scorer.policy.finding import POLICY_KIND
from scoregate_scorer.policy.keys import IGNORED_KEYS, ModelClass
from scoregate_scorer.policy.model import Pack, Rules

_SECTION_TYPES = ["object", "null"]  # a section may be empty


class _EditorSchemaGenerator(GenerateJsonSchema):
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        """An editor takes `value: 1.10` for a number, where the loader keeps the text."""
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        """A list that has such a validator lets one item stand alone."""
        generated = super().function_before_schema(schema)
        return {"anyOf": [generated, generated["items"]]} if "items" in generated else generated

    def field_title_should_be_set(self, schema: CoreSchema) -> bool:
        return False


def build_policy_schema() -> Body:
    checks = list(dict.fromkeys(CHECK_CLASSES.values()))
    models: list[ModelClass] = [Pack, Rules, *checks]
    refs, generated = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/definitions/{model}",
        schema_generator=_EditorSchemaGenerator,
    )
    names = {model: ref["$ref"].rpartition("/")[2] for (model, _), ref in refs.items()}
    definitions = generated["$defs"]
    definitions["Pack"]["additionalProperties"] = True
    for model, keys in IGNORED_KEYS.items():
        ignored = {"description": "Accepted, but does nothing."}
        definitions[model.__name__]["properties"] |= dict.fromkeys(keys, ignored)
    assertion = definitions["Assertion"]
    assertion["required"] = ["type"]
    assertion["properties"] |= {
        "type": {"enum": _list_type_names(*checks)},
        "config": {},
        "value": {},
    }
    assertion["allOf"] = [
        _build_options_schema(check, definitions.pop(names[check])) for check in checks
    ]
    del definitions[BaseCheck.__name__]
    for key in ("assertions", "industry_profiles"):
        optional = definitions["Rules"]["properties"][key]
        optional["type"] = [optional["type"], "null"]
    for name, section in definitions.items():
        if "required" not in section and name != "Rules":
            section["type"] = _SECTION_TYPES
    definitions[ExpectedToolCall.__name__]["type"] = ["object", "string"]  # a tool's name alone
    return _build_file_schema() | {"definitions": definitions}


def _build_file_schema() -> Body:
    chain = {"type": ["array", "null"], "contains": {"const": POLICY_KIND}}
    policy = {POLICY_KIND: {"$ref": "#/definitions/Rules"}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Scoregate policy",
        "type": "object",
        "required": ["policy"],
        "properties": {
            "pack": {"$ref": "#/definitions/Pack"},
            "policies": {"type": _SECTION_TYPES, "properties": {"chain": chain}},
            "policy": {"type": "object", "required": [POLICY_KIND], "properties": policy},
        },
    }


def _list_type_names(*checks: type[BaseCheck]) -> list[str]:
    return [
        prefix + name for check in checks for name in check.type_names for prefix in ("", "not-")
    ]


def _build_options_schema(check: type[BaseCheck], config: Body) -> Body:
    """Return the schema of one type's `config`. A flat `value` may replace one option."""
    required = config.pop("required", [])
    others = [name for name in required if name != check.flat_option]
    value = config["properties"].get(check.flat_option, False)
    then = {"properties": {"config": config | {"type": _SECTION_TYPES}, "value": value}}
    if required:
        then |= {
            "if": {"required": ["value"]},
            "then": _require_options(others),
            "else": _require_options(required),
        }
    return {"if": {"properties": {"type": {"enum": _list_type_names(check)}}}, "then": then}


def _require_options(options: list[str]) -> Body:
    config = {"type": "object", "required": options}
    return {"required": ["config"], "properties": {"config": config}} if options else {}
