"""Parses and scores an expensive event in a child process."""

from collections.abc import Mapping

from scoregate_processor.worker.event_age import AppendTime
from scoregate_processor.worker.event_scorer import (
    EventScorer,
    ScoredJob,
    ScoringJob,
    ScoringResult,
)
from scoregate_schemas import read_event
from scoregate_schemas.codec import Body
from scoregate_schemas.event import InvalidEventError
from scoregate_scorer import compile_policy
from scoregate_scorer.decision_builder import DecisionBuilder
from scoregate_scorer.policy_set import UnknownPolicyBuilder
from scoregate_scorer.policy_source import PolicyFile, PolicySource


class ChildScorer:
    """Compiles a policy for its first event, so a child starts quickly with any number of them."""

    def __init__(
        self, source: PolicySource, files: Mapping[str, PolicyFile], shadow_name: str | None
    ) -> None:
        self._routes = source.build_routes(files)
        self._shadow_name = shadow_name
        self._event_scorers: dict[PolicyFile | None, EventScorer] = {}
        if not source.skips_other_events:
            self._event_scorers[None] = EventScorer(UnknownPolicyBuilder(shadow_name))

    def __call__(
        self, value: bytes, source: Body, append_time: AppendTime | None, poison_cause: str | None
    ) -> ScoringResult:
        """With `poison_cause`, only parse and reject. Without `append_time`, never expire."""
        try:
            event, cause = read_event(value), poison_cause
        except InvalidEventError as error:
            if error.partial_event is None:
                return ScoringResult(None, str(error))
            event, cause = error.partial_event, str(error)
        if not (event_scorer := self._select_event_scorer(event.policy)):
            return ScoringResult(None)
        if cause:
            return event_scorer.reject_event(value, event, source, cause)
        deadline = append_time.compute_deadline(event) if append_time else None
        job = ScoringJob(event_scorer, value, event, source, deadline)
        result = event_scorer.score_job(job, may_block=True)
        return event_scorer.build_result(result) if isinstance(result, ScoredJob) else result

    def _select_event_scorer(self, name: str | None) -> EventScorer | None:
        file = self._routes.get(name)
        if file and file not in self._event_scorers:
            builder = DecisionBuilder(compile_policy(*file), self._shadow_name)
            self._event_scorers[file] = EventScorer(builder)
        return self._event_scorers.get(file)
