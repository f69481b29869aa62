"""Evaluates one answer: its length, its quality metrics, and then its assertions."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from scoregate_schemas.details import Details
from scoregate_schemas.metric_definitions import (
    AGGREGATE,
    AGGREGATE_COMPONENTS,
    MIN_OUTPUT_CHARS,
    MIN_SENTENCES,
    NLI_ENTAILMENT,
    NO_CONTEXT,
    QUALITY_METRICS,
    WORK_LIMIT_EXCEEDED,
)
from scoregate_scorer.answer import Answer, AssertionOutcome
from scoregate_scorer.engine.plan import EnabledMetric, Plan
from scoregate_scorer.engine.remote_calls import RemoteCallResults
from scoregate_scorer.engine.step import TOLERANCE, Step, to_percentage
from scoregate_scorer.engine.verdict import (
    Gates,
    apply_verdict,
    compute_weighted_mean,
    select_remedy,
)
from scoregate_scorer.errors import RemoteError
from scoregate_scorer.policy.assertion import Remedy
from scoregate_scorer.work_limit import OptionalWorkLimit, WorkLimitError, enforce_work_limit

_UNSCORED_METRICS: dict[str, float | None] = dict.fromkeys(
    [*(metric.name for metric in QUALITY_METRICS), *AGGREGATE_COMPONENTS, AGGREGATE.name]
)
_PASSED = AssertionOutcome(1.0, passed=True)
_FAILED = AssertionOutcome(0.0, passed=False)


@dataclass(slots=True)
class Evaluation:
    answer: Answer
    remote_results: RemoteCallResults
    details: Details
    failed_steps: Sequence[Step]  # those whose names are among the `failures`
    remedy: Remedy | None  # None if the answer passes


def build_empty_details(plan: Plan) -> Details:
    """Return the keys that all details have, with the values that apply before any scoring."""
    return {
        "output_chars": 0,
        "sentence_count": 0,
        "has_context": False,
        "choice_index": 0,
        "tool_turn": False,
        "unscored": [],
        "nli_external": False,
        "metrics": _UNSCORED_METRICS.copy(),
        "thresholds": plan.thresholds.copy(),
        "weights": plan.weights.copy(),
        "assertions": [],
        "failures": [],
        "pass_policy_result": {
            "strategy": plan.rules.pass_policy.strategy,
            "passed": True,
            "audit_failures": [],
        },
        "judge": None,
    }


def evaluate_answer(plan: Plan, answer: Answer, remote_results: RemoteCallResults) -> Evaluation:
    """Run all that can change the outcome. The answer passes if `failures` is empty."""
    details = build_empty_details(plan)
    details["output_chars"] = 0 if answer.is_blank else len(answer.raw)
    try:
        details["sentence_count"] = answer.text.sentence_count
    except WorkLimitError as error:
        record_work_limit_error(details, error, is_failure=plan.rules.min_sentences > 0)
    details["has_context"] = answer.has_context
    details["choice_index"] = answer.choice_index
    details["tool_turn"] = answer.choice.is_tool_turn
    details["judge"] = remote_results.judge
    if answer.context.is_partly_unreadable:
        details["unreadable_context"] = True
    if answer.thinking_chars:
        details["thinking_chars"] = answer.thinking_chars
    metrics_mean = None
    if not answer.choice.is_tool_turn:
        _apply_preconditions(plan, details)
    if plan.metrics:
        metrics_mean = _score_metrics(plan, answer, remote_results, details)
    gates = _run_deciding_steps(plan, answer, remote_results, details)
    failed_steps = apply_verdict(plan, metrics_mean, gates, details)
    if remote_results.scores and details["failures"]:
        _mark_outage(plan, metrics_mean, gates, remote_results, details)
    failures = details["failures"]
    remedy = select_remedy(plan, failures, failed_steps) if failures else None
    return Evaluation(answer, remote_results, details, failed_steps, remedy)


def run_reporting_steps(
    plan: Plan,
    answer: Answer,
    remote_results: RemoteCallResults,
    details: Details,
) -> None:
    """Add the remaining assertions. They run last, so they cannot use up the others' work limit."""
    entries = details["assertions"]
    for step in plan.reporting_steps:
        _, entry = step.run(answer, remote_results.scores)
        entries.insert(step.index, entry)
    details["pass_policy_result"]["audit_failures"] = [
        step.name for step in plan.non_gating_steps if entries[step.index]["passed"] is False
    ]


