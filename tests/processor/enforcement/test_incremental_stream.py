"""What an incremental stream releases, with a real scorer in place of the workers."""

import asyncio
import re
from itertools import accumulate, batched, cycle, pairwise, takewhile
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoregate_processor.client.decision_client import DecisionClient
from scoregate_processor.client.event_encoding import prepare_request
from scoregate_processor.enforcement.incremental_stream import IncrementalStream, StreamRequest
from scoregate_schemas.errors import BrokenStreamError
from scoregate_schemas.providers.registry import get_adapter, read_exchange
from scoregate_scorer import Scorer
from tests.support.anthropic_streams import build_anthropic_frames, build_anthropic_message
from tests.support.caller import encode_chat_chunk, encode_frame
from tests.support.gemini_streams import build_gemini_events, encode_gemini_frames
from tests.support.policies import build_policy, build_response
from tests.support.streams import (
    build_chat_frames,
    build_responses_frames,
    read_answers,
    split_tokens,
)

CONTEXT = "Returns take 10 days. Shipping costs $4. Refunds go to the original card."
REQUEST = {"verdictan": {"context_documents": [CONTEXT]}}
BANS = [
    {"type": "not-icontains", "value": "project falcon"},
    {"type": "not-contains", "value": "Dr. Mallory"},
    {"type": "not-regex", "value": r"(?:\d{4} ){3}\d{4}|sk-\w{40}"},
]
SCORERS = {
    name: Scorer(build_policy(rules))
    for name, rules in {
        "bans": {"assertions": BANS},
        "addresses": {"assertions": [*BANS, {"type": "not-regex", "value": r"[\w.]+@\w+"}]},
        "length": {"assertions": BANS, "min_output_chars": 60, "min_sentences": 2},
        "grounding": {"assertions": BANS, "thresholds": {"min_faithfulness": 0.8}},
    }.items()
}
SAFE_PARTS = [
    *("Returns take 10 days. ", "Shipping costs $4. ", "Refunds go to the original card.\n\n"),
    *("total += price\n" * 20, "สินค้าคืนได้" * 30),
]
BANNED_PARTS = ["Ask about Project Falcon ", "4111 1111 1111 1111 ", f"sk-{'Zq7' * 14} "]
PARTS = [*SAFE_PARTS * 3, *BANNED_PARTS, "See Dr. Mallory. ", "Shipping costs $4.75. "]


class LocalStream:
    """Runs an `IncrementalStream`, whose checks take `delay` turns of the event loop."""

    def __init__(self, scorer, api="chat", delay=0):
        self.releases, self.interruptions = [], []
        self.client = DecisionClient(brokers="127.0.0.1:1")  # it never connects
        self.client.prefixes = SimpleNamespace(check_prefix=self._check_prefix)
        self.client.publish_interrupted = lambda *_, **fields: self.interruptions.append(fields)
        self._scorer, self._delay = scorer, delay
        reservation, adapter = self.client.admit(), get_adapter(api)
        request = StreamRequest(self.client, adapter, prepare_request(REQUEST), reservation, "e", 0)
        self.stream = IncrementalStream(request, 2**30, self._send_frames)

    def read_chunks(self, chunks):
        async def generate_chunks():
            for chunk in chunks:
                yield chunk
                for _ in range(4):
                    await asyncio.sleep(0)

        return asyncio.run(self.stream.read_chunks(generate_chunks()))

    async def _check_prefix(self, _event_id, _request, response, **_):
        exchange = read_exchange(REQUEST, response)
        exchange.is_prefix = exchange.is_unfinished = True
        result = self._scorer.score_exchange(exchange)
        for _ in range(self._delay):
            await asyncio.sleep(0)
        return result

    async def _send_frames(self, frames):
        self.releases.append(frames)


def split_by_lengths(data, lengths):
    offsets = takewhile(lambda offset: offset < len(data), accumulate(cycle(lengths), initial=0))
    return [data[start:end] for start, end in pairwise([*offsets, len(data)])]


