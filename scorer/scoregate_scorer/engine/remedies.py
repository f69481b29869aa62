"""Builds the result for a failed answer: a block, a retry, a fallback or a mask."""

from collections.abc import Sequence
from functools import partial

from scoregate_schemas.decision import FALLBACK, MASKED, Mask
from scoregate_schemas.details import Details
from scoregate_schemas.errors import MaskError
from scoregate_schemas.exchange import Exchange
from scoregate_schemas.masking.masker import ResponseMasker
from scoregate_schemas.providers.registry import find_response_adapter, read_exchange
from scoregate_scorer.answer import Answer
from scoregate_scorer.engine.evaluation import Evaluation, evaluate_answer
from scoregate_scorer.engine.masks import find_masks
from scoregate_scorer.engine.plan import Plan
from scoregate_scorer.engine.result import Result
from scoregate_scorer.errors import CheckError
from scoregate_scorer.policy.assertion import Remedy, select_strictest_remedy


def build_failed_result(
    plan: Plan,
    exchange: Exchange,
    remedy: Remedy,
    details: Details,
    evaluations: Sequence[Evaluation],
) -> Result:
    """`remedy` is the strictest of `evaluations`."""
    action, masks = plan.rules.failure_action, None
    if remedy == "mask" and not exchange.is_prefix:  # a gateway only holds a prefix back
        try:
            remedy, masks = _mask_choices(plan, exchange, [e for e in evaluations if e.remedy])
        except (MaskError, CheckError) as error:
            remedy, details["mask_error"] = "block", str(error)
    if remedy == "mask":
        # A gateway that does not know the action sends the fallback message.
        message = action.fallback_message
        return Result("fallback", MASKED, details, message, action="mask", masks=masks)
    if remedy == "fallback":
        return Result("fallback", FALLBACK, details, action.fallback_message)
    is_retried = remedy == "retry" and exchange.retry_number < action.max_retries
    reason_code = ",".join(details["failures"])
    return Result("block", reason_code, details, action="retry" if is_retried else None)


def remove_rationales(details: Details, evaluations: Sequence[Evaluation]) -> None:
    """A captured rationale could quote a value that the policy masks."""
    if any(step.assertion.on_fail == "mask" for e in evaluations for step in e.failed_steps):
        if (judge := details["judge"]) and "rationale" in judge:
            judge["rationale"] = None
        for entry in details["assertions"]:
            if "rationale" in entry["details"]:
                entry["details"]["rationale"] = None


def _mask_choices(
    plan: Plan, exchange: Exchange, evaluations: Sequence[Evaluation]
) -> tuple[Remedy, list[Mask]]:
    """A masked answer is delivered only if it passes the policy."""
    adapter = find_response_adapter(exchange.response)
    failures = [(e.answer.choice, step) for e in evaluations for step in e.failed_steps]
    masks = find_masks(exchange.response, adapter.response_schema, failures)
    masked_response = ResponseMasker(adapter, exchange.response, masks).masked_response
    choices = read_exchange(exchange.request, masked_response).choices
    if len(choices) != len(exchange.choices):
        raise MaskError("the masked response is unreadable")
    remedies: list[Remedy] = []
    is_parsable = partial(adapter.matches_requested_format, exchange.request)
    for answer, remote_results in [(e.answer, e.remote_results) for e in evaluations]:
        masked_answer = Answer(answer.context, choices[answer.choice_index], answer.choice_index)
        if not is_parsable(masked_answer.raw) and is_parsable(answer.raw):
            raise MaskError("the masked answer breaks the JSON Schema of the request")
        if plan.metrics:  # they judge what the model wrote
            masked_answer.analysis = answer.analysis
            masked_answer.grounding_analysis = answer.grounding_analysis
        evaluation = evaluate_answer(plan, masked_answer, remote_results)
        if evaluation.remedy in ("block", "mask"):
            raise MaskError(f"the masked answer fails {', '.join(evaluation.details['failures'])}")
        remedies.append(evaluation.remedy or "mask")
    return select_strictest_remedy(remedies), masks
