"""The request's side of an exchange, which all of its choices share."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from scoregate_schemas.details import EvidenceLocation, EvidenceSource, FailedClaim
from scoregate_schemas.exchange import Document, Exchange, ToolCall
from scoregate_scorer.config_model import ConfigModel

# `quality_metrics` is slow to import, and many policies never need it.
if TYPE_CHECKING:
    from scoregate_scorer.quality_metrics import SharedContext
    from scoregate_scorer.quality_metrics.grounding.explanation import Failure


class Reading(ConfigModel):
    """What counts as the answer and its context."""

    context_roles: list[Literal["system", "developer", "user", "tool"]] = []
    require_context: bool = False
    strip_thinking: bool = False


class _Origin(NamedTuple):
    """A document, and where the exchange has it."""

    document: Document
    source: EvidenceSource
    source_index: int
    tool_call: ToolCall | None = None


class ExchangeContext:
    """Each value is computed once, for all choices."""

    def __init__(
        self, exchange: Exchange, reading: Reading, bleu_reference: str | None = None
    ) -> None:
        self.exchange = exchange
        self.reading = reading
        self.cache: dict[Hashable, Any] = {}  # for checks' own work on the request
        self._bleu_reference = bleu_reference
        embedded = exchange.embedded_context
        # A good answer may rest on the unreadable part, so the rest cannot show it to be wrong.
        self.is_partly_unreadable = embedded.has_unreadable_document or (
            embedded.has_unreadable_tool_result and "tool" in reading.context_roles
        )
        # Most policies never read the documents, so this avoids parsing all of them.
        self.has_context = not self.is_partly_unreadable and (
            bool(self.documents) if reading.context_roles else exchange.has_documents
        )

    @property
    def is_pending(self) -> bool:
        """Whether a prefix lacks the context that a hosted tool can add later in the stream."""
        exchange, expected = self.exchange, self.exchange.expected_context
        if expected.has_trailing_documents:
            return True
        if not any(choice.text for choice in exchange.choices):
            return False  # the tool can still run before the answer begins
        expects_results = expected.has_tool_results and "tool" in self.reading.context_roles
        return (expected.has_documents and not exchange.has_response_documents) or (
            expects_results and not exchange.hosted_tool_results
        )

    @cached_property
    def documents(self) -> list[Document]:
        return [origin.document for origin in self._origins]

    @cached_property
    def earlier_messages(self) -> list[str]:
        """What the user and the model wrote before the question, oldest first."""
        dialogue = [m for m in self.exchange.messages if m.role in ("user", "assistant")]
        question_index = max((i for i, m in enumerate(dialogue) if m.role == "user"), default=0)
        return [message.text for message in dialogue[:question_index] if message.text]

    @cached_property
    def joined_documents(self) -> str:
        return "\n\n".join(document.text for document in self.documents)

    @property
    def verifiable_chars(self) -> int:
        """The length of the answer's text that precedes its unreadable context, if it has any."""
        if self.is_partly_unreadable and (end := self.exchange.embedded_context.verifiable_chars):
            return len(self.exchange.prefill) + end
        return 0

    @cached_property
    def metric_context(self) -> SharedContext:
        return self._build_metric_context([] if self.is_partly_unreadable else self._origins)

    @cached_property
    def readable_metric_context(self) -> SharedContext:
        return self._build_metric_context(self._origins)

    def _build_metric_context(self, origins: list[_Origin]) -> SharedContext:
        from scoregate_scorer.quality_metrics import SharedContext
        from scoregate_scorer.quality_metrics.grounding.evidence import Source

        return SharedContext(
            self.exchange.question,
            [Source(origin.document.text, origin.tool_call) for origin in origins],
            reference=self._bleu_reference,
            earlier_messages=self.earlier_messages,
        )

    def describe_failure(self, failure: Failure) -> FailedClaim:
        """Convert a failure of `metric_context`'s documents to offsets in the exchange."""
        claim = FailedClaim(start=failure.span[0], end=failure.span[1], cause=failure.cause)
        if failure.value_span:
            claim["value"] = list(failure.value_span)
        if failure.evidence:
            origin, (start, end) = (
                self._origins[failure.evidence.source_index],
                failure.evidence.span,
            )
            claim["evidence"] = EvidenceLocation(
                source=origin.source, index=origin.source_index, start=start, end=end
            )
            if failure.evidence_value_span:
                claim["evidence"]["value"] = list(failure.evidence_value_span)
        return claim

    @cached_property
    def _origins(self) -> list[_Origin]:
        origins = [_Origin(d, "document", i) for i, d in enumerate(self.exchange.documents)]
        if self.reading.context_roles:
            origins += [o for o in self._iterate_messages() if o.document.text.strip()]
            # Beside real documents, "I have $2,750" is the user's detail and no competing figure.
            origins = [o for o in origins if not self._is_typed_by_user(o)] or origins
        return origins

    def _is_typed_by_user(self, origin: _Origin) -> bool:
        from scoregate_scorer.quality_metrics.user_message import is_conversational

        if origin.source != "message":
            return False
        message = self.exchange.messages[origin.source_index]
        return message.role == "user" and is_conversational(message.text)

    def _iterate_messages(self) -> Iterator[_Origin]:
        from scoregate_scorer.quality_metrics.user_message import extract_documents

        roles = self.reading.context_roles
        for index, (role, text, tool_call) in enumerate(self.exchange.messages):
            if role in roles:
                document = Document(extract_documents(text) if role == "user" else text)
                yield _Origin(document, "message", index, tool_call)
        if "tool" in roles:
            for index, (_, text, tool_call) in enumerate(self.exchange.hosted_tool_results):
                yield _Origin(Document(text), "hosted_tool_result", index, tool_call)
