"""The audit report: what was decided and delivered, when, why, and under which policy and model."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from scoregate_processor.report.charts import Marker, RateBucket, Series, compute_max_rate
from scoregate_processor.report.live_comparison import LiveComparison
from scoregate_processor.report.outcomes import ACTION_OUTCOMES, EFFECTS
from scoregate_processor.report.page import render_template

BIN_COUNT = 20
_MAX_MARKER_COUNT = 4


@dataclass
class ScoreHistogram:
    """The scores of one metric, from 0 to 1 as in a policy file."""

    bin_counts: list[int] = field(default_factory=lambda: [0] * BIN_COUNT)
    score_sum: float = 0.0
    thresholds: set[float] = field(default_factory=set)  # several if there are industry profiles

    @property
    def mean(self) -> float:
        return self.score_sum / sum(self.bin_counts)

    @property
    def markers(self) -> list[Marker]:
        thresholds = sorted(self.thresholds)[:_MAX_MARKER_COUNT]
        return [Marker(value, f"min {value:g}") for value in thresholds if 0 <= value <= 1]


@dataclass
class DecisionGroup:
    """The decisions of one policy version, or of one model. A model has no `fingerprint`."""

    name: str
    fingerprint: str
    outcome_counts: Counter[str] = field(default_factory=Counter)
    histograms: dict[str, ScoreHistogram] = field(
        default_factory=lambda: defaultdict(ScoreHistogram)
    )


class TimeAxis(NamedTuple):
    bucket_width: str
    labels: list[str]
    boundary: float | None  # the start of the current period, in buckets
    omitted_count: int  # the decisions whose time is far outside the axis

    @property
    def markers(self) -> list[Marker]:
        return [] if self.boundary is None else [Marker(self.boundary, "current period", "old")]


class SegmentChart(NamedTuple):
    title: str
    subtitle: str
    buckets: list[RateBucket]
    has_drift: bool
    baseline_rate: float | None


@dataclass
class SegmentSection:
    """The stop rates by segment. The rows and the charts start with those that have drifted."""

    keys: tuple[str, ...]
    warning: str | None = None
    result: str | None = None  # of the comparison
    is_result_warning: bool = False
    findings: list[tuple[str, list[str]]] = field(default_factory=list)  # a group, its changes
    segment_count: int = 0
    axis: TimeAxis | None = None
    charts: list[SegmentChart] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    drifted_row_count: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def max_rate(self) -> float:
        baseline_rates = [chart.baseline_rate or 0 for chart in self.charts]
        return max([compute_max_rate([chart.buckets for chart in self.charts]), *baseline_rates])


@dataclass
class AuditStatistics:
    filter_descriptions: list[str]
    first_time: datetime | None = None
    last_time: datetime | None = None
    bucket_width: str = ""  # for example "5 minutes"
    buckets: list[tuple[str, Counter[str]]] = field(default_factory=list)  # label, outcome counts
    outcome_counts: Counter[str] = field(default_factory=Counter)
    delivery_counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # outcome, delivered
    reason_counts: Counter[str] = field(default_factory=Counter)
    unenforced_counts: Counter[str] = field(default_factory=Counter)  # by assertion name
    observed_count: int = 0  # blocks and fallbacks that no gateway enforced
    degraded_count: int = 0
    replay_id: str | None = None
    comparison: LiveComparison | None = None  # set with `replay_id`
    segments: SegmentSection | None = None
    policies: dict[tuple[str, str], DecisionGroup] = field(default_factory=dict)
    models: dict[tuple[str, str], DecisionGroup] = field(default_factory=dict)

    @property
    def leaked_count(self) -> int:
        """The answers that were delivered unchanged although they were not allowed."""
        return sum(
            self.delivery_counts[effect, "answer"] for effect in EFFECTS if effect != "allow"
        )


def render_audit_report(statistics: AuditStatistics, warning: str | None = None) -> str:
    outcomes = [e for e in EFFECTS if e not in ACTION_OUTCOMES or statistics.outcome_counts[e]]
    return render_template(
        "audit.html",
        statistics=statistics,
        warning=warning,
        outcomes=outcomes,
        comparison=statistics.comparison,
        policies=_sort_by_size(statistics.policies.values()),
        models=_sort_by_size(statistics.models.values()),
        series=[
            Series(outcome, [counts[outcome] for _, counts in statistics.buckets], outcome)
            for outcome in reversed(outcomes)
        ],
    )


def _sort_by_size(groups: Iterable[DecisionGroup]) -> list[DecisionGroup]:
    return sorted(groups, key=lambda group: -group.outcome_counts.total())
