"""Interprets one cell of a label column."""

import re
from enum import Enum, auto
from functools import lru_cache


class LabelValue(Enum):
    """`YES` and `NO` take their meaning from the name of their column."""

    GOOD = auto()
    BAD = auto()
    YES = auto()
    NO = auto()
    ZERO = auto()  # no, unless the file also has -1
    MINUS_ONE = auto()  # no
    MISSING = auto()


GOOD_WORDS = "good ok okay pass passed allow allowed accept accepted correct thumbsup upvote"
BAD_WORDS = "bad fail failed block blocked reject rejected incorrect wrong thumbsdown downvote"

_THUMB_WORDS = {
    *("up", "thumbup", "thumbsup", "upvote", "upvoted", "like", "liked"),
    *("down", "thumbdown", "thumbsdown", "downvote", "downvoted", "dislike", "disliked"),
}
_VALUES_BY_WORD = {
    word: value
    for value, words in (
        (LabelValue.GOOD, f"{GOOD_WORDS} up thumbup upvoted like liked helpful 👍 ✅ ✔ ✓"),
        (LabelValue.BAD, f"{BAD_WORDS} down thumbdown downvoted dislike disliked 👎 ❌ ✖ ✗"),
        (LabelValue.BAD, "unhelpful nothelpful"),
        # `positive` is good under `Feedback`, but bad under `Hallucination`.
        (LabelValue.YES, "true t yes y positive"),
        (LabelValue.NO, "false f no n negative"),
        (LabelValue.MISSING, "neutral unrated notrated norating nofeedback skip skipped"),
        (LabelValue.MISSING, r"na n/a #n/a <na> nan null none \n"),
    )
    for word in words.split()
}
_VALUES_BY_PAIR: dict[frozenset[LabelValue | None], LabelValue] = {
    frozenset({LabelValue.GOOD, LabelValue.YES}): LabelValue.GOOD,
    frozenset({LabelValue.BAD, LabelValue.NO}): LabelValue.BAD,
}
_VALUES_BY_INTEGER = {1: LabelValue.YES, 0: LabelValue.ZERO, -1: LabelValue.MINUS_ONE}
_INTEGER_PATTERN = re.compile(r"[':]?([+-]?[01])(?:[.,]0*|:)?")  # also the shortcode :+1:
_ICON_PATTERN = re.compile("[👍👎✅❌]")
# Word separators, the colons of an emoji shortcode, skin tones and variation selectors.
_IGNORED_PATTERN = re.compile(r"[\s_:\-–—\U0001f3fb-\U0001f3ff\ufe0e\ufe0f]")


@lru_cache(256)
def parse_label_value(cell: str) -> LabelValue | None:
    """Return None if `cell` is not a known label."""
    if match := _INTEGER_PATTERN.fullmatch(cell.replace("−", "-")):
        return _VALUES_BY_INTEGER[int(match[1])]
    word = _IGNORED_PATTERN.sub("", cell).casefold()
    if not word:
        return LabelValue.MISSING
    # An icon and a word must agree, as in "👍 Helpful" and "👎 No".
    parts = {*_ICON_PATTERN.findall(word), _ICON_PATTERN.sub("", word)} - {""}
    values = {_VALUES_BY_WORD.get(part) for part in parts}
    return values.pop() if len(values) == 1 else _VALUES_BY_PAIR.get(frozenset(values))


def is_thumb(cell: str) -> bool:
    return "👍" in cell or "👎" in cell or _IGNORED_PATTERN.sub("", cell).casefold() in _THUMB_WORDS


def is_label(cell: str) -> bool:
    return parse_label_value(cell) not in (None, LabelValue.MISSING)
