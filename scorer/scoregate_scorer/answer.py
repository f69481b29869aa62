"""What a check reads: one choice of an exchange, with its context."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from scoregate_schemas.details import FailedClaim, MatchLocation, TextPart
from scoregate_schemas.exchange import Choice, Document, Message
from scoregate_scorer.context import ExchangeContext
from scoregate_scorer.text import Text
from scoregate_scorer.thinking import NO_THINKING, find_thinking_block

if TYPE_CHECKING:
    from scoregate_scorer.quality_metrics import AnswerAnalysis

# Whitespace, a soft hyphen, and zero-width characters.
_BLANK = re.compile(r"[\s\u00ad\u200b-\u200f\u2060-\u2064\ufeff]*+")


class AssertionOutcome(NamedTuple):
    score: float
    passed: bool


@dataclass(slots=True)
class _Segment:
    """One of the texts that make up an answer with included parts."""

    text: str
    part: TextPart
    part_index: int = 0
    offset: int = 0  # of `text` within its part


class Answer:
    """One choice. `raw` is its answer as a string, and `text` has the cached views of that."""

    def __init__(self, context: ExchangeContext, choice: Choice, choice_index: int = 0) -> None:
        self.context = context
        self.exchange = context.exchange
        self.has_context = context.has_context
        self.choice = choice
        self.choice_index = choice_index
        strips_thinking = context.reading.strip_thinking
        self._thinking = find_thinking_block(choice.text) if strips_thinking else NO_THINKING
        self.thinking_chars = self._thinking.answer_start
        self.raw = choice.text[self.thinking_chars :]
        self.text = Text(self.raw)
        # The engine fills these in, for the assertions that combine earlier results.
        self.metric_scores: dict[str, float] = {}
        self.assertion_outcomes: dict[str, AssertionOutcome] = {}
        self.errors: set[str] = set()  # the names of the assertions that could not be scored
        self._segments: Sequence[_Segment] = ()
        self._extended_answers: dict[tuple[frozenset[TextPart], bool], Answer | None] = {}

    @property
    def is_blank(self) -> bool:
        return not self.raw[:1].isalnum() and _BLANK.fullmatch(self.raw) is not None

    @property
    def documents(self) -> list[Document]:
        """The context documents, and the messages that `reading.context_roles` adds to them."""
        return self.context.documents

    @property
    def messages(self) -> list[Message]:
        return self.exchange.messages

    @property
    def question(self) -> str:
        return self.exchange.question

    @property
    def earlier_messages(self) -> list[str]:
        return self.context.earlier_messages

    @cached_property
    def analysis(self) -> AnswerAnalysis:
        from scoregate_scorer.quality_metrics import AnswerAnalysis  # slow to import

        is_truncated = (
            False if self.exchange.is_unfinished else self.choice.finish_reason == "length" or None
        )
        return AnswerAnalysis(
            self.text,
            self.context.metric_context,
            is_truncated=is_truncated,
            has_tool_call=bool(self.choice.tool_calls),
        )

    @cached_property
    def grounding_analysis(self) -> AnswerAnalysis:
        """`analysis`, or that of the text before unreadable context, if that has a failed claim.

        Text before a web search cannot rest on it. Such a part can fail an answer, but not pass it.
        """
        if (end := self.context.verifiable_chars - self.thinking_chars) > 0:
            from scoregate_scorer.quality_metrics import AnswerAnalysis

            analysis = AnswerAnalysis(
                Text(self.raw[:end]), self.context.readable_metric_context, has_tool_call=True
            )
            if analysis.failures:
                return analysis
        return self.analysis

    def list_failed_claims(self) -> list[FailedClaim]:
        return list(map(self.context.describe_failure, self.grounding_analysis.failures))

    def include_parts(self, parts: frozenset[TextPart], keeps_json: bool = False) -> Answer:
        """Return this answer followed by `parts` of its choice, each text on a new line.

        With `keeps_json`, tool arguments keep their JSON escapes.
        """
        key = parts, keeps_json
        if key not in self._extended_answers:
            segments = self._list_segments(parts, keeps_json)
            self._extended_answers[key] = self._append_segments(segments) if segments else None
        return self._extended_answers[key] or self

    def locate_spans(self, spans: Iterable[Sequence[int]]) -> list[MatchLocation]:
        """Convert spans of a result of `include_parts` to offsets in the choice's own texts."""
        starts = [0, *accumulate(len(segment.text) + 1 for segment in self._segments[:-1])]
        locations = []
        for start, end in spans:
            position = bisect_right(starts, start) - 1
            segment = self._segments[position]
            end = min(end - starts[position], len(segment.text)) + segment.offset
            start += segment.offset - starts[position]
            locations.append(
                MatchLocation(part=segment.part, index=segment.part_index, start=start, end=end)
            )
        return locations

    def _list_segments(self, parts: frozenset[TextPart], keeps_json: bool) -> list[_Segment]:
        choice, segments = self.choice, []
        if "tool_arguments" in parts:
            for index, call in enumerate(choice.tool_calls):
                if arguments := call.arguments if keeps_json else call.unescaped_arguments:
                    segments.append(_Segment(arguments, "tool_arguments", index))
        if "reasoning" in parts:
            if choice.reasoning:
                segments.append(_Segment(choice.reasoning, "reasoning"))
            if thinking := choice.text[self._thinking.start : self._thinking.end]:
                segments.append(_Segment(thinking, "answer", offset=self._thinking.start))
        if "other_text" in parts and (other_text := choice.other_text):
            segments.append(_Segment(other_text, "other_text"))
        return segments

    def _append_segments(self, segments: list[_Segment]) -> Answer:
        if self.raw:
            segments.insert(0, _Segment(self.raw, "answer", 0, self.thinking_chars))
        extended = Answer(self.context, self.choice, self.choice_index)
        extended.metric_scores = self.metric_scores
        extended.assertion_outcomes = self.assertion_outcomes
        extended.errors = self.errors
        extended.raw = "\n".join([segment.text for segment in segments])
        extended.text = Text(extended.raw)
        extended._segments = segments
        return extended
