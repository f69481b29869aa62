"""Each provider API beside Chat Completions: added latency, and the gateway's CPU time."""

import asyncio
import random
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from statistics import median

import uvloop

from scoregate_schemas.providers.registry import ADAPTERS
from tests.benchmarks import endpoints, load
from tests.benchmarks.harness import read_cpu_seconds
from tests.benchmarks.tables import Row, format_number

_EXCHANGE_COUNT = 100
_ROUND_COUNT = 800
_PAUSE_SECONDS = 0.003
_MAX_LATENCY_RATIO = 1.1


def encode_api_requests(adapter, exchanges, is_streamed):
    for index, exchange in enumerate(exchanges):
        body = adapter.build_question_request("m", exchange.query, is_streamed)
        path = adapter.build_path(body)
        fields = {"seed": index, "api": adapter.name, "is_streamed": is_streamed}
        extension = {"verdictan": exchange.build_request()["verdictan"]}
        yield load.encode_request(path, fields | body | extension)


async def measure_apis(harness, provider, scoregate, is_streamed):
    """Return each API's median added latency in ms, and its median gateway CPU time in µs.

    One request is in flight at a time, and each round calls every API in a random order.
    """
    exchanges, gateways = harness.get_exchanges()[:_EXCHANGE_COUNT], scoregate.processes["gateway"]
    clients, latencies, cpu_seconds = {}, defaultdict(list), defaultdict(list)
    async with AsyncExitStack() as stack:
        for adapter in ADAPTERS:
            requests = list(encode_api_requests(adapter, exchanges, is_streamed))
            for name, endpoint in (("direct", provider), ("gateway", scoregate)):
                client = load.LoadClient(endpoint.ports, requests, allow_marker=b"}")
                clients[adapter.name, name] = await stack.enter_async_context(client)
                for _ in exchanges:  # the provider encodes each response on its first use
                    await client()
        rng = random.Random(1)
        for _ in range(round(harness.scale_amount(_ROUND_COUNT))):
            for key in rng.sample(list(clients), len(clients)):
                start_seconds = read_cpu_seconds(*gateways)
                latencies[key].append(await load.measure_latency(clients[key], time.perf_counter()))
                await asyncio.sleep(_PAUSE_SECONDS)
                cpu_seconds[key].append(read_cpu_seconds(*gateways) - start_seconds)
    results = {}
    for api in (adapter.name for adapter in ADAPTERS):
        harness.assert_agreement(api, clients[api, "gateway"].outcomes)
        added_seconds = median(latencies[api, "gateway"]) - median(latencies[api, "direct"])
        results[api] = added_seconds * 1000, median(cpu_seconds[api, "gateway"]) * 1e6
    return results


def run_benchmark(harness):
    provider, scoregate, _ = endpoints.start_endpoints(harness)
    for kind, is_streamed in (("reply", False), ("buffered stream", True)):
        results = uvloop.run(measure_apis(harness, provider, scoregate, is_streamed))
        chat_ms, chat_microseconds = results["chat"]
        for api, (added_ms, microseconds) in results.items():
            cells = (
                f"`{api}`, {kind}",
                f"{format_number(added_ms)} ms ({added_ms / chat_ms:.2f}x)",
                f"{format_number(microseconds)} µs ({microseconds / chat_microseconds:.2f}x)",
                "yes" if added_ms <= chat_ms * _MAX_LATENCY_RATIO else "**no**",
            )
            yield Row("apis", cells)
