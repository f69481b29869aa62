"""Formats decisions for `audit list` and `audit show`. Every line is safe to print. No I/O."""

from collections.abc import Iterable, Iterator, Mapping

import click
import yaml

from scoregate_processor.audit.delivery import determine_delivery, read_receipt
from scoregate_processor.audit.display import format_json, format_table
from scoregate_processor.audit.history import EventHistory
from scoregate_processor.audit.search import AuditEntry
from scoregate_processor.report.text import (
    escape_unprintable,
    format_policy,
    format_quantity,
    format_timestamp,
)
from scoregate_processor.storage.terms import list_reasons, list_unenforced_failures
from scoregate_schemas import Decision
from scoregate_schemas.details_reader import CheckResult, get_choice_index, list_check_results

_ORIGIN_SUFFIXES = {"page": ", from the review page", "sample": ", in the random sample"}


def format_listing(entries: Iterable[AuditEntry], is_replay: bool = False) -> list[str]:
    """A replay delivers nothing, so that column has the live outcome instead."""
    header = (
        "TIME",
        "EVENT",
        "OUTCOME",
        "POLICY",
        "MODEL",
        "LIVE" if is_replay else "DELIVERED",
        "REASONS",
    )
    rows = [
        (
            format_timestamp(decision.decided_at),
            decision.event_id,
            format_outcome(decision),
            format_policy(decision.policy),
            decision.model or "-",
            format_outcome(live) if live else delivered or "-",
            format_reasons(decision),
        )
        for decision, delivered, live in entries
    ]
    return format_table([header, *rows])


def format_history(
    history: EventHistory, exchange_lines: Mapping[str, list[str]], should_show_rules: bool
) -> Iterator[str]:
    """`exchange_lines` holds each original exchange that was fetched, by decision id."""
    yield _format_heading(f"Event {escape_unprintable(history.event_id)}")
    if not history.decisions:
        delivery = "unknown: there is no live decision"
        if history.receipts:
            delivery = read_receipt(history.receipts[-1]).description
        yield from format_table([("Decision", "none is stored"), ("Caller got", delivery)], "  ")
    for number, decision in enumerate(history.decisions, 1):
        if (count := len(history.decisions)) > 1:
            yield from ("", _format_heading(f"Decision {number} of {count}: this id was reused"))
        yield from format_table([*list_fields(decision, history)], "  ")
        yield from _format_section("Checks", _format_checks(decision, history))
        yield from _format_section("Exchange", exchange_lines.get(decision.decision_id, []))
    receipt_rows = [
        (
            format_timestamp(receipt.at),
            f"delivered {read_receipt(receipt).delivered}",
            receipt.cause,
        )
        for receipt in history.receipts
    ]
    yield from _format_section("Attempts", _format_attempts(history))
    yield from _format_section("Receipts", format_table(receipt_rows))
    yield from _format_section("Replays", _format_replays(history))
    if not history.decisions and history.replays:
        yield from _format_section(
            "Exchange", exchange_lines.get(history.replays[0].decision_id, [])
        )
    if should_show_rules:
        yield from _format_rules(history)


def list_fields(decision: Decision, history: EventHistory) -> Iterator[tuple[str, str]]:
    yield "Outcome", format_outcome(decision)
    if decision.reason_code != "ok":
        yield "Reasons", ", ".join(list_reasons(decision))
    yield "Caller got", _describe_delivery(decision, history)
    if stored := history.labels.get(decision.decision_id):
        yield "Label", stored.label + _ORIGIN_SUFFIXES.get(stored.origin, "")
    if (index := get_choice_index(decision.details)) > 0:
        yield "Decided by", f"answer {index + 1} of the response; the checks below are of that one"
    if decision.masks:
        yield "Masked", format_quantity(len(decision.masks), "span")
    elif decision.fallback_message is not None:
        yield "Fallback", decision.fallback_message
    if decision.degraded:
        yield "Degraded", "a remote call failed during scoring"
    yield from _list_origin_fields(decision)


