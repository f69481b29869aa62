"""A guardrail for LiteLLM's proxy.

It implements the life cycle hooks. LiteLLM never calls `apply_guardrail` for an empty answer or a
refusal, and that hook can replace an answer's text but leaves its reasoning and logprobs.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fastapi import HTTPException
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.proxy.proxy_server import app as proxy_application

from scoregate_processor.client.decision_client import DecisionClient
from scoregate_processor.client.event_encoding import prepare_request
from scoregate_processor.enforcement import (
    PendingExchange,
    Withhold,
    enforce_policy,
)
from scoregate_processor.gateway.annotation import DecisionAnnotation
from scoregate_processor.gateway.errors import (
    GatewayError,
    InvalidRequestError,
    WithheldError,
    convert_response_errors,
)
from scoregate_processor.integrations.litellm_calls import CHECKED_CALLS, HeldResponse, get_state
from scoregate_processor.integrations.litellm_routes import RouteGuard
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import InputError, ScoregateError
from scoregate_schemas.extension import EXTENSION_KEY
from scoregate_schemas.providers.registry import get_adapter

# These return no answer. LiteLLM prefixes some of them with "a". Any other call type is refused.
_UNCHECKED_CALL_TYPES = {
    prefix + name
    for prefix in ("", "a")
    for name in (
        *("embedding", "moderation", "rerank", "search", "ocr", "speech", "transcription"),
        *("image_generation", "image_edit", "video_generation", "video_edit", "video_remix"),
        *("video_extension", "video_status", "video_list", "video_content"),
        *("vector_store_search", "call_mcp_tool", "list_mcp_tools"),
    )
}
log = logging.getLogger(__name__)


class Guardrail(CustomGuardrail):  # type: ignore[misc]
    """`scoregate` holds the arguments of `DecisionClient`, `open_routes` and `policy_header`."""

    def __init__(self, scoregate: Body | None = None, **options: Any) -> None:
        # With either hook alone, context would reach the provider or answers leave unchecked.
        super().__init__(**options | {"event_hook": ["pre_call", "post_call"]})
        self._client_settings = dict(scoregate or {})
        self._open_client_task: asyncio.Task[DecisionClient] | None = None
        self._policy_header = str(self._client_settings.pop("policy_header", None) or "").lower()
        open_routes = self._client_settings.pop("open_routes", [])
        if not isinstance(open_routes, list):
            raise InputError(f"open_routes must be a list of paths, got {open_routes!r}")
        if self.default_on:
            # The proxy is already running, so it is too late for `add_middleware`.
            router = proxy_application.router
            router.middleware_stack = RouteGuard(router.middleware_stack, open_routes)

    async def async_pre_call_hook(self, data: Body, call_type: str, **_: Any) -> Body:
        if call_type in _UNCHECKED_CALL_TYPES or get_state(data).get("is_retry"):
            return data
        extension = {EXTENSION_KEY: data.get(EXTENSION_KEY) or {}}
        with _convert_gateway_errors(data):
            try:
                if not (call := CHECKED_CALLS.get(call_type)):
                    raise InputError(f"an answer of call type {call_type} would leave unchecked")
                call.adapter.validate_request(data)
                # This validates the keys and the metadata before the provider is paid.
                prepare_request(extension, api=call.adapter.name, policy=self._read_policy(data))
            except InputError as error:
                raise InvalidRequestError(error) from None
            if refusal := (await self._get_client()).refusal():
                raise WithheldError(DecisionAnnotation(refusal))
        get_state(data).update(
            call_type=call_type,
            extension=extension,
            called_at=time.monotonic(),
            request_keys=list(data),
        )
        # In place, because LiteLLM keeps using this dictionary.
        upstream_data = dict(call.adapter.build_upstream_request(data))
        data.clear()
        data.update(upstream_data)
        return data

    async def async_post_call_success_hook(
        self, data: Body, user_api_key_dict: Any, response: Any, **_: Any
    ) -> Any:
        state, annotation_fields = get_state(data), getattr(response, EXTENSION_KEY, None)
        # A guardrail that is set on a model is called twice: by the router, then by the proxy.
        is_checked = annotation_fields and annotation_fields == state.get("annotation_fields")
        if is_checked or "call_type" not in state:
            return response
        delivered, annotation = await self._enforce_policy(data, user_api_key_dict, response)
        state["annotation_fields"] = annotation.body_fields[EXTENSION_KEY]
        setattr(delivered, EXTENSION_KEY, state["annotation_fields"])
        return delivered

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: AsyncIterator[Any], request_data: Body, **_: Any
    ) -> AsyncIterator[Any]:
        if "call_type" not in get_state(request_data):
            async for chunk in response:
                yield chunk
            return
        chunks, _annotation = await self._enforce_policy(
            request_data, user_api_key_dict, response, is_stream=True
        )
        for chunk in chunks:
            yield chunk

    async def async_post_call_response_headers_hook(
        self, data: Body, user_api_key_dict: Any, response: Any, request_headers: Any = None
    ) -> Any:
        return get_state(data).get("headers")

    async def _enforce_policy(
        self, data: Body, user_api_key_dict: Any, response: Any, is_stream: bool = False
    ) -> tuple[Any, DecisionAnnotation]:
        """Return what the caller gets. Raises `HTTPException` if the answer is withheld."""
        state = get_state(data)
        held = HeldResponse(state["call_type"], data, is_stream)
        await held.read_response(response)
        client, started_at = await self._get_client(), time.monotonic()
        # LiteLLM keeps keys, headers and its own objects in the same dictionary as the request.
        request = held.adapter.select_request_fields(data) | state["extension"]

        async def repeat_call() -> PendingExchange | None:
            called_at = time.monotonic()
            if not await held.repeat_call(user_api_key_dict):
                return None
            return replace(exchange, provider_seconds=time.monotonic() - called_at)

        with _convert_gateway_errors(data), convert_response_errors():
            exchange = PendingExchange(
                held.adapter,
                prepare_request(request, api=held.adapter.name, policy=self._read_policy(data)),
                held.load_body,
                provider_seconds=started_at - state["called_at"],
                traceparent=data["proxy_server_request"]["headers"].get("traceparent"),
                mask_stream=held.mask_chunks if is_stream else None,
            )
            action = await enforce_policy(client, exchange, repeat_call=repeat_call)
            annotation = DecisionAnnotation(action.decision, time.monotonic() - started_at)
            if isinstance(action, Withhold):
                raise WithheldError(annotation)
        state["headers"] = annotation.headers
        return held.build_delivery(action), annotation

    def _read_policy(self, data: Body) -> str | None:
        """LiteLLM fills `proxy_server_request` itself, so a body cannot supply these headers."""
        if not self._policy_header:
            return None
        name: str = data["proxy_server_request"]["headers"].get(self._policy_header, "")
        return name.strip() or None

    async def _get_client(self) -> DecisionClient:
        """The first request opens it on the proxy's event loop. After a failure, the next does."""
        task = self._open_client_task = self._open_client_task or asyncio.create_task(
            self._open_client()
        )
        try:
            return await asyncio.shield(task)
        except (ScoregateError, TypeError) as error:
            if self._open_client_task is task:
                self._open_client_task = None
            log.error("Scoregate cannot start: %s", error)
            raise HTTPException(503, "The answer cannot be checked: see the proxy's log.") from None

    async def _open_client(self) -> DecisionClient:
        return await DecisionClient(**self._client_settings).__aenter__()


@contextmanager
def _convert_gateway_errors(data: Body) -> Iterator[None]:
    try:
        yield
    except GatewayError as error:
        headers = get_state(data)["headers"] = dict(error.headers)
        # LiteLLM's errors have OpenAI's format on every route.
        raise HTTPException(error.status, error.build_body(get_adapter("chat")), headers) from None
