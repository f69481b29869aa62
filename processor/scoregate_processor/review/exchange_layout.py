"""Arranges an exchange for the page, with failed claims and their evidence marked. No I/O."""

from collections import defaultdict
from dataclasses import dataclass, field

from scoregate_processor.audit.marked_text import (
    MarkedText,
    Span,
    mark_choice,
    mark_message,
    mark_text,
)
from scoregate_processor.report.claims import ClaimDescription, describe_failed_claims
from scoregate_schemas import Decision
from scoregate_schemas.details_reader import (
    get_choice_index,
    get_thinking_chars,
    list_check_results,
    list_failed_claims,
)
from scoregate_schemas.exchange import Exchange


@dataclass
class ExchangeLayout:
    question: MarkedText | None = None  # the last message of the user
    previous_answer: MarkedText | None = None  # a question such as "yes" refers to it
    answers: list[MarkedText] = field(default_factory=list)
    claims: list[ClaimDescription] = field(default_factory=list)
    documents: list[MarkedText] = field(default_factory=list)  # with this turn's tool calls
    other_messages: list[MarkedText] = field(default_factory=list)


def arrange_exchange(exchange: Exchange, decision: Decision) -> ExchangeLayout:
    """Claims are also marked if their check passed, because they explain a near miss."""
    checks = list_check_results(decision.details)
    reason_codes = {check.reason_code for check in checks}
    offset = get_thinking_chars(decision.details)
    claim_spans, evidence_spans = [], defaultdict[tuple[str, int], list[Span]](list)
    for claim in list_failed_claims(decision.details, reason_codes):
        claim_spans.append(Span(claim["start"] + offset, claim["end"] + offset))
        if evidence := claim.get("evidence"):
            key = evidence["source"], evidence["index"]
            evidence_spans[key].append(Span(evidence["start"], evidence["end"]))

    layout = ExchangeLayout(claims=describe_failed_claims(decision.details, reason_codes, exchange))
    _add_context(layout, exchange, evidence_spans)
    failed_checks = [check for check in checks if check.status == "failed"]
    for index, choice in enumerate(exchange.choices):
        is_decisive = index == get_choice_index(decision.details)
        title = "answer" if len(exchange.choices) == 1 else f"answer {index + 1}"
        answer, *other_texts = mark_choice(title, choice, failed_checks if is_decisive else [])
        if is_decisive:
            answer = mark_text(title, answer.text, [*answer.spans, *claim_spans])
        layout.answers += [answer, *other_texts] if answer.text or not other_texts else other_texts
    return layout


def _add_context(
    layout: ExchangeLayout, exchange: Exchange, spans: dict[tuple[str, int], list[Span]]
) -> None:
    for index, document in enumerate(exchange.documents):
        title = f"document {index + 1}"
        layout.documents.append(mark_text(title, document.text, spans["document", index]))
    user_indices = (i for i, message in enumerate(exchange.messages) if message.role == "user")
    question_index = max(user_indices, default=-1)
    for index, message in enumerate(exchange.messages):
        texts = mark_message(message.role, message, spans["message", index])
        if index == question_index:
            layout.question = texts[-1]
        elif index == question_index - 1 and message.role == "assistant" and message.text:
            layout.previous_answer = texts[-1]
        elif message.text or message.tool_call:
            is_in_turn = index > question_index and message.role == "tool"
            (layout.documents if is_in_turn else layout.other_messages).extend(texts)
    for index, message in enumerate(exchange.hosted_tool_results):
        layout.documents += mark_message("hosted tool", message, spans["hosted_tool_result", index])
