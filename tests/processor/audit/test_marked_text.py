from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.audit.marked_text import Span, mark_text


@given(st.text("ab", max_size=12), st.lists(st.tuples(st.integers(0, 14), st.integers(1, 6))))
def test_segments_cover_the_text_and_mark_exactly_the_spans(text, ranges):
    spans = [Span(start, start + length) for start, length in ranges]
    segments = [*mark_text("answer", text, spans).split_text()]
    assert "".join(segment for segment, _ in segments) == text
    assert [is_marked for segment, is_marked in segments for _ in segment] == [
        any(span.start <= index < span.end for span in spans) for index in range(len(text))
    ]
