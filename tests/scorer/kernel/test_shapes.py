"""Each function is compared with a regex or a library, both compiled and uncompiled."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stdnum import luhn

from scoregate_scorer.kernel import shapes
from tests.support.kernel import load_uncompiled

with_each_build = pytest.mark.parametrize(
    "module", [shapes, load_uncompiled(shapes)], ids=["installed", "uncompiled"]
)


def generate_bytes(*fragments):
    return st.lists(st.sampled_from(fragments), max_size=30).map(b"".join)


def build_table(members):
    return bytes(byte in members for byte in range(256))


SHAPES = generate_bytes(b"0", b"000", b"0" * 14, b"A", b"AAA", b"a", b" ", b"-", b"?", b"\xff")


@with_each_build
@given(shape=SHAPES)
def test_word_index_finds_each_word_with_a_prefix(module, shape):
    prefixes = (b"000 ", b"0 0", b"AAAAAA0", b"a 0", b"0" * 30)
    word_shape = re.sub(b"[^0Aa]", b" ", shape) + b" "
    starts = [word.start() for word in re.finditer(rb"\w+", word_shape)]
    expected = [start for start in starts if word_shape.startswith(prefixes, start)]
    assert module.WordIndex(shape).find_starts(module.WordPrefixes(*prefixes)) == expected


@pytest.mark.parametrize("prefix", [b"0" * 31, b"AAAAAAA0", b"Aa"])
def test_prefix_that_the_index_cannot_find_is_rejected(prefix):
    with pytest.raises(ValueError, match="prefix"):
        shapes.WordPrefixes(prefix)


@with_each_build
@given(
    data=generate_bytes(b"tel", b"TEL", b"Phone", b"z", b"A", b" ", b"1", b"@", b"[", b"`", b"{")
)
def test_keyword_filter_keeps_each_keyword_and_only_whole_words(module, data):
    keywords, words = {b"tel", b"phone"}, set(re.findall(b"[a-z]+", data.lower()))
    assert keywords & words <= module.KeywordFilter(keywords).list_candidates(data) <= words


@with_each_build
@given(shape=SHAPES)
def test_digits_are_counted_across_separators(module, shape):
    expected = max(map(len, re.findall(b"0*", shape.translate(None, b" -"))))
    assert module.count_max_digits(shape, build_table(b" -")) == expected


@with_each_build
@given(shape=SHAPES, min_length=st.integers(1, 20))
def test_long_runs_equal_those_of_a_regex(module, shape, min_length):
    expected = [run.span() for run in re.finditer(b"[0A]{%d,}" % min_length, shape)]
    assert module.find_long_runs(shape, build_table(b"0A"), min_length) == expected


@with_each_build
@given(digits=st.text("0123456789", min_size=1), separator=st.sampled_from(["", " ", "·", "４"]))
def test_only_the_luhn_check_digit_is_accepted(module, digits, separator):
    accepted = [d for d in "0123456789" if module.has_luhn_check_digit(separator.join(digits + d))]
    assert accepted == [luhn.calc_check_digit(digits)]
