"""Runs tasks on a Dask cluster, and converts each of its failures to a `ScoregateError`."""

import asyncio
import logging
import operator
import pickle
import secrets
import time
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pkgutil import resolve_name
from typing import Any, NoReturn

from scoregate_processor.replay.cluster import entry_point
from scoregate_processor.replay.cluster.engine import describe_engine
from scoregate_processor.replay.cluster.tasks import Task
from scoregate_processor.runtime.loop import wait_with_timeout
from scoregate_processor.runtime.task_group import cancel_tasks
from scoregate_schemas.errors import InputError, ScoregateError

try:
    import dask.config
    import distributed
    from dask.task_spec import Task as DaskTask
    from dask.utils import parse_timedelta
    from distributed.client import FutureCancelledError
    from distributed.versions import VersionMismatchWarning
except ImportError:
    raise InputError("--scheduler needs the cluster extra: pip install '.[cluster]'") from None

_ENTRY_POINT = f"{entry_point.__name__}:{entry_point.run_task.__name__}"
_TIMEOUT_SETTING = "distributed.comm.timeouts.connect"
_POLL_SECONDS = 1
_NOTICE_DELAY_SECONDS = 2
_CLOSE_TIMEOUT_SECONDS = 2
_HANDSHAKE_SECONDS = 2
_MAX_HELD_RESULTS = 3  # the others wait on the workers, however many of them there are


@asynccontextmanager
async def open_connection(
    address: str, notify: Callable[[str], None]
) -> AsyncIterator[ClusterConnection]:
    """Wait for the scheduler and for its first worker, each up to Dask's connection timeout."""
    # Dask logs a traceback for each failure that is reported here in one line.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore", VersionMismatchWarning)
    timeout_seconds = float(parse_timedelta(dask.config.get(_TIMEOUT_SETTING)))
    notice = asyncio.get_running_loop().call_later(
        _NOTICE_DELAY_SECONDS,
        notify,
        f"Waiting up to {timeout_seconds:g} s for the scheduler at {address} and a worker.",
    )
    client = await _connect_client(address, timeout_seconds)
    connection = ClusterConnection(client, address, timeout_seconds)
    try:
        await connection.wait_for_workers()
        notice.cancel()
        yield connection
    finally:
        await connection.close()


async def _connect_client(address: str, timeout_seconds: float) -> Any:
    """Dask's own timeout, whose error names the cause, does not cover its handshake."""
    client = None
    try:
        async with asyncio.timeout(timeout_seconds + _HANDSHAKE_SECONDS) as timeout:
            client = distributed.Client(
                address, asynchronous=True, set_as_default=False, name="scoregate"
            )
            return await client
    except Exception as error:  # Dask has no base class for bad addresses, TLS files and peers
        if client and timeout.expired():
            await wait_with_timeout(_CLOSE_TIMEOUT_SECONDS, client.close())
        cause = error.__cause__ or error
        message = str(cause).rpartition(">: ")[2] or type(cause).__name__  # without a repr
        if timeout.expired() or "Worker.identity" in message:
            message = "no scheduler responds there; give its own port, which is 8786 by default"
        elif "ssl_context" in message:
            message = "TLS needs the DASK_DISTRIBUTED__COMM__TLS__* variables of a client"
        raise ScoregateError(
            f"cannot connect to the Dask scheduler at {address}: {message}"
        ) from None


class ClusterConnection:
    def __init__(self, client: Any, address: str, timeout_seconds: float) -> None:
        self.thread_counts: dict[str, int] = {}  # by worker address; never empty after the start
        self._client = client
        self._name = f"the Dask scheduler at {address}"
        self._timeout_seconds = timeout_seconds
        self._engine = describe_engine()
        self._result_semaphore = asyncio.Semaphore(_MAX_HELD_RESULTS)
        self._has_workers = asyncio.Event()
        self._monitor_task = asyncio.create_task(self._monitor_workers())

    @property
    def thread_count(self) -> int:
        return sum(self.thread_counts.values())

    async def wait_for_workers(self) -> None:
        await self._await_monitored(self._has_workers.wait())

    @asynccontextmanager
    async def run_task[T](self, task: Task[T], worker: str | None = None) -> AsyncIterator[T]:
        """Yield the task's result. Dask runs the task again if its worker dies.

        Only a few of these blocks run at once, so one must not wait for another task.
        """
        # The scheduler sees only a name and bytes, so it needs no Scoregate and can log no policy.
        function = DaskTask(None, resolve_name, _ENTRY_POINT)
        self._check_connection()
        future = self._client.submit(
            operator.call,
            *(function, self._engine, pickle.dumps(task)),
            key=f"scoregate-{task.name}-{secrets.token_hex(16)}",
            workers=worker,
            allow_other_workers=worker is not None,
        )
        try:
            await self._await_monitored(future.exception(), worker)  # fetches no result
            async with self._result_semaphore:
                reply: entry_point.Reply = await self._await_monitored(future, worker)
                future.release()
                address, error, pickled_result = reply
                if error is not None:
                    raise ScoregateError(f"the Dask worker {address}: {error}")
                yield pickle.loads(pickled_result)
        finally:
            future.release()

    async def close(self) -> None:
        await cancel_tasks([self._monitor_task])
        if not self._monitor_task.cancelled():
            self._monitor_task.exception()  # or asyncio logs it if no task was waiting
        await wait_with_timeout(_CLOSE_TIMEOUT_SECONDS, self._client.close())

    async def _await_monitored(self, awaitable: Any, worker: str | None = None) -> Any:
        """Dask would wait indefinitely for a worker, so the monitor's error ends the wait."""
        task = asyncio.ensure_future(awaitable)
        try:
            await asyncio.wait([task, self._monitor_task], return_when=asyncio.FIRST_COMPLETED)
            return (task if task.done() else self._monitor_task).result()
        except ImportError as error:
            raise ScoregateError(
                f"{f'the Dask worker {worker}' if worker else 'a Dask worker'} lacks this version "
                f"of Scoregate ({error}); install it there with pip install '.[cluster]'"
            ) from None
        except distributed.KilledWorker as error:
            raise ScoregateError(
                f"{error.allowed_failures + 1} Dask workers died while they ran one task; "
                f"see the log and the memory limit of {error.last_worker.address}"
            ) from None
        except FutureCancelledError, OSError:
            self._raise_connection_error()
        except ScoregateError:
            raise
        except Exception as error:  # a task returns its own errors, so this one is Dask's
            raise ScoregateError(
                f"{self._name} could not run a task ({type(error).__name__}: {error}); "
                "its versions of Dask and Python must be those of the client"
            ) from None
        finally:
            task.cancel()

    async def _monitor_workers(self) -> NoReturn:
        last_seen_time = time.monotonic()
        while True:
            self._check_connection()
            async with asyncio.timeout(self._timeout_seconds):
                thread_counts = await self._client.nthreads()
            if thread_counts:
                self.thread_counts, last_seen_time = thread_counts, time.monotonic()
                self._has_workers.set()
            elif time.monotonic() - last_seen_time > self._timeout_seconds:
                raise ScoregateError(
                    f"{self._name} has had no workers for {self._timeout_seconds:g} s; "
                    f"start some with `dask worker {self._client.scheduler.address}`"
                )
            await asyncio.sleep(_POLL_SECONDS)

    def _check_connection(self) -> None:
        if self._client.status != "running":
            self._raise_connection_error()

    def _raise_connection_error(self) -> NoReturn:
        raise ScoregateError(f"lost the connection to {self._name}") from None
