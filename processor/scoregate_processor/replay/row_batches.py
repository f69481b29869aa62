"""Transfers rows between processes as a small SQLite database.

The receiver copies them inside SQLite and creates no Python object for a row, which matters
because one client receives the rows of a whole cluster.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any


def encode_rows(rows: Sequence[tuple[Any, ...]]) -> bytes:
    """Return no bytes for no rows."""
    if not rows:
        return b""
    columns = ", ".join(f"c{index}" for index in range(len(rows[0])))
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE rows ({columns})")
        insert_rows(connection, "rows", rows)
        return connection.serialize()


def insert_encoded_rows(connection: sqlite3.Connection, table: str, encoded_rows: bytes) -> None:
    """`connection` must have attached a database with the name `batch`."""
    if encoded_rows:
        connection.commit()  # a database cannot be replaced during a transaction
        connection.deserialize(encoded_rows, name="batch")
        with connection:
            connection.execute(f"INSERT INTO {table} SELECT * FROM batch.rows")


def insert_rows(
    connection: sqlite3.Connection, table: str, rows: Sequence[tuple[Any, ...]]
) -> None:
    if rows:
        placeholders = ", ".join("?" * len(rows[0]))
        with connection:
            connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)
