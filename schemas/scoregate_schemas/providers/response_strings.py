"""Lists the strings that a response delivers, and removes the rest before it is published.

A list of the fields that hold text would lag behind the providers, so every string counts unless a
`ResponseSchema` exempts it. `redact` removes only exempt values, so a worker scores all the text
that the caller receives. The *envelope* is the part of a response outside the model's output.
"""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.key_classes import KEY_CLASSES
from scoregate_schemas.providers.redaction import MAX_DEPTH, create_depth_error, redact_fields

# Identifies one field across the events of a stream, as nested pairs of a parent path and a key.
type FieldPath = tuple[Any, Hashable]
type StringVisitor = Callable[[FieldPath, str], None]

DATA_URL_MARKER = ";base64,"

_DATA_URL = re.compile(rf"data:[\w.+-]+/[\w.+-]+{DATA_URL_MARKER}[\w+/=-]*+\Z", re.ASCII)
_ROOT_PATH = (None, "")
_CONTAINERS = (dict, list)
_LOGPROB_FIELDS = ("token", "logprob")


@dataclass(frozen=True)
class ResponseSchema:
    """The fields of one API's responses that hold no text for the caller to read."""

    output_keys: frozenset[str]  # top-level fields with the model's output
    echo_keys: frozenset[str]  # fields that repeat the request, outside the model's output
    echo_object_keys: frozenset[str]  # the same if the value is an object, but text otherwise
    identifier_keys: frozenset[str]  # ids, types and model names; exempt if ASCII with no space
    enum_values: Mapping[str, frozenset[str]]  # the exempt values of each other enum
    blob_keys: frozenset[str]  # base64 data; exempt if ASCII with no space
    blob_fields: frozenset[tuple[str, str]]  # the same, by the parent's key or type, and the key
    free_form_keys: frozenset[str]  # the model chooses the keys within, so none is exempt
    logprobs_key: str | None
    transcript_key: str = "transcript"  # words that audio speaks
    reasoning_flag_key: str | None = None  # marks a part whose text is not the answer's
    quote_key: str | None = None  # its object repeats a span of the answer
    usage_key: str = "usage"
    running_count_keys: tuple[str, ...] = ("completion_tokens", "total_tokens")  # within the usage

    def list_strings(self, output: Any, response: Body | None = None) -> list[str]:
        """Return the strings in a part of the model's output, and in the envelope of `response`."""
        strings: list[str] = []

        def add_string(_: FieldPath, text: str) -> None:
            strings.append(text)

        visit_root = self._visit_object if isinstance(output, dict) else self._visit_value
        visit_root(output, _ROOT_PATH, add_string, False)
        if response:
            self._visit_object(self._select_envelope(response), _ROOT_PATH, add_string, True)
        return strings

    def list_response_strings(self, response: Body) -> list[str]:
        return self.list_strings([response.get(key) for key in self.output_keys], response)

    def visit_output(self, output: Any, visit: StringVisitor, root: Hashable = "") -> None:
        """Call `visit` for each string in `output` that is not exempt."""
        self._visit_value(output, (root, ""), visit, False)

    def visit_envelope(self, response: Body, visit: StringVisitor) -> None:
        """The same outside the model's output, where echoes and credentials are exempt too."""
        self._visit_object(self._select_envelope(response), _ROOT_PATH, visit, True)

    def redact(self, response: Body) -> Body:
        """Return a copy without credentials, blobs and alternative tokens. Raise `InputError`."""
        envelope = self._select_envelope(response)
        redacted: Body = self._remove_exempt_values(envelope, "", MAX_DEPTH, is_envelope=True)
        output = {key: response[key] for key in self.output_keys if key in response}
        redacted |= self._remove_exempt_values(output, "", MAX_DEPTH, is_envelope=False)
        if len(envelope) + len(output) < len(response):
            echoes = {k: v for k, v in response.items() if k not in envelope and k not in output}
            redacted |= redact_fields(echoes)
        return redacted

    @cached_property
    def _non_envelope_keys(self) -> frozenset[str]:
        return self.echo_keys | self.output_keys | self.echo_object_keys

    @cached_property
    def _possible_blob_keys(self) -> frozenset[str]:
        return self.blob_keys | {key for _, key in self.blob_fields}

    def _visit_value(
        self, value: Any, path: FieldPath, visit: StringVisitor, is_envelope: bool
    ) -> None:
        if isinstance(value, dict):
            self._visit_object(value, path, visit, is_envelope)
        elif isinstance(value, list):
            # An item keeps its list's key. In a stream, its `index` identifies it.
            for position, item in enumerate(value):
                if isinstance(item, dict):
                    index = item["index"] if isinstance(item.get("index"), int) else position
                    self._visit_object(item, ((path, index), path[1]), visit, is_envelope)
                elif item and isinstance(item, (str, list)):
                    self._visit_value(item, ((path, position), path[1]), visit, is_envelope)
        elif isinstance(value, str):
            visit(path, value)

    def _visit_object(
        self, fields: Body, path: FieldPath, visit: StringVisitor, is_envelope: bool
    ) -> None:
        for key, value in fields.items():
            if not value or type(value) is int:  # most values are nulls and token counts
                continue
            if isinstance(value, str):
                if not (
                    (key in self.identifier_keys and " " not in value and value.isascii())
                    or value in self.enum_values.get(key, ())
                    or self._is_blob(path[1], fields, key)
                    or (is_envelope and KEY_CLASSES[key] == "credential")
                ):
                    visit((path, key), value)
            elif not isinstance(value, _CONTAINERS) or key == self.logprobs_key:
                continue
            elif key in self.free_form_keys and not is_envelope:
                _visit_keys_and_strings(value, (path, key), visit)
            elif is_envelope and KEY_CLASSES[key] == "credential":
                continue
            elif isinstance(value, dict):
                self._visit_object(value, (path, key), visit, is_envelope)
            else:
                self._visit_value(value, (path, key), visit, is_envelope)

    def _select_envelope(self, response: Body) -> Body:
        """Return the fields that are neither the model's output nor an echo of the request."""
        envelope = response.copy()
        for key in self._non_envelope_keys.intersection(response):
            if key not in self.echo_object_keys or isinstance(response[key], dict):
                del envelope[key]
        return envelope

    def _is_blob(self, parent_key: Any, parent: Body, key: str) -> bool:
        value = parent[key]
        if value.startswith("data:"):
            return _DATA_URL.match(value) is not None
        if key not in self._possible_blob_keys or not value.isascii():
            return False
        return " " not in value and (
            key in self.blob_keys
            or (parent_key, key) in self.blob_fields
            or (str(parent.get("type")), key) in self.blob_fields
        )

    def _remove_exempt_values(
        self, node: Any, parent_key: str, remaining_depth: int, is_envelope: bool
    ) -> Any:
        if not remaining_depth:
            raise create_depth_error()
        remaining_depth -= 1
        if isinstance(node, list):
            return [
                self._remove_exempt_values(item, parent_key, remaining_depth, is_envelope)
                if isinstance(item, _CONTAINERS)
                else item
                for item in node
            ]
        kept: Body = {}
        for key, item in node.items():
            if is_envelope and KEY_CLASSES[key] == "credential":
                continue
            if isinstance(item, str):
                if key in self.identifier_keys or not self._is_blob(parent_key, node, key):
                    kept[key] = item
            elif not isinstance(item, _CONTAINERS) or (
                key in self.free_form_keys and not is_envelope
            ):
                kept[key] = item
            elif key == self.logprobs_key:
                kept[key] = compact_logprobs(item)
            else:
                kept[key] = self._remove_exempt_values(item, key, remaining_depth, is_envelope)
        return kept


def compact_logprobs(logprobs: Any) -> Any:
    """Keep each chosen token and its logprob, without its alternatives and bytes."""
    if isinstance(logprobs, dict):
        return {k: compact_logprobs(v) if isinstance(v, list) else v for k, v in logprobs.items()}
    return [
        {key: token[key] for key in _LOGPROB_FIELDS if key in token}
        if isinstance(token, dict)
        else token
        for token in logprobs
    ]


def _visit_keys_and_strings(value: Any, path: FieldPath, visit: StringVisitor) -> None:
    if isinstance(value, str):
        visit(path, value)
    elif isinstance(value, _CONTAINERS):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        for index, item in enumerate(items):
            _visit_keys_and_strings(item, (path, index), visit)
