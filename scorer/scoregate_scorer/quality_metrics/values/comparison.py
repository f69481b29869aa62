"""Compares a claimed value with one of the evidence."""

from contextlib import suppress
from datetime import date
from enum import IntEnum
from math import isclose

from scoregate_scorer.quality_metrics.language.units import DURATION, MONEY, Unit
from scoregate_scorer.quality_metrics.values.value import (
    CODE,
    DATE,
    LINK,
    PHONE,
    PLAIN,
    TIME,
    WEEKDAY,
    Reading,
    Value,
)

_CONVERSION_TOLERANCE = 0.025  # covers 1,024 against 1,000 bytes, and 365 against 360 days
_APPROXIMATION_TOLERANCE = 0.08
_MAX_SILENT_ROUNDING = 0.012  # of a figure that no word such as "about" marks as rounded
_MAX_SYMBOL_CHARS = 3


class Relation(IntEnum):
    UNRELATED = 0
    DIFFERENT = 1  # another amount of the same dimension
    OTHER_UNIT = 2  # the same number
    EQUAL = 3


def compare_values(claimed: Value, known: Value) -> Relation:
    numbers = claimed.number, claimed.ungrouped
    has_same_number = (
        claimed.number is not None
        and (
            known.number in numbers or (known.ungrouped is not None and known.ungrouped in numbers)
        )
        and known.number is not None
    )
    relation = Relation.OTHER_UNIT if has_same_number else Relation.UNRELATED
    # The short word after a bare number may be a unit that the tables lack.
    if 0 < len(known.noun) <= _MAX_SYMBOL_CHARS and claimed.unit.dimension not in (
        "",
        DURATION,
        "time",
        "date",
        "code",
        "phone",
    ):
        return relation
    for reading in claimed.readings:
        for known_reading in known.readings:
            if _is_comparable(reading.unit, known_reading.unit):
                if has_same_number and _is_same_unit(reading.unit, known_reading.unit):
                    return Relation.EQUAL
                if _is_equal(claimed, reading, known, known_reading):
                    return Relation.EQUAL
                relation = max(relation, Relation.DIFFERENT)
            elif _is_part(reading, known_reading):
                return Relation.EQUAL
    return Relation.EQUAL if has_same_number and PLAIN in (claimed.unit, known.unit) else relation


def includes_value(values: list[Value], known: Value) -> bool:
    return any(compare_values(value, known) is Relation.EQUAL for value in values)


def are_alike(value: Value, other: Value) -> bool:
    return value.unit.dimension == other.unit.dimension and value.noun == other.noun


def _is_comparable(unit: Unit, other: Unit) -> bool:
    """A number without a unit may have it in a heading or a key."""
    if unit.dimension == other.dimension:
        return True
    return PLAIN in (unit, other) and _LITERAL_UNITS.isdisjoint((unit, other))


def _is_same_unit(unit: Unit, other: Unit) -> bool:
    if unit is TIME:
        return False
    return PLAIN in (unit, other) or (unit.factor == other.factor and _is_convertible(unit, other))


def _is_convertible(unit: Unit, other: Unit) -> bool:
    return not (
        unit.currencies and other.currencies and unit.currencies.isdisjoint(other.currencies)
    )


def _is_equal(claimed: Value, reading: Reading, known: Value, known_reading: Reading) -> bool:
    (unit, amount), (known_unit, known_amount) = reading, known_reading
    if unit is DATE:
        return all(a == b or not (a and b) for a, b in zip(amount, known_amount, strict=True)) and (
            known_amount.day or not amount.day
        )
    if unit is LINK:
        return bool(known_amount == amount or known_amount.startswith((f"{amount}/", f"{amount}?")))
    if unit is PHONE:
        shorter, longer = sorted([amount.lstrip("0"), known_amount.lstrip("0")], key=len)
        return bool(longer.endswith(shorter))  # a country code replaces the leading zero
    if unit in _LITERAL_UNITS:
        return bool(amount == known_amount)
    if not _is_convertible(unit, known_unit):
        return False
    tolerance = 1e-9
    if unit.factor != known_unit.factor and PLAIN not in (unit, known_unit):
        known_amount = (known_amount + known_unit.offset) * known_unit.factor / unit.factor
        known_amount -= unit.offset
        tolerance = 1e-9 if unit.dimension == MONEY else _CONVERSION_TOLERANCE
    elif known_unit is PLAIN and isclose(amount, known_amount * 100) and known.noun == "":
        return unit.dimension == "percent"
    is_estimate = claimed.is_approximate and not known.is_approximate
    is_floor = claimed.bound > 0 and amount % 100 == 0 and amount < known_amount  # "over 1,800"
    if (is_estimate or is_floor) and not claimed.bound == known.bound != 0:
        tolerance = _APPROXIMATION_TOLERANCE
    error = abs(amount - known_amount)
    is_rounded = known.precision < claimed.precision and error <= claimed.precision / 2
    if is_rounded:
        tolerance = max(tolerance, 0.5 if claimed.is_approximate else _MAX_SILENT_ROUNDING)
    return bool(error <= tolerance * abs(known_amount))


def find_weekday(reading: Reading) -> int | None:
    """Return None unless `reading` is a whole and valid date."""
    with suppress(ValueError):
        return date(*reading.amount).weekday() if reading.unit is DATE else None
    return None


def _is_part(reading: Reading, known_reading: Reading) -> bool:
    """Whether a weekday or a bare number is a part of a date, time or code, or the reverse."""
    (unit, amount), (known_unit, known_amount) = reading, known_reading
    if unit is WEEKDAY:
        return bool(amount == find_weekday(known_reading))
    if unit is PLAIN and known_unit is DATE:
        return amount > 0 and amount in (known_amount.year, known_amount.day)
    if unit is PLAIN and known_unit is TIME:
        return bool(0 < amount <= 12 and amount % 12 * 60 == known_amount % 720)
    if unit is PLAIN and known_unit in (CODE, PHONE):
        return amount > 999 and f"{amount:.0f}" in known_amount
    if unit in (CODE, PHONE) and known_unit is PLAIN:
        return bool(amount.lstrip("abcdefghijklmnopqrstuvwxyz") == f"{known_amount:.0f}")
    return unit in (CODE, PHONE) and known_unit in (CODE, PHONE, LINK) and amount in known_amount


_LITERAL_UNITS = frozenset({DATE, TIME, WEEKDAY, CODE, PHONE, LINK})
