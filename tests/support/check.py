"""A policy with each remedy, and a caller of the check routes."""

import json

import httpx2 as httpx
import jsonschema_rs

from scoregate_schemas.openapi import build_openapi_document
from tests.support.events import VALID_ANSWER, build_event
from tests.support.gateway_policy import FALLBACK_MESSAGE

CHECK_TOKEN = "canary-token-0123456789"
CHECK_RULES = {
    "failure_action": {"action": "block", "fallback_message": FALLBACK_MESSAGE},
    "assertions": [
        {"type": "not-contains", "value": f"secret-{remedy}", "on_fail": remedy}
        for remedy in ("block", "retry", "fallback", "mask")
    ],
}
_OPENAPI_DOCUMENT = build_openapi_document()


def build_check_body(answer=VALID_ANSWER, **fields):
    body = json.loads(build_event(None, answer))
    del body["event_id"]
    return body | fields


def post_check(gateway, body, headers=None, path="/v1/check"):
    """Also asserts that the OpenAPI description allows the reply, and an accepted event."""
    headers = {"Authorization": f"Bearer {CHECK_TOKEN}"} | (headers or {})
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    response = httpx.post(gateway.url + path, content=content, headers=headers, timeout=30)
    operation = _OPENAPI_DOCUMENT["paths"][path]["post"]
    _validate_body(operation["responses"][str(response.status_code)], response.json())
    if isinstance(body, dict) and "outcome" in response.json():
        _validate_body(operation["requestBody"], body)
    return response


def _validate_body(description, body):
    schema = description["content"]["application/json"]["schema"]
    jsonschema_rs.validate(schema | {"components": _OPENAPI_DOCUMENT["components"]}, body)
