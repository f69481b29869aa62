"""Limits on the work of one check. `work_limit` limits a whole event."""

from contextvars import ContextVar
from time import monotonic

from scoregate_scorer.errors import CheckError, WouldBlockError
from scoregate_scorer.work_limit import enforce_work_limit

MAX_SPANS = 50  # also the limit for any other list in the details
MAX_MASK_COUNT = 2000
MAX_CHARS = 1_000_000
_MAX_ALIGNMENT_CELLS = 5 * 10**9
_MAX_NON_BLOCKING_SECONDS = 0.02

# The engine sets this to false while it scores on an event loop's thread.
is_blocking_allowed = ContextVar("is_blocking_allowed", default=True)


def require_blocking() -> None:
    """Raise `WouldBlockError` unless this thread may wait for a child process."""
    if not is_blocking_allowed.get():
        raise WouldBlockError


def require_max_length(text: str, max_chars: int = MAX_CHARS) -> str:
    """Return `text`, or raise `CheckError`. For checks that store each word or tag."""
    if len(text) > max_chars:
        raise CheckError(f"this type reads at most {max_chars:,} characters, got {len(text):,}")
    return text


def require_alignable(answer_length: int, reference_length: int) -> None:
    """Aligning two sequences takes time in proportion to the product of their lengths."""
    if answer_length * reference_length > _MAX_ALIGNMENT_CELLS:
        raise CheckError(
            f"the answer (length {answer_length:,}) and the reference "
            f"(length {reference_length:,}) are too long to align"
        )


class WorkBudget:
    """Limits a search that tries one position after another. Unlike a clock, it is repeatable."""

    def __init__(self, units: int, target_name: str) -> None:
        self._remaining_units = units
        self._target_name = target_name

    def spend_units(self, units: int) -> None:
        self._remaining_units -= units
        if self._remaining_units < 0:
            raise CheckError(f"the search for {self._target_name} exceeded its work limit")


class LoopGuard:
    """Applies the event's work limit to a loop, and moves a slow loop off the event loop."""

    def __init__(self) -> None:
        self._non_blocking_deadline = monotonic() + _MAX_NON_BLOCKING_SECONDS

    def enforce_limits(self) -> None:
        enforce_work_limit()
        if monotonic() > self._non_blocking_deadline:
            require_blocking()


def build_timeout_error(task_name: str, cpu_seconds: float) -> CheckError:
    return CheckError(f"{task_name} took too long (limit: {cpu_seconds:.2g} s of CPU time)")
