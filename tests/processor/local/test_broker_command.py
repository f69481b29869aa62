import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from scoregate_processor.local.ports import HOST, iterate_free_ports


@pytest.fixture
def broker(tmp_path):
    """The command, with `tmp_path` for its temporary files."""
    port = next(iterate_free_ports())
    with psutil.Popen(
        [sys.executable, "-m", "scoregate_processor", "broker", "--port", str(port)],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        yield process, port
        if process.poll() is None:
            process.kill()


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_cleaned_up(children, directory):
    deadline = time.monotonic() + 20
    while remaining := [
        *(child for child in children if not has_exited(child)),
        *directory.iterdir(),
    ]:
        assert time.monotonic() < deadline, remaining
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("signal_number", "status"), [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGKILL, -9)]
)
def test_broker_removes_its_processes_and_files_on_a_signal(
    broker, tmp_path, signal_number, status
):
    process, port = broker
    assert process.stdout.readline() == f"{HOST}:{port}\n"
    children = process.children()
    assert len(children) == 2
    assert list(tmp_path.iterdir())
    process.send_signal(signal_number)
    assert process.wait() == status
    assert_cleaned_up(children, tmp_path)


def test_broker_stops_cleanly_during_startup(broker, tmp_path):
    process, _ = broker
    while len(children := process.children()) < 2:
        assert process.poll() is None
        time.sleep(0.01)
    process.terminate()
    assert process.communicate() == ("", "")
    assert process.returncode == 0
    assert_cleaned_up(children, tmp_path)


def test_broker_reports_that_kafka_was_killed(broker):
    process, _ = broker
    process.stdout.readline()
    [java] = [child for child in process.children() if child.name() == "java"]
    java.kill()
    assert process.wait() == 1
    assert process.stderr.read().endswith("Error: Kafka node 0 was killed by signal 9\n")
