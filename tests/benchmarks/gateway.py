"""The gateway with one worker on the rules policy: added latency, and CPU time per request."""

import asyncio
import sys
import time
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from itertools import cycle
from math import ceil
from statistics import median

import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.benchmarks import endpoints
from tests.benchmarks.baseline import create_producer
from tests.benchmarks.harness import TARGET_UTILIZATION
from tests.benchmarks.load import (
    MAX_PENDING_CALLS,
    measure_latency,
    run_closed_loop,
    run_open_loop,
)
from tests.benchmarks.tables import (
    build_result_row,
    build_sizing_row,
    build_target_row,
    format_number,
)
from tests.support.release import extract_release

_LATENCY_RUN_COUNT = 5
_REQUESTS_PER_LATENCY_RUN = 150
_SINGLE_CLIENT = {"client_count": 1, "pause_seconds": 0.005}


@asynccontextmanager
async def open_round_trips(harness, cluster):
    """Yield a call that makes one Kafka round trip through the baseline, with no other work."""
    reply_partition = TopicPartition(cluster.get_topic("decisions"), 0)
    events = cycle(harness.generate_events(1000))
    consumer = AIOKafkaConsumer(bootstrap_servers=cluster.brokers, fetch_max_wait_ms=100)

    async def send_round_trip():
        await producer.send(cluster.get_topic("responses"), next(events), b"key", partition=0)
        await consumer.getone()

    async with consumer, create_producer(cluster.brokers) as producer:
        consumer.assign([reply_partition])
        consumer.seek(
            reply_partition, (await consumer.end_offsets([reply_partition]))[reply_partition]
        )
        await send_round_trip()
        yield send_round_trip


async def measure_latency_runs(harness, cluster, provider, scoregate):
    """Return each run's p50 in ms, by name. The calls alternate, so noise affects all alike."""
    async with (
        provider.create_client() as call_provider,
        scoregate.create_client() as call_scoregate,
        open_round_trips(harness, cluster) as send_round_trip,
    ):
        await run_closed_loop(send_round_trip, harness.scale_amount(5), client_count=1)
        calls = {"direct": call_provider, "Scoregate": call_scoregate, "bare": send_round_trip}
        runs = []
        for _ in range(_LATENCY_RUN_COUNT):
            latencies = {name: [] for name in calls}
            for _ in range(round(harness.scale_amount(_REQUESTS_PER_LATENCY_RUN))):
                for name, call in calls.items():
                    await asyncio.sleep(_SINGLE_CLIENT["pause_seconds"])
                    latencies[name].append(await measure_latency(call, time.perf_counter()))
            runs.append({name: median(latencies[name]) * 1000 for name in calls})
    harness.assert_agreement("Scoregate", call_scoregate.outcomes)
    return runs


def build_disk_rows(size_bytes):
    """`size_bytes` is measured at low load, where each record is compressed separately."""
    yield build_result_row("Kafka's disk for an event and its decision", f"{size_bytes:,.0f} bytes")
    yield build_sizing_row(
        "Kafka's disk, 7 days, 3 replicas",
        lambda rate: f"{format_number(rate * size_bytes * 7 * 86_400 * 3 / 1e12)} TB",
    )


def measure_added_latency(harness, provider, scoregate, peers):
    cluster, seconds = harness.create_stack().cluster, harness.scale_amount(2)
    topics = cluster.get_topic("responses"), cluster.get_topic("decisions")
    with harness.run_process(
        sys.executable, "-m", "tests.benchmarks.baseline", cluster.brokers, *topics
    ):
        runs = uvloop.run(measure_latency_runs(harness, cluster, provider, scoregate))
    added_ms = [run["Scoregate"] - run["direct"] for run in runs]
    bare_ms = [run["bare"] for run in runs]
    yield build_target_row(
        "Gateway: added p50 at low load, worst of five runs",
        f"{', '.join(map(format_number, added_ms))} ms",
        f"bare Kafka round trip, {', '.join(map(format_number, bare_ms))} ms",
        max(added / bare for added, bare in zip(added_ms, bare_ms, strict=True)),
        maximum=1.5,
    )
    yield from build_disk_rows(
        scoregate.measure(run_closed_loop, seconds, **_SINGLE_CLIENT)["bytes"]
    )
    provider_ms = median(run["direct"] for run in runs)
    for name, peer in peers.items():
        result = peer.measure(run_closed_loop, seconds, **_SINGLE_CLIENT)
        yield build_result_row(
            f"{name}'s added p50 at low load", f"{format_number(result['p50'] - provider_ms)} ms"
        )


def format_cpu_by_role(results):
    roles = ", ".join(
        f"{role} {format_number(results[role])}" for role in ("gateway", "worker", "broker")
    )
    return f"{format_number(results['µs'])} µs ({roles})"


