"""Fits the weights of an answer's risk, so that a bad answer ranks above a good one of its set."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from fitting.pooling import sample_pairs
from fitting.rows import EVERYDAY, OFF_TOPIC, Row
from scoregate_scorer.kernel.network import BIAS
from scoregate_scorer.quality_metrics.grounding.entailment import Prediction
from scoregate_scorer.quality_metrics.grounding.judgement import Grounding, combine_logits
from scoregate_scorer.quality_metrics.grounding.risk import Risk

_PENALTY = 0.04
_EVERYDAY_PAIR_SHARE = 0.25  # keeps talk and paraphrases from ranking low
_SCALE = 2.0  # spreads the scores of the answers that pass
_TYPICAL_RISK = -3.5  # of a good everyday answer


class RiskExample(NamedTuple):
    row: Row
    features: dict[str, float]


def build_risk_example(
    row: Row, grounding: Grounding, logits: list[float], predictions: list[Prediction] | None = None
) -> RiskExample:
    return RiskExample(row, Risk(grounding).extract_features(combine_logits(logits), predictions))


def fit_risk(examples: list[RiskExample]) -> dict[str, float]:
    examples = [
        e for e in examples if not e.row.kind or (e.row.set == EVERYDAY and e.row.kind != OFF_TOPIC)
    ]
    names = list(dict.fromkeys(name for example in examples for name in example.features))
    matrix = np.array([[features.get(name, 0) for name in names] for _, features in examples])
    rows = [example.row for example in examples]
    scale = matrix[[not row.kind for row in rows]].std(axis=0)
    shares = {row.set: _EVERYDAY_PAIR_SHARE if row.kind else 1.0 for row in rows}
    worse, better = sample_pairs([row.set for row in rows], [not row.label for row in rows], shares)
    differences = (matrix[worse] - matrix[better]) / scale
    regression = LogisticRegression(alpha=_PENALTY * 2 * len(worse), fit_intercept=False)
    regression.fit(np.vstack([differences, -differences]), np.repeat([1, 0], len(worse)))
    weights = _SCALE * regression.coef_[0] / scale
    median = np.median((matrix @ weights)[[bool(row.kind and row.label) for row in rows]])
    return dict(
        zip(
            [*names, BIAS],
            np.append(weights, _TYPICAL_RISK - median).round(4).tolist(),
            strict=True,
        )
    )
