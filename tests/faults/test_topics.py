"""Topics and the database reject writes, change or lose records while the services run."""

import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.faults.scenario import collect_statuses
from tests.support.events import VALID_ANSWER, build_event
from tests.support.postgres import LocalPostgres
from tests.support.stack import wait_until

long = pytest.mark.long


def test_unwritable_dead_letter_topic_keeps_worker_at_in_flight_limit(scenario):
    worker, _ = scenario.start_worker("--max-in-flight", 5), scenario.start_sink()
    scenario.count_fault("unwritable topic")
    scenario.configure_topic("dead-letters", {"max.message.bytes": 10})
    scenario.start_load(event_rate=1000)
    wait_until(lambda: "cannot write to" in worker.fetch_endpoint("/readyz")[1])
    wait_until(lambda: len(scenario.event_load.acknowledged) > 3000)
    scenario.stop_load()
    wait_until(lambda: worker.read_metric("scoregate_in_flight_records") == 5)
    assert worker.read_metric("scoregate_decisions_total") < 2000
    scenario.configure_topic("dead-letters", {"max.message.bytes": 2**20})
    history = scenario.verify_history()
    assert len(history.dead_letters) > 5
    assert history.duplicate_count == 0


@long
def test_rebalances_do_not_accumulate_writes_for_unwritable_topic(scenario):
    stalled_worker, _ = scenario.start_worker("--max-in-flight", 100), scenario.start_sink()
    scenario.start_load(event_rate=200)
    scenario.count_fault("unwritable topic")
    scenario.configure_topic("decisions", {"max.message.bytes": 10})
    for _ in range(2):
        wait_until(lambda: stalled_worker.read_metric("scoregate_in_flight_records") == 100)
        scenario.kill_service(scenario.start_worker())
    wait_until(lambda: stalled_worker.read_metric("scoregate_rebalances_total") >= 4)
    scenario.configure_topic("decisions", {"max.message.bytes": 2**20})
    history = scenario.verify_history()
    assert stalled_worker.read_metric("scoregate_decisions_total") > len(history.events) + 200
    assert history.duplicate_count < 100


@long
def test_sink_recovers_from_database_crashes_and_sigkill(scenario):
    with LocalPostgres() as database:
        scenario.database_url = database.url
        _, sink = scenario.start_worker(), scenario.start_sink()
        scenario.start_load(event_rate=1000)
        for _ in range(2):
            scenario.count_fault("database crash")
            database.stop()
            wait_until(lambda: sink.fetch_endpoint("/readyz")[0] == 503)
            wait_until(lambda: scenario.stack.fetch_lag("audit", "decisions") > 3000)
            database.start()
            sink.wait_until_ready()
            scenario.sleep_randomly(2)
        scenario.count_fault("database crash")
        database.stop()
        wait_until(lambda: sink.fetch_endpoint("/readyz")[0] == 503)
        scenario.sleep_randomly(3)
        scenario.kill_service(sink)
        database.start()
        scenario.start_sink()
        scenario.verify_history()


@long
def test_added_partitions_are_used(scenario):
    scenario.start_worker(), scenario.start_worker(), scenario.start_sink()
    scenario.start_gateway()
    scenario.start_load(event_rate=200, request_rate=50)
    scenario.count_fault("added partitions")
    partition_changes = [
        NewPartitions(scenario.stack.cluster.get_topic(k), 7) for k in ("responses", "decisions")
    ]
    for future in scenario.admin.create_partitions(partition_changes).values():
        future.result()
    scenario.start_gateway("--reply-partition", 6)
    scenario.sleep_randomly(12)
    history = scenario.verify_history()
    assert {partition for partition, _ in history.events} == set(range(7))
    assert collect_statuses(history.responses) == {200, 400}
    assert history.duplicate_count == 0


def test_aborted_events_get_no_decision_and_leave_no_lag(scenario):
    scenario.start_worker(), scenario.start_sink()
    scenario.start_load(event_rate=200)
    producer = scenario.stack.create_producer(
        **{"transactional.id": scenario.stack.cluster.topic_prefix}
    )
    producer.init_transactions()
    for name in ("aborted1", "kept", "aborted2"):
        producer.begin_transaction()
        for partition in range(3):
            value = build_event(f"{name}_{partition}", f"serial-0 {VALID_ANSWER}")
            producer.produce(
                scenario.stack.cluster.get_topic("responses"), value, partition=partition
            )
        producer.flush()
        if name == "aborted2":
            scenario.stop_load()  # so that each log ends with a marker
        producer.commit_transaction() if name == "kept" else producer.abort_transaction()
    scenario.count_fault("aborted transactions")
    decided_ids = [decision.event_id for decision in scenario.verify_history().decisions]
    assert sorted(name for name in decided_ids if "_" in name) == ["kept_0", "kept_1", "kept_2"]


@long
def test_records_lost_to_retention_are_counted_exactly(scenario):
    first, _ = scenario.start_worker(), scenario.start_sink()
    scenario.start_load(event_rate=500)
    scenario.stop_service(first)
    scenario.sleep_randomly()
    earlier_history = scenario.read_history(timeout_seconds=0)
    scenario.count_fault("retention")
    unread_count = scenario.stack.fetch_lag()
    partitions = [
        TopicPartition(scenario.stack.cluster.get_topic("responses"), n, OFFSET_END)
        for n in range(3)
    ]
    for future in scenario.admin.delete_records(partitions).values():
        future.result()
    scenario.start_load(event_rate=500)
    second = scenario.start_worker()
    wait_until(
        lambda: second.read_metric("scoregate_retention_lost_records_total") == unread_count > 0
    )
    assert "retention removed unread records" in second.log
    completed_positions = {
        record.source for record in earlier_history.decisions + earlier_history.dead_letters
    }
    scenario.deleted_events = {
        position: earlier_history.events[position] for position in completed_positions
    }
    assert len(earlier_history.events) - len(completed_positions) == unread_count
    scenario.verify_history()
