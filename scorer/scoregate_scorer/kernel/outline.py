# cython: infer_types=True, initializedcheck=False, binding=False
"""Cuts a text into passages, and links each to the headings and list items above it."""

import re
from typing import Any

import cython

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.clauses import ClauseMarker
from scoregate_scorer.kernel.sentences import GERMAN_MONTHS, find_sentence_spans
from scoregate_scorer.work_limit import WorkLimitError, enforce_work_limit

SECTION_BREAK = "\n\f\n"  # no heading applies beyond it

# A line, with the lines that only continue its sentence.
_LINE = re.compile(
    r"(?P<indent>[ \t>]*+)(?P<marker>#{1,6} |[-*•+–·・]\s|\d\d?[.)] "
    rf"(?!{'|'.join(map(re.escape, GERMAN_MONTHS))}))?"
    r"(?P<content>[^\n]++(?:(?<![.:!?])\n(?=[a-z])(?![\w ]{1,30}:)[^\n]++)*+)"
)
_MAX_PASSAGES = 300_000  # bounds the memory of an outline
_MAX_CACHED_PASSAGES = cython.declare(cython.int, 512)  # their terms take about 1 KB each
_MAX_TITLE_WORDS = cython.declare(cython.int, 8)
_MAX_HEAD_WORDS = cython.declare(cython.int, 24)
_MAX_ANCESTORS = 3
_MAX_SENTENCE_WORDS = cython.declare(cython.int, 160)
_PASSAGES_PER_LIMIT_CHECK = cython.declare(cython.int, 256)
# Lower ranks enclose higher ones. A list item's rank grows with its indentation.
_TITLE_RANK, _LEAD_IN_RANK, _ITEM_RANK, _SENTENCE_RANK = 7, 8, 10, 1000
# How strongly the words around a value say what it is about.
_PREVIOUS_SENTENCE, _ANCESTOR, _SENTENCE, _CLAUSE, _LABEL, _PHRASE = 0.25, 0.6, 0.4, 0.65, 0.9, 1.0


@cython.final
@cython.no_gc
@cython.cclass
class Passage:
    """A sentence, list item, table cell or JSON field. `first` and `last` are token indices."""

    index = cython.declare(cython.int, visibility="readonly")
    start = cython.declare(cython.int, visibility="readonly")
    end = cython.declare(cython.int, visibility="readonly")
    first = cython.declare(cython.int, visibility="readonly")
    last = cython.declare(cython.int, visibility="readonly")
    label_end = cython.declare(cython.int, visibility="readonly")  # after "Label:", or `first`
    ancestors = cython.declare(tuple, visibility="readonly")  # the nearest first
    scope_end = cython.declare(cython.int, visibility="readonly")  # the last passage under it
    is_heading = cython.declare(cython.bint, visibility="readonly")
    continues_line = cython.declare(cython.bint, visibility="readonly")


