"""Finds clauses that only announce a look-up, such as "Let me search for today's news"."""

import re

from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims, Claim
from scoregate_scorer.quality_metrics.values.value import DATE, PLAIN, WEEKDAY, Value

_PARENTHETICAL_START = re.compile(r"[(;:—–](?!\Z)| - ")
_YEARS = range(1900, 2100)


def is_announcement(answer: AnswerClaims, claim: Claim) -> bool:
    """A date may narrow the look-up, as the model knows today's. Any other value is a claim."""
    language, text = answer.outline.language, answer.outline.tokens.text
    pattern = language.announcement_pattern
    if not (pattern and pattern.match(" ".join(claim.words).replace("’", "'"))):
        return False
    if not all(map(_is_date, claim.values)):
        return False
    span = answer.get_span(claim)
    # A subordinate or relative clause states a fact. Before a date, "since" starts no clause.
    if pattern := language.factual_clause_pattern:
        date_starts = {value.start for value in claim.values}
        if any(match.end() not in date_starts for match in pattern.finditer(text, *span)):
            return False
    # A parenthetical can state a fact of its own, unless it explains a date.
    parenthetical = _PARENTHETICAL_START.search(text, *span)
    return not parenthetical or any(value.start > parenthetical.start() for value in claim.values)


def _is_date(value: Value) -> bool:
    is_year = value.unit is PLAIN and value.number in _YEARS and not value.noun
    return is_year or value.unit in (DATE, WEEKDAY)
