"""Payment card numbers: a network's prefix and length, and the Luhn check digit."""

import re
from collections.abc import Iterator

from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.kernel.shapes import WordPrefixes, has_luhn_check_digit

_PREFIXES = WordPrefixes(
    b"0" * 12, b"0000 0000", b"0000  0000", b"0000   0000", b"000000 00000", b"0000000000 00000"
)
# The separator `?` is any non-ASCII character, such as a middle dot.
# The optional group is either the end of a 19-digit number or a security code.
_CANDIDATE = re.compile(
    rb"""(?<!0[.-]) 0000
    (?: 0{8,15}
      | (?P<separator>[ ]-[ ]|[ ]{1,2}|[-.?])
        (?: 0000 (?P=separator) 0000 (?P=separator)
            (?: 0000 (?P<suffix>(?P=separator)000)? | 0{1,3} )
          | 0{5,6} (?P=separator) 0{4,6} | 0000 (?P=separator) 0{5} | 0{11} )
      | 00[ -]0{13} | 0{6}[ -]0{5} )
    (?![0Aa] | -0 | \.0)""",
    re.VERBOSE,
)
_NETWORK_NUMBER = re.compile(
    r"""(?=4) (?: \d{13} | \d{16} | \d{19} )                                # Visa
    | (?=5[1-5] | 222[1-9] | 22[3-9] | 2[3-6] | 27[01] | 2720) \d{16}       # Mastercard
    | (?=3[47]) \d{15}                                                      # American Express
    | (?=30[0-59] | 3[689]) (?: \d{14} | \d{16} )                           # Diners Club
    | (?=35 | 6[0245] | 220[0-4]) (?: \d{16} | \d{19} )                     # JCB, Discover, Mir
    | (?=62) \d{17,18}                                                      # UnionPay
    | (?=50(?:18|20|38) | 5893 | 6304 | 6759 | 676[1-3]) \d{12,19}          # Maestro
    | (?=50[6-9] | 636[23] | 81[0-7] | 9792) \d{16}                         # Elo, RuPay, Troy
    """,
    re.VERBOSE,
)
_IBAN_PREFIX = re.compile(rb"(?<![0Aa])AA00(?: [0A]{4}){0,4} \Z")
_PRECEDING_GROUPS = re.compile(rb"(?:0000 )*\Z")
_TRACKING_NUMBER = re.compile(rb"(?:0000 ){5}00(?![/.-])")  # 22 or more digits


def find_values(view: TextView) -> Iterator[Finding]:
    if not view.has_long_number:
        return
    previous_end = 0
    # Candidates overlap, because a card number may start inside a rejected one.
    for match in view.match_words(_PREFIXES, _CANDIDATE):
        for end in (match.end(), match.start("suffix")):
            if previous_end <= match.start() < end and _is_card_number(view, match.start(), end):
                yield Finding(match.start(), end, "card")
                previous_end = end


def _is_card_number(view: TextView, start: int, end: int) -> bool:
    if not has_luhn_check_digit(number := view.text[start:end]):
        return False
    digits = number.encode("ascii", "ignore").translate(None, b" .-?").decode()
    is_known_network = _NETWORK_NUMBER.fullmatch(digits)
    if not is_known_network and (len(digits) < 15 or digits[0] == "0"):
        return False
    label = view.find_label(start)
    if label == "card" or not is_known_network:
        return label == "card"
    # One random number in ten has a valid check digit, so the context must exclude the others.
    if len(digits) == end - start:
        return label != "reference" and not _is_ean(digits)
    run_start = next(_PRECEDING_GROUPS.finditer(view.shape, max(0, start - 20), start)).start()
    if _TRACKING_NUMBER.match(view.shape, run_start) and view.find_label(run_start) == "reference":
        return False
    return not _IBAN_PREFIX.search(view.shape, max(0, start - 25), start)


def _is_ean(digits: str) -> bool:
    from stdnum import ean

    return len(digits) == 13 and ean.is_valid(digits)
