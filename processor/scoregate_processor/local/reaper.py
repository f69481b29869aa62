"""Kills a process group and removes its temporary directory when the owning process exits.

A killed owner cannot clean up, so this file runs as a separate process. It waits for EOF on a pipe
whose write end only the owner holds, which requires no Linux-specific API.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def open_process_group() -> Iterator[tuple[int, Path]]:
    """Yield a process group id and a temporary directory. Both are destroyed on exit."""
    with (
        tempfile.TemporaryDirectory(prefix="scoregate-") as temporary_directory,
        subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, temporary_directory],
            stdin=subprocess.PIPE,
            process_group=0,  # only the owner receives Ctrl-C, and stops its children in order
        ) as reaper,
    ):
        try:
            yield reaper.pid, Path(temporary_directory)
        finally:
            os.killpg(reaper.pid, signal.SIGKILL)


def _reap_after_owner_exits(temporary_directory: str) -> None:
    # The kernel sends SIGHUP to an orphaned process group that has a stopped member.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.stdin.read()
    group = os.getpgrp()
    if os.fork():  # a group leader cannot call setsid(), but its child can
        os.wait()
        return
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    shutil.rmtree(temporary_directory, ignore_errors=True)


if __name__ == "__main__":
    _reap_after_owner_exits(sys.argv[1])
