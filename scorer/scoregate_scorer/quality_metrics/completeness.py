"""Completeness: whether every part of the question is answered, and the answer is finished."""

from scoregate_scorer.quality_metrics.language import NOT
from scoregate_scorer.quality_metrics.prose import Prose, Sentence
from scoregate_scorer.quality_metrics.question import Question
from scoregate_scorer.quality_metrics.question_parts import compute_part_coverage
from scoregate_scorer.quality_metrics.vocabulary import FIRST_PERSON, REFERRALS, REFUSED_ACTIONS

_REFUSAL_OPENERS = "decline refuse respectfully politely"
_OUT_OF_SCOPE = "outside beyond decline refuse"
_ASSISTANCE_VERBS = "help assist answer"
_ADVICE_WORDS = frozenset({"would", "wouldn't", "i'd", "think", "recommend"})


def compute_completeness(
    question: Question,
    answer: Prose,
    non_echoes: list[Sentence],
    relevancy: float,
    truncation: float,
) -> float:
    refusals = list(filter(_is_non_answer, non_echoes))
    statements = [s for s in non_echoes if not _is_non_answer(s)] if refusals else non_echoes
    terms = set().union(*[sentence.terms for sentence in statements])
    coverage = min(1.0, relevancy / 0.9)
    if refusals:
        coverage *= _compute_refusal_factor(refusals[0], statements)
    if len(question.parts) > 1:
        coverage *= compute_part_coverage(question, answer, terms)
    # A short answer can be complete, so depth changes the score by at most a tenth.
    new_term_count = len(terms - question.terms)
    depth_factor = 0.9 + 0.1 * new_term_count / (new_term_count + 10)
    return coverage * depth_factor * (1 - 0.6 * truncation)


def _is_non_answer(sentence: Sentence) -> bool:
    """Whether a sentence says little more than that the model will not or cannot answer."""
    terms, words = sentence.terms, sentence.words
    build_term_set = sentence.language.build_term_set
    if NOT not in terms:
        if build_term_set(_OUT_OF_SCOPE).isdisjoint(terms):
            return False
        starts_with_refusal = words[0] in FIRST_PERSON and terms[0] in build_term_set(
            _REFUSAL_OPENERS
        )
        return starts_with_refusal or not FIRST_PERSON.isdisjoint(words[-4:])
    if "but" in words:
        remainder = sentence.language.extract_terms(" ".join(words[words.index("but") :]))
        if NOT not in remainder:
            return len(remainder) < 6 and not FIRST_PERSON.isdisjoint(words)
    if sentence.is_abstention():
        return True
    index = terms.index(NOT)
    if FIRST_PERSON.isdisjoint(words) and words[0] != "unable":
        # "We do not offer refunds" is an answer.
        return "we" in words[:3] and not build_term_set(_ASSISTANCE_VERBS).isdisjoint(
            terms[index + 1 : index + 2]
        )
    if not _ADVICE_WORDS.isdisjoint(words):
        return False
    nearby_terms = terms[max(0, index - 1) : index + 4]
    return index == len(terms) - 1 or not build_term_set(REFUSED_ACTIONS).isdisjoint(nearby_terms)


def _compute_refusal_factor(refusal: Sentence, statements: list[Sentence]) -> float:
    """Return the fraction of its score that an answer keeps: 1 if the refusal is only a caveat."""
    content = [s for s in statements if not s.is_courtesy() and REFERRALS.isdisjoint(s.words)]
    if not content:
        return 0.1
    if content[0].span < refusal.span:
        return 1.0
    return min(1.0, 0.4 + sum([len(sentence.terms) for sentence in content]) / 50)
