import random

import pyarrow as pa
import pytest

from scoregate_processor.archive import deduplication


@pytest.mark.parametrize("id_count", [1, 40, 3000])
def test_the_first_rows_are_kept_through_any_depth_of_partitions(monkeypatch, id_count):
    monkeypatch.setattr(deduplication, "MAX_BUFFERED_ROW_COUNT", 150)
    rng = random.Random(id_count)
    rows = [
        {
            "decision_id": "é" * ((number := rng.randrange(id_count)) % 30) + str(number),
            "log_time": offset // 100,
            "kafka_partition": offset // 10 % 10,
            "kafka_offset": offset,
        }
        for offset in range(3000)
    ]
    expected_offsets = {row["decision_id"]: row["kafka_offset"] for row in reversed(rows)}
    batches = pa.Table.from_pylist(rng.sample(rows, len(rows))).to_batches(500)
    tables = list(deduplication.select_first_rows(batches))
    offsets = pa.concat_tables(tables)["kafka_offset"].to_pylist()
    assert sorted(offsets) == sorted(expected_offsets.values())
    assert max(table.num_rows for table in tables) <= 150
