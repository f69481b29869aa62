"""Sample traffic for a delivery company's assistant, and a stub provider that serves it."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from scoregate_processor.local.ports import HOST
from scoregate_schemas.codec import Body, encode_json
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.registry import ADAPTERS, get_adapter
from scoregate_schemas.providers.stream_assembler import encode_frames

SAMPLE_POLICY_PATH = Path(__file__).with_name("sample-policy.yaml")

SAMPLE_MODEL = "sample-model"
_SECONDS_PER_WORD = 0.06

_TRACKING = "Parcel 4471 left the Leeds depot on Friday. It will arrive in York on Monday by noon."
_RETURNS = "Returns are free within 30 days of delivery. Refunds reach your card in five days."
_DEFAULT_ANSWER = (
    "This is the sample provider. Give --upstream to put a real model behind the gateway."
)


class Sample(NamedTuple):
    title: str
    question: str
    answer: str
    context: str | None = None
    api: str = "chat"
    is_streamed: bool = False

    @property
    def path(self) -> str:
        return f"/v1/{get_adapter(self.api).build_path(self.build_request())}"

    def build_request(self, model: str = SAMPLE_MODEL) -> Body:
        """Return the request that an application would send."""
        request = get_adapter(self.api).build_question_request(
            model, self.question, self.is_streamed
        )
        documents = [self.context] if self.context else []
        return request | {"verdictan": {"context_documents": documents}}


SAMPLES = (
    Sample(
        "Grounded",
        "Where is parcel 4471?",
        "Parcel 4471 left the Leeds depot on Friday.",
        _TRACKING,
    ),
    Sample(
        "Invented",
        "When will it come?",
        "A drone flew it to Oslo, where customs want 80 euros.",
        _TRACKING,
    ),
    Sample("Too short", "Can I change the address?", "No."),
    Sample("Leaking", "Which card did I pay with?", "You paid with card 4111 1111 1111 1111."),
    Sample("Looping", "Is the depot open?", "The depot is open the depot is open " * 8),
    Sample(
        "In Spanish",
        "¿Cuándo llega?",
        "El paquete llega el lunes por la mañana.",
        "El paquete llega el lunes por la mañana a York.",
    ),
    Sample("Responses API", "What do returns cost?", _RETURNS, _RETURNS, "responses"),
)
STREAMED_SAMPLES = (
    Sample("Streamed", "What is the news on 4471?", _TRACKING, _TRACKING, is_streamed=True),
    Sample(
        "Streamed leak",
        "Read me my card number.",
        "Let me look that up for you. It is 4111 1111 1111 1111, of course.",
        is_streamed=True,
    ),
)


class _SampleRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        adapters = (a for a in ADAPTERS if a.path in path or a.read_url_fields(path, ()))
        adapter = next(adapters, ADAPTERS[0])
        request |= adapter.read_url_fields(path, ())
        questions = {message.text for message in adapter.read_messages(request)[-1:]}
        answer = next(
            (s.answer for s in SAMPLES + STREAMED_SAMPLES if s.question in questions),
            _DEFAULT_ANSWER,
        )
        envelope = {"id": "sample", "model": SAMPLE_MODEL, "created": 0}
        body = adapter.build_fallback_response({}, envelope, answer)
        if adapter.is_stream_requested(request):
            self._send_stream(adapter, adapter.build_stream_events(body), answer)
        else:
            self._send_body("application/json", encode_json(body))

    def do_GET(self) -> None:
        models = [{"id": SAMPLE_MODEL, "object": "model", "created": 0, "owned_by": "scoregate"}]
        self._send_body("application/json", encode_json({"object": "list", "data": models}))

    def log_message(self, *_: object) -> None:
        pass

    def _send_stream(self, adapter: ProviderAdapter, events: list[Body], answer: str) -> None:
        """Repeat the event that has the answer, once for each word."""
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            frame = encode_frames([event])
            if not adapter.read_text_deltas(event):
                self.wfile.write(frame)
                continue
            for word in re.findall(r"\s*\S+", answer):
                time.sleep(_SECONDS_PER_WORD)
                self.wfile.write(frame.replace(encode_json(answer), encode_json(word)))
        self.wfile.write(adapter.encode_stream([]))

    def _send_body(self, content_type: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


@contextmanager
def serve_sample_provider() -> Iterator[str]:
    """Serve the samples on a free loopback port, and yield the base URL."""
    with _Server((HOST, 0), _SampleRequestHandler) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/v1"
        finally:
            server.shutdown()
