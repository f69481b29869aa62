"""Checks an archive against the topics that it was filled from. Pure."""

from collections import Counter
from dataclasses import dataclass, field

type Position = tuple[str, int, int]  # a table's name, and a partition and an offset of its topic


@dataclass
class ArchiveHistory:
    records: dict[Position, str] = field(default_factory=dict)  # the digest of each Kafka record
    erased_positions: set[Position] = field(default_factory=set)  # those that an erasure covers
    rows: list[tuple[Position, str]] = field(default_factory=list)  # of the current snapshots
    snapshot_files: dict[str, int] = field(default_factory=dict)  # the size that the log states
    stored_files: dict[str, int] = field(default_factory=dict)  # the size in the store
    # Any file that has an erased value: current, replaced, uncommitted, or of the log.
    paths_with_erased_values: list[str] = field(default_factory=list)
    lag: int = 0


def find_archive_violations(history):
    """Map each violated rule to the cases that violate it."""
    records, row_counts = history.records, Counter(position for position, _ in history.rows)
    cases_by_rule = {
        "lost": sorted(records.keys() - history.erased_positions - row_counts.keys()),
        "duplicate": [position for position, count in row_counts.items() if count > 1],
        "phantom": sorted(row_counts.keys() - records.keys()),
        "altered": [key for key, digest in history.rows if records.get(key, digest) != digest],
        "missing_file": sorted(history.snapshot_files.items() - history.stored_files.items()),
        "erased_row": sorted(history.erased_positions & row_counts.keys()),
        "erased_value": history.paths_with_erased_values,
        "lag": [history.lag] if history.lag else [],
    }
    return {rule: cases for rule, cases in cases_by_rule.items() if cases}
