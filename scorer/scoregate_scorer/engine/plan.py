"""A policy compiled for one industry: everything that can be computed before an answer arrives."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

from scoregate_schemas.metric_definitions import (
    AGGREGATE,
    BLEU,
    COMPLETENESS,
    QUALITY_METRICS,
    RELEVANCY,
    MetricDefinition,
)
from scoregate_scorer.assertions.base import Check
from scoregate_scorer.engine.step import Step, to_percentage
from scoregate_scorer.policy.assertion import Assertion, Remedy, select_strictest_remedy
from scoregate_scorer.policy.model import Rules, Thresholds
from scoregate_scorer.remote.settings import Grader

_shared_steps = WeakValueDictionary[tuple[int, str], Step]()


class EnabledMetric(NamedTuple):
    definition: MetricDefinition
    weight: float
    minimum: float | None


@dataclass(frozen=True, slots=True)
class Plan:
    rules: Rules
    is_profile: bool  # whether it is for one of the `industry_profiles`
    steps: tuple[Step, ...]  # in policy order
    deciding_steps: tuple[Step, ...]  # run on every choice
    reporting_steps: tuple[Step, ...]  # cannot change the outcome, so run on the reported choice
    non_gating_steps: tuple[Step, ...]
    metrics: tuple[EnabledMetric, ...]
    min_aggregate: float | None
    thresholds: dict[str, float]  # as the details show them
    weights: dict[str, float]
    strictest_remedy: Remedy
    bans_dotted_words: bool
    depends_on_context: bool  # whether a rule that can fail an answer compares it with the context

    @property
    def can_fail(self) -> bool:
        """Whether any rule can fail an answer."""
        has_gate = any(step.is_gating for step in self.steps)
        return has_gate or bool(self.thresholds) or self.rules.has_precondition


def compile_plans(rules: Rules) -> dict[str | None, Plan]:
    """Return a plan for each case-folded industry, and under None the plan for other requests."""
    assertions = (assertion for assertion in rules.assertions if assertion.enabled)
    steps = tuple(
        _compile_step(index, entry, rules.grader) for index, entry in enumerate(assertions)
    )
    plans: dict[str | None, Plan] = {None: _compile_plan(rules, steps, None)}
    for industry, profile in rules.industry_profiles.items():
        plans[industry.strip().casefold()] = _compile_plan(rules, steps, profile)
    return plans


def _compile_step(index: int, assertion: Assertion, grader: Grader | None) -> Step:
    """Tenants have many assertions in common, and one copy of each stays in the CPU's caches."""
    step = Step(index, assertion, grader)
    if step.is_remote or not isinstance(step.check, Check) or step.check.may_block:
        return step  # it has connections or child processes of its own
    return _shared_steps.setdefault((index, assertion.model_dump_json()), step)


def _compile_plan(rules: Rules, steps: tuple[Step, ...], profile: Thresholds | None) -> Plan:
    minimums: dict[str, float] = rules.thresholds.model_dump(exclude_none=True)
    if profile is not None:
        minimums |= profile.model_dump(exclude_none=True)
    min_aggregate = minimums.get(AGGREGATE.threshold_key)
    switches = rules.benchmarks.model_dump(exclude_none=True)
    enabled = [
        m for m in QUALITY_METRICS if switches.get(m.switch_key, m.threshold_key in minimums)
    ]
    if min_aggregate is not None and not enabled and not any(step.is_gating for step in steps):
        enabled = [m for m in (RELEVANCY, COMPLETENESS) if switches.get(m.switch_key, True)]
    weights = {metric.weight_key: getattr(rules.weights, metric.weight_key) for metric in enabled}
    source_names = {name for step in steps for name in step.dependencies}
    deciding_steps = tuple(
        step for step in steps if step.is_gating or step.dependencies or step.name in source_names
    )
    gating_metrics = [
        m for m in enabled if m.threshold_key in minimums or min_aggregate is not None
    ]
    return Plan(
        rules=rules,
        is_profile=profile is not None,
        steps=steps,
        deciding_steps=deciding_steps,
        reporting_steps=tuple(step for step in steps if step not in deciding_steps),
        non_gating_steps=tuple(step for step in steps if not step.is_gating),
        metrics=tuple(
            EnabledMetric(metric, weights[metric.weight_key], minimums.get(metric.threshold_key))
            for metric in enabled
        ),
        min_aggregate=min_aggregate,
        thresholds={key: to_percentage(minimum) for key, minimum in minimums.items()},
        weights=weights,
        bans_dotted_words=any(
            s.is_gating and s.assertion.is_ban and s.check.matches_dotted_words for s in steps
        ),
        depends_on_context=any(m.is_grounding or m is BLEU for m in gating_metrics)
        or any(step.check.reads_context for step in deciding_steps),
        strictest_remedy=select_strictest_remedy(
            [rules.failure_action.action, *filter(None, (s.assertion.on_fail for s in steps))]
        ),
    )
