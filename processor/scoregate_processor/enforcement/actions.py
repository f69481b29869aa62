"""What a gateway must do with a provider's response."""

from dataclasses import dataclass

from scoregate_schemas import Decision
from scoregate_schemas.codec import Body


@dataclass(frozen=True, slots=True)
class Release:
    """Deliver the provider's response, or its stream with any masks applied."""

    decision: Decision


@dataclass(frozen=True, slots=True)
class Replace:
    """Deliver `response`, which has the masked answer, or else only the fallback message."""

    decision: Decision
    response: Body


@dataclass(frozen=True, slots=True)
class Withhold:
    """Deliver an error: the policy blocked the answer, or there is no decision to act on."""

    decision: Decision


type Action = Release | Replace | Withhold
