"""Serves HTTP applications, and the health probes and metrics that all services share."""

import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from ipaddress import ip_address
from typing import Any

from aiohttp import web
from prometheus_client import REGISTRY, disable_created_metrics, generate_latest
from prometheus_client.registry import Collector

from scoregate_schemas.errors import ScoregateError

# Returns a description of the problem, or None if there is none.
type Probe = Callable[[], str | None]

_LISTEN_BACKLOG = 2048


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a listening socket. With `port` 0, the system selects a free port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_LISTEN_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ScoregateError(f"cannot listen on {host}:{port}: {cause}") from None


def is_loopback_host(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@asynccontextmanager
async def serve_application(
    app: web.Application, server_socket: socket.socket, **runner_options: Any
) -> AsyncIterator[None]:
    """Serve `app` until the block ends, then let the requests in progress finish.

    `runner_options` are passed to aiohttp's `AppRunner`.
    """
    runner = web.AppRunner(app, access_log=None, **runner_options)
    await runner.setup()
    try:
        await web.SockSite(runner, server_socket, backlog=_LISTEN_BACKLOG).start()
        yield
    finally:
        await runner.cleanup()


def add_probes(
    app: web.Application, readiness_probe: Probe, liveness_probe: Probe = lambda: None
) -> None:
    """Add /readyz and /healthz. They run on the service's loop, so a blocked loop fails both."""
    app.router.add_get("/readyz", _create_probe_handler(readiness_probe))
    app.router.add_get("/healthz", _create_probe_handler(liveness_probe))


def serve_monitoring(
    server_socket: socket.socket | None,
    readiness_probe: Probe,
    liveness_probe: Probe = lambda: None,
    collector: Collector = REGISTRY,
) -> AbstractAsyncContextManager[None]:
    """Serve /metrics, /healthz and /readyz, unless `server_socket` is None."""
    if server_socket is None:
        return nullcontext()
    disable_created_metrics()  # type: ignore[no-untyped-call]
    app = web.Application()
    add_probes(app, readiness_probe, liveness_probe)
    app.router.add_get("/metrics", partial(_handle_metrics_request, collector))
    return serve_application(app, server_socket, shutdown_timeout=1)


def build_metrics_response(body: bytes) -> web.Response:
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4"})


async def _handle_metrics_request(collector: Collector, _: web.Request) -> web.Response:
    return build_metrics_response(generate_latest(collector))


def _create_probe_handler(probe: Probe) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle_request(_: web.Request) -> web.Response:
        problem = probe()
        return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")

    return handle_request
