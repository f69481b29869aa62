import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_schemas.errors import InputError
from scoregate_schemas.event import MAX_EVENT_BYTES
from scoregate_schemas.jsonl import read_lines


class Pipe(io.BytesIO):
    def __init__(self, data, chunk_bytes):
        super().__init__(data)
        self.chunk_bytes = chunk_bytes

    def read1(self, size):
        return super().read1(min(size, self.chunk_bytes))


def list_lines(data, chunk_bytes=2**20):
    return [line for batch in read_lines(Pipe(data, chunk_bytes)) for line in batch]


@given(st.integers(1, 30))
def test_lines_do_not_depend_on_line_endings_or_chunk_size(chunk_bytes):
    saved = b'\xef\xbb\xbf{"a": 1}\r\n\r\n \t\n\xef\xbb\xbf{"b": "\xe2\x80\xa8"} \r\n{"c": 3}'
    assert list_lines(saved, chunk_bytes) == [
        (1, b'{"a": 1}'),
        (4, b'{"b": "\xe2\x80\xa8"}'),
        (5, b'{"c": 3}'),
    ]


def test_oversized_line_is_truncated_and_the_next_line_is_read():
    (_, oversized_line), next_line = list_lines(b"x" * 5 * MAX_EVENT_BYTES + b"\n{}")
    assert MAX_EVENT_BYTES < len(oversized_line) < 2 * MAX_EVENT_BYTES
    assert next_line == (2, b"{}")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ('{"a": 1}\n'.encode("utf-16"), "UTF-16"),
        ('{"a": 1}\n'.encode("utf-16-le"), "UTF-16"),
        (b"\x1f\x8b\x08", "zcat"),
        (b'[\n{"a": 1},\n{"a": 2}\n]\n', "array"),
        (b'{\r\n  "a": 1\r\n}', "indented"),
    ],
)
def test_other_format_raises_an_error_that_names_it(data, cause):
    with pytest.raises(InputError, match=cause):
        list_lines(data)


def test_invalid_first_line_does_not_reject_the_file():
    assert list_lines(b'[1]\n{"a": 1}\n') == [(1, b"[1]"), (2, b'{"a": 1}')]
