"""Runs a `GroupConsumer` with a handler that tests control."""

import asyncio
from contextlib import asynccontextmanager

from scoregate_processor.runtime.task_group import cancel_tasks, open_task_group


class RecordingHandler:
    """Records finish at once with `auto_finish`, and otherwise when the test finishes them."""

    def __init__(self, auto_finish=False):
        self.auto_finish = auto_finish
        self.records = []
        self.callbacks = {}  # Of unfinished records, by partition and offset.
        self.abandon_count = 0

    @property
    def offsets(self):
        return [record.offset for record in self.records]

    def handle_records(self, batch):
        for record, on_done in batch:
            self.handle_record(record, on_done)

    def handle_record(self, record, on_done):
        self.records.append(record)
        self.callbacks[record.partition, record.offset] = on_done
        if self.auto_finish:
            self.finish_record(record.offset, record.partition)

    def abandon_records(self):
        self.abandon_count += 1

    def finish_record(self, offset, partition=0):
        self.callbacks.pop((partition, offset))()

    def finish_all_records(self):
        self.auto_finish = True
        for partition, offset in list(self.callbacks):
            self.finish_record(offset, partition)


class RunningConsumer:
    def __init__(self, consumer, handler, poison_handler):
        self._stop_event = asyncio.Event()
        self.task = asyncio.create_task(self._consume_records(consumer, handler, poison_handler))

    def request_stop(self):
        """Return the task, which ends after a graceful shutdown."""
        self._stop_event.set()
        return self.task

    async def _consume_records(self, consumer, handler, poison_handler):
        async with open_task_group() as task_group:
            await consumer.consume_records(handler, self._stop_event, task_group, poison_handler)


@asynccontextmanager
async def run_consumer(consumer, handler, poison_handler=None):
    """Leaving the block cancels the consumer, which to Kafka is the same as killing it."""
    running = RunningConsumer(consumer, handler, poison_handler)
    try:
        yield running
    finally:
        await cancel_tasks([running.task])
