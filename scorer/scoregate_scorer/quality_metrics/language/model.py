"""A language: its word classes, and its terms, which are words without inflection."""

import re
import tomllib
from collections import defaultdict
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import orjson

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.scripts import has_attaching_script
from scoregate_scorer.kernel.words import Tokens, WordTable, split_words
from scoregate_scorer.quality_metrics.language.lexicon import Lexicon
from scoregate_scorer.quality_metrics.language.thesaurus import Thesaurus
from scoregate_scorer.quality_metrics.language.units import UNITS, Unit, resolve_units
from scoregate_scorer.text.normalization import normalize_unicode
from scoregate_scorer.text.words import compute_stem

DATA_DIRECTORY = Path(__file__).with_name("data")
NOT = "NOT"  # the term of every negation; no case-folded word can be mistaken for it
# JSON literals are rewritten to these words, which are negations in every language.
FALSE_WORD, NULL_WORD = "_false_", "_null_"
EXEMPT_WORD = "_exempt_"  # its phrase counts as both affirmed and negated

_WORD_CLASSES = (
    *("function", "negation", "exclusion", "negative_verb", "coordinator", "contrast"),
    *("subordinator", "lower_bound", "upper_bound", "approximation", "universal", "restriction"),
    *("per", "total", "first_person", "exemption", "disjunction", "reassurance", "disclosure"),
    "addition",
)
_MAX_WORD_CHARS = 256  # one unbroken word can be megabytes long
_MAX_TERM_CHARS = 7
_NUMBER = re.compile(r"\d[\d,.']*+")
_ZERO = re.compile(r"0(?:[.,]00)?")
_ELISION = re.compile(r"^(?:[cdjlmnst]|qu|[a-z]{0,3}ll)'(?=\w)")
_SYLLABLE = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Burmese, Khmer
_ACCENT = re.compile("[\u0300-\u036f]")
_DIGIT_OR_DOT = re.compile(r"\d|\w\.\w\w|^https?$")


