"""The question: its topic, its parts, and the sentences of an answer that only repeat it."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

from scoregate_scorer.quality_metrics.language import NOT, Language
from scoregate_scorer.quality_metrics.prose import Sentence
from scoregate_scorer.quality_metrics.topic import Topic
from scoregate_scorer.quality_metrics.vocabulary import (
    BACK_REFERENCES,
    QUESTION_MARKS,
    REQUEST_WORDS,
    VERDICTS,
    build_word_set,
)
from scoregate_scorer.text import Text, split_words

type AnswerType = Literal["number", "person", "location", "reason", "verdict", "other"]

_INTERROGATIVES = "what|which|who|whom|whose|when|where|why|how"
_IMPERATIVES = (
    "explain|describe|list|give|tell|name|show|compare|summari[sz]e|provide|suggest|define"
)
_AUXILIARIES = "is|are|was|were|do|does|did|can|could|will|would|should|has|have|may"
_FOREIGN_INTERROGATIVES = (
    "wie|wo|wann|wer|warum|quand|où|quel|quelle|combien|cuándo|dónde|cuánto|qué|когда|где"
)
_OPENERS = f"{_INTERROGATIVES}|{_IMPERATIVES}|{_FOREIGN_INTERROGATIVES}"
_PART_SEPARATOR = re.compile(
    rf"(?:[,;]|\b(?:and|also|then|plus|und|et|y|и)) (?=(?:{_OPENERS})\b"
    rf"|(?:{_AUXILIARIES}) (?:i|you|it|we|they|the|there|my)\b)"
    rf"|, and (?=(?:{_AUXILIARIES}) )"
    r"|(?:,|,? and) (?=(?:the|its|your) [\w -]{1,24}(?:[,?.]|\Z| and | of ))"
    r"|, (?=\w+,? and \w)|(?<=,) and (?=\w+(?:[?.]| of ))"
)
_REQUEST = re.compile(rf"[\W\d]*+(?:(?:please|also|and),? )?(?:{_INTERROGATIVES}|{_IMPERATIVES})\b")
_OPEN_QUESTION_WORDS = frozenset(f"{_OPENERS}|什|哪|谁|что|кто".split("|"))
_POLAR_QUESTION_WORDS = frozenset(_AUXILIARIES.split("|"))
_NUMBER_INTERROGATIVES = build_word_set(
    "when many much long old far often big tall "
    "wann viel quand combien cuándo cuánto когда сколько 多 时"
)
_QUANTITY_NOUNS = build_word_set("year date time cost price fee weight height size population age")
_PERSON_INTERROGATIVES = build_word_set("who whom wer кто")
_LOCATION_INTERROGATIVES = build_word_set("where wo où dónde где")
_MAX_PARTS = 20
_MAX_SEARCH_WORDS = 80


class QuestionPart(NamedTuple):
    unique_topic: Topic  # the terms that no other part has
    answer_type: AnswerType


class Question:
    """What depends on the question's length is computed once, not once for each answer."""

    def __init__(self, text: str, language: Language, earlier_messages: Sequence[str] = ()) -> None:
        self._text = Text(text)
        self._earlier_messages = earlier_messages
        self.language, self.rarity = language, language.lexicon.rarity
        self.request_terms = language.build_term_set(REQUEST_WORDS) | {NOT}
        tokens = language.tokenize(text)
        self.words = tokens.words
        self.terms = set(tokens.terms) - {""}
        # A pasted text would make each search of the context as slow as reading that text.
        self.search_terms = list(filter(None, tokens.terms[-_MAX_SEARCH_WORDS:]))
        self.topic = Topic(self.terms - self.request_terms, self.rarity)
        self.ending = "?" if any(map(text.__contains__, QUESTION_MARKS)) else "."

    @cached_property
    def is_open(self) -> bool:
        """Whether the question asks for more than yes or no."""
        is_polar = not _POLAR_QUESTION_WORDS.isdisjoint(self.words[:1])
        return not is_polar and not _OPEN_QUESTION_WORDS.isdisjoint(self.words)

    @cached_property
    def earlier_topics(self) -> list[Topic]:
        """The topics of the last four messages, if the question depends on them."""
        is_elliptical = self.words[:1] == ["and"] or self.words[1:2] == ["about"]
        has_own_topic = len(self.topic.terms) > 1 and not is_elliptical
        if has_own_topic and BACK_REFERENCES.isdisjoint(self.words):
            return []
        return self.recent_topics

    @cached_property
    def recent_topics(self) -> list[Topic]:
        return [
            Topic(self._extract_topic(text), self.rarity) for text in self._earlier_messages[-4:]
        ]

    @cached_property
    def parts(self) -> list[QuestionPart]:
        """The separate things that are asked for. Sentences of background are not parts."""
        raw = self._text.raw
        sentences = (raw[start:end].casefold() for start, end in self._text.sentences)
        requests = [
            text for text in sentences if text[-1] in QUESTION_MARKS or _REQUEST.match(text)
        ]
        clauses = list(chain.from_iterable(map(_split_request, requests[-_MAX_PARTS:])))
        word_lists = [split_words(clause.lstrip("0123456789")) for clause in clauses[-_MAX_PARTS:]]
        word_lists = list(filter(None, word_lists))
        topics = [self._extract_topic(" ".join(words)) for words in word_lists]
        part_counts = Counter(chain.from_iterable(topics))
        return [
            QuestionPart(
                Topic({term for term in terms if part_counts[term] == 1}, self.rarity),
                _classify_answer_type(words),
            )
            for words, terms in zip(word_lists, topics, strict=True)
        ]

    def remove_echoes(self, sentences: list[Sentence]) -> list[Sentence]:
        """Return the sentences that do more than repeat the question."""
        echo_terms = self._echo_terms
        return [
            sentence
            for sentence in sentences
            if not (echo_terms.issuperset(sentence.terms) and self._is_echo(sentence))
        ]

    def _is_echo(self, sentence: Sentence) -> bool:
        """A choice ("Tea." for "Tea or coffee?") or a confirmation is an answer, not an echo."""
        topic_terms = self.topic.terms
        if not VERDICTS.isdisjoint(sentence.words[:1]):
            return False
        if sentence.raw.rstrip("\"'”*").endswith(QUESTION_MARKS):
            return bool(topic_terms) or sentence.words == self.words
        if sentence.words == self.words or sentence.words in self._sentence_words:
            return bool(topic_terms)
        if not self.is_open or self._has_alternatives or sentence.is_heading():
            return False
        return len(topic_terms.intersection(sentence.terms)) > 0.75 * len(topic_terms)

    @cached_property
    def _echo_terms(self) -> frozenset[str]:
        return self.request_terms | self.terms

    @cached_property
    def _has_alternatives(self) -> bool:
        return "or" in self.words

    @cached_property
    def _sentence_words(self) -> list[list[str]]:
        """The words of each sentence of a short question. An answer may quote from a long one."""
        raw, spans = self._text.raw, self._text.sentences
        return [Text(raw[start:end]).words for start, end in spans] if len(spans) < 4 else []

    def _extract_topic(self, text: str) -> set[str]:
        return set(self.language.extract_terms(text)) - self.request_terms


def _split_request(request: str) -> list[str]:
    """In "the weight and the price of the X200", "X200" is unique to neither part."""
    clauses = _PART_SEPARATOR.split(request)
    if len(clauses) > 1 and " of " not in clauses[0] and clauses[-1].startswith("the "):
        clauses[-1] = clauses[-1].partition(" of ")[0]
    return clauses


def _classify_answer_type(words: list[str]) -> AnswerType:
    first_words = words[:2]
    if not (_NUMBER_INTERROGATIVES.isdisjoint(words[:3]) and _QUANTITY_NOUNS.isdisjoint(words)):
        return "number"
    if not _PERSON_INTERROGATIVES.isdisjoint(first_words):
        return "person"
    if not _LOCATION_INTERROGATIVES.isdisjoint(first_words):
        return "location"
    if "why" in first_words:
        return "reason"
    return "verdict" if words[0] in _POLAR_QUESTION_WORDS else "other"
