"""Measures `audit label` and the review page on a full database. Run it from the repository's root:

    python -m tests.benchmarks.review --events 1000000

Kafka holds the events of the newest 50,000 decisions. A page's time is from the key press or the
start of navigation to Chromium's load event, with its redirects.
"""

import argparse
import random
import statistics
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

from sqlalchemy import update

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.tables import labels
from scoregate_schemas import read_event
from tests.benchmarks.audit import (
    RULES,
    build_benchmark_event,
    create_database,
    fill_database,
    run_command,
)
from tests.support.browser import open_page, press_key
from tests.support.events import write_policy
from tests.support.kafka import open_shared_brokers
from tests.support.review import start_review, store_decided_events
from tests.support.stack import Stack

RETAINED_EVENT_COUNT = 50_000
LABEL_COUNT = 10_000
SAMPLED_COUNT = 2_000
LOAD_COUNT = 15
TARGET_MS = 200
PATHS = (
    "",
    "?outcome=stopped",
    "?label=bad",
    "?until=2026-01-01T00:20:00Z",
    "?metadata=tenant%3Dt7&outcome=allow",
    "?model=nowhere",
    "decision?id={event_id}",
    "next?queue=blocks",
    "next?queue=sample",
)


def read_load_ms(page):
    """Return the times until the server's last byte, and until the load event."""
    timing = page.evaluate("performance.getEntriesByType('navigation')[0].toJSON()")
    return timing["responseEnd"], timing["loadEventStart"]


def print_load_times(name, times_ms):
    response_ms, load_ms = map(statistics.median, zip(*times_ms, strict=True))
    max_ms = max(load_ms for _, load_ms in times_ms)
    verdict = "" if load_ms <= TARGET_MS else f"  over {TARGET_MS} ms"
    figures = f"received{response_ms:4.0f} ms, loaded{load_ms:4.0f} ms (max{max_ms:4.0f})"
    print(f"  {figures}  {name}{verdict}", flush=True)


def store_benchmark_labels(stack, url, event_ids):
    path = stack.directory / "labels.csv"
    rows = (f"{event_id},{random.choice(['good', 'bad'])}\n" for event_id in event_ids)
    path.write_text("".join(["id,label\n", *rows]))
    run_command(url, f"label --file {path} --brokers {stack.cluster.brokers}")
    run_command(url, "export --labelled")
    with closing(Database(url)) as database, database.begin_transaction() as connection:
        is_sampled = labels.c.decision_seq % (LABEL_COUNT // SAMPLED_COUNT) == 0
        connection.execute(update(labels).where(is_sampled).values(origin="sample"))


def measure_pages(stack, url, event_count):
    with closing(Database(url)) as database:
        fill_database(database, event_count - RETAINED_EVENT_COUNT, stack.directory)
    events = [*map(build_benchmark_event, range(RETAINED_EVENT_COUNT))]
    store_decided_events(stack, url, stack.directory / "policy.yaml", events)
    event_ids = [read_event(event).event_id for event in random.sample(events, LABEL_COUNT + 1)]
    store_benchmark_labels(stack, url, event_ids[1:])
    with open_page(page_url := start_review(stack, url)) as page:
        for path in PATHS:
            times_ms = []
            for _ in range(LOAD_COUNT):
                page.goto(page_url + path.format(event_id=event_ids[0]))
                times_ms.append(read_load_ms(page))
            print_load_times(f"/{path}", times_ms)
        times_ms = []
        for _ in range(LOAD_COUNT):
            press_key(page, "g")
            times_ms.append(read_load_ms(page))
        print_load_times("label an answer of the sample, and load the next", times_ms)
        start_time = time.monotonic()
        page.goto(f"{page_url}?model=nowhere")
        page.get_by_text("decision matches").wait_for(timeout=600_000)
        print(f"  {time.monotonic() - start_time:5.1f} s to search all decisions for no match")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", dest="event_count", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    arguments = parser.parse_args()
    for kind in [arguments.only] if arguments.only else ["sqlite", "postgres"]:
        with (
            tempfile.TemporaryDirectory() as name,
            open_shared_brokers(False) as brokers,
            create_database(kind, directory := Path(name)) as url,
            Stack(brokers, uuid.uuid4().hex, directory, 12) as stack,
        ):
            write_policy(directory / "policy.yaml", **RULES)
            print(f"{kind}, {arguments.event_count:,} decisions, {LABEL_COUNT:,} labels")
            measure_pages(stack, url, arguments.event_count)


if __name__ == "__main__":
    main()
