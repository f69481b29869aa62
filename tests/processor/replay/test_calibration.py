import json

import pytest
import yaml

from scoregate_processor.replay.event_source import RawEvent
from scoregate_processor.replay.result_store import open_result_store
from scoregate_processor.replay.score_distribution import build_distributions
from scoregate_processor.replay.scoring_job import PolicySnapshot, ScoringJob, ScoringJobConfig
from scoregate_scorer import Scorer
from scoregate_scorer.policy_source import PolicySource
from tests.support.events import build_event, write_policy
from tests.support.replay import FileCommand, invoke_cli, invoke_json, write_events
from tests.support.shop import build_shop_event

RULES = {
    "min_output_chars": 45,
    "thresholds": {"min_faithfulness": 0.9, "min_relevancy": 0.2, "min_aggregate": 0.1},
    "industry_profiles": {"Legal": {"min_faithfulness": 0.2}},
    "failure_action": {"action": "fallback"},
}


def build_varied_event(index):
    """Some events have a profile, some no context, and some a second choice."""
    body = json.loads(build_shop_event(index)[0])
    if index % 5 == 0:
        body["request"]["verdictan"]["industry"] = "LEGAL"
    if index % 7 == 0:
        del body["request"]["verdictan"]
    if index % 3 == 0:
        choices = body["response"]["choices"]
        choices.append(
            {"message": {"content": choices[0]["message"]["content"][:90] + " Cats fly."}}
        )
    return json.dumps(body).encode()


@pytest.fixture
def calibrate(tmp_path):
    policy = write_policy(tmp_path / "policy.yaml", **RULES)
    file = write_events(tmp_path / "events.jsonl", map(build_varied_event, range(300)))
    return FileCommand("calibrate", policy, file)


def list_stopped(policy, file):
    scorer, events = Scorer.from_file(policy), map(json.loads, file.read_bytes().splitlines())
    return [scorer.score(e["request"], e["response"]).outcome != "allow" for e in events]


def score_with_overrides(calibrate, text):
    policy = write_policy(calibrate.policy.with_name("fitted.yaml"), **RULES | yaml.safe_load(text))
    return list_stopped(policy, calibrate.events)


@pytest.mark.parametrize("rate", [0.15, 0.25])
def test_printed_thresholds_give_the_target_block_rate(calibrate, rate):
    result = invoke_cli(*calibrate, "--block-rate", rate)
    assert (sum(score_with_overrides(calibrate, result.stdout)), result.stderr) == (300 * rate, "")


@pytest.mark.parametrize(
    ("rate", "cause"), [(0.001, "other rules"), (1, "maximum score, or no score")]
)
def test_unreachable_rate_is_reported_with_the_actual_rate(calibrate, rate, cause):
    if rate == 1:
        write_events(
            calibrate.events, [build_shop_event(1)[0], build_event("tool", "x" * 50, query="")]
        )
        write_policy(calibrate.policy, thresholds={"min_faithfulness": 0.5})
    output = invoke_json(*calibrate, "--block-rate", f"{rate * 100}%")
    assert (output["reached"], cause in output["notes"][-1]) == (False, True)
    if rate < 1:
        actual_stopped = score_with_overrides(
            calibrate, json.dumps({"thresholds": output["thresholds"]})
        )
        assert output["block_rate"] == sum(actual_stopped) / 300
        assert (
            output["current_block_rate"]
            == sum(list_stopped(calibrate.policy, calibrate.events)) / 300
        )


def test_labels_give_thresholds_that_separate_good_from_bad(calibrate, tmp_path):
    events = [build_shop_event(index) for index in range(300)]
    write_events(calibrate.events, [data for data, _ in events])
    rows = [f"order-{n:05};{'Good' if good else 'BAD'}" for n, (_, good) in enumerate(events[:250])]
    (tmp_path / "labels.csv").write_text("\n".join([*rows, "order-x;bad"]))
    output = invoke_json(*calibrate, "--labels", tmp_path / "labels.csv")
    caught, bad, blocked, good = output["held_out"].values()
    assert bad + good == 250
    assert caught / bad - blocked / good > 0.4
    assert "No scored event for 1 label: 'order-x'." in output["notes"]
    actual_stopped = score_with_overrides(
        calibrate, json.dumps({"thresholds": output["thresholds"]})
    )
    assert output["block_rate"] == sum(actual_stopped) / 300


def write_labelled_events(calibrate):
    """Return the options that read the labels. Every sixth event has none."""
    events = [
        json.loads(build_varied_event(n))
        | {"label": ("good" if build_shop_event(n)[1] else "bad") if n % 6 else None}
        for n in range(300)
    ]
    write_events(calibrate.events, [json.dumps(event).encode() for event in events])
    return "--labels", calibrate.events


