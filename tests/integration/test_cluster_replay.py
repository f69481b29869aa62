"""Replay on a real Dask scheduler with two workers, which all tests of this module share."""

import json
import shutil
import signal
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import dask.config
import pytest

from scoregate_processor.local.ports import iterate_free_ports
from scoregate_processor.replay.cluster import executor
from scoregate_schemas.decision import compute_decision_id
from tests.support.archive import archive_records
from tests.support.dask_cluster import REMOVE_SCOREGATE, DaskCluster
from tests.support.events import build_event, write_policy
from tests.support.models import MockModelServer
from tests.support.remote import RUBRIC
from tests.support.replay import get_counts, invoke_cli, invoke_json, list_state_files  # noqa: F401
from tests.support.replay_history import (
    build_events,
    collect_output,
    compact_events,
    encode_decisions,
    encode_policy,
)
from tests.support.s3 import s3, s3_server  # noqa: F401
from tests.support.stack import Stack, wait_until

EVENTS = build_events(120)
TIMEOUT_SETTING = "distributed.comm.timeouts.connect"
OTHER_VERSION = "patch('scoregate_scorer.decision_builder.SCORER_VERSION', '9.9')"


@pytest.fixture(scope="module", autouse=True)
def start_s3_early(request):
    """A new SeaweedFS delays its first commit by 20 s, which the other tests can use."""
    if shutil.which("weed"):
        request.getfixturevalue("s3_server")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One worker is a daemonic child of a nanny and has two threads, as Dask's default one has."""
    with DaskCluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.start_worker("daemonic", "--nanny", "--nthreads", 2)
        cluster.start_worker("plain")
        yield cluster


@pytest.fixture
def scheduler_options(cluster, monkeypatch):
    monkeypatch.setattr(executor, "_MIN_SLICE_RECORDS", 1)
    cluster.wait_for_workers()
    return "--scheduler", cluster.address


@pytest.fixture(scope="module")
def history(cluster, brokers, tmp_path_factory):
    """Topics in which copies of an event, and of its decision, are in several slices."""
    directory = tmp_path_factory.mktemp("history")
    stack = Stack(brokers, f"test-{uuid.uuid4().hex[:12]}", directory).create_topics()
    stack.old_policy = write_policy(directory / "old.yaml", min_output_chars=5)
    stack.new_policy = write_policy(
        directory / "new.yaml", min_output_chars=20, thresholds={"min_faithfulness": 0.3}
    )
    other_tenant_event = build_event("other", policy="other")
    stack.produce_records("responses", [*EVENTS[:80], b"nonsense", *EVENTS[:9]], partition=0)
    stack.produce_records("responses", [*EVENTS[60:], other_tenant_event], partition=1)
    stack.produce_records("responses", EVENTS[60:66], partition=2)
    old_decisions = encode_decisions(stack.old_policy, EVENTS[:114])
    new_decisions = encode_decisions(stack.new_policy, EVENTS[:30])
    stack.produce_records("decisions", [*old_decisions, *new_decisions[:15]], partition=2)
    stack.produce_records("decisions", new_decisions[15:], partition=0)
    stack.produce_records("policies", [encode_policy(stack.old_policy)], key=b"any")
    return stack


@pytest.fixture
def models():
    with MockModelServer() as models:
        yield models


@pytest.fixture
def graded_replay(history, models, tmp_path):
    """The arguments of a replay that makes one paid call for each of `EVENTS`."""
    grader = models.grader.build_section()
    policy = write_policy(
        tmp_path / "graded.yaml", min_output_chars=20, grader=grader, assertions=[RUBRIC]
    )
    return build_arguments(history, "--policy", policy)


def build_arguments(stack, *options, command="replay"):
    return stack.build_command(command, "--policy", stack.new_policy, *options)[3:]


def assert_error(result, *phrases, exit_code=1):
    message = result.stderr.splitlines()[-1]
    assert (result.exit_code, [phrase for phrase in phrases if phrase not in message]) == (
        exit_code,
        [],
    ), result.output


@pytest.mark.parametrize("variant", ["recorded", "against", "directory"])
def test_output_equals_that_of_one_machine(history, scheduler_options, tmp_path, variant):
    labels_path = tmp_path / "labels.csv"
    labels_path.write_text("\n".join(f"e{n},{'bad' if n % 3 else 'good'}" for n in range(50)))
    (tmp_path / "policies").mkdir()
    for name in ("test", "other"):
        write_policy(tmp_path / f"policies/{name}.yaml", name, min_output_chars=20)
    options = {
        "recorded": ["--labels", labels_path, "--by", "metadata.shop"],
        "against": ["--against", history.old_policy, "--sample", "0.6", "--metadata", "shop=s1"],
        "directory": [
            "--policy",
            tmp_path / "policies",
            "--default-policy",
            "test",
            "--no-baseline",
        ],
    }[variant]
    arguments = build_arguments(history, *options)
    output = collect_output(tmp_path, *arguments, *scheduler_options)
    assert output == collect_output(tmp_path, *arguments)
    assert output["summary"]["changed"] > 0
    if variant == "recorded":
        expected_counts = {"changed": 38, "unchanged": 76, "no_baseline": 6, "invalid": 1}
        assert get_counts(output["summary"]) == expected_counts


