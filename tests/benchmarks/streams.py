"""Incremental streams: the delay of their first text, their cost, and many of them at once."""

from collections import defaultdict
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median

import orjson
import uvloop

from scoregate_processor.runtime.http import bind_socket
from tests.benchmarks.endpoints import start_endpoints
from tests.benchmarks.harness import read_cpu_seconds
from tests.benchmarks.stream_load import build_stream_input, run_streams
from tests.benchmarks.tables import Row, build_target_row, format_number
from tests.support.events import write_policy
from tests.support.stack import wait_until

_BANS = [{"type": "not-regex", "value": r"\b\d{16}\b"}]
POLICIES = {
    "rules": {"min_output_chars": 20, "assertions": _BANS},
    # The threshold is low so that every stream completes. It does not change the cost.
    "faithfulness": {"assertions": _BANS, "thresholds": {"min_faithfulness": 0.01}},
}
SIZES = list(product((4_000, 100_000), (300, 3_000)))  # bytes of context, and tokens
_STREAMS_PER_SIZE = 10
_REPEAT_COUNTS = {"rules": 40, "faithfulness": 2}
_CONCURRENT_STREAM_COUNT = 500
_MAX_HELD_MIB = 256  # the gateway's default


@contextmanager
def run_stack(harness, policy_name):
    with harness.create_stack() as stack, bind_socket("127.0.0.1", 0) as provider_socket:
        policy = write_policy(harness.directory / "streams.yaml", **POLICIES[policy_name])
        upstream = f"http://127.0.0.1:{provider_socket.getsockname()[1]}/v1"
        stack.worker = stack.start_worker(policy)
        stack.gateway = stack.start_gateway(upstream, "--stream-mode", "incremental")
        stack.run_streams = lambda inputs, spread_seconds: uvloop.run(
            run_streams(stack.gateway, provider_socket, inputs, spread_seconds)
        )
        yield stack


def measure_first_text(stack, policy_name):
    inputs = [build_stream_input(index, 100, 4_000) for index in range(100)]
    stack.run_streams(inputs[:20], 1)  # loads what the first event needs
    delay_ms = median(result.first_text_delay_ms for result in stack.run_streams(inputs, 8))
    measure = f"Incremental stream, {policy_name}: first text after its sentence ends, p50"
    return build_target_row(measure, f"{delay_ms:.1f} ms", "", delay_ms, maximum=20, unit=" ms")


def record_streams(stack):
    """Return the values that the streams of each size wrote to each topic."""
    sizes = SIZES * _STREAMS_PER_SIZE
    inputs = [build_stream_input(i, tokens, size) for i, (size, tokens) in enumerate(sizes)]
    results = stack.run_streams(inputs, 2)
    sizes_by_id = {r.event_id.encode(): size for r, size in zip(results, sizes, strict=True)}
    values = defaultdict(list)
    for kind in ("responses", "decisions", "prefixes", "prefix-decisions"):
        for record in stack.read_records(kind):
            if size := sizes_by_id.get(record.key()):
                values[size, kind].append(record.value())
    return values


def measure_worker_ms(stack, kind, values, repeat_count):
    """Return the CPU time for one stream's events, which the worker reads again as a backlog."""
    events = [orjson.dumps(orjson.loads(value) | {"decide_by": None}) for value in values]
    metric = f"scoregate_{'prefix_' * (kind == 'prefixes')}decisions_total"
    expected_count = stack.worker.read_metric(metric) + len(events) * repeat_count
    _, end_offset = stack.fetch_offsets("workers", kind)[0]
    start_seconds = read_cpu_seconds(stack.worker)
    stack.produce_records(kind, events * repeat_count, partition=0)
    end_offset += len(events) * repeat_count
    wait_until(lambda: stack.fetch_offsets("workers", kind)[0][0] >= end_offset, 120)
    cpu_seconds = read_cpu_seconds(stack.worker) - start_seconds
    assert stack.worker.read_metric(metric) == expected_count
    return cpu_seconds * 1000 / repeat_count / _STREAMS_PER_SIZE


def measure_costs(stack, policy_name, values):
    """Return the incremental and the buffered cost for each size. The latter is the final event."""
    costs = {}
    for size in SIZES:
        final_ms, prefixes_ms = (
            measure_worker_ms(stack, kind, values[size, kind], _REPEAT_COUNTS[policy_name] * factor)
            for kind, factor in (("responses", 5), ("prefixes", 1))
        )
        costs[size] = final_ms + prefixes_ms, final_ms
    return costs


def count_kilobytes(values, size):
    final_kb, prefixes_kb = (
        sum(len(value) for kind in kinds for value in values[size, kind]) / _STREAMS_PER_SIZE / 1000
        for kinds in (("responses", "decisions"), ("prefixes", "prefix-decisions"))
    )
    return final_kb + prefixes_kb, final_kb


def measure_concurrent_streams(stack):
    def read_memory_mib(field):
        status = Path(f"/proc/{stack.gateway.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    inputs = [build_stream_input(i, 1_000, 4_000) for i in range(_CONCURRENT_STREAM_COUNT)]
    start_mib = read_memory_mib("VmRSS")
    results = stack.run_streams(inputs, 10)  # each takes 20 s, so all of them overlap
    growth_mib = read_memory_mib("VmHWM") - start_mib
    measure = (
        f"{len(inputs)} incremental streams of 1,000 tokens at once: the gateway's added memory"
    )
    summary = f"{len(results)} complete"
    return build_target_row(measure, summary, "", growth_mib, maximum=_MAX_HELD_MIB, unit=" MiB")


def run_benchmark(harness):
    start_endpoints(harness)  # which warms up the broker
    with run_stack(harness, "rules") as stack:
        yield measure_first_text(stack, "rules")
        yield measure_concurrent_streams(stack)
        values = record_streams(stack)
        rules_costs = measure_costs(stack, "rules", values)
    with run_stack(harness, "faithfulness") as stack:
        yield measure_first_text(stack, "faithfulness")
        faithfulness_costs = measure_costs(stack, "faithfulness", values)
    for size in SIZES:
        costs = count_kilobytes(values, size), rules_costs[size], faithfulness_costs[size]
        cells = [
            f"{format_number(incremental)} {unit} ({incremental / buffered:.1f}x)"
            for (incremental, buffered), unit in zip(costs, ("KB", "ms", "ms"), strict=True)
        ]
        prefix_count = len(values[size, "prefixes"]) / _STREAMS_PER_SIZE
        name = f"{size[1]:,} tokens, {size[0] // 1000} KB of context"
        yield Row("streams", (name, f"{prefix_count:.1f}", *cells))
