"""Closes the routes of LiteLLM's proxy on which an answer could bypass the guardrail.

Several routes call a model without running any hook, and each LiteLLM release adds more. So the
routes that stay open are listed, and all others are closed.
"""

import glob
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from fastapi import requests, responses
from litellm.proxy.auth.auth_utils import get_request_route

from scoregate_schemas.codec import Body

type AsgiApplication = Callable[[Body, Any, Any], Awaitable[None]]

# The guardrail checks the first two, and the others return no answer.
_MODEL_ENDPOINTS = (
    *("chat/completions", "responses", "embeddings", "moderations", "rerank", "models"),
    *("images/generations", "images/edits", "audio/speech", "audio/transcriptions"),
    *("videos", "ocr", "search", "search/*"),
)
_MODEL_PREFIXES = ("", "/v1", "/engines/*", "/openai/deployments/*")
_ADMINISTRATION_PREFIXES = (
    *("key", "team", "user", "organization", "customer", "project", "tag", "budget", "spend"),
    *("global", "model", "model_group", "credentials", "config", "get", "public", "scim", "sso"),
    *("ui", "_next", "litellm-asset-prefix", "litellm/.well-known", "metrics", "management"),
    *("v1/model", "v2/model", "v2/key", "v2/team", "v2/user", "v2/organization"),
)
_DEFAULT_OPEN_ROUTES = (
    *(f"{prefix}/{endpoint}" for prefix in _MODEL_PREFIXES for endpoint in _MODEL_ENDPOINTS),
    *("/openai/v1/responses", "/v2/rerank", "/utils/token_counter", "/videos/**", "/v1/videos/**"),
    *(f"/{prefix}{suffix}" for prefix in _ADMINISTRATION_PREFIXES for suffix in ("", "/**")),
    *("/", "/openapi.json", "/routes", "/login", "/v2/login", "/get_image"),
    *("/health", "/health/live*", "/health/readiness", "/health/drain"),
)
# With a colon, the same path is Gemini's `:generateContent`.
_MODEL_LOOKUP_PATTERN = r"(/v1)?/models/[^/:]+"
_CLOSED_ROUTE_MESSAGE = (
    "The request is refused: an answer on this route would leave unchecked. "
    "An administrator can list the route in the Scoregate guardrail's open_routes."
)


class RouteGuard:
    """ASGI middleware. `open_routes` are glob patterns that are open beside the default ones."""

    def __init__(self, application: AsgiApplication, open_routes: Iterable[str]) -> None:
        self._application = application
        patterns = [
            glob.translate(route, recursive=True, include_hidden=True)
            for route in (*_DEFAULT_OPEN_ROUTES, *open_routes)
        ]
        self._open_route_pattern = re.compile("|".join([*patterns, _MODEL_LOOKUP_PATTERN]))

    async def __call__(self, scope: Body, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or self._is_open(scope):
            await self._application(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            error = {"message": _CLOSED_ROUTE_MESSAGE, "code": "400"}  # LiteLLM's error format
            await responses.JSONResponse({"error": error}, 400)(scope, receive, send)

    def _is_open(self, scope: Body) -> bool:
        return bool(
            self._open_route_pattern.fullmatch(get_request_route(requests.HTTPConnection(scope)))
        )
