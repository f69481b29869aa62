"""A low-overhead load generator that sends pre-encoded requests on keep-alive sockets."""

import asyncio
import random
import re
import secrets
import time
from itertools import count
from statistics import quantiles

import orjson

API_KEY = f"sk-{secrets.token_hex(24)}"
STREAMED_EXCHANGE_COUNT = 300  # a stream is forty times the size of its answer
_CONTENT_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
# Portkey responds with 246 if only a non-blocking guardrail fails, and with 446 if it blocks.
_OUTCOMES_AND_MARKERS = {
    b"200": ("allow", None),
    b"246": ("allow", None),
    b"400": ("block", b"content_policy_violation"),
    b"446": ("block", b"hooks_failed"),
}
MAX_PENDING_CALLS = 800  # keeps the sockets under the usual limit of open files


class OverloadedError(Exception):
    pass


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    if content_length := _CONTENT_LENGTH.search(head):
        return head, await reader.readexactly(int(content_length[1]))
    assert b"chunked" in head, head
    chunks = []
    while size := int(await reader.readline(), 16):
        chunks.append((await reader.readexactly(size + 2))[:-2])
    await reader.readline()
    return head, b"".join(chunks)


def encode_request(path, fields, header_lines=b""):
    head = (
        b"POST /v1/%b HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer %b\r\n"
        b"Content-Type: application/json\r\nContent-Length: %d\r\n%b\r\n"
    )
    body = orjson.dumps(fields)
    return head % (path.encode(), API_KEY.encode(), len(body), header_lines) + body


def encode_requests(exchanges, header_lines=b"", **fields):
    bodies = ({"seed": i, **fields, **e.build_request()} for i, e in enumerate(exchanges))
    return [encode_request("chat/completions", body, header_lines) for body in bodies]


class LoadClient:
    """Each call sends the next request to the next port, and appends to `outcomes`."""

    def __init__(self, ports, requests, allow_marker=b'"choices"'):
        self.outcomes, self._allow_marker = [], allow_marker
        self._ports, self._requests, self._call_counter = ports, requests, count()
        self._idle_connections = {port: [] for port in ports}

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for connections in self._idle_connections.values():
            for _, writer in connections:
                writer.close()

    async def __call__(self):
        call_index = next(self._call_counter)
        index, port = call_index % len(self._requests), self._ports[call_index % len(self._ports)]
        idle_connections = self._idle_connections[port]
        reader, writer = (
            idle_connections.pop()
            if idle_connections
            else await asyncio.open_connection("127.0.0.1", port)
        )
        writer.write(self._requests[index])
        head, body = await read_message(reader)
        idle_connections.append((reader, writer))
        if (status := head[9:12]) == b"503":
            raise OverloadedError
        assert status in _OUTCOMES_AND_MARKERS, (status, body)
        outcome, expected_marker = _OUTCOMES_AND_MARKERS[status]
        assert (expected_marker or self._allow_marker) in body, (status, body)
        self.outcomes.append((index, outcome))


async def measure_latency(call, start_time):
    await call()
    return time.perf_counter() - start_time


async def run_closed_loop(call, seconds, client_count=32, pause_seconds=0.0):
    """Each client waits for its response before its next request. Return the latencies."""
    latencies, end_time = [], time.perf_counter() + seconds

    async def run_client():
        while (now := time.perf_counter()) < end_time:
            latencies.append(await measure_latency(call, now))
            await asyncio.sleep(pause_seconds)

    await asyncio.gather(*(run_client() for _ in range(client_count)))
    return latencies


async def run_open_loop(call, seconds, rate):
    """Send with Poisson arrivals. Each latency is measured from the scheduled send time."""
    rng, calls, pending_calls, scheduled_time = random.Random(1), [], set(), time.perf_counter()
    for _ in range(round(rate * seconds)):
        scheduled_time += rng.expovariate(rate)
        # Timers have a resolution of 1 ms, so a call may start slightly early.
        if (delay_seconds := scheduled_time - time.perf_counter()) > 0.001:
            await asyncio.sleep(delay_seconds - 0.0005)
        if len(pending_calls) > MAX_PENDING_CALLS:
            await asyncio.gather(*calls, return_exceptions=True)
            raise OverloadedError
        calls.append(
            asyncio.create_task(measure_latency(call, min(scheduled_time, time.perf_counter())))
        )
        pending_calls.add(calls[-1])
        calls[-1].add_done_callback(pending_calls.discard)
    await asyncio.wait(calls)
    return await asyncio.gather(*calls)


def compute_percentiles(latencies):
    cut_points = quantiles(latencies, n=100, method="inclusive")
    return {"p50": cut_points[49] * 1000, "p99": cut_points[98] * 1000}
