"""The training objective of the grounding networks, whose logits are pooled over an answer."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from fitting.networks import Array, Indices, compute_log_loss, compute_ranking_loss
from fitting.rows import AGENTS, EVERYDAY, OFF_TOPIC, Row
from scoregate_scorer.quality_metrics.grounding.judgement import BASE_ODDS
from scoregate_scorer.quality_metrics.grounding.tables import Span

_TERSE_WEIGHT = 0.6
_GOOD_REPORT_WEIGHT = 1.2  # an agent words its report freely, and words show few of its faults
_PAIRS_PER_SET = 8000
_GOOD_WEIGHT = 1.5  # blocking a good answer costs more than missing a bad one
# People label whole answers, often for faults that words do not show, so a miss costs little.
_HUMAN_GOOD_WEIGHT, _HUMAN_BAD_WEIGHT = 0.1, 0.01
_MAX_LOGIT = 30


class Bag(NamedTuple):
    """The items of one row that lie in its fault, or those outside it, or all of them."""

    row: Row
    is_faulty: bool


class Objective:
    """An item is a claim or a value. A bag of items is bad if any of them is."""

    def __init__(self, rows: list[Row], ranking_weight: float, ranking_scale: float) -> None:
        """The ranking loss is taken on the logits times `ranking_scale`."""
        self._ranking_weight, self._ranking_scale = ranking_weight, ranking_scale
        self.bags = [Bag(row, is_faulty) for row in rows for is_faulty in _list_bag_labels(row)]
        self._indices = {bag: index for index, bag in enumerate(self.bags)}
        self._labels = np.array([bag.is_faulty for bag in self.bags], float)
        sizes = Counter(row.set for row in rows)
        self._weights = np.array([_weigh_bag(bag) / sizes[bag.row.set] for bag in self.bags])
        self._worse, self._better = sample_pairs(
            [bag.row.set for bag in self.bags],
            [bag.is_faulty for bag in self.bags],
            {row.set: 1.0 for row in rows if not row.kind},
        )

    def find_bag(self, row: Row, span: Span) -> int:
        """Return the index of the bag that the item at `span` of the row's answer belongs to."""
        if not row.fault:
            return self._indices[Bag(row, _list_bag_labels(row)[0])]
        start = row.answer.index(row.fault)
        return self._indices[Bag(row, span[0] <= start + len(row.fault) and span[1] >= start)]

    def pool_logits(self, logits: Array, bag_indices: Indices) -> Array:
        odds = np.exp(logits.clip(-_MAX_LOGIT, _MAX_LOGIT))
        return np.log(np.bincount(bag_indices, odds, len(self.bags)) + BASE_ODDS)

    def compute_loss(self, logits: Array, bag_indices: Indices) -> tuple[float, Array]:
        pooled = self.pool_logits(logits, bag_indices)
        log_loss, gradient = compute_log_loss(pooled, self._labels, self._weights)
        ranking_loss, slopes = compute_ranking_loss(
            pooled * self._ranking_scale, self._worse, self._better
        )
        gradient += self._ranking_weight * self._ranking_scale * slopes
        shares = np.exp(logits.clip(-_MAX_LOGIT, _MAX_LOGIT) - pooled[bag_indices])
        return log_loss + self._ranking_weight * ranking_loss, gradient[bag_indices] * shares

    def find_threshold(self, pooled: Array, false_positive_rate: float) -> float:
        """Return the logit that this share of the good everyday answers exceeds."""
        is_good = [bag.row.set == EVERYDAY and bag.row.label == 1 for bag in self.bags]
        return float(np.quantile(pooled[is_good], 1 - false_positive_rate))


def sample_pairs(
    set_names: list[str], are_bad: list[bool], shares: dict[str, float]
) -> tuple[Indices, Indices]:
    """Return the indices of a bad item and of a good one of the same set, for each of `shares`."""
    names, labels, generator = np.array(set_names), np.array(are_bad), np.random.default_rng(0)
    worse, better = (
        np.concatenate(
            [
                generator.choice(
                    np.flatnonzero((names == name) & (labels == label)), int(share * _PAIRS_PER_SET)
                )
                for name, share in sorted(shares.items())
            ]
        )
        for label in (True, False)
    )
    return worse, better


def _list_bag_labels(row: Row) -> tuple[bool, ...]:
    return (True, False) if row.fault else (not row.label and row.kind != OFF_TOPIC,)


def _weigh_bag(bag: Bag) -> float:
    row = bag.row
    if not row.kind:
        return _HUMAN_GOOD_WEIGHT if row.label else _HUMAN_BAD_WEIGHT
    weight = _GOOD_WEIGHT if row.label else 1.0 if bag.is_faulty else 0.5
    if row.set == AGENTS and row.label:
        return weight * _GOOD_REPORT_WEIGHT
    return weight if row.set == EVERYDAY else weight * _TERSE_WEIGHT