class Language:
    """The word lists are in `data/CODE.toml`. The other data files are generated."""

    def __init__(self, code: str) -> None:
        self.code = code
        self._lists = read_word_lists(code)
        self._cldr = _read_cldr_tables(code)
        self.capitalises_nouns: bool = self._lists.get("capitalises_nouns", False)
        self.decimal_separator: str = self._cldr["decimal_separator"]
        self.months: dict[str, int] = self._cldr["months"]
        weekdays = self._cldr["weekdays"] | self._lists.get("weekdays", {})
        plurals = {f"{name}s": day for name, day in weekdays.items() if len(name) > 4}
        self.weekdays: dict[str, int] = weekdays | plurals
        self.scales: dict[str, int] = self._cldr["scales"] | self._lists.get("scales", {})
        self.numbers: dict[str, int] = self._cldr["numbers"] | self._lists.get("numbers", {})
        pattern = self._lists.get("negation_pattern")  # for negations that are no whole word
        self.negation_pattern = re.compile(pattern) if pattern else None
        pattern = self._lists.get("action_pattern")  # the assistant says that it has acted
        self.action_pattern = re.compile(pattern) if pattern else None
        pattern = self._lists.get("report_pattern")  # the same with any verb, for an agent
        self.report_pattern = re.compile(pattern) if pattern else None
        pattern = self._lists.get("announcement_pattern")  # it is about to look something up
        self.announcement_pattern = re.compile(pattern) if pattern else None
        pattern = self._lists.get("factual_clause_pattern")  # it ends such an announcement
        self.factual_clause_pattern = re.compile(pattern) if pattern else None
        self._flags: dict[str, int] = defaultdict(int)
        self._flags[FALSE_WORD] = self._flags[NULL_WORD] = flags.NEGATION
        self._flags[EXEMPT_WORD] = flags.EXEMPTION | flags.FUNCTION
        for name in _WORD_CLASSES:
            for word in self.get_words(name):
                self._flags[word] |= getattr(flags, name.upper())
        value_words = [*self.months, *self.weekdays, *self.numbers]
        for name in ("noon", "midnight", "one", "half"):
            value_words += self.get_words(name)
        for word in value_words:
            self._flags[split_words(word)[0]] |= flags.VALUE_START
        groups = map(str.split, re.split(r"[|\n]", self._lists.get("synonyms", "")))
        self._synonyms = {word: group[0] for group in groups for word in group}
        self._word_table = WordTable(self._analyze_word)

    def tokenize(self, text: str) -> Tokens:
        tokens = Tokens(text, self._word_table)
        if has_attaching_script(text) and _SYLLABLE.search(text):
            # These scripts are split into letters, which every text shares, so use letter bigrams.
            pairs = pairwise([*tokens.terms, ""])
            tokens.terms[:] = [a + b if _SYLLABLE.match(a) else a for a, b in pairs]
        return tokens

    def extract_terms(self, text: str) -> list[str]:
        return list(filter(None, self.tokenize(text).terms))

    @cache  # noqa: B019 (a language is never freed)
    def build_term_set(self, text: str) -> frozenset[str]:
        """Return the terms of a constant text."""
        return frozenset(self.extract_terms(text))

    @cache  # noqa: B019
    def get_words(self, class_name: str) -> frozenset[str]:
        return frozenset(self._lists.get(class_name, "").casefold().split())

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon.read(DATA_DIRECTORY / f"{self.code}.lexicon")

    @cached_property
    def thesaurus(self) -> Thesaurus:
        return Thesaurus.read(DATA_DIRECTORY / f"{self.code}.thesaurus.json")

    @cached_property
    def antonyms(self) -> dict[str, set[str]]:
        """On each line of the list, every word on the left rules out every word on the right."""
        table: dict[str, set[str]] = {}
        for line in self._lists.get("antonyms", "").strip().splitlines():
            left, right = map(self.build_term_set, line.split("|"))
            for term in left | right:
                table.setdefault(term, set()).update((right if term in left else left) - {term})
        return table

    @cached_property
    def status_conflicts(self) -> dict[str, set[str]]:
        lists = self._lists.get("status_conflicts", {})
        return {status: set(others.split()) for status, others in lists.items()}

    @cached_property
    def units(self) -> dict[str, tuple[Unit, ...]]:
        """The meanings of each spelling. A spelling of one letter keeps its case."""
        names: dict[str, set[str]] = defaultdict(set)
        for tables in (self._cldr, self._lists):
            for name, spellings in tables.get("units", {}).items():
                for spelling in spellings.split():
                    names[spelling].add(name)
        inherited = {} if self.code == "en" else load_language("en").units
        units = inherited | {
            spelling: resolve_units(frozenset(names[spelling])) for spelling in names
        }
        function_words = self.get_words("function") - {"m", "s"}
        return {spelling: units[spelling] for spelling in units.keys() - function_words}

    @cached_property
    def periods(self) -> dict[str, float]:
        """The length in seconds of the period that an adverb such as "monthly" states."""
        lists = self._lists.get("periods", {}).items()
        return {word: UNITS[name].factor for name, words in lists for word in words.split()}

    def _analyze_word(self, spelling: str) -> tuple[str, str, int]:
        """Return the case-folded word, its term and its flags."""
        word = normalized = spelling[:_MAX_WORD_CHARS].casefold()
        if not word.isascii():
            normalized = normalize_unicode("NFKC", word).replace("’", "'")
        word_flags = self._flags.get(normalized, 0)
        if "'" in normalized:
            normalized = "not" if normalized.endswith("n't") else _ELISION.sub("", normalized)
            normalized = normalized.partition("'")[0] if normalized[0] > "9" else normalized
            word_flags |= self._flags.get(normalized, 0)
        if spelling[0].isupper():
            word_flags |= flags.CAPITALISED
        if not normalized.isalpha() or normalized.startswith("http"):
            word_flags |= flags.VALUE_START if _DIGIT_OR_DOT.search(normalized) else 0
        if _ZERO.fullmatch(normalized):  # a fee of 0 is no fee
            word_flags |= flags.EXEMPTION
        if word_flags & flags.NEGATION or normalized == "without":
            return word, NOT, word_flags
        if word_flags & flags.FUNCTION or "ぁ" <= normalized <= "ゖ":
            return word, "", word_flags
        term = self._compute_term(normalized)
        return word, word if term == word else term, word_flags  # one string, to save memory

    def _compute_term(self, word: str) -> str:
        word = self._synonyms.get(word, word)
        if word in self.numbers:
            return str(self.numbers[word])
        if len(word) > 3 and word in self.weekdays:
            return f"0day{self.weekdays[word]}"
        if not word.isalpha():
            if number := _NUMBER.match(word):
                digits = re.sub(r"[.,]0{1,2}$", "", number[0])
                return "".join([str(int(c)) for c in digits if c.isdigit()]).lstrip("0") or "0"
            if len(word) > 2 and any(map(str.isdigit, word)):
                return f"0{word}"
        if "가" <= word[:1] <= "힣":
            return word[:2]
        if (stemmer := self._lists.get("stemmer")) and (word.isascii() or self.code != "en"):
            stem = compute_stem(word, stemmer)
            if not stem.isascii():
                stem = _ACCENT.sub("", normalize_unicode("NFD", stem))
            return stem[:_MAX_TERM_CHARS]
        # With no stemmer for the language, removing the suffix approximates one.
        return word[: min(6, max(4, len(word) - 2))]


def is_number_term(term: str) -> bool:
    """Whether a term is a number, a code or a weekday: something that has no paraphrase."""
    return term[0].isdigit()


_languages: dict[str, Language] = {}


def load_language(code: str) -> Language:
    """Languages are compared by identity. With `cache`, two threads could each get their own."""
    return _languages.get(code) or _languages.setdefault(code, Language(code))


def list_language_codes() -> list[str]:
    return sorted(path.stem for path in DATA_DIRECTORY.glob("*.toml"))


@cache
def read_word_lists(code: str) -> dict[str, Any]:
    return tomllib.loads((DATA_DIRECTORY / f"{code}.toml").read_text("utf-8"))


def _read_cldr_tables(code: str) -> dict[str, Any]:
    return dict(orjson.loads((DATA_DIRECTORY / f"{code}.cldr.json").read_bytes()))
