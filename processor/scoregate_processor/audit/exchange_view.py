"""Formats an event for a terminal, with the failing spans and claims of its decision. No I/O."""

from collections.abc import Iterator

import click

from scoregate_processor.audit.display import format_table
from scoregate_processor.audit.marked_text import MarkedText, mark_choice, mark_message
from scoregate_processor.report.claims import describe_failed_claims
from scoregate_processor.report.text import escape_unprintable
from scoregate_schemas import Decision, Event
from scoregate_schemas.details_reader import CheckResult, get_choice_index, list_check_results

_MAX_QUOTE_CHARS = 80


def format_exchange(event: Event, decision: Decision) -> Iterator[str]:
    exchange = event.exchange
    context = [text for m in exchange.messages for text in mark_message(m.role, m)]
    context += [MarkedText(f"document {n}", d.text) for n, d in enumerate(exchange.documents, 1)]
    context += [
        text for m in exchange.hosted_tool_results for text in mark_message("hosted tool", m)
    ]
    for marked in context:
        yield from _quote_text(marked)
    failed_checks = [c for c in list_check_results(decision.details) if c.status == "failed"]
    if not exchange.choices:
        yield "The response holds no answer that can be read."
    for index, choice in enumerate(exchange.choices):
        checks = failed_checks if index == get_choice_index(decision.details) else []
        title = "answer" if len(exchange.choices) == 1 else f"answer {index + 1}"
        yield from _format_choice(mark_choice(title, choice, checks))
        if checks:
            yield from _format_failed_claims(event, decision, checks)


def _format_failed_claims(
    event: Event, decision: Decision, checks: list[CheckResult]
) -> Iterator[str]:
    reason_codes = {check.reason_code for check in checks}
    if descriptions := describe_failed_claims(decision.details, reason_codes, event.exchange):
        yield "failed claims:"
    for claim, reason, source, evidence in descriptions:
        yield escape_unprintable(f'  "{claim}": {reason}' if claim else f"  {reason}")
        if evidence:
            yield escape_unprintable(f"    {source} │ {evidence}")


def _format_choice(texts: list[MarkedText]) -> Iterator[str]:
    span_rows = []
    for index, marked in enumerate(texts):
        yield from _quote_text(marked)
        suffix = f" in {marked.title}" if index else ""
        span_rows += [
            (check_name, f"{start}-{end}{suffix}", marked.text[start:end][:_MAX_QUOTE_CHARS])
            for start, end, check_name in marked.spans
        ]
    if span_rows:
        yield "failing spans:"
        yield from format_table(span_rows, "  ")


def _quote_text(marked: MarkedText) -> Iterator[str]:
    """Prefix every line with a bar, so that the text cannot imitate the command's output."""
    yield f"{escape_unprintable(marked.title)}:"
    segments = []
    for text, is_failing in marked.split_text():
        segment = f"⟦{text}⟧" if is_failing else text
        lines = [escape_unprintable(line.removesuffix("\r")) for line in segment.split("\n")]
        segments.append("\n".join(click.style(s, fg="red") if is_failing else s for s in lines))
    for line in "".join(segments).split("\n"):
        yield f"  │ {line}"
