"""Decides who may call the check routes, which have no provider key to guard them."""

from functools import lru_cache

from aiohttp import HttpVersion11, web
from yarl import URL

from scoregate_processor.gateway.config import GatewayConfig
from scoregate_processor.gateway.errors import GatewayError
from scoregate_processor.runtime.http import is_loopback_host
from scoregate_processor.runtime.tokens import has_bearer_token

_PROXY_HEADERS = frozenset(
    {"forwarded", "via", "x-real-ip", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"}
)
# An old browser submits a form without `Origin`. Only with this type can a form send JSON.
_FORM_TYPE = "text/plain"


def authorize_check(request: web.Request, config: GatewayConfig) -> None:
    """Raises `GatewayError`."""
    if config.check_token:
        if not has_bearer_token(request.headers.get("Authorization", ""), config.check_token):
            message = "The request is refused: its bearer token is not that of --check-token-file."
            raise GatewayError(401, "unauthorized", message, headers={"WWW-Authenticate": "Bearer"})
    elif cause := _find_refusal_cause(request, config):
        message = f"The request is refused: the gateway has no --check-token-file, and {cause}."
        raise GatewayError(403, "forbidden", message)


def _find_refusal_cause(request: web.Request, config: GatewayConfig) -> str | None:
    """Without a token, only a program on this host may call, and not on another's behalf."""
    headers = request.headers
    if not config.is_on_loopback:
        return "its --host is not a loopback address"
    # By default nginx adds no header, but many of its versions forward with HTTP/1.0.
    if not _PROXY_HEADERS.isdisjoint(map(str.lower, headers)) or request.version < HttpVersion11:
        return "the request seems to come through a proxy"
    # After DNS rebinding, a web page has this address under its own name.
    if not _is_loopback_authority(headers.get("Host", "")):
        return "the Host header is neither localhost nor a loopback address"
    if "Origin" in headers:
        return "the request comes from a web page"
    if headers.get("Content-Type", "").lower().startswith(_FORM_TYPE):
        return "the Content-Type is text/plain, as from a web form; send application/json"
    return None


@lru_cache(maxsize=16)
def _is_loopback_authority(host_header: str) -> bool:
    try:
        return is_loopback_host(URL(f"//{host_header}").host or "")
    except ValueError:
        return False
