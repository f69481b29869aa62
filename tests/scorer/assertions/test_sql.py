import pytest

from tests.support.assertions import get_config_error, get_matched_text, get_status, run_assertion


@pytest.mark.parametrize(
    "answer",
    [
        "select 1; -- done",
        "-- late ones\nSELECT a::int FROM t WHERE b ILIKE $1;",
        "SELECT `a` FROM `t` LIMIT 1, 2",
        "SELECT TOP 3 [a] FROM t",
        "(SELECT 1) UNION (SELECT now())",
        "SELECT (SELECT max(a) FROM t), EXTRACT(YEAR FROM CURRENT_DATE)",
        "WITH x AS (SELECT 1 AS a) SELECT a, rank() OVER (ORDER BY a) FROM x",
        "BEGIN; UPDATE t SET a = 1; COMMIT;",
        "INSERT INTO t (a) VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2",
        "MERGE INTO t USING u ON t.a = u.a WHEN MATCHED THEN DELETE",
        "CREATE TABLE t (a int PRIMARY KEY)",
        "CREATE EXTENSION vector",
        "SELECT a FROM t GROUP BY ROLLUP (a)",
        "SHOW TABLES",
        "EXPLAIN SELECT * FROM t",
    ],
)
def test_sql_of_the_common_dialects_is_sql(answer):
    assert get_status("is-sql", answer) == "passed"


@pytest.mark.parametrize(
    "answer",
    [
        *("", "hello", "42", "-- nothing", "(1)", "select a gift", "update me", "delete it"),
        *("drop it", "call me", "show me the money", "Use Python", "select one from the menu"),
        *("SELECT", "SELECT FROM t", "SELECT a, FROM t", "SELECT * users", "SELECT * FORM t"),
        *("Describe yourself", "SELECT a FROM t GROUP BY"),
        *("INSERT INTO t", "CREATE TABEL t (a int)", "SELECT 'cut", "```sql\nSELECT 1\n```"),
    ],
)
def test_prose_and_broken_sql_are_not_sql(answer):
    assert get_status("is-sql", answer) == "failed"


@pytest.mark.parametrize("type_name", ["is-sql", "contains-sql"])
@pytest.mark.parametrize(
    "answer",
    [
        "SELECT * FROM t; DROP TABLE t",
        "WITH x AS (DELETE FROM t RETURNING *) SELECT * FROM x",
        "SELECT * FROM t; DELETE t WHERE a = 1",
        "SELECT * FROM t; CALL wipe()",
        "SELECT * INTO copy FROM t",
        "EXPLAIN ANALYZE DELETE FROM t",
        "SELECT * FROM t /*! ; DROP TABLE t */",
    ],
)
def test_write_statement_beside_a_select_is_detected(type_name, answer):
    assert get_status(type_name, answer, allowed_statements=["SELECT", "describe"]) == "failed"


def test_strings_are_not_statements_and_aliases_are_not_tables():
    answer = "WITH c AS (SELECT 'DROP TABLE x;' FROM shop.Orders o) SELECT * FROM c"
    tables = ["orders", "SHOP.orders", "c", "o", "x"]
    entry = run_assertion("is-sql", answer, allowed_statements=["select"], required_tables=tables)
    assert entry["details"]["missing"] == ["c", "o", "x"]


@pytest.mark.parametrize(
    ("before", "sql", "after"),
    [
        ("Run ", "SELECT id FROM t", " to see them all."),
        ("Try ", "select * from t where a = 'x. y';", " It's quick."),
        ("Use `", "select id from t", "`."),
        ("```\n", "select id\n\nfrom t\n", "```"),
        ("```SQL\r\n", "-- c\r\nSHOW TABLES\r\n", "```"),
        ('db.run("', "DELETE FROM t", '")'),
        ("Query:\n", "SELECT a\nFROM t\nWHERE a > 1", "\nThis lists what you need."),
        ("Then ", "drop table users;", ""),
        ("", "select id from t", ""),
    ],
)
def test_embedded_sql_is_found(before, sql, after):
    assert get_matched_text("contains-sql", before + sql + after) == [sql]


