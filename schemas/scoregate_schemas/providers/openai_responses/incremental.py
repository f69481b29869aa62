"""Reads single events of a Responses stream, and ends one that was partly released."""

from collections import defaultdict
from collections.abc import Iterator

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.frames import TextDelta, decode_frames
from scoregate_schemas.providers.openai_responses.fallback import (
    NamedEvent,
    generate_item_events,
    number_events,
)

_TEXT_DELTA_TYPES = tuple(
    f"response.{name}.delta"
    for name in ("output_text", "refusal", "reasoning_text", "reasoning_summary_text")
)
_HELD_TYPE_PREFIXES = tuple(
    f"response.{name}"
    for name in ("completed", "incomplete", "audio", "function_call", "custom_tool_call")
)
# The provider has run these tools itself. A caller could act on any other item, so that waits.
_RELEASED_ITEM_TYPES = (
    *("message", "reasoning", "web_search_call", "file_search_call", "code_interpreter_call"),
    *("image_generation_call", "mcp_call", "mcp_list_tools"),
)


def read_text_deltas(event: Body) -> list[TextDelta] | None:
    kind = str(event.get("type"))
    if kind in _TEXT_DELTA_TYPES:
        keys = ("type", "output_index", "content_index", "summary_index")
        field, text = str([event.get(key) for key in keys]), read_text(event.get("delta"))
        return [TextDelta(0, field, text, "reasoning" not in kind)] if text else []
    if isinstance(item := event.get("item"), dict):
        return [] if item.get("type") in _RELEASED_ITEM_TYPES else None
    return None if kind.startswith(_HELD_TYPE_PREFIXES) else []


class ResponsesStreamEnding:
    """The official client requires each item that was added to be done, under the same id."""

    def __init__(self) -> None:
        self._items: dict[str, Body] = {}  # by `output_index`
        self._open_texts: dict[str, str] = defaultdict(str)  # of the items that are not done
        self._event_count = 0

    def add_frames(self, frames: bytes) -> None:
        deltas: dict[str, list[str]] = defaultdict(list)
        for event in decode_frames(frames):
            self._event_count += 1
            key = str(event.get("output_index"))
            if isinstance(event.get("item"), dict):
                self._items[key] = event["item"]
                self._open_texts[key] = ""
                if event.get("type") == "response.output_item.done":
                    del self._open_texts[key]
            elif event.get("type") == "response.output_text.delta":
                deltas[key].append(read_text(event.get("delta")))
        for key in deltas.keys() & self._open_texts:
            self._open_texts[key] += "".join(deltas[key])

    def build_events(self, fallback_response: Body) -> list[Body]:
        return number_events(self._generate_events(fallback_response), self._event_count)

    def _generate_events(self, fallback_response: Body) -> Iterator[NamedEvent]:
        output: list[Body] = []
        for key, item in self._items.items():
            if key in self._open_texts:
                item = _close_item(item, self._open_texts[key])
                yield "output_item.done", {"output_index": len(output), "item": item}
            output.append(item)
        [message] = fallback_response["output"]
        if "text" in (part := message["content"][0]):  # a client joins the texts of all messages
            message = message | {"content": [part | {"text": f"\n\n{part['text']}"}]}
        yield from generate_item_events(message, len(output))
        fields = {
            "status": "incomplete",
            "incomplete_details": {"reason": "content_filter"},
            "output": [*output, message],
        }
        yield "incomplete", {"response": fallback_response | fields}


def _close_item(item: Body, text: str) -> Body:
    content = {"content": [{"type": "output_text", "text": text, "annotations": []}]}
    return item | {"status": "incomplete"} | (content if text else {})
