"""Failed claims in a replay's terminal output, `--changes` and `--report`."""

import json
from dataclasses import replace

import pytest
from lxml import html

from scoregate_scorer.decision_builder import DecisionBuilder
from tests.support.claims import build_claim, build_evidence
from tests.support.events import build_event, write_policy
from tests.support.replay import FileCommand, invoke_cli, write_events

ANSWER = "Penguins <img src=x> charge $10 for operas."
DOCUMENT = "Basic <script> costs\u202e $25."
CLAIM = build_claim(
    ANSWER, ANSWER, "conflicting_value", "$10", build_evidence(DOCUMENT, DOCUMENT, "$25")
)


@pytest.fixture
def replay_command(tmp_path, monkeypatch):
    """The claims are fixed, so that a change to the scorer does not change the expected text."""
    convert_result = DecisionBuilder.convert_result

    def convert_result_with_claim(*arguments):
        decision = convert_result(*arguments)
        decision["details"]["failed_claims"] = [CLAIM]
        return decision

    monkeypatch.setattr(DecisionBuilder, "convert_result", convert_result_with_claim)
    old = write_policy(tmp_path / "old.yaml", benchmarks={"ragas_faithfulness": True})
    new = write_policy(tmp_path / "new.yaml", thresholds={"min_faithfulness": 0.8})
    events = write_events(tmp_path / "events.jsonl", [build_event("e", ANSWER, context=[DOCUMENT])])
    return FileCommand("replay", new, events, old)


@pytest.mark.parametrize("is_newly_allowed", [False, True])
def test_cause_is_shown_without_any_text_by_default(replay_command, tmp_path, is_newly_allowed):
    if is_newly_allowed:
        replay_command = replace(
            replay_command, policy=replay_command.old_policy, old_policy=replay_command.policy
        )
    report_path, changes_path = tmp_path / "r.html", tmp_path / "changes.jsonl"
    stdout = invoke_cli(*replay_command, "--report", report_path, "--changes", changes_path).stdout
    assert stdout.endswith("\n    failed claim: document 1 has another value\n")
    page_text = html.parse(report_path).getroot().text_content()
    assert "Failed claim: document 1 has another value" in page_text
    assert not any(word in page_text for word in ("Penguins", "Basic", "$10", "$25"))
    change = json.loads(changes_path.read_text())
    assert change["failed_claims"] == [CLAIM]
    assert (change["choice_index"], change["thinking_chars"]) == (0, 0)


def test_included_text_quotes_the_claim_and_its_evidence_as_text(replay_command, tmp_path):
    invoke_cli(*replay_command, "--report", tmp_path / "r.html", "--include-text")
    page = html.parse(tmp_path / "r.html").getroot()
    [item] = page.xpath("//ul[@class='claims']/li")
    assert item.text_content().strip().splitlines() == [
        f"{ANSWER}: $10, but document 1 has $25",
        "Closest evidence, in document 1: Basic <script> costs\\u202e $25.",
    ]
    assert not page.xpath("//script | //img")


def test_scored_claim_reaches_the_output_and_the_changes_file(tmp_path):
    answer, document = "The basic plan costs $10 a month.", "The basic plan costs $25 a month."
    old = write_policy(tmp_path / "old.yaml", min_output_chars=1)
    new = write_policy(tmp_path / "new.yaml", thresholds={"min_faithfulness": 0.8})
    event = build_event("e", answer, context=["Vans leave at noon.", document])
    command = FileCommand("replay", new, write_events(tmp_path / "events.jsonl", [event]), old)
    stdout = invoke_cli(*command, "--changes", tmp_path / "changes.jsonl").stdout
    assert stdout.endswith("\n    failed claim: document 2 has another value\n")
    evidence = build_evidence(document, document, "$25", index=1)
    assert json.loads((tmp_path / "changes.jsonl").read_text())["failed_claims"] == [
        build_claim(answer, answer, "conflicting_value", "$10", evidence)
    ]


def test_claims_are_omitted_if_another_check_stopped_the_answer(replay_command):
    write_policy(replay_command.policy, min_output_chars=500)
    assert invoke_cli(*replay_command).stdout.endswith("allow -> block  quality.too_short\n")
