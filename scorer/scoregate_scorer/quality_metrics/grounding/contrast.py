"""Compares each claim with the others of its answer.

A paraphrase answers the question, in the same free wording throughout. An invention usually comes
after the answer, and has more new words than the rest.
"""

from collections.abc import Iterator
from math import fsum
from typing import NamedTuple

from scoregate_scorer.kernel import flags
from scoregate_scorer.quality_metrics.grounding.claim_check import ClaimCheck


class ContrastFeatures(NamedTuple):
    excess_distance: float  # of its new terms, over the mean of the other claims
    earlier_support: float  # how closely an earlier claim follows its passage
    added_distance: float  # of its new terms, if it has a word such as "also"


def extract_contrast_features(checks: list[ClaimCheck]) -> Iterator[ContrastFeatures]:
    total_distance = fsum([check.wording.new_distance for check in checks])
    other_count, earlier_support = len(checks) - 1, 0.0
    for check in checks:
        wording, distance = check.wording, check.wording.new_distance
        yield ContrastFeatures(
            distance - (total_distance - distance) / other_count if other_count else 0.0,
            earlier_support,
            distance if check.claim.marked.flags & flags.ADDITION else 0.0,
        )
        earlier_support = max(earlier_support, wording.match * (1 - wording.outside_best_share))
