"""Checks a section's keys against its model, and suggests where an unknown key belongs."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from scoregate_scorer.assertions.base import Check, RemoteCheck
from scoregate_scorer.config_model import BlockScalar, PlainScalar
from scoregate_scorer.policy.assertion import Assertion, UnsupportedCheck, get_check_class
from scoregate_scorer.policy.finding import (
    Finding,
    KeyPath,
    build_error,
    build_warning,
    find_close_match,
)
from scoregate_scorer.policy.model import Pack, Rules

type ModelClass = type[BaseModel]

# Accepted, so that policies written for other engines load.
IGNORED_KEYS: dict[ModelClass, tuple[str, ...]] = {
    Rules: (
        "industry",
        "mock_scoring",
        "providers",
        "targets",
        "regression_monitoring",
        "max_retries",
    ),
}
_PACK_METADATA_KEYS = ("description", "author", "license", "tags")

_SECRET_KEYS = ("api_key", "apikey", "secret", "secret_key", "token", "password", "authorization")
_KEY_INSIDE_TEXT = re.compile(
    r"^ *(- type|min_[a-z_]+|thresholds?|assertions|failure_action|pass_policy):(?!\S)", re.M
)
_CURLY_QUOTED = re.compile(r"[\u2018\u201c-\u201e][^\u201c\u201d]*[\u2019\u201c\u201d]")
# The keys of these sections are words such as `name` and `model`, which could mean anything.
_SECTIONS_WITH_GENERIC_KEYS = ("assertions", "grader", "judge")


def get_fields(model: ModelClass) -> dict[str, FieldInfo]:
    return {info.alias or name: info for name, info in model.model_fields.items()}


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, PlainScalar) and value.typed_value is None)


def filter_known_keys(
    model: ModelClass, section: Any, path: KeyPath, findings: list[Finding]
) -> Any:
    """Return `section` without its unknown, ignored and empty keys. Values are validated later."""
    if not isinstance(section, dict) or model is UnsupportedCheck:
        return section
    valid_keys, filtered = get_fields(model), {}
    check = get_check_class(str(section.get("type"))) if model is Assertion else None
    if check and check.flat_option:
        valid_keys["value"] = get_fields(check).get(check.flat_option, FieldInfo())
    is_local_check = _is_local_check(check or model)
    for key, value in section.items():
        key_path = (*path, key)
        if key not in valid_keys:
            findings += _report_unknown_key(model, check, key_path, list(valid_keys))
        elif is_null(value) and (key == "config" or not valid_keys[key].is_required()):
            if value is None and not _is_section(valid_keys[key].annotation):
                findings.append(build_error(key_path, "has no value; give one, or remove the key"))
        elif check and key == "config":
            filtered[key] = filter_known_keys(check, value, key_path, findings)
        else:
            value = _trim_block_scalars(value) if is_local_check else value
            filtered[key] = _filter_nested_keys(
                valid_keys[key].annotation, value, key_path, findings
            )
            findings += _lint_text(value, key_path)
    return filtered


def _lint_text(value: Any, path: KeyPath) -> Iterator[Finding]:
    """Warn of a string that YAML probably reads differently from how it was meant."""
    if isinstance(value, PlainScalar) and is_null(value):
        yield build_warning(
            path, "is required, so null is read as text; if that is meant, quote it"
        )
    elif isinstance(value, str) and (key_match := _KEY_INSIDE_TEXT.search(value)):
        yield build_warning(
            path, f"the line with {key_match[1]} is part of this text; indent it less"
        )
    for text in value if isinstance(value, list) else [value]:
        if isinstance(text, str) and _CURLY_QUOTED.fullmatch(text):
            yield build_warning(path, "the curly quotes are part of the text; use straight quotes")
            return


def _is_local_check(model: ModelClass) -> bool:
    """Other options, such as a rubric, keep a final line break and so their fingerprint."""
    return issubclass(model, Check) and not issubclass(model, RemoteCheck)


def _trim_block_scalars(value: Any) -> Any:
    """Remove the final line break of `|` and `>`, which would keep a phrase from matching."""
    if isinstance(value, list):
        return [_trim_block_scalars(item) for item in value]
    return value.rstrip("\n") if isinstance(value, BlockScalar) else value


def _filter_nested_keys(annotation: Any, value: Any, path: KeyPath, findings: list[Finding]) -> Any:
    model = _find_model(annotation)
    if model is None:
        return value
    if get_origin(annotation) is list and isinstance(value, list):
        return [
            filter_known_keys(model, item, (*path, n), findings) for n, item in enumerate(value)
        ]
    if get_origin(annotation) is dict and isinstance(value, dict):
        return {
            key: {} if is_null(item) else filter_known_keys(model, item, (*path, key), findings)
            for key, item in value.items()
        }
    return (
        value if get_origin(annotation) is list else filter_known_keys(model, value, path, findings)
    )


def _walk_annotation(annotation: Any) -> Iterator[Any]:
    yield get_origin(annotation) or annotation
    for argument in get_args(annotation):
        yield from _walk_annotation(argument)


def _find_model(annotation: Any) -> ModelClass | None:
    classes = (member for member in _walk_annotation(annotation) if isinstance(member, type))
    return next((member for member in classes if issubclass(member, BaseModel)), None)


def _is_section(annotation: Any) -> bool:
    is_container = any(member in (list, dict, tuple) for member in _walk_annotation(annotation))
    return is_container or bool(_find_model(annotation))


@cache
def map_keys_to_sections() -> dict[str, str]:
    """Return the section that holds each key of the rules."""
    sections = dict.fromkeys(get_fields(Rules), "policy.quality-scorer")
    for name, info in get_fields(Rules).items():
        if (model := _find_model(info.annotation)) and name not in _SECTIONS_WITH_GENERIC_KEYS:
            sections = dict.fromkeys(get_fields(model), name) | sections
    return sections


def _report_unknown_key(
    model: ModelClass, check: ModelClass | None, path: KeyPath, valid_keys: list[str]
) -> list[Finding]:
    key = str(path[-1])
    if key in IGNORED_KEYS.get(model, ()):
        return [build_warning(path, "is accepted but does nothing; remove it")]
    if model is Pack and key in _PACK_METADATA_KEYS:
        return []
    if model is Pack:
        return [report_outside_key(path, valid_keys, "is ignored")]
    return [build_error(path, f"unknown key; {_suggest_fix(key, check, path, valid_keys)}")]


def _suggest_fix(key: str, check: ModelClass | None, path: KeyPath, valid_keys: list[str]) -> str:
    if key == "code" and "assertions" in path:
        return "policy text is never executed, so put the code in a module and name its function"
    if key.lower() in _SECRET_KEYS:
        return "keep secrets out of the policy, and name a variable: secret_key_ref: {env: NAME}"
    if check and key in get_fields(check):
        return "move it under config"
    if path[-2] == "config" and key in get_fields(Assertion):
        return "move it out of config, beside type"
    match = find_close_match(key, valid_keys)
    if key in map_keys_to_sections() and not (match and (key in match or match in key)):
        return f"move it directly under {map_keys_to_sections()[key]}"
    if match:
        return f"did you mean {match}?"
    if not valid_keys:
        return "this type has no options"
    return f"the keys here are {', '.join(valid_keys)}"


def report_outside_key(path: KeyPath, valid_keys: list[str], consequence: str) -> Finding:
    """A key outside the rules is a warning, or an error if it is a misplaced rule."""
    key = str(path[-1])
    if find_close_match(key, ["quality-scorer"], 0.85):
        return build_error(path, "is not read; the rules go under policy, in quality-scorer")
    if rule := find_close_match(key, map_keys_to_sections(), 0.9):
        return build_error(
            path, f"is outside the rules; move {rule} under {map_keys_to_sections()[rule]}"
        )
    match = find_close_match(key, valid_keys, 0.75)
    return build_warning(
        path, f"{consequence}; " + (f"did you mean {match}?" if match else "remove it")
    )
