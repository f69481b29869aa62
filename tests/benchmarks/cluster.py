"""Compares a replay on two Dask workers with a local one, over the topic and over the archive.

    python -m tests.benchmarks.cluster [--events N] [--bytes N] [--dask-defaults]

A cluster's CPU time is that of the client, the scheduler and both workers while the command runs.
The rules policy replays N events and a tenth of N, and the six-metric policy a tenth of N.
Dask has the settings of deploy/kubernetes/cluster. It exits 1 if the cluster misses a target.
"""

import argparse
import json
import sys
import tempfile
import uuid
from contextlib import nullcontext
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from confluent_kafka.admin import AdminClient

from tests.benchmarks.harness import read_cpu_seconds
from tests.benchmarks.replay import measure_command
from tests.benchmarks.traffic import generate_varied_events
from tests.support.archive import archive_records
from tests.support.dask_cluster import DaskCluster
from tests.support.deployed import load_yaml
from tests.support.events import write_policy
from tests.support.kafka import open_shared_brokers
from tests.support.replay_history import encode_decisions
from tests.support.stack import Stack

MAX_CPU_RATIO, MAX_MEMORY_RATIO = 1.2, 1.2
POLICY_DIRECTORY = Path(__file__).parent / "policies"
_FLUSH_EVENTS = 20_000


class History(NamedTuple):
    event_count: int
    stack: Stack
    source_options: dict


def read_dask_settings():
    [container] = load_yaml("kubernetes/cluster/every-pod.yaml")["spec"]["template"]["spec"][
        "containers"
    ]
    return {variable["name"]: variable["value"] for variable in container["env"]}


def create_history(brokers, directory, event_count, event_bytes):
    """Put the same events and decisions in topics and in an archive."""
    prefix = f"bench-{uuid.uuid4().hex[:8]}"
    stack = Stack(brokers, prefix, directory, partitions=12).create_topics()
    producer = stack.create_producer(**{"compression.type": "zstd", "linger.ms": 20})
    old_policy = write_policy(directory / "old.yaml", "rules", min_output_chars=20)
    for events in batched(
        generate_varied_events(event_count, event_bytes), _FLUSH_EVENTS, strict=False
    ):
        values_by_kind = {"responses": events, "decisions": encode_decisions(old_policy, events)}
        for kind, values in values_by_kind.items():
            for index, value in enumerate(values):
                producer.produce(stack.cluster.get_topic(kind), value, b"%d" % index)
        assert producer.flush(120) == 0
        archive_records(directory / prefix, **values_by_kind)
    archive_options = ["--archive", directory / prefix, "--responses-topic", "scoregate.responses"]
    return History(event_count, stack, {"topic": [], "archive": archive_options})


def compare_replays(cluster, history, policy_name, source):
    """Print one row. Return the ratio of the CPU times, and the client's peak memory."""
    options = "--policy", POLICY_DIRECTORY / f"{policy_name}.yaml", *history.source_options[source]
    command = history.stack.build_command("replay", *options, "--json", "--id", "benchmark")
    local = measure_command(command)
    processes = cluster.scheduler, *cluster.workers.values()
    start_seconds = [read_cpu_seconds(process) for process in processes]
    client = measure_command([*command, "--scheduler", cluster.address])
    scheduler_seconds, *worker_seconds = (
        read_cpu_seconds(process) - start
        for process, start in zip(processes, start_seconds, strict=True)
    )
    assert client.stdout == local.stdout
    summary = json.loads(client.stdout)
    assert summary["changed"] + summary["unchanged"] == history.event_count, summary
    parts = sum(worker_seconds), scheduler_seconds, client.cpu_seconds
    ratio = sum(parts) / local.cpu_seconds
    microseconds = (s / history.event_count * 1e6 for s in (local.cpu_seconds, sum(parts), *parts))
    print(
        f"{policy_name:7}{source:9}{history.event_count:10,}"
        f"{''.join(f'{value:10.1f}' for value in microseconds)}{ratio:7.2f}{client.peak_mb:10.0f}",
        flush=True,
    )
    return ratio, client.peak_mb


def run_benchmark(cluster, small_history, large_history):
    headings = "local µs", "Dask µs", "workers", "scheduler", "client"
    print(f"{'':16}{'events':>10}{''.join(f'{h:>10}' for h in headings)}{'ratio':>7} client MB")
    meets_targets = True
    for source in ("topic", "archive"):
        # Start-up dominates this run, so only its memory has a target.
        _, small_peak_mb = compare_replays(cluster, small_history, "rules", source)
        rules_ratio, large_peak_mb = compare_replays(cluster, large_history, "rules", source)
        full_ratio, _ = compare_replays(cluster, small_history, "full", source)
        meets_targets &= max(rules_ratio, full_ratio) <= MAX_CPU_RATIO
        meets_targets &= large_peak_mb <= small_peak_mb * MAX_MEMORY_RATIO
    return meets_targets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--bytes", type=int, default=4000)
    parser.add_argument("--brokers", help="default: a local Kafka of its own")
    parser.add_argument("--dask-defaults", action="store_true", help="keep Dask's profiler on")
    options = parser.parse_args()
    with (
        nullcontext(options.brokers) if options.brokers else open_shared_brokers(False) as brokers,
        tempfile.TemporaryDirectory() as directory,
        DaskCluster(
            Path(directory), None if options.dask_defaults else read_dask_settings()
        ) as cluster,
    ):
        histories = [
            create_history(brokers, Path(directory), count, options.bytes)
            for count in (options.events // 10, options.events)
        ]
        try:
            for name in ("first", "second"):
                cluster.start_worker(name)
            cluster.wait_for_workers()
            meets_targets = run_benchmark(cluster, *histories)
        finally:
            clusters = [history.stack.cluster for history in histories]
            topics = [c.get_topic(kind) for c in clusters for kind in ("responses", "decisions")]
            admin = AdminClient({"bootstrap.servers": brokers})
            for deletion in admin.delete_topics(topics).values():
                deletion.exception()
    sys.exit(0 if meets_targets else 1)


if __name__ == "__main__":
    main()
