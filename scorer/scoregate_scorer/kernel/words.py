# cython: infer_types=True, initializedcheck=False, wraparound=False, cdivision=True
"""Splits text into words by Unicode's rules (UAX #29), in any script."""

import codecs
import sys
from array import array
from typing import Any

import cython

from scoregate_scorer.work_limit import enforce_work_limit

# The classes of characters. Those up to _JOINER continue a word.
_LETTER = cython.declare(cython.uchar, 1)
_DIGIT = cython.declare(cython.uchar, 2)
_KATAKANA = cython.declare(cython.uchar, 3)
_JOINER = cython.declare(cython.uchar, 4)  # the underscore
_IDEOGRAPH = cython.declare(cython.uchar, 5)  # a word by itself, as in Chinese or Thai
_MARK = cython.declare(cython.uchar, 6)  # belongs to the character before it
_BETWEEN_LETTERS = cython.declare(cython.uchar, 7)
_BETWEEN_DIGITS = cython.declare(cython.uchar, 8)
_BETWEEN_BOTH = cython.declare(cython.uchar, 9)
_OTHER = cython.declare(cython.uchar, 10)

_CLASS_PATTERN = (
    r"([\p{WB=ALetter}\p{WB=Hebrew_Letter}])|(\p{WB=Numeric})|(\p{WB=Katakana})"
    r"|(\p{WB=ExtendNumLet})|((?=\p{WB=Other})[\p{Alphabetic}\p{N}])"
    r"|([\p{WB=Extend}\p{WB=Format}\p{WB=ZWJ}])|(\p{WB=MidLetter})|(\p{WB=MidNum})"
    r"|([\p{WB=MidNumLet}'])|((?s:.))"
)
_WORDS_PER_LIMIT_CHECK = cython.declare(cython.int, 8192)
_encode_utf_32 = codecs.getencoder("utf-32-le" if sys.byteorder == "little" else "utf-32-be")
_MAX_KEY_CHARS = cython.declare(cython.int, 9)  # at 7 bits each
_KEY_MASK = cython.declare(cython.longlong, (1 << 63) - 1)
_SET_COUNT = cython.declare(cython.uint, 10_007)  # a prime, so that every character counts
_SET_SIZE = cython.declare(cython.uint, 4)
_MAX_CACHED_CHARS = cython.declare(cython.int, 40)


def _build_class_table() -> bytearray:
    """Return the class of each code point. Those outside ASCII are 0 until first use."""
    table = bytearray(0x110000)
    classes = {"_": _JOINER, ":": _BETWEEN_LETTERS}
    classes |= dict.fromkeys(",;", _BETWEEN_DIGITS) | dict.fromkeys(".'", _BETWEEN_BOTH)
    for character in map(chr, range(128)):
        default = _LETTER if character.isalpha() else _DIGIT if character.isdigit() else _OTHER
        table[ord(character)] = classes.get(character, default)
    return table


_CLASSES = cython.declare(cython.uchar[::1], _build_class_table())


@cython.final
@cython.cclass
class _Scanner:
    """A cursor over the words of a text.

    `key` packs a short ASCII word, or any one character, into an integer. It is 0 for other words.
    """

    text: str
    code_points: cython.sint[::1]  # several times faster to index than `text`
    start: cython.Py_ssize_t
    end: cython.Py_ssize_t
    key: cython.ulonglong
    word_count: cython.Py_ssize_t

    def __init__(self, text: str) -> None:
        self.text, self.end, self.word_count = text, 0, 0
        self.code_points = array("i", _encode_utf_32(text, "surrogatepass")[0])

    @cython.cfunc
    def find_next_word(self) -> cython.bint:
        index = self.end
        while index < len(self.code_points):
            character_class = _get_class(self.code_points[index])
            if character_class > _IDEOGRAPH:
                index += 1
                continue
            self.read_word(index, character_class)
            if character_class != _JOINER or any(map(str.isalnum, self.get_spelling())):
                self.word_count += 1
                if self.word_count % _WORDS_PER_LIMIT_CHECK == 0:
                    enforce_work_limit()
                return True
            index = self.end
        return False

    @cython.cfunc
    def get_spelling(self) -> str:
        return self.text[self.start : self.end]

    @cython.cfunc
    @cython.inline
    def hash_word(self) -> cython.longlong:
        if self.key:
            return self.key
        # `hash` reads only a string's bytes, which are equal for "they" and "桴祥".
        word_hash: cython.longlong = hash(self.get_spelling())
        return word_hash ^ (self.end - self.start)

    @cython.cfunc
    @cython.inline
    @cython.boundscheck(False)  # `index` is checked, and `_CLASSES` has every code point
    def read_word(self, start: cython.Py_ssize_t, previous: cython.uchar) -> None:
        length: cython.Py_ssize_t = len(self.code_points)
        all_bits: cython.uint = self.code_points[start]
        key: cython.ulonglong = all_bits
        index = start + 1
        while index < length:
            code_point: cython.uint = self.code_points[index]
            current: cython.uchar = _CLASSES[code_point] or _classify_character(code_point)
            if current != previous or current > _JOINER:
                if current == _OTHER:
                    break
                if current >= _BETWEEN_LETTERS:
                    if not _joins_neighbours(self.text, index, previous, current):
                        break
                elif current != _MARK:
                    if not _is_continuation(previous, current):
                        break
                    previous = current
            all_bits |= code_point
            if index - start < _MAX_KEY_CHARS:
                key = key << 7 | code_point
            index += 1
        self.start, self.end = start, index
        if index == start + 1:
            self.key = key << 7  # no ASCII word ends in NUL, so this is no other word's key
        else:
            self.key = key if all_bits < 128 and index - start <= _MAX_KEY_CHARS else 0


