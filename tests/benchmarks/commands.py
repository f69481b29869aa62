"""The run time of the lightweight commands, and the throughput of the bulk commands."""

import os
import re
import subprocess
import sys
import time
from functools import partial

import orjson

from tests.benchmarks.harness import FULL_POLICY, RULES_POLICY
from tests.benchmarks.tables import build_result_row, build_target_row, format_number
from tests.support.events import write_policy
from tests.support.stack import SCOREGATE

_HEAVY_IMPORT = re.compile(
    r"\| +(aiokafka|confluent_kafka|sqlalchemy|alembic|psycopg|aiohttp|httpx2?|requests|urllib3)$",
    re.MULTILINE,
)


def time_command(harness, command, expected_line_count=None):
    """Time `command` from start to exit, and check that it prints `expected_line_count` lines."""
    output_path = harness.directory / "output"
    with output_path.open("wb") as file:
        start_cpu_seconds, start_time = sum(os.times()[2:4]), time.perf_counter()
        process = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=False)
    results = {
        "s": time.perf_counter() - start_time,
        "CPU s": sum(os.times()[2:4]) - start_cpu_seconds,
    }
    assert process.returncode == 0, process.stderr
    assert expected_line_count in (None, output_path.read_bytes().count(b"\n")), (
        f"{command} did not print {expected_line_count} lines"
    )
    return results


def write_events_file(harness, event_count):
    path = harness.directory / f"{event_count}.jsonl"
    path.write_bytes(b"\n".join(harness.generate_events(event_count)))
    return path


def write_log_file(harness, line_count):
    path = harness.directory / f"log-{line_count}.jsonl"
    with path.open("wb") as file:
        for index, event in enumerate(map(orjson.loads, harness.generate_events(line_count))):
            line = {
                "timestamp": "2027-01-04T12:00:00Z",
                "request": event["request"],
                "response": event["response"] | {"id": f"chatcmpl-{index}"},
            }
            file.write(orjson.dumps(line) + b"\n")
    return path


def measure_start_up(harness):
    arguments_by_name = {
        "`--help`": ["--help"],
        "`policy lint`": ["policy", "lint", "--file", FULL_POLICY],
        "`score` of one event": ["score", "--policy", FULL_POLICY, write_events_file(harness, 1)],
    }
    results = harness.run_interleaved(
        {
            name: partial(time_command, harness, SCOREGATE + arguments_by_name[name])
            for name in arguments_by_name
        }
    )
    for name, arguments in arguments_by_name.items():
        command = [sys.executable, "-X", "importtime", *SCOREGATE[1:], *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "| click" in re.sub(" +", " ", imports)
        assert not _HEAVY_IMPORT.findall(imports), (
            f"{name} imports {_HEAVY_IMPORT.findall(imports)}"
        )
        cells = f"{results[name]['CPU s']:.2f} CPU s", "no Kafka, database or HTTP import"
        yield build_target_row(
            f"{name}, start to exit", *cells, results[name]["s"], maximum=0.3, unit=" s"
        )


def measure_throughput(harness):
    large_count = round(harness.scale_amount(40_000))
    small_count = round(harness.scale_amount(2_000))
    large_file = write_events_file(harness, large_count)
    small_file = write_events_file(harness, small_count)
    stack = harness.create_stack()
    strict_policy = write_policy(
        harness.directory / "strict.yaml", thresholds={"min_faithfulness": 0.5}
    )
    calibrate_arguments = [
        "calibrate",
        "--policy",
        strict_policy,
        "--file",
        small_file,
        "--block-rate",
        "0.02",
    ]
    tail_command = stack.build_command(
        "tail", "--topic", "responses", "--from-start", "--count", str(large_count)
    )
    commands = {
        "`score`, rules": (
            [*SCOREGATE, "score", "--policy", RULES_POLICY, large_file],
            large_count,
            large_count,
        ),
        "`score`, full": (
            [*SCOREGATE, "score", "--policy", FULL_POLICY, small_file],
            small_count,
            small_count,
        ),
        "`calibrate`, faithfulness": (SCOREGATE + calibrate_arguments, small_count, None),
        "`import`": (
            [*SCOREGATE, "import", write_log_file(harness, large_count)],
            large_count,
            large_count,
        ),
        "`publish`": (stack.build_command("publish", large_file), large_count, 0),
        "`tail`": (tail_command, large_count, large_count),
    }
    results = harness.run_interleaved(
        {
            name: partial(time_command, harness, command, expected_line_count)
            for name, (command, _, expected_line_count) in commands.items()
        }
    )
    for name, (_, event_count, _) in commands.items():
        rate = event_count / results[name]["s"]
        cpu_microseconds = results[name]["CPU s"] / event_count * 1e6
        yield build_result_row(
            f"{name}, with start-up",
            f"{rate:,.0f} per second; {format_number(cpu_microseconds)} µs per event",
        )


def run_benchmark(harness):
    yield from measure_start_up(harness)
    yield from measure_throughput(harness)
