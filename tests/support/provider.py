"""A mock model provider, on loopback. By default its answer is the question itself."""

import asyncio
import json
import threading
from typing import NamedTuple

from aiohttp import web

from scoregate_processor.runtime.http import bind_socket, serve_application
from scoregate_schemas.providers.registry import ADAPTERS, read_exchange

EVENT_STREAM = "text/event-stream"


class ReceivedRequest(NamedTuple):
    http: web.Request
    body: dict | bytes | None


async def echo_question(request, body, answer=None):
    path = request.path
    adapters = (a for a in ADAPTERS if path.endswith(a.path) or a.read_url_fields(path, ()))
    adapter = next(adapters, None)
    if adapter is None:
        raise web.HTTPNotFound
    body = body | adapter.read_url_fields(path, ())
    question = read_exchange(body, {}, adapter.name).messages[-1].text
    fields = {"id": "r1", "model": "m", "created": 1, "created_at": 1}
    response = adapter.build_fallback_response({}, fields, answer or question)
    if adapter.is_stream_requested(body):
        stream = adapter.encode_stream(adapter.build_stream_events(response))
        return web.Response(body=stream, content_type=EVENT_STREAM)
    return web.json_response(response)


async def start_event_stream(request, headers=None):
    response = web.StreamResponse(headers={"Content-Type": EVENT_STREAM} | (headers or {}))
    await response.prepare(request)
    return response


class Provider:
    """Set `answer` to an async function of the HTTP request and its parsed body."""

    def __init__(self, should_record_requests=True):
        self.reset_state()
        self._should_record_requests = should_record_requests
        self._socket = bind_socket("127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"

    def reset_state(self):
        self.answer = echo_question
        self.requests = []

    def set_response(self, body, **options):
        """`options` are those of aiohttp's `Response`."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()

        async def send_response(*_):
            return web.Response(body=content, **{"content_type": "application/json"} | options)

        self.answer = send_response

    def __enter__(self):
        self._loop, self._stop_event = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._serve_requests()]
        )
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop_event.set)
        self._thread.join()
        self._loop.close()

    async def _serve_requests(self):
        application = web.Application(client_max_size=2**26)
        application.router.add_route("*", "/{path:.*}", self._handle_request)
        async with serve_application(
            application, self._socket, shutdown_timeout=0.1, handler_cancellation=True
        ):
            await self._stop_event.wait()

    async def _handle_request(self, request):
        body = await request.read() or None
        is_upload = request.content_type == "multipart/form-data" or "upload_id" in request.query
        if body and not is_upload:
            body = json.loads(body)
        if self._should_record_requests:
            self.requests.append(ReceivedRequest(request, body))
        return await self.answer(request, body)
