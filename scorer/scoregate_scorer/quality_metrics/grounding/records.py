"""Finds the claims that a field of a record, or a cell of a table, contradicts in words."""

from itertools import permutations

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.outline import Passage
from scoregate_scorer.kernel.postings import Match
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims, Claim
from scoregate_scorer.quality_metrics.grounding.evidence import Evidence

_MAX_SCANNED_WORDS = 400


def contradicts_record(
    answer: AnswerClaims, claim: Claim, evidence: Evidence, matches: list[Match]
) -> bool:
    if not evidence.has_fields or claim.ending != "." or claim.marked.flags & flags.NEGATED:
        return False
    if not answer.outline.language.get_words("future").isdisjoint(claim.words):
        return False
    fields = [m.passage for m in matches if m.passage.first < m.passage.label_end < m.passage.last]
    is_contradicted = _has_other_status(answer, claim, evidence) or any(
        _takes_other_row(answer, claim, evidence, *pair) for pair in permutations(fields, 2)
    )
    return is_contradicted and not evidence.has_successful_action


def _has_other_status(answer: AnswerClaims, claim: Claim, evidence: Evidence) -> bool:
    """Whether this is like "it was delivered" for `status: shipped`."""
    language = answer.outline.language
    copulas, words = language.get_words("copula"), claim.words
    return any(
        not conflicts.isdisjoint(evidence.sole_status)
        and any(w in copulas or w[-1].isdigit() for w in words[max(0, index - 2) : index])
        and word not in evidence.outline.word_set
        and not _states_status(answer, conflicts & evidence.sole_status)
        for index, word in enumerate(words)
        if (conflicts := language.status_conflicts.get(word))
    )


def _states_status(answer: AnswerClaims, statuses: set[str]) -> bool:
    """Whether the answer says that a status still holds, so any other is about something else."""
    tokens, copulas = answer.outline.tokens, answer.outline.language.get_words("present_copula")
    return any(
        word in statuses
        and not tokens.flags[index] & flags.NEGATED
        and not copulas.isdisjoint(tokens.words[max(0, index - 2) : index])
        for index, word in enumerate(tokens.words[:_MAX_SCANNED_WORDS])
    )


def _takes_other_row(
    answer: AnswerClaims, claim: Claim, evidence: Evidence, own: Passage, other: Passage
) -> bool:
    """Whether the claim is about the row of `own`, but has the name in that column of `other`."""
    outline, terms = evidence.outline, evidence.outline.tokens.terms
    if terms[own.label_end - 1] != terms[other.label_end - 1]:
        return False
    own_value, other_value = (set(terms[p.label_end : p.last]) - {""} for p in (own, other))
    own_terms, other_terms = (outline.get_terms(p).with_heads for p in (own, other))
    own_row, other_row = own_terms - other_terms - own_value, other_terms - own_terms - other_value
    names = (other_value - own_value) & claim.marked.names
    return bool(
        names
        and other_value <= claim.marked.all
        and own_row & answer.outline.get_terms(claim.passage).with_heads
        and other_row
        and answer.outline.term_set.isdisjoint(other_row | (own_value - other_value))
    )
