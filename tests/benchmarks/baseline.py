"""A minimal aiokafka consume-and-produce loop, with no parsing, checks or metrics.

python -m tests.benchmarks.baseline BROKERS FROM_TOPIC TO_TOPIC
"""

import asyncio
import sys
import time

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

_REPLY_BYTES = 1000


def create_producer(brokers):
    return AIOKafkaProducer(
        bootstrap_servers=brokers, acks="all", compression_type="zstd", max_batch_size=2**18
    )


async def forward_records(producer, topic, partition, records):
    batch, timestamp_ms = producer.create_batch(), int(time.time() * 1000)
    for record in records:
        value = record.value[:_REPLY_BYTES]
        while batch.append(key=record.key, value=value, timestamp=timestamp_ms) is None:
            await (await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
    await (await producer.send_batch(batch, topic, partition=partition))


async def forward_topic(brokers, source_topic, sink_topic):
    consumer = AIOKafkaConsumer(
        source_topic,
        bootstrap_servers=brokers,
        group_id=sink_topic,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_max_bytes=4 * 2**20,
        fetch_max_wait_ms=100,
    )
    async with consumer, create_producer(brokers) as producer:
        last_commit_time = time.monotonic()
        while True:
            records_by_partition = await consumer.getmany(timeout_ms=1000)
            await asyncio.gather(
                *(
                    forward_records(producer, sink_topic, topic_partition.partition, records)
                    for topic_partition, records in records_by_partition.items()
                )
            )
            if time.monotonic() - last_commit_time > 1:
                await consumer.commit()
                last_commit_time = time.monotonic()


if __name__ == "__main__":
    uvloop.run(forward_topic(*sys.argv[1:]))
