"""Relevancy: whether an answer is about the question. The answer need not be correct."""

from functools import cached_property
from math import exp, fsum, log1p
from typing import NamedTuple

from scoregate_scorer.kernel.term_tables import sum_weights, weigh_terms
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims
from scoregate_scorer.quality_metrics.grounding.retrieval import Retriever
from scoregate_scorer.quality_metrics.language import is_number_term
from scoregate_scorer.quality_metrics.language.units import MONEY
from scoregate_scorer.quality_metrics.model import Model
from scoregate_scorer.quality_metrics.prose import Prose, Sentence
from scoregate_scorer.quality_metrics.question import Question
from scoregate_scorer.quality_metrics.vocabulary import VERDICTS, build_word_set

_THRESHOLD = 0.75  # the score at a logit of 0
_DIRECT_ANSWER_SCORE = 0.84  # words give no evidence for or against the answer "Paris."
_MAX_DIRECT_ANSWER_WORDS = 25
_UNRELATED_LOGIT = 1.5
_MAX_OVERLAP = 1.5
_MAX_TOPIC_SIZE = 15  # the network was not fitted to larger ones
_MAX_TERMS = 40  # of a question, that are compared by meaning or searched for
_MAX_CLAIMS = 8
_MAX_MATCHES = 12
_PRONOUNS = build_word_set("it it's it’s he she they this that that's you're")
_CLAUSE_WORDS = build_word_set("is are was were has have will can i we")


class RelevancyFeatures(NamedTuple):
    """A hit is the weight of the question's terms that are found, and a share is its fraction."""

    small_talk: float
    deflection: float
    assertiveness: float
    claim_count: float
    topic_size: float
    answer_size: float
    overlap: float
    hit: float
    share: float
    similar_hit: float  # counts words of similar meaning too
    similar_share: float
    first_claim_share: float
    precision: float
    similar_precision: float  # the share of the answer that is near the conversation in meaning
    follow_up_overlap: float  # with the earlier messages, if the question leans on them
    history_overlap: float
    has_history: float
    missing_number: float
    given_number: float
    missing_price: float
    given_price: float
    unasked_price: float
    has_verdict: float
    is_open: float
    # These compare the passages that the answer uses with those that the question is about.
    has_context: float = 0.0
    known_share: float = 0.0
    passage_share: float = 0.0
    similar_passage_share: float = 0.0
    missed_hit: float = 0.0
    best_match: float = 0.0
    used_match: float = 0.0
    adjacent_match: float = 0.0
    match_overlap: float = 0.0
    competitor_hit: float = 0.0
    has_matched_value: float = 0.0

    @property
    def is_unrelated(self) -> bool:
        """Whether the answer states a fact, and nothing links it to the conversation."""
        has_link = self.similar_share > 0.3 or self.similar_precision > 0.15
        # The user may only have supplied a detail, such as a name, that an earlier turn asked for.
        continues_task = self.history_overlap and not self.is_open
        has_fitting_form = self.given_number or self.given_price or self.has_verdict
        is_greeting = self.small_talk > 0.5 and (self.assertiveness < 0.7 or not self.has_history)
        is_statement = self.assertiveness > 0.3 and self.deflection < 0.5
        return is_statement and not (has_link or continues_task or has_fitting_form or is_greeting)


