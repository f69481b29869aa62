"""The `verdictan` object, which callers add to a request of any provider API."""

from collections.abc import Container, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from scoregate_schemas.codec import Body, format_json_text, replace_lone_surrogates
from scoregate_schemas.errors import InputError

EXTENSION_KEY = "verdictan"
MAX_EXTENSION_FIELD_COUNT = 256

_FIELDS = (
    *("context_documents", "industry", "metadata", "trace", "trajectory"),
    *("cost", "latency_ms", "perplexity"),
)
# Each spelling that is compared with an unknown key, and the field that it suggests.
SUGGESTED_FIELDS = {name: name for name in _FIELDS} | dict.fromkeys(
    ("context", "documents", "docs", "context_docs"), "context_documents"
)
_MIN_SIMILARITY = 0.8
_MAX_COMPARED_KEY_CHARS = 32
_ID_SUFFIXES = ("_id", "_ids", "Id", "Ids")

_TEXT_KEYS = ("content", "text", "page_content", "pageContent")
_WRAPPER_KEYS = ("payload", "_source", "node", "document", "kwargs")
_LABEL_KEYS = ("source", "title", "id", "name")
# A retriever's own fields. Their numbers would count as evidence for figures in the answer.
_RETRIEVER_KEYS = frozenset({"vector", "embedding", "_distance", "_score"})
_MAX_WRAPPER_DEPTH = 4


class Document(NamedTuple):
    """A context document, with the names by which an answer may cite it."""

    text: str
    labels: tuple[str, ...] = ()


def get_extension_field(request: Body, name: str) -> Any:
    fields = request.get(EXTENSION_KEY)
    return fields.get(name) if isinstance(fields, dict) else None


def validate_extension(request: Body) -> None:
    """Raise `InputError` if `verdictan` is not an object, or a key resembles a known key.

    A misspelt key would disable a check silently. Other keys are for the `paths` of assertions.
    """
    fields = request.get(EXTENSION_KEY) or {}
    if not isinstance(fields, dict):
        raise InputError("verdictan must be an object")
    validate_keys(EXTENSION_KEY, fields, _FIELDS, SUGGESTED_FIELDS)


def validate_keys(
    name: str, fields: Body, known_keys: Container[str], suggestions: Mapping[str, str]
) -> None:
    """Raise `InputError` for an unknown key that resembles a key of `suggestions`."""
    if len(fields) > MAX_EXTENSION_FIELD_COUNT:
        raise InputError(f"{name} has more than {MAX_EXTENSION_FIELD_COUNT} keys")
    for key in map(str, fields):
        # An id, such as `document_id`, resembles a known key but cannot be meant as one.
        if key in known_keys or key.endswith(_ID_SUFFIXES) or len(key) > _MAX_COMPARED_KEY_CHARS:
            continue
        for match in get_close_matches(key.casefold(), suggestions, 1, _MIN_SIMILARITY):
            if (suggestion := suggestions[match]) not in fields:
                raise InputError(f"{name} has the unknown key {key!r}; use {suggestion!r}")


def read_industry(request: Body) -> str | None:
    name = get_extension_field(request, "industry")
    return replace_lone_surrogates(name).strip() or None if isinstance(name, str) else None


def read_documents(request: Body) -> list[Document]:
    """Return the entries of `verdictan.context_documents` that have any text."""
    return [
        Document(text, _read_labels(entry))
        for entry in _get_document_entries(request)
        if (text := _read_text(entry)) and not text.isspace()
    ]


def has_documents(request: Body) -> bool:
    """Whether `read_documents` would return any. It stops at the first one."""
    for entry in _get_document_entries(request):
        text = entry.get(_TEXT_KEYS[0]) if isinstance(entry, dict) else entry
        if not text or not isinstance(text, str):  # the usual forms need no copy or encoding check
            text = _read_text(entry)
        if text and not text.isspace():
            return True
    return False


def _get_document_entries(request: Body) -> list[Any]:
    entries = get_extension_field(request, "context_documents")
    if entries is None:
        return []
    return entries if isinstance(entries, list) else [entries]


def _read_text(value: Any, remaining_depth: int = _MAX_WRAPPER_DEPTH) -> str:
    """Return a document's text field, or the whole value as JSON if it has none."""
    if isinstance(value, str):
        return replace_lone_surrogates(value)
    if remaining_depth and isinstance(value, list):
        if all(isinstance(part, str) or _is_content_part(part) for part in value):
            return "\n".join(filter(None, (_read_text(p, remaining_depth - 1) for p in value)))
    elif remaining_depth and isinstance(value, dict):
        for key in _TEXT_KEYS:
            if value.get(key):
                return _read_text(value[key], remaining_depth - 1)
        for key in _WRAPPER_KEYS:
            if isinstance(value.get(key), dict):
                return _read_text(value[key], remaining_depth - 1)
        if _is_empty_document(value):
            return ""
        value = {key: item for key, item in value.items() if key not in _RETRIEVER_KEYS}
    return format_json_text(value)


def _is_content_part(value: Any) -> bool:
    return isinstance(value, dict) and "text" in value and value.keys() <= {"type", "text"}


def _is_empty_document(fields: Body) -> bool:
    """Whether the text field is empty and the other fields only describe the document."""
    has_text_field = not fields or any(key in fields for key in _TEXT_KEYS)
    return has_text_field and fields.keys() <= {
        *(*_TEXT_KEYS, *_LABEL_KEYS, *_RETRIEVER_KEYS),
        *("metadata", "type", "score", "url"),
    }


def _read_labels(entry: Any) -> tuple[str, ...]:
    if not isinstance(entry, dict):
        return ()
    labels = [
        fields.get(key)
        for fields in (entry, *map(entry.get, ("metadata", *_WRAPPER_KEYS)))
        if isinstance(fields, dict)
        for key in _LABEL_KEYS
    ]
    return tuple([str(label) for label in labels if isinstance(label, (str, int))])
