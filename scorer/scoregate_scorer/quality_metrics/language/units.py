"""The units that values are converted between. Their names are CLDR's."""

from dataclasses import dataclass
from functools import cache

MONEY = "money"
DURATION = "duration"
PERCENT = "percent"

_DAY = 86_400
_FACTORS: dict[str, dict[str, float]] = {
    DURATION: {
        "millisecond": 0.001,
        "second": 1,
        "minute": 60,
        "hour": 3600,
        "day": _DAY,
        "week": 7 * _DAY,
        "fortnight": 14 * _DAY,
        "month": 30 * _DAY,
        "quarter": 90 * _DAY,
        "year": 360 * _DAY,  # twelve months; 365 days are within the tolerance of a conversion
    },
    "mass": {
        "microgram": 1e-6,
        "milligram": 0.001,
        "gram": 1,
        "kilogram": 1000,
        "tonne": 1e6,
        "ounce": 28.3495,
        "pound": 453.592,
        "ton": 907_185,
    },
    "length": {
        "millimeter": 0.001,
        "centimeter": 0.01,
        "meter": 1,
        "kilometer": 1000,
        "inch": 0.0254,
        "foot": 0.3048,
        "yard": 0.9144,
        "mile": 1609.344,
    },
    "volume": {
        "milliliter": 0.001,
        "centiliter": 0.01,
        "liter": 1,
        "gallon": 3.78541,
        "cubic-meter": 1000,
        "pint": 0.473176,
        "cup": 0.236588,
        "tablespoon": 0.0147868,
        "teaspoon": 0.00492892,
    },
    "area": {
        "square-meter": 1,
        "square-kilometer": 1e6,
        "hectare": 1e4,
        "acre": 4046.86,
        "square-foot": 0.092903,
    },
    "digital": {
        "byte": 1,
        "kilobyte": 1e3,
        "megabyte": 1e6,
        "gigabyte": 1e9,
        "terabyte": 1e12,
        "kilobit": 125,
        "megabit": 1.25e5,
        "gigabit": 1.25e8,
    },
    "energy": {"watt-hour": 1, "kilowatt-hour": 1e3, "megawatt-hour": 1e6, "kilocalorie": 1.163},
    "power": {"watt": 1, "kilowatt": 1e3, "megawatt": 1e6},
    "frequency": {"hertz": 1, "kilohertz": 1e3, "megahertz": 1e6, "gigahertz": 1e9},
    "speed": {"kilometer-per-hour": 1, "mile-per-hour": 1.609344},
    "pressure": {"bar": 1, "pound-force-per-square-inch": 0.0689476},
    "temperature": {"celsius": 1, "fahrenheit": 5 / 9},
    "electric": {"volt": 1},
}
CURRENCIES = (
    *("USD", "EUR", "GBP", "JPY", "CNY", "INR", "CHF", "CAD", "AUD", "NZD", "SGD", "HKD", "SEK"),
    *("NOK", "DKK", "PLN", "CZK", "HUF", "RON", "RUB", "UAH", "TRY", "BRL", "MXN", "ARS", "CLP"),
    *("COP", "PEN", "KRW", "ZAR", "NGN", "KES", "AED", "SAR", "ILS", "THB", "IDR", "MYR", "PHP"),
)


@dataclass(frozen=True, slots=True, eq=False)
class Unit:
    dimension: str
    factor: float = 1  # to the dimension's base unit
    currencies: frozenset[str] = frozenset()  # those that the spelling can mean; empty for any
    offset: float = 0  # added before the factor applies


UNITS = {
    f"{dimension}-{name}": Unit(dimension, factor, offset=-32 if name == "fahrenheit" else 0)
    for dimension, factors in _FACTORS.items()
    for name, factor in factors.items()
} | {
    "concentr-percent": Unit(PERCENT),
    "cent": Unit(MONEY, 0.01),
    "international-unit": Unit("dose"),
}


@cache
def resolve_units(names: frozenset[str]) -> tuple[Unit, ...]:
    """Return the meanings of one spelling. "Pounds" are a mass or a currency."""
    units = [UNITS[name] for name in sorted(names & UNITS.keys())]
    if currencies := names.difference(UNITS):
        units.insert(0, Unit(MONEY, 1, currencies))
    return tuple(units)
