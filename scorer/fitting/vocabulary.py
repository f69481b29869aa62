"""Builds each language's lexicon: the rarity and the vector of its most frequent terms."""

from collections import defaultdict
from math import log10

import numpy as np
from model2vec import StaticModel
from wordfreq import get_frequency_dict

from scoregate_scorer.kernel.vectors import RARE_WEIGHT
from scoregate_scorer.quality_metrics.language import Language
from scoregate_scorer.quality_metrics.language.lexicon import Lexicon

EMBEDDING_MODEL = "minishlab/potion-multilingual-128M"
_TERM_COUNTS = {"en": 14_000, "de": 9_000, "es": 6_000, "fr": 6_000}
_DEFAULT_TERM_COUNT = 3_000
_MAX_WORDS = 60_000
# Zipf frequencies, which are log10 of the uses in a billion words.
_COMMON_ZIPF, _RARE_ZIPF = 6.4, 3.2


def build_lexicon(language: Language, model: StaticModel) -> Lexicon:
    """A term's vector is the mean of its words' vectors, reduced to the sign of each dimension."""
    frequencies_by_term: dict[str, dict[str, float]] = defaultdict(dict)
    for word, frequency in list(get_frequency_dict(language.code).items())[:_MAX_WORDS]:
        if word.isalpha():
            for term in language.extract_terms(word):
                frequencies_by_term[term][word] = frequency
    totals = {term: sum(words.values()) for term, words in frequencies_by_term.items()}
    term_count = _TERM_COUNTS.get(language.code, _DEFAULT_TERM_COUNT)
    terms = sorted(totals, key=totals.__getitem__, reverse=True)[:term_count]
    words = list({word for term in terms for word in frequencies_by_term[term]})
    word_vectors = dict(zip(words, model.encode(words, use_multiprocessing=False), strict=True))
    vectors = np.array(
        [
            sum(word_vectors[word] * weight for word, weight in frequencies_by_term[term].items())
            / totals[term]
            for term in terms
        ]
    )
    return Lexicon(
        terms,
        bytes([_compute_rarity(totals[term]) for term in terms]),
        np.packbits(vectors > vectors.mean(axis=0), axis=1).tobytes(),
    )


def _compute_rarity(frequency: float) -> int:
    fraction = (_COMMON_ZIPF - log10(frequency * 1e9)) / (_COMMON_ZIPF - _RARE_ZIPF)
    return max(5, min(RARE_WEIGHT, round(fraction * RARE_WEIGHT)))
