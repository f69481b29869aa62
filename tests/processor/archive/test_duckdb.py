"""A second engine reads the tables with the manual's code, and none of Scoregate's."""

import re
from datetime import UTC, date, datetime
from pathlib import Path

import duckdb
import pytest
from deltalake import DeltaTable

from scoregate_schemas.decision import compute_decision_id
from tests.support.archive import archive_records
from tests.support.audit import build_decision, build_receipt
from tests.support.events import build_event

PAGE = (Path(__file__).parents[3] / "docs/archive-queries.md").read_text()
REASON = "quality.faithfulness_below_threshold"
CREATED_AT = "2027-01-04T23:59:59.000001Z"
TYPES = {
    "string": "VARCHAR",
    "long": "BIGINT",
    "double": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "binary": "BLOB",
    "timestamp": "TIMESTAMP WITH TIME ZONE",
    "array of string": "VARCHAR[]",
    "map of string to string": "MAP(VARCHAR, VARCHAR)",
    "map of string to array of string": "MAP(VARCHAR, VARCHAR[])",
}


def read_section(title):
    return re.search(rf"^#+ {title}\n(.*?)(?=^#+ )", PAGE, re.S | re.M)[1]


def build_scored_decision(event, event_id, outcome, score, tenant, at=CREATED_AT):
    details = {"metrics": {"faithfulness": score}, "thresholds": {"min_faithfulness": 80}}
    return build_decision(
        event_id,
        outcome,
        at,
        decision_id=compute_decision_id(event),
        created_at=CREATED_AT,
        response_model="m-1",
        metadata={"tenant": tenant, "user": {"id": 7}, "tags": ["b", "a"]},
        details=details | {"failures": [REASON] * (outcome == "block")},
    )


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A compacted archive, in which a later duplicate has another date and outcome."""
    path = tmp_path_factory.mktemp("duckdb") / "archive"
    events = [build_event(f"e{index}", f"Answer é{index}") for index in range(3)]
    first_decisions = [
        build_scored_decision(events[0], "e0", "block", 12.25, "acme"),
        build_scored_decision(events[1], "e1", "allow", 90, "acme"),
    ]
    later_decisions = [
        build_scored_decision(events[0], "e0", "allow", 99, "acme", "2027-01-05T00:00:09Z"),
        build_scored_decision(events[2], "e2", "allow", 85.5, "globex"),
    ]
    policy = b'{"name": "bot", "version": "1", "fingerprint": "f1", "document": {}}'
    archive_records(path, decisions=first_decisions, responses=events, policies=[policy])
    archive_records(
        path, decisions=later_decisions, responses=events[:1], receipts=[build_receipt("e1")]
    )
    DeltaTable(path / "decisions").optimize.compact()
    return path


@pytest.fixture
def connection(archive, monkeypatch):
    monkeypatch.chdir(archive.parent)
    exec(re.search(r"```python\n(.*?)```", read_section("DuckDB"), re.S)[1], names := {})
    with names["connection"] as connection:
        connection.execute("SET autoinstall_known_extensions = false")
        yield connection


def test_the_manuals_queries_keep_the_first_decision(connection):
    statements = re.findall(r"```sql\n(.*?)```", read_section("DuckDB"), re.S)
    _, rates, answers = [connection.execute(sql).fetchall() for sql in statements]
    assert rates == [("acme", "m-1", 2, 0.5, 51.125), ("globex", "m-1", 1, 0.0, 85.5)]
    assert answers == [("e0", [REASON], 80.0, "Answer é0")]


def test_values_keep_their_types(connection):
    sql = """
        SELECT date, created_at, metadata['user.id'], metadata['tags'], metadata_lists['tags'],
            relevancy, json_valid(details), observed
        FROM decision_rows WHERE event_id = 'e2'
    """
    [row] = connection.sql(sql).to_arrow_table().to_pylist()
    created_at = datetime(2027, 1, 4, 23, 59, 59, 1, UTC)
    expected = [date(2027, 1, 4), created_at, "7", "a, b", ["a", "b"], None, True, False]
    assert [*row.values()] == expected


def test_a_file_pattern_counts_compacted_rows_twice(connection):
    counts = [
        connection.execute(f"SELECT count(*) FROM {source}").fetchone()[0]
        for source in ("decision_rows", "'archive/decisions/date=*/*.parquet'")
    ]
    assert counts == [4, 7]


@pytest.mark.parametrize("table", ["decisions", "receipts", "policies", "events"])
def test_the_manual_gives_each_column_and_its_type(archive, table):
    rows = re.findall(
        r"^\| (`.*?) \| (.*?) \|", read_section("The tables") + read_section(table), re.M
    )
    documented = {
        name: TYPES[type_name] for names, type_name in rows for name in re.findall(r"\w+", names)
    }
    files = DeltaTable(archive / table).file_uris()
    relation = duckdb.connect().read_parquet(files, hive_partitioning=True)
    assert dict(zip(relation.columns, map(str, relation.types), strict=True)) == documented
