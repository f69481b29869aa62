import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.text import normalization
from scoregate_scorer.text.normalization import normalize_unicode

FORMS = ["NFC", "NFD", "NFKC", "NFKD"]


@given(st.sampled_from(FORMS), st.lists(st.text(max_size=30)).map("a".join))
def test_natural_text_is_normalised_as_by_the_standard_library(form, text):
    assert normalize_unicode(form, text) == unicodedata.normalize(form, text)


def test_no_call_gets_a_long_run_of_any_combining_mark(monkeypatch):
    marks = "".join(
        character
        for character in map(chr, range(sys.maxunicode + 1))
        if unicodedata.combining(unicodedata.normalize("NFKD", character)[0])
    )
    lengths = []

    def record_length(form, text):
        lengths.append(len(text))
        return text

    monkeypatch.setattr(normalization, "normalize", record_length)
    assert normalize_unicode("NFKC", marks) == marks
    assert max(lengths) == 32


@pytest.mark.parametrize("form", FORMS)
def test_a_long_run_of_marks_keeps_every_mark(form):
    text = "x" + "\u0301\u0316" * 150_000
    assert sorted(normalize_unicode(form, text)) == sorted(text)
