"""How audit presents a shadow beside the live decisions, and the actions `retry` and `mask`."""

import re

import pytest

from tests.support.audit import (
    build_decision,
    export_csv_rows,
    export_event_ids,
    run_audit,
    store_records,
)

MASK = {
    "action": "mask",
    "fallback_message": "Sorry.",
    "masks": [{"path": [], "start": 0, "text": "*"}],
}


def build_source(offset):
    return {"topic": "t", "partition": 0, "offset": offset}


def render_report_text(db, tmp_path, *arguments):
    run_audit(db, "report", "--output", tmp_path / "report.html", *arguments)
    return " ".join(re.sub(r"<[^>]+>", " ", (tmp_path / "report.html").read_text()).split())


def test_shadow_is_compared_with_the_live_decisions(db, tmp_path):
    live = [build_decision(name) for name in ("same", "masked")]
    live += [
        build_decision("released", "block"),
        build_decision("expired", "block", reason_code="quality.expired"),
        build_decision("reused", "block", decision_id="first", source=build_source(1)),
        build_decision("reused", decision_id="second", source=build_source(2)),
    ]
    names = "same", "released", "expired", "unpaired", "reused"
    shadow = [build_decision(name, replay_id="trial", source=build_source(2)) for name in names]
    shadow.append(build_decision("masked", "fallback", replay_id="trial", **MASK))
    other_replay = build_decision("unpaired", "block", replay_id="other")
    store_records(db, decisions=live, replays=[*shadow, other_replay])
    assert sorted(export_event_ids(db, "--replay", "trial", "--changed")) == ["masked", "released"]
    rows = {row["event_id"]: row for row in export_csv_rows(db, "--replay", "trial")}
    assert [rows[name]["live_outcome"] for name in names] == [
        "allow",
        "block",
        "block",
        "",
        "allow",
    ]
    listing = run_audit(db, "list", "--replay", "trial", "--action", "mask").stdout
    assert re.search(r"LIVE.*\n.*masked +fallback \(mask\) .* allow ", listing)
    text = render_report_text(db, tmp_path, "--replay", "trial")
    for expected in (
        "trial changes 2 of 4 live",
        "Not compared: 2",
        "allow → mask 1",
        "block → allow 1",
    ):
        assert expected in text


def test_masked_answer_is_not_described_as_the_fallback_message(db, tmp_path):
    store_records(
        db, decisions=[build_decision("m", "fallback", **MASK), build_decision("f", "fallback")]
    )
    output = run_audit(db, "show", "m").stdout
    assert "the answer, with its failing spans masked" in output
    assert "Sorry." not in output
    assert export_event_ids(db, "--delivered", "masked") == ["m"]
    assert export_event_ids(db, "--delivered", "fallback") == ["f"]
    assert "mask: 1" in render_report_text(db, tmp_path)


@pytest.mark.parametrize("event_id", ["e", "e-retry-1", "e-retry-20"])
def test_show_lists_every_attempt_of_a_retried_request(sqlite, event_id):
    retries = [
        build_decision(f"e-retry-{n}", "block", action="retry", retry_number=n, retry_of="e")
        for n in range(1, 21)
    ]
    unrelated = build_decision("e-retry-21")
    store_records(
        sqlite, decisions=[*retries, build_decision("e", "block", action="retry"), unrelated]
    )
    attempts = (
        run_audit(sqlite, "show", event_id).stdout.partition("Attempts\n")[2].splitlines()[1:]
    )
    assert [line.split()[2] for line in attempts] == ["e", *(f"e-retry-{n}" for n in range(1, 21))]
    assert [line.split()[2] for line in attempts if "shown above" in line] == [event_id]
    assert "Attempts" not in run_audit(sqlite, "show", "e-retry-21").stdout
