"""The PostgreSQL engine, and the settings and locks of a write transaction."""

from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, text
from sqlalchemy.exc import ArgumentError

from scoregate_schemas.errors import InputError

IDLE_TIMEOUT_SECONDS = 10
LOCK_TIMEOUT_SECONDS = 15  # longer than the idle timeout, so that a stalled holder is ended first

_ADVISORY_LOCK_ID = 0x5C03E6A7E  # arbitrary, and the same in all releases
_LOCK_NOT_AVAILABLE = "55P03"
_UNIQUE_VIOLATION = "23505"
# SQLSTATE classes: unsupported feature, bad data, constraint, missing schema, privilege or missing
# object, program limit, and an exception raised by a trigger.
_PERMANENT_ERROR_CLASSES = ("0A", "22", "23", "3F", "42", "54", "P0")

# Without these, a write to an unreachable host blocks for hours. The URL may override them.
_DEFAULT_PARAMETERS = {
    "application_name": "scoregate",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}

# `set_config(..., true)` is SET LOCAL, so the settings also hold behind a transaction pooler.
# With `row_security` off, a row-level policy raises an error instead of hiding rows.
_CONFIGURE_TRANSACTION = text("""
    SELECT set_config('idle_in_transaction_session_timeout', :idle_timeout, true),
        set_config('lock_timeout', :lock_timeout, true),
        set_config('row_security', 'off', true),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true)
        END
""")

_TERMINATE_STALLED_WRITERS = text("""
    SELECT pg_terminate_backend(pid)
    FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid::int8 << 32 | objid::int8) = :lock_id
        AND datname = current_database() AND usename = session_user AND wait_event_type = 'Client'
        AND state_change < clock_timestamp() - make_interval(secs => :idle_seconds)
""")


def create_postgres_engine(url: URL, host_list: str | None) -> Engine:
    """`host_list` is libpq's `HOST:PORT,HOST:PORT`, which SQLAlchemy's URL cannot represent."""
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise InputError("PostgreSQL needs the postgres extra: pip install '.[postgres]'") from None

    parameters: dict[str, Any] = {
        name: value for name, value in _DEFAULT_PARAMETERS.items() if name not in url.query
    }
    # No prepared statements: a plan made for an empty table would stay, and poolers lose them.
    parameters |= {"client_encoding": "utf8", "prepare_threshold": None}
    try:
        if host_list:
            parameters |= conninfo_to_dict(f"postgresql://{host_list}")
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args=parameters,
            isolation_level="READ COMMITTED",  # to see the commits made during a lock wait
        )
    except ArgumentError, ProgrammingError:
        raise InputError("--db has an invalid host or port") from None


def begin_write(connection: Connection, is_exclusive: bool) -> None:
    """Make the transaction durable, bound its waits, and take the writers' advisory lock."""
    timeouts = {
        "idle_timeout": f"{IDLE_TIMEOUT_SECONDS}s",
        "lock_timeout": f"{LOCK_TIMEOUT_SECONDS}s",
    }
    connection.execute(_CONFIGURE_TRANSACTION, timeouts)
    function = "pg_advisory_xact_lock" if is_exclusive else "pg_advisory_xact_lock_shared"
    connection.execute(text(f"SELECT {function}({_ADVISORY_LOCK_ID})"))


def terminate_stalled_writers(connection: Connection) -> None:
    """End this role's Scoregate write transactions whose client has stopped sending or reading.

    No server timeout interrupts a COPY that waits for its client, so a sink that froze during one
    would keep its locks. It has committed no offset for that batch, so nothing is lost.
    """
    parameters = {"lock_id": _ADVISORY_LOCK_ID, "idle_seconds": IDLE_TIMEOUT_SECONDS}
    connection.execute(_TERMINATE_STALLED_WRITERS, parameters)


def is_lock_timeout(driver_error: BaseException | None) -> bool:
    return getattr(driver_error, "sqlstate", None) == _LOCK_NOT_AVAILABLE


def is_permanent_error(driver_error: BaseException) -> bool:
    """A unique violation is transient: another sink stored the same record first."""
    sqlstate: str | None = getattr(driver_error, "sqlstate", None)
    if sqlstate is None:  # libpq reports no SQLSTATE for a failed connection
        return "permission denied for database" in str(driver_error)
    return sqlstate.startswith(_PERMANENT_ERROR_CLASSES) and sqlstate != _UNIQUE_VIOLATION
