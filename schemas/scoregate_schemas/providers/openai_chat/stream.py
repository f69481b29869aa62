"""Assembles a Chat Completions stream."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.errors import ProviderError, UnreadableResponseError
from scoregate_schemas.providers.content import read_answer
from scoregate_schemas.providers.openai_chat.response import (
    SCHEMA,
    is_failed_choice,
    read_reasoning,
)
from scoregate_schemas.providers.openai_chat.tool_call_deltas import ToolCallAssembler
from scoregate_schemas.providers.provider_errors import find_error, parse_error
from scoregate_schemas.providers.response_strings import compact_logprobs
from scoregate_schemas.providers.stream_assembler import StreamAssembler

# A client concatenates the strings in these fields of a delta.
_FRAGMENT_KEYS = frozenset(
    {"content", "refusal", "reasoning", "reasoning_content", "reasoning_details"}
)


class ChatStreamAssembler(StreamAssembler):
    """Removes from each chunk what the response will hold, and collects the strings that remain."""

    def __init__(self) -> None:
        super().__init__(SCHEMA)
        self._envelope: Body = {}
        self._exempt_envelope: Body = {}  # the last one that had no string to collect
        self._choices: dict[int, _ChoiceAssembler] = defaultdict(_ChoiceAssembler)

    def _add_event(self, event: Body, name: bytes) -> None:
        if name == b"error" or find_error(event):
            for choice in filter_objects(event.get("choices")):
                with suppress(ProviderError, UnreadableResponseError):
                    self._add_choice(choice)
            raise parse_error(event.get("error") or event)
        if not isinstance(choices := event.pop("choices", None) or [], list):
            raise UnreadableResponseError
        for choice in choices:
            if not isinstance(choice, dict):
                raise UnreadableResponseError
            self._add_choice(choice)
        self._add_envelope(event)

    def _is_fragment(self, event: Body, text: str) -> bool:
        match event:
            case {"choices": [{"delta": dict(delta)} as choice]} if not choice.get("logprobs"):
                fields = {k: v for k, v in delta.items() if k != "role" and v not in (None, "")}
            case _:
                return False
        match list(fields.items()):
            case [("content" | "refusal" | "reasoning" | "reasoning_content", value)]:
                pass
            case [("tool_calls", [{"function": {"arguments": value}}])]:
                pass
            case _:
                return False
        return value == text and SCHEMA.list_response_strings(event) == [text]

    def _add_done_marker(self) -> None:
        self.is_complete = True

    def _has_complete_response(self) -> bool:
        """Some servers close the stream after the last `finish_reason`, without `[DONE]`."""
        choices = self._choices.values()
        return self.is_complete or (bool(choices) and all(c.finish_reason for c in choices))

    def _build_response(self) -> Body:
        choices = [choice.build_choice(index) for index, choice in sorted(self._choices.items())]
        return self._envelope | {"object": "chat.completion", "choices": choices}

    def _add_envelope(self, envelope: Body) -> None:
        """Most chunks repeat the previous envelope, apart from their random padding."""
        if isinstance(padding := envelope.get("obfuscation"), str) and " " not in padding:
            del envelope["obfuscation"]
        if envelope == (previous := self._exempt_envelope):
            return
        changed_fields = {k: v for k, v in envelope.items() if v and v != previous.get(k)}
        parsed_bytes = self._parsed_bytes
        SCHEMA.visit_envelope(changed_fields, self._collect_value)
        self._exempt_envelope = envelope if self._parsed_bytes == parsed_bytes else {}
        self._envelope |= changed_fields

    def _add_choice(self, fields: Body) -> None:
        if not isinstance(index := fields.pop("index", None) or 0, int):
            raise UnreadableResponseError
        choice = self._choices[index]
        delta = fields.pop("delta" if "delta" in fields else "message", None)
        if isinstance(delta, dict):
            self._add_delta(choice, index, delta)
        if isinstance(fields.get("logprobs"), dict):
            tokens = compact_logprobs(filter_objects(fields.pop("logprobs").get("content")))
            self._count_retained(tokens)
            choice.logprobs += tokens
        if any(fields.values()):
            if is_failed_choice(fields):
                raise parse_error(fields.get("error"))
            choice.finish_reason = fields.get("finish_reason") or choice.finish_reason
            SCHEMA.visit_output(fields, self._collect_value, index)
        if not isinstance(delta, dict) and (delta or fields.get("text")):
            raise UnreadableResponseError

    def _add_delta(self, choice: _ChoiceAssembler, index: int, delta: Body) -> None:
        if len(delta) == 1 and isinstance(content := delta.get("content"), str):
            choice.fragments["content"].append(content)
            self._count_retained(content)
            return
        self._count_retained(delta)
        choice.add_delta(delta)
        if not _FRAGMENT_KEYS.isdisjoint(delta):
            fragments = {key: delta.pop(key) for key in _FRAGMENT_KEYS & delta.keys()}
            SCHEMA.visit_output(fragments, self._collect_fragment, index)
        if any(delta.values()):
            self._collect_unused_arguments(index, delta)
            SCHEMA.visit_output(delta, self._collect_value, (index, "delta"))

    def _collect_unused_arguments(self, index: int, delta: Body) -> None:
        """A custom call has no `function.arguments`, but a client still concatenates them."""
        for position, entry in enumerate(filter_objects(delta.get("tool_calls"))):
            match entry:
                case {"function": {"arguments": str(text)} as function} if text:
                    del function["arguments"]
                    call_index = entry["index"] if isinstance(entry.get("index"), int) else position
                    self._collect_fragment(((index, call_index), "arguments"), text)


class _ChoiceAssembler:
    def __init__(self) -> None:
        self.fragments: dict[str, list[str]] = defaultdict(list)
        self.logprobs: list[Body] = []
        self.finish_reason: Any = None
        self._tool_calls = ToolCallAssembler()

    def add_delta(self, delta: Body) -> None:
        """Add the text and tool calls in `delta`, and remove the strings that were added whole."""
        self._tool_calls.add_delta(delta)
        if not delta:
            return
        if reasoning := read_reasoning(delta):
            self.fragments["reasoning"].append(reasoning)
        for key in ("content", "refusal"):
            if (value := delta.get(key)) is not None:
                self.fragments[key].append(read_answer(value))
                if isinstance(value, str):
                    del delta[key]
        if isinstance(audio := delta.get("audio"), dict):
            self.fragments["audio"].append(read_answer(audio.get("transcript")))
            if isinstance(audio.get("transcript"), str):
                del audio["transcript"]

    def build_choice(self, index: int) -> Body:
        texts = {key: text for key, parts in self.fragments.items() if (text := "".join(parts))}
        message: Body = {"role": "assistant", "content": None, **texts}
        if "audio" in texts:
            message["audio"] = {"transcript": texts["audio"]}
        return {
            "index": index,
            "message": message | self._tool_calls.build_fields(),
            "finish_reason": self.finish_reason,
            "logprobs": {"content": self.logprobs} if self.logprobs else None,
        }
