"""Finds the passages that an answer copies from its context."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, count

from scoregate_scorer.assertions.support.limits import MAX_CHARS, LoopGuard
from scoregate_scorer.kernel.scripts import split_around_tokens
from scoregate_scorer.text.words import iterate_ngrams

# A long word is split into tokens, so that a copied key or hash is a passage like any other.
MAX_TOKEN_CHARS = 12
_BLOCK = r"(?s).{1,65536}\w{0,65536}"

type Ngram = tuple[str, ...]


class CopyDetector:
    """Scans the context once for the n-grams of all `expected_texts`, such as an event's choices.

    An index of the context's own n-grams would take many times the context's size.
    """

    def __init__(self, documents: Sequence[str], n: int, expected_texts: Sequence[str]) -> None:
        self._documents = documents
        self._n = n
        is_worthwhile = len(expected_texts) > 1 and sum(map(len, expected_texts)) <= MAX_CHARS
        self._expected_texts = list(expected_texts) if is_worthwhile else []
        self._scanned_ngrams: set[Ngram] = set()
        self._copied_ngrams: set[Ngram] = set()

    def find_spans(self, casefolded: str) -> list[tuple[int, int]]:
        """Return the spans of `casefolded` in which every n-gram also occurs in a document."""
        parts = split_around_tokens(casefolded, MAX_TOKEN_CHARS)
        tokens = parts[1::2]
        if not self._scanned_ngrams.issuperset(iterate_ngrams(tokens, self._n)):
            self._scan_documents(set(iterate_ngrams(tokens, self._n)))
        is_copied = map(self._copied_ngrams.__contains__, iterate_ngrams(tokens, self._n))
        part_ends = list(accumulate(map(len, parts))) if self._copied_ngrams else []
        spans: list[tuple[int, int]] = []
        previous_index = -2
        for index in compress(count(), is_copied):
            start, _ = spans.pop() if index == previous_index + 1 else (part_ends[2 * index], 0)
            spans.append((start, part_ends[2 * (index + self._n) - 1]))
            previous_index = index
        return spans

    def _scan_documents(self, ngrams: set[Ngram]) -> None:
        guard = LoopGuard()
        for text in self._expected_texts:
            ngrams.update(iterate_ngrams(_list_tokens(text), self._n))
        copied_ngrams: set[Ngram] = set()
        for tokens in self._iterate_token_blocks():
            guard.enforce_limits()
            copied_ngrams |= ngrams.intersection(iterate_ngrams(tokens, self._n))
        self._scanned_ngrams, self._copied_ngrams = ngrams, copied_ngrams

    def _iterate_token_blocks(self) -> Iterator[list[str]]:
        """Consecutive blocks of a document overlap, so that no n-gram is lost between them."""
        for document in self._documents:
            tokens: list[str] = []
            for block in re.finditer(_BLOCK, document):
                tokens = tokens[-self._n :] + _list_tokens(block[0])
                yield tokens


def _list_tokens(text: str) -> list[str]:
    return split_around_tokens(text.casefold(), MAX_TOKEN_CHARS)[1::2]
