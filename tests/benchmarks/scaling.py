"""A worker's cost by event size, with two processes, with a backlog, and when idle."""

import time
from functools import partial
from itertools import pairwise

from scoregate_schemas import read_event
from scoregate_schemas.codec import encode_json
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.benchmarks.harness import (
    FULL_POLICY,
    RULES_POLICY,
    measure_cpu_microseconds,
    read_cpu_seconds,
)
from tests.benchmarks.inputs import SIZES_BYTES
from tests.benchmarks.tables import build_result_row, build_target_row, format_number
from tests.benchmarks.worker import build_worker_command, drain_backlog

_LABELS = ("300 B", "4 KB", "40 KB", "400 KB")


def encode_decision(builder, raw):
    return encode_json(builder.build_decision(raw, read_event(raw), None))


def measure_size_scaling(harness, policy):
    """Time event bytes to decision bytes without Kafka, whose fixed cost would hide the growth."""
    builder = DecisionBuilder(Scorer.from_file(policy))

    def measure_costs():
        return {
            label: measure_cpu_microseconds(size_calls, harness.scale_amount(0.4))
            for label, size_calls in calls.items()
        }

    calls = {
        label: [
            partial(encode_decision, builder, raw)
            for raw in harness.generate_events(min(1000, 4_000_000 // size_bytes), size_bytes)
        ]
        for label, size_bytes in zip(_LABELS, SIZES_BYTES, strict=True)
    }
    cost_by_size = harness.run_interleaved({policy.stem: measure_costs})[policy.stem]
    steps = pairwise(zip(SIZES_BYTES, cost_by_size.values(), strict=True))
    worst_ratio = max(
        10 * (large_cost / small_cost) / (large_size / small_size)
        for (small_size, small_cost), (large_size, large_cost) in steps
    )
    cells = ", ".join(map(format_number, cost_by_size.values())) + " µs", "at " + ", ".join(_LABELS)
    return build_target_row(
        f"Ten times the size, {policy.stem}: worst step", *cells, worst_ratio, maximum=12
    )


def measure_idle_cpu(harness):
    with harness.create_stack() as stack:
        worker, seconds = stack.start_worker(RULES_POLICY), harness.scale_amount(8)
        time.sleep(1)
        start_cpu_seconds = read_cpu_seconds(worker)
        time.sleep(seconds)
        return build_result_row(
            "An idle worker",
            f"{(read_cpu_seconds(worker) - start_cpu_seconds) / seconds:.1%} of a core",
        )


def run_benchmark(harness):
    yield from (measure_size_scaling(harness, policy) for policy in (RULES_POLICY, FULL_POLICY))
    one_worker, two_workers = harness.run_interleaved(
        {
            f"--workers {count}": partial(
                drain_backlog,
                harness,
                build_worker_command(RULES_POLICY, "--workers", count),
                80_000,
            )
            for count in (1, 2)
        }
    ).values()
    cells = (
        f"{format_number(two_workers['µs'])} µs",
        f"one worker, {format_number(one_worker['µs'])} µs",
    )
    yield build_target_row(
        "`--workers 2`: CPU per event", *cells, two_workers["µs"] / one_worker["µs"], maximum=1.15
    )
    peak_megabytes = {
        "rules, 4 KB": one_worker["MB"],
        "full, 4 KB": drain_backlog(harness, build_worker_command(FULL_POLICY), 4_000)["MB"],
        "rules, 400 KB": drain_backlog(
            harness,
            build_worker_command(RULES_POLICY),
            1_200,
            size_bytes=400_000,
            checks_verdicts=False,
        )["MB"],
        "full, 400 KB": drain_backlog(
            harness,
            build_worker_command(FULL_POLICY),
            100,
            size_bytes=400_000,
            checks_verdicts=False,
        )["MB"],
    }
    cells = (
        ", ".join(map(format_number, peak_megabytes.values())) + " MB",
        "; ".join(peak_megabytes),
    )
    yield build_target_row(
        "A worker's memory with a backlog",
        *cells,
        max(peak_megabytes.values()),
        maximum=150,
        unit=" MB",
    )
    yield measure_idle_cpu(harness)
