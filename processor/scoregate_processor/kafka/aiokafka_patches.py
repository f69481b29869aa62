"""All use of aiokafka's private API, as subclasses that only our own clients use.

aiokafka's classes and modules are never modified, so other clients in the process are unaffected.
aiokafka creates its network client and fetcher internally, so those instances get their subclass
by assignment to `__class__`.
"""

import asyncio
import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.consumer.fetcher import READ_UNCOMMITTED, Fetcher, FetchResult
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.memory_records import MemoryRecords

from scoregate_processor.kafka.batch_splitting import compress_batch, iterate_batches, split_batch
from scoregate_processor.kafka.fetch_session import FetchSession, SessionFetchRequest

CONNECT_TIMEOUT_SECONDS = 5
_METADATA_TIMEOUTS_SECONDS = (1, 1, 1, 2, 4)
_POLL_STEP_RECORDS = 8
_MAX_POLL_BYTES = 256 * 2**10  # The last step can exceed it.


class _PatchedOAuthAuthenticator(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        """A broker rejects a token with a challenge (RFC 7628), which aiokafka takes as success."""
        if payload:
            message = f"the token was refused: {payload.decode('latin-1')}"
            raise errors.AuthenticationFailedError(message)
        return await super().step(payload)


class PatchedConnection(AIOKafkaConnection):  # type: ignore[misc]
    def connected(self) -> bool:
        """On uvloop, writing to a reset socket raises `RuntimeError`, killing aiokafka's task."""
        return bool(super().connected()) and not self._writer.is_closing()

    def authenticator_oauth(self) -> Any:
        return _PatchedOAuthAuthenticator(sasl_oauth_token_provider=self._sasl_oauth_token_provider)


class PatchedNetworkClient(AIOKafkaClient):  # type: ignore[misc]
    """Keeps a dead or frozen broker from delaying requests to the other brokers."""

    security_settings: dict[str, Any]  # Used for each new connection.
    failed_node_ids: set[int]
    _connect_locks: defaultdict[tuple[int, int], asyncio.Lock]

    @classmethod
    def patch_instance(cls, client: Any, security_settings: dict[str, Any]) -> None:
        client.__class__ = cls
        client.security_settings = security_settings
        client.failed_node_ids = set()
        client._connect_locks = defaultdict(asyncio.Lock)

    async def ready(self, node_id: int, **options: Any) -> bool:
        if not (is_ready := await super().ready(node_id, **options)):
            self.failed_node_ids.add(node_id)
        return bool(is_ready)

    async def send(self, node_id: int, request: Any, **options: Any) -> Any:
        response = await super().send(node_id, request, **options)
        if type(request) is SessionFetchRequest:
            request.response = response
        return response

    async def _get_conn(self, node_id: int, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        """Use one lock for each connection; aiokafka uses one for all of them."""
        key = node_id, group
        if self._is_connected(key):
            return self._conns[key]
        try:
            async with self._connect_locks[key], asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                if not self._is_connected(key):
                    self._conns[key] = await self._open_connection(node_id)
                return self._conns[key]
        except OSError, errors.KafkaError:
            self.force_metadata_update()
            return None

    def _is_connected(self, key: tuple[int, int]) -> bool:
        return key in self._conns and self._conns[key].connected()

    async def _open_connection(self, node_id: int) -> PatchedConnection:
        if (broker := self.cluster.broker_metadata(node_id)) is None:
            raise errors.StaleMetadata(node_id)
        connection = PatchedConnection(
            broker.host,
            broker.port,
            client_id=self._client_id,
            request_timeout_ms=self._request_timeout_ms,
            max_idle_ms=self._connections_max_idle_ms,
            on_close=self._on_connection_closed,
            **self.security_settings,
        )
        await connection.connect()
        return connection

    async def _metadata_update(self, metadata: Any, topics: Any) -> bool:
        """Close connections to removed brokers, whose requests would otherwise have to time out."""
        if is_updated := await self._request_metadata(metadata, topics):
            for (node_id, _), connection in list(self._conns.items()):
                if node_id != "bootstrap" and metadata.broker_metadata(node_id) is None:
                    connection.close()
        return bool(is_updated)

    async def _request_metadata(self, metadata: Any, topics: Any) -> Any:
        """Each attempt starts with a random broker, so short timeouts get past a frozen one."""
        for timeout_seconds in _METADATA_TIMEOUTS_SECONDS:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_seconds):
                    return await super()._metadata_update(metadata, topics)
        return await super()._metadata_update(metadata, topics)


class _IncrementalRecords:
    """Replaces aiokafka's `MemoryRecords`, which decompresses each batch at once."""

    def __init__(self, data: bytes, start_offset: int) -> None:
        self._batches = self._read_batches(data, start_offset)
        self._batch: Any = None

    def has_next(self) -> bool:
        self._batch = next(self._batches, None)
        return self._batch is not None

    def next_batch(self) -> Any:
        return self._batch

    @staticmethod
    def _read_batches(data: bytes, start_offset: int) -> Iterator[Any]:
        for encoded_batch in iterate_batches(data):
            batch = MemoryRecords(encoded_batch).next_batch()
            if not batch.validate_crc():
                raise errors.CorruptRecordException("invalid CRC")
            if (parts := split_batch(encoded_batch, start_offset)) is None:
                yield batch
            else:
                yield from (MemoryRecords(part).next_batch() for part in parts)


class _PatchedFetcher(Fetcher):  # type: ignore[misc]
    last_fetch_time = float("-inf")
    sessions: defaultdict[int, FetchSession]  # By node id.
    _session_assignment: Any = None

    async def fetched_records(
        self, partitions: Any, timeout: float = 0, max_records: int | None = None
    ) -> Any:
        """aiokafka counts only records, and a small fetch can decompress to many 8 MiB values.

        So take a few at a time, and continue only in the same partition while they are small.
        """
        fetch_records = super().fetched_records
        step_count = max_records and min(max_records, _POLL_STEP_RECORDS)
        polled = await fetch_records(partitions, timeout, step_count)
        if not max_records or len(polled) != 1:
            return polled
        [(topic_partition, records)] = polled.items()
        new_records, size_bytes = records, 0
        # With records buffered, a call neither waits nor raises an error that a caller retries.
        while type(self._records.get(topic_partition)) is FetchResult:
            size_bytes += sum([record.serialized_value_size for record in new_records])
            step_count = min(max_records - len(records), _POLL_STEP_RECORDS)
            if not step_count or size_bytes > _MAX_POLL_BYTES:
                break
            step = await fetch_records([topic_partition], 0, step_count)
            records += (new_records := step.get(topic_partition, []))
        return polled

    async def _proc_fetch_request(self, assignment: Any, node_id: int, request: Any) -> Any:
        if assignment is not self._session_assignment:  # It has no high watermarks yet.
            self._session_assignment = assignment
            for session in self.sessions.values():
                session.reset()
        request = SessionFetchRequest(request, self.sessions[node_id])
        try:
            has_new_data = await super()._proc_fetch_request(assignment, node_id, request)
        finally:
            self.sessions[node_id].record_response(request.response)
        if request.response is not None:
            self._process_response(request)
        if has_new_data:  # aiokafka would first plan a fetch that these records make obsolete.
            for waiter in self._fetch_waiters:
                self._notify(waiter)
            await asyncio.sleep(0)  # The reader replies before the next fetch is planned.
        return has_new_data

    def _process_response(self, request: SessionFetchRequest) -> None:
        """A response omits only partitions that have no error and no records."""
        healthy_count = sum(len(partitions) for _, partitions in request.topics)
        for topic, partitions in request.response.topics:
            for partition, error_code, *_, data in partitions:
                healthy_count -= bool(error_code)
                if data:
                    self._replace_records(TopicPartition(topic, partition), request, data)
        if healthy_count and not getattr(request.response, "error_code", 0):
            self.last_fetch_time = time.monotonic()

    def _replace_records(self, topic_partition: Any, request: Any, data: bytes) -> None:
        if type(result := self._records.get(topic_partition)) is not FetchResult:
            return
        records = result._partition_records
        # aiokafka discards a response if the position moved, so `result` can be from another one.
        fetched_partition = topic_partition.partition, records.next_fetch_offset
        entry = (*fetched_partition, self._max_partition_fetch_bytes)
        if entry in dict(request.topics)[topic_partition.topic]:
            records._records = _IncrementalRecords(data, records.next_fetch_offset)
            records._check_crcs = False

    async def close(self) -> None:
        """aiokafka's method raises `CancelledError` if a fetch is waiting to retry."""
        fetch_tasks: set[asyncio.Task[bool]] = self._pending_tasks
        self._pending_tasks: set[asyncio.Task[bool]] = set()
        for task in fetch_tasks:
            task.cancel()
        await super().close()
        await asyncio.gather(*fetch_tasks, return_exceptions=True)


class PatchedConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    @property
    def client(self) -> Any:
        return self._client

    @property
    def background_tasks(self) -> list[asyncio.Task[None]]:
        return [self._client._sync_task, self._fetcher._fetch_task]

    @property
    def last_fetch_time(self) -> float:
        """The `time.monotonic()` of the last successful fetch. Fetches of no records count."""
        return float(self._fetcher.last_fetch_time)

    @property
    def is_coordinator_running(self) -> bool:
        return not self._coordinator._coordination_task.done()

    async def start(self) -> None:
        await super().start()
        self._fetcher.__class__ = _PatchedFetcher
        self._fetcher.sessions = defaultdict(FetchSession)

    async def fetch_commits(self, partitions: list[Any]) -> Any:
        """Return each partition's `OffsetAndMetadata`; `committed` omits the metadata."""
        return await self._coordinator.fetch_committed_offsets(partitions)

    async def fetch_high_watermarks(self, partitions: list[Any]) -> Any:
        """Under read_committed, `end_offsets` stops at the first open transaction."""
        fetcher = copy.copy(self._fetcher)
        fetcher._isolation_level = READ_UNCOMMITTED
        return await fetcher.end_offsets(partitions, self._request_timeout_ms)


class _ZstdBatchBuilder(BatchBuilder):  # type: ignore[misc]
    """aiokafka has no setting for the compression level."""

    _buffer: bytes | None

    def _build(self) -> bytes:
        if self._buffer is None:
            self._buffer = compress_batch(super()._build())
        return self._buffer


class PatchedProducer(AIOKafkaProducer):  # type: ignore[misc]
    def create_batch(self) -> Any:
        if self._compression_type != "zstd":
            return super().create_batch()
        return _ZstdBatchBuilder(self._message_accumulator._batch_size, compression_type=0)

    @property
    def background_tasks(self) -> list[asyncio.Task[None]]:
        return [self.client._sync_task, self._sender.sender_task]

    async def try_send_batch(self, batch: Any, topic: str, partition: int) -> bool:
        """Send one request now, and return whether all in-sync replicas have `batch`.

        `send_batch` takes three tasks and several loop iterations, but it also merges the batches
        of several partitions, and retries and reports errors. Call it if this method returns False.
        Raises `RequestTimedOutError`, because `send_batch` would wait for a second timeout.
        """
        node_id = self.client.cluster.leader_for_partition(TopicPartition(topic, partition))
        if not self.client._is_connected((node_id, ConnectionGroup.DEFAULT)):
            return False
        batches = [(topic, [(partition, batch._build())])]
        request = ProduceRequest(None, self._sender._acks, self._request_timeout_ms, batches)
        try:
            response = await self.client.send(node_id, request)
        except errors.RequestTimedOutError:
            raise
        except errors.KafkaError:
            return False
        [(_, [(_, error_code, *_)])] = response.topics
        return not error_code


class PatchedAdminClient(AIOKafkaAdminClient):  # type: ignore[misc]
    @property
    def client(self) -> Any:
        return self._client

    @property
    def background_tasks(self) -> list[asyncio.Task[None]]:
        return [self._client._sync_task]

    async def stop(self) -> None:
        await self.close()
