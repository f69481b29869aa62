"""Serves the NLI endpoint until `stop` is set."""

import asyncio
import logging
import socket
from functools import partial

from scoregate_processor.nli.app import build_application
from scoregate_processor.nli.batcher import REQUEST_TIMEOUT_SECONDS, Batcher
from scoregate_processor.nli.entailment import PredictFunction, compute_entailments
from scoregate_processor.runtime.http import serve_application, serve_monitoring
from scoregate_processor.runtime.task_group import open_task_group

log = logging.getLogger(__name__)


async def serve_nli(
    predict: PredictFunction,
    token: str,
    listen_socket: socket.socket,
    metrics_socket: socket.socket | None,
    stop: asyncio.Event,
) -> None:
    batcher = Batcher(partial(compute_entailments, predict))
    app = build_application(batcher, token)
    async with (
        open_task_group(batcher.run()),
        serve_monitoring(metrics_socket, lambda: None),
        serve_application(
            app, listen_socket, handler_cancellation=True, shutdown_timeout=REQUEST_TIMEOUT_SECONDS
        ),
    ):
        host, port = listen_socket.getsockname()[:2]
        endpoint = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        log.info("serving NLI", extra={"endpoint": endpoint, "needs_token": bool(token)})
        await stop.wait()
