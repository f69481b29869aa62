"""Clusters words by their neighbours, and counts the transitions between the clusters."""

from collections import Counter
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2

from fitting.rows import Row
from scoregate_scorer.kernel.word_order import SENTENCE_BOUNDARY, SHAPES, get_word_shape
from scoregate_scorer.quality_metrics.language import load_language
from scoregate_scorer.quality_metrics.prose import Prose
from scoregate_scorer.text import Text

_SINGLETON_CLASS_COUNT = 70  # the most frequent words
_VOCABULARY_SIZE = 5000
_CLUSTER_COUNT = 45
_MIN_LOG_ODDS = -3.0
_MIN_CONTENT_LOG_ODDS = -0.7

BigramCounts = Counter[tuple[str, str]]


def fit_word_classes(rows: list[Row]) -> tuple[list[str], list[list[int]]]:
    """The words of each class, and the pointwise mutual information of classes, in tenths."""
    bigram_counts: BigramCounts = Counter()
    for text in sorted({text for row in rows for text in (row.query, row.answer, *row.context)}):
        bigram_counts.update(_extract_bigrams(text))
    counts: Counter[str] = Counter()
    for (word, _), bigram_count in bigram_counts.items():
        counts[word] += bigram_count
    frequent_words = [
        word
        for word, _ in counts.most_common()
        if word != SENTENCE_BOUNDARY and not word[0].isdigit()
    ]
    singletons = [SENTENCE_BOUNDARY, *SHAPES, *frequent_words[:_SINGLETON_CLASS_COUNT]]
    clustered_words = frequent_words[_SINGLETON_CLASS_COUNT:_VOCABULARY_SIZE]
    classes = singletons
    for _ in range(3):  # each round describes a word's neighbours by the previous round's classes
        labels = _cluster_words(clustered_words, classes, bigram_counts)
        groups = [
            [w for w, label in zip(clustered_words, labels, strict=True) if label == k]
            for k in set(labels)
        ]
        classes = singletons + [" ".join(sorted(group)) for group in groups]
    matrix = _count_class_bigrams(bigram_counts, classes, classes)
    expected = np.outer(matrix.sum(axis=1), matrix.sum(axis=0)) / matrix.sum()
    log_odds = np.maximum(_MIN_LOG_ODDS, np.log((matrix + 1) / (expected + 1)))
    # Headings, lists and terse notes legitimately have adjacent content words.
    is_content_class = np.array([name[0] == "-" or " " in name for name in classes])
    log_odds[np.outer(is_content_class, is_content_class) & (log_odds < _MIN_CONTENT_LOG_ODDS)] = (
        _MIN_CONTENT_LOG_ODDS
    )
    return classes, np.rint(10 * log_odds).astype(int).tolist()


@cache
def _extract_bigrams(text: str) -> list[tuple[str, str]]:
    sentences = [
        s.words for s in Prose(Text(text), load_language("en")).prose_sentences if len(s.words) > 2
    ]
    return [
        pair
        for words in sentences
        for pair in pairwise([SENTENCE_BOUNDARY, *words, SENTENCE_BOUNDARY])
    ]


def _cluster_words(words: list[str], classes: list[str], bigram_counts: BigramCounts) -> list[int]:
    count_matrices = [
        _count_class_bigrams(bigram_counts, words, classes),
        _count_class_bigrams(bigram_counts, classes, words).T,
    ]
    context_vectors = np.hstack(
        [np.sqrt(side / (side.sum(axis=1, keepdims=True) + 1)) for side in count_matrices]
    )
    seeds = context_vectors[: 10 * _CLUSTER_COUNT : 10]
    return [int(label) for label in kmeans2(context_vectors, seeds, iter=10, minit="matrix")[1]]


def _count_class_bigrams(
    bigram_counts: BigramCounts, first_classes: list[str], second_classes: list[str]
) -> NDArray[np.float64]:
    """Count the bigrams for each pair of one of `first_classes` and one of `second_classes`."""
    first_indices, second_indices = (
        {word: index for index, words in enumerate(side) for word in words.split()}
        for side in (first_classes, second_classes)
    )
    matrix = np.zeros((len(first_classes) + 1, len(second_classes) + 1))
    for (first_word, second_word), bigram_count in bigram_counts.items():
        matrix[
            _get_class_index(first_word, first_indices),
            _get_class_index(second_word, second_indices),
        ] += bigram_count
    return matrix[:-1, :-1]


def _get_class_index(word: str, class_indices: dict[str, int]) -> int:
    return (
        class_indices[word]
        if word in class_indices
        else class_indices.get(_get_cached_shape(word), -1)
    )


_get_cached_shape = cache(get_word_shape)
