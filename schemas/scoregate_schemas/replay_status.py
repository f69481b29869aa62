"""Marks a published replay as started or finished.

The status is a field of a policy record, because an audit sink that predates it dead-letters any
other record type, but ignores a second record for a known policy.
"""

from pydantic import AwareDatetime, Field

from scoregate_schemas.codec import Record
from scoregate_schemas.decision import PolicyRecord


class ReplayStatus(Record):
    """The progress of `replay --publish`. For one `replay_id`, the latest status applies."""

    replay_id: str
    at: AwareDatetime
    decision_count: int | None = Field(
        None, ge=0, description="The number of distinct decisions; null until all are published."
    )


class ReplayPolicyRecord(PolicyRecord):
    """A record of the policies topic. With `replay`, its Kafka key is `replay:<replay_id>`."""

    replay: ReplayStatus | None = None
