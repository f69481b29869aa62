"""Fits the classifiers of clauses and of users' messages."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from math import sqrt
from typing import NamedTuple

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from fitting.rows import CHAT, DATA_DIRECTORY, TERSE, Row
from scoregate_scorer.kernel.network import (
    BIAS,
    UNKNOWN_WORD,
    WEIGHT_SCALE,
    WordClassifier,
    list_word_features,
)
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims, Claim
from scoregate_scorer.quality_metrics.language import load_language
from scoregate_scorer.quality_metrics.question import Question

_PENALTY = 0.03
_MIN_WEIGHT = 0.45
_MIN_CLAIM_TERMS = 4
_CLAIM_SETS = ("summedits", "wice", "expertqa_support")


class _Example(NamedTuple):
    label: str
    features: list[str]


def fit_classifiers(rows: list[Row]) -> list[dict[str, int]]:
    """Return the weights of `Model.assertion`, `deflection` and `small_talk`."""
    examples = [*_read_examples(), *(example for row in rows for example in _list_examples(row))]
    messages = [example for example in examples if example.label in ("chat", "request")]
    clauses = [example for example in examples if example.label not in ("chat", "request")]
    return [
        _fit_classifier(clauses, {"claim"}),
        _fit_classifier(clauses, {"ask", "abstain"}),
        _fit_classifier(messages, {"chat"}),
    ]


def _fit_classifier(examples: list[_Example], positive_labels: set[str]) -> dict[str, int]:
    word_counts = Counter(word for _, features in examples for word in features[::2])
    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform(
        {
            name: count / sqrt(len(features))
            for name, count in Counter(
                UNKNOWN_WORD if word_counts[name] == 1 else name for name in features
            ).items()
        }
        for _, features in examples
    )
    regression = LogisticRegression(alpha=_PENALTY, class_weight="balanced", max_iter=300)
    regression.fit(matrix, [example.label in positive_labels for example in examples])
    # A word keeps even a small weight, so that it does not count as unknown.
    weights = zip(vectorizer.feature_names_, regression.coef_[0], strict=True)
    return {BIAS: round(regression.intercept_[0] * WEIGHT_SCALE)} | {
        name: round(weight * WEIGHT_SCALE)
        for name, weight in weights
        if abs(weight) > _MIN_WEIGHT or " " not in name
    }


@cache
def _read_examples() -> list[_Example]:
    """Each line of a file in `data/clauses` is a label, a tab and a text."""
    return [
        example
        for path in sorted(DATA_DIRECTORY.glob("clauses/*.tsv"))
        for label, text in (line.split("\t") for line in path.read_text("utf-8").splitlines())
        for example in _build_examples(label, text, path.stem)
    ]


@cache
def _list_examples(row: Row) -> list[_Example]:
    if row.set == "begin_wow":
        # An assistant that reports its own tastes and experiences invents them.
        clauses = [] if row.label else _build_examples("claim", row.answer, "en")
        return [c for c in clauses if {"i", "my"} & set(c.features) and "?" not in c.features]
    if not row.kind:
        is_sampled = row.set in _CLAIM_SETS and row.id.endswith(("0", "1"))
        return list(_build_examples("claim", row.answer, "en")) if is_sampled else []
    query_label = "chat" if row.kind == "small_talk" else "request"
    examples = [] if row.set == TERSE else [*_build_examples(query_label, row.query, row.language)]
    answer = AnswerClaims(row.answer, load_language(row.language), WordClassifier({BIAS: 0}))
    return examples + [
        _Example(label, list_word_features(claim.words, claim.ending))
        for claim in answer.claims
        if (label := _label_clause(row, claim, *answer.locate_claim(claim)))
    ]


def _label_clause(row: Row, claim: Claim, start: int, end: int) -> str | None:
    """Return None unless the row's kind, or its context, says what the clause is."""
    shared_terms = claim.term_set & _extract_context_terms(tuple(row.context), row.language)
    has_fact = bool(claim.values) or 2 * len(shared_terms) > len(claim.term_set) >= 3
    if row.kind == "small_talk":
        return "talk"
    if row.kind == "asks_back" and claim.ending == "?":
        return "ask"
    if row.kind == "abstains":
        if has_fact and (claim.passage.index or len(claim.words) <= 6):
            return None
        return "abstain" if len(claim.words) > 5 else "talk"
    if row.set == CHAT:
        is_statement = claim.ending == "." and len(claim.terms) >= _MIN_CLAIM_TERMS
        return "claim" if row.kind == "paraphrase" and is_statement else None
    is_fault = row.fault and start <= row.answer.find(row.fault) + len(row.fault) // 2 < end
    if is_fault or (has_fact and claim.ending == "." and row.kind != "asks_back"):
        return "claim"
    is_exclamation = row.answer[end - 1] == "!" and not shared_terms
    return "talk" if claim.ending == "?" or is_exclamation else None


@cache
def _extract_context_terms(context: tuple[str, ...], language_code: str) -> set[str]:
    return set(load_language(language_code).extract_terms("\n".join(context)))


def _build_examples(label: str, text: str, language_code: str) -> Iterator[_Example]:
    language = load_language(language_code)
    if label in ("chat", "request"):
        question = Question(text, language)
        yield _Example(label, list_word_features(question.words, question.ending))
        return
    claims = AnswerClaims(text, language, WordClassifier({BIAS: 0})).claims
    for claim in claims:
        # A claim may have a pleasantry in front of it.
        if label != "claim" or len(claims) == 1 or len(claim.terms) >= _MIN_CLAIM_TERMS:
            yield _Example(label, list_word_features(claim.words, claim.ending))
