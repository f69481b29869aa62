"""Comparison with a reference"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Check, Example, Score
from scoregate_scorer.assertions.support.fields import Phrase, wrap_string
from scoregate_scorer.assertions.support.limits import require_max_length
from scoregate_scorer.assertions.support.overlap import (
    Words,
    compute_f_score,
    compute_lcs_length,
    compute_meteor,
    count_shared_ngrams,
    iterate_ngram_keys,
)
from scoregate_scorer.quality_metrics.bleu import compute_bleu, tokenize_for_bleu

NgramOrder = Annotated[int, Field(ge=1, le=9)]

_EXAMPLE_CONFIG = {"reference": "The parcel arrives on Monday"}
_EXAMPLE = Example(_EXAMPLE_CONFIG, "The parcel arrives on Monday morning.", "We have no news yet.")


class Reference:
    """The words of a reference, with cached n-gram counts."""

    def __init__(self, words: Words) -> None:
        self.words = words
        self._ngram_counts: dict[int, Counter[Hashable]] = {}

    def count_shared(self, words: Words, n: int) -> int:
        if n not in self._ngram_counts:
            self._ngram_counts[n] = Counter(iterate_ngram_keys(self.words, n))
        return count_shared_ngrams(words, self._ngram_counts[n], n)

    def compute_precision_and_recall(self, words: Words, n: int) -> tuple[float, float]:
        shared_count = self.count_shared(words, n)
        return shared_count / max(1, len(words) - n + 1), shared_count / (len(self.words) - n + 1)


class ReferenceCheck(Check):
    """The base of checks that compare the answer's words with those of a reference."""

    flat_option = "reference"

    reference: Annotated[list[Phrase], BeforeValidator(wrap_string)] = Field(
        min_length=1, description="A text, or a list of texts that are all correct."
    )
    case_sensitive: bool = False

    @property
    def min_word_count(self) -> int:
        """The number of words below which a reference cannot be matched."""
        return 1

    @cached_property
    def references(self) -> list[Reference]:
        return [Reference(tokenize_for_bleu(text, self.case_sensitive)) for text in self.reference]

    @model_validator(mode="after")
    def _validate_reference_length(self) -> Self:
        if any(len(reference.words) < self.min_word_count for reference in self.references):
            raise ValueError(
                f"reference needs {self.min_word_count} or more words, or it cannot pass"
            )
        return self

    def score_answer(self, answer: Answer) -> Score:
        raw = require_max_length(answer.raw)
        words = tokenize_for_bleu(raw, True) if self.case_sensitive else answer.text.words
        lengths = [len(reference.words) for reference in self.references]
        return self.score_words(words), {"words": len(words), "reference_words": lengths}

    @abstractmethod
    def score_words(self, words: Words) -> float:
        """Return the score of the answer's words against all references."""


class PairwiseReferenceCheck(ReferenceCheck):
    """The base of checks that score each reference separately and keep the highest score."""

    def score_words(self, words: Words) -> float:
        return max(self.score_reference(words, reference) for reference in self.references)

    @abstractmethod
    def score_reference(self, words: Words, reference: Reference) -> float: ...


class FScore(PairwiseReferenceCheck):
    """Scores the F-measure of the words shared with `reference`, in any order."""

    type_names = ("f-score",)
    example = Example(_EXAMPLE_CONFIG, "On Monday, the parcel arrives.", "The parcel is lost.")

    beta: float = Field(1.0, gt=0, le=1000, description="The weight of recall against precision.")

    def score_reference(self, words: Words, reference: Reference) -> float:
        return compute_f_score(*reference.compute_precision_and_recall(words, 1), self.beta)


class RougeN(PairwiseReferenceCheck):
    """Scores ROUGE-N recall, which is the fraction of the reference's n-grams in the answer."""

    type_names = ("rouge-n",)
    example = _EXAMPLE

    n: NgramOrder = 1

    @property
    def min_word_count(self) -> int:
        return self.n

    def score_reference(self, words: Words, reference: Reference) -> float:
        _, recall = reference.compute_precision_and_recall(words, self.n)
        return recall


class Rouge(PairwiseReferenceCheck):
    """Scores ROUGE F1 as the rouge-score package does without stemming, but in any script."""

    type_names = ("rouge",)
    default_threshold = 0.3
    example = _EXAMPLE

    variant: Literal["rouge-1", "rouge-2", "rouge-l"] = "rouge-l"

    @property
    def min_word_count(self) -> int:
        return 2 if self.variant == "rouge-2" else 1

    def score_reference(self, words: Words, reference: Reference) -> float:
        if self.variant != "rouge-l":
            return compute_f_score(
                *reference.compute_precision_and_recall(words, self.min_word_count)
            )
        return 2 * compute_lcs_length(words, reference.words) / (len(words) + len(reference.words))


class Bleu(ReferenceCheck):
    """Scores sentence BLEU-4 over words, as sacreBLEU does with effective order."""

    type_names = ("bleu",)
    default_threshold = 0.5
    example = _EXAMPLE

    def score_words(self, words: Words) -> float:
        return compute_bleu(words, [reference.words for reference in self.references])


class Gleu(PairwiseReferenceCheck):
    """Scores GLEU as NLTK does. It is the lower of n-gram precision and recall."""

    type_names = ("gleu",)
    default_threshold = 0.2
    example = _EXAMPLE

    max_n: NgramOrder = 4

    def score_reference(self, words: Words, reference: Reference) -> float:
        orders, max_length = range(1, self.max_n + 1), max(len(words), len(reference.words))
        shared_count = sum(reference.count_shared(words, n) for n in orders)
        return shared_count / sum(max(0, max_length - n + 1) for n in orders)


class Meteor(PairwiseReferenceCheck):
    """Scores METEOR from exact matches and English stems, without synonyms."""

    type_names = ("meteor",)
    default_threshold = 0.3
    example = Example(_EXAMPLE_CONFIG, "Parcels are arriving on Monday.", "We have no news yet.")

    def score_reference(self, words: Words, reference: Reference) -> float:
        return compute_meteor(words, reference.words)


CHECKS = (FScore, RougeN, Rouge, Bleu, Gleu, Meteor)
