"""Merging is only an optimisation: an assembler must give the same result without it."""

import re
from itertools import cycle, pairwise, product

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoregate_schemas.errors import BrokenStreamError, ProviderError
from scoregate_schemas.providers.registry import get_adapter

CHAT = b'data: {"id":"r","model":"m","choices":[{"index":0,"delta":%b,"finish_reason":null}]%b}\n\n'
RESPONSES = (
    b'event: response.output_text.delta\ndata: {"type":"response.output_text.delta",'
    b'"sequence_number":NUMBER,"item_id":"i","delta":TEXT,"obfuscation":PADDING%b}\n\n'
)
MESSAGES = (
    b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,'
    b'"delta":{"type":"%b_delta",%b:TEXT}SPACES}\n\n'
)
GEMINI = (
    b'data: {"candidates": [{"content": {"parts": [{"text": TEXT%b}]}%b}],'
    b'"usageMetadata": {"candidatesTokenCount": NUMBER,"totalTokenCount": NUMBER}}\n\n'
)
OPENING_FRAMES = {
    "messages": b'data: {"type":"message_start","message":{"content":'
    b'[{"type":"text"},{"type":"thinking"},{"type":"tool_use"}]}}\n\n'
}
CLOSING_FRAMES = {
    "gemini": b'data: {"candidates": [{"finishReason": "STOP"}]}\n\n',
    "messages": b'data: {"type":"message_stop"}\n\n',
    "chat": b"data: [DONE]\n\n",
    "responses": b'data: {"type":"response.completed","response":{"output":[]}}\n\n',
}
CUSTOM_CALL_FRAME = CHAT % (b'{"tool_calls":[{"index":0,"type":"custom","custom":{}}]}', b"")
MERGEABLE_FRAMES = [
    ("gemini", GEMINI % (b"", b"")),
    ("gemini", GEMINI % (b',"thought": true', b',"index": 1')),
    ("chat", CHAT % (b'{"content":TEXT}', b"")),
    ("chat", CHAT % (b'{"role":"assistant","content":TEXT}', b',"obfuscation":PADDING')),
    ("chat", CHAT % (b'{"content":"","reasoning_content": TEXT}', b"")),
    ("chat", CHAT % (b'{"tool_calls":[{"index":0,"function":{"arguments":TEXT}}]}', b"")),
    (
        "chat",
        CHAT
        % (b'{"content":TEXT}', b',"usage":{"completion_tokens":NUMBER,"total_tokens":NUMBER}'),
    ),
    ("chat", CHAT % (b'{"content":TEXT},"logprobs":LOGPROBS', b"")),
    ("responses", RESPONSES % b""),
    ("messages", MESSAGES % (0, b"text", b'"text"')),
    ("messages", MESSAGES % (1, b"thinking", b'"thinking"')),
    ("messages", MESSAGES % (2, b"input_json", b'"partial_json"')),
]
# In these, the variable text is not a fragment, or the rest of the frame has an effect.
OTHER_FRAMES = [
    ("gemini", GEMINI % (b',"functionCall": {}', b"")),
    ("gemini", GEMINI % (b"", b',"logprobsResult": {"chosenCandidates": [{"token": "a"}]}')),
    ("gemini", GEMINI % (b"", b',"groundingMetadata": {"groundingChunks": [{}]}')),
    ("gemini", GEMINI % (b"", b',"finishMessage": "a"')),
    ("gemini", b'{"error": {\n'),
    ("chat", CHAT % (b'{"cont\\u0065nt":"a"}', b',"metadata":{"content":TEXT}')),
    ("chat", CHAT % (b'{"content":TEXT,"cont\\u0065nt":"a"}', b"")),
    ("chat", CHAT % (b'{"content":TEXT}', b',"note":"1"')),
    ("chat", CHAT % (b'{"content":TEXT}', b',"note":"4"')),
    ("chat", CHAT % (b'{"content":TEXT,"tool_calls":[{"function":{"arguments":5}}]}', b"")),
    ("chat", CHAT % (b'{"content":TEXT},"note":{"logprobs":LOGPROBS}', b"")),
    ("chat", CHAT % (b'{"content":TEXT}', b',"logprobs":LOGPROBS')),
    ("chat", CHAT % (b'{"content":TEXT}', b',"usage":{"total_tokens":NUMBER,"note":"1"}')),
    ("chat", CHAT % (b'{"content":TEXT}', b',"error":{"total_tokens":NUMBER}')),
    ("chat", CHAT % (b'{"content":TEXT,"input":{"obfuscation":PADDING}}', b"")),
    ("chat", CHAT % (b'{"content":TEXT}', b',"error":{"code":429}')),
    ("chat", CUSTOM_CALL_FRAME),
    ("chat", b": a comment\n\n"),
    ("chat", b"data: {}\n"),
    ("responses", RESPONSES % b',"note":"1"'),
    ("responses", RESPONSES % b',"note":"4"'),
    ("responses", b"data: {}\n"),
    ("messages", MESSAGES % (0, b"text", b'"note":"1","text"')),
    ("messages", MESSAGES % (0, b"future", b'"text"')),
    ("messages", MESSAGES % (1, b"text", b'"text"')),
    ("messages", MESSAGES.replace(b"}SPACES", b"") % (0, b"text", b'"text"')),
    ("messages", MESSAGES.replace(b"SPACES", b" } ") % (0, b"text", b'"text"')),
]
TEXTS = [b'"a"', b'" b"', b'""', b'"\\n\\""', '"é"'.encode(), b'"\\ud83d"', b'"\\ude00"']
TEXTS += [b'"data:a/b;"', b'"base64,"']
INVALID_TEXTS = [
    *(b'"a","b"', b'"a', b'b"', b'"a\\"', b'["a"', b'"b"]', b"null", b"1", b"", b'"\xc3"'),
    *(b'"a","refusal":"b"', b'"a"\n', b'"a"\n\n', b'"a"},"finish_reason":"error","b":{"c":"d"'),
    *(b'"a\n\nb"', b'"a\rb"'),
]
LINE_END_CYCLES = [[b"\n"], [b"\r\n"], [b"\r"], [b"\r\n", b"\n"], [b"\r\n"] * 6 + [b"\r"]]

