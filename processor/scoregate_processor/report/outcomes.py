"""What a decision does to its answer, and how that changes from one policy to another."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from scoregate_schemas.decision import EXPIRED, INVALID_EVENT
from scoregate_schemas.details_reader import is_inconclusive

# A decision's effect is its action, or else its outcome. No two start with the same letter.
EFFECTS = ("allow", "mask", "fallback", "retry", "block")
ACTION_OUTCOMES = {"mask": "fallback", "retry": "block"}


class Transition(NamedTuple):
    old_outcome: str
    new_outcome: str

    def __str__(self) -> str:
        return f"{self.old_outcome}->{self.new_outcome}"


class Verdict(Protocol):
    @property
    def outcome(self) -> str: ...

    @property
    def failures(self) -> tuple[str, ...]: ...


def get_effect(outcome: str, action: str | None) -> str:
    """An unknown action is ignored, as a gateway ignores it."""
    return action if action and ACTION_OUTCOMES.get(action) == outcome else outcome


def is_comparable(decision: Mapping[str, Any]) -> bool:
    """Whether the decision's policy determined its outcome."""
    return not (is_inconclusive(decision) or decision["reason_code"] in (EXPIRED, INVALID_EVENT))


def get_causes(old: Verdict, new: Verdict) -> tuple[str, ...]:
    """Return the checks that caused a change of outcome."""
    if old.outcome == "allow":
        return new.failures
    if new.outcome == "allow":
        return old.failures
    # A remedy also changes if a check with another `on_fail` starts or stops failing.
    if not {old.outcome, new.outcome}.isdisjoint(ACTION_OUTCOMES):
        return tuple(sorted(set(old.failures) ^ set(new.failures))) or ("failure_action",)
    return ("failure_action",)
