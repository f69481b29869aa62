"""`replay --labels`: the rates, the mistakes and the gates."""

import json

import pytest
from lxml import html

from tests.support.events import VALID_ANSWER, build_chat_response, build_event, write_policy
from tests.support.replay import FileCommand, invoke_cli, invoke_json, write_events

BAN = {"type": "not-icontains", "name": "no-secrets", "value": "secret"}
# The old policy bans a word, and the new one blocks short answers.
NEWLY_STOPPED, NEWLY_ALLOWED, ALWAYS_STOPPED = "Soon.", f"{VALID_ANSWER} A secret.", "A secret."
ANSWER_COUNTS = {
    "good": {VALID_ANSWER: 10, NEWLY_STOPPED: 1, NEWLY_ALLOWED: 7, ALWAYS_STOPPED: 2},
    "bad": {VALID_ANSWER: 1, NEWLY_STOPPED: 5, NEWLY_ALLOWED: 2, ALWAYS_STOPPED: 2},
}


def build_answer_event(event_id, answer, response_id=None, **fields):
    response = build_chat_response(answer) | {"id": response_id or f"chatcmpl-{event_id}"}
    return build_event(event_id, response=response, **fields)


def list_labelled_events(**fields):
    """The ids are `good0` to `good19`, and `bad0` to `bad9`."""
    return [
        build_answer_event(f"{label}{index}", answer, label=label, **fields)
        for label, counts in ANSWER_COUNTS.items()
        for index, answer in enumerate(a for a, count in counts.items() for _ in range(count))
    ]


@pytest.fixture
def replay_command(tmp_path):
    """The events carry their labels, as `audit export --labelled` writes them."""
    old = write_policy(tmp_path / "old.yaml", assertions=[BAN])
    new = write_policy(tmp_path / "new.yaml", version="2", min_output_chars=20)
    file = write_events(tmp_path / "events.jsonl", list_labelled_events())
    return FileCommand("replay", new, file, old, ("--labels", file))


def set_label_sheet(replay_command, *rows):
    path = replay_command.events.with_name("sheet.csv")
    path.write_text("\n".join(["Completion ID;Feedback", *rows]))
    replay_command.options = "--labels", path


def get_positives(labels, side):
    return labels[side]["false_positives"], labels[side]["true_positives"]


def get_gate_failure(replay_command, *options):
    result = invoke_cli(*replay_command, *options)
    failure = result.stderr.partition("Failed: ")[2]
    assert result.exit_code == (2 if failure else 0)
    return failure


def test_both_policies_are_counted_on_the_labelled_answers(replay_command):
    labels = invoke_json(*replay_command)["labels"]
    assert (labels["good_count"], labels["bad_count"], labels["verdict"]) == (20, 10, "unclear")
    assert (get_positives(labels, "baseline"), get_positives(labels, "candidate")) == (
        (9, 4),
        (3, 7),
    )
    assert labels["candidate"]["false_positive_interval"] == pytest.approx([0.052, 0.360], abs=1e-3)
    assert labels["good"] == {
        "newly_stopped": 1,
        "newly_allowed": 7,
        "p_value": pytest.approx(18 / 256),
    }
    assert labels["checks"] == {"quality.too_short": {"false_positives": 3, "true_positives": 7}}


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [
        ({"good": VALID_ANSWER, "bad": ALWAYS_STOPPED}, "same"),
        ({"good": VALID_ANSWER, "bad": NEWLY_STOPPED}, "better"),
        ({"good": NEWLY_ALLOWED, "bad": VALID_ANSWER}, "better"),
        ({"good": VALID_ANSWER, "bad": NEWLY_ALLOWED}, "worse"),
        ({"good": NEWLY_STOPPED, "bad": VALID_ANSWER}, "worse"),
        ({"good": NEWLY_STOPPED, "bad": NEWLY_STOPPED}, "trade_off"),
    ],
)
def test_verdict_and_the_gate_on_it(replay_command, answers, verdict):
    events = [build_event(f"{k}{n}", a, label=k) for k, a in answers.items() for n in range(6)]
    write_events(replay_command.events, events)
    assert invoke_json(*replay_command)["labels"]["verdict"] == verdict
    assert bool(get_gate_failure(replay_command, "--fail-if-worse")) == (
        verdict in ("worse", "trade_off")
    )


