"""Reads a line that has a `request` and a `response`."""

import re

from scoregate_processor.importer.bodies import decode_json_column, is_http_error
from scoregate_processor.importer.entry import LogEntry
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import InputError

_TIMESTAMP_KEYS = ("timestamp", "@timestamp", "created_at")
# Other columns can hold a prompt or a key, and metadata is stored with every decision.
_METADATA_KEY = re.compile(r"(?i:id|(?:user|tenant)(?:id)?|.*_id)|.*[a-z\d]I[dD]")


def read_pair(fields: Body) -> LogEntry:
    columns = _lowercase_keys(fields)
    for name in ("request", "response"):
        if name not in columns:
            raise InputError(f"the line has no `{name}`")
    policy = columns.get("policy")
    return LogEntry(
        columns["request"],
        columns["response"],
        _select_ids(fields) | _read_metadata(columns),
        next((columns[key] for key in _TIMESTAMP_KEYS if columns.get(key) not in (None, "")), None),
        policy=policy if isinstance(policy, str) else None,
    )


def is_failed_call(fields: Body) -> bool:
    """Whether the line itself has an `error` or an HTTP error status, beside its request."""
    columns = _lowercase_keys(fields)
    return "request" in columns and (bool(columns.get("error")) or is_http_error(columns))


def _lowercase_keys(fields: Body) -> Body:
    """Snowflake and Oracle export column names in upper case, and Go and .NET capitalise them."""
    return fields if "response" in fields else {key.lower(): value for key, value in fields.items()}


def _select_ids(fields: Body) -> Body:
    """`USER_ID` and `User` become lower case, and `UserId` keeps its spelling."""
    return {
        key.lower() if key.isupper() or key.istitle() else key: value
        for key, value in fields.items()
        if isinstance(value, str | int) and _METADATA_KEY.fullmatch(key)
    }


def _read_metadata(columns: Body) -> Body:
    metadata = columns.get("metadata") or {}
    if isinstance(metadata, str):
        metadata = decode_json_column("metadata", metadata) or {}
    if not isinstance(metadata, dict):
        raise InputError("the metadata is not a JSON object")
    return metadata
