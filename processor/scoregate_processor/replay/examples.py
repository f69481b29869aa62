"""Selects the examples that a replay shows."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest

MAX_EXAMPLES = 12


def select_round_robin[T](groups: Iterable[Sequence[T]]) -> list[T]:
    """Take one item from each group in turn, up to `MAX_EXAMPLES`."""
    items = chain.from_iterable(zip_longest(*groups))
    return list(islice((item for item in items if item is not None), MAX_EXAMPLES))
