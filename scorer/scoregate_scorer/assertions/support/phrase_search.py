"""Finds phrases in a text, both as written and as a reader would see them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import starmap
from typing import TYPE_CHECKING, NamedTuple

from scoregate_scorer.assertions.support.limits import (
    MAX_MASK_COUNT,
    MAX_SPANS,
    LoopGuard,
    WorkBudget,
)
from scoregate_scorer.assertions.support.pattern_search import (
    compile_pattern,
    list_pattern_spans,
    search_pattern,
)
from scoregate_scorer.assertions.support.scripts import (
    IRREGULAR_CASE_LETTERS,
    SCRIPT_BOUNDARY,
    build_character_pattern,
)
from scoregate_scorer.text.matching import SearchableText, build_skeleton, normalize_characters

if TYPE_CHECKING:
    from regex import Pattern

# U+FE0F is a mark, but it ends an emoji. An underscore joins words only between them: `_a_` is a.
_LETTER = r"[^\W_\ufe0f]"
_WORD_BOUNDARY = f"(?:(?!(?<={_LETTER})_?{_LETTER}|(?<={_LETTER}_){_LETTER})|{SCRIPT_BOUNDARY})"
_MAX_NEAR_MISSES = 300_000
_INNER_SPACE = re.compile(r"(?<=\S) (?=\S)")
# The space between two words may be wider, or a line break (also in a block quote), but not a
# paragraph break.
_WORD_GAP = r"(?=\s)[ \t]*+(?:\r?\n[ \t>]*+)?"
_MIN_GUARDED_CHARS = 20_000  # on a shorter text, reading the clock costs more than a search


def find_whole_word(text: str, phrase: str, start: int = 0) -> int:
    """Return `text.find(phrase, start)`, skipping matches that start or end inside a word."""
    index = text.find(phrase, start)
    if index < 0:
        return index
    match_boundary = compile_pattern(_WORD_BOUNDARY).match
    budget = WorkBudget(_MAX_NEAR_MISSES, "a whole word")
    while index >= 0:
        if match_boundary(text, index) and match_boundary(text, index + len(phrase)):
            break
        budget.spend_units(1)
        index = text.find(phrase, index + 1)
    return index


class PhraseMatcher:
    """Finds one phrase: first literally, and then in the normalised text."""

    def __init__(self, phrase: str, ignore_case: bool, whole_word: bool) -> None:
        self._ignore_case = ignore_case
        self._whole_word = whole_word
        self._literal = phrase.casefold() if ignore_case else phrase
        # A phrase of only symbols or spaces, such as a curly quote, means those exact characters.
        self._normalized = normalize_characters(phrase) if any(map(str.isalnum, phrase)) else ""
        self._skeleton = build_skeleton(phrase) if phrase.isascii() else b""
        # Every match contains this part, and `str.find` rules it out faster than a pattern can.
        separators = f"[ {IRREGULAR_CASE_LETTERS}]" if ignore_case else " "
        self._required_part = max(re.split(separators, self._normalized), key=len).casefold()

    def find_span(self, text: SearchableText) -> list[int] | None:
        """Return the span of a match in `text.raw`."""
        if not self._ignore_case and not self._whole_word:
            start = text.raw.find(self._literal)
            if start >= 0:  # the most common match, which needs no other view of the text
                return [start, start + len(self._literal)]
        # `find` is faster than `in`, which first tries to read its operand as a byte.
        if self._skeleton and text.skeleton is not None and text.skeleton.find(self._skeleton) < 0:
            return None
        find = find_whole_word if self._whole_word else str.find
        start = find(text.casefolded if self._ignore_case else text.raw, self._literal)
        if start >= 0:
            end = start + len(self._literal)
            return (
                text.map_casefolded_spans([(start, end)])[0] if self._ignore_case else [start, end]
            )
        if not self._normalized or self._required_part not in text.normalized_casefolded:
            return None
        span = search_pattern(self._pattern, text.normalized.text)
        return span and text.normalized.map_span(*span)

    def find_spans(self, text: SearchableText) -> Iterator[Sequence[int]]:
        find = find_whole_word if self._whole_word else str.find
        searched_text = text.casefolded if self._ignore_case else text.raw
        spans: list[tuple[int, int]] = []
        end = 0
        while (
            len(spans) <= MAX_MASK_COUNT and (start := find(searched_text, self._literal, end)) >= 0
        ):
            end = start + len(self._literal)
            spans.append((start, end))
        yield from text.map_casefolded_spans(spans) if self._ignore_case else spans
        if self._normalized and self._required_part in text.normalized_casefolded:
            normalized_spans = list_pattern_spans(self._pattern, text.normalized.text)
            yield from starmap(text.normalized.map_span, normalized_spans)

    @cached_property
    def _pattern(self) -> Pattern[str]:
        pattern = _WORD_GAP.join(
            "".join(build_character_pattern(character, self._ignore_case) for character in word)
            for word in _INNER_SPACE.split(self._normalized)
        )
        if self._whole_word:
            pattern = f"{_WORD_BOUNDARY}{pattern}{_WORD_BOUNDARY}"
        return compile_pattern(pattern, self._ignore_case)


class PhraseMatches(NamedTuple):
    indices: list[int]  # of the phrases that were found
    spans: list[list[int]]


def find_phrases(matchers: Sequence[PhraseMatcher], text: SearchableText) -> PhraseMatches:
    indices, spans = [], []
    guard = LoopGuard() if len(text.raw) > _MIN_GUARDED_CHARS else None
    for index, matcher in enumerate(matchers):
        if guard and index:
            guard.enforce_limits()
        if span := matcher.find_span(text):
            indices.append(index)
            spans.append(span)
    return PhraseMatches(indices, spans[:MAX_SPANS])
