import json
import os
import random
import signal
import subprocess
import time
from datetime import UTC, datetime
from hashlib import sha256

import psutil
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from scoregate_schemas import Decision, PolicyRecord
from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.stack import SCOREGATE, wait_until


@pytest.fixture
def policy(tmp_path):
    return write_policy(tmp_path / "policy.yaml", min_output_chars=20)


def index_by_event_id(decisions):
    return {decision["event_id"]: decision for decision in decisions}


def test_published_events_get_the_decisions_that_score_gives(stack, policy):
    lines = b"\r\n".join(build_event(f"e{n}", VALID_ANSWER if n % 3 else "No.") for n in range(300))
    assert stack.run_command("publish", stdin=lines).returncode == 0
    worker = stack.start_worker(policy)
    live = index_by_event_id(stack.read_values("decisions", 300))
    scored = subprocess.run([*SCOREGATE, "score", "--policy", policy], input=lines, stdout=-1)
    offline = index_by_event_id(map(json.loads, scored.stdout.splitlines()))

    volatile_fields = {"decided_at": None, "source": None}
    assert {k: d | volatile_fields for k, d in live.items()} == {
        k: d | volatile_fields for k, d in offline.items()
    }
    remedy_fields = {"action", "masks", "retry_number", "retry_of"}  # omitted while they are null
    assert (
        Decision.model_validate(live["e1"]).model_dump().keys() - remedy_fields == live["e1"].keys()
    )
    assert worker.read_metric("scoregate_decisions_total", outcome="block") == 100
    assert worker.read_metric("scoregate_model_decisions_total", outcome="block") == 100
    assert worker.read_metric("scoregate_failures_total", reason="quality.too_short") == 100
    assert worker.read_metric("scoregate_decision_latency_seconds_count") == 300
    published = PolicyRecord.model_validate(stack.read_values("policies")[0])
    assert published.fingerprint == live["e1"]["policy"]["fingerprint"]

    assert worker.stop_process() == 0
    assert stack.fetch_lag() == 0
    assert len(stack.run_command("tail", "--from-start", "--to-end").stdout.splitlines()) == 300
    assert len(stack.run_command("tail", "--from-start", "--count", 7).stdout.splitlines()) == 7
    assert all(json.loads(line)["level"] == "info" for line in worker.log.splitlines())


def test_invalid_records_are_dead_lettered_and_the_partition_advances(stack, policy):
    worker = stack.start_worker(policy)
    invalid_values = [b"\xff\xfe", b"[1]", None, b'{"event_id": "named"}', b"[" * 5000]
    stack.produce_records(
        "responses", [*invalid_values, build_event("after")], partition=1, key=b"k"
    )

    decisions = index_by_event_id(stack.read_values("decisions", 2))
    wait_until(lambda: stack.fetch_lag() == 0)
    assert decisions["after"]["outcome"] == "allow"
    assert decisions["named"]["reason_code"] == "quality.invalid_event"
    dead_letters = {
        dict(m.headers())["source"].decode(): m for m in stack.read_records("dead-letters")
    }
    topic = stack.cluster.get_topic("responses")
    assert [dead_letters[f"{topic}:1:{n}"].value() for n in range(5)] == invalid_values
    assert dict(dead_letters[f"{topic}:1:3"].headers())["cause"] == b"response: Field required"
    assert worker.read_metric("scoregate_dead_letters_total") == 5
    tail_output = stack.run_command(
        "tail", "--topic", "dead-letters", "--from-start", "--count", 5
    ).stdout
    assert json.loads(tail_output.splitlines()[0])["value_base64"] == "//4="


