import json
import subprocess
import sys

import pytest

WARNING_SCRIPT = """
logging.getLogger("aiokafka.producer").debug("a record's bytes")
for _ in range(50):
    logging.getLogger("scoregate_processor.x").warning("again", extra={"cause": "a\\nb"})
"""
FAILURE_SCRIPT = """
import asyncio
from scoregate_processor.runtime.loop import run_service
from scoregate_processor.runtime.task_group import open_task_group
from scoregate_schemas.errors import ScoregateError

async def score_answer(answer):
    try:
        {}[answer]
    except KeyError as error:
        logging.getLogger("aiohttp.server").exception("request failed")
        raise ValueError(answer) from error

async def serve(stop_event, answer="can" + "ary"):
    async with open_task_group(score_answer(answer)):
        await stop_event.wait()

try:
    run_service(serve)
except ScoregateError as error:
    sys.exit(str(error))
"""


def capture_log_lines(script, style):
    prelude = (
        "import logging, sys\n"
        "from scoregate_processor.runtime.logs import configure_logging\n"
        f"configure_logging('debug', {style!r})\n"
    )
    command = [sys.executable, "-c", prelude + script]
    return subprocess.run(command, capture_output=True, text=True).stderr.splitlines()


def test_pipe_gets_rate_limited_json_without_library_debug_logs():
    lines = [json.loads(line) for line in capture_log_lines(WARNING_SCRIPT, "auto")]
    assert [(line["message"], line["cause"]) for line in lines] == [("again", "a\nb")] * 10


def test_text_format_escapes_newlines_in_fields():
    lines = capture_log_lines(WARNING_SCRIPT, "text")
    assert [line.endswith("again cause='a\\nb'") for line in lines] == [True] * 10


@pytest.mark.parametrize("style", ["json", "text"])
def test_exceptions_are_logged_with_frames_and_without_messages(style):
    *lines, last_line = capture_log_lines(FAILURE_SCRIPT, style)
    output = "\n".join(lines)
    assert last_line == "stopped by an unexpected ValueError"
    assert "in score_answer" in output
    assert "caused by KeyError" in output
    assert "canary" not in output
