"""Selects the adapter for a route, an event's `api` field, or the shape of a body."""

from scoregate_schemas.codec import Body
from scoregate_schemas.exchange import Exchange
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.anthropic_messages import AnthropicMessagesAdapter
from scoregate_schemas.providers.gemini import GeminiAdapter
from scoregate_schemas.providers.openai_chat import OpenAIChatAdapter
from scoregate_schemas.providers.openai_responses import OpenAIResponsesAdapter

ADAPTERS: tuple[ProviderAdapter, ...] = (
    OpenAIChatAdapter(),
    OpenAIResponsesAdapter(),
    AnthropicMessagesAdapter(),
    GeminiAdapter(),
)

_ADAPTERS_BY_NAME = {adapter.name: adapter for adapter in ADAPTERS}
# For each value of `api`, every adapter, with the named adapter first.
_SEARCH_ORDER: dict[str | None, tuple[ProviderAdapter, ...]] = {
    adapter.name: (adapter, *(other for other in ADAPTERS if other is not adapter))
    for adapter in ADAPTERS
}


def get_adapter(api: str) -> ProviderAdapter:
    """Return the adapter whose `name` is `api`. Raise `KeyError`."""
    return _ADAPTERS_BY_NAME[api]


def read_exchange(request: Body | None, response: Body, api: str | None = None) -> Exchange:
    """Wrap two bodies without parsing them yet.

    Each adapter that recognises `response` contributes its choices, so that neither a wrong `api`
    nor a body with the fields of two APIs lets an answer pass unread. Without `api`, the response
    also selects the request's adapter, as one request can be valid in two APIs.
    """
    request = request or {}
    response_adapters = _find_response_adapters(response, _SEARCH_ORDER.get(api, ADAPTERS))
    adapters = _SEARCH_ORDER.get(api) or _SEARCH_ORDER[response_adapters[0].name]
    return Exchange(request, response, find_request_adapter(request, adapters), response_adapters)


def redact_request(request: Body, api: str | None = None) -> Body:
    """Return a copy without credentials and media. Raise `InputError`."""
    return find_request_adapter(request, _SEARCH_ORDER.get(api, ADAPTERS)).redact_request(request)


def redact_response(response: Body, api: str | None = None) -> Body:
    """Return a copy without credentials and media. Raise `InputError`."""
    adapters = _SEARCH_ORDER.get(api, ADAPTERS)
    primary_adapter, *other_adapters = _find_response_adapters(response, adapters)
    redacted_response = primary_adapter.redact_response(response)
    for adapter in other_adapters:  # each one's output is scored, so it must stay whole
        own_fields = {k: v for k, v in response.items() if adapter.is_own_response({k: v})}
        redacted_response |= adapter.redact_response(own_fields)
    return redacted_response


def read_request_metadata(request: Body) -> Body:
    """Return the user ids and tags in a request of any API."""
    return find_request_adapter(request).read_request_metadata(request)


def find_request_adapter(
    request: Body, adapters: tuple[ProviderAdapter, ...] = ADAPTERS
) -> ProviderAdapter:
    for adapter in adapters:
        if adapter.is_own_request(request):
            return adapter
    return adapters[0]


def find_stream_adapter(first_event: Body) -> ProviderAdapter | None:
    return next((adapter for adapter in ADAPTERS if adapter.is_own_stream(first_event)), None)


def find_response_adapter(response: Body) -> ProviderAdapter:
    return _find_response_adapters(response, ADAPTERS)[0]


def _find_response_adapters(
    response: Body, adapters: tuple[ProviderAdapter, ...]
) -> list[ProviderAdapter]:
    return [adapter for adapter in adapters if adapter.is_own_response(response)] or [adapters[0]]
