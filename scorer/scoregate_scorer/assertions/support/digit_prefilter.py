"""Rules out texts for a pattern of digits, which has no literal for the engine to skip to."""

import re

from scoregate_scorer.assertions.support.pattern_syntax import (
    can_match_letters,
    count_required_digits,
)
from scoregate_scorer.kernel.characters import count_possible_digits

# A block ends with an ASCII letter after a space. No markup hides that letter from any view.
_BLOCK = re.compile(r"(?s).{1,200}[^ ]*+(?: (?![A-Za-z])[^ ]*+)*+(?: .)?")


class DigitPrefilter:
    def __init__(self, pattern: str) -> None:
        self._required_count = count_required_digits(pattern)
        self._can_span_blocks = can_match_letters(pattern)

    def can_match(self, text: str) -> bool:
        """If false, the pattern matches neither `text` nor its normalised form."""
        if not self._required_count:
            return True
        if count_possible_digits(text) < self._required_count:
            return False
        if self._can_span_blocks:
            return True
        return max(map(count_possible_digits, _BLOCK.findall(text))) >= self._required_count