class Relevancy:
    """`retriever` is None if the exchange has no context."""

    def __init__(
        self,
        question: Question,
        prose: Prose,
        answer: AnswerClaims,
        retriever: Retriever | None,
        model: Model,
    ) -> None:
        self._question, self._prose, self._answer = question, prose, answer
        self._retriever, self._model = retriever, model
        self._lexicon = question.language.lexicon
        self.non_echoes = question.remove_echoes(prose.sentences)
        self._terms = set().union(*[sentence.terms for sentence in self.non_echoes])
        self._claims = [
            claim for claim in answer.claims if claim.assertiveness > 0.5 or claim.values
        ]

    def compute_score(self) -> float:
        non_echoes = self.non_echoes
        if all(sentence.raw.endswith(":") for sentence in non_echoes):  # only echoes and lead-ins
            return (
                0.0 if self._small_talk < 0.5 or not self._prose.sentences else _DIRECT_ANSWER_SCORE
            )
        has_echoes = len(non_echoes) < len(self._prose.sentences)
        if (
            has_echoes
            and self._small_talk < 0.5
            and all(s.terms and s.is_courtesy() for s in non_echoes)
        ):
            return 0.0
        name = "relevancy" if self._retriever else "relevancy_without_context"
        logit = self._model.networks[name].compute_logit(features := self.extract_features())
        known_terms = self._retriever.evidence.index.last_positions if self._retriever else {}
        if features.is_unrelated and known_terms.keys().isdisjoint(self._terms):
            logit = max(logit, _UNRELATED_LOGIT)
        score = 1 - (1 - _THRESHOLD) * exp(logit) if logit < 0 else _THRESHOLD * exp(-1.5 * logit)
        return (
            _DIRECT_ANSWER_SCORE
            if score < _DIRECT_ANSWER_SCORE
            and (self._is_direct_answer() or self._reports_tool_result())
            else score
        )

    def extract_features(self) -> RelevancyFeatures:
        question, terms, claims = self._question, self._terms, self._answer.claims
        language, rarity, topic = question.language, self._lexicon.rarity, question.topic.terms
        total = sum_weights(topic, rarity) + 0.1
        hit = sum_weights(topic & terms, rarity)
        similar_hit = hit + self._sum_similar(topic - terms, terms)
        values = [value for claim in claims for value in claim.values]
        asks_number = not language.get_words("number_question").isdisjoint(question.words)
        asks_price = not language.get_words("price").isdisjoint(question.words)
        has_price = any(value.unit.dimension == MONEY for value in values)
        openers = [claim.words[0] for claim in claims[:2]]
        deflections = [
            self._model.deflection_classifier.classify(claim.words, claim.ending)
            for claim in claims[:_MAX_CLAIMS]
            if claim.assertiveness < 0.9 and claim.words != question.words
        ]
        return RelevancyFeatures(
            self._small_talk,
            max(deflections, default=0.0),
            max([claim.assertiveness for claim in claims], default=0.0),
            log1p(min(len(self._claims), _MAX_CLAIMS)),
            log1p(min(total, _MAX_TOPIC_SIZE)),
            log1p(len(terms)),
            min(_MAX_OVERLAP, question.topic.measure_overlap(terms)),
            log1p(hit),
            hit / total,
            log1p(similar_hit),
            similar_hit / total,
            sum_weights(topic & self._claims[0].term_set, rarity) / total if self._claims else 0.0,
            hit / (sum_weights(terms, rarity) + 0.5),
            self._measure_similar_precision(),
            min(
                _MAX_OVERLAP,
                max([t.measure_overlap(terms) for t in question.earlier_topics], default=0),
            ),
            min(
                _MAX_OVERLAP,
                max([t.measure_overlap(terms) for t in question.recent_topics], default=0),
            ),
            bool(question.recent_topics),
            asks_number and not values,
            asks_number and bool(values),
            asks_price and not has_price,
            asks_price and has_price,
            has_price and not asks_price,
            not (language.get_words("yes") | language.get_words("no")).isdisjoint(openers),
            question.is_open,
            *self._compare_passages(self._retriever, total) if self._retriever else (),
        )

    @cached_property
    def _small_talk(self) -> float:
        question = self._question
        return self._model.small_talk_classifier.classify(question.words[:100], question.ending)

    def _compare_passages(self, retriever: Retriever, total: float) -> tuple[float, ...]:
        evidence, rarity, topic = (
            retriever.evidence,
            self._lexicon.rarity,
            self._question.topic.terms,
        )
        known = topic - topic.difference(evidence.index.last_positions)
        used = [
            m.passage for c in self._claims[:_MAX_CLAIMS] for m in retriever.find_matches(c)[:1]
        ]
        used_terms = self._terms.union(
            *[evidence.outline.get_terms(passage).with_heads for passage in used]
        )
        hit = sum_weights(topic & used_terms, rarity)
        features = (
            1.0,
            sum_weights(known, rarity) / total,
            hit / total,
            (hit + self._sum_similar(topic - used_terms, used_terms)) / total,
            log1p(sum_weights(known - used_terms, rarity)),
        )
        weights = weigh_terms(sorted(known)[:_MAX_TERMS], rarity)
        if not (matches := evidence.index.search(weights, _MAX_MATCHES)):
            return features
        best_score, best = matches[0].score, evidence.outline.get_terms(matches[0].passage)
        neighbours = {index for passage in used for index in evidence.list_neighbours(passage)}
        overlaps = [
            match.score
            * sum_weights(terms & self._terms, rarity)
            / (sum_weights(terms, rarity) + 0.5)
            for match in matches[:3]
            for terms in [evidence.outline.get_terms(match.passage).all - topic]
        ]
        return (
            *features,
            log1p(best_score),
            max([m.score for m in matches if m.passage in used], default=0) / best_score,
            max([m.score for m in matches if m.passage.index in neighbours], default=0)
            / best_score,
            max(overlaps) / best_score,
            log1p(sum_weights(best.with_heads & topic - used_terms, rarity)),
            any(map(is_number_term, best.all & self._terms)),
        )

    def _measure_similar_precision(self) -> float:
        question = self._question
        said = question.topic.terms.union(*[topic.terms for topic in question.earlier_topics])
        terms = set(sorted(self._terms)[:_MAX_TERMS])
        similar = sum_weights(terms & said, self._lexicon.rarity) + self._sum_similar(
            terms - said, said
        )
        return similar / (sum_weights(terms, self._lexicon.rarity) + 0.1)

    def _sum_similar(self, missing: set[str], terms: set[str]) -> float:
        """Return the weight of the `missing` terms for which `terms` has a word of like meaning."""
        if not missing:
            return 0.0
        missing = set(sorted(missing)[:_MAX_TERMS])
        distances = self._lexicon.vectors.measure_distances(missing, terms)
        return max(0.0, sum_weights(missing, self._lexicon.rarity) - fsum(distances.values()))

    def _reports_tool_result(self) -> bool:
        """The model called the tool for this question, so its record is on the topic."""
        retriever = self._retriever
        return retriever is not None and any(
            retriever.evidence.is_tool_record(match.passage)
            for claim in self._claims[:_MAX_CLAIMS]
            for match in retriever.find_matches(claim)[:1]
        )

    def _is_direct_answer(self) -> bool:
        """A bare name, number, verdict or list need not repeat the question's terms."""
        sentences = self.non_echoes
        if sum([len(sentence.words) for sentence in sentences]) > _MAX_DIRECT_ANSWER_WORDS:
            return False
        first_word = sentences[0].words[:1]
        if first_word == ["because"] or not (
            VERDICTS.isdisjoint(first_word) or self._question.is_open
        ):
            return True
        return all(s.is_code() or s.raw[0] in "`[" or self._is_bare_value(s) for s in sentences)

    def _is_bare_value(self, sentence: Sentence) -> bool:
        terms = set(sentence.terms) - self._question.request_terms
        if len(sentence.raw) <= 8 or not terms:
            return True
        word_terms = {term for term in terms if not is_number_term(term)}
        # A capital on the first word does not make it a name.
        common_terms = word_terms - self._prose.capitalised_terms | word_terms & set(
            sentence.terms[:1]
        )
        has_few_terms = len(common_terms) <= 2 + sentence.raw.count(",")
        if sentence.words[0] in _PRONOUNS or sentence.words[1:3] == ["answer", "is"]:
            return has_few_terms
        return (
            has_few_terms and len(sentence.words) <= 8 and _CLAUSE_WORDS.isdisjoint(sentence.words)
        )
