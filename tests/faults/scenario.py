"""One scenario's processes, load and faults, and the check of its history."""

import signal
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from random import Random

import psutil
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.faults import history_reader
from tests.faults.checker import History, find_violations
from tests.faults.load import EventLoad, RequestLoad
from tests.support.events import write_policy
from tests.support.stack import SCOREGATE, Service, wait_until


class FaultScenario:
    def __init__(self, stack, provider, models, seed):
        self.stack, self.provider, self.grader = stack.create_topics(), provider, models.grader
        self.random = Random(seed)
        self.admin = AdminClient({"bootstrap.servers": stack.cluster.brokers, "log_level": 0})
        self.database_url = f"sqlite:///{stack.directory}/audit.db"
        self.policy_path = stack.directory / "policy.yaml"
        self.fault_counts = Counter()
        self.history = History()
        self.archived_count = 0
        self.event_load = self.request_load = None
        self.deleted_events = {}  # decided events that the responses topic no longer holds
        self._gateway_urls, self._stopped_services = [], set()
        self.set_policy()
        for kind in ("decisions", "dead-letters"):  # on the clock that also stamps the commits
            self.configure_topic(kind, {"message.timestamp.type": "LogAppendTime"})

    def set_policy(self, version="1", grader_seconds=0, **grader):
        """With `grader_seconds`, each event waits that long for a grader."""
        rules = {"min_output_chars": 20}
        if grader_seconds:
            self.grader.delay_seconds = grader_seconds
            rubric = {"type": "llm-rubric", "config": {"rubric": "Is it helpful?"}}
            rules |= {"grader": self.grader.build_section(**grader), "assertions": [rubric]}
        write_policy(self.policy_path, version=version, **rules)

    def configure_topic(self, kind, settings):
        operation = AlterConfigOpType.SET
        entries = [
            ConfigEntry(k, str(v), incremental_operation=operation) for k, v in settings.items()
        ]
        topic = ConfigResource(
            "topic", self.stack.cluster.get_topic(kind), incremental_configs=entries
        )
        self.admin.incremental_alter_configs([topic])[topic].result()

    def start_worker(self, *options):
        return self.stack.start_worker(self.policy_path, *options)

    def start_patched_worker(self, patch_code, *options):
        """Start a worker that runs `patch_code` first, to inject a defect."""
        script = f"{patch_code}; from scoregate_processor.cli import main; main()"
        arguments = self.stack.build_command("process", *options)[len(SCOREGATE) :]
        worker = Service(
            [sys.executable, "-c", script, *arguments], self.stack.directory / "patched.log"
        )
        self.stack.services.append(worker)
        return worker.wait_until_ready()

    def start_gateway(self, *options):
        gateway = self.stack.start_gateway(self.provider.url, *options)
        self._gateway_urls.append(gateway.url)
        return gateway

    def start_sink(self):
        return self.stack.start_service(
            "audit", "sink", "--db", self.database_url
        ).wait_until_ready()

    def start_load(self, event_rate=0, request_rate=0):
        """Starts traffic at these rates, and returns once it flows."""
        if event_rate:
            self.event_load = EventLoad(self.stack, event_rate, Random(self.random.random()))
            wait_until(lambda: self.event_load.acknowledged)
        if request_rate:
            self.request_load = RequestLoad(
                self._gateway_urls, request_rate, Random(self.random.random())
            )
        self.sleep_randomly()

    def sleep_randomly(self, mean_seconds=1):
        time.sleep(mean_seconds * self.random.uniform(0.7, 1.3))

    def count_fault(self, name):
        self.fault_counts[name] += 1

    def stop_service(self, service, signal_number=signal.SIGTERM, exit_code=0):
        self.send_stop_signal(service, signal_number)
        assert service.process.wait(30) == exit_code, service.log

    def send_stop_signal(self, service, signal_number):
        """For a signal that is to end the service."""
        assert service.process.poll() is None, service.log
        self.count_fault(signal_number.name)
        self._stopped_services.add(service)
        service.process.send_signal(signal_number)

    def kill_service(self, service):
        self.stop_service(service, signal.SIGKILL, -signal.SIGKILL)

    @contextmanager
    def suspend_process(self, target, name="SIGSTOP"):
        self.count_fault(name)
        process = psutil.Process(target.pid)
        process.suspend()
        try:
            yield
        finally:
            process.resume()

    @contextmanager
    def interrupt_brokers(self, method, *nodes):
        """`method` is kill, stop, or for one node freeze."""
        if method == "freeze":
            with self.suspend_process(*nodes, "broker freeze"):
                yield
            return
        self.count_fault(f"broker {method}")
        for node in nodes:
            getattr(node, method)()
        yield
        for node in nodes:
            node.start(wait=node is nodes[-1])

    @contextmanager
    def kill_store(self, server):
        self.count_fault("store kill")
        server.stop()
        try:
            yield
        finally:
            server.start()

    def wait_for_recovery(self, timeout_seconds=60):
        """How long it takes until twenty requests in a row get their verdict."""
        start = time.monotonic()

        def find_success_streak():
            last = sorted(
                self.request_load.list_responses_since(start), key=lambda response: response.sent_at
            )[-20:]
            return len(last) == 20 and collect_statuses(last) <= {200, 400} and last

        first = wait_until(find_success_streak, timeout_seconds, "requests to succeed")[0]
        return first.sent_at + first.latency_seconds - start

    def stop_load(self):
        for load in filter(None, (self.event_load, self.request_load)):
            load.stop_sending()

    def read_history(self, timeout_seconds=90):
        """Stops the load, waits for the services to catch up, and reads the history."""
        self.stop_load()
        stack, deadline = self.stack, time.monotonic() + timeout_seconds
        while (lag := self._get_total_lag()) and time.monotonic() < deadline:
            time.sleep(0.2)
        self.history = History(
            acknowledged=self.event_load.acknowledged if self.event_load else {},
            events=self.deleted_events | history_reader.read_events(stack),
            decisions=list(history_reader.read_decisions(stack)),
            dead_letters=list(history_reader.read_dead_letters(stack)),
            commits=list(history_reader.read_commits(stack)),
            responses=self.request_load.responses if self.request_load else [],
            receipts=history_reader.read_receipts(stack),
            audit_rows=history_reader.read_audit_rows(self.database_url),
            lag=lag,
        )
        return self.history

    def verify_history(self, timeout_seconds=90):
        history = self.read_history(timeout_seconds)
        self.verify_services()
        violations = {
            rule: (len(cases), cases[:3]) for rule, cases in find_violations(history).items()
        }
        assert not violations, violations
        assert history.decisions
        assert history.commits
        return history

    def verify_services(self):
        for service in self.stack.services:
            assert service in self._stopped_services or service.process.poll() is None, service.log
            assert not [line for line in service.log.splitlines() if "Traceback" in line]

    def _get_total_lag(self):
        with suppress(KafkaException):
            return self.stack.fetch_lag() or self.stack.fetch_lag("audit", "decisions")
        return -1


def collect_statuses(responses):
    return {response.status for response in responses}
