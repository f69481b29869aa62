"""Masks the tokens in logprobs, which spell the text a second time."""

from collections.abc import Callable, Sequence
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.masking.fields import Field

_ALTERNATIVES_KEY = "top_logprobs"


def mask_logprobs(
    fields: Sequence[Field], mask_tokens: Callable[[list[str]], list[str] | None]
) -> None:
    """`mask_tokens` returns None for tokens that spell no checked text. They are removed.

    Alternative tokens are always removed: no check reads them, and they can repeat a value.
    """
    tokens = [token for field in fields for token in _keep_chosen_tokens(field)]
    if (texts := mask_tokens([token["token"] for token in tokens])) is None:
        for field in fields:
            field.value = [] if isinstance(field.value, list) else None
        return
    for token, text in zip(tokens, texts, strict=True):
        if text != token["token"]:
            kept_fields = {k: v for k, v in token.items() if k.lower().startswith("logprob")}
            if _ALTERNATIVES_KEY in token:
                kept_fields[_ALTERNATIVES_KEY] = []
            if "bytes" in token:
                kept_fields["bytes"] = list(text.encode())
            token.clear()
            token.update(kept_fields, token=text)
        elif _ALTERNATIVES_KEY in token:
            token[_ALTERNATIVES_KEY] = []


def _keep_chosen_tokens(field: Field) -> list[Body]:
    """Remove all else from `field`, and return its tokens."""
    if isinstance(field.value, dict):
        field.value = {k: v for k, v in field.value.items() if v is None or _is_token_list(v)}
        return [token for tokens in field.value.values() for token in tokens or ()]
    if not _is_token_list(field.value):
        field.value = None
    return field.value or []


def _is_token_list(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(token, dict) and isinstance(token.get("token"), str) for token in value
    )
