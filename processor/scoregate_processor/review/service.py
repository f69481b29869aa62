"""Serves the review page until `stop_event` is set."""

import asyncio
import logging
import socket

from yarl import URL

from scoregate_processor.review.app import ReviewApp
from scoregate_processor.review.pages import compile_templates
from scoregate_processor.runtime.http import serve_application, serve_monitoring

log = logging.getLogger(__name__)


async def serve_review(
    app: ReviewApp,
    listen_socket: socket.socket,
    metrics_socket: socket.socket | None,
    stop_event: asyncio.Event,
) -> None:
    compile_templates()
    async with (
        serve_application(app.create_application(), listen_socket, shutdown_timeout=5),
        serve_monitoring(metrics_socket, lambda: None),
    ):
        host, port = listen_socket.getsockname()[:2]
        url = URL.build(scheme="http", host=host, port=port, path="/")
        log.info("serving the review page", extra={"url": str(url)})
        await stop_event.wait()
