"""Finds the thinking block that some models write at the start of their answer."""

import re
from typing import NamedTuple

_CLOSING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|channel>thought": "<channel|>",
}
_OPENING_TAGS = {closing: opening for opening, closing in _CLOSING_TAGS.items()}
_LEADING_TAG = re.compile(rf"\s*+({'|'.join(map(re.escape, _CLOSING_TAGS))})")
_CLOSING_TAG = re.compile("|".join(map(re.escape, _OPENING_TAGS)))


class ThinkingBlock(NamedTuple):
    """Offsets into a choice's text. `start` and `end` exclude the tags."""

    start: int
    end: int
    answer_start: int


NO_THINKING = ThinkingBlock(0, 0, 0)


def find_thinking_block(text: str) -> ThinkingBlock:
    """Return the block that `text` starts with, or `NO_THINKING`.

    A block that never closes is all thinking, because the model was cut off before it answered.
    The opening tag may be missing, since many chat templates put it at the end of the prompt.
    """
    if opening := _LEADING_TAG.match(text):
        start, closing_tag = opening.end(), _CLOSING_TAGS[opening[1]]
        if (end := text.find(closing_tag, start)) < 0:
            return ThinkingBlock(start, len(text), len(text))
    elif (closing := _CLOSING_TAG.search(text)) and not _is_quoted_tag(text, closing):
        start, end, closing_tag = 0, closing.start(), closing[0]
    else:
        return NO_THINKING
    answer = text[end + len(closing_tag) :].lstrip()
    return ThinkingBlock(start, end, len(text) - len(answer))


def _is_quoted_tag(text: str, closing: re.Match[str]) -> bool:
    """Whether the answer only mentions the tag: in code, in JSON, or within a sentence."""
    prefix = text[: closing.start()]
    if _OPENING_TAGS[closing[0]] in prefix or prefix.count("```") % 2:
        return True
    if not prefix or prefix.endswith("\n") or text.startswith(("\n", "\r"), closing.end()):
        return False
    if prefix.lstrip().startswith(("{", "[", '"')):
        return True
    return prefix[-1] in " \"'`(\u201c\u2018" and not prefix.endswith((". ", "! ", "? "))
