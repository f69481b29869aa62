import pytest

from scoregate_schemas.policy_redaction import redact_policy_document


@pytest.mark.parametrize("key", ["url", "endpoint", "embedding_endpoint"])
@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (
            "https://a:b@example.com:8/v1/chat/completions?k=c#d",
            "https://example.com:8/v1/chat/completions",
        ),
        ("https://example.com/api/T01/abc;k=d/", "https://example.com/api/REDACTED/REDACTED/"),
        ("http://[secret", "REDACTED"),
    ],
)
def test_url_keeps_only_its_public_parts(key, url, expected):
    redacted = redact_policy_document({"assertions": [{"config": {key: url}}]})
    assert redacted == {"assertions": [{"config": {key: expected}}]}
    assert redact_policy_document(redacted) == redacted
