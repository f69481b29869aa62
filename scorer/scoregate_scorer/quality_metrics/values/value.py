"""A value, as a text states it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from scoregate_scorer.quality_metrics.language.units import Unit

# The dimensions that have no unit, with the type of their amounts.
PLAIN = Unit("")  # a float
TIME = Unit("time")  # minutes after midnight
DATE = Unit("date")  # a Date
WEEKDAY = Unit("weekday")  # 0 for Monday
CODE = Unit("code")  # letters and digits
PHONE = Unit("phone")  # digits
LINK = Unit("link")  # a URL without its scheme, or a mail address


class Date(NamedTuple):
    """A part that the text omits is 0."""

    year: int
    month: int
    day: int


class Reading(NamedTuple):
    unit: Unit
    amount: Any


@dataclass(slots=True, eq=False)
class Value:
    """`readings` lists what the text can mean, the likeliest first: "5:30" is one of two times."""

    start: int
    end: int
    readings: list[Reading]
    number: float | None = None  # as written, before any conversion of units
    precision: float = 1  # the step of the last written digit
    ungrouped: float | None = None  # 23450 for "23.450", whose dot may separate thousands
    is_spelled: bool = False  # in words, which are often no figure: "a quarter of an hour"
    # The position in the text's tokens, and what the words around it add.
    first: int = 0
    last: int = 0
    bound: int = 0  # 1 for a lower limit such as "over", -1 for an upper limit
    is_approximate: bool = False
    range_side: int = 0  # -1 for the start of a range, 1 for its end
    noun: str = ""  # the term that a plain number counts
    unit: Unit = PLAIN  # of the first reading

    def __post_init__(self) -> None:
        if self.readings:
            self.unit = self.readings[0].unit

    def set_readings(self, readings: list[Reading]) -> None:
        self.readings, self.unit = readings, readings[0].unit if readings else PLAIN
