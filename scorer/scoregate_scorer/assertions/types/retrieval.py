"""Retrieval"""

from collections.abc import Sequence

from pydantic import Field

from scoregate_schemas.providers.openai_chat.examples import (
    build_question_request,
    build_text_choice,
)
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Check, Example, Score
from scoregate_scorer.assertions.support.event_cache import (
    compute_once,
    require_documents,
    require_readable_documents,
)
from scoregate_scorer.assertions.support.fields import Phrase
from scoregate_scorer.assertions.support.limits import MAX_CHARS, MAX_SPANS, require_max_length
from scoregate_scorer.errors import NotApplicableError
from scoregate_scorer.quality_metrics import AnswerAnalysis, SharedContext
from scoregate_scorer.text import Text

_ON_TOPIC = "The parcel left the Leeds depot on Monday."
_OFF_TOPIC = "Penguins compose operas in winter."
_QUESTION = "When did the parcel leave the Leeds depot?"
_QUESTION_REQUEST = build_question_request(_QUESTION)
_CONTEXT_REQUEST = {"verdictan": {"context_documents": [_ON_TOPIC]}}
_CHOICE_WITH_GOOD_CONTEXT, _CHOICE_WITH_BAD_CONTEXT = (
    build_text_choice("On Monday.", context_documents=[text]) for text in (_ON_TOPIC, _OFF_TOPIC)
)
_NO_QUESTION = "the request has no query"


def _require_relevancy(analysis: AnswerAnalysis) -> float:
    if analysis.relevancy is None:
        raise NotApplicableError(_NO_QUESTION)
    return analysis.relevancy


def _analyze_for_question(
    answer: Answer, question: str, documents: Sequence[str] = ()
) -> AnswerAnalysis:
    """Analyse the answer as if it answered `question`."""
    key = (SharedContext, question, bool(documents))
    context = compute_once(answer, key, lambda: SharedContext(question, documents))
    return AnswerAnalysis(answer.text, context)


class ContextFaithfulness(Check):
    """Scores the faithfulness metric. `spans` marks the claims that lack support."""

    type_names = ("context-faithfulness",)
    reads_context = True
    default_threshold = 0.7
    example = Example({}, _ON_TOPIC, _OFF_TOPIC, _CONTEXT_REQUEST)

    require_context: bool = Field(False, description="Without context, fail instead of skipping.")

    def score_answer(self, answer: Answer) -> Score:
        if self.require_context and not answer.has_context:
            return 0.0, {"documents": 0, "spans": []}
        document_count = len(require_readable_documents(answer))
        require_max_length(answer.raw)
        analysis = answer.grounding_analysis
        if analysis.faithfulness is None:
            require_documents(answer)  # gives the reason if a part of the context is unreadable
            raise NotApplicableError("there is nothing to compare")
        claims = answer.list_failed_claims()[:MAX_SPANS]
        spans = [[claim["start"], claim["end"]] for claim in claims]
        details = {"documents": document_count, "spans": spans}
        return analysis.faithfulness, details | {"failed_claims": claims} if claims else details


class RelevanceCheck(Check):
    """The base of checks that compare a text with the question."""

    query: Phrase | None = Field(None, description="Replaces the last user message.")


class AnswerRelevance(RelevanceCheck):
    """Scores the relevancy metric, which measures how far the answer addresses the question.

    It is skipped if there is no question.
    """

    type_names = ("answer-relevance",)
    default_threshold = 0.7
    example = Example({}, _ON_TOPIC, _OFF_TOPIC, _QUESTION_REQUEST)

    def score_answer(self, answer: Answer) -> Score:
        require_max_length(answer.raw)
        if not self.query:
            return _require_relevancy(answer.analysis), {"query": "request"}
        documents = require_documents(answer) if answer.has_context else []
        analysis = _analyze_for_question(answer, self.query, documents)
        return _require_relevancy(analysis), {"query": "policy"}


class ContextRelevance(RelevanceCheck):
    """Scores how far the context documents, taken together, address the question.

    It is skipped if there is no context or no question.
    """

    type_names = ("context-relevance",)
    reads_context = True
    default_threshold = 0.6
    reads_text = False
    example = Example({}, _CHOICE_WITH_GOOD_CONTEXT, _CHOICE_WITH_BAD_CONTEXT, _QUESTION_REQUEST)

    def score_answer(self, answer: Answer) -> Score:
        documents = require_documents(answer)

        def compute_relevancy() -> float:
            context_text = Text(require_max_length("\n".join(documents)))
            question_context = SharedContext(self.query or answer.question, ())
            return _require_relevancy(AnswerAnalysis(context_text, question_context))

        relevancy = compute_once(answer, (ContextRelevance, self.query), compute_relevancy)
        return relevancy, {"documents": len(documents)}


class ConversationRelevance(Check):
    """Scores the answer's highest relevancy to any of the last `window` messages.

    The answer to a follow-up such as "And when?" is therefore judged by the earlier messages. It is
    skipped if there is no question.
    """

    type_names = ("conversation-relevance",)
    default_threshold = 0.7
    example = Example({}, _ON_TOPIC, _OFF_TOPIC, _QUESTION_REQUEST)

    window: int = Field(
        3, ge=1, le=20, description="Counts user and model messages, including the question."
    )

    def score_answer(self, answer: Answer) -> Score:
        if not answer.question:
            raise NotApplicableError(_NO_QUESTION)
        messages = [*answer.earlier_messages[-self.window :], answer.question][-self.window :]
        require_max_length(answer.raw, MAX_CHARS * 3 // max(3, len(messages)))
        scores = [_analyze_for_question(answer, message).relevancy for message in messages]
        if not (known_scores := [score for score in scores if score is not None]):
            raise NotApplicableError(_NO_QUESTION)
        return max(known_scores), {"messages": len(messages)}


class ContextRecall(Check):
    """Scores how much of `ground_truth` the context supports. It is skipped without context."""

    type_names = ("context-recall",)
    reads_context = True
    flat_option = "ground_truth"
    default_threshold = 0.7
    reads_text = False
    example = Example(
        {"ground_truth": "The parcel left on Monday."},
        _CHOICE_WITH_GOOD_CONTEXT,
        _CHOICE_WITH_BAD_CONTEXT,
    )

    ground_truth: Phrase

    def score_answer(self, answer: Answer) -> Score:
        documents = require_documents(answer)
        recall = compute_once(
            answer,
            (ContextRecall, self.ground_truth),
            lambda: (
                AnswerAnalysis(Text(self.ground_truth), SharedContext("", documents)).faithfulness
            ),
        )
        return recall or 0.0, {"documents": len(documents)}


CHECKS = (
    ContextFaithfulness,
    AnswerRelevance,
    ContextRelevance,
    ConversationRelevance,
    ContextRecall,
)
