"""An outline of a text in one language, with the values of its passages."""

from bisect import bisect_left
from functools import cached_property

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.clauses import ClauseMarker
from scoregate_scorer.kernel.outline import Outline, Passage
from scoregate_scorer.kernel.words import Tokens
from scoregate_scorer.quality_metrics.language import Language
from scoregate_scorer.quality_metrics.values.parsing import parse_values
from scoregate_scorer.quality_metrics.values.value import PLAIN, Reading, Value
from scoregate_scorer.work_limit import WorkLimitError, enforce_work_limit

_MAX_WORDS = 1_500_000  # bounds the memory of an index; 8 MiB of English has about 1,400,000


class ParsedText(Outline):
    tokens: Tokens
    marker: ClauseMarker
    passages: list[Passage]

    def __init__(self, text: str, language: Language) -> None:
        self.language = language
        self._values: dict[Passage, list[Value]] = {}
        tokens = language.tokenize(text)
        if len(tokens.terms) > _MAX_WORDS:
            raise WorkLimitError(
                f"the quality metrics read at most {_MAX_WORDS:,} words of context"
            )
        if pattern := language.negation_pattern:
            for match in pattern.finditer(text):
                tokens.flags[bisect_left(tokens.ends, match.end())] |= flags.NEGATION
        super().__init__(tokens)

    @cached_property
    def word_set(self) -> set[str]:
        return set(self.tokens.words)

    @cached_property
    def term_set(self) -> set[str]:
        return set(self.tokens.terms)

    def get_values(self, passage: Passage) -> list[Value]:
        if (values := self._values.get(passage)) is None:
            values = []
            if indices := self.marker.find_flagged(passage.first, passage.last, flags.VALUE_START):
                enforce_work_limit()
                values = parse_values(self.tokens, indices, self.language)
            if values and values[-1].first == passage.label_end > passage.first:
                self._apply_label_unit(passage, values[-1])
            self._values[passage] = values
        return values

    def _apply_label_unit(self, passage: Passage, value: Value) -> None:
        """In "Weight (kg): 12" and `"retention_days": 3`, the label holds the unit."""
        index = passage.label_end - 1
        word = self.tokens.words[index]
        if word in ("c", "f") and self.tokens.words[index - 1].startswith("temp"):
            word = f"°{word}"
        is_rate = index > passage.first and self.tokens.flags[index - 1] & flags.PER
        is_bare = value.unit is PLAIN and not value.noun
        if is_bare and not is_rate and len(word) > 1 and (units := self.language.units.get(word)):
            value.set_readings([Reading(unit, value.number) for unit in units])
        elif is_bare and word == "amount" and value.number:
            # Payment APIs give a debit as a negative amount, and count in cents.
            divisors = (1, 100) if value.precision == 1 else (1,)
            value.readings += [Reading(PLAIN, abs(value.number) / d) for d in divisors]
