"""Responses and streams of Anthropic's Messages API, with the padding that the provider adds."""

import json

import anthropic

USAGE = {"input_tokens": 9, "output_tokens": 7}
_DELTA_TYPES = {"text": "text_delta", "thinking": "thinking_delta"}


def build_anthropic_message(*blocks, **fields):
    """A string among `blocks` is a text block."""
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    envelope = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    return envelope | {"content": content, "stop_reason": "end_turn", "usage": USAGE} | fields


def build_anthropic_events(message, split_text):
    """Return the events that stream `message`. `split_text` returns the fragments of a string."""
    start = message | {"content": [], "stop_reason": None, "usage": USAGE | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(message["content"]):
        empty_block, deltas = _split_block(block, split_text)
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty_block},
            *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    usage = {"input_tokens": None, "output_tokens": USAGE["output_tokens"]}
    delta = {"stop_reason": message["stop_reason"]}
    closing_event = {"type": "message_delta", "delta": delta, "usage": usage}
    return [*events, closing_event, {"type": "message_stop"}]


def build_anthropic_frames(message, split_text):
    return [
        b"event: %b\ndata: %b%b}\n\n"
        % (
            event["type"].encode(),
            json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode()[:-1],
            b" " * (index * 7 % 16),
        )
        for index, event in enumerate(build_anthropic_events(message, split_text))
    ]


def create_anthropic_client(gateway, **options):
    defaults = {"base_url": gateway.url, "api_key": "k", "max_retries": 0, "timeout": 20}
    return anthropic.Anthropic(**defaults | options)


def _split_block(block, split_text):
    if "input" in block:
        fragments = split_text(json.dumps(block["input"]))
        deltas = [{"type": "input_json_delta", "partial_json": text} for text in ["", *fragments]]
        return block | {"input": {}}, deltas
    if (key := block["type"]) not in _DELTA_TYPES:
        return block, []
    deltas = [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())]
    deltas += [{"type": _DELTA_TYPES[key], key: text} for text in split_text(block[key])]
    if "signature" in block:
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    return {"type": key, key: ""}, deltas
