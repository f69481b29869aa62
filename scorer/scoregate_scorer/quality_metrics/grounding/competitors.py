"""Compares a value's equal in the evidence with its competitors: the other values of its kind."""

from scoregate_scorer.kernel.outline import Passage
from scoregate_scorer.quality_metrics.grounding.evidence import Evidence
from scoregate_scorer.quality_metrics.grounding.value_candidates import MIN_SWAP_GAIN, Candidate
from scoregate_scorer.quality_metrics.grounding.value_support import ValueSupport
from scoregate_scorer.quality_metrics.values.comparison import are_alike
from scoregate_scorer.quality_metrics.values.value import Value

_MAX_SWAP_VALUES = 8
_MAX_LIST_DISTANCE = 16  # in passages
_LOSS_WEIGHT = 1.5  # a competitor must fit better without fitting much worse


def select_competitor(
    competitors: list[Candidate], equal: Candidate | None
) -> tuple[Candidate | None, float, float]:
    """Return the value that fits best in place of `equal`, with its gain and its loss."""
    best: tuple[Candidate | None, float, float] = (None, 0.0, 0.0)
    equal_weights, equal_fit = (equal.weights, equal.fit) if equal else ({}, 0.0)
    for competitor in competitors:
        gain = sum([max(0, w - equal_weights.get(t, 0)) for t, w in competitor.weights.items()])
        loss = max(0.0, equal_fit - competitor.fit + gain)
        if gain and (not best[0] or gain - _LOSS_WEIGHT * loss > best[1] - _LOSS_WEIGHT * best[2]):
            best = competitor, gain, loss
    return best


def compare_with_competitor(
    evidence: Evidence,
    value: Value,
    competitor: Candidate | None,
    equal: Candidate | None,
    loss: float,
) -> tuple[float, float, float, float, float]:
    """Return the `ValueFeatures` from `max_term_gain` to `is_misplaced`."""
    if not competitor:
        return 0.0, 0.0, 0.0, 0.0, 0.0
    if not equal:
        return max(competitor.weights.values()), 0.0, 0.0, are_alike(competitor.value, value), 0.0
    max_gain = max(
        [weight - equal.weights.get(term, 0) for term, weight in competitor.weights.items()]
    )
    weigh_neighbours = evidence.outline.weigh_neighbours
    terms, other_terms = (
        weigh_neighbours(c.passage, c.value.first).keys() for c in (competitor, equal)
    )
    parallelism = len(terms & other_terms) / (len(terms | other_terms) + 1)
    is_adjacent, is_alike = (
        _are_adjacent(competitor.passage, equal.passage),
        are_alike(competitor.value, equal.value),
    )
    is_misplaced = is_adjacent and is_alike and max_gain > 0.3 and loss < 0.1 and parallelism > 0.1
    return max_gain, parallelism, is_adjacent, is_alike, is_misplaced


def mark_swaps(supports: list[ValueSupport]) -> list[ValueSupport]:
    """Two values are swapped if each fits better in the position of the other."""
    if not 1 < len(supports) <= _MAX_SWAP_VALUES:
        return supports
    preferences = {
        s.equal.value: s.competitor.value
        for s in supports
        if s.equal and s.competitor and s.competitor.fit > s.equal.fit + MIN_SWAP_GAIN
    }
    claimed = {s.equal.value: s.value for s in supports if s.equal}
    swapped = {
        known
        for known, other in preferences.items()
        if preferences.get(other) is known
        and claimed[known].unit.dimension == claimed[other].unit.dimension
    }
    return [
        s._replace(is_swapped=True) if s.equal and s.equal.value in swapped else s for s in supports
    ]


def _are_adjacent(passage: Passage, other: Passage) -> bool:
    is_list = passage.ancestors or (
        passage.label_end > passage.first and other.label_end > other.first
    )
    distance = abs(passage.index - other.index)
    is_near = distance <= (_MAX_LIST_DISTANCE if is_list else 1)
    # The same field of two records has only its outermost ancestor in common: the list.
    is_sibling = passage.ancestors[-1:] == other.ancestors[-1:]
    return bool(is_near and (is_sibling or (distance == 1 and _are_in_one_line(passage, other))))


def _are_in_one_line(passage: Passage, other: Passage) -> bool:
    return bool((passage if passage.index > other.index else other).continues_line)
