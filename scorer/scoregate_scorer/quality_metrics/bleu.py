"""Sentence BLEU-4, as sacreBLEU computes it with effective order and exponential smoothing."""

from array import array
from collections.abc import Sequence
from itertools import repeat
from math import exp, log

from scoregate_scorer.kernel.ngrams import count_ngram_matches
from scoregate_scorer.kernel.words import hash_words, split_words


def tokenize_for_bleu(raw: str, case_sensitive: bool = False) -> list[str]:
    """Return the tokens that BLEU compares: words in any script, without punctuation."""
    return split_words(raw if case_sensitive else raw.casefold())


def hash_for_bleu(raw: str) -> array[int]:
    """Return a hash for each of `tokenize_for_bleu(raw)`, which is faster than building them."""
    hashes: array[int] = hash_words(raw.casefold())
    return hashes


def compute_bleu(hypothesis: list[str], references: Sequence[list[str]]) -> float:
    """Return BLEU from 0 to 1. Identical texts score 1 at any length; no shared word scores 0."""
    word_ids = {word: index for index, word in enumerate(hypothesis)}
    ids = [array("q", map(word_ids.get, words, repeat(-1))) for words in (hypothesis, *references)]
    return compute_hashed_bleu(ids[0], ids[1:])


def compute_hashed_bleu(hypothesis: array[int], references: Sequence[array[int]]) -> float:
    """Like `compute_bleu`, with an integer in place of each word."""
    length = len(hypothesis)
    match_counts = count_ngram_matches(hypothesis, references)[:length]
    if not any(match_counts):
        return 0.0
    log_precision, smoothing = 0.0, 1.0
    for order_index, match_count in enumerate(match_counts):
        if not match_count:
            smoothing /= 2
        log_precision += log((match_count or smoothing) / (length - order_index))
    closest_length = min([(abs(len(words) - length), len(words)) for words in references])[1]
    return exp(log_precision / len(match_counts) + min(0.0, 1 - closest_length / length))
