"""Segments: the groups into which `--by` divides decisions. No I/O."""

from collections.abc import Iterable, Mapping, Sequence

from scoregate_processor.report.text import escape_unprintable
from scoregate_processor.storage.terms import list_metadata_terms
from scoregate_schemas.codec import Body, replace_lone_surrogates
from scoregate_schemas.errors import InputError

type Segment = tuple[str | None, ...]  # the value of each key; None if the decision has none

FIELD_KEYS = ("response_model", "model", "policy")  # `policy` is the policy's name
METADATA_PREFIX = "metadata."
MAX_KEY_COUNT = 8

_MAX_DISPLAY_CHARS = 60
_MISSING_VALUE = "(none)"


def parse_segment_keys(options: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct keys of the `--by` options, each of which is a comma-separated list."""
    keys = dict.fromkeys(
        replace_lone_surrogates(key.strip()) for option in options for key in option.split(",")
    )
    for key in keys:
        if key not in FIELD_KEYS and not get_metadata_path(key):
            is_bare_name = key not in ("", "metadata", METADATA_PREFIX)
            hint = f"; for a metadata key, write {METADATA_PREFIX + key!r}" if is_bare_name else ""
            raise InputError(
                f"--by takes {', '.join(FIELD_KEYS)} or {METADATA_PREFIX}KEY, got {key!r}{hint}"
            )
    if len(keys) > MAX_KEY_COUNT:
        raise InputError(f"--by takes at most {MAX_KEY_COUNT} keys, got {len(keys)}")
    return tuple(keys)


def get_metadata_path(key: str) -> str | None:
    """Return `user.id` for `metadata.user.id`, and None for a key that is not in the metadata."""
    return key.removeprefix(METADATA_PREFIX) if key.startswith(METADATA_PREFIX) else None


def list_path_spellings(path: str) -> list[str]:
    """List the stored paths that `path` matches. A gateway stores a header's name in lower case."""
    return list(dict.fromkeys((path, path.lower())))


def flatten_metadata(metadata: Body) -> dict[str, list[str]]:
    """Map each dotted path, such as `user.id`, to its sorted distinct values as text."""
    values_by_path: dict[str, list[str]] = {}
    for field, value in sorted(set(list_metadata_terms(metadata))):
        values_by_path.setdefault(field[1:], []).append(value)
    return values_by_path


def join_values(values: Iterable[str]) -> str | None:
    """Return the segment value of a path that has `values`, or None if there are none."""
    distinct_values = sorted(set(values))
    return ", ".join(distinct_values) if distinct_values else None


def read_metadata_value(values_by_path: Mapping[str, Sequence[str]], path: str) -> str | None:
    """`values_by_path` is the result of `flatten_metadata`."""
    return join_values(
        value
        for spelling in list_path_spellings(path)
        for value in values_by_path.get(spelling, ())
    )


def read_segment(keys: Sequence[str], decision: Body) -> Segment:
    """`decision` is a decision's JSON object. It needs only the fields that `keys` name."""
    values_by_path = flatten_metadata(decision.get("metadata") or {})
    values: list[str | None] = []
    for key in keys:
        if path := get_metadata_path(key):
            values.append(read_metadata_value(values_by_path, path))
        else:
            values.append(decision["policy"]["name"] if key == "policy" else decision.get(key))
    return tuple(values)


def encode_segment(keys: Sequence[str], segment: Segment) -> dict[str, str | None]:
    """Return the `key` object of JSON output."""
    return dict(zip(keys, segment, strict=True))


def format_segment_value(value: str | None) -> str:
    """Return one short printable line. A value that would be invisible or ambiguous is quoted."""
    if value is None:
        return _MISSING_VALUE
    if value in ("", _MISSING_VALUE) or value != value.strip():
        value = f'"{value}"'
    text = escape_unprintable(value)
    if len(text) <= _MAX_DISPLAY_CHARS:
        return text
    # Long ids and model paths often differ only at the end.
    return f"{text[: _MAX_DISPLAY_CHARS // 2 - 1]}…{text[-_MAX_DISPLAY_CHARS // 2 :]}"


def format_segment(keys: Sequence[str], segment: Segment) -> str:
    """For example, `response_model=gpt-5 metadata.tenant=acme`."""
    return " ".join(
        f"{escape_unprintable(key)}={format_segment_value(value)}"
        for key, value in zip(keys, segment, strict=True)
    )
