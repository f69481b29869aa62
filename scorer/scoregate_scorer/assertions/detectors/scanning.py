"""Runs detectors on the views of a text, and maps their findings to the original offsets."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.kernel.characters import (
    count_possible_digits,
    remove_ascii,
    replace_characters,
)
from scoregate_scorer.text.matching import MappedText, SearchableText, normalize_characters
from scoregate_scorer.work_limit import enforce_work_limit

_NON_ASCII_DIGIT = re.compile(r"[^\D0-9]")
_SENTENCE_PUNCTUATION = "‘’“”…"  # frequent, and as good a boundary as its plain form
_MAX_TESTED_CHARS = 200  # for more non-ASCII characters, testing is no quicker than normalising
_UNICODE_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}")
_TRAILING_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\\W|&#?\w+;)\Z")
_MAX_ESCAPE_CHARS = 10
_MAX_SCAN_COUNT = 4  # a scan for each value of a chain would take quadratic time
# Markup that may be inside a value, by its first character. The patterns match a shape.
_INNER_MARKUP = {
    b"*": re.compile(
        rb"""\* (?: (?<=[0Aa@_.-]\*) \**+ [@_.-]? [0Aa]
                  | (?<=0\*) \**+ [ ] \**+ 0 | (?<=0[ ]\*) \**+ 0 )""",
        re.VERBOSE,
    ),
    b"\\": re.compile(rb"\\[-_.@+/(]"),
    b"&": re.compile(rb"&(?:\#[0Aa]{2,6}|(?<=[0Aa)]&)a{3,6});"),
    b"<": re.compile(rb"<(?:(?<=[0Aa@_.-]<)|(?<=0 <))/?a{1,6}>(?: ?0|[-@_.]?[0Aa])"),
}


class Finding(NamedTuple):
    start: int
    end: int
    kind: str


type Detector = Callable[[TextView], Iterable[Finding]]


def scan_text(text: SearchableText, detectors: Sequence[Detector]) -> Iterator[Finding]:
    """Yield the findings as spans of `text.raw`. A value may be yielded twice."""
    raw = text.raw
    # The first view keeps the markup, because a link target can contain a value.
    source = _blank_escapes(raw) if "\\" in raw else raw
    mapped = None
    if not source.isascii() and _has_value_variant(source):
        mapped = MappedText(source, _normalize_characters_and_digits)
    view = TextView(mapped.text if mapped else source)
    for detector in detectors:
        for finding in detector(view):
            yield _map_finding(finding, mapped, raw) if mapped else finding
    # Removing the markup costs more than all the detectors, and rarely changes their results.
    if _has_inner_markup(view.shape) or (source is not raw and "\\u" in raw):
        view = TextView(_normalize_digits(text.normalized.text))
        for detector in detectors:
            for finding in detector(view):
                yield _map_finding(finding, text.normalized, raw)


def scan_until_masked(text: SearchableText, detectors: Sequence[Detector]) -> list[Finding]:
    """Return all findings, with those that appear only once their neighbours are masked."""
    findings: list[Finding] = []
    for _ in range(_MAX_SCAN_COUNT):
        if not (new_findings := merge_findings(scan_text(text, detectors))):
            break
        findings += new_findings
        parts, previous_end = [], 0
        for start, end, _ in new_findings:
            parts += [text.raw[previous_end:start], "*" * (end - start)]
            previous_end = end
        text = SearchableText("".join(parts) + text.raw[previous_end:])
    return merge_findings(findings)


def merge_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Sort the findings, and join those that overlap under the kind of the first."""
    merged: list[Finding] = []
    for finding in sorted(findings):
        if merged and finding.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(finding.end, merged[-1].end))
        else:
            merged.append(finding)
    return merged


def _blank_escapes(text: str) -> str:
    """Overwrite the escapes that end in a letter or digit, which would hide a word boundary."""
    text = text.replace("\\n", " \n").replace("\\r", " \r").replace("\\t", " \t")
    return _UNICODE_ESCAPE.sub(" " * 6, text)


def _has_value_variant(text: str) -> bool:
    """Whether a non-ASCII character may have a plain form that can be part of a value."""
    characters = remove_ascii(text)
    if len(characters) > _MAX_TESTED_CHARS:
        return True
    for punctuation in _SENTENCE_PUNCTUATION:
        characters = characters.replace(punctuation, "")
    return replace_characters(characters) != characters or count_possible_digits(characters) > 0


def _normalize_characters_and_digits(text: str) -> str:
    return _normalize_digits(normalize_characters(text))


def _normalize_digits(text: str) -> str:
    """Replace the digits of other scripts with ASCII digits. The length does not change."""
    if not count_possible_digits(remove_ascii(text)):
        return text
    return _NON_ASCII_DIGIT.sub(lambda digit: str(int(digit[0])), text)


def _has_inner_markup(shape: bytes) -> bool:
    for character, pattern in _INNER_MARKUP.items():
        if character in shape and pattern.search(shape):
            return True
    return False


def _map_finding(finding: Finding, mapped: MappedText, raw: str) -> Finding:
    enforce_work_limit()
    start, end = mapped.map_span(finding.start, finding.end)
    # A decoded character maps to the last character of its escape.
    if escape := _TRAILING_ESCAPE.search(raw, max(0, start - _MAX_ESCAPE_CHARS), start + 1):
        start = escape.start()
    return Finding(start, end, finding.kind)
