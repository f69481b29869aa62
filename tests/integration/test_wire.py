"""Workers read what other clients write, under every codec."""

import json
import logging
import random
import re
from logging.handlers import BufferingHandler

import confluent_kafka as kafka
import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.stack import Stack, wait_until

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
# Near the limit of an event, and many blocks long in every codec.
PADDING = random.Random(0).randbytes(500).hex() * 8000


@pytest.fixture(scope="module")
def stack(brokers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wire")
    with Stack(brokers, f"wire-{random.randbytes(6).hex()}", directory, partitions=1) as stack:
        stack.start_worker(write_policy(directory / "p.yaml", min_output_chars=20))
        yield stack


def produce_events(stack, codec, *values):
    """Return the last offset."""
    producer, results = stack.create_producer(**{"compression.type": codec}), []
    for value in values:
        topic = stack.cluster.get_topic("responses")
        producer.produce(topic, value, on_delivery=lambda *result: results.append(result))
    assert producer.flush(30) == 0
    assert [error for error, _ in results] == [None] * len(values)
    return results[-1][1].offset()


def read_stored_codec(stack, offset):
    """A client may silently leave a batch uncompressed. librdkafka's log names what it fetched."""
    log, lines = logging.Logger("fetches"), BufferingHandler(10_000)
    log.addHandler(lines)
    settings = {"bootstrap.servers": stack.cluster.brokers, "group.id": "codec", "debug": "fetch"}
    fetch_settings = {"enable.auto.commit": False, "fetch.wait.max.ms": 10}
    consumer = kafka.Consumer(settings | fetch_settings, logger=log)
    consumer.assign([kafka.TopicPartition(stack.cluster.get_topic("responses"), 0, offset)])

    def find_codecs():
        consumer.poll(0.05)
        return re.findall(r"Enqueue .*, (\w+)\)", "\n".join(r.getMessage() for r in lines.buffer))

    codec = wait_until(find_codecs)[0]
    consumer.close()
    return codec.replace("uncompressed", "none")


def set_topic_codec(stack, codec):
    """The broker then recompresses, with the same classes as Java's producer."""
    entry = ConfigEntry("compression.type", codec, incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource(
        "topic", stack.cluster.get_topic("responses"), incremental_configs=[entry]
    )
    admin = AdminClient({"bootstrap.servers": stack.cluster.brokers})
    admin.incremental_alter_configs([topic])[topic].result(30)


def assert_decided(stack, name, producer_codec, stored_codec):
    def is_codec_in_effect():
        return (
            read_stored_codec(
                stack, produce_events(stack, producer_codec, build_event("probe", VALID_ANSWER * 9))
            )
            == stored_codec
        )

    wait_until(is_codec_in_effect)
    small_events = [
        build_event(f"{name}-good", VALID_ANSWER + " Grüße, 世界"),
        build_event(f"{name}-short", "No."),
    ]
    last_offset = produce_events(
        stack, producer_codec, *small_events, build_event(f"{name}-large", padding=PADDING)
    )
    assert read_stored_codec(stack, last_offset) == stored_codec

    def read_outcomes():
        decisions = (json.loads(record.value()) for record in stack.read_records("decisions"))
        outcomes = {d["event_id"]: d["outcome"] for d in decisions}
        return f"{name}-large" in outcomes and outcomes

    expected = {f"{name}-good": "allow", f"{name}-short": "block", f"{name}-large": "allow"}
    assert expected.items() <= wait_until(read_outcomes).items()


@pytest.mark.parametrize("codec", CODECS)
def test_librdkafka_batches_are_read(stack, codec):
    set_topic_codec(stack, "producer")
    assert_decided(stack, f"c-{codec}", codec, codec)


@pytest.mark.parametrize("codec", CODECS[1:])
def test_java_batches_are_read(stack, codec):
    """Java frames snappy its own way, and streams zstd without stating the content's size."""
    set_topic_codec(stack, codec)
    assert_decided(stack, f"java-{codec}", "none", codec)
