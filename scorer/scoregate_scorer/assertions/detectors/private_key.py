"""Private keys in PEM, OpenSSH and PGP armour."""

import re
from collections.abc import Iterator

from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.work_limit import limit_work

# What separates the lines of a key, also in a string literal, a quotation or a comment.
_LINE_BREAK = r"""(?:[\s"'\\,>#]|\+\s|<br[ ]?/?>)*+"""
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\/)"
_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment|Charset|Hash|MessageID):[^\n]{0,200}+"
_PRIVATE_KEY = re.compile(
    rf"""-----BEGIN[ A-Z0-9]{{1,20}}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
    (?: {_LINE_BREAK} {_HEADER} ){{0,8}}+
    (?: (?= \s*+\Z )  # the answer was cut off, or the rest of the stream has not arrived
      | {_LINE_BREAK} (?! [xX]{{8}} | (?i:your) )
        (?= {_BASE64}{{16}} | MI[GHI] | M[CH][4cQ] | b3Bl )
        (?: (?:[^-]++|-(?!----))*+ -----END[ A-Z0-9]{{1,40}}+-----
          | {_BASE64}++ (?: {_LINE_BREAK} {_BASE64}{{16,}}+ )*+
            (?: {_LINE_BREAK} {_BASE64}++ (?=\s*+\Z | ["'\n]) )? ) )""",
    re.VERBOSE,
)


def find_values(view: TextView) -> Iterator[Finding]:
    if "-----BEGIN" not in view.text:  # several times faster than the pattern
        return
    for match in limit_work(_PRIVATE_KEY.finditer(view.text)):
        yield Finding(*match.span(), "private-key")
