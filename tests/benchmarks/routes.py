"""The gateway's CPU time per request on each kind of route, for the same exchanges.

Run it with `python -m tests.benchmarks.routes`.
"""

import asyncio
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import orjson
import uvloop

from tests.benchmarks import endpoints, load
from tests.benchmarks.harness import BenchmarkHarness, read_cpu_seconds

_CLIENT_COUNT = 32
_REQUESTS_PER_CLIENT = 100


def build_bodies(exchanges):
    """Return the request bodies for each route. The stub provider answers on any path."""
    requests = [{"seed": index, **e.build_request()} for index, e in enumerate(exchanges)]
    pairs = list(zip(requests, (e.build_response() for e in exchanges), strict=True))
    return {
        "chat/completions": requests,
        "check": [{"request": request, "response": response} for request, response in pairs],
        "check/portkey": [
            {"request": {"json": request}, "response": {"json": response}}
            for request, response in pairs
        ],
        "embeddings": requests,
    }


def measure_route(gateway, path, bodies):
    head = b"POST /v1/%b HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n"
    requests = cycle([head % (path.encode(), len(b)) + b for b in map(orjson.dumps, bodies)])

    async def run_client():
        reader, writer = await asyncio.open_connection("127.0.0.1", gateway.ports[0])
        for _ in range(_REQUESTS_PER_CLIENT):
            writer.write(next(requests))
            reply_head, body = await load.read_message(reader)
            is_served = reply_head[9:12] == b"200" and b'"error":' not in body
            assert is_served or b"content_policy_violation" in body, body
        writer.close()

    async def run_clients():
        await asyncio.gather(*(run_client() for _ in range(_CLIENT_COUNT)))

    start_seconds = read_cpu_seconds(*gateway.processes["gateway"])
    uvloop.run(run_clients())
    cpu_seconds = read_cpu_seconds(*gateway.processes["gateway"]) - start_seconds
    return {"µs": cpu_seconds / (_CLIENT_COUNT * _REQUESTS_PER_CLIENT) * 1e6}


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        BenchmarkHarness(Path(directory), False, None, False) as harness,
        endpoints.run_provider(harness) as provider,
        endpoints.run_scoregate(harness, provider) as gateway,
    ):
        measurements = {
            path: partial(measure_route, gateway, path, bodies)
            for path, bodies in build_bodies(harness.get_exchanges()).items()
        }
        for path, result in harness.run_interleaved(measurements).items():
            print(f"/v1/{path}: {result['µs']:.0f} µs")


if __name__ == "__main__":
    main()
