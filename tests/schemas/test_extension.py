import pytest

from scoregate_schemas.errors import InputError
from scoregate_schemas.extension import has_documents, read_documents, validate_extension


def read_entries(entries):
    request = {"verdictan": {"context_documents": entries}}
    documents = read_documents(request)
    assert has_documents(request) == bool(documents)
    return documents


@pytest.mark.parametrize(
    ("entry", "text", "labels"),
    [
        ("a", "a", ()),
        ({"text": "a", "id": 7}, "a", ("7",)),
        ({"content": [{"type": "text", "text": "a"}, "b"]}, "a\nb", ()),
        ({"content": {"text": "a"}, "score": 0.7}, "a", ()),
        ({"content": {"eta": 2}}, '{"eta": 2}', ()),
        ({"page_content": "a", "metadata": {"source": "a.md"}}, "a", ("a.md",)),
        ({"pageContent": "a", "metadata": {}}, "a", ()),
        ({"id": 3, "score": 0.7, "payload": {"text": "a", "title": "A"}}, "a", ("3", "A")),
        ({"payload": {"days": 10}, "vector": [0.1]}, '{"days": 10}', ()),
        ({"_source": {"body": "a"}}, '{"body": "a"}', ()),
        ({"product": "lamp", "days": 0, "embedding": [0.1]}, '{"product": "lamp", "days": 0}', ()),
        ({"text": "", "days": 10}, '{"text": "", "days": 10}', ()),
        (["lamp", 10], '["lamp", 10]', ()),
    ],
)
def test_document_of_any_shape_is_read(entry, text, labels):
    assert read_entries([entry]) == [(text, labels)]


def test_single_document_needs_no_list():
    assert read_entries("a") == read_entries({"content": "a"}) == [("a", ())]


def test_document_without_text_is_omitted():
    empty = [" ", {}, [], None, {"content": None}, {"page_content": "", "metadata": {"page": 1}}]
    assert read_entries(empty) == []


@pytest.mark.parametrize(
    ("key", "suggestion"),
    [
        *((key, "context_documents") for key in ("context", "contexts", "documents", "docs")),
        *((key, "context_documents") for key in ("contextDocuments", "context_document")),
        *((key, "industry") for key in ("industy", "Industry", "indsutry")),
        ("meta_data", "metadata"),
    ],
)
def test_key_that_resembles_a_known_key_is_rejected(key, suggestion):
    with pytest.raises(InputError, match=f"'{key}'; use '{suggestion}'"):
        validate_extension({"verdictan": {key: 1}})


@pytest.mark.parametrize(
    "key", ["industry", "cost_usd", "trace_id", "document_ids", "contextId", "ttft_ms", "x" * 100]
)
def test_known_key_and_custom_key_are_accepted(key):
    assert validate_extension({"verdictan": {key: 1}}) is None


@pytest.mark.parametrize("fields", ["text", [1], dict.fromkeys(map(str, range(257)))])
def test_extension_must_be_a_small_object(fields):
    with pytest.raises(InputError, match="verdictan"):
        validate_extension({"verdictan": fields})
