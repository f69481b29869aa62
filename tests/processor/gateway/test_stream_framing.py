import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.gateway.stream_framing import EventStreamFraming, JsonArrayFraming
from scoregate_schemas.errors import BrokenStreamError
from scoregate_schemas.providers.frames import FRAME_END, decode_frames

TEXTS = st.text('{}[]",\\\n\r: dataé')
EVENTS = st.lists(
    st.dictionaries(
        TEXTS,
        TEXTS | st.lists(st.dictionaries(TEXTS, TEXTS, max_size=2), max_size=2),
        min_size=1,
        max_size=2,
    ),
    min_size=1,
    max_size=4,
)


def decode_stream(framing, content, chunk_bytes=1000):
    chunks = [content[i : i + chunk_bytes] for i in range(0, len(content), chunk_bytes)]
    return [*map(framing.decode_chunk, chunks), framing.finish_response()]


@given(
    events=EVENTS,
    indent=st.sampled_from([None, 2]),
    line_end=st.sampled_from([b"\n", b"\r\n"]),
    layout=st.sampled_from([("[", ",", "]"), ("[", "\n,\n", "\n]"), (" [\n", ", ", "]\n")]),
    chunk_bytes=st.integers(1, 60),
)
def test_array_is_decoded_to_frames_and_back(events, indent, line_end, layout, chunk_bytes):
    opening, separator, closing = layout
    elements = separator.join(json.dumps(event, indent=indent) for event in events)
    content = (opening + elements + closing).encode().replace(b"\n", line_end)
    framing = JsonArrayFraming(10_000)
    batches = decode_stream(framing, content, chunk_bytes)
    assert list(decode_frames(b"".join(batches))) == events
    encoded = [framing.encode_frames(batch, is_last=False) for batch in batches]
    assert b"".join(encoded) + framing.encode_frames(b"", is_last=True) == content


@pytest.mark.parametrize("content", [b'{"a": 1}', b"[]"])
def test_single_object_or_empty_array_keeps_its_form(content):
    framing = JsonArrayFraming(100)
    assert framing.encode_frames(b"".join(decode_stream(framing, content)), is_last=True) == content


@pytest.mark.parametrize(
    "content", [b'["a",{}]', b'[{},"a",{}]', b'[{}]"a"', b"[{}{}]", b"{},{}", b"[{}}", b'[{"a":"']
)
def test_text_outside_the_objects_breaks_the_stream(content):
    with pytest.raises(BrokenStreamError):
        decode_stream(JsonArrayFraming(100), content)


@given(chunk_bytes=st.integers(1, 30), line_end=st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_event_stream_is_passed_on_in_whole_frames(chunk_bytes, line_end):
    content = b"data: 1\n\ndata: 2\ndata: 3\n\ndata: 4".replace(b"\n", line_end)
    *batches, last_frame = decode_stream(EventStreamFraming(100), content, chunk_bytes)
    assert (b"".join(batches) + last_frame, last_frame) == (content, b"data: 4")
    assert all(FRAME_END.split(batch)[-1] == b"" for batch in batches)


@pytest.mark.parametrize("framing_type", [EventStreamFraming, JsonArrayFraming])
def test_event_over_the_limit_breaks_the_stream(framing_type):
    with pytest.raises(BrokenStreamError, match="more than 100 bytes"):
        decode_stream(framing_type(100), b'[{"a": "' + b"x" * 200, 50)
