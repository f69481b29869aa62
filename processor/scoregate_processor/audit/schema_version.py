"""Migrates a database to the current schema, and rejects the schema of a later release."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.tables import SCHEMA_VERSION, VERSION_TABLE
from scoregate_schemas.errors import InputError

MIGRATIONS_DIRECTORY = Path(__file__).parent / "migrations"


@contextmanager
def open_database(url: str, needs_current_schema: bool = False) -> Iterator[Database]:
    """Open a database that a sink has set up. A mistyped `url` creates no file and no table.

    It never migrates: that needs the tables' owner, and stops the sinks of an older release.
    """
    with closing(Database(url)) as database:
        if database.is_sqlite and not database.path.is_file():
            raise InputError(
                f"there is no audit database at {database.path}: "
                "check --db, or start `scoregate audit sink`"
            )
        with database.open_connection() as connection:
            version = _read_schema_version(connection)
        if version is None:
            raise InputError(
                f"{database.name} has no audit tables: "
                "check --db, or start `scoregate audit sink`, which creates them"
            )
        if needs_current_schema and version != SCHEMA_VERSION:
            raise InputError(
                f"{database.name} has schema version {version}, and this command needs version "
                f"{SCHEMA_VERSION}: run `scoregate audit migrate`, or start `scoregate audit sink`"
            )
        yield database


def has_current_schema(connection: Connection) -> bool:
    """Return False for an empty database or an older schema. Raise `InputError` for a newer one."""
    return _read_schema_version(connection) == SCHEMA_VERSION


def migrate_schema(database: Database) -> None:
    """Apply the missing migrations atomically. One sink migrates while the others wait."""
    from alembic import command
    from alembic.config import Config

    with database.begin_transaction(is_exclusive=True) as connection:
        if not database.is_sqlite:
            encoding = connection.scalar(text("SHOW server_encoding"))
            if encoding not in ("UTF8", "SQL_ASCII"):
                raise InputError(f"the audit database must have the encoding UTF8, not {encoding}")
            connection.execute(text("SET LOCAL statement_timeout = 0"))
        if not has_current_schema(connection):
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
            command.upgrade(config, "head")


def _read_schema_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if version and (not version.isdecimal() or int(version) > int(SCHEMA_VERSION)):
        raise InputError(
            f"the audit database has schema version {version}, and this release supports versions "
            f"up to {SCHEMA_VERSION}: upgrade Scoregate"
        )
    return version
