"""Fits the network that combines an NLI model's predictions with the fast tier's logits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitting.networks import Array, TrainableNetwork, train_networks
from fitting.pooling import Objective
from fitting.risk import build_risk_example, fit_risk
from fitting.rows import Row
from scoregate_scorer.quality_metrics.grounding.entailment import (
    EntailmentFeatures,
    Prediction,
    extract_entailment_features,
    revise_logits,
)
from scoregate_scorer.quality_metrics.grounding.judgement import CERTAIN_LOGIT, Grounding
from scoregate_scorer.quality_metrics.model import Model, NetworkWeights

_FALSE_POSITIVE_RATE = 0.052  # of the good everyday answers, at a threshold of 0.8
_PENALTY = 6e-4
_RAISING = ("wording_logit", "value_logit", "assertiveness", "unentailed", "contradicted")


class EntailmentExample(NamedTuple):
    row: Row
    grounding: Grounding
    predictions: list[Prediction]


def fit_entailment(model: Model, examples: list[EntailmentExample]) -> Model:
    """Return `model` with new weights for the NLI tier."""
    weights = model.network_weights | {"entailment": _fit_network(examples)}
    model = replace(model, network_weights=weights)
    risk_examples = [
        build_risk_example(
            row, grounding, revise_logits(grounding, predictions, model), predictions
        )
        for row, grounding, predictions in examples
    ]
    return replace(model, entailment_risk=fit_risk(risk_examples))


def _fit_network(examples: list[EntailmentExample]) -> NetworkWeights:
    objective = Objective([e.row for e in examples], ranking_weight=0.5, ranking_scale=0.8)
    items = [
        (example, example.grounding.answer.locate_claim(check.claim), features)
        for example in examples
        for check, features in zip(
            example.grounding.checks,
            extract_entailment_features(example.grounding, example.predictions),
            strict=True,
        )
    ]
    bag_indices = np.array([objective.find_bag(example.row, span) for example, span, _ in items])
    names = EntailmentFeatures._fields
    network = TrainableNetwork(
        names,
        [features for _, _, features in items],
        unit_count=12,
        penalty=_PENALTY,
        neutral=set(names).difference(_RAISING),
    )

    def compute_loss(logits: list[Array]) -> tuple[float, list[Array]]:
        loss, gradient = objective.compute_loss(logits[0], bag_indices)
        return loss, [gradient]

    train_networks([network], compute_loss)
    logits = network.compute_logits()
    logits[[example.grounding.is_certainly_wrong for example, _, _ in items]] = 10 * CERTAIN_LOGIT
    pooled = objective.pool_logits(logits, bag_indices)
    return network.export_weights(-objective.find_threshold(pooled, _FALSE_POSITIVE_RATE))
