"""`--metadata`, `--model` and `--by`."""

import json
import pickle

import pytest
from lxml import html

from scoregate_processor.replay import segment_result
from scoregate_processor.replay.event_filter import EventFilter
from scoregate_processor.storage.terms import parse_terms
from scoregate_schemas import read_event
from tests.support.events import VALID_ANSWER, build_chat_response, build_event, write_policy
from tests.support.replay import FileCommand, invoke_cli, invoke_json, write_events

SHORT_ANSWER = "Soon, I hope."


def build_tenant_events(tenant, event_count, short_count, served_model="m-1"):
    for index in range(event_count):
        response = build_chat_response(SHORT_ANSWER if index < short_count else VALID_ANSWER)
        response["model"] = served_model
        yield build_event(f"{tenant}{index}", response=response, metadata={"tenant": tenant})


@pytest.fixture
def replay_command(tmp_path):
    """The new policy stops 10 of acme's 400 answers, and 8 of initech's 20."""
    old = write_policy(tmp_path / "old.yaml", min_output_chars=5)
    new = write_policy(tmp_path / "new.yaml", version="2", min_output_chars=20)
    events = [
        *build_tenant_events("acme", 400, 10),
        *build_tenant_events("initech", 20, 8, "m-2"),
        build_event("anonymous"),
    ]
    return FileCommand("replay", new, write_events(tmp_path / "events.jsonl", events), old)


