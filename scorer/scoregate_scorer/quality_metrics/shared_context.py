"""The request's side of an exchange, analysed once for all of its choices."""

from array import array
from collections.abc import Sequence
from functools import cached_property
from heapq import nlargest

from scoregate_scorer.quality_metrics.bleu import hash_for_bleu
from scoregate_scorer.quality_metrics.grounding.conversation import Conversation
from scoregate_scorer.quality_metrics.grounding.evidence import Evidence, Source
from scoregate_scorer.quality_metrics.language import (
    Language,
    detect_document_language,
    detect_language,
    load_language,
)
from scoregate_scorer.quality_metrics.model import Model, load_default_model
from scoregate_scorer.quality_metrics.question import Question
from scoregate_scorer.quality_metrics.user_message import extract_question
from scoregate_scorer.work_limit import WorkLimitError

_MAX_DOCUMENTS = 100_000
_LANGUAGE_SAMPLE_DOCUMENTS = 4
_MIDDLE_CHARS = 80
_MAX_EARLIER_MESSAGES = 20


class SharedContext:
    """A question and its context documents. Each index is built on first use.

    `earlier_messages` holds the conversation before the question, oldest first. BLEU uses
    `reference` if there are no documents. `model` replaces the shipped weights.
    """

    def __init__(
        self,
        question: str,
        documents: Sequence[Source | str],
        *,
        reference: str | None = None,
        earlier_messages: Sequence[str] = (),
        model: Model | None = None,
    ) -> None:
        self.model = model or load_default_model()
        self.sources = [Source(d) if isinstance(d, str) else d for d in documents]
        self.question_text = extract_question(question)
        self._reference = reference
        self._earlier_messages = earlier_messages
        self._views: dict[Language, ContextView] = {}

    @cached_property
    def has_documents(self) -> bool:
        if (document_count := len(self.sources)) > _MAX_DOCUMENTS:
            raise WorkLimitError(
                f"the quality metrics read at most {_MAX_DOCUMENTS:,} context documents, "
                f"got {document_count:,}"
            )
        return any(source.text and not source.text.isspace() for source in self.sources)

    @cached_property
    def earlier_messages(self) -> list[str]:
        return list(map(extract_question, self._earlier_messages[-_MAX_EARLIER_MESSAGES:]))

    @cached_property
    def bleu_references(self) -> list[array[int]]:
        texts = [s.text for s in self.sources] if self.has_documents else [self._reference or ""]
        return [hash_for_bleu(text) for text in texts if text and not text.isspace()]

    def get_view(self, answer: str) -> ContextView:
        """Return the context as read in the language of `answer`."""
        # The start of a document may be an English prompt, so read the middle of the longest ones.
        documents = nlargest(2, [source.text for source in self.sources[:16]], key=len)
        middles = (
            text[max(0, len(text) // 2 - _MIDDLE_CHARS) :][: 2 * _MIDDLE_CHARS]
            for text in documents
        )
        language = detect_language([answer, self.question_text, *middles])
        language = language or load_language("en")
        if language not in self._views:
            self._views[language] = ContextView(self, language)
        return self._views[language]


class ContextView:
    """The parts of a context that depend on the language in which it is read."""

    def __init__(self, context: SharedContext, language: Language) -> None:
        self.language = language
        # A reference to `context` would make a cycle, which delays freeing its memory.
        self._sources, self._question_text = context.sources, context.question_text
        self._earlier_messages = context.earlier_messages

    @cached_property
    def question(self) -> Question:
        return Question(self._question_text, self.language, self._earlier_messages)

    @cached_property
    def conversation(self) -> Conversation:
        return Conversation(self._question_text, self._earlier_messages, self.language)

    @cached_property
    def evidence(self) -> Evidence:
        samples = [
            source.text
            for source in self._sources[:_LANGUAGE_SAMPLE_DOCUMENTS] + self._sources[-2:]
        ]
        return Evidence(self._sources, detect_document_language(samples, self.language))
