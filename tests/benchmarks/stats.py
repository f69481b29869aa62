"""Measures `audit stats` on the archive and on SQLite. Run it from the repository's root:

    python -m tests.benchmarks.stats --decisions 10000000

A sample of real decisions is repeated with new ids and times. The database is filled with fewer
decisions, unless --db-decisions says otherwise, and its time is scaled to the archive's size.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scoregate_processor.archive.appender import append_batch, build_batch
from scoregate_processor.archive.rows import convert_decision
from scoregate_processor.archive.store import Archive
from scoregate_processor.archive.tables import DECISIONS, SCORE_COLUMNS, TIME
from scoregate_processor.audit.database import Database
from scoregate_processor.audit.store import store_batch
from scoregate_processor.storage.records import convert_to_microseconds
from scoregate_schemas import read_event
from scoregate_schemas.codec import encode_json
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.benchmarks.harness import FULL_POLICY, PARTITION_COUNT, print_progress
from tests.benchmarks.traffic import generate_varied_events
from tests.support import audit
from tests.support.archive import build_record
from tests.support.stack import SCOREGATE

SAMPLE_SIZE = 10_000
FILE_ROW_COUNT = 500_000
DUPLICATE_SHARE = 0.005
START, DURATION = datetime(2026, 1, 1, tzinfo=UTC), timedelta(days=14)
STATS_ARGUMENTS = [
    *("audit", "stats", "--by", "response_model,metadata.tenant", "--json"),
    *("--compare", "7d", "--until", (START + DURATION).isoformat()),
]


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    group_count: int


def build_sample(decision_count):
    """The texts repeat, so noise is added to the scores."""
    builder, rng = DecisionBuilder(Scorer.from_file(FULL_POLICY)), random.Random(1)
    events = generate_varied_events(min(decision_count, SAMPLE_SIZE))
    decisions = [builder.build_decision(raw, read_event(raw), None) for raw in events]
    for decision in decisions:
        scores = decision["details"]["metrics"]
        for name in filter(scores.get, SCORE_COLUMNS):
            scores[name] = round(max(0, scores[name] - rng.expovariate(1 / 8)), 2)
    return decisions


def generate_ids(count):
    data = pa.py_buffer(random.randbytes(16 * count).hex().encode())
    return (
        pa.Array.from_buffers(pa.binary(32), count, [None, data]).cast(pa.binary()).cast("string")
    )


def fill_archive(url, sample, decision_count):
    archive, rng = Archive(url), random.Random(2)
    table = archive.ensure_table(DECISIONS)
    rows = [convert_decision(build_record("decisions", encode_json(d))) for d in sample]
    sample_table = build_batch(
        DECISIONS, [(*row, "scoregate.decisions", 0, 0, 0, 0) for row in rows]
    )
    step_us = DURATION // timedelta(microseconds=1) // decision_count
    for start in range(0, decision_count, FILE_ROW_COUNT):
        count = min(FILE_ROW_COUNT, decision_count - start)
        batch = sample_table.take(rng.choices(range(len(sample)), k=count))
        offsets = pa.arange(start, start + count)
        times = pc.add(pc.multiply(offsets, step_us), convert_to_microseconds(START)).cast(TIME)
        columns = dict.fromkeys(DECISIONS.time_columns, times) | {
            **{name: generate_ids(count) for name in ("decision_id", "event_id", "response_id")},
            "date": times.cast(pa.date32()),
            "kafka_offset": offsets,
            "kafka_partition": pa.array(rng.choices(range(PARTITION_COUNT), k=count)),
        }
        batch = replace_columns(batch, columns)
        duplicates = batch.take(sorted(rng.sample(range(count), 1 + int(count * DUPLICATE_SHARE))))
        later_offsets = pc.add(duplicates["kafka_offset"], decision_count)
        duplicates = replace_columns(duplicates, {"kafka_offset": later_offsets})
        append_batch(archive, DECISIONS, table, pa.concat_tables([batch, duplicates]))


def replace_columns(table, columns):
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def fill_database(url, sample, decision_count):
    """It has no duplicates, because the database drops them on insertion."""
    rng = random.Random(3)

    def encode_decision(index):
        created_at = START + DURATION * (index / decision_count)
        fields = {name: rng.randbytes(16).hex() for name in ("event_id", "response_id")}
        # Ascending ids only make the insertion faster: the scan does not use their index.
        fields |= {
            "decision_id": f"{index:032x}",
            "created_at": created_at,
            "decided_at": created_at,
        }
        return encode_json(rng.choice(sample) | fields)

    with closing(Database(url)) as database:
        for indexes in batched(range(decision_count), 16_384, strict=False):
            store_batch(database, audit.build_batch(decisions=map(encode_decision, indexes)))


def measure_stats(store_option, url, decision_count):
    command = [*SCOREGATE, *STATS_ARGUMENTS, store_option, url]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start_time, peak_bytes = time.monotonic(), 0
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        while not (result := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_bytes = max(peak_bytes, read_peak_bytes(process.pid))
            time.sleep(0.01)
        seconds, (_, process.returncode, usage) = time.monotonic() - start_time, result
        errors.seek(0)
        assert process.returncode == 0, errors.read().decode()
        output.seek(0)
        groups = json.load(output)["groups"]
    assert sum(group["count"] + group["previous"]["count"] for group in groups) == decision_count
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, peak_bytes, len(groups))


def read_peak_bytes(pid):
    """`ru_maxrss` would include this process's peak, which a child inherits."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def print_measurement(store_name, decision_count, measurement):
    print(
        f"{store_name:8}{decision_count:12,} decisions{measurement.group_count:5} groups"
        f"{measurement.seconds:8.2f} s{measurement.cpu_seconds:8.2f} CPU s"
        f"{measurement.peak_bytes / 1e6:6.0f} MB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--db-decisions", type=int, help="default: a tenth, but at least 100,000")
    arguments = parser.parse_args()
    archive_count = arguments.decisions
    database_count = arguments.db_decisions or min(archive_count, max(100_000, archive_count // 10))
    sample = build_sample(archive_count)
    with tempfile.TemporaryDirectory() as directory:
        archive_url = f"{directory}/archive"
        database_url, startup_url = (f"sqlite:///{directory}/{n}.db" for n in ("audit", "startup"))
        print_progress("Filling the archive")
        fill_archive(archive_url, sample, archive_count)
        archive = measure_stats("--archive", archive_url, archive_count)
        print_measurement("archive", archive_count, archive)
        print_progress("Filling the database")
        fill_database(database_url, sample, database_count)
        database = measure_stats("--db", database_url, database_count)
        print_measurement("SQLite", database_count, database)
        seconds = database.seconds
        if database_count != archive_count:
            fill_database(startup_url, sample, 1)
            startup_seconds = measure_stats("--db", startup_url, 1).seconds
            seconds = startup_seconds + (seconds - startup_seconds) * archive_count / database_count
            print(
                f"The database has {database_count:,} decisions. Scaled to {archive_count:,}, with "
                f"one start-up of {startup_seconds:.2f} s, it takes an estimated {seconds:.1f} s."
            )
    print(f"The archive is {seconds / archive.seconds:.1f} times as fast.")


if __name__ == "__main__":
    main()
