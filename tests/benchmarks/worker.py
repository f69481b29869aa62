"""Workers, the baseline and the stream-processing peers each drain the same backlog."""

import sys
import time
from contextlib import suppress
from functools import partial
from math import ceil
from statistics import linear_regression

import orjson
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from tests.benchmarks import environments
from tests.benchmarks.harness import (
    FULL_POLICY,
    PARTITION_COUNT,
    RULES_POLICY,
    TARGET_UTILIZATION,
    list_process_tree,
    read_cpu_seconds,
)
from tests.benchmarks.tables import (
    build_result_row,
    build_sizing_row,
    build_target_row,
    format_number,
)

_MIN_SAMPLE_COUNT = 4
_METRICS = ("faithfulness", "relevancy", "bleu", "nli_entailment", "coherence", "completeness")


def sample_progress(stack, process, count):
    """Sample until `count` decisions exist. The slope excludes start-up and the first tenth.

    Returns None if the backlog drained too quickly to fit a line.
    """
    admin = AdminClient({"bootstrap.servers": stack.cluster.brokers, "log_level": 0})
    topic = stack.cluster.get_topic("decisions")
    offset_specs = {
        TopicPartition(topic, index): OffsetSpec.latest() for index in range(PARTITION_COUNT)
    }
    samples, decision_count, peak_bytes, deadline = [], 0, 0, time.monotonic() + 300
    while decision_count < count:
        assert process.poll() is None, f"the process exited with status {process.returncode}"
        assert time.monotonic() < deadline, f"only {decision_count} of {count} decisions"
        time.sleep(0.03)
        if not samples:
            members = list_process_tree(process)
        previous_count = decision_count
        with suppress(KafkaException):  # a new topic has no leaders at first
            decision_count = sum(
                end.result().offset for end in admin.list_offsets(offset_specs).values()
            )
        peak_bytes = max(peak_bytes, *(member.memory_info().rss for member in members))
        if decision_count > max(previous_count, count / 10):
            samples.append((decision_count, read_cpu_seconds(*members), time.monotonic()))
    if len(samples) < _MIN_SAMPLE_COUNT:
        return None
    counts, cpu_times, wall_times = zip(*samples, strict=True)
    return {
        "µs": linear_regression(counts, cpu_times).slope * 1e6,
        "per second": 1 / linear_regression(counts, wall_times).slope,
        "MB": peak_bytes / 1e6,
    }


def drain_backlog(
    harness,
    build_command,
    count,
    *,
    checks_verdicts=True,
    required_metrics=(),
    size_bytes=4000,
    env=None,
):
    """`build_command` takes a stack and the source topic, and returns the command line."""
    initial_count = round(harness.scale_amount(count))
    for count in (initial_count, 2 * initial_count, 4 * initial_count):
        source_topic, stack = harness.create_backlog(count, size_bytes), harness.create_stack()
        with harness.run_process(*build_command(stack, source_topic), env=env) as process:
            if result := sample_progress(stack, process, count):
                break
    assert result, f"{count} events drained in fewer than {_MIN_SAMPLE_COUNT} samples"
    records = stack.read_records("decisions")
    assert {int(record.key(), 16) for record in records} == set(range(count)), "lost decisions"
    if checks_verdicts:
        decisions = [orjson.loads(record.value()) for record in records]
        outcomes = [(int(decision["event_id"], 16), decision["outcome"]) for decision in decisions]
        result["agreement"] = harness.assert_agreement(build_command(stack, source_topic), outcomes)
        for name in required_metrics:
            scored_count = sum(
                decision["details"]["metrics"][name] is not None for decision in decisions
            )
            assert scored_count > 0.9 * count, f"only {scored_count} of {count} have a {name} score"
    return result


def build_worker_command(policy, *options):
    return lambda stack, source_topic: stack.build_command(
        "process", "--policy", policy, "--responses-topic", source_topic, *options
    )


def build_peer_command(*command):
    return lambda stack, source_topic: [
        *command,
        *(stack.cluster.brokers, source_topic, stack.cluster.get_topic("decisions")),
    ]


