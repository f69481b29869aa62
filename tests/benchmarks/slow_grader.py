"""One worker on real Kafka, with a stub grader that takes 1 s and hangs on the first event.

    python -m tests.benchmarks.slow_grader [--rate 400] [--seconds 10]

Exits 1 if the worker sustains under 200 events per second, or the hung call delays another event.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import datetime
from pathlib import Path

import click
import psutil

from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.kafka import open_shared_brokers
from tests.support.stack import Stack

MIN_EVENTS_PER_SECOND = 200
GRADER_SECONDS = 1
ANSWER = " ".join([VALID_ANSWER] * 17)  # 1 KB


def send_events(stack, rate, seconds):
    """Send at a constant `rate`, the hanging event first. Return each event's scheduled time."""
    producer, topic = stack.create_producer(), stack.cluster.get_topic("responses")
    producer.produce(topic, build_event("hung", "HANG"), partition=0)
    producer.flush(30)
    start_time = time.time()
    scheduled_times = {f"e{index}": start_time + index / rate for index in range(rate * seconds)}
    for event_id, scheduled_time in scheduled_times.items():
        time.sleep(max(0, scheduled_time - time.time()))
        producer.produce(topic, build_event(event_id, ANSWER), key=event_id)
    producer.flush(30)
    return scheduled_times


def measure_worker(stack, grader_url, rate, seconds):
    grader = {"endpoint": grader_url, "model": "stand-in", "timeout_ms": (seconds + 5) * 1000}
    rubric = {"type": "llm-rubric", "value": "Says where the parcel is."}
    policy = write_policy(stack.directory / "policy.yaml", grader=grader, assertions=[rubric])
    worker = psutil.Process(stack.start_worker(policy).pid)
    start_cpu_seconds = sum(worker.cpu_times()[:2])
    scheduled_times = send_events(stack, rate, seconds)
    time.sleep(5)  # reading the topic sooner would take CPU from the worker
    decisions = {
        decision["event_id"]: decision
        for decision in stack.read_values("decisions", len(scheduled_times) + 1)
    }
    cpu_seconds = sum(worker.cpu_times()[:2]) - start_cpu_seconds
    decision_times = {
        event_id: datetime.fromisoformat(decision["decided_at"]).timestamp()
        for event_id, decision in decisions.items()
    }
    hang_end_time = decision_times.pop("hung")
    latencies = statistics.quantiles(
        (decision_times[event_id] - scheduled_times[event_id] for event_id in scheduled_times),
        n=100,
    )
    return {
        "events": len(scheduled_times),
        "allowed": sum(decisions[event_id]["outcome"] == "allow" for event_id in scheduled_times),
        "events_per_second": round(
            len(scheduled_times)
            / (max(decision_times.values()) - scheduled_times["e0"] - GRADER_SECONDS)
        ),
        "p50_seconds": round(latencies[49], 3),
        "p99_seconds": round(latencies[98], 3),
        "worker_cpu_ms_per_event": round(cpu_seconds / len(scheduled_times) * 1000, 2),
        "decided_while_one_hung": sum(
            decision_time < hang_end_time for decision_time in decision_times.values()
        ),
        "hung_call": decisions["hung"]["details"]["assertions"][0].get("error"),
    }


@click.command(help=__doc__)
@click.option("--rate", default=400, help="Events offered per second.")
@click.option("--seconds", default=10)
def main(rate, seconds):
    stub_command = [sys.executable, "-m", "tests.support.models", str(GRADER_SECONDS)]
    with (
        subprocess.Popen(stub_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as models,
        open_shared_brokers(False) as brokers,
        tempfile.TemporaryDirectory() as directory,
        Stack(brokers, f"bench-{uuid.uuid4().hex[:12]}", Path(directory)) as stack,
    ):
        url = models.stdout.readline().decode().strip() + "/v1/chat/completions"
        results = measure_worker(stack, url, rate, seconds)
    print(json.dumps(results, indent=2))
    is_unaffected = results["events"] == results["allowed"] == results["decided_while_one_hung"]
    sys.exit(0 if is_unaffected and results["events_per_second"] >= MIN_EVENTS_PER_SECOND else 1)


if __name__ == "__main__":
    main()
