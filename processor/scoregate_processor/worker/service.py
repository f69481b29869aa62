"""One worker process: its Kafka clients, its policy and its health probes."""

import asyncio
import logging
import signal
import socket
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field, replace

from prometheus_client import REGISTRY

from scoregate_processor.kafka.admin import TopicUnavailableError, ensure_topics
from scoregate_processor.kafka.assignment import InFlightLimits
from scoregate_processor.kafka.config import PREFIX_TOPIC_PARENTS, Cluster, TopicKind
from scoregate_processor.kafka.group_consumer import GroupConsumer
from scoregate_processor.kafka.producer import BatchProducer, open_producer
from scoregate_processor.kafka.topic_reader import open_topic_reader
from scoregate_processor.runtime.http import serve_monitoring
from scoregate_processor.runtime.loop import cancel_startup_on_stop
from scoregate_processor.runtime.task_group import ServiceTaskGroup, open_task_group
from scoregate_processor.worker.event_age import EventAgeTracker
from scoregate_processor.worker.group_ownership import claim_decisions_topic, format_owner_label
from scoregate_processor.worker.metrics import set_policy_info
from scoregate_processor.worker.policy_runner import PerPolicyExecutor
from scoregate_processor.worker.policy_watcher import PolicyWatcher
from scoregate_processor.worker.record_handler import RecordHandler
from scoregate_processor.worker.scoring_dispatcher import DispatchConfig, ScoringDispatcher
from scoregate_processor.worker.served_policies import ServedPolicies
from scoregate_processor.worker.shadow import ShadowCollector, prepare_shadow_group
from scoregate_scorer import kernel
from scoregate_scorer.policy_set import build_source_stamp

# A directory's worker holds this many times `max_records`, within `max_bytes`, so that the events
# that wait for one policy's slow checks leave room for those of the others.
_DIRECTORY_RECORD_FACTOR = 16
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerConfig:
    cluster: Cluster
    group_id: str
    limits: InFlightLimits = field(default_factory=InFlightLimits)
    replaced_group_id: str | None = None
    shadow_name: str | None = None

    @property
    def decisions_kind(self) -> TopicKind:
        return "replays" if self.shadow_name else "decisions"


async def prepare_cluster(config: WorkerConfig) -> bool:
    """Create the missing topics, and claim the decisions topic for the worker's group.

    Return whether the topics for prefixes are available. Only incremental streams need them.
    """
    if config.shadow_name:
        await prepare_shadow_group(config.cluster, config.group_id)
        return False
    kinds: list[TopicKind] = ["responses", "decisions", "policies", "dead-letters"]
    has_prefix_topics = True
    try:
        await ensure_topics(config.cluster, *kinds, *PREFIX_TOPIC_PARENTS)
    except TopicUnavailableError as error:
        await ensure_topics(config.cluster, *kinds)
        log.warning("this worker cannot serve incremental streams", extra={"cause": str(error)})
        has_prefix_topics = False
    await claim_decisions_topic(config.cluster, config.group_id, config.replaced_group_id)
    return has_prefix_topics


def _log_kernel_build() -> None:
    if kernel.IS_COMPILED:
        log.info("the kernel is compiled")
    else:
        log.warning("the kernel is not compiled, so scoring is slow: reinstall with a C compiler")