LOGPROBS = [
    b'{"content":[{"token":"}","logprob":-0.1,"top_logprobs":[{"token":"b"}]}],"refusal":null}',
    b'{"content":[{"token":"a","logprob":-2},1,{"logprob":0}]}',
    b'{"content":null}',
]
INVALID_LOGPROBS = [
    *(b"null", b'"a"', b"{},{}", b'{"content":[{}', b"{}]}", b"", b'{},"finish_reason":"error"'),
    *(b'{"content":\r[]}', b'{"content":\n[]}'),
    b'{"content":[{"token":%b}]}' % (b"[" * 300 + b"]" * 300),
]


def fill_frame(frame, text=b'"a"', padding=b'"x1"', number=b"7", logprobs=LOGPROBS[0]):
    frame = frame.replace(b"LOGPROBS", logprobs).replace(b"SPACES", b" " * (sum(text) % 4))
    return frame.replace(b"TEXT", text).replace(b"PADDING", padding).replace(b"NUMBER", number)


@st.composite
def generate_streams(draw):
    api = draw(st.sampled_from(list(CLOSING_FRAMES)))
    frames = [frame for name, frame in MERGEABLE_FRAMES * 2 + OTHER_FRAMES if name == api]
    is_valid = draw(st.booleans())
    values = st.tuples(
        st.sampled_from(TEXTS if is_valid else TEXTS * 8 + INVALID_TEXTS),
        st.sampled_from([b'"x1"', b'"y"'] * 8 + [b'"a b"', b'"a\\u0020b"', b'"x","note":"n"']),
        st.sampled_from([b"7", b"10"] if is_valid else [b"7", b"10"] * 8 + [b"07", b'1,"a":"b"']),
        st.sampled_from(LOGPROBS if is_valid else LOGPROBS * 8 + INVALID_LOGPROBS),
    )
    runs = st.lists(st.tuples(st.sampled_from(frames), st.lists(values, max_size=6)), max_size=4)
    filled = [fill_frame(frame, *row) for frame, rows in draw(runs) for row in rows]
    filled.append(CLOSING_FRAMES[api])
    line_ends = cycle(draw(st.sampled_from(LINE_END_CYCLES)))
    filled = [re.sub(b"\n", lambda _: next(line_ends), frame) for frame in filled]
    stream = b"".join(filled)
    cuts = sorted(draw(st.sets(st.integers(0, len(stream)), max_size=3)) | {0, len(stream)})
    return api, draw(st.sampled_from([filled, [stream[a:b] for a, b in pairwise(cuts)]]))


def assemble_stream(api, chunks, *, is_merged=True):
    """Return the encoded response, whether there was an error, and the number of events parsed."""
    assembler, events, has_error = get_adapter(api).create_stream_assembler(), [], False
    add_event = assembler._add_event
    assembler._add_event = lambda event, name: (events.append(name), add_event(event, name))
    if not is_merged:
        assembler._is_fragment = lambda event, text: False
    for chunk in [OPENING_FRAMES.get(api, b""), *chunks, b"\n\n\n"]:
        try:
            assembler.feed(chunk)
        except BrokenStreamError, ProviderError:
            has_error = True
    response_json = orjson.dumps(assembler.build_partial_response())
    return re.sub(rb"msg_scoregate_\w+", b"", response_json), has_error, len(events)


