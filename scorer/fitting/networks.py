"""Trains the small networks that combine features, with the direction of each feature fixed."""

from collections.abc import Callable, Collection, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from scoregate_scorer.quality_metrics.model import NetworkWeights

type Array = NDArray[np.float64]
type Indices = NDArray[np.intp]
# Takes each network's logits. Returns the loss, and its gradient for each network's logits.
type Loss = Callable[[list[Array]], tuple[float, list[Array]]]

_ITERATIONS = 200


class TrainableNetwork:
    """A feature can only raise the logit, unless it is `protective` or `neutral`.

    Without this constraint, a network learns that some rare combinations of faults are harmless.
    """

    def __init__(
        self,
        names: Sequence[str],
        rows: Sequence[Sequence[float]],
        *,
        unit_count: int,
        penalty: float,
        protective: Collection[str] = (),
        neutral: Collection[str] = (),
    ) -> None:
        matrix = np.array(rows, float).reshape(-1, len(names))
        self._names, self._unit_count, self._penalty = names, unit_count, penalty
        self._mean, self._scale = matrix.mean(axis=0), matrix.std(axis=0) + 0.1
        self._inputs = ((matrix - self._mean) / self._scale).astype(np.float32)
        signs = np.array([0 if n in neutral else -1 if n in protective else 1 for n in names])
        generator = np.random.default_rng(0)
        hidden = generator.normal(0, 0.12, (len(names), unit_count))
        hidden = np.where(signs[:, None], abs(hidden) * signs[:, None] / 2, hidden)
        biases, output = generator.normal(0, 0.5, unit_count), np.full(unit_count, 0.2)
        self.parameters = np.concatenate([hidden.ravel(), biases, output, [-1]])
        signs = np.concatenate([signs.repeat(unit_count), [0] * unit_count, [1] * unit_count, [0]])
        self.bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]

    def compute_logits(self) -> Array:
        hidden, biases, output, bias = self._unpack()
        totals = self._inputs @ hidden.astype(np.float32) + biases.astype(np.float32)
        self._inverses = 1 / (1 + abs(totals))
        self._activations = totals * self._inverses
        return np.asarray(self._activations @ output + bias)

    def compute_gradient(self, logit_gradient: Array) -> tuple[float, Array]:
        """Return the penalty and the gradient, at the point of the last `compute_logits`."""
        hidden, _, output, _ = self._unpack()
        totals = (np.outer(logit_gradient, output) * self._inverses**2).astype(np.float32)
        gradients = [
            (self._inputs.T @ totals + 2 * self._penalty * hidden).ravel(),
            totals.sum(axis=0),
            logit_gradient @ self._activations + 2 * self._penalty * output,
            [logit_gradient.sum()],
        ]
        return self._penalty * ((hidden**2).sum() + output @ output), np.concatenate(gradients)

    def export_weights(self, shift: float = 0.0) -> NetworkWeights:
        """Return weights for unscaled features, with `shift` added to the logit."""
        hidden, biases, output, bias = self._unpack()
        hidden = hidden / self._scale[:, None]
        rows = np.vstack([hidden, biases - self._mean @ hidden]).T
        return NetworkWeights(
            features=list(self._names),
            hidden=rows.round(4).tolist(),
            output=np.append(output, bias + shift).round(4).tolist(),
        )

    def _unpack(self) -> tuple[Array, Array, Array, float]:
        count = self._unit_count
        hidden, biases, output = np.split(self.parameters[:-1], [-2 * count, -count])
        return hidden.reshape(-1, count), biases, output, self.parameters[-1]


def train_networks(networks: list[TrainableNetwork], compute_loss: Loss) -> None:
    offsets = list(accumulate(len(network.parameters) for network in networks))[:-1]

    def evaluate(parameters: Array) -> tuple[float, Array]:
        for network, part in zip(networks, np.split(parameters, offsets), strict=True):
            network.parameters = part
        loss, gradients = compute_loss([network.compute_logits() for network in networks])
        penalties, parts = zip(
            *map(TrainableNetwork.compute_gradient, networks, gradients, strict=True), strict=True
        )
        return loss + sum(penalties), np.concatenate(parts)

    solution = minimize(
        evaluate,
        np.concatenate([network.parameters for network in networks]),
        jac=True,
        method="L-BFGS-B",
        bounds=[bound for network in networks for bound in network.bounds],
        options={"maxiter": _ITERATIONS},
    )
    evaluate(solution.x)


def compute_log_loss(logits: Array, labels: Array, weights: Array) -> tuple[float, Array]:
    loss = weights @ (np.logaddexp(0, logits) - labels * logits)
    return float(loss), weights * (expit(logits) - labels)


def compute_ranking_loss(logits: Array, worse: Indices, better: Indices) -> tuple[float, Array]:
    """A smooth form of 1 - AUROC, over pairs of a worse row and a better one."""
    errors = expit(logits[better] - logits[worse])
    slopes = errors * (1 - errors) / len(errors)
    gradient = np.bincount(better, slopes, len(logits)) - np.bincount(worse, slopes, len(logits))
    return float(errors.mean()), gradient
