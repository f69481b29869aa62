"""Detects the language of an exchange from its script and its function words."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from math import inf

from scoregate_scorer.kernel.words import split_words
from scoregate_scorer.quality_metrics.language.model import Language, load_language, read_word_lists

_SAMPLE_CHARS = 160
_MIN_PROSE_VOTES = 8
_DECISIVE_MARGIN = 4
_LATIN_LANGUAGES = ("en", "de", "es", "fr", "it", "pt", "nl", "sv", "pl", "tr")
# Japanese comes before Chinese, because it uses Chinese characters too.
_SCRIPTS = {
    "ja": re.compile("[ぁ-ヺ]"),
    "zh": re.compile("[一-鿿]"),
    "ko": re.compile("[가-힣]"),
    "ru": re.compile("[а-я]"),
    "ar": re.compile("[ء-ي]"),
    "hi": re.compile("[ँ-ॿ]"),
}
_MIN_SCRIPT_FRACTION = 0.1


def detect_language(texts: Iterable[str]) -> Language | None:
    """Read the start of each text until one language leads. Return None if no word is known."""
    return _elect_language(texts)[0]


def detect_document_language(documents: Sequence[str], expected: Language) -> Language:
    """Return `expected`, unless the documents are clearly prose in another language.

    An English prompt may wrap German documents, so the samples include the middle and the end.
    """
    others = []
    for document in documents:
        end_start = max(0, len(document) - _SAMPLE_CHARS)
        last_line_start = document.rstrip().rfind("\n", end_start) + 1
        for start in dict.fromkeys([0, len(document) // 2, end_start, last_line_start]):
            sample = document[start : start + _SAMPLE_CHARS]
            if '":' in sample:
                return expected
            language, vote_count = _elect_language([sample])
            if language is expected:
                return expected
            if language and vote_count >= _MIN_PROSE_VOTES:
                others.append(language)
    return max(others, key=others.count) if others else expected


def _elect_language(texts: Iterable[str]) -> tuple[Language | None, float]:
    """Return the leading language and its number of votes, which is infinite for a script."""
    votes, word_languages = {"en": 0, "de": 0}, _load_word_languages()
    for index, text in enumerate(texts):
        sample = text[:_SAMPLE_CHARS].casefold()
        if not sample.isascii():
            for code, script in _SCRIPTS.items():
                if len(script.findall(sample)) > _MIN_SCRIPT_FRACTION * len(sample):
                    return load_language(code), inf
        weight = 1 if index else 2  # the first text counts double
        for codes in filter(None, map(word_languages.get, split_words(sample))):
            for code in codes:
                votes[code] = votes.get(code, 0) + weight
        *_, runner_up, leader = sorted(votes.values())
        if leader - runner_up >= _DECISIVE_MARGIN:
            break
    code = max(votes, key=votes.__getitem__)
    return load_language(code) if votes[code] else None, votes[code]


@cache
def _load_word_languages() -> dict[str, list[str]]:
    languages: dict[str, list[str]] = {}
    for code in _LATIN_LANGUAGES:
        word_lists = read_word_lists(code)
        for word in {*word_lists["function"].split(), *word_lists["negation"].split()}:
            languages.setdefault(word, []).append(code)
    return languages
