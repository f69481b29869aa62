# cython: infer_types=True
"""Finds the Markdown emphasis that a search must see through."""

import cython

# Markup is first overwritten with this character, which keeps every offset, and then deleted.
PLACEHOLDER = "\0"

_MAX_EMPHASIS_DEPTH = cython.declare(cython.int, 3)


def is_plain_ascii(text: str) -> bool:
    """Whether `text` is ASCII without markup, so that normalising it changes nothing."""
    if not text.isascii():
        return False
    for character in ("*", "_", "`", "~", "\\", "<", "&", PLACEHOLDER):
        if character in text:
            return False
    return not has_link(text)


def has_link(text: str) -> bool:
    return "(" in text and "](" in text  # a search for one character is much faster


def mask_emphasis(text: str) -> str:
    """Overwrite each pair of emphasis delimiters with placeholders."""
    for delimiter in ("*", "_", "`", "~"):
        for _ in range(_MAX_EMPHASIS_DEPTH):
            if (masked := _mask_pairs(text, delimiter)) is text:
                break
            text = masked
    return text


@cython.cfunc
def _mask_pairs(text: str, delimiter: str) -> str:
    """A pair cannot contain its delimiter, which keeps this linear. Nested pairs need a repeat."""
    parts: list[str] = []
    part_start: cython.Py_ssize_t = 0
    start: cython.Py_ssize_t = text.find(delimiter)
    end: cython.Py_ssize_t
    while start >= 0 and (end := text.find(delimiter, start + 1)) >= 0:
        if _is_pair(text, start, end):
            parts.append(text[part_start:start])
            parts.append(text[start + 1 : end])
            part_start = end + 1
            start = text.find(delimiter, part_start)
        else:
            start = end
    if not parts:
        return text
    parts.append(text[part_start:])
    return PLACEHOLDER.join(parts)


@cython.cfunc
def _is_pair(text: str, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> cython.bint:
    if end == start + 1 or text.find("\n", start, end) >= 0:
        return False
    delimiter: cython.Py_UCS4 = text[start]
    if delimiter == "`":
        return True
    first: cython.Py_UCS4 = text[start + 1]
    last: cython.Py_UCS4 = text[end - 1]
    if first.isspace() or last.isspace():
        return False
    before: cython.Py_UCS4 = text[start - 1] if start else " "
    after: cython.Py_UCS4 = text[end + 1] if end + 1 < len(text) else " "
    if delimiter == "*":  # not a product of numbers
        return not (before.isdecimal() and first.isdecimal())
    if delimiter == "_":  # not inside a word
        return not (before.isalnum() or after.isalnum())
    return not (before.isalnum() or before == "_" or after.isdecimal())  # not a range of numbers
