import os
import time
from math import log2

from deltalake import DeltaTable
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.archive import tables
from scoregate_processor.archive.compaction import MIN_FILE_COUNT, Compactor, plan_merge
from scoregate_processor.archive.store import Archive
from scoregate_schemas.codec import get_utc_now
from tests.support.archive import convert_values, open_store, read_column
from tests.support.audit import build_decision

TARGET_BYTES = 2**27


@given(st.lists(st.integers(1, 2**20), min_size=1, max_size=8))
def test_merging_bounds_both_the_file_count_and_the_rewritten_bytes(flush_sizes):
    sizes, rewritten_bytes, flush_count = [], 0, 1440
    for index in range(flush_count):
        sizes.append(flush_sizes[index % len(flush_sizes)])
        if limit := plan_merge(sizes, TARGET_BYTES, is_growing=True):
            merged_bytes = sum(size for size in sizes if size < min(limit, TARGET_BYTES // 2))
            sizes = [size for size in sizes if size >= min(limit, TARGET_BYTES // 2)]
            sizes.append(merged_bytes)
            rewritten_bytes += merged_bytes
        assert sum(size < TARGET_BYTES // 2 for size in sizes) < 2 * MIN_FILE_COUNT
    assert rewritten_bytes < sum(sizes) * log2(flush_count)


def test_small_files_are_merged_and_the_replaced_ones_outlast_running_queries(tmp_path):
    store, today = open_store(tmp_path), get_utc_now().isoformat()
    compactor = Compactor(Archive(str(tmp_path)), tables.DECISIONS)

    def flush_decision(event_id, at):
        store.store_rows(convert_values(store, decisions=[build_decision(event_id, at=at)]), [])

    assert compactor.compact_files() == 0
    for index in range(MIN_FILE_COUNT - 1):
        flush_decision(f"e{index}", today)
    assert compactor.compact_files() == 0
    flush_decision("last", today)
    flush_decision("old-1", "2026-01-04T12:00:00Z")
    flush_decision("old-2", "2026-01-04T13:00:00Z")
    event_ids = read_column(tmp_path, "decisions", "event_id")
    assert compactor.compact_files() == MIN_FILE_COUNT + 2
    assert len(DeltaTable(tmp_path / "decisions").file_uris()) == 2

    (tmp_path / "decisions/date=2026-01-04/abandoned.parquet").touch()
    paths = set(tmp_path.glob("decisions/*/*.parquet"))
    for path in paths:
        os.utime(path, (time.time() - 2 * 86400,) * 2)
    compactor.vacuum_files()
    assert [path.name for path in paths if not path.exists()] == ["abandoned.parquet"]
    assert read_column(tmp_path, "decisions", "event_id") == event_ids
