# ruff: noqa: F811 (imported fixtures are named again as arguments)
import json

from click.testing import CliRunner

from scoregate_processor.audit.schema_version import open_database
from scoregate_processor.cli import main
from scoregate_processor.local.ports import iterate_free_ports
from tests.support.audit import export_lines, run_audit
from tests.support.events import VALID_ANSWER, build_chat_response, build_event, write_policy
from tests.support.postgres import db, postgres, sqlite  # noqa: F401
from tests.support.replay import invoke_json
from tests.support.review import expire_events, store_decided_events
from tests.support.stack import wait_until


def build_events(event_count):
    return [
        build_event(f"e{n}", response=build_chat_response(f"{n}: {VALID_ANSWER}") | {"id": f"r{n}"})
        for n in range(event_count)
    ]


def test_only_labelled_exchanges_are_copied_and_they_outlast_retention(stack, db, tmp_path):
    events = build_events(200)
    store_decided_events(stack, db, write_policy(tmp_path / "p.yaml", min_output_chars=2), events)
    expire_events(stack, 1)
    labels = {0: "bad", 1: "good", 3: "bad", 4: "good", 150: "bad", 199: "good"}
    rows = "".join(f"r{index},{label}\n" for index, label in labels.items())
    (path := tmp_path / "labels.csv").write_text(f"id,label\n{rows}")
    brokers = "--brokers", stack.cluster.brokers
    result = run_audit(db, "label", "--file", path, *brokers)
    assert result.stdout == "Stored 6 labels: 3 good, 3 bad.\n"
    assert "1 label without the exchange ('r0'): Kafka's retention" in result.stderr

    del labels[0]
    expire_events(stack, 200)
    assert run_audit(db, "label", "e1", "good", *brokers).stderr == ""
    assert f"150: {VALID_ANSWER}" in run_audit(db, "show", "r150", "--exchange", *brokers).stdout
    assert [*map(json.loads, export_lines(db, "--labelled"))] == [
        json.loads(events[index]) | {"label": label} for index, label in labels.items()
    ]
    with open_database(db) as database, database.open_connection() as connection:
        copies = connection.exec_driver_sql("SELECT event FROM audit_exchanges").scalars()
        assert sorted(copies) == sorted(events[index] for index in labels)


def test_no_label_is_stored_while_kafka_is_unreachable(stack, sqlite, tmp_path):
    policy = write_policy(tmp_path / "p.yaml", min_output_chars=2)
    store_decided_events(stack, sqlite, policy, build_events(1))
    brokers = "--brokers", f"127.0.0.1:{next(iterate_free_ports())}"
    result = run_audit(sqlite, "label", "e0", "bad", *brokers, exit_code=1)
    assert "cannot reach Kafka" in result.stderr
    assert "Label" not in run_audit(sqlite, "show", "e0").stdout


def test_feedback_on_a_fallback_message_does_not_label_the_withheld_answer(stack, sqlite, tmp_path):
    rules = {"min_output_chars": 500, "failure_action": {"action": "fallback"}}
    awaited = {"decide_by": "2100-01-01T00:00:00Z"}
    fields = [awaited, awaited, awaited | {"observed": True}, {}]
    events = [
        json.dumps(json.loads(e) | f).encode() for e, f in zip(build_events(4), fields, strict=True)
    ]
    store_decided_events(stack, sqlite, write_policy(tmp_path / "p.yaml", **rules), events)
    (path := tmp_path / "thumbs.csv").write_text("id,label\nr0,bad\ne1,good\nr2,bad\nr3,bad\n")
    result = run_audit(sqlite, "label", "--file", path, "--brokers", stack.cluster.brokers)
    assert "Skipped 1 id ('r0'): the caller got the fallback message" in result.stderr
    exported = map(json.loads, export_lines(sqlite, "--labelled"))
    assert [event["event_id"] for event in exported] == ["e1", "e2", "e3"]
    with open_database(sqlite) as database, database.open_connection() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM audit_exchanges").scalar() == 3


def test_a_log_and_thumbs_become_a_regression_set_that_calibrates_a_policy(stack, sqlite, tmp_path):
    answers = [VALID_ANSWER] * 30 + ["Your parcel sank, so you will get 90 pounds."] * 10
    request = json.loads(build_event("e", context=[VALID_ANSWER]))["request"]
    log = "\n".join(
        json.dumps({"request": request, "response": build_chat_response(text) | {"id": f"r{n}"}})
        for n, text in enumerate(answers)
    )
    rows = "".join(f"r{n};Thumbs {'up' if n < 30 else 'down'}\r\n" for n in range(len(answers)))
    (sheet := tmp_path / "thumbs.csv").write_text(f"March\r\n\r\nCompletion ID;Feedback\r\n{rows}")
    old_policy = write_policy(tmp_path / "old.yaml", thresholds={"min_faithfulness": 0})
    events = CliRunner().invoke(main, ["import"], input=log).stdout_bytes
    assert stack.run_command("publish", "-", stdin=events).returncode == 0
    sink = stack.start_service("audit", "sink", "--db", sqlite)
    stack.start_worker(old_policy)
    wait_until(
        lambda: sink.read_metric("scoregate_audit_stored_total", table="audit_decisions") == 40
    )

    result = run_audit(sqlite, "label", "--file", sheet, "--brokers", stack.cluster.brokers)
    assert result.stdout == "Stored 40 labels: 30 good, 10 bad.\n"
    (path := tmp_path / "regression.jsonl").write_text(
        run_audit(sqlite, "export", "--labelled").stdout
    )
    inputs = "--file", path, "--labels", path
    fit = invoke_json(
        "calibrate", "--policy", old_policy, *inputs, "--max-false-positive-rate", "2%"
    )
    new_policy = write_policy(tmp_path / "new.yaml", thresholds=fit["thresholds"])
    labels = invoke_json("replay", "--policy", new_policy, "--against", old_policy, *inputs)[
        "labels"
    ]
    assert [
        (labels[side]["false_positives"], labels[side]["true_positives"])
        for side in ("baseline", "candidate")
    ] == [(0, 0), (0, 10)]