def test_a_dead_letter_too_large_for_its_topic_is_kept_as_a_hash(stack, policy):
    admin = AdminClient({"bootstrap.servers": stack.cluster.brokers})
    small = NewTopic(
        stack.cluster.get_topic("dead-letters"), 1, config={"max.message.bytes": "2000"}
    )
    admin.create_topics([small])[small.topic].result()
    stack.start_worker(policy)
    incompressible_value = b"".join(sha256(b"%d" % n).digest() for n in range(1000))
    stack.produce_records("responses", [b"small", incompressible_value, b"tiny"], partition=2)

    wait_until(lambda: stack.fetch_lag() == 0)
    dead_letters = {m.value(): dict(m.headers()) for m in stack.read_records("dead-letters")}
    assert dead_letters.keys() == {b"small", None, b"tiny"}
    assert dead_letters[None]["sha256"].decode() == sha256(incompressible_value).hexdigest()


def test_decisions_follow_the_reply_partition_and_the_deadline(stack, policy):
    stack.start_worker(policy)
    trace = b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    for name, reply_partition in {"asked": b"2", "beyond": b"7", "garbled": b"-1"}.items():
        headers = {"reply-partition": reply_partition, "traceparent": trace}
        stack.produce_records("responses", [build_event(name)], partition=0, headers=headers)
    stack.produce_records(
        "responses", [build_event("late", decide_by="2020-01-01T00:00:00Z")], partition=1
    )

    assert (
        index_by_event_id(stack.read_values("decisions", 4))["late"]["reason_code"]
        == "quality.expired"
    )
    records = {m.key(): m for m in stack.read_records("decisions")}
    partitions = {key: m.partition() for key, m in records.items()}
    assert partitions == {b"asked": 2, b"beyond": 1, b"garbled": 0, b"late": 1}
    assert records[b"asked"].headers() == [("traceparent", trace)]


def test_policy_reload_follows_a_symlink_swap_and_ignores_an_invalid_file(stack, tmp_path):
    def replace_symlink(target):
        (tmp_path / "next").symlink_to(target)
        (tmp_path / "next").replace(tmp_path / "policy.yaml")

    def get_active_version(event_id):
        stack.produce_records("responses", [build_event(event_id)])
        return wait_until(lambda: index_by_event_id(stack.read_values("decisions")).get(event_id))[
            "policy"
        ]["version"]

    replace_symlink(write_policy(tmp_path / "one.yaml", version="1", min_output_chars=1))
    worker = stack.start_worker(tmp_path / "policy.yaml")
    replace_symlink(write_policy(tmp_path / "two.yaml", version="2", min_output_chars=2))
    wait_until(lambda: worker.read_metric("scoregate_policy_info", version="2"))
    assert get_active_version("a") == "2"

    replace_symlink(
        write_policy(tmp_path / "bad.yaml", version="3", assertions=[{"type": "contians"}])
    )
    worker.process.send_signal(signal.SIGHUP)
    wait_until(lambda: worker.read_metric("scoregate_policy_reload_failing"))
    assert get_active_version("b") == "2"
    assert "contians" in worker.log
    assert [record["version"] for record in stack.read_values("policies")] == ["1", "2"]


def test_several_workers_share_the_load_and_one_port(stack, policy):
    supervisor = stack.start_worker(policy, "--workers", 2)
    wait_until(lambda: supervisor.log.count('"partitions": 3}') >= 2)  # half of each topic's
    for partition in range(3):
        stack.produce_records("responses", [build_event(f"e{partition}")], partition=partition)
    stack.read_values("decisions", 3)

    counts = [supervisor.read_metric("scoregate_decisions_total", worker=n) for n in "01"]
    assert sorted(counts) == [1, 2]
    children = psutil.Process(supervisor.pid).children()
    assert supervisor.stop_process() == 0
    assert not psutil.wait_procs(children, 10)[1]
    assert stack.fetch_lag() == 0


@pytest.mark.parametrize("command", [["process"], ["publish"], ["tail"]])
def test_an_unreachable_broker_is_one_message_with_its_address(command, policy):
    env = {"SCOREGATE_BROKERS": "127.0.0.1:1", "SCOREGATE_POLICY": str(policy)}
    result = subprocess.run([*SCOREGATE, *command], env=env, input=b"", capture_output=True)
    assert result.returncode == 1
    assert result.stderr.count(b"\n") == 1
    assert b"127.0.0.1:1" in result.stderr


