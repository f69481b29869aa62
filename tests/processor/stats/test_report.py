from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from lxml import html

from scoregate_processor.audit.timeline import SegmentTimeline
from scoregate_processor.cli import main
from scoregate_processor.stats import summary
from scoregate_processor.stats.summary import TimeRange
from tests.support.archive import archive_records
from tests.support.audit import build_decision, run_audit, store_records
from tests.support.drift import COMPARE_OPTIONS, UNTIL, build_upgrade_decisions


@pytest.fixture
def render_report(sqlite, tmp_path):
    def render_report(decisions, *arguments, is_archived=False):
        if is_archived:
            store = ["--archive", archive_records(tmp_path / "archive", decisions=decisions)]
        else:
            store = ["--db", sqlite]
            store_records(sqlite, decisions=decisions)
        command = ["audit", "report", *store, "-o", str(tmp_path / "page.html"), *arguments]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return html.parse(tmp_path / "page.html").find("body/main")

    return render_report


def read_charts(page):
    """Return each chart's tooltips by its title."""
    return {
        figure.findtext("figcaption/b"): figure.xpath(".//rect/title/text()")
        for figure in page.xpath("div[contains(@class, 'rates')]/figure")
    }


def test_the_default_charts_are_by_served_model_and_event_time(render_report):
    charts = read_charts(render_report(build_upgrade_decisions(["acme"], weekly_count=175)))
    assert charts == {
        "gpt-new": [f"2026-01-{day:02}: 40% of 25" for day in range(8, 15)],
        "gpt-old": [f"2026-01-{day:02}: 4% of 25" for day in range(1, 8)],
    }


def test_both_stores_give_the_same_comparison_with_the_drifted_group_first(render_report):
    name = "<img src=x>"
    older_decision = build_decision(
        "old", at="2026-01-02T00:00:00Z", created_at="2025-01-01T00:00:00Z"
    )
    decisions = [*build_upgrade_decisions([name, "!"]), older_decision]
    arguments = ["--by", "response_model,metadata.tenant", *COMPARE_OPTIONS]
    page = render_report(decisions, *arguments)
    assert html.tostring(page) == html.tostring(
        render_report(decisions, *arguments, is_archived=True)
    )
    assert next(iter(read_charts(page))) == f"gpt-new · {name}"
    assert page.xpath(".//tr[@class='drift']/td/bdi/text()") == ["gpt-new", name]
    assert "stop rate 4% → 40%: +36.0" in page.text_content()
    assert "allow: 696" in page.text_content()
    assert not page.xpath(".//img")
    assert "Only events since 2026-01-01" in page.getparent().text_content()
    assert len(page.xpath(".//polyline[@class='baseline']")) == 2


def test_imported_history_does_not_widen_the_buckets_of_recent_events(render_report):
    times = [(UNTIL - timedelta(hours=hours)).isoformat() for hours in range(1, 169)] * 3
    decisions = [build_decision(str(n), at=time, created_at=time) for n, time in enumerate(times)]
    for index in range(70):
        created_at = (UNTIL - timedelta(days=400 + 7 * index)).isoformat()
        decisions.append(build_decision(f"old{index}", at=times[0], created_at=created_at))
    page = render_report(decisions, "--since", "2026-01-08")
    assert "every 12 hours, by the event's own time" in page.text_content()
    assert "far outside this range: 70." in page.text_content()


def test_a_key_that_no_decision_has_is_named(render_report):
    page = render_report([build_decision("a")], "--by", "metadata.tennant")
    assert "No decision has metadata.tennant" in page.text_content()


@pytest.mark.parametrize(
    "option",
    [
        "--outcome block",
        "--reason a",
        "--action mask",
        "--delivered answer",
        "--changed --replay r",
    ],
)
def test_a_filter_on_the_result_is_rejected_in_a_comparison(sqlite, option):
    result = run_audit(sqlite, "report", *COMPARE_OPTIONS, *option.split(), exit_code=2)
    assert f"{option.split()[0]} cannot be used with --compare" in result.stderr


def test_a_small_group_with_a_high_stop_rate_is_charted_among_many(render_report):
    tenants = [str(index % 40) for index in range(800)] + ["small"] * 10
    decisions = [
        build_decision(str(n), "block" if name == "small" else "allow", metadata={"tenant": name})
        for n, name in enumerate(tenants)
    ]
    charts = read_charts(render_report(decisions, "--by", "metadata.tenant"))
    assert (len(charts), charts["small"]) == (12, ["12:00:00: 100% of 10"])


@pytest.mark.parametrize(
    ("until", "expected_cause"),
    [("2026-01-08", "the previous period has no"), ("2025-01-01", "neither period has")],
)
def test_an_empty_period_is_named(render_report, until, expected_cause):
    page = render_report(
        build_upgrade_decisions(weekly_count=5), "--compare", "7d", "--until", until
    )
    assert f"Nothing was compared: {expected_cause} decisions." in page.text_content()


def test_too_many_groups_omit_only_their_section(render_report, monkeypatch):
    monkeypatch.setattr(summary, "MAX_GROUP_COUNT", 5)
    page = render_report([build_decision(str(n), response_model=str(n)) for n in range(9)])
    assert "gives more than 5 groups" in page.text_content()
    assert "allow: 9" in page.text_content()
    assert not read_charts(page)


@given(st.lists(st.datetimes(timezones=st.just(UTC)), min_size=1), st.integers(0, 300))
def test_the_timeline_keeps_or_counts_every_decision_in_few_buckets(times, recent_count):
    timeline = SegmentTimeline()
    for time in times + [UNTIL - timedelta(hours=hours) for hours in range(recent_count)]:
        timeline.add_outcome(time, ("a",), "block")
    axis, [buckets] = timeline.list_counts([("a",)], TimeRange())
    charted_count = sum(bucket.stopped_count for bucket in buckets)
    assert charted_count + axis.omitted_count == len(times) + recent_count
    assert axis.omitted_count <= 0.02 * (len(times) + recent_count)
    assert len(buckets) == len(axis.labels) <= 60


def test_one_wrong_clock_does_not_stretch_the_time_axis():
    timeline = SegmentTimeline()
    for time in [datetime(1970, 1, 1, tzinfo=UTC), *[UNTIL] * 200]:
        timeline.add_outcome(time, ("a",), "allow")
    axis, _ = timeline.list_counts([("a",)], TimeRange())
    assert (axis.bucket_width, axis.omitted_count) == ("second", 1)
