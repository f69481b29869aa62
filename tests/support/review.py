"""Stores decided events, and serves the review page over them."""

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from scoregate_processor.local.ports import iterate_free_ports
from scoregate_schemas import read_event
from scoregate_schemas.codec import encode_json
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.support.audit import store_records


def store_decided_events(stack, url, policy_path, events):
    """Produce `events` to partition 0 of new topics, and store their decisions in that order."""
    stack.create_topics().produce_records("responses", events, partition=0)
    builder = DecisionBuilder(Scorer.from_file(policy_path))
    source = {"topic": stack.cluster.get_topic("responses"), "partition": 0}
    decisions = [
        encode_json(builder.build_decision(raw, read_event(raw), source | {"offset": offset}))
        for offset, raw in enumerate(events)
    ]
    store_records(url, decisions=decisions)


def expire_events(stack, event_count):
    """Remove the first events of partition 0, as retention would."""
    admin = AdminClient({"bootstrap.servers": stack.cluster.brokers})
    position = TopicPartition(stack.cluster.get_topic("responses"), 0, event_count)
    for deletion in admin.delete_records([position]).values():
        deletion.result(30)


def start_review(stack, url, *arguments):
    """Return the page's URL."""
    port = next(iterate_free_ports())
    stack.start_service("review", "--db", url, "--port", port, *arguments).wait_until_ready()
    return f"http://127.0.0.1:{port}/"
