# cython: infer_types=True, initializedcheck=False, wraparound=False, binding=False
"""An inverted index from terms to the passages of a context."""

from array import array
from math import sqrt
from typing import Any

import cython

from scoregate_scorer.kernel.flags import EXEMPTED, NEGATED
from scoregate_scorer.work_limit import enforce_work_limit

_NEGATED = cython.declare(cython.int, NEGATED)
_EXEMPTED = cython.declare(cython.int, EXEMPTED)
# These make the cost of a claim independent of the size of the context.
_MAX_POSTINGS = cython.declare(cython.int, 128)
_MAX_CHILDREN = cython.declare(cython.int, 48)
_MAX_BIGRAM_DISTANCE = cython.declare(cython.int, 8)  # in tokens
_HEAD_WEIGHT = cython.declare(cython.double, 0.6)  # of a term in a passage's heading
_DIVISORS = cython.declare(
    cython.double[::1], array("d", [sqrt(1 + count / 8) for count in range(_MAX_POSTINGS + 9)])
)
_TOKENS_PER_LIMIT_CHECK = cython.declare(cython.int, 65536)
_ZERO = array("i", [0])


@cython.final
@cython.no_gc
@cython.cclass
class Match:
    score = cython.declare(cython.double, visibility="readonly")
    passage = cython.declare(object, visibility="readonly")


