"""Coherence: whether an answer reads as one text. Loops and truncation weigh more than flow."""

from collections import Counter
from itertools import chain, pairwise, starmap

from scoregate_scorer.quality_metrics.model import Model, compute_risk
from scoregate_scorer.quality_metrics.prose import Prose
from scoregate_scorer.quality_metrics.vocabulary import build_word_set
from scoregate_scorer.text.words import iterate_ngrams

_FLOW_SENTENCE_COUNT = 6  # only the first sentences count, so length is not penalised
_MAX_FLOW_PENALTY = 0.3
_MAX_LOOP_PENALTY = 0.9
_TAIL_CHARS = 200
_CONNECTIVES = build_word_set("he she they it his her their its this these that but and so however")


def compute_coherence(answer: Prose, truncation: float, model: Model) -> float:
    if _has_looping_tail(answer.text.raw):
        return 1 - _MAX_LOOP_PENALTY
    if not answer.words:
        return float(bool(answer.text.raw.strip()))
    flow = 1 - min(_MAX_FLOW_PENALTY, compute_risk(model.coherence, extract_flow_features(answer)))
    repetition, disorder = _compute_repetition_penalty(answer), _measure_disorder(answer, model)
    return flow * (1 - repetition) * (1 - 0.85 * disorder) * (1 - truncation / 2)


def extract_flow_features(answer: Prose) -> dict[str, float]:
    """Return features from 0 to 1. All are 0 if the answer is a list, code or JSON."""
    opening = answer.prose_sentences[:_FLOW_SENTENCE_COUNT]
    sentences = [s for s in opening if s.raw[0].isalnum() and not s.is_list_item()]
    terms = list(chain.from_iterable([sentence.terms for sentence in sentences]))
    transitions = [(a, b) for a, b in pairwise(sentences) if _CONNECTIVES.isdisjoint(b.words[:3])]
    count, word_count = len(sentences) or 1, sum([len(sentence.words) for sentence in sentences])
    return {
        "repeated_terms": 1 - len(set(terms)) / len(terms) if terms else 0.0,
        "repeated_bigrams": 1 - len(set(pairwise(terms))) / (len(terms) - 1) if terms[1:] else 0.0,
        "topic_changes": sum([set(a.terms).isdisjoint(b.terms) for a, b in transitions]) / count,
        "same_openings": sum([a.terms[:1] == b.terms[:1] for a, b in transitions]) / count,
        "short_transitions": sum([len(b.words) < 9 for _, b in transitions]) / count,
        "lower_case_starts": sum([s.raw[0].islower() for s in sentences]) / count,
        "short_sentences": max(0.0, 1 - word_count / count / 30) if word_count > 6 else 0.0,
    }


def _compute_repetition_penalty(answer: Prose) -> float:
    """Return a penalty that grows with the fraction of words that repeat earlier ones."""
    sentence_counts = Counter([tuple(sentence.words) for sentence in answer.prose_sentences])
    repeated_word_count = sum(starmap(_count_repeated_words, sentence_counts.items()))
    repeated_fraction = repeated_word_count / (len(answer.words) or 1)
    return min(_MAX_LOOP_PENALTY, max(0.0, 1.8 * (repeated_fraction - 0.15)))


def _has_looping_tail(raw: str) -> bool:
    """Whether the last characters repeat one short substring, even of code or punctuation."""
    tail = raw.rstrip()[-_TAIL_CHARS:]
    period = tail.find(tail[: _TAIL_CHARS * 3 // 4], 1)
    return len(tail) == _TAIL_CHARS and period > 0 and tail[period:] == tail[:-period]


def _count_repeated_words(words: tuple[str, ...], occurrence_count: int) -> int:
    """Count the words of a sentence's further occurrences, and of the loops inside it."""
    # A form legitimately repeats its short lines, such as "Status: open".
    is_form_line = len(words) <= 3 and occurrence_count <= 5
    repeated_count = 0 if is_form_line else len(words) * (occurrence_count - 1)
    if len(set(words)) > 0.6 * len(words):
        return repeated_count
    return repeated_count + max(0, len(words) - 3 - len(set(iterate_ngrams(words, 4))))


def _measure_disorder(answer: Prose, model: Model) -> float:
    """Return 0 to 1, by the fraction of the words that are in shuffled English sentences."""
    if not answer.is_english:
        return 0.0
    word_lists = [s.words for s in answer.prose_sentences if len(s.words) > max(4, len(s.terms))]
    log_odds = map(model.word_order.compute_log_odds, word_lists)
    # Well-ordered sentences outweigh one that is merely unusual.
    shuffle_evidence = -sum([odds if odds < 0 else odds / 8 for odds in log_odds])
    return min(1.0, max(0.0, (shuffle_evidence - 2) / (0.1 * sum(map(len, word_lists)) + 2)))
