"""The terms that a question, or one part of it, is about."""

from collections.abc import Set
from math import sqrt

from scoregate_scorer.kernel.term_tables import TermTable, sum_weights


class Topic:
    """Its total weight is computed once, so `measure_overlap` is linear in its argument."""

    def __init__(self, terms: set[str], rarity: TermTable) -> None:
        self.terms = terms
        self._rarity = rarity
        total_weight = sum_weights(terms, rarity)
        # A long question needs a smaller share of its terms in the answer.
        self._required_weight = min(total_weight, 1.5 * sqrt(total_weight))

    def measure_overlap(self, terms: Set[str]) -> float:
        """Return how much of the topic `terms` cover. The result can exceed 1."""
        if not self._required_weight:
            return 0.0
        return sum_weights(self.terms & terms, self._rarity) / self._required_weight
