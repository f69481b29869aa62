import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from scoregate_schemas import Decision
from scoregate_schemas.decision import compute_decision_id
from scoregate_scorer import Scorer
from tests.support.caller import post
from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.models import MockModelServer
from tests.support.provider import Provider
from tests.support.remote import RUBRIC
from tests.support.replay import get_counts, invoke_cli, invoke_json, list_state_files, write_events  # noqa: F401
from tests.support.replay_history import encode_decisions
from tests.support.stack import wait_until

ANSWERS = [
    VALID_ANSWER,
    "No.",
    "Soon, I hope.",
]  # the old policy blocks one, and the new policy two
EVENTS = [build_event(f"e{n}", ANSWERS[n % 3]) for n in range(90)]


@pytest.fixture
def old_policy(tmp_path):
    return write_policy(tmp_path / "old.yaml", min_output_chars=5)


@pytest.fixture
def new_policy(tmp_path):
    return write_policy(tmp_path / "new.yaml", version="2", min_output_chars=20)


def build_arguments(stack, policy, *options):
    return stack.build_command("replay", "--policy", policy, *options)[3:]


def read_decision_counts(stack):
    """Return the `decision_count` of each published replay status."""
    records = stack.read_values("policies")
    return [record["replay"]["decision_count"] for record in records if "replay" in record]


@contextmanager
def run_live_traffic(gateway):
    """Yield the list of the HTTP statuses that the callers receive."""

    def send_requests():
        while not stop.wait(0.02):
            statuses.append(post(gateway, VALID_ANSWER).status_code)

    stop, statuses = Event(), []
    with ThreadPoolExecutor() as threads:
        future = threads.submit(send_requests)
        try:
            yield statuses
        finally:
            stop.set()
        future.result()


def test_replay_during_live_traffic_is_exact_and_has_no_side_effects(
    stack, old_policy, new_policy, tmp_path
):
    def export_decisions(*options):
        lines = invoke_cli("audit", "export", "--db", url, *options).stdout.splitlines()
        return {decision["decision_id"]: decision for decision in map(json.loads, lines)}

    url = f"sqlite:///{tmp_path}/audit.db"
    stack.create_topics()
    worker = stack.start_service("process", "--policy", old_policy)
    stack.start_service("audit", "sink", "--db", url)
    stack.produce_records("responses", [*EVENTS, *EVENTS[:30], b"nonsense"])
    with Provider() as provider:
        gateway = stack.start_gateway(provider.url)
        wait_until(lambda: len(export_decisions()) == 90)
        assert get_counts(invoke_json(*build_arguments(stack, old_policy))) == {
            "unchanged": 90,
            "invalid": 1,
        }
        with run_live_traffic(gateway) as statuses:
            wait_until(lambda: len(export_decisions()) > 90)
            output = invoke_json(*build_arguments(stack, new_policy, "--publish", "--id", "trial"))
    assert output["transitions"] == {"allow->block": 30}
    assert (output["events"] > 90, set(statuses)) == (True, {200})

    live = stack.read_values("decisions", 120 + len(statuses))
    assert worker.stop_process() == 0
    assert (len(live), stack.fetch_lag()) == (120 + len(statuses), 0)
    published = stack.read_values("replays")
    by_id = {decision["decision_id"]: decision for decision in published}
    assert len(by_id) == len(published) == output["events"]
    wait_until(lambda: export_decisions("--replay", "trial") == by_id)
    wait_until(lambda: export_decisions().keys() == {decision["decision_id"] for decision in live})
    assert all(decision in live for decision in export_decisions().values())
    assert {decision["replay_id"] for decision in live} == {None}

    decision = Decision.model_validate(by_id[compute_decision_id(EVENTS[2], "trial")])
    assert (decision.event_id, decision.outcome, decision.replay_id) == ("e2", "block", "trial")
    events_by_position = {
        (m.partition(), m.offset()): m.value() for m in stack.read_records("responses")
    }
    assert events_by_position[decision.source.partition, decision.source.offset] == EVENTS[2]
    assert decision.policy.fingerprint in {p["fingerprint"] for p in stack.read_values("policies")}

    rejection = invoke_cli(*build_arguments(stack, old_policy, "--publish", "--id", "trial"))
    assert (rejection.exit_code, "under another policy" in rejection.stderr) == (2, True)

    stack.produce_records("responses", [build_event("waiting")])
    offsets = stack.fetch_offsets("workers")
    assert invoke_json(*build_arguments(stack, new_policy))["no_baseline"] == 1
    assert stack.fetch_offsets("workers") == offsets


