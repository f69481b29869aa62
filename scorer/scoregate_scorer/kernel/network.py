# cython: infer_types=True, initializedcheck=False, wraparound=False, binding=False
"""Evaluates the fitted models: small neural networks, and linear classifiers of words."""

from array import array
from math import exp, sqrt
from typing import Any

import cython

from scoregate_scorer.kernel.term_tables import TermTable

WEIGHT_SCALE = 100  # a classifier's weights are integers, to keep their file small
BIAS = ""  # the name of a classifier's constant feature
UNKNOWN_WORD = "<unknown>"  # stands for every word that has no weight
_START = "^"  # precedes the first word


@cython.final
@cython.cclass
class Network:
    """One hidden layer of at most 16 softsign units. Each list of weights ends in its bias."""

    hidden_weights: cython.double[::1]  # by input, then by unit
    output_weights: cython.double[::1]
    input_count: cython.Py_ssize_t
    unit_count: cython.Py_ssize_t

    def __init__(self, hidden_weights: list[list[float]], output_weights: list[float]) -> None:
        columns = zip(*hidden_weights, strict=True)
        self.hidden_weights = array("d", [weight for column in columns for weight in column])
        self.output_weights = array("d", output_weights)
        self.input_count, self.unit_count = len(hidden_weights[0]) - 1, len(hidden_weights)
        if self.unit_count > 16:
            raise ValueError(f"a network has at most 16 units, got {self.unit_count}")

    def compute_logit(self, features: object) -> float:
        """`features` is a sequence of numbers."""
        totals = cython.declare(cython.double[16], [0.0] * 16)
        inputs = [*features, 1.0]  # type: ignore[misc]
        if len(inputs) != self.input_count + 1:
            raise ValueError(f"expected {self.input_count} features, got {len(inputs) - 1}")
        for index in range(len(inputs)):
            value: cython.double = inputs[index]
            if value:
                for unit in range(self.unit_count):
                    totals[unit] += self.hidden_weights[index * self.unit_count + unit] * value
        logit: cython.double = self.output_weights[self.unit_count]
        for unit in range(self.unit_count):
            logit += self.output_weights[unit] * totals[unit] / (1 + abs(totals[unit]))
        return logit


@cython.final
@cython.cclass
class WordClassifier:
    """A linear classifier of `list_word_features`."""

    weights: Any
    bias: cython.longlong
    unknown_weight: int

    def __init__(self, weights: Any) -> None:
        """`weights` has the features as its `keys()`, and integers as its `values()`."""
        self.weights = TermTable(weights.keys(), weights.values())
        self.bias = self.weights.get(BIAS, 0)
        self.unknown_weight = self.weights.get(UNKNOWN_WORD, 0)

    def classify(self, words: list[str], ending: str) -> float:
        """Return the probability of the class. `ending` is the final punctuation."""
        total = self.weights.sum_sequence(_START, [*words, ending], self.unknown_weight)
        logit = (total / sqrt(2 * len(words) + 2) + self.bias) / WEIGHT_SCALE
        return 1 / (1 + exp(-max(logit, -30)))


def list_word_features(words: list[str], ending: str) -> list[str]:
    """Return each word, followed by its pair with the word before it."""
    features: list[str] = []
    previous: str = _START
    word: str
    for word in [*words, ending]:
        features.append(word)
        features.append(f"{previous} {word}")
        previous = word
    return features
