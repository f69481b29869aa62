"""Removes credentials from a policy document before it is published or shown."""

import re
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from scoregate_schemas.codec import Body

_URL_KEYS = ("url", "endpoint", "embedding_endpoint")
# Any other path segment may be a token, as in the webhook URLs of Slack, Zapier and n8n.
_PUBLIC_SEGMENT = re.compile(r"|v\d{1,2}|api|openai|chat|completions|embeddings")
_REDACTED = "REDACTED"


def redact_policy_document(document: Body) -> Body:
    """Return a copy in which no URL has a login, a query, a fragment or a private path segment.

    It is idempotent, so readers can also apply it to documents that are already stored.
    """
    return {key: _redact_value(key, value) for key, value in document.items()}


def _redact_value(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return redact_policy_document(value)
    if isinstance(value, list):
        return [_redact_value(key, item) for item in value]
    return _redact_url(value) if key in _URL_KEYS and isinstance(value, str) else value


def _redact_url(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return _REDACTED
    if not parts.netloc:  # a free-form option that only shares the key's name
        return url
    segments = (s if _PUBLIC_SEGMENT.fullmatch(s) else _REDACTED for s in parts.path.split("/"))
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], "/".join(segments), "", ""))
