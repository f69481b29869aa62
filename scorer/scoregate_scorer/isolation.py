"""Runs code in child processes that cannot outlive their parent.

`multiprocessing` and `ProcessPoolExecutor` are unsuitable. They import the host's `__main__` again,
their helper processes survive a parent that is killed, and they cannot stop a single call.

Functions and arguments are pickled, so a function must be importable by its module's name.
"""

import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_STDIN_FD, _STDOUT_FD, _STDERR_FD = 0, 1, 2
_STARTUP_TIMEOUT_SECONDS = 120
# The child finds modules, such as those of `python` assertions, where its parent does.
_BOOTSTRAP_CODE = (
    f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import _run_child; "
    "_run_child(int(sys.argv[1]), int(sys.argv[2]))"
)


class ChildExitedError(Exception):
    """A child process exited during a call. A negative `exit_code` is a signal's number."""

    def __init__(self, exit_code: int) -> None:
        super().__init__(f"the child process exited with code {exit_code}")
        self.exit_code = exit_code


class ChildProcess:
    """A new interpreter that runs `function(*arguments)` and then exits.

    The child receives `orphan_signal` when its parent dies, however it dies. It has a session of
    its own, so Ctrl-C reaches only the parent. The descriptors in `pass_fds` keep their numbers.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *arguments: object,
        pass_fds: Sequence[int] = (),
        orphan_signal: int = signal.SIGKILL,
    ) -> None:
        # These are slow to import, and most policies never start a process.
        import subprocess
        from multiprocessing.connection import Pipe

        receiver, sender = Pipe(duplex=False)
        options = [str(receiver.fileno()), str(orphan_signal), *map(str, sys.path)]
        with sender:
            with receiver:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _BOOTSTRAP_CODE, *options],
                    stdin=subprocess.PIPE,  # never written to: its closing is the parent's death
                    pass_fds=[receiver.fileno(), *pass_fds],
                    start_new_session=True,
                )
            with suppress(BrokenPipeError):  # `exit_code` reports a child that failed to start
                sender.send((function, arguments))

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        """None while the child runs. A negative code is the number of the signal that ended it."""
        return self._process.poll()

    def send_signal(self, signal_number: int) -> None:
        """Does nothing if the child has exited."""
        self._process.send_signal(signal_number)

    def close(self) -> int:
        """Kill the child and its process group if it still runs, and return its exit code."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses for a zombie
                os.killpg(self.pid, signal.SIGKILL)
        with self._process:
            return self._process.wait()


class ProcessPool[Result]:
    """Calls a handler in up to `max_processes` children, which start on demand and are reused.

    Each child runs `create_handler(*arguments)` once. What a child prints goes to standard error.
    The pool is thread-safe. From an event loop, use `asyncio.to_thread(pool.call, ...)`.
    """

    def __init__(
        self,
        create_handler: Callable[..., Callable[..., Result]],
        *arguments: object,
        max_processes: int,
    ) -> None:
        self._handler_spec = (create_handler, arguments)
        self._max_processes = max_processes
        self._reset_state()

    def call(self, *arguments: object, timeout_seconds: float | None = None) -> Result:
        """Block until a child returns `handler(*arguments)`.

        Raises `ChildExitedError` if the child dies, which an exception in the handler also causes,
        and `TimeoutError` after killing a child that exceeds `timeout_seconds`. The timeout does
        not include the wait for a free child or for its startup.
        """
        if self._owner_pid != os.getpid():  # after a fork, the children belong to the parent
            self._reset_state()
        with self._semaphore:
            worker = self._acquire_worker()
            try:
                result: Result = worker.call(arguments, timeout_seconds)
            except BaseException:
                self._workers.discard(worker)
                worker.close()
                raise
            self._idle_workers.append(worker)
            return result

    def close(self) -> None:
        """Kill every child. A call in progress raises `ChildExitedError`."""
        _close_workers(self._workers, self._owner_pid)

    def _reset_state(self) -> None:
        self._owner_pid = os.getpid()
        self._semaphore = threading.Semaphore(self._max_processes)
        self._workers: set[_PoolWorker] = set()
        self._idle_workers: list[_PoolWorker] = []
        weakref.finalize(self, _close_workers, self._workers, self._owner_pid)

    def _acquire_worker(self) -> _PoolWorker:
        with suppress(IndexError):
            while (worker := self._idle_workers.pop()).child.exit_code is not None:
                self._workers.discard(worker)  # it died while idle, which is no fault of this call
                worker.close()
            return worker
        worker = _PoolWorker(*self._handler_spec)
        self._workers.add(worker)
        return worker


