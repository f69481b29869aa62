# cython: infer_types=True, boundscheck=False, wraparound=False, initializedcheck=False
# cython: binding=False
"""Finds the candidates for personal data and secrets, which a regex would search for more slowly.

In a shape, a digit is `0` and a letter is `A` or `a`. A word is a run of those three characters.
The loops avoid branches on single characters, which the CPU would often mispredict.
"""

from array import array
from collections.abc import Iterable

import cython

# A window has two bits for each character from a word's start on, the first in its lowest bits.
_SYMBOLS = b" 0Aa"
_SYMBOL_CODES = cython.declare(bytes, bytes(max(0, _SYMBOLS.find(byte)) for byte in range(256)))
_WINDOW_CHARS = cython.declare(cython.int, 30)
_WINDOW_MASK = cython.declare(cython.ulonglong, 2**60 - 1)
_MAX_DIGIT_OFFSET = cython.declare(cython.int, 6)
_HASH_MASK = cython.declare(cython.uint, 2**15 - 1)


@cython.final
@cython.cclass
class WordPrefixes:
    """Shapes that start at a word, in which a space matches any character outside words."""

    masks_and_windows: cython.ulonglong[::1]

    def __init__(self, *prefixes: bytes) -> None:
        values = array("Q")
        for prefix in prefixes:
            if len(prefix) > _WINDOW_CHARS or b"0" not in prefix[: _MAX_DIGIT_OFFSET + 1]:
                raise ValueError(f"prefix {prefix!r} is too long, or its first digit is too late")
            codes = "".join([str(_SYMBOLS.index(symbol)) for symbol in reversed(prefix)])
            values.extend([int("3" * len(codes), 4), int(codes, 4)])
        self.masks_and_windows = values


@cython.final
@cython.cclass
class WordIndex:
    """The words of a shape that have a digit near their start."""

    starts: cython.sint[::1]
    windows: cython.ulonglong[::1]
    word_count: cython.Py_ssize_t

    def __init__(self, shape: bytes) -> None:
        capacity = len(shape) // 2 + 2
        starts: cython.sint[::1] = array("i", [0]) * capacity
        windows: cython.ulonglong[::1] = array("Q", [0]) * capacity
        window: cython.ulonglong = 0
        digit_offsets: cython.uint = 0  # a bit for each of the next characters that is a digit
        offset_mask: cython.uint = (2 << _MAX_DIGIT_OFFSET) - 1
        word_count: cython.Py_ssize_t = 0
        index: cython.Py_ssize_t
        for index in range(len(shape) - 1, -2, -1):
            code: cython.uchar = _SYMBOL_CODES[shape[index]] if index >= 0 else 0
            # The next entry overwrites this one, unless a word with a digit starts at `index + 1`.
            starts[word_count], windows[word_count] = index + 1, window
            word_count += (code == 0) & (window & 3 != 0) & (digit_offsets != 0)
            window = (window << 2 | code) & _WINDOW_MASK
            digit_offsets = (digit_offsets << 1 | (code == 1)) & offset_mask
        self.starts, self.windows, self.word_count = starts, windows, word_count

    def find_starts(self, prefixes: WordPrefixes) -> list[int]:
        """Return the ascending indices in the shape at which one of `prefixes` matches."""
        starts: list[int] = []
        values: cython.ulonglong[::1] = prefixes.masks_and_windows
        index: cython.Py_ssize_t
        offset: cython.Py_ssize_t
        for index in range(self.word_count - 1, -1, -1):
            for offset in range(0, len(values), 2):
                if self.windows[index] & values[offset] == values[offset + 1]:
                    starts.append(self.starts[index])
                    break
        return starts


@cython.final
@cython.cclass
class KeywordFilter:
    """A hash table of lowercase ASCII words, which creates no object for most other words."""

    hashes: bytearray

    def __init__(self, keywords: Iterable[bytes]) -> None:
        self.hashes = bytearray(_HASH_MASK + 1)
        for keyword in keywords:
            word_hash: cython.uint = 0
            for letter in keyword:
                word_hash = _extend_hash(word_hash, letter)
            self.hashes[word_hash] = 1

    def list_candidates(self, data: bytes) -> set[bytes]:
        """Return the runs of letters in `data` that may be keywords, in lower case."""
        words: set[bytes] = set()
        word_hash: cython.uint = 0
        length: cython.Py_ssize_t = 0
        index: cython.Py_ssize_t
        for index in range(len(data) + 1):
            letter: cython.uchar = data[index] | 0x20 if index < len(data) else 0
            is_letter: cython.int = (letter >= 0x61) & (letter <= 0x7A)
            if self.hashes[word_hash] > is_letter:  # a word with a keyword's hash has ended
                words.add(data[index - length : index].lower())
            word_hash = _extend_hash(word_hash, letter) * is_letter
            length = (length + 1) * is_letter
        return words


def count_max_digits(shape: bytes, is_separator: bytes) -> int:
    """Return the most digits in a row, skipping bytes for which the table `is_separator` is 1."""
    digit_count: cython.Py_ssize_t = 0
    max_count: cython.Py_ssize_t = 0
    byte: cython.uchar
    for byte in shape:
        is_digit: cython.int = byte == 0x30
        digit_count = (digit_count + is_digit) & -(is_digit | is_separator[byte])
        max_count = max(max_count, digit_count)
    return max_count


def find_long_runs(
    data: bytes, is_member: bytes, min_length: cython.Py_ssize_t
) -> list[tuple[int, int]]:
    """Return the spans of at least `min_length` bytes for which the table `is_member` is 1."""
    spans: list[tuple[int, int]] = []
    start: cython.Py_ssize_t = 0
    while start + min_length <= len(data):
        index: cython.Py_ssize_t = start + min_length - 1
        while index >= start and is_member[data[index]]:
            index -= 1
        if index < start:
            index = start + min_length
            while index < len(data) and is_member[data[index]]:
                index += 1
            spans.append((start, index))
        start = index + 1
    return spans


def has_luhn_check_digit(number: str) -> bool:
    """The Luhn algorithm, which skips the characters of `number` that are not ASCII digits."""
    total: cython.int = 0
    is_doubled: cython.bint = False
    character: cython.Py_UCS4
    for character in reversed(number):
        digit: cython.int = ord(character) - 0x30
        if 0 <= digit <= 9:
            total += 2 * digit - 9 * (digit > 4) if is_doubled else digit
            is_doubled = not is_doubled
    return total % 10 == 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _extend_hash(word_hash: cython.uint, letter: cython.uchar) -> cython.uint:
    return (word_hash * 33 + letter) & _HASH_MASK
