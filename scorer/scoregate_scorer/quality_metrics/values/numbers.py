"""Reads numbers, in digits of any script or in words, with their sign, scale and unit."""

import re

from scoregate_scorer.quality_metrics.language import Language
from scoregate_scorer.quality_metrics.language.units import DURATION, MONEY, Unit
from scoregate_scorer.quality_metrics.values.value import PLAIN, Reading, Value

_DIGITS = re.compile(
    r"\d{1,3}(?:[ \u00a0\u202f]\d{3}){1,5}(?![\d:])(?:[.,]\d{1,12})?"
    r"|\d{1,18}(?:[.,'’٫٬]\d{1,12}){0,6}"
)
_SEPARATOR = re.compile(r"\D")
_NUMBER_WORDS = re.compile(r"[^\W\d]{1,30}(?:[ -][^\W\d]{1,30}){0,3}")
_ARTICLE = re.compile(r" an?\b")
_WORD_END = re.compile(r"[ -]|\Z")
_IDEOGRAPHIC_NUMBER = re.compile("[〇零一二两三四五六七八九十百千]{1,12}")
_IDEOGRAPHIC_DIGITS = dict(zip("〇一二三四五六七八九", range(10), strict=True)) | {"两": 2, "零": 0}
_IDEOGRAPHIC_POWERS = {"十": 10, "百": 100, "千": 1000}
_SUFFIX = re.compile(
    r"[*_]{0,2}[ \u00a0\u202f-]?"
    r"(°\s?[CFcf]\b|km/h|[A-Za-z]{1,4}(?=[\u3000-\ud7ff])|[^\W\d_]{1,24}\$?"
    r"|[%％¢$£€¥₹₽₩₺₪₴฿℃℉°])(?: ?cent\b)?"
)
_PREFIX = re.compile(
    r"((?<![\w%$€£])(?<![\w%$€£] )[-−]|(?<=: )[-−]|(?<=[a-z] )[-−])?"
    r"(?:([A-Z]{0,3}[$£€¥￥₹₽₩₺₪₴฿₦₱]|\b[A-Z]{3}|\b(?:Rs|kr|Rp)\.?|S/)[ \u00a0]?([-−])?)?\Z"
)
_NON_PREFIXES = (": ", ", ", "(", "\n")
_SCALE_LETTERS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9, "mn": 1e6}
_SCALE_WORDS = {"hundred": 100, "lakh": 1e5, "lakhs": 1e5, "crore": 1e7, "千": 1000}
_MAX_PREFIX_CHARS = 12
_MAX_UNIT_CHARS_WITHOUT_SPACES = 5
_MAX_ADJECTIVES = 2


def read_number(text: str, start: int, language: Language) -> Value | None:
    """Return the bare number that starts at `start`."""
    if match := _DIGITS.match(text, start):
        return _parse_digits(match, language.decimal_separator)
    if match := _IDEOGRAPHIC_NUMBER.match(text, start):
        return _build_spelled_number(start, match.end(), _parse_ideographs(match[0]))
    if match := _NUMBER_WORDS.match(text, start):
        for word_end in reversed([m.start() for m in _WORD_END.finditer(match[0])]):
            words = match[0][:word_end].casefold()
            number = language.numbers.get(words) or language.numbers.get(words.replace(" ", "-"))
            if words in language.get_words("half"):
                article = _ARTICLE.match(text, start + word_end)
                return _build_spelled_number(
                    start, article.end() if article else start + word_end, 0.5
                )
            if number or words in language.get_words("one"):
                return _build_spelled_number(start, start + word_end, number or 1)
    return None


def read_quantity(text: str, value: Value, language: Language) -> None:
    """Extend a bare number with the sign, currency, scale and unit around it."""
    factor, units = _read_prefix(text, value, language)
    suffix = _SUFFIX.match(text, value.end)
    if suffix and (scale := _find_scale(suffix, language, has_currency=bool(units))):
        factor *= scale[0]
        value.end = suffix.start(1) + scale[1]
        suffix = _SUFFIX.match(text, value.end)
    if suffix and (found := _find_unit(text, suffix, language, has_currency=bool(units))):
        units, value.end = found
    if units and units[0].dimension == "temperature" and text.endswith("minus ", 0, value.start):
        factor = -factor
    number = value.number or 0
    if factor != 1:
        value.number = number = round(number * factor, 12)
        value.precision *= abs(factor)
        value.ungrouped = value.ungrouped and value.ungrouped * factor
    value.set_readings([Reading(unit, number) for unit in units or (PLAIN,)])


