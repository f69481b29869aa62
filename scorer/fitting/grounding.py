"""Fits the networks that judge a claim's wording, its values, and the answer around it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitting.networks import Array, TrainableNetwork, train_networks
from fitting.pooling import Objective
from fitting.rows import Row
from scoregate_scorer.quality_metrics.grounding.contrast import (
    ContrastFeatures,
    extract_contrast_features,
)
from scoregate_scorer.quality_metrics.grounding.judgement import AnswerFeatures, Grounding
from scoregate_scorer.quality_metrics.grounding.tables import Span
from scoregate_scorer.quality_metrics.grounding.value_support import ValueFeatures
from scoregate_scorer.quality_metrics.grounding.wording import WordingFeatures
from scoregate_scorer.quality_metrics.model import NetworkWeights

_FALSE_POSITIVE_RATE = 0.048  # of the good everyday answers, at a threshold of 0.8
_PENALTY = 1e-3
_VALUE_PENALTY = 3e-4
_ANSWER_PENALTY = 1.5e-3
_NEUTRAL_WORDING = (
    *("is_heading", "is_question", "is_field", "is_english", "size", "value_count", "position"),
    *("question_share", "passage_size", "missing_share", "shared_negation", "has_tool_records"),
)
_PROTECTIVE_VALUE = (
    *("is_spelled", "is_small", "is_approximate", "is_in_conversation", "is_derived"),
    *("is_multiple", "fit", "competitor_loss", "value_count", "is_in_best_passage"),
    *("is_competitor_stated", "may_be_calculated"),
)
_NEUTRAL_VALUE = (
    *("is_field", "claim_size", "is_plain", "is_negated", "is_only_asked"),
    *("is_competitor_adjacent", "has_tool_records"),
)
_UNIT_PADDING = 12  # a fault may be marked on the unit after a value


class GroundingExample(NamedTuple):
    row: Row
    answer: AnswerFeatures
    wordings: Sequence[tuple[Span, tuple[float, ...]]]
    values: list[tuple[Span, ValueFeatures]]
    is_certainly_wrong: bool


def build_grounding_example(row: Row, grounding: Grounding) -> GroundingExample:
    answer, checks = grounding.answer, grounding.checks
    values = [
        ((start, end + _UNIT_PADDING), support.features)
        for check in checks
        for support in check.values
        for start, end in [answer.locate(support.value.start, support.value.end)]
    ]
    wordings = [
        (answer.locate_claim(check.claim), check.wording + contrast)
        for check, contrast in zip(checks, extract_contrast_features(checks), strict=True)
    ]
    return GroundingExample(row, grounding.features, wordings, values, grounding.is_certainly_wrong)


def fit_grounding(examples: list[GroundingExample]) -> dict[str, NetworkWeights]:
    objective = Objective([e.row for e in examples], ranking_weight=1.0, ranking_scale=0.4)
    wordings = [(i, *item) for i, example in enumerate(examples) for item in example.wordings]
    values = [(i, *item) for i, example in enumerate(examples) for item in example.values]
    items = [(index, span) for index, span, _ in (*wordings, *values)]
    example_indices = np.array([index for index, _ in items])
    bag_indices = np.array([objective.find_bag(examples[index].row, span) for index, span in items])
    networks = {
        "wording": TrainableNetwork(
            WordingFeatures._fields + ContrastFeatures._fields,
            [features for _, _, features in wordings],
            unit_count=12,
            penalty=_PENALTY,
            protective=("match",),
            neutral=_NEUTRAL_WORDING,
        ),
        "value": TrainableNetwork(
            ValueFeatures._fields,
            [features for _, _, features in values],
            unit_count=8,
            penalty=_VALUE_PENALTY,
            protective=_PROTECTIVE_VALUE,
            neutral=_NEUTRAL_VALUE,
        ),
        "answer": TrainableNetwork(
            AnswerFeatures._fields,
            [example.answer for example in examples],
            unit_count=6,
            penalty=_ANSWER_PENALTY,
            neutral=("size", "mean_size", "claim_count", "assertiveness", "has_tool_records"),
        ),
    }

    def shift_logits(logits: list[Array]) -> Array:
        return np.asarray(np.concatenate(logits[:2]) + logits[2][example_indices])

    def compute_loss(logits: list[Array]) -> tuple[float, list[Array]]:
        loss, gradient = objective.compute_loss(shift_logits(logits), bag_indices)
        answer_gradient = np.bincount(example_indices, gradient, len(examples)).astype(float)
        return loss, [*np.split(gradient, [len(wordings)]), answer_gradient]

    train_networks(list(networks.values()), compute_loss)
    logits = shift_logits([network.compute_logits() for network in networks.values()])
    logits[[examples[index].is_certainly_wrong for index in example_indices]] = 10
    threshold = objective.find_threshold(
        objective.pool_logits(logits, bag_indices), _FALSE_POSITIVE_RATE
    )
    return {
        name: network.export_weights(-threshold if name == "answer" else 0)
        for name, network in networks.items()
    }
