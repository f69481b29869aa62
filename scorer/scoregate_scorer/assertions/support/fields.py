"""Option types and range checks that several families of assertions share."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from scoregate_scorer.assertions.base import AssertionSettings, Check
from scoregate_scorer.config_model import Count

T = TypeVar("T")  # a `type` statement would add a definition to the exported JSON Schema


def wrap_string(value: Any) -> Any:
    """Treat a lone string as a list of one item."""
    return [value] if isinstance(value, str) else value


def _wrap_single_item(value: Any) -> Any:
    """A lone string with a comma may be meant as several items, so it is rejected."""
    if isinstance(value, str) and "," in value:
        raise ValueError("must be a list, such as [a, b]")
    return wrap_string(value)


Phrase = Annotated[str, Field(min_length=1)]
NonEmptyList = Annotated[list[T], Field(min_length=1), BeforeValidator(_wrap_single_item)]
NameList = Annotated[list[Phrase], BeforeValidator(_wrap_single_item)]
NonNegativeNumber = Annotated[float, Field(ge=0)]


def validate_range(
    minimum: float | None, maximum: float | None, minimum_name: str, maximum_name: str
) -> None:
    if minimum is None and maximum is None:
        raise ValueError(f"give {minimum_name} or {maximum_name}: otherwise it cannot fail")
    if minimum is not None and maximum is not None and minimum > maximum:
        raise ValueError(
            f"{minimum_name} ({minimum}) is above {maximum_name} ({maximum}), so it cannot pass"
        )


def list_range_warnings(minimum: float | None, maximum: float | None) -> list[str]:
    if not minimum and maximum is None:
        return ["it cannot fail with only a minimum of 0; raise it"]
    return []


def score_range(value: float, minimum: float | None, maximum: float | None) -> float:
    """Return 1 if `value` is within the inclusive range, and 0 otherwise."""
    return float((minimum is None or value >= minimum) and (maximum is None or value <= maximum))


class CountCheck(Check):
    """The base of checks that pass when a count is from `min` to `max`."""

    min: Count | None = None
    max: Count | None = None

    @property
    def bounds(self) -> tuple[int | None, int | None]:
        return self.min, self.max

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        validate_range(*self.bounds, "min", "max")
        return self

    def list_warnings(self, settings: AssertionSettings) -> list[str]:
        return list_range_warnings(*self.bounds)
