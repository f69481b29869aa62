"""Compares replay with the live worker, on the same events in the same run.

    python -m tests.benchmarks.replay [--events N] [--bytes N] [--memory] [--brokers HOST:PORT]

Times are those of whole commands, start-up included. Memory is the peak of the summed resident
sizes of a command and its children. It exits 1 if replay misses a target.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import nullcontext, suppress
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import NamedTuple

import psutil
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

from scoregate_processor.kafka.config import TOPIC_KINDS
from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.kafka import open_shared_brokers
from tests.support.stack import Stack

MIN_SPEED_RATIO, MAX_MEMORY_MB = 0.7, 300
RULES = [
    {"type": "not-icontains", "value": "as an ai language model"},
    {"type": "not-regex", "value": r"\b\d{4}-\d{4}-\d{4}-\d{4}\b"},
    {"type": "word-count", "config": {"max": 2000}},
]


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    stdout: bytes


def publish_events(stack, count, event_bytes):
    """One answer in twenty is short, and only the new policy blocks it."""
    producer = stack.create_producer(**{"compression.type": "zstd", "linger.ms": 20})
    long, context = (
        " ".join([VALID_ANSWER] * 16),
        [VALID_ANSWER * max(0, (event_bytes - 1250) // len(VALID_ANSWER))],
    )
    templates = [build_event("ID", answer, context=context) for answer in (long, VALID_ANSWER)]
    for n in range(count):
        key = f"e{n}".encode()
        value = templates[n % 20 == 0].replace(b"ID", key, 1)
        producer.produce(stack.cluster.get_topic("responses"), value, key)
        if n % 5000 == 0:
            producer.flush()
    producer.flush()


def measure_command(command, is_finished=None):
    """A service is stopped once `is_finished()` is true."""
    start_cpu_seconds, start_time, peak_bytes = get_child_cpu_seconds(), time.monotonic(), 0
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        while process.poll() is None and not (is_finished and is_finished()):
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
            time.sleep(0.1)
        seconds = time.monotonic() - start_time
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    output = process.communicate()[0]
    return Measurement(
        seconds, get_child_cpu_seconds() - start_cpu_seconds, peak_bytes / 1e6, output
    )


def get_child_cpu_seconds():
    return sum(getrusage(RUSAGE_CHILDREN)[:2])


def run_benchmark(stack, count, event_bytes, memory_only):
    old = write_policy(stack.directory / "old.yaml", min_output_chars=20, assertions=RULES)
    new = write_policy(stack.directory / "new.yaml", min_output_chars=100, assertions=RULES)
    publish_events(stack.create_topics(), count, event_bytes)
    consumer = Consumer({"bootstrap.servers": stack.cluster.brokers, "group.id": "consumer"})
    runs = {
        "live worker": measure_command(
            stack.build_command("process", "--policy", old),
            lambda: count_decisions(stack, consumer) >= count,
        )
    }
    replay = stack.build_command("replay", "--policy", new, "--json")
    files = ["--report", stack.directory / "r.html", "--changes", stack.directory / "c.jsonl"]
    if not memory_only:
        runs["replay"] = measure_command(replay)
        runs["replay, one process"] = measure_command([*replay, "--workers", "1"])
    runs["replay, with report"] = measure_command([*replay, *files])
    live_seconds = runs["live worker"].seconds
    print(f"{count:,} events of about {event_bytes:,} bytes")
    print(f"{'':22}{'events/s':>10}{'of live':>9}{'a CPU s':>10}{'peak MB':>9}")
    for name, (seconds, cpu_seconds, peak, output) in runs.items():
        print(
            f"{name:22}{count / seconds:10,.0f}{live_seconds / seconds:9.0%}"
            f"{count / cpu_seconds:10,.0f}{peak:9.0f}"
        )
        if name != "live worker":
            result, changed = json.loads(output), len(range(0, count, 20))
            assert (result["changed"], result["unchanged"]) == (changed, count - changed), result
    peak = max(run.peak_mb for name, run in runs.items() if name != "live worker")
    return peak < MAX_MEMORY_MB and (
        memory_only or live_seconds / runs["replay"].seconds >= MIN_SPEED_RATIO
    )


def count_decisions(stack, consumer):
    topic = stack.cluster.get_topic("decisions")
    partitions = (TopicPartition(topic, number) for number in range(stack.cluster.partitions))
    return sum(consumer.get_watermark_offsets(partition, 30)[1] for partition in partitions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--bytes", type=int, default=4000)
    parser.add_argument("--brokers", help="default: a local Kafka of its own")
    parser.add_argument("--memory", action="store_true", help="only the replay with a report")
    options = parser.parse_args()
    with (
        nullcontext(options.brokers) if options.brokers else open_shared_brokers(False) as brokers,
        tempfile.TemporaryDirectory() as directory,
        Stack(brokers, f"bench-{uuid.uuid4().hex[:8]}", Path(directory), partitions=12) as stack,
    ):
        try:
            meets_targets = run_benchmark(stack, options.events, options.bytes, options.memory)
        finally:
            admin = AdminClient({"bootstrap.servers": brokers})
            for deletion in admin.delete_topics(
                list(map(stack.cluster.get_topic, TOPIC_KINDS))
            ).values():
                deletion.exception()
    sys.exit(0 if meets_targets else 1)


if __name__ == "__main__":
    main()