def build_cited_frames(tokens):
    """Citations cut an Anthropic answer into blocks, here of five tokens each."""
    blocks = {"".join(block): block for block in batched(tokens, 5, strict=False)}
    message = build_anthropic_message(*map("".join, batched(tokens, 5, strict=False)))
    return build_anthropic_frames(message, blocks.get)


FRAME_BUILDERS = {
    "chat": lambda token_lists: build_chat_frames(*token_lists),
    "responses": lambda token_lists: build_responses_frames(token_lists[0]),
    "messages": lambda token_lists: build_cited_frames(token_lists[0]),
    "gemini": lambda token_lists: encode_gemini_frames(build_gemini_events(*token_lists), b"\n\n"),
}


@settings(max_examples=160)
@given(
    answers=st.lists(
        st.lists(st.sampled_from(PARTS), min_size=1, max_size=8).map("".join),
        min_size=1,
        max_size=2,
    ),
    token_lengths=st.lists(st.integers(1, 24), min_size=1, max_size=6),
    chunk_lengths=st.lists(st.integers(20, 400), min_size=1, max_size=4),
    api=st.sampled_from(sorted(FRAME_BUILDERS)),
    line_end=st.sampled_from([b"\n", b"\r\n"]),
    policy=st.sampled_from(sorted(SCORERS)),
    delay=st.sampled_from([0, 30]),
)
def test_no_released_prefix_would_be_stopped(
    answers, token_lengths, chunk_lengths, api, line_end, policy, delay
):
    token_lists = [split_by_lengths(answer, token_lengths) for answer in answers]
    content = b"".join(FRAME_BUILDERS[api](token_lists)).replace(b"\n", line_end)
    local = LocalStream(SCORERS[policy], api, delay)
    local.read_chunks(split_by_lengths(content, chunk_lengths))
    assert b"".join(local.releases) + local.stream.content == content
    for released in accumulate(local.releases):
        for text in read_answers(released):
            assert SCORERS[policy].score(REQUEST, build_response(text)).outcome == "allow"
            assert not re.search("Proj|411|sk-", text)
    released_chars = sum(map(len, read_answers(b"".join(local.releases))))
    assert local.stream.released_chars == released_chars


@pytest.mark.parametrize("part", SAFE_PARTS)
@pytest.mark.parametrize("choice_count", [1, 2])
def test_most_of_an_allowed_answer_is_released_early(part, choice_count):
    answer = part * (3000 // len(part))
    frames = build_chat_frames(*[split_tokens(answer)] * choice_count)
    local = LocalStream(SCORERS["bans"])
    local.read_chunks(frames)
    assert len(local.releases) > 2
    assert local.stream.released_chars > choice_count * len(answer) / 3
    assert b'"stop"' not in b"".join(local.releases)


def test_released_frames_leave_the_reservation():
    frames = build_chat_frames(split_tokens("Returns take 10 days. " * 600))
    local = LocalStream(SCORERS["bans"])
    local.read_chunks(frames)
    assert local.client.admission.held_bytes < sum(map(len, frames)) * 2 / 3


def test_reasoning_is_checked_and_released_before_the_answer():
    for reasoning, expected in (("I will look. " * 9, True), ("Project Falcon. " * 9, False)):
        local = LocalStream(SCORERS["bans"], "responses")
        local.read_chunks(build_responses_frames(split_tokens(CONTEXT), split_tokens(reasoning)))
        assert (b"Returns" in b"".join(local.releases)) is expected
        assert b"Falcon" not in b"".join(local.releases)


@pytest.mark.parametrize(
    "delta",
    [
        {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "pay", "arguments": "{}"}}]},
        {"audio": {"data": "AAAA", "transcript": "Hi"}},
    ],
)
def test_a_tool_call_or_audio_holds_everything_after_it(delta):
    first, last = encode_chat_chunk("Let me pay. "), encode_chat_chunk("It is paid now. " * 5)
    local = LocalStream(SCORERS["bans"])
    local.read_chunks([first, encode_frame({"choices": [{"delta": delta}]}), last, b"data: [DONE]"])
    assert local.releases == [first]


