# cython: infer_types=True, initializedcheck=False, wraparound=False
"""Finds the clauses and phrases of sentences, and which of their words are negated."""

from typing import Any

import cython

from scoregate_scorer.kernel import flags as word_flags

_FUNCTION = cython.declare(cython.int, word_flags.FUNCTION)
_NEGATION = cython.declare(cython.int, word_flags.NEGATION)
_EXCLUSION = cython.declare(cython.int, word_flags.EXCLUSION)
_NEGATIVE_VERB = cython.declare(cython.int, word_flags.NEGATIVE_VERB)
_COORDINATOR = cython.declare(cython.int, word_flags.COORDINATOR)
_DISJUNCTION = cython.declare(cython.int, word_flags.DISJUNCTION)
_REASSURANCE = cython.declare(cython.int, word_flags.REASSURANCE)
_CONTRAST = cython.declare(cython.int, word_flags.CONTRAST)
_SUBORDINATOR = cython.declare(cython.int, word_flags.SUBORDINATOR)
_CAPITALISED = cython.declare(cython.int, word_flags.CAPITALISED)
_PHRASE_START = cython.declare(cython.int, word_flags.PHRASE_START)
_CLAUSE_START = cython.declare(cython.int, word_flags.CLAUSE_START)
_NEGATED = cython.declare(cython.int, word_flags.NEGATED)
_EXEMPTION = cython.declare(cython.int, word_flags.EXEMPTION)
_EXEMPTED = cython.declare(cython.int, word_flags.EXEMPTED)
_BOUNDARY = cython.declare(cython.int, word_flags.CLAUSE_START | word_flags.PHRASE_START)

_MAX_CLAUSE_WORDS = cython.declare(cython.int, 80)  # bounds the work for text without punctuation
_MAX_LIST_ITEM_WORDS = cython.declare(cython.int, 3)
_NO_TERMS: set[str] = set()  # shared, because even an empty set takes 216 bytes


@cython.final
@cython.no_gc
@cython.cclass
class Terms:
    """The distinct terms of a run of tokens, and the union of their flags. Never modify a set."""

    all = cython.declare(set, visibility="readonly")
    affirmed = cython.declare(set, visibility="readonly")
    negated = cython.declare(set, visibility="readonly")
    names = cython.declare(set, visibility="readonly")
    flags = cython.declare(cython.int, visibility="readonly")
    with_heads = cython.declare(set, visibility="public")  # see `Outline.get_terms`