def _parse_digits(match: re.Match[str], decimal_separator: str) -> Value | None:
    """A last separator marks decimals unless three digits follow it. Then the language decides."""
    written = match[0]
    if written.isdigit():
        return Value(match.start(), match.end(), [], float(written))
    groups, separators = _SEPARATOR.split(written), _SEPARATOR.findall(written)
    digits, separator = "".join(groups), separators[-1]
    is_ambiguous = False
    if separator not in ".,٫" or separators.count(separator) > 1:
        if len(groups[-1]) != 3:
            return None
        has_decimals = False
    else:
        is_ambiguous = len(groups) == 2 and len(groups[1]) == 3 and 0 < int(groups[0]) < 1000
        has_decimals = separator in (decimal_separator, "٫") or not is_ambiguous
    precision = 10.0 ** -len(groups[-1]) if has_decimals else 1.0
    number = round(int(digits) * precision, len(groups[-1]))
    ungrouped = float(digits) if is_ambiguous else None
    return Value(match.start(), match.end(), [], number, precision, ungrouped)


def _parse_ideographs(written: str) -> int:
    total = digit = 0
    for character in written:
        if power := _IDEOGRAPHIC_POWERS.get(character):
            total, digit = total + (digit or 1) * power, 0
        else:
            digit = digit * 10 + _IDEOGRAPHIC_DIGITS[character]
    return total + digit


def _build_spelled_number(start: int, end: int, number: float) -> Value:
    return Value(start, end, [], float(number), is_spelled=True)


def _read_prefix(text: str, value: Value, language: Language) -> tuple[float, tuple[Unit, ...]]:
    """Return the sign and the currency."""
    before = text[max(0, value.start - 3) : value.start]
    is_after_word = before[-1:] == " " and before[-2:-1].islower()
    if before.endswith(_NON_PREFIXES) or (is_after_word and before not in ("Rs ", "kr ", "Rp ")):
        return 1, ()  # the usual cases, which need no search
    prefix = _PREFIX.search(text, max(0, value.start - _MAX_PREFIX_CHARS), value.start)
    if not prefix or not prefix[0]:
        return 1, ()
    symbol = (prefix[2] or "").casefold().removesuffix(".").replace("￥", "¥")
    units = language.units.get(symbol) or language.units.get(symbol[-1:] if "$" in symbol else "")
    if symbol and not (units and units[0].dimension == MONEY):
        return 1, ()
    value.start = prefix.start()
    return -1 if prefix[1] or prefix[3] else 1, units[:1] if units else ()


def _find_scale(
    suffix: re.Match[str], language: Language, *, has_currency: bool
) -> tuple[float, int] | None:
    """Return the scale that `suffix` starts with, and its length."""
    word = suffix[1].removesuffix("$") or "$"
    if suffix.start(1) == suffix.start() or (
        word == "M" and suffix.string[suffix.start(1) + 1 : suffix.start(1) + 2] in ("$", "€")
    ):
        if word in _SCALE_LETTERS or (word == "m" and has_currency):
            return _SCALE_LETTERS.get(word, 1e6), len(word)
        if scale := language.scales.get(word[0]) or _SCALE_WORDS.get(word[0]):
            return scale, 1
    scale = language.scales.get(word.casefold()) or _SCALE_WORDS.get(word)
    return (scale, len(word)) if scale else None


def _find_unit(
    text: str, suffix: re.Match[str], language: Language, *, has_currency: bool
) -> tuple[tuple[Unit, ...], int] | None:
    """Return the units that `suffix` can mean, and their end offset."""
    word = suffix[1]
    spelling = word if len(word) == 1 else word.casefold().replace(" ", "")
    if word == "per" and suffix[0].endswith("cent"):
        spelling = "%"
    if units := language.units.get(spelling.replace("％", "%")):
        is_currency_code = word.isupper() and units[0].dimension == MONEY
        return (units, suffix.end()) if is_currency_code or not has_currency else None
    if has_currency:
        return None
    if word[0] > "\u3000":  # no space ends the unit
        for length in range(min(len(word), _MAX_UNIT_CHARS_WITHOUT_SPACES), 0, -1):
            if units := language.units.get(word[:length]):
                return units, suffix.start(1) + length
        return None
    return _find_duration_after_adjectives(text, suffix, language)


def _find_duration_after_adjectives(
    text: str, suffix: re.Match[str], language: Language
) -> tuple[tuple[Unit, ...], int] | None:
    """Read "5 business days", but not "5 bags a day"."""
    for _ in range(_MAX_ADJECTIVES):
        word = suffix[1].casefold()
        is_adjective = word not in language.get_words("function") and word not in language.periods
        if not is_adjective or (word.endswith("s") and word != "business"):
            return None
        if not (following := _SUFFIX.match(text, suffix.end())):
            return None
        suffix = following
        units = language.units.get(suffix[1]) if len(suffix[1]) > 2 else None
        if units and units[0].dimension == DURATION:
            return units, suffix.end()
    return None
