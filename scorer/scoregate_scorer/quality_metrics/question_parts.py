"""Estimates which parts of a multi-part question an answer covers."""

import re
from collections import Counter

from scoregate_scorer.kernel.vectors import RARE_WEIGHT
from scoregate_scorer.quality_metrics.language import is_number_term
from scoregate_scorer.quality_metrics.prose import Prose
from scoregate_scorer.quality_metrics.question import Question
from scoregate_scorer.quality_metrics.vocabulary import REASONS, VERDICTS

_ANSWERED_OVERLAP = 0.5  # the overlap at which a part counts as answered
_SHORT_PART_TERMS = 3  # the answer to a part with more unique terms would repeat some of them
_PROPER_NAME = re.compile(r"\b((?:[Ii]n|at|near) )?((?:[A-ZÀ-ÞΑ-ΩА-Я]\w+ ?)+)")


def compute_part_coverage(question: Question, answer: Prose, terms: set[str]) -> float:
    """A part is covered if `terms` has its unique terms, or a value of the type it asks for."""
    parts = question.parts
    if question.topic.terms.isdisjoint(terms):  # "Paris, and about two million."
        separator_count = max(answer.text.raw.count(", "), answer.words.count("and"))
        return min(1.0, (len(answer.sentences) + separator_count) / len(parts))
    new_terms = terms - question.terms
    new_terms_per_part = len(new_terms) / len(parts)
    value_counts = _count_values_by_type(question, answer, new_terms)
    coverages = []
    for topic, answer_type in parts:
        coverage = min(1.0, topic.measure_overlap(terms) / _ANSWERED_OVERLAP)
        is_short = len(topic.terms) <= _SHORT_PART_TERMS
        if value_counts[answer_type] > 0 and (is_short or coverage > 0.3):
            value_counts[answer_type] -= 1
            coverage = 1.0
        # A long answer may cover a part in other words.
        if topic.terms or answer_type == "number":
            coverages.append(max(coverage, min(0.4, new_terms_per_part / 60)))
        else:
            coverages.append(max(coverage, min(1.0, new_terms_per_part / 3)))
    # One omitted part fails the answer, however many other parts are covered.
    return min(sum(coverages) / len(coverages), (1.1 + min(coverages)) / 2.1)


def _count_values_by_type(question: Question, answer: Prose, new_terms: set[str]) -> Counter[str]:
    expected_types = [part.answer_type for part in question.parts]
    counts = Counter(
        number=sum(map(is_number_term, new_terms)),
        reason=0 if REASONS.isdisjoint(answer.words) else len(expected_types),
        verdict=sum([not VERDICTS.isdisjoint(s.words[:1]) for s in answer.sentences]),
    )
    if "person" in expected_types or "location" in expected_types:
        get_rarity = question.rarity.get
        rare_terms = {t for t in new_terms if get_rarity(t, RARE_WEIGHT) > 0.4 * RARE_WEIGHT}
        for preposition, name in set(_PROPER_NAME.findall(answer.text.raw)):
            if not rare_terms.isdisjoint(question.language.extract_terms(name)):
                is_location = preposition or "person" not in expected_types
                counts["location" if is_location else "person"] += 1
        counts["location"] += max(0, counts["person"] - expected_types.count("person"))
    return counts
