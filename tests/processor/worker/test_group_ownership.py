"""The ownership rules, over in-memory groups. The integration tests run them on a broker."""

import asyncio
from dataclasses import replace

import pytest

from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.group_offsets import GroupState, OffsetCommit
from scoregate_processor.worker import group_ownership
from scoregate_processor.worker.group_ownership import GroupConflictError, claim_in_directory

DEFAULT_ID = "scoregate.workers"
LABEL = "decisions=scoregate.decisions"
OTHER_TOPIC = Cluster(decisions_topic="other")


def build_group(group_id, offset=-1, metadata="", client_id=None):
    client_ids = frozenset([client_id] if client_id else [])
    return GroupState(group_id, {0: OffsetCommit(offset, metadata)}, client_ids)


class InMemoryDirectory:
    def __init__(self, groups, group_id, has_decisions=False, is_hidden=False):
        self._groups, self._group_id = groups, group_id
        self._has_decisions, self._is_hidden = has_decisions, is_hidden

    async def fetch_own_group(self):
        return self._groups.get(self._group_id) or build_group(self._group_id)

    async def fetch_other_groups(self):
        await asyncio.sleep(0)
        return [group for group in self._groups.values() if group.group_id != self._group_id]

    async def fetch_end_offsets(self, kind):
        return {0: int(self._has_decisions)}

    async def is_hidden(self, group_id):
        return self._is_hidden

    async def commit_offsets(self, group):
        await asyncio.sleep(0)
        if not group.client_ids:
            self._groups[group.group_id] = group


async def try_claim(groups, group_id, cluster=None, replaced_group_id=None, **state):
    directory = InMemoryDirectory(groups, group_id, **state)
    try:
        await claim_in_directory(directory, cluster or Cluster(), replaced_group_id)
    except GroupConflictError:
        return False
    return True


def index_groups(*groups):
    return {group.group_id: group for group in groups}


@pytest.mark.parametrize(
    ("other_group", "has_decisions"),
    [
        (build_group("live", -1, LABEL, "scoregate"), False),
        (build_group("restarting", -1, LABEL), False),
        (build_group("idle-unlabelled", client_id="scoregate"), False),
        (build_group("restarting-unlabelled", 5), True),
    ],
    ids=lambda value: getattr(value, "group_id", ""),
)
async def test_second_group_is_refused_unless_it_has_another_topic(other_group, has_decisions):
    groups = index_groups(other_group)
    assert not await try_claim(groups, "shadow", has_decisions=has_decisions)
    assert groups["shadow"] == build_group("shadow")
    assert await try_claim(groups, "shadow", OTHER_TOPIC)
    assert not await try_claim(groups, "shadow", has_decisions=has_decisions)


async def test_unlabelled_default_group_has_priority_over_an_earlier_second_group():
    default_group, shadow = build_group(DEFAULT_ID, 9, "", "scoregate"), build_group("shadow", 5)
    assert not await try_claim(index_groups(default_group, shadow), "shadow", has_decisions=True)
    live_shadow = replace(shadow, client_ids=default_group.client_ids)
    assert await try_claim(index_groups(default_group, live_shadow), DEFAULT_ID, has_decisions=True)


async def test_other_applications_consumers_are_no_conflict():
    groups = index_groups(build_group("analytics", 9, client_id="flink"))
    assert await try_claim(groups, DEFAULT_ID, has_decisions=True)


@pytest.mark.parametrize("group_ids", [("a", "b", "c"), ("c", "b", "a"), ("a", DEFAULT_ID)])
async def test_exactly_one_of_several_concurrent_groups_starts(group_ids):
    groups = {}
    results = await asyncio.gather(*(try_claim(groups, group_id) for group_id in group_ids))
    assert results.count(True) == 1


async def test_claim_keeps_the_offsets_and_the_consumers_own_metadata():
    groups = index_groups(build_group(DEFAULT_ID, 7, "attempts=2"))
    assert await try_claim(groups, DEFAULT_ID, has_decisions=True)
    assert groups[DEFAULT_ID].commits == {0: (7, f"attempts=2 {LABEL}")}


async def test_group_can_be_renamed_and_renamed_back():
    groups = index_groups(build_group("first", 3, LABEL), build_group("second", 7, LABEL))
    assert await try_claim(groups, "third", replaced_group_id="second")
    assert groups["third"].progress == 7
    groups["third"] = build_group("third", 9, LABEL)
    assert await try_claim(groups, "third")
    assert not await try_claim(groups, "second")
    assert await try_claim(groups, "second", replaced_group_id="third")


async def test_new_group_is_refused_if_acls_hide_the_author_of_existing_decisions():
    assert await try_claim({}, "custom", is_hidden=True)
    assert not await try_claim({}, "shadow", is_hidden=True, has_decisions=True)
    assert await try_claim({}, "new", None, DEFAULT_ID, is_hidden=True, has_decisions=True)


async def test_group_that_was_killed_as_a_candidate_can_be_replaced():
    groups = index_groups(build_group(DEFAULT_ID, -1, "candidate=scoregate.decisions"))
    assert not await try_claim(groups, "custom")
    assert await try_claim(groups, "custom", replaced_group_id=DEFAULT_ID)


async def test_owner_starts_when_another_coordinator_does_not_respond(monkeypatch, caplog):
    monkeypatch.setattr(group_ownership, "_OWNER_CHECK_TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr(InMemoryDirectory, "fetch_other_groups", lambda _: asyncio.Event().wait())
    assert await try_claim(index_groups(build_group(DEFAULT_ID, 3, LABEL)), DEFAULT_ID)
    assert "cannot check for other consumer groups" in caplog.text
