# cython: infer_types=True
"""Replaces characters with their plain forms, which are what a reader sees in them."""

import re
import unicodedata

import cython

MAX_EXPANSION = 3  # also the most characters that case folding makes of one

_TYPOGRAPHIC_FORMS = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032\u00b4", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\u2033", '"'),
    # An em dash separates clauses, so it is not a hyphen.
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\u0085\u2028\u2029", "\n"),
}
_IGNORED_CHARACTER = re.compile(
    "[\0\u034f\u115f\u1160\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0"  # invisible, though not in Cf
    "\u0332\u0335\u0336"  # underlining and strikethrough
    "\u0610-\u061a\u0640\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc"  # Arabic tatweel and vowels
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7]"  # Hebrew vowel points and cantillation marks
)
# These compatibility forms have a meaning of their own: 10² is not 102.
_DISTINCT_FORMS = ("<super>", "<sub>", "<fraction>")
_MATCHES_ASCII_LETTER = re.compile("[a-z0-9\u0131]")

_IS_CACHED = cython.declare(cython.int, 1)
_IS_REPLACED = cython.declare(cython.int, 2)
_BECOMES_ASCII = cython.declare(cython.int, 4)
_BECOMES_DIGIT = cython.declare(cython.int, 8)
_IS_ALPHANUMERIC = cython.declare(cython.int, 16)
# Both caches are filled on demand, for the code points of the first two planes.
_flags = cython.declare(bytearray, bytearray(0x20000))
_plain_forms: dict[str, str] = {}


def replace_characters(text: str) -> str:
    """Replace each non-ASCII character with its plain form, which is empty if it is invisible."""
    parts: list[str] = []
    start: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    character: cython.Py_UCS4
    for index, character in enumerate(text):
        if character > "\x7f" and _get_flags(character) & _IS_REPLACED:
            parts.append(text[start:index])
            parts.append(_plain_forms.get(character, ""))
            start = index + 1
    if not start:
        return text
    parts.append(text[start:])
    return "".join(parts)


def remove_ascii(text: str) -> str:
    parts: list[str] = []
    start: cython.Py_ssize_t = -1  # of the current run of other characters
    index: cython.Py_ssize_t
    character: cython.Py_UCS4
    for index, character in enumerate(text):
        if character > "\x7f":
            start = index if start < 0 else start
        elif start >= 0:
            parts.append(text[start:index])
            start = -1
    return "".join(parts) + (text[start:] if start >= 0 else "")


def has_ascii_variant(text: str) -> bool:
    """Whether a non-ASCII character's plain form can match an ASCII letter or digit."""
    character: cython.Py_UCS4
    for character in text:
        if character > "\x7f" and _get_flags(character) & _BECOMES_ASCII:
            return True
    return False


def count_possible_digits(text: str) -> int:
    """Return an upper bound on the digits in `text`, and in the result of normalising it."""
    digit_count: cython.Py_ssize_t = 0
    encoded_count: cython.Py_ssize_t = 0  # of characters that may be normalised to digits
    character: cython.Py_UCS4
    for character in text:
        code_point: cython.uint = ord(character)
        if code_point > 0x7F:
            encoded_count += _get_flags(character) & _BECOMES_DIGIT != 0
        elif 0x30 <= code_point <= 0x39:
            digit_count += 1
    if "\\" in text or "&" in text:  # an entity decodes to one or two characters
        encoded_count += text.count("\\u") + 2 * text.count("&")
    return digit_count + MAX_EXPANSION * encoded_count


def find_mark_run_ends(text: str, run_length: cython.Py_ssize_t) -> list[int]:
    """Return the index after each `run_length` consecutive characters that may be marks."""
    ends: list[int] = []
    mark_count: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    character: cython.Py_UCS4
    for index, character in enumerate(text):
        # No combining mark is a letter, except the two half-width kana voicing marks.
        if character > "\x7f" and (
            not _get_flags(character) & _IS_ALPHANUMERIC or character in "\uff9e\uff9f"
        ):
            mark_count += 1
            if mark_count == run_length:
                ends.append(index + 1)
                mark_count = 0
        else:
            mark_count = 0
    return ends


@cython.cfunc
@cython.inline
def _get_flags(character: cython.Py_UCS4) -> cython.int:
    code_point: cython.int = ord(character)
    if code_point >= len(_flags):
        if 0xE0000 <= code_point < 0xE1000:  # invisible tags
            return _IS_REPLACED
        return _IS_ALPHANUMERIC if character.isalnum() else 0
    if not _flags[code_point]:
        _flags[code_point] = _compute_flags(character)
    return _flags[code_point]


def _compute_flags(character: str) -> int:
    flags, plain_form = _IS_CACHED, _compute_plain_form(character)
    if plain_form != character:
        _plain_forms[character] = plain_form
        flags |= _IS_REPLACED
    if _MATCHES_ASCII_LETTER.search(plain_form.casefold()):
        flags |= _BECOMES_ASCII
    # The `regex` package may know digits that are unassigned in Python's version of Unicode.
    if not {"Nd", "Cn"}.isdisjoint(map(unicodedata.category, character + plain_form)):
        flags |= _BECOMES_DIGIT
    if character.isalnum():
        flags |= _IS_ALPHANUMERIC
    return flags


def _compute_plain_form(character: str) -> str:
    if character in _TYPOGRAPHIC_FORMS:
        return _TYPOGRAPHIC_FORMS[character]
    if unicodedata.category(character) == "Cf" or _IGNORED_CHARACTER.match(character):
        return ""
    decomposition = unicodedata.decomposition(character)
    if not decomposition.startswith("<") or decomposition.startswith(_DISTINCT_FORMS):
        return character
    form = unicodedata.normalize("NFKC", character)
    if len(form) > MAX_EXPANSION:
        return character
    parts = _IGNORED_CHARACTER.sub("", form)
    return "".join([_TYPOGRAPHIC_FORMS.get(part, part) for part in parts])
