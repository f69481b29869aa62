"""Combining earlier assertions"""

from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Check, Example, Score
from scoregate_scorer.assertions.support.fields import NameList, NonEmptyList, Phrase
from scoregate_scorer.errors import NotApplicableError

_EXAMPLE_SOURCES = [
    {"type": "contains", "name": word, "value": word, "mode": "shadow"} for word in ("van", "bike")
]
_SOURCES_DESCRIPTION = "The names of earlier assertions."


class CombiningCheck(Check):
    """The base of checks that read the results of earlier assertions."""

    flat_option = "sources"
    reads_text = False

    sources: NonEmptyList[Phrase] = Field(description=_SOURCES_DESCRIPTION)

    @model_validator(mode="after")
    def _validate_unique_sources(self) -> Self:
        if len(set(self.sources)) < len(self.sources):
            raise ValueError("sources names an assertion twice")
        return self

    def list_dependencies(self) -> Sequence[str]:
        return self.sources

    def list_scored_sources(self, answer: Answer) -> list[str]:
        """Return the sources that were not skipped."""
        return [name for name in self.sources if name in answer.assertion_outcomes]


class AssertSet(CombiningCheck):
    """Passes if enough of `sources` passed. Without a minimum, it scores the fraction that passed.

    Give each source `mode: shadow`, because otherwise a source can still fail the answer by itself.
    Skipped sources are not counted.
    """

    type_names = ("assert-set",)
    example = Example(
        {"sources": ["van", "bike"], "min_pass_count": 1},
        "By bike.",
        "By air.",
        preceding_assertions=_EXAMPLE_SOURCES,
    )

    min_pass_count: int | None = Field(None, ge=1)
    min_pass_ratio: float | None = Field(None, gt=0, le=1)

    @model_validator(mode="after")
    def _validate_min_pass_count(self) -> Self:
        if (self.min_pass_count or 0) > len(self.sources):
            raise ValueError(
                f"min_pass_count ({self.min_pass_count}) is above the number of sources "
                f"({len(self.sources)}), so it cannot pass"
            )
        return self

    def score_answer(self, answer: Answer) -> Score:
        if not (names := self.list_scored_sources(answer)):
            raise NotApplicableError("all its sources were skipped")
        failed_names = [name for name in names if not answer.assertion_outcomes[name].passed]
        pass_count = len(names) - len(failed_names)
        pass_ratio = pass_count / len(names)
        details = {"passed": pass_count, "failed": failed_names}
        if not (self.min_pass_count or self.min_pass_ratio):
            return pass_ratio, details
        has_min_count = pass_count >= min(self.min_pass_count or 0, len(names))
        return float(has_min_count and pass_ratio >= (self.min_pass_ratio or 0)), details


class MaxScore(CombiningCheck):
    """Scores the highest score among `sources`."""

    type_names = ("max-score",)
    default_threshold = 0.5
    example = Example(
        {"sources": ["van", "bike"]}, "By bike.", "By air.", preceding_assertions=_EXAMPLE_SOURCES
    )

    sources: NameList = Field([], description=_SOURCES_DESCRIPTION)
    include_base_metrics: bool = Field(
        False, description="Also considers the quality metrics that are enabled."
    )

    @model_validator(mode="after")
    def _validate_inputs(self) -> Self:
        if not (self.sources or self.include_base_metrics):
            raise ValueError("give sources, or set include_base_metrics")
        return self

    def score_answer(self, answer: Answer) -> Score:
        outcomes = answer.assertion_outcomes
        names = self.list_scored_sources(answer)
        scores = [outcomes[name].score for name in names]
        if self.include_base_metrics:
            names += answer.metric_scores
            scores += answer.metric_scores.values()
        if not scores:
            raise NotApplicableError("all its sources were skipped")
        return max(scores), {"best": names[scores.index(max(scores))]}


CHECKS = (AssertSet, MaxScore)
