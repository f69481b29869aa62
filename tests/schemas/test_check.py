import pytest

from scoregate_schemas.check import validate_event_keys
from scoregate_schemas.errors import InputError


@pytest.mark.parametrize(
    ("fields", "suggestion"),
    [
        ({"policy_name": "support"}, "policy"),
        ({"policyName": "support"}, "policy"),
        ({"request": {"context_documents": ["a"]}}, "request.verdictan.context_documents"),
        ({"request": {"contextDocuments": ["a"]}}, "request.verdictan.context_documents"),
        ({"request": {"industry": "legal", "verdictan": {}}}, "request.verdictan.industry"),
    ],
)
def test_only_a_misplaced_or_misspelt_field_is_rejected(fields, suggestion):
    request = {"metadata": {}, "documents": [], "cost": 1, "verdictan": {"cost": 1}}
    validate_event_keys({"request": request, "policy": "support", "policy_name": "support"})
    with pytest.raises(InputError, match=f"use '{suggestion}'"):
        validate_event_keys(fields)
