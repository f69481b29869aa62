"""Similarity"""

from collections import Counter
from math import sqrt
from typing import Self

from pydantic import model_validator

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import AssertionSettings, Check, Example, RemoteCheck, Score
from scoregate_scorer.assertions.support.fields import Phrase
from scoregate_scorer.assertions.support.limits import require_max_length
from scoregate_scorer.remote.client import RemoteClient
from scoregate_scorer.remote.settings import Grader
from scoregate_scorer.text import Text, split_words


class Similar(Check, RemoteCheck):
    """Scores the cosine similarity of the answer and `expected`, which may be named `reference`.

    It compares their embeddings if `grader.embedding_model` is set, and else their word counts.
    """

    type_names = ("similar", "semantic-similarity")
    flat_option = "expected"
    default_threshold = 0.8
    example = Example({"expected": "It is in Leeds."}, "It is in Leeds now.", "We lost it.")

    expected: Phrase | None = None
    reference: Phrase | None = None
    case_sensitive: bool = False

    @model_validator(mode="after")
    def _validate_one_text(self) -> Self:
        if bool(self.expected) == bool(self.reference):
            raise ValueError("give one of expected and reference")
        return self

    @property
    def expected_text(self) -> str:
        return self.expected or self.reference or ""

    def score_answer(self, answer: Answer) -> Score:
        require_max_length(answer.raw)
        answer_counts, expected_counts = (
            self._count_words(answer.text),
            self._count_words(Text(self.expected_text)),
        )
        norm_product = sqrt(
            _compute_dot_product(answer_counts, answer_counts)
            * _compute_dot_product(expected_counts, expected_counts)
        )
        cosine = (
            _compute_dot_product(expected_counts, answer_counts) / norm_product
            if norm_product
            else answer.raw == self.expected_text
        )
        return min(1.0, float(cosine)), {"method": "lexical"}

    def requires_remote_call(self, grader: Grader | None) -> bool:
        return bool(grader and grader.embedding_model)

    async def fetch_score(
        self, answer: Answer, remote: RemoteClient, settings: AssertionSettings
    ) -> Score:
        assert remote.grader
        # Providers reject an empty input, which would look like an outage.
        cosine = (
            0
            if answer.is_blank
            else await remote.compute_similarity(answer.raw, self.expected_text, remote.grader)
        )
        details = {"method": "embeddings", "model": remote.grader.embedding_model}
        return min(1.0, max(0.0, cosine)), details

    def _count_words(self, text: Text) -> Counter[str]:
        return Counter(split_words(text.raw) if self.case_sensitive else text.stems)


def _compute_dot_product(smaller: Counter[str], larger: Counter[str]) -> int:
    return sum(count * larger[word] for word, count in smaller.items())


CHECKS = (Similar,)
