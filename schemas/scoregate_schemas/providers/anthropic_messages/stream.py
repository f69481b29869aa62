"""Assembles a Messages stream."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from scoregate_schemas.codec import Body, decode_json, filter_objects
from scoregate_schemas.errors import InputError, UnreadableResponseError
from scoregate_schemas.providers.anthropic_messages.blocks import CALL_TYPES, is_text
from scoregate_schemas.providers.anthropic_messages.errors import convert_error
from scoregate_schemas.providers.anthropic_messages.response import SCHEMA
from scoregate_schemas.providers.content import read_answer
from scoregate_schemas.providers.provider_errors import find_error
from scoregate_schemas.providers.stream_assembler import StreamAssembler

# For each type of delta, the field whose strings a client concatenates.
_FRAGMENT_KEYS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}


class MessagesStreamAssembler(StreamAssembler):
    """Removes from each event what the response will hold, and collects the strings that remain."""

    def __init__(self) -> None:
        super().__init__(SCHEMA)
        self._envelope: Body = {"type": "message", "role": "assistant"}
        self._usage: Body = {}
        self._blocks: list[_BlockAssembler] = []
        self._texts: list[str] = []  # in the order of arrival, in which a client may show them

    def _add_event(self, event: Body, name: bytes) -> None:
        if name == b"error" or find_error(event):
            raise convert_error(event.get("error") or event)
        match event.get("type") or name.decode(errors="replace"):
            case "content_block_delta":
                self._add_delta(event.get("index"), _pop_object(event, "delta"))
            case "content_block_start":
                if event.get("index") != len(self._blocks):
                    raise UnreadableResponseError  # clients differ in how they would index it
                self._add_block(_pop_object(event, "content_block"))
            case "message_start":
                self._add_message(_pop_object(event, "message"))
            case "message_delta":
                self._add_envelope(_pop_object(event, "delta"))
                self._add_envelope({k: v for k, v in event.items() if k != "type"})
                return
            case "message_stop":
                self.is_complete = True
        SCHEMA.visit_output(event, self._collect_value)

    def _is_fragment(self, event: Body, text: str) -> bool:
        match event:
            case {"type": "content_block_delta", "delta": {"type": str(kind)} as delta}:
                is_appended = delta.get(_FRAGMENT_KEYS.get(kind)) == text
                return is_appended and SCHEMA.list_strings(event) == [text]
        return False

    def _add_done_marker(self) -> None:
        """Some routers send it after `message_stop`. It does not replace that event."""

    def _build_response(self) -> Body:
        content = [block.build_block() for block in self._blocks]
        return self._envelope | {"content": content, "usage": self._usage.copy()}

    def _list_joined_strings(self) -> list[str]:
        strings = super()._list_joined_strings()
        indexed_texts = [text for block in self._blocks for text in block.fragments["text"]]
        return strings if indexed_texts == self._texts else [*strings, "".join(self._texts)]

    def _add_message(self, message: Body) -> None:
        content = message.pop("content", None) or []
        if self._blocks or filter_objects(content) != content:
            raise UnreadableResponseError
        for block in content:
            self._add_block(block)
        self._add_envelope(message)

    def _add_envelope(self, fields: Body) -> None:
        """Token counts are running totals, and a null leaves the earlier value."""
        SCHEMA.visit_output(fields.pop("content", None), self._collect_value, "content")
        SCHEMA.visit_envelope(fields, self._collect_value)
        self._count_retained(fields)
        if isinstance(usage := fields.pop("usage", None), dict):
            self._usage |= {key: value for key, value in usage.items() if value is not None}
        self._envelope |= {k: v for k, v in fields.items() if v or k not in self._envelope}

    def _add_block(self, fields: Body) -> None:
        self._count_retained(fields)
        self._blocks.append(block := _BlockAssembler(fields))
        if is_text(fields) and (text := read_answer(fields.get("text"))):
            self._texts.append(text)
            block.fragments["text"].append(text)
        if fields.get("input"):  # any `partial_json` replaces it
            SCHEMA.visit_output(fields, self._collect_value, len(self._blocks))

    def _add_delta(self, index: Any, delta: Body) -> None:
        if not (isinstance(index, int) and 0 <= index < len(self._blocks)):
            raise UnreadableResponseError
        block = self._blocks[index]
        if key := _FRAGMENT_KEYS.get(delta.get("type", "")):
            if not isinstance(text := delta.pop(key, None), str):
                raise UnreadableResponseError
            block.fragments[key].append(text)
            if key != "text":
                # Parsing drops a repeated key of `partial_json`, so its raw text is checked too.
                self._collect_fragment((index, key), text)
            elif is_text(block.fields):
                self._texts.append(text)
                self._count_retained(text)
            else:
                raise UnreadableResponseError  # some clients would show it as the answer
            if len(delta) == 1:
                return
        elif delta.get("type") == "citations_delta" and is_text(block.fields):
            block.citations.append(citation := delta.pop("citation", None))
            self._count_retained(citation)
        SCHEMA.visit_output(delta, self._collect_value, (index, "delta"))


class _BlockAssembler:
    def __init__(self, fields: Body) -> None:
        self.fields = fields
        self.fragments: dict[str, list[str]] = defaultdict(list)
        self.citations: list[Any] = []

    def build_block(self) -> Body:
        block = self.fields.copy()
        if is_text(block):
            block["text"] = "".join(self.fragments["text"])
            if self.citations:
                earlier = block.get("citations") or []
                block["citations"] = (
                    earlier if isinstance(earlier, list) else [earlier]
                ) + self.citations
        elif block["type"] == "thinking":
            block["thinking"] = "".join(
                [read_answer(block.get("thinking")), *self.fragments["thinking"]]
            )
        elif block["type"] in CALL_TYPES and (text := "".join(self.fragments["partial_json"])):
            block["input"] = _parse_input(text)
        return block


def _parse_input(text: str) -> Any:
    """Return `text` itself unless it is a JSON object. `max_tokens` can truncate it."""
    with suppress(InputError):
        if isinstance(value := decode_json(text.encode()), dict):
            return value
    return text


def _pop_object(event: Body, key: str) -> Body:
    if not isinstance(value := event.pop(key, None), dict):
        raise UnreadableResponseError
    return value
