"""Keeps a second consumer group from writing to a decisions topic that already has one.

The first decision for an event wins, so two groups would race, and the more lenient policy would
release what the other one bans. A group records its decisions topic in the metadata of its offset
commits. That needs no further ACL, and it outlasts a restart of every member.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.group_offsets import GroupDirectory, GroupState, open_group_directory
from scoregate_schemas.errors import ScoregateError

_OWNER_KEY = "decisions"
_CANDIDATE_KEY = "candidate"  # a group that is starting, and has yet to check for others
_CANDIDATE_WAIT_SECONDS = 10  # a candidate that takes longer has crashed
_OWNER_CHECK_TIMEOUT_SECONDS = 5
_POLL_SECONDS = 0.2
_WORKER_CLIENT_ID = "scoregate"
log = logging.getLogger(__name__)


class GroupConflictError(ScoregateError):
    """Another consumer group writes to the decisions topic."""


def get_default_group_id(cluster: Cluster) -> str:
    return f"{cluster.topic_prefix}.workers"


def format_owner_label(cluster: Cluster, kind: TopicKind = "decisions") -> str:
    """`kind` is the topic that gets the group's decisions."""
    return f"{_OWNER_KEY}={cluster.get_topic(kind)}"


@dataclass(frozen=True)
class OwnershipCheck:
    """Judges other groups from the view of `own_group` as it was before this start. Pure."""

    cluster: Cluster
    own_group: GroupState
    has_decisions: bool = True  # whether the decisions topic was ever written to

    @property
    def is_owner(self) -> bool:
        return self.cluster.get_topic("decisions") in self.own_group.get_labels(_OWNER_KEY)

    def is_candidate(self, group: GroupState) -> bool:
        return self.cluster.get_topic("decisions") in group.get_labels(_CANDIDATE_KEY)

    def has_priority(self, group: GroupState) -> bool:
        """Of groups that start at once, the default group wins, and otherwise the lowest id."""
        default_id = get_default_group_id(self.cluster)
        group_ids = group.group_id, self.own_group.group_id
        return group.group_id == (default_id if default_id in group_ids else min(group_ids))

    def is_conflicting(self, group: GroupState) -> bool:
        is_active = bool(group.client_ids) or group.progress > self.own_group.progress
        if decisions_topics := group.get_labels(_OWNER_KEY):
            # A group that an owner replaced keeps its label until Kafka expires its offsets.
            is_same_topic = self.cluster.get_topic("decisions") in decisions_topics
            return is_same_topic and (is_active or not self.is_owner)
        if self.is_owner or self.is_candidate(group):
            return False
        return is_active and self._is_unlabelled_owner(group)

    def is_conflicting_when_hidden(self) -> bool:
        """If ACLs hide groups, decisions that this group did not write are the only evidence."""
        return self.has_decisions and not (self.is_owner or self._is_established)

    @property
    def _is_established(self) -> bool:
        return bool(self.own_group.client_ids or self.own_group.progress)

    def _is_unlabelled_owner(self, group: GroupState) -> bool:
        """Workers of version 0.1 write no label, so their decisions topic must be inferred."""
        if group.client_ids and _WORKER_CLIENT_ID not in group.client_ids:
            return False  # some other application's consumer
        defaults = Cluster(topic_prefix=self.cluster.topic_prefix)
        has_default_topics = all(
            self.cluster.get_topic(kind) == defaults.get_topic(kind)
            for kind in ("responses", "decisions")
        )
        if has_default_topics and group.group_id == get_default_group_id(self.cluster):
            return True
        if self._is_established:
            return False
        return self.has_decisions or (has_default_topics and bool(group.client_ids))


async def claim_decisions_topic(
    cluster: Cluster, group_id: str, replaced_group_id: str | None = None
) -> None:
    """Make `group_id` the only group that writes decisions. Raises `GroupConflictError`."""
    async with open_group_directory(cluster, group_id) as directory:
        await claim_in_directory(directory, cluster, replaced_group_id)


