"""Reads text from a message's content, which is a string or a list of typed parts."""

from typing import Any

from scoregate_schemas.codec import replace_lone_surrogates
from scoregate_schemas.errors import UnreadableResponseError

_TEXT_TYPES = ("text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text")


def read_text(content: Any, separator: str = "") -> str:
    """Return the text in `content`. Images, files and thinking parts have none."""
    if isinstance(content, str):
        return replace_lone_surrogates(content)
    if not isinstance(content, list):
        return ""
    texts = [text for part in content if isinstance(text := _get_part_text(part), str)]
    return replace_lone_surrogates(separator.join(texts))


def read_answer(content: Any) -> str:
    """Like `read_text`, but an unexpected type raises, so that it cannot pass as empty text."""
    if isinstance(content, str):
        return replace_lone_surrogates(content)
    if content is None:
        return ""
    if not isinstance(content, list):
        raise UnreadableResponseError
    if not all(isinstance(_get_part_text(part), str | None) for part in content):
        raise UnreadableResponseError
    return read_text(content)


def _get_part_text(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if part.get("type", "text") not in _TEXT_TYPES:
        return None
    return part.get("text") or part.get("refusal")
