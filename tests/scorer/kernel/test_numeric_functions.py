"""The compiled n-gram counts, vectors and networks equal their source in the interpreter."""

from array import array
from math import exp, sqrt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.kernel import network, ngrams, term_tables, vectors
from tests.support.kernel import load_uncompiled, requires_compiled_kernel

pytestmark = requires_compiled_kernel

TERMS = "abcdef"
word_lists = st.lists(st.sampled_from(TERMS), max_size=20)
seeded_randoms = st.randoms(use_true_random=True)


@given(word_lists, st.lists(word_lists, max_size=3))
def test_ngram_counts_are_equal(hypothesis, references):
    hypothesis, *references = (array("q", map(hash, words)) for words in (hypothesis, *references))
    expected = load_uncompiled(ngrams).count_ngram_matches(hypothesis, references)
    assert ngrams.count_ngram_matches(hypothesis, references) == expected


@given(seeded_randoms, word_lists, word_lists.map(set))
def test_vector_distances_are_equal(random, terms, others):
    rarity = {term: random.randint(0, 100) for term in TERMS[:-1]}
    # Sparse bits put the distances between those of synonyms and of unrelated terms.
    bit_count = 8 * vectors.VECTOR_BYTES * len(rarity)
    bits = (random.getrandbits(bit_count) & random.getrandbits(bit_count)).to_bytes(bit_count // 8)
    rows = term_tables.TermTable(rarity, range(len(rarity)))
    arguments = term_tables.TermTable(rarity, rarity.values()), rows, bits
    expected = load_uncompiled(vectors).VectorTable(*arguments).measure_distances(terms, others)
    assert vectors.VectorTable(*arguments).measure_distances(terms, others) == expected


@given(
    st.dictionaries(st.text("ab桴th", max_size=3), st.integers(0, 100)), st.lists(st.text("abth"))
)
def test_a_term_table_equals_its_dict(weights, terms):
    terms += weights
    for module in (term_tables, load_uncompiled(term_tables)):
        table = module.TermTable(weights, weights.values())
        assert [term in table for term in terms] == [term in weights for term in terms]
        assert [table.get(term, -1) for term in terms] == [weights.get(term, -1) for term in terms]
        assert table.list_values(terms) == [weights[term] for term in terms if term in weights]
        assert table.sum_sequence("^", terms, 7) == sum(weights.get(term, 7) for term in terms)
        assert module.sum_weights(terms, table) == sum(weights.get(t, 100) for t in terms) / 100


@given(seeded_randoms, st.integers(1, 16), st.lists(st.floats(-9, 9) | st.booleans(), max_size=9))
def test_network_logits_are_equal(random, unit_count, features):
    hidden = [[random.gauss() for _ in range(len(features) + 1)] for _ in range(unit_count)]
    output = [random.gauss() for _ in range(unit_count + 1)]
    expected = load_uncompiled(network).Network(hidden, output).compute_logit(features)
    assert network.Network(hidden, output).compute_logit(features) == expected


@given(seeded_randoms, word_lists)
def test_word_classifier_probabilities_are_equal(random, words):
    weights = {name: random.randint(-900, 900) for name in (network.BIAS, *TERMS, "^ a", "b c")}
    weights[network.UNKNOWN_WORD] = weights.pop(TERMS[-1])
    features = network.list_word_features(words, ".")
    total = sum(weights.get(word, weights[network.UNKNOWN_WORD]) for word in features[::2])
    total += sum(weights.get(pair, 0) for pair in features[1::2])
    logit = (total / sqrt(len(features)) + weights[network.BIAS]) / network.WEIGHT_SCALE
    expected = 1 / (1 + exp(-max(logit, -30)))
    for module in (network, load_uncompiled(network)):
        assert module.WordClassifier(weights).classify(words, ".") == expected


def test_word_classifier_distinguishes_words_with_equal_bytes():
    classifier = network.WordClassifier({network.BIAS: 0, "th": 900})
    assert classifier.classify(["桴"], ".") == 0.5 < classifier.classify(["th"], ".")


def test_network_rejects_a_wrong_feature_count():
    with pytest.raises(ValueError, match="expected 1 features, got 2"):
        network.Network([[1.0, 0.0]], [1.0, 0.0]).compute_logit([1.0, 2.0])
