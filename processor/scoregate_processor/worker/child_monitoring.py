"""Serves the metrics and health probes of all `--workers` children on one port."""

import asyncio
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
from aiohttp import web
from prometheus_client import Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from scoregate_processor.runtime.http import build_metrics_response

_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=3)


class _ChildResponse(NamedTuple):
    status: int
    text: str


def build_monitoring_app(child_sockets: Sequence[socket.socket]) -> web.Application:
    ports = [child_socket.getsockname()[1] for child_socket in child_sockets]

    async def handle_probe(request: web.Request) -> web.Response:
        worst_response = max(await _query_children(ports, request.path))
        return web.Response(status=worst_response.status, text=worst_response.text)

    async def handle_metrics(request: web.Request) -> web.Response:
        responses = await _query_children(ports, request.path)
        return build_metrics_response(generate_latest(_MergedCollector(responses)))

    app = web.Application()
    app.router.add_get("/metrics", handle_metrics)
    app.router.add_get("/{probe:healthz|readyz}", handle_probe)
    return app


async def _query_children(ports: Sequence[int], path: str) -> list[_ChildResponse]:
    async def query_child(port: int) -> _ChildResponse:
        with suppress(aiohttp.ClientError, TimeoutError):
            async with session.get(f"http://127.0.0.1:{port}{path}") as response:
                return _ChildResponse(response.status, await response.text())
        return _ChildResponse(HTTPStatus.SERVICE_UNAVAILABLE, "a worker does not respond\n")

    async with aiohttp.ClientSession(timeout=_REQUEST_TIMEOUT) as session:
        return await asyncio.gather(*map(query_child, ports))


class _MergedCollector:
    """The children's metrics, distinguished by a `worker` label."""

    def __init__(self, responses: Sequence[_ChildResponse]) -> None:
        self._responses = responses

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for index, response in enumerate(self._responses):
            if response.status != HTTPStatus.OK:
                continue
            for family in text_string_to_metric_families(response.text):
                for sample in family.samples:
                    sample.labels["worker"] = str(index)
                if families.setdefault(family.name, family) is not family:
                    families[family.name].samples += family.samples
        return families.values()
