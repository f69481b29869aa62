"""Bulk inserts and look-ups, each in the fastest form that the database offers."""

from collections.abc import Collection, Iterator, Sequence
from itertools import batched, chain
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Table

from scoregate_processor.audit.rows import Row

_SQLITE_STATEMENT_ROW_COUNTS = (1024, 128, 16, 1)  # few sizes, so that each is compiled once
_SQLITE_MAX_LOOKUP_VALUES = 1024


def insert_new_rows(connection: Connection, table: Table, rows: Sequence[Row]) -> int:
    """Insert the rows whose key is not stored yet, and return their count. The first row wins."""
    columns = [column for column in table.columns if column.name != "seq"]
    target = f"{table.name} ({', '.join(column.name for column in columns)})"
    if connection.dialect.name == "sqlite":
        return _insert_into_sqlite(connection, target, len(columns), rows)
    return _copy_into_postgres(connection, target, columns, rows)


def select_by_values(
    connection: Connection, key: Column[Any], values: Collection[Any], *columns: Column[Any]
) -> Iterator[Any]:
    """Yield `columns` of the rows whose `key` is in `values`.

    This uses the driver's SQL, because SQLAlchemy's IN costs several microseconds per value.
    """
    query = f"SELECT {', '.join(column.name for column in columns)} FROM {key.table.name} "
    if connection.dialect.name == "sqlite":
        for chunk in batched(values, _SQLITE_MAX_LOOKUP_VALUES, strict=False):
            condition = f"WHERE {key.name} IN ({','.join('?' * len(chunk))})"
            yield from connection.exec_driver_sql(query + condition, chunk).all()
    elif values:
        condition = f"WHERE {key.name} = ANY(%b::{_get_postgres_type(key)}[])"
        yield from connection.exec_driver_sql(query + condition, (list(values),)).all()


def _insert_into_sqlite(
    connection: Connection, target: str, column_count: int, rows: Sequence[Row]
) -> int:
    """Insert many rows per statement, because `executemany` waits for the GIL after each row."""
    placeholders = f"({','.join('?' * column_count)})"
    start = inserted_count = 0
    for row_count in _SQLITE_STATEMENT_ROW_COUNTS:
        while len(rows) - start >= row_count:
            statement = (
                f"INSERT OR IGNORE INTO {target} VALUES {','.join([placeholders] * row_count)}"
            )
            values = tuple(chain.from_iterable(rows[start : start + row_count]))
            inserted_count += connection.exec_driver_sql(statement, values).rowcount
            start += row_count
    return inserted_count


def _copy_into_postgres(
    connection: Connection, target: str, columns: list[Column[Any]], rows: Sequence[Row]
) -> int:
    """COPY cannot skip duplicates, so they are removed first.

    If another sink stores one meanwhile, the unique index fails the batch, and it is retried.
    """
    key_column, rows_by_key = columns[0], dict[Any, Row]()
    for row in rows:
        rows_by_key.setdefault(row[0], row)
    for (stored_key,) in select_by_values(connection, key_column, rows_by_key, key_column):
        del rows_by_key[stored_key]
    with (
        connection.connection.cursor() as cursor,  # type: ignore[attr-defined]
        cursor.copy(f"COPY {target} FROM STDIN BINARY") as copy,
    ):
        copy.set_types([*map(_get_postgres_type, columns)])
        for row in rows_by_key.values():
            copy.write_row(row)
    return len(rows_by_key)


def _get_postgres_type(column: Column[Any]) -> str:
    return "int8" if isinstance(column.type, BigInteger) else "text"
