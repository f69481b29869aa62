"""Runs real `scoregate` processes on one topic prefix, and inspects Kafka with another client."""

import json
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from functools import partial

import confluent_kafka as kafka
import psutil
from prometheus_client.parser import text_string_to_metric_families

from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.local.ports import iterate_free_ports
from scoregate_processor.runtime.loop import run_coroutine

SCOREGATE = [sys.executable, "-m", "scoregate_processor"]


def wait_until(predicate, timeout_seconds=40, description=None):
    """Poll until `predicate` returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, (
            f"timed out after {timeout_seconds} s waiting for {description or predicate}"
        )
        time.sleep(0.05)
    return result


def send_get_request(url):
    """Return the status and the body. The status is 0 if the connection fails."""
    try:
        with urllib.request.urlopen(url, timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def _fetch_watermarks(consumer, topic_partition):
    with suppress(kafka.KafkaException):  # a new topic has no leaders at first
        return consumer.get_watermark_offsets(topic_partition, 30)


class Service:
    def __init__(self, command, log_path, env=None):
        self.metrics_port = next(iterate_free_ports())
        self.log_path = log_path
        with log_path.open("wb") as file:
            command = [*command, "--metrics-port", str(self.metrics_port)]
            self.process = subprocess.Popen(command, stdout=file, stderr=file, env=env)
        self.pid = self.process.pid

    @property
    def log(self):
        return self.log_path.read_text()

    def fetch_endpoint(self, path):
        return send_get_request(f"http://127.0.0.1:{self.metrics_port}{path}")

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log
            return self.fetch_endpoint("/readyz")[0] == 200

        wait_until(is_ready, description=f"readiness of {self.log_path}")
        return self

    def read_metric(self, name, /, **labels):
        """Return the sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.fetch_endpoint("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def list_workers(self):
        """Return the child processes of `--workers`."""
        return psutil.Process(self.pid).children()

    def stop_process(self, signal_number=signal.SIGTERM):
        """Returns the exit code."""
        self.process.send_signal(signal_number)
        return self.process.wait(30)


class Stack:
    def __init__(self, brokers, prefix, directory, partitions=3):
        self.cluster = Cluster(brokers, prefix, partitions=partitions)
        self.directory = directory
        self.services = []
        self._options = ["--brokers", brokers, "--topic-prefix", prefix]
        self._options += ["--partitions", str(partitions)]
        self._client_settings = {"bootstrap.servers": brokers, "log_level": 0}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for service in self.services:
            service.process.kill()
            service.process.wait()

    def create_topics(self):
        run_coroutine(ensure_topics(self.cluster, "responses", "decisions"))
        return self

    def build_command(self, *arguments):
        return [*SCOREGATE, *map(str, arguments), *self._options]

    def run_command(self, *arguments, stdin=b"", timeout=90):
        """Run a command that uses Kafka until it exits."""
        command = self.build_command(*arguments)
        return subprocess.run(command, input=stdin, capture_output=True, timeout=timeout)

    def start_service(self, *arguments, env=None):
        log_path = self.directory / f"{arguments[0]}-{len(self.services)}.log"
        self.services.append(Service(self.build_command(*arguments), log_path, env))
        return self.services[-1]

    def start_worker(self, policy, *arguments, env=None):
        return self.start_service(
            "process", "--policy", policy, *arguments, env=env
        ).wait_until_ready()

    def start_gateway(self, upstream, *arguments, env=None):
        port = next(iterate_free_ports())
        upstream_options = ["--upstream", upstream] if upstream else []
        service = self.start_service(
            "gateway", *upstream_options, "--port", port, *arguments, env=env
        )
        service.url = f"http://127.0.0.1:{port}"
        return service.wait_until_ready()

    def create_producer(self, **settings):
        return kafka.Producer(self._client_settings | {"message.max.bytes": 2**24} | settings)

    def produce_records(self, kind, values, **fields):
        """`fields` are those of confluent-kafka's `produce`, such as partition or headers."""
        producer, errors = (
            self.create_producer(**{"enable.idempotence": True}),
            [],
        )  # keeps the order
        for value in values:
            topic = self.cluster.get_topic(kind)
            producer.produce(topic, value, on_delivery=lambda e, _: errors.append(e), **fields)
        assert producer.flush(30) == 0
        assert not any(errors), errors

    def read_records(self, kind):
        """Return the topic's current records, as confluent-kafka messages."""
        return list(self.scan_topic(self.cluster.get_topic(kind)))

    def scan_topic(self, topic):
        settings = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = kafka.Consumer(self._client_settings | settings | {"enable.auto.commit": False})
        topic_partitions = self._list_topic_partitions(consumer, topic, kafka.OFFSET_BEGINNING)
        consumer.assign(topic_partitions)
        unfinished = {topic_partition.partition for topic_partition in topic_partitions}
        while unfinished:
            message = consumer.poll(30)
            assert message is not None, f"cannot read {topic}"
            if not message.error():
                yield message
            elif message.error().code() == kafka.KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
        consumer.close()

    def read_values(self, kind, min_count=0):
        """Return the topic's parsed values, once it holds `min_count` records."""
        wait_until(
            lambda: len(self.read_records(kind)) >= min_count, description=f"{min_count} {kind}"
        )
        return [json.loads(message.value()) for message in self.read_records(kind)]

    def fetch_offsets(self, group, kind="responses"):
        """Map each partition to the group's committed offset (0 if none) and the end offset."""
        settings = {"group.id": f"{self.cluster.topic_prefix}.{group}", "enable.auto.commit": False}
        consumer = kafka.Consumer(self._client_settings | settings)
        offsets = {
            topic_partition.partition: (
                max(0, topic_partition.offset),
                wait_until(partial(_fetch_watermarks, consumer, topic_partition))[1],
            )
            for topic_partition in consumer.committed(
                self._list_topic_partitions(consumer, self.cluster.get_topic(kind)), 30
            )
        }
        consumer.close()
        return offsets

    def fetch_lag(self, group="workers", kind="responses"):
        return sum(end - committed for committed, end in self.fetch_offsets(group, kind).values())

    def _list_topic_partitions(self, consumer, topic, *offset):
        partitions = consumer.list_topics(topic, 30).topics[topic].partitions
        return [kafka.TopicPartition(topic, partition, *offset) for partition in partitions]
