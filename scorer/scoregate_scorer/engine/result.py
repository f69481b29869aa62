"""The result of scoring an exchange."""

from dataclasses import dataclass
from typing import Literal

from scoregate_schemas import Outcome
from scoregate_schemas.decision import Mask
from scoregate_schemas.details import Details


@dataclass(slots=True)
class Result:
    outcome: Outcome
    reason_code: str
    details: Details
    fallback_message: str | None = None
    degraded: bool = False  # whether a remote call failed
    action: Literal["retry", "mask"] | None = None
    masks: list[Mask] | None = None

    @property
    def verdict(self) -> Literal["allow", "block"]:
        """A fallback counts as `allow`, because the caller gets a response."""
        return "block" if self.outcome == "block" else "allow"
