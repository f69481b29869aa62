"""Reads dates, times of day and weekdays."""

import re
from functools import cache

from scoregate_scorer.quality_metrics.language import Language
from scoregate_scorer.quality_metrics.language.units import UNITS
from scoregate_scorer.quality_metrics.values.value import (
    DATE,
    PLAIN,
    TIME,
    WEEKDAY,
    Date,
    Reading,
    Value,
)

_NUMERIC_DATE = re.compile(
    r"(?P<year>\d{4})(?:[-/.]|\s?[年년]\s?)(?P<month>\d\d?)"
    r"(?:(?:[-/.]|\s?[月월]\s?)(?P<day>\d\d?)(?!\d)[日일号]?|[月월]"
    r"|(?<=20[2-9]\d-\d\d)(?<![2-9]\d)(?<!1[3-9])(?![-\d]))"
    r"|(?P<month2>\d\d?)[月월]\s?(?:(?P<day2>\d\d?)[日일号])?"
    r"|(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?P<year3>\d{4}|\d\d)(?![\d-])"
)
_DATE_WITHOUT_YEAR = re.compile(r"(?!24/7)(\d\d?)(?:/(\d\d?)(?![\d/])|\.(\d\d)\.(?= [a-z]))")
_MONTH = r"(?P<month>[^\W\d_]{3,12})"
_YEAR = r"(?:\.?,? (?:de |del |of )?(?P<year>[12]\d{3})\b)?"
_DAY_FIRST = re.compile(
    rf"(?P<day>\d\d?)(?:st|nd|rd|th|er|º|°|\.)?[ \u00a0-](?:of |de )?{_MONTH}{_YEAR}"
)
_MONTH_FIRST = re.compile(
    rf"{_MONTH}(?:\.? (?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?(?![\w%]|[:.,]\d))?{_YEAR}"
)
_TIME = re.compile(
    r"(?P<hour>\d\d?)(?:(?P<mark>[:.h]|[時点시]\s?| h )"
    r"(?P<minute>\d\d|(?<=:)0)(?::\d\d)?[分분]?(?!\d))?"
    r"(?:[ \u00a0\u202f]?(?P<suffix>[ap]\.? ?m\b|h\b|時(?!間)|点|시(?!간)"
    r"|(?:(?:in the|at|de la|du|del|da|di|heures du) )?[^\W\d][\w']{2,11}))?",
    re.IGNORECASE,
)
_CLOCK_SUFFIXES = ("h", "時", "点", "시")
_AFTERNOON_PREFIXES = ("午後", "下午", "晚上", "오후 ", "오후")
_HALF_PAST = re.compile(r"[Hh]alf past (\d\d?|[a-z]{3,6})\b")
_AMBIGUOUS_MONTHS = ("May", "Jan", "Mar")
_WORD = re.compile(r"[^\W\d_]{3,14}")
_HALF_DAY_MINUTES = 720
_HOUR = UNITS["duration-hour"]


def read_date(text: str, start: int, language: Language) -> Value | None:
    if not text[start].isdigit():
        match = _MONTH_FIRST.match(text, start)
    elif numeric := _NUMERIC_DATE.match(text, start):
        return _parse_numeric_date(numeric, language)
    elif short := _DATE_WITHOUT_YEAR.match(text, start):
        return _parse_date_or_fraction(short)
    else:
        match = _DAY_FIRST.match(text, start)
    if not match or not (month := language.months.get(match["month"].casefold())):
        return None
    name, day, year = match["month"], int(match["day"] or 0), int(match["year"] or 0)
    # "May", "march" and "sept" are other words too.
    if name in ("may", "march", "mar") and match.start("month") == start:
        return None
    if not (day or year) and (
        name.casefold() in language.numbers
        or name in _AMBIGUOUS_MONTHS
        or (len(name) < 4 and name.islower())
    ):
        return None
    return _build_date(match, [Date(year, month, day)])


