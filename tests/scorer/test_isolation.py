import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from operator import call

import pytest

from scoregate_scorer.isolation import ChildExitedError, ChildProcess, ProcessPool

# It has no `__main__` guard. Its child runs C code that holds the GIL.
UNGUARDED_SCRIPT = """
import functools, operator
from scoregate_scorer.isolation import ProcessPool

pool = ProcessPool(functools.partial, operator.call, max_processes=1)
pool.call(exec, "import re; print('ready', flush=True); re.match('(a+)+$', 'a' * 34 + 'b')")
"""


@pytest.fixture
def pool():
    """A pool whose handler calls its first argument with the others."""
    with closing(ProcessPool(partial, call, max_processes=2)) as process_pool:
        yield process_pool


def test_child_is_reused_and_prints_to_standard_error(pool, capfd):
    pid = pool.call(os.getpid)
    pool.call(print, "from the child")
    assert pool.call(os.getpid) == pid != os.getpid()
    assert capfd.readouterr() == ("", "from the child\n")


def test_child_is_replaced_after_an_exit_or_a_timeout(pool):
    with pytest.raises(ChildExitedError) as raised:
        pool.call(os._exit, 7)
    assert raised.value.exit_code == 7
    pid = pool.call(os.getpid)
    with pytest.raises(TimeoutError):
        pool.call(time.sleep, 60, timeout_seconds=0.05)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert pool.call(abs, -1) == 1


def test_child_that_died_while_idle_does_not_fail_the_next_call(pool):
    pid = pool.call(os.getpid)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    assert pool.call(os.getpid) != pid


def test_concurrent_calls_share_max_processes(pool):
    with ThreadPoolExecutor(6) as executor:
        assert len(set(executor.map(pool.call, [os.getpid] * 30))) <= 2


def test_close_reports_the_signal_that_ended_a_child():
    child = ChildProcess(time.sleep, 60)
    assert child.exit_code is None
    assert child.close() == -signal.SIGKILL


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals without the GIL")
def test_busy_child_of_an_unguarded_script_dies_with_its_parent(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE, text=True) as parent:
        assert parent.stderr.readline() == "ready\n"
        parent.kill()
        # The pipe reaches its end only when the child, which shares it, has exited too.
        assert parent.communicate(timeout=10) == (None, "")
