"""Derives each language's units, currencies, dates and number words from Unicode's CLDR."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from babel import Locale
from babel.numbers import get_currency_symbol
from unicode_rbnf import RbnfEngine

from scoregate_scorer.quality_metrics.language.units import CURRENCIES, UNITS

_SPELLED_NUMBERS = (*range(2, 101), *range(200, 1000, 100))
# In these languages, the noun of a currency's name comes first: "dollar américain".
_NOUN_FIRST_LANGUAGES = frozenset({"es", "fr", "it", "pt", "pl", "ar"})


def build_cldr_tables(language_code: str) -> dict[str, Any]:
    locale = Locale.parse(language_code)
    spellings: dict[str, set[str]] = defaultdict(set)
    for spelling, unit in (*_list_units(locale), *_list_currencies(locale)):
        spelling = spelling.strip().removesuffix(".")
        if spelling and not re.search(r"[\s'\"′″]", spelling):
            spellings[unit].add(spelling if len(spelling) == 1 else spelling.casefold())
    return {
        "units": {unit: " ".join(sorted(names)) for unit, names in spellings.items()},
        "months": dict(_list_calendar_names(locale.months)),
        "weekdays": dict(_list_calendar_names(locale.days)),
        "scales": dict(_list_scales(locale)),
        "numbers": dict(_list_number_words(language_code)),
        "decimal_separator": locale.number_symbols["latn"]["decimal"],
    }


def _list_units(locale: Locale) -> Iterator[tuple[str, str]]:
    patterns = locale._data["unit_patterns"]  # Babel can format a unit, but not list its forms
    for unit in UNITS.keys() & patterns.keys():
        for width in ("long", "short"):
            for plural_form, pattern in patterns[unit].get(width, {}).items():
                if plural_form != "per" and (name := pattern.replace("{0}", "")) != pattern:
                    # "Gb" would fold into "GB", and "m" is a metre far more often than a month.
                    is_ambiguous = (
                        unit.endswith(("bit", "month", "cup"))
                        and len(name.strip(" \xa0\u202f.")) < 3
                    )
                    if not is_ambiguous or not name.strip().isascii():
                        yield name, unit


def _list_currencies(locale: Locale) -> Iterator[tuple[str, str]]:
    for code in CURRENCIES:
        yield code, code
        yield get_currency_symbol(code, locale), code
        yield from ((symbol, code) for symbol in _list_home_symbols(code))
        plural_names = locale._data["currency_names_plural"]
        names = [locale.currencies[code], *plural_names.get(code, {}).values()]
        for words in (re.split(r"[ -]", name) for name in names):
            yield words[0 if locale.language in _NOUN_FIRST_LANGUAGES else -1], code
            if locale.language == "ru" and words[0].startswith(("доллар", "фунт")):
                yield words[0], code


def _list_home_symbols(code: str) -> Iterator[str]:
    """Yield the symbol that the currency has in its own country, as "$" for the Mexican peso."""
    home_locale = Locale.parse(f"und_{'IE' if code == 'EUR' else code[:2]}")
    yield get_currency_symbol(code, home_locale).replace("￥", "¥")


def _list_calendar_names(contexts: Any) -> Iterator[tuple[str, int]]:
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            for number, name in contexts[context][width].items():
                name = name.casefold().removesuffix(".").removesuffix("-feira")
                if len(name) > 2 and not name[0].isdigit():
                    yield name, number


def _list_scales(locale: Locale) -> Iterator[tuple[str, int]]:
    for width in ("long", "short"):
        for patterns in locale.compact_decimal_formats[width].values():
            for magnitude, pattern in patterns.items():
                match = re.fullmatch(r"0\s?([^\W\d]+)(?:'\.')?", pattern.pattern)
                if match and len(match[1]) + (not match[1].isascii()) > 1:
                    yield match[1].casefold(), int(magnitude)


def _list_number_words(language_code: str) -> Iterator[tuple[str, int]]:
    engine = RbnfEngine.for_language(language_code)
    for number in _SPELLED_NUMBERS:
        for rule_set, text in engine.format_number(number).text_by_ruleset.items():
            if not rule_set.endswith(("financial", "days", "sinokorean")):
                yield text.casefold().replace("\u00ad", ""), number
