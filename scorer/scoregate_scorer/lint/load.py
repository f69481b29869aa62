"""Builds a `Policy` from a file, from text or from data, and rejects one that has errors."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from scoregate_schemas.errors import InputError
from scoregate_scorer.lint.rules import lint_rules
from scoregate_scorer.policy.document import MAX_POLICY_BYTES, DocumentError, parse_document
from scoregate_scorer.policy.finding import RULES_PATH, Finding, build_warning
from scoregate_scorer.policy.keys import filter_known_keys, is_null
from scoregate_scorer.policy.layout import get_rules_section, lint_layout
from scoregate_scorer.policy.model import Pack, Policy, Rules
from scoregate_scorer.policy.validation import validate_rules, validate_section

type WarningCallback = Callable[[str], object]


class PolicyError(InputError):
    """The policy has errors. The message gives each with its file and line."""


class LintReport(NamedTuple):
    policy: Policy | None  # None if it has errors, other than unsupported types
    findings: list[Finding]  # by line


def load_policy(
    path: str | Path, *, allow_unsupported: bool = False, warn: WarningCallback | None = None
) -> Policy:
    """Raise `PolicyError` on any lint error. `allow_unsupported` exempts unsupported types."""
    return parse_policy(
        read_policy_file(path), str(path), allow_unsupported=allow_unsupported, warn=warn
    )


def parse_policy(
    content: bytes | str,
    name: str = "policy",
    *,
    allow_unsupported: bool = False,
    warn: WarningCallback | None = None,
) -> Policy:
    """Parse YAML or JSON, as `load_policy` does. `warn` gets each finding as one line."""
    policy, findings = lint_policy(content.encode() if isinstance(content, str) else content, name)
    errors = [f for f in findings if f.severity == "error"]
    if policy is None or (errors and not allow_unsupported):
        raise PolicyError("\n".join(["the policy is not valid", *map(str, errors)]))
    if warn:
        for finding in findings:
            warn(str(finding))
    return policy


def build_policy(document: Mapping[str, Any]) -> Policy:
    """Build a policy from data with the structure of a policy file. Raises `PolicyError`."""
    return parse_policy(json.dumps(document, indent=1))


def read_policy_file(path: str | Path) -> bytes:
    """Read at most one byte more than the size limit. Raises `PolicyError`."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_POLICY_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"cannot read the policy {path}: {error.strerror}") from None


def lint_policy(data: bytes, name: str) -> LintReport:
    """Never raises: every problem becomes a finding."""
    try:
        document = parse_document(data)
    except DocumentError as error:
        return LintReport(None, [replace(error.finding, file=name)])
    findings = [*document.findings, *lint_layout(document.data)]
    pack, rules = _parse_pack(document.data, findings), _parse_rules(document.data, findings)
    is_usable = all(f.severity == "warning" or f.is_unsupported_type for f in findings)
    located = (replace(f, file=name, line=f.line or document.find_line(f.path)) for f in findings)
    return LintReport(
        Policy(pack=pack, rules=rules) if is_usable and pack and rules else None,
        sorted(located, key=lambda finding: finding.line),
    )


def _parse_pack(file: Any, findings: list[Finding]) -> Pack | None:
    section = file.get("pack") if isinstance(file, dict) else None
    section = {} if is_null(section) else filter_known_keys(Pack, section, ("pack",), findings)
    pack = validate_section(Pack, section, ("pack",), findings)
    if pack and not pack.enabled:
        findings.append(
            build_warning(("pack", "enabled"), "allows every answer unscored; write true")
        )
    return pack


def _parse_rules(file: Any, findings: list[Finding]) -> Rules | None:
    block = filter_known_keys(Rules, get_rules_section(file), RULES_PATH, findings)
    if not isinstance(block, dict):
        return None if block is None else validate_section(Rules, block, RULES_PATH, findings)
    rules = validate_rules(block, findings)
    paths = [f.path for f in findings if f.severity == "error"]
    invalid_sections = {"", *(path[2] for path in paths if path[2:])} if paths else set()
    findings += lint_rules(rules, invalid_sections)
    return rules
