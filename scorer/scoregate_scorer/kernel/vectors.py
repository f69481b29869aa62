# cython: infer_types=True, initializedcheck=False, wraparound=False, binding=False
"""Compares the meanings of terms, by word vectors that have one bit for each dimension."""

from array import array
from collections.abc import Iterable
from typing import Any

import cython

VECTOR_BYTES = 32
RARE_WEIGHT = 100  # the weight of a term that a table does not list

_WORD_COUNT = cython.declare(cython.int, VECTOR_BYTES // 8)
_RARE_WEIGHT = cython.declare(cython.int, RARE_WEIGHT)
# Numbers of differing bits. The best match among unrelated terms is well below half of them.
_SYNONYM_BITS = cython.declare(cython.int, 64)
_UNRELATED_BITS = cython.declare(cython.int, 102)
_PAIR_MASK = cython.declare(cython.ulonglong, 0x5555555555555555)
_NIBBLE_MASK = cython.declare(cython.ulonglong, 0x3333333333333333)
_LOW_MASK = cython.declare(cython.ulonglong, 0xFFFFFFFF)
_BYTE_MASK = cython.declare(cython.ulonglong, 0x0F0F0F0F0F0F0F0F)


@cython.final
@cython.cclass
class VectorTable:
    rarity: Any
    rows: Any
    bits = cython.declare(cython.ulonglong[::1], visibility="readonly")

    def __init__(self, rarity: Any, rows: Any, vectors: bytes) -> None:
        """`rarity` and `rows` are `TermTable`s. A row is the index of a term's vector."""
        self.rarity, self.rows, self.bits = rarity, rows, array("Q", vectors)

    def measure_distances(self, terms: Iterable[str], others: set[str]) -> dict[str, float]:
        """Return each term's rarity, reduced to 0 if one of `others` means about the same."""
        rows: list[int] | None = None  # many terms have no vector, and then need none of these
        distances: dict[str, float] = {}
        for term in terms:
            min_bits: cython.int = _UNRELATED_BITS
            own_row: cython.int = self.rows.get(term, -1)
            if own_row >= 0:
                if rows is None:
                    rows = self.rows.list_values(others)
                for other_row in rows:
                    min_bits = min(min_bits, self.count_differing_bits(own_row, other_row))
            weight: cython.int = self.rarity.get(term, _RARE_WEIGHT)
            weight *= max(0, min_bits - _SYNONYM_BITS)
            distances[term] = weight / (_RARE_WEIGHT * (_UNRELATED_BITS - _SYNONYM_BITS))
        return distances

    @cython.cfunc
    @cython.inline
    def count_differing_bits(self, row: cython.int, other_row: cython.int) -> cython.int:
        counts: cython.ulonglong = 0  # one in each byte
        for index in range(_WORD_COUNT):
            word: cython.ulonglong = self.bits[row * _WORD_COUNT + index]
            word ^= self.bits[other_row * _WORD_COUNT + index]
            word -= word >> 1 & _PAIR_MASK
            word = (word & _NIBBLE_MASK) + (word >> 2 & _NIBBLE_MASK)
            counts += word + (word >> 4) & _BYTE_MASK
        counts = (counts >> 32) + (counts & _LOW_MASK)
        counts += counts >> 16
        return (counts & 255) + (counts >> 8 & 255)
