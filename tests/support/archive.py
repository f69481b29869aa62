"""Fills an archive as a sink does, but without Kafka."""

import time
from itertools import count
from types import SimpleNamespace

import pyarrow as pa
from deltalake import DeltaTable

from scoregate_processor.archive.sink import ArchiveStore
from scoregate_processor.archive.store import Archive

_offsets = count()


def build_record(kind, value, **fields):
    """Return a Kafka record that follows all earlier ones."""
    position = {"topic": f"scoregate.{kind}", "partition": 0, "offset": next(_offsets)}
    timestamp = time.time_ns() // 10**6
    return SimpleNamespace(**position | {"value": value, "timestamp": timestamp} | fields)


def open_store(url, has_events=True):
    store = ArchiveStore(Archive(str(url)), has_events, flush_interval_seconds=0)
    store.open()
    return store


def convert_values(store, **values_by_kind):
    """The kinds are decisions, receipts, policies and responses. A value is bytes or a record."""
    return {
        kind: [
            store.converters[kind](build_record(kind, value) if isinstance(value, bytes) else value)
            for value in values
        ]
        for kind, values in values_by_kind.items()
    }


def archive_records(url, **values_by_kind):
    store = open_store(url, has_events="responses" in values_by_kind)
    store.store_rows(convert_values(store, **values_by_kind), [])
    return str(url)


def read_column(url, table, column):
    """Return the sorted values, as the Delta library reads them."""
    options = Archive(str(url)).storage_options
    reader = DeltaTable(f"{url}/{table}", storage_options=options).scan([column])
    return sorted(pa.table(reader)[column].to_pylist())
