"""Asks the workers about the prefixes of streams.

Prefixes and their decisions have topics of their own, with a short retention. So audit, replay and
other consumers never see them, and they do not count towards admission or the circuit breaker.
"""

import time

from scoregate_processor.client.admission_controller import Reservation
from scoregate_processor.client.client_metrics import ClientMetrics
from scoregate_processor.client.decision_channel import DecisionChannel
from scoregate_processor.client.event_encoding import PreparedRequest, encode_event
from scoregate_processor.client.event_publisher import EventPublisher
from scoregate_processor.client.synthetic_decisions import find_unavailability
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.producer import ProduceError
from scoregate_schemas import Decision
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import WHOLE_ANSWER_REQUIRED

_MAX_UNPUBLISHED_BYTES = 16 * 2**20


class PrefixesUnavailableError(Exception):
    """No further prefix of this stream should be sent."""


class PrefixClient:
    """It connects on first use, unless `connect` is called."""

    def __init__(
        self,
        cluster: Cluster,
        metrics: ClientMetrics,
        timeout_seconds: float,
        expected_policy: str | None,
    ) -> None:
        self._metrics = metrics
        self._timeout_seconds = timeout_seconds
        self._expected_policy = expected_policy
        self._is_started = False
        publisher: EventPublisher = EventPublisher(
            cluster,
            "prefixes",
            count_failure=lambda *_: None,  # `check_prefix` counts it
            is_queue_full=lambda: publisher.pending_bytes > _MAX_UNPUBLISHED_BYTES,
        )
        self.channel = DecisionChannel(
            cluster,
            publisher,
            written_kinds=["prefixes"],
            reply_kind="prefix-decisions",
            timeout_seconds=timeout_seconds,
        )

    async def connect(self) -> None:
        """Raises `ScoregateError`."""
        self._is_started = True
        await self.channel.connect()

    async def check_prefix(
        self,
        event_id: str,
        request: PreparedRequest,
        response: Body,
        *,
        latency_ms: float,
        reservation: Reservation,
    ) -> Decision:
        """The outcome is `allow` if the policy would allow `response` as a whole answer.

        Raises `PrefixesUnavailableError`, `OverloadedError` or `InputError`.
        """
        if not self._is_started:
            self._is_started = True
            self.channel.connect_in_background()
        event = encode_event(
            event_id,
            request,
            response,
            max_event_bytes=self.channel.max_event_bytes,
            latency_ms=latency_ms,
            timeout_seconds=self._timeout_seconds,
            is_unfinished=True,
        )
        deadline = time.monotonic() + self._timeout_seconds
        reservation.reserve(len(event))
        try:
            decision = await self.channel.request_decision(event_id, event, None, deadline)
        except TimeoutError, ProduceError:
            raise self._count_unavailability("undecided") from None
        finally:
            reservation.release(len(event))
        if find_unavailability(decision, request.policy or self._expected_policy):
            raise self._count_unavailability("undecided")
        if decision.reason_code == WHOLE_ANSWER_REQUIRED:
            raise self._count_unavailability("remote_check")
        self._metrics.prefixes.labels("allowed" if decision.outcome == "allow" else "held").inc()
        return decision

    def _count_unavailability(self, result: str) -> PrefixesUnavailableError:
        self._metrics.prefixes.labels(result).inc()
        return PrefixesUnavailableError(result)
