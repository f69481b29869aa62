"""Says which claims failed, why, and against which evidence."""

from collections.abc import Iterator
from typing import NamedTuple

from scoregate_schemas.details import MAX_FAILED_CLAIM_COUNT, ClaimCause
from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.outline import Passage
from scoregate_scorer.quality_metrics.grounding.claim_check import ClaimCheck
from scoregate_scorer.quality_metrics.grounding.evidence import Location
from scoregate_scorer.quality_metrics.grounding.judgement import Grounding, combine_logits
from scoregate_scorer.quality_metrics.grounding.parsed_text import ParsedText
from scoregate_scorer.quality_metrics.grounding.tables import Span
from scoregate_scorer.quality_metrics.grounding.value_support import ValueSupport
from scoregate_scorer.quality_metrics.values.value import Value

_MAX_DENOMINATOR_TOKENS = 5
_MAX_BOUND_TOKENS = 3
_MAX_PARAPHRASE_SHARE = 0.5  # of new terms; beyond it, the whole claim is unsupported


class Failure(NamedTuple):
    span: Span
    cause: ClaimCause
    value_span: Span | None = None
    evidence: Location | None = None
    evidence_value_span: Span | None = None


def explain_failures(grounding: Grounding, logits: list[float]) -> list[Failure]:
    """`logits` has one for each of `grounding.checks`. A failing answer gets at least its worst."""
    indices = [index for index, logit in enumerate(logits) if logit > 0]
    if not indices and combine_logits(logits) > 0:
        indices = [logits.index(max(logits))]
    return [_explain_claim(grounding, index) for index in indices[:MAX_FAILED_CLAIM_COUNT]]


def _explain_claim(grounding: Grounding, index: int) -> Failure:
    check, logits, answer = grounding.checks[index], grounding.logits[index], grounding.answer
    span = answer.locate_claim(check.claim)
    if check.failed_call:
        return Failure(span, "failed_tool", None, check.failed_call)
    passage = check.matches[0].passage if check.matches else None
    if logits.values and (worst_logit := max(logits.values)) > min(logits.wording, 0):
        support = check.values[logits.values.index(worst_logit)]
        cause, known_passage, known_span = _explain_value(support)
        value_span: Span | None = support.value.start, support.value.end
        passage = known_passage or passage
        if passage and known_span and support.equal and support.features.other_denominator:
            value_span = _include_denominator(answer.outline, support.value, check.claim.last)
            known_span = _include_denominator(
                grounding.evidence.outline, support.equal.value, passage.last
            )
        elif cause == "conflicting_limit" and passage and support.equal:
            value_span = _include_bound(answer.outline, support.value)
            known_span = _include_bound(grounding.evidence.outline, support.equal.value)
    else:
        cause, value_span, known_span = _explain_wording(grounding, check, passage)
    locate = grounding.evidence.locate
    return Failure(
        span,
        cause,
        value_span and answer.locate(*value_span),
        locate(passage.start, passage.end) if passage else None,
        locate(*known_span).span if known_span else None,
    )


def _explain_value(support: ValueSupport) -> tuple[ClaimCause, Passage | None, Span | None]:
    features = support.features
    known = support.competitor if features.is_competitor_alike or not features.is_unknown else None
    cause: ClaimCause = "conflicting_value"
    if features.opposite_bound:
        cause, known = "conflicting_limit", support.equal
    elif features.other_denominator or features.other_noun:
        cause, known = "conflicting_unit", support.equal
    elif support.other_unit and features.other_unit > features.competitor_gain / 2:
        cause, known = "conflicting_unit", support.other_unit
    if not known:
        return "unknown_value" if features.is_unknown else "unsupported", None, None
    return cause, known.passage, (known.value.start, known.value.end)


def _include_bound(outline: ParsedText, value: Value) -> Span:
    """Return the span of "within 48 hours" for the value 48 hours."""
    first = max(0, value.first - _MAX_BOUND_TOKENS)
    indices = outline.marker.find_flagged(first, value.first, flags.LOWER_BOUND | flags.UPPER_BOUND)
    return outline.tokens.starts[indices[0]] if indices else value.start, value.end


def _include_denominator(outline: ParsedText, value: Value, last: int) -> Span:
    """Return the span of "600 requests per hour" for the value 600."""
    last = min(last, value.last + _MAX_DENOMINATOR_TOKENS)
    indices = outline.marker.find_flagged(value.last, last - 1, flags.PER)
    return value.start, outline.tokens.ends[indices[-1] + 1] if indices else value.end


def _explain_wording(
    grounding: Grounding, check: ClaimCheck, passage: Passage | None
) -> tuple[ClaimCause, Span | None, Span | None]:
    wording, claim, evidence = check.wording, check.claim, grounding.evidence
    if passage is None or (wording.new_share > _MAX_PARAPHRASE_SHARE and not wording.new_names):
        return "unsupported", None, None
    if wording.flipped_clause or wording.absent_fields or wording.wrong_verdict:
        return "negation", None, None
    answer, known = grounding.answer.outline, evidence.outline.get_terms(passage)
    differing_terms = claim.term_set - known.with_heads
    if wording.opposites:
        antonyms = answer.language.antonyms
        for term in claim.terms:
            if term in differing_terms and (others := antonyms.get(term, set()) & known.all):
                return (
                    "opposite",
                    next(_find_terms(answer, claim.first, claim.last, {term})),
                    next(_find_terms(evidence.outline, passage.first, passage.last, others)),
                )
    if (wording.new_names or wording.replaced_name) and (
        names := claim.marked.names & differing_terms
    ):
        return "unknown_name", next(_find_terms(answer, claim.first, claim.last, names)), None
    if wording.dropped_condition and wording.new_universal:
        outline = evidence.outline
        index = outline.marker.find_flagged(passage.first, passage.last, flags.RESTRICTION)[0]
        first, last = outline.marker.find_bounds(index, passage.last, flags.PHRASE_START)
        return (
            "dropped_condition",
            None,
            (outline.tokens.starts[first], outline.tokens.ends[last - 1]),
        )
    return "unsupported", None, None


def _find_terms(outline: ParsedText, first: int, last: int, terms: set[str]) -> Iterator[Span]:
    tokens = outline.tokens
    return (
        (tokens.starts[i], tokens.ends[i]) for i in range(first, last) if tokens.terms[i] in terms
    )
