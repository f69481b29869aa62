"""Stems and n-grams of words."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from Stemmer import Stemmer

from scoregate_scorer.work_limit import enforce_work_limit

_MAX_CACHED_WORDS = 43_000  # just below a size at which a dict doubles its table
_MAX_WORD_CHARS = 40
_thread_stemmers = threading.local()  # a stemmer may not be shared between threads


class WordCache[T](dict[str, T]):
    """Caches a function of one word in bounded memory. A hit costs one dict lookup."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, word: str) -> T:
        enforce_work_limit()
        value = self._compute(word)
        if len(self) >= _MAX_CACHED_WORDS:
            self.clear()
        if len(word) <= _MAX_WORD_CHARS:
            self[word] = value
        return value


def compute_stem(word: str, algorithm: str = "english") -> str:
    """Return the Snowball stem of a case-folded word. Words in other scripts are unchanged."""
    if len(word) > _MAX_WORD_CHARS:
        return word
    stemmers = _thread_stemmers.__dict__
    if algorithm not in stemmers:
        stemmers[algorithm] = Stemmer(algorithm, 0)
    return str(stemmers[algorithm].stemWord(word))


get_stem = WordCache(compute_stem).__getitem__


def iterate_ngrams(tokens: Sequence[str], n: int) -> Iterator[tuple[str, ...]]:
    """Yield each sequence of `n` tokens, in order."""
    return zip(tokens, *[tokens[i:] for i in range(1, n)])  # noqa: B905 (the keyword is slow)


def count_ngrams(tokens: Sequence[str], n: int) -> Counter[tuple[str, ...]]:
    return Counter(iterate_ngrams(tokens, n))
