import copy
import json

import pytest

from scoregate_schemas.providers.redaction import redact_fields


@pytest.mark.parametrize(
    "key",
    [
        *("api_key", "extra_headers", "Authorization", "token", "accessToken", "github_token"),
        *("jwt", "secret_key", "Cookie", "aws_secret_access_key", "auth", "db_pwd", "passphrase"),
        "x" * 100 + "_password",
    ],
)
def test_credential_field_is_removed_at_any_depth(key):
    assert redact_fields({key: "private", "a": [{key: "private"}]}) == {"a": [{}]}


@pytest.mark.parametrize(
    "key",
    ["max_tokens", "eos_token", "cost_per_token", "prompt_cache_key", "key", "author", "format"],
)
def test_other_field_is_kept(key):
    assert redact_fields({key: "value"}) == {key: "value"}


@pytest.mark.parametrize(
    ("key", "url", "expected"),
    [
        ("api_base", "https://u:p@ss@example.com/v1", "https://example.com/v1"),
        ("base_url", "u:p@example.com/v1", "example.com/v1"),
        ("endpoint", "https://example.com/?v=1&api-key=k&sig=s", "https://example.com/?v=1"),
        ("proxy", "https://example.com/?key=k", "https://example.com/"),
        ("server_url", "https://u:p@example.com/k/mcp?x=k", "https://example.com"),
        ("page_url", "https://example.com/@ada?page=2", "https://example.com/@ada?page=2"),
        ("host", "ada@example.com", "ada@example.com"),
    ],
)
def test_credentials_are_removed_from_a_url(key, url, expected):
    assert redact_fields({key: url}) == {key: expected}


@pytest.mark.parametrize("parent_key", ["extra_query", "default_query", "query_params", "params"])
def test_key_is_removed_from_query_parameters(parent_key):
    assert redact_fields({parent_key: {"key": "private", "v": "1"}}) == {parent_key: {"v": "1"}}


def test_media_is_removed_and_scored_fields_are_kept():
    schema = {"properties": {"password": {"type": "string"}}, "definitions": {"Credentials": {}}}
    scored_fields = {
        "tools": [{"parameters": schema}],
        "verdictan": {
            "trajectory": [{"type": "file", "name": "read"}],
            "context_documents": [{"password": "shown"}],
        },
    }
    request = scored_fields | {
        "messages": [{"content": [{"type": "image_url", "image_url": {"url": "GONE"}}]}],
        "data_sources": [{"parameters": {"key": "GONE", "authentication": {"key": "GONE"}}}],
        "input": [{"type": "image_generation_call", "result": "GONE"}],
        "audio": {"data": "GONE"},
        "prompt": {"variables": {"photo": {"type": "input_image", "image_url": "GONE"}}},
    }
    original = copy.deepcopy(request)
    redacted = redact_fields(request)
    assert "GONE" not in json.dumps(redacted)
    assert {key: redacted[key] for key in scored_fields} == scored_fields
    assert request == original
