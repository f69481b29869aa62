"""Selects events by `--metadata` and `--model`. No I/O."""

from dataclasses import dataclass
from functools import cached_property

from scoregate_processor.storage.terms import Term, expand_term, list_metadata_terms
from scoregate_schemas import Event


@dataclass(frozen=True)
class EventFilter:
    metadata_terms: frozenset[Term] = frozenset()  # see `parse_terms`
    model: str | None = None  # the requested model, or the served one

    def matches_event(self, event: Event) -> bool:
        if self.model is not None:
            exchange = event.exchange
            if self.model not in (exchange.model, exchange.response_model):
                return False
        if not self.metadata_terms:
            return True
        event_terms = list_metadata_terms(event.effective_metadata)
        return not any(spellings.isdisjoint(event_terms) for spellings in self._term_spellings)

    def format_conditions(self) -> str:
        """For example, `metadata.tenant=acme and model=gpt-5`. It is empty with no conditions."""
        conditions = [f"metadata{path}={value}" for path, value in sorted(self.metadata_terms)]
        conditions += [] if self.model is None else [f"model={self.model}"]
        return " and ".join(conditions)

    @cached_property
    def _term_spellings(self) -> list[frozenset[Term]]:
        return [expand_term(term) for term in self.metadata_terms]
