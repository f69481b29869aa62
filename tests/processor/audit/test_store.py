import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.audit.rows import (
    convert_decision,
    convert_policy,
    convert_receipt,
    convert_replayed_decision,
    encode_key,
)
from scoregate_schemas.errors import InputError
from tests.support.audit import (
    POLICY,
    build_decision,
    build_receipt,
    export_event_ids,
    export_lines,
    run_audit,
    store_records,
)

LONG_TEXT = random.Random(1).randbytes(6000).hex()  # it does not compress to fit an index
UNUSUAL_TEXTS = [
    "a\0b",
    "a\0c",
    "a\ufffdb",
    "A\0B",
    "",
    " ",
    "%",
    "_",
    "\\",
    "'\"",
    "é",
    "e\u0301",
    "🙂\u202e",
]
UNUSUAL_TEXTS += [LONG_TEXT, LONG_TEXT + "x", encode_key(LONG_TEXT)]


def test_the_first_of_a_decision_id_wins_within_and_across_batches(db):
    first, second = build_decision("e"), build_decision("e", "block")
    assert store_records(db, decisions=[first, second], receipts=[build_receipt("e")] * 2) == 2
    duplicate = build_decision("other", decision_id=json.loads(first)["decision_id"])
    assert (
        store_records(
            db, decisions=[second, duplicate, build_decision("f")], receipts=[build_receipt("e")]
        )
        == 1
    )
    assert export_lines(db) == [first, build_decision("f")]


def test_a_large_batch_is_stored_whole_and_read_in_order_across_pages(db):
    published = [build_decision(f"e{n}", at=f"2026-01-04T12:00:0{n // 700}Z") for n in range(2345)]
    assert store_records(db, decisions=published) == 2345
    assert export_lines(db) == published
    window = "--since", "2026-01-04T12:00:01Z", "--until", "2026-01-04T12:00:03Z"
    assert export_lines(db, *window) == published[700:2100]
    newest = run_audit(db, "list", "--json", "--limit", 2000, *window).stdout_bytes.splitlines()
    assert newest == published[700:2100][::-1]


def test_unusual_text_is_stored_and_matched_exactly(db):
    def build_unusual_decision(text, **overrides):
        stamp = {"name": text, "version": "v", "fingerprint": text}
        fields = {"model": text, "reason_code": text, "metadata": {text: text}, "policy": stamp}
        return build_decision(text, **fields, **overrides)

    live = [build_unusual_decision(text, decision_id=text) for text in UNUSUAL_TEXTS]
    replays = [build_unusual_decision(text, replay_id=text) for text in UNUSUAL_TEXTS]
    policies = [
        json.dumps(dict.fromkeys(POLICY, t) | {"document": {}}).encode() for t in UNUSUAL_TEXTS
    ]
    stored = store_records(
        db,
        decisions=live,
        replays=replays,
        receipts=map(build_receipt, UNUSUAL_TEXTS),
        policies=policies,
    )
    assert stored == 4 * len(UNUSUAL_TEXTS)
    for text, published, replayed in zip(UNUSUAL_TEXTS, live, replays, strict=True):
        metadata = "--metadata", json.dumps({text: text})
        assert export_lines(db, *metadata) == export_lines(db, "--model", text) == [published]
        assert export_lines(db, "--reason", text, "--policy", text) == [published]
        assert export_lines(db, "--replay", text) == [replayed]
        output = run_audit(db, "show", text, "--rules").stdout
        assert output.count("Decision id") == output.count("delivered nothing") == 1
        assert "Not stored" not in output


def test_extreme_times_are_stored_in_order_and_shown(db, tmp_path):
    times = ["0001-01-01T00:00:00+14:00", "1969-12-31T23:59:59.999999Z", 0]
    times += ["2026-01-04T13:00:00+05:30", "2026-01-04T12:00:00Z", "9999-12-31T23:59:59-12:00"]
    store_records(
        db, decisions=[build_decision(str(n), at=at) for n, at in reversed([*enumerate(times)])]
    )
    assert export_event_ids(db) == list("012345")
    assert "2026-01-04T07:30:00Z" in run_audit(db, "list").stdout
    assert len(export_lines(db, "--format", "csv")) == 7
    run_audit(db, "report", "-o", tmp_path / "report.html")


def test_metadata_too_large_for_the_index_is_still_matched(db):
    wide = {f"k{n}": n for n in range(2000)}
    deep = build_decision("deep", metadata={"a": "X"}).replace(
        b'"X"', b"[" * 900 + b"1" + b"]" * 900
    )
    store_records(db, decisions=[build_decision("wide", metadata=wide), deep])
    assert export_event_ids(db, "--metadata", "k1999=1999") == ["wide"]
    assert export_event_ids(db, "--metadata", "k1999=1") == []
    assert export_event_ids(db, "--metadata", "a=1") == ["deep"]
    assert "nested too deeply" in run_audit(db, "show", "deep").stdout


def test_export_keeps_the_published_bytes_except_line_breaks(db):
    truncated = build_decision("e", model="X", unknown=1.10).replace(
        b"X", "é".encode() + b"\\ud83d"
    )
    indented = json.dumps(json.loads(build_decision("p")), indent=1).encode()
    store_records(db, decisions=[truncated, indented])
    assert export_lines(db) == [truncated, indented.replace(b"\n", b" ")]


@pytest.mark.parametrize(
    "convert_record", [convert_decision, convert_replayed_decision, convert_receipt, convert_policy]
)
@pytest.mark.parametrize("raw", [b"", b"\xff", b"[1]", b'{"event_id": ["secret"]}', b"[" * 5000])
def test_an_invalid_record_is_refused_without_being_quoted(convert_record, raw):
    with pytest.raises(InputError) as error:
        convert_record(raw)
    assert "secret" not in str(error.value)


def test_a_replayed_decision_without_replay_id_is_rejected():
    with pytest.raises(InputError, match="replay_id"):
        convert_replayed_decision(build_decision("e"))


@given(st.text())
def test_a_key_fits_an_index_and_is_unique_to_its_text(text):
    assert 0 < len(encode_key(text).encode()) <= 512
    assert "\0" not in encode_key(text)
    assert encode_key(text) == text or encode_key(encode_key(text)) != encode_key(text)
