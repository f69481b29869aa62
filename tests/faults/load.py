"""Seeded load at a set rate. Each generator runs in a thread, and records its results."""

import asyncio
import itertools
import re
import threading
import time
from contextlib import suppress
from hashlib import sha256

import aiohttp

from tests.faults.checker import GatewayResponse
from tests.support.events import VALID_ANSWER, build_event

SERIAL_PATTERN = re.compile(rb"serial-(\d+)")
_serials = itertools.count(1)


def compute_digest(value):
    return sha256(value).hexdigest()[:32]


def find_serial(data):
    return (match := SERIAL_PATTERN.search(data)) and match[1].decode()


def generate_answer(random):
    """Each is unique, and one in five is too short for the policy."""
    return f"serial-{next(_serials)}" + ("" if random.random() < 0.2 else f" {VALID_ANSWER}")


class LoadGenerator:
    """Open-loop load. `rate` is per second, and may be changed while it runs."""

    def __init__(self, rate, random):
        self.rate = rate
        self._random = random
        self._is_stopped = False
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._generate_load()), daemon=True
        )
        self._thread.start()

    def stop_sending(self):
        self._is_stopped = True
        self._thread.join()

    async def _schedule_sends(self):
        due_count, last_time = 0.0, time.monotonic()
        while not self._is_stopped:
            await asyncio.sleep(0.01)
            previous_time, last_time = last_time, time.monotonic()
            due_count += min(last_time - previous_time, 0.25) * self.rate
            while due_count >= 1:
                due_count -= 1
                yield


class EventLoad(LoadGenerator):
    """Produces directly to the responses topic. `invalid_fraction` of the records are invalid."""

    def __init__(self, stack, rate, random, invalid_fraction=0.01):
        self.acknowledged = {}
        self.invalid_fraction = invalid_fraction
        self._producer = stack.create_producer(**{"enable.idempotence": True, "linger.ms": 10})
        self._topic = stack.cluster.get_topic("responses")
        super().__init__(rate, random)

    async def _generate_load(self):
        async for _ in self._schedule_sends():
            if len(self._producer) < 50_000:
                key, value = self._build_record()
                self._producer.produce(self._topic, value, key, on_delivery=self._record_delivery)
            self._producer.poll(0)
        self._producer.flush(60)

    def _build_record(self):
        event_id = f"e{next(_serials)}"
        if self._random.random() >= self.invalid_fraction:
            return event_id, build_event(event_id, generate_answer(self._random))
        return event_id, self._random.choice([b'{"event_id": "%s"}', b"\xff%s"]) % event_id.encode()

    def _record_delivery(self, error, message):
        if not error:
            self.acknowledged[message.partition(), message.offset()] = compute_digest(
                message.value()
            )


class RequestLoad(LoadGenerator):
    """Keeps connections alive. Like a load balancer, it prefers the gateways that are ready, tries
    another only if one refuses to connect, and never repeats a request that may have been read."""

    def __init__(self, urls, rate, random, timeout_seconds=40):
        self.responses = []
        self.timeout_seconds = timeout_seconds
        self._urls, self._unready_urls = urls, set()
        super().__init__(rate, random)

    def list_responses_since(self, start_time):
        """The responses so far to the requests that were sent at or after `start_time`."""
        return [response for response in self.responses[:] if response.sent_at >= start_time]

    async def _generate_load(self):
        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        async with session, asyncio.TaskGroup() as task_group:
            task_group.create_task(self._probe_readiness(session))
            async for _ in self._schedule_sends():
                task_group.create_task(self._send_request(session))

    async def _probe_readiness(self, session):
        while not self._is_stopped:
            for url in self._urls[:]:
                is_ready = False
                with suppress(aiohttp.ClientError, TimeoutError):
                    async with asyncio.timeout(1), session.get(f"{url}/readyz") as response:
                        is_ready = response.ok
                (self._unready_urls.discard if is_ready else self._unready_urls.add)(url)
            await asyncio.sleep(0.5)

    async def _send_request(self, session):
        messages = [{"role": "user", "content": generate_answer(self._random)}]
        body = {"model": "m", "messages": messages, "stream": self._random.random() < 0.3}
        sent_at, result = time.monotonic(), (0, None, None)
        urls = self._random.sample(self._urls, len(self._urls))
        for url in sorted(urls, key=self._unready_urls.__contains__):
            try:
                async with (
                    asyncio.timeout(self.timeout_seconds),
                    session.post(f"{url}/v1/chat/completions", json=body) as response,
                ):
                    serial = find_serial(await response.read())
                    result = response.status, response.headers.get("x-request-id"), serial
            except aiohttp.ClientConnectorError:
                continue
            except aiohttp.ClientError, TimeoutError:
                pass
            break
        self.responses.append(GatewayResponse(*result, sent_at, time.monotonic() - sent_at))
