"""Judges each claim of an answer, and lets the worst ones decide."""

from functools import cached_property
from math import exp, expm1, fsum, inf, log, log1p, sqrt, sumprod
from typing import NamedTuple

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.term_tables import sum_weights
from scoregate_scorer.kernel.wording import WordingComparer
from scoregate_scorer.quality_metrics.grounding.actions import ActionChecker
from scoregate_scorer.quality_metrics.grounding.announcements import is_announcement
from scoregate_scorer.quality_metrics.grounding.claim_check import ClaimCheck
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims, Claim
from scoregate_scorer.quality_metrics.grounding.contrast import extract_contrast_features
from scoregate_scorer.quality_metrics.grounding.conversation import Conversation
from scoregate_scorer.quality_metrics.grounding.records import contradicts_record
from scoregate_scorer.quality_metrics.grounding.retrieval import Retriever
from scoregate_scorer.quality_metrics.grounding.value_checker import ValueChecker
from scoregate_scorer.quality_metrics.grounding.value_support import ValueSupport
from scoregate_scorer.quality_metrics.grounding.wording import WordingFeatures
from scoregate_scorer.quality_metrics.model import Model
from scoregate_scorer.work_limit import limit_work

CERTAIN_LOGIT = 1.5  # the least for a fault that needs no statistics, such as an unknown price
BASE_ODDS = 1e-5  # that an answer is wrong, apart from its claims
_MIN_ASSERTIVENESS = 0.02
_MIN_BARE_WORD_ASSERTIVENESS = 0.05
_MIN_CONFIRMED_RARITY = 0.15
_MIN_OUTLIER_SHARE = 0.7
_MAX_NON_ASSERTIVE_TERMS = 2
_TRANSLATION_LOGIT, _TRANSLATION_SHIFT = -4.0, -2.0
_MAX_LOGIT = 30


class AnswerFeatures(NamedTuple):
    """The signs that hold for the whole answer. They shift the logit of every claim."""

    has_tool_records: float
    claim_count: float
    size: float
    mean_size: float
    unseen_share: float
    unseen_weight: float
    unseen_words: float
    unseen_bigrams: float
    outside_best_share: float
    name_density: float
    value_density: float
    unknown_values: float
    absent_fields: float
    self_reference: float
    opposites: float
    flipped_clauses: float
    unseen_token_bigrams: float  # with numbers and negations
    max_substitution: float
    max_distance: float
    new_share: float
    assertiveness: float


class ClaimLogits(NamedTuple):
    """A positive logit fails the claim."""

    total: float
    wording: float
    values: list[float]