class WorkerService:
    def __init__(self, config: WorkerConfig, policy_watcher: PolicyWatcher) -> None:
        self._config = config
        self._policy_watcher = policy_watcher
        self._published_policies: ServedPolicies = {}
        limits = config.limits
        if policy_watcher.source.is_directory:
            limits = replace(limits, max_records=limits.max_records * _DIRECTORY_RECORD_FACTOR)
        self._producer: BatchProducer | None = None
        self._consumer = GroupConsumer(
            config.cluster,
            config.group_id,
            ["responses"],
            limits,
            commit_label=format_owner_label(config.cluster, config.decisions_kind),
        )

    def get_readiness_error(self) -> str | None:
        retry_cause = self._producer.retry_cause if self._producer else None
        return self._consumer.get_readiness_error() or retry_cause

    async def run_until_stopped(
        self, stop_event: asyncio.Event, metrics_socket: socket.socket | None = None
    ) -> None:
        """If any task fails, its error is raised and no further offset is committed."""
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, self._policy_watcher.request_reload)
        loop.set_default_executor(PerPolicyExecutor())
        collector = ShadowCollector() if self._config.shadow_name else REGISTRY
        probes = self.get_readiness_error, self._consumer.get_liveness_error
        async with (
            serve_monitoring(metrics_socket, *probes, collector),
            cancel_startup_on_stop(stop_event) as finish_startup,
            open_task_group() as task_group,
            AsyncExitStack() as exit_stack,
        ):
            handler = await self._start_handler(task_group, exit_stack)
            finish_startup()
            await self._consumer.consume_records(
                handler, stop_event, task_group, poison_handler=handler
            )
        log.info("stopped")

    async def _start_handler(
        self, task_group: ServiceTaskGroup, exit_stack: AsyncExitStack
    ) -> RecordHandler:
        config, watcher, enter = self._config, self._policy_watcher, exit_stack.enter_async_context
        cluster, is_shadow = config.cluster, bool(config.shadow_name)
        if await prepare_cluster(config):
            self._consumer.add_topic("prefixes")
        _log_kernel_build()
        kinds: list[TopicKind] = [config.decisions_kind, "policies"]
        kinds += [] if is_shadow else ["dead-letters"]
        producer = self._producer = await enter(
            open_producer(cluster, *kinds, task_group=task_group)
        )
        age_tracker = None if is_shadow else await self._track_ages(task_group, exit_stack)
        await self._publish_policies(producer, watcher.policies)
        dispatch_config = DispatchConfig(
            watcher.source, config.limits.max_records, task_group, age_tracker, config.shadow_name
        )
        dispatcher = ScoringDispatcher(dispatch_config, watcher.policies)
        handler = RecordHandler(cluster, config.group_id, producer, dispatcher, is_shadow)
        await enter(aclosing(handler))
        reloading = self._apply_policy_changes(producer, handler, task_group)
        exit_stack.callback(task_group.start_task(reloading).cancel)
        return handler

    async def _track_ages(
        self, task_group: ServiceTaskGroup, exit_stack: AsyncExitStack
    ) -> EventAgeTracker:
        reader = await exit_stack.enter_async_context(
            open_topic_reader(self._config.cluster, "responses", task_group=task_group)
        )
        age_tracker = EventAgeTracker()
        await age_tracker.sample_backlog(reader)
        exit_stack.callback(task_group.start_task(age_tracker.sample_periodically(reader)).cancel)
        return age_tracker

    async def _apply_policy_changes(
        self, producer: BatchProducer, handler: RecordHandler, task_group: ServiceTaskGroup
    ) -> None:
        async for policies in self._policy_watcher.watch_changes():
            await self._publish_policies(producer, policies)
            task_group.start_task(handler.replace_policies(policies))

    async def _publish_policies(self, producer: BatchProducer, policies: ServedPolicies) -> None:
        """A policy is on its topic before any decision names it."""
        previous, topic = self._published_policies, self._config.cluster.get_topic("policies")
        records = [
            policy.scorer.policy.build_record()
            for name, policy in policies.items()
            if policy is not previous.get(name)
        ]
        await asyncio.gather(
            *(producer.send_record(topic, r.fingerprint.encode(), r.encode()) for r in records)
        )
        self._published_policies, source = policies, self._policy_watcher.source
        stamp = build_source_stamp(source, {n: p.scorer.policy for n, p in policies.items()})
        set_policy_info(stamp, len(policies))
        for record in records:
            fields = {"policy": record.name, "version": record.version}
            log.info("policy loaded", extra=fields | {"fingerprint": record.fingerprint})
        for name in previous.keys() - policies.keys():
            log.warning("policy removed", extra={"policy": name})