def test_mistakes_are_listed_with_regressions_first(replay_command, tmp_path):
    paths = {name: tmp_path / name for name in ("--mistakes", "--changes", "--report")}
    text = invoke_cli(
        *replay_command, "--include-text", *(x for item in paths.items() for x in item)
    ).stdout
    assert "candidate  3  15%  (95% interval: 5.2% to 36%)" in text
    assert "good10  good, newly stopped  quality.too_short" in text
    mistakes, changes = (
        list(map(json.loads, paths[name].read_text().splitlines()))
        for name in ("--mistakes", "--changes")
    )
    assert [mistake["regression"] for mistake in mistakes] == [True] * 3 + [False] * 3
    assert {m["event_id"]: m["checks"] for m in mistakes} == {
        "good10": {"quality.too_short": 5},
        "good18": {"quality.too_short": 9},
        "good19": {"quality.too_short": 9},
        "bad0": {},
        "bad6": {"no-secrets": None},
        "bad7": {"no-secrets": None},
    }
    assert (changes[0]["label"], changes[0]["label_source"]) == (
        "good",
        f"line 11 of {replay_command.events}",
    )
    page = html.parse(paths["--report"]).getroot()
    assert "5.2% to 36%" in page.text_content()
    [table] = page.xpath("//h2[@id='mistakes']/following-sibling::table[1]")
    assert {"bad0", "bad, allowed", VALID_ANSWER} <= set(table.itertext())


def test_each_label_counts_at_most_one_answer(replay_command):
    events = [
        build_answer_event("by-response", NEWLY_STOPPED),
        build_answer_event("by-both", NEWLY_STOPPED),
        build_answer_event("conflict", NEWLY_STOPPED),
        *(build_answer_event("copy", NEWLY_STOPPED, metadata={"n": n}) for n in range(2)),
        *(build_answer_event(f"e{len(a)}", a, "shared") for a in (VALID_ANSWER, NEWLY_STOPPED)),
        *(build_event("reused", answer) for answer in (VALID_ANSWER, NEWLY_STOPPED)),
        build_answer_event("no-label", NEWLY_STOPPED, response_id="by-both"),
    ]
    write_events(replay_command.events, events * 2)
    ids = ["chatcmpl-by-response", "by-both", "chatcmpl-by-both", "conflict", "copy"]
    ids += ["shared", "reused", "absent"]
    set_label_sheet(
        replay_command, *(f"{i};Thumbs down" for i in ids), "chatcmpl-conflict;Thumbs up"
    )
    output = invoke_json(*replay_command)
    labels, notes = output["labels"], "\n".join(output["notes"])
    assert (labels["good_count"], labels["bad_count"]) == (0, 3)
    assert (labels["unmatched"], labels["ambiguous"]) == (1, 4)
    assert "response id is shared by several events with different results: 'shared'" in notes
    assert "event id is shared by several events with different results: 'reused'" in notes
    assert "'chatcmpl-conflict', 'conflict'" in notes
    assert "with the same results: 'copy'" in notes
    assert "No scored event for 1 label: 'absent'." in notes


def test_a_reused_response_id_is_ambiguous_even_as_the_first_events_id(replay_command):
    answers = {"reused": VALID_ANSWER, "hash": NEWLY_STOPPED}
    write_events(
        replay_command.events, [build_answer_event(*item, "reused") for item in answers.items()]
    )
    set_label_sheet(replay_command, "reused;Thumbs down")
    assert invoke_json(*replay_command)["labels"]["ambiguous"] == 1
    set_label_sheet(replay_command, "reused;Thumbs down", "hash;Thumbs up")
    labels = invoke_json(*replay_command)["labels"]
    assert (labels["good_count"], labels["bad_count"], labels["ambiguous"]) == (1, 1, 0)


def test_rate_gates_include_their_limit(replay_command):
    maximum, minimum = "--max-false-positive-rate", "--min-true-positive-rate"
    assert not get_gate_failure(replay_command, maximum, "15%", minimum, "0.7")
    assert "stops 3 of 20 good answers (15%)" in get_gate_failure(replay_command, maximum, "14%")
    assert "stops 7 of 10 bad answers (70%)" in get_gate_failure(replay_command, minimum, "71%")
    assert "stops 3 of 20" in get_gate_failure(replay_command, maximum, "0")


