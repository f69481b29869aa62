"""Formats the figures that replay and calibration print."""

from collections.abc import Iterator, Sequence

from scoregate_processor.replay.result_rows import ChangedEvent
from scoregate_processor.report.claims import describe_failed_claims
from scoregate_processor.report.text import format_count, format_percentage

_MAX_CLAIMS = 3


def format_ratio(count: int, total: int) -> str:
    return f"{format_count(count)} of {format_count(total)} ({format_percentage(count, total)})"


def format_example(event: ChangedEvent, description: str, causes: Sequence[str]) -> Iterator[str]:
    yield f"  {event.event_id}  {description}  {', '.join(causes)}".rstrip()
    claims = describe_failed_claims(event.claim_details, event.stop_reasons)
    for claim in claims[:_MAX_CLAIMS]:
        yield f"    failed claim: {claim.reason}"
    if len(claims) > _MAX_CLAIMS:
        yield f"    and {len(claims) - _MAX_CLAIMS} more"


def format_table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Align the first column to the left, and the others to the right."""
    heading_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for heading, *cells in rows:
        yield "  ".join([heading.ljust(heading_width), *map(str.rjust, cells, widths, strict=True)])
