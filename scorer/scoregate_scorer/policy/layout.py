"""Lint for the sections around the rules: `pack`, `policies` and `policy`."""

from collections.abc import Iterator
from types import NoneType
from typing import Any

from scoregate_scorer.policy.finding import (
    POLICY_KIND,
    RULES_PATH,
    Finding,
    build_error,
    build_warning,
)
from scoregate_scorer.policy.keys import is_null, report_outside_key

_SECTIONS = ["pack", "policies", "policy"]


def get_rules_section(file: Any) -> Any:
    """Return the `quality-scorer` section, or None."""
    for key in RULES_PATH:
        file = file.get(key) if isinstance(file, dict) else None
    return None if is_null(file) else file


def lint_layout(file: Any) -> Iterator[Finding]:
    sections = file if isinstance(file, dict) else {}
    kinds = sections["policy"] if isinstance(sections.get("policy"), dict) else {}
    for key in sections:
        if key not in _SECTIONS and not key.startswith("x-"):
            yield report_outside_key((key,), _SECTIONS, "this section is ignored")
    for key in kinds:
        if key != POLICY_KIND:
            yield report_outside_key(
                ("policy", key), [], f"only {POLICY_KIND} runs here, so this is ignored"
            )
    if POLICY_KIND not in kinds:
        yield build_error(
            RULES_PATH, "is missing, so nothing would be scored; add it with the rules"
        )
    elif _is_blank(get_rules_section(file)):
        yield build_error(
            RULES_PATH, "is empty; indent the rules under it, or write {} to allow everything"
        )
    if not is_null(sections.get("policies")):
        yield from _lint_chain(sections["policies"])


def _is_blank(rules: Any) -> bool:
    """Whether there are no rules, or only keys without values, as in a half-written file."""
    return rules is None or (isinstance(rules, dict) and {*map(type, rules.values())} == {NoneType})


def _lint_chain(policies: Any) -> Iterator[Finding]:
    if not isinstance(policies, dict):
        yield build_error(
            ("policies",), f"must be a section; write chain: [{POLICY_KIND}] under it"
        )
        return
    for key in policies:
        if key != "chain":
            yield report_outside_key(("policies", key), ["chain"], "is ignored")
    chain, path = policies.get("chain"), ("policies", "chain")
    if is_null(chain):
        return
    if not isinstance(chain, list) or POLICY_KIND not in chain:
        yield build_error(
            path, f"must be a list that names {POLICY_KIND}, or nothing would be scored"
        )
        return
    for index, kind in enumerate(chain):
        if kind != POLICY_KIND:
            yield build_warning(
                (*path, index), f"only {POLICY_KIND} runs here, so this is ignored; remove it"
            )
