"""Renders the HTML report of a replay."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import unified_diff
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import yaml

from scoregate_processor.replay.change_counts import DIRECTIONS
from scoregate_processor.replay.comparison import get_cause_scores
from scoregate_processor.replay.event_source import Position
from scoregate_processor.replay.replay_result import ReplayResult, describe_policy
from scoregate_processor.replay.result_rows import ChangedEvent, ScoredEvent
from scoregate_processor.replay.score_distribution import build_distributions
from scoregate_processor.replay.threshold_chart import ThresholdChart, build_threshold_chart
from scoregate_processor.replay.thresholds import Threshold
from scoregate_processor.report.claims import ClaimDescription, describe_failed_claims
from scoregate_processor.report.outcomes import EFFECTS, get_causes
from scoregate_processor.report.page import render_template
from scoregate_schemas import read_event
from scoregate_schemas.codec import Body
from scoregate_schemas.exchange import Exchange

_MAX_OLD_POLICIES = 8
_MAX_QUOTE_CHARS = 4000
_MAX_SEGMENT_ROWS = 30


class DiffLine(NamedTuple):
    sign: str  # "+", "-", " ", or "@" for omitted lines
    text: str


class PolicyDiff(NamedTuple):
    old_policy_name: str
    event_count: int
    is_same_policy: bool
    lines: list[DiffLine] | None  # None if the old policy is unknown


class Quote(NamedTuple):
    label: str
    text: str


class Example(NamedTuple):
    change: ChangedEvent
    mistake: str  # empty in the example of a change
    scores: dict[str, float | None]  # in the unit that policies use
    quotes: list[Quote]
    claims: list[ClaimDescription]


def render_report(
    result: ReplayResult,
    get_thresholds: Callable[[str], Sequence[Threshold]],
    scored_events: Iterable[ScoredEvent],
    quoted_events: Mapping[Position, bytes],
) -> str:
    """Only the examples in `quoted_events` show their prompt and answer."""
    comparison = result.comparison
    fingerprints = [fingerprint for fingerprint, _ in comparison.old_fingerprints.most_common()]
    if result.is_directory:
        new_fingerprints = {policy.fingerprint for policy in result.new_policies.values()}
        fingerprints = [f for f in fingerprints if f and f not in new_fingerprints]
    shown_fingerprints = fingerprints[:_MAX_OLD_POLICIES]
    shown_outcomes = {"allow"}.union(*comparison.matrix)

    def build_example(event: ChangedEvent, causes: Sequence[str], mistake: str = "") -> Example:
        thresholds = get_thresholds(event.new.fingerprint)
        return _build_example(event, causes, mistake, thresholds, quoted_events.get(event.position))

    return render_template(
        "replay.html",
        result=result,
        comparison=comparison,
        policy_name=describe_policy(result.policy),
        outcomes=[outcome for outcome in EFFECTS if outcome in shown_outcomes],
        directions=DIRECTIONS,
        segment_rows=result.segments.rows[:_MAX_SEGMENT_ROWS] if result.segments else [],
        policy_diffs=[
            _build_policy_diff(result, fingerprint) for fingerprint in shown_fingerprints
        ],
        omitted_policy_count=len(fingerprints) - len(shown_fingerprints),
        charts_by_policy=_build_charts(result, shown_fingerprints, get_thresholds, scored_events),
        examples=[build_example(e, get_causes(e.old, e.new)) for e in result.examples],
        mistakes=[
            build_example(event, event.stop_reasons, mistake.description)
            for mistake, event in (result.labels.examples if result.labels else ())
        ],
        has_quotes=bool(quoted_events),
    )


def _build_charts(
    result: ReplayResult,
    old_fingerprints: Sequence[str],
    get_thresholds: Callable[[str], Sequence[Threshold]],
    scored_events: Iterable[ScoredEvent],
) -> dict[str, list[ThresholdChart]]:
    """Of a directory, only the policies that replace one of `old_fingerprints` get charts.

    With no baseline, those with the most events do.
    """
    old_policies = [result.old_policies[f] for f in old_fingerprints if f in result.old_policies]
    names = {policy.fingerprint: name for name, policy in result.new_policies.items()}
    shown_names = {policy.name for policy in old_policies}
    if not result.has_baseline:
        shown_names = set(dict(result.comparison.compared_by_policy.most_common(_MAX_OLD_POLICIES)))
    charts_by_policy = {}
    for fingerprint, events in groupby(scored_events, attrgetter("fingerprint")):
        name = names.get(fingerprint)
        old_documents = [
            p.document for p in old_policies if p.name == name or not result.is_directory
        ]
        if name is None or (result.is_directory and name not in shown_names):
            continue
        charts = [
            chart
            for distribution in build_distributions(get_thresholds(fingerprint), events)
            if (chart := build_threshold_chart(distribution, old_documents))
        ]
        if charts:
            charts_by_policy[name] = sorted(charts, key=lambda chart: not chart.is_changed)
    return charts_by_policy


def _build_policy_diff(result: ReplayResult, fingerprint: str) -> PolicyDiff:
    old_policy, lines = result.old_policies.get(fingerprint), None
    if old_policy:
        name = old_policy.name if result.is_directory else result.policy.name
        new_policy = result.new_policies.get(name)
        lines = _diff_documents(old_policy.document, new_policy.document if new_policy else {})
    return PolicyDiff(
        result.describe_old_policy(fingerprint),
        result.comparison.old_fingerprints[fingerprint],
        is_same_policy=fingerprint == result.policy.fingerprint,
        lines=lines,
    )


def _diff_documents(old_document: Body, new_document: Body) -> list[DiffLine]:
    old_lines, new_lines = (
        yaml.safe_dump(document, allow_unicode=True, sort_keys=False).splitlines()
        for document in (old_document, new_document)
    )
    # The first three lines are the file headers and the first hunk header.
    lines = list(unified_diff(old_lines, new_lines, n=4, lineterm=""))[3:]
    return [DiffLine(line[0], line[1:]) for line in lines]


def _build_example(
    change: ChangedEvent,
    causes: Sequence[str],
    mistake: str,
    thresholds: Sequence[Threshold],
    data: bytes | None,
) -> Example:
    length_codes = {threshold.reason_code for threshold in thresholds if threshold.kind == "length"}
    scores = {
        cause: score if score is None or cause in length_codes else round(score / 100, 4)
        for cause, score in get_cause_scores(change, causes, thresholds).items()
    }
    exchange = read_event(data).exchange if data else None
    claims = describe_failed_claims(change.claim_details, change.stop_reasons, exchange)
    return Example(change, mistake, scores, _list_quotes(exchange) if exchange else [], claims)


def _list_quotes(exchange: Exchange) -> list[Quote]:
    texts = [("Prompt", exchange.question)] if exchange.question else []
    for choice in exchange.choices:
        texts += [("Answer", choice.text)] if choice.text or not choice.tool_calls else []
        texts += [("Tool call", f"{call.name} {call.arguments}") for call in choice.tool_calls]
    return [
        Quote(label, text if len(text) <= _MAX_QUOTE_CHARS else f"{text[:_MAX_QUOTE_CHARS]} …")
        for label, text in texts
    ]
