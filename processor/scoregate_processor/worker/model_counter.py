"""Counts decisions by served model, with a bounded number of series.

Callers influence the names, so a label is not assigned permanently: a busier model replaces the
least busy one. It has no locks, because the worker counts and serves metrics on one event loop.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import get_args

from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from scoregate_processor.report.text import escape_unprintable
from scoregate_schemas import Outcome

MAX_MODEL_COUNT = 50
MAX_LABEL_CHARS = 100
# One replacement in each window bounds the rate at which Prometheus gets new series.
WINDOW_SECONDS = 60

_OVERFLOW_LABEL, _MISSING_LABEL = "other", "unknown"
_MAX_CANDIDATE_COUNT = 200
_MIN_CANDIDATE_DECISIONS = 3


class ModelCounter(Collector):
    _labelnames = ("model", "outcome")

    def __init__(self, read_clock: Callable[[], float] = time.monotonic) -> None:
        self._read_clock = read_clock
        self._counts = {_OVERFLOW_LABEL: _create_counts(), _MISSING_LABEL: _create_counts()}
        self._start_window()

    def count_decision(self, model: str | None, outcome: str) -> None:
        name = model or _MISSING_LABEL
        (self._counts.get(name) or self._select_counts(name))[outcome] += 1

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(
            "scoregate_model_decisions",
            "Decisions made, by served model and outcome.",
            labels=self._labelnames,
        )
        for label, counts in self._counts.items():
            for outcome, decision_count in counts.items():
                family.add_metric([label, outcome], decision_count)
        yield family

    def _select_counts(self, name: str) -> dict[str, int]:
        label = escape_unprintable(name)[:MAX_LABEL_CHARS]
        if label not in self._counts:
            if len(self._counts) < MAX_MODEL_COUNT + 2:
                self._counts[label] = _create_counts()
            else:
                self._count_candidate(label)
        return self._counts.get(label) or self._counts[_OVERFLOW_LABEL]

    def _count_candidate(self, label: str) -> None:
        self._candidates[label] += 1
        if self._read_clock() >= self._window_end:
            self._replace_least_busy_model()
            self._start_window()
        elif len(self._candidates) > _MAX_CANDIDATE_COUNT:
            # Misra-Gries: decrementing every count retains the frequent names.
            self._candidates -= Counter(self._candidates.keys())

    def _replace_least_busy_model(self) -> None:
        [(candidate, candidate_count)] = self._candidates.most_common(1)
        window_count, label = min(
            (sum(counts.values()) - self._totals_at_window_start.get(label, 0), label)
            for label, counts in self._counts.items()
            if label not in (_OVERFLOW_LABEL, _MISSING_LABEL)
        )
        # The factor keeps two similar models from replacing each other in turn.
        if candidate_count >= max(2 * window_count, _MIN_CANDIDATE_DECISIONS):
            del self._counts[label]
            self._counts[candidate] = _create_counts()

    def _start_window(self) -> None:
        self._window_end = self._read_clock() + WINDOW_SECONDS
        self._candidates = Counter[str]()
        self._totals_at_window_start = {
            label: sum(counts.values()) for label, counts in self._counts.items()
        }


def _create_counts() -> dict[str, int]:
    """All outcomes start at 0, so that `rate` sees a model's first block."""
    return dict.fromkeys(get_args(Outcome), 0)
