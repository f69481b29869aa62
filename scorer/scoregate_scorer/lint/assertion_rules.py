"""Lint for the list of assertions. Warnings about one type's options are in its class."""

from collections.abc import Iterator
from dataclasses import replace

from scoregate_scorer.assertions.base import BaseCheck, MaskableCheck
from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.assertions.types.phrases import Contains, ContainsAll, PhraseCheck
from scoregate_scorer.policy.assertion import Assertion, UnsupportedCheck
from scoregate_scorer.policy.finding import (
    Finding,
    build_error,
    build_warning,
    find_close_match,
    redact_name,
)
from scoregate_scorer.policy.model import Rules
from scoregate_scorer.policy.validation import INVALID_TYPE

type AssertionsByName = dict[str, list[Assertion]]


def lint_assertions(rules: Rules) -> Iterator[Finding]:
    earlier: AssertionsByName = {}
    for index, entry in enumerate(rules.assertions):
        if not isinstance(entry.config, UnsupportedCheck):
            yield from (
                f.prepend_path("assertions", index) for f in _lint_entry(entry, earlier, rules)
            )
        elif entry.type != INVALID_TYPE:
            yield _report_unsupported_type(entry).prepend_path("assertions", index)
        if entry.enabled:
            earlier.setdefault(entry.label, []).append(entry)
    if rules.pass_policy.strategy == "all":
        yield from _lint_opposites(rules)


def _report_unsupported_type(entry: Assertion) -> Finding:
    match = find_close_match(entry.type.removeprefix("not-"), CHECK_CLASSES, 0.7)
    fix = f"did you mean {'not-' * entry.is_negated}{match}?" if match else "see docs/assertions.md"
    finding = build_error(("type",), f"unsupported assertion type {redact_name(entry.type)}; {fix}")
    return replace(finding, is_unsupported_type=True)


def _lint_entry(entry: Assertion, earlier: AssertionsByName, rules: Rules) -> Iterator[Finding]:
    if not entry.enabled:
        return
    yield from (
        build_warning((), message) for message in entry.config.list_warnings(entry.settings)
    )
    yield from _lint_sources(entry, earlier)
    # A weighted average and the aggregate read the score, whatever the assertion's own threshold.
    is_averaged = rules.pass_policy.strategy == "weighted_average" or rules.thresholds.min_aggregate
    if entry.effective_threshold == 0 and (
        entry.is_negated or not (is_averaged and entry.is_gating)
    ):
        yield build_warning(
            ("threshold",), f"cannot {'pass' if entry.is_negated else 'fail'} at 0; raise it"
        )
    if entry.label in earlier and (
        entry.name or (entry.is_gating and earlier[entry.label][0].is_gating)
    ):
        fix = "so decisions cannot tell them apart; give each its own name"
        yield build_warning(
            ("name",), f"an earlier assertion is also called {redact_name(entry.label)}, {fix}"
        )
    if entry.name and ("," in entry.name or entry.name == "ok" or entry.name[:8] == "quality."):
        fix = "avoid commas, ok and the prefix quality."
        yield build_warning(("name",), f"would be misread in a reason code; {fix}")
    if entry.include and not entry.config.reads_text:
        yield build_warning(("include",), f"{entry.type} does not read the text; remove it")
    if message := _describe_unusable_remedy(entry, rules):
        yield build_warning(("on_fail",), message)


def _describe_unusable_remedy(entry: Assertion, rules: Rules) -> str | None:
    if entry.on_fail and not entry.is_gating:
        return "applies only with mode: enforce and severity: critical; remove it"
    if entry.on_fail != "mask":
        return None
    if not (entry.is_negated and isinstance(entry.config, MaskableCheck)):
        return f"blocks, because {entry.type} finds no span to mask; mask a not- search instead"
    if (strategy := rules.pass_policy.strategy) != "all":
        return f"masks nothing in an answer that passes by {strategy}; use strategy: all"
    return None


def _lint_sources(entry: Assertion, earlier: AssertionsByName) -> Iterator[Finding]:
    for name in entry.config.list_dependencies():
        if name not in earlier:
            match = find_close_match(name, earlier, 0.8)
            fix = f"did you mean {redact_name(match)}?" if match else "define and enable it above"
            yield build_error(
                (), f"no earlier, enabled assertion is called {redact_name(name)}; {fix}"
            )
        elif len(earlier[name]) > 1:
            yield build_error(
                (), f"several assertions are called {redact_name(name)}; rename all but one"
            )


def _lint_opposites(rules: Rules) -> Iterator[Finding]:
    gating = [
        (n, e) for n, e in enumerate(rules.assertions) if e.is_gating and e.effective_threshold
    ]
    required = {case: _join_required_phrases(gating, case) for case in (False, True)}
    seen: dict[tuple[object, ...], Assertion] = {}
    for index, entry in gating:
        check, path = entry.config, ("assertions", index)
        if isinstance(check, UnsupportedCheck):
            continue
        options = check.model_dump_json(exclude_defaults=True)
        identity = (
            entry.type.removeprefix("not-"),
            options,
            entry.effective_threshold,
            entry.when,
            str(entry.include),
        )
        if (first := seen.setdefault(identity, entry)).is_negated != entry.is_negated:
            message = (
                f"is the opposite of {redact_name(first.label)}, so no answer can pass; remove one"
            )
            yield build_warning(path, message)
        elif (
            entry.is_negated
            and entry.when != "tool_turn"
            and _is_required_phrase_banned(check, required)
        ):
            yield build_warning(
                path, "bans a phrase that is required, so no answer can pass; remove one"
            )


def _join_required_phrases(gating: list[tuple[int, Assertion]], ignores_case: bool) -> str:
    """Join the phrases that every answer must contain, as a search of that kind would see them."""
    return "\n\n".join(
        phrase
        for _, entry in gating
        if isinstance(check := entry.config, Contains | ContainsAll)
        and not (
            entry.is_negated
            or entry.include
            or entry.when == "tool_turn"
            or entry.effective_threshold < 1
        )
        and (ignores_case or not check.ignores_case)
        for phrase in check.phrases
    )


def _is_required_phrase_banned(check: BaseCheck, required: dict[bool, str]) -> bool:
    if not isinstance(check, PhraseCheck) or isinstance(check, ContainsAll) or check.whole_word:
        return False
    return check.has_any_phrase(required[check.ignores_case])
