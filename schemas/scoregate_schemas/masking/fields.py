"""Lists the fields of responses and stream events that a mask can change."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from scoregate_schemas.codec import Body, decode_json, format_json_text
from scoregate_schemas.masking.edits import Edit, read_edits
from scoregate_schemas.providers.response_strings import ResponseSchema

_SKIPPED_KEYS = frozenset({"type", "role", "object"})  # clients parse these
# A tokeniser turns these back into text.
_TOKEN_ID_KEYS = frozenset({"token_id", "token_ids"})
_EVENT_IDENTITY_KEYS = ("type", "index", "output_index", "content_index", "summary_index")


@dataclass
class Field:
    """A string, logprobs, or an object whose keys the model chose.

    Such an object is one JSON text, because a path into it could quote a masked key.
    """

    parent: Any
    path: tuple[str | int, ...]
    is_logprobs: bool = False

    @property
    def value(self) -> Any:
        return self.parent[self.path[-1]]

    @value.setter
    def value(self, value: Any) -> None:
        self.parent[self.path[-1]] = value

    @cached_property
    def text(self) -> str:
        return format_json_text(self.value)

    def write_text(self, text: str) -> None:
        self.value = text if isinstance(self.value, str) else decode_json(text.encode())


def group_fields(events: Iterable[Body], schema: ResponseSchema) -> list[list[Field]]:
    """Group the fields that a client may concatenate, across events and the items of a list."""
    groups: dict[Hashable, list[Field]] = defaultdict(list)
    for event in events:
        identity = str([event.get(key) for key in _EVENT_IDENTITY_KEYS])
        for group_key, field in _iterate_fields(event, (), identity, schema):
            groups[group_key].append(field)
    return list(groups.values())


def locate_edits(
    fragments: Sequence[str], edits_by_text: Mapping[str, Sequence[Edit]]
) -> list[list[Edit]]:
    """Return each fragment's share of the edits of the texts that whole fragments spell."""
    joined, boundaries = "".join(fragments), [0, *accumulate(map(len, fragments))]
    occurrences = [
        (text, start)
        for text, start in zip(fragments, boundaries, strict=False)
        if text in edits_by_text
    ]
    if len(fragments) > 1:
        boundary_set = set(boundaries)
        occurrences += [
            (text, start)
            for text in edits_by_text
            for start in find_occurrences(joined, text)
            if start in boundary_set and start + len(text) in boundary_set
        ]
    overlay = bytearray(len(joined))
    # The longest text is written last, as only it shows where JSON needs quotes.
    for text, text_start in sorted(occurrences, key=lambda occurrence: len(occurrence[0])):
        for start, replacement in edits_by_text[text]:
            start += text_start
            overlay[start : start + len(replacement)] = replacement.encode()
    return [read_edits(overlay[start:end]) for start, end in pairwise(boundaries)]


def locate_quote_edits(quote: str, edits_by_text: Mapping[str, Sequence[Edit]]) -> list[Edit]:
    """Return the edits of the texts that contain `quote`, which may begin or end within a value."""
    overlay = bytearray(len(quote))
    for text, edits in edits_by_text.items():
        if quote not in text:
            continue
        quote_start = text.find(quote)
        for start, replacement in edits:
            start -= quote_start
            for index in range(max(start, 0), min(start + len(replacement), len(quote))):
                overlay[index] = ord(replacement[index - start])
    return read_edits(overlay)


def find_occurrences(joined: str, text: str) -> Iterator[int]:
    start = joined.find(text)
    while start >= 0:
        yield start
        start = joined.find(text, start + len(text))


def _iterate_fields(
    parent: Any, path: tuple[str | int, ...], group_key: Hashable, schema: ResponseSchema
) -> Iterator[tuple[Hashable, Field]]:
    is_object = isinstance(parent, dict)
    if is_object and isinstance(index := parent.get("index"), int) and index:
        group_key = (group_key, index)
    if is_object and parent.get(schema.reasoning_flag_key):
        group_key = (group_key, schema.reasoning_flag_key)
    for key, value in parent.items() if is_object else enumerate(parent):
        # A transcript stays, so that a value in it blocks: the audio speaks it.
        if not value or key in _SKIPPED_KEYS or key == schema.transcript_key:
            continue
        child_key = (group_key, key) if is_object else group_key
        is_container = isinstance(value, (dict, list))
        if (is_container and key == schema.logprobs_key) or key in _TOKEN_ID_KEYS:
            yield child_key, Field(parent, (*path, key), is_logprobs=True)
        elif isinstance(value, str) or (is_container and key in schema.free_form_keys):
            yield child_key, Field(parent, (*path, key))
        elif is_container:
            yield from _iterate_fields(value, (*path, key), child_key, schema)
