"""Scores a batch of events into result rows. It runs in the parent or in a child process."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import NamedTuple, Self

import orjson

from scoregate_processor.replay.decision_summary import encode_summary
from scoregate_processor.replay.event_filter import EventFilter
from scoregate_processor.replay.event_source import RawEvent
from scoregate_processor.replay.result_rows import ResultRow, SkipReason
from scoregate_processor.replay.thresholds import Threshold, ThresholdSet
from scoregate_processor.storage.segments import read_segment
from scoregate_schemas import Event, InvalidEventError, read_event
from scoregate_schemas.codec import Body, encode_json
from scoregate_schemas.decision import compute_decision_id
from scoregate_schemas.details_reader import select_claim_details
from scoregate_schemas.event import read_events
from scoregate_scorer import Scorer, compile_policy
from scoregate_scorer.policy_set import (
    OfflineDecision,
    PolicySet,
    compile_policy_files,
    split_batches,
)
from scoregate_scorer.policy_source import PolicyFile, PolicySource


class PolicySnapshot(NamedTuple):
    source: PolicySource
    files: list[PolicyFile]

    @classmethod
    def from_source(cls, source: PolicySource) -> Self:
        return cls(source, source.read_files())

    def compile_scorers(self, concurrency: int) -> dict[str, Scorer]:
        return compile_policy_files(*self, partial(compile_policy, concurrency=concurrency))


@dataclass(frozen=True)
class ScoringJobConfig:
    """Everything that a process needs to build a `ScoringJob`."""

    policy: PolicySnapshot
    concurrency: int
    old_policy: PolicySnapshot | None = None
    published_replay_id: str | None = None  # None unless the decisions are published
    topic: str | None = None
    # A decision has the scores of one choice, but calibration needs the lowest of all choices.
    lowest_metrics: bool = False
    event_filter: EventFilter = field(default_factory=EventFilter)
    segment_keys: tuple[str, ...] = ()


class EncodedDecision(NamedTuple):
    key: bytes
    value: bytes


class BatchResult(NamedTuple):
    rows: list[ResultRow]
    decisions: list[EncodedDecision]  # empty unless the decisions are published


class ScoringJob:
    def __init__(self, config: ScoringJobConfig) -> None:
        self.config = config
        self._is_published = config.published_replay_id is not None
        self.new_policies = PolicySet(
            config.policy.source,
            config.policy.compile_scorers(config.concurrency),
            config.published_replay_id,
            lowest_metrics=config.lowest_metrics,
        )
        self.old_policies = None
        self._policy_sets = [self.new_policies]
        if old := config.old_policy:
            self.old_policies = PolicySet(old.source, old.compile_scorers(config.concurrency))
            self._policy_sets.append(self.old_policies)
            self.new_policies.share_tenants(self.old_policies)
        self.threshold_sets = {
            scorer.policy.fingerprint: ThresholdSet(scorer)
            for scorer in self.new_policies.scorers.values()
        }
        self.has_remote_calls = any(policies.has_remote_calls for policies in self._policy_sets)

    def get_thresholds(self, fingerprint: str) -> list[Threshold]:
        """The block of an event whose policy is unknown has none."""
        threshold_set = self.threshold_sets.get(fingerprint)
        return threshold_set.thresholds if threshold_set else []

    def score_batch(self, events: list[RawEvent]) -> BatchResult:
        result = BatchResult([], [])
        for batch in split_batches(events, self.has_remote_calls):
            for event, (parsed, new, old) in zip(batch, self._decide_events(batch), strict=True):
                result.rows.append(self._build_row(event, parsed, new, old))
                if self._is_published and isinstance(new, dict):
                    key = new["event_id"].encode()
                    result.decisions.append(EncodedDecision(key, encode_json(new)))
        return result

    def count_paid_calls(self, data: bytes) -> int:
        with suppress(Exception):  # an event that cannot be scored makes no call
            event = read_event(data)
            arguments = event.request, event.response, event.event_id
            builders = [policies.select_builder(event) for policies in self._policy_sets]
            if not self._find_skip_reason(event):
                return sum(b.scorer.paid_calls(*arguments) for b in filter(None, builders))
        return 0

    def _decide_events(
        self, events: Sequence[RawEvent]
    ) -> Iterable[tuple[Event | InvalidEventError, OfflineDecision, OfflineDecision]]:
        """Yield each parsed event with its new and old decision, which share it."""
        inputs = [(event.data, self._build_source(event)) for event in events]
        parsed_events = read_events(event.data for event in events)
        selected_events = [
            None if isinstance(event, Event) and self._find_skip_reason(event) else event
            for event in parsed_events
        ]
        new_decisions = self.new_policies.decide_parsed_events(inputs, selected_events)
        old = self.old_policies
        old_decisions = old.decide_parsed_events(inputs, selected_events) if old else []
        return zip_longest(parsed_events, new_decisions, old_decisions)

    def _find_skip_reason(self, event: Event) -> SkipReason | None:
        for policies in self._policy_sets:
            if not policies.select_builder(event):
                return "tenant"
        return None if self.config.event_filter.matches_event(event) else "filter"

    def _build_source(self, event: RawEvent) -> Body | None:
        if not (self._is_published and self.config.topic):
            return None
        return {"topic": self.config.topic, "partition": event.partition, "offset": event.offset}

    def _build_row(
        self,
        event: RawEvent,
        parsed: Event | InvalidEventError,
        new: OfflineDecision,
        old: OfflineDecision,
    ) -> ResultRow:
        data, partition, offset = event
        if isinstance(parsed, InvalidEventError) or isinstance(new, InvalidEventError):
            return ResultRow(hash_event(data), partition, offset, error=str(new))
        if new is None:
            return ResultRow(
                *(hash_event(data), partition, offset, parsed.event_id),
                tenant=parsed.policy,
                skip_reason=self._find_skip_reason(parsed),
                response_id=parsed.exchange.response_id,
            )
        threshold_set = self.threshold_sets.get(new["policy"]["fingerprint"])
        scores = threshold_set.extract_scores(new["details"]) if threshold_set else []
        claim_details = select_claim_details(new["details"])
        segment_keys = self.config.segment_keys
        return ResultRow(
            # An unpublished decision has the live id, which saves hashing the event again.
            hash_event(data) if self._is_published else bytes.fromhex(new["decision_id"]),
            partition,
            offset,
            new["event_id"],
            encode_summary(old) if isinstance(old, dict) else None,
            encode_summary(new),
            threshold_set.get_profile(new["industry"]) if threshold_set else None,
            orjson.dumps(scores),
            orjson.dumps([index for index, score in enumerate(scores) if score is None]),
            orjson.dumps(claim_details) if claim_details else None,
            tenant=parsed.policy,
            response_id=new["response_id"],
            segment=encode_json(read_segment(segment_keys, new)) if segment_keys else None,
        )


def hash_event(data: bytes) -> bytes:
    """Return the event's live `decision_id`, as bytes."""
    return bytes.fromhex(compute_decision_id(data))
