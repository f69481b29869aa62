"""`replay --file --against`, which needs no Kafka."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from lxml import html

from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.replay import FileCommand, get_counts, invoke_cli, invoke_json, write_events
from tests.support.stack import SCOREGATE

BAN = {"type": "not-icontains", "name": "no-secrets", "value": "secret"}
ANSWERS = [
    VALID_ANSWER,
    "Soon, I hope.",
    "The secret is that it never left the depot.",
    VALID_ANSWER,
]


@pytest.fixture
def replay_command(tmp_path):
    """Of 40 events, the new policy blocks 10 short ones and allows 10 with a banned word."""
    old = write_policy(tmp_path / "old.yaml", min_output_chars=5, assertions=[BAN])
    new = write_policy(tmp_path / "new.yaml", version="2", min_output_chars=20)
    events = [
        build_event(f"e{n}", ANSWERS[n % 4], created_at=f"2027-01-01T12:{n:02}:00Z")
        for n in range(40)
    ]
    file = write_events(tmp_path / "events.jsonl", events)
    return FileCommand("replay", new, file, old)


def append_lines(replay_command, *lines):
    replay_command.events.write_bytes(replay_command.events.read_bytes() + b"\n".join(lines))


def test_transitions_and_their_causes_are_counted(replay_command, tmp_path, list_state_files):
    output = invoke_json(*replay_command, "--changes", tmp_path / "changes.jsonl")
    assert get_counts(output) == {"changed": 20, "unchanged": 20}
    assert output["transitions"] == {"allow->block": 10, "block->allow": 10}
    assert output["checks"] == {
        "allow->block": {"quality.too_short": 10},
        "block->allow": {"no-secrets": 10},
    }
    changes = list(map(json.loads, (tmp_path / "changes.jsonl").read_text().splitlines()))
    assert [c["event_id"] for c in changes] == [f"e{n}" for n in range(40) if n % 4 in (1, 2)]
    assert (changes[0]["source"], changes[0]["checks"]) == ("line 2", {"quality.too_short": 13})
    assert list_state_files() == []


def test_changed_action_is_a_change_but_changed_reason_is_not(replay_command):
    write_policy(replay_command.old_policy, min_output_chars=1000)
    write_policy(replay_command.policy, min_sentences=9)
    assert invoke_json(*replay_command)["changed"] == 0
    write_policy(replay_command.policy, min_sentences=9, failure_action={"action": "fallback"})
    assert invoke_json(*replay_command)["checks"] == {"block->fallback": {"failure_action": 40}}


def test_duplicates_count_once_and_invalid_lines_are_reported(replay_command):
    first = replay_command.events.read_bytes().splitlines()[1]
    append_lines(
        replay_command,
        first,
        b"nonsense",
        build_event("e1", "Same id, other bytes, so another event."),
    )
    output = invoke_json(*replay_command)
    assert get_counts(output) == {"changed": 20, "unchanged": 21, "invalid": 1}
    assert "line 42: not JSON" in output["notes"][0]


def test_time_range_uses_created_at(replay_command):
    append_lines(replay_command, build_event("undated"))
    output = invoke_json(
        *replay_command, "--since", "2027-01-01T12:10:00Z", "--until", "2027-01-01T12:18:00Z"
    )
    assert output["events"] == 8
    assert output["notes"] == ["Left out of the time range: 1 event with no created_at."]


def test_sample_is_deterministic(replay_command, tmp_path):
    write_events(replay_command.events, [build_event(f"e{n}", "Too short.") for n in range(1000)])
    for name in "ab":
        assert (
            150
            < invoke_json(*replay_command, "--sample", "20%", "--changes", tmp_path / name)[
                "events"
            ]
            < 250
        )
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()


@pytest.mark.parametrize(("limit", "exit_code"), [("0.5", 0), ("49%", 2), ("0", 2)])
def test_gate_fails_above_its_limit(replay_command, limit, exit_code):
    result = invoke_cli(*replay_command, "--fail-on-change", limit)
    assert result.exit_code == exit_code
    assert ("Failed: 20 of 40 events (50%) changed" in result.stderr) == bool(exit_code)


def test_gate_fails_with_nothing_to_compare(replay_command, tmp_path):
    write_events(replay_command.events, [])
    result = invoke_cli(
        *replay_command, "--fail-on-change", "100%", "--report", tmp_path / "r.html"
    )
    assert (result.exit_code, "nothing to compare" in result.stderr) == (2, True)
    assert "Nothing could be compared" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sample", "0"], "above 0"),
        (["--fail-on-change", "2"], "write 0.02 or 2%"),
        (["--fail-on-change", "1"], "ambiguous; write 1% or 100%"),
        (["--fail-on-change", "1.0"], "ambiguous; write 1% or 100%"),
        (["--fail-on-change", "nan"], "write 0.02 or 2%"),
        (["--since", "1h", "--until", "2h"], "before --until"),
        (["--id", "a\nb"], "printable"),
        (["--include-text"], "needs --report"),
        (["--report", "no/such/directory/r.html"], "directory is missing"),
        (["--changes", "-"], "name a file"),
        (["--against", "missing.yaml"], "cannot read the policy"),
    ],
)
def test_invalid_options_are_rejected(replay_command, options, message):
    result = invoke_cli(*replay_command, *options)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_output_may_not_overwrite_an_input(replay_command):
    assert (
        "would overwrite" in invoke_cli(*replay_command, "--changes", replay_command.events).stderr
    )


def test_policy_with_lint_errors_is_rejected(replay_command):
    write_policy(replay_command.policy, assertions=[{"type": "contanis", "value": "x"}])
    result = invoke_cli(*replay_command)
    assert (result.exit_code, "contanis" in result.stderr) == (2, True)


def test_control_characters_in_ids_are_escaped(replay_command):
    write_events(replay_command.events, [build_event("\x1b[2J[red]\nx", "Too short.")])
    assert "\\x1b[2J[red]\\nx  allow -> block" in invoke_cli(*replay_command).stdout


def test_stdin_is_read_without_importing_the_kafka_client(replay_command):
    command = [
        sys.executable,
        "-X",
        "importtime",
        *SCOREGATE[1:],
        *replace(replay_command, events="-"),
        "--json",
    ]
    process = subprocess.run(command, input=replay_command.events.read_bytes(), capture_output=True)
    assert json.loads(process.stdout)["changed"] == 20
    assert b"sqlite3" in process.stderr
    assert b"aiokafka" not in process.stderr


def test_report_shows_the_change_and_no_answer_text(replay_command, tmp_path):
    invoke_json(*replay_command, "--report", tmp_path / "r.html")
    page = html.parse(tmp_path / "r.html").getroot()
    assert "+     min_output_chars: 20" in page.xpath("//ins/text()")
    assert page.xpath("//table[@class='matrix']//td/text()") == ["20", "10", "10", "0"]
    assert {"old 5", "new 20", "old 5: 0%", "new 20: 25%"} <= set(page.xpath("//svg/text/text()"))
    assert "depot" not in page.text_content()
    assert not page.xpath("//script | //link | //*[@src] | //*[@href]")


def test_included_text_is_escaped(replay_command, tmp_path):
    markup = "</pre>\n<img src=x>"
    write_events(replay_command.events, [build_event("<script>\u202e", markup, query="<b>Why?")])
    invoke_json(*replay_command, "--report", tmp_path / "r.html", "--include-text")
    page = html.parse(tmp_path / "r.html").getroot()
    assert page.xpath("//tr[@class='text']//pre/text()") == ["<b>Why?", markup]
    assert "<script>\\u202e" in page.xpath("//code/text()")
    assert not page.xpath("//script | //img")


def test_invalid_events_count_against_the_gate(replay_command):
    write_events(
        replay_command.events, [build_event("valid"), *(b"{}" + b"x" * n for n in range(999))]
    )
    result = invoke_cli(*replay_command, "--fail-on-change", "1%")
    assert result.exit_code == 2
    assert "999 of 1,000 events (99.9%) changed or could not be compared (999 invalid)" in (
        result.stderr
    )
    assert invoke_cli(*replay_command, "--fail-on-change", "100%").exit_code == 0


def test_undated_events_count_against_the_gate_of_a_time_range(replay_command):
    dated_event = build_event("dated", created_at="2027-01-01T12:00:00Z")
    write_events(replay_command.events, [dated_event, build_event("undated")])
    result = invoke_cli(*replay_command, "--since", "2026-01-01", "--fail-on-change", "1%")
    assert (result.exit_code, "1 with no created_at" in result.stderr) == (2, True)


def test_every_file_is_read(replay_command, tmp_path):
    duplicate = replay_command.events.read_bytes().splitlines()[0]
    events = [duplicate, build_event("extra", "Too short."), b"nonsense"]
    second_file = write_events(tmp_path / "second.jsonl", events)
    changes_path = tmp_path / "changes.jsonl"
    output = invoke_json(*replay_command, "--file", second_file, "--changes", changes_path)
    assert get_counts(output) == {"changed": 21, "unchanged": 20, "invalid": 1}
    assert f"line 3 of {second_file}: not JSON" in output["notes"][0]
    last_change = json.loads(changes_path.read_text().splitlines()[-1])
    assert last_change["source"] == f"line 2 of {second_file}"
    result = invoke_cli(*replay_command, "--file", second_file, "--report", second_file)
    assert "would overwrite" in result.stderr


def test_report_omits_the_secret_in_a_webhook_url(replay_command, tmp_path):
    for path, token in [
        (replay_command.old_policy, "OldToken"),
        (replay_command.policy, "NewToken"),
    ]:
        url = f"http://127.0.0.1:9/services/{token}"
        webhook = {"type": "webhook", "when": "tool_turn", "config": {"url": url}}
        write_policy(path, min_output_chars=5, assertions=[webhook])
    invoke_json(*replay_command, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert ("Token" in page, "such as credentials" in page) == (False, True)
