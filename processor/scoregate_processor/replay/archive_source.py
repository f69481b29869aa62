"""The archive as a source of events, and of the decisions and policies of a baseline."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from datetime import timedelta

from scoregate_processor.archive.filters import join_conditions, list_time_conditions, quote_text
from scoregate_processor.archive.prune import count_erasures
from scoregate_processor.archive.snapshot import Snapshot, build_in_condition
from scoregate_processor.archive.store import Archive, build_session_config
from scoregate_processor.archive.tables import DECISIONS, EVENTS, LOG_ORDER, POLICIES
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.replay.archive_slices import (
    ArchivePlan,
    ArchiveSlice,
    PartitionEnd,
    TimeRange,
)
from scoregate_processor.replay.event_source import (
    EventSelection,
    Position,
    ProgressCallback,
    RawEvent,
)
from scoregate_processor.replay.recorded_decisions import (
    PROGRESS_LABEL,
    get_earliest_decision_time,
    select_policies,
)
from scoregate_processor.replay.result_store import ResultStore
from scoregate_processor.replay.slices import IncompleteSliceError
from scoregate_processor.runtime.progress import show_progress
from scoregate_processor.storage.records import MAX_TIME
from scoregate_schemas import PolicyRecord
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import InputError

_LOCAL_SLICE_RECORDS = 2**30  # one process reads a file from start to end
_SCAN_CONCURRENCY = 16  # the first scan reads little of each row group, so it mostly waits for S3
# The archive may hold years of later decisions, so those of much later events are not read.
_MAX_DECISION_DELAY = timedelta(days=1)


class ArchiveSource:
    """Times and positions are those that the events had in Kafka."""

    undated_count = 0

    def __init__(self, archive: Archive, selection: EventSelection) -> None:
        self.notes: list[str] = []
        self._archive = archive
        self._selection = selection
        archive.load_table(DECISIONS)  # the error for a mistyped URL names this table
        rows = list(
            archive.read_rows(
                "SELECT kafka_topic, kafka_partition, max(kafka_offset), "
                "arrow_cast(max(log_time), 'Int64'), count(*) FROM events "
                f"WHERE {_build_time_condition(selection)} GROUP BY 1, 2 ORDER BY 1, 2",
                build_session_config().with_target_partitions(_SCAN_CONCURRENCY),
                events=archive.load_table(EVENTS),
            )
        )
        topic = self._select_topic({row[0] for row in rows})
        rows = [row for row in rows if row[0] == topic]
        self.topic: str | None = topic
        self.name = f"{topic} in the archive {archive.name}"
        # A resumed replay would report the results of events that have since been erased.
        self.identity = f"{self.name} after {count_erasures(archive)} erasures"
        if not rows and (selection.since or selection.until):
            self.notes.append("--since and --until apply to Kafka's timestamp, not to created_at.")
        self._bounds = {"ends": [row[1:4] for row in rows], "count": sum(row[4] for row in rows)}

    async def snapshot_bounds(self, selection: EventSelection) -> Body:
        """They name no file and no table version, so they outlast compaction."""
        return self._bounds

    def get_progress_total(self, bounds: Body) -> int:
        return int(bounds["count"])

    async def read_events(
        self, selection: EventSelection, bounds: Body, on_progress: ProgressCallback
    ) -> AsyncIterator[list[RawEvent]]:
        plan = await self.plan_slices(selection, bounds)
        async for events in _read_plan(plan, ArchiveSlice.read_events):
            on_progress(len(events))
            yield selection.sample_events(events)

    async def plan_slices(self, selection: EventSelection, bounds: Body) -> ArchivePlan:
        self._selection = selection  # a resumed replay has the time range of its first run
        template = ArchiveSlice(
            self._archive.get_table_url(EVENTS.name),
            (TimeRange("kafka_timestamp", selection.since, selection.until),),
            self.topic,
            tuple(map(PartitionEnd._make, bounds["ends"])),
        )
        return ArchivePlan(self._archive, EVENTS, template)

    async def fetch_events(self, positions: Sequence[Position]) -> dict[Position, bytes]:
        conditions = (
            _build_time_condition(self._selection),
            f"kafka_topic = {quote_text(self.topic or '')}",
            " OR ".join(f"kafka_partition = {p} AND kafka_offset = {o}" for p, o in positions),
        )
        rows = Snapshot(self._archive).read_rows(
            "SELECT kafka_partition, kafka_offset, event FROM events "
            f"WHERE {join_conditions(conditions)}",
            EVENTS,
        )
        events: dict[Position, list[bytes]] = {}
        for partition, offset, data in rows:
            events.setdefault(Position(partition, offset), []).append(data)
        # A recreated topic uses its offsets again, and the report must not quote another event.
        return {position: data[0] for position, data in events.items() if len(set(data)) == 1}

    def format_position(self, position: Position) -> str:
        return f"{self.topic}:{position.partition}:{position.offset}"

    def _select_topic(self, topics: set[str]) -> str:
        """The only topic of the range needs no option, but it never overrides one."""
        topic = self._selection.cluster.get_topic("responses")
        if len(topics) == 1 and topic == Cluster().get_topic("responses"):
            return min(topics)
        if other_names := ", ".join(sorted(topics - {topic})):
            if topic not in topics:
                raise InputError(
                    f"{self._archive.name} has no events of {topic} in the range, but of "
                    f"{other_names}; select one with --responses-topic"
                )
            self.notes.append(f"Left out: the events of {other_names}; see --responses-topic.")
        return topic


class ArchiveDecisions:
    def __init__(self, archive: Archive) -> None:
        self.name = f"the archive {archive.name}"
        self._archive = archive
        archive.load_table(DECISIONS)  # fails before any event is scored

    async def load_decisions(self, selection: EventSelection, store: ResultStore) -> None:
        plan = await self.plan_slices(selection)
        with show_progress(PROGRESS_LABEL, plan.record_count) as advance:
            async for rows in _read_plan(plan, ArchiveSlice.read_decisions):
                store.add_recorded_decisions(rows)
                advance(len(rows))

    async def plan_slices(self, selection: EventSelection) -> ArchivePlan:
        until = selection.until and min(selection.until, MAX_TIME) + _MAX_DECISION_DELAY
        time_ranges = (
            TimeRange("log_time", get_earliest_decision_time(selection), None),
            TimeRange("created_at", None, until),
        )
        table_url = self._archive.get_table_url(DECISIONS.name)
        template = ArchiveSlice(table_url, time_ranges, with_event_ids=bool(selection.files))
        return ArchivePlan(self._archive, DECISIONS, template)

    async def fetch_policies(self, fingerprints: Collection[str]) -> dict[str, PolicyRecord]:
        if not (table := self._archive.find_table(POLICIES)):
            return {}
        condition = build_in_condition("fingerprint", fingerprints)
        rows = self._archive.read_rows(
            f"SELECT body FROM policies WHERE {condition} ORDER BY {LOG_ORDER}", policies=table
        )
        return dict(select_policies((body for (body,) in rows), fingerprints))


def _build_time_condition(selection: EventSelection) -> str:
    return join_conditions(
        list_time_conditions("kafka_timestamp", selection.since, selection.until)
    )


async def _read_plan[T](
    plan: ArchivePlan, read_slice: Callable[[ArchiveSlice], AsyncIterator[T]]
) -> AsyncIterator[T]:
    async for slices in plan.iterate_rounds(_LOCAL_SLICE_RECORDS):
        for archive_slice in slices:
            try:
                async for batch in read_slice(archive_slice):
                    yield batch
                    await asyncio.sleep(0)  # lets Ctrl-C cancel the task
            except IncompleteSliceError:
                plan.report_incomplete(archive_slice)
