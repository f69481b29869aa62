"""The responses that LiteLLM's proxy gives the guardrail, and its further calls for a retry."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from litellm import ModelResponseStream, OpenAIResponsesAPIConfig
from litellm.proxy import proxy_server
from litellm.proxy.route_llm_request import route_request

from scoregate_processor.enforcement import Action, Replace
from scoregate_processor.enforcement.enforcer import redact_provider_error
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import ProviderError
from scoregate_schemas.masking.masker import ResponseMasker
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.frames import decode_frames
from scoregate_schemas.providers.registry import get_adapter

_STATE_KEY = "scoregate"
# Without these, LiteLLM logs and bills a retry as a call of its own.
_CALL_IDENTITY_KEYS = {"litellm_call_id", "litellm_logging_obj"}
log = logging.getLogger(__name__)


class CheckedCall(NamedTuple):
    adapter: ProviderAdapter
    build_chunk: Callable[[Body], Any]  # as LiteLLM's own type, which its later hooks expect


CHECKED_CALLS = {
    "acompletion": CheckedCall(get_adapter("chat"), lambda event: ModelResponseStream(**event)),
    "aresponses": CheckedCall(
        get_adapter("responses"),
        lambda event: OpenAIResponsesAPIConfig().transform_streaming_response("", event, None),
    ),
}


class HeldResponse:
    """The result of the latest provider call: a response object, or the chunks of a stream."""

    def __init__(self, call_type: str, data: Body, is_stream: bool) -> None:
        self.adapter, self._build_chunk = CHECKED_CALLS[call_type]
        self.is_stream = is_stream
        self._call_type, self._data = call_type, data
        self._response: Any = None

    async def read_response(self, response: Any) -> None:
        self._response = [chunk async for chunk in response] if self.is_stream else response

    async def repeat_call(self, user_api_key_dict: Any) -> bool:
        """Return whether the provider has answered again."""
        # The router has since added its deployment, whose key would be sent in the body.
        keys = set(get_state(self._data)["request_keys"]) - _CALL_IDENTITY_KEYS
        data = {key: value for key, value in self._data.items() if key in keys}
        data["cache"] = {"no-cache": True}  # the cache has the answer that failed
        data["proxy_server_request"] = data["proxy_server_request"] | {
            _STATE_KEY: {"is_retry": True}
        }
        try:
            call = await route_request(
                data=data,
                llm_router=proxy_server.llm_router,
                user_model=proxy_server.user_model,
                route_type=self._call_type,
                user_api_key_dict=user_api_key_dict,
            )
            await self.read_response(await call)
        except Exception as error:  # LiteLLM's errors have no common base class
            log.warning("a retry failed with %s", type(error).__name__)
            return False
        return True

    def load_body(self) -> Body:
        if not self.is_stream:
            return _dump_model(self._response)
        assembler = self.adapter.create_stream_assembler()
        try:
            assembler.feed(self._encode_chunks())
            return assembler.finish()
        except ProviderError as error:
            raise redact_provider_error(error, assembler.build_partial_response()) from None

    def mask_chunks(self, masker: ResponseMasker) -> None:
        events = decode_frames(masker.mask_stream(b"", self._encode_chunks()))
        self._response = list(map(self._build_chunk, events))

    def build_delivery(self, action: Action) -> Any:
        """Return the response object or the chunks that the caller gets."""
        if not isinstance(action, Replace):
            return self._response
        if self.is_stream:
            return list(map(self._build_chunk, self.adapter.build_stream_events(action.response)))
        replacement = type(self._response)(**action.response)
        replacement._hidden_params = self._response._hidden_params  # its cost and routing
        return replacement

    def _encode_chunks(self) -> bytes:
        return self.adapter.encode_stream(list(map(_dump_model, self._response)))


def get_state(data: Body) -> Body:
    """Our state for one request, in a field that callers cannot set and providers never get."""
    state: Body = data.get("proxy_server_request", {}).setdefault(_STATE_KEY, {})
    return state


def _dump_model(model: Any) -> Body:
    body: Body = model.model_dump(mode="json", exclude_none=True, warnings=False)
    return body