async def claim_in_directory(
    directory: GroupDirectory, cluster: Cluster, replaced_group_id: str | None = None
) -> None:
    own_group = await directory.fetch_own_group()
    check = OwnershipCheck(cluster, own_group)
    if check.is_owner and replaced_group_id is None:
        await _check_as_owner(directory, check)
        return
    end_offsets = await directory.fetch_end_offsets("decisions")
    check = replace(check, has_decisions=any(end_offsets.values()))
    topic = cluster.get_topic("decisions")
    # The candidate label is written before other groups are read, so of two groups that start at
    # once, at least one sees the other.
    await directory.commit_offsets(own_group.with_label(_CANDIDATE_KEY, topic))
    try:
        groups = await _wait_for_candidates(directory, check, replaced_group_id)
    except GroupConflictError:
        current_group = await directory.fetch_own_group()
        await directory.commit_offsets(current_group.with_label(_CANDIDATE_KEY, None))
        raise
    for group in groups:
        if group.group_id == replaced_group_id:
            own_group = own_group.with_offsets_of(group)
            log.info(
                "continuing from the replaced group's offsets", extra={"group": group.group_id}
            )
    await directory.commit_offsets(
        own_group.with_label(_CANDIDATE_KEY, None).with_label(_OWNER_KEY, topic)
    )


async def _check_as_owner(directory: GroupDirectory, check: OwnershipCheck) -> None:
    """An owner's restart must not depend on the coordinators of unrelated groups."""
    try:
        async with asyncio.timeout(_OWNER_CHECK_TIMEOUT_SECONDS):
            groups = await directory.fetch_other_groups()
    except (ScoregateError, TimeoutError) as error:
        cause = str(error) or f"no result within {_OWNER_CHECK_TIMEOUT_SECONDS} s"
        log.warning("cannot check for other consumer groups", extra={"cause": cause})
    else:
        _raise_on_conflict(check, [group for group in groups if check.is_conflicting(group)])


async def _wait_for_candidates(
    directory: GroupDirectory, check: OwnershipCheck, replaced_group_id: str | None
) -> list[GroupState]:
    """Return the other groups once none conflicts and no candidate is left."""
    default_group_id = get_default_group_id(check.cluster)
    if (
        check.is_conflicting_when_hidden()
        and replaced_group_id is None
        and await directory.is_hidden(default_group_id)
    ):
        raise GroupConflictError(_describe_conflict(check, default_group_id, is_hidden=True))
    deadline = time.monotonic() + _CANDIDATE_WAIT_SECONDS
    while True:
        groups = await directory.fetch_other_groups()
        # A group that was killed during its startup keeps its candidate label.
        candidates = [
            g for g in groups if check.is_candidate(g) and g.group_id != replaced_group_id
        ]
        conflicts = [group for group in groups if check.is_conflicting(group)]
        if replaced := [group for group in groups if group.group_id == replaced_group_id]:
            # Groups that the replaced group had itself replaced are behind it.
            progress = replaced[0].progress
            conflicts = [g for g in conflicts if g.client_ids or g.progress > progress]
        _raise_on_conflict(check, conflicts + list(filter(check.has_priority, candidates)))
        if not candidates or time.monotonic() > deadline:
            return groups
        await asyncio.sleep(_POLL_SECONDS)


def _raise_on_conflict(check: OwnershipCheck, conflicts: Sequence[GroupState]) -> None:
    if conflicts:
        group = max(conflicts, key=lambda group: (bool(group.client_ids), group.progress))
        raise GroupConflictError(_describe_conflict(check, group.group_id))


def _describe_conflict(check: OwnershipCheck, other_group_id: str, is_hidden: bool = False) -> str:
    other_group = f"the group {other_group_id}"
    if is_hidden:
        other_group = f"a group that ACLs hide, such as {other_group_id},"
    return (
        f"the group {check.own_group.group_id} cannot start: {other_group} already writes to "
        f"{check.cluster.get_topic('decisions')}, and two groups would race to decide each answer. "
        "To try a policy on live traffic, add --shadow NAME, or run `scoregate replay`. "
        "To rename the group, stop its workers "
        f"and add --replace-group {other_group_id}"
    )
