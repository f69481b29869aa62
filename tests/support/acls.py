"""Runs each command in the docs' ACL table with a workload that needs every ACL in its row."""

import os
import re
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import httpx2 as httpx

from scoregate_processor.local.ports import HOST, iterate_free_ports
from scoregate_schemas import read_event
from scoregate_schemas.codec import encode_json
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.support.audit import store_records
from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.provider import Provider
from tests.support.stack import SCOREGATE, send_get_request, wait_until

_ACL_SECTION = (
    (Path(__file__).parents[2] / "docs/security.md").read_text().partition("\n## ACLs")[2]
)
_COLUMNS = ("Read", "topic"), ("Write", "topic"), ("Read", "group")

# For each command, its (operation, "topic" or "group", name without the prefix).
DOCUMENTED_ACLS = {
    command: [
        (*column, name)
        for column, cell in zip(_COLUMNS, cells, strict=True)
        for name in cell.replace(",", " ").split()
    ]
    for command, *cells in re.findall(
        r"^\| `(.+?)` \|(.*)\|(.*)\|(.*)\|$", _ACL_SECTION, re.MULTILINE
    )
}


def build_environment(cluster):
    return os.environ | {f"SCOREGATE_{k.upper()}": str(v) for k, v in asdict(cluster).items() if v}


class AclWorkload:
    """`stack` has no ACLs. Each `_prepare` method starts a command and returns `is_finished`."""

    def __init__(self, stack):
        self._stack = stack
        self._policy_path = write_policy(stack.directory / "policy.yaml", min_output_chars=20)
        self._database_options = "--db", f"sqlite:///{stack.directory}/audit.db"
        self._log_path = stack.directory / "job.log"

    @property
    def output(self):
        """Without the warning about the optional ACLs, which are not in the table."""
        return re.sub(".*cannot serve incremental streams.*", "", self._log_path.read_text())

    @contextmanager
    def run_command(self, command, cluster):
        self._command, self._cluster = command.split(), cluster
        with Provider() as self._provider:
            is_finished = getattr(self, "_prepare_" + re.sub(r"\W+", "_", command))()
            try:
                yield is_finished
            finally:
                self._subprocess.kill()
                self._subprocess.wait()

    def _start_command(self, *arguments):
        with self._log_path.open("wb") as log:
            command = [*SCOREGATE, *self._command, *map(str, arguments)]
            env = build_environment(self._cluster)
            self._subprocess = subprocess.Popen(command, env=env, stdout=log, stderr=log)

    def _expect_output(self, text):
        return lambda: self._subprocess.poll() == 0 and text in self.output

    def _prepare_process(self):
        self._stack.produce_records("responses", [build_event("good"), b"bad"])
        self._start_command("--policy", self._policy_path)
        return lambda: self._stack.fetch_lag() == 0

    def _prepare_process_shadow_NAME(self):
        self._start_command("--policy", self._policy_path)

        def is_finished():  # a shadow starts at the end of the topic
            self._stack.produce_records("responses", [build_event("good")])
            return self._stack.read_records("replays") and self._stack.read_records("policies")

        return is_finished

    def _prepare_gateway(self):
        url = f"http://{HOST}:{(port := next(iterate_free_ports()))}"
        self._start_command("--upstream", self._provider.url, "--port", port, "--timeout", 0.5)
        wait_until(lambda: send_get_request(f"{url}/healthz")[0] or self._subprocess.poll())
        with suppress(httpx.TransportError):  # no worker runs, so it ends in a receipt
            body = {"model": "m", "messages": [{"role": "user", "content": VALID_ANSWER}]}
            httpx.post(f"{url}/v1/chat/completions", json=body, timeout=30)
        return lambda: (
            self._stack.read_records("responses") and self._stack.read_records("receipts")
        )

    def _prepare_audit_sink(self):
        sources = "decisions", "receipts", "replays", "policies"
        for kind in sources:
            self._stack.produce_records(kind, [b"bad"], key=b"key")
        self._start_command(*self._database_options)
        return lambda: not any(self._stack.fetch_lag("audit", kind) for kind in sources)

    def _prepare_archive_sink(self, *other_sources):
        sources = "decisions", "receipts", "policies", *other_sources
        for kind in sources:
            self._stack.produce_records(kind, [b"bad"], key=b"key")
        self._start_command("--archive", self._stack.directory / "archive", "--flush-interval", 0.1)

        def is_finished():
            match = re.search(r'"group": "[^"]+\.(archive\.\w+)"', self.output)
            return match and not any(self._stack.fetch_lag(match[1], kind) for kind in sources)

        return is_finished

    def _prepare_archive_sink_events(self):
        return self._prepare_archive_sink("responses")

    def _prepare_audit_show_exchange(self):
        store_records(self._database_options[1], decisions=[self._produce_decided_event()])
        self._start_command("good", *self._database_options)
        return self._expect_output(VALID_ANSWER)

    def _prepare_audit_label(self):
        store_records(self._database_options[1], decisions=[self._produce_decided_event()])
        self._start_command("good", "bad", *self._database_options)
        return self._expect_output("Stored 1 label: 0 good, 1 bad")

    def _prepare_review(self):
        store_records(self._database_options[1], decisions=[self._produce_decided_event()])
        url = f"http://{HOST}:{(port := next(iterate_free_ports()))}/next?queue=sample"
        self._start_command("--port", port, *self._database_options)
        page = wait_until(lambda: send_get_request(url)[1])
        self._log_path.write_text(page)  # it reports errors on the page
        return lambda: VALID_ANSWER in page

    def _prepare_replay(self, *options):
        self._produce_decided_event()
        self._stack.produce_records(
            "policies", [b"{}"], key=b"key"
        )  # an empty topic is never fetched
        self._start_command("--policy", self._policy_path, "--workers", 1, *options)
        return lambda: self._subprocess.poll() == 0

    def _prepare_replay_publish(self):
        self._stack.produce_records("replays", [b"{}"])
        is_replayed = self._prepare_replay("--id", "named")
        return lambda: is_replayed() and len(self._stack.read_records("replays")) == 2

    def _prepare_publish(self):
        (events := self._stack.directory / "events.jsonl").write_bytes(build_event("good"))
        self._start_command(events)
        return self._expect_output("Published 1")

    def _prepare_tail(self):
        self._stack.produce_records("decisions", [b'"seen"'])
        self._start_command("--from-start", "--count", 1)
        return self._expect_output('"seen"')

    def _produce_decided_event(self):
        """Produce an event and its decision directly, which is faster than starting a worker."""
        source = {"topic": self._stack.cluster.get_topic("responses"), "partition": 0, "offset": 0}
        builder, raw = DecisionBuilder(Scorer.from_file(self._policy_path)), build_event("good")
        decision = builder.build_decision(raw, read_event(raw), source)
        self._stack.produce_records("responses", [build_event("good")], partition=0, key=b"good")
        self._stack.produce_records("decisions", [encode_json(decision)], partition=0, key=b"good")
        return encode_json(decision)
