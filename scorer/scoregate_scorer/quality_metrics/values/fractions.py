"""Reads fractions in words, such as "three quarters" and "every year and a half"."""

import re

from scoregate_scorer.quality_metrics.language import Language
from scoregate_scorer.quality_metrics.language.units import UNITS
from scoregate_scorer.quality_metrics.values.value import PLAIN, Reading, Value

_DENOMINATOR = re.compile(r"[ -](quarter|third|fifth|tenth)s?\b(?: of an? ([a-z]+))?")
_DENOMINATORS = {"third": 3, "quarter": 4, "fifth": 5, "tenth": 10}
_WHOLE_UNIT = re.compile(r"\b(?:[Aa]n?|[Ee]very) ([a-z]+) and a \Z")
_MAX_WHOLE_UNIT_CHARS = 30
_PERCENT_UNIT = UNITS["concentr-percent"]


def read_fraction(
    text: str, value: Value, numerator_end: int, floor: int, language: Language
) -> None:
    """Extend a number in words. `floor` is the end of the previous value."""
    if value.unit is PLAIN and value.number == 0.5:
        start = max(floor, value.start - _MAX_WHOLE_UNIT_CHARS)
        whole = _WHOLE_UNIT.search(text, start, value.start)
        if whole and (units := language.units.get(whole[1])):
            value.start, value.number, value.precision = whole.start(), 1.5, 0.1
            value.set_readings([Reading(unit, 1.5) for unit in units])
        else:
            value.readings.append(Reading(_PERCENT_UNIT, 50))
    elif (match := _DENOMINATOR.match(text, numerator_end)) and value.number:
        ratio = value.number / _DENOMINATORS[match[1]]
        if units := language.units.get(match[2] or ""):
            value.end, value.number, value.precision = match.end(), ratio, 0.01
            value.set_readings([Reading(unit, ratio) for unit in units])
        elif ratio < 1:  # three quarters can also be nine months
            value.readings.append(Reading(_PERCENT_UNIT, round(100 * ratio)))
