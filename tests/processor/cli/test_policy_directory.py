"""The offline commands on a directory of policies, and on traffic of several tenants."""

import json

import pytest
import yaml

from tests.support.events import build_chat_response, build_event, write_policy
from tests.support.replay import invoke_cli, invoke_json, list_state_files, write_events

__all__ = ["list_state_files"]

EMAIL_ANSWER = "Write to jo@example.com about the parcel."
MASK_RULES = {"assertions": [{"type": "not-regex", "value": r"\S+@\S+", "on_fail": "mask"}]}


def write_directory(directory, **support_rules):
    (directory / "billing").mkdir(parents=True)
    write_policy(directory / "support.yaml", "support", **support_rules or {"min_output_chars": 5})
    write_policy(directory / "billing/policy-config.yaml", "billing", min_output_chars=500)
    return directory


@pytest.fixture
def directory(tmp_path):
    return write_directory(tmp_path / "live")


@pytest.fixture
def events(tmp_path):
    names = ["support", "support", "billing", "nobody", None]
    lines = [build_event(f"e{i}", EMAIL_ANSWER, policy=name) for i, name in enumerate(names)]
    return write_events(tmp_path / "events.jsonl", lines)


def score_events(*arguments):
    decisions = map(json.loads, invoke_cli("score", *arguments).stdout.splitlines())
    return [(decision["policy"]["name"], decision["reason_code"]) for decision in decisions]


def test_score_selects_each_events_policy(directory, events):
    assert score_events("--policy", directory, "--default-policy", "support", events) == [
        ("support", "ok"),
        ("support", "ok"),
        ("billing", "quality.too_short"),
        ("nobody", "quality.unknown_policy"),
        ("support", "ok"),
    ]
    assert score_events("--policy", directory, events)[-1] == ("", "quality.unknown_policy")
    single_file_results = score_events("--policy", directory / "support.yaml", events)
    assert single_file_results[2] == ("billing", "quality.unknown_policy")


def test_request_body_cannot_select_a_policy(directory, tmp_path):
    request = {"policy": "support", "metadata": {"policy": "support"}, "messages": []}
    events = write_events(tmp_path / "events.jsonl", [build_event("e", request=request)])
    results = score_events("--policy", directory, "--default-policy", "billing", events)
    assert results == [("billing", "quality.too_short")]


@pytest.mark.parametrize(
    "command", [["score"], ["policy", "lint"], ["calibrate", "--block-rate", 0]]
)
def test_shared_name_is_an_error(directory, command):
    write_policy(directory / "copy.yaml", "support", min_output_chars=1)
    result = invoke_cli(*command, "--policy", directory)
    assert result.exit_code == 2
    assert "several files have the pack.name 'support'" in result.output


def test_lint_reports_every_file(directory):
    (directory / "bad.yaml").write_text("policy: [")
    result = invoke_cli("policy", "lint", "--file", directory)
    assert result.exit_code == 2
    assert "bad.yaml: 1 error" in result.output
    assert result.output.count(": 0 errors") == 2


def test_lint_warns_of_a_file_without_a_name(directory):
    (directory / "sales.yaml").write_text("policy: {quality-scorer: {min_output_chars: 5}}")
    result = invoke_cli("policy", "lint", "--strict", "--file", directory)
    assert (result.exit_code, result.output.count("no pack.name")) == (2, 1)


def test_tests_directory_of_no_policy_is_an_error(directory):
    (directory / "tests/suport").mkdir(parents=True)
    result = invoke_cli("policy", "test", "--pack-dir", directory)
    assert (result.exit_code, "suport: no policy file" in result.output) == (2, True)


def test_each_policy_runs_its_own_tests_and_a_case_can_expect_an_action(tmp_path):
    directory = write_directory(tmp_path / "live", **MASK_RULES)
    write_policy(directory / "untested.yaml", "untested", min_output_chars=1)
    for path, action in [("tests/support", "mask"), ("billing/tests", "retry")]:
        (directory / path).mkdir(parents=True)
        case = {"input": {"upstream_response": build_chat_response(EMAIL_ANSWER)}}
        (directory / path / "a.json").write_text(
            json.dumps(case | {"expected": {"action": action}})
        )
    result = invoke_cli("policy", "test", "--pack-dir", directory)
    assert result.exit_code == 2
    assert "actual    action=none" in result.output
    assert "1 passed, 1 failed, 0 errors, 1 skipped" in result.output


def test_replay_of_a_directory_counts_changes_by_policy(directory, events, tmp_path):
    candidate = write_directory(tmp_path / "new", **MASK_RULES)
    report, changes = tmp_path / "report.html", tmp_path / "changes.jsonl"
    output = invoke_json(
        *("replay", "--policy", candidate, "--against", directory, "--file", events),
        *("--default-policy", "billing", "--report", report, "--changes", changes),
    )
    assert output["transitions"] == {"allow->mask": 2}
    assert output["policies"]["support"] == {"compared": 2, "changed": 2}
    assert output["policies"]["billing"] == {"compared": 2, "changed": 0}
    change = json.loads(changes.read_text().splitlines()[0])
    assert change["policy"] == "support"
    assert (change["new"]["outcome"], change["new"]["action"]) == ("fallback", "mask")
    assert "From support 1" in report.read_text()
    assert "From billing" not in report.read_text()


@pytest.mark.parametrize(
    ("name", "baseline", "options", "expected_count"),
    [
        ("support", ".", ["--default-policy", "billing"], 2),
        ("support", ".", ["--default-policy", "support"], 3),
        ("support", ".", [], 2),
        ("v2", ".", ["--tenant", "support"], 2),
        ("v2", "support.yaml", [], 3),
    ],
)
def test_candidate_file_replays_only_its_tenant(
    directory, events, tmp_path, name, baseline, options, expected_count
):
    candidate = write_policy(tmp_path / "candidate.yaml", name, min_output_chars=500)
    against = "--against", directory / baseline
    output = invoke_json("replay", "--policy", candidate, *against, "--file", events, *options)
    assert output["events"] == output["changed"] == expected_count
    assert output["other_tenants"] == 5 - expected_count
    assert "1 of 'billing'" in output["notes"][0]


def test_calibrate_fits_each_policy_to_its_own_events(tmp_path):
    directory = write_directory(tmp_path / "live", thresholds={"min_relevancy": 0.5})
    write_policy(directory / "idle.yaml", "idle", thresholds={"min_relevancy": 0.5})
    write_policy(directory / "sales.yaml", "sales", thresholds={"min_coherence": 0.5})
    names = ["support"] * 3 + ["sales"] * 2 + ["billing"]
    lines = [build_event(f"e{index}", policy=name) for index, name in enumerate(names)]
    command = "calibrate", "--policy", directory, "--block-rate", 0
    command += "--file", write_events(tmp_path / "events.jsonl", lines)
    output = invoke_json(*command)
    assert {name: r["events"] for name, r in output["policies"].items()} == {
        "sales": 2,
        "support": 3,
    }
    assert "'idle'" in output["notes"][-1]
    documents = yaml.safe_load_all(invoke_cli(*command).stdout)
    assert [list(d["thresholds"]) for d in documents] == [["min_coherence"], ["min_relevancy"]]
    assert invoke_json(*command, "--tenant", "sales")["events"] == 2
