from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.text.matching import SearchableText, build_skeleton


@given(st.text("aßﬃİ Σ", min_size=1), st.data())
def test_casefolded_span_maps_to_the_shortest_raw_span(raw, data):
    start = data.draw(st.integers(0, len(raw.casefold()) - 1))
    end = data.draw(st.integers(start + 1, len(raw.casefold())))
    raw_indices = [index for index, character in enumerate(raw) for _ in character.casefold()]
    expected = [raw_indices[start], raw_indices[end - 1] + 1]
    assert SearchableText(raw).map_casefolded_spans([(start, end)]) == [expected]


@given(st.text("ab *_`~\\n\n\0\u200b\u0301’ﬃｷﾞ"), st.text("ab *_\n\u200b’ﬃ"), st.integers(0, 5000))
def test_normalized_span_maps_to_the_original_word(before, after, padding_chars):
    raw = f"{'é' * padding_chars}{before} QＷ\u00adZ {after}"
    normalized = SearchableText(raw).normalized
    index = normalized.text.index("QWZ")
    start, end = normalized.map_span(index, index + 3)
    assert raw[start:end] == "QＷ\u00adZ"


@given(st.text("aI1 *_\\n\u200b’ßﬃＡéİ退"))
def test_skeleton_never_excludes_a_word_of_the_normalized_text(raw):
    text = SearchableText(raw)
    if text.skeleton is not None:
        assert build_skeleton(text.normalized_casefolded) == text.skeleton