def record_work_limit_error(details: Details, error: WorkLimitError, *, is_failure: bool) -> None:
    """`is_failure` says that a rule that could have failed the answer was not applied."""
    details["work_limit_error"] = str(error)
    if is_failure and WORK_LIMIT_EXCEEDED not in details["failures"]:
        details["failures"].append(WORK_LIMIT_EXCEEDED)


def _apply_preconditions(plan: Plan, details: Details) -> None:
    rules = plan.rules
    if details["output_chars"] < rules.min_output_chars:
        details["failures"].append(MIN_OUTPUT_CHARS.reason_code)
    if details["sentence_count"] < rules.min_sentences:
        details["failures"].append(MIN_SENTENCES.reason_code)
    if rules.reading.require_context and not details["has_context"]:
        details["failures"].append(NO_CONTEXT)


def _score_metrics(
    plan: Plan,
    answer: Answer,
    remote_results: RemoteCallResults,
    details: Details,
) -> float | None:
    """Add the quality metrics to `details`, and return their weighted mean."""
    scores_and_weights = []
    has_grounding_score = False
    if (predictions := remote_results.nli_predictions) is not None:
        answer.analysis.predictions = predictions
    for metric, weight, minimum in _select_metrics(plan, answer):
        is_external = metric is NLI_ENTAILMENT and predictions is None
        score = remote_results.nli_score if is_external else None
        is_required = minimum is not None or plan.min_aggregate is not None
        try:
            if score is None:
                with nullcontext() if is_required else OptionalWorkLimit():
                    enforce_work_limit()
                    analysis = answer.grounding_analysis if metric.is_grounding else answer.analysis
                    score = getattr(analysis, metric.name)
        except WorkLimitError as error:
            record_work_limit_error(details, error, is_failure=is_required)
        if score is None:
            if minimum is not None:
                details["unscored"].append(metric.name)
            continue
        has_grounding_score |= metric.is_grounding
        scores_and_weights.append((score, weight))
        answer.metric_scores[metric.name] = score
        details["metrics"][metric.name] = to_percentage(score)
        if minimum is not None and score < minimum - TOLERANCE:
            details["failures"].append(metric.reason_code)
    if has_grounding_score:
        _add_failed_claims(answer, details)
    details["nli_external"] = remote_results.nli_score is not None
    if remote_results.nli_error:
        details["nli_error"] = remote_results.nli_error
    return compute_weighted_mean(scores_and_weights)


def _select_metrics(plan: Plan, answer: Answer) -> Sequence[EnabledMetric]:
    """Text beside a tool call is no final answer, but it reaches the user and can be wrong."""
    if not answer.choice.is_tool_turn:
        return plan.metrics
    return [] if answer.is_blank else [m for m in plan.metrics if m.definition.is_grounding]


def _add_failed_claims(answer: Answer, details: Details) -> None:
    with suppress(WorkLimitError), OptionalWorkLimit():  # the claims only explain a score
        enforce_work_limit()
        claims = answer.list_failed_claims()
        details["unsupported_spans"] = [[claim["start"], claim["end"]] for claim in claims]
        if claims:
            details["failed_claims"] = claims


def _run_deciding_steps(
    plan: Plan,
    answer: Answer,
    remote_results: RemoteCallResults,
    details: Details,
) -> Gates:
    gates = {}
    for step in plan.deciding_steps:
        score, entry = step.run(answer, remote_results.scores)
        details["assertions"].append(entry)
        if score is None:
            continue
        is_passed = bool(entry["passed"])
        outcome = _PASSED if is_passed else _FAILED  # reused, as most scores are 0 or 1
        if score != outcome.score:
            outcome = AssertionOutcome(score, is_passed)
        answer.assertion_outcomes[step.name] = outcome
        if step.is_gating:
            gates[step] = outcome
    return gates


def _mark_outage(
    plan: Plan,
    metrics_mean: float | None,
    gates: Gates,
    remote_results: RemoteCallResults,
    details: Details,
) -> None:
    """Set `outage` if the verdict would hold had every failed remote call passed."""
    affected_steps: list[Step] = []
    for step in plan.deciding_steps:
        has_affected_source = any(source.name in step.dependencies for source in affected_steps)
        if has_affected_source or isinstance(remote_results.scores.get(step.index), RemoteError):
            affected_steps.append(step)
    best_case_gates = {s: _PASSED if s in affected_steps else gate for s, gate in gates.items()}
    best_case_details = build_empty_details(plan)
    apply_verdict(plan, metrics_mean, best_case_gates, best_case_details)
    if not best_case_details["failures"]:
        verdict_failures = {AGGREGATE.reason_code, *(step.name for step in gates)}
        details["outage"] = verdict_failures.issuperset(details["failures"])
