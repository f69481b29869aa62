"""The shared broker and inputs, and measurement of processes' CPU time."""

import os
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from statistics import median

import psutil

from scoregate_processor.local.kafka import LocalKafka
from scoregate_scorer import Scorer
from tests.benchmarks import inputs
from tests.support.stack import Stack

BENCHMARK_DIRECTORY = Path(__file__).parent
RULES_POLICY = BENCHMARK_DIRECTORY / "policies/rules.yaml"
FULL_POLICY = BENCHMARK_DIRECTORY / "policies/full.yaml"
PARTITION_COUNT = 12
TARGET_UTILIZATION = 0.5  # the fraction of a core that the sizing guide plans for
# Sentence splitters disagree on a few answers, so the agreement can be below 100%.
_MIN_AGREEMENT = 0.97


class BenchmarkHarness(ExitStack):
    def __init__(self, directory, is_quick, data_directory, includes_peers):
        super().__init__()
        self.directory = directory
        self.is_quick = is_quick
        self.data_directory = data_directory
        self.includes_peers = includes_peers
        self.images = {}
        self._backlogs = {}

    @cached_property
    def kafka(self):
        return self.enter_context(LocalKafka(full_jit=True))

    @cached_property
    def broker(self):
        port = self.kafka.brokers.rpartition(":")[2]
        java_processes = (
            child for child in psutil.Process().children(True) if child.name() == "java"
        )
        return next(
            process
            for process in java_processes
            if any(str(socket.laddr.port) == port for socket in process.net_connections())
        )

    @cached_property
    def expected_outcomes(self):
        """The library's outcome for each exchange under the rules policy."""
        score = Scorer.from_file(RULES_POLICY).score
        outcomes = [
            score(exchange.build_request(), exchange.build_response()).outcome
            for exchange in self.get_exchanges()
        ]
        assert set(outcomes) == {"allow", "block"}
        return outcomes

    def copy_with_generated_texts(self):
        """Return a harness that shares this one's broker, and ignores `data_directory`."""
        harness = BenchmarkHarness(self.directory, self.is_quick, None, self.includes_peers)
        harness.kafka = self.kafka
        return harness

    def get_exchanges(self, size_bytes=inputs.DEFAULT_SIZE_BYTES):
        return inputs.build_exchanges(size_bytes, self.data_directory)

    def generate_events(self, count, size_bytes=inputs.DEFAULT_SIZE_BYTES):
        return inputs.generate_events(count, size_bytes, self.data_directory)

    def scale_amount(self, amount):
        return amount / 4 if self.is_quick else amount

    def create_stack(self):
        return Stack(
            self.kafka.brokers, uuid.uuid4().hex, self.directory, PARTITION_COUNT
        ).create_topics()

    def create_backlog(self, count, size_bytes=inputs.DEFAULT_SIZE_BYTES):
        """Return the name of a topic with `count` events, compressed as by a gateway."""
        if (count, size_bytes) not in self._backlogs:
            stack = self.create_stack()
            topic = self._backlogs[count, size_bytes] = stack.cluster.get_topic("responses")
            settings = {"compression.type": "zstd", "batch.size": 2**18, "linger.ms": 200}
            producer = stack.create_producer(**settings, **{"queue.buffering.max.messages": count})
            for index, event in enumerate(self.generate_events(count, size_bytes)):
                producer.produce(topic, event, b"%032x" % index, partition=index % PARTITION_COUNT)
            assert producer.flush(120) == 0
        return self._backlogs[count, size_bytes]

    def assert_agreement(self, name, outcomes):
        """Compare pairs of exchange index and outcome with the library. Return the agreement."""
        matches = [
            outcome == self.expected_outcomes[index % len(self.expected_outcomes)]
            for index, outcome in outcomes
        ]
        agreement = sum(matches) / len(matches)
        assert agreement >= _MIN_AGREEMENT, f"{name} agrees on only {agreement:.1%} of verdicts"
        return agreement

    def run_interleaved(self, measurements):
        """Call the `measurements` in turn for each round, and return each one's median values."""
        runs = defaultdict(list)
        for _ in range(1 if self.is_quick else 3):
            for name, measure in measurements.items():
                runs[name].append(measure())
                values = (f"{key} {value:.5g}" for key, value in runs[name][-1].items())
                print_progress(f"  {name}: {', '.join(values)}")
        return {
            name: {key: median(run[key] for run in results) for key in results[0]}
            for name, results in runs.items()
        }

    @contextmanager
    def run_process(self, *command, env=None):
        log_path = self.directory / f"{uuid.uuid4().hex}.log"
        with log_path.open("wb") as file:
            process = psutil.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=env
            )
        try:
            yield process
        except Exception:
            print_progress(log_path.read_text()[-3000:])
            raise
        finally:
            for member in list_process_tree(process):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()


def list_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def read_cpu_seconds(*processes):
    """Read Linux's per-process CPU clocks, because psutil's resolution is 10 ms."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def measure_cpu_microseconds(calls, seconds):
    """Return the mean CPU time per call, including child processes, over whole passes."""

    def read_clock():
        return time.process_time() + sum(os.times()[2:4])

    start, call_count = read_clock(), 0
    while not call_count or read_clock() - start < seconds:
        for call in calls:
            call()
        call_count += len(calls)
    return (read_clock() - start) / call_count * 1e6


def print_progress(text):
    print(text, file=sys.stderr, flush=True)
