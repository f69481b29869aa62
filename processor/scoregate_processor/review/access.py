"""Decides who may use the page. It shows prompts and answers, so other sites must not reach it."""

import hmac
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address

from aiohttp import web
from yarl import URL

from scoregate_processor.runtime.http import is_loopback_host
from scoregate_processor.runtime.tokens import has_bearer_token

_COOKIE_NAME = "scoregate_review"


@dataclass(frozen=True)
class AccessPolicy:
    """Without a `token`, the server listens on loopback, and every local program is trusted."""

    token: str | None = None
    allowed_hosts: frozenset[str] = frozenset()  # in lower case
    # Browsers send a cookie to every port of a host, so it does not hold the token itself.
    _session_secret: str = field(default_factory=secrets.token_urlsafe, repr=False)

    def find_refusal(self, request: web.BaseRequest) -> str | None:
        """Return the cause if another site may have sent the request."""
        host = request.headers.get("Host", "").lower()
        if not self._is_allowed_host(host):
            return "The Host header is not a name of this server. Add the name with --allowed-host."
        origin = request.headers.get("Origin")
        if origin is None:  # a browser sends it with every form, and cannot send a bearer token
            is_allowed = request.method in ("GET", "HEAD") or self._has_token_header(request)
        else:
            is_allowed = origin.lower() in (f"http://{host}", f"https://{host}")
        return None if is_allowed else "The Origin header must be this server's own."

    def is_authenticated(self, request: web.BaseRequest) -> bool:
        cookie = request.cookies.get(_COOKIE_NAME, "").encode(errors="surrogatepass")
        has_session = hmac.compare_digest(cookie, self._session_secret.encode())
        return self.token is None or has_session or self._has_token_header(request)

    def start_session(self, request: web.BaseRequest, token: str, response: web.Response) -> bool:
        """Set the session's cookie on `response` if `token` is right."""
        if self.token is None or not has_bearer_token(f"Bearer {token}", self.token):
            return False
        is_https = request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(
            _COOKIE_NAME, self._session_secret, httponly=True, samesite="Lax", secure=is_https
        )
        return True

    def _has_token_header(self, request: web.BaseRequest) -> bool:
        authorization = request.headers.get("Authorization", "")
        return self.token is not None and has_bearer_token(authorization, self.token)

    def _is_allowed_host(self, host_header: str) -> bool:
        """A site can point its own name at this server, but it cannot own an IP address."""
        with suppress(ValueError):
            url = URL(f"http://{host_header}")
            name = url.raw_host or ""
            if host_header.startswith((name, f"[{name}]")) and url.user is None:
                is_named = is_loopback_host(name) or name in self.allowed_hosts
                return is_named or (self.token is not None and bool(ip_address(name)))
        return False