@cython.final
@cython.cclass
class ClauseMarker:
    """Sets the positional flags of `tokens`, one sentence at a time."""

    text: str
    terms: list[str]
    flags: cython.sint[::1]
    starts: cython.sint[::1]
    ends: cython.sint[::1]

    def __init__(self, tokens: Any) -> None:
        self.text, self.terms, self.flags = tokens.text, tokens.terms, tokens.flags
        self.starts, self.ends = tokens.starts, tokens.ends

    def mark_sentence(self, first: cython.int, last: cython.int, is_negated: cython.bint) -> int:
        """Return the index of the token after the first colon, or `first` if there is none.

        `is_negated` says that the sentence is an item under a negated lead-in.
        """
        self.flags[first] |= _BOUNDARY
        label_end = clause_start = first
        index: cython.int
        for index in range(first + 1, last):
            boundary = self.classify_gap(index, last)
            if boundary == ord(":") and label_end == first:
                label_end = index
            elif boundary == ord(";") or index - clause_start >= _MAX_CLAUSE_WORDS:
                self.flags[index] |= _BOUNDARY
                clause_start = index
            elif boundary == ord(","):
                self.flags[index] |= _PHRASE_START
        if label_end > first and last - label_end > _MAX_LIST_ITEM_WORDS:
            self.flags[label_end] |= _PHRASE_START  # "Parking: not included" stays one phrase
        self.mark_negations(first, last, is_negated)
        return label_end

    def combine_flags(self, first: cython.int, last: cython.int) -> int:
        combined: cython.int = 0
        for index in range(first, last):
            combined |= self.flags[index]
        return combined

    def collect_terms(self, first: cython.int, last: cython.int) -> Terms:
        terms: Terms = Terms.__new__(Terms)
        terms.affirmed, terms.negated, terms.names, terms.flags = set(), _NO_TERMS, _NO_TERMS, 0
        for index in range(first, last):
            flags: cython.int = self.flags[index]
            terms.flags |= flags
            if (term := self.terms[index]) and not flags & _NEGATION:
                if flags & (_NEGATED | _EXEMPTED):
                    terms.negated = _add_term(terms.negated, term)
                if flags & _EXEMPTED or not flags & _NEGATED:
                    terms.affirmed.add(term)
                if flags & _CAPITALISED and index > first and not self.follows_colon(index):
                    terms.names = _add_term(terms.names, term)
        terms.all = terms.affirmed | terms.negated if terms.negated else terms.affirmed
        return terms

    def find_flagged(self, first: cython.int, last: cython.int, mask: cython.int) -> list[int]:
        """Return the indices of the tokens that have any flag of `mask`."""
        return [index for index in range(first, last) if self.flags[index] & mask]

    def find_bounds(self, index: cython.int, last: cython.int, mask: cython.int) -> tuple[int, int]:
        """Return the token range of the phrase or clause around `index`, which ends by `last`."""
        start, end = index, index + 1
        while not self.flags[start] & mask:
            start -= 1
        while end < last and not self.flags[end] & mask:
            end += 1
        return start, end

    @cython.cfunc
    def follows_colon(self, index: cython.int) -> cython.bint:
        return ":" in self.text[self.ends[index - 1] : self.starts[index]]

    @cython.cfunc
    def classify_gap(self, index: cython.int, last: cython.int) -> cython.uint:
        """Return ";" if a clause starts at this token, "," for a phrase, ":" after a label."""
        flags: cython.int = self.flags[index]
        start, end = self.ends[index - 1], self.starts[index]
        has_comma: cython.bint = False
        character: cython.Py_UCS4
        for offset in range(start, end):
            character = self.text[offset]
            if character == " ":
                continue
            if character in ";；—，" or (character in "–-" and start < offset < end - 1):
                return ord(";")
            if character == "：" or (character == ":" and offset < end - 1):
                return ord(":")
            has_comma |= character in ",()、（）"
        is_joined = flags & (_COORDINATOR | _SUBORDINATOR)
        if flags & _CONTRAST or (has_comma and is_joined and last - index > _MAX_LIST_ITEM_WORDS):
            return ord(";")
        return ord(",") if has_comma or is_joined else 0

    @cython.cfunc
    def mark_negations(self, first: cython.int, last: cython.int, is_negated: cython.bint) -> None:
        """A negation covers its phrase, and the items of a list that continues or precedes it."""
        start: cython.int = first
        subject_start: cython.int = first  # of the bare nouns that precede this phrase
        continues_negation: cython.bint = False
        while start < last:
            end: cython.int = start + 1
            combined: cython.int = 0
            while end < last and not self.flags[end] & _PHRASE_START:
                combined |= self.flags[end]
                end += 1
            is_short = end - start <= _MAX_LIST_ITEM_WORDS
            is_noun = is_short and not combined & _FUNCTION
            combined |= self.flags[start]
            is_item = is_short and not combined & (_CLAUSE_START | _SUBORDINATOR)
            is_reassurance = is_short and combined & _REASSURANCE != 0
            is_denied = (combined & _NEGATION != 0) != (combined & _NEGATIVE_VERB != 0)
            is_denied = is_denied and not is_reassurance
            is_continued = continues_negation and (is_item or self.flags[start] & _DISJUNCTION)
            is_covered: cython.bint = is_denied or is_continued or is_negated
            # The "No" of "No, it is late" denies the question.
            continues_negation = is_continued or (is_covered and end - start > 1)
            if combined & _CLAUSE_START:
                subject_start = start
            if is_denied and self.continues_subject(start, end):
                for index in range(subject_start, start):
                    self.flags[index] |= _NEGATED
            self.mark_phrase(start, end, is_covered, is_reassurance, combined & _EXEMPTION != 0)
            if not is_noun:
                subject_start = end
            start = end

    @cython.cfunc
    def mark_phrase(
        self,
        start: cython.int,
        end: cython.int,
        is_negated: cython.bint,
        is_reassurance: cython.bint,
        has_exemption: cython.bint,
    ) -> None:
        for index in range(start, end):
            if self.flags[index] & _EXCLUSION:
                is_negated = not is_negated
            if is_negated:
                self.flags[index] |= _NEGATED
            if is_reassurance or (has_exemption and not self.flags[index] & _EXEMPTION):
                self.flags[index] |= _EXEMPTED

    @cython.cfunc
    def continues_subject(self, start: cython.int, end: cython.int) -> cython.bint:
        """Whether this is like "and soil are banned", and not like "and do not run"."""
        if self.flags[start] & _COORDINATOR:
            for index in range(start + 1, end):
                if self.flags[index] & (_NEGATION | _NEGATIVE_VERB):
                    break
                if self.terms[index]:
                    return True
        return False


@cython.cfunc
def _add_term(terms: set[str], term: str) -> set[str]:
    if terms is _NO_TERMS:
        return {term}
    terms.add(term)
    return terms
