"""Finds the citations in an answer, and tells whether each refers to a context document."""

import re
from collections.abc import Set
from dataclasses import dataclass, field

from scoregate_scorer.assertions.support.limits import LoopGuard, WorkBudget
from scoregate_scorer.assertions.support.phrase_search import find_whole_word

_MAX_COMPARED_CHARS = 10**9
_UNITS_PER_LABEL = 500  # comparing a cited name with one label costs this many characters
_MIN_BARE_LABEL_CHARS = 3  # a shorter label occurs by chance, so it counts only in brackets

_NUMBERED_NAME = r"(?:[#^]|(?:doc(?:ument)?|source|passage|ref|[sd])[ _:#-]{0,2})?\d{1,3}"
_FILE_NAME = r"[\w./-]{1,200}\.(?:md|pdf|txt|html?|docx?)"
_NAME_SEPARATOR = "[,;，、]"
# Code is matched too, so that the scan passes over the brackets in it.
_CITATION = re.compile(
    rf"""(?imx) (?=[`~<_=(\[【［dps])  # each alternative's first character, to fail quickly
    (?: (?P<fence>```|~~~) (?s:.*?) (?:(?P=fence)|\Z) | `[^`\n]++` | <code> [^<]*+
    | (?<=[a-z0-9_\]]) (?:\[\d{{1,3}}\]){{1,4}}+ (?= \ ?[-+*/]?= | \.(?-i:[a-z_]) )
    | _[a-z0-9]{{1,40}}+ (?:\[\d{{1,3}}\])++
    | =\ ?\[(?=\d) | \[0(?=[,-])  # an assignment of a list, or an interval
    | [\[【［] \ ?
      (?P<numbers> {_NUMBERED_NAME} (?:\ ?(?:{_NAME_SEPARATOR}|[-–])\ ?{_NUMBERED_NAME}){{0,20}} )
      (?: †[^\]】\n]{{0,200}}+ | \ )? [\]】］]
    | \b (?:document|source|passage)\ \#? (?P<number>\d{{1,3}}) \b
    | [\[【(] (?:sources?|doc(?:ument)?|ref) [:：]\ ? (?P<names>[^\[\]【】()\n]{{1,200}}+) [\]】)]
    | [\[【] (?P<file>{_FILE_NAME}) [\]】]
    | \b sources? [*_]{{0,2}} : [*_\ ]{{0,3}} (?P<source_file>{_FILE_NAME}) \b )
    """
)
# In an answer that puts a space before its citations, `use items[7] here` has none.
_SPACED_CITATION = re.compile(r" \[\d{1,3}\]")
_SUBSCRIPT = re.compile(r"(?:(?<=[a-z])|(?<=[a-z]\[\d\]))(?:\[\d{1,3}\]){1,4}+ [a-z]")


@dataclass(slots=True)
class Citations:
    true_count: int = 0
    false_spans: list[list[int]] = field(default_factory=list)


def find_citations(raw: str, document_count: int, labels: Set[str]) -> Citations:
    """`labels` holds the case-folded names of the documents."""
    budget, guard = WorkBudget(_MAX_COMPARED_CHARS, "citations"), LoopGuard()
    budget.spend_units(len(raw) * len(labels))
    text, citations = raw.casefold(), Citations()
    for label in labels:
        guard.enforce_limits()
        citations.true_count += _has_label(text, label)
    has_spaced_citation = _SPACED_CITATION.search(raw) is not None
    for match in _CITATION.finditer(raw):
        guard.enforce_limits()
        if has_spaced_citation and _SUBSCRIPT.match(raw, match.start()):
            continue
        for name in _list_cited_names(match, labels):
            budget.spend_units(len(labels) * _UNITS_PER_LABEL if name[:1].isalpha() else 0)
            if name.isdecimal():
                is_true = 1 <= int(name) <= document_count or str(int(name)) in labels
            elif not labels or _is_counted_or_locator(name, labels):
                continue
            else:
                is_true = any(name in label for label in labels)  # a file without its directory
            if is_true:
                citations.true_count += 1
            else:
                citations.false_spans.append([*match.span()])
    return citations


def _list_cited_names(match: re.Match[str], labels: Set[str]) -> list[str]:
    """Return case-folded names. `doc2` becomes `2`, unless a document has that label."""
    if not match.lastgroup or match.lastgroup == "fence":
        return []
    cited = match[match.lastgroup].casefold()
    if match.lastgroup == "numbers":
        names = re.findall(_NUMBERED_NAME, cited)
        return [name if name in labels else re.sub(r"\D", "", name) for name in names]
    return [name.strip(" `*\"'") for name in re.split(_NAME_SEPARATOR, cited)]


def _has_label(text: str, label: str) -> bool:
    if len(label) >= _MIN_BARE_LABEL_CHARS:
        return find_whole_word(text, label) >= 0
    return not label.isdecimal() and f"[{label}]" in text  # `_CITATION` finds the numbers


def _is_counted_or_locator(name: str, labels: Set[str]) -> bool:
    """Return whether `name` has a label, which is counted already, or is such as `p. 4`."""
    is_locator = re.match(r"(?:pp?\.|pages?|section|chapter|doc(?:ument)?|§) ?\d|$", name)
    return bool(is_locator) or any(_has_label(name, label) for label in labels)