@settings(max_examples=300)
@given(generate_streams())
def test_merging_does_not_change_the_result(stream):
    assert assemble_stream(*stream)[:2] == assemble_stream(*stream, is_merged=False)[:2]


@pytest.mark.parametrize(("api", "frame"), MERGEABLE_FRAMES)
def test_no_pair_of_invalid_values_is_merged_into_valid_text(api, frame):
    for first_text in INVALID_TEXTS:
        for second_text in INVALID_TEXTS:
            texts = [b'"a"', first_text, second_text, b'"b"', b'"c"']
            chunks = [b"".join(fill_frame(frame, text) for text in texts)]
            expected = assemble_stream(api, chunks, is_merged=False)
            assert assemble_stream(api, chunks)[:2] == expected[:2]


def test_no_pair_of_invalid_logprobs_is_merged_into_valid_logprobs():
    frame = CHAT % (b'{"content":TEXT},"logprobs":LOGPROBS', b"")
    for pair in product(INVALID_LOGPROBS, repeat=2):
        chunks = [
            b"".join(fill_frame(frame, logprobs=value) for value in [*LOGPROBS, *pair, b"{}"])
        ]
        expected = assemble_stream("chat", chunks, is_merged=False)
        assert assemble_stream("chat", chunks)[:2] == expected[:2]


@pytest.mark.parametrize(
    "texts",
    [
        ["data:a/b;base64,", "sec", "ret"],
        ["data:", "a/b;base", "64,", "secret"],
        ["41", "11"],
    ],
)
@pytest.mark.parametrize("first_frame", [b"", CUSTOM_CALL_FRAME], ids=["none", "custom_call"])
@pytest.mark.parametrize(("api", "frame"), MERGEABLE_FRAMES)
def test_merging_exempts_no_text_from_checks(api, frame, first_frame, texts):
    run = b"".join(fill_frame(frame, orjson.dumps(text)) for text in texts)
    chunks = [first_frame, run, run, CLOSING_FRAMES[api]]
    assert assemble_stream(api, chunks)[:2] == assemble_stream(api, chunks, is_merged=False)[:2]


def test_function_arguments_of_a_custom_call_are_checked_as_one_string():
    frame = CHAT % (b'{"tool_calls":[{"index":0,"function":{"arguments":TEXT}}]}', b"")
    run = b"".join(fill_frame(frame, text) for text in (b'"data:a/b;base64,"', b'"sec"', b'"ret"'))
    response, *_ = assemble_stream("chat", [CUSTOM_CALL_FRAME, run])
    assert orjson.loads(response)["streamed_strings"] == ["data:a/b;base64,secret"]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("is_one_chunk", [True, False])
@pytest.mark.parametrize(("api", "frame"), MERGEABLE_FRAMES)
def test_a_long_run_is_parsed_as_few_events(api, frame, is_one_chunk, line_end):
    frame = frame.replace(b"\n", line_end)
    texts = [f" {index}" for index in range(2000)]
    frames = [fill_frame(frame, orjson.dumps(text)) for text in texts] + [CLOSING_FRAMES[api]]
    response, has_error, event_count = assemble_stream(
        api, [b"".join(frames)] if is_one_chunk else frames
    )
    assert "".join(texts).encode() in response
    assert not has_error
    assert event_count < 20


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_run_ends_before_a_frame_whose_constants_have_equal_lengths(line_end):
    frames = [
        fill_frame(GEMINI % (b"", b',"index": %d' % index), b'"%d"' % index) * 20
        for index in (0, 1, 0)
    ]
    chunks = [b"".join(frames).replace(b"\n", line_end)]
    response, _, event_count = assemble_stream("gemini", chunks)
    assert response == assemble_stream("gemini", chunks, is_merged=False)[0]
    assert event_count < 10


@pytest.mark.parametrize("is_one_chunk", [True, False])
def test_a_closing_frame_that_resembles_the_run_ends_it_at_once(is_one_chunk):
    frames = [fill_frame(GEMINI % (b"", b""))] * 200
    frames.append(fill_frame(GEMINI % (b"", b',"finishReason": "STOP"')))
    chunks = [b"".join(frames)] if is_one_chunk else frames
    assert assemble_stream("gemini", chunks)[2] < 5
    assembler = get_adapter("gemini").create_stream_assembler()
    for chunk in chunks:
        assembler.feed(chunk)
    assert assembler.is_complete
