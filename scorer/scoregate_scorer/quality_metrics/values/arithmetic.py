"""Recognises a value that one step of arithmetic derives from others."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import combinations

from scoregate_scorer.quality_metrics.language.units import DURATION, MONEY, PERCENT, Unit
from scoregate_scorer.quality_metrics.values.value import DATE, PLAIN, TIME, Date, Value

MAX_OPERANDS = 10
_MULTIPLIERS = (0.5, 2, 3, 4, 5, 6, 7, 12)  # not 10, which is a misplaced digit
_MAX_FIELD_DISTANCE = 2
_LEAP_YEAR = 2028  # stands for a year that the text omits
_MONTH_SECONDS = 30 * 86_400
_HALF_DAY_MINUTES = 720


def is_derived(value: Value, anchors: list[Value], operands: list[Value]) -> bool:
    """Whether a result of one of `anchors` and one of `operands` is `value`.

    Many pairs of numbers give some figure by chance, so the anchors must have a reason to be there.
    """
    anchors, operands = anchors[:MAX_OPERANDS], operands[:MAX_OPERANDS]
    pairs = {pair for a in anchors for b in operands if a is not b for pair in ((a, b), (b, a))}
    if value.unit is DATE or value.unit is TIME:
        return any(_is_shifted(value, origin, length) for origin, length in pairs)
    if value.number is None:
        return False
    results = [result for a, b in pairs for result in _calculate_results(value, a, b)]
    summands = [a.number or 0 for a in anchors if a.unit == value.unit]
    results += map(sum, combinations(summands, 3))
    tolerance = value.precision / 2 if value.is_approximate or value.precision < 1 else 1e-6
    return any(abs(result - value.number) <= tolerance for result in results)


def is_derived_from_fields(value: Value, fields: list[tuple[str, float]]) -> bool:
    """Whether `value` is a column's total, or follows from two fields of one record or column."""
    if not value.number or value.unit in (DATE, TIME):
        return False
    totals: dict[str, float] = defaultdict(float)
    for key, number in fields:
        totals[key] += number
    pairs = [
        sorted((a, b))
        for (index, (key, a)), (other_index, (other_key, b)) in combinations(enumerate(fields), 2)
        if key == other_key or other_index - index <= _MAX_FIELD_DISTANCE
    ]
    if value.unit.dimension == PERCENT:
        results, tolerance = [100 * a / b for a, b in pairs], value.precision / 2
    else:
        results, tolerance = [*totals.values(), *(b - a for a, b in pairs)], 1e-6
    numbers = value.number, value.ungrouped or value.number
    return any(abs(result - number) <= tolerance for result in results for number in numbers)


def is_multiple(value: Value, stated: list[Value]) -> bool:
    """Whether `value` is a few times one `stated` price, or a few times each of two.

    The counts may be implied, as in "for me and my wife".
    """
    if value.unit.dimension != MONEY or not value.number:
        return False
    prices = [v.number for v in stated if v.number and v.unit == value.unit]
    results = [
        a * m + b * n for a, b in combinations(prices, 2) for m in (1, 2, 3) for n in (1, 2, 3)
    ]
    results += [price * factor for price in prices for factor in _MULTIPLIERS]
    return any(abs(result - value.number) < 1e-6 for result in results)


def _calculate_results(value: Value, left: Value, right: Value) -> Iterator[float]:
    unit = value.unit
    a, b = _convert_operand(left, unit), _convert_operand(right, unit)
    if unit.dimension == DURATION and left.unit is right.unit:
        yield from _measure_interval(left, right, unit)
    if not a or not b:
        return
    if unit is PLAIN or unit.dimension == left.unit.dimension or left.unit is PLAIN:
        if right.unit.dimension == PERCENT != left.unit.dimension:
            yield from (a * b / 100, a + a * b / 100, a - a * b / 100)
        elif _can_add(left.unit, right.unit, unit):
            yield from (a + b, a - b)
        if right.unit.dimension not in (MONEY, PERCENT, left.unit.dimension) or right.unit is PLAIN:
            yield from (a * b, a / b)
    if unit.dimension == PERCENT and left.unit == right.unit:
        yield from (100 * a / b, 100 * abs(a - b) / b)
    elif unit.dimension not in (MONEY, left.unit.dimension) and left.unit == right.unit:
        yield a / b


def _convert_operand(operand: Value, unit: Unit) -> float:
    """Express an operand in the result's unit, if that has the same dimension."""
    is_alike = operand.unit.dimension == unit.dimension
    return (operand.number or 0) * (operand.unit.factor / unit.factor if is_alike else 1)


def _measure_interval(end: Value, start: Value, unit: Unit) -> Iterator[float]:
    end_amount, start_amount = end.readings[0].amount, start.readings[0].amount
    if end.unit is TIME:
        yield (end_amount - start_amount) * 60 / unit.factor
    elif end.unit is DATE:
        with suppress(ValueError):
            yield (_to_date(end_amount) - _to_date(start_amount)).total_seconds() / unit.factor


def _can_add(unit: Unit, other: Unit, result_unit: Unit) -> bool:
    if unit.dimension != other.dimension:
        return PLAIN in (unit, other)
    return unit.dimension in (MONEY, result_unit.dimension) or unit.factor == other.factor


def _is_shifted(value: Value, origin: Value, length: Value) -> bool:
    if origin.unit is not value.unit or length.unit.dimension != DURATION:
        return False
    seconds = length.readings[0].amount * length.unit.factor
    start, end = origin.readings[0].amount, value.readings[0].amount
    if value.unit is TIME:
        return bool(abs(end - start) % _HALF_DAY_MINUTES == seconds / 60 % _HALF_DAY_MINUTES != 0)
    if end.day == start.day and length.unit.factor >= _MONTH_SECONDS:
        return bool((end.month - start.month) % 12 == round(seconds / _MONTH_SECONDS) % 12)
    try:
        elapsed = _to_date(end._replace(year=start.year)) - _to_date(start)
    except ValueError:
        return False
    return bool(abs(elapsed.total_seconds()) == seconds)


def _to_date(parts: Date) -> date:
    return date(parts.year or _LEAP_YEAR, parts.month, parts.day)
