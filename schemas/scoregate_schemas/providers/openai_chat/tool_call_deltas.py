"""Assembles the tool calls of one choice of a Chat Completions stream."""

from contextlib import suppress
from typing import Any

from scoregate_schemas.codec import Body, decode_json, filter_objects, format_json_text
from scoregate_schemas.errors import InputError
from scoregate_schemas.providers.openai_chat.response import ARGUMENT_KEYS

# What remains of the most frequent delta once its arguments are removed. It has no string.
_CONSUMED_ENTRIES = [{"index": 0, "function": {}}]


class ToolCallAssembler:
    def __init__(self) -> None:
        self._calls: list[_PartialCall] = []
        self._open_calls: dict[str, _PartialCall] = {}
        self._legacy_call = _PartialCall("function")

    def add_delta(self, delta: Body) -> None:
        """Move the names and arguments out of `delta`."""
        self._legacy_call.add_fragment(delta.get("function_call"))
        for entry in (entries := filter_objects(delta.get("tool_calls"))):
            call = self._find_call(entry)
            call.id = call.id or entry.get("id")
            call.add_fragment(entry.get(call.kind))
        if len(entries) == 1 and delta["tool_calls"] == _CONSUMED_ENTRIES:
            del delta["tool_calls"]

    def build_fields(self) -> Body:
        """Return the message's `tool_calls` and `function_call`, where it has them."""
        fields: Body = {}
        if self._calls:
            fields["tool_calls"] = [
                {"id": call.id, "type": call.kind, call.kind: call.build_fields()}
                for call in self._calls
            ]
        if self._legacy_call.argument_fragments:
            fields["function_call"] = self._legacy_call.build_fields()
        return fields

    def _find_call(self, entry: Body) -> _PartialCall:
        index = entry.get("index")
        kind = "custom" if entry.get("type") == "custom" else "function"
        call = self._open_calls.get(str(index))
        if call is None or call.has_ended_before(
            entry.get(kind), entry.get("id"), index is not None
        ):
            call = self._open_calls[str(index)] = _PartialCall(kind)
            self._calls.append(call)
        return call


class _PartialCall:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.id: Any = None
        self.argument_fragments: list[str] = []
        self._name = ""
        self._argument_key = ARGUMENT_KEYS[kind]

    def add_fragment(self, fragment: Any) -> None:
        if not isinstance(fragment, dict):
            return
        # Some providers repeat the name in each chunk, and others send it in fragments.
        if isinstance(fragment.get("name"), str) and (name := fragment.pop("name")) != self._name:
            self._name += name
        self.argument_fragments.append(format_json_text(fragment.pop(self._argument_key, None)))

    def has_ended_before(self, fragment: Any, call_id: Any, has_index: bool) -> bool:
        """Some providers give every call the same index or id, or none. Others repeat the name."""
        if not (self._name and isinstance(fragment, dict) and fragment.get("name")):
            return False
        if call_id and call_id != self.id:
            return True
        if not (call_id or has_index):
            return True
        starts_object = format_json_text(fragment.get(self._argument_key)).startswith("{")
        return starts_object and self._has_complete_arguments()

    def build_fields(self) -> Body:
        return {"name": self._name, self._argument_key: "".join(self.argument_fragments)}

    def _has_complete_arguments(self) -> bool:
        if self.argument_fragments and self.argument_fragments[-1].endswith("}"):
            with suppress(InputError):
                return isinstance(decode_json("".join(self.argument_fragments).encode()), dict)
        return False
