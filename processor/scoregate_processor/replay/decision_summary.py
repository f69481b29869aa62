"""The fields of a decision that replay compares. They are stored as a short JSON array."""

from functools import lru_cache
from typing import NamedTuple

import orjson

from scoregate_processor.report.outcomes import ACTION_OUTCOMES, EFFECTS, get_effect, is_comparable
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import UNKNOWN_POLICY, UNREADABLE_RESPONSE
from scoregate_schemas.details_reader import get_nli_source
from scoregate_schemas.metric_definitions import PROVIDER_ERROR
from scoregate_scorer.decision_builder import SCORER_VERSION

# SQL for a field of the summary in a column.
FINGERPRINT_SQL = "json_extract(CAST({} AS TEXT), '$[2]')"
POLICY_NAME_SQL = "json_extract(CAST({} AS TEXT), '$[5]')"


class DecisionSummary(NamedTuple):
    outcome: str  # one of `EFFECTS`, so a mask differs from a fallback
    failures: tuple[str, ...]
    fingerprint: str
    scorer_version: str
    nli_source: str | None
    policy_name: str

    @property
    def is_stopped(self) -> bool:
        return self.outcome != "allow"

    @property
    def is_unreadable(self) -> bool:
        """Whether the response has no answer to score, so that every policy blocks it."""
        return self.failures in ((UNREADABLE_RESPONSE,), (PROVIDER_ERROR,))

    @property
    def is_unknown_policy(self) -> bool:
        return self.failures == (UNKNOWN_POLICY,)

    @property
    def is_scored(self) -> bool:
        return not (self.is_unreadable or self.is_unknown_policy)

    def to_json(self) -> Body:
        fields: Body = {"outcome": self.outcome}
        if self.outcome in ACTION_OUTCOMES:
            fields = {"outcome": ACTION_OUTCOMES[self.outcome], "action": self.outcome}
        return fields | {"failures": self.failures, "fingerprint": self.fingerprint}


def encode_summary(decision: Body) -> bytes | None:
    """Return None for a decision, new or recorded, whose outcome its policy did not determine."""
    outcome = get_effect(decision["outcome"], decision.get("action"))
    if not is_comparable(decision) or outcome not in EFFECTS:
        return None
    details = decision.get("details") or {}
    return orjson.dumps(
        (
            outcome,
            list(details.get("failures") or ()),
            decision["policy"]["fingerprint"],
            decision.get("scorer_version"),
            get_nli_source(details),
            decision["policy"].get("name"),
        )
    )


# With `--no-baseline`, every answer counts as allowed before, as it is without a policy.
NO_POLICY_SUMMARY = orjson.dumps(("allow", [], "", SCORER_VERSION, None, ""))


@lru_cache(4096)
def decode_summary(encoded: bytes) -> DecisionSummary:
    outcome, failures, fingerprint, scorer_version, nli_source, name = orjson.loads(encoded)
    return DecisionSummary(
        outcome,
        tuple(map(str, failures)),
        str(fingerprint),
        str(scorer_version),
        nli_source,
        str(name),
    )
