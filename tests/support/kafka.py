"""Provides the Kafka cluster that the tests share."""

import os
from contextlib import contextmanager


@contextmanager
def open_shared_brokers(containers):
    if configured_brokers := os.environ.get("SCOREGATE_TEST_BROKERS"):
        yield configured_brokers
    elif containers:
        from testcontainers.community.kafka import KafkaContainer

        kafka = KafkaContainer().with_kraft().with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
        with kafka.with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000"):
            yield kafka.get_bootstrap_server()
    else:
        from scoregate_processor.local.kafka import LocalKafka

        with LocalKafka() as kafka:
            yield kafka.brokers
