"""Workers that serve a directory of policies, beside a shadow, on a real Kafka."""

import signal
import socket
import time

from tests.support.events import build_event, write_policy
from tests.support.stack import wait_until


def test_shadow_scores_one_tenant_from_the_end_of_the_log_and_decides_nothing(stack, tmp_path):
    directory = tmp_path / "policies"
    directory.mkdir()
    for name in ("support", "billing"):
        write_policy(directory / f"{name}.yaml", name, min_output_chars=1)
    candidate = write_policy(tmp_path / "candidate.yaml", "support", "2", min_output_chars=500)
    default_option = "--default-policy", "billing"
    stack.create_topics().produce_records("responses", [build_event("old", policy="support")])
    # The shadow starts first, so the live group must claim its topic beside a running group.
    shadow = stack.start_worker(candidate, "--shadow", "trial", *default_option)
    live = stack.start_worker(directory, "--workers", 2, *default_option)
    events = [build_event(name, policy=name) for name in ("support", "billing", "nobody")]
    events += [build_event("late", policy="support", decide_by=time.time() - 60)]
    stack.produce_records("responses", [*events, build_event("unnamed"), b"not JSON"])

    decisions = {d["event_id"]: d for d in stack.read_values("decisions", 6)}
    assert {name: (d["policy"]["name"], d["reason_code"]) for name, d in decisions.items()} == {
        "old": ("support", "ok"),
        "support": ("support", "ok"),
        "billing": ("billing", "ok"),
        "unnamed": ("billing", "ok"),
        "late": ("support", "quality.expired"),
        "nobody": ("nobody", "quality.unknown_policy"),
    }
    wait_until(lambda: not stack.fetch_lag("shadow.trial") and not stack.fetch_lag())
    assert sorted(
        (d["event_id"], d["replay_id"], d["reason_code"]) for d in stack.read_values("replays")
    ) == [("late", "trial", "quality.too_short"), ("support", "trial", "quality.too_short")]
    assert [len(stack.read_records(kind)) for kind in ("decisions", "dead-letters")] == [6, 1]
    assert shadow.read_metric("scoregate_shadow_decisions_total") == 2
    assert shadow.read_metric("scoregate_shadow_skipped_events_total") == 3
    assert "scoregate_" not in shadow.fetch_endpoint("/metrics")[1].replace("scoregate_shadow_", "")
    assert "nobody" not in live.fetch_endpoint("/metrics")[1]

    # Promote the candidate while another tenant's file is invalid.
    (directory / "billing.yaml").write_text("policy: [")
    candidate.replace(directory / "support.yaml")
    live.process.send_signal(signal.SIGHUP)
    fingerprint = stack.read_values("replays")[0]["policy"]["fingerprint"]
    wait_until(lambda: live.log.count(fingerprint) >= 2)
    wait_until(lambda: live.read_metric("scoregate_policy_reload_failing") == 2)
    stack.produce_records("responses", [build_event("a", policy="support"), build_event("b")])
    outcomes = {d["event_id"]: d["outcome"] for d in stack.read_values("decisions", 8)}
    assert (outcomes["a"], outcomes["b"]) == ("block", "allow")


def test_unresponsive_webhook_of_one_tenant_does_not_delay_another(stack, tmp_path):
    directory = tmp_path / "policies"
    directory.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server:  # it never accepts a connection
        webhook = {"type": "webhook", "value": f"http://127.0.0.1:{server.getsockname()[1]}/"}
        write_policy(directory / "slow.yaml", "slow", assertions=[webhook])
        write_policy(directory / "fast.yaml", "fast", min_output_chars=1)
        stack.start_worker(directory, "--max-in-flight", 2)
        events = [build_event(f"slow-{index}", policy="slow") for index in range(20)]
        stack.produce_records(
            "responses", [*events, build_event("fast", policy="fast")], partition=0
        )
        assert stack.read_values("decisions", 1)[0]["event_id"] == "fast"
