"""Reads a history back from Kafka and the audit database, with none of the product's code."""

import re
import struct
from sys import intern
from zlib import crc32

import orjson
from sqlalchemy import create_engine

from tests.faults.checker import DeadLetterRecord, DecisionRecord, EventRecord, OffsetCommit
from tests.faults.load import compute_digest, find_serial

_EVENT_ID = re.compile(rb'"event_id": ?"(\w+)"')


def read_events(stack):
    events = {}
    for message in stack.scan_topic(stack.cluster.get_topic("responses")):
        value = message.value()
        event_id = (match := _EVENT_ID.search(value)) and match[1].decode()
        events[message.partition(), message.offset()] = EventRecord(
            compute_digest(value), event_id, find_serial(value)
        )
    return events


def read_decisions(stack):
    for message in stack.scan_topic(stack.cluster.get_topic("decisions")):
        body = orjson.loads(message.value())
        source = body["source"]["partition"], body["source"]["offset"]
        ids = body["decision_id"], body["event_id"]
        verdict = intern(body["outcome"]), intern(body["reason_code"])
        yield DecisionRecord(source, message.timestamp()[1], *ids, *verdict, crc32(message.value()))


def read_dead_letters(stack):
    for message in stack.read_records("dead-letters"):
        headers = dict(message.headers())
        _, partition, offset = headers["source"].split(b":")
        digest = (
            headers["sha256"].decode()[:32]
            if "sha256" in headers
            else compute_digest(message.value())
        )
        yield DeadLetterRecord((int(partition), int(offset)), message.timestamp()[1], digest)


def read_commits(stack):
    """Every commit that the workers made, from Kafka's own log of them."""
    names = f"{stack.cluster.topic_prefix}.workers", stack.cluster.get_topic("responses")
    key_prefix = b"".join(struct.pack(">h", len(name)) + name.encode() for name in names)
    for message in stack.scan_topic("__consumer_offsets"):
        key, value = message.key(), message.value()  # each starts with a two-byte version
        if value and key[2:-4] == key_prefix:
            partition, offset = int.from_bytes(key[-4:]), int.from_bytes(value[2:10], signed=True)
            yield OffsetCommit(partition, offset, message.timestamp()[1])


def read_receipts(stack):
    """A receipt that Kafka did not acknowledge is in the gateway's log."""
    lines = (line for service in stack.services for line in service.log.splitlines())
    logged = [orjson.loads(line)["receipt"] for line in lines if '"receipt": ' in line]
    return {receipt["event_id"] for receipt in stack.read_values("receipts") + logged}


def read_audit_rows(url):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect() as connection:
        rows = connection.exec_driver_sql("SELECT decision_id, body FROM audit_decisions")
        checksums = [(decision_id, crc32(body.encode())) for decision_id, body in rows]
    engine.dispose()
    return checksums
