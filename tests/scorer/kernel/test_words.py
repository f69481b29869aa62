from hypothesis import example, given, settings
from hypothesis import strategies as st
from unicode_segmentation_rs import unicode_words

from scoregate_scorer.kernel import words
from tests.support.kernel import load_uncompiled, requires_compiled_kernel

SOURCE = """
it's can’t e.g. U.S.A. 3.5 1,250.50 $4.2M 17:30 2027-03-09 snake_case __init__
A-5521 50% a@b.example https://a.example/b?c=1 Zürich cafe\u0301 l'été посылка δέμα
الطرد ٢٥٠ שלום पार्सल 소포가
包裹明天 届きます ペンギン พัสดุ ５００円 m² ½ 👍 **bold** (aside) "quoted" naïve
"""
WORDS = SOURCE.split()
SEPARATORS = [" ", ", ", ". ", "\n", "\r\n", "\u00a0", " - ", "/", "。", ",", ".", ":"]
realistic_texts = st.lists(
    st.tuples(st.sampled_from(WORDS), st.sampled_from(SEPARATORS)).map("".join), max_size=20
).map("".join)


@settings(max_examples=200)
@given(realistic_texts)
def test_words_equal_those_of_a_uax_29_library(text):
    assert words.split_words(text) == unicode_words(text)


@requires_compiled_kernel
@given(realistic_texts | st.text() | st.text("a1_.,:' \u0301\u200dカ包\ud800\0"))
def test_compiled_and_uncompiled_tokens_are_equal(text):
    expected_words = load_uncompiled(words).split_words(text)
    assert words.split_words(text) == expected_words
    entries = {word: (word.casefold(), word[:3], len(word)) for word in expected_words}
    actual, expected = (
        module.Tokens(text, module.WordTable(entries.get))
        for module in (words, load_uncompiled(words))
    )
    for name in ("words", "terms", "flags", "starts", "ends"):
        assert getattr(actual, name) == getattr(expected, name)


@given(realistic_texts | st.text("ab_.' é\u0301カ包"))
@example("éa 懩 abcdefghi abcdefghij bbcdefghij")  # the first two have equal bytes
def test_hashes_are_equal_only_for_equal_words(text):
    spellings, hashes = words.split_words(text), words.hash_words(text)
    assert len(set(zip(spellings, hashes, strict=True))) == len(set(spellings)) == len(set(hashes))
    assert load_uncompiled(words).hash_words(text) == hashes


def test_words_that_share_a_cache_slot_keep_their_own_entries():
    spellings = [f"w{number}" for number in range(50_000)] * 2
    table = words.WordTable({word: (word, word[1:], len(word)) for word in spellings}.get)
    tokens = words.Tokens(" ".join(spellings), table)
    assert tokens.words == spellings
    assert list(tokens.flags) == list(map(len, spellings))


def test_a_word_is_analyzed_once_unless_it_is_too_long_to_cache():
    analyzed_words = []
    table = words.WordTable(lambda word: analyzed_words.append(word) or (word, word, 0))
    spellings = ["fee", "reimbursement", "größe", "x" * 41]
    assert words.Tokens(" ".join(spellings * 2), table).words == spellings * 2
    assert analyzed_words == [*spellings, "x" * 41]