class Grounding:
    def __init__(
        self,
        retriever: Retriever,
        conversation: Conversation,
        question_terms: list[str],
        model: Model,
        has_tool_call: bool = False,
    ) -> None:
        self.answer, self.evidence = answer, evidence = retriever.answer, retriever.evidence
        self._model = model
        comparer = WordingComparer(
            answer.outline, evidence, conversation.terms, question_terms, model.surprise_table
        )
        value_checker = ValueChecker(answer, evidence, conversation, question_terms)
        actions = ActionChecker(answer, evidence, question_terms)
        # Words cannot be compared across languages, but values can.
        self.is_translation = answer.outline.language is not evidence.outline.language
        claims = [
            c
            for c in limit_work(answer.claims)
            if (_has_content(c) and not (has_tool_call and is_announcement(answer, c)))
            or actions.find_failed_call(c, 0)
        ]
        # Each stage runs for all claims before the next, which keeps it in the CPU's caches.
        match_lists = list(map(retriever.find_matches, limit_work(claims)))
        value_lists = [
            value_checker.check_values(claim, matches) if claim.values else []
            for claim, matches in zip(limit_work(claims), match_lists, strict=True)
        ]
        wordings = [
            WordingFeatures._make(comparer.compare(claim, matches))
            for claim, matches in zip(limit_work(claims), match_lists, strict=True)
        ]
        self.checks: list[ClaimCheck] = []
        for claim, matches, values, wording in zip(
            limit_work(claims), match_lists, value_lists, wordings, strict=True
        ):
            failed_call = actions.find_failed_call(claim, wording.new_share)
            is_unfounded = actions.is_unfounded(claim) or contradicts_record(
                answer, claim, evidence, matches
            )
            is_unsupported = not self.is_translation and (
                _alters_quotation(answer, claim, wording)
                or wording.lacks_passage
                or self._is_bare_unknown_word(claim, wording)
                or _confirms_asked_value(wording, values)
            )
            self.checks.append(
                ClaimCheck(
                    claim, matches, wording, values, failed_call, is_unfounded, is_unsupported
                )
            )
        if len(self.checks) > 1 and not self.is_translation:
            _mark_novelty_outlier(self.checks)

    @property
    def is_certainly_wrong(self) -> bool:
        return any(check.is_certainly_wrong for check in self.checks)

    @cached_property
    def features(self) -> AnswerFeatures:
        index, surprise = self.evidence.index, self._model.surprise_table
        wordings = [check.wording for check in self.checks]
        sizes = [len(check.claim.term_set) + 1 for check in self.checks]
        total_size = sum(sizes) or 1
        terms = set().union(*[check.claim.term_set for check in self.checks])
        words = set().union(*[claim.plain_words for claim in self.answer.claims])
        unseen_weight = sum_weights(terms.difference(index.last_positions), surprise)
        total_weight = sum_weights(terms, surprise) + 1
        all_terms = list(filter(None, self.answer.outline.tokens.terms))
        sequence = [term for check in self.checks for term in check.claim.terms]
        unknown_count = sum([v.is_unknown for check in self.checks for v in check.values])

        def average(values: list[float]) -> float:
            return sumprod(values, sizes) / total_size

        return AnswerFeatures(
            self.evidence.has_tool_records,
            log1p(len(sizes)),
            log1p(len(terms)),
            log1p(total_size / (len(sizes) or 1)),
            unseen_weight / total_weight,
            log1p(unseen_weight / sqrt(total_weight)),
            len(words.difference(self.evidence.outline.tokens.words)) / (len(words) + 2),
            1 - (index.count_bigrams(sequence) + 1) / max(1, len(sequence)),
            average([wording.outside_best_share for wording in wordings]),
            4 * sum([wording.new_names for wording in wordings]) / (len(terms) + 4),
            4 * unknown_count / (len(terms) + 4),
            log1p(unknown_count),
            log1p(sum([wording.absent_fields for wording in wordings])),
            average([wording.self_reference for wording in wordings]),
            average([wording.opposites for wording in wordings]),
            average([wording.flipped_clause for wording in wordings]),
            1 - (index.count_bigrams(all_terms) + 1) / max(1, len(all_terms)),
            max([wording.sole_substitution for wording in wordings], default=0),
            average([wording.max_distance for wording in wordings]),
            average([wording.new_share for wording in wordings]),
            average([wording.assertiveness for wording in wordings]),
        )

    @cached_property
    def logits(self) -> list[ClaimLogits]:
        return self.compute_logits(self._model)

    def compute_logits(self, model: Model) -> list[ClaimLogits]:
        """Return one for each of `checks`."""
        networks, logits = model.networks, []
        shift = (
            _TRANSLATION_SHIFT
            if self.is_translation
            else networks["answer"].compute_logit(self.features)
        )
        for check, contrast in zip(
            self.checks, extract_contrast_features(self.checks), strict=True
        ):
            wording = shift + networks["wording"].compute_logit(check.wording + contrast)
            values = [
                max(
                    shift + networks["value"].compute_logit(value.features),
                    CERTAIN_LOGIT if value.is_certainly_wrong else -inf,
                )
                for value in check.values
            ]
            if self.is_translation:
                wording = _TRANSLATION_LOGIT
            if check.failed_call or check.is_unfounded or check.is_certainly_unsupported:
                wording = max(wording, CERTAIN_LOGIT)
            logits.append(ClaimLogits(combine_logits([wording, *values]), wording, values))
        return logits

    def _is_bare_unknown_word(self, claim: Claim, wording: WordingFeatures) -> bool:
        """Whether the whole answer is up to three words, such as a name, that the context lacks."""
        outline = self.answer.outline
        return (
            len(outline.tokens.words) <= 3
            and outline.language.get_words("acknowledgement").isdisjoint(claim.words)
            and not claim.values
            and self.evidence.index.last_positions.keys().isdisjoint(claim.term_set)
            and wording.assertiveness > _MIN_BARE_WORD_ASSERTIVENESS
            and claim.ending == "."
        )


def _alters_quotation(answer: AnswerClaims, claim: Claim, wording: WordingFeatures) -> bool:
    if answer.outline.tokens.flags[claim.last - 1] & flags.NEGATION and not claim.is_field:
        return False  # "The garage isn't" negates the words of the question
    is_conditional = claim.marked.flags & flags.SUBORDINATOR
    return wording.is_altered_quotation or (wording.is_flipped_quotation and not is_conditional)


def _has_content(claim: Claim) -> bool:
    is_non_assertive = (
        claim.assertiveness < _MIN_ASSERTIVENESS and len(claim.terms) <= _MAX_NON_ASSERTIVE_TERMS
    )
    return bool(claim.values or (claim.terms and not is_non_assertive))


def _confirms_asked_value(wording: WordingFeatures, values: list[ValueSupport]) -> bool:
    """Whether a claim says yes to the user's figure, for something that the context lacks."""
    return wording.confirmed_rarity > _MIN_CONFIRMED_RARITY and any(
        value.features.is_only_asked and not (value.equal or value.competitor) for value in values
    )


def _mark_novelty_outlier(checks: list[ClaimCheck]) -> None:
    """The networks forgive new words in a long answer, but not if one claim has nearly all."""
    distances = [expm1(check.wording.new_distance) for check in checks]
    check = checks[distances.index(max(distances))]
    if check.wording.is_mostly_new and max(distances) > _MIN_OUTLIER_SHARE * fsum(distances):
        check.is_certainly_unsupported = True


def combine_logits(logits: list[float]) -> float:
    """Add the odds of independent faults, so the worst decides and the others add a little."""
    return log(sum([exp(min(logit, _MAX_LOGIT)) for logit in logits]) + BASE_ODDS)
