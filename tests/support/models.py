"""A loopback mock of a grader, an embedding model, a webhook and an NLI endpoint.

    with MockModelServer() as models:  # runs in its own thread
        models.grader.score, models.grader.delay_seconds = 0.2, 0.1
        rules = {"grader": models.grader.build_section(), "assertions": [...]}

Words in a request control that call: `HANG` gets no response, and `SCORE=0.3` sets the score.
`python -m tests.support.models [DELAY]` prints its base URL and serves until stdin closes.
"""

import asyncio
import json
import re
import sys
import threading
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aiohttp import web

REASON = "a rationale that quotes the answer"


class ReceivedRequest(NamedTuple):
    body: Any
    headers: Any
    port: int  # the client's, so one for each connection


def build_completion(text, finish_reason="stop"):
    message = {"role": "assistant", "content": text}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


def _build_verdict(body, score):
    return build_completion(json.dumps({"reason": REASON, "score": score}))


def _build_vectors(body, score):
    """Texts that share words point the same way."""
    vectors = [[0.0] * 256 for _ in body["input"]]
    for vector, text in zip(vectors, body["input"], strict=True):
        for word in text.lower().split():
            vector[zlib.crc32(word.encode()) % 256] += 1
    return {"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]}


@dataclass
class MockEndpoint:
    """Any field can be changed while it runs."""

    path: str
    build_default_response: Any
    url: str = ""
    score: float = 1.0
    delay_seconds: float = 0.0
    should_hang: bool = False
    status: int = 200
    first_statuses: list = field(default_factory=list)  # used up before `status`; 0 disconnects
    headers: dict = field(default_factory=dict)
    response: Any = None  # JSON or bytes, replaces the default response
    requests: list[ReceivedRequest] = field(default_factory=list)
    active_count: int = 0
    peak_active_count: int = 0

    def build_section(self, **options):
        """A policy's `grader` or `judge` block."""
        return {"endpoint": self.url, "model": "stand-in", **options}

    async def handle_request(self, request):
        text = await request.text()
        body, port = json.loads(text), request.transport.get_extra_info("peername")[1]
        self.requests.append(ReceivedRequest(body, request.headers, port))
        self.active_count += 1
        self.peak_active_count = max(self.peak_active_count, self.active_count)
        try:
            await asyncio.sleep(3600 if self.should_hang or "HANG" in text else self.delay_seconds)
        finally:
            self.active_count -= 1
        status = self.first_statuses.pop(0) if self.first_statuses else self.status
        if not status:
            request.transport.abort()
        score_match = re.search(r"SCORE=(\d(?:\.\d+)?)", text)
        response = self.response
        if response is None:
            response = self.build_default_response(
                body, float(score_match[1]) if score_match else self.score
            )
        data = response if isinstance(response, bytes) else json.dumps(response).encode()
        return web.Response(body=data, status=status or 500, headers=self.headers)


class MockModelServer:
    def __init__(self, tls=None):
        self.grader = MockEndpoint("/v1/chat/completions", _build_verdict)
        self.judge = MockEndpoint("/judge/chat/completions", _build_verdict)
        self.embeddings = MockEndpoint("/v1/embeddings", _build_vectors)
        self.webhook = MockEndpoint(
            "/hook", lambda _, s: {"pass": s >= 0.5, "score": s, "reason": REASON}
        )
        self.nli = MockEndpoint("/nli", lambda _, score: {"entailment": score})
        self.services = [self.grader, self.judge, self.embeddings, self.webhook, self.nli]
        self._tls = tls

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**26)
        app.add_routes(web.post(service.path, service.handle_request) for service in self.services)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096, ssl_context=self._tls).start()
        self.url = f"http{'s' if self._tls else ''}://127.0.0.1:{self._runner.addresses[0][1]}"
        for service in self.services:
            service.url = self.url + service.path


if __name__ == "__main__":
    with MockModelServer() as models:
        for service in models.services:
            service.delay_seconds = float(sys.argv[1]) if sys.argv[1:] else 0.0
        print(models.url, flush=True)
        sys.stdin.read()
