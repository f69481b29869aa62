import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import to_builtins

from scoregate_processor.archive import decision_decoder
from scoregate_processor.archive.decision_decoder import DecisionFields, decode_decision
from scoregate_processor.storage.records import parse_decision
from scoregate_processor.storage.terms import list_failed_assertions
from scoregate_schemas import Decision
from scoregate_schemas.errors import InputError
from tests.support.audit import build_decision
from tests.support.events import build_event, write_policy
from tests.support.replay_history import encode_decisions

VALUES = [
    *(None, True, 0, 1, -1, 1.0, 2**63, "", "true", "allow", "\ud83d", "x" * 600, [], {}),
    *("2026-01-04T12:00:00", "2026-01-04 12:00:00.5+05:30", "0001-01-01T00:00:00+14:00"),
    {"name": "n", "version": "1", "fingerprint": "f", "unknown": 1},
    {"topic": "t", "partition": "1", "offset": 2},
    {"assertions": [1, {"name": "a", "status": "failed"}], "metrics": []},
    {"assertions": [{"name": "b", "status": "failed", "score": 0}]},
    [{"path": ["a"], "start": 0, "text": "*"}],
    [{"path": ["a"], "start": 0, "text": "not a mask"}],
]


def test_the_strict_form_has_the_fields_of_the_model():
    assert list(DecisionFields.__struct_fields__) == list(Decision.model_fields)


def test_a_workers_decision_does_not_need_the_model(tmp_path, monkeypatch):
    [raw] = encode_decisions(write_policy(tmp_path / "p.yaml"), [build_event("e")])
    monkeypatch.delattr(decision_decoder, "parse_decision")
    assert decode_decision(raw).fields.event_id == "e"


@pytest.mark.parametrize("name", [*Decision.model_fields, "unknown"])
def test_each_field_is_accepted_and_read_as_the_model_does(name):
    for value in VALUES:
        assert_same_result(json.dumps(json.loads(build_decision("e")) | {name: value}).encode())


@settings(max_examples=300)
@given(st.integers(0, 400), st.binary(max_size=2))
def test_a_damaged_record_is_judged_as_the_model_does(index, replacement):
    raw = build_decision("e", details={"a": ["é", 1.5], "assertions": [{"name": "n"}]})
    assert_same_result(raw[:index] + replacement + raw[index + 1 :])


def assert_same_result(raw):
    try:
        expected = parse_decision(raw)
    except InputError:
        with pytest.raises(InputError):
            decode_decision(raw)
        return
    fields, details, body = decode_decision(raw)
    assert body.encode() == raw
    assert list_failed_assertions(details) == list_failed_assertions(expected.details)
    assert json.loads(bytes(fields.details)) == expected.details
    for name, value in expected.model_dump(exclude={"details", "masks"}).items():
        actual = getattr(fields, name)
        assert (to_builtins(actual) if isinstance(value, dict) else actual) == value, name
