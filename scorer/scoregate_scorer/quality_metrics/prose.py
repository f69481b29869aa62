"""An answer as the quality metrics read it: sentences of words and terms, without markup."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

from scoregate_scorer.quality_metrics.language import NOT, Language, is_number_term
from scoregate_scorer.quality_metrics.vocabulary import COURTESIES, build_word_set
from scoregate_scorer.text import Text
from scoregate_scorer.work_limit import enforce_work_limit

# Citation marks, link targets, the keys of JSON, a code fence's language, tags and escapes.
_MARKUP = re.compile(
    r"""[\[\]"`<\\] (?: (?<=\[) \^?\d[\d, -]{0,20}\] | (?<=\]) \([^\s)]{1,300}\)
    | (?<=") [\w -]{1,60}":(?:\ ?(?:true|false|null))? | (?<=```) \w+
    | (?<=<) /?\w{1,20}> | (?<=\\) n )""",
    re.VERBOSE,
)
_CODE = re.compile(
    r"""[{}=|`(:\n] (?: (?<=[{}=|]) | (?<=```) | (?<=\w\() | (?<=":) | (?<=\n)\ \  )""", re.VERBOSE
)
_MAX_SENTENCES = 10_000
_LIST_ITEM = re.compile(r"[-*•+#>]|\d\d?[.)] ")
_ITEM_NUMBER = re.compile(r"[\W_]{0,8}\d\d?[.)][ *]")
_CAPITALISED = re.compile(r"[A-ZÀ-ÞΑ-ΩА-Я](?<!\w.)\w+")
_NEGATIVE_OPENERS = ("No,", "No -", "No –", "No —", "Nein,", "Non,", "Não,", "Нет,", "不，")
_COMMON_ENGLISH_WORDS = build_word_set(
    "the and of to is are it for with that you this from by on be have has at or not"
)
_SOURCE_NOUNS = "passage context document information answer source text"
_REPORTING_VERBS = "say mention provide give contain specify state find enough answer information"


@dataclass(slots=True)
class Sentence:
    span: tuple[int, int]
    raw: str
    words: list[str]
    terms: list[str]
    language: Language

    def is_code(self) -> bool:
        """Whether this is code, JSON or a table's row, which follow no rules of prose."""
        return _CODE.search(self.raw) is not None

    def is_list_item(self) -> bool:
        """Whether this is a list's item, a heading or a quoted line."""
        return _LIST_ITEM.match(self.raw) is not None

    def is_heading(self) -> bool:
        """Whether this is a heading, or a short lead-in to what follows."""
        has_heading_marker = self.raw.endswith((":", ":**")) or self.raw[0] == "#"
        return (
            has_heading_marker and len(self.terms) < 9 and not any(map(is_number_term, self.terms))
        )

    def is_courtesy(self) -> bool:
        # "Feel free" is a courtesy, but "It's free" is a claim.
        courtesies = self.language.build_term_set(COURTESIES)
        return courtesies.issuperset(self.terms) and self.terms != ["free"]

    def is_abstention(self) -> bool:
        """Whether this says only that the context lacks the information."""
        build_term_set = self.language.build_term_set
        if NOT not in self.terms or build_term_set(_SOURCE_NOUNS).isdisjoint(self.terms):
            return False
        index = self.terms.index(NOT)
        following = self.terms[index + 1 : index + 4]
        return index <= 8 and not build_term_set(_REPORTING_VERBS).isdisjoint(following)


class Prose:
    def __init__(self, text: Text, language: Language) -> None:
        self.text, self.language = text, language
        self._tokens = language.tokenize(_MARKUP.sub(lambda match: " " * len(match[0]), text.raw))
        self.sentences = list(map(self._parse_sentence, _merge_excess_spans(text.sentences)))
        self.words: list[str] = []
        for sentence in self.sentences:
            self.words += sentence.words

    @cached_property
    def capitalised_terms(self) -> set[str]:
        """The terms that are written with a capital somewhere."""
        return set(self.language.extract_terms(" ".join(_CAPITALISED.findall(self.text.raw))))

    @cached_property
    def is_english(self) -> bool:
        """Whether the text is English, or in its alphabet with no sign of another language."""
        sample = self.words[:40]
        if self.language.code != "en":
            return False
        english_count = sum(map(_COMMON_ENGLISH_WORDS.__contains__, sample))
        is_plausible = "".join(sample).isascii() and (english_count > 0 or len(sample) < 12)
        return is_plausible or english_count > len(sample) // 8

    @cached_property
    def prose_sentences(self) -> list[Sentence]:
        """The sentences that are language: neither code nor data."""
        raw = self.text.raw
        if not any(map(raw.__contains__, "{=|`(")):
            return self.sentences
        sentences, is_in_fence = [], False
        for sentence in self.sentences:
            fence_count = sentence.raw.count("```")
            if not (is_in_fence or fence_count or sentence.is_code()):
                sentences.append(sentence)
            is_in_fence ^= fence_count % 2 == 1
        return sentences

    def _parse_sentence(self, span: tuple[int, int]) -> Sentence:
        enforce_work_limit()
        tokens, (start, end) = self._tokens, span
        raw = self.text.raw[start:end]
        if not raw[0].isalpha() and (number := _ITEM_NUMBER.match(raw)):
            start += number.end()
        first, last = bisect_left(tokens.starts, start), bisect_left(tokens.starts, end)
        # The "No" of "No, it takes ten days" denies the question, not its own sentence.
        terms = list(filter(None, tokens.terms[first + raw.startswith(_NEGATIVE_OPENERS) : last]))
        return Sentence(span, raw, tokens.words[first:last], terms, self.language)


def _merge_excess_spans(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join adjacent sentences of a large text, because each sentence has a high fixed cost."""
    if len(spans) <= _MAX_SENTENCES:
        return spans
    step = len(spans) // _MAX_SENTENCES + 1
    return [
        (spans[index][0], spans[index : index + step][-1][1])
        for index in range(0, len(spans), step)
    ]
