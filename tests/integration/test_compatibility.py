"""The first release's services and data work with the current code, as in a rolling upgrade."""

import json
import subprocess

import httpx2 as httpx
import pytest

from scoregate_schemas import Decision, PolicyRecord, Receipt, read_event
from scoregate_scorer.policy.model import DEFAULT_FALLBACK_MESSAGE
from tests.support.caller import post
from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.provider import Provider
from tests.support.release import RELEASE_COMMIT, extract_release
from tests.support.remedies import CARD, MASK_RULES, RETRY_RULE
from tests.support.stack import SCOREGATE, wait_until


@pytest.fixture(scope="module")
def release_environment(tmp_path_factory):
    """The environment variables under which `scoregate` runs the released source."""
    if (environment := extract_release(tmp_path_factory.mktemp("release"))) is None:
        pytest.skip(f"the git history does not include {RELEASE_COMMIT}")
    return environment


@pytest.fixture
def policy(tmp_path):
    return write_policy(tmp_path / "policy.yaml", min_output_chars=20)


def request_answer(gateway, answer):
    """The provider echoes the question, so `answer` is also the question."""
    body = {"model": "m", "messages": [{"role": "user", "content": answer}]}
    return httpx.post(f"{gateway.url}/v1/chat/completions", json=body, timeout=30)


def assert_policy_is_enforced(gateway):
    allowed, blocked = request_answer(gateway, VALID_ANSWER), request_answer(gateway, "No.")
    assert allowed.json()["choices"][0]["message"]["content"] == VALID_ANSWER
    assert blocked.status_code == 400
    assert "quality.too_short" in blocked.text


def test_released_gateway_and_sink_work_with_the_current_worker(
    stack, release_environment, tmp_path
):
    assertions = [RETRY_RULE, *MASK_RULES["assertions"]]
    policy = write_policy(tmp_path / "policy.yaml", min_output_chars=20, assertions=assertions)
    database_options = "--db", f"sqlite:///{tmp_path}/audit.db"
    stack.start_service("audit", "sink", *database_options, env=release_environment)
    stack.start_worker(policy)
    with Provider() as provider:
        gateway = stack.start_gateway(provider.url, env=release_environment)
        assert_policy_is_enforced(gateway)
        assert request_answer(gateway, "A draft, of a good length.").status_code == 400
        masked = request_answer(gateway, f"Card {CARD} is on file.").json()
        assert masked["choices"][0]["message"]["content"] == DEFAULT_FALLBACK_MESSAGE
    wait_until(lambda: stack.fetch_lag("audit", "decisions") == 0)
    command = [*SCOREGATE, "audit", "export", *database_options]
    exported = subprocess.check_output(command, env=release_environment).splitlines()
    assert sorted(exported) == sorted(record.value() for record in stack.read_records("decisions"))


def test_current_gateway_works_with_a_released_worker_whose_group_is_protected(
    stack, policy, release_environment, prefix
):
    released_worker = stack.start_worker(policy, env=release_environment)
    with Provider() as provider:
        gateway = stack.start_gateway(provider.url, "--policy-header", "X-Policy")
        assert_policy_is_enforced(gateway)
        misrouted = post(gateway, headers={"X-Policy": "other"})  # that worker ignores the name
        assert (misrouted.status_code, VALID_ANSWER in misrouted.text) == (503, False)

        second_group = "process", "--policy", policy, "--group", f"{prefix}.shadow"
        assert b"already writes" in stack.run_command(*second_group).stderr
        assert released_worker.stop_process() == 0
        assert b"already writes" in stack.run_command(*second_group).stderr

        stack.start_worker(policy)
        assert_policy_is_enforced(gateway)
    assert [d["scorer_version"] == "0.1.0" for d in stack.read_values("decisions")].count(True) == 3


def test_released_topic_records_and_audit_database_open(
    stack, policy, release_environment, tmp_path
):
    database_options = "--db", f"sqlite:///{tmp_path}/audit.db"
    sink = stack.start_service("audit", "sink", *database_options, env=release_environment)
    with Provider() as provider:
        gateway = stack.start_gateway(provider.url, "--timeout", 0.2, env=release_environment)
        timed_out_event_id = request_answer(gateway, VALID_ANSWER).headers["x-request-id"]
    events = [build_event("allowed", metadata={"tenant": "t1"}), build_event("blocked", "No.")]
    stack.produce_records("responses", events)
    stack.start_worker(policy, env=release_environment)
    stack.read_values("decisions", 3)
    wait_until(
        lambda: not any(stack.fetch_lag("audit", kind) for kind in ("decisions", "receipts"))
    )
    assert sink.stop_process() == 0

    event_ids = {read_event(record.value()).event_id for record in stack.read_records("responses")}
    assert event_ids == {timed_out_event_id, "allowed", "blocked"}
    assert {
        Decision.model_validate(d).event_id for d in stack.read_values("decisions")
    } == event_ids
    assert Receipt.model_validate(stack.read_values("receipts")[0]).event_id == timed_out_event_id
    assert PolicyRecord.model_validate(stack.read_values("policies")[0]).name == "test"

    def run_audit(*arguments):
        return subprocess.check_output([*SCOREGATE, "audit", *arguments, *database_options])

    run_audit("migrate")
    exported = run_audit("export").splitlines()
    assert sorted(exported) == sorted(record.value() for record in stack.read_records("decisions"))
    assert json.loads(run_audit("export", "--metadata", "tenant=t1"))["event_id"] == "allowed"
    assert b"timeout" in run_audit("show", timed_out_event_id)
