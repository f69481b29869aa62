"""The bodies of the calls that the scorer itself makes to graders and embedding models."""

from collections.abc import Sequence
from typing import Any

from scoregate_schemas.codec import Body, filter_objects

# A policy's `parameters` may not set these request fields.
RESERVED_REQUEST_KEYS = frozenset(("model", "messages", "stream"))


def build_prompt_request(model: str, prompt: str) -> Body:
    """Some models reject `temperature` and token limits, and some reject the system role."""
    return {"model": model, "messages": [{"role": "user", "content": prompt}]}


def build_embeddings_request(model: str | None, texts: Sequence[str]) -> Body:
    return {"model": model, "input": texts}


def read_embeddings(response: Body) -> list[Any]:
    """Return the unvalidated vectors in input order. Raises `TypeError` for an invalid index."""
    items = sorted(filter_objects(response.get("data")), key=lambda item: item.get("index", 0))
    return [item.get("embedding") for item in items]