@cython.final
@cython.no_gc
@cython.cclass
class _Entry:
    key: cython.longlong
    word: str
    term: str
    flags: cython.int


@cython.final
@cython.cclass
class WordTable:
    """A set-associative cache, which finds a short word without building a string.

    `analyze_word` returns the case-folded form, the term and the flags of a word as it is written.
    """

    analyze_word: Any
    slots: list[_Entry | None]  # in each set, the most recently used first

    def __init__(self, analyze_word: Any) -> None:
        self.analyze_word, self.slots = analyze_word, [None] * (_SET_COUNT * _SET_SIZE)

    @cython.cfunc
    def find_entry(self, scanner: _Scanner) -> _Entry:
        key = scanner.hash_word()
        first: cython.Py_ssize_t = (key & _KEY_MASK) % _SET_COUNT * _SET_SIZE
        slot: cython.Py_ssize_t = first
        for slot in range(first, first + _SET_SIZE):
            entry: _Entry | None = self.slots[slot]
            if entry is not None and entry.key == key:
                break
        else:
            enforce_work_limit()
            # An entry holds its own key, so no thread can see a slot that is half written.
            entry = _Entry.__new__(_Entry)
            entry.word, entry.term, entry.flags = self.analyze_word(scanner.get_spelling())
            entry.key = key
            if scanner.end - scanner.start > _MAX_CACHED_CHARS:
                return entry
        if slot > first:
            for index in range(slot, first, -1):
                self.slots[index] = self.slots[index - 1]
            self.slots[first] = entry
        return entry


@cython.cclass
class Tokens:
    """The words of `text`, as parallel sequences."""

    text = cython.declare(str, visibility="readonly")
    words = cython.declare(list, visibility="readonly")
    terms = cython.declare(list, visibility="readonly")  # empty strings for function words
    flags = cython.declare(object, visibility="readonly")
    starts = cython.declare(object, visibility="readonly")
    ends = cython.declare(object, visibility="readonly")

    def __init__(self, text: str, table: WordTable) -> None:
        self.text, self.words, self.terms = text, [], []
        # Each word has a row: its start, its end and its flags.
        row_array = array("i", [0]) * (3 * (len(text) // 4 + 1))
        rows: cython.sint[::1] = row_array
        size: cython.Py_ssize_t = 0
        scanner: _Scanner = _Scanner(text)
        while scanner.find_next_word():
            entry: _Entry = table.find_entry(scanner)
            self.words.append(entry.word)
            self.terms.append(entry.term)
            if size == len(rows):
                rows = row_array = row_array * 2
            rows[size], rows[size + 1], rows[size + 2] = scanner.start, scanner.end, entry.flags
            size += 3
        self.starts, self.ends = row_array[0:size:3], row_array[1:size:3]
        self.flags = row_array[2:size:3]


def split_words(text: str) -> list[str]:
    """Return the words, keeping case. In scripts without spaces, each character is a word."""
    words: list[str] = []
    shared_words: dict[str, str] = {}
    scanner: _Scanner = _Scanner(text)
    while scanner.find_next_word():
        word = scanner.get_spelling()
        if scanner.word_count > _WORDS_PER_LIMIT_CHECK:  # sharing equal words bounds memory use
            word = shared_words.setdefault(word, word)
        words.append(word)
    return words


def hash_words(text: str) -> Any:
    """Return an array with a 64-bit hash for each of `split_words(text)`."""
    hash_array = array("q", [0]) * (len(text) // 4 + 1)
    hashes: cython.longlong[::1] = hash_array
    scanner: _Scanner = _Scanner(text)
    while scanner.find_next_word():
        if scanner.word_count > len(hashes):
            hashes = hash_array = hash_array * 2
        hashes[scanner.word_count - 1] = scanner.hash_word()
    return hash_array[: scanner.word_count]


@cython.cfunc
@cython.inline
def _is_continuation(previous: cython.uchar, current: cython.uchar) -> cython.bint:
    if previous > _JOINER or current > _JOINER:
        return False
    return max(previous, current) != _KATAKANA


@cython.cfunc
def _joins_neighbours(
    text: str, index: cython.Py_ssize_t, previous: cython.uchar, current: cython.uchar
) -> cython.bint:
    """Whether this punctuation is inside a word, as in "it's" and "3.5"."""
    if previous > _DIGIT or current == (
        _BETWEEN_DIGITS if previous == _LETTER else _BETWEEN_LETTERS
    ):
        return False
    index += 1
    while index < len(text) and _get_class(ord(text[index])) == _MARK:
        index += 1
    return index < len(text) and _get_class(ord(text[index])) == previous


@cython.cfunc
@cython.inline
@cython.boundscheck(False)  # the table has every code point
def _get_class(code_point: cython.uint) -> cython.uchar:
    return _CLASSES[code_point] or _classify_character(code_point)


@cython.cfunc
def _classify_character(code_point: cython.uint) -> cython.uchar:
    import regex  # slow to import, and ASCII text never needs it

    match: Any = regex.match(_CLASS_PATTERN, chr(code_point))
    _CLASSES[code_point] = match.lastindex
    return match.lastindex
