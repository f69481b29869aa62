"""The forms of a text that the detectors share, which rule out most texts in microseconds."""

import re
import string
from collections.abc import Iterator
from functools import cached_property

from scoregate_scorer.assertions.detectors.keywords import list_possible_labels
from scoregate_scorer.assertions.detectors.labels import LabelFinder
from scoregate_scorer.kernel.shapes import WordIndex, WordPrefixes, count_max_digits
from scoregate_scorer.work_limit import enforce_work_limit

_SHAPE_TABLE = bytes.maketrans(
    (string.digits + string.ascii_uppercase + string.ascii_lowercase + "`~").encode(),
    b"0" * 10 + b"A" * 26 + b"a" * 26 + b"**",
)
_IS_SEPARATOR = bytes(byte in b" ()./-?" for byte in range(256))


class TextView:
    """A text and its `shape`, which has the same length.

    In the shape, a digit is `0`, a letter is `A` or `a`, an emphasis delimiter is `*` and a
    non-ASCII character is `?`. A pattern for it can start with a literal such as `0000`, which the
    regex engine finds several times faster than a character set.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.shape = text.encode("ascii", "replace").translate(_SHAPE_TABLE)

    @cached_property
    def _word_index(self) -> WordIndex:
        return WordIndex(self.shape)

    @cached_property
    def has_long_number(self) -> bool:
        """Whether nine digits follow each other, apart from separators."""
        return count_max_digits(self.shape, _IS_SEPARATOR) >= 9

    @cached_property
    def possible_labels(self) -> set[str]:
        """A superset of the labels of the long numbers, apart from `card` and `reference`."""
        return list_possible_labels(self.text, self.shape) if self.has_long_number else set()

    @cached_property
    def _label_finder(self) -> LabelFinder:
        return LabelFinder(self.text)

    def find_label(self, start: int) -> str | None:
        """Return the label of the number at index `start`, or None if it has none."""
        return self._label_finder.find_label(start)

    def match_words(
        self, prefixes: WordPrefixes, pattern: re.Pattern[bytes]
    ) -> Iterator[re.Match[bytes]]:
        """Match `pattern` in `shape` at each word that starts with one of `prefixes`."""
        for start in self._word_index.find_starts(prefixes):
            enforce_work_limit()
            if match := pattern.match(self.shape, start):
                yield match
