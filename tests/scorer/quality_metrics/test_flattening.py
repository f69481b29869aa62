import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoregate_scorer.quality_metrics.grounding.flattening import FlatText

TABLE = "Plans:\n| Plan | Price |\n|---|---|\n| Basic | $10 |\n| Pro | $25 |\nTax is extra."
RECORD = 'Found {"orderId": "A-1", "items": [{"unit_price": 12.5}]} yesterday.'
FRAGMENTS = [
    *(TABLE, RECORD, "| a | b |\n|---|---|\n", '{"a":', "{'b': ", '"x_y"', '""', '"\\u00fc"'),
    *("null", "true", "12", "word", "✗", "\r\n", *'{}[]|,:" \n-\\'),
]


@pytest.mark.parametrize(
    ("original", "line", "value"),
    [
        (TABLE, "Pro, Price: $25", "$25"),
        (TABLE, "Tax is extra.", "extra"),
        (RECORD, "order id: A-1", "A-1"),
        (RECORD, "unit price: 12.5", "12.5"),
        (RECORD, "yesterday.", "yesterday"),
    ],
)
def test_value_has_its_label_and_is_located_in_the_original(original, line, value):
    flat = FlatText(original)
    assert line in flat.text
    start = flat.text.index(value)
    assert original[slice(*flat.locate(start, start + len(value)))] == value


@pytest.mark.parametrize("text", ["Vans leave.", "a | b - c", "Use {name} here.", "[1] A note."])
def test_text_without_structure_is_unchanged(text):
    assert FlatText(text).text == text


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=15).map("".join))
def test_every_located_span_is_inside_the_original(original):
    flat = FlatText(original)
    for match in (*re.finditer(r"\S+", flat.text), *re.finditer(r"\S.*", flat.text)):
        start, end = flat.locate(*match.span())
        assert 0 <= start < end <= len(original)
