"""The distribution of each score, and the block rate at each value of its threshold."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from scoregate_processor.replay.result_rows import ScoredEvent
from scoregate_processor.replay.thresholds import Threshold


@dataclass
class ScoreDistribution:
    threshold: Threshold
    score_counts: Counter[float] = field(default_factory=Counter)
    # The scores of the events whose outcome depends on this threshold alone.
    decisive_score_counts: Counter[float] = field(default_factory=Counter)
    always_stopped_count: int = 0  # events that are stopped whatever this threshold's value is
    event_count: int = 0

    @property
    def scale(self) -> int:
        """Thresholds are fractions and scores are percentages, except for lengths."""
        return 1 if self.threshold.kind == "length" else 100

    def compute_histogram(self, max_value: float, bin_count: int) -> list[int]:
        """The last bin also counts the scores above `max_value`."""
        bins = [0] * bin_count
        for score, count in self.score_counts.items():
            bins[min(bin_count - 1, int(score * bin_count / (max_value * self.scale)))] += count
        return bins

    def compute_percentile(self, fraction: float) -> float:
        scores, rank = sorted(self.score_counts), fraction * self.score_counts.total()
        return scores[bisect_left(list(accumulate(self.score_counts[s] for s in scores)), rank)]

    def compute_block_rates(self, threshold_values: Iterable[float]) -> list[float]:
        scores = sorted(self.decisive_score_counts)
        counts = (self.decisive_score_counts[score] for score in scores)
        stopped_counts = list(accumulate(counts, initial=self.always_stopped_count))
        return [
            stopped_counts[bisect_left(scores, round(value * self.scale, 6))] / self.event_count
            for value in threshold_values
        ]


def build_distributions(
    thresholds: Sequence[Threshold], events: Iterable[ScoredEvent]
) -> list[ScoreDistribution]:
    distributions = list(map(ScoreDistribution, thresholds))
    event_count = 0
    for _, failures, profile, scores, _ in events:
        event_count += 1
        for distribution, score in zip(distributions, scores, strict=True):
            if score is not None:
                distribution.score_counts[score] += 1
                threshold = distribution.threshold
                has_other_failure = failures and failures != (threshold.reason_code,)
                if not has_other_failure and profile not in threshold.overriding_profiles:
                    distribution.decisive_score_counts[score] += 1
                    continue
            if failures:
                distribution.always_stopped_count += 1
    for distribution in distributions:
        distribution.event_count = event_count
    return distributions
