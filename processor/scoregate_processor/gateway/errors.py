"""The HTTP status, code, message and headers for each way in which a request can fail."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from scoregate_processor.client.event_encoding import EventTooLargeError
from scoregate_processor.gateway.annotation import DecisionAnnotation
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import UNAVAILABLE
from scoregate_schemas.errors import BrokenStreamError, InputError, ProviderError
from scoregate_schemas.providers.adapter import ProviderAdapter

# The official clients repeat a request after any 5xx, and so pay the provider again.
_NO_RETRY_HEADERS = {"x-should-retry": "false"}
_UNAVAILABLE_MESSAGES = {
    "timeout": "no decision arrived in time",
    "breaker": "decisions have stopped arriving",
    "overload": "the gateway is overloaded",
    "unpublished": "Kafka did not accept the event",
    "unexpected_policy": "the workers run another policy than the gateway expects",
    "expired": "the event expired before a worker read it",
    "remote_outage": "a remote check failed",
}


class GatewayError(Exception):
    """Ends a request with an error. `result` is its label in the metrics, by default `code`."""

    def __init__(
        self,
        status: int,
        code: str | int,
        message: str,
        *,
        headers: Mapping[str, str] | None = None,
        result: str | None = None,
    ) -> None:
        super().__init__(status)  # a provider's message can quote the prompt
        self.status = status
        self.code = code
        self.message = message
        self.headers = headers or {}
        self.result = result or str(code)

    def build_body(self, adapter: ProviderAdapter) -> Body:
        return adapter.build_error_body(self.status, self.code, self.message)


class InvalidRequestError(GatewayError):
    def __init__(self, cause: object) -> None:
        super().__init__(400, "invalid_request", f"The request is refused: {cause}.")


class BadProviderResponseError(GatewayError):
    def __init__(self, cause: object, *, is_permanent: bool = False) -> None:
        message = f"The provider's response cannot be used: {cause}."
        headers = _NO_RETRY_HEADERS if is_permanent else None
        super().__init__(502, "bad_provider_reply", message, headers=headers)


class WithheldError(GatewayError):
    """The policy blocked the answer, or there is no decision to act on."""

    def __init__(self, annotation: DecisionAnnotation, result: str | None = None) -> None:
        decision, headers = annotation.decision, annotation.headers
        if cause := _UNAVAILABLE_MESSAGES.get(decision.details.get("cause", "")):
            if error_code := decision.details.get("error_code"):
                cause += f" ({error_code})"
            status, code, message = 503, UNAVAILABLE, f"The answer cannot be checked: {cause}."
            headers = headers | {"Retry-After": "1"}
            if decision.details.get("retryable") is False:
                headers |= _NO_RETRY_HEADERS
        else:
            status, code = 400, "content_policy_violation"
            message = f"The answer was blocked by the quality policy: {decision.reason_code}."
        super().__init__(status, code, message, headers=headers, result=result or annotation.result)
        self._annotation = annotation

    def build_body(self, adapter: ProviderAdapter) -> Body:
        return super().build_body(adapter) | self._annotation.body_fields


@contextmanager
def convert_response_errors() -> Iterator[None]:
    """Convert the errors of reading or checking a provider's response to `GatewayError`."""
    try:
        yield
    except ProviderError as error:
        raise GatewayError(
            error.status, error.code, error.message, result="provider_error"
        ) from None
    except BrokenStreamError as error:
        raise BadProviderResponseError(f"the stream {error}") from None
    except EventTooLargeError as error:
        message = f"The answer cannot be checked: {error}."
        raise GatewayError(413, "exchange_too_large", message) from None
    except InputError as error:
        raise BadProviderResponseError(error) from None