def read_time(text: str, start: int, language: Language) -> Value | None:
    if not (match := _TIME.match(text, start)) or int(match["hour"]) > 24:
        return _read_hours_and_minutes(match) if match else None
    suffix = (match["suffix"] or "").casefold().rpartition(" ")[2].replace(".", "")
    suffix = (match["suffix"] or "")[0].lower() + "m" if suffix == "m" else suffix
    if match["mark"] in (None, ".") and suffix not in _list_time_suffixes(language):
        return None  # the usual case: a number before an ordinary word
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    is_afternoon = suffix == "pm" or suffix in language.get_words("afternoon")
    is_morning = suffix == "am" or suffix in language.get_words("morning")
    is_clock = suffix in _CLOCK_SUFFIXES or suffix in language.get_words("clock")
    if suffix == "night" or (language.code == "de" and suffix == "am"):
        is_afternoon = is_morning = False
    has_suffix = is_afternoon or is_morning or is_clock
    if minute > 59 or not (has_suffix or match["mark"] not in (None, ".")):
        return None
    is_afternoon |= text.endswith(_AFTERNOON_PREFIXES, 0, start)
    minutes = hour % 24 * 60 + minute
    if is_afternoon or is_morning:
        times = [minutes % _HALF_DAY_MINUTES + _HALF_DAY_MINUTES * is_afternoon]
    else:
        is_ambiguous = 0 < hour < 12 and text[start] != "0"
        times = [minutes, minutes + _HALF_DAY_MINUTES][: 1 + is_ambiguous]
    readings = [Reading(TIME, time) for time in times]
    if suffix in ("h", "uur") or match["mark"] in ("h", " h "):
        readings.append(Reading(_HOUR, hour + minute / 60))
    end = match.end() if has_suffix or not match["suffix"] else match.start("suffix")
    return Value(start, start + len(text[start:end].rstrip()), readings, None if minute else hour)


def read_named_time(text: str, start: int, language: Language) -> Value | None:
    """Read a weekday, noon, midnight, or a time such as "half past seven"."""
    if match := _HALF_PAST.match(text, start):
        hour = int(match[1]) if match[1].isdecimal() else language.numbers.get(match[1], 0)
        if 0 < hour <= 12:
            minutes = hour % 12 * 60 + 30
            readings = [Reading(TIME, minutes), Reading(TIME, minutes + _HALF_DAY_MINUTES)]
            return Value(start, match.end(), readings)
    if not (match := _WORD.match(text, start)):
        return None
    word = match[0].casefold()
    if word in language.get_words("noon") or word in language.get_words("midnight"):
        minutes = _HALF_DAY_MINUTES if word in language.get_words("noon") else 0
        return Value(start, match.end(), [Reading(TIME, minutes)], is_spelled=True)
    weekday = language.weekdays.get(word)
    if weekday is None or (len(word) == 3 and not match[0].istitle()):
        return None
    return Value(start, match.end(), [Reading(WEEKDAY, weekday)], is_spelled=True)


@cache
def _list_time_suffixes(language: Language) -> frozenset[str]:
    word_sets = map(language.get_words, ("afternoon", "morning", "clock"))
    return frozenset({"am", "pm", *_CLOCK_SUFFIXES}.union(*word_sets))


def _read_hours_and_minutes(match: re.Match[str]) -> Value | None:
    """Read "37 h 30", which is too long for a time of day."""
    if match["mark"] not in ("h", " h "):
        return None
    hours = int(match["hour"]) + int(match["minute"]) / 60
    return Value(match.start(), match.end("minute"), [Reading(_HOUR, hours)], hours)


def _parse_numeric_date(match: re.Match[str], language: Language) -> Value | None:
    if not match["first"]:
        month, day = match["month"] or match["month2"], match["day"] or match["day2"]
        return _build_date(match, [Date(int(match["year"] or 0), int(month), int(day or 0))])
    first, second, year = int(match["first"]), int(match["second"]), int(match["year3"])
    year += 2000 if year < 100 else 0
    dates = [Date(year, second, first), Date(year, first, second)]
    return _build_date(match, dates if language.code == "en" else dates[: 1 + (second > 12)])


def _parse_date_or_fraction(match: re.Match[str]) -> Value:
    first, second = int(match[1]), int(match[2] or match[3])
    value = _build_date(match, [Date(0, first, second), Date(0, second, first)])
    readings = [*(value.readings if value else ()), Reading(PLAIN, first / (second or 1))]
    return Value(match.start(), match.end(), readings, first, is_spelled=True)


def _build_date(match: re.Match[str], dates: list[Date]) -> Value | None:
    readings = [Reading(DATE, date) for date in dates if 0 < date.month <= 12 and date.day <= 31]
    return Value(match.start(), match.end(), readings) if readings else None
