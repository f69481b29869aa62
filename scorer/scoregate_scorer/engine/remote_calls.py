"""Makes all remote calls for an exchange concurrently, before its answers are evaluated."""

import os
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from traceback import clear_frames
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from scoregate_schemas.codec import Body
from scoregate_schemas.details import FailedCall, JudgeDetails
from scoregate_schemas.metric_definitions import NLI_ENTAILMENT
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import RemoteCheck, Score
from scoregate_scorer.context import ExchangeContext
from scoregate_scorer.engine.plan import Plan
from scoregate_scorer.engine.step import Step, to_percentage
from scoregate_scorer.errors import CheckError, NotApplicableError, RemoteError
from scoregate_scorer.remote.client import RemoteClient
from scoregate_scorer.remote.errors import CallError, InvalidResponseError
from scoregate_scorer.remote.prompt import Prompt, build_exchange_sections
from scoregate_scorer.remote.response_parsing import parse_fraction
from scoregate_scorer.remote.settings import Endpoint, Judge
from scoregate_scorer.work_limit import CumulativeWorkLimit

if TYPE_CHECKING:
    from scoregate_scorer.quality_metrics.grounding.entailment import Prediction

NLI_ENDPOINT_VARIABLE = "VERDICTAN_NLI_ENDPOINT"
NLI_TOKEN_VARIABLE = "VERDICTAN_NLI_TOKEN"
NLI_TIMEOUT_MS = 5000

# Every call holds its own copy of the context, so this bounds an event's memory and CPU time.
MAX_EVENT_CALL_CHARS = 16_000_000
_CALL_OVERHEAD_CHARS = 16_000
_MAX_CALL_WORK_SECONDS = 0.5


@dataclass(slots=True)
class RemoteCallResults:
    """The results of one answer's remote calls."""

    scores: dict[int, Score | Exception] = field(default_factory=dict)  # by `Step.index`
    nli_score: float | None = None
    nli_predictions: list[Prediction] | None = None  # only `scoregate nli` sends these
    nli_error: str | None = None
    judge: JudgeDetails | None = None
    failed_calls: list[FailedCall] = field(default_factory=list)


class _Call(NamedTuple):
    answer: Answer
    is_paid: bool
    run: Callable[[Answer, RemoteClient, RemoteCallResults], Coroutine[Any, Any, None]]


class RemoteCaller:
    """`concurrency` limits the calls in flight to each endpoint."""

    def __init__(self, plans: Mapping[str | None, Plan], concurrency: int | None = None) -> None:
        if concurrency is not None and concurrency < 1:
            raise ValueError(f"concurrency must be at least 1, got {concurrency}")
        rules = plans[None].rules
        judge = rules.judge
        self._grader = rules.grader
        self._checks = {
            step: step.check
            for step in plans[None].steps
            if step.is_remote and isinstance(step.check, RemoteCheck)
        }
        self._judge = judge if judge and judge.enabled and judge.sampling_rate else None
        self._nli_endpoint = _read_nli_endpoint() if any(map(_has_nli, plans.values())) else None
        self._reference_vectors: dict[str, list[float]] = {}
        self.has_calls = bool(self._checks or self._judge or self._nli_endpoint)
        if self.has_calls:  # importing aiohttp at the first call would use up its deadline
            from scoregate_scorer.remote.http import HttpClient

            self._http = HttpClient(concurrency)

    def list_missing_secrets(self) -> list[str]:
        """Return the environment variables that the policy's calls need and that are not set."""
        grader_endpoint = self._grader.chat_endpoint if self._grader else None
        endpoints = [check.endpoint or grader_endpoint for check in self._checks.values()]
        endpoints.append(self._judge.chat_endpoint if self._judge else None)
        return sorted(
            {e.secret_variable for e in endpoints if e and e.secret_variable and not e.api_key}
        )

    def can_decide(self, plan: Plan) -> bool:
        """Whether a call can change an outcome. A prefix makes no calls, so it must then wait."""
        has_nli_call = self._nli_endpoint is not None and _has_nli(plan)
        return has_nli_call or any(step.is_remote for step in plan.deciding_steps)

    def count_paid_calls(self, plan: Plan, context: ExchangeContext, key: str | None) -> int:
        """Return the grader, embedding and judge calls of `fetch_results`, without retries."""
        return sum(call.is_paid for call in self._list_calls(plan, context, key))

    async def fetch_results(
        self, plan: Plan, context: ExchangeContext, deadline: float | None, key: str | None
    ) -> dict[int, RemoteCallResults]:
        """Return the results by choice index, before `deadline`. A failed call does not raise."""
        import asyncio  # slow to import, and local policies never need it

        results: defaultdict[int, RemoteCallResults] = defaultdict(RemoteCallResults)
        work_limit = CumulativeWorkLimit(_MAX_CALL_WORK_SECONDS)
        client = RemoteClient(
            self._http, self._grader, self._reference_vectors, deadline, work_limit
        )
        async with asyncio.TaskGroup() as group:
            for answer, _, run in self._list_calls(plan, context, key):
                group.create_task(run(answer, client, results[answer.choice_index]))
        return results

    async def close(self) -> None:
        """Close the running loop's connections. A later call opens new ones."""
        if self.has_calls:
            await self._http.close()

    def _list_calls(self, plan: Plan, context: ExchangeContext, key: str | None) -> Iterator[_Call]:
        """Stop at `MAX_EVENT_CALL_CHARS`. An assertion whose call is omitted becomes an error."""
        context_chars = len(context.joined_documents)
        context_chars += sum(len(message.text) for message in context.exchange.messages)
        total_chars = 0
        answers = [Answer(context, choice, i) for i, choice in enumerate(context.exchange.choices)]
        for call in self._prioritize_calls(plan, answers, key):
            if total_chars >= MAX_EVENT_CALL_CHARS:
                return
            total_chars += _CALL_OVERHEAD_CHARS + context_chars + len(call.answer.raw)
            yield call

    def _prioritize_calls(
        self, plan: Plan, answers: list[Answer], key: str | None
    ) -> Iterator[_Call]:
        """Yield the calls that can change the outcome first."""
        for answer in answers:
            yield from self._list_assertion_calls(plan.deciding_steps, answer)
            if self._nli_endpoint and answer.has_context and not answer.is_blank and _has_nli(plan):
                yield _Call(answer, False, partial(_call_nli, self._nli_endpoint))
        for answer in answers:
            yield from self._list_assertion_calls(plan.reporting_steps, answer)
            if self._judge and _should_judge(self._judge, answer, key):
                yield _Call(answer, True, partial(_call_judge, self._judge))

    def _list_assertion_calls(self, steps: tuple[Step, ...], answer: Answer) -> Iterator[_Call]:
        for step in steps:
            if check := self._checks.get(step):
                try:
                    selected = step.select_input(answer)
                except NotApplicableError:
                    continue
                yield _Call(selected, check.endpoint is None, partial(_call_check, step, check))


