"""Public IP addresses. A version with four components has the same syntax."""

import re
from collections.abc import Iterator
from ipaddress import ip_address

from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.work_limit import limit_work

_CANDIDATE = re.compile(
    rb"""0 (?<![0Aa.]0)
    (?: 0{0,2} (?:\.0{1,3}){3} | [0Aa]{3} (?::[0Aa]{0,4}){1,6} :[0Aa]{1,4} ) (?![0Aa] | \.0)""",
    re.VERBOSE,
)


def find_values(view: TextView) -> Iterator[Finding]:
    for match in limit_work(_CANDIDATE.finditer(view.shape)):
        try:
            address = ip_address(view.text[match.start() : match.end()])
        except ValueError:
            continue
        if address.is_global and view.find_label(match.start()) != "reference":
            yield Finding(*match.span(), "ip-address")