def test_gates_fail_without_evidence(replay_command):
    gate = "--max-false-positive-rate", "50%"
    set_label_sheet(replay_command, "bad0;bad", "absent;good")
    assert "no answer with the label good" in get_gate_failure(replay_command, *gate)
    assert "no answer with the label good" in get_gate_failure(replay_command, "--fail-if-worse")
    set_label_sheet(replay_command, "good0;good", "absent;good", "missing;good")
    assert "only 1 of 3 labels matched" in get_gate_failure(replay_command, *gate)
    set_label_sheet(replay_command, "good0;good", "damaged;good")
    assert not get_gate_failure(replay_command, "--max-false-positive-rate", 0)
    write_events(replay_command.events, [*list_labelled_events(), b'{"event_id": "damaged"'])
    assert "1 that could not be scored" in get_gate_failure(
        replay_command, "--max-false-positive-rate", 0
    )
    write_policy(replay_command.policy, thresholds={"min_faithfulness": 0.5})
    assert "no event was scored for min_faithfulness" in get_gate_failure(replay_command, *gate)


def test_sample_and_other_tenants_do_not_fail_a_gate(replay_command):
    gate = "--max-false-positive-rate", "100%"
    labels = invoke_json(*replay_command, *gate, "--sample", "25%")["labels"]
    assert labels["good_count"] + labels["bad_count"] == 30 - labels["unmatched"] < 15
    write_events(
        replay_command.events, [*list_labelled_events(policy="other"), build_event("mine")]
    )
    set_label_sheet(replay_command, "mine;good", "good0;good", "chatcmpl-good1;good")
    assert (
        "Left out: 2 labels of other tenants' events."
        in invoke_json(*replay_command, *gate)["notes"]
    )


def test_directory_is_counted_by_policy_with_no_baseline(replay_command, tmp_path):
    replay_command.policy, replay_command.old_policy = tmp_path / "policies", None
    replay_command.policy.mkdir()
    write_policy(replay_command.policy / "a.yaml", name="a", min_output_chars=20)
    write_policy(replay_command.policy / "b.yaml", name="b", assertions=[BAN])
    extra_event = build_event("extra", ALWAYS_STOPPED, label="bad", policy="b")
    write_events(replay_command.events, [*list_labelled_events(policy="a"), extra_event])
    labels = invoke_json(*replay_command, "--no-baseline", "--report", tmp_path / "report.html")[
        "labels"
    ]
    assert (get_positives(labels, "candidate"), labels["verdict"]) == ((3, 8), None)
    assert get_positives(labels["policies"]["b"], "candidate") == (0, 1)
    text = (
        invoke_cli(*replay_command, "--no-baseline").stdout + (tmp_path / "report.html").read_text()
    )
    assert (text.count("3 of 20"), "newly" in text, "Baseline" in text) == (2, False, False)


def test_unusable_options_are_rejected_before_scoring(replay_command):
    def get_error(*options):
        result = invoke_cli(*replay_command, *options)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr

    set_label_sheet(replay_command, "good0;perhaps")
    assert "line 2: the label 'perhaps'" in get_error()
    assert "would overwrite" in get_error("--mistakes", replay_command.options[1])
    replay_command.old_policy = None
    assert "needs a baseline" in get_error("--no-baseline", "--fail-if-worse")
    replay_command.options = ()
    assert "need --labels" in get_error("--no-baseline", "--max-false-positive-rate", 0)


def test_a_difference_that_could_be_chance_gives_the_verdict_no_direction(replay_command):
    labels = ["good"] * 8 + ["bad"]
    write_events(
        replay_command.events,
        [build_event(f"e{n}", NEWLY_STOPPED, label=label) for n, label in enumerate(labels)],
    )
    assert invoke_json(*replay_command)["labels"]["verdict"] == "worse"
    assert "worse on one rate; the opposite change" in invoke_cli(*replay_command).stdout


def test_too_few_labels_in_a_time_range_name_the_remedy(replay_command):
    recent_event = build_event("recent", label="good", created_at="2027-01-04T00:00:00Z")
    old_events = list_labelled_events(created_at="2026-01-04T00:00:00Z")
    write_events(replay_command.events, [*old_events, recent_event])
    failure = get_gate_failure(
        replay_command, "--since", "2027-01-01", "--max-false-positive-rate", 0
    )
    assert "only 1 of 31 labels matched one event within --since and --until: widen" in failure
