"""The six local quality metrics of one answer."""

from collections.abc import Sequence
from functools import cached_property

from scoregate_scorer.quality_metrics.bleu import compute_hashed_bleu, hash_for_bleu
from scoregate_scorer.quality_metrics.coherence import compute_coherence
from scoregate_scorer.quality_metrics.completeness import compute_completeness
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims
from scoregate_scorer.quality_metrics.grounding.entailment import Prediction, revise_logits
from scoregate_scorer.quality_metrics.grounding.explanation import Failure, explain_failures
from scoregate_scorer.quality_metrics.grounding.judgement import Grounding, combine_logits
from scoregate_scorer.quality_metrics.grounding.retrieval import Retriever
from scoregate_scorer.quality_metrics.grounding.risk import Risk
from scoregate_scorer.quality_metrics.prose import Prose
from scoregate_scorer.quality_metrics.relevancy import Relevancy
from scoregate_scorer.quality_metrics.shared_context import ContextView, SharedContext
from scoregate_scorer.quality_metrics.truncation import estimate_truncation
from scoregate_scorer.text import Text
from scoregate_scorer.work_limit import WorkLimitError

_MAX_ANSWER_CHARS = 1_000_000
_CONTRADICTION_LOGIT = 0.5


class AnswerAnalysis:
    """Each score runs from 0 to 1, is computed on first use, and is None if its input is missing.

    If `is_truncated` is None, it is estimated from the text. `predictions` are an NLI model's
    results for the answer's claims. With `has_tool_call`, announcing a look-up is not a claim.
    """

    def __init__(
        self,
        answer: Text,
        context: SharedContext,
        *,
        is_truncated: bool | None = None,
        has_tool_call: bool = False,
    ) -> None:
        self._answer = answer
        self._context = context
        self._is_truncated = is_truncated
        self._has_tool_call = has_tool_call
        self._model = context.model
        self.predictions: Sequence[Prediction] | None = None

    @cached_property
    def faithfulness(self) -> float | None:
        """How far the context supports the answer."""
        return self._score_claims(self._logits) if self._context.has_documents else None

    @cached_property
    def nli_entailment(self) -> float | None:
        """Faithfulness as `predictions` revise it. Without them, contradictions weigh more."""
        if not self._context.has_documents:
            return None
        if self.predictions is not None:
            return self._score_claims(self._revised_logits, self.predictions)
        causes = {failure.cause for failure in self.failures}
        shift = _CONTRADICTION_LOGIT if causes - {"unsupported"} else 0.0
        return self._score_claims([logit + shift for logit in self._logits])

    @cached_property
    def failures(self) -> list[Failure]:
        """The first claims that the context does not support, by either grounding score."""
        if not self._context.has_documents:
            return []
        logits = self._logits
        if self.predictions is not None:
            is_faithfulness_scored = "faithfulness" in vars(self)
            revised = self._revised_logits
            logits = (
                list(map(max, logits, revised, strict=True)) if is_faithfulness_scored else revised
            )
        return explain_failures(self.grounding, logits)

    @cached_property
    def relevancy(self) -> float | None:
        """How far the answer is about the question."""
        return self.relevancy_analysis.compute_score() if self._view.question.words else None

    @cached_property
    def bleu(self) -> float | None:
        """BLEU-4 against the context documents, or else against the policy's reference."""
        references = self._context.bleu_references
        if not references:
            return None
        return compute_hashed_bleu(hash_for_bleu(self._answer.raw), references)

    @cached_property
    def coherence(self) -> float:
        """How far the answer reads as one finished text."""
        return compute_coherence(self._prose, self._truncation, self._model)

    @cached_property
    def completeness(self) -> float | None:
        """How much of the question is answered."""
        if self.relevancy is None:
            return None
        non_echoes = self.relevancy_analysis.non_echoes
        return compute_completeness(
            self._view.question, self._prose, non_echoes, self.relevancy, self._truncation
        )

    @cached_property
    def grounding(self) -> Grounding:
        view = self._view
        return Grounding(
            self._retriever,
            view.conversation,
            view.question.search_terms,
            self._model,
            self._has_tool_call,
        )

    @cached_property
    def relevancy_analysis(self) -> Relevancy:
        view = self._view
        is_comparable = (
            self._context.has_documents and view.evidence.outline.language is view.language
        )
        retriever = self._retriever if is_comparable else None
        return Relevancy(view.question, self._prose, self._claims, retriever, self._model)

    def _score_claims(
        self, logits: list[float], predictions: Sequence[Prediction] | None = None
    ) -> float:
        if not self._answer.raw.strip():
            return 0.0
        weights = self._model.risk if predictions is None else self._model.entailment_risk
        return self._risk.compute_score(combine_logits(logits), predictions, weights)

    @cached_property
    def _risk(self) -> Risk:
        return Risk(self.grounding)

    @cached_property
    def _logits(self) -> list[float]:
        return [logits.total for logits in self.grounding.logits]

    @cached_property
    def _revised_logits(self) -> list[float]:
        return revise_logits(self.grounding, self.predictions or (), self._model)

    @cached_property
    def _view(self) -> ContextView:
        if len(raw := self._answer.raw) > _MAX_ANSWER_CHARS:
            raise WorkLimitError(
                f"the quality metrics read at most {_MAX_ANSWER_CHARS:,} characters of an answer, "
                f"got {len(raw):,}"
            )
        return self._context.get_view(raw)

    @cached_property
    def _claims(self) -> AnswerClaims:
        return AnswerClaims(self._answer.raw, self._view.language, self._model.assertion_classifier)

    @cached_property
    def _retriever(self) -> Retriever:
        return Retriever(self._claims, self._view.evidence, self._view.question.search_terms)

    @cached_property
    def _prose(self) -> Prose:
        return Prose(self._answer, self._view.language)

    @cached_property
    def _truncation(self) -> float:
        is_truncated = self._is_truncated
        return estimate_truncation(self._prose) if is_truncated is None else float(is_truncated)
