import json

from tests.support.audit import POLICY, build_decision, run_audit, store_records


def build_status(at, decision_count=None):
    status = {"replay_id": "r", "at": at, "decision_count": decision_count}
    return json.dumps(POLICY | {"document": {}, "replay": status}).encode()


def collect_outputs(url, tmp_path):
    """Return the output of each command that shows the replay."""
    page = tmp_path / "page.html"
    commands = ["list"], ["export"], ["report", "-o", page]
    warnings = [run_audit(url, *command, "--replay", "r").stderr for command in commands]
    return [*warnings, page.read_text("utf-8"), run_audit(url, "show", "a").stdout]


def test_a_replay_is_unfinished_until_its_latest_status_has_a_count(db, tmp_path):
    store_records(db, replays=[build_decision("a", replay_id="r")], policies=[build_status(1)])
    assert all("unfinished" in output for output in collect_outputs(db, tmp_path))

    store_records(db, policies=[build_status(3, decision_count=2), build_status(2)])
    assert "holds 1 of the 2 decisions" in run_audit(db, "list", "--replay", "r").stderr

    store_records(db, replays=[build_decision("b", replay_id="r")])
    assert not any("unfinished" in output for output in collect_outputs(db, tmp_path))
    assert run_audit(db, "list", "--replay", "r").stderr == ""


def test_a_replay_without_a_status_is_not_called_unfinished(sqlite, tmp_path):
    store_records(sqlite, replays=[build_decision("a", replay_id="r")])
    assert not any("unfinished" in output for output in collect_outputs(sqlite, tmp_path))