def test_calibration_equals_that_of_one_machine(history, scheduler_options):
    arguments = build_arguments(history, "--block-rate", "70%", command="calibrate")
    assert invoke_json(*arguments, *scheduler_options) == invoke_json(*arguments)


def test_each_event_is_published_once(history, scheduler_options, tmp_path):
    arguments = build_arguments(history)
    output = collect_output(tmp_path, *arguments, *scheduler_options, "--publish")
    assert output == collect_output(tmp_path, *arguments)
    published_ids = [decision["decision_id"] for decision in history.read_values("replays")]
    assert sorted(published_ids) == sorted(compute_decision_id(raw, "compared") for raw in EVENTS)
    assert history.read_values("policies")[-1]["replay"]["decision_count"] == len(EVENTS)


def test_child_processes_start_in_a_daemonic_worker(history, scheduler_options, tmp_path):
    assertion = {"type": "python", "value": "tests.support.user_checks:is_long"}
    policy = write_policy(tmp_path / "python.yaml", assertions=[assertion])
    output = invoke_json(*build_arguments(history, "--policy", policy), *scheduler_options)
    assert output["transitions"] == {"allow->block": 38}


def test_paid_calls_are_announced_bounded_and_made_once(graded_replay, scheduler_options, models):
    models.grader.delay_seconds = 0.02
    result = invoke_cli(*graded_replay, *scheduler_options, "--concurrency", "5", "--json")
    assert "up to 120 paid model calls, retries aside, 5 at a time" in result.stderr
    assert json.loads(result.stdout)["transitions"] == {"allow->block": 38}
    assert len(models.grader.requests) == 120
    assert 2 < models.grader.peak_active_count <= 5  # one task makes at most 2 at a time


def test_ctrl_c_and_resume_pay_for_no_call_twice(
    graded_replay, history, scheduler_options, models, tmp_path
):
    models.grader.delay_seconds = 0.05
    command = [*history.build_command()[:3], *map(str, graded_replay), *scheduler_options]
    with subprocess.Popen([*command, "--id", "compared"], stderr=subprocess.PIPE) as process:
        wait_until(lambda: len(models.grader.requests) > 8)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert len(models.grader.requests) < 120
    models.grader.delay_seconds = 0
    output = collect_output(tmp_path, *graded_replay, *scheduler_options, "--concurrency", "30")
    assert len(models.grader.requests) == 120
    assert output == collect_output(tmp_path, *graded_replay, "--concurrency", "30")


def test_killed_worker_changes_no_output(
    cluster, graded_replay, scheduler_options, models, tmp_path
):
    arguments = *graded_replay, "--concurrency", "9"
    expected_output = collect_output(tmp_path, *arguments)
    models.grader.delay_seconds = 0.05
    with ThreadPoolExecutor() as threads:
        future = threads.submit(collect_output, tmp_path, *arguments, *scheduler_options)
        wait_until(lambda: models.grader.active_count == 9)  # so each thread has a task
        cluster.kill_worker("plain")
        cluster.start_worker("plain")
        assert future.result() == expected_output
    assert 120 < len(models.grader.requests) - 120 <= 120 + 4 * 9


@pytest.mark.parametrize(
    ("patch_code", "cause"),
    [
        (OTHER_VERSION, "scorer version is 9.9 on the worker"),
        (
            "patch.dict('os.environ', VERDICTAN_NLI_ENDPOINT='http://nli.invalid')",
            "VERDICTAN_NLI_ENDPOINT is set on the worker and not set on the client",
        ),
        (
            "patch.dict('os.environ', SCOREGATE_SASL_PASSWORD='canary')",
            "Kafka credentials from its own",
        ),
    ],
    ids=["version", "nli", "kafka"],
)
def test_worker_with_other_settings_is_refused(
    cluster, history, scheduler_options, tmp_path, patch_code, cause
):
    policy = write_policy(tmp_path / "nli.yaml", thresholds={"min_accuracy": 0.1})
    with cluster.patch_worker("plain", patch_code):
        result = invoke_cli(*build_arguments(history, "--policy", policy), *scheduler_options)
    assert_error(result, cluster.list_addresses()["plain"], cause)
    assert "canary" not in result.output + cluster.read_logs()


