"""A real Dask scheduler and its workers, each in a process of its own on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
from distributed import Client

from scoregate_processor.local.ports import iterate_free_ports
from tests.support.stack import wait_until

REMOVE_SCOREGATE = "sys.modules['scoregate_processor'] = sys.modules['scoregate_scorer'] = None"
_LOOPBACK_OPTIONS = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class DaskCluster:
    """The scheduler cannot import Scoregate. `variables` are added to each process's own."""

    def __init__(self, directory, variables=None, scheme="tcp", security=None):
        self.port = next(iterate_free_ports())
        self.address = f"{scheme}://127.0.0.1:{self.port}"
        self.directory = directory
        self.workers = {}
        self._scheme, self._security = scheme, security
        self._variables = {"DASK_TEMPORARY_DIRECTORY": str(directory)} | (variables or {})

    def __enter__(self):
        options = "--port", self.port, "--protocol", self._scheme
        self.scheduler = self._start_process("scheduler", "scheduler", REMOVE_SCOREGATE, options)
        self._client = None
        return self

    def __exit__(self, *_):
        if self._client:
            self._client.close(timeout=1)
        for process in (*self.workers.values(), self.scheduler):
            kill_process_tree(process)

    @property
    def client(self):
        self._client = self._client or Client(
            self.address, set_as_default=False, security=self._security
        )
        return self._client

    def start_worker(self, name, *options, setup_code="", variables=None):
        """`setup_code` runs first. With `--nanny` among `options`, it runs only in the nanny."""
        options = self.address, "--name", name, "--nthreads", 1, "--no-nanny", *options
        self.workers[name] = self._start_process("worker", name, setup_code, options, variables)

    def wait_for_workers(self):
        """Wait until the scheduler has exactly the workers that were started and not killed."""
        wait_until(lambda: self.list_addresses().keys() == self.workers.keys())

    def kill_worker(self, name):
        kill_process_tree(self.workers.pop(name))

    def list_addresses(self):
        workers = self.client.scheduler_info()["workers"]
        return {worker["name"]: address for address, worker in workers.items()}

    def run_code(self, name, code):
        """Run `code` inside a worker."""
        self.client.run(exec, code, {}, workers=[self.list_addresses()[name]])

    @contextmanager
    def patch_worker(self, name, patch_code):
        """Apply `patch_code`, which is a call of `unittest.mock.patch`, inside a worker."""
        self.run_code(name, f"from unittest.mock import patch; {patch_code}.start()")
        try:
            yield
        finally:
            self.run_code(name, "from unittest.mock import patch; patch.stopall()")

    def read_logs(self):
        return "".join(path.read_text() for path in self.directory.glob("*.log"))

    def _start_process(self, command, name, setup_code, options, variables=None):
        code = f"import sys\n{setup_code}\nfrom distributed.cli.dask_{command} import main\nmain()"
        with (self.directory / f"{name}.log").open("ab") as log:
            return psutil.Popen(
                [sys.executable, "-c", code, *_LOOPBACK_OPTIONS, *map(str, options)],
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | self._variables | (variables or {}),
            )


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()
