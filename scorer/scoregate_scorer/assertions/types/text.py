"""Text"""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pydantic import model_validator

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import (
    AssertionSettings,
    Check,
    Example,
    MaskableCheck,
    Score,
    ScoreFunction,
)
from scoregate_scorer.assertions.support.digit_prefilter import DigitPrefilter
from scoregate_scorer.assertions.support.fields import CountCheck, Phrase, score_range
from scoregate_scorer.assertions.support.limits import require_alignable
from scoregate_scorer.assertions.support.pattern_ban import PatternBan
from scoregate_scorer.assertions.support.pattern_search import (
    Regex,
    compile_pattern,
    search_pattern,
)
from scoregate_scorer.assertions.support.pattern_syntax import is_end_sensitive
from scoregate_scorer.config_model import Count
from scoregate_scorer.kernel.scripts import count_words
from scoregate_scorer.text.matching import MappedText, SearchableText, normalize_characters
from scoregate_scorer.text.normalization import normalize_unicode

if TYPE_CHECKING:
    from regex import Pattern

_MAX_COMPOSITION_RATIO = 4  # composing accents shortens a text at most this many times
_BANNED_OPENING_MARGIN_CHARS = 1000  # for markup and invisible characters

_compose_accents = partial(normalize_unicode, "NFC")


def _score_span(span: list[int] | None) -> Score:
    return (1.0, {"spans": [span]}) if span else (0.0, {"spans": []})


class Equals(Check):
    """Passes if the answer equals `value`, ignoring whitespace at the start and end of each."""

    type_names = ("equals",)
    flat_option = "value"
    example = Example({"value": "yes"}, "yes\n", "Yes.")

    value: str

    def score_answer(self, answer: Answer) -> Score:
        text, expected = answer.raw.strip(), _compose_accents(self.value.strip())
        is_comparable = len(text) <= _MAX_COMPOSITION_RATIO * len(expected)
        is_equal = is_comparable and _compose_accents(text) == expected
        return float(is_equal), {"chars": len(text), "expected_chars": len(expected)}


class StartsWith(Check):
    """Passes if the first characters of the answer are `value`.

    `not-starts-with` also skips leading whitespace and reads the
    [normalised text](#how-text-is-matched), so a blank line or bold type cannot hide an opening.
    """

    type_names = ("starts-with",)
    flat_option = "value"
    example = Example({"value": "Dear"}, "Dear Ana, it has left.", "Hi Ana, it has left.")

    value: Phrase

    def bind_settings(self, settings: AssertionSettings) -> ScoreFunction:
        return self._score_ban if settings.is_negated else self.score_answer

    def score_answer(self, answer: Answer) -> Score:
        return _score_span(self._find_exact_opening(answer.raw))

    def _score_ban(self, answer: Answer) -> Score:
        span = self._find_exact_opening(answer.raw) or self._find_visible_opening(answer.raw)
        return _score_span(span)

    def _find_exact_opening(self, raw: str) -> list[int] | None:
        if raw.startswith(self.value):
            return [0, len(self.value)]
        if self.value.isascii():
            return None
        expected = _compose_accents(self.value)
        opening = MappedText(raw[: _MAX_COMPOSITION_RATIO * len(expected)], _compose_accents)
        return opening.map_span(0, len(expected)) if opening.text.startswith(expected) else None

    def _find_visible_opening(self, raw: str) -> list[int] | None:
        text = raw.lstrip()
        if not text.startswith(self.value):
            text = text.lstrip("#> ")  # the marker of a heading or a block quote
        offset = len(raw) - len(text)
        if text.startswith(self.value):
            return [offset, offset + len(self.value)]
        expected = normalize_characters(self.value)
        if not any(map(str.isalnum, expected)):
            return None
        if text[:1].isascii() and text[:1].isalnum() and text[0] != expected[0] < "\x80":
            return None  # the usual case, which needs no normalising
        opening = SearchableText(text[: len(expected) + _BANNED_OPENING_MARGIN_CHARS]).normalized
        start = len(opening.text) - len(opening.text.lstrip())
        if not opening.text.startswith(expected, start):
            return None
        return [offset + index for index in opening.map_span(start, start + len(expected))]


