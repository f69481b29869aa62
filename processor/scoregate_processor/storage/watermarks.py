"""A topic's watermark is the time before which all of its records are stored."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from scoregate_processor.report.text import format_timestamp
from scoregate_processor.storage.records import convert_from_microseconds, convert_to_microseconds
from scoregate_schemas.errors import ScoregateError

# A running sink that has no backlog advances its watermarks within this time after a flush.
WAIT_TIMEOUT_SECONDS = 10

# The allowance for clock skew, and for the time from `decided_at` until Kafka has the record.
_PUBLISH_DELAY_US = 2_000_000
_MAX_SAMPLE_COUNT = 1024
_POLL_INTERVAL_SECONDS = 0.25

type Offsets = Mapping[int, int]  # by partition


class Watermark(NamedTuple):
    topic: str
    kind: str
    stored_until_us: int


class WatermarkTracker:
    """Derives one topic's watermark from periodic samples of its offsets.

    Once the group's committed offsets reach the end offsets that were sampled at some time, all
    records that were published before that time are stored. This needs no order among the records'
    own timestamps, and it also advances on an idle topic.
    """

    def __init__(self, topic: str, kind: str) -> None:
        self.watermark = Watermark(topic, kind, 0)
        self._samples: list[tuple[int, Offsets]] = []  # those not reached yet, oldest first

    @property
    def has_pending_samples(self) -> bool:
        return bool(self._samples)

    def add_sample(self, sampled_at: datetime, end_offsets: Offsets) -> None:
        """`sampled_at` must be read before `end_offsets`."""
        if len(self._samples) >= _MAX_SAMPLE_COUNT:
            del self._samples[1::2]
        self._samples.append((convert_to_microseconds(sampled_at), end_offsets))

    def advance_watermark(self, committed: Offsets) -> None:
        for index, (sampled_at_us, ends) in reversed([*enumerate(self._samples)]):
            if all(committed.get(partition, 0) >= end for partition, end in ends.items()):
                stored_until_us = sampled_at_us - _PUBLISH_DELAY_US
                self.watermark = self.watermark._replace(stored_until_us=stored_until_us)
                del self._samples[: index + 1]
                return


def wait_until_stored(
    fetch_watermarks: Callable[[], Iterable[Watermark]],
    kinds: Sequence[str],
    until: datetime,
    flush_delay_seconds: float = 0,
) -> None:
    """Raise `ScoregateError` unless the topics of these `kinds` are soon stored up to `until`."""
    timeout_seconds = flush_delay_seconds + WAIT_TIMEOUT_SECONDS
    deadline = time.monotonic() + timeout_seconds
    is_reachable = until.timestamp() < time.time() + timeout_seconds
    while lag := _describe_lag([w for w in fetch_watermarks() if w.kind in kinds], until):
        if not is_reachable or time.monotonic() >= deadline:
            raise ScoregateError(
                f"the sink has not reached --until {format_timestamp(until)}: {lag}. Export again "
                "later, or pass --allow-incomplete to export what is stored"
            )
        time.sleep(_POLL_INTERVAL_SECONDS)


def _describe_lag(watermarks: Sequence[Watermark], until: datetime) -> str | None:
    oldest = min(watermarks, key=attrgetter("stored_until_us"), default=None)
    if oldest is None or not oldest.stored_until_us:
        return "no sink of this release has caught up with Kafka yet"
    if oldest.stored_until_us < convert_to_microseconds(until):
        stored_until = convert_from_microseconds(oldest.stored_until_us)
        return f"{oldest.topic} is stored up to {format_timestamp(stored_until)}"
    return None
