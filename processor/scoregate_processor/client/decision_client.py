"""The client for any gateway: publish a finished answer, and await its decision."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any, Literal, Self

from scoregate_processor.client.admission_controller import (
    AdmissionController,
    AdmissionLimits,
    OverloadedError,
    Reservation,
)
from scoregate_processor.client.client_metrics import ClientMetrics
from scoregate_processor.client.decision_channel import DecisionChannel, build_trace_headers
from scoregate_processor.client.event_encoding import (
    PreparedRequest,
    encode_event,
    generate_event_id,
    prepare_request,
    prepare_retry,
    replace_event_id,
)
from scoregate_processor.client.event_publisher import EventPublisher
from scoregate_processor.client.prefix_client import PrefixClient
from scoregate_processor.client.synthetic_decisions import (
    build_synthetic_decision,
    describe_unavailability,
    find_unavailability,
)
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.producer import ProduceError
from scoregate_schemas import Decision, PolicyStamp
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import EXPIRED, UNAVAILABLE
from scoregate_schemas.errors import InputError

_MAX_TIMEOUT_SECONDS = 86_400
# An event is published again only in this first part of its timeout, when a decision can follow.
_REPUBLISH_FRACTION = 0.75
log = logging.getLogger(__name__)


class DecisionClient:
    """An async context manager, shared by all requests on one event loop.

    `settings` are the fields of `Cluster`, such as `brokers` and `topic_prefix`; those left out
    come from the `SCOREGATE_*` variables. With `wait_for_kafka=False`, entering the context returns
    at once and the client connects in the background.
    """

    def __init__(
        self,
        cluster: Cluster | None = None,
        *,
        timeout: float = 20,
        on_timeout: Literal["block", "allow"] = "block",
        expect_policy: str | None = None,
        reply_partition: int | None = None,
        wait_for_kafka: bool = True,
        admission_limits: AdmissionLimits | None = None,
        metrics: ClientMetrics | None = None,
        **settings: Any,
    ) -> None:
        if cluster and settings:
            raise InputError(f"give cluster or its settings ({', '.join(settings)}), not both")
        if not 0 < timeout <= _MAX_TIMEOUT_SECONDS:
            limits = f"greater than 0 and at most {_MAX_TIMEOUT_SECONDS} seconds"
            raise InputError(f"timeout must be {limits}, got {timeout}")
        if on_timeout not in ("block", "allow"):
            raise InputError(f"on_timeout must be 'block' or 'allow', got {on_timeout!r}")
        self.cluster = cluster or Cluster.from_env(**settings)
        self.timeout_seconds = timeout
        self.is_fail_open = on_timeout == "allow"
        self._expected_policy = expect_policy
        self._reply_partition = reply_partition
        self._should_wait_for_kafka = wait_for_kafka
        self._last_policy = PolicyStamp(name="", version="", fingerprint="")
        self._task_reservations: dict[asyncio.Task[Any] | None, Reservation] = {}
        self._metrics = metrics or ClientMetrics()
        self.admission: AdmissionController = AdmissionController(
            timeout,
            admission_limits or AdmissionLimits(),
            get_unpublished_bytes=lambda: self._publisher.pending_bytes,
            count_refusal=lambda limit_name: self._metrics.shed_requests.labels(limit_name).inc(),
        )
        self._metrics.breaker_open.set_function(lambda: self.admission.breaker.is_open)
        self._create_channel()

    async def __aenter__(self) -> Self:
        if not self._should_wait_for_kafka:
            self._channel.connect_in_background()
            return self
        try:
            await self._channel.connect()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(self.prefixes.channel.aclose(), self._channel.aclose())
        self._create_channel()  # so that the client can be entered again

    @property
    def max_event_bytes(self) -> int:
        """The size limit of an event, which is lower on a cluster that limits record size."""
        return self._channel.max_event_bytes

    def unready(self) -> str | None:
        """What is wrong with the connection to Kafka, if anything."""
        return self._channel.get_readiness_error()

    async def raise_on_failure(self) -> None:
        """Wait until a background task fails, and raise its error. A service then exits."""
        await self._channel.task_group.raise_on_failure()

    def admit(self, *, is_observed: bool = False) -> Reservation:
        """Call before the provider is paid. Raises `OverloadedError`; see `build_refusal`."""
        return self.admission.admit(
            len(self._channel.pending_decisions),
            requires_decision=not (is_observed or self.is_fail_open),
        )

    def require_decision_capacity(self) -> None:
        """For a request admitted as observed that needs its decision. Raises `OverloadedError`."""
        if not self.is_fail_open:
            self.admission.require_decision_capacity(len(self._channel.pending_decisions))

    def refusal(self) -> Decision | None:
        """Call before the provider is paid: a block, if its answer could get no decision in time.

        An admitted request counts as being at the provider until the current task calls `decide`,
        calls `refusal` again, or ends.
        """
        task = asyncio.current_task()
        self._close_task_reservation(task)
        try:
            reservation = self.admit()
        except OverloadedError as error:
            return self.build_refusal(error.cause)
        if task:
            self._task_reservations[task] = reservation
            task.add_done_callback(self._close_task_reservation)
        else:
            reservation.close()
        return None

    def take_reservation(self) -> Reservation:
        """Return the reservation that `refusal` made for the current task, or else a new one."""
        task = asyncio.current_task()
        return self._task_reservations.pop(task, None) or Reservation(self.admission)

    def build_refusal(self, cause: str) -> Decision:
        """The block for a request that is refused before it has an event."""
        details = describe_unavailability(cause, is_retryable=cause != "breaker")
        event_id = generate_event_id()
        return build_synthetic_decision(event_id, b"", "block", self._last_policy, details)

    async def decide(
        self,
        request: Body,
        response: Body,
        *,
        metadata: Body | None = None,
        traceparent: str | None = None,
        policy: str | None = None,
        retry_of: Decision | None = None,
    ) -> Decision:
        """Release the answer only if the outcome is `allow`.

        `policy` is the `pack.name` to score it under. `retry_of` is the decision on the previous
        attempt, whose `action` was `retry`.

        With no decision to act on, the reason code is `quality.unavailable`, `details["cause"]`
        says why, and `details["retryable"]` says whether repeating the request can help. Raises
        `InputError` for bodies that make no valid event.
        """
        if (task := asyncio.current_task()) in self._task_reservations:
            self._task_reservations[task].finish_provider_call()
            self._close_task_reservation(task)
        prepared_request, event_id = prepare_request(request, metadata, policy=policy), None
        if retry_of:
            prepared_request, event_id = prepare_retry(prepared_request, retry_of)
        return await self.decide_prepared(
            prepared_request, response, traceparent=traceparent, event_id=event_id
        )

    def decide_prepared(
        self,
        request: PreparedRequest,
        response: Body,
        *,
        latency_ms: float | None = None,
        traceparent: str | None = None,
        event_id: str | None = None,
        reservation: Reservation | None = None,
        released_chars: int = 0,
        retry_deadline: float | None = None,
        **options: Any,
    ) -> Coroutine[Any, Any, Decision]:
        """Like `decide`. It encodes the event at once, so the wait holds no parsed response.

        At `retry_deadline`, a `time.monotonic()` value, the answer is blocked whatever `on_timeout`
        is, because the workers have not had their whole timeout. `options` are `encode_event`'s.
        """
        if reservation:
            reservation.finish_provider_call()
        event_id = event_id or generate_event_id()
        options |= {"latency_ms": latency_ms, "released_chars": released_chars}
        if self.is_fail_open and not self.admission.breaker.should_admit(time.monotonic()):
            return self._release_during_outage(
                self.observe_prepared(
                    request, response, traceparent=traceparent, event_id=event_id, **options
                )
            )
        try:
            event = encode_event(
                event_id,
                request,
                response,
                max_event_bytes=self.max_event_bytes,
                # An answer that is released without its decision must still be scored for audit.
                timeout_seconds=None if self.is_fail_open else self.timeout_seconds,
                **options,
            )
        except InputError:
            if released_chars:
                self.record_undelivered(event_id, "invalid_event", released_chars)
            raise
        expected_policy = request.policy or self._expected_policy
        return self._await_decision(
            event_id, event, traceparent, released_chars, expected_policy, retry_deadline
        )

    def publish_interrupted(
        self,
        request: PreparedRequest,
        response: Body,
        *,
        event_id: str,
        latency_ms: float,
        released_chars: int,
        cause: str,
    ) -> None:
        """Publish what has arrived of a stream that failed after some of it was released."""
        options: Body = {"latency_ms": latency_ms, "released_chars": released_chars}
        self._publish_without_waiting(event_id, request, response, is_unfinished=True, **options)
        self.record_undelivered(event_id, cause, released_chars)

    def observe(
        self,
        request: Body,
        response: Body,
        *,
        metadata: Body | None = None,
        traceparent: str | None = None,
        policy: str | None = None,
    ) -> Decision:
        """Publish without waiting. An event that cannot be published is counted, not raised."""
        try:
            prepared_request = prepare_request(request, metadata, policy=policy)
        except InputError as error:
            return self.drop_observed_event(generate_event_id(), error)
        return self.observe_prepared(prepared_request, response, traceparent=traceparent)

    def observe_prepared(
        self,
        request: PreparedRequest,
        response: Body,
        *,
        event_id: str | None = None,
        **options: Any,
    ) -> Decision:
        """`options` are `traceparent` and those of `encode_event`."""
        event_id = event_id or generate_event_id()
        event = self._publish_without_waiting(
            event_id, request, response, is_observed=True, **options
        )
        return self.build_deferred_decision(event_id, event)

    def drop_observed_event(self, event_id: str, error: InputError) -> Decision:
        """Count an observed answer that makes no valid event as unpublished."""
        self._count_unpublished_event(event_id, str(error))
        return self.build_deferred_decision(event_id)

    def build_deferred_decision(self, event_id: str, event: bytes = b"") -> Decision:
        details = {"cause": "observed"}
        return build_synthetic_decision(event_id, event, "allow", self._last_policy, details)

    def record_undelivered(self, event_id: str, cause: str, released_chars: int = 0) -> None:
        """Tell audit that the caller did not receive the response, whatever its decision says."""
        self._publisher.publish_receipt(event_id, "nothing", cause, released_chars)

    def _publish_without_waiting(
        self,
        event_id: str,
        request: PreparedRequest,
        response: Body,
        traceparent: str | None = None,
        **options: Any,
    ) -> bytes:
        """Return the event, which is empty if the bodies make none."""
        try:
            event = encode_event(
                event_id, request, response, max_event_bytes=self.max_event_bytes, **options
            )
        except InputError as error:
            self._count_unpublished_event(event_id, str(error))
            return b""
        self._publisher.publish_event(event_id, event, build_trace_headers(traceparent))
        return event

    def _create_channel(self) -> None:
        self._publisher: EventPublisher = EventPublisher(
            self.cluster,
            "responses",
            count_failure=self._count_unpublished_event,
            is_queue_full=lambda: self.admission.is_publish_queue_full,
        )
        self._channel = DecisionChannel(
            self.cluster,
            self._publisher,
            written_kinds=["responses", "receipts"],
            reply_kind="decisions",
            timeout_seconds=self.timeout_seconds,
            reply_partition=self._reply_partition,
            on_decisions=lambda: self.admission.breaker.record_success(time.monotonic()),
        )
        self.prefixes = PrefixClient(
            self.cluster, self._metrics, self.timeout_seconds, self._expected_policy
        )

    def _count_unpublished_event(self, event_id: str, cause: str) -> None:
        self._metrics.unpublished_events.inc()
        log.warning("an event was not published", extra={"event_id": event_id, "cause": cause})

    async def _await_decision(
        self,
        event_id: str,
        event: bytes,
        traceparent: str | None,
        released_chars: int,
        expected_policy: str | None,
        retry_deadline: float | None,
    ) -> Decision:
        published_at, request_decision = time.monotonic(), self._channel.request_decision
        deadline = retry_deadline or published_at + self.timeout_seconds
        republish_before = published_at + self.timeout_seconds * _REPUBLISH_FRACTION
        try:
            decision = await request_decision(event_id, event, traceparent, deadline)
            if decision.reason_code == EXPIRED and time.monotonic() < republish_before:
                # A worker that has just started must judge its backlog by clocks, which can be
                # skewed. It measures the age of a new event itself.
                log.warning("an event expired early, which indicates clock skew")
                expired_event_id, event_id = event_id, generate_event_id()
                event = replace_event_id(event, expired_event_id, event_id)
                decision = await request_decision(event_id, event, traceparent, deadline)
        except asyncio.CancelledError:
            self.record_undelivered(event_id, "disconnect", released_chars)
            raise
        except TimeoutError:
            if not retry_deadline:
                self.admission.record_timeout(published_at)
            has_live_worker = self.admission.breaker.has_decision_since(published_at)
            details = describe_unavailability("timeout", is_retryable=has_live_worker)
            is_released = self.is_fail_open and not retry_deadline
            return self._report_undecided(event_id, event, details, is_released, released_chars)
        except ProduceError:
            details = describe_unavailability("unpublished")
            return self._report_undecided(
                event_id, event, details, self.is_fail_open, released_chars
            )
        self._metrics.wait_seconds.observe(time.monotonic() - published_at)
        self.admission.record_decision(published_at, is_expired=decision.reason_code == EXPIRED)
        self._last_policy = decision.policy
        if unavailability := find_unavailability(decision, expected_policy):
            return self._report_undecided(event_id, event, unavailability, False, released_chars)
        return decision

    async def _release_during_outage(self, deferred_decision: Decision) -> Decision:
        self._metrics.undecided_answers.labels("breaker").inc()
        details = describe_unavailability("breaker", is_retryable=False)
        return deferred_decision.model_copy(update={"reason_code": UNAVAILABLE, "details": details})

    def _report_undecided(
        self, event_id: str, event: bytes, details: Body, is_released: bool, released_chars: int
    ) -> Decision:
        cause = details["cause"]
        self._metrics.undecided_answers.labels(cause).inc()
        log.warning("no decision to act on", extra={"event_id": event_id, "cause": cause})
        if cause not in ("expired", "remote_outage"):  # those decisions already record the block
            self._publisher.publish_receipt(
                event_id, "answer" if is_released else "nothing", cause, released_chars
            )
        outcome: Literal["allow", "block"] = "allow" if is_released else "block"
        return build_synthetic_decision(event_id, event, outcome, self._last_policy, details)

    def _close_task_reservation(self, task: asyncio.Task[Any] | None) -> None:
        if task and (reservation := self._task_reservations.pop(task, None)):
            reservation.close()
            task.remove_done_callback(self._close_task_reservation)
