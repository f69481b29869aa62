"""Merges the pieces of one answer, with the same result as the SDK's automatic continuation."""

from typing import Any, TypeIs

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.providers.gemini.fields import get_field
from scoregate_schemas.providers.gemini.response import read_parts

# Only the last piece says how a candidate ends.
_ENDING_KEYS = ("finishReason", "finishMessage", "continuationToken")


def merge_fields(fields: Body, later_fields: Body) -> None:
    """Extend the lists in `fields`, add to its counts, and replace its other values."""
    for key, value in later_fields.items():
        earlier = fields.get(key)
        if isinstance(earlier, dict) and isinstance(value, dict):
            merge_fields(earlier, value)
        elif isinstance(earlier, list) and isinstance(value, list):
            earlier += value
        elif key.endswith(("Count", "Sum")) and _is_number(earlier) and _is_number(value):
            fields[key] = earlier + value
        elif value is not None:
            fields[key] = value


def merge_responses(response: Body, later: Body) -> None:
    """Add `later` to `response`, and consume it. Raises `UnreadableResponseError`."""
    if "usageMetadata" in later:
        later["usageMetadata"] = add_usage(
            response.pop("usageMetadata", {}), later["usageMetadata"]
        )
    candidates = response["candidates"]
    later_candidates = filter_objects(later.pop("candidates", None))
    for candidate, later_candidate in zip(candidates, later_candidates, strict=False):
        _merge_candidates(candidate, later_candidate)
    if not later_candidates:  # the provider blocked the request for the next piece
        candidates[0]["finishReason"] = "OTHER"
    candidates += later_candidates[len(candidates) :]
    merge_fields(response, later)


def add_usage(usage: Any, later_usage: Any) -> Body:
    """Return the sum of two `usageMetadata`. Each request for a piece is billed."""
    total = dict(usage) if isinstance(usage, dict) else {}
    for key, value in later_usage.items() if isinstance(later_usage, dict) else ():
        if isinstance(value, list):
            total[key] = _add_counts_by_modality(filter_objects(total.get(key)) + value)
        elif _is_number(value) and _is_number(total.get(key)) and key.endswith("Count"):
            total[key] += value
        else:
            total[key] = value
    return total


def _add_counts_by_modality(counts: list[Any]) -> list[Body]:
    totals: dict[str, Body] = {}
    for count in filter_objects(counts):
        merge_fields(totals.setdefault(str(count.get("modality")), {}), count)
    return list(totals.values())


def _merge_candidates(candidate: Body, later: Body) -> None:
    part_count = len(read_parts(candidate))
    for fields in (candidate, later):
        if parts := read_parts(fields):
            fields["content"]["parts"] = parts
    chunks = get_field(candidate.get("groundingMetadata"), "groundingChunks")
    for support in filter_objects(get_field(later.get("groundingMetadata"), "groundingSupports")):
        _shift_support(support, part_count, len(filter_objects(chunks)))
    for key in (*_ENDING_KEYS, *later.keys() & {"safetyRatings"}):
        candidate.pop(key, None)
    merge_fields(candidate, later)


def _shift_support(support: Body, part_count: int, chunk_count: int) -> None:
    """A support's indices count from the start of its own piece."""
    if isinstance(indices := support.get("groundingChunkIndices"), list):
        support["groundingChunkIndices"] = [i + chunk_count for i in indices if _is_number(i)]
    segment = support.get("segment")
    if isinstance(segment, dict) and _is_number(part_index := segment.get("partIndex", 0)):
        segment["partIndex"] = part_index + part_count


def _is_number(value: Any) -> TypeIs[int | float]:
    return isinstance(value, int | float)
