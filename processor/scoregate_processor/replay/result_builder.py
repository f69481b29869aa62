"""Builds a `ReplayResult` from the joined rows of a scoring run."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from scoregate_processor.labels.reader import Labels
from scoregate_processor.replay.comparison import Comparison
from scoregate_processor.replay.coverage import Coverage
from scoregate_processor.replay.decision_summary import NO_POLICY_SUMMARY
from scoregate_processor.replay.direction_gate import DirectionGate
from scoregate_processor.replay.examples import MAX_EXAMPLES, select_round_robin
from scoregate_processor.replay.label_matching import match_labels
from scoregate_processor.replay.label_result import LabelResult
from scoregate_processor.replay.recorded_decisions import DecisionSource
from scoregate_processor.replay.replay_result import BaselineKind, ReplayResult
from scoregate_processor.replay.result_rows import ChangedEvent
from scoregate_processor.replay.result_store import ResultStore
from scoregate_processor.replay.score_distribution import build_distributions
from scoregate_processor.replay.scoring_run import ScoringRun
from scoregate_processor.replay.segment_result import build_segment_result
from scoregate_processor.report.text import format_quantity
from scoregate_scorer.policy_source import format_names

_HISTOGRAM_BIN_COUNT = 10


async def build_replay_result(
    replay_id: str,
    run: ScoringRun,
    baseline_kind: BaselineKind,
    decisions: DecisionSource | None,
    labels: Labels | None,
    direction_gate: DirectionGate,
) -> ReplayResult:
    job, store = run.job, run.store
    is_recorded = baseline_kind == "recorded"
    store.join_by_hash()
    # An event on the topic has its original bytes, so another with its id is a different event.
    id_match_count = store.join_by_event_id() if run.selection.files and is_recorded else 0
    source, policy = job.new_policies.source, job.new_policies.stamp
    is_directory = source.is_directory and source.tenant is None
    default_tenant_count = 0
    if not is_directory and source.default_name is None:
        default_tenant_count = store.delete_default_tenant(policy.name)
    if baseline_kind == "none":
        store.set_baseline(NO_POLICY_SUMMARY)
    comparison = Comparison(store.count_summary_pairs(), store.count_invalid_events())
    coverage = Coverage(job.threshold_sets, store.count_coverage_keys(), is_directory)
    if job.old_policies:
        baseline = f"{job.old_policies.source.path}, scored now"
        old_policies = job.old_policies.build_records()
    elif decisions:
        baseline = f"the decisions recorded in {decisions.name}"
        old_policies = await decisions.fetch_policies(comparison.old_fingerprints)
    else:
        baseline, old_policies = "none", {}
    label_result = None
    if labels:
        matches = match_labels(labels, store)
        label_result = LabelResult(matches, store, baseline_kind != "none", is_directory)
    segments = None
    if keys := job.config.segment_keys:
        segments = build_segment_result(keys, store, comparison, direction_gate, is_recorded)
    has_filter = bool(job.config.event_filter.format_conditions())
    return ReplayResult(
        replay_id=replay_id,
        scope=run.describe_scope(),
        baseline=baseline,
        baseline_kind=baseline_kind,
        policy=policy,
        new_policies={record.name: record for record in job.new_policies.build_records().values()},
        is_directory=is_directory,
        skipped_count=store.count_skipped_events().total() + default_tenant_count,
        filtered_count=store.count_filtered_events() if has_filter else None,
        old_policies=old_policies,
        comparison=comparison,
        coverage=coverage,
        is_from_files=bool(run.selection.files),
        undated_count=run.source.undated_count,
        examples=_select_examples(comparison, store),
        histograms=_build_histograms(run, is_directory) if baseline_kind == "none" else {},
        labels=label_result,
        segments=segments,
        direction_gate=direction_gate,
        sample_rate=run.selection.sample_rate,
        has_time_range=bool(run.selection.since or run.selection.until),
        notes=[
            *run.list_input_notes(),
            *_list_tenant_notes(default_tenant_count, coverage),
            *_list_baseline_notes(comparison, id_match_count, is_recorded),
            *_list_new_policy_notes(comparison, coverage),
            *(label_result.list_notes() if label_result else ()),
            *direction_gate.list_notes(comparison),
            *(segments.list_notes() if segments else ()),
        ],
    )


def _select_examples(comparison: Comparison, store: ResultStore) -> list[ChangedEvent]:
    """Select round-robin from the kinds of change, starting with the most frequent."""
    pairs = [pair for pair, _ in comparison.changed_pairs.most_common(MAX_EXAMPLES)]
    limit = MAX_EXAMPLES + 1 - len(pairs)
    return select_round_robin([list(store.read_examples(pair, limit)) for pair in pairs])


def _build_histograms(run: ScoringRun, is_directory: bool) -> dict[str, list[int]]:
    histograms: dict[str, list[int]] = {}
    for fingerprint, events in groupby(run.store.read_scored_events(), attrgetter("fingerprint")):
        if threshold_set := run.job.threshold_sets.get(fingerprint):
            suffix = f" of {threshold_set.policy_name}" if is_directory else ""
            histograms |= {
                d.threshold.score_name + suffix: d.compute_histogram(1, _HISTOGRAM_BIN_COUNT)
                for d in build_distributions(threshold_set.thresholds, events)
                if d.threshold.kind == "metric" and d.score_counts
            }
    return histograms


def _list_tenant_notes(default_tenant_count: int, coverage: Coverage) -> Iterator[str]:
    if default_tenant_count:
        yield (
            f"Left out: {format_quantity(default_tenant_count, 'event')} with no policy name, "
            "which another tenant's policy decided as the default."
        )
    if names := coverage.unused_policy_names:
        yield f"No event was scored under {len(names)} of the policies: {format_names(names)}."


def _list_baseline_notes(
    comparison: Comparison, id_match_count: int, is_recorded: bool
) -> Iterator[str]:
    if id_match_count:
        yield (
            f"Matched by event_id: {format_quantity(id_match_count, 'event')} whose bytes differ "
            "from those that were published."
        )
    if comparison.no_baseline_count:
        cause = "a remote call of the old policy failed"
        if is_recorded:
            cause = (
                "the recorded decision is missing, ambiguous or expired, or a remote call failed. "
                "--against OLD.yaml needs no recorded decisions"
            )
        yield f"No baseline for {format_quantity(comparison.no_baseline_count, 'event')}: {cause}."
    for (old_scorer, new_scorer), count in comparison.scorer_mismatches.most_common():
        yield (
            f"Another scorer made the baseline of {format_quantity(count, 'event')}: the workers "
            f"used {old_scorer}, and this replay uses {new_scorer}. Outcomes can differ under the "
            "same policy. --against OLD.yaml scores both policies with one scorer."
        )


def _list_new_policy_notes(comparison: Comparison, coverage: Coverage) -> Iterator[str]:
    if comparison.degraded_count:
        events = format_quantity(comparison.degraded_count, "event")
        yield f"Not compared: {events} for which a remote call of the new policy failed."
    yield from comparison.list_unscored_notes()
    if comparison.event_count > comparison.degraded_count and coverage.untested_rules:
        yield (
            f"No event was scored for {', '.join(rule.name for rule in coverage.untested_rules)}: "
            "the events lack the input, such as context documents, or the rule applies to none."
        )
