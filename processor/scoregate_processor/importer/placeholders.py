"""Recognises text that a logger has redacted or truncated, which the model never saw or wrote."""

import re

from scoregate_schemas.errors import InputError
from scoregate_schemas.exchange import Choice

_LITELLM_MARKERS = re.compile(
    rb'(?P<redacted>"redacted-by-litellm")'
    rb"|\.\.\.truncated by litellm, this logger does not support large content"
    rb"|\.\.\. \(litellm_truncated skipped \d+ chars\."
)
_REDACTED_ANSWER = re.compile(r"[\[<]redacted[\]>]", re.IGNORECASE)
_TRUNCATED_ANSWER_SUFFIXES = ("[truncated]", "<truncated>", "[TRUNCATED]", "<TRUNCATED>")


def reject_litellm_markers(data: bytes) -> None:
    """Raise `InputError` if `data`, a body or an event in JSON, has one of LiteLLM's markers."""
    if b"litellm" in data and (match := _LITELLM_MARKERS.search(data)):
        change = "redacted" if match["redacted"] else "truncated"
        raise InputError(f"LiteLLM {change} the logged text")


def reject_placeholder_answers(choices: list[Choice]) -> None:
    for choice in choices:
        if _REDACTED_ANSWER.fullmatch(choice.text):
            raise InputError("the logger redacted the answer")
        if choice.text.endswith(_TRUNCATED_ANSWER_SUFFIXES):
            raise InputError("the logger truncated the answer")