def format_peak(result):
    return f"{result['per second']:,.0f} per second, p99 {format_number(result['p99'])} ms"


def measure_peak_throughput(harness, scoregate, peers):
    results = harness.run_interleaved(
        {
            name: partial(endpoint.measure, run_closed_loop, harness.scale_amount(3))
            for name, endpoint in ({"Scoregate": scoregate} | peers).items()
        }
    )
    result = results["Scoregate"]
    yield build_result_row(
        "Gateway, 32 clients", f"{format_peak(result)}; {format_cpu_by_role(result)}"
    )
    cores_per_request = result["gateway"] / 1e6 / TARGET_UTILIZATION
    yield build_sizing_row(
        "Gateways, one core each", lambda rate: f"{ceil(rate * cores_per_request):,}"
    )
    for name in peers:
        yield build_result_row(f"{name}, 32 clients", format_peak(results[name]))
        yield build_target_row(
            f"Gateway, worker and broker: requests per CPU second, relative to {name}",
            f"{format_number(result['µs'])} µs",
            f"{name}, {format_number(results[name]['µs'])} µs",
            results[name]["µs"] / result["µs"],
            minimum=2,
        )
    if peers:
        # At 100% of its peak rate, the peer's queue would grow without bound.
        rate = round(0.9 * results["Portkey"]["per second"])
        yield from measure_at_rate(harness, scoregate, peers["Portkey"], rate)


def measure_at_rate(harness, scoregate, portkey, rate):
    # In this time, the queue reaches `MAX_PENDING_CALLS` only if the capacity falls by half.
    seconds = min(harness.scale_amount(3), 2 * MAX_PENDING_CALLS / rate)
    scoregate_result, portkey_result = harness.run_interleaved(
        {
            name: partial(endpoint.measure, run_open_loop, seconds, rate=rate)
            for name, endpoint in (("Scoregate", scoregate), ("Portkey", portkey))
        }
    ).values()
    yield build_target_row(
        "Gateway: p99 at 90% of Portkey's peak",
        f"{format_number(scoregate_result['p99'])} ms",
        f"Portkey, {format_number(portkey_result['p99'])} ms at {rate:,} per second",
        scoregate_result["p99"] / portkey_result["p99"],
        maximum=1,
    )
    yield build_result_row(
        "CPU per request at 90% of Portkey's peak",
        f"{format_cpu_by_role(scoregate_result)}; Portkey {format_number(portkey_result['µs'])} µs",
    )


def measure_buffered_streams(harness, provider, scoregate):
    """Version 0.1's gateway comes from the git history, and a shallow clone omits it."""
    with ExitStack() as stack:
        gateways = {"streams": scoregate}
        if env := extract_release(harness.directory / "release"):
            release = endpoints.run_scoregate(harness, provider, gateway_env=env)
            gateways["streams, version 0.1"] = stack.enter_context(release).warm_up(2)
        result, *release_results = harness.run_interleaved(
            {
                name: partial(
                    gateway.measure, run_closed_loop, harness.scale_amount(2), stream=True
                )
                for name, gateway in gateways.items()
            }
        ).values()
    yield build_result_row(
        "Buffered streams of 250 chunks, 32 clients",
        f"{format_peak(result)}; {format_cpu_by_role(result)}",
    )
    for release_result in release_results:
        yield build_target_row(
            "Buffered streams of 250 chunks: gateway CPU, relative to version 0.1",
            f"{format_number(result['gateway'])} µs",
            f"version 0.1, {format_number(release_result['gateway'])} µs",
            result["gateway"] / release_result["gateway"],
            maximum=0.5,
        )


def measure_gateway_scaling(harness, provider, one_gateway):
    """Each gateway receives the same request rate, and selects its default reply partition."""
    with endpoints.run_scoregate(harness, provider, gateway_count=8) as eight_gateways:
        eight_gateways.warm_up(2)
        results = harness.run_interleaved(
            {
                f"{count} gateways": partial(
                    endpoint.measure, run_open_loop, harness.scale_amount(3), rate=25 * count
                )
                for count, endpoint in ((1, one_gateway), (8, eight_gateways))
            }
        )
    single_cost, scaled_cost = (result["gateway"] for result in results.values())
    cells = f"{format_number(scaled_cost)} µs", f"one gateway, {format_number(single_cost)} µs"
    yield build_target_row(
        "A gateway's CPU per request, with 8 running",
        *cells,
        scaled_cost / single_cost,
        maximum=1.2,
    )


def run_benchmark(harness):
    provider, scoregate, peers = endpoints.start_endpoints(harness)
    yield from measure_added_latency(harness, provider, scoregate, peers)
    yield from measure_peak_throughput(harness, scoregate, peers)
    yield from measure_buffered_streams(harness, provider, scoregate)
    yield from measure_gateway_scaling(harness, provider, scoregate)
