"""`--workers N`: runs N worker processes in one consumer group, and replaces any that dies."""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from scoregate_processor.runtime.http import bind_socket, serve_application
from scoregate_processor.runtime.loop import run_service, run_until_stopped
from scoregate_processor.runtime.task_group import open_task_group
from scoregate_processor.worker.child_monitoring import build_monitoring_app
from scoregate_processor.worker.policy_watcher import PolicyWatcher
from scoregate_processor.worker.service import WorkerConfig, WorkerService, prepare_cluster
from scoregate_schemas.errors import ScoregateError
from scoregate_scorer.isolation import ChildProcess
from scoregate_scorer.policy_source import PolicyFile, PolicySource

# A first child that reports an error this early is misconfigured. A replacement that does so may
# only have met an outage, which is no reason to stop the other children.
_STARTUP_SECONDS = 15
_REPORTED_ERROR_EXIT_CODE = os.EX_CONFIG
_RESTART_DELAY_SECONDS = 0.5
_RESTART_DELAY_AFTER_ERROR_SECONDS = 2
_EXIT_POLL_SECONDS = 0.1
log = logging.getLogger(__name__)


class WorkerSupervisor:
    """If the supervisor dies, its children get SIGTERM, so they drain and stop."""

    def __init__(
        self,
        config: WorkerConfig,
        policy_watcher: PolicyWatcher,
        worker_count: int,
        configure_logging: Callable[[], None],
    ) -> None:
        self._config = config
        self._policy_watcher = policy_watcher
        self._configure_logging = configure_logging
        self._child_sockets = [bind_socket("127.0.0.1", 0) for _ in range(worker_count)]
        self._children: dict[int, ChildProcess] = {}

    async def run_until_stopped(
        self, stop_event: asyncio.Event, metrics_socket: socket.socket | None = None
    ) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, self._signal_children, signal.SIGHUP)
        await run_until_stopped(stop_event, prepare_cluster(self._config))
        if stop_event.is_set():
            return
        app = build_monitoring_app(self._child_sockets)
        async with serve_application(app, metrics_socket) if metrics_socket else nullcontext():
            supervising = map(self._supervise_worker, range(len(self._child_sockets)))
            try:
                async with open_task_group(self._track_policy(), *supervising):
                    await stop_event.wait()
            finally:
                self._signal_children(signal.SIGTERM)
                await asyncio.gather(*map(_wait_for_exit, self._children.values()))

    async def _track_policy(self) -> None:
        """A replacement starts with the last valid policies, whatever the files then hold."""
        async for _ in self._policy_watcher.watch_changes():
            pass

    async def _supervise_worker(self, index: int) -> None:
        startup_deadline = time.monotonic() + _STARTUP_SECONDS
        while True:
            exit_code = await _wait_for_exit(self._start_child(index))
            if exit_code == _REPORTED_ERROR_EXIT_CODE and time.monotonic() < startup_deadline:
                raise ScoregateError(f"worker {index} could not start; its log has the cause")
            startup_deadline = 0
            fields = {"worker": index, "exit_code": exit_code}
            log.error("a worker died; replacing it", extra=fields)
            await asyncio.sleep(
                _RESTART_DELAY_AFTER_ERROR_SECONDS if exit_code > 0 else _RESTART_DELAY_SECONDS
            )

    def _start_child(self, index: int) -> ChildProcess:
        watcher, metrics_fd = self._policy_watcher, self._child_sockets[index].fileno()
        # The child inherits the mask. SIGHUP would kill it before it has a handler.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        try:
            self._children[index] = ChildProcess(
                _run_worker,
                replace(self._config, replaced_group_id=None),  # the supervisor has done that
                watcher.source,
                {name: policy.file for name, policy in watcher.policies.items()},
                metrics_fd,
                self._configure_logging,
                pass_fds=[metrics_fd],
                orphan_signal=signal.SIGTERM,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        return self._children[index]

    def _signal_children(self, signal_number: int) -> None:
        for child in self._children.values():
            child.send_signal(signal_number)


async def _wait_for_exit(child: ChildProcess) -> int:
    while child.exit_code is None:
        await asyncio.sleep(_EXIT_POLL_SECONDS)
    return child.close()


def _run_worker(
    config: WorkerConfig,
    source: PolicySource,
    policy_files: dict[str, PolicyFile],
    metrics_fd: int,
    configure_logging: Callable[[], None],
) -> None:
    """The entry point of a child."""
    configure_logging()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    metrics_socket = socket.socket(fileno=metrics_fd)
    try:
        policy_watcher = PolicyWatcher(source)
        policy_watcher.restore_files(policy_files)
        service = WorkerService(config, policy_watcher)
        run_service(
            lambda stop_event: service.run_until_stopped(stop_event, metrics_socket),
            exit_on_second_signal=False,
        )
    except ScoregateError as error:
        log.error("the worker failed", extra={"cause": str(error)})
        sys.exit(_REPORTED_ERROR_EXIT_CODE)
