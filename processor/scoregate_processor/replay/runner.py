"""Runs one replay, from its options to its result and output files.

Kafka and archive modules are imported where they are used, because a replay may need neither.
"""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from scoregate_processor.labels.reader import Labels
from scoregate_processor.replay.direction_gate import DirectionGate
from scoregate_processor.replay.event_source import EventSelection, EventSource
from scoregate_processor.replay.execution import (
    ExecutionOptions,
    Executor,
    announce_and_score,
    open_executor,
)
from scoregate_processor.replay.output_files import write_changes, write_mistakes, write_report
from scoregate_processor.replay.recorded_decisions import DecisionSource
from scoregate_processor.replay.replay_result import BaselineKind, ReplayResult
from scoregate_processor.replay.result_builder import build_replay_result
from scoregate_processor.replay.result_sql import STORE_VERSION
from scoregate_processor.replay.result_store import ResultStore, open_result_store
from scoregate_processor.replay.scoring_job import ScoringJob, ScoringJobConfig
from scoregate_processor.replay.scoring_run import Notify, ScoringRun, open_event_source
from scoregate_schemas.errors import InputError, ScoregateError
from scoregate_scorer.decision_builder import SCORER_VERSION


@dataclass(frozen=True, kw_only=True)
class ReplayRunner:
    replay_id: str
    is_id_generated: bool  # otherwise the id may have been published before
    job_config: ScoringJobConfig
    selection: EventSelection
    execution: ExecutionOptions
    notify: Notify
    has_baseline: bool = True
    labels: Labels | None = None
    direction_gate: DirectionGate = field(default_factory=DirectionGate)
    report_path: Path | None = None
    mistakes_path: Path | None = None
    changes_path: Path | None = None
    include_text: bool = False

    @property
    def baseline_kind(self) -> BaselineKind:
        if not self.has_baseline:
            return "none"
        return "policy" if self.job_config.old_policy else "recorded"

    async def run_replay(self) -> ReplayResult:
        job = ScoringJob(self.job_config)  # a bad policy is reported before any connection
        async with AsyncExitStack() as stack:
            source = await stack.enter_async_context(open_event_source(self.selection))
            job.config = replace(job.config, topic=source.topic)
            is_recorded = self.baseline_kind == "recorded"
            decisions = await self._open_decision_source(stack) if is_recorded else None
            store = stack.enter_context(
                open_result_store(f"{self.replay_id}\0{source.topic}\0{STORE_VERSION}")
            )
            run = await self._start_or_resume(job, source, store)
            async with open_executor(run, self.execution, self.notify) as executor:
                if job.config.published_replay_id:
                    await self._score_and_publish(executor, run)
                else:
                    await announce_and_score(executor, run, self.notify)
                if decisions:
                    await executor.load_decisions(decisions)
            result = await build_replay_result(
                self.replay_id, run, self.baseline_kind, decisions, self.labels, self.direction_gate
            )
            if self.changes_path:
                write_changes(self.changes_path, result, run)
            if self.mistakes_path and result.labels:
                write_mistakes(self.mistakes_path, result.labels, run)
            if self.report_path:
                await write_report(self.report_path, result, run, self.include_text)
            return result

    async def _open_decision_source(self, stack: AsyncExitStack) -> DecisionSource:
        """It is opened before scoring, so that no call is paid for if there is no baseline."""
        if archive := self.selection.archive:
            from scoregate_processor.replay.archive_source import ArchiveDecisions

            return ArchiveDecisions(archive)
        from scoregate_processor.kafka.topic_reader import open_topic_reader
        from scoregate_processor.replay.baseline import TopicDecisions

        cluster = self.selection.cluster
        try:
            reader = await stack.enter_async_context(open_topic_reader(cluster, "decisions"))
        except ScoregateError as error:
            raise ScoregateError(
                f"{error}. The baseline is the decisions topic. To replay without it, give "
                "--against OLD.yaml to compare two policies, or --no-baseline to see what one stops"
            ) from None
        return TopicDecisions(reader, cluster)

    async def _start_or_resume(
        self, job: ScoringJob, source: EventSource, store: ResultStore
    ) -> ScoringRun:
        """A resumed replay keeps the range of its first run, and must have the same settings."""
        selection, policy_source = self.selection, job.config.policy.source
        settings = {
            "policy": job.new_policies.stamp.fingerprint,
            "--tenant": policy_source.tenant,
            "--default-policy": policy_source.default_name,
            "--against": job.old_policies and job.old_policies.stamp.fingerprint,
            "source of events": source.identity,
            "--metadata": sorted(map(list, job.config.event_filter.metadata_terms)),
            "--model": job.config.event_filter.model,
            "--by": list(job.config.segment_keys),
            "--sample": selection.sample_rate,
            "choice of --publish": bool(job.config.published_replay_id),
            "version of Scoregate": SCORER_VERSION,
            "choice of remote calls, such as VERDICTAN_NLI_ENDPOINT": job.has_remote_calls,
        }
        saved = store.load_parameters()
        if saved is None:
            bounds = await source.snapshot_bounds(selection)
            time_range = selection.since, selection.until
            store.save_parameters({"settings": settings, "bounds": bounds, "range": time_range})
            self.notify(f"Replaying. If it is interrupted, resume with --id {self.replay_id}")
            return ScoringRun(job, source, selection, bounds, store)
        for name, value in settings.items():
            if saved["settings"].get(name) != value:
                raise InputError(
                    f"the replay {self.replay_id} was started with another {name}; "
                    "resume it with the original options, or choose another --id"
                )
        since, until = (time and datetime.fromisoformat(time) for time in saved["range"])
        selection = replace(selection, since=since, until=until)
        run = ScoringRun(job, source, selection, saved["bounds"], store)
        self.notify(f"Resuming {self.replay_id} over its first range: {run.describe_scope()}")
        return run

    async def _score_and_publish(self, executor: Executor, run: ScoringRun) -> None:
        from scoregate_processor.replay.publisher import check_replay_id, open_publisher

        cluster, policies = self.selection.cluster, run.job.new_policies.build_records()
        if not self.is_id_generated and not run.store.has_results:
            await check_replay_id(cluster, self.replay_id, policies.keys())
        async with open_publisher(cluster, self.replay_id, [*policies.values()]) as publisher:
            await announce_and_score(executor, run, self.notify, publisher.publish_decisions)
            await publisher.publish_status(run.store.count_valid_results())
