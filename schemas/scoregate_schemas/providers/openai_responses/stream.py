"""Assembles a stream of the Responses API."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import chain
from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.errors import BrokenStreamError
from scoregate_schemas.providers.content import read_answer, read_text
from scoregate_schemas.providers.openai_responses.fallback import build_message_item
from scoregate_schemas.providers.openai_responses.response import (
    MESSAGE_SEPARATOR,
    SCHEMA,
    STREAMED_ANSWERS_KEY,
    is_commentary,
    list_message_texts,
    read_error,
    read_tool_call,
    redact_item,
)
from scoregate_schemas.providers.provider_errors import find_error, parse_error
from scoregate_schemas.providers.response_strings import compact_logprobs
from scoregate_schemas.providers.stream_assembler import StreamAssembler

_CLOSING_TYPES = ("response.completed", "response.incomplete")
_ERROR_TYPES = ("error", "response.error", "response.failed")
_TEXT_DELTA_TYPES = ("response.output_text.delta", "response.refusal.delta")
_TEXT_DONE_TYPES = (
    "response.output_text.done",
    "response.refusal.done",
    "response.content_part.done",
)
# An event with only these keys, apart from `delta`, has no string to collect.
_PLAIN_EVENT_KEYS = frozenset(
    {
        *("type", "sequence_number", "logprobs", "obfuscation"),
        *("output_index", "item_id", "content_index", "summary_index"),
    }
)

# The event type, the item, and the indices within the item. Deltas with one location are joined.
type _Location = tuple[str, Hashable, Hashable, Hashable]


class ResponsesStreamAssembler(StreamAssembler):
    """The closing event should repeat all earlier events, but some providers omit or alter text."""

    def __init__(self) -> None:
        super().__init__(SCHEMA)
        self._response: Body = {}
        self._done_items: list[Body] = []
        self._deltas: dict[_Location, list[str]] = defaultdict(list)
        self._done_texts: dict[str, Hashable] = {}  # each text, and the key of its item
        self._done_keys: set[Hashable] = set()
        self._commentary_keys: set[Hashable] = set()

    def _add_event(self, event: Body, name: bytes) -> None:
        kind = str(event.get("type"))
        if name == b"error" or kind in _ERROR_TYPES or find_error(event):
            source = event["response"] if isinstance(event.get("response"), dict) else event
            self._add_failed_output(source)
            raise parse_error(source.get("error") or event | {"type": None})
        item_key = event["output_index"] if "output_index" in event else event.get("item_id")
        location = (kind, item_key, event.get("content_index"), event.get("summary_index"))
        if isinstance(event.get("delta"), str) and kind != "response.audio.delta":
            self._deltas[location].append(delta := event.pop("delta"))
            self._count_retained(delta)
        elif kind in _TEXT_DELTA_TYPES:
            self._deltas[location].append(read_answer(event.get("delta")))
        elif kind in _TEXT_DONE_TYPES:
            self._add_done_text(event, item_key)
        elif isinstance(event.get("item"), dict):
            self._add_item(event, item_key)
        elif isinstance(event.get("response"), dict):
            self._add_response(kind, event.pop("response"))
        if " " in kind or not _PLAIN_EVENT_KEYS.issuperset(event):
            root = (location, event.get("annotation_index"))
            SCHEMA.visit_output(event, self._collect_value, root)

    def _is_fragment(self, event: Body, text: str) -> bool:
        kind = str(event.get("type"))
        return (
            event.get("delta") == text
            and event.keys() - _PLAIN_EVENT_KEYS == {"delta"}
            and " " not in kind
            and kind not in (*_ERROR_TYPES, "response.audio.delta")
        )

    def _add_done_marker(self) -> None:
        """Some proxies send the marker, but only a closing event completes the response."""

    def _build_response(self) -> Body:
        closing_items = filter_objects(self._response.get("output"))
        output, repeated_items = closing_items, self._done_items
        if not output or _count_tool_calls(repeated_items) > _count_tool_calls(output):
            output, repeated_items = repeated_items, output
        if not (self.is_complete or closing_items):
            output = [*output, *self._list_open_messages()]
        answers = self._list_answers(output, repeated_items)
        if answers and not _read_answer(output).strip():
            output = _insert_message(output, answers[0])
        other_answers = {STREAMED_ANSWERS_KEY: answers[1:]} if answers[1:] else {}
        return self._response | {"output": output} | other_answers

    def _list_open_messages(self) -> list[Body]:
        """Return the messages that are still being written, which continue the finished ones."""
        return [
            build_message_item("".join(parts))
            | {"phase": "commentary" if key in self._commentary_keys else None}
            for key, parts in self._join_deltas().items()
            if key not in self._done_keys
        ]

    def _list_joined_strings(self) -> list[str]:
        """A client also concatenates the deltas of all messages."""
        all_messages = "".join(chain.from_iterable(self._join_deltas().values()))
        deltas = map("".join, self._deltas.values())
        return [*deltas, all_messages, *super()._list_joined_strings()]

    def _add_done_text(self, event: Body, item_key: Hashable) -> None:
        part = event["part"] if isinstance(event.get("part"), dict) else event
        if part.get("type") != "reasoning_text":
            self._done_texts[read_answer(part.get("text") or part.get("refusal"))] = item_key

    def _add_item(self, event: Body, item_key: Hashable) -> None:
        item = event["item"] = _compact_item(event["item"])
        item_key = item.get("id") if item_key is None else item_key
        if is_commentary(item):
            self._commentary_keys.add(item_key)
        if event.get("type") == "response.output_item.done":
            self._done_keys.add(item_key)
            self._done_items.append(item)
            self._count_retained(item)

    def _add_response(self, kind: str, response: Body) -> None:
        if error := read_error(response):
            self._add_failed_output(response)
            raise error
        if self.is_complete:
            raise BrokenStreamError("has a response after its closing event")
        if isinstance(response.get("output"), list):
            response["output"] = list(map(_compact_item, response["output"]))
        if self._response and self._response != response:  # it is about to be replaced
            self._collect_strings(SCHEMA.list_response_strings(self._response))
        self._response = response
        self._count_retained(response)
        self.is_complete = kind in _CLOSING_TYPES

    def _add_failed_output(self, response: Body) -> None:
        if output := list(map(_compact_item, filter_objects(response.get("output")))):
            self._response["output"] = output
            self._count_retained(output)

    def _join_deltas(self) -> dict[Hashable, list[str]]:
        """Return the parts of each message."""
        parts_by_message: dict[Hashable, list[str]] = defaultdict(list)
        for (kind, item_key, *_), deltas in self._deltas.items():
            if kind in _TEXT_DELTA_TYPES:
                parts_by_message[item_key].append("".join(deltas))
        return parts_by_message

    def _list_answers(self, output: list[Body], repeated_items: list[Body]) -> list[str]:
        """Return each version of the answer, since a caller may read any kind of event."""
        parts_by_message = self._join_deltas()
        streamed_texts = {key: "".join(parts) for key, parts in parts_by_message.items()}
        output_texts = list_message_texts(output)
        answers = [_read_answer(output)]
        if "".join(streamed_texts.values()).strip() != "".join(output_texts).strip():
            answers.append(self._join_answer({t: key for key, t in streamed_texts.items()}))
        known_texts = {
            text.strip()
            for text in chain(
                output_texts,
                _list_part_texts(output),
                streamed_texts.values(),
                *parts_by_message.values(),
            )
        }
        done_texts = {_read_answer([item]): "" for item in repeated_items} | self._done_texts
        unknown_texts = {t: key for t, key in done_texts.items() if t.strip() not in known_texts}
        answers.append(self._join_answer(unknown_texts))
        return list(dict.fromkeys(filter(str.strip, answers)))

    def _join_answer(self, item_keys_by_text: Mapping[str, Hashable]) -> str:
        return MESSAGE_SEPARATOR.join(
            text
            for text, key in item_keys_by_text.items()
            if text and key not in self._commentary_keys
        )


def _compact_item(item: Any) -> Any:
    """Remove the alternative tokens, which can take a hundred times the memory of the text."""
    for part in filter_objects(item.get("content") if isinstance(item, dict) else None):
        if isinstance(part.get("logprobs"), list):
            part["logprobs"] = compact_logprobs(part["logprobs"])
    return redact_item(item)


def _list_part_texts(output: list[Body]) -> list[str]:
    return [read_text([part]) for item in output for part in filter_objects(item.get("content"))]


def _read_answer(output: list[Body]) -> str:
    texts = list_message_texts([item for item in output if not is_commentary(item)])
    return MESSAGE_SEPARATOR.join(filter(None, texts))


def _count_tool_calls(output: list[Body]) -> int:
    return sum(read_tool_call(item) is not None for item in output)


def _insert_message(output: list[Body], text: str) -> list[Any]:
    """Insert `text` after the calls that the provider ran, and before those left to the caller."""
    finished_items: list[Body] = []
    pending_calls: list[Body] = []
    for item in output:
        is_pending = "call_id" in item or item.get("type") == "mcp_approval_request"
        (pending_calls if is_pending else finished_items).append(item)
    return [*finished_items, build_message_item(text), *pending_calls]
