import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from scoregate_scorer.assertions.support.digit_prefilter import DigitPrefilter
from scoregate_scorer.assertions.support.pattern_syntax import (
    can_match_letters,
    count_required_digits,
)
from scoregate_scorer.kernel.characters import count_possible_digits
from scoregate_scorer.text.matching import SearchableText


@pytest.mark.parametrize(
    ("pattern", "expected_count"),
    [
        (r"\b\d{16}\b", 16),
        (r"(?i)ssn \d{3}-?[0-9]{2}-?\d{4}", 9),
        (r"(?:\d[ -]?){13,19}", 13),
        (r"\d{4}|\d\d+", 2),
        (r"\d{4}|card", 0),
        (r"(?=\d{4})(?!\d{9})\d{4}", 4),
        (r"\\d{4}[^\d]", 0),
        (r"(?:\d{4}){e<=2}", 0),
        (r"(?x) a # \d{4}", 0),
    ],
)
def test_required_digit_count(pattern, expected_count):
    assert count_required_digits(pattern) == expected_count


atoms = st.sampled_from([r"\d", r"\d", "[0-9]", r"[\da]", "a", "1", r"\b", "(?i)", r"(?!\w)"])
quantifiers = st.sampled_from(["", "", "?", "*", "+", "{2}", "{0,2}", "{,2}", "{2,}?", "++"])
patterns = st.recursive(
    atoms,
    lambda parts: st.one_of(
        st.builds("{}{}".format, parts, parts),
        st.builds("{}|{}".format, parts, parts),
        st.builds("{}{}".format, parts, quantifiers),
        st.builds("({}{})".format, st.sampled_from(["", "?:", "?=", "?!", "?<=", "?i:"]), parts),
    ),
    max_leaves=6,
)


@settings(max_examples=300)
@given(patterns)
def test_matched_text_has_the_required_digits(pattern):
    try:
        compiled_pattern = regex.compile(pattern)
    except regex.error:
        return
    for text in "", "a", "1", "a1", "1a", "11", "aa1", "1a1", "111":
        if compiled_pattern.search(text):
            assert text.count("1") >= count_required_digits(pattern)


@given(st.lists(st.sampled_from([*"1a*٣１⑳㍢", r"\u2473", "&#x2473;", "&bsol;", "uff11"])))
def test_no_view_has_more_than_the_possible_digits(fragments):
    raw = "".join(fragments)
    for view in raw, SearchableText(raw).normalized.text:
        assert len(regex.findall(r"\d", view)) <= count_possible_digits(raw)


def test_every_digit_of_the_regex_package_is_counted():
    characters = "".join(map(chr, range(0x110000)))
    assert all(map(count_possible_digits, regex.findall(r"\d", characters)))


@pytest.mark.parametrize(
    "pattern", [r"\b\d{16}\b", r"(?:\d[ -]?){13,16}", r"\(\d{3}\)\s[0-9]{3}[-. ]\d{4}|\+\d+"]
)
def test_pattern_of_digits_and_separators_matches_no_letter(pattern):
    assert not can_match_letters(pattern)


@pytest.mark.parametrize(
    "middle",
    [".", "a", "é", r"\w", r"\D", r"\S", r"\x41", r"\101", "[^1]", "[ -~]", "[0-z]", "(?1)"],
)
def test_other_tokens_may_match_letters(middle):
    assert can_match_letters(rf"(\d){middle}\d")


@settings(max_examples=300)
@given(
    st.integers(180, 200),
    st.lists(st.sampled_from([*"111 -*a１", " b", "<b>", "&#49;", r"\u0031", "[1](a)"])),
    st.sampled_from([r"(?:\d[ -]?){4}", r"\d\d b\d\d"]),
)
def test_prefilter_keeps_a_match_at_the_end_of_a_block(prefix_length, fragments, pattern):
    raw = "x" * prefix_length + "".join(fragments)
    if any(regex.search(pattern, view) for view in (raw, SearchableText(raw).normalized.text)):
        assert DigitPrefilter(pattern).can_match(raw)


def test_prefilter_rules_out_digits_that_are_scattered_over_prose():
    assert not DigitPrefilter(r"\b\d{16}\b").can_match("Parcel 12 left the depot on time. " * 50)
