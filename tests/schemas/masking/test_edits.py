import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from scoregate_schemas.errors import MaskError
from scoregate_schemas.masking.edits import apply_edits, build_edits

JSON_VALUES = st.recursive(
    st.text('ab"\\\né😀 ,:{', max_size=6) | st.integers(10, 10**6) | st.booleans() | st.none(),
    lambda values: (
        st.lists(values, max_size=3) | st.dictionaries(st.text("k\n"), values, max_size=3)
    ),
    max_leaves=6,
)


def mask_value(text, value):
    start = text.index(value)
    return apply_edits(text, build_edits(text, [(start, start + len(value))]))


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ('He said "4111, 42".', '"4111, 42"', "He said **********."),
        ('{"card": 41111}', "41111", '{"card": "***"}'),
        ('{"card": -41111.0}', "41111", '{"card": "******"}'),
        (r'["a\nbob"]', "nbob", '["a*****"]'),
        ('{"pin": "1234", "a": 1}', '"pin": "1234"', '{"***": "****", "a": 1}'),
        ('See:\n```json\n{"card": 41111}\n```', "41111", 'See:\n```json\n{"card": "***"}\n```'),
        ('Result: {"card": 41111} is stored', "41111", 'Result: {"card": "***"} is stored'),
        ('{"a": 1}\n{"card": 41111}\n', "41111", '{"a": 1}\n{"card": "***"}\n'),
        (r'{"a": "{\"card\":411111}"}', "411111", r'{"a": "{\"card\":\"**\"}"}'),
        ("[1] lists 41111.", "41111", "[1] lists *****."),
    ],
)
def test_span_is_overwritten_and_json_keeps_its_structure(text, value, expected):
    assert mask_value(text, value) == expected


def test_json_number_of_one_digit_is_refused():
    with pytest.raises(MaskError):
        mask_value('{"pin": 7}', "7")


@settings(max_examples=300)
@given(st.lists(JSON_VALUES, min_size=1), st.booleans(), st.data())
def test_masked_json_is_valid_and_keeps_no_letter_or_digit_of_a_span(value, is_ascii, data):
    text = json.dumps(value, ensure_ascii=is_ascii)
    offsets = st.integers(0, len(text))
    spans = data.draw(st.lists(st.tuples(offsets, offsets).map(sorted), max_size=3))
    assume(any(start < end for start, end in spans))
    masked = apply_edits(text, build_edits(text, spans))
    assert len(json.loads(masked)) == len(value)
    assert len(masked.encode().decode()) == len(text)
    assert not any(character.isalnum() for start, end in spans for character in masked[start:end])