def test_api_key_is_not_sent_to_the_workers(
    history, scheduler_options, models, tmp_path, monkeypatch
):
    monkeypatch.setenv("CLIENT_ONLY_KEY", "canary")
    grader = models.grader.build_section(secret_key_ref={"env": "CLIENT_ONLY_KEY"})
    policy = write_policy(tmp_path / "policy.yaml", grader=grader, assertions=[RUBRIC])
    result = invoke_cli(*build_arguments(history, "--policy", policy), *scheduler_options)
    assert_error(result, "the Dask worker", "not set: CLIENT_ONLY_KEY")
    assert not models.grader.requests


@pytest.mark.parametrize(
    ("setup_code", "cause"),
    [
        (f"from unittest.mock import patch; {OTHER_VERSION}.start()", "another engine version"),
        (REMOVE_SCOREGATE, "lacks this version of Scoregate"),
    ],
    ids=["version", "not-installed"],
)
def test_worker_that_joins_during_a_run_is_refused(
    cluster, graded_replay, scheduler_options, models, setup_code, cause
):
    models.grader.delay_seconds = 0.1
    with ThreadPoolExecutor() as threads:
        future = threads.submit(
            invoke_cli, *graded_replay, *scheduler_options, "--concurrency", "1"
        )
        wait_until(lambda: models.grader.requests)
        cluster.start_worker("late", setup_code=setup_code)
        try:
            assert_error(future.result(), cause)
        finally:
            cluster.kill_worker("late")


def test_archive_on_s3_is_compacted_during_a_run(
    cluster,
    history,
    graded_replay,
    scheduler_options,
    models,
    s3,  # noqa: F811
):
    def patch_workers(**changes):
        patch_code = f"patch.dict('os.environ', {s3.variables | changes!r})"
        for name in cluster.workers:
            patches.enter_context(cluster.patch_worker(name, patch_code))

    url = archive_records(
        s3.create_url(),
        responses=EVENTS[:60],
        decisions=encode_decisions(history.old_policy, EVENTS),
    )
    archive_records(url, responses=EVENTS[50:])
    closed_port_option = "--brokers", f"127.0.0.1:{next(iterate_free_ports())}"
    source_options = "--archive", url, "--responses-topic", "scoregate.responses"
    arguments = *graded_replay, *source_options, *closed_port_option, *scheduler_options
    with ExitStack() as patches, ThreadPoolExecutor() as threads:
        patch_workers()
        models.grader.delay_seconds = 1
        future = threads.submit(invoke_json, *arguments, "--concurrency", "6")
        wait_until(lambda: models.grader.requests or future.done())
        compact_events(url)
        assert len(models.grader.requests) < 60  # so the second file has not been read
        models.grader.delay_seconds = 0
        assert get_counts(future.result()) == {"changed": 40, "unchanged": 80}
        assert len(models.grader.requests) == 120

        patch_workers(AWS_SECRET_ACCESS_KEY="canary")
        result = invoke_cli(*arguments)
    assert_error(result, "the Dask worker", f"cannot use the archive {url}")
    assert "canary" not in result.output


def test_unreachable_scheduler_and_missing_workers_are_reported(history, tmp_path):
    empty_cluster = DaskCluster(tmp_path)
    arguments = build_arguments(history, "--scheduler", empty_cluster.address)
    with dask.config.set({TIMEOUT_SETTING: 0.3}):
        assert_error(invoke_cli(*arguments), "cannot connect to the Dask scheduler at")
    tls_option = "--scheduler", empty_cluster.address.replace("tcp", "tls")
    assert_error(invoke_cli(*arguments, *tls_option), "DASK_DISTRIBUTED__COMM__TLS__")
    with empty_cluster:
        empty_cluster.wait_for_workers()
        with dask.config.set({TIMEOUT_SETTING: 0.5}):
            assert_error(invoke_cli(*arguments), "has had no workers for 0.5 s")
        with ThreadPoolExecutor() as threads:
            future = threads.submit(invoke_cli, *arguments)
            wait_until(lambda: empty_cluster.read_logs().count("Receive client connection") == 3)
            empty_cluster.scheduler.kill()
            assert_error(future.result(), "lost the connection to the Dask scheduler")


@pytest.mark.parametrize("option", ["--file", "--workers"])
def test_options_of_one_machine_are_rejected(history, cluster, option):
    value = {"--file": history.new_policy, "--workers": 2}[option]
    result = invoke_cli(*build_arguments(history, "--scheduler", cluster.address, option, value))
    assert_error(result, "--scheduler", option, exit_code=2)


def test_a_port_that_accepts_but_never_responds_is_an_error(history):
    with socket.create_server(("127.0.0.1", 0)) as server, dask.config.set({TIMEOUT_SETTING: 0.1}):
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        result = invoke_cli(*build_arguments(history), "--scheduler", address)
    assert (result.exit_code, "no scheduler responds there" in result.stderr) == (1, True)
