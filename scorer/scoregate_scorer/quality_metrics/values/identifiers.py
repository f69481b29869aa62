"""Reads links, mail addresses, phone numbers and codes, which have no paraphrase."""

import re

from scoregate_scorer.quality_metrics.values.value import CODE, LINK, PHONE, Reading, Value

_DOMAINS = (
    "com|org|net|gov|edu|int|info|biz|io|co|ai|app|dev|cloud|shop|store|help|example|test|internal"
    "|xyz|online|site|tech|link|page|email|top|live|me|tv|ly"
    "|eu|uk|us|ca|au|nz|in|ie|de|at|ch|fr|be|es|mx|ar|cl|it|pt|br|nl|se|no|dk|fi|pl|ru|tr|jp|cn|kr"
)
_LINK = re.compile(
    r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
    r"|https?://[^\s<>\"'`|)\]*，。]{1,2000}"
    rf"|(?:[\w-]{{1,63}}\.){{1,8}}(?:{_DOMAINS})\b(?!\.\w)(?:/[^\s<>\"'`|)\]*，。]{{0,2000}})?",
    re.ASCII,
)
_LINK_PREFIX = re.compile(r"(?:https?://)?(?:www\.)?", re.IGNORECASE)
_PHONE = re.compile(
    r"\d{1,5}(?:\)? ?[ .\u00a0\u2011-](?:\((?=\d+\)))?\d{1,8}){1,6}(?![\w%]|[.,:]\d)"
)
# A range, and a number with separated thousands.
_NOT_PHONE = re.compile(r"[1-9]\d{0,2}(?:[ .\u00a0]\d{3})+|\d+ ?- ?\d*00|[12]\d{3}-[12]\d{3}")
_MIN_PHONE_DIGITS = 7
_CODE = re.compile(r"[A-Za-z\d]{1,40}(?:[_.\u2011-][A-Z\d]{1,40}(?![a-z])){0,8}", re.ASCII)
_NOT_CODE = re.compile(r"(?i)Q[1-4]|H[12]|FY\d+|COVID-19")  # these have other spellings
_NON_ALPHANUMERIC = re.compile(r"[\W_]")
_MAX_LOOKBEHIND_CHARS = 64


def read_link(text: str, start: int, floor: int) -> Value | None:
    """The link may begin before `start`, as the word "help" of "help@example.com" does."""
    head = text[max(floor, start - _MAX_LOOKBEHIND_CHARS) : start]
    if head.endswith(("@", "-")):
        start -= len(re.split(r"[^\w.+@-]", head, flags=re.ASCII)[-1])
    if not (match := _LINK.match(text, start)):
        return None
    link = match[0].rstrip(".,;:!?/")
    host, slash, path = _LINK_PREFIX.sub("", link, 1).partition("/")
    address = host.casefold() + slash + path
    return Value(start, start + len(link), [Reading(LINK, address)])


def read_phone_number(text: str, start: int) -> Value | None:
    if not (match := _PHONE.match(text, start)) or text[start - 1 : start] in ("$", "€", "£"):
        return None
    digits = _NON_ALPHANUMERIC.sub("", match[0])
    if len(digits) < _MIN_PHONE_DIGITS or _NOT_PHONE.fullmatch(match[0]):
        return None
    return Value(start, match.end(), [Reading(PHONE, digits)])


def read_code(text: str, start: int) -> Value | None:
    """Read a run of letters and digits, such as "B7" or "FH-77310"."""
    match = _CODE.match(text, start)
    if not match or not any(map(str.isdigit, match[0])) or _NOT_CODE.fullmatch(match[0]):
        return None
    return Value(
        start, match.end(), [Reading(CODE, _NON_ALPHANUMERIC.sub("", match[0]).casefold())]
    )
