"""The vectorized equivalent of `SegmentStatistics.add_decision`. No I/O."""

from array import array
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from scoregate_processor.archive.tables import SCORE_COLUMNS
from scoregate_processor.stats.summary import (
    MAX_GROUP_COUNT,
    MAX_SCORE,
    UNITS_PER_POINT,
    ScoreSummary,
    SegmentStatistics,
    TooManyGroupsError,
)
from scoregate_processor.storage.segments import Segment

_BIN_COUNT = MAX_SCORE + 1
_MAX_CODE_COUNT = 2**63
# This check is early, so it allows for segments that only dropped duplicates have.
_MAX_SEGMENT_COUNT = MAX_GROUP_COUNT * 11 // 10


class _DenseSums:
    """An array of sums, whose indexes are small integers."""

    def __init__(self) -> None:
        self._sums = pa.array([], pa.int64())

    def add_values(self, indexes: pa.Array, values: pa.Array, size: int) -> None:
        """`indexes` are distinct, and less than `size`, which never decreases."""
        padding = pa.repeat(0, size - len(self._sums))
        addends = pc.scatter(values, indexes, max_index=size - 1).fill_null(0)
        self._sums = pc.add(pa.concat_arrays([self._sums, padding]), addends)

    def read_values(self, start: int, count: int = 1) -> array[int]:
        """The result is empty beyond the largest `size`."""
        return array("q", self._sums[start : start + count].to_pylist())


class StatsAccumulator:
    def __init__(self, statistics: SegmentStatistics) -> None:
        self._statistics = statistics
        self._group_indexes: dict[tuple[Segment, bool], int] = {}
        self._sums = defaultdict[str, _DenseSums](_DenseSums)
        self._bin_counts = defaultdict[str, _DenseSums](_DenseSums)

    def encode_groups(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Replace the keys, which can be long, with `group`. It is null unless `is_selected`."""
        names = ["is_selected", "is_previous"]
        names += [f"key_{index}" for index in range(len(self._statistics.keys))]
        codes = _encode_rows(batch.select(names))
        distinct_rows = batch.select(names).take(
            pc.index_in(codes.dictionary, codes.dictionary_decode())
        )
        indexes = [
            self._group_indexes.setdefault((tuple(segment), is_previous), len(self._group_indexes))
            if is_selected
            else None
            for is_selected, is_previous, *segment in zip(
                *distinct_rows.to_pydict().values(), strict=True
            )
        ]
        if len({segment for segment, _ in self._group_indexes}) > _MAX_SEGMENT_COUNT:
            raise TooManyGroupsError(self._statistics.keys)
        groups = pa.array(indexes, pa.int32()).take(codes.indices)
        return batch.drop_columns(names).append_column("group", groups)

    def add_table(self, table: pa.Table) -> None:
        """`table` has the results of `encode_groups`, whose scores are in `UNITS_PER_POINT`."""
        table = table.select(["group", "is_stopped", *SCORE_COLUMNS])
        table = table.filter(pc.is_valid(table["group"])).combine_chunks()
        if not table.num_rows:
            return
        group_count = len(self._group_indexes)
        columns = {"count": pa.repeat(1, table.num_rows), "stopped_count": table["is_stopped"]}
        first_bins = pc.multiply(table["group"], _BIN_COUNT)
        for name in SCORE_COLUMNS:
            units = table[name].cast(pa.int64())
            columns |= {name: units, f"squared_{name}": pc.multiply(units, units)}
            bins = pc.add(first_bins, pc.divide(units, UNITS_PER_POINT)).drop_null()
            if len(bins):
                indexes, counts = pc.value_counts(bins).flatten()
                self._bin_counts[name].add_values(indexes, counts, group_count * _BIN_COUNT)
        grouped = pa.table({"group": table["group"], **columns}).group_by(
            "group", use_threads=False
        )
        sums = grouped.aggregate([(name, "sum") for name in columns])
        for name in columns:
            values = sums[f"{name}_sum"].cast(pa.int64()).combine_chunks()
            self._sums[name].add_values(sums["group"].combine_chunks(), values, group_count)

    def update_statistics(self) -> None:
        pa.default_memory_pool().release_unused()  # Python cannot reuse what the scan has freed
        for (segment, is_previous), index in self._group_indexes.items():
            sums = {name: sum(sums.read_values(index)) for name, sums in self._sums.items()}
            if not sums.get("count"):  # only duplicates were in this group
                continue
            summary = self._statistics.ensure_summary(segment, is_previous)
            summary.count, summary.stopped_count = sums["count"], sums["stopped_count"]
            for name, all_bin_counts in self._bin_counts.items():
                if any(bin_counts := all_bin_counts.read_values(index * _BIN_COUNT, _BIN_COUNT)):
                    summary.scores[name] = ScoreSummary(
                        bin_counts, sums[name], sums[f"squared_{name}"]
                    )


def _encode_rows(batch: pa.RecordBatch) -> pa.DictionaryArray:
    """Return an array whose items are equal exactly where the rows of `batch` are."""
    codes, code_count = pa.scalar(0, pa.int64()), 1
    for column in batch.columns:
        encoded = column.dictionary_encode(null_encoding="encode")
        value_count = len(encoded.dictionary)
        if code_count * value_count > _MAX_CODE_COUNT:
            codes, code_count = codes.dictionary_encode().indices, batch.num_rows
        codes = pc.add(pc.multiply(codes, pa.scalar(value_count, pa.int64())), encoded.indices)
        code_count *= value_count
    return codes.dictionary_encode()
