import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoregate_scorer.kernel import sentences
from scoregate_scorer.work_limit import WorkLimit, WorkLimitError
from tests.support.kernel import load_uncompiled, requires_compiled_kernel

FRAGMENTS = [
    *("It came", "Dr", "etc", "MIN", "No", "e.g", "J", "The ", "and", "12", "中", "😀", "\ud800"),
    *(". ", " . . . ", "?” ", "。", "1. ", "[1]", "\\n", *".!\n\r ,(_\0"),
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)


@requires_compiled_kernel
@settings(max_examples=300)
@given(texts)
def test_compiled_and_uncompiled_spans_are_equal(raw):
    assert sentences.find_sentence_spans(raw) == load_uncompiled(sentences).find_sentence_spans(raw)


@given(texts)
def test_count_is_the_number_of_spans(raw):
    assert sentences.count_sentences(raw) == len(sentences.find_sentence_spans(raw))


def test_long_text_stops_at_the_work_limit():
    with pytest.raises(WorkLimitError), WorkLimit(0):
        sentences.count_sentences("It came. " * 10_000)
