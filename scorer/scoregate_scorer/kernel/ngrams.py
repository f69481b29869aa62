# cython: infer_types=True, initializedcheck=False, wraparound=False, cdivision=True
"""Counts the n-grams that a hypothesis shares with its references, as BLEU needs them."""

from array import array
from collections.abc import Sequence
from random import getrandbits
from typing import Any

import cython

from scoregate_scorer.work_limit import enforce_work_limit

MAX_ORDER = 4
_MAX_ORDER = cython.declare(cython.int, MAX_ORDER)
_WORDS_PER_LIMIT_CHECK = cython.declare(cython.int, 65536)
_HASH_MASK = cython.declare(cython.longlong, (1 << 30) - 1)
# Random odd numbers, so that no text can be written to fill one run of slots.
_FACTORS = cython.declare(cython.longlong[::1], array("q", [getrandbits(30) | 1 for _ in range(4)]))


def count_ngram_matches(hypothesis: Any, references: Sequence[Any]) -> list[int]:
    """Return a count for each order. An n-gram counts at most as often as one reference has it.

    Each text is an array of the 64-bit hashes of its words.
    """
    trie: _NgramTrie = _NgramTrie(hypothesis)
    for reference in references:
        trie.match_reference(reference)
    return [trie.match_counts[index] for index in range(_MAX_ORDER)]


@cython.final
@cython.cclass
class _NgramTrie:
    """The n-grams of a hypothesis. A hash table finds a node by its parent and its word."""

    match_counts: cython.sint[::1]
    slots: cython.sint[::1]  # each holds a node; 0 is the root, and marks a free slot
    slot_mask: cython.longlong
    reference_id: cython.int
    # By node.
    words: cython.longlong[::1]
    parents: cython.sint[::1]
    hypothesis_counts: cython.sint[::1]
    matched_counts: cython.sint[::1]  # the most that any reference has matched so far
    reference_counts: cython.sint[::1]
    reference_ids: cython.sint[::1]  # the reference to which `reference_counts` belongs

    def __init__(self, hypothesis: cython.longlong[::1]) -> None:
        slot_count = 1 << (6 * len(hypothesis)).bit_length()
        self.slots, self.slot_mask = array("i", [0]) * slot_count, slot_count - 1
        max_node_count = _MAX_ORDER * len(hypothesis) + 1
        self.words = array("q", [0]) * max_node_count
        zeros = array("i", [0]) * max_node_count
        self.parents, self.hypothesis_counts, self.matched_counts = zeros[:], zeros[:], zeros[:]
        self.reference_counts, self.reference_ids = zeros[:], zeros
        self.match_counts, self.reference_id = array("i", [0]) * _MAX_ORDER, 0
        last_node: cython.int = 0
        start: cython.Py_ssize_t
        for start in range(len(hypothesis)):
            _check_work_limit(start)
            node: cython.int = 0
            for index in range(start, min(start + _MAX_ORDER, len(hypothesis))):
                slot = self.find_slot(node, hypothesis[index])
                if not self.slots[slot]:
                    last_node += 1
                    self.slots[slot] = last_node
                    self.words[last_node], self.parents[last_node] = hypothesis[index], node
                node = self.slots[slot]
                self.hypothesis_counts[node] += 1

    @cython.cfunc
    def match_reference(self, reference: cython.longlong[::1]) -> None:
        self.reference_id += 1
        start: cython.Py_ssize_t
        for start in range(len(reference)):
            _check_work_limit(start)
            node: cython.int = 0
            for index in range(start, min(start + _MAX_ORDER, len(reference))):
                node = self.slots[self.find_slot(node, reference[index])]
                if not node:
                    break
                if self.count_occurrence(node):
                    self.match_counts[index - start] += 1

    @cython.cfunc
    def count_occurrence(self, node: cython.int) -> cython.bint:
        """Return whether this occurrence in the current reference is one more match."""
        if self.reference_ids[node] != self.reference_id:
            self.reference_ids[node], self.reference_counts[node] = self.reference_id, 0
        self.reference_counts[node] += 1
        if self.matched_counts[node] < self.reference_counts[node] <= self.hypothesis_counts[node]:
            self.matched_counts[node] += 1
            return True
        return False

    @cython.cfunc
    @cython.inline
    def find_slot(self, parent: cython.longlong, word: cython.longlong) -> cython.longlong:
        """Return the slot of this node, or else the free slot that it would take."""
        mixed = parent * _FACTORS[0] + (word & _HASH_MASK) * _FACTORS[1]
        mixed += (word >> 30 & _HASH_MASK) * _FACTORS[2] + (word >> 60) * _FACTORS[3]
        slot = (mixed ^ mixed >> 24) & self.slot_mask
        node = self.slots[slot]
        while node and (self.words[node] != word or self.parents[node] != parent):
            slot = (slot + 1) & self.slot_mask
            node = self.slots[slot]
        return slot


@cython.cfunc
@cython.inline
def _check_work_limit(word_index: cython.Py_ssize_t) -> None:
    if word_index % _WORDS_PER_LIMIT_CHECK == 0:
        enforce_work_limit()
