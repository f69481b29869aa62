"""What was said before the answer, which supports the user's own details."""

from collections.abc import Sequence
from functools import cached_property

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.outline import SECTION_BREAK
from scoregate_scorer.quality_metrics.grounding.parsed_text import ParsedText
from scoregate_scorer.quality_metrics.language import Language
from scoregate_scorer.quality_metrics.values.value import Value
from scoregate_scorer.quality_metrics.vocabulary import QUESTION_MARKS

_MAX_CHARS = 8000  # from the end


class Conversation:
    def __init__(self, question: str, earlier_messages: Sequence[str], language: Language) -> None:
        messages = [*earlier_messages[-20:], question]
        text = SECTION_BREAK.join([message[-_MAX_CHARS:] for message in messages])
        self._text, self._language = text[-_MAX_CHARS:], language
        self._question_length = len(question)
        self.terms = set(language.tokenize(self._text).terms)

    def is_in_question(self, value: Value) -> bool:
        return value.start >= len(self._text) - self._question_length

    @cached_property
    def values(self) -> dict[Value, bool]:
        """Each value, the latest first, and whether the user only asks about it.

        "Can I return my 40 kg sofa?" states a detail, but "Do returns take 45 days?" does not.
        """
        outline = ParsedText(self._text, self._language)
        values: dict[Value, bool] = {}
        for passage in reversed(outline.passages):
            is_personal = (
                outline.marker.combine_flags(passage.first, passage.last) & flags.FIRST_PERSON
            )
            is_asked = self._text[passage.end - 1] in QUESTION_MARKS and not is_personal
            values |= dict.fromkeys(outline.get_values(passage), is_asked)
        return values