def _list_origin_fields(decision: Decision) -> Iterator[tuple[str, str]]:
    yield "Decided", format_timestamp(decision.decided_at, "milliseconds")
    fingerprint = decision.policy.fingerprint
    yield (
        "Policy",
        format_policy(decision.policy) + (f" (fingerprint {fingerprint})" if fingerprint else ""),
    )
    for label, value in (
        ("Model", decision.model),
        ("Response id", decision.response_id),
        ("Industry", decision.industry),
    ):
        if value is not None:
            yield label, value
    if decision.metadata:
        yield "Metadata", format_json(decision.metadata)
    if source := decision.source:
        yield "Source", f"{source.topic}, partition {source.partition}, offset {source.offset}"
    yield "Decision id", decision.decision_id


def _describe_delivery(decision: Decision, history: EventHistory) -> str:
    last_receipt = history.receipts[-1] if history.receipts else None
    if last_receipt and len(history.decisions) > 1:
        description = determine_delivery(decision, None).description
        return f"{description}, unless a receipt below belongs to this decision"
    return determine_delivery(decision, last_receipt).description


def list_check_rows(decision: Decision, history: EventHistory) -> list[tuple[str, ...]]:
    """Each row has a check's name, result, score, threshold and note."""
    document = history.policy_documents.get(decision.policy.fingerprint)
    return [
        (check.name, check.status, *map(_format_score, (check.score, check.threshold)), check.note)
        for check in list_check_results(decision.details, document)
        if _should_show_check(check)
    ]


def _format_checks(decision: Decision, history: EventHistory) -> list[str]:
    rows = list_check_rows(decision, history)
    return format_table([("CHECK", "RESULT", "SCORE", "THRESHOLD", ""), *rows]) if rows else []


def _should_show_check(check: CheckResult) -> bool:
    if check.kind == "length":
        return check.status in ("passed", "failed")
    return check.kind != "aggregate_component"


def _format_attempts(history: EventHistory) -> list[str]:
    rows = [
        (
            str((attempt.retry_number or 0) + 1),
            format_timestamp(attempt.decided_at),
            attempt.event_id,
            format_outcome(attempt),
            format_reasons(attempt),
            "(shown above)" if attempt.event_id == history.event_id else "",
        )
        for attempt in history.attempts
    ]
    header = ("ATTEMPT", "TIME", "EVENT", "OUTCOME", "REASONS", "")
    return format_table([header, *rows]) if rows else []


def _format_replays(history: EventHistory) -> list[str]:
    rows = [
        (
            format_timestamp(replay.decided_at),
            f"{replay.replay_id}"
            + (" (unfinished)" if replay.replay_id in history.unfinished_replay_ids else ""),
            format_outcome(replay),
            format_policy(replay.policy),
            format_reasons(replay),
        )
        for replay in history.replays
    ]
    return format_table([("TIME", "REPLAY", "OUTCOME", "POLICY", "REASONS"), *rows]) if rows else []


def _format_rules(history: EventHistory) -> Iterator[str]:
    decisions = history.decisions + history.replays
    names = {decision.policy.fingerprint: format_policy(decision.policy) for decision in decisions}
    names.pop("", None)  # an unknown policy has no rules
    for fingerprint, name in names.items():
        text = "Not stored: the sink has not read this policy from the policies topic."
        if (document := history.policy_documents.get(fingerprint)) is not None:
            text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
        title = escape_unprintable(f"Rules of {name} ({fingerprint})")
        yield from _format_section(title, [*map(escape_unprintable, text.splitlines())])


def _format_section(title: str, lines: list[str]) -> list[str]:
    return ["", _format_heading(title), *(f"  {line}" for line in lines)] if lines else []


def _format_heading(text: str) -> str:
    return click.style(text, bold=True)


def format_outcome(decision: Decision) -> str:
    return f"{decision.outcome} ({decision.action})" if decision.action else decision.outcome


def format_reasons(decision: Decision) -> str:
    text = ", ".join(list_reasons(decision)) + (" (observed)" if decision.observed else "")
    if names := list_unenforced_failures(decision):
        text += f" (not enforced: {', '.join(names)})"
    return text


def _format_score(score: float | None) -> str:
    return "-" if score is None else f"{score:.10g}"
