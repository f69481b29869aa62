"""Finds the values of a sentence."""

import re
from bisect import bisect_left
from time import gmtime

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.words import Tokens
from scoregate_scorer.quality_metrics.language import Language
from scoregate_scorer.quality_metrics.language.units import DURATION, MONEY
from scoregate_scorer.quality_metrics.values.dates import read_date, read_named_time, read_time
from scoregate_scorer.quality_metrics.values.fractions import read_fraction
from scoregate_scorer.quality_metrics.values.identifiers import (
    read_code,
    read_link,
    read_phone_number,
)
from scoregate_scorer.quality_metrics.values.numbers import read_number, read_quantity
from scoregate_scorer.quality_metrics.values.value import (
    DATE,
    PLAIN,
    TIME,
    WEEKDAY,
    Date,
    Reading,
    Value,
)

_ATTACHED_WORD = re.compile(r"[a-z]{1,4}\b|[A-Z]\b|\W|[^\x00-\x7f]|(?<=[^\x00-\x7f])\d|\Z")
_DASHES = ("-", "–", "—", "~", "〜", "～")
_DIMENSION_SIGNS = ("x", "×", "by")
_BOUNDS = flags.LOWER_BOUND | flags.UPPER_BOUND
_MIN_TIMESTAMP = 1e9  # a number from here to twice this may be a Unix time
_MAX_RATE_DISTANCE = 5
_MAX_BOUND_DISTANCE = 3  # in tokens: "no more than the $5"


def parse_values(tokens: Tokens, indices: list[int], language: Language) -> list[Value]:
    """`indices` are the tokens of one sentence that have the flag `VALUE_START`."""
    values: list[Value] = []
    end = 0
    for index in indices:
        if tokens.ends[index] <= end or _is_mere_article(tokens, index, language):
            continue
        start = tokens.starts[index]
        if start < end:  # the time of "2027-03-09T14:05"
            start = end + 1
        if start < tokens.ends[index] and (value := _read_value(tokens.text, start, end, language)):
            value.first, value.last = index, bisect_left(tokens.starts, value.end, index)
            if not _is_article(value, values, tokens, language):
                _read_surroundings(value, tokens, language)
                _add_negative_reading(value, tokens, language)
                _append_value(values, value, tokens.text)
                end = value.end
    for index in range(len(values) - 1, 0, -1):
        left, right = values[index - 1], values[index]
        if right.first - left.last <= 1:
            _complete_range(left, right, tokens.text[left.end : right.start].strip(), language)
    return values


def _is_mere_article(tokens: Tokens, index: int, language: Language) -> bool:
    """Most candidates are "a" or "an", so this test avoids the patterns."""
    if not tokens.flags[index] & flags.FUNCTION or tokens.words[index] in language.months:
        return False
    following = tokens.words[index + 1 : index + 2]
    return not following or not (following[0] in language.units or following[0] in language.scales)


def _read_value(text: str, start: int, floor: int, language: Language) -> Value | None:
    if text.endswith(("version ", "Version "), 0, start) and "." in text[start : start + 4]:
        return read_code(text, start)  # 3.10 is not 3.1
    if not text[start].isdecimal():
        return (
            read_link(text, start, floor)
            or read_code(text, start)
            or read_date(text, start, language)
            or read_named_time(text, start, language)
            or _read_quantity(text, start, floor, language)
        )
    if text[start - 1 : start] == "-" and text[start - 2 : start - 1].isupper():
        code_start = start - 2
        while code_start > max(floor, start - 8) and text[code_start - 1].isupper():
            code_start -= 1
        if not text[code_start - 1 : code_start].isalpha():
            return read_code(text, code_start)
    return (
        read_date(text, start, language)
        or read_time(text, start, language)
        or read_phone_number(text, start)
        or _read_quantity(text, start, floor, language)
        or read_code(text, start)
    )


