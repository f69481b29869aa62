import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.storage.segments import (
    flatten_metadata,
    format_segment,
    format_segment_value,
    parse_segment_keys,
    read_segment,
)
from scoregate_schemas.errors import InputError


def test_keys_are_split_stripped_and_deduplicated():
    options = ["model, metadata.tenant", "policy", "model"]
    assert parse_segment_keys(options) == ("model", "metadata.tenant", "policy")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("tenant", "got 'tenant'; for a metadata key, write 'metadata.tenant'$"),
        ("metadata", "or metadata.KEY, got 'metadata'$"),
        ("metadata.", "got 'metadata.'$"),
        ("model,", "got ''$"),
        (",".join(f"metadata.{index}" for index in range(9)), "at most 8 keys, got 9"),
    ],
)
def test_invalid_keys_are_rejected(option, message):
    with pytest.raises(InputError, match=message):
        parse_segment_keys([option])


def test_metadata_is_flattened_to_sorted_distinct_text():
    metadata = {"user": {"id": 7, "tags": ["b", "a", "b"]}, "user.id": "8", "beta": True, "x": []}
    assert flatten_metadata(metadata) == {
        "beta": ["true"],
        "user.id": ["7", "8"],
        "user.tags": ["a", "b"],
    }


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("model", "gpt"),
        ("response_model", None),
        ("policy", "support"),
        ("metadata.X-Tenant", "acme"),
        ("metadata.user.tags", "a, b"),
        ("metadata.user", None),
        ("metadata.empty", ""),
        ("metadata.absent", None),
    ],
)
def test_segment_value_is_read_from_a_decision(key, expected):
    metadata = {"x-tenant": "acme", "user": {"tags": ["b", "a"]}, "empty": ""}
    decision = {"model": "gpt", "policy": {"name": "support"}, "metadata": metadata}
    assert read_segment([key], decision) == (expected,)


def test_missing_and_empty_values_are_displayed_differently():
    text = format_segment(["a", "b", "c", "d"], (None, "", "(none)", "x\n\x1by"))
    assert text == r'a=(none) b="" c="(none)" d=x\n\x1by'


@given(st.text(max_size=200))
def test_displayed_value_is_one_short_line(value):
    text = format_segment_value(value)
    assert 0 < len(text) <= 60
    assert text.splitlines() == [text]
