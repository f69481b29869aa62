"""Selects the HTTP headers to forward, and combines them with the gateway's own."""

from collections.abc import Mapping

from multidict import CIMultiDict

JSON_TYPE = "application/json"
EVENT_STREAM_TYPE = "text/event-stream"

# These describe one connection or one encoding of the body, and the gateway changes both.
_UNFORWARDED_HEADERS = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
    *("proxy-authenticate", "proxy-authorization", "proxy-connection", "host", "alt-svc"),
    *("content-length", "content-encoding", "accept-encoding", "content-md5", "content-digest"),
    *("etag", "date", "server"),
}
# aiohttp decodes headers as UTF-8 with `surrogateescape`, so each other byte is one surrogate.
_SURROGATES_TO_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


def select_forwarded_headers(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict(
        [
            (name, value)
            for name, value in headers.items()
            if name.lower() not in _UNFORWARDED_HEADERS
        ]
    )


def merge_headers(
    provider_headers: CIMultiDict[str], own_headers: Mapping[str, str]
) -> CIMultiDict[str]:
    """If the gateway sets `x-request-id`, the provider's moves to `x-provider-request-id`."""
    headers = provider_headers.copy()
    if "x-request-id" in own_headers and (provider_request_id := headers.get("x-request-id")):
        headers["x-provider-request-id"] = provider_request_id
    headers.update(own_headers)
    return headers


def build_error_headers(
    provider_headers: CIMultiDict[str], own_headers: Mapping[str, str]
) -> CIMultiDict[str]:
    """The provider was paid, so the caller still gets its request id and rate limits."""
    return merge_headers(provider_headers, {**own_headers, "Content-Type": JSON_TYPE})


def decode_header_value(value: str) -> str:
    """Read the bytes that are not UTF-8 as Latin-1, which Node.js and `http.client` send."""
    return value.translate(_SURROGATES_TO_LATIN_1)
