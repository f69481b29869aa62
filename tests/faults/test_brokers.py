"""Broker failures. Each scenario starts its own cluster."""

import asyncio
import signal
import time

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.probe import count_brokers
from tests.faults.scenario import collect_statuses
from tests.support.stack import wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]
three_nodes = pytest.mark.parametrize("kafka", [3], indirect=True)


@pytest.fixture
def brokers(kafka):
    return kafka.brokers


def fetch_leader_id(topic, node):
    """Ask `node` for the leader of the topic's first partition."""
    admin = AdminClient({"bootstrap.servers": node.address(), "log_level": 0})
    return admin.list_topics(topic, 30).topics[topic].partitions[0].leader


def is_ready(service):
    return service.fetch_endpoint("/readyz")[0] == 200


@pytest.mark.parametrize("method", ["kill", "stop", "freeze"])
def test_services_recover_after_outage_of_only_broker(scenario, kafka, method, record_property):
    services = (
        scenario.start_worker(),
        scenario.start_worker(),
        scenario.start_gateway(),
        scenario.start_sink(),
    )
    scenario.start_load(event_rate=300, request_rate=30)
    with scenario.interrupt_brokers(method, kafka.nodes[0]):
        wait_until(lambda: not any(map(is_ready, services)))
        wait_until(lambda: services[2].read_metric("scoregate_gateway_breaker_open"))
        assert {service.fetch_endpoint("/healthz")[0] for service in services} == {200}
    record_property("measured", f"served again after {scenario.wait_for_recovery():.1f} s")
    wait_until(lambda: all(map(is_ready, services)))
    assert collect_statuses(scenario.verify_history().responses) == {200, 400, 503}


@pytest.mark.parametrize("method", ["kill", "freeze"])
def test_sigterm_stops_services_during_broker_outage(scenario, kafka, method):
    start_functions = scenario.start_worker, scenario.start_gateway, scenario.start_sink
    services = [start() for start in start_functions]
    scenario.start_load(event_rate=300, request_rate=30)
    with scenario.interrupt_brokers(method, kafka.nodes[0]):
        scenario.sleep_randomly()
        scenario.request_load.rate = 0
        for service in services:
            scenario.send_stop_signal(service, signal.SIGTERM)
        assert [service.process.wait(30) for service in services] == [0, 0, 0]
    assert "a receipt was not published" in services[1].log
    for start in start_functions:
        start()
    scenario.verify_history()


def test_supervisor_survives_child_exit_during_broker_outage(scenario, kafka):
    supervisor, _ = scenario.start_worker("--workers", 2), scenario.start_sink()
    scenario.start_load(event_rate=300)
    with scenario.interrupt_brokers("kill", kafka.nodes[0]):
        scenario.count_fault("SIGKILL")
        supervisor.list_workers()[0].kill()
        wait_until(lambda: "cannot reach Kafka" in supervisor.log)
        scenario.sleep_randomly(3)
    assert len(supervisor.wait_until_ready().list_workers()) == 2
    scenario.verify_history()


@three_nodes
@pytest.mark.parametrize("method", ["kill", "freeze"])
@pytest.mark.parametrize("role", ["leader", "coordinator"])
def test_services_survive_failure_of_one_node_of_three(
    scenario, kafka, role, method, record_property
):
    scenario.start_worker(), scenario.start_worker(), scenario.start_sink()
    scenario.start_gateway("--reply-partition", 0)
    topic = (
        scenario.stack.cluster.get_topic("decisions") if role == "leader" else "__consumer_offsets"
    )
    scenario.start_load(event_rate=200, request_rate=20)
    node_id = fetch_leader_id(topic, kafka.nodes[0])
    with scenario.interrupt_brokers(method, kafka.nodes[node_id]):
        recovery_seconds = scenario.wait_for_recovery()
        scenario.sleep_randomly(25)
        assert fetch_leader_id(topic, kafka.nodes[node_id - 1]) not in (node_id, -1)
    scenario.wait_for_recovery()
    responses = scenario.verify_history().responses
    unavailable_count = sum(response.status == 503 for response in responses)
    max_latency_seconds = max(response.latency_seconds for response in responses)
    record_property(
        "measured",
        f"longest wait {max_latency_seconds:.1f} s, {unavailable_count} 503s of {len(responses)}",
    )
    assert recovery_seconds < 30
    assert (
        not unavailable_count or method == "freeze"
    )  # Kafka itself can be slow to replace a frozen node


@three_nodes
def test_nothing_is_released_or_committed_below_min_in_sync_replicas(
    scenario, kafka, record_property
):
    worker, *_ = scenario.start_worker(), scenario.start_gateway(), scenario.start_sink()
    scenario.configure_topic("decisions", {"min.insync.replicas": 3})
    scenario.start_load(event_rate=200, request_rate=20)
    with scenario.interrupt_brokers("stop", kafka.nodes[2]):
        wait_until(lambda: "NotEnoughReplicas" in worker.fetch_endpoint("/readyz")[1])
        start = time.monotonic()
        wait_until(lambda: len(scenario.request_load.list_responses_since(start)) > 20)
        assert collect_statuses(scenario.request_load.list_responses_since(start)) == {503}
    record_property("measured", f"served again after {scenario.wait_for_recovery():.1f} s")
    scenario.verify_history()


@three_nodes
def test_services_recover_after_failure_of_two_nodes_of_three(scenario, kafka, record_property):
    _, gateway, _ = scenario.start_worker(), scenario.start_gateway(), scenario.start_sink()
    scenario.start_load(event_rate=200, request_rate=20)
    with scenario.interrupt_brokers("kill", *scenario.random.sample(kafka.nodes, 2)):
        wait_until(lambda: gateway.read_metric("scoregate_gateway_breaker_open"))
    record_property("measured", f"served again after {scenario.wait_for_recovery():.1f} s")
    scenario.verify_history()


@three_nodes
def test_topics_created_during_outage_get_full_replication(kafka, caplog):
    cluster = Cluster(kafka.nodes[0].address(), partitions=3)
    admin = AdminClient({"bootstrap.servers": cluster.brokers, "log_level": 0})
    strong_topic, weak_topic = cluster.get_topic("responses"), cluster.get_topic("decisions")
    admin.create_topics([NewTopic(weak_topic, 1, 2)])[weak_topic].result()
    asyncio.run(
        ensure_topics(Cluster(cluster.brokers, "other", decisions_topic=weak_topic), "decisions")
    )
    assert f"the topic {weak_topic} has replication.factor=2" in caplog.text

    kafka.nodes[2].stop()
    wait_until(lambda: asyncio.run(count_brokers(cluster.brokers)) == 2)
    asyncio.run(ensure_topics(cluster, "responses"))
    partitions = admin.list_topics(strong_topic, 30).topics[strong_topic].partitions
    assert [len(partition.replicas) for partition in partitions.values()] == [3, 3, 3]
    [configs] = admin.describe_configs([ConfigResource("topic", strong_topic)]).values()
    assert configs.result()["min.insync.replicas"].value == "2"