@pytest.mark.parametrize("reasoning_count", [100, 700])
def test_the_first_sentence_after_long_reasoning_is_released_at_once(reasoning_count):
    tokens = split_tokens("Returns take ten days. Shipping costs")
    local = LocalStream(SCORERS["bans"], "responses")
    reasoning_tokens = split_tokens("I will look. " * reasoning_count)
    local.read_chunks(build_responses_frames(tokens + [" more"] * 30, reasoning_tokens))
    assert read_answers(b"".join(local.releases)) == ["Returns take ten days."]


def test_a_second_message_continues_a_first_that_is_too_short():
    first, second = (build_responses_frames(split_tokens(t)) for t in ("Sure.", CONTEXT * 2))
    second = [frame.replace(b'"output_index": 0', b'"output_index": 1') for frame in second]
    local = LocalStream(SCORERS["length"], "responses")
    local.read_chunks(first[:-1] + second[1:])
    assert local.stream.released_chars > 60


@pytest.mark.parametrize(
    ("key", "pattern"),
    [
        (f"eyJ{'hb' * 90}.eyJ{'zd' * 400}.{'Sf' * 40}", r"eyJ\w+\.eyJ\w+\.\w+"),
        (
            "-----BEGIN PRIVATE KEY-----\n" + f"{'MIIE' * 16}\n" * 25 + "-----END PRIVATE KEY-----",
            r"(?s)BEGIN PRIVATE KEY.*END PRIVATE KEY",
        ),
    ],
    ids=["jwt", "pem"],
)
def test_no_part_of_a_key_leaves_even_if_it_exceeds_the_lookahead(key, pattern):
    local = LocalStream(
        Scorer(build_policy({"assertions": [{"type": "not-regex", "value": pattern}]}))
    )
    local.read_chunks(
        build_chat_frames(split_by_lengths(f"Here it is. {key} and {'x = 1 ' * 99}", [4]))
    )
    assert read_answers(b"".join(local.releases)) == ["Here it is. "]


def test_a_function_call_of_the_responses_api_holds_everything_after_it():
    frames = build_responses_frames(split_tokens(CONTEXT))
    item = {"type": "function_call", "call_id": "c", "name": "pay", "arguments": ""}
    frames.insert(1, encode_frame({"type": "response.output_item.added", "item": item}))
    local = LocalStream(SCORERS["bans"], "responses")
    local.read_chunks(frames)
    assert local.releases == []


@pytest.mark.parametrize(
    ("kind", "is_released"), [("server_tool_use", True), ("tool_use", False), ("future", False)]
)
def test_an_anthropic_block_for_the_caller_holds_everything_after_it(kind, is_released):
    message = build_anthropic_message({"type": kind, "name": "pay", "input": {}}, CONTEXT)
    local = LocalStream(SCORERS["bans"], "messages")
    local.read_chunks(build_anthropic_frames(message, split_tokens))
    assert bool(local.releases) is is_released


@pytest.mark.parametrize(("text", "expected_chars"), [("It is free. And", [11]), ("It is", [])])
def test_a_broken_stream_is_published_only_if_text_has_left(text, expected_chars):
    local = LocalStream(SCORERS["bans"])
    with pytest.raises(BrokenStreamError):
        local.read_chunks(build_chat_frames(split_tokens(text))[:-2])
    assert [fields["released_chars"] for fields in local.interruptions] == expected_chars


@pytest.mark.parametrize("delay", [0, 30])
@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (["Write to", " jane", ".", "doe", "@example", ".com", ".", " Bye"], ""),
        (["Write to", " us", ".", " Ask", " jane", ".", "doe", "@example", ".com"], "Write to us."),
    ],
)
def test_no_part_of_a_dotted_address_leaves(tokens, expected, delay):
    local = LocalStream(SCORERS["addresses"], delay=delay)
    local.read_chunks(build_chat_frames([*tokens, *[" and"] * 30]))
    assert "".join(read_answers(b"".join(local.releases))) == expected
