"""Decides whether a fallback message can be the answer to a request for JSON."""

from typing import Any, NoReturn

from scoregate_schemas.codec import decode_json


def is_valid_output(message: str, schema: Any) -> bool:
    """Whether `message` is a JSON object that conforms to the request's `schema`, if any."""
    try:
        if not isinstance(value := decode_json(message.encode()), dict):
            return False
        if schema is None:
            return True
        import jsonschema_rs  # slow to import, and rarely needed

        # The caller wrote `schema`, so it may neither fetch a URL nor run a backtracking pattern.
        return jsonschema_rs.validator_for(
            schema, retriever=_reject_reference, pattern_options=jsonschema_rs.RegexOptions()
        ).is_valid(value)
    except ValueError:
        return False


def _reject_reference(uri: str) -> NoReturn:
    raise ValueError("external references are not retrieved")