def test_first_recorded_decision_is_the_baseline(stack, old_policy, new_policy, tmp_path):
    stack.create_topics().produce_records("responses", EVENTS[:18])
    unusable_records = [
        *(b"nonsense", b"[]", b'{"decision_id": 5}', None),
        *encode_decisions(old_policy, EVENTS[:3], reason_code="quality.expired"),
        *encode_decisions(old_policy, EVENTS[3:6], degraded=True),
    ]
    stack.produce_records("decisions", unusable_records, partition=0)
    stack.produce_records("decisions", encode_decisions(old_policy, EVENTS[:12]), partition=2)
    stack.produce_records("decisions", encode_decisions(new_policy, EVENTS[:15]), partition=1)
    policies = [
        Scorer.from_file(policy).policy.build_record().encode()
        for policy in (old_policy, new_policy)
    ]
    stack.produce_records("policies", policies, key=b"any")
    report = tmp_path / "report.html"
    output = invoke_json(
        *build_arguments(
            stack, new_policy, "--report", report, "--include-text", "--since", "0001-01-01"
        )
    )
    assert get_counts(output) == {"changed": 2, "unchanged": 7, "no_baseline": 9}
    for text in ("min_output_chars: 5", "No difference.", "Soon, I hope."):
        assert text in report.read_text()


def test_labels_are_counted_only_where_there_is_a_baseline(stack, old_policy, new_policy, tmp_path):
    stack.create_topics().produce_records("responses", EVENTS[:6])
    stack.produce_records("decisions", encode_decisions(old_policy, EVENTS[:3]))
    labels_path, mistakes_path = tmp_path / "labels.csv", tmp_path / "mistakes.jsonl"
    labels_path.write_text("e0,good\ne1,bad\ne2,bad\ne5,good")
    options = "--labels", labels_path, "--mistakes", mistakes_path, "--fail-if-worse", "--json"
    result = invoke_cli(*build_arguments(stack, new_policy, *options))
    labels = json.loads(result.stdout)["labels"]
    assert (labels["good_count"], labels["bad_count"], labels["no_baseline"]) == (1, 2, 1)
    assert (labels["baseline"]["true_positives"], labels["candidate"]["true_positives"]) == (1, 2)
    assert (result.exit_code, "stops 1 good answer, and" in result.stderr) == (2, True)
    mistake = json.loads(mistakes_path.read_text())
    assert (mistake["event_id"], mistake["old"], mistake["regression"]) == ("e5", None, False)


def test_file_is_compared_with_the_decisions_topic(stack, old_policy, new_policy, tmp_path):
    file = write_events(tmp_path / "events.jsonl", EVENTS)
    missing = invoke_cli(*build_arguments(stack, new_policy, "--file", file))
    assert (missing.exit_code, "--no-baseline" in missing.stderr) == (1, True)
    stack.create_topics().produce_records("decisions", encode_decisions(old_policy, EVENTS[:30]))
    result = invoke_cli(*build_arguments(stack, new_policy, "--file", file))
    assert (
        f"Baseline  the decisions recorded in {stack.cluster.get_topic('decisions')}"
        in result.stdout
    )
    assert "Changed   10 of 30" in result.stdout
    assert "No baseline for 60 events" in result.stderr
    result = invoke_cli(
        *build_arguments(stack, old_policy, "--file", file, "--fail-on-change", "5%")
    )
    assert (result.exit_code, "60 with no baseline" in result.stderr) == (2, True)


