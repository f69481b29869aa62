"""The HTTP API: a POST with `premise` and `hypothesis` returns `entailment`."""

import time

import orjson
from aiohttp import web
from prometheus_client import Counter, Histogram

from scoregate_processor.nli.batcher import Batcher, QueueFullError
from scoregate_processor.nli.entailment import EntailmentRequest
from scoregate_processor.runtime.http import add_probes
from scoregate_processor.runtime.tokens import has_bearer_token

MAX_BODY_BYTES = 1 << 20

REQUESTS = Counter("scoregate_nli_requests", "NLI requests, by HTTP status.", ["status"])
LATENCY_SECONDS = Histogram(
    "scoregate_nli_seconds", "Time to score an NLI request, with its queueing."
)


def build_application(batcher: Batcher, token: str) -> web.Application:
    async def handle_request(request: web.Request) -> web.Response:
        if token and not has_bearer_token(request.headers.get("Authorization", ""), token):
            return _build_response(401, {"error": "the bearer token is not VERDICTAN_NLI_TOKEN"})
        try:
            nli_request, start_time = _parse_request(await request.read()), time.monotonic()
        except web.HTTPRequestEntityTooLarge:
            return _build_response(413, {"error": f"the body is over {MAX_BODY_BYTES:,} bytes"})
        except ValueError as error:
            return _build_response(400, {"error": str(error)})
        try:
            result = await batcher.submit(nli_request)
        except QueueFullError:
            return _build_response(503, {"error": "overloaded: add instances of scoregate nli"})
        LATENCY_SECONDS.observe(time.monotonic() - start_time)
        return _build_response(200, result.to_json())

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    add_probes(app, lambda: None)
    # Any path, so an existing VERDICTAN_NLI_ENDPOINT needs only a new host.
    app.router.add_post("/{path:.*}", handle_request)
    return app


def _parse_request(raw: bytes) -> EntailmentRequest:
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"the body is not JSON: {error}") from None
    for field in EntailmentRequest._fields:
        if not isinstance(body, dict) or not isinstance(body.get(field), str):
            raise ValueError(f'the body needs "{field}", a string')
    return EntailmentRequest(body["premise"], body["hypothesis"])


def _build_response(status: int, body: dict[str, object]) -> web.Response:
    REQUESTS.labels(status).inc()
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return web.json_response(body, status=status, headers=headers)
