"""How rare a language's terms are, and how similar in meaning. `scorer/fitting` builds it."""

from pathlib import Path
from typing import Self

from scoregate_scorer.kernel.term_tables import TermTable
from scoregate_scorer.kernel.vectors import VECTOR_BYTES, VectorTable

# Integers, so that a sum over a set does not depend on the set's order.
type TermWeights = dict[str, int]


class Lexicon:
    """`rarities` has one byte for each of `terms`, and `vectors` has one bit for each dimension."""

    def __init__(self, terms: list[str], rarities: bytes, vectors: bytes) -> None:
        if len(vectors) != VECTOR_BYTES * len(terms):
            raise ValueError(f"expected {len(terms)} vectors, got {len(vectors)} bytes")
        self._header = b"%b\n%b" % (" ".join(terms).encode(), rarities)
        self.rarity = TermTable(terms, rarities)
        rows = TermTable(terms, range(len(terms)))
        self.vectors = VectorTable(self.rarity, rows, vectors)

    @classmethod
    def read(cls, path: Path) -> Self:
        header, _, body = path.read_bytes().partition(b"\n")
        terms = header.decode().split()
        return cls(terms, body[: len(terms)], body[len(terms) :])

    def write(self, path: Path) -> None:
        path.write_bytes(self._header + bytes(self.vectors.bits))
