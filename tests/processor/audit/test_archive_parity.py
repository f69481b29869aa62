"""The archive gives the same output as a database that holds the same records."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from scoregate_processor.archive import decision_scan
from scoregate_processor.cli import main
from tests.support.archive import archive_records, build_record
from tests.support.audit import POLICY, build_decision, build_receipt, store_records

SEED = 1
START = datetime(2026, 1, 4, 23, 59, 58, tzinfo=UTC)
TEXTS = ["acme", "it's", "a\\b", "50%_", "é\0😀", "", "7"]
METADATA_VALUES = [*TEXTS, 7, 7.5, True, None, 2**70 + 1, ["acme", 7], {"id": 7}, [{"id": "acme"}]]
POLICIES = [POLICY, {"name": "it's", "version": "2", "fingerprint": "f2"}]
FILTERS = {
    "--outcome": ["allow", "block", "fallback"],
    "--action": ["retry", "mask"],
    "--delivered": ["answer", "masked", "fallback", "partial", "nothing"],
    "--reason": ["ok", "bad", "short", "tone", "quality.fallback"],
    "--policy": ["bot", "bot@1", "it's@2", "f2", "1"],
    "--model": TEXTS,
    "--metadata": [
        f"{key}={value}"
        for key in ("tenant", "Tenant", "tenant.id")
        for value in (*TEXTS, "true", "null", 2**70 + 1)
    ],
}


def generate_time(rng):
    """Times tie, differ by a microsecond, straddle midnight, and span many dates."""
    days, seconds = rng.choice([0, 0, 0, 1, 2, 5, 9]), rng.choice([0, 1, 2, 2, 3, 4000])
    return (START + timedelta(days, seconds, rng.choice([0, 1, 999, 999_999]))).isoformat()


def generate_identity(rng, index):
    """Return the fields that all duplicates of a decision share."""
    first_id = f"req{rng.choice(TEXTS)}{rng.randrange(8)}".replace("\0", "")
    retry_number = rng.choice([None, None, 1, 2])
    event_id = f"{first_id}-retry-{retry_number}" if retry_number else first_id
    return {
        "event_id": event_id,
        "decision_id": f"{rng.getrandbits(32):08x}",
        "response_id": rng.choice([None, event_id, f"resp-{index}", f"resp-{index // 4}"]),
        "retry_number": retry_number,
        "retry_of": retry_number and first_id,
        "created_at": rng.choice([None, generate_time(rng), generate_time(rng)]),
        "metadata": {rng.choice(["tenant", "Tenant"]): rng.choice(METADATA_VALUES)},
        "model": rng.choice([None, *TEXTS]),
    }


def generate_decision(rng, identity):
    outcome = rng.choice(FILTERS["--outcome"])
    details = {
        "failures": rng.choice([[], ["short"], ["short", "tone"]]),
        "assertions": [{"name": "tone", "status": rng.choice(["passed", "failed"])}],
        "metrics": {"faithfulness": rng.randrange(10_000) / 100},
    }
    body = build_decision(
        outcome=outcome,
        at=generate_time(rng),
        action=rng.choice([None, {"block": "retry", "fallback": "mask"}.get(outcome)]),
        observed=rng.random() < 0.1,
        released_chars=rng.choice([None, None, 12]),
        policy=rng.choice(POLICIES),
        details=details,
        **identity,
    )
    layout = rng.choice([{"separators": (",", ":"), "ensure_ascii": False}, {"indent": 1}, {}])
    return json.dumps(json.loads(body), **layout).encode()


def generate_filter(rng):
    arguments = []
    for option in rng.sample(sorted(FILTERS), rng.choice([0, 1, 1, 2])):
        arguments += [option, rng.choice(FILTERS[option])]
    for option in rng.sample(["--since", "--until"], rng.choice([0, 1, 2])):
        arguments += [option, generate_time(rng)]
    return arguments


@pytest.fixture
def stores(sqlite, tmp_path):
    """Return a seeded generator, the decisions' identities, and a function that compares output."""
    rng, archive = random.Random(SEED), str(tmp_path / "archive")
    identities = [generate_identity(rng, index) for index in range(120)]
    receipts = [
        build_receipt(
            rng.choice(identities)["event_id"] if index else "only-a-receipt",
            rng.choice(["nothing", "answer"]),
            at=(START + timedelta(hours=7 * (index * 11 % 20))).isoformat(),
        )
        for index in range(20)
    ]
    for batch_number in range(2):
        records = {
            "decisions": [generate_decision(rng, i) for i in rng.choices(identities, k=90)],
            "receipts": rng.sample(receipts, 15),
            "policies": [json.dumps(POLICY | {"document": {"batch": batch_number}}).encode()],
        }
        store_records(sqlite, **records)
        records["decisions"] = [
            build_record(
                "decisions", body, partition=rng.randrange(3), timestamp=batch_number * 1000 + index
            )
            for index, body in enumerate(records["decisions"], 1)
        ]
        archive_records(archive, **records)

    def compare_output(*arguments):
        outputs = []
        for option, url in ("--db", sqlite), ("--archive", archive):
            command = ["audit", *arguments, option, url]
            result = CliRunner().invoke(main, command, catch_exceptions=False)
            outputs.append((result.exit_code, result.stdout_bytes, result.stderr.replace(url, "")))
        assert outputs[1] == outputs[0], arguments
        return outputs[0][1]

    return rng, identities, compare_output


def test_export_and_list_are_equal(stores, monkeypatch):
    rng, _, compare_output = stores
    assert len(compare_output("export").splitlines()) > 80
    monkeypatch.setattr(decision_scan, "_MAX_CHUNK_ROW_COUNT", 60)
    monkeypatch.setattr(decision_scan, "_MAX_WINDOW_ROW_COUNT", 25)
    monkeypatch.setattr(decision_scan, "_MAX_LISTED_BUCKET_COUNT", 4)
    commands = [
        ["export", "--allow-incomplete"],
        ["export", "--allow-incomplete", "--format", "csv"],
        ["list", "--limit", "5"],
        ["list", "--json", "--limit", "500"],
    ]
    for command in commands[1:]:
        compare_output(*command)
    outputs = [compare_output(*rng.choice(commands), *generate_filter(rng)) for _ in range(20)]
    assert sum(output.count(b"\n") > 1 for output in outputs) >= 5


def test_show_is_equal(stores):
    rng, identities, compare_output = stores
    identifiers = ["only-a-receipt", "req", "req50%_3-", "req%", "unknown"]
    for identity in rng.sample(identities, 4):
        identifiers += [identity["event_id"], identity["response_id"] or identity["decision_id"]]
        identifiers.append(identity["decision_id"][:5])
    outputs = [compare_output("show", identifier, "--rules") for identifier in identifiers]
    assert sum(b"Outcome" in output for output in outputs) >= 5
