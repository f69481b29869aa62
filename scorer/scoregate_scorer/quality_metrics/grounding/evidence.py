"""The context documents, indexed once so that the cost of a claim is independent of their size."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import NamedTuple

from scoregate_schemas.exchange import ToolCall
from scoregate_scorer.kernel.outline import SECTION_BREAK, Passage
from scoregate_scorer.kernel.postings import TermIndex
from scoregate_scorer.quality_metrics.grounding.flattening import FlatText
from scoregate_scorer.quality_metrics.grounding.parsed_text import ParsedText
from scoregate_scorer.quality_metrics.grounding.tables import Span
from scoregate_scorer.quality_metrics.grounding.tool_results import (
    ToolOutcome,
    is_look_up,
    is_prose,
    read_outcome,
    split_tool_name,
)
from scoregate_scorer.quality_metrics.language import Language
from scoregate_scorer.quality_metrics.language.model import EXEMPT_WORD, FALSE_WORD, NULL_WORD
from scoregate_scorer.quality_metrics.language.units import MONEY
from scoregate_scorer.quality_metrics.values.comparison import Relation, compare_values
from scoregate_scorer.quality_metrics.values.value import Value
from scoregate_scorer.work_limit import enforce_work_limit

_MAX_SCANNED_PASSAGES = 400
_MAX_CALL_CHARS = 2000
_TAG = re.compile(r"</?[A-Za-z][\w:-]{0,30}(?: [^<>\n]{0,200})?/?>")
_CURRENCY_FIELD = re.compile(r"- currency(?: iso)?(?: code)?: ([A-Za-z]{3})\b")
_STATUS_FIELD = re.compile(r"(?:status|state): ([A-Za-z ]{1,30})")
_MAX_QUOTED_CHARS = 400
_MAX_RECORD_CHARS = 1500
_MAX_FIELD_WORDS = 16
_MAX_NUMERIC_FIELDS = 40


class Source(NamedTuple):
    """A text that can support a claim. A tool result comes with the call that produced it."""

    text: str
    tool_call: ToolCall | None = None


class CallResult(NamedTuple):
    source_index: int
    call: ToolCall
    outcome: ToolOutcome


class Location(NamedTuple):
    source_index: int
    span: Span


class Evidence:
    def __init__(self, sources: Sequence[Source], language: Language) -> None:
        self.sources = sources
        self._flat_texts = [_flatten_source(source.text) for source in sources]
        self.has_fields = any(flat.has_fields for flat in self._flat_texts)
        self.call_results = [
            CallResult(index, call, read_outcome(call.name, text))
            for index, (text, call) in enumerate(sources)
            if call
        ]
        self._record_indices = {
            index
            for index, _, _ in self.call_results
            if self._flat_texts[index].has_fields and not is_prose(sources[index].text)
        }
        # Unlike the documents that a search returns, these leave most words to the model.
        self.has_tool_records = bool(self._record_indices) or any(
            result.outcome != "success" for result in self.call_results
        )
        self._call_texts = [""] * len(sources)
        for result in self.call_results:
            index = result.source_index
            self._call_texts[index] = _describe_call(result, self._flat_texts[index])
        parts = [call + flat.text for call, flat in zip(self._call_texts, self._flat_texts)]  # noqa: B905
        self._starts = [0, *accumulate([len(part) + len(SECTION_BREAK) for part in parts])]
        self.outline = ParsedText(SECTION_BREAK.join(parts), language)
        self.index = TermIndex(self.outline)

    def find_equal_values(self, value: Value) -> Iterator[Passage]:
        """Scan the first passages, for a value that is written too differently for a search."""
        for passage in islice(self.outline.passages, _MAX_SCANNED_PASSAGES):
            for known in self.outline.get_values(passage):
                if compare_values(value, known) is Relation.EQUAL:
                    yield passage
                    break

    def list_neighbours(self, passage: Passage) -> list[int]:
        """Return the indices of the passages before and after `passage` in its own document."""
        source_index = bisect_right(self._starts, passage.start)
        start, end = self._starts[source_index - 1 : source_index + 1]
        nearby = self.outline.passages[max(0, passage.index - 1) : passage.index + 2]
        return [p.index for p in nearby if p is not passage and start <= p.start < end]

    def is_tool_record(self, passage: Passage) -> bool:
        """Whether the passage is a short field of a record or a table that a tool returned."""
        source_index = self.locate(passage.start, passage.end).source_index
        return (
            source_index in self._record_indices
            and len(self.sources[source_index].text) < _MAX_RECORD_CHARS
            and passage.last - passage.first < _MAX_FIELD_WORDS
        )

    def locate(self, start: int, end: int) -> Location:
        """Convert offsets in the outline. A tool call stands for the start of its result."""
        index = bisect_right(self._starts, start) - 1
        offset = self._starts[index] + len(self._call_texts[index])
        if start < offset:
            return self.locate_source(index)
        return Location(index, self._flat_texts[index].locate(start - offset, end - offset))

    def locate_source(self, index: int) -> Location:
        return Location(index, (0, min(len(self.sources[index].text), _MAX_QUOTED_CHARS)))

    @cached_property
    def absent_fields(self) -> tuple[set[str], set[str]]:
        """The last terms of the keys of false fields and of null fields, if never affirmed."""
        tokens = self.outline.tokens
        terms_by_word: dict[str, set[str]] = {FALSE_WORD: set(), NULL_WORD: set()}
        if FALSE_WORD in tokens.text or NULL_WORD in tokens.text:
            for passage in self.outline.passages:
                if (terms := terms_by_word.get(tokens.words[passage.last - 1])) is not None:
                    key_terms = filter(
                        None, reversed(tokens.terms[passage.first : passage.last - 1])
                    )
                    term = next(key_terms, "")
                    if self.index.count_only_negated({term}):
                        terms.add(term)
        return terms_by_word[FALSE_WORD], terms_by_word[NULL_WORD]

    @cached_property
    def field_currencies(self) -> set[str]:
        """The currencies that records state in a field of their own, apart from their amounts."""
        return {code.upper() for code in _CURRENCY_FIELD.findall(self.outline.tokens.text)}

    @cached_property
    def numeric_fields(self) -> list[tuple[str, float]]:
        """The last term of the key, and the number, of the first fields that hold one."""
        outline, fields = self.outline, []
        for passage in islice(outline.passages, _MAX_SCANNED_PASSAGES):
            value = next(iter(outline.get_values(passage)[-1:]), None)
            if value and value.number and value.first == passage.label_end > passage.first:
                factor = value.unit.factor if value.unit.dimension == MONEY else 1
                fields.append((outline.tokens.terms[value.first - 1], value.number * factor))
        return fields[:_MAX_NUMERIC_FIELDS]

    @cached_property
    def sole_status(self) -> set[str]:
        """The words of the status field, if there is only one, which so needs no subject."""
        statuses = _STATUS_FIELD.findall(self.outline.tokens.text)
        return set(statuses[0].lower().split()) if len(statuses) == 1 else set()

    @cached_property
    def has_successful_action(self) -> bool:
        """Whether a tool has changed something, which may have outdated the records."""
        return any(
            r.outcome == "success" and not is_look_up(r.call.name) for r in self.call_results
        )


def _flatten_source(text: str) -> FlatText:
    enforce_work_limit()
    if "<" in text:
        text = _TAG.sub(lambda tag: "\n".rjust(len(tag[0])), text)
    return FlatText(text)


def _describe_call(result: CallResult, result_text: FlatText) -> str:
    """The tool's name is the heading of a record, but not of the documents that a search finds."""
    separator = "\n" if result_text.text.lstrip().startswith("- ") else SECTION_BREAK
    heading = split_tool_name(result.call.name)
    if result.outcome == "empty":
        heading += " found empty"  # the words with which an answer reports that
    text = f"# {heading}\n{FlatText(result.call.arguments[:_MAX_CALL_CHARS]).text}"
    if result.outcome != "success":  # this supports "I could not find flights"
        text = "\n".join([f"{line} {EXEMPT_WORD}" for line in text.splitlines() if line])
    return text + separator
