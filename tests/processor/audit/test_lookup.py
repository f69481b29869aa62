import pytest

from tests.support.audit import build_decision, run_audit, store_records


@pytest.fixture
def url(db):
    decisions = [
        build_decision("order-17", response_id="chatcmpl-Abc1", decision_id="f00d1"),
        build_decision("order-170", response_id="chatcmpl-abc2"),
        build_decision("cached-1", response_id="shared"),
        build_decision("cached-2", response_id="shared"),
        build_decision("100%_sure", response_id="order-17"),
    ]
    replays = [build_decision("order-17", response_id="chatcmpl-Abc1", replay_id="r")]
    store_records(db, decisions=decisions, replays=replays)
    return db


def test_show_takes_any_id_or_a_unique_prefix(url):
    for identifier in ("order-17", "chatcmpl-Abc1", "f00d1", "chatcmpl-A", "f00d"):
        assert run_audit(url, "show", identifier).stdout.startswith("Event order-17\n")
    assert "chatcmpl-abc2" in run_audit(url, "show", "order-170").stdout
    assert run_audit(url, "show", "100%").stdout.startswith("Event 100%_sure\n")


def test_show_names_the_events_of_an_ambiguous_id(url):
    for identifier in ("shared", "cached-"):
        message = run_audit(url, "show", identifier, exit_code=1).stderr
        assert all(text in message for text in ("several events", "'cached-1'", "'cached-2'"))


def test_a_prefix_is_literal_and_has_a_minimum_length(url):
    for identifier in ("f00", "%%%%", "ord_r", "ORDER", "order\0"):
        assert "nothing about" in run_audit(url, "show", identifier, exit_code=1).stderr