def produce_with_deadline(stack, event_id, clock_offset_seconds, partition=0):
    """As a gateway does whose clock is `clock_offset_seconds` ahead of the worker's."""
    created_at = time.time() + clock_offset_seconds
    times = {"created_at": created_at, "decide_by": created_at + 20}
    fields = {name: datetime.fromtimestamp(t, UTC).isoformat() for name, t in times.items()}
    value = build_event(event_id, **fields)
    stack.produce_records(
        "responses", [value], timestamp=int(created_at * 1000), partition=partition
    )


def test_clock_skew_expires_no_fresh_event_and_a_new_worker_clears_its_backlog(stack, policy):
    stack.create_topics()
    produce_with_deadline(stack, "stale", -60)
    produce_with_deadline(stack, "awaited", 0)
    worker = stack.start_worker(policy)
    produce_with_deadline(stack, "worker-ahead", -30)
    produce_with_deadline(stack, "worker-behind", 30)

    reason_codes = {d["event_id"]: d["reason_code"] for d in stack.read_values("decisions", 4)}
    assert reason_codes.pop("stale") == "quality.expired"
    assert set(reason_codes.values()) == {"ok"}
    assert "clock skew" in worker.log


def test_new_worker_whose_clock_is_behind_clears_its_backlog(stack, policy):
    stack.create_topics()
    produce_with_deadline(stack, "stale", 540)
    produce_with_deadline(stack, "awaited", 600, partition=1)
    stack.start_worker(policy)
    reason_codes = {d["event_id"]: d["reason_code"] for d in stack.read_values("decisions", 2)}
    assert reason_codes == {"stale": "quality.expired", "awaited": "ok"}


def test_small_events_overtake_twelve_large_ones(stack, tmp_path):
    rules = {"benchmarks": {"ragas_faithfulness": True}}
    stack.start_worker(write_policy(tmp_path / "policy.yaml", **rules))
    generator = random.Random(0)
    words = [generator.randbytes(4).hex() for _ in range(30_000)]
    context = [". ".join(" ".join(generator.choices(words, k=12)) for _ in range(64_000))]
    large_events = [build_event(f"large{n}", context=context) for n in range(12)]
    stack.produce_records("responses", [*large_events, build_event("small")], partition=0)

    wait_until(lambda: stack.fetch_lag() == 0, timeout_seconds=100)
    event_ids = [decision["event_id"] for decision in stack.read_values("decisions")]
    assert len(event_ids) == 13
    assert event_ids.index("small") < 6


@pytest.mark.long
def test_event_that_kills_the_worker_is_blocked_and_its_neighbours_are_decided(
    stack, policy, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "from scoregate_scorer.decision_builder import DecisionBuilder\n"
        "score_event = DecisionBuilder.score_event\n"
        "DecisionBuilder.score_event = lambda self, event, *rest: (\n"
        "    os._exit(1) if event.event_id == 'poison' else score_event(self, event, *rest))"
    )
    poison = build_event("poison", observed=True, metadata={"user": "u1"})
    values = [build_event("before"), poison, build_event("after", "No.")]
    stack.create_topics().produce_records("responses", values, partition=0)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    for _ in range(6):
        worker = stack.start_service("process", "--policy", policy, env=environment)
        wait_until(lambda w=worker: w.process.poll() or stack.fetch_lag() == 0)
        if worker.process.poll() is None:
            break

    decisions = index_by_event_id(stack.read_values("decisions"))
    assert {event_id: d["reason_code"] for event_id, d in decisions.items()} == {
        "before": "ok",
        "poison": "quality.invalid_event",
        "after": "quality.too_short",
    }
    assert decisions["poison"]["observed"]
    assert decisions["poison"]["metadata"] == {"user": "u1"}
    assert [record.value() for record in stack.read_records("dead-letters")] == [poison]