@cython.cclass
class Outline:
    tokens = cython.declare(object, visibility="readonly")
    marker = cython.declare(object, visibility="readonly")
    passages = cython.declare(list, visibility="readonly")
    terms: list[str]
    starts: cython.sint[::1]
    terms_by_passage: dict[Passage, Any]

    def __init__(self, tokens: Any) -> None:
        self.tokens, self.terms, self.starts = tokens, tokens.terms, tokens.starts
        self.marker, self.passages, self.terms_by_passage = ClauseMarker(tokens), [], {}
        heads: list[tuple[int, Passage]] = []  # with their ranks
        is_after_lead_in = False
        for line in _LINE.finditer(tokens.text):
            indent, marker, content = line.groups()
            rank = 0 if content == "\f" else _rank_line(indent, marker, content)
            if is_after_lead_in and rank == _TITLE_RANK:
                rank = _SENTENCE_RANK
            # Plain text ends a list, but stays under the lead-in just before it.
            closed_rank = rank if marker else min(rank, _LEAD_IN_RANK + is_after_lead_in)
            while heads and heads[-1][0] >= closed_rank:
                heads.pop()
            line_start = len(self.passages)
            self.add_sentences(line.start("content"), content, heads[-1][1] if heads else None)
            if len(self.passages) > line_start:
                is_after_lead_in = rank == _LEAD_IN_RANK
                if rank < _SENTENCE_RANK:
                    head: Passage = self.passages[line_start if rank >= _ITEM_RANK else -1]
                    head.is_heading = rank < _ITEM_RANK or content.endswith(":")
                    heads.append((rank, head))
        for head in self.passages:  # a short line with nothing under it is only a short answer
            head.is_heading &= head.scope_end > head.index

    def get_terms(self, passage: Passage) -> Any:
        """Return the passage's `Terms`, with those of its ancestors in `with_heads`."""
        if (terms := self.terms_by_passage.get(passage)) is None:
            terms = self.marker.collect_terms(passage.first, passage.last)
            head_weights: dict[str, float] = {}
            self.weigh_ancestors(head_weights, passage, _ANCESTOR)
            terms.with_heads = terms.all.union(head_weights) if head_weights else terms.all
            if len(self.terms_by_passage) == _MAX_CACHED_PASSAGES:
                self.terms_by_passage.clear()
            self.terms_by_passage[passage] = terms
        return terms

    def weigh_neighbours(self, passage: Passage, index: cython.int) -> dict[str, float]:
        """Weigh the terms around the token at `index` by how closely they belong to it."""
        weights: dict[str, float] = {}
        self.weigh_previous_sentence(weights, passage, _PREVIOUS_SENTENCE)
        self.weigh_range(weights, passage.first, passage.last, _SENTENCE)
        self.weigh_ancestors(weights, passage, _ANCESTOR)
        first, last = self.marker.find_bounds(index, passage.last, flags.CLAUSE_START)
        self.weigh_range(weights, first, last, _CLAUSE)
        self.weigh_range(weights, passage.first, passage.label_end, _LABEL)
        first, last = self.marker.find_bounds(index, passage.last, flags.PHRASE_START)
        self.weigh_range(weights, first, last, _PHRASE)
        return weights

    def add_neighbours(self, weights: dict[str, float], passage: Passage, weight: object) -> None:
        """Give one `weight` to all the terms that `weigh_neighbours` returns."""
        self.weigh_previous_sentence(weights, passage, weight)
        self.weigh_range(weights, passage.first, passage.last, weight)
        self.weigh_ancestors(weights, passage, weight)

    @cython.cfunc
    def weigh_previous_sentence(
        self, weights: dict[str, float], passage: Passage, weight: object
    ) -> None:
        if passage.continues_line:
            previous: Passage = self.passages[passage.index - 1]
            self.weigh_range(weights, previous.first, previous.last, weight)

    @cython.cfunc
    def weigh_ancestors(self, weights: dict[str, float], passage: Passage, weight: object) -> None:
        head: Passage
        for head in passage.ancestors:
            last = min(head.last, head.first + _MAX_HEAD_WORDS)
            self.weigh_range(weights, head.first, last, weight)

    @cython.cfunc
    def weigh_range(
        self, weights: dict[str, float], first: cython.int, last: cython.int, weight: object
    ) -> None:
        for index in range(first, last):
            if term := self.terms[index]:
                weights[term] = weight  # type: ignore[assignment]

    @cython.cfunc
    def add_sentences(self, offset: cython.int, line: str, parent: Passage | None) -> None:
        continues_line: cython.bint = False
        start: cython.int
        end: cython.int
        for start, end in find_sentence_spans(line):
            first, sentence_last = self.find_token(offset + start), self.find_token(offset + end)
            while first < sentence_last:
                last = min(sentence_last, first + _MAX_SENTENCE_WORDS)
                passage = self.add_passage(first, last, parent)
                passage.start = offset + start
                passage.end = offset + end if last == sentence_last else self.starts[last]
                passage.continues_line = continues_line
                is_title = last - first <= _MAX_TITLE_WORDS or passage.label_end > first
                if is_title and not continues_line:
                    parent = passage
                first, start, continues_line = last, passage.end - offset, True

    @cython.cfunc
    def add_passage(self, first: cython.int, last: cython.int, parent: Passage | None) -> Passage:
        passage: Passage = Passage.__new__(Passage)
        passage.index = passage.scope_end = len(self.passages)
        if passage.index % _PASSAGES_PER_LIMIT_CHECK == 0:
            enforce_work_limit()
            if passage.index >= _MAX_PASSAGES:
                raise WorkLimitError(
                    f"the quality metrics read at most {_MAX_PASSAGES:,} sentences"
                )
        passage.first, passage.last, passage.is_heading, passage.ancestors = first, last, False, ()
        is_negated = False
        if parent is not None:
            passage.ancestors = (parent, *parent.ancestors[: _MAX_ANCESTORS - 1])
            # The items under "Not included:" are negated.
            is_negated = parent.is_heading and self.tokens.flags[parent.last - 1] & flags.NEGATED
        ancestor: Passage
        for ancestor in passage.ancestors:
            ancestor.scope_end = passage.index
        label_end: cython.int = self.marker.mark_sentence(first, last, is_negated)
        passage.label_end = label_end if label_end - first <= _MAX_TITLE_WORDS else first
        self.passages.append(passage)
        return passage

    @cython.cfunc
    def find_token(self, offset: cython.int) -> cython.int:
        """Return the index of the first token that starts at or after `offset`."""
        low: cython.int = 0
        high: cython.int = len(self.starts)
        while low < high:
            middle = (low + high) >> 1
            if self.starts[middle] < offset:
                low = middle + 1
            else:
                high = middle
        return low


@cython.cfunc
def _rank_line(indent: str, marker: str | None, content: str) -> int:
    if marker:
        return len(marker) if marker[0] == "#" else _ITEM_RANK + len(indent)
    ending = content.rstrip("*_ \r")[-1:]
    if ending in (":", "："):
        return _LEAD_IN_RANK
    is_short = len(content) < 80 and content.count(" ") < _MAX_TITLE_WORDS
    is_title = ending == "?" or (is_short and ending not in ".!。" and ":" not in content)
    return _TITLE_RANK if is_title and len(content) < 160 else _SENTENCE_RANK