def test_worker_lag_neither_fails_the_gate_nor_lowers_the_change_rate(
    stack, old_policy, new_policy
):
    stack.create_topics().produce_records("responses", EVENTS)
    stack.produce_records("decisions", encode_decisions(old_policy, EVENTS[:60]))
    result = invoke_cli(*build_arguments(stack, old_policy, "--fail-on-change", "0"))
    assert (result.exit_code, "No baseline for 30 events" in result.stderr) == (0, True)
    result = invoke_cli(*build_arguments(stack, new_policy, "--fail-on-change", "30%"))
    assert (result.exit_code, "20 of 60 events (33.3%) changed" in result.stderr) == (2, True)


def test_range_uses_record_timestamps_and_reports_retention(stack, old_policy, new_policy):
    stack.create_topics()
    for hours, events in [(5, EVENTS[:10]), (1, EVENTS[10:30]), (3, EVENTS[30:70])]:
        stack.produce_records(
            "responses", events, partition=0, timestamp=int(time.time() - hours * 3600) * 1000
        )
    replay = build_arguments(stack, new_policy, "--against", old_policy)
    output = invoke_json(*replay, "--since", "4h", "--until", "2h")
    assert (output["events"], output["notes"]) == (40, [])

    admin = AdminClient({"bootstrap.servers": stack.cluster.brokers})
    for deletion in admin.delete_records(
        [TopicPartition(stack.cluster.get_topic("responses"), 0, 5)]
    ).values():
        deletion.result()
    output = invoke_json(*replay, "--since", "6h")
    assert (output["events"], "Retention has removed" in output["notes"][0]) == (65, True)
    assert invoke_json(*replay, "--since", "4h")["notes"] == []


def test_killed_replay_is_marked_unfinished_and_resumes_over_its_first_range(
    stack, old_policy, tmp_path
):
    stack.create_topics().produce_records("responses", EVENTS)
    stack.produce_records("decisions", encode_decisions(old_policy, EVENTS))
    with MockModelServer() as models:
        models.grader.delay_seconds = 0.1
        new_policy = write_policy(
            tmp_path / "new.yaml", grader=models.grader.build_section(), assertions=[RUBRIC]
        )
        options = "--publish", "--id", "long"
        with subprocess.Popen(
            stack.build_command("replay", "--policy", new_policy, *options)
        ) as process:
            wait_until(lambda: len(models.grader.requests) > 36)
            process.kill()
        assert read_decision_counts(stack) == [None]
        stack.produce_records("responses", [build_event("later")])
        models.grader.delay_seconds = 0
        assert get_counts(invoke_json(*build_arguments(stack, new_policy, *options))) == {
            "changed": 30,
            "unchanged": 60,
        }
        assert len(models.grader.requests) <= 90 + 16
    assert read_decision_counts(stack) == [None, None, 90]
    published = {json.loads(m.value())["decision_id"] for m in stack.read_records("replays")}
    assert published == {compute_decision_id(raw, "long") for raw in EVENTS}


def test_rewritten_events_find_their_baseline_by_event_id(stack, old_policy, new_policy, tmp_path):
    indented_events = [json.dumps(json.loads(raw), indent=2).encode() for raw in EVENTS]
    stack.create_topics().produce_records("responses", indented_events)
    stack.produce_records("decisions", encode_decisions(old_policy, indented_events))
    tail = stack.build_command("tail", "--topic", "responses", "--from-start", "--to-end")
    file, changes_path = tmp_path / "events.jsonl", tmp_path / "changes.jsonl"
    file.write_bytes(subprocess.check_output(tail))
    output = invoke_json(
        *build_arguments(stack, new_policy, "--file", file, "--changes", changes_path)
    )
    assert get_counts(output) == {"changed": 30, "unchanged": 60}
    assert "Matched by event_id: 90 events" in output["notes"][0]
    changes = map(json.loads, changes_path.read_text().splitlines())
    expected_ids = set(map(compute_decision_id, indented_events[2::3]))
    assert {change["decision_id"] for change in changes} == expected_ids


