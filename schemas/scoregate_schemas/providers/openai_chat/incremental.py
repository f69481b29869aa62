"""Reads single chunks of a Chat Completions stream, and ends one that was partly released."""

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.frames import TextDelta
from scoregate_schemas.providers.openai_chat.fallback import build_stream_events
from scoregate_schemas.providers.openai_chat.response import read_reasoning

# Audio can run ahead of its transcript, which is all that a policy reads.
_HELD_KEYS = ("tool_calls", "function_call", "audio")


def read_text_deltas(event: Body) -> list[TextDelta] | None:
    deltas = []
    for choice in filter_objects(event.get("choices")):
        delta, index = choice.get("delta") or {}, choice.get("index") or 0
        if not (isinstance(delta, dict) and isinstance(index, int)) or choice.get("message"):
            return None
        if choice.get("finish_reason") or any(map(delta.get, _HELD_KEYS)):
            return None
        texts = {
            "reasoning": read_reasoning(delta),
            "content": read_text(delta.get("content")),
            "refusal": read_text(delta.get("refusal")),
        }
        deltas += [
            TextDelta(index, field, text, field != "reasoning")
            for field, text in texts.items()
            if text
        ]
    return deltas


class ChatStreamEnding:
    def add_frames(self, frames: bytes) -> None:
        """No chunk refers to an earlier one."""

    def build_events(self, fallback_response: Body) -> list[Body]:
        events = build_stream_events(fallback_response)
        for event in events:
            [choice] = event["choices"]
            if choice["finish_reason"]:
                choice["finish_reason"] = "content_filter"
            elif refusal := choice["delta"].get("refusal"):
                choice["delta"] = {"refusal": refusal}
            else:  # a client would append a second role to the first
                choice["delta"] = {"content": f"\n\n{choice['delta']['content']}"}
        return events
