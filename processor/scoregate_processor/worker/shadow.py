"""A shadow worker scores live traffic under a candidate policy, and decides no request."""

from collections.abc import Iterator
from dataclasses import replace

from prometheus_client import REGISTRY, Metric
from prometheus_client.registry import Collector

from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.group_offsets import OffsetCommit, open_group_directory
from scoregate_processor.worker.group_ownership import format_owner_label


def format_shadow_group_id(cluster: Cluster, live_group_id: str | None, name: str) -> str:
    """It differs from `live_group_id`, which a shadow may inherit from the live workers' setup."""
    return f"{live_group_id or cluster.topic_prefix}.shadow.{name}"


async def prepare_shadow_group(cluster: Cluster, group_id: str) -> None:
    """Start a new group at the end of the log, because a backlog could cost many paid calls.

    The label tells live workers, before the group has a member, that it writes to another topic.
    """
    await ensure_topics(cluster, "responses", "replays", "policies")
    async with open_group_directory(cluster, group_id) as directory:
        group = await directory.fetch_own_group()
        if all(commit.offset < 0 for commit in group.commits.values()):
            label = format_owner_label(cluster, "replays")
            end_offsets = await directory.fetch_end_offsets("responses")
            commits = {p: OffsetCommit(offset, label) for p, offset in end_offsets.items()}
            await directory.commit_offsets(replace(group, commits=commits))


class ShadowCollector(Collector):
    """Renames `scoregate_*` to `scoregate_shadow_*`, so that no query for live workers matches."""

    def collect(self) -> Iterator[Metric]:
        for family in REGISTRY.collect():
            renamed = Metric(_rename_metric(family.name), family.documentation, family.type)
            renamed.samples = [s._replace(name=_rename_metric(s.name)) for s in family.samples]
            yield renamed


def _rename_metric(name: str) -> str:
    return name.replace("scoregate_", "scoregate_shadow_", 1)
