from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.audit.aggregation import aggregate_entries
from scoregate_processor.audit.search import AuditEntry, DecisionFilter
from scoregate_processor.audit.timeline import Timeline
from scoregate_schemas import Decision
from tests.support.audit import (
    build_decision,
    run_audit,
    store_records,
)


def aggregate_decisions(decisions):
    entries = (AuditEntry(Decision.model_validate_json(raw), None) for raw in decisions)
    return aggregate_entries(entries, DecisionFilter())


def test_statistics_are_split_by_time_policy_and_model():
    def build_details(percent):
        return {"metrics": {"nli_entailment": percent}, "thresholds": {"min_accuracy": 30}}

    second_policy = {"name": "bot", "version": "2", "fingerprint": "f2"}
    statistics = aggregate_decisions(
        [
            build_decision(
                "a", "allow", "2026-01-01T00:10:00Z", model="x", details=build_details(100)
            ),
            build_decision(
                "b", "block", "2026-01-01T00:50:00Z", details=build_details(20), observed=True
            ),
            build_decision("c", "block", "2026-01-04T00:00:00Z", model="x", policy=second_policy),
        ]
    )
    assert (statistics.bucket_width, len(statistics.buckets)) == ("hour", 73)
    assert statistics.buckets[0] == ("Jan 01 00:00", {"allow": 1, "block": 1})
    assert (statistics.reason_counts, statistics.observed_count) == ({"bad": 2}, 1)
    assert statistics.models["x", ""].outcome_counts == {"allow": 1, "block": 1}
    assert statistics.policies["bot@2", "f2"].outcome_counts == {"block": 1}
    histogram = statistics.policies["bot@1", "f1"].histograms["nli_entailment"]
    assert (
        histogram.bin_counts[4],
        histogram.bin_counts[19],
        histogram.mean,
        histogram.thresholds,
    ) == (1, 1, 0.6, {0.3})


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1))
def test_the_timeline_keeps_every_decision_in_few_buckets(seconds):
    timeline = Timeline()
    for second in sorted(seconds):
        timeline.add_outcome(second, "allow")
    assert sum(counts["allow"] for _, counts in timeline.list_buckets()) == len(seconds)
    assert len(timeline.list_buckets()) <= 97


def test_models_past_the_group_limit_are_merged():
    statistics = aggregate_decisions(build_decision(str(n), model=str(n)) for n in range(1500))
    assert len(statistics.models) == 1001
    assert statistics.models["(all others)", ""].outcome_counts == {"allow": 500}


def test_an_empty_report_is_written_and_a_missing_directory_is_rejected(sqlite, tmp_path):
    store_records(sqlite)
    run_audit(sqlite, "report", "--output", tmp_path / "page.html")
    assert "No decision matches" in (tmp_path / "page.html").read_text("utf-8")
    assert (
        "cannot write"
        in run_audit(sqlite, "report", "-o", tmp_path / "no/page.html", exit_code=2).stderr
    )
