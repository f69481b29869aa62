"""Stores a decision's published JSON without a second copy of its largest columns. No I/O.

The ids are random, so no compression removes a copy. In the template, a control character stands
for each column's value. JSON text cannot contain one, so the substitution is always reversible.
"""

from collections.abc import Sequence

COLUMNS = ("details", "decision_id", "event_id", "response_id")
_PLACEHOLDERS = "\x01\x02\x03\x04"


def build_template(
    body: str, details: str, decision_id: str, event_id: str, response_id: str | None
) -> str:
    """A value that `body` spells differently stays in it."""
    if body.endswith(details, 0, -1):  # workers write it last, and a search would be slow
        body = f"{body[: -1 - len(details)]}\x01{body[-1]}"
    for placeholder, value in ("\x02", decision_id), ("\x03", event_id), ("\x04", response_id):
        if value:
            body = body.replace(value, placeholder, 1)
    return body


def restore_body(template: str, values: Sequence[str | None]) -> str:
    """`values` are those of `COLUMNS`."""
    for placeholder, value in zip(reversed(_PLACEHOLDERS), reversed(values), strict=True):
        if value:
            template = template.replace(placeholder, value, 1)
    return template
