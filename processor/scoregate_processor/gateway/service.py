"""The HTTP gateway's life cycle: start-up, readiness and graceful shutdown."""

import asyncio
import logging
import socket
from contextlib import nullcontext

from scoregate_processor.client.decision_client import DecisionClient
from scoregate_processor.gateway import metrics
from scoregate_processor.gateway.aiohttp_patches import preserve_header_bytes
from scoregate_processor.gateway.base_handler import GatewayContext
from scoregate_processor.gateway.config import GatewayConfig
from scoregate_processor.gateway.listener import GracefulListener
from scoregate_processor.gateway.routes import create_application
from scoregate_processor.gateway.upstream import UpstreamClient
from scoregate_processor.runtime.file_limit import raise_open_file_limit
from scoregate_processor.runtime.http import serve_monitoring
from scoregate_processor.runtime.loop import cancel_startup_on_stop, wait_with_timeout
from scoregate_processor.runtime.task_group import open_task_group

# A gateway that can serve without Kafka waits this long for it, so a normal start is connected.
_KAFKA_STARTUP_WAIT_SECONDS = 3
log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, config: GatewayConfig, client: DecisionClient) -> None:
        self._config = config
        self._client = client
        self._upstream = UpstreamClient(config.upstream_url) if config.upstream_url else None
        self._listener = GracefulListener(
            lambda: client.admission.request_count, config.body_timeout_seconds
        )

    def get_readiness_error(self) -> str | None:
        """A gateway that releases answers without Kafka stays ready without it."""
        if self._listener.is_closing:
            return "stopping"
        if self._config.is_observing or self._client.is_fail_open:
            return None
        return self._client.unready()

    async def serve_requests(
        self,
        stop_event: asyncio.Event,
        api_socket: socket.socket,
        metrics_socket: socket.socket | None,
    ) -> None:
        """On `stop_event`, become unready and finish the in-flight requests.

        If a background task fails, its error is raised at once.
        """
        raise_open_file_limit()
        preserve_header_bytes()
        client, upstream = self._client, self._upstream
        metrics.IN_FLIGHT_REQUESTS.set_function(lambda: client.admission.request_count)
        metrics.READY.set_function(lambda: self.get_readiness_error() is None)
        async with (
            cancel_startup_on_stop(stop_event) as finish_startup,
            client,
            upstream.open_client() if upstream else nullcontext(),
            open_task_group(
                client.raise_on_failure(),
                client.prefixes.channel.task_group.raise_on_failure(),
                client.admission.monitor_event_loop(),
                *([upstream.enforce_read_timeouts()] if upstream else []),
            ) as task_group,
        ):
            if upstream and self._config.is_incremental and not client.is_fail_open:
                await client.prefixes.connect()
            await wait_with_timeout(_KAFKA_STARTUP_WAIT_SECONDS, self._wait_for_kafka())
            context = GatewayContext(self._config, client, upstream, task_group)
            application = create_application(
                context, self.get_readiness_error, self._listener.record_request
            )
            async with (
                serve_monitoring(metrics_socket, self.get_readiness_error),
                self._listener.serve_application(application, api_socket, task_group),
            ):
                finish_startup()
                log.info("listening", extra={"address": "{}:{}".format(*api_socket.getsockname())})
                if not upstream:
                    log.info("there is no --upstream, so only /v1/check is served")
                await stop_event.wait()
        log.info("stopped")

    async def _wait_for_kafka(self) -> None:
        while self._client.unready():
            await asyncio.sleep(0.02)
