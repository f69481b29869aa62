"""Phrases"""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from pydantic import Field

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import AssertionSettings, Example, MaskableCheck, Score
from scoregate_scorer.assertions.support.fields import NonEmptyList, Phrase
from scoregate_scorer.assertions.support.phrase_search import PhraseMatcher, find_phrases
from scoregate_scorer.text.matching import SearchableText


class PhraseCheck(MaskableCheck):
    """The base of checks that search for literal phrases."""

    ignores_case: ClassVar[bool] = False

    whole_word: bool = Field(False, description="The match must not start or end inside a word.")

    @property
    @abstractmethod
    def phrases(self) -> Sequence[str]: ...

    @property
    def depends_on_text_end(self) -> bool:
        return False

    @cached_property
    def matchers(self) -> list[PhraseMatcher]:
        return [
            PhraseMatcher(phrase, self.ignores_case, self.whole_word) for phrase in self.phrases
        ]

    def find_spans(self, text: SearchableText) -> Iterator[Sequence[int]]:
        for index in find_phrases(self.matchers, text).indices:
            yield from self.matchers[index].find_spans(text)

    def has_any_phrase(self, text: str) -> bool:
        return bool(find_phrases(self.matchers, SearchableText(text)).indices)

    def list_warnings(self, settings: AssertionSettings) -> list[str]:
        return [
            f"{phrase!r} is matched as plain text; no file is read and no variable is filled in"
            for phrase in self.phrases
            if re.fullmatch(r"file://.+|\{\{ *\w+ *\}\}", phrase)
        ]


class Contains(PhraseCheck):
    """Passes if the answer contains `value`, in the same letter case."""

    type_names: ClassVar[tuple[str, ...]] = ("contains",)
    flat_option = "value"
    example = Example({"value": "Monday"}, "It arrives on Monday.", "It arrives soon.")

    value: Phrase

    @property
    def phrases(self) -> Sequence[str]:
        return [self.value]

    def score_answer(self, answer: Answer) -> Score:
        span = self.matchers[0].find_span(answer.text.searchable)
        return (1.0, {"spans": [span]}) if span else (0.0, {"spans": []})


class IContains(Contains):
    """Passes if the answer contains `value`, in any letter case."""

    type_names = ("icontains",)
    ignores_case = True
    example = Example({"value": "fee", "whole_word": True}, "No FEE is due.", "Have a coffee.")


class ContainsAny(PhraseCheck):
    """Passes if the answer contains at least one of `values`.

    In the details, `found` lists the indices of the values that were found, counting from 0.
    """

    type_names: ClassVar[tuple[str, ...]] = ("contains-any",)
    flat_option = "values"
    example = Example({"values": ["van", "bike"]}, "It comes by bike.", "It comes by air.")

    values: NonEmptyList[Phrase]

    @property
    def phrases(self) -> Sequence[str]:
        return self.values

    def score_answer(self, answer: Answer) -> Score:
        indices, spans = find_phrases(self.matchers, answer.text.searchable)
        return float(bool(indices)), {"found": indices, "spans": spans}


class IContainsAny(ContainsAny):
    """Works like `contains-any`, but ignores letter case."""

    type_names = ("icontains-any",)
    ignores_case = True
    example = Example({"values": ["van", "bike"]}, "Bike couriers bring it.", "It comes by air.")


class ContainsAll(ContainsAny):
    """Scores the fraction of `values` that the answer contains.

    In the details, `missing` lists the indices of the other values. `not-contains-all` fails only
    if every value is present, so use `not-contains-any` to ban each value.
    """

    type_names: ClassVar[tuple[str, ...]] = ("contains-all",)
    example = Example({"values": ["Leeds", "noon"]}, "In Leeds by noon.", "In Leeds by night.")

    def score_answer(self, answer: Answer) -> Score:
        indices, spans = find_phrases(self.matchers, answer.text.searchable)
        missing = sorted(set(range(len(self.values))).difference(indices))
        return len(indices) / len(self.values), {"missing": missing, "spans": spans}


class IContainsAll(ContainsAll):
    """Works like `contains-all`, but ignores letter case."""

    type_names = ("icontains-all",)
    ignores_case = True
    example = Example({"values": ["leeds", "noon"]}, "In Leeds by NOON.", "In Leeds by night.")


CHECKS = (Contains, IContains, ContainsAll, IContainsAll, ContainsAny, IContainsAny)