BASELINE_COMMAND = build_peer_command(sys.executable, "-m", "tests.benchmarks.baseline")


def build_measurements(harness):
    large_count, small_count = 80_000, 8_000
    measurements = {
        "baseline": partial(
            drain_backlog, harness, BASELINE_COMMAND, large_count, checks_verdicts=False
        ),
        "rules": partial(drain_backlog, harness, build_worker_command(RULES_POLICY), large_count),
        "full": partial(
            drain_backlog,
            harness,
            build_worker_command(FULL_POLICY),
            small_count,
            required_metrics=_METRICS,
        ),
    }
    if harness.data_directory:
        generated_harness = harness.copy_with_generated_texts()
        for name in "baseline", "full":
            _, *arguments = measurements[name].args
            measurements[f"{name}, generated"] = partial(
                drain_backlog, generated_harness, *arguments, **measurements[name].keywords
            )
    if harness.includes_peers:
        for name, count, required_metrics in (
            ("guardrails", 4_000, ()),
            ("metrics", 480, _METRICS),
        ):
            command = build_peer_command(
                environments.install_python_peer(name),
                environments.PEER_DIRECTORY / f"quix_{name}.py",
            )
            measurements[name] = partial(
                drain_backlog,
                harness,
                command,
                count,
                required_metrics=required_metrics,
                env=environments.build_offline_environment(),
            )
    return measurements


def warm_up_broker(harness):
    drain_backlog(harness, BASELINE_COMMAND, 80_000, checks_verdicts=False)


def format_cost(result):
    return f"{format_number(result['µs'])} µs"


def estimate_worker_count(result, rate):
    return ceil(rate * result["µs"] / 1e6 / TARGET_UTILIZATION)


def build_sizing_rows(results):
    def format_worker_count(policy, rate):
        return f"{estimate_worker_count(results[policy], rate):,}"

    def format_partition_count(rate):
        """Allow one partition per worker, and one per 10 MB/s of events."""
        min_count = max(PARTITION_COUNT, ceil(rate * 4400 / 10e6))
        return " or ".join(
            f"{max(min_count, estimate_worker_count(results[policy], rate)):,}"
            for policy in policies
        )

    policies = "rules", "full"
    for policy in policies:
        yield build_sizing_row(
            f"Workers, one core each, {policy}", partial(format_worker_count, policy)
        )
    yield build_sizing_row("Partitions, rules or full", format_partition_count)


def run_benchmark(harness):
    warm_up_broker(harness)
    results = harness.run_interleaved(build_measurements(harness))
    for policy, maximum, peer, name, minimum in (
        ("rules", 3, "guardrails", "Quix Streams + Guardrails AI", 5),
        ("full", 20, "metrics", "Quix Streams + pysbd, sacrebleu, rouge-score, jsonschema", 20),
    ):
        worker_result, baseline = results[policy], results["baseline"]
        measure = f"Worker, {policy}: CPU per event, relative to the baseline"
        yield build_target_row(
            measure,
            format_cost(worker_result),
            f"baseline, {format_cost(baseline)}",
            worker_result["µs"] / baseline["µs"],
            maximum=maximum,
        )
        if peer_result := results.get(peer):
            measure = f"Worker, {policy}: events per CPU second, relative to the peer"
            ratio = peer_result["µs"] / worker_result["µs"]
            yield build_target_row(
                measure,
                format_cost(worker_result),
                f"{name}, {format_cost(peer_result)}",
                ratio,
                minimum=minimum,
            )
        yield build_result_row(
            f"One worker, {policy}", f"{worker_result['per second']:,.0f} events per second"
        )
    if generated_result := results.get("full, generated"):
        ratio = generated_result["µs"] / results["baseline, generated"]["µs"]
        yield build_result_row(
            "Worker, full, on generated texts: CPU per event",
            f"{format_cost(generated_result)}, {format_number(ratio)}x the baseline",
        )
    yield from build_sizing_rows(results)
    agreement = min(result.get("agreement", 1) for result in results.values())
    yield build_result_row(
        "Lowest agreement of a stream processor with the library", f"{agreement:.1%}"
    )
