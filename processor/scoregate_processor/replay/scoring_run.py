"""A range of events and the store of their results, for both replay and calibration."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from scoregate_processor.replay.event_source import EventSelection, EventSource
from scoregate_processor.replay.file_source import open_file_source
from scoregate_processor.replay.result_store import ResultStore
from scoregate_processor.replay.scoring_job import EncodedDecision, ScoringJob
from scoregate_processor.report.text import format_count, format_quantity
from scoregate_schemas.codec import Body

type Notify = Callable[[str], None]
type PublishDecisions = Callable[[list[EncodedDecision]], Awaitable[None]]

COUNTING_LABEL, SCORING_LABEL = "Counting model calls", "Scoring"  # of the progress bars
# A killed replay pays for its current batch twice, so with remote calls a batch is kept small.
REMOTE_ROUNDS_PER_BATCH = 4
_MAX_LISTED_INVALID_EVENTS = 3
_MAX_LISTED_TENANTS = 5


@asynccontextmanager
async def open_event_source(selection: EventSelection) -> AsyncIterator[EventSource]:
    if selection.files:
        with open_file_source(selection.files) as source:
            yield source
        return
    # Imported here because each source needs libraries that the others do not.
    if selection.archive:
        from scoregate_processor.replay.archive_source import ArchiveSource

        yield ArchiveSource(selection.archive, selection)
        return
    from scoregate_processor.kafka.topic_reader import open_topic_reader
    from scoregate_processor.replay.topic_source import TopicSource

    async with open_topic_reader(selection.cluster, "responses") as reader:
        yield TopicSource(reader, selection.cluster.brokers)


@dataclass
class ScoringRun:
    job: ScoringJob
    source: EventSource
    selection: EventSelection
    bounds: Body
    store: ResultStore

    @property
    def should_deduplicate(self) -> bool:
        """Otherwise scoring a duplicate costs less than a lookup, and the join removes it."""
        job = self.job
        return (
            job.has_remote_calls or self.store.has_results or bool(job.config.published_replay_id)
        )

    def describe_scope(self) -> str:
        scope = self.selection.describe_scope(self.source.name)
        conditions = self.job.config.event_filter.format_conditions()
        return f"{scope}, with {conditions}" if conditions else scope

    def list_input_notes(self) -> list[str]:
        """Describe the events that were not scored. Call it after the store's join."""
        return [
            *self.source.notes,
            *self._list_invalid_notes(),
            *self._list_tenant_notes(),
            *self._list_filter_notes(),
        ]

    def _list_filter_notes(self) -> Iterator[str]:
        conditions = self.job.config.event_filter.format_conditions()
        if conditions and (filtered_count := self.store.count_filtered_events()):
            yield f"Left out: {format_quantity(filtered_count, 'event')} without {conditions}."

    def _list_tenant_notes(self) -> Iterator[str]:
        if not (skipped_counts := self.store.count_skipped_events()):
            return
        counts = [
            f"{format_count(count)} with no policy name"
            if name is None
            else f"{format_count(count)} of {name!r}"
            for name, count in skipped_counts.most_common(_MAX_LISTED_TENANTS)
        ]
        counts += ["…"] if len(skipped_counts) > len(counts) else []
        yield (
            f"Left out: {format_quantity(skipped_counts.total(), 'event')} of other tenants "
            f"({', '.join(counts)}). --tenant NAME selects the tenant, and --default-policy NAME "
            "says whose the events with no policy name are."
        )
        is_default_unknown = self.job.config.policy.source.default_name is None
        if is_default_unknown and (unnamed_count := self.store.count_unnamed_events()):
            yield f"Included: {format_quantity(unnamed_count, 'event')} with no policy name."

    def _list_invalid_notes(self) -> Iterator[str]:
        if not (invalid_count := self.store.count_invalid_events()):
            return
        errors = [
            f"{self.source.format_position(position)}: {error}"
            for position, error in self.store.list_invalid_events(_MAX_LISTED_INVALID_EVENTS)
        ]
        errors += ["…"] if invalid_count > len(errors) else []
        yield f"Left out: {format_quantity(invalid_count, 'invalid event')} ({'; '.join(errors)})."
        if not self.source.topic and any("event_id: Field required" in error for error in errors):
            yield "If the file is a request log, convert it to events with `scoregate import`."
