"""Finds what the failed `on_fail: mask` assertions match, in every field of a response."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote_plus

from scoregate_schemas.codec import Body
from scoregate_schemas.decision import Mask
from scoregate_schemas.errors import MaskError
from scoregate_schemas.exchange import Choice
from scoregate_schemas.masking.edits import Edit, apply_edits, build_edits
from scoregate_schemas.masking.fields import (
    find_occurrences,
    group_fields,
    locate_edits,
    locate_quote_edits,
)
from scoregate_schemas.providers.response_strings import ResponseSchema
from scoregate_scorer.assertions.base import MaskableCheck
from scoregate_scorer.assertions.support.limits import MAX_MASK_COUNT, LoopGuard
from scoregate_scorer.engine.step import Step
from scoregate_scorer.text.matching import SearchableText

_MAX_MASKED_CHARS = 200_000  # the decision repeats each of them as an asterisk
_MIN_COPIED_CHARS = 8  # a shorter match can recur by chance


def find_masks(
    response: Body, schema: ResponseSchema, failures: Iterable[tuple[Choice, Step]]
) -> list[Mask]:
    """Raises `MaskError` or `CheckError`. The caller must check the masked response again."""
    groups = [fields for fields in group_fields([response], schema) if not fields[0].is_logprobs]
    object_texts = [
        field.text
        for fields in groups
        for field in fields
        if field.path[0] in schema.output_keys and not isinstance(field.value, str)
    ]
    spans_by_text: dict[str, list[Sequence[int]]] = defaultdict(list)
    guard = LoopGuard()
    for choice, step in failures:
        for text, spans in _find_spans(choice, step, object_texts, guard).items():
            spans_by_text[text] += spans
    edits_by_text = {t: build_edits(t, spans) for t, spans in spans_by_text.items() if spans}
    _validate_size([edit.text for edits in edits_by_text.values() for edit in edits])
    quotes = {f.text for fields in groups for f in fields if schema.quote_key in f.path}
    edits_by_text |= dict(_iterate_quote_edits(quotes, edits_by_text, guard))
    masks: dict[tuple[str, int], Mask] = {}  # equal texts share their masks
    for fields in groups:
        guard.enforce_limits()
        located_edits = locate_edits([field.text for field in fields], edits_by_text)
        for field, edits in zip(fields, located_edits, strict=True):
            for start, text in edits:
                mask = Mask(path=list(field.path), start=start, text=text)
                masks.setdefault((field.text, start), mask)
    _validate_size([mask.text for mask in masks.values()])
    return list(masks.values())


def _iterate_quote_edits(
    quotes: Iterable[str], edits_by_text: dict[str, list[Edit]], guard: LoopGuard
) -> Iterator[tuple[str, list[Edit]]]:
    for quote in quotes:
        guard.enforce_limits()
        if edits := locate_quote_edits(quote, edits_by_text):
            yield quote, edits


def _find_spans(
    choice: Choice, step: Step, object_texts: Sequence[str], guard: LoopGuard
) -> dict[str, list[Sequence[int]]]:
    """`include` applies, so an agent's tool can get a value that its user must not see."""
    if not (step.assertion.is_negated and isinstance(check := step.check, MaskableCheck)):
        raise MaskError(f"{step.assertion.type} finds no span to mask")
    arguments = [call.arguments for call in choice.tool_calls]
    main_texts = {choice.text}
    main_texts.update(arguments if "tool_arguments" in step.included_parts else ())
    main_texts.update([choice.reasoning] if "reasoning" in step.included_parts else ())
    other_texts = {*choice.list_strings(), *object_texts} if step.reads_other_text else set()
    other_texts -= {choice.text, choice.reasoning, *arguments}
    spans_by_text: dict[str, list[Sequence[int]]] = {}
    for text in (*main_texts, *sorted(other_texts, key=len)):
        guard.enforce_limits()
        # Messages are also checked joined. A match must not grow across the boundary of two.
        spans = [] if text in main_texts else _inherit_spans(text, spans_by_text)
        remaining_text = apply_edits(text, build_edits(text, spans)) if spans else text
        if spans := [*spans, *check.find_spans(SearchableText(remaining_text))]:
            spans_by_text[text] = spans
    values = {text[start:end] for text, spans in spans_by_text.items() for start, end in spans}
    _validate_size(values)
    spellings = {spelling for value in values for spelling in _list_spellings(value)}
    for text in main_texts | other_texts:
        guard.enforce_limits()
        spans_by_text.setdefault(text, []).extend(_find_copies(text, spellings))
    return spans_by_text


def _inherit_spans(text: str, spans_by_text: dict[str, list[Sequence[int]]]) -> list[Sequence[int]]:
    """Return the spans of the searched texts that `text` contains whole."""
    return [
        (offset + start, offset + end)
        for part, spans in spans_by_text.items()
        for offset in find_occurrences(text, part)
        for start, end in spans
    ]


def _list_spellings(value: str) -> set[str]:
    """Return `value` as plain text, in a JSON string and in a URL, or nothing if it is short."""
    if len(value) < _MIN_COPIED_CHARS:
        return set()
    plain_values = {value, value.rstrip("!?")}  # the sentence may end there
    with suppress(ValueError):  # `value` may come from a JSON string
        plain_values.add(json.loads(f'"{value}"'))
    return {
        spelling
        for plain_value in plain_values
        if len(plain_value) >= _MIN_COPIED_CHARS
        for spelling in (
            plain_value,
            json.dumps(plain_value)[1:-1],
            json.dumps(plain_value, ensure_ascii=False)[1:-1],
            quote_plus(plain_value, errors="replace"),
        )
    }


def _find_copies(text: str, values: Iterable[str]) -> Iterator[tuple[int, int]]:
    """A value that was found by its label is masked wherever it recurs, also inside a word."""
    for value in values:
        for start in find_occurrences(text, value):
            yield start, start + len(value)


def _validate_size(replacements: Collection[str]) -> None:
    if len(replacements) > MAX_MASK_COUNT or sum(map(len, replacements)) > _MAX_MASKED_CHARS:
        limits = f"{MAX_MASK_COUNT:,} spans or {_MAX_MASKED_CHARS:,} characters"
        raise MaskError(f"there are more than {limits} to mask")
