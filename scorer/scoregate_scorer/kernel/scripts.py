# cython: infer_types=True
"""The scripts in which spaces do not delimit every word."""

import cython

# Inclusive ranges of code points. Thai, Lao, Myanmar, Khmer, kana and Han have no spaces.
UNSPACED_RANGES = (
    *((0x0E01, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3005, 0x3005), (0x3041, 0x30FA)),
    *((0x30FC, 0x30FC), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x323AF)),
)
# Korean has spaces, but attaches its particles directly to a number or a foreign word.
HANGUL_RANGES = ((0x1100, 0x11FF), (0x3131, 0x318E), (0xAC00, 0xD7A3))

_UNSPACED = cython.declare(cython.int, 1)
_HANGUL = cython.declare(cython.int, 2)


def _build_script_table() -> bytes:
    table = bytearray(UNSPACED_RANGES[-1][1] + 1)
    for script, ranges in ((_UNSPACED, UNSPACED_RANGES), (_HANGUL, HANGUL_RANGES)):
        for first, last in ranges:
            table[first : last + 1] = bytes([script]) * (last + 1 - first)
    return bytes(table)


_SCRIPT_TABLE = cython.declare(bytes, _build_script_table())


def has_attaching_script(text: str) -> bool:
    """Whether `text` has a character of an unspaced script or of Hangul."""
    character: cython.Py_UCS4
    if not text.isascii():
        for character in text:
            if _get_script(character):
                return True
    return False


def count_words(text: str) -> int:
    """A word starts at a letter or digit, and ends at whitespace or an em dash.

    In an unspaced script, each letter is a word.
    """
    word_count: cython.Py_ssize_t = 0
    is_in_word: cython.bint = False
    character: cython.Py_UCS4
    for character in text:
        if _get_script(character) == _UNSPACED:
            word_count += character.isalnum()
            is_in_word = False
        elif is_in_word:
            is_in_word = not character.isspace() and character != "—"
        elif character.isalnum():
            word_count += 1
            is_in_word = True
    return word_count


def split_around_tokens(text: str, max_token_chars: cython.Py_ssize_t) -> list[str]:
    """Return a separator, a token, a separator, and so on, which together make up `text`.

    A token is a character of an unspaced script, or a run of letters, digits and underscores.
    """
    parts: list[str] = []
    start: cython.Py_ssize_t = 0  # of the current part
    max_end: cython.Py_ssize_t = -1  # of the current token, or -1 in a separator
    index: cython.Py_ssize_t
    character: cython.Py_UCS4
    for index, character in enumerate(text):
        is_unspaced: cython.bint = _get_script(character) == _UNSPACED
        is_token: cython.bint = is_unspaced or character.isalnum() or character == "_"
        if max_end >= 0 and (index == max_end or is_unspaced or not is_token):
            parts.append(text[start:index])
            start, max_end = index, -1
        if max_end < 0 and is_token:
            parts.append(text[start:index])
            start, max_end = index, index + (1 if is_unspaced else max_token_chars)
    parts.append(text[start:])
    if max_end >= 0:
        parts.append("")
    return parts


@cython.cfunc
@cython.inline
def _get_script(character: cython.Py_UCS4) -> cython.int:
    code_point: cython.int = ord(character)
    return _SCRIPT_TABLE[code_point] if 0x7F < code_point < len(_SCRIPT_TABLE) else 0