@pytest.mark.parametrize("rate", [0.05, 0.2])
def test_replay_of_the_printed_thresholds_gives_the_printed_figures(calibrate, rate):
    options = *write_labelled_events(calibrate), "--max-false-positive-rate", rate
    text, output = invoke_cli(*calibrate, *options).stdout, invoke_json(*calibrate, *options)
    assert (output["reached"], output["optimal"]) == (True, True)
    assert output["held_out"] != output["fitted"]
    write_policy(calibrate.policy, **RULES | yaml.safe_load(text))
    replay = invoke_json("replay", *[*calibrate][1:], "--no-baseline", *options)  # also a gate
    counts = replay["labels"]["candidate"]
    assert counts == output["rates"]["fitted"]
    assert counts["false_positives"] > 0
    assert (
        f"it was fitted to: {counts['true_positives']} of {replay['labels']['bad_count']} bad"
        in text
    )
    assert replay["stopped"] / 300 == output["block_rate"]


def test_other_rules_that_exceed_the_false_positive_rate_are_reported(calibrate):
    write_policy(calibrate.policy, **RULES | {"min_output_chars": 150})
    options = *write_labelled_events(calibrate), "--max-false-positive-rate", "1%"
    result = invoke_cli(*calibrate, *options)
    assert "# Not reached: the other rules alone stop more than 1%" in result.stdout
    assert "1% cannot be reached: other rules" in result.stderr
    assert invoke_json(*calibrate, *options)["reached"] is False


def test_labels_may_name_response_ids(calibrate, tmp_path):
    events = [json.loads(build_shop_event(n)[0]) for n in range(8)]
    for index, event in enumerate(events):
        event["response"]["id"] = f"resp_{min(index, 6)}"
    write_events(calibrate.events, [json.dumps(event).encode() for event in events])
    rows = [f"resp_{n},{'positive' if n % 2 else 'negative'}" for n in range(7)]
    (tmp_path / "labels.csv").write_text("\n".join(["Response ID,Feedback", *rows]))
    output = invoke_json(*calibrate, "--labels", tmp_path / "labels.csv")
    assert (output["fitted"]["good"], output["fitted"]["bad"]) == (3, 3)
    assert "response id is shared by several events" in output["notes"][0]


def test_threshold_that_applies_to_no_event_is_unchanged(calibrate):
    write_events(calibrate.events, [build_event(f"e{n}") for n in range(4)])
    output = invoke_json(*calibrate, "--block-rate", 0)
    assert output["thresholds"]["min_faithfulness"] == 0.9
    assert "applied to no event: min_faithfulness" in output["notes"][0]


def test_impossible_calibration_is_rejected(calibrate, tmp_path):
    def get_error(*options):
        result = invoke_cli(*calibrate, *options)
        assert result.exit_code == 2
        return result.stderr

    assert "ambiguous" in get_error("--block-rate", 1)
    assert "needs --labels" in get_error("--block-rate", 0.1, "--max-false-positive-rate", 0.1)
    assert "either --block-rate or --labels" in get_error()
    write_events(calibrate.events, [build_event("a"), build_event("b")])
    (tmp_path / "labels.csv").write_text("a,good\nb,bad")
    assert "two of each" in get_error("--labels", tmp_path / "labels.csv")
    assert "no events" in get_error("--block-rate", 0.1, "--since", "1h")
    write_policy(calibrate.policy, thresholds={"min_faithfulness": 0.5})
    assert "no event has a score" in get_error("--block-rate", 0.1)
    write_policy(calibrate.policy, min_output_chars=5)
    assert "no `thresholds`" in get_error("--block-rate", 0.1)


def test_block_rate_curve_matches_rescoring(calibrate):
    events = [build_varied_event(index) for index in range(200) if index % 3]
    write_events(calibrate.events, events)
    policy = PolicySnapshot.from_source(PolicySource.from_path(calibrate.policy))
    job = ScoringJob(ScoringJobConfig(policy, concurrency=1))
    [threshold_set] = job.threshold_sets.values()
    with open_result_store() as store:
        store.add_results(job.score_batch([RawEvent(data, 0, 0) for data in events]).rows)
        store.join_by_hash()
        distributions = build_distributions(threshold_set.thresholds, store.read_scored_events())
    by_name = {distribution.threshold.name: distribution for distribution in distributions}
    for name, value, rules in [
        ("min_output_chars", 150, {"min_output_chars": 150}),
        ("min_faithfulness", 0.4, {"thresholds": RULES["thresholds"] | {"min_faithfulness": 0.4}}),
    ]:
        assert by_name[name].compute_block_rates([value]) == [
            sum(score_with_overrides(calibrate, str(rules))) / len(events)
        ]


def test_output_names_the_label_column(calibrate, tmp_path):
    labels_path = tmp_path / "labels.csv"
    rows = [f"order-{n:05},allow,{'yes' if n % 2 else 'no'}" for n in range(20)]
    labels_path.write_text("\n".join(["event_id,verdict,wrong", *rows]))
    stdout = invoke_cli(*calibrate, "--labels", labels_path).stdout
    assert (
        f"# Labels: the columns 'event_id' and 'wrong' (yes means bad) of {labels_path}." in stdout
    )
    output = invoke_json(*calibrate, "--labels", labels_path, "--label-column", "wrong")
    assert output["label_columns"] == {str(labels_path): "wrong"}
