"""Fits the weights of coherence's flow features."""

from math import isqrt

import numpy as np
from scipy.optimize import minimize

from fitting.networks import Array, compute_ranking_loss
from fitting.rows import Row
from scoregate_scorer.quality_metrics.coherence import extract_flow_features
from scoregate_scorer.quality_metrics.language import load_language
from scoregate_scorer.quality_metrics.prose import Prose
from scoregate_scorer.text import Text

_FLOW_PENALTY = 0.2  # the penalty at the 99th percentile of the rated summaries
_L2_PENALTY = 2e-3
_PAIR_FACTOR = 700  # times the square root of a set's size, so that a small set counts too


def fit_coherence(rows: list[Row]) -> dict[str, float]:
    """Maximise a smooth AUROC, so that the worse row of each pair gets the higher penalty."""
    features = [extract_flow_features(Prose(Text(row.answer), load_language("en"))) for row in rows]
    matrix = np.array([list(row_features.values()) for row_features in features])
    matrix_scale = matrix.std(axis=0) * np.sqrt(2) + 1e-9
    sets, labels = np.array([row.set for row in rows]), np.array([row.label for row in rows])
    generator = np.random.default_rng(0)
    set_indices = [np.flatnonzero(sets == name) for name in sorted(set(sets))]
    left, right = np.hstack(
        [
            generator.choice(indices, (2, _PAIR_FACTOR * isqrt(len(indices))))
            for indices in set_indices
        ]
    )
    is_pair = labels[left] < labels[right]

    def compute_loss(weights: Array) -> tuple[float, Array]:
        scaled = matrix / matrix_scale
        loss, gradient = compute_ranking_loss(scaled @ weights, left[is_pair], right[is_pair])
        return loss + _L2_PENALTY * weights @ weights, gradient @ scaled + 2 * _L2_PENALTY * weights

    start = np.full(matrix.shape[1], 0.05)
    solution = minimize(compute_loss, start, jac=True, bounds=[(0, None)] * len(start))
    weights = solution.x / matrix_scale
    weights *= _FLOW_PENALTY / np.quantile(matrix @ weights, 0.99)
    return dict(zip(features[0], weights.round(4).tolist(), strict=True))
