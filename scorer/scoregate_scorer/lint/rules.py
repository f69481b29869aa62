"""Finds rules that are well formed, but cannot fail, cannot pass or cannot run."""

from collections.abc import Callable, Collection, Iterator

from scoregate_schemas.metric_definitions import BLEU, QUALITY_METRICS
from scoregate_scorer.engine.plan import compile_plans
from scoregate_scorer.lint.assertion_rules import lint_assertions
from scoregate_scorer.lint.remote_rules import lint_grading, lint_judge, lint_secrets
from scoregate_scorer.policy.finding import (
    RULES_PATH,
    Finding,
    KeyPath,
    build_error,
    build_warning,
    redact_name,
)
from scoregate_scorer.policy.model import Rules, Thresholds

type Findings = Iterator[Finding]


def lint_rules(rules: Rules, invalid_sections: Collection[str | int]) -> Findings:
    """Run each linter unless it reads one of `invalid_sections`, where it would mislead."""
    for linter, sections in _LINTERS.items():
        if not any(section in invalid_sections for section in sections):
            yield from (finding.prepend_path(*RULES_PATH) for finding in linter(rules))


def _list_threshold_sections(rules: Rules) -> Iterator[tuple[KeyPath, Thresholds]]:
    yield ("thresholds",), rules.thresholds
    for industry, profile in rules.industry_profiles.items():
        yield ("industry_profiles", industry), profile


def _lint_thresholds(rules: Rules) -> Findings:
    switches = rules.benchmarks.model_dump()
    disabled = {
        m.threshold_key: m.switch_key for m in QUALITY_METRICS if switches[m.switch_key] is False
    }
    for path, thresholds in _list_threshold_sections(rules):
        for key, minimum in thresholds.model_dump(exclude_none=True).items():
            # A profile's 0 is the way to lift a threshold for one industry.
            if minimum == 0 and not getattr(rules.thresholds, key):
                yield build_warning((*path, key), "cannot fail at 0; raise it")
            elif key in disabled:
                fix = f"benchmarks.{disabled[key]} is false; remove one of the two"
                yield build_warning((*path, key), f"cannot fail while {fix}")


def _lint_profiles(rules: Rules) -> Findings:
    seen: dict[str, str] = {}
    for industry, profile in rules.industry_profiles.items():
        path = ("industry_profiles", industry)
        if (first := seen.setdefault(industry.strip().casefold(), industry)) != industry:
            yield build_error(path, f"is the same industry as {redact_name(first)}; merge the two")
        if not profile.model_dump(exclude_none=True):
            yield build_warning(path, "overrides nothing; give it a min_* key")


def _lint_aggregate(rules: Rules) -> Findings:
    plans = compile_plans(rules).values()
    has_weighted_assertion = any(entry.is_gating and entry.weight for entry in rules.assertions)
    if not has_weighted_assertion and any(
        p.min_aggregate and not any(p.weights.values()) for p in plans
    ):
        fix = "give a benchmark or a gating assertion a weight above 0"
        yield build_warning(
            ("thresholds", "min_aggregate"), f"cannot fail with nothing to weigh; {fix}"
        )
    enabled_keys = {name for plan in plans for name in plan.weights}
    for metric in QUALITY_METRICS:
        if metric.weight_key in rules.weights.model_fields_set - enabled_keys:
            fix = f"set benchmarks.{metric.switch_key}: true, or remove the weight"
            yield build_warning(("weights", metric.weight_key), f"its benchmark is off; {fix}")
    if rules.bleu_reference and BLEU.weight_key not in enabled_keys:
        yield build_warning(
            ("bleu_reference",), "is not used; set thresholds.min_bleu, or remove it"
        )


def _lint_pass_policy(rules: Rules) -> Findings:
    policy, gating = rules.pass_policy, [entry for entry in rules.assertions if entry.is_gating]
    for strategy, key in (("quorum", "quorum"), ("weighted_average", "threshold")):
        value, path = getattr(policy, key), ("pass_policy", key)
        if policy.strategy == strategy and value == 0:
            yield build_warning(path, "cannot fail at 0; raise it")
        elif policy.strategy != strategy and value != type(policy).model_fields[key].default:
            yield build_warning(path, f"is not used; set strategy: {strategy}, or remove it")
    if policy.strategy != "all" and not gating:
        fix = "add one with mode: enforce and severity: critical"
        yield build_warning(("pass_policy",), f"has no gating assertion to judge; {fix}")
    elif policy.strategy == "weighted_average" and not any(entry.weight for entry in gating):
        yield build_warning(("pass_policy",), "cannot fail while every weight is 0; raise one")


def _lint_failure_action(rules: Rules) -> Findings:
    action = rules.failure_action
    remedies = {action.action, *(entry.on_fail for entry in rules.assertions)}
    # Under `mask`, a gateway of an earlier release sends the message.
    if not remedies & {"fallback", "mask"} and "fallback_message" in action.model_fields_set:
        fix = "set action: fallback, or remove the message"
        yield build_warning(("failure_action", "fallback_message"), f"is never sent; {fix}")
    if "retry" not in remedies and "max_retries" in action.model_fields_set:
        fix = "set action: retry, or remove it"
        yield build_warning(("failure_action", "max_retries"), f"does nothing; {fix}")


def _lint_policy_can_fail(rules: Rules) -> Findings:
    if rules.mode == "stream_through":
        yield build_warning(
            ("mode",), "allows every answer unscored; write buffer to apply the rules"
        )
    elif not any(plan.can_fail for plan in compile_plans(rules).values()):
        yield build_warning((), "no rule can fail an answer; add a minimum or a gating assertion")


# Each linter, with the sections that it reads.
_LINTERS: dict[Callable[[Rules], Findings], Collection[str]] = {
    lint_assertions: (),
    lint_grading: ("grader",),
    lint_judge: ("judge",),
    lint_secrets: (),
    _lint_thresholds: (),
    _lint_profiles: ("industry_profiles",),
    _lint_aggregate: ("thresholds", "benchmarks", "weights", "industry_profiles", "assertions"),
    _lint_pass_policy: ("pass_policy", "assertions"),
    _lint_failure_action: ("failure_action", "assertions"),
    _lint_policy_can_fail: ("",),  # any error may have removed a rule
}
