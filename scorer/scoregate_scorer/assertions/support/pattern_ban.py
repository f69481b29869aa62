"""Applies a banned regular expression to a text, both as written and as a reader would see it."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import starmap
from typing import TYPE_CHECKING

from scoregate_scorer.assertions.support.pattern_search import (
    compile_pattern,
    list_pattern_spans,
    search_pattern,
)
from scoregate_scorer.assertions.support.pattern_syntax import split_tokens
from scoregate_scorer.assertions.support.scripts import (
    SCRIPT_BOUNDARY,
    build_character_pattern,
)
from scoregate_scorer.kernel.scripts import has_attaching_script
from scoregate_scorer.text.matching import SearchableText, normalize_characters

if TYPE_CHECKING:
    from regex import Pattern

_WORD_TOKEN = re.compile(r"(?s)[^\W_]|\\[dw]|\[(?!\^).*(?:\w-\w|\\[dw]|:\]).*|\\p\{[LN].*")
_BOUNDARY_TOKENS = (r"\b", r"(?<!\w)", r"(?!\w)")


class PatternBan:
    """A pattern that matches either the raw text or the normalised text."""

    def __init__(self, pattern: Pattern[str]) -> None:
        self._pattern = pattern
        self._tokens = split_tokens(pattern.pattern)
        # A pattern that asks for no letter or digit, such as `\n`, is about the exact characters.
        self._reads_normalized = any(map(_WORD_TOKEN.fullmatch, self._tokens))
        self._has_boundary = any(token in _BOUNDARY_TOKENS for token in self._tokens)

    def find_span(self, text: SearchableText) -> list[int] | None:
        """Return the span of a match in `text.raw`."""
        span = search_pattern(self._pattern, text.raw)
        if span or not (pattern := self._select_normalized_pattern(text)):
            return span
        span = search_pattern(pattern, text.normalized.text)
        return span and text.normalized.map_span(*span)

    def find_spans(self, text: SearchableText) -> Iterator[list[int]]:
        yield from list_pattern_spans(self._pattern, text.raw)
        if pattern := self._select_normalized_pattern(text):
            spans = list_pattern_spans(pattern, text.normalized.text)
            yield from starmap(text.normalized.map_span, spans)

    def _select_normalized_pattern(self, text: SearchableText) -> Pattern[str] | None:
        """Return None if the normalised text can have no match that the raw text lacks."""
        if not self._reads_normalized:
            return None
        pattern = self._normalized_pattern
        if pattern is self._pattern and text.is_plain_ascii:
            return None
        normalized = text.normalized.text
        if self._has_boundary and has_attaching_script(normalized):
            # The script-aware pattern is several times slower, so most texts are ruled out first.
            if not search_pattern(self._pattern_without_boundaries, normalized):
                return None
            pattern = self._script_aware_pattern
        return None if pattern is self._pattern and normalized == text.raw else pattern

    @cached_property
    def _normalized_tokens(self) -> list[str]:
        from regex import IGNORECASE

        ignore_case = bool(self._pattern.flags & IGNORECASE)
        return [_normalize_token(token, ignore_case) for token in self._tokens]

    @cached_property
    def _normalized_pattern(self) -> Pattern[str]:
        return self._compile_tokens(self._normalized_tokens)

    @cached_property
    def _script_aware_pattern(self) -> Pattern[str]:
        """Han and Hangul are word characters, so `\\b` finds no boundary before a number."""
        return self._compile_tokens(
            [
                f"(?:{token}|{SCRIPT_BOUNDARY})" if token in _BOUNDARY_TOKENS else token
                for token in self._normalized_tokens
            ]
        )

    @cached_property
    def _pattern_without_boundaries(self) -> Pattern[str]:
        return self._compile_tokens(
            ["(?:)" if token in _BOUNDARY_TOKENS else token for token in self._normalized_tokens]
        )

    def _compile_tokens(self, tokens: list[str]) -> Pattern[str]:
        from regex import FULLCASE

        if tokens == self._tokens:
            return self._pattern
        return compile_pattern("".join(tokens), bool(self._pattern.flags & FULLCASE))


def _normalize_token(token: str, ignore_case: bool) -> str:
    if len(token) > 1 or token.isascii():
        return token
    characters = normalize_characters(token)
    pattern = "".join(build_character_pattern(character, ignore_case) for character in characters)
    return token if pattern == token else f"(?:{pattern})"
