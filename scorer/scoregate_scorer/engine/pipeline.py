"""Evaluates every choice of an exchange, and combines them into one result."""

from collections.abc import Mapping

from scoregate_schemas import Outcome
from scoregate_schemas.decision import OK, SENTENCE_END_REQUIRED, UNREADABLE_RESPONSE
from scoregate_schemas.details import Details, FailedCall
from scoregate_schemas.exchange import Choice
from scoregate_schemas.metric_definitions import PROVIDER_ERROR
from scoregate_scorer.answer import Answer
from scoregate_scorer.context import ExchangeContext
from scoregate_scorer.engine.evaluation import (
    Evaluation,
    build_empty_details,
    evaluate_answer,
    record_work_limit_error,
    run_reporting_steps,
)
from scoregate_scorer.engine.plan import Plan
from scoregate_scorer.engine.remedies import build_failed_result, remove_rationales
from scoregate_scorer.engine.remote_calls import RemoteCallResults
from scoregate_scorer.engine.result import Result
from scoregate_scorer.policy.assertion import select_strictest_remedy
from scoregate_scorer.work_limit import WorkLimitError, enforce_work_limit

MAX_LABEL_CHARS = 256  # of a model or industry name in a decision
_NO_REMOTE_RESULTS = RemoteCallResults()


def evaluate_exchange(
    plan: Plan,
    context: ExchangeContext,
    remote_results: Mapping[int, RemoteCallResults],
    lowest_metrics: bool = False,
) -> Result:
    """The caller receives every choice, so the first with the strictest remedy decides.

    With `lowest_metrics`, every choice is evaluated even after a failure, and the details hold
    the failures of all choices and the lowest value of each metric.
    """
    if not (choices := context.exchange.choices):
        return build_unscored_result(plan, "block", UNREADABLE_RESPONSE)
    if context.exchange.provider_error:
        return build_unscored_result(plan, "block", PROVIDER_ERROR)
    evaluations = _evaluate_choices(plan, context, choices, remote_results, lowest_metrics)
    reported = evaluations[0]
    if remedies := [evaluation.remedy for evaluation in evaluations if evaluation.remedy]:
        remedy = select_strictest_remedy(remedies)
        if not lowest_metrics:
            reported = next(e for e in evaluations if e.remedy == remedy)
        result = build_failed_result(plan, context.exchange, remedy, reported.details, evaluations)
    elif context.exchange.is_prefix and plan.bans_dotted_words:
        result = Result("allow", SENTENCE_END_REQUIRED, reported.details)
    else:
        result = Result("allow", OK, reported.details)
    details = reported.details
    if plan.non_gating_steps and not context.exchange.is_prefix:
        run_reporting_steps(plan, reported.answer, reported.remote_results, details)
    if remedies and remote_results:
        remove_rationales(details, evaluations)
    _add_request_details(plan, context, remote_results, details)
    result.degraded = "failed_calls" in details
    return result


def build_unscored_result(plan: Plan, outcome: Outcome, reason_code: str) -> Result:
    """Return the result for an exchange to which the rules were not applied."""
    details = build_empty_details(plan)
    if outcome == "block":
        details["failures"].append(reason_code)
    return Result(outcome, reason_code, details)


def _evaluate_choices(
    plan: Plan,
    context: ExchangeContext,
    choices: list[Choice],
    remote_results: Mapping[int, RemoteCallResults],
    lowest_metrics: bool,
) -> list[Evaluation]:
    """Return the evaluations of the first choice and of those that fail. The others are freed."""
    results = remote_results.get(0, _NO_REMOTE_RESULTS)
    evaluations = [first := evaluate_answer(plan, Answer(context, choices[0]), results)]
    for index in range(1, len(choices)):
        if evaluations[-1].remedy == plan.strictest_remedy and not lowest_metrics:
            break
        try:
            enforce_work_limit()
        except WorkLimitError as error:
            record_work_limit_error(first.details, error, is_failure=plan.can_fail)
            if plan.can_fail:
                first.remedy = plan.strictest_remedy
            break
        results = remote_results.get(index, _NO_REMOTE_RESULTS)
        evaluation = evaluate_answer(plan, Answer(context, choices[index], index), results)
        if lowest_metrics:
            _merge_lowest_metrics(first.details, evaluation.details)
        if evaluation.remedy:
            evaluations.append(evaluation)
        del evaluation
    return evaluations


def _add_request_details(
    plan: Plan,
    context: ExchangeContext,
    remote_results: Mapping[int, RemoteCallResults],
    details: Details,
) -> None:
    if remote_results and (failed_calls := _list_failed_calls(remote_results)):
        details["failed_calls"] = failed_calls
    has_profiles = plan.rules.industry_profiles
    if has_profiles and not plan.is_profile and (industry := context.exchange.industry):
        details["unknown_industry"] = industry[:MAX_LABEL_CHARS]


def _list_failed_calls(remote_results: Mapping[int, RemoteCallResults]) -> list[FailedCall]:
    """Sort the calls of all choices, because they finish in no fixed order."""
    calls = [call for results in remote_results.values() for call in results.failed_calls]
    return sorted(calls, key=lambda call: (call["choice_index"], call["call"], call["error"]))


def _merge_lowest_metrics(details: Details, other: Details) -> None:
    details["failures"] += [name for name in other["failures"] if name not in details["failures"]]
    for name, score in other["metrics"].items():
        scores = (value for value in (score, details["metrics"][name]) if value is not None)
        details["metrics"][name] = min(scores, default=None)
