"""The result of a calibration, and its output as YAML or JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from scoregate_processor.labels.columns import Columns
from scoregate_processor.replay.fitting import ConfusionCounts
from scoregate_processor.replay.label_counts import encode_rates
from scoregate_processor.report.text import format_count, format_percentage, format_quantity
from scoregate_schemas.codec import Body


@dataclass(kw_only=True)
class CalibrationResult:
    current_thresholds: dict[str, float]
    thresholds: dict[str, float]
    event_count: int
    block_rate: float
    current_block_rate: float
    notes: list[str]
    is_target_reached: bool | None = None  # set only with a target rate
    # These are set only with labels.
    held_out_counts: ConfusionCounts | None = None
    fitted_counts: ConfusionCounts | None = None
    current_counts: ConfusionCounts | None = None
    label_columns: dict[Path, Columns] = field(default_factory=dict)
    # These are set only with a maximum false positive rate.
    max_false_positive_rate: float | None = None
    is_optimal: bool | None = None

    def to_json(self) -> Body:
        column_names = {str(path): c.label_name for path, c in self.label_columns.items()}
        label_counts = {
            "held_out": self.held_out_counts,
            "fitted": self.fitted_counts,
            "current": self.current_counts,
        }
        rates = {
            name: encode_rates(counts.false_positives, counts.true_positives)
            for name, counts in label_counts.items()
            if counts
        }
        body = {
            "thresholds": self.thresholds,
            "block_rate": self.block_rate,
            "current_block_rate": self.current_block_rate,
            "events": self.event_count,
            "reached": self.is_target_reached,
            "notes": self.notes,
            **{name: counts and counts._asdict() for name, counts in label_counts.items()},
            "rates": rates or None,
            "optimal": self.is_optimal,
            "label_columns": column_names or None,
        }
        return {key: value for key, value in body.items() if value is not None}

    def format_lines(self) -> Iterator[str]:
        """Yield YAML that can replace the policy's `thresholds`."""
        yield (
            f"# Stops {format_percentage(self.block_rate)} of "
            f"{format_quantity(self.event_count, 'event')}; "
            f"the policy now stops {format_percentage(self.current_block_rate)}."
        )
        if self.max_false_positive_rate is not None and not self.is_target_reached:
            limit = format_percentage(self.max_false_positive_rate)
            yield f"# Not reached: the other rules alone stop more than {limit} of the good rows."
        if (held_out := self.held_out_counts) and self.fitted_counts and self.current_counts:
            yield f"# On rows it was not fitted to: {_format_confusion(held_out)}."
            yield (
                f"#   95% intervals: {held_out.true_positives.format_interval()} of the bad, "
                f"{held_out.false_positives.format_interval()} of the good."
            )
            yield f"# On rows it was fitted to: {_format_confusion(self.fitted_counts)}."
            yield f"# The policy now: {_format_confusion(self.current_counts)}."
        for path, columns in self.label_columns.items():
            yield f"# Labels: {columns.describe_columns()} of {path}."
        yield "thresholds:"
        for name, value in self.thresholds.items():
            current_value = _format_decimal(self.current_thresholds[name])
            yield f"  {name}: {_format_decimal(value)}  # was {current_value}"


@dataclass
class DirectoryCalibration:
    results: dict[str, CalibrationResult]  # by `pack.name`
    notes: list[str]

    def to_json(self) -> Body:
        policies = {name: result.to_json() for name, result in self.results.items()}
        return {"policies": policies, "notes": self.notes}

    def format_lines(self) -> Iterator[str]:
        """Yield one YAML document for each policy."""
        for name, result in self.results.items():
            yield f"--- # {name}"
            yield from result.format_lines()


def _format_confusion(counts: ConfusionCounts) -> str:
    return ", ".join(
        f"{format_count(count)} of {format_count(total)} {label} "
        f"({format_percentage(count, total)})"
        for count, total, label in (
            (counts.bad_caught, counts.bad, "bad caught"),
            (counts.good_blocked, counts.good, "good blocked"),
        )
    )


def _format_decimal(value: float) -> str:
    """Avoid exponents, because YAML 1.1 reads 5e-05 as a string."""
    return f"{value:.12f}".rstrip("0").rstrip(".")
