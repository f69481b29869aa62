"""Fits the relevancy network. Most of its bad rows are answers moved to another question."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np

from fitting.networks import Array, TrainableNetwork, compute_log_loss, train_networks
from fitting.rows import CHAT, EVERYDAY, OFF_TOPIC, Row
from scoregate_scorer.quality_metrics.language import load_language
from scoregate_scorer.quality_metrics.model import Model, NetworkWeights
from scoregate_scorer.quality_metrics.relevancy import RelevancyFeatures

# Of the good everyday answers, at a threshold of 0.75. Without context, the words of a short
# paraphrase cannot be told from those of an answer to another question.
_FALSE_POSITIVE_RATES = {"relevancy": 0.016, "relevancy_without_context": 0.08}
_PENALTY = 4e-4
_QUESTION_SETS = ("expertqa_useful", "ragtruth_qa", "qafeedback_completeness")
_GENERIC_KINDS = ("small_talk", "asks_back", "abstains")  # such an answer can fit any question
_RAISING = ("missing_number", "missing_price", "unasked_price", "missed_hit", "competitor_hit")
_NEUTRAL = (
    *("assertiveness", "claim_count", "topic_size", "answer_size", "has_history", "is_open"),
    *("has_context", "known_share", "best_match", "history_overlap"),
)


class RelevancyExample(NamedTuple):
    row: Row  # its label is 1 if the answer is relevant
    weight: float
    features: RelevancyFeatures


def build_relevancy_examples(rows: list[Row], model: Model) -> list[RelevancyExample]:
    return [
        RelevancyExample(
            row, weight, row.build_analysis(model).relevancy_analysis.extract_features()
        )
        for row, weight in _generate_rows(rows)
    ]


def fit_relevancy(examples: list[RelevancyExample]) -> dict[str, NetworkWeights]:
    return {
        name: _fit_network(
            [e for e in examples if bool(e.row.context) == (name == "relevancy")], rate
        )
        for name, rate in _FALSE_POSITIVE_RATES.items()
    }


def _fit_network(examples: list[RelevancyExample], false_positive_rate: float) -> NetworkWeights:
    names = RelevancyFeatures._fields
    network = TrainableNetwork(
        names,
        [example.features for example in examples],
        unit_count=10,
        penalty=_PENALTY,
        protective=set(names).difference(_RAISING),
        neutral=_NEUTRAL,
    )
    labels = np.array([1.0 - example.row.label for example in examples])
    weights = np.array([example.weight for example in examples])

    def compute_loss(logits: list[Array]) -> tuple[float, list[Array]]:
        loss, gradient = compute_log_loss(logits[0], labels, weights / weights.sum())
        return loss, [gradient]

    train_networks([network], compute_loss)
    is_good = [row.set == EVERYDAY and row.label == 1 for row, _, _ in examples]
    threshold = np.quantile(network.compute_logits()[is_good], 1 - false_positive_rate)
    return network.export_weights(-float(threshold))


def _generate_rows(rows: list[Row]) -> Iterator[tuple[Row, float]]:
    random = Random(0)
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.set in (EVERYDAY, CHAT, *_QUESTION_SETS):
            groups[row.group if row.set == EVERYDAY else row.set + row.language].append(row)
    for group in groups.values():
        for row in group:
            is_relevant = row.kind != OFF_TOPIC
            variants = [(replace(row, label=int(is_relevant)), 1.0 if is_relevant else 3.0)]
            other = random.choice(group)
            if _is_off_topic(row, other):
                variants.append((replace(row, answer=other.answer, label=0), 0.7))
            yield from ((v, weight * (3 if row.set == CHAT else 1)) for v, weight in variants)
            if row.context and random.random() < 0.5:
                yield from (
                    (replace(v, context=[]), weight * (0.5 if v.label else 1.5))
                    for v, weight in variants
                )


def _is_off_topic(row: Row, other: Row) -> bool:
    """Whether the answer of `other` surely does not answer the question of `row`."""
    if not row.kind:
        return row.group != other.group
    if row.kind == "small_talk" or other.kind in _GENERIC_KINDS[1:]:
        return False
    extract_terms = load_language(row.language).extract_terms
    shared = set(extract_terms(row.answer)).intersection(extract_terms(other.answer))
    return len(shared) <= 1 and (row.kind not in (*_GENERIC_KINDS, OFF_TOPIC) or not shared)