class MatchesPattern(MaskableCheck):
    """Passes if `pattern` matches anywhere in the answer.

    The syntax is that of Python's `regex` package, in which `\\b` and `\\w` cover every script.
    Write flags inline, as in `(?m)^Total`. A search that exceeds its time limit is an error.
    `not-regex` also searches the [normalised text](#how-text-is-matched).
    """

    type_names = ("regex",)
    flat_option = "pattern"
    example = Example({"pattern": r"\bPX-\d{4}\b"}, "Track it as PX-2041.", "Track it online.")

    pattern: Regex
    case_insensitive: bool = False

    @property
    def depends_on_text_end(self) -> bool:
        return is_end_sensitive(self.pattern)

    @property
    def matches_dotted_words(self) -> bool:
        return "@" in self.pattern

    @cached_property
    def _compiled_pattern(self) -> Pattern[str]:
        return compile_pattern(self.pattern, self.case_insensitive)

    @cached_property
    def _ban(self) -> PatternBan:
        return PatternBan(self._compiled_pattern)

    def find_spans(self, text: SearchableText) -> Iterator[list[int]]:
        return self._ban.find_spans(text)

    def bind_settings(self, settings: AssertionSettings) -> ScoreFunction:
        prefilter = DigitPrefilter(self.pattern)
        ban = self._ban if settings.is_negated else None

        def score_with_prefilter(answer: Answer) -> Score:
            if not prefilter.can_match(answer.raw):
                return 0.0, {"spans": []}
            if ban:
                return _score_span(ban.find_span(answer.text.searchable))
            return self.score_answer(answer)

        return score_with_prefilter

    def score_answer(self, answer: Answer) -> Score:
        return _score_span(search_pattern(self._compiled_pattern, answer.raw))

    def list_warnings(self, settings: AssertionSettings) -> list[str]:
        is_anchored = re.search(r"(?<!\[)\^|\$|\\[AZzbB]|\(\?<?[=!]", self.pattern)
        warnings = {
            "pattern matches the empty text, so it matches every answer": (
                not is_anchored and self._compiled_pattern.search("")
            ),
            "pattern contains a backspace: put it in single quotes, where \\b is a word boundary": (
                "\b" in self.pattern
            ),
            "the slashes around pattern are matched as text: remove them": (
                re.fullmatch(r"/.+/[gimsu]+|/\^.+/", self.pattern)
            ),
        }
        return [warning for warning, is_applicable in warnings.items() if is_applicable]


class WordCount(CountCheck):
    """Passes if the answer has `exact` words, or from `min` to `max` words.

    Words are separated by whitespace or an em dash, and contain a letter or digit. `well-known` is
    one word, and a list's bullet is none. In scripts without spaces, each character is a word.
    """

    type_names = ("word-count",)
    flat_option = "exact"
    example = Example({"min": 3, "max": 50}, "It arrives on Monday.", "Monday.")

    exact: Count | None = None

    @model_validator(mode="before")
    @classmethod
    def _resolve_exact(cls, config: Any) -> Any:
        if not isinstance(config, dict) or config.get("exact") is None:
            return config
        if config.get("min") is not None or config.get("max") is not None:
            raise ValueError("give exact, or min and max, not both")
        if isinstance(config["exact"], dict):  # promptfoo's `value: {min: 1, max: 9}`
            return config | {"exact": None} | config["exact"]
        return config

    @property
    def bounds(self) -> tuple[int | None, int | None]:
        return (self.min, self.max) if self.exact is None else (self.exact, self.exact)

    def score_answer(self, answer: Answer) -> Score:
        word_count = count_words(answer.raw)
        return score_range(word_count, *self.bounds), {"words": word_count}


class Levenshtein(Check):
    """Passes if the trimmed answer is at most `max_distance` edits away from `reference`.

    Without `max_distance`, the score is the unedited fraction of the longer text, so set a
    `threshold`. A letter with an accent is one character, however it is encoded.
    """

    type_names = ("levenshtein",)
    flat_option = "reference"
    example = Example({"reference": "Lisbon", "max_distance": 2}, "Lisboa", "Porto")

    reference: Phrase
    max_distance: Count | None = None
    case_sensitive: bool = True

    def score_answer(self, answer: Answer) -> Score:
        from rapidfuzz.distance.Levenshtein import distance

        text, reference = self._prepare_text(answer.raw), self._prepare_text(self.reference)
        length_difference = abs(len(text) - len(reference))
        if self.max_distance is not None and length_difference > self.max_distance:
            return 0.0, {"distance_at_least": length_difference}
        require_alignable(len(text), len(reference))
        edit_count = distance(text, reference)
        if self.max_distance is None:
            return 1 - edit_count / max(len(text), len(reference), 1), {"distance": edit_count}
        return float(edit_count <= self.max_distance), {"distance": edit_count}

    def _prepare_text(self, text: str) -> str:
        return _compose_accents(text.strip() if self.case_sensitive else text.strip().casefold())


CHECKS = (Equals, StartsWith, MatchesPattern, WordCount, Levenshtein)
