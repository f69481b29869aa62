"""The recipes of docs/integrations.md, run as they are written."""

import json
import shutil
import subprocess

import pytest
from aiohttp.test_utils import TestClient, TestServer

from tests.support.events import VALID_ANSWER, write_policy
from tests.support.provider import Provider
from tests.test_manual import read_code_blocks

PAGE = "docs/integrations.md"


@pytest.fixture(autouse=True)
def _set_kafka_variables(stack, monkeypatch):
    monkeypatch.setenv("SCOREGATE_BROKERS", stack.cluster.brokers)
    monkeypatch.setenv("SCOREGATE_TOPIC_PREFIX", stack.cluster.topic_prefix)


async def test_the_app_releases_only_what_is_allowed(stack, tmp_path, monkeypatch):
    policy = write_policy(tmp_path / "p.yaml", min_output_chars=20)
    worker = stack.start_worker(policy)
    exec(read_code_blocks(PAGE, "python")[0], namespace := {"__name__": "recipe"})
    with Provider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "k")
        async with TestClient(TestServer(namespace["app"])) as caller:

            async def post_question(text):
                response = await caller.post("/answer", data=text)
                return response.status, await response.text()

            assert await post_question(VALID_ANSWER) == (200, VALID_ANSWER)
            assert await post_question("No.") == (400, "quality.too_short")
            worker.stop_process()
            namespace["app"][namespace["DECISION_CLIENT"]].timeout_seconds = 0.2
            assert await post_question(VALID_ANSWER) == (503, "quality.unavailable")


@pytest.mark.skipif(not shutil.which("kcat"), reason="needs kcat: apt-get install kcat")
def test_kcat_writes_an_event_and_reads_its_decision(stack, tmp_path):
    stack.start_worker(write_policy(tmp_path / "p.yaml", min_output_chars=20))
    output = subprocess.check_output(["sh", "-ec", read_code_blocks(PAGE, "sh")[0]], timeout=60)
    decision = json.loads(output)
    assert (decision["event_id"], decision["reason_code"]) == ("order-17", "quality.too_short")
