"""Counts the attempts at a partition's committed offset, to find poison records. No I/O.

A process that is killed cannot report why, so each owner of a partition writes its attempt to the
commit metadata before it starts, and withdraws it when it releases the partition normally. The
counts that a new owner finds are therefore counts of crashes.
"""

import re
import time
from dataclasses import dataclass, replace
from typing import Self

ISOLATION_THRESHOLD = 2  # Crashes at one offset, after which records are processed one at a time.
POISON_THRESHOLD = 2  # Crashes during one isolated record, after which it is a poison record.
# Isolation is slow, so it ends after this time even if earlier records remain.
_MAX_ISOLATION_SECONDS = 30


@dataclass(frozen=True)
class AttemptCounts:
    total: int = 0
    isolated: int = 0  # Attempts in which the record at the offset was the only one in flight.

    @classmethod
    def parse_metadata(cls, metadata: str | None) -> Self:
        """Read space-separated `key=value` words, and ignore unknown ones."""
        counts = dict(re.findall(r"(?<!\S)(attempts|isolated)=([0-9]{1,9})(?!\S)", metadata or ""))
        return cls(int(counts.get("attempts", 0)), int(counts.get("isolated", 0)))

    def format_metadata(self) -> str:
        counts = {"attempts": self.total, "isolated": self.isolated}
        return " ".join(f"{key}={count}" for key, count in counts.items() if count)


class AttemptTracker:
    """One partition during one assignment."""

    def __init__(self, committed_offset: int | None, crash_counts: AttemptCounts) -> None:
        self.has_started = False
        self._first_offset = committed_offset
        self._crash_counts = crash_counts
        self._isolated_offset: int | None = None
        self._isolation_end_offset = 0
        self.isolation_deadline = 0.0

    def start_attempt(self, first_offset: int, high_watermark: int) -> None:
        """Call before the first record. Records from `high_watermark` on caused no past crash."""
        if first_offset != self._first_offset:
            self._crash_counts = replace(self._crash_counts, isolated=0)
        self.has_started, self._first_offset = True, first_offset
        if self._crash_counts.total >= ISOLATION_THRESHOLD:
            self._isolation_end_offset = high_watermark
        elif self._crash_counts.isolated:  # If this record does not crash again, isolation ends.
            self._isolation_end_offset = first_offset + 1
        self.isolation_deadline = time.monotonic() + _MAX_ISOLATION_SECONDS

    def should_isolate(self, offset: int) -> bool:
        return offset < self._isolation_end_offset and time.monotonic() < self.isolation_deadline

    def is_poison(self, offset: int) -> bool:
        return offset == self._first_offset and self._crash_counts.isolated >= POISON_THRESHOLD

    def start_isolated_attempt(self, offset: int) -> None:
        self._isolated_offset = offset

    def finish_isolated_attempt(self) -> None:
        """The process survived the record, so earlier crashes no longer count against it."""
        self._isolated_offset = None
        self._crash_counts = replace(self._crash_counts, isolated=0)

    def get_counts(self, offset: int, is_releasing: bool) -> AttemptCounts:
        """Return the counts to commit with `offset`. `is_releasing` omits the current attempt."""
        current_count = int(self.has_started and not is_releasing)
        isolated_count = current_count if offset == self._isolated_offset else 0
        if offset == self._first_offset:
            crashes = self._crash_counts
            return AttemptCounts(crashes.total + current_count, crashes.isolated + isolated_count)
        if isolated_count or self.should_isolate(offset):
            # Below the threshold, or every rebalance or unrelated kill would restart isolation.
            return AttemptCounts(ISOLATION_THRESHOLD - 1, isolated_count)
        return AttemptCounts(current_count)
