"""Connects to the audit database, and reports its errors without the password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from scoregate_processor.audit import postgres
from scoregate_processor.storage.errors import TransientStoreError
from scoregate_schemas.errors import InputError, ScoregateError

_INVALID_URL_MESSAGE = "--db must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE"
_HOST_LIST = re.compile(r"(?P<prefix>postgres[\w+]*://(?:.*@)?)(?P<hosts>[^/?@]*,[^/?@]*)(?!.*@)")

_SQLITE_LOCK_TIMEOUT_SECONDS = 5
_SQLITE_WRITE_PRAGMAS = (
    "journal_mode = WAL",  # readers and the sink do not block each other
    "synchronous = FULL",  # a write must be durable before its offset is committed
    "secure_delete = ON",
    "cache_size = -65536",  # KiB
    "wal_autocheckpoint = 32768",  # pages; an index page changes many times between checkpoints
)


class Database:
    """The constructor validates the URL, but opens no connection and creates no file."""

    def __init__(self, url: str) -> None:
        parsed_url, host_list = _parse_url(url.strip())
        self.is_sqlite = parsed_url.drivername == "sqlite"
        self.path = Path(parsed_url.database or "").absolute()
        self.name = parsed_url.set(query={}).render_as_string(hide_password=True)
        if host_list:
            self.name += f" (hosts {host_list})"
        self._engine = (
            _create_sqlite_engine(self.path)
            if self.is_sqlite
            else postgres.create_postgres_engine(parsed_url, host_list)
        )

    @contextmanager
    def open_connection(self) -> Iterator[Connection]:
        """Raise `TransientStoreError` if a retry may succeed, else another `ScoregateError`."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except (DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise self._convert_error(getattr(error, "orig", error)) from None

    @contextmanager
    def begin_transaction(self, is_exclusive: bool = False) -> Iterator[Connection]:
        """Open a write transaction, which is durable when the block ends.

        An exclusive transaction overlaps no other write transaction. In SQLite, all are exclusive.
        """
        with self.open_connection() as connection:
            try:
                if self.is_sqlite:
                    self._begin_sqlite_write(connection)
                else:
                    postgres.begin_write(connection, is_exclusive)
                yield connection
                connection.commit()
            except Exception as error:
                if postgres.is_lock_timeout(getattr(error, "orig", error)):
                    # A role that may not terminate backends must still retry after the timeout.
                    with suppress(DBAPIError):
                        connection.rollback()
                        postgres.terminate_stalled_writers(connection)
                raise

    def close(self) -> None:
        self._engine.dispose()

    def _begin_sqlite_write(self, connection: Connection) -> None:
        inode = self.path.stat().st_ino if self.path.exists() else None
        if "inode" not in connection.info:
            for pragma in _SQLITE_WRITE_PRAGMAS:
                connection.exec_driver_sql(f"PRAGMA {pragma}").close()
        # SQLite would keep writing to a deleted file, and those rows would be lost.
        if connection.info.setdefault("inode", inode) != inode:
            connection.invalidate()
            raise TransientStoreError(f"{self.path} was removed or replaced while in use")
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _convert_error(self, driver_error: BaseException) -> ScoregateError:
        cause = str(driver_error).partition("\n")[0]  # later lines may quote a row
        message = f"cannot use {self.name}: {cause}"
        if cause == "file is not a database":
            return InputError(message)
        if not self.is_sqlite and postgres.is_permanent_error(driver_error):
            return ScoregateError(message)
        return TransientStoreError(message)


def _parse_url(text: str) -> tuple[URL, str | None]:
    """Return the URL and, if it names several hosts, their list.

    No error message quotes `text`, because a password could be anywhere in a malformed URL.
    """
    host_list = None
    if match := _HOST_LIST.match(text):
        host_list, text = match["hosts"], match["prefix"] + text[match.end() :]
        if re.search(r":(?!\d+(,|$))", re.sub(r"\[.*?\]", "", host_list)):  # a port is not a number
            raise InputError(_INVALID_URL_MESSAGE)
    try:
        url = make_url(text)
    except ArgumentError, ValueError:
        raise InputError(_INVALID_URL_MESSAGE) from None
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        if text.count("@") > 1:
            raise InputError("in --db, write an @ in the user name or password as %40")
        return url.set(drivername="postgresql"), host_list
    if url.drivername != "sqlite" or url.host or url.username or url.query:
        raise InputError(_INVALID_URL_MESSAGE)
    if url.database in (None, "", ":memory:"):
        raise InputError("--db must name a file, because an in-memory database is not durable")
    return url, None


def _create_sqlite_engine(path: Path) -> Engine:
    if not path.parent.is_dir():
        raise InputError(f"the audit database's directory {path.parent} does not exist")
    # The driver must not begin transactions: `begin_transaction` does, with the write lock.
    return create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": _SQLITE_LOCK_TIMEOUT_SECONDS},
    )
