"""Only one consumer group may write to a decisions topic."""

from contextlib import ExitStack, closing

import pytest
from confluent_kafka import Consumer, ConsumerGroupState
from confluent_kafka.admin import AdminClient

from tests.support.events import build_event, write_policy
from tests.support.stack import wait_until


@pytest.fixture
def policy(tmp_path):
    return write_policy(tmp_path / "policy.yaml", min_output_chars=20)


def run_worker(stack, policy, *options):
    """Return the error output of a worker that must refuse to start."""
    result = stack.run_command("process", "--policy", policy, *options, timeout=40)
    assert result.returncode == 1
    return result.stderr.decode()


def test_second_group_is_refused_while_the_first_runs_or_restarts(stack, policy, prefix):
    live_worker = stack.start_worker(policy)
    message = run_worker(stack, policy, "--group", f"{prefix}.shadow")
    assert f"the group {prefix}.workers already writes to {prefix}.decisions" in message
    assert "scoregate replay" in message
    assert "--shadow" in message

    assert live_worker.stop_process() == 0
    assert "already writes" in run_worker(stack, policy, "--group", f"{prefix}.shadow")
    stack.start_worker(
        policy, "--group", f"{prefix}.shadow", "--decisions-topic", f"{prefix}.other"
    )
    stack.start_worker(policy)


def test_one_of_two_groups_that_start_at_once_runs(stack, policy, prefix):
    stack.create_topics()
    workers = [
        stack.start_service("process", "--policy", policy, "--group", prefix + n) for n in "ab"
    ]
    [refused] = wait_until(lambda: [worker for worker in workers if worker.process.poll()])
    assert "already writes" in refused.log
    workers.remove(refused)
    workers[0].wait_until_ready()


def test_renamed_group_continues_from_the_offsets_of_the_group_it_replaces(stack, policy, prefix):
    old_worker = stack.start_worker(policy)
    stack.produce_records("responses", [build_event("before")])
    stack.read_values("decisions", 1)
    options = "--group", f"{prefix}.renamed", "--replace-group", f"{prefix}.workers"
    assert "already writes" in run_worker(stack, policy, *options)
    assert old_worker.stop_process() == 0

    new_worker = stack.start_worker(policy, *options)
    stack.produce_records("responses", [build_event("after")])
    wait_until(lambda: stack.fetch_lag("renamed") == 0)
    assert sorted(d["event_id"] for d in stack.read_values("decisions")) == ["after", "before"]
    assert new_worker.stop_process() == 0
    assert "already writes" in run_worker(stack, policy)
    stack.start_worker(policy, "--group", f"{prefix}.renamed")


def test_first_worker_starts_while_a_group_of_another_topic_rebalances(stack, policy, prefix):
    """Kafka omits the subscriptions of such a group, which may be an audit sink that is joining."""
    stack.create_topics()
    group_id, settings = f"{prefix}.audit", {"bootstrap.servers": stack.cluster.brokers}
    admin = AdminClient(settings)

    def is_rebalancing():
        description = admin.describe_consumer_groups([group_id])[group_id].result()
        return description.state == ConsumerGroupState.PREPARING_REBALANCING

    with ExitStack() as exit_stack:
        member_settings = settings | {"group.id": group_id, "client.id": "scoregate"}
        first, second = (
            exit_stack.enter_context(closing(Consumer(member_settings))) for _ in range(2)
        )
        first.subscribe([stack.cluster.get_topic("decisions")], on_revoke=lambda *_: None)
        wait_until(lambda: first.poll(0.1) or first.assignment())
        second.subscribe([stack.cluster.get_topic("decisions")])
        wait_until(is_rebalancing)  # until `first` polls again
        stack.start_worker(policy)
        assert is_rebalancing()
        first.unsubscribe()
        first.poll(0.5)
