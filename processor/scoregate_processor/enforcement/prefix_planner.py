"""Chooses where a stream is cut for a check, and when. Pure.

A frame is *settled* once a sentence end or `LOOKAHEAD_CHARS` follow its text. A stream is cut only
behind settled frames, so that no part of a card number or a key leaves before the rest is checked.
"""

import re
from collections import deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from scoregate_schemas.providers.frames import TextDelta

LOOKAHEAD_CHARS = 256

_CLOSERS = r"""["'”’»」』)）\]*_]*+"""
_SENTENCE_END = re.compile(
    rf"(?<=\S)(?:[.!?…؟۔।]{_CLOSERS}\s|[ \t\r]*+\n[ \t\r]*+\n)\s*+|[。！？]{_CLOSERS}\s*+"
)
# Waiting for the space would delay each sentence by a token. "$4." may continue, but "days." not.
_LIKELY_SENTENCE_END = re.compile(rf"(?:\A|[\s'’])[^\W\d_]{{2,20}}[.!?]{_CLOSERS}\Z")
# A key can be longer than the lookahead. So such a run, beyond its start, counts as no characters.
_KEY_START_CHARS = 64
_KEY = re.compile(rf"[\w+/=.\\\r\n-]{{{_KEY_START_CHARS},}}+", re.ASCII)
_TAIL_CHARS = _KEY_START_CHARS
_MAX_FIELDS = 256
# Each check repeats the request and all earlier text. Growing intervals keep the total linear.
_GROWTH_DIVISOR = 2
_REQUEST_BYTES_PER_CHAR = 32
_MAX_EARLY_CHECKS = 16  # of an idle provider
_MAX_CHARS_BEFORE_ANSWER = 80  # whose start makes a check due


class Cut(NamedTuple):
    """The end of a frame with text."""

    offset: int  # in the stream's bytes
    char_count: int  # of the text before it, in all fields


class PrefixPlan(NamedTuple):
    """The stream may be released up to `cut` if the policy allows it up to both positions."""

    cut: Cut
    lookahead: Cut
    is_speculative: bool = False  # it relies on a full stop that no space follows yet


class _UnsettledFrame(NamedTuple):
    start: Cut
    starts_sentence: bool  # so the text before it needs no lookahead
    field_length: int  # including this frame's text
    counted_length: int  # the same without long keys


class PrefixPlanner:
    def __init__(self, request_byte_count: int) -> None:
        self.end = Cut(0, 0)
        self._last_plan = PrefixPlan(self.end, self.end)
        self.has_answer = False
        self._may_speculate = True
        self._due_chars = self._early_check_count = 0
        self._answer_start = 0  # in characters, as reasoning precedes it
        self._request_byte_count = request_byte_count
        self._fields: dict[tuple[int, Hashable], _Field] = {}

    @property
    def is_full(self) -> bool:
        return len(self._fields) >= _MAX_FIELDS

    @property
    def chars_until_due(self) -> int:
        char_count = self._due_chars - self.end.char_count
        return char_count if self.has_answer else min(char_count, _MAX_CHARS_BEFORE_ANSWER)

    def add_frame(self, deltas: Sequence[TextDelta], end_offset: int) -> None:
        char_count = self.end.char_count
        for delta in deltas:
            field = self._fields.get((delta.choice_index, delta.field)) or self._add_field(delta)
            is_alone = len(deltas) == 1 and not any(
                other.unsettled_frames for other in self._fields.values() if other is not field
            )
            field.add_text(delta.text, self.end, is_alone)
            char_count += len(delta.text)
        if deltas:
            self.end = Cut(end_offset, char_count)

    def find_plan(self, *, is_idle: bool = False) -> PrefixPlan | None:
        """Return the next check, if one is due. While the provider is idle, any new cut is."""
        open_fields = [field for field in self._fields.values() if field.unsettled_frames]
        frames = [
            field.unsettled_frames[0]
            for field in open_fields
            if not (self._may_speculate and field.has_likely_sentence_end)
        ]
        cut, starts_sentence, *_ = min(frames) if frames else (self.end, True)
        plan = PrefixPlan(cut, cut if starts_sentence else self.end, len(frames) < len(open_fields))
        may_be_early = is_idle and self._early_check_count < _MAX_EARLY_CHECKS
        min_chars = self._last_plan.lookahead.char_count if may_be_early else self._due_chars
        is_due = plan.cut > self._last_plan.cut and plan.cut.char_count >= min_chars
        return plan if is_due else None

    def record_check(self, plan: PrefixPlan) -> None:
        self._early_check_count += plan.cut.char_count < self._due_chars
        self._last_plan = plan
        # An interval never exceeds the text before it, so a reader does not run out of text.
        text_chars = plan.lookahead.char_count - self._answer_start
        request_chars = (self._request_byte_count + self._answer_start) // _REQUEST_BYTES_PER_CHAR
        interval = min(text_chars, text_chars // _GROWTH_DIVISOR + request_chars)
        self._due_chars = max(plan.lookahead.char_count, plan.cut.char_count + interval)

    def require_sentence_ends(self) -> None:
        """Wait for the space after each full stop. A speculative last check becomes due again."""
        self._may_speculate = False
        if self._last_plan.is_speculative:
            offset, char_count = self._last_plan.lookahead
            self._last_plan = PrefixPlan(Cut(offset - 1, char_count), self._last_plan.lookahead)
            self._due_chars = char_count

    def _add_field(self, delta: TextDelta) -> _Field:
        """A new field ends the choice's earlier ones, except that reasoning ends no answer."""
        for (choice_index, _), other in self._fields.items():
            if choice_index == delta.choice_index and (delta.is_answer or not other.is_answer):
                other.unsettled_frames.clear()
        if delta.is_answer and not self.has_answer:
            self.has_answer, self._answer_start = True, self.end.char_count
            self._due_chars = self._answer_start + 1
        field = self._fields[delta.choice_index, delta.field] = _Field(delta.is_answer)
        return field


class _Field:
    def __init__(self, is_answer: bool) -> None:
        self.is_answer = is_answer
        self.unsettled_frames: deque[_UnsettledFrame] = deque()
        self._length = self._counted_length = 0
        self._tail = ""

    @property
    def has_likely_sentence_end(self) -> bool:
        return bool(_LIKELY_SENTENCE_END.search(self._tail))

    def add_text(self, text: str, start: Cut, is_alone: bool) -> None:
        """`is_alone` says that no other field has unsettled text up to the end of this frame."""
        frames, window = self.unsettled_frames, self._tail + text
        self._length += len(text)
        self._counted_length += len(text) - sum(
            max(0, key.end() - max(key.start() + _KEY_START_CHARS, len(self._tail)))
            for key in _KEY.finditer(window)
        )
        starts_sentence, sentence_end = not frames, 0
        for match in _SENTENCE_END.finditer(window):
            starts_sentence |= match.start() < len(self._tail) <= match.end()
            sentence_end = self._length - len(window) + match.end()
        lengths = self._length, self._counted_length
        frames.append(_UnsettledFrame(start, starts_sentence and is_alone, *lengths))
        while frames and (
            frames[0].field_length <= sentence_end
            or frames[0].counted_length <= self._counted_length - LOOKAHEAD_CHARS
        ):
            frames.popleft()
        self._tail = window[-_TAIL_CHARS:]
