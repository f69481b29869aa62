"""Reconciles a score with the verdict that a function, a service or a grader states beside it."""

_ROUNDING_MARGIN = 1e-9  # the engine lets a score pass that is a rounding error short


def cap_failed_score(score: float, threshold: float) -> float:
    """Return the score of a stated failure, which is 0 if `score` would reach `threshold`."""
    return score if score < threshold - _ROUNDING_MARGIN else 0.0
