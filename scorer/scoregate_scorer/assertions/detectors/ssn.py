"""US Social Security numbers, which have reserved ranges but no check digit."""

import re
from collections.abc import Iterator

from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.kernel.shapes import WordPrefixes

_NUMBER = rb"(?<![0Aa][-.])000%b00%b0000(?![0Aa]|[-.]0)"
_HYPHENATED = WordPrefixes(b"000 00 0000 "), re.compile(_NUMBER % (b"-", b"-"))
_ANY_LAYOUT = WordPrefixes(b"000"), re.compile(_NUMBER % (b"[ .-]?", b"[ .-]?"))


def find_values(view: TextView) -> Iterator[Finding]:
    if not view.has_long_number:
        return
    prefixes, pattern = _ANY_LAYOUT if "ssn" in view.possible_labels else _HYPHENATED
    for match in view.match_words(prefixes, pattern):
        label = view.find_label(match.start())
        if label == "ssn" or (match[0] == b"000-00-0000" and label != "reference"):
            from stdnum.us import ssn

            if ssn.is_valid(re.sub("[ .]", "", view.text[match.start() : match.end()])):
                yield Finding(*match.span(), "ssn")
