"""Compares the denominators of rates: "$6 per box" is not "$6 per serving"."""

from math import isclose

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.outline import Passage
from scoregate_scorer.quality_metrics.grounding.claims import Claim
from scoregate_scorer.quality_metrics.grounding.parsed_text import ParsedText
from scoregate_scorer.quality_metrics.language.units import DURATION
from scoregate_scorer.quality_metrics.values.value import Value

_MAX_DISTANCE = 6  # in tokens: "$9 per user per month"

# The seconds of a period, or the term of anything else.
type _Denominator = float | str


def has_other_denominator(
    answer: ParsedText,
    claim_last: int,
    value: Value,
    evidence: ParsedText,
    passage: Passage,
    known: Value,
) -> float:
    """Return 1 for a certain difference, and less if the denominators may be synonyms."""
    if not (claimed := _list_after_value(answer, value, claim_last)):
        return 0.0
    attached = _list_after_value(evidence, known, passage.last)
    stated = attached + [
        denominator
        for head in (passage, *passage.ancestors)
        for denominator in _list_denominators(
            evidence, head.first, known.first if head is passage and attached else head.last
        )
    ]
    own = attached + _list_denominators(evidence, passage.first, passage.label_end)
    periods = [d for d in own if isinstance(d, float)] or stated
    unknown = [d for d in claimed if d not in (periods if isinstance(d, float) else stated)]
    known_terms = evidence.tokens.terms[passage.first : passage.label_end]
    unknown = [d for d in unknown if d not in known_terms]
    replaced = [d for d in stated if d not in claimed]
    if not (unknown and replaced):
        return 0.0
    if isinstance(unknown[0], float):
        return 1.0 if any(isinstance(d, float) for d in replaced) else 0.5
    others = {d for d in replaced if isinstance(d, str)}
    distances = answer.language.lexicon.vectors.measure_distances([unknown[0]], others)
    return 0.8 if distances[unknown[0]] else 0.3


def is_converted_rate(
    answer: ParsedText,
    claim: Claim,
    value: Value,
    evidence: ParsedText,
    passage: Passage,
    known: Value,
) -> bool:
    """Whether `value` is `known` for another period, as $144 a year is for $12 a month."""
    claimed = _list_after_value(answer, value, claim.last)
    stated = _list_after_value(evidence, known, passage.last) if claimed else []
    return any(
        isclose((value.number or 0) / period, (known.number or 0) / known_period, rel_tol=0.015)
        for period in claimed
        for known_period in stated
        if isinstance(period, float) and isinstance(known_period, float) and period != known_period
    )


def _list_after_value(outline: ParsedText, value: Value, last: int) -> list[_Denominator]:
    """Stop at the next figure."""
    last = min(last, value.last + _MAX_DISTANCE)
    for index in outline.marker.find_flagged(
        value.last, last, flags.VALUE_START | flags.COORDINATOR
    ):
        if not outline.tokens.flags[index] & flags.PER:
            return _list_denominators(outline, value.last, index)
    return _list_denominators(outline, value.last, last)


def _list_denominators(outline: ParsedText, first: int, last: int) -> list[_Denominator]:
    tokens, language = outline.tokens, outline.language
    denominators: list[_Denominator] = []
    for index in range(max(1, first), last):
        word = tokens.words[index]
        if word in language.periods:
            denominators.append(float(language.periods[word]))
            continue
        has_slash = tokens.text[tokens.starts[index] - 1] == "/"
        if has_slash or tokens.flags[index - 1] & flags.PER:
            units = language.units.get(word.removeprefix("l'"))
            if units and units[0].dimension == DURATION:
                denominators.append(float(units[0].factor))
            elif units and (has_slash or tokens.words[index - 1] in _EXPLICIT_MARKERS):
                denominators.append(f"{units[0].dimension} {units[0].factor}")
            elif tokens.terms[index] and (
                has_slash or tokens.words[index - 1] in _EXPLICIT_MARKERS
            ):
                denominators.append(tokens.terms[index])
    return denominators


# An article, as in "$5 a day", introduces a rate only before a period.
_EXPLICIT_MARKERS = frozenset({"per", "pro", "je", "por", "par"})
