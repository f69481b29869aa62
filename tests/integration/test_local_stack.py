import re
import shlex
import signal
import subprocess

import httpx2 as httpx
import psutil

from tests.support.stack import SCOREGATE


def test_the_demo_shows_each_outcome_and_leaves_only_its_report(tmp_path):
    process = subprocess.run([*SCOREGATE, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert re.findall(r"(allow|block|fallback) [24]00", process.stdout) == [
        *("allow", "block", "block", "block", "block", "allow", "allow"),
        *("fallback", "fallback"),
    ]
    assert re.findall(r"\d s  (.+)", process.stdout)[-2:] == [
        "Let me look that up for you.",
        "error: content_policy_violation",
    ]
    assert "11 decisions: 4 allow, 2 fallback, 5 block" in process.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["scoregate-demo-replay.html"]
    assert "scoregate-demo-replay.html" in process.stdout + process.stderr


def test_the_request_that_dev_prints_is_allowed_and_audited(tmp_path):
    command = [*SCOREGATE, "dev", "--port", "0"]
    with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as dev:
        try:
            _, _, url, _, body = shlex.split(next(line for line in dev.stdout if "curl" in line))
            response = httpx.post(url, content=body, timeout=30)
            children = dev.children(recursive=True)
        finally:
            dev.send_signal(signal.SIGINT)
        assert dev.wait(40) == 0
    assert response.json()["verdictan"]["decision"]["verdict"] == "ALLOW"
    assert not psutil.wait_procs(children, 10)[1]
    export = subprocess.run([*SCOREGATE, "audit", "export"], cwd=tmp_path, capture_output=True)
    assert response.headers["x-request-id"].encode() in export.stdout
