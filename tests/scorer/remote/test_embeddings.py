import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.remote.embeddings import MAX_CHUNK_BYTES, read_vectors, split_into_chunks
from scoregate_scorer.remote.errors import InvalidResponseError
from tests.support.models import build_completion
from tests.support.remote import build_scorer, get_first_assertion


@given(st.text("ab é語👍\n", min_size=1, max_size=9), st.integers(1, 6000))
def test_chunks_fit_the_limit_and_keep_all_text(unit, repeat_count):
    chunks = list(split_into_chunks(unit * repeat_count))
    assert all(0 < len(chunk.encode()) <= MAX_CHUNK_BYTES for chunk in chunks)
    assert "".join("".join(chunks).split()) == "".join((unit * repeat_count).split())


def test_long_answer_is_embedded_in_chunks_and_all_of_them_count(models):
    grader = models.grader.build_section(embedding_model="e")
    scorer = build_scorer({"type": "similar", "value": "parcel"}, grader=grader)
    result = scorer.score({}, build_completion("parcel " * 12_000 + "walrus " * 12_000))
    inputs = [text for request in models.embeddings.requests for text in request.body["input"]]
    assert max(map(len, inputs)) <= MAX_CHUNK_BYTES
    assert get_first_assertion(result)["score"] == pytest.approx(70.7, abs=1)


def test_vectors_come_in_input_order_at_unit_length():
    data = [{"index": 1, "embedding": [0, 2]}, {"index": 0, "embedding": [3, 4]}]
    assert read_vectors({"data": data}, 2) == [[0.6, 0.8], [0, 1]]


@pytest.mark.parametrize(
    "item", [{}, 1, *({"embedding": v} for v in ([], [0], "AAAA", None, [[1]]))]
)
def test_unusable_vector_is_an_error(item):
    with pytest.raises(InvalidResponseError):
        read_vectors({"data": [item]}, 1)
