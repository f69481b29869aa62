"""The index equals a scan of the tokens, compiled and uncompiled."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.kernel import postings
from scoregate_scorer.quality_metrics.grounding.parsed_text import ParsedText
from scoregate_scorer.quality_metrics.language import load_language
from tests.support.kernel import load_uncompiled

TERMS = ["red", "fox", "dog", "tax"]
outlines = st.lists(st.sampled_from([*TERMS, "not", "the", "!", ":\n-", "\n"]), max_size=40).map(
    lambda words: ParsedText(" ".join(words), load_language("en"))
)


def build_indexes(outline):
    return [module.TermIndex(outline) for module in (postings, load_uncompiled(postings))]


@given(outlines, st.lists(st.sampled_from(TERMS), max_size=5))
def test_a_bigram_counts_if_its_terms_are_adjacent_within_eight_tokens(outline, terms):
    occurrences = [(index, term) for index, term in enumerate(outline.tokens.terms) if term]
    bigrams = {(a, b) for (i, a), (j, b) in pairwise(occurrences) if j - i <= 8}
    for index in build_indexes(outline):
        assert index.count_bigrams(terms) == sum(map(bigrams.__contains__, pairwise(terms)))


@given(outlines, st.dictionaries(st.sampled_from(TERMS), st.floats(0.1, 1)), st.integers(0, 4))
def test_a_search_returns_the_first_matches_of_the_full_ranking(outline, weights, limit):
    rankings = []
    for index in build_indexes(outline):
        ranking = [(match.score, match.passage) for match in index.search(weights, 100)]
        assert ranking == sorted(ranking, key=lambda match: -match[0])
        assert [(m.score, m.passage) for m in index.search(weights, limit)] == ranking[:limit]
        rankings.append(ranking)
    assert rankings[0] == rankings[1]
    assert {passage for _, passage in ranking} == {
        p for p in outline.passages if outline.get_terms(p).with_heads & weights.keys()
    }


def test_only_the_last_128_occurrences_of_a_term_are_scanned():
    for occurrence_count, expected_count in (128, 1), (129, 0):
        outline = ParsedText("red fox" + "! fox" * (occurrence_count - 1), load_language("en"))
        for index in build_indexes(outline):
            assert index.count_bigrams(["red", "fox"]) == expected_count
