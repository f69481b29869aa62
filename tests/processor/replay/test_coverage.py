"""Replay reports unscored events, and an untested threshold fails the gate."""

import json

import pytest

from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.replay import FileCommand, invoke_cli, invoke_json, write_events

FAITHFULNESS = {"min_faithfulness": 0.1}
TOOL_BAN = {"type": "not-contains", "name": "tool-ban", "value": "x", "when": "tool_turn"}
TOOL_CALL = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}


@pytest.fixture
def replay_command(tmp_path):
    """Ten events with no context."""
    old = write_policy(tmp_path / "old.yaml", min_output_chars=1)
    file = write_events(tmp_path / "events.jsonl", [build_event(f"e{n}") for n in range(10)])
    return FileCommand("replay", tmp_path / "new.yaml", file, old)


def build_grounded_event(event_id):
    return build_event(event_id, VALID_ANSWER, context=[VALID_ANSWER])


def invoke_gate(replay_command):
    return invoke_cli(*replay_command, "--fail-on-change", "0")


@pytest.mark.parametrize(
    ("rules", "name"),
    [
        ({"thresholds": FAITHFULNESS}, "min_faithfulness"),
        ({"thresholds": {"min_accuracy": 0.5, "min_coherence": 0}}, "min_accuracy"),
        (
            {"industry_profiles": {"Legal": FAITHFULNESS}},
            "industry_profiles.legal.min_faithfulness",
        ),
        ({"assertions": [TOOL_BAN]}, "tool-ban"),
    ],
)
def test_new_rule_that_scored_no_event_fails_the_gate(replay_command, rules, name):
    write_policy(replay_command.policy, **rules)
    result = invoke_gate(replay_command)
    assert "Changed   0 of 10" in result.stdout
    assert result.exit_code == 2
    assert f"Failed: no event was scored for {name}." in result.stderr


@pytest.mark.parametrize(
    ("rules", "exit_code"),
    [
        ({"thresholds": FAITHFULNESS}, 2),
        ({"industry_profiles": {"Legal": FAITHFULNESS}}, 0),
        ({"assertions": [TOOL_BAN]}, 0),
    ],
)
def test_unchanged_assertion_or_absent_profile_only_gets_a_note(replay_command, rules, exit_code):
    for path in (replay_command.policy, replay_command.old_policy):
        write_policy(path, **rules)
    result = invoke_gate(replay_command)
    assert (result.exit_code, "No event was scored for" in result.stderr) == (exit_code, True)


def test_assertion_in_audit_mode_does_not_fail_the_gate(replay_command):
    write_policy(
        replay_command.policy, min_output_chars=1, assertions=[TOOL_BAN | {"mode": "audit"}]
    )
    assert invoke_gate(replay_command).exit_code == 0


def test_profile_whose_events_are_all_unscored_fails_the_gate(replay_command):
    legal_event = json.loads(build_event("legal"))
    legal_event["request"]["verdictan"] = {"industry": "LEGAL"}
    write_events(
        replay_command.events, [build_grounded_event("a"), json.dumps(legal_event).encode()]
    )
    for path in (replay_command.policy, replay_command.old_policy):
        write_policy(path, thresholds=FAITHFULNESS, industry_profiles={"legal": FAITHFULNESS})
    assert (
        "Failed: no event was scored for industry_profiles.legal"
        in invoke_gate(replay_command).stderr
    )


def test_unscored_events_are_counted(replay_command, tmp_path):
    tool_event = json.loads(build_grounded_event("tool"))
    tool_event["response"]["choices"] = [{"message": {"content": None, "tool_calls": [TOOL_CALL]}}]
    events = [build_grounded_event("a"), build_event("b"), json.dumps(tool_event).encode()]
    write_events(replay_command.events, events)
    write_policy(replay_command.policy, thresholds=FAITHFULNESS)
    output = invoke_json(*replay_command, "--report", tmp_path / "r.html")
    assert (output["unscored"], output["unscored_thresholds"]) == (2, {"min_faithfulness": 2})
    assert "<b>2</b>unscored for min_faithfulness" in (tmp_path / "r.html").read_text()
    result = invoke_gate(replay_command)
    assert (result.exit_code, "Unscored  2 of 3 (66.7%)" in result.stdout) == (0, True)


@pytest.mark.parametrize("is_first", [False, True])
def test_untested_assertion_that_shares_a_name_fails_the_gate(replay_command, is_first):
    tested = {"type": "not-contains", "value": "zzz"}
    untested = tested | {"when": "tool_turn"}
    write_policy(replay_command.old_policy, assertions=[tested])
    write_policy(
        replay_command.policy, assertions=[untested, tested] if is_first else [tested, untested]
    )
    assert "Failed: no event was scored for not-contains." in invoke_gate(replay_command).stderr


@pytest.mark.parametrize(
    "response", [{"text": VALID_ANSWER}, {"error": {"code": 429, "message": "Busy"}}]
)
@pytest.mark.parametrize(("readable_count", "exit_code"), [(0, 2), (2, 2), (3, 0)])
def test_gate_fails_if_most_events_have_no_readable_answer(
    replay_command, response, readable_count, exit_code
):
    unreadable = [json.dumps({"event_id": n, "response": response}).encode() for n in range(3)]
    write_events(
        replay_command.events, unreadable + [build_event(f"e{n}") for n in range(readable_count)]
    )
    write_policy(replay_command.policy, min_output_chars=2)
    result = invoke_gate(replay_command)
    assert (result.exit_code, "No readable answer in 3 events" in result.stderr) == (
        exit_code,
        True,
    )


def test_events_with_no_readable_answer_do_not_lower_the_change_rate(replay_command):
    unreadable = json.dumps({"event_id": "u", "response": {}}).encode()
    write_events(
        replay_command.events, [unreadable, build_event("a", "No."), build_event("b", VALID_ANSWER)]
    )
    write_policy(replay_command.policy, min_output_chars=5)
    result = invoke_cli(*replay_command, "--fail-on-change", "40%")
    assert "Failed: 1 of 2 events (50%) changed" in result.stderr
