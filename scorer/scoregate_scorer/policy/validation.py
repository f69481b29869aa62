"""Validates values, and rewrites pydantic's errors for someone who is editing YAML."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from scoregate_scorer.policy.assertion import Assertion, get_check_class
from scoregate_scorer.policy.finding import (
    RULES_PATH,
    Finding,
    KeyPath,
    build_error,
    find_close_match,
)
from scoregate_scorer.policy.model import Rules

# The type that replaces an assertion with errors, so that the others can still be linted.
INVALID_TYPE = "(invalid)"

_SECTION_MESSAGE = "must be a section of keys; check the indentation and the space after each colon"
_MESSAGES = {
    "missing": "is required; add it",
    "extra_forbidden": "unknown key; check its spelling and its level",
    "model_type": _SECTION_MESSAGE,
    "dict_type": _SECTION_MESSAGE,
    "list_type": "must be a list; start each item with '- ', or write [a, b]",
    "string_type": "must be text; put it in quotes",
    "bool_parsing": "must be true or false",
    "int_parsing": "must be a whole number, such as 20",
    "float_parsing": "must be a number, such as 0.75",
    "too_short": "is empty; give at least one item",
    "string_too_short": "is empty; give a value",
}


def validate_section[M: BaseModel](
    model: type[M], section: Any, path: KeyPath, findings: list[Finding]
) -> M | None:
    try:
        return model.model_validate(section)
    except ValidationError as exception:
        findings += (f.prepend_path(*path) for f in _convert_validation_errors(exception, section))
        return None


def validate_rules(block: dict[str, Any], findings: list[Finding]) -> Rules:
    """Return the rules without the sections that have errors, which are added to `findings`."""
    if isinstance(entries := block.get("assertions"), list):
        block = block | {
            "assertions": [_validate_assertion(*e, findings) for e in enumerate(entries)]
        }
    rule_findings: list[Finding] = []
    rules = validate_section(Rules, block, RULES_PATH, rule_findings)
    findings += rule_findings
    invalid_keys = {finding.path[2] for finding in rule_findings}
    return rules or Rules.model_validate({k: v for k, v in block.items() if k not in invalid_keys})


def _validate_assertion(index: int, entry: Any, findings: list[Finding]) -> Assertion:
    if assertion := validate_section(
        Assertion, entry, (*RULES_PATH, "assertions", index), findings
    ):
        return assertion
    name = (entry.get("name") or entry.get("type")) if isinstance(entry, dict) else None
    return Assertion.model_validate({"type": INVALID_TYPE, "name": str(name)[:200] or None})


def _convert_validation_errors(exception: ValidationError, section: Any) -> Iterator[Finding]:
    seen = set()
    for error in exception.errors(include_url=False):
        path = _find_source_path(error, section)
        if path not in seen:  # each member of a union reports an error
            seen.add(path)
            yield build_error(path, _format_message(error))


def _find_source_path(error: ErrorDetails, section: Any) -> KeyPath:
    """Return the path as the file has it: with a flat `value`, and without union members."""
    path = error["loc"]
    if path[:1] == ("config",) and "value" in section:
        flat = get_check_class(str(section.get("type"))).flat_option
        path = ("value", *path[2:]) if path[1:2] == (flat,) else path
    if error["type"] == "missing":
        return path
    for depth, key in enumerate(path):
        try:
            section = section[key]
        except LookupError, TypeError:
            return path[:depth]
    return path


def _format_message(error: ErrorDetails) -> str:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    if value is None:
        return "has no value; give one (in quotes, if it starts with #)"
    if context.get("le") == 1 or (kind == "float_parsing" and str(value).endswith("%")):
        percentage = re.fullmatch(r"(100|\d\d?(?:\.\d+)?) ?%?", str(value))
        example = f"for {percentage[1]}% write {float(percentage[1]) / 100:g}" if percentage else ""
        return f"must be a fraction from 0 to 1; {example or 'for 75% write 0.75'}"
    message = _MESSAGES.get(kind) or re.sub(
        r"^Value error, ", "", re.sub(r"^\w+ should", "must", error["msg"])
    )
    if kind == "literal_error":
        match = find_close_match(str(value), re.findall(r"'(.*?)'", context["expected"]))
        return f"{message}; did you mean {match}?" if match else message
    return message
