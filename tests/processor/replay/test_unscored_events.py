"""Events that are blocked without scoring: unreadable responses, and unknown policy names."""

import pytest

from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.replay import FileCommand, invoke_cli, invoke_json, write_events

RULES = {"min_output_chars": 20, "thresholds": {"min_faithfulness": 0.5}}
UNREADABLE_RESPONSES = [{"error": {"message": "Rate limit"}}, {"text": "Hello"}]


def list_scored_events(prefix="e", **fields):
    """The policy decides 2 good answers and 2 bad ones correctly."""
    return [
        build_event(f"{prefix}{label}{n}", answer, "When?", [VALID_ANSWER], label=label, **fields)
        for label, answer in (("good", VALID_ANSWER), ("bad", "Cats fly to Mars on Mondays."))
        for n in range(2)
    ]


def list_unreadable_events(count):
    return [
        build_event(f"u{n}", response=UNREADABLE_RESPONSES[n % 2], label="bad" if n else "good")
        for n in range(count)
    ]


@pytest.fixture
def command(tmp_path):
    """Compares two equal directories of the policies `a` and `b`."""
    for directory in (tmp_path / "new", tmp_path / "old"):
        directory.mkdir()
        for name in "ab":
            write_policy(directory / f"{name}.yaml", name=name, **RULES)
    file = write_events(tmp_path / "events.jsonl", list_scored_events())
    return FileCommand("replay", tmp_path / "new", file, tmp_path / "old", ("--labels", file))


def get_error(command, *options):
    result = invoke_cli(*command, *options)
    assert result.exit_code == 2, result.output
    return result.stderr


@pytest.mark.parametrize("named_events", [[], list_scored_events("a", policy="a")])
@pytest.mark.parametrize(
    "options",
    [
        ["--fail-if-worse"],
        ["--fail-on-change", "30%"],
        ["--no-baseline", "--min-true-positive-rate", "90%"],
    ],
)
def test_gates_fail_if_events_lack_a_default_policy(command, options, named_events):
    write_events(command.events, list_scored_events() + named_events)
    if "--no-baseline" in options:
        command.old_policy = None
    assert "--default-policy" in get_error(command, *options)
    assert invoke_cli(*command, *options, "--default-policy", "a").exit_code == 0


def test_calibration_names_the_default_policy(command):
    command.name, command.old_policy = "calibrate", None
    assert "--default-policy" in get_error(command)


def test_a_removed_policy_is_a_change(command):
    write_events(command.events, list_scored_events(policy="b"))
    (command.policy / "b.yaml").unlink()
    assert invoke_json(*command)["transitions"] == {"allow->block": 2}
    assert "2 changed" in get_error(command, "--fail-on-change", "1%")
    assert "Failed" in get_error(command, "--fail-if-worse")


def test_unreadable_responses_are_left_out_of_the_rates(command):
    write_events(command.events, list_scored_events(policy="a") + list_unreadable_events(3))
    command.options += "--default-policy", "a"
    labels = invoke_json(*command, "--fail-if-worse")["labels"]
    assert (labels["good_count"], labels["bad_count"], labels["unscored"]) == (2, 2, 3)
    assert labels["candidate"]["false_positives"] == 0
    failure = get_error(command, "--min-true-positive-rate", "75%")
    assert "stops 2 of 4 bad answers (50%), counting 2 that could not be scored" in failure
    command.name, command.old_policy = "calibrate", None
    output = invoke_json(*command, "--max-false-positive-rate", 0)
    result = output["policies"]["a"]
    assert (result["reached"], result["fitted"]["good"], result["fitted"]["bad"]) == (True, 2, 2)
    assert "Left out: 3 labels of events that were not scored." in output["notes"]


def test_gates_fail_if_most_responses_are_unreadable(command):
    write_events(command.events, list_scored_events() + list_unreadable_events(5))
    command.options += "--default-policy", "a"
    assert "5 of 9 labelled events had no readable" in get_error(command, "--fail-if-worse")
    command.old_policy = None
    stderr = get_error(command, "--no-baseline", "--fail-on-change", "80%")
    assert "No readable answer in 5 events" in stderr
    assert "more than half of the 9 events did not test the policy" in stderr


def test_a_request_log_gets_a_note_that_names_import(command):
    write_events(command.events, [b'{"request": {}, "response": {}}'])
    command.options = ()
    assert "scoregate import" in invoke_json(*command)["notes"][1]
