"""Measures of the overlap between two lists of words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import pairwise, repeat

from scoregate_scorer.assertions.support.limits import require_alignable
from scoregate_scorer.text.words import get_stem, iterate_ngrams

type Words = list[str]


def compute_f_score(precision: float, recall: float, beta: float = 1.0) -> float:
    if not precision * recall:
        return 0.0
    return min(1.0, (1 + beta**2) * precision * recall / (beta**2 * precision + recall))


def iterate_ngram_keys(words: Words, n: int) -> Iterable[Hashable]:
    """Return a dict key for each n-gram. A word caches its hash, which a tuple would recompute."""
    return words if n == 1 else iterate_ngrams(words, n)


def count_shared_ngrams(words: Words, reference_counts: Counter[Hashable], n: int) -> int:
    """An n-gram counts at most as often as it occurs in the reference."""
    counts = Counter(filter(reference_counts.__contains__, iterate_ngram_keys(words, n)))
    return sum(map(min, counts.values(), map(reference_counts.__getitem__, counts), strict=False))


def compute_lcs_length(words: Words, reference: Words) -> int:
    """Return the length of the longest common subsequence."""
    from rapidfuzz.distance.LCSseq import similarity

    require_alignable(len(words), len(reference))
    # rapidfuzz would compare words by their hashes, so each word gets an exact id.
    word_ids = {word: word_id for word_id, word in enumerate(dict.fromkeys(reference), 1)}
    reference_ids = [word_ids[word] for word in reference]
    return similarity(list(map(word_ids.get, words, repeat(0))), reference_ids)


def compute_meteor(words: Words, reference: Words) -> float:
    """Return METEOR as NLTK computes it, without synonyms."""
    alignment: dict[int, int] = {}
    _extend_alignment(words, reference, str, alignment)
    _extend_alignment(words, reference, get_stem, alignment)
    if not alignment:
        return 0.0
    chunk_count = 1 + sum(
        next_pair != (index + 1, reference_index + 1)
        for (index, reference_index), next_pair in pairwise(sorted(alignment.items()))
    )
    f_mean = compute_f_score(len(alignment) / len(words), len(alignment) / len(reference), beta=3)
    return f_mean * (1 - 0.5 * (chunk_count / len(alignment)) ** 3)


def _extend_alignment(
    words: Words, reference: Words, get_form: Callable[[str], str], alignment: dict[int, int]
) -> None:
    """Pair the unaligned words that have the same form, from the last word to the first."""
    aligned_indices = set(alignment.values())
    unaligned_indices = defaultdict[str, list[int]](list)
    for index, word in enumerate(reference):
        if index not in aligned_indices:
            unaligned_indices[get_form(word)].append(index)
    for index in reversed(range(len(words))):
        if index not in alignment and (indices := unaligned_indices.get(get_form(words[index]))):
            alignment[index] = indices.pop()
