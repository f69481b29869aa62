"""The names of the results of the kernel's `WordingComparer`."""

from math import expm1
from typing import NamedTuple


class WordingFeatures(NamedTuple):
    """A term is new if no document or message has it, and outside if no close passage has it."""

    assertiveness: float
    is_heading: float
    is_question: float
    is_field: float
    is_english: float
    has_tool_records: float
    size: float
    value_count: float
    position: float
    match: float
    question_share: float
    self_reference: float
    outside_best_share: float
    outside_share: float
    new_bigrams: float
    asked_rarity: float  # of the terms that only the conversation has
    confirmed_rarity: float  # the same, if the answer opens with yes
    # Novelty. A distance is a term's rarity, less if the passages have a word of similar meaning.
    new_surprise: float
    new_rarity: float
    new_share: float
    new_distance: float
    outside_distance: float
    max_distance: float
    longest_run: float  # of outside terms
    addition: float  # a whole phrase of outside terms, as in "and a free gift"
    # Names
    new_names: float
    new_nouns: float
    displaced_names: float  # that the context has only in other passages
    replaced_name: float
    new_opening_name: float  # a rare first word, whose capital proves nothing
    # Polarity
    added_negation: float
    dropped_negation: float
    flipped_clause: float
    shared_negation: float
    wrong_verdict: float  # the answer opens with yes or no, and the passage disagrees
    only_negated: float  # terms that the whole context has only under a negation
    # Contrast with the best passage
    absent_fields: float  # JSON fields that are false or null, but asserted
    passage_size: float
    missing_share: float
    substitution: float
    sole_substitution: float  # in what is otherwise a quotation
    opposites: float
    new_universal: float
    dropped_condition: float
    new_restriction: float

    @property
    def is_mostly_new(self) -> bool:
        is_statement = self.assertiveness > 0.5 and not (self.is_heading or self.is_question)
        return is_statement and self.new_share > 0.6 and self.new_distance > 1.05

    @property
    def lacks_passage(self) -> bool:
        """Whether no passage is about this, yet it confirms a guess or has many rare words."""
        if self.match > 0.3 or self.is_question:
            return False
        is_confirmation = self.confirmed_rarity > 0.35 and self.assertiveness > 0.5
        return is_confirmation or (self.new_rarity > 1.35 and self.assertiveness > 0.2)

    @property
    def is_flipped_quotation(self) -> bool:
        """Whether this repeats a whole passage, with one negation added or dropped."""
        term_count = round(expm1(self.size))
        if round(self.outside_best_share * (term_count + 1)) > (term_count >= 4):
            return False
        is_whole = self.missing_share <= 0.2 and not self.is_field and term_count >= 2
        return self._is_statement and is_whole and self.flipped_clause > 0.7

    @property
    def is_altered_quotation(self) -> bool:
        """Whether this repeats a passage, but for one negation, antonym, name or "always"."""
        term_count = round(expm1(self.size))
        changed_count = round(self.outside_best_share * (term_count + 1))
        if not self._is_statement:
            return False
        if not changed_count:
            max_new_bigrams = 0.25 if self.flipped_clause > 0.8 else 0.1
            return (
                term_count >= 2
                and self.flipped_clause > 0.55
                and (self.new_bigrams < max_new_bigrams or bool(self.wrong_verdict))
            )
        is_replaced = self.opposites or (self.replaced_name and self.is_english and self.size > 1.5)
        is_generalised = self.new_universal and self.dropped_condition > 0.4
        return (
            changed_count == 1
            and term_count >= 2
            and bool(is_replaced or is_generalised)
            and self.missing_share < 0.5
        )

    @property
    def _is_statement(self) -> bool:
        return self.assertiveness >= 0.5 and not (
            self.is_question or self.is_heading or self.asked_rarity
        )
