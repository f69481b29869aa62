"""Provider streams with one frame for each token, and the text that a caller reads from them."""

import asyncio
import json
import re
from itertools import chain, zip_longest

from tests.support.caller import encode_frame
from tests.support.provider import EVENT_STREAM, start_event_stream

_ENVELOPE = {"id": "r1", "model": "m"}


def split_tokens(text):
    """Split as a model does: a space belongs to the next word, and punctuation stands alone."""
    return re.findall(r"(?s) ?[^\W\d]+| ?\d{1,3}|.", text)


def build_chat_frames(*token_lists):
    """Each list is one choice. Their tokens alternate."""

    def encode_chunk(index, delta, finish_reason=None):
        choice = {"index": index, "delta": delta, "finish_reason": finish_reason}
        fields = {"object": "chat.completion.chunk", "created": 1, "choices": [choice]}
        return encode_frame(_ENVELOPE | fields)

    choices = [
        [
            encode_chunk(index, {"role": "assistant", "content": ""}),
            *(encode_chunk(index, {"content": token}) for token in tokens),
            encode_chunk(index, {}, "stop"),
        ]
        for index, tokens in enumerate(token_lists)
    ]
    return [*filter(None, chain.from_iterable(zip_longest(*choices))), b"data: [DONE]\n\n"]


def build_responses_frames(tokens, reasoning_tokens=()):
    part = {"type": "output_text", "text": "".join(tokens), "annotations": []}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": [part]}
    response = _ENVELOPE | {"object": "response", "created_at": 1, "output": []}
    events, output = [("created", {"response": response | {"status": "in_progress"}})], []
    if reasoning_tokens:
        summary = [{"type": "summary_text", "text": "".join(reasoning_tokens)}]
        output.append(item := {"id": "rs_1", "type": "reasoning", "summary": summary})
        location = {"item_id": "rs_1", "output_index": 0, "summary_index": 0}
        events += [
            ("output_item.added", {"output_index": 0, "item": item | {"summary": []}}),
            *(("reasoning_summary_text.delta", location | {"delta": t}) for t in reasoning_tokens),
            ("output_item.done", {"output_index": 0, "item": item}),
        ]
    index = {"output_index": len(output)}
    location = index | {"item_id": "msg_1", "content_index": 0}
    events += [
        ("output_item.added", index | {"item": message | {"content": []}}),
        ("content_part.added", location | {"part": part | {"text": ""}}),
        *(("output_text.delta", location | {"delta": token, "logprobs": []}) for token in tokens),
        ("output_text.done", location | {"text": part["text"], "logprobs": []}),
        ("output_item.done", index | {"item": message}),
        (
            "completed",
            {"response": response | {"status": "completed", "output": [*output, message]}},
        ),
    ]
    return [
        f"event: response.{name}\n".encode()
        + encode_frame({"type": f"response.{name}", "sequence_number": number} | fields)
        for number, (name, fields) in enumerate(events)
    ]


def build_frames(api, text):
    return (build_chat_frames if api == "chat" else build_responses_frames)(split_tokens(text))


def read_answers(content):
    """Return each choice's text in the bytes of a stream, without using the product's parser."""
    answers = {}
    for event in map(json.loads, re.findall(rb"data: (\{.*)", content)):
        for choice in event.get("choices", ()):
            text = choice["delta"].get("content") or ""
            answers[choice["index"]] = answers.get(choice["index"], "") + text
        for candidate in event.get("candidates", ()):
            text = "".join(part["text"] for part in candidate["content"]["parts"])
            answers[candidate["index"]] = answers.get(candidate["index"], "") + text
        if event.get("type") == "response.output_text.delta":
            answers[0] = answers.get(0, "") + event["delta"]
        if event.get("type") == "content_block_delta" and "text" in event["delta"]:
            answers[0] = answers.get(0, "") + event["delta"]["text"]
    return [text for _, text in sorted(answers.items())]


def send_frames(frames, interval_seconds=0.002, pause=None, content_type=EVENT_STREAM):
    """Return a `Provider.answer`. `pause` is a frame's index, and the event that it waits for."""

    async def send_stream(request, _):
        response = await start_event_stream(request, {"Content-Type": content_type})
        for index, frame in enumerate(frames):
            if pause and index == pause[0]:
                await asyncio.to_thread(pause[1].wait, 30)
            await response.write(frame)
            await asyncio.sleep(interval_seconds)
        return response

    return send_stream