def _read_quantity(text: str, start: int, floor: int, language: Language) -> Value | None:
    if not (value := read_number(text, start, language)):
        return None
    number_end = value.end
    read_quantity(text, value, language)
    if value.unit is PLAIN and _MIN_TIMESTAMP < (value.number or 0) < 2 * _MIN_TIMESTAMP:
        value.readings.append(Reading(DATE, Date(*gmtime(value.number)[:3])))
    if value.is_spelled:
        read_fraction(text, value, number_end, floor, language)
    value.is_spelled |= text.startswith(("st", "nd", "rd", "th"), value.end)  # like "second"
    is_code = value.unit is PLAIN and not _ATTACHED_WORD.match(text, value.end)
    return None if is_code else value


def _is_article(value: Value, earlier: list[Value], tokens: Tokens, language: Language) -> bool:
    """ "One" and its articles count only a duration, and not that of a rate: "$5 a day"."""
    if not value.is_spelled or value.number != 1 or value.unit is DATE:
        return False
    following = tokens.words[value.last : value.last + 1]
    if value.unit is PLAIN and not language.get_words("range").isdisjoint(following):
        return bool(tokens.flags[value.first] & flags.FUNCTION)  # "one to three days"
    is_rate = bool(earlier) and value.first - earlier[-1].last < _MAX_RATE_DISTANCE
    is_moment = value.unit.factor <= 60  # "Just a second"
    is_article = bool(tokens.flags[value.first] & flags.FUNCTION)
    return value.unit.dimension != DURATION or (is_article and (is_rate or is_moment))


def _append_value(values: list[Value], value: Value, text: str) -> None:
    """Both parts of "2 hours 40 minutes" can also be read as their sum."""
    if values and _adds_half(values[-1], value, text[values[-1].end : value.start]):
        previous = values.pop()
        value.start, value.first = previous.start, previous.first
        value.number, value.precision = (previous.number or 0) + 0.5, 0.1
        readings = (value if previous.unit is PLAIN else previous).readings[:1]
        value.set_readings([Reading(reading.unit, value.number) for reading in readings])
    elif values and value.first - (previous := values[-1]).last <= 1:
        if _continues_number(previous, value, text[previous.end : value.start]):
            value.start, value.first = previous.start, values.pop().first
            value.number = (previous.number or 0) + (value.number or 0)
            value.set_readings([Reading(reading.unit, value.number) for reading in value.readings])
        unit, larger_unit = value.unit, previous.unit
        if unit.dimension == larger_unit.dimension != MONEY and unit.factor < larger_unit.factor:
            total = previous.readings[0].amount * larger_unit.factor / unit.factor
            reading = Reading(unit, total + value.readings[0].amount)
            previous.readings.append(reading)
            value.readings.append(reading)
    values.append(value)


def _adds_half(previous: Value, value: Value, gap: str) -> bool:
    """Whether these are one value, as in "two and a half hours" and "an hour and a half"."""
    is_half = value.is_spelled and value.number == 0.5 and gap in (" and a ", " y ", " et ", " e ")
    has_one_unit = PLAIN in (previous.unit, value.unit) and previous.unit is not TIME
    return is_half and has_one_unit and bool(previous.number)


def _continues_number(previous: Value, value: Value, gap: str) -> bool:
    """Whether these are one number, as in "three hundred and forty" and "1万2千"."""
    if previous.unit is not PLAIN or not previous.number or not value.number:
        return False
    is_joined = not gap or (previous.is_spelled and value.is_spelled and gap in (" ", " and "))
    return is_joined and previous.number % 100 == 0 and value.number < previous.number


