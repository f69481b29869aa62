import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_schemas.exchange import ToolCall


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (ToolCall("f", json.dumps({"a": "straße"})), '{"a": "straße"}'),
        (ToolCall("f", '"a\n\\u12 \\'), '"a\n\\u12 \\'),
        (ToolCall("f", "not\\json"), "not\\json"),
        (ToolCall("f", r'{"a": "b\n\u0063\\n \ud83d'), '{"a": "b\nc\\n \ufffd'),
        (ToolCall("f", r"C:\new", "custom"), r"C:\new"),
    ],
)
def test_escapes_are_decoded_in_truncated_and_invalid_arguments(call, expected):
    assert call.unescaped_arguments == expected


@given(st.text())
def test_unescaped_arguments_equal_what_the_tool_receives(text):
    assert ToolCall("f", json.dumps(text)).unescaped_arguments == f'"{text}"'
