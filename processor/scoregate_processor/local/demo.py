"""Demonstrates decisions, streams, policy reload, audit storage and replay on the real services."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import shorten

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from scoregate_processor.audit.summary import summarize_decisions
from scoregate_processor.local.kafka import LocalKafka
from scoregate_processor.local.ports import HOST, iterate_free_ports
from scoregate_processor.local.samples import (
    SAMPLE_POLICY_PATH,
    SAMPLES,
    STREAMED_SAMPLES,
    Sample,
    serve_sample_provider,
)
from scoregate_processor.local.stack import LocalStack, run_stack
from scoregate_schemas.decision import FALLBACK
from scoregate_schemas.errors import ScoregateError
from scoregate_schemas.providers.frames import decode_frames
from scoregate_schemas.providers.registry import get_adapter, read_exchange

_FALLBACK_YAML = """\
    failure_action:
      action: fallback
      fallback_message: Let me pass you to a colleague.
"""
_STYLES = {"allow": "green", "block": "red", "fallback": "yellow"}
_console = Console(highlight=False)


def run_demo(report_path: Path) -> None:
    for name in [name for name in os.environ if name.startswith(("SCOREGATE_", "VERDICTAN_"))]:
        if name != "SCOREGATE_MAVEN_REPOSITORY":
            del os.environ[name]  # settings meant for a real deployment
    os.environ["SCOREGATE_LOG_LEVEL"] = "error"
    with TemporaryDirectory() as directory, serve_sample_provider() as upstream:
        policy_path = Path(directory, "policy.yaml")
        database_url = f"sqlite:///{Path(directory, 'audit.db')}"
        policy_path.write_text(policy_text := SAMPLE_POLICY_PATH.read_text())
        port = next(iterate_free_ports())
        _print_heading("Starting Apache Kafka, a gateway, a worker and the audit sink")
        with run_stack(
            LocalKafka(), policy_path, upstream, port, database_url, "incremental"
        ) as stack:
            _print_heading("1. Answers go through the gateway, which waits for each decision")
            _send_samples(port, SAMPLES)

            _print_heading("2. A stream's text leaves once it is checked, while the model writes")
            for sample in STREAMED_SAMPLES:
                _print_stream(port, sample)

            _print_heading(
                "3. The policy file changes to send a fallback, and the worker reloads it"
            )
            policy_text = policy_text.replace("1.0.0", "1.1.0") + _FALLBACK_YAML
            policy_path.write_text(policy_text)
            stack.wait_for_endpoint("process", "/metrics", 'version="1.1.0"')
            _send_samples(port, repeated_samples := SAMPLES[1:3])

            _print_heading("4. Audit storage holds every decision")
            _print_audit_summary(
                stack, database_url, len(SAMPLES + STREAMED_SAMPLES + repeated_samples)
            )

            _print_heading("5. Replay: what would a stricter policy (min_sentences: 2) have done?")
            stricter_policy_path = Path(directory, "stricter.yaml")
            stricter_policy_path.write_text(
                SAMPLE_POLICY_PATH.read_text().replace("1.0.0", "2.0.0") + "    min_sentences: 2\n"
            )
            stack.run_command(
                "replay", "--policy", stricter_policy_path, "--report", report_path.resolve()
            )
    _print_heading("Next: `scoregate init`, then `scoregate dev --upstream URL`")


def _print_heading(text: str) -> None:
    _console.print(f"\n{text}", style="bold", markup=False)


def _send_samples(port: int, samples: Sequence[Sample]) -> None:
    columns = "Case", "Outcome", "The model's answer, and the reason"
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for sample in samples:
        outcome, status, reason = _send_sample(port, sample)
        answer, style = shorten(sample.answer, 48, placeholder=" …"), _STYLES[outcome]
        description = Text.assemble(answer, (f"\n  {reason}" if outcome != "allow" else "", style))
        table.add_row(sample.title, Text(f"{outcome} {status}", style), description)
    _console.print(table)


def _send_sample(port: int, sample: Sample) -> tuple[str, int, str]:
    """Return the outcome, the HTTP status and the reason codes."""
    with closing(HTTPConnection(HOST, port, timeout=60)) as connection:
        connection.request("POST", sample.path, json.dumps(sample.build_request()))
        response = connection.getresponse()
        body = response.read()
    if response.status not in (200, 400):
        raise ScoregateError(f"the gateway returned HTTP {response.status}: {body.decode()}")
    reason = response.headers["x-verdictan-reason-code"]
    if reason == FALLBACK:
        [choice] = read_exchange(None, json.loads(body), sample.api).choices
        return "fallback", response.status, f"{reason}\n  “{choice.text}”"
    return (
        response.headers["x-verdictan-verdict"].lower(),
        response.status,
        reason.replace(",", "\n  "),
    )


def _print_stream(port: int, sample: Sample) -> None:
    """Print each part of the stream as it arrives, with the time since the request."""
    adapter, started_at = get_adapter(sample.api), time.monotonic()
    _console.print(f"{sample.title}: the model writes “{sample.answer}”", markup=False)
    with closing(HTTPConnection(HOST, port, timeout=60)) as connection:
        connection.request("POST", sample.path, json.dumps(sample.build_request()))
        response = connection.getresponse()
        while events := list(decode_frames(response.read1())):
            elapsed = f"  {time.monotonic() - started_at:.1f} s  "
            deltas = [delta for event in events for delta in adapter.read_text_deltas(event) or ()]
            if text := "".join(delta.text for delta in deltas).strip():
                _console.print(Text.assemble(elapsed, (text, _STYLES["allow"])))
            if error := adapter.read_error(events[-1]):
                _console.print(Text.assemble(elapsed, (f"error: {error.code}", _STYLES["block"])))


def _print_audit_summary(stack: LocalStack, database_url: str, expected_count: int) -> None:
    deadline = time.monotonic() + 30
    while (
        summary := summarize_decisions(database_url)
    ).total < expected_count and time.monotonic() < deadline:
        stack.raise_if_exited()
        time.sleep(0.05)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in summary.outcomes.items())
    _console.print(f"{summary.total} decisions: {outcomes}")
    for reason, count in summary.reasons:
        _console.print(f"{count:>4}  {reason}")