def limit_memory_growth(max_growth_mib: int) -> None:
    """In a child, make allocations fail once it has grown by `max_growth_mib`. Linux only.

    Otherwise a container's out-of-memory killer could end the parent together with the child.
    """
    if sys.platform == "linux":
        import resource

        with open("/proc/self/statm") as statistics:
            *_, data_pages, _ = statistics.read().split()
        limit_bytes = int(data_pages) * resource.getpagesize() + max_growth_mib * 2**20
        with suppress(ValueError):  # the inherited limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, limit_bytes))


class _PoolWorker:
    """The parent's side of one child of a pool."""

    def __init__(self, create_handler: Callable[..., object], arguments: Sequence[object]) -> None:
        from multiprocessing.connection import Pipe

        self._connection, child_connection = Pipe()
        self._is_started = False
        with child_connection:
            fd = child_connection.fileno()
            self.child = ChildProcess(_serve_calls, fd, create_handler, arguments, pass_fds=[fd])

    def call(self, arguments: Sequence[object], timeout_seconds: float | None) -> Any:
        try:
            if not self._is_started:
                self._is_started = self._receive_result(_STARTUP_TIMEOUT_SECONDS)
            self._connection.send(arguments)
            return self._receive_result(timeout_seconds)
        except TimeoutError:
            raise
        except EOFError, OSError:
            raise ChildExitedError(self.child.close()) from None

    def close(self) -> None:
        self.child.close()
        self._connection.close()

    def _receive_result(self, timeout_seconds: float | None) -> Any:
        if timeout_seconds is not None and not self._connection.poll(timeout_seconds):
            raise TimeoutError(f"no result from the child process within {timeout_seconds} s")
        return self._connection.recv()


def _close_workers(workers: set[_PoolWorker], owner_pid: int) -> None:
    if os.getpid() == owner_pid:
        for worker in workers.copy():
            worker.child.close()


def _run_child(task_fd: int, orphan_signal: int) -> None:
    """The entry point of every child."""
    _watch_parent(orphan_signal)
    with _open_connection(task_fd) as connection:
        function, arguments = connection.recv()
    function(*arguments)


def _watch_parent(orphan_signal: int) -> None:
    """Arrange for `orphan_signal` to reach the process group when standard input is closed."""
    import fcntl
    import select

    if sys.platform == "linux":
        # The kernel sends the signal, so it also ends C code that never releases the GIL.
        fcntl.fcntl(_STDIN_FD, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(_STDIN_FD, fcntl.F_SETSIG, orphan_signal)
        fcntl.fcntl(_STDIN_FD, fcntl.F_SETFL, os.O_ASYNC)
        if not select.select([_STDIN_FD], [], [], 0)[0]:  # otherwise it is closed already
            return

    def signal_on_close() -> None:
        os.read(_STDIN_FD, 1)
        os.killpg(0, orphan_signal)

    threading.Thread(target=signal_on_close, daemon=True).start()


def _serve_calls(
    fd: int, create_handler: Callable[..., Callable[..., object]], arguments: Sequence[object]
) -> NoReturn:
    os.dup2(_STDERR_FD, _STDOUT_FD)  # the parent's standard output may be machine-readable
    sys.stdout = sys.stderr
    connection = _open_connection(fd)
    handler = create_handler(*arguments)
    result: object = True  # the first message says that startup is complete
    while True:
        try:
            connection.send(result)
            call_arguments = connection.recv()
        except EOFError, OSError:
            os._exit(0)
        result = handler(*call_arguments)
        del call_arguments


def _open_connection(fd: int) -> Connection:
    from multiprocessing.connection import Connection

    os.set_inheritable(fd, False)
    return Connection(fd)
