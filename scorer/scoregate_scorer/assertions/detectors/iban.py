"""IBANs: the country's length and structure, and the check digits."""

import re
from collections.abc import Iterator
from functools import cache

from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.kernel.shapes import WordPrefixes

# A country code and check digits.
_PREFIXES = WordPrefixes(b"AA00", b"AA 00", b"aa00")
# Every account number has a digit among its first characters.
_CANDIDATE = re.compile(rb"[Aa]{2} ?00(?=(?:[ .\n-]{0,2}+[0Aa]){11})(?=[ .Aa-]{0,14}+0)")


def find_values(view: TextView) -> Iterator[Finding]:
    for match in view.match_words(_PREFIXES, _CANDIDATE):
        start = match.start()
        pattern = _compile_account_pattern(view.text[start : start + 2].upper())
        account = pattern.match(view.shape, match.end()) if pattern else None
        if account and _is_valid_iban(view.text[start : account.end()]):
            yield Finding(start, account.end(), "iban")


def _is_valid_iban(candidate: str) -> bool:
    from stdnum import iban

    # The national checks include lists of banks, which go out of date.
    return iban.is_valid("".join(candidate.split()), check_country=False)


@cache
def _compile_account_pattern(country_code: str) -> re.Pattern[bytes] | None:
    """Return the shape of the country's account numbers. Its length ends an IBAN before a word."""
    from stdnum import numdb

    structure = numdb.get("iban").info(country_code)[0][1].get("bban")
    if not structure:
        return None
    classes = {"n": "0", "a": "[Aa]", "c": "[0Aa]"}
    fields = (
        rf"(?:(?:[.\n-]| [ \n]?)?+{classes[field_type]}){{{length}}}"
        for length, field_type in re.findall(r"(\d+)!(.)", structure)
    )
    return re.compile(f"{''.join(fields)}(?![0Aa]|-0)".encode())
