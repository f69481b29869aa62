"""Builds records for the audit database, and runs the audit commands in this process."""

import csv
import io
import json
from collections import defaultdict
from contextlib import closing

from click.testing import CliRunner

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.label_store import StoredLabel, store_labels
from scoregate_processor.audit.lookup import find_by_ids, select_live
from scoregate_processor.audit.sink import CONVERTERS
from scoregate_processor.audit.store import store_batch
from scoregate_processor.cli import main

POLICY = {"name": "bot", "version": "1", "fingerprint": "f1"}


def build_decision(event_id, outcome="allow", at="2026-01-04T12:00:00Z", **fields):
    """Return a decision's bytes, with spaces that our own encoder would not write."""
    body = {
        "decision_id": f"d-{event_id}-{fields.get('replay_id')}",
        "event_id": event_id,
        "outcome": outcome,
        "verdict": "block" if outcome == "block" else "allow",
        "reason_code": {"allow": "ok", "fallback": "quality.fallback"}.get(outcome, "bad"),
        "decided_at": at,
        "policy": POLICY,
        "scorer_version": "0",
    }
    return json.dumps(body | fields).encode()


def build_receipt(event_id, delivered="nothing", cause="timeout", at="2026-01-04T12:00:20Z"):
    body = {"event_id": event_id, "at": at, "delivered": delivered, "cause": cause}
    return json.dumps(body).encode()


def build_batch(**records_by_kind):
    batch = defaultdict(list)
    for kind, records in records_by_kind.items():
        for table, row in map(CONVERTERS[kind], records):
            batch[table].append(row)
    return batch


def store_records(url, watermarks=(), **records_by_kind):
    """Store one batch, as a sink does, and return the number of new rows."""
    with closing(Database(url)) as database:
        counts_by_table = store_batch(database, build_batch(**records_by_kind), watermarks)
    return sum(counts.stored for counts in counts_by_table.values())


def store_label(url, event_id, label, event=None, origin="command"):
    """Store a label and `event`, as if Kafka had held it."""
    with closing(Database(url)) as database:
        [found] = select_live(find_by_ids(database, [event_id])[event_id])
        store_labels(database, [StoredLabel(found.seq, label, origin)], {found.seq: event})


def run_audit(url, *arguments, exit_code=0, **settings):
    result = CliRunner().invoke(
        main, ["audit", *map(str, arguments), "--db", url], catch_exceptions=False, **settings
    )
    assert result.exit_code == exit_code, result.output
    return result


def export_lines(url, *arguments):
    return run_audit(url, "export", "--allow-incomplete", *arguments).stdout_bytes.splitlines()


def export_event_ids(url, *arguments):
    return [json.loads(line)["event_id"] for line in export_lines(url, *arguments)]


def export_csv_rows(url, *arguments):
    content = run_audit(url, "export", "--format", "csv", *arguments).stdout_bytes
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