@pytest.mark.parametrize(
    "answer",
    [
        "Select items from stock.",
        "Please select one from the list; then delete from your cart.",
        "Select **Save** from the menu, and update your settings.",
        "The `SELECT` keyword reads rows, and we grant access on request.",
        "Use a <select> element.",
        "use caution",
    ],
)
def test_prose_is_not_detected_as_sql(answer):
    assert get_status("contains-sql", answer) == "failed"


def test_unparsable_block_fails_allowed_statements():
    answer = "```sql\nSELECT 1\n```\n```sql\nDROP all the things\n```"
    assert get_status("contains-sql", answer) == "passed"
    assert get_status("contains-sql", answer, allowed_statements="select") == "failed"


@pytest.mark.parametrize(
    "answer",
    [
        "SELECT " + "(" * 500 + "1" + ")" * 500,
        "SELECT * FROM t" + " JOIN u" * 40,
        "SELECT " + "a, " * 50_000 + "b FROM t",
    ],
    ids=["deep", "backtracking", "long"],
)
def test_sql_past_a_limit_is_an_error(answer):
    assert get_status("not-is-sql", answer) == "error"


def test_an_unknown_statement_kind_is_rejected():
    assert "allowed_statements" in get_config_error("is-sql", allowed_statements=["selekt"])


@pytest.mark.parametrize("answer", ["drop table users", "\ndelete from users\n"])
def test_bare_statement_needs_no_code_indicator(answer):
    assert get_status("contains-sql", answer) == "passed"


@pytest.mark.parametrize(
    "ending",
    [
        *("JOIN v ON", "JOIN v ON;", "JOIN v ON WHERE a = 1", "JOIN v USING", "JOIN", "AS"),
        *("WHERE a IN", "WHERE a NOT IN", "WHERE a BETWEEN 1", "WHERE a BETWEEN 1 AND"),
        *("WHERE a LIKE", "WHERE a IS", "WHERE a = 1 AND", "WHERE t.", "WHERE a IN (1,", "WHERE"),
        *("ORDER BY", "LIMIT", "LIMIT 1 OFFSET", "UNION", "GROUP BY a HAVING", "LEFT"),
    ],
)
def test_truncated_query_is_not_sql(ending):
    assert get_status("is-sql", f"SELECT a FROM t {ending}") == "failed"


@pytest.mark.parametrize(
    "answer",
    ["UPDATE t SET a", "UPDATE t SET a = 1, b", "SELECT , a FROM t", "INSERT INTO t VALUES"],
)
def test_missing_operand_is_not_sql(answer):
    assert get_status("is-sql", answer) == "failed"


@pytest.mark.parametrize(
    "answer",
    [
        "SET NOCOUNT ON; SELECT a FROM t JOIN u ON t.a = u.a",
        "INSERT INTO t DEFAULT VALUES",
        "SELECT a FROM t WHERE a IS DISTINCT FROM b",
        "UPDATE t SET (a, b) = (1, 2)",
        "GRANT SELECT, INSERT ON t TO reader",
        "CREATE TABLE t (a SET('x'), b int)",
        "SELECT t.from, t.set FROM t",
    ],
)
def test_keyword_without_an_operand_can_be_valid(answer):
    assert get_status("is-sql", answer) == "passed"


@pytest.mark.parametrize(
    ("before", "sql", "after"),
    [
        ("请运行", "SELECT * FROM orders", "来查看。"),
        ("执行", "DELETE FROM t WHERE a = '退款。'", "即可，谢谢。"),
        ("먼저", "DROP TABLE parcels", "를 실행하세요."),
        ("运行 ", "SELECT * FROM 订单", "。"),
        ("> ```sql\n", "> SELECT a\n> FROM t\n> ", "```"),
        ("> ", "SELECT a\n> FROM t\n> WHERE a > 1", ""),
        ("```sql\n", "SELECT a FROM t WHERE a\n> 1\n", "```"),
    ],
)
def test_sql_is_found_beside_unspaced_scripts_and_in_block_quotes(before, sql, after):
    assert get_matched_text("contains-sql", before + sql + after) == [sql]
