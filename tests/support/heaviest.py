"""The heaviest local policy: all six quality metrics, and one assertion of every type."""

from scoregate_schemas.metric_definitions import QUALITY_METRICS
from scoregate_scorer.assertions.registry import CHECK_CLASSES

_TYPES_WITH_PREREQUISITES = {"python", "webhook", "assert-set", "max-score"}


def build_heaviest_rules():
    """Every assertion is in audit mode, so that no failure ends the scoring early."""
    return {
        "benchmarks": {metric.switch_key: True for metric in QUALITY_METRICS},
        "assertions": [
            {"type": name, "mode": "audit", "config": check.example.config}
            for name, check in CHECK_CLASSES.items()
            if name not in _TYPES_WITH_PREREQUISITES and not getattr(check, "needs_grader", False)
        ],
    }
