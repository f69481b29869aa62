"""SQL for users' values and filters, in DataFusion's dialect. No I/O."""

from collections.abc import Iterable
from datetime import datetime

from scoregate_processor.storage.records import convert_to_microseconds
from scoregate_processor.storage.terms import Term, expand_term

_FIELD_CONDITIONS = {
    "outcome": "outcome = {0}",
    "action": "action = {0}",
    "model": "model = {0}",
    "policy": "{0} IN (policy_name, policy_name || '@' || policy_version, policy_fingerprint)",
    "reason": "reason_code = {0} OR array_has(reasons, {0}) OR array_has(failed_assertions, {0})",
}
_METADATA_CONDITION = (
    "CASE WHEN metadata_lists[{key}] IS NULL THEN metadata[{key}] = {value} "
    "ELSE array_has(metadata_lists[{key}], {value}) END"
)


def quote_text(text: str) -> str:
    """The engine takes no parameters. Hexadecimal digits depend on no rule for escapes."""
    if "'" in text or "\\" in text:
        return f"arrow_cast(X'{text.encode().hex()}', 'Utf8')"
    return f"'{text}'"


def quote_time(time: datetime) -> str:
    return quote_microseconds(convert_to_microseconds(time))


def quote_microseconds(time_us: int) -> str:
    return f"""arrow_cast({time_us}, 'Timestamp(Microsecond, Some("UTC"))')"""


def join_conditions(conditions: Iterable[str]) -> str:
    return " AND ".join(f"({condition})" for condition in conditions) or "true"


def list_time_conditions(column: str, since: datetime | None, until: datetime | None) -> list[str]:
    """Each file's range of a time column is in the log, so these also skip whole files."""
    bounds = (">=", since), ("<", until)
    return [f"{column} {operator} {quote_time(time)}" for operator, time in bounds if time]


def list_term_conditions(terms: Iterable[Term]) -> list[str]:
    """They select exactly the decisions that have all `terms`, and for metadata also the events."""
    return [" OR ".join(map(_build_condition, sorted(expand_term(term)))) for term in sorted(terms)]


def _build_condition(term: Term) -> str:
    field, value = term
    if field.startswith("."):
        return _METADATA_CONDITION.format(key=quote_text(field[1:]), value=quote_text(value))
    return _FIELD_CONDITIONS[field].format(quote_text(value))
