"""Term weights that are computed from frequencies."""

from collections import Counter, defaultdict
from functools import cache
from math import log

from fitting.rows import Row
from scoregate_scorer.kernel.vectors import RARE_WEIGHT
from scoregate_scorer.quality_metrics.language import is_number_term, load_language
from scoregate_scorer.quality_metrics.language.lexicon import TermWeights

_PRIOR_USES, _PRIOR_NOVELTY = 3, 0.1


@cache
def _extract_term_set(text: str, language_code: str) -> frozenset[str]:
    return frozenset(load_language(language_code).extract_terms(text))


def compute_surprise(rows: list[Row]) -> TermWeights:
    """Low for terms such as "overall", which faithful answers often use though no source does."""
    good_rows = [row for row in rows if row.is_grounding and row.label]
    group_sizes = Counter(row.group for row in good_rows)
    use_counts: dict[str, float] = defaultdict(float)
    novel_counts: dict[str, float] = defaultdict(float)
    for row in good_rows:
        weight = group_sizes[row.group] ** -0.5  # answers to one source share their words
        sources = [_extract_term_set(text, row.language) for text in (row.query, *row.context)]
        for term in _extract_term_set(row.answer, row.language):
            use_counts[term] += weight
            novel_counts[term] += weight * all(term not in terms for terms in sources)
    weights = {}
    for term, use_count in sorted(use_counts.items()):
        rate = (novel_counts[term] + _PRIOR_USES * _PRIOR_NOVELTY) / (use_count + _PRIOR_USES)
        weight = max(1, round(RARE_WEIGHT * log(rate, _PRIOR_NOVELTY) ** 3))
        if weight < RARE_WEIGHT and not is_number_term(term):
            weights[term] = weight
    return weights
