"""The HTTP gateway's own metrics. `ClientMetrics` has those of its `DecisionClient`."""

from functools import cache

from prometheus_client import Counter, Gauge

_REQUESTS = Counter("scoregate_gateway_requests", "Requests, by how they ended.", ["result"])
IN_FLIGHT_REQUESTS = Gauge("scoregate_gateway_in_flight_requests", "Requests in flight.")
READY = Gauge("scoregate_gateway_ready", "1 while /readyz returns 200, else 0.")

_get_request_counter = cache(_REQUESTS.labels)


def count_request(result: str) -> None:
    _get_request_counter(result).inc()
