"""Relays the routes that return no model-written text. They need neither Kafka nor a worker."""

from scoregate_processor.client.admission_controller import Reservation
from scoregate_processor.gateway.base_handler import RequestHandler
from scoregate_processor.gateway.bodies import parse_body
from scoregate_processor.gateway.errors import GatewayError, InvalidRequestError
from scoregate_processor.gateway.headers import select_forwarded_headers
from scoregate_processor.gateway.http_client import HttpResponse
from scoregate_processor.gateway.request_reader import convert_request_errors, read_request_body
from scoregate_processor.gateway.upstream import read_stream_chunks
from scoregate_schemas.codec import decode_json

# What the two connections buffer while the provider writes faster than the caller reads.
_RELAY_BUFFER_BYTES = 2**19
# Many servers let these headers and query parameters change the method, and thereby the route.
_METHOD_OVERRIDE_NAMES = frozenset(
    {"x-http-method-override", "x-http-method", "x-method-override", "_method", "$httpmethod"}
)


class PassThroughHandler(RequestHandler):
    def _admit_request(self) -> Reservation:
        reservation = self._client.admit(is_observed=True)
        reservation.release_worker_capacity()
        return reservation

    async def _serve_request(self) -> None:
        request, policy_header = self._request, self._config.policy_header
        names = map(str.lower, (*request.headers, *request.query))
        if not _METHOD_OVERRIDE_NAMES.isdisjoint(names):
            raise InvalidRequestError("it overrides its method")
        with await self._context.upstream.forward_request(
            request,
            self._route.upstream_path,
            await self._read_body() if request.method in ("POST", "PATCH") else None,
            (policy_header,) if policy_header else (),
            content_type=None,
            service_prefix=self._route.service_prefix,
        ) as response:
            self._provider_headers = select_forwarded_headers(response.headers)
            await self._relay_response(response)

    async def _read_body(self) -> bytes:
        with convert_request_errors():
            content = await read_request_body(self._request, self._config, self._reservation)
            if field := self._route.refused_field:
                body = parse_body(content, self._config.max_body_bytes, decode_json, dict)
                if body.get(field):
                    raise InvalidRequestError(f"with {field}, it returns unchecked model output")
        return content

    async def _relay_response(self, response: HttpResponse) -> None:
        """The body is never held whole, so its size has no limit."""
        writer, headers, content = self._writer, self._provider_headers, response.content
        if content.is_eof() and not content.exception():
            chunk = content.read_nowait()
            self._reservation.reserve(len(chunk))
            await writer.send_response(response.status, headers, chunk)
        else:
            self._reservation.reserve(_RELAY_BUFFER_BYTES)
            await writer.send_headers(response.status, headers, response.content_length)
            try:
                async for chunk in read_stream_chunks(response, is_complete=lambda: False):
                    await writer.write_chunk(chunk)
            except GatewayError as error:
                self._result = self._error_type = error.result
                writer.close_connection()
                return
            await writer.finish_response()
        self._result = "passed"