def read_json_lines(path):
    return list(map(json.loads, path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("options", "model", "expected"),
    [
        (["X-Tenant=acme"], None, True),
        (["x-tenant=Acme"], None, False),
        (["account.id=7", "tags=b", "user=ada"], None, True),
        (['{"account": {"id": 7}}'], None, True),
        (["x-tenant=acme", "tags=c"], None, False),
        ([], "requested", True),
        (["tags=a"], "served", True),
        (["tags=a"], "serve", False),
    ],
)
def test_filter_matches_effective_metadata_and_either_model(options, model, expected):
    data = build_event(
        "e",
        request={"model": "requested", "user": "ada", "messages": []},
        response=build_chat_response(VALID_ANSWER) | {"model": "served"},
        metadata={"x-tenant": "acme", "account": {"id": 7}, "tags": ["a", "b"]},
    )
    event_filter = pickle.loads(pickle.dumps(EventFilter(parse_terms(options), model)))
    assert event_filter.matches_event(read_event(data)) == expected


@pytest.mark.parametrize(
    ("options", "conditions"),
    [
        (["--metadata", "tenant=initech"], "metadata.tenant=initech"),
        (["--model", "m-2"], "model=m-2"),
    ],
)
def test_selection_is_counted_and_named(replay_command, options, conditions):
    output = invoke_json(*replay_command, *options)
    assert (output["events"], output["changed"], output["filtered"]) == (20, 8, 401)
    assert output["notes"] == [f"Left out: 401 events without {conditions}."]
    assert f"events.jsonl, with {conditions}\n" in invoke_cli(*replay_command, *options).stdout


def test_nli_model_variable_is_not_a_filter(replay_command, monkeypatch):
    monkeypatch.setenv("SCOREGATE_MODEL", "m-2")
    assert invoke_json(*replay_command)["events"] == 421
    monkeypatch.setenv("SCOREGATE_MODEL_NAME", "m-2")
    assert invoke_json(*replay_command)["events"] == 20


@pytest.mark.parametrize("gate", ["--fail-on-change", "--max-newly-allowed", "--max-newly-stopped"])
def test_empty_selection_fails_a_gate(replay_command, gate):
    result = invoke_cli(*replay_command, "--metadata", "tenant=acne", gate, "100%")
    assert (result.exit_code, "no event matches --metadata" in result.stderr) == (2, True)


def test_labels_outside_the_selection_do_not_fail_a_gate(replay_command, tmp_path):
    labels = tmp_path / "labels.csv"
    rows = ["event_id,label", "initech0,bad", *(f"acme{index},bad" for index in range(9))]
    labels.write_text("\n".join(rows))
    options = "--labels", labels, "--min-true-positive-rate", "100%"
    output = invoke_json(*replay_command, *options, "--model", "m-2")
    assert (output["labels"]["bad_count"], output["labels"]["unmatched"]) == (1, 0)
    assert "Left out: 9 labels of events outside --metadata or --model." in output["notes"]
    assert invoke_cli(*replay_command, *options, "--model", "absent").exit_code == 2


def test_calibration_uses_only_the_selection(replay_command):
    write_policy(replay_command.policy, thresholds={"min_relevancy": 0.5})
    command = [*FileCommand("calibrate", replay_command.policy, replay_command.events)]
    command += ["--block-rate", "40%"]
    assert " of 20 events" in invoke_cli(*command, "--metadata", "tenant=initech").stdout
    result = invoke_cli(*command, "--model", "absent")
    assert (result.exit_code, "421 events without model=absent" in result.stderr) == (2, True)


def test_small_segment_with_a_large_change_comes_first(replay_command):
    output = invoke_json(
        *replay_command, "--by", "metadata.tenant,response_model", "--by", "policy"
    )
    assert [(s["key"], s["events"], s["newly_stopped_rate"]) for s in output["segments"]] == [
        ({"metadata.tenant": "initech", "response_model": "m-2", "policy": "test"}, 20, 0.4),
        ({"metadata.tenant": "acme", "response_model": "m-1", "policy": "test"}, 400, 0.025),
        ({"metadata.tenant": None, "response_model": None, "policy": "test"}, 1, 0),
    ]
    lines = invoke_cli(*replay_command, "--by", "metadata.tenant").stdout.splitlines()
    assert "initech 20 8 0% -> 40% 8 (40%) 0 (–)" in (" ".join(line.split()) for line in lines)


def test_segments_without_a_baseline_show_the_stop_rate(replay_command, tmp_path):
    replay_command.old_policy = None
    options = "--no-baseline", "--by", "metadata.tenant", "--report", tmp_path / "r.html"
    lines = invoke_cli(*replay_command, *options).stdout.splitlines()
    assert ["initech", "20", "8", "40%"] in map(str.split, lines)
    assert read_segment_table(tmp_path / "r.html")[0] == ["initech", "20", "8 (40%)", ""]


def test_changes_and_mistakes_name_their_segment(replay_command, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("event_id,label\ninitech0,good\n")
    changes, mistakes = tmp_path / "changes.jsonl", tmp_path / "mistakes.jsonl"
    options = "--changes", changes, "--labels", labels, "--mistakes", mistakes
    invoke_json(*replay_command, *options, "--by", "metadata.tenant")
    tenants = [line["key"]["metadata.tenant"] for line in read_json_lines(changes)]
    assert tenants == ["acme"] * 10 + ["initech"] * 8
    assert [line["key"] for line in read_json_lines(mistakes)] == [{"metadata.tenant": "initech"}]


def test_key_that_no_event_has_is_reported(replay_command):
    output = invoke_json(*replay_command, "--by", "metadata.tennant,metadata.tenant")
    assert output["notes"] == ["No scored event has metadata.tennant."]
    gate = "--by", "metadata.tennant", "--gate-segments", "--max-newly-stopped", "100%"
    result = invoke_cli(*replay_command, *gate)
    assert (result.exit_code, "segments were not tested" in result.stderr) == (2, True)


def read_segment_table(path):
    rows = html.parse(path).xpath("//div[@class='segments']//tr[td]")
    return [[cell.text_content().strip() for cell in row] for row in rows]


def test_many_segments_are_bounded_and_escaped(replay_command, tmp_path, monkeypatch):
    monkeypatch.setattr(segment_result, "MAX_SEGMENTS", 50)
    markup = "<script>\x1b\u202e"
    events = [build_event(f"e{index}", metadata={"user": index}) for index in range(99)]
    events.insert(50, build_event("changed", SHORT_ANSWER, metadata={"user": markup}))
    write_events(replay_command.events, events)
    command = *replay_command, "--by", "metadata.user"
    output = invoke_json(*command)
    assert (output["segment_count"], len(output["segments"])) == (100, 50)
    assert output["segments"][0]["key"] == {"metadata.user": markup}
    stdout = invoke_cli(*command, "--report", tmp_path / "r.html").stdout
    assert (r"<script>\x1b\u202e" in stdout, "and 80 more segments" in stdout) == (True, True)
    table = read_segment_table(tmp_path / "r.html")
    assert table[0] == [r"<script>\x1b\u202e", "1", "1", "1 (100%)", "0 (–)", "0% → 100%", ""]
    assert len(table) == 30
    assert not html.parse(tmp_path / "r.html").xpath("//script")


def test_segment_fails_a_gate_only_with_gate_segments(replay_command):
    command = *replay_command, "--by", "metadata.tenant", "--max-newly-stopped", "5%"
    output = invoke_json(*command)
    assert [segment["over_limit"] for segment in output["segments"]] == [True, False, False]
    assert "Over a limit: 1 segment, such as metadata.tenant=initech." in output["notes"][0]
    result = invoke_cli(*command, "--gate-segments")
    assert result.exit_code == 2
    assert result.stderr.endswith(
        "Failed: for metadata.tenant=initech, 8 of 20 allowed answers (40%) would now be stopped, "
        "and the limit is 5%.\n"
    )


def test_tiny_segments_do_not_fail_a_gate_by_chance(replay_command):
    events = [e for index in range(100) for e in build_tenant_events(f"t{index}-", 2, index < 2)]
    write_events(replay_command.events, events)
    options = "--by", "metadata.tenant", "--gate-segments", "--max-newly-stopped", "2%"
    assert invoke_json(*replay_command, *options)["newly_stopped"] == 2


def test_failure_message_is_bounded(replay_command):
    write_events(
        replay_command.events,
        [event for index in range(8) for event in build_tenant_events(f"t{index}-", 5, 5)],
    )
    options = "--by", "metadata.tenant", "--gate-segments", "--max-newly-stopped", "2%"
    stderr = invoke_cli(*replay_command, *options).stderr
    assert (stderr.count("for metadata.tenant="), "in 3 more segments" in stderr) == (5, True)
