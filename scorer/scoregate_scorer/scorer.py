"""The one scoring path: the worker, replay, the offline commands and library users all call it."""

from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Self

from scoregate_schemas import Outcome
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import DEFERRED, WHOLE_ANSWER_REQUIRED
from scoregate_schemas.exchange import Exchange
from scoregate_schemas.providers.registry import read_exchange
from scoregate_scorer.assertions.base import Check
from scoregate_scorer.assertions.support.limits import is_blocking_allowed
from scoregate_scorer.context import ExchangeContext
from scoregate_scorer.engine.pipeline import build_unscored_result, evaluate_exchange
from scoregate_scorer.engine.plan import Plan, compile_plans
from scoregate_scorer.engine.remote_calls import RemoteCaller, RemoteCallResults
from scoregate_scorer.engine.result import Result
from scoregate_scorer.errors import WouldBlockError
from scoregate_scorer.lint.load import PolicyError, WarningCallback, load_policy, parse_policy
from scoregate_scorer.policy.model import Policy
from scoregate_scorer.work_limit import WorkLimit


class Scorer:
    """A compiled policy. `concurrency` limits the calls in flight to each remote endpoint."""

    def __init__(self, policy: Policy, *, concurrency: int | None = None) -> None:
        self.policy = policy
        self.plans = compile_plans(policy.rules)
        self._rules = policy.rules
        self._remote_caller = RemoteCaller(self.plans, concurrency)
        if policy.rules.reading.context_roles or any(p.metrics for p in self.plans.values()):
            import_module("scoregate_scorer.quality_metrics")  # or else the first event would
        self._is_deferred = not policy.pack.enabled or policy.rules.mode == "stream_through"
        checks = (step.check for step in self.plans[None].steps)
        self._always_blocks = any(isinstance(c, Check) and c.may_block for c in checks)
        self._reads_other_text = any(step.reads_other_text for step in self.plans[None].steps)
        self.has_remote_calls = self._remote_caller.has_calls and not self._is_deferred
        # Whether scoring always waits for a remote call or a child process.
        self.requires_await = self.has_remote_calls or self._always_blocks

    @classmethod
    def from_file(cls, path: str | Path, *, concurrency: int | None = None) -> Self:
        """Raises `PolicyError`. An unsupported assertion type becomes an error in the details."""
        return cls(load_policy(path, allow_unsupported=True), concurrency=concurrency)

    def score(self, request: Body | None, response: Body) -> Result:
        """Score a provider's response. This blocks during remote calls; see `ascore`."""
        return self.score_exchange(read_exchange(request, response))

    async def ascore(
        self,
        request: Body | None,
        response: Body,
        *,
        deadline: float | None = None,
        key: str | None = None,
    ) -> Result:
        """Like `score`, but the event loop keeps running during remote calls and child processes.

        Remote calls end before `deadline`, a Unix time. `key` makes a judge's sampling repeatable.
        """
        exchange = read_exchange(request, response)
        return await self.ascore_exchange(exchange, deadline=deadline, key=key)

    def preload_exchange(self, exchange: Exchange) -> None:
        """Parse the response ahead of scoring. That is faster as a stage of its own in a batch."""
        if not self._is_deferred and (choices := exchange.choices) and self._reads_other_text:
            _ = choices[0].other_text

    def score_exchange(
        self,
        exchange: Exchange,
        *,
        deadline: float | None = None,
        key: str | None = None,
        may_block: bool = True,
        lowest_metrics: bool = False,
    ) -> Result:
        """Unless `may_block` is true, raise `WouldBlockError` instead of waiting.

        See `evaluate_exchange` for `lowest_metrics`.
        """
        if self._is_deferred:
            return self.build_unscored_result("allow", DEFERRED)
        if self.requires_await and not may_block:
            raise WouldBlockError
        plan, context = self._prepare_exchange(exchange)
        if exchange.is_prefix and self._requires_whole_answer(plan, context):
            return self.build_unscored_result("block", WHOLE_ANSWER_REQUIRED)
        remote_results: Mapping[int, RemoteCallResults] = {}
        if self.has_remote_calls and not exchange.is_prefix:
            from scoregate_scorer.remote.background import run_coroutine  # imports asyncio

            fetch = self._remote_caller.fetch_results(plan, context, deadline, key)
            remote_results = run_coroutine(fetch)
        return _evaluate_locally(plan, context, remote_results, lowest_metrics, may_block)

    async def ascore_exchange(
        self,
        exchange: Exchange,
        *,
        deadline: float | None = None,
        key: str | None = None,
        lowest_metrics: bool = False,
    ) -> Result:
        import asyncio  # slow to import, and synchronous callers never need it

        if self._is_deferred:
            return self.build_unscored_result("allow", DEFERRED)
        plan, context = self._prepare_exchange(exchange)
        if exchange.is_prefix and self._requires_whole_answer(plan, context):
            return self.build_unscored_result("block", WHOLE_ANSWER_REQUIRED)
        remote_results: Mapping[int, RemoteCallResults] = {}
        if self.has_remote_calls and not exchange.is_prefix:
            remote_results = await self._remote_caller.fetch_results(plan, context, deadline, key)
        arguments = plan, context, remote_results, lowest_metrics
        if not self._always_blocks:
            with suppress(WouldBlockError):
                return _evaluate_locally(*arguments, may_block=False)
        return await asyncio.to_thread(_evaluate_locally, *arguments, may_block=True)

    def paid_calls(self, request: Body | None, response: Body, key: str | None = None) -> int:
        """Count the model calls that scoring would make, without retries. This makes none."""
        if not self.has_remote_calls:
            return 0
        plan, context = self._prepare_exchange(read_exchange(request, response))
        return self._remote_caller.count_paid_calls(plan, context, key)

    def list_missing_secrets(self) -> list[str]:
        """Return the environment variables that the policy's calls need and that are not set."""
        return self._remote_caller.list_missing_secrets()

    async def aclose(self) -> None:
        """Close the connections that `ascore` opened, which otherwise close with their loop."""
        await self._remote_caller.close()

    def build_unscored_result(self, outcome: Outcome, reason_code: str) -> Result:
        return build_unscored_result(self.plans[None], outcome, reason_code)

    def _requires_whole_answer(self, plan: Plan, context: ExchangeContext) -> bool:
        if plan.depends_on_context and context.is_pending:
            return True
        return self.has_remote_calls and self._remote_caller.can_decide(plan)

    def _prepare_exchange(self, exchange: Exchange) -> tuple[Plan, ExchangeContext]:
        rules, plan = self._rules, self.plans[None]
        if rules.industry_profiles and (industry := exchange.industry):
            plan = self.plans.get(industry.casefold(), plan)
        return plan, ExchangeContext(exchange, rules.reading, rules.bleu_reference)


def compile_policy(
    content: bytes,
    name: str,
    *,
    concurrency: int | None = None,
    warn: WarningCallback | None = None,
) -> Scorer:
    """Compile a policy for a service. Raises `PolicyError` on a lint error or a missing secret."""
    scorer = Scorer(parse_policy(content, name, warn=warn), concurrency=concurrency)
    if missing := scorer.list_missing_secrets():
        raise PolicyError(f"{name} needs variables that are not set: {', '.join(missing)}")
    return scorer


def _evaluate_locally(
    plan: Plan,
    context: ExchangeContext,
    remote_results: Mapping[int, RemoteCallResults],
    lowest_metrics: bool,
    may_block: bool,
) -> Result:
    with is_blocking_allowed.set(may_block), WorkLimit():
        return evaluate_exchange(plan, context, remote_results, lowest_metrics)
