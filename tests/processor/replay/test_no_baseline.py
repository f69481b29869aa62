"""`replay --no-baseline`: one policy, a file of events, and no Kafka."""

import pytest
from lxml import html

from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.replay import FileCommand, invoke_cli, invoke_json, write_events

RULES = {"min_output_chars": 20, "thresholds": {"min_faithfulness": 0.5}}


@pytest.fixture
def replay_command(tmp_path):
    """Of 10 answers, 3 are too short, and their documents do not support them."""
    events = [
        build_event(
            f"e{n}", "Cats fly to Mars." if n < 3 else VALID_ANSWER, "When?", [VALID_ANSWER]
        )
        for n in range(10)
    ]
    policy = write_policy(tmp_path / "policy.yaml", **RULES)
    file = write_events(tmp_path / "events.jsonl", events)
    return FileCommand("replay", policy, file, options=("--no-baseline",))


def test_json_counts_stopped_answers_by_check_and_score(replay_command):
    output = invoke_json(*replay_command)
    assert (output["events"], output["stopped"], output["notes"]) == (10, 3, [])
    assert output["checks"]["allow->block"]["quality.too_short"] == 3
    histogram = output["histograms"]["faithfulness"]
    assert (sum(histogram[:5]), sum(histogram[5:])) == (3, 7)


def test_text_and_report_mention_no_comparison(replay_command, tmp_path):
    text = invoke_cli(*replay_command, "--report", tmp_path / "report.html").stdout
    assert "Stopped   3 of 10 (30%)" in text
    assert "  e0  block  quality.too_short" in text
    assert "Scores from" in text
    page = html.parse(tmp_path / "report.html").getroot()
    assert "stops 3 of 10 answers" in page.findtext(".//h1")
    assert "Answers by faithfulness" in page.body.text_content()
    for word in ("Baseline", "Changed", "Policy diff", "->", "→"):
        assert word not in text + page.body.text_content()


def test_each_policy_of_a_directory_gets_its_histograms(replay_command, tmp_path):
    replay_command.policy = tmp_path / "policies"
    replay_command.policy.mkdir()
    for name in "ab":
        write_policy(replay_command.policy / f"{name}.yaml", name=name, **RULES)
    events = [build_event(n, VALID_ANSWER, "When?", [VALID_ANSWER], policy=n) for n in "abc"]
    write_events(replay_command.events, events)
    output = invoke_json(*replay_command, "--report", tmp_path / "report.html")
    assert output["checks"] == {"allow->block": {"quality.unknown_policy": 1}}
    assert {"faithfulness of a", "faithfulness of b"} <= output["histograms"].keys()
    assert "Scores and thresholds of b" in (tmp_path / "report.html").read_text()


def test_against_is_rejected(replay_command):
    result = invoke_cli(*replay_command, "--against", replay_command.policy)
    assert (result.exit_code, "either --against or --no-baseline" in result.stderr) == (2, True)
