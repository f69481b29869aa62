"""The archive sinks, the load and the erasures of one scenario, and the check of its archive."""

import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from random import Random

import psutil

from tests.faults.archive_checker import find_archive_violations
from tests.faults.archive_reader import KINDS_BY_TABLE, read_archive_history
from tests.faults.load import EventLoad, generate_answer
from tests.support.audit import build_receipt
from tests.support.events import build_event
from tests.support.stack import SCOREGATE, Service, wait_until

_TRACED_SINK = Path(__file__).with_name("traced_sink.py")
_RECEIPT_FRACTION = 0.1


class UserLoad(EventLoad):
    """Each event is from one of `users`, and its id contains the user. Some get a receipt."""

    def __init__(self, stack, rate, random):
        self.users = [f"user{index:03}x" for index in range(20)]
        self._event_numbers = count()
        self._receipt_topic = stack.cluster.get_topic("receipts")
        self._receipt_producer = stack.create_producer(**{"enable.idempotence": True})
        super().__init__(stack, rate, random)

    def stop_sending(self):
        super().stop_sending()
        assert self._receipt_producer.flush(30) == 0

    def _build_record(self):
        if self._random.random() < 0.05:  # without a user, and possibly invalid
            return super()._build_record()
        now, user = datetime.now(UTC).isoformat(), self._random.choice(self.users)
        event_id = f"{user}-{next(self._event_numbers)}"
        if self._random.random() < _RECEIPT_FRACTION:
            self._receipt_producer.produce(self._receipt_topic, build_receipt(event_id, at=now))
        answer = generate_answer(self._random)
        return event_id, build_event(event_id, answer, metadata={"user": user}, created_at=now)


class ArchiveScenario:
    """Adds an archive to a `FaultScenario`. With `s3=None`, the archive is a directory."""

    def __init__(self, scenario, s3):
        self._scenario, self._stack, self._s3 = scenario, scenario.stack, s3
        self.url = s3.create_url() if s3 else str(self._stack.directory / "archive")
        self.erased_users = []
        self._sinks = []

    def start_traffic(self, event_rate=100):
        """Start a worker and the load."""
        self._scenario.start_worker()
        random = Random(self._scenario.random.random())
        load = self._scenario.event_load = UserLoad(self._stack, event_rate, random)
        wait_until(lambda: load.acknowledged)

    def start_sink(self, *options, flush_interval_seconds=0.1):
        """Return before the sink is ready."""
        log_path = self._stack.directory / f"archive-{len(self._sinks)}.log"
        options += "--archive", self.url, "--events", "--flush-interval", flush_interval_seconds
        arguments = self._stack.build_command("archive", "sink", *options)[len(SCOREGATE) :]
        sink = Service([sys.executable, "-P", _TRACED_SINK, log_path, *arguments], log_path)
        self._stack.services.append(sink)
        self._sinks.append(sink)
        return sink

    @contextmanager
    def suspend_during(self, operation, *sinks, table=None):
        """Yield one of `sinks`, suspended at a random point of a `write` or a `compaction`."""
        self._scenario.count_fault(f"interrupted {operation}")
        table = table or self._scenario.random.choice(["events", "decisions"])
        deadline = time.monotonic() + 60
        while not (sink := self._try_suspend(f"{operation}.{table}", sinks)):
            assert time.monotonic() < deadline, f"no {operation} within 60 s: {sinks[0].log}"
            time.sleep(0.002)
        try:
            yield sink
        finally:
            if sink.process.poll() is None:
                psutil.Process(sink.pid).resume()

    def erase_user(self):
        """The user stops sending first, so the erasure covers all of the user's records."""
        load = self._scenario.event_load
        user, *load.users = load.users
        self.erased_users.append(user)
        self._scenario.count_fault("erasure")
        command = [*SCOREGATE, "audit", "prune", "--archive", self.url, f"--metadata=user={user}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=90)
        assert result.returncode == 0, result.stderr

    def read_history(self, timeout_seconds=60):
        """Stop the load, wait for the sinks to catch up, stop them, and read the archive."""
        self._scenario.stop_load()
        deadline = time.monotonic() + timeout_seconds
        while (lag := self._fetch_lag()) and time.monotonic() < deadline:
            time.sleep(0.2)
        self._scenario.verify_services()
        for sink in self._sinks:
            if sink.process.poll() is None:
                assert sink.stop_process() == 0, sink.log
        history = read_archive_history(self._stack, self.url, self._read_files(), self.erased_users)
        history.lag = lag
        return history

    def verify_history(self):
        history = self.read_history()
        violations = {
            rule: (len(cases), cases[:3])
            for rule, cases in find_archive_violations(history).items()
        }
        assert not violations, violations
        row_counts = Counter(table for (table, _, _), _ in history.rows)
        assert row_counts.keys() == KINDS_BY_TABLE.keys()
        self._scenario.archived_count = row_counts.total()
        return history

    def _try_suspend(self, marker_suffix, sinks):
        for sink in sinks:
            if (marker_path := Path(f"{sink.log_path}.{marker_suffix}")).exists():
                time.sleep(self._scenario.random.expovariate(1 / 0.01))
                (process := psutil.Process(sink.pid)).suspend()
                wait_until(lambda p=process: p.status() == psutil.STATUS_STOPPED)
                if marker_path.exists():
                    return sink
                process.resume()
        return None

    def _fetch_lag(self):
        pattern = rf'"group": "{self._stack.cluster.topic_prefix}\.(.+?)"'
        groups = {group for sink in self._sinks for group in re.findall(pattern, sink.log)}
        return self._stack.fetch_lag() or sum(
            self._stack.fetch_lag(group, kind)
            for group in groups
            for kind in KINDS_BY_TABLE.values()
        )

    def _read_files(self):
        if self._s3:
            prefix = self.url.removeprefix("s3://") + "/"
            return {k.removeprefix(prefix): v for k, v in self._s3.read_objects(self.url).items()}
        paths = filter(Path.is_file, Path(self.url).rglob("*"))
        return {str(path.relative_to(self.url)): path.read_bytes() for path in paths}
