"""The queue, the filters and the position of a page, which its URL holds. No I/O."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any
from urllib.parse import urlencode

from scoregate_processor.audit.search import Cursor, DecisionFilter
from scoregate_processor.runtime.times import parse_time
from scoregate_processor.storage.terms import NEAR_MISS, STOPPED, parse_terms
from scoregate_schemas.codec import get_utc_now, replace_lone_surrogates
from scoregate_schemas.errors import InputError

QUEUE_TITLES = {"blocks": "Blocks", "near-misses": "Near misses", "sample": "Random sample"}
CHOICES = {
    "queue": tuple(QUEUE_TITLES),
    "outcome": ("allow", "stopped", "block", "fallback"),
    "label": ("good", "bad", "none"),
}
_QUEUE_TERMS = {"blocks": {STOPPED}, "near-misses": {NEAR_MISS}}
_CURSOR = re.compile(r"(-?[0-9]{1,18})_([0-9]{1,18})")


@dataclass(frozen=True)
class Selection:
    """Each field has the text of its query parameter, and is empty if that is absent."""

    queue: str = ""  # empty for the list
    outcome: str = ""
    label: str = ""
    reason: str = ""
    policy: str = ""
    model: str = ""
    metadata: str = ""
    since: str = ""
    until: str = ""
    before: str = ""  # a cursor; the page starts with the next older decision

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> Selection:
        values = {
            f.name: replace_lone_surrogates(query.get(f.name, "")).strip() for f in fields(cls)
        }
        for name, choices in CHOICES.items():
            if values[name] not in ("", *choices):
                raise InputError(
                    f"{name} must be one of {', '.join(choices)}, got {values[name]!r}"
                )
        return cls(**values).select_queue(values["queue"], values["before"])

    @property
    def is_sample(self) -> bool:
        return self.queue == "sample"

    @property
    def has_filters(self) -> bool:
        return replace(self, queue="", before="") != Selection()

    @property
    def cursor(self) -> Cursor | None:
        if not self.before:
            return None
        if not (match := _CURSOR.fullmatch(self.before)):
            raise InputError(f"before must be a position from a page's link, got {self.before!r}")
        return Cursor(*map(int, match.groups()))

    def select_queue(self, queue: str, before: str = "") -> Selection:
        """Keep the filters that apply to `queue`. Any but `policy` would bias the sample."""
        if queue == "sample":
            return Selection(queue, policy=self.policy, before=before)
        if queue:
            return replace(self, queue=queue, outcome="", label="", before=before)
        return replace(self, queue=queue, before=before)

    def advance_to(self, cursor: Cursor) -> Selection:
        return replace(self, before=f"{cursor.decided_at_us}_{cursor.seq}")

    def build_filter(self) -> DecisionFilter:
        """Raise `InputError` for an invalid time or `metadata`."""
        now = get_utc_now()
        since, until = (
            parse_time(text, now) if text else None for text in (self.since, self.until)
        )
        values = {
            name: getattr(self, name) or None for name in ("outcome", "reason", "policy", "model")
        }
        terms = parse_terms([self.metadata] if self.metadata else [], "metadata", **values)
        label: Any = "none" if self.queue in _QUEUE_TERMS else self.label or None  # one of CHOICES
        return DecisionFilter(
            since, until, terms | _QUEUE_TERMS.get(self.queue, set()), label=label
        )

    def build_url(self, path: str, **parameters: str) -> str:
        query = urlencode(
            {name: text for name, text in (parameters | asdict(self)).items() if text}
        )
        return f"{path}?{query}" if query else path
