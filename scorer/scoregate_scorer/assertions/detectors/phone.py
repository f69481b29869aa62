"""Phone numbers: international ones, and national ones with a distinctive layout or a label."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.kernel.shapes import WordPrefixes
from scoregate_scorer.work_limit import limit_work

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

# A letter may follow if it starts an extension, as in "x12".
_INTERNATIONAL_CANDIDATE = re.compile(
    rb"\+(?<![0Aa+]\+)\(?0(?:(?:[ ./-]|[ -]?\(|\)[ -]?|[ ]-[ ])?0){8,17}(?![0A]|a[Aa])"
)
_NORTH_AMERICAN_STARTS = WordPrefixes(b"000 000 0000", b"000  000 0000")
_NORTH_AMERICAN_CANDIDATE = re.compile(
    rb"000(?:(?<=\(000)\)[ -]?000[ .-]|-000-|\.000\.)0000(?![0A]|a[Aa]|[-.]0|-A)"
)
_NORTH_AMERICAN_PREFIX = re.compile(r"(?<![A-Za-z0-9])(?<![A-Za-z0-9][-.])(?:\+?1[ .-]?)?\(?\Z")
# The layouts that identify a national number without a label, and the regions that use each.
_NATIONAL_LAYOUTS = [
    (re.compile(rf"(?:{layout})(?![0-9A-Za-z]|[-.][0-9])", re.ASCII), regions)
    for layout, regions in (
        (r"0\d{1,3} \d{3,4} \d{4}", ("GB", "IT", "CN", "ZA", "IN", "NL")),
        (r"0[1-9]\d{0,4} \d{5,8}(?<=[\d ]{11})", ("GB", "DE", "IN", "NL")),
        (r"0\d([ .])\d\d\1\d\d\1\d\d\1\d\d(?! \d\d )", ("FR",)),
        (r"0\d{1,3}-\d{3,4}-\d{4}", ("JP", "KR")),
        (r"0\d{2,3} \d{3} \d\d \d\d", ("CH", "TR")),
        (r"04\d\d \d{3} \d{3}|\(0\d\) \d{4} \d{4}", ("AU",)),
        (r"\(\d\d\) \d{4,5}-\d{4}", ("BR",)),
        (r"00[1-9]\d{0,2}(?: \d{1,8}){2,5}", ("GB",)),  # 00 replaces the plus sign
    )
]
_AREA_CODE_PATTERNS = (
    re.compile(r"0(?<![0-9A-Za-z]0)(?<![0-9A-Za-z][-.]0)[0-9]{1,5}+(?=[ .-][0-9])"),
    re.compile(r"\([0-9]{2}\)"),
)
_LABELLED_STARTS = WordPrefixes(b"0")
_LABELLED_CANDIDATE = re.compile(
    rb"""(?<![+$#]) (?<![0Aa][-.]) (?<![Aa]/|0[ :])
    (?! 0000\W00\W00(?![0Aa]) | 00?[./-]00[./-]0000 | 0++\.0++(?![.-]0) )  # a date or a decimal
    0 (?: (?:[ ./-]|[ ]?\(|\)[ -]?)?+ 0 ){8,14} (?![0Aa%] | [-.:]0 | -[Aa])""",
    re.VERBOSE,
)
_NON_PHONE_NUMBER = re.compile(
    r"""\+? (?: \d+\.\d+(?![.\d]).*              # a decimal
          | \d{4}-\d\d-\d\d\b.*              # a date
          | (?<=\+)\d{1,3}([ .]\d{3}){2} )   # an amount
    | \d{1,3}(?:\.\d{1,3}){3}                # an IP address""",
    re.VERBOSE,
)
_SIGNED_AMOUNT = re.compile(r"\+\d{1,3}(?:[ .]\d{3})+")
_UNIT = re.compile(
    r""" [ ] (?: (?:nano|micro|milli)?seconds | [nµμm]s | bytes | bits | [KMGT]i?B | times | tokens
               | rows | records | characters | users | dollars | euros | USD | EUR ) \b""",
    re.VERBOSE,
)
_DIGIT_GROUP = re.compile(r"\d+")
_MIN_DIGIT_COUNT = 9
_REGIONS = (
    *("US", "GB", "DE", "FR", "ES", "IT", "NL", "CH", "PL", "RU"),
    *("TR", "IN", "CN", "JP", "KR", "AU", "BR", "MX", "ZA"),
)


def find_values(view: TextView) -> Iterator[Finding]:
    if view.has_long_number:
        if "+" in view.text:
            yield from _find_international_numbers(view)
        yield from _find_north_american_numbers(view)
        yield from _find_national_numbers(view)
        if "phone" in view.possible_labels:
            yield from _find_labelled_numbers(view)


def _find_international_numbers(view: TextView) -> Iterator[Finding]:
    for match in limit_work(_INTERNATIONAL_CANDIDATE.finditer(view.shape)):
        start, prefixes = _list_prefixes(view.text, *match.span())
        numbers = (prefix for prefix in prefixes if _is_international_number(view, start, prefix))
        if number := next(numbers, None):
            yield Finding(start, start + len(number), "phone")


def _find_north_american_numbers(view: TextView) -> Iterator[Finding]:
    for match in view.match_words(_NORTH_AMERICAN_STARTS, _NORTH_AMERICAN_CANDIDATE):
        start, end = match.span()
        prefix = _NORTH_AMERICAN_PREFIX.search(view.text, max(0, start - 4), start)
        if prefix and _is_north_american_number(view, prefix.start(), start, end):
            is_enclosed = prefix[0] == "(" and b")" not in match[0]
            yield Finding(prefix.start() + is_enclosed, end, "phone")


def _find_national_numbers(view: TextView) -> Iterator[Finding]:
    text, previous_end = view.text, -1
    for pattern in _AREA_CODE_PATTERNS:
        for area_code in limit_work(pattern.finditer(text)):
            start = area_code.start()
            # A group in a row of digits starts a number only if the previous number ends there.
            if view.shape.endswith(b"0 ", 0, start) and start != previous_end + 1:
                continue
            for layout, regions in _NATIONAL_LAYOUTS:
                if (
                    (number := layout.match(text, start))
                    and view.find_label(start) != "reference"
                    and _is_valid_number(number[0], regions)
                ):
                    previous_end = number.end()
                    yield Finding(start, previous_end, "phone")
                    break


def _find_labelled_numbers(view: TextView) -> Iterator[Finding]:
    for match in view.match_words(_LABELLED_STARTS, _LABELLED_CANDIDATE):
        if view.find_label(match.start()) == "phone" and not _UNIT.match(view.text, match.end()):
            start, prefixes = _list_prefixes(view.text, *match.span())
            numbers = (prefix for prefix in prefixes if _is_valid_number(prefix, _REGIONS))
            if number := next(numbers, None):
                yield Finding(start, start + len(number), "phone")


def _list_prefixes(text: str, start: int, end: int) -> tuple[int, list[str]]:
    """Return a candidate's start and its prefixes, longest first: another number may follow it."""
    if text[start - 1 : start] == "(" and text.count(")", start, end) > text.count("(", start, end):
        start -= 1
    candidate, prefixes = text[start:end], []
    while sum(map(str.isdigit, candidate)) >= _MIN_DIGIT_COUNT:
        is_complete = candidate[-1].isdigit() and candidate.count("(") == candidate.count(")")
        if is_complete and not _NON_PHONE_NUMBER.fullmatch(candidate):
            prefixes.append(candidate)
        candidate = candidate[: max(0, *map(candidate.rfind, " /()"))]
    return start, prefixes


def _is_international_number(view: TextView, start: int, candidate: str) -> bool:
    import phonenumbers

    number = _parse_number(candidate, None)
    if not number:
        return False
    # A separate country code is evidence enough, so an unassigned number of that length counts.
    if _DIGIT_GROUP.findall(candidate)[0] == str(number.country_code):
        result = phonenumbers.is_possible_number_with_reason(number)
        return result == phonenumbers.ValidationResult.IS_POSSIBLE
    if _SIGNED_AMOUNT.fullmatch(candidate) and view.find_label(start) != "phone":
        return False
    return phonenumbers.is_valid_number(number)


def _is_north_american_number(view: TextView, prefix_start: int, start: int, end: int) -> bool:
    if ")" in view.text[start:end]:  # no order number has an area code in parentheses
        return True
    if label := view.find_label(prefix_start):
        return label != "reference"
    return _is_valid_number(view.text[start:end], ("US",))


def _is_valid_number(candidate: str, regions: tuple[str, ...]) -> bool:
    import phonenumbers

    numbers = (_parse_number(candidate, region) for region in regions)
    return any(number and phonenumbers.is_valid_number(number) for number in numbers)


def _parse_number(candidate: str, region: str | None) -> PhoneNumber | None:
    import phonenumbers

    with suppress(phonenumbers.NumberParseException):
        return phonenumbers.parse(candidate, region)
    return None
