# cython: infer_types=True, initializedcheck=False, wraparound=False, binding=False
"""Tables of integers by term, and the sums over them.

A table is keyed by 64-bit hashes and keeps no string. It takes a fifth of the memory of a dict,
and a lookup reads one cache line.
"""

from array import array
from collections.abc import Collection, Iterable

import cython

from scoregate_scorer.kernel.vectors import RARE_WEIGHT

_RARE_WEIGHT = cython.declare(cython.int, RARE_WEIGHT)


@cython.final
@cython.cclass
class TermTable:
    """Each of `names` is one term or word, or two that are joined by a space."""

    slots: cython.longlong[::1]  # each key is followed by its value; 0 is a free slot
    slot_mask: cython.longlong

    def __init__(self, names: Collection[str], values: Iterable[int]) -> None:
        slot_count = 1 << (3 * len(names) // 2).bit_length()
        self.slots, self.slot_mask = array("q", [0]) * (2 * slot_count), slot_count - 1
        name: str
        for name, value in zip(names, values, strict=True):
            space_index: cython.Py_ssize_t = name.find(" ")
            key = _hash_word(name[space_index + 1 :])
            if space_index >= 0:
                key = _hash_pair(_hash_word(name[:space_index]), key)
            index = self.find_slot(key)
            self.slots[index], self.slots[index + 1] = key, value

    def __contains__(self, term: str) -> bool:
        return self.slots[self.find_slot(_hash_word(term))] != 0

    def get(self, term: str, default: cython.longlong) -> int:
        return self.get_value(_hash_word(term), default)

    def list_values(self, terms: Iterable[str]) -> list[int]:
        """Return the values of those `terms` that the table has."""
        values: list[int] = []
        for term in terms:
            index = self.find_slot(_hash_word(term))
            if self.slots[index]:
                values.append(self.slots[index + 1])
        return values

    def sum_sequence(self, start: str, words: list[str], default: cython.longlong) -> int:
        """Add the values of `words`, and of their pairs with the word before, which may be `start`.

        A word that the table lacks counts `default`, and such a pair counts 0.
        """
        total: cython.longlong = 0
        previous_key = _hash_word(start)
        for word in words:
            key = _hash_word(word)
            total += self.get_value(key, default) + self.get_value(_hash_pair(previous_key, key), 0)
            previous_key = key
        return total

    @cython.cfunc
    @cython.inline
    def get_value(self, key: cython.longlong, default: cython.longlong) -> cython.longlong:
        index = self.find_slot(key)
        return self.slots[index + 1] if self.slots[index] else default

    @cython.cfunc
    @cython.inline
    def find_slot(self, key: cython.longlong) -> cython.longlong:
        """Return the index of `key` in `slots`, or else that of a free slot."""
        slot = key >> 1 & self.slot_mask
        while self.slots[2 * slot] and self.slots[2 * slot] != key:
            slot = (slot + 1) & self.slot_mask
        return 2 * slot


def sum_weights(terms: Iterable[str], weights: TermTable) -> float:
    """Return the total weight of `terms`, where a rare term counts 1."""
    total: cython.longlong = 0
    for term in terms:
        total += weights.get_value(_hash_word(term), _RARE_WEIGHT)
    return total / _RARE_WEIGHT


def weigh_terms(terms: list[str], rarity: TermTable) -> dict[str, float]:
    return {term: _weigh_term(term, rarity) for term in terms if term}


def weigh_shared_terms(
    weights: dict[str, float], other_weights: dict[str, float], rarity: TermTable
) -> dict[str, float]:
    """Return the product of both weights and the term's own, for each term that both have."""
    return {
        term: weight * other_weights[term] * _weigh_term(term, rarity)
        for term, weight in weights.items()
        if term in other_weights
    }


@cython.cfunc
def _weigh_term(term: str, rarity: TermTable) -> cython.double:
    """Even a common word can be the name of a plan, so no weight is near 0."""
    return 0.4 + 0.6 * rarity.get_value(_hash_word(term), _RARE_WEIGHT) / _RARE_WEIGHT


@cython.cfunc
@cython.inline
def _hash_word(word: str) -> cython.longlong:
    """Return an odd number that is small enough for `_hash_pair`."""
    word_hash: cython.longlong = hash(word)  # of the bytes, which are equal for "th" and "桴"
    return (word_hash >> 3 ^ len(word)) * 2 + 1


@cython.cfunc
@cython.inline
def _hash_pair(first_key: cython.longlong, second_key: cython.longlong) -> cython.longlong:
    return 2 * first_key + second_key