async def _call_check(
    step: Step, check: RemoteCheck, answer: Answer, client: RemoteClient, results: RemoteCallResults
) -> None:
    settings = step.assertion.settings
    try:
        client = replace(client, threshold=settings.threshold)
        results.scores[step.index] = await check.fetch_score(answer, client, settings)
    except Exception as error:  # `Step.run` converts it to a result
        clear_frames(error.__traceback__)  # their variables hold the prompt
        results.scores[step.index] = error
        if isinstance(error, RemoteError):
            results.failed_calls.append(_describe_failure("assertion", answer, error))


async def _call_judge(
    judge: Judge, answer: Answer, client: RemoteClient, results: RemoteCallResults
) -> None:
    prompt = Prompt(judge.rubric, build_exchange_sections(answer), judge.prompt_template)
    client = replace(client, threshold=min(judge.threshold, judge.warn_threshold))
    details: JudgeDetails
    try:
        score, grade_details = await client.grade_prompt(prompt, judge)
    except CheckError as error:
        details = {"error": str(error)}
        results.failed_calls.append(_describe_failure("judge", answer, error))
    else:
        details = {"score": to_percentage(score), "verdict": "pass"}
        details["rationale"] = grade_details["rationale"]
        if score < judge.threshold:
            details["verdict"] = "warn" if score >= judge.warn_threshold else "fail"
    if judge.scorer_name is not None:
        details["scorer_name"] = judge.scorer_name
    if judge.scorer_version is not None:
        details["scorer_version"] = judge.scorer_version
    results.judge = details


async def _call_nli(
    endpoint: Endpoint, answer: Answer, client: RemoteClient, results: RemoteCallResults
) -> None:
    body = {"premise": answer.context.joined_documents, "hypothesis": answer.raw}
    try:
        results.nli_score, results.nli_predictions = await client.post_json(
            endpoint, body, _parse_entailment
        )
    except CheckError as error:
        results.nli_error = str(error)
        results.failed_calls.append(_describe_failure("nli", answer, error))


def _describe_failure(
    kind: Literal["assertion", "judge", "nli"], answer: Answer, error: CheckError
) -> FailedCall:
    failure = FailedCall(call=kind, choice_index=answer.choice_index, error=str(error))
    if isinstance(error, CallError) and error.is_permanent:
        failure["permanent"] = True
        if error.status is not None:
            failure["status"] = error.status
    if isinstance(error, CallError) and error.code:
        failure["code"] = error.code
    return failure


def _should_judge(judge: Judge, answer: Answer, key: str | None) -> bool:
    """Sample by a hash, so that a redelivery or a replay selects the same events."""
    if answer.choice.is_tool_turn:
        return False
    seed = f"{answer.question}\0{answer.raw}" if key is None else key
    sample = int.from_bytes(sha256(seed.encode(errors="replace")).digest()[:6]) / 2**48
    return sample < judge.sampling_rate


def _parse_entailment(response: Body) -> tuple[float, list[Prediction] | None]:
    from scoregate_scorer.quality_metrics.grounding import entailment  # slow to import

    score = parse_fraction(response.get("entailment", response.get("score")))
    if not isinstance(claims := response.get(entailment.PREDICTIONS_KEY), list):
        return score, None
    return score, list(map(_parse_prediction, claims[: entailment.MAX_PREDICTIONS]))


def _parse_prediction(claim: Any) -> Prediction:
    from scoregate_scorer.quality_metrics.grounding.entailment import PREDICTIONS_KEY, Prediction

    if not isinstance(claim, dict) or {type(claim.get("start")), type(claim.get("end"))} != {int}:
        raise InvalidResponseError(f"an entry of {PREDICTIONS_KEY} needs integers start and end")
    probabilities = (parse_fraction(claim.get(name)) for name in ("entailment", "contradiction"))
    return Prediction(claim["start"], claim["end"], *probabilities)


def _has_nli(plan: Plan) -> bool:
    return any(metric.definition is NLI_ENTAILMENT for metric in plan.metrics)


def _read_nli_endpoint() -> Endpoint | None:
    if not (url := os.environ.get(NLI_ENDPOINT_VARIABLE, "").strip()):
        return None
    endpoint = Endpoint("NLI endpoint", url, NLI_TOKEN_VARIABLE, NLI_TIMEOUT_MS)
    return endpoint if endpoint.api_key else endpoint._replace(secret_variable=None)
