"""A tombstone identifies the metadata that an erasure removed, without its value. No I/O."""

import secrets
from collections.abc import Collection
from datetime import datetime
from hashlib import blake2b
from typing import NamedTuple, Self

from scoregate_processor.storage.records import convert_to_microseconds, hash_id
from scoregate_processor.storage.terms import Term, encode_term, expand_term
from scoregate_schemas.codec import encode_json, get_utc_now


class Tombstone(NamedTuple):
    """Each condition maps the salted hashes of its alternative terms to their index codes."""

    salt: str
    cutoff_us: int  # events from this time on are not erased
    conditions: list[dict[str, str]]

    @classmethod
    def from_terms(cls, terms: Collection[Term], before: datetime | None) -> Self:
        salt = secrets.token_hex(16)
        conditions = [
            {_hash_term(option, salt): encode_term(option) for option in expand_term(term)}
            for term in sorted(terms)
        ]
        cutoff = min(filter(None, (before, get_utc_now())))
        return cls(salt, convert_to_microseconds(cutoff), conditions)

    @property
    def lookup_codes(self) -> set[str]:
        """A matching record has a term with one of these codes."""
        return set(self.conditions[0].values())

    def is_matched_by(self, terms: Collection[Term]) -> bool:
        hashes = {_hash_term(term, self.salt) for term in terms}
        return not any(map(hashes.isdisjoint, self.conditions))


def hash_decision_key(decision_key: str) -> int:
    """The prefix separates it from the hash of an equal event id."""
    return hash_id(f"decision\0{decision_key}")


def _hash_term(term: Term, salt: str) -> str:
    return blake2b(encode_json(term), salt=bytes.fromhex(salt), digest_size=16).hexdigest()
