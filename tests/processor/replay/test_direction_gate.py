"""`--max-newly-allowed` and `--max-newly-stopped`."""

from math import comb

import orjson
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from scoregate_processor.replay.change_counts import NEWLY_STOPPED, ChangeCounts, Share
from scoregate_processor.replay.direction_gate import DirectionGate, Violation
from scoregate_processor.replay.result_rows import SummaryPair
from scoregate_schemas.decision import UNKNOWN_POLICY, UNREADABLE_RESPONSE
from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.replay import FileCommand, invoke_cli, invoke_json, write_events


def encode_test_summary(outcome):
    """`outcome` can also be the reason of an unscored block, or None for a missing decision."""
    if outcome in (UNKNOWN_POLICY, UNREADABLE_RESPONSE):
        return orjson.dumps(("block", [outcome], "f", "1", None, "test"))
    return outcome and orjson.dumps((outcome, [], "f", "1", None, "test"))


@pytest.mark.parametrize(
    ("old", "new", "is_recorded", "expected"),
    [
        ("allow", "allow", False, []),
        ("allow", "mask", False, ["stopped"]),
        ("retry", "allow", False, ["allowed"]),
        ("block", "mask", False, []),
        ("allow", None, True, ["stopped"]),
        ("block", None, True, ["allowed"]),
        (None, None, True, ["allowed", "stopped"]),
        (None, "allow", False, ["allowed"]),
        (None, "block", False, ["stopped"]),
        (None, "allow", True, []),
        ("allow", UNKNOWN_POLICY, True, ["stopped"]),
        (UNKNOWN_POLICY, UNKNOWN_POLICY, False, ["allowed", "stopped"]),
        (UNKNOWN_POLICY, UNKNOWN_POLICY, True, []),
        (UNREADABLE_RESPONSE, UNREADABLE_RESPONSE, False, []),
    ],
)
def test_event_counts_in_each_direction_that_it_may_have_taken(old, new, is_recorded, expected):
    counts = ChangeCounts({SummaryPair(encode_test_summary(old), encode_test_summary(new)): 1})
    violations = DirectionGate(0, 0).find_violations(counts, is_recorded)
    assert [violation.direction.new_state for violation in violations] == expected


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0.001, 0.9))
def test_p_value_is_the_binomial_tail(changed_count, total, limit):
    assume(limit < changed_count / total <= 1)
    expected = sum(
        comb(total, count) * limit**count * (1 - limit) ** (total - count)
        for count in range(changed_count, total + 1)
    )
    violation = Violation(NEWLY_STOPPED, Share(changed_count, total), 0, limit)
    assert violation.compute_p_value() == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.fixture
def replay_command(tmp_path):
    """The new policy allows 3 of 4 stopped answers, and stops 2 of 96 allowed ones."""
    ban = {"type": "not-icontains", "value": "secret"}
    old = write_policy(tmp_path / "old.yaml", min_output_chars=5, assertions=[ban])
    new = write_policy(tmp_path / "new.yaml", version="2", min_output_chars=20)
    answers = [f"Secret. {VALID_ANSWER}"] * 3 + ["No"] + ["Soon, I hope."] * 2 + [VALID_ANSWER] * 94
    events = [build_event(f"e{index}", answer) for index, answer in enumerate(answers)]
    return FileCommand("replay", new, write_events(tmp_path / "events.jsonl", events), old)


def append_events(replay_command, events):
    write_events(replay_command.events, [*replay_command.events.read_bytes().splitlines(), *events])


def test_summary_has_both_shares(replay_command):
    output = invoke_json(*replay_command)
    assert (output["newly_allowed"], output["newly_allowed_rate"]) == (3, 3 / 4)
    assert (output["newly_stopped"], output["newly_stopped_rate"]) == (2, 2 / 96)
    stdout = invoke_cli(*replay_command).stdout
    assert "3 of 4 stopped (75%) are now allowed" in stdout
    assert "2 of 96 allowed (2.1%) are now stopped" in stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fail-on-change", "5%", "--max-newly-allowed", "75%"], None),
        (["--max-newly-stopped", "2.1%"], None),
        (["--max-newly-allowed", "74%"], "3 of 4 stopped answers (75%) would now be allowed, and"),
        (["--max-newly-stopped", "2%"], "2 of 96 allowed answers (2.1%) would now be stopped, and"),
        (["--gate-segments", "--max-newly-stopped", "2%"], "--gate-segments needs --by"),
        (["--gate-segments", "--by", "model"], "--gate-segments needs --by"),
    ],
)
def test_gate_fails_above_its_limit(replay_command, options, message):
    result = invoke_cli(*replay_command, *options)
    assert result.exit_code == (2 if message else 0)
    assert message in result.stderr if message else "Failed" not in result.stderr


def test_provider_errors_do_not_dilute_the_stopped_answers(replay_command):
    error = {"error": {"message": "overloaded"}}
    append_events(replay_command, [build_event(f"x{n}", response=error) for n in range(50)])
    assert "3 of 4 stopped" in invoke_cli(*replay_command, "--max-newly-allowed", "10%").stderr
    append_events(replay_command, [build_event(f"y{n}", response=error) for n in range(51)])
    result = invoke_cli(*replay_command, "--max-newly-allowed", "100%")
    assert (result.exit_code, "did not test the policy" in result.stderr) == (2, True)


def test_invalid_events_count_as_changed(replay_command):
    append_events(replay_command, [b"damaged"])
    result = invoke_cli(*replay_command, "--max-newly-allowed", "75%")
    assert result.exit_code == 2
    assert "4 of 5 stopped answers (80%) would now be allowed, counting 1 that" in result.stderr


def test_empty_denominator_passes_with_a_note(replay_command):
    write_events(replay_command.events, [build_event("allowed")])
    output = invoke_json(*replay_command, "--max-newly-allowed", "0")
    assert output["newly_allowed_rate"] is None
    assert output["notes"] == [
        "No compared answer was stopped before, so these events do not test --max-newly-allowed."
    ]


def test_only_the_stop_rate_can_be_limited_without_a_baseline(replay_command):
    replay_command.old_policy, replay_command.options = None, ("--no-baseline",)
    assert invoke_cli(*replay_command, "--max-newly-stopped", "3%").exit_code == 0
    assert "3 of 100 allowed" in invoke_cli(*replay_command, "--max-newly-stopped", "2%").stderr
    result = invoke_cli(*replay_command, "--max-newly-allowed", "3%")
    assert (result.exit_code, "needs a baseline" in result.stderr) == (2, True)