def _read_surroundings(value: Value, tokens: Tokens, language: Language) -> None:
    """Set the bound, the approximation and the noun."""
    token_flags, index = tokens.flags, value.first
    while index > value.first - _MAX_BOUND_DISTANCE and not token_flags[index] & flags.PHRASE_START:
        index -= 1
        word_flags = token_flags[index]
        value.is_approximate |= bool(word_flags & flags.APPROXIMATION)
        if word_flags & _BOUNDS and not value.bound:
            is_lower = word_flags & flags.LOWER_BOUND or _is_notice(value, tokens, index, language)
            # What expires "after 48 hours" is valid "within 48 hours".
            is_expiry = tokens.words[index - 1] in language.get_words("expiry")
            value.bound = 1 if is_lower and not is_expiry else -1
            if value.unit.dimension == MONEY and _is_sum(tokens, index, language):
                value.bound = 0
        elif word_flags & flags.NEGATION:
            value.bound *= -1
        elif not word_flags & (flags.FUNCTION | flags.APPROXIMATION):
            break
    ends_phrase = value.last == len(token_flags) or token_flags[value.last] & flags.PHRASE_START
    if value.unit is PLAIN and not ends_phrase:
        value.noun = tokens.terms[value.last]


def _is_sum(tokens: Tokens, bound_index: int, language: Language) -> bool:
    """Whether this is like "adds up to", which states no limit."""
    has_verb = tokens.words[bound_index - 1] in language.get_words("summation")
    return has_verb and tokens.words[bound_index] in language.get_words("deadline")


def _is_notice(value: Value, tokens: Tokens, bound_index: int, language: Language) -> bool:
    """Whether this is like "up to a day before", which means at least a day before."""
    if tokens.words[bound_index] not in language.get_words("deadline"):
        return False
    return not language.get_words("earlier").isdisjoint(tokens.words[value.last : value.last + 2])


def _add_negative_reading(value: Value, tokens: Tokens, language: Language) -> None:
    """A table writes "fell 2%" as -2%."""
    nearby_words = tokens.words[max(0, value.first - _MAX_BOUND_DISTANCE) : value.last + 1]
    if (
        value.number
        and value.number > 0
        and value.unit not in (DATE, TIME)
        and not language.get_words("decrease").isdisjoint(nearby_words)
    ):
        value.readings.append(Reading(value.unit, -value.number))


def _complete_range(left: Value, right: Value, joiner: str, language: Language) -> None:
    """In "4-6 days" and "1 to 30 May", the first value takes what it lacks from the second."""
    if joiner in _DIMENSION_SIGNS and left.unit is PLAIN and left.number is not None:
        left.set_readings(_adopt_units(left.number, right) + left.readings)  # "30 x 15 cm"
        left.noun = ""
    if joiner not in _DASHES and joiner.casefold() not in language.get_words("range"):
        return
    left.range_side, right.range_side = -1, 1
    if left.unit is WEEKDAY and right.unit is WEEKDAY:
        first_day, last_day = left.readings[0].amount, right.readings[0].amount
        if joiner.casefold() not in language.get_words("coordinator"):
            days = range(first_day + 1, first_day + (last_day - first_day) % 7)
            left.readings += [Reading(WEEKDAY, day % 7) for day in days]
        return
    if left.unit is PLAIN and left.number is not None and right.unit is not PLAIN:
        left.set_readings(_adopt_units(left.number, right) + left.readings)
        left.noun = ""
    elif right.unit is PLAIN and right.number is not None and joiner in _DASHES:
        right.set_readings(_adopt_units(right.number, left) + right.readings)
    if left.unit.dimension == right.unit.dimension:
        left.bound = right.bound = 0


def _adopt_units(number: float, other: Value) -> list[Reading]:
    if other.unit is DATE and 1 <= number <= 31:
        return [Reading(DATE, other.readings[0].amount._replace(day=int(number)))]
    if other.unit is TIME and 0 <= number <= 24:
        minutes = int(number) * 60 + round(number % 1 * 100)
        return [Reading(TIME, minutes), Reading(TIME, minutes + 720)]
    return [
        Reading(reading.unit, number)
        for reading in other.readings
        if other.unit not in (DATE, TIME) and other.number is not None
    ]