@cython.final
@cython.cclass
class TermIndex:
    """A posting is one occurrence of a term. One thread may search at a time.

    The postings of a term are contiguous, the last occurrence first, so a scan reads them in order.
    """

    last_positions = cython.declare(dict, visibility="readonly")
    passages: list[Any]
    terms: list[str]
    flags: cython.sint[::1]
    scope_ends: cython.sint[::1]
    # By the last position of a term.
    first_postings: cython.sint[::1]
    posting_counts: cython.sint[::1]
    # By posting.
    positions: cython.sint[::1]
    passage_indices: cython.sint[::1]
    preceding_hashes: cython.sint[::1]
    # Scratch space of `search`.
    scores: cython.double[::1]
    candidates: cython.sint[::1]
    term_scores: cython.double[::1]
    term_matches: cython.sint[::1]
    occurrence_count: cython.int

    def __init__(self, outline: Any) -> None:
        tokens, self.passages = outline.tokens, outline.passages
        self.terms, self.flags, self.last_positions = tokens.terms, tokens.flags, {}
        scope_ends = array("i", [passage.scope_end for passage in self.passages])
        self.scope_ends, self.term_matches = scope_ends, scope_ends[:]
        self.candidates = _allocate_integers(len(self.passages) + 1)
        zeros = array("d", bytes(8 * len(self.passages)))
        self.scores, self.term_scores = zeros, zeros[:]
        term_ids: cython.sint[::1] = _allocate_integers(len(self.terms))
        self.allocate_postings(term_ids)
        self.fill_postings(term_ids)

    @cython.cfunc
    def allocate_postings(self, term_ids: cython.sint[::1]) -> None:
        """Write the last position of each token's term to `term_ids`."""
        self.first_postings = _allocate_integers(len(self.terms))
        self.posting_counts = _allocate_integers(len(self.terms))
        position: cython.int
        for passage in reversed(self.passages):
            first: cython.int = passage.first
            last: cython.int = passage.last
            for position in range(last - 1, first - 1, -1):
                if position % _TOKENS_PER_LIMIT_CHECK == _TOKENS_PER_LIMIT_CHECK - 1:
                    enforce_work_limit()
                if term := self.terms[position]:
                    term_ids[position] = self.last_positions.setdefault(term, position)
                    self.posting_counts[term_ids[position]] += 1
        total_count: cython.int = 0
        for position in range(len(self.terms)):
            total_count += self.posting_counts[position]
            self.first_postings[position] = total_count  # `fill_postings` counts it down
        self.positions = _allocate_integers(total_count)
        self.passage_indices = _allocate_integers(total_count)
        self.preceding_hashes = _allocate_integers(total_count)

    @cython.cfunc
    def fill_postings(self, term_ids: cython.sint[::1]) -> None:
        passage_index: cython.int
        position: cython.int
        for passage_index, passage in enumerate(self.passages):
            last: cython.int = passage.last
            for position in range(passage.first, last):
                if self.terms[position]:
                    self.first_postings[term_ids[position]] -= 1
                    posting = self.first_postings[term_ids[position]]
                    self.positions[posting], self.passage_indices[posting] = position, passage_index
                    self.preceding_hashes[posting] = _hash_term(self.get_preceding_term(position))

    def search(self, weights: dict[str, float], limit: cython.int) -> list[Match]:
        """Return the best passages first. The weights are positive. Frequent terms count less."""
        candidate_count: cython.int = 0
        weight: cython.double
        for term, weight in weights.items():
            match_count = self.match_term(term)
            weight /= _DIVISORS[self.occurrence_count + min(match_count, 8)]
            for position in range(match_count):
                index = self.term_matches[position]
                # A branch on whether the passage is new would often be mispredicted.
                self.candidates[candidate_count] = index
                candidate_count += self.scores[index] == 0
                self.scores[index] += weight * self.term_scores[index]
                self.term_scores[index] = 0
        return self.take_best(candidate_count, limit)

    def count_bigrams(self, terms: list[str]) -> int:
        """Count the adjacent pairs of `terms` that are adjacent in the context too."""
        bigram_count: cython.int = 0
        for index in range(1, len(terms)):
            bigram_count += self.has_bigram(terms[index - 1], terms[index])
        return bigram_count

    def count_only_negated(self, terms: set[str]) -> int:
        """Count the `terms` that the context has, but only under a negation."""
        term_count: cython.int = 0
        for term in terms:
            term_id: cython.int = self.last_positions.get(term, -1)
            if term_id < 0 or self.posting_counts[term_id] > _MAX_POSTINGS:
                continue
            for posting in range(self.first_postings[term_id], self.get_scan_end(term_id)):
                if self.flags[self.positions[posting]] & (_NEGATED | _EXEMPTED) != _NEGATED:
                    break
            else:
                term_count += 1
        return term_count

    @cython.cfunc
    @cython.inline
    def get_scan_end(self, term_id: cython.int) -> cython.int:
        return self.first_postings[term_id] + min(self.posting_counts[term_id], _MAX_POSTINGS)

    @cython.cfunc
    def get_preceding_term(self, position: cython.int) -> str:
        """Return an empty string if none of the tokens just before `position` has a term."""
        index: cython.int
        for index in range(position - 1, max(0, position - _MAX_BIGRAM_DISTANCE) - 1, -1):
            if term := self.terms[index]:
                return term
        return ""

    @cython.cfunc
    def has_bigram(self, left: str, right: str) -> cython.bint:
        term_id: cython.int = self.last_positions.get(right, -1)
        if term_id < 0:
            return False
        left_hash = _hash_term(left)
        for posting in range(self.first_postings[term_id], self.get_scan_end(term_id)):
            if self.preceding_hashes[posting] == left_hash:
                position = self.positions[posting]
                if position and self.get_preceding_term(position) == left:
                    return True
        return False

    @cython.cfunc
    def match_term(self, term: str) -> cython.int:
        """Record the passages that have `term` or are under it, and return their number."""
        match_count: cython.int = 0
        self.occurrence_count = 0
        term_id: cython.int = self.last_positions.get(term, -1)
        if term_id < 0:
            return 0
        for posting in range(self.first_postings[term_id], self.get_scan_end(term_id)):
            if match_count > _MAX_POSTINGS:
                break
            head: cython.int = self.passage_indices[posting]
            self.occurrence_count += 1
            if not self.term_scores[head]:
                self.term_matches[match_count] = head
                match_count += 1
            self.term_scores[head] = 1
            for index in range(head + 1, min(self.scope_ends[head], head + _MAX_CHILDREN) + 1):
                if not self.term_scores[index]:
                    self.term_matches[match_count], self.term_scores[index] = index, _HEAD_WEIGHT
                    match_count += 1
        return match_count

    @cython.cfunc
    def take_best(self, candidate_count: cython.int, limit: cython.int) -> list[Match]:
        """Reset the scores of the candidates. Of two equal candidates, the later one is better."""
        matches: list[Match] = []
        min_score: cython.double = -1
        match: Match
        for position in range(candidate_count):
            index = self.candidates[position]
            score, self.scores[index] = self.scores[index], 0
            if score >= min_score:
                rank = len(matches)
                while rank and cython.cast(Match, matches[rank - 1]).score <= score:
                    rank -= 1
                match = Match.__new__(Match)
                match.score, match.passage = score, self.passages[index]
                matches.insert(rank, match)
                if len(matches) > limit:
                    min_score = cython.cast(Match, matches.pop()).score
        return matches


@cython.cfunc
def _allocate_integers(count: cython.Py_ssize_t) -> Any:
    return _ZERO * count


@cython.cfunc
@cython.inline
def _hash_term(term: str) -> cython.int:
    term_hash: cython.longlong = hash(term)
    return term_hash & 0xFFFFFFF