@pytest.mark.parametrize("has_endpoint", [False, True])
def test_baseline_from_another_nli_scorer_is_reported(stack, tmp_path, monkeypatch, has_endpoint):
    events = [build_event(f"e{n}", VALID_ANSWER, context=[VALID_ANSWER]) for n in range(4)]
    policy = write_policy(tmp_path / "policy.yaml", thresholds={"min_accuracy": 0.1})
    stack.create_topics().produce_records("responses", events)
    with MockModelServer() as models:
        stack.produce_records("decisions", encode_decisions(policy, events[:1]))
        monkeypatch.setenv("VERDICTAN_NLI_ENDPOINT", models.nli.url)
        stack.produce_records("decisions", encode_decisions(policy, events[1:]))
        if not has_endpoint:
            monkeypatch.delenv("VERDICTAN_NLI_ENDPOINT")
        output = invoke_json(*build_arguments(stack, policy))
    assert output["other_scorer"] == (1 if has_endpoint else 3)
    (note,) = output["notes"]
    assert ("the workers used the NLI service" in note) != has_endpoint


def test_baseline_from_another_scorer_version_is_reported(stack, old_policy):
    stack.create_topics().produce_records("responses", EVENTS)
    stack.produce_records("decisions", encode_decisions(old_policy, EVENTS, scorer_version="0.0.1"))
    output = invoke_json(*build_arguments(stack, old_policy))
    assert output["other_scorer"] == 90
    assert "the workers used scorer 0.0.1" in output["notes"][0]


def test_recorded_decision_with_a_failed_judge_is_a_baseline(stack, tmp_path):
    stack.create_topics().produce_records("responses", EVENTS[:3])
    with MockModelServer() as models:
        models.judge.status = 400
        policy = write_policy(
            tmp_path / "p.yaml", min_output_chars=5, judge=models.judge.build_section()
        )
        decisions = encode_decisions(policy, EVENTS[:3])
        assert all(json.loads(decision)["degraded"] for decision in decisions)
        stack.produce_records("decisions", decisions)
        assert get_counts(invoke_json(*build_arguments(stack, policy))) == {"unchanged": 3}


def test_report_redacts_a_stored_policy_record(stack, old_policy, new_policy, tmp_path):
    record = Scorer.from_file(old_policy).policy.build_record()
    webhook = {"type": "webhook", "config": {"url": "https://hooks.example/services/S3cr3t"}}
    record.document["policy"]["quality-scorer"]["assertions"] = [webhook]
    stack.create_topics().produce_records("responses", EVENTS[:3])
    stack.produce_records("decisions", encode_decisions(old_policy, EVENTS[:3]))
    stack.produce_records("policies", [record.encode()], key=b"any")
    invoke_json(*build_arguments(stack, new_policy, "--report", tmp_path / "r.html"))
    page = (tmp_path / "r.html").read_text()
    assert ("hooks.example" in page, "S3cr3t" in page) == (True, False)


def test_selected_segments_are_compared_with_recorded_decisions(stack, old_policy, new_policy):
    """The worker lags for 6 of the selected events, which must not fail the gate."""
    events = [
        build_event(f"e{n}", ANSWERS[n % 3], metadata={"region": n % 2, "answer": n % 3})
        for n in range(60)
    ]
    stack.create_topics()
    stack.produce_records("responses", events)
    stack.produce_records("decisions", encode_decisions(old_policy, events[:48]))
    options = "--metadata", "region=1", "--by", "metadata.answer", "--max-newly-allowed", "0"
    output = invoke_json(*build_arguments(stack, new_policy, *options, "--publish"))
    assert get_counts(output) == {"changed": 8, "unchanged": 16, "no_baseline": 6}
    assert [(s["key"]["metadata.answer"], s["newly_stopped_rate"]) for s in output["segments"]] == [
        ("2", 1),
        ("0", 0),
        ("1", None),
    ]
    published_ids = {decision["event_id"] for decision in stack.read_values("replays")}
    assert published_ids == {f"e{n}" for n in range(1, 60, 2)}
