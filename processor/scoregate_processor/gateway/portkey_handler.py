"""Handles `POST /v1/check/portkey`, for Portkey's webhook guardrail."""

from collections.abc import Coroutine, Mapping
from typing import Any

from pydantic import ValidationError

from scoregate_processor.gateway.annotation import DecisionAnnotation
from scoregate_processor.gateway.check_handler import CheckHandler
from scoregate_processor.gateway.errors import GatewayError
from scoregate_processor.gateway.headers import JSON_TYPE
from scoregate_schemas.check import PortkeyRequest
from scoregate_schemas.codec import Body, encode_body
from scoregate_schemas.errors import InputError
from scoregate_schemas.event import decode_event_fields
from scoregate_schemas.extension import EXTENSION_KEY

_ACCESS_ERROR_STATUSES = (401, 403, 405)


class PortkeyHandler(CheckHandler):
    _is_before_request: bool
    _is_stream: bool | None

    def _decode_fields(self, body_json: bytes) -> Body:
        try:
            call = PortkeyRequest.model_validate(decode_event_fields(body_json))
        except ValidationError as error:
            detail = error.errors()[0]
            raise InputError(f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}") from None
        self._is_before_request = call.event_type == "beforeRequestHook"
        self._is_stream = call.request.is_streaming_request
        response = {} if self._is_before_request else call.response.body
        return {"request": call.request.body, "response": response, "metadata": call.metadata}

    def _start_check(self, fields: Body) -> Coroutine[Any, Any, None]:
        """Portkey relays a stream whatever the verdict, so only the first hook can stop one."""
        is_unreadable = self._is_stream and not fields["response"]
        if is_unreadable and not self._config.is_observing:
            raise InputError("Portkey does not let a guardrail check a stream; set stream to false")
        if is_unreadable or self._is_before_request:
            self._result = "passed"
            return self._send_verdict({"verdict": True, "data": {}}, {})
        return super()._start_check(fields)

    def _encode_reply(self, annotation: DecisionAnnotation, replacement: Body | None) -> bytes:
        """Encode a `PortkeyReply`."""
        reply = {
            "verdict": annotation.decision.outcome == "allow" or bool(replacement),
            "data": annotation.body_fields[EXTENSION_KEY]["decision"],
        }
        if replacement:
            reply["transformedData"] = {"response": {"json": replacement}}
        return encode_body(reply)

    async def _send_error(self, error: GatewayError) -> None:
        """Without `failOnError`, Portkey releases the answer after any status but 2xx."""
        if error.status in _ACCESS_ERROR_STATUSES:
            await super()._send_error(error)
        else:
            self._body_json = b""
            reply = {"verdict": False, "data": error.build_body(self._adapter)}
            await self._send_verdict(reply, error.headers)

    async def _send_verdict(self, reply: Body, headers: Mapping[str, str]) -> None:
        await self._writer.send_response(
            200, {**headers, "Content-Type": JSON_TYPE}, encode_body(reply)
        )
