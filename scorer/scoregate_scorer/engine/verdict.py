"""Applies the aggregate threshold and the pass policy to an answer's scores. Pure."""

from collections.abc import Iterable, Mapping, Sequence

from scoregate_schemas.details import Details
from scoregate_schemas.metric_definitions import AGGREGATE
from scoregate_scorer.answer import AssertionOutcome
from scoregate_scorer.engine.plan import Plan
from scoregate_scorer.engine.step import TOLERANCE, Step, to_percentage
from scoregate_scorer.policy.assertion import Remedy, select_strictest_remedy
from scoregate_scorer.policy.model import PassPolicy

# The gating assertions that were not skipped, in policy order.
type Gates = Mapping[Step, AssertionOutcome]


def apply_verdict(
    plan: Plan, metrics_mean: float | None, gates: Gates, details: Details
) -> list[Step]:
    """Add the aggregates and the failures to `details`. Return the steps among the failures."""
    metrics = details["metrics"]
    gates_mean = compute_weighted_mean([(gate.score, step.weight) for step, gate in gates.items()])
    aggregate = metrics_mean
    if metrics_mean is not None:
        metrics["base_aggregate"] = to_percentage(metrics_mean)
    if gates_mean is not None:
        metrics["assertions_aggregate"] = to_percentage(gates_mean)
        aggregate = gates_mean if metrics_mean is None else (metrics_mean + gates_mean) / 2
    if aggregate is not None:
        metrics["aggregate"] = to_percentage(aggregate)
        if plan.min_aggregate is not None and aggregate < plan.min_aggregate - TOLERANCE:
            details["failures"].append(AGGREGATE.reason_code)
    elif plan.min_aggregate is not None and not details["tool_turn"]:
        details["unscored"].append(AGGREGATE.name)
    if failed_steps := _list_pass_policy_failures(plan.rules.pass_policy, gates, gates_mean):
        details["failures"] += [step.name for step in failed_steps]
        details["pass_policy_result"]["passed"] = False
    return failed_steps


def select_remedy(plan: Plan, failures: Sequence[str], failed_steps: Sequence[Step]) -> Remedy:
    """`failures` has the names of `failed_steps`, and the reason codes of any other failures."""
    default = plan.rules.failure_action.action
    remedies = [step.assertion.on_fail or default for step in failed_steps]
    other_failure_count = len(failures) - len(failed_steps)
    if "mask" in remedies and AGGREGATE.reason_code in failures:
        other_failure_count -= 1  # a mask raises the aggregate, which is then checked again
    return select_strictest_remedy([*remedies, default] if other_failure_count else remedies)


def compute_weighted_mean(scores_and_weights: Iterable[tuple[float, float]]) -> float | None:
    """Return None if the weights add up to 0."""
    weighted_sum = total_weight = 0.0
    for score, weight in scores_and_weights:
        weighted_sum += score * weight
        total_weight += weight
    return weighted_sum / total_weight if total_weight else None


def _list_pass_policy_failures(policy: PassPolicy, gates: Gates, mean: float | None) -> list[Step]:
    """Return the assertions that fail `policy`, or none if it holds."""
    failed = [step for step, gate in gates.items() if not gate.passed]
    if policy.strategy == "all":
        return failed
    if policy.strategy == "quorum":
        return failed if failed and 1 - len(failed) / len(gates) < policy.quorum - TOLERANCE else []
    if mean is None or mean >= policy.threshold - TOLERANCE:
        return []
    return failed or [step for step, gate in gates.items() if gate.score < policy.threshold]
